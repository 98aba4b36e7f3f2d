"""One namespace's messages: peeking, sending and opening receivers, all as bytes."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from azure.servicebus import NEXT_AVAILABLE_SESSION, TransportType
from azure.servicebus.aio import ServiceBusClient

from sbconsole.amqp.message import (
    BATCH_FORMAT,
    Message,
    MessageState,
    pack_batch,
)
from sbconsole.azure.access import NamespaceAccess
from sbconsole.azure.deadlines import heeding_cancellation
from sbconsole.azure.receivers import Receiver, SessionReceivers, as_active, by_partition
from sbconsole.azure.sdk_internals import links
from sbconsole.azure.sdk_internals.connection import AmqpConnection, browser_endpoint
from sbconsole.azure.sdk_internals.management_links import ManagementLinks
from sbconsole.azure.sdk_internals.shared_connection import SharedConnection
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import MessageNotFound, Unreachable
from sbconsole.model.times import now

MAX_PEEK = 250
SEND_TIMEOUT = 60.0  # Microsoft's advice, because a partition takes over 15 s to fail over

_IDLE_LIMIT = 60.0  # links send no heartbeats, so one left longer may be dead
_SESSIONS_PER_PAGE = 100
_ALL_SESSIONS = 253_402_300_800_000  # .NET's DateTime.MaxValue, which the service tests for exactly

L = TypeVar("L", bound=AmqpConnection)


class Sender:
    """Sends to one queue or topic over its own connection."""

    def __init__(self, link: links.SendLink, timeout: float) -> None:
        self._link = link
        self._timeout = timeout
        self._used_at = time.monotonic()
        self.max_message_bytes = link.max_message_bytes
        self.max_batch_bytes = link.max_batch_bytes

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._used_at > _IDLE_LIMIT

    async def send(self, messages: Sequence[Message]) -> None:
        """All or none, in one attempt. After `Unreachable` they may have been stored."""
        if len(messages) == 1:
            await self._link.send(messages[0].raw, 0, self._timeout)
        else:
            await self._link.send(pack_batch(messages), BATCH_FORMAT, self._timeout)
        self._used_at = time.monotonic()

    async def close(self) -> None:
        await self._link.close()


class Messaging:
    """Peeks at one namespace's messages, and opens its senders and receivers.

    `clock_offset` gives the seconds that the service's clock is ahead of ours.
    """

    def __init__(
        self, access: NamespaceAccess, clock_offset: Callable[[], float], send_timeout: float | None
    ) -> None:
        self._access = access
        self._clock_offset = clock_offset
        self._send_timeout = send_timeout or SEND_TIMEOUT
        self._has_answered = False
        """Whether anything has come over AMQP, which shows that the port is not blocked."""
        self._idle: dict[MessageSource, list[tuple[float, asyncio.Task[AmqpConnection]]]] = {}
        network = access.network
        endpoint = access.admin_endpoint if network.uses_websockets else access.amqp_endpoint
        options: dict[str, Any] = {
            "retry_total": 0,
            "ssl_context": network.tls,
            "custom_endpoint_address": endpoint and f"sb://{endpoint}",
            "http_proxy": network.websocket_proxy(endpoint or access.host),
            "transport_type": (
                TransportType.AmqpOverWebsocket if network.uses_websockets else TransportType.Amqp
            ),
        }
        if secret := access.connection_string(access.host):
            self._client = ServiceBusClient.from_connection_string(secret, **options)
        else:
            self._client = ServiceBusClient(access.host, access.credential, **options)

    async def peek(
        self,
        source: MessageSource,
        start: int,
        count: int = MAX_PEEK,
        via: ManagementLinks | None = None,
    ) -> list[Message]:
        """One page from sequence number `start`, with no lock, and with each message's true state.

        Only an empty page is the end, and it may be the end of just one partition.
        """
        try:
            page = await self.peek_once(source, start, count, via)
        except MessageNotFound:
            return []
        # Only a queue or a topic holds messages that are still to fall due.
        can_wait = not (source.is_dead_letters or source.address.subscription)
        at = now() + timedelta(seconds=self._clock_offset())
        return [m if can_wait and _is_pending(m, at) else as_active(m) for m in page]

    async def peek_once(
        self,
        source: MessageSource,
        start: int,
        count: int = MAX_PEEK,
        via: ManagementLinks | None = None,
    ) -> list[Message]:
        """The service's answer as it is. An empty page may be raised as `MessageNotFound`."""
        request = {"from-sequence-number": links.long(max(start, 1)), "message-count": count}
        ask = via.request if via else partial(self._request, source)
        with heeding_cancellation():
            reply = await ask("peek-message", request)
        return [Message(bytes(entry[b"message"])) for entry in reply.get(b"messages") or ()]

    async def session_ids(
        self, address: Address, state_set_after: datetime | None = None, skip: int = 0
    ) -> list[str]:
        """A page of the sessions with messages or state, or of those whose state is that recent."""
        since = int(state_set_after.timestamp() * 1000) if state_set_after else _ALL_SESSIONS
        request = {
            "last-updated-time": links.timestamp(since),
            "skip": skip,
            "top": _SESSIONS_PER_PAGE,
        }
        try:
            reply = await self._request(MessageSource(address), "get-message-sessions", request)
        except MessageNotFound:
            return []
        return [session_id.decode() for session_id in reply.get(b"sessions-ids") or ()]

    async def cancel_scheduled(self, address: Address, sequence_numbers: Sequence[int]) -> None:
        """After an error, some of them may have been cancelled."""
        for group in by_partition(sequence_numbers, int):
            await self.cancel_at_once(address, group)

    async def cancel_at_once(self, address: Address, sequence_numbers: Sequence[int]) -> None:
        """One request, which the service may refuse if it spans partitions."""
        request = {"sequence-numbers": links.array(map(links.long, sequence_numbers))}
        await self._request(MessageSource(address), "cancel-scheduled-message", request)

    async def sender(self, address: Address) -> Sender:
        endpoint = self._client.get_queue_sender(address.path)  # a topic's is the same on the wire
        link = await self._opened(links.SendLink(endpoint, address, self._access.timeout))
        return Sender(link, self._send_timeout)

    async def receiver(self, source: MessageSource, session_id: str | None = None) -> Receiver:
        return await self._receiver(source, session_id=session_id)

    async def next_session(self, source: MessageSource, wait: float) -> Receiver:
        """Locks any session that has messages. Raises `Unreachable` if none does in time."""
        return await self._receiver(source, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=wait)

    async def session_receivers(self, source: MessageSource) -> SessionReceivers:
        return SessionReceivers(await self.connection(source))

    async def connection(self, source: MessageSource) -> SharedConnection:
        """One that many callers can use at once. It signs in for that source."""
        endpoint = browser_endpoint(self._client, source.link_path)
        return await self._opened(SharedConnection(endpoint, str(source), self._access.timeout))

    def management_links(self, shared: SharedConnection, source: MessageSource) -> ManagementLinks:
        endpoint = browser_endpoint(self._client, source.link_path)
        return ManagementLinks(shared, endpoint, str(source))

    async def _receiver(self, source: MessageSource, **options: Any) -> Receiver:
        endpoint = self._client.get_queue_receiver(source.link_path, **options)
        link = links.ReceiveLink(endpoint, str(source), self._access.timeout)
        return Receiver(await self._opened(link))

    def warm_up(self, source: MessageSource, connections: int = 1) -> None:
        """Starts connecting for peeks that are about to come. They will report any failure."""
        idle = self._idle.setdefault(source, [])
        for _ in range(connections - len(idle)):
            idle.insert(0, (time.monotonic(), self._connect(source)))

    def _connect(self, source: MessageSource) -> asyncio.Task[AmqpConnection]:
        endpoint = browser_endpoint(self._client, source.link_path)
        link = AmqpConnection(endpoint, str(source), self._access.timeout)
        return asyncio.create_task(self._opened(link))

    async def _request(self, source: MessageSource, operation: str, request: dict[str, Any]) -> Any:
        """Each request has a connection to itself, so that several can be in flight."""
        await self._close_idle(older_than=_IDLE_LIMIT)
        idle = self._idle.setdefault(source, [])
        connecting = idle.pop()[1] if idle else self._connect(source)
        was_idle = connecting.done()
        try:
            reply = await (await connecting).request(operation, request)
        except MessageNotFound:  # A scan of partitions gets many, and the connection is sound.
            self._idle.setdefault(source, []).append((time.monotonic(), connecting))
            raise
        except BaseException as error:
            await _close_all([connecting])
            if was_idle and isinstance(error, Unreachable):  # it may have died while it was idle
                await _close_all([sibling for _, sibling in self._idle.pop(source, ())])
                return await self._request(source, operation, request)
            raise
        self._idle.setdefault(source, []).append((time.monotonic(), connecting))
        return reply

    async def _opened(self, link: L) -> L:
        try:
            await link.open()
        except BaseException as error:
            await link.close()
            self._has_answered |= link.has_answered
            is_silent = type(error) is Unreachable and not self._has_answered
            if is_silent and not self._access.network.uses_websockets:
                port = (self._access.amqp_endpoint or self._access.host).partition(":")[2] or 5671
                hint = f'If port {port} is blocked, set transport = "websockets" under [network].'
                raise Unreachable(f"{error} {hint}") from error
            raise
        self._has_answered = True
        return link

    async def _close_idle(self, older_than: float) -> None:
        limit, stale = time.monotonic() - older_than, []
        for idle in self._idle.values():
            stale += [link for used_at, link in idle if used_at <= limit]
            idle[:] = [(used_at, link) for used_at, link in idle if used_at > limit]
        await _close_all(stale)

    async def close(self) -> None:
        await self._close_idle(older_than=0)


def _is_pending(message: Message, at: datetime) -> bool:
    """Whether it waits for its time. One that fell due is enqueued again, and can be delivered."""
    if message.state is not MessageState.SCHEDULED or (due := message.scheduled_at) is None:
        return False
    return due > at and due >= (message.enqueued_at or due) and not message.header.delivery_count


async def _close_all(connections: Sequence[asyncio.Task[AmqpConnection]]) -> None:
    for connecting in connections:
        connecting.cancel()
    opened = await asyncio.gather(*connections, return_exceptions=True)
    await asyncio.gather(*(link.close() for link in opened if isinstance(link, AmqpConnection)))
