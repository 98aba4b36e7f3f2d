"""Receiving under lock, settling and renewing, and the state of a session that is locked."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar
from uuid import UUID

from sbconsole.amqp.message import (
    MESSAGE_STATE,
    REMOVE,
    Message,
    MessageState,
    partition_of,
)
from sbconsole.azure.sdk_internals import links
from sbconsole.azure.sdk_internals.shared_connection import NoFreeSession, SharedConnection
from sbconsole.model.errors import LockLost, MessageNotFound, NotFound, ServiceError
from sbconsole.model.times import ReceiveWait

_TOKENS_PER_REQUEST = 500
_MOST_SPLITS = 20  # enough to find two lost locks among 500
_RECEIVE_BYTES = 8_000_000
T = TypeVar("T")


class Delivery:
    """A received message, with the lock that we hold on it."""

    __slots__ = ("delivery_id", "lock_token", "message", "number")

    def __init__(self, message: Message, lock_token: UUID, delivery_id: int | None) -> None:
        self.message = as_active(message)  # nothing is delivered before it is due
        self.number = message.sequence_number
        self.lock_token = lock_token
        self.delivery_id = delivery_id  # None for a deferred message, which is fetched by number


class Receiver:
    """Receives under lock. Each settlement returns the deliveries that the broker refused."""

    def __init__(self, link: links.ReceiveLink) -> None:
        self._link = link
        self.session_id, self.round_trip = link.session_id, link.round_trip
        self._session = {} if link.session_id is None else {"session-id": link.session_id}

    async def receive(self, count: int, wait: ReceiveWait) -> list[Delivery]:
        """Up to `count`. Fewer does not mean that the entity is empty."""

        def decode(raw: links.RawDelivery) -> Delivery:
            return Delivery(Message(raw.content), raw.lock_token, raw.delivery_id)

        return await self._link.receive(count, wait, _RECEIVE_BYTES, decode)

    async def ask_ahead(self, count: int) -> None:
        """Has the broker lock and send these now, for the next `receive` to find."""
        await self._link.ask_ahead(count)

    async def receive_deferred(self, sequence_number: int) -> Delivery:
        request = {
            "sequence-numbers": links.array([links.long(sequence_number)]),
            "receiver-settle-mode": links.unsigned(1),
        }
        reply = await self._link.request("receive-by-sequence-number", request | self._session)
        for entry in reply.get(b"messages") or ():
            return Delivery(Message(bytes(entry[b"message"])), entry[b"lock-token"], None)
        raise NotFound(f"The deferred message {sequence_number} is gone.")

    async def complete(self, deliveries: Sequence[Delivery]) -> dict[Delivery, ServiceError]:
        return await self._settle(deliveries, links.COMPLETE, "completed")

    async def abandon(self, deliveries: Sequence[Delivery]) -> dict[Delivery, ServiceError]:
        return await self._settle(deliveries, links.ABANDON, "abandoned")

    async def release(self, deliveries: Sequence[Delivery] = ()) -> None:
        """Gives these back without counting a delivery, and asks for no more."""
        await self._link.release(_ids_by_partition(deliveries))

    async def lower_credit(self) -> None:
        """Asks for no more, without a drain. The broker may go on delivering."""
        await self._link.lower_credit()

    async def dead_letter(
        self, deliveries: Sequence[Delivery], reason: str, description: str
    ) -> dict[Delivery, ServiceError]:
        cause = {"deadletter-reason": reason, "deadletter-description": description}
        settlement = links.dead_letter(reason, description)
        return await self._settle(deliveries, settlement, "suspended", **cause)

    async def _settle(
        self, deliveries: Sequence[Delivery], settlement: links.Settlement, status: str, **more: str
    ) -> dict[Delivery, ServiceError]:
        on_link = {d.delivery_id: d for d in deliveries if d.delivery_id is not None}
        answers = await self._link.settle(_ids_by_partition(deliveries), settlement)
        refused = {on_link[delivery_id]: error for delivery_id, error in answers.items()}
        for deferred in (d for d in deliveries if d.delivery_id is None):
            request = {
                "disposition-status": status,
                "lock-tokens": links.array([deferred.lock_token]),
                **more,
            }
            try:
                await self._link.request("update-disposition", {**request, **self._session})
            except LockLost as error:
                refused[deferred] = error
        return refused

    async def renew(self, deliveries: Sequence[Delivery]) -> dict[Delivery, ServiceError]:
        """Extends their locks, or the session's. Returns those whose locks may be lost."""
        if self._session:
            await self._link.request("renew-session-lock", self._session)
            return {}
        groups = deque(
            group[start : start + _TOKENS_PER_REQUEST]
            for group in by_partition(deliveries, lambda delivery: delivery.number)
            for start in range(0, len(group), _TOKENS_PER_REQUEST)
        )
        lost: dict[Delivery, ServiceError] = {}
        splits = 0
        while groups:
            group = groups.popleft()
            try:
                await self.renew_at_once(group)
            except LockLost as error:  # one lost lock fails the request for all the others
                if (half := len(group) // 2) and splits < _MOST_SPLITS:
                    groups += (group[:half], group[half:])
                    splits += 1
                else:
                    lost |= dict.fromkeys(group, error)
        return lost

    async def renew_at_once(self, deliveries: Sequence[Delivery]) -> None:
        """One request, which the service may refuse if it spans partitions."""
        tokens = links.array(delivery.lock_token for delivery in deliveries)
        await self._link.request("renew-lock", {"lock-tokens": tokens})

    async def session_state(self) -> bytes | None:
        state = (await self._link.request("get-session-state", self._session)).get(b"session-state")
        return None if state is None else bytes(state)

    async def set_session_state(self, state: bytes | None) -> None:
        """`None` clears it."""
        binary = None if state is None else bytearray(state)  # the SDK sends bytes as a string
        await self._link.request("set-session-state", {**self._session, "session-state": binary})

    async def session_has_messages(self) -> bool:
        request = {"from-sequence-number": links.long(1), "message-count": 1, **self._session}
        try:
            return bool((await self._link.request("peek-message", request)).get(b"messages"))
        except MessageNotFound:
            return False

    async def close(self) -> None:
        await self._link.close()


class SessionReceivers:
    """Receivers for many sessions of one entity, which work at once over one connection."""

    def __init__(self, connection: SharedConnection) -> None:
        self._connection = connection

    async def accept(self, session_id: str) -> Receiver:
        """Locks that session. Raises `Conflict` if another receiver holds it."""
        return Receiver(await self._connection.attach(session_id))

    async def accept_next(self, wait: float) -> Receiver | None:
        """Locks any session that has messages, if one is free within `wait` seconds."""
        try:
            return Receiver(await self._connection.attach(None, wait))
        except NoFreeSession:
            return None

    async def close(self) -> bool:
        """False if some session may stay locked until its lock expires."""
        await self._connection.close()
        return not self._connection.attached


def by_partition(items: Iterable[T], sequence_number: Callable[[T], int]) -> list[list[T]]:
    """The service hands a request to one partition, so it cannot name the messages of several."""
    groups: dict[int, list[T]] = {}
    for item in items:
        groups.setdefault(partition_of(sequence_number(item)), []).append(item)
    return list(groups.values())


def _ids_by_partition(deliveries: Iterable[Delivery]) -> list[list[int]]:
    groups = by_partition(deliveries, lambda delivery: delivery.number)
    return [[d.delivery_id for d in group if d.delivery_id is not None] for group in groups]


def as_active(message: Message) -> Message:
    """The service leaves the state Scheduled on a message after it has fallen due."""
    if message.state is MessageState.SCHEDULED:
        return message.edit(annotations={MESSAGE_STATE: REMOVE})
    return message
