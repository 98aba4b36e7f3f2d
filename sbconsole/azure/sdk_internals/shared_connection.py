"""Many session links on one connection, where the SDK would open a connection for each.

In the SDK, whoever waits for a frame reads the socket, and nobody can write meanwhile. Here one
task does all the reading, and wakes the link that each frame is for. Each link has an AMQP session
of its own (called a channel here), as in Microsoft's .NET client.
"""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

from azure.servicebus._pyamqp.constants import (
    ConnectionState,
    LinkState,
    ReceiverSettleMode,
    SenderSettleMode,
    SessionState,
)
from azure.servicebus._pyamqp.message import Message as SdkMessage
from azure.servicebus._pyamqp.message import Properties

from sbconsole.azure.deadlines import heeding_cancellation
from sbconsole.azure.errors import asking
from sbconsole.azure.sdk_internals.bulk_reading import read_in_bulk
from sbconsole.azure.sdk_internals.connection import AmqpConnection
from sbconsole.azure.sdk_internals.links import ReceiveLink, unsigned
from sbconsole.azure.sdk_internals.progress import asking_until_stalled
from sbconsole.model.errors import ServiceError, Unreachable
from sbconsole.model.times import ReceiveWait

_SESSION_FILTER = b"com.microsoft:session-filter"
_TIMEOUT = b"com.microsoft:timeout"  # both a link's property and an error's condition
_SDK_POLL = 0.2


class NoFreeSession(Unreachable):
    """The service answered that no session came free in the time allowed."""


class SharedConnection(AmqpConnection):
    """A connection to one entity, for any number of callers at once."""

    def __init__(self, endpoint: Any, subject: str, timeout: float) -> None:
        super().__init__(endpoint, subject, timeout)
        self.frames_read = 0
        self.attached = 0
        """Links that may hold a session: the service has not confirmed their end."""
        self._arrivals: dict[Any, asyncio.Event] = {}  # by channel
        self._reading: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    @property
    def is_broken(self) -> bool:
        return self._failure is not None

    async def open(self) -> None:
        await super().open()
        handler, renewing = self._handler, asyncio.Lock()
        connection, handle_token = handler._connection, handler._cbs_authenticator.handle_token

        async def wait_for_the_reader(**_: object) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SDK_POLL):
                    await self.next_frame(handler._session)

        async def handle_token_in_turn() -> Any:
            async with renewing:  # or a second caller would think that the renewal had timed out
                return await handle_token()

        self._reading = asyncio.create_task(self._read(connection, connection.listen))
        connection._transport.socket_lock = nullcontext()  # a frame is written in one call
        read_in_bulk(connection._transport)
        connection.listen = wait_for_the_reader
        handler._cbs_authenticator.handle_token = handle_token_in_turn

    async def _read(self, connection: Any, listen: Any) -> None:
        process, channels = connection._process_incoming_frame, connection._incoming_endpoints

        async def process_and_wake(number: int, frame: Any) -> Any:
            self.frames_read += 1
            if arrival := self._arrivals.get(channels.get(number)):
                arrival.set()
            return await process(number, frame)

        connection._process_incoming_frame = process_and_wake
        try:
            while connection.state == ConnectionState.OPENED:
                with heeding_cancellation():
                    await listen(wait=True)
        except Exception as error:  # on a broken connection the SDK raises nearly anything
            self._failure = error
        finally:
            self._failure = self._failure or connection._error or ConnectionResetError()
            for arrival in self._arrivals.values():
                arrival.set()

    async def next_frame(self, channel: Any) -> None:
        """Returns once a frame has come on that channel, or the connection has ended."""
        if self._failure:
            raise self._failure
        arrival = self._arrivals.setdefault(channel, asyncio.Event())
        arrival.clear()
        await arrival.wait()

    async def attach(self, session_id: str | None, wait: float = 0) -> "SessionLink":
        """Locks a session. With no id, the service takes up to `wait` seconds to find one."""
        link = SessionLink(self)
        try:
            async with asking(self._subject, self._timeout + wait):
                await self._handler.client_ready_async()  # renews the token when that is due
                await link.attach(session_id, wait)
        except BaseException:
            await link.close()
            raise
        return link

    async def begin_channel(self) -> Any:
        handler = self._handler
        channel = handler._connection.create_session(
            incoming_window=handler._incoming_window, outgoing_window=handler._outgoing_window
        )
        await channel.begin()
        self.attached += 1
        return channel

    async def end_channel(self, channel: Any, link: Any) -> None:
        """Detaches its link, and waits until the service has confirmed the end."""
        try:
            async with asking(self._subject, self._timeout):
                open_channels = self._handler._connection._outgoing_endpoints
                await link.detach(close=True)
                await channel.end()
                while open_channels.get(channel.channel) is channel:
                    await self.next_frame(channel)
            self.attached -= 1
        finally:
            self._arrivals.pop(channel, None)

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])
        await super().close()


class SessionLink(ReceiveLink):
    """A peek-lock link to one session, on a connection that it shares."""

    def __init__(self, shared: SharedConnection) -> None:
        super().__init__(shared._endpoint, shared._subject, shared._timeout)
        self._shared, self.round_trip = shared, shared.round_trip
        self._channel: Any = None

    async def attach(self, session_id: str | None, wait: float) -> None:
        async def on_attach(frame: Any) -> None:
            self.session_id = frame.source.filters[_SESSION_FILTER].decode()

        endpoint = self._endpoint
        address = f"amqps://{endpoint.fully_qualified_namespace}/{endpoint._entity_name}"
        self._channel = await self._shared.begin_channel()
        link = self._channel.create_receiver_link(
            endpoint._amqp_transport.create_source(address, session_id),
            link_credit=0,
            send_settle_mode=SenderSettleMode.Unsettled,
            rcv_settle_mode=ReceiverSettleMode.Second,
            properties={_TIMEOUT: unsigned(int(wait * 1000))} if wait else None,
            on_transfer=None,
            on_attach=on_attach,
        )
        self._take_over(link)
        await link.attach()
        while link.state != LinkState.ATTACHED:
            if link._error and wait and link._error.condition == _TIMEOUT:
                raise NoFreeSession(f"{self._subject}: no session is free.")
            if link._error or self._channel.state == SessionState.UNMAPPED:
                raise link._error or ConnectionResetError()
            await self._next_frame()

    async def _next_frame(self) -> None:
        await self._shared.next_frame(self._channel)

    async def _await_deliveries(self, count: int, wait: ReceiveWait, max_bytes: int) -> None:
        await super()._await_deliveries(count, wait, max_bytes)
        if self._arrived:
            return
        # Ours may be queued behind other links' messages. The answer to a drain comes after them.
        async with asking_until_stalled(
            self._subject, self._timeout, lambda: self._shared.frames_read
        ):
            await self._drain()

    async def request(self, operation: str, body: Mapping[str, object]) -> dict[bytes, Any]:
        """As the SDK would ask, but naming this link as the one that holds the session."""
        handler, node = self._handler, self._endpoint._mgmt_target
        message = SdkMessage(
            value=body,
            properties=Properties(reply_to=node),
            application_properties={b"associated-link-name": self._link.name},
        )
        channel = handler._session
        async with asking_until_stalled(
            self._subject, self._timeout, lambda: channel.next_incoming_id
        ):
            status, description, reply = await handler.mgmt_request_async(
                message,
                operation=f"com.microsoft:{operation}",
                operation_type="entity-mgmt",
                node=node,
            )
            replies = handler._mgmt_links[node]._mgmt_link._response_link
            if replies.current_link_credit < replies.link_credit / 2:
                await replies.flow()  # The SDK gives credit only once, and a task outlasts it.
        answer: dict[bytes, Any] = self._answer(status, reply, description)
        return answer

    async def close(self) -> None:
        """Frees the session, and leaves the connection open."""
        if self._channel is None:
            return
        with suppress(ServiceError):
            if self._link.state == LinkState.ATTACHED:
                await self.release()
        channel, self._channel = self._channel, None
        with suppress(ServiceError):
            await self._shared.end_channel(channel, self._link)
