"""The one module that touches private names of azure-servicebus 7.15.

The public API decodes every message and encodes it again, which changes wire types and fails on
some. It also sleeps on each open and close, and resends after a lost acknowledgement. So the SDK
connects, signs in and frames, while these classes carry payloads as bytes and never retry.
tests/azure/test_seam.py holds the contract.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from azure.core.pipeline.transport import HttpRequest
from azure.servicebus._pyamqp import constants, error, outcomes, performatives
from azure.servicebus._pyamqp.message import Message as SdkMessage
from azure.servicebus.management._generated import models as generated

from sbconsole.azure.errors import asking, from_condition
from sbconsole.model.errors import Denied, NotFound, ServiceError, Unreachable
from sbconsole.model.times import Patience

_CLOSE_TIMEOUT = 1.0
_STRAGGLER_WAIT = 0.2


async def administration_get(client: Any, path: str, query: Mapping[str, object]) -> Any:
    """A GET through the client's pipeline, without its deserialiser, which is ten times slower."""
    request = HttpRequest("GET", f"{client._endpoint}/{path}")
    version = getattr(client._api_version, "value", client._api_version)
    request.format_parameters({k: str(v) for k, v in {**query, "api-version": version}.items()})
    return await client._pipeline.run(request, stream=False)


async def create_subscription(
    client: Any, names: Sequence[str], first_rule: Any, requires_session: bool
) -> None:
    """With its first rule in the same request, as other languages' SDKs can and this one cannot."""
    description = generated.SubscriptionDescription(
        requires_session=requires_session, default_rule_description=first_rule._to_internal_entity()
    )
    content = generated.CreateSubscriptionBodyContent(subscription_description=description)
    entry: Any = generated.CreateSubscriptionBody(content=content).serialize(is_xml=True)
    rule = entry.find(".//{*}RuleDescription")
    rule.tag = rule.tag.replace("}", "}Default")  # the model names it after its type
    await client._impl.subscription.put(*names, entry)


def browser_endpoint(client: Any, path: str) -> Any:
    """A connection with no link on the entity, so it can lock neither message nor session."""
    return client._create_session_browser(path)


def long(value: int) -> dict[str, object]:
    return {"TYPE": "LONG", "VALUE": value}


def unsigned(value: int) -> dict[str, object]:
    return {"TYPE": "UINT", "VALUE": value}


def array(values: Iterable[object]) -> dict[str, object]:
    return {"TYPE": "ARRAY", "VALUE": list(values)}


class Link:
    """One connection, for one caller at a time. It does not reconnect: make another."""

    def __init__(self, endpoint: Any, subject: str, timeout: float) -> None:
        self._endpoint = endpoint
        self._subject = subject
        self._timeout = timeout

    @property
    def _handler(self) -> Any:
        if self._endpoint._handler is None:
            raise Unreachable(f"{self._subject}: the connection is closed.")
        return self._endpoint._handler

    async def open(self) -> None:
        create = self._endpoint._create_handler

        def create_handler(auth: Any) -> None:
            create(auth)
            _tame(self._handler)

        self._endpoint._create_handler = create_handler
        async with asking(self._subject, self._timeout):
            try:
                await self._endpoint._open(self._timeout)
            except error.TokenAuthFailure as failure:
                if failure.status_code == 404:  # how the service says that there is no such entity
                    raise NotFound(f"{self._subject} does not exist.") from None
                raise Denied(f"{self._subject}: the key or token was not accepted.") from None

    async def request(self, operation: str, body: Mapping[str, object]) -> dict[bytes, Any]:
        """A `$management` operation on the entity. An empty answer is an empty map."""

        def answer(status: int, message: Any, description: object, **_: object) -> Any:
            if 200 <= status < 300:
                return message.value or {}
            condition = message.application_properties.get(b"errorCondition")
            raise from_condition(self._subject, condition, description)

        async with asking(self._subject, self._timeout):
            reply: dict[bytes, Any] = await self._endpoint._mgmt_request_response(
                f"com.microsoft:{operation}".encode(),
                body,
                answer,
                keep_alive_associated_link=self._handler._link is not None,
                timeout=self._timeout,
            )
        return reply

    async def close(self) -> None:
        handler, self._endpoint._handler = self._endpoint._handler, None
        if handler is not None:
            await handler.close_async()


def _tame(handler: Any) -> None:
    """Makes the SDK's client quick to open, and sure to close."""
    is_ready, close = handler.client_ready_async, handler.close_async

    async def until_ready() -> bool:
        for _ in range(20):  # the SDK would sleep 50 ms after each frame
            if await is_ready():
                return True
        return False

    async def close_whatever_happened() -> None:
        transport = handler._connection and handler._connection._transport
        # The SDK leaves the socket of a broken connection open, and a WebSocket's HTTP session.
        owners = (transport, getattr(transport, "session", None))
        for step in (close, *(owner.close for owner in owners if owner)):
            with suppress(ServiceError):
                async with asking("closing", _CLOSE_TIMEOUT):
                    await step()

    handler._keep_alive_interval = 0  # its task reads behind our back, and delays closing
    handler.client_ready_async, handler.close_async = until_ready, close_whatever_happened


class _Payload(NamedTuple):
    content: bytes
    message_format: int


class SendLink(Link):
    async def open(self) -> None:
        await super().open()
        self.max_message_bytes: int = self._endpoint._max_message_size_on_link
        self.max_batch_bytes: int = self._endpoint._max_batch_size_on_link
        self._payload = _Payload(b"", 0)
        self._placeholder = SdkMessage(data=[b""])
        self._swapped = False
        session = self._handler._session
        transfer = session._outgoing_transfer

        async def swapping_transfer(delivery: Any, trace: Any) -> None:
            if delivery.message is self._placeholder:
                delivery.frame["payload"], delivery.frame["message_format"] = self._payload
                self._swapped = True
            await transfer(delivery, trace)

        session._outgoing_transfer = swapping_transfer

    async def send(self, content: bytes, message_format: int) -> None:
        """Returns once the broker has accepted it."""
        self._payload, self._swapped = _Payload(content, message_format), False
        async with asking(self._subject, self._timeout):
            # One layer below send_message_async, which would reconnect without the swap.
            await self._handler._send_message_impl_async(self._placeholder, timeout=self._timeout)
        if not self._swapped:
            raise RuntimeError("this azure-servicebus sent a placeholder instead of the message")


class Arrival(NamedTuple):
    delivery_id: int
    lock_token: UUID
    content: bytes


class Settlement(NamedTuple):
    name: str  # of the outcome that confirms it
    state: Any


COMPLETE = Settlement("accepted", outcomes.Accepted())
ABANDON = Settlement("modified", outcomes.Modified(True, False, None))  # failed, but deliverable
_DEAD_LETTER = b"com.microsoft:dead-letter"


def dead_letter(reason: str, description: str) -> Settlement:
    info = {"DeadLetterReason": reason, "DeadLetterErrorDescription": description}
    failure = error.AMQPError(condition=_DEAD_LETTER, description=description, info=info)
    return Settlement("rejected", outcomes.Rejected(error=failure))


class ReceiveLink(Link):
    """Peek-lock. Messages come only against credit that `receive` has given."""

    async def open(self) -> None:
        await super().open()
        self.session_id: str | None = self._endpoint._session_id
        self._link = self._handler._link
        self._arrived: list[Arrival] = []
        self._frames: list[Any] = []
        self._awaited: set[int] = set()
        self._answers: dict[int, Any] = {}
        self._link._incoming_transfer = self._on_transfer
        self._link._incoming_disposition = self._on_disposition

    async def _on_transfer(self, frame: Any) -> None:
        self._frames.append(frame)
        if frame[5]:  # more frames follow
            return
        frames, self._frames = self._frames, []
        self._link.delivery_count += 1
        self._link.current_link_credit -= 1
        if not frame[9]:  # not aborted
            content = b"".join(part[11] for part in frames)
            self._arrived.append(Arrival(frames[0][1], UUID(bytes_le=frames[0][2]), content))

    async def _on_disposition(self, frame: Any) -> None:
        role, first, last, settled, state = frame[:5]
        if role == constants.Role.Sender and settled:
            for delivery_id in range(first, (first if last is None else last) + 1):
                if delivery_id in self._awaited:
                    self._answers[delivery_id] = state

    async def _listen(self, until: Callable[[], object], quiet: float) -> None:
        """Reads frames until the condition holds, or none has come for `quiet` seconds."""
        connection, loop = self._handler._connection, asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(quiet) as silence:
                moved = loop.time()
                while not until():
                    if self._link.state != constants.LinkState.ATTACHED:
                        raise self._link._error or connection._error or ConnectionResetError()
                    await connection.listen(wait=True)
                    if loop.time() - moved > quiet / 10:  # a timer for each frame would be slow
                        moved = loop.time()
                        silence.reschedule(moved + quiet)

    async def receive(self, count: int, patience: Patience, max_bytes: int) -> list[Arrival]:
        weighed = weight = 0

        def enough() -> bool:
            nonlocal weighed, weight
            weight += sum(len(arrival.content) for arrival in self._arrived[weighed:])
            weighed = len(self._arrived)
            return weighed >= count or weight >= max_bytes or time.monotonic() > due

        async with asking(self._subject, self._timeout * 4 + patience.first):
            await self._handler.client_ready_async()  # renews the token when that is due
            if len(self._arrived) < count:
                await self._link.flow(link_credit=count - len(self._arrived))
            await self._listen(lambda: self._arrived, patience.first)
            if self._arrived:
                due = time.monotonic() + patience.rest
                await self._listen(enough, patience.gap)
        taken, self._arrived = self._arrived[:count], self._arrived[count:]
        return taken

    async def settle(self, ids: Sequence[int], settlement: Settlement) -> dict[int, ServiceError]:
        """Waits for the broker's word on each delivery, and returns those that it refused."""
        self._awaited, self._answers = set(ids), {}
        async with asking(self._subject, self._timeout * 4):
            await self._dispose(ids, settlement.state, settled=False)
            await self._listen(lambda: len(self._answers) == len(self._awaited), self._timeout)
        if len(self._answers) < len(self._awaited):
            raise Unreachable(f"{self._subject}: a settlement was not confirmed.")
        refusals = {n: self._refusal(state, settlement) for n, state in self._answers.items()}
        return {delivery_id: refusal for delivery_id, refusal in refusals.items() if refusal}

    def _refusal(self, state: Any, asked: Settlement) -> ServiceError | None:
        failure = next(iter((state or {}).get("rejected") or ()), None)
        if failure and failure[0] != _DEAD_LETTER:
            return from_condition(self._subject, failure[0], (*failure, None)[1])
        if asked.name in (state or {}):
            return None
        return Unreachable(f"{self._subject}: the broker answered a settlement with {state}.")

    async def _dispose(self, ids: Iterable[int], state: Any, *, settled: bool) -> None:
        for first, last in _runs(ids):
            frame = performatives.DispositionFrame(
                self._link.role, first, last, settled, state, None
            )
            await self._handler._session._outgoing_disposition(frame)

    async def release(self, ids: Sequence[int] = ()) -> None:
        """Takes back the credit. These, and any that came unasked, go back uncounted."""
        async with asking(self._subject, self._timeout):
            if self._link.current_link_credit > 0:
                await self._link.flow(link_credit=0)
                await self._listen(lambda: False, _STRAGGLER_WAIT)
            unread, self._arrived = [arrival.delivery_id for arrival in self._arrived], []
            await self._dispose([*ids, *unread], outcomes.Released(), settled=True)

    async def close(self) -> None:
        if hasattr(self, "_link"):
            with suppress(ServiceError):
                await self.release()
        await super().close()


def _runs(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    first = last = None
    for number in sorted(numbers):
        if last is not None and first is not None and number != last + 1:
            yield first, last
            first = None
        first, last = number if first is None else first, number
    if first is not None and last is not None:
        yield first, last
