"""The sources that receive a job's messages under lock, with or without sessions."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING

from sbconsole.amqp.message import Message, MessageState, partition_of
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import (
    Conflict,
    LockLost,
    NotFound,
    ServiceError,
    StoreUnusable,
    Unavailable,
    Unreachable,
)
from sbconsole.model.times import ReceiveWait
from sbconsole.operations.context import Context
from sbconsole.operations.transfer.locks import (
    LOCK_MARGIN,
    UNKNOWN_LOCK_DURATION,
    LockKeeper,
    longest_wait,
)
from sbconsole.operations.transfer.pump import InFlightMessage
from sbconsole.operations.transfer.requests import DeadLetter, TransferPlan
from sbconsole.operations.transfer.sessions import SessionPool
from sbconsole.operations.transfer.sources import LedgerSource
from sbconsole.store.ledger import Ledger, MessageStage

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Delivery, SessionReceivers

_RECEIVE_WAIT = 3.0
_LEAST_ROOM = 200
_OUT_OF_ORDER = 2_000  # dead letters and partitions may not come in the order that a peek shows
_NO_LIMIT = 2**63


class LockedSource(LedgerSource):
    """Receives under peek-lock. Unselected messages in the way stay locked until the end."""

    def __init__(
        self, context: Context, ledger: Ledger, source: MessageSource, plan: TransferPlan
    ) -> None:
        super().__init__(ledger)
        self._context, self._source, self._plan = context, source, plan
        definition = plan.source_definition
        self._lock_duration = (definition and definition.lock_duration) or None
        self._recorded_until = 0.0
        self._keepers: list[LockKeeper] = []
        self._all_released = True
        self._handed_out: set[int] = set()
        self._deferred = deque(ledger.unfinished(MessageState.DEFERRED))
        self._active = ledger.unfinished(MessageState.ACTIVE)
        self._wanted, self._in_the_way = len(self._active), plan.skipped
        # Past this many unselected messages, the rest of the selection is not coming.
        self._tolerance = plan.skipped + ledger.counts()[MessageStage.LEFT]
        if source.is_dead_letters or (self._active and partition_of(self._active.last)):
            self._tolerance += _OUT_OF_ORDER

    async def take(self, count: int) -> list[InFlightMessage] | None:
        if self._wanted <= 0 and not self._deferred:
            return None
        keeper = await self._keeper_with_room()
        asked = self._to_ask_for(count)
        deliveries = await self._receive(keeper, asked) if asked else []
        items = self._selected(keeper, deliveries)
        self._wanted -= len(items)
        self._in_the_way = max(0, self._in_the_way - len(deliveries) + len(items))
        self._tolerance -= len(deliveries) - len(items)
        if self._tolerance < 0:
            held = [number for each in self._keepers for number in each.numbers]
            if len(set(held)) < len(held):
                raise LockLost(f"{self._source}: locks expired, so their messages came again.")
        if not deliveries or self._tolerance < 0:
            self._wanted = 0  # the rest are gone, or locked by someone else
        before = max((p.number for p in items), default=0) if self._wanted > 0 else _NO_LIMIT
        items += await _fetch_deferred(keeper, self._deferred, count, before)
        return sorted(items, key=lambda item: item.number)

    async def ask_ahead(self, count: int) -> None:
        """Asks for what the next `take` will, unless that must wait for credits or a new link."""
        budget = await self._context.budget(self._source.address.namespace)
        has_room = self._keepers and self._keepers[-1].room >= _LEAST_ROOM
        if has_room and not (budget.rate or budget.delay) and (asked := self._to_ask_for(count)):
            await self._keepers[-1].ask_ahead(asked)

    def _to_ask_for(self, count: int) -> int:
        return min(count, self._wanted + self._in_the_way) if self._wanted > 0 else 0

    async def _receive(self, keeper: LockKeeper, count: int) -> list[Delivery]:
        budget = await self._context.budget(self._source.address.namespace)
        count = min(budget.portion(count), keeper.room)
        await budget.take(count)
        wait = ReceiveWait(min(_RECEIVE_WAIT, (self._lock_duration or 60) / 4))
        deliveries = await keeper.receive(count, wait)
        if not deliveries:  # a throttled namespace sends nothing, but a peek says why
            messaging = self._context.azure.messaging(self._source.address.namespace)
            with suppress(Unavailable):  # a SendDisabled queue may refuse peeks
                await messaging.peek(self._source, 1, 1)
            # The broker has answered now, so what it was only slow to deliver has come too.
            deliveries = await keeper.receive(count, ReceiveWait(wait.gap))
        return deliveries

    def _selected(
        self, keeper: LockKeeper, deliveries: Sequence[Delivery]
    ) -> list[InFlightMessage]:
        items = []
        for delivery in deliveries:
            is_planned = delivery.number in self._active and self._plan.could_cover(
                delivery.message
            )
            if is_planned and delivery.number not in self._handed_out:
                self._handed_out.add(delivery.number)
                items.append(_in_flight(keeper, delivery))
            delivery.message = Message()  # a held lock must not keep its body in memory
        return items

    async def _keeper_with_room(self) -> LockKeeper:
        if not self._keepers or self._keepers[-1].room < _LEAST_ROOM:
            await self._add_keeper()
        return self._keepers[-1]

    async def _add_keeper(self) -> None:
        messaging = self._context.azure.messaging(self._source.address.namespace)
        self._before_locking()
        receiver = await messaging.receiver(self._source)
        lock_duration = self._lock_duration or UNKNOWN_LOCK_DURATION
        self._keepers.append(LockKeeper(receiver, lock_duration, self._before_locking))

    def _before_locking(self) -> None:
        """So that whoever resumes after a crash knows how long to wait."""
        if time.monotonic() > self._recorded_until:
            self._ledger.expect_locks_until(self._service_time() + longest_wait(self._plan))
            self._recorded_until = time.monotonic() + LOCK_MARGIN / 2

    def _service_time(self) -> float:
        return self._context.service_time(self._source.address.namespace).timestamp()

    async def _remove(
        self, items: Sequence[InFlightMessage]
    ) -> dict[InFlightMessage, ServiceError]:
        by_keeper: dict[LockKeeper, dict[Delivery, InFlightMessage]] = {}
        for item in items:
            by_keeper.setdefault(item.handle[0], {})[item.handle[1]] = item
        if self._lock_duration:
            held_for = min(keeper.held_for(held) for keeper, held in by_keeper.items())
            self._expect_removal(items, self._service_time() + held_for)
        refused: dict[InFlightMessage, ServiceError] = {}
        unanswered: dict[InFlightMessage, ServiceError] = {}

        async def complete(keeper: LockKeeper, held: dict[Delivery, InFlightMessage]) -> None:
            try:
                refusals = await self._take_out(keeper, list(held))
                refused.update({held[delivery]: error for delivery, error in refusals.items()})
            except ServiceError as error:
                failed = unanswered if isinstance(error, Unreachable) else refused
                failed.update(dict.fromkeys(held.values(), error))

        await asyncio.gather(*starmap(complete, by_keeper.items()))
        self._expect_removal(refused, None)
        # Only a message still in hand could come a second time, its lock having been lost.
        self._handed_out.difference_update(item.number for item in items)
        return refused | unanswered

    async def _take_out(
        self, keeper: LockKeeper, deliveries: Sequence[Delivery]
    ) -> dict[Delivery, ServiceError]:
        request = self._plan.request
        if isinstance(request, DeadLetter):
            return await keeper.dead_letter(deliveries, request.reason, request.description)
        return await keeper.complete(deliveries)

    def _expect_removal(self, items: Iterable[InFlightMessage], held_until: float | None) -> None:
        with suppress(StoreUnusable):  # A full disk must not keep an original beside its copy.
            self._ledger.expect_removal([item.number for item in items], held_until)

    async def _release(self, keepers: Sequence[LockKeeper]) -> None:
        self._keepers = [keeper for keeper in self._keepers if keeper not in keepers]
        # Unused credit would bring back what another link releases.
        await asyncio.gather(*(keeper.stop_receiving() for keeper in keepers))
        self._all_released &= all(await asyncio.gather(*(keeper.release() for keeper in keepers)))

    async def close(self) -> None:
        await self._release(self._keepers)
        if self._all_released and self._recorded_until:
            with suppress(StoreUnusable):
                self._ledger.expect_locks_until(0)


class PlannedSession:
    """Hands out one session's share of a ledger: its deferred messages, then its active ones."""

    def __init__(
        self,
        keeper: LockKeeper,
        receive: Callable[[LockKeeper, int], Awaitable[list[InFlightMessage] | None]],
        deferred: Sequence[int],
        active: int,
    ) -> None:
        self._keeper, self._receive = keeper, receive
        self._deferred, self._wanted = deque(deferred), active

    async def take(self, count: int) -> list[InFlightMessage] | None:
        if items := await _fetch_deferred(self._keeper, self._deferred, count, _NO_LIMIT):
            return items
        if self._wanted <= 0 or not self._keeper.room:
            return None
        received = await self._receive(self._keeper, min(count, self._wanted))
        self._wanted -= len(received or ())
        return received

    async def close(self) -> None:
        await self._keeper.release()


class SessionSource(LockedSource):
    """Many sessions at once over one connection, each under its own lock."""

    def __init__(
        self, context: Context, ledger: Ledger, source: MessageSource, plan: TransferPlan
    ) -> None:
        super().__init__(context, ledger, source, plan)
        self._deferred_of: dict[str | None, list[int]] = {}
        for line in sorted(ledger.lines(self._deferred).values()):
            self._deferred_of.setdefault(line.session, []).append(line.number)
        self._receivers: SessionReceivers | None = None
        sessions = ledger.unfinished_by_session().items()
        self._pool = SessionPool(partial(self._accept, *session) for session in sessions)

    async def take(self, count: int) -> list[InFlightMessage] | None:
        if self._receivers is None:
            messaging = self._context.azure.messaging(self._source.address.namespace)
            self._receivers = await messaging.session_receivers(self._source)
        return await self._pool.take(count)

    async def _accept(self, session_id: str, count: int) -> PlannedSession | None:
        assert self._receivers
        self._before_locking()
        try:
            receiver = await self._receivers.accept(session_id)
        except Conflict:  # A consumer has it, so its messages will be listed as left.
            return None
        lock_duration = self._lock_duration or UNKNOWN_LOCK_DURATION
        keeper = LockKeeper(receiver, lock_duration, self._before_locking)
        deferred = self._deferred_of.get(session_id, [])
        return PlannedSession(keeper, self._receive_selected, deferred, count - len(deferred))

    async def _receive_selected(
        self, keeper: LockKeeper, count: int
    ) -> list[InFlightMessage] | None:
        deliveries = await self._receive(keeper, count)
        return self._selected(keeper, deliveries) if deliveries else None

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        await super().settle(items)
        self._pool.note_settled(items)

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            if self._receivers:
                self._all_released &= await self._receivers.close()
        await super().close()


async def _fetch_deferred(
    keeper: LockKeeper, numbers: deque[int], count: int, before: int
) -> list[InFlightMessage]:
    items: list[InFlightMessage] = []
    while numbers and len(items) < count and numbers[0] < before:
        with suppress(NotFound):
            items.append(_in_flight(keeper, await keeper.receive_deferred(numbers.popleft())))
    return items


def _in_flight(keeper: LockKeeper, delivery: Delivery) -> InFlightMessage:
    return InFlightMessage(delivery.number, delivery.message, (keeper, delivery))
