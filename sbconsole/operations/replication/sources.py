"""Where a task's messages come from. Such a source ends only when its `is_over` says so."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, repeat
from typing import TYPE_CHECKING

from sbconsole.amqp.message import Message
from sbconsole.model.errors import ConsoleError, LockLost, ServiceError, Throttled
from sbconsole.model.replication.streams import Stream, as_message
from sbconsole.model.times import ReceiveWait
from sbconsole.operations.rate_limits import RateLimiter
from sbconsole.operations.replication.forwarder import TaskCounts
from sbconsole.operations.replication.lost_locks import LostLocks
from sbconsole.operations.retries import THROTTLE_TIMEOUT, retry_throttled
from sbconsole.operations.transfer.locks import LINK_CAPACITY, LockKeeper
from sbconsole.operations.transfer.pump import Disposition, InFlightMessage
from sbconsole.operations.transfer.sessions import MOST_SESSIONS, SessionPool
from sbconsole.operations.turns import all_to_the_end

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Delivery, Receiver, SessionReceivers
    from sbconsole.operations.transfer.locks import Refusals

# A batch leaves soon after its first message has come, which keeps the lag short.
_RECEIVE_WAIT = ReceiveWait(first=0.5, gap=0.05, rest=0.15)
_SESSION_WAIT = 2.0
_SESSION_TURN = 30.0  # so that busy sessions do not starve the rest

IsOver = Callable[[], Awaitable[bool]]
"""Asked each time that nothing has come."""


class EntitySource:
    """A queue, a subscription or one of their sessions, under peek-lock."""

    def __init__(
        self,
        keeper: LockKeeper,
        budget: RateLimiter,
        counts: TaskCounts,
        lost: LostLocks,
        is_over: IsOver,
    ) -> None:
        self._lost = lost
        self._keeper, self._budget, self._counts, self._is_over = keeper, budget, counts, is_over
        self._in_hand: set[InFlightMessage] = set()

    @property
    def holds_sessions(self) -> bool:
        return any(item.message.session_id is not None for item in self._in_hand)

    async def take(self, count: int) -> list[InFlightMessage] | None:
        await self._budget.wait()
        deliveries = await self._keeper.receive(self._budget.portion(count), _RECEIVE_WAIT)
        self._budget.spend(len(deliveries))
        if not deliveries and not self._in_hand and await self._is_over():
            return None
        items = [InFlightMessage(d.number, d.message, d) for d in deliveries]
        self._in_hand.update(items)
        return items

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        delivered = [item for item in items if item.disposition is Disposition.DELIVERED]
        lost = await self._settle(delivered, self._keeper.complete)
        self._counts.possible_duplicates += lost
        await self._set_aside([item for item in items if item.disposition is Disposition.DECLINED])

    async def _set_aside(self, declined: Sequence[InFlightMessage]) -> None:
        for (cause, reason), alike in groupby(declined, lambda p: (p.cause, p.reason)):
            items = list(alike)
            dead_letter = partial(self._keeper.dead_letter, reason=cause, description=reason)
            lost = await self._settle(items, dead_letter)
            self._counts.dead_lettered += len(items) - lost

    async def _settle(
        self,
        items: Sequence[InFlightMessage],
        settlement: Callable[[Sequence[Delivery]], Awaitable[Refusals]],
    ) -> int:
        """Returns how many had lost their locks, and so come again or are dead-lettered."""
        by_delivery = {item.handle: item for item in items}
        pending, lost = list(by_delivery), 0

        async def attempt() -> None:
            nonlocal pending, lost
            refusals = await settlement(pending)
            expired = [by_delivery[d] for d, why in refusals.items() if isinstance(why, LockLost)]
            self._lost.note(expired)
            lost += len(expired)
            pending = [d for d, error in refusals.items() if isinstance(error, Throttled)]
            for error in refusals.values():
                if not isinstance(error, LockLost) or self._keeper.session_id is not None:
                    raise error

        if pending:
            await retry_throttled(attempt, THROTTLE_TIMEOUT)
        self._in_hand.difference_update(items)
        return lost

    async def close(self) -> bool:
        """False if some locks can only be left to expire."""
        self._counts.possible_duplicates += sum(
            p.disposition is Disposition.DELIVERED for p in self._in_hand
        )
        with suppress(ServiceError):
            await self._keeper.put_back()
        were_released = await self._keeper.release()
        self._lost.note(self._in_hand, were_released=were_released)
        return were_released


class DeadLetterSource(EntitySource):
    """A dead letter cannot be dead-lettered, so one that cannot be parked is kept locked."""

    def __init__(
        self,
        keeper: LockKeeper,
        budget: RateLimiter,
        counts: TaskCounts,
        lost: LostLocks,
        is_over: IsOver,
        stuck: dict[int, str],
    ) -> None:
        super().__init__(keeper, budget, counts, lost, is_over)
        self._stuck = stuck

    async def _set_aside(self, declined: Sequence[InFlightMessage]) -> None:
        self._in_hand.difference_update(declined)
        for item in declined:
            self._stuck[item.number] = item.reason
            item.handle.message = Message()  # a held lock must not keep its body in memory
        self._counts.left = len(self._stuck)
        if len(self._stuck) > LINK_CAPACITY / 2:
            raise ConsoleError(f"The parking queue has refused {len(self._stuck):,} dead letters.")


class SessionTurn(EntitySource):
    """One session, until it is idle, its time is up, or it runs low while many others are held."""

    def __init__(
        self,
        keeper: LockKeeper,
        budget: RateLimiter,
        counts: TaskCounts,
        lost: LostLocks,
        is_crowded: Callable[[], bool],
    ) -> None:
        async def is_over() -> bool:
            return True

        super().__init__(keeper, budget, counts, lost, is_over)
        self._is_crowded = is_crowded
        self._ends_at = time.monotonic() + _SESSION_TURN

    async def take(self, count: int) -> list[InFlightMessage] | None:
        if time.monotonic() >= self._ends_at:
            return None
        items = await super().take(count)
        if items and len(items) < self._budget.portion(count) and self._is_crowded():
            self._ends_at = 0.0
        return items


class AnySessionSource:
    """Whichever sessions of an entity have messages, many at once."""

    def __init__(
        self,
        receivers: SessionReceivers,
        keep: Callable[[Receiver], LockKeeper],
        budget: RateLimiter,
        counts: TaskCounts,
        lost: LostLocks,
        is_over: IsOver,
    ) -> None:
        async def accept() -> SessionTurn | None:
            if (receiver := await receivers.accept_next(_SESSION_WAIT)) is None:
                return None
            return SessionTurn(keep(receiver), budget, counts, lost, self._is_crowded)

        self._receivers, self._is_over = receivers, is_over
        self._pool = SessionPool(repeat(accept))

    def _is_crowded(self) -> bool:
        return self._pool.held > MOST_SESSIONS / 4

    async def take(self, count: int) -> list[InFlightMessage] | None:
        items = await self._pool.take(count)
        return None if not items and not self._pool.held and await self._is_over() else items

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        # One session's failure must not cut short another's settlement.
        settling = (session.settle(own) for session, own in self._pool.by_session(items).items())
        await all_to_the_end(settling)
        self._pool.note_settled(items)

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            await self._receivers.close()


class PartitionedStreamSource:
    """A position moves only past records that have been delivered or parked."""

    def __init__(self, stream: Stream, is_over: IsOver, *, session_from_key: bool) -> None:
        self._stream, self._is_over = stream, is_over
        self._as_message = partial(as_message, stream.name, session_from_key=session_from_key)
        self._halted: set[str] = set()

    async def take(self, count: int) -> list[InFlightMessage] | None:
        records = await self._stream.read(count, _RECEIVE_WAIT.first)
        if not records and await self._is_over():
            return None
        return [InFlightMessage(r.offset, self._as_message(r), r.partition) for r in records]

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        positions, obstacle = {}, None
        for item in (item for item in items if item.handle not in self._halted):
            if item.disposition is Disposition.DELIVERED:
                positions[item.handle] = item.number
            else:
                self._halted.add(item.handle)
                obstacle = obstacle or (item if item.disposition is Disposition.DECLINED else None)
        if positions:
            await self._stream.save(positions)
        if obstacle:
            raise ConsoleError(
                f"Offset {obstacle.number} of partition {obstacle.handle} can be neither sent nor "
                f"parked: {obstacle.reason.rstrip('.')}. It needs a parking queue that takes it."
            )
