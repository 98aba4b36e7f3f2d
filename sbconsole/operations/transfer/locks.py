"""Holding locks: renewing them, settling them, and giving back what was only passed over.

Abandoning a message counts a delivery, and can dead-letter it. So a lock is released instead,
wherever Azure allows that.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sbconsole.model.errors import ConsoleError, ServiceError, Throttled, Unreachable
from sbconsole.model.times import ReceiveWait
from sbconsole.operations.retries import retry_throttled
from sbconsole.operations.transfer.requests import TransferPlan

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Delivery, Receiver

    Refusals = dict[Delivery, ServiceError]

LINK_CAPACITY = 4_000
"""Unsettled deliveries on one link. Near 5,000 the service stops sending, and says nothing."""

UNKNOWN_LOCK_DURATION = 15.0
"""Without the right to read an entity, its locks are renewed as if they were this short."""

LOCK_MARGIN = 2.0

_LONGEST_LOCK = 300.0
_THROTTLE_PATIENCE = 10.0


def longest_wait(plan: TransferPlan) -> float:
    """The seconds after which a lock on the source has surely expired, unless it was renewed."""
    definition = plan.source_definition
    return ((definition and definition.lock_duration) or _LONGEST_LOCK) + LOCK_MARGIN


class LockKeeper:
    """One receiver and its locks. `before_locking` is told before any is taken or extended."""

    def __init__(
        self, receiver: Receiver, lock_duration: float, before_locking: Callable[[], None]
    ) -> None:
        self.session_id = receiver.session_id
        self._receiver = receiver
        self._lock_duration = lock_duration
        self._renew_after = lock_duration / 3
        self._before_locking = before_locking
        self._locked_at: dict[Delivery, float] = {}
        self._turn = asyncio.Lock()  # a link reads and writes for one caller at a time
        self._is_sound = True
        self._asked_ahead_at: float | None = None
        self._renewal_failure: ConsoleError | None = None
        self._received_at = self._session_locked_at = time.monotonic()
        self._renewing = asyncio.create_task(self._keep_renewing())

    @property
    def count(self) -> int:
        return len(self._locked_at)

    @property
    def room(self) -> int:
        return LINK_CAPACITY - self.count

    @property
    def numbers(self) -> list[int]:
        return [delivery.number for delivery in self._locked_at]

    def held_for(self, deliveries: Iterable[Delivery]) -> float:
        """The seconds until the first of these locks can expire. Not positive if one may have."""
        times = [self._locked_at[delivery] for delivery in deliveries]
        if math.inf in times:
            return 0
        locked_at = min(times) if self.session_id is None else self._session_locked_at
        return locked_at + self._lock_duration - time.monotonic()

    async def receive(self, count: int, wait: ReceiveWait) -> list[Delivery]:
        """Raises if a renewal has failed, since the messages that it was for will come again."""
        async with self._turn:
            if self._renewal_failure:
                raise self._renewal_failure
            self._before_locking()
            asked_at, self._asked_ahead_at = self._asked_ahead_at or time.monotonic(), None
            self._is_sound = False
            deliveries = await self._receiver.receive(min(count, self.room), wait)
            self._is_sound, self._received_at = True, time.monotonic()
        self._locked_at.update(dict.fromkeys(deliveries, asked_at))
        return deliveries

    async def ask_ahead(self, count: int) -> None:
        """Has these sent now, for the `receive` that follows, which also reports any failure."""
        async with self._turn:
            with suppress(ConsoleError):
                self._before_locking()
                self._asked_ahead_at = self._received_at = time.monotonic()
                await self._receiver.ask_ahead(min(count, self.room))

    async def receive_deferred(self, sequence_number: int) -> Delivery:
        async with self._turn:
            self._before_locking()
            delivery = await self._receiver.receive_deferred(sequence_number)
        self._locked_at[delivery] = time.monotonic()
        return delivery

    async def complete(self, deliveries: Sequence[Delivery]) -> Refusals:
        return await self._settle(deliveries, lambda: self._receiver.complete(deliveries))

    async def dead_letter(
        self, deliveries: Sequence[Delivery], reason: str, description: str
    ) -> Refusals:
        return await self._settle(
            deliveries, lambda: self._receiver.dead_letter(deliveries, reason, description)
        )

    async def _settle(
        self, deliveries: Sequence[Delivery], settlement: Callable[[], Awaitable[Refusals]]
    ) -> Refusals:
        async with self._turn:
            was_sound, self._is_sound = self._is_sound, False
            refusals = await settlement()
            self._is_sound = was_sound
        for delivery in deliveries:
            if not isinstance(refusals.get(delivery), Throttled):
                del self._locked_at[delivery]
        return refusals

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._renew_after / 3)
            async with self._turn:
                moment = time.monotonic()
                if moment - self._received_at > self._renew_after / 3:
                    with suppress(ServiceError):  # what unused credit brings would age unrenewed
                        await self._receiver.release()
                due = [d for d, at in self._locked_at.items() if moment - at > self._renew_after]
                session_age = moment - self._session_locked_at
                if due or (self.session_id and session_age > self._renew_after):
                    try:
                        await self._renew(due, moment)
                        self._session_locked_at = moment
                    except (Throttled, Unreachable):
                        continue  # there is time for more tries before the locks expire
                    except ConsoleError as error:
                        self._renewal_failure = error

    async def _renew(self, due: Sequence[Delivery], moment: float) -> None:
        self._before_locking()
        lost = await self._receiver.renew(due)
        for delivery in due:
            self._locked_at[delivery] = math.inf if delivery in lost else moment
        if lost:
            raise next(iter(lost.values()))

    async def stop_receiving(self) -> None:
        """Takes back unused credit, and keeps the locks."""
        async with self._turn:
            with suppress(ServiceError):  # a link that is broken receives nothing
                await self._receiver.release()

    async def put_back(self) -> None:
        """Gives back every lock as if its message had never been delivered.

        A deferred message can only be abandoned, which counts a delivery.
        """
        async with self._turn:
            held, self._locked_at = list(self._locked_at), {}
            was_sound, self._is_sound = self._is_sound, False
            deferred = [delivery for delivery in held if delivery.delivery_id is None]
            witness = next((d for d in reversed(held) if d.delivery_id is not None), None)
            # A release gets no answer, and a throttled namespace may ignore it.
            with suppress(ServiceError):
                await retry_throttled(partial(self._is_held, witness), _THROTTLE_PATIENCE)
            await self._receiver.release(held)
            if deferred and self.session_id is None:
                await self._receiver.abandon(deferred)
            self._is_sound = was_sound and not await self._is_held(witness)

    async def _is_held(self, delivery: Delivery | None) -> bool:
        if delivery is None or self.session_id is not None:  # Closing a session frees its locks.
            return False
        return not await self._receiver.renew([delivery])

    async def release(self) -> bool:
        """Gives back every lock, and closes. False if some can only be left to expire."""
        self._renewing.cancel()
        await asyncio.wait([self._renewing])
        try:
            if self.session_id is None and self._locked_at:
                with suppress(ServiceError):
                    await self.put_back()
        finally:
            await self._receiver.close()
        return self._is_sound
