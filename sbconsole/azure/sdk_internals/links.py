"""The links that send, receive and settle messages as bytes."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from itertools import groupby
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from azure.servicebus._pyamqp import constants, error, outcomes, performatives
from azure.servicebus._pyamqp.message import Message as SdkMessage

from sbconsole.azure.errors import from_condition
from sbconsole.azure.sdk_internals.bulk_reading import read_in_bulk
from sbconsole.azure.sdk_internals.connection import AmqpConnection
from sbconsole.azure.sdk_internals.progress import asking_until_stalled
from sbconsole.model.errors import ServiceError, Unreachable
from sbconsole.model.times import ReceiveWait

T = TypeVar("T")

_DRAIN_WAIT = 1.0
_FRAMES_IN_A_TURN = 50  # Buffered frames need no wait, so other tasks would get no turn.
_LATE = 0.25


def long(value: int) -> dict[str, object]:
    return {"TYPE": "LONG", "VALUE": value}


def unsigned(value: int) -> dict[str, object]:
    return {"TYPE": "UINT", "VALUE": value}


def timestamp(milliseconds: int) -> dict[str, object]:
    return {"TYPE": "TIMESTAMP", "VALUE": milliseconds}


def array(values: Iterable[object]) -> dict[str, object]:
    return {"TYPE": "ARRAY", "VALUE": list(values)}


class SendLink(AmqpConnection):
    """A sending link that transfers our bytes in place of the SDK's encoding."""

    async def open(self) -> None:
        await super().open()
        self.max_message_bytes: int = self._endpoint._max_message_size_on_link
        self.max_batch_bytes: int = self._endpoint._max_batch_size_on_link
        self._payload = (b"", 0)  # the content and its message format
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
        self._frames_sent = 0
        connection = self._handler._connection
        send_frame = connection._process_outgoing_frame

        async def counting_send_frame(channel: int, frame: Any) -> None:
            await send_frame(channel, frame)
            self._frames_sent += isinstance(frame, performatives.TransferFrame)

        connection._process_outgoing_frame = counting_send_frame

    async def send(self, content: bytes, message_format: int, timeout: float) -> None:
        """Returns once the broker has accepted it. `timeout` counts from the last frame sent."""
        self._payload, self._swapped = (content, message_format), False
        async with asking_until_stalled(self._subject, timeout, lambda: self._frames_sent):
            # One layer below send_message_async, which would reconnect without the swap.
            await self._handler._send_message_impl_async(self._placeholder)
        if not self._swapped:
            raise RuntimeError("this azure-servicebus sent a placeholder instead of the message")


class RawDelivery(NamedTuple):
    """A received message that has not been decoded."""

    delivery_id: int
    lock_token: UUID
    content: bytes


class Settlement(NamedTuple):
    """An outcome to ask the broker for, such as complete or abandon."""

    name: str  # of the outcome that confirms it
    state: Any


COMPLETE = Settlement("accepted", outcomes.Accepted())
ABANDON = Settlement("modified", outcomes.Modified(True, False, None))  # failed, but deliverable
_DEAD_LETTER = b"com.microsoft:dead-letter"


def dead_letter(reason: str, description: str) -> Settlement:
    info = {"DeadLetterReason": reason, "DeadLetterErrorDescription": description}
    failure = error.AMQPError(condition=_DEAD_LETTER, description=description, info=info)
    return Settlement("rejected", outcomes.Rejected(error=failure))


class ReceiveLink(AmqpConnection):
    """A peek-lock link. Messages come only against credit that `receive` has given."""

    async def open(self) -> None:
        await super().open()
        self.session_id: str | None = self._endpoint._session_id
        self._take_over(self._handler._link)
        read_in_bulk(self._handler._connection._transport)

    def _take_over(self, link: Any) -> None:
        self._link = link
        self._arrived: list[RawDelivery] = []
        self._frames: list[Any] = []
        self._awaited: set[int] = set()
        self._answers: dict[int, Any] = {}
        self._frames_received = 0
        self._link._incoming_transfer = self._on_transfer
        self._link._incoming_flow = self._on_flow
        self._link._incoming_disposition = self._on_disposition

    async def _on_transfer(self, frame: Any) -> None:
        self._frames.append(frame)
        self._frames_received += 1
        if frame[5]:  # more frames follow
            return
        frames, self._frames = self._frames, []
        self._link.delivery_count += 1
        self._link.current_link_credit -= 1
        if not frame[9]:  # not aborted
            content = b"".join(part[11] for part in frames)
            self._arrived.append(RawDelivery(frames[0][1], UUID(bytes_le=frames[0][2]), content))

    async def _on_flow(self, frame: Any) -> None:
        """The broker ends a drain by counting the unused credit as delivered."""
        handle, delivery_count, credit = (*frame, None, None, None)[4:7]
        # An answer that comes late must not cancel the credit that has been given since.
        if handle is not None and credit == 0 and delivery_count is not None:
            unused = max(delivery_count - self._link.delivery_count, 0)
            self._link.delivery_count += unused
            self._link.current_link_credit -= unused

    def _asking(self, timeout: float) -> AbstractAsyncContextManager[None]:
        return asking_until_stalled(self._subject, timeout, lambda: self._frames_received)

    async def _on_disposition(self, frame: Any) -> None:
        role, first, last, settled, state = frame[:5]
        if role == constants.Role.Sender and settled:
            for delivery_id in range(first, (first if last is None else last) + 1):
                if delivery_id in self._awaited:
                    self._answers[delivery_id] = state

    async def _listen(self, until: Callable[[], object], quiet: float) -> None:
        """Reads frames until the condition holds, or none has come for `quiet` seconds."""
        connection, loop = self._handler._connection, asyncio.get_running_loop()
        frames = 0
        while not until():
            moved = loop.time()
            with suppress(TimeoutError):
                async with asyncio.timeout(quiet) as silence:
                    while not until():
                        if self._link.state != constants.LinkState.ATTACHED:
                            raise self._link._error or connection._error or ConnectionResetError()
                        await self._next_frame()
                        if (frames := frames + 1) % _FRAMES_IN_A_TURN == 0:
                            await asyncio.sleep(0)
                        if loop.time() - moved > quiet / 10:  # a timer for each frame would be slow
                            moved = loop.time()
                            silence.reschedule(moved + quiet)
            # A late timer means that this process was paused, so frames may be waiting unread.
            if loop.time() < moved + quiet + _LATE:
                return

    async def _next_frame(self) -> None:
        await self._handler._connection.listen(wait=True)

    async def receive(
        self, count: int, wait: ReceiveWait, max_bytes: int, decode: Callable[[RawDelivery], T]
    ) -> list[T]:
        await self._await_deliveries(count, wait, max_bytes)
        taken: list[T] = []
        for delivery in self._arrived[:count]:
            taken.append(decode(delivery))
            if len(taken) % _FRAMES_IN_A_TURN == 0:
                await asyncio.sleep(0)
        del self._arrived[: len(taken)]  # only now, so that a cancelled receive can release them
        return taken

    async def _await_deliveries(self, count: int, wait: ReceiveWait, max_bytes: int) -> None:
        weighed = weight = 0
        first = max(wait.first, 2 * self.round_trip)

        def enough() -> bool:
            nonlocal weighed, weight
            weight += sum(len(delivery.content) for delivery in self._arrived[weighed:])
            weighed = len(self._arrived)
            return weighed >= count or weight >= max_bytes or time.monotonic() > due

        async with self._asking(self._timeout * 4 + first):
            await self._handler.client_ready_async()  # renews the token when that is due
            if self._link.current_link_credit > max(count - len(self._arrived), 0):
                await self._drain()
            if len(self._arrived) < count:
                await self._link.flow(link_credit=count - len(self._arrived))
            await self._listen(lambda: self._arrived, first)
            if self._frames and not self._arrived:  # a large message is on its way
                await self._listen(lambda: self._arrived or not self._frames, self._timeout)
            if self._arrived:
                due = time.monotonic() + wait.rest
                await self._listen(enough, wait.gap)

    async def ask_ahead(self, count: int) -> None:
        async with self._asking(self._timeout):
            await self._link.flow(link_credit=max(count - len(self._arrived), 0))

    async def settle(
        self, groups: Sequence[Sequence[int]], settlement: Settlement
    ) -> dict[int, ServiceError]:
        """Waits for the broker to confirm each delivery, and returns those that it refused."""
        self._awaited, self._answers = {n for ids in groups for n in ids}, {}
        async with self._asking(self._timeout * 4):
            await self._dispose(groups, settlement.state, settled=False)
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

    async def _dispose(self, groups: Iterable[Iterable[int]], state: Any, *, settled: bool) -> None:
        """No frame names the deliveries of two groups."""
        for first, last in (run for ids in groups for run in _ranges(ids)):
            frame = performatives.DispositionFrame(
                self._link.role, first, last, settled, state, None
            )
            await self._link._session._outgoing_disposition(frame)

    async def release(self, groups: Sequence[Sequence[int]] = ()) -> None:
        """Takes back the credit. Releases these and any unread deliveries, uncounted."""
        async with self._asking(self._timeout + self._drain_wait):
            await self._drain()
            # Their partitions are not known here, so each is a group of its own.
            unread, self._arrived = [[delivery.delivery_id] for delivery in self._arrived], []
            await self._dispose([*groups, *unread], outcomes.Released(), settled=True)

    async def _drain(self) -> None:
        """Only a drain is sure to take credit back. Whatever it still brings is in `_arrived`."""
        if (credit := self._link.current_link_credit) > 0:
            await self._link.flow(link_credit=credit, drain=True)
            await self._listen(self._is_drained, self._drain_wait)
            if self._frames:  # a large message is on its way
                await self._listen(self._is_drained, self._timeout)

    @property
    def _drain_wait(self) -> float:
        return max(_DRAIN_WAIT, 2 * self.round_trip)

    def _is_drained(self) -> bool:
        return bool(self._link.current_link_credit <= 0)

    async def lower_credit(self) -> None:
        async with self._asking(self._timeout):
            await self._link.flow(link_credit=0)

    async def close(self) -> None:
        if hasattr(self, "_link"):
            with suppress(ServiceError):
                await self.release()
        await super().close()


def _ranges(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]):
        consecutive = [number for _, number in run]
        yield consecutive[0], consecutive[-1]
