"""Keeping one task going through outages, until its source is empty or the run is stopped.

- The broker holds all the state, so workers can compete, and there is nothing to resume.
- An original is removed only once it is delivered, parked, or dropped by a step.
- The messages of one session keep their order, even across an outage.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sbconsole.model.errors import (
    Conflict,
    ConsoleError,
    Denied,
    LockLost,
    NotFound,
    Refused,
    Rejected,
    ServiceError,
)
from sbconsole.model.replication.tasks import StreamSpec
from sbconsole.operations.context import Context
from sbconsole.operations.replication.expiry import Sweeper
from sbconsole.operations.replication.forwarder import TaskCounts, TaskForwarder
from sbconsole.operations.replication.lost_locks import LostLocks
from sbconsole.operations.replication.preflight import TRANSIENT, Consent, TaskPreflight, check_task
from sbconsole.operations.replication.source_status import SourceStatus, is_empty
from sbconsole.operations.replication.sources import (
    AnySessionSource,
    DeadLetterSource,
    EntitySource,
    IsOver,
    PartitionedStreamSource,
)
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.locks import UNKNOWN_LOCK_DURATION, LockKeeper
from sbconsole.operations.transfer.outages import Retrier
from sbconsole.operations.transfer.pump import pump
from sbconsole.operations.transfer.screening import ScreeningSender

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Receiver

_REPORT_EVERY = 0.5
_COUNTS = {
    "moved": "moved",
    "dropped": "dropped",
    "parked": "parked",
    "dead_lettered": "dead-lettered",
    "left": "left",
    "possible_duplicates": "may arrive twice",
}
_BATCH = 750
_RECONNECT_AFTER = 300.0  # Azure detaches the link that renews locks after ten idle minutes

# A rotated key, a role that is assigned again, or an entity that a deployment recreates.
_REFUSALS = (Denied, NotFound, Conflict)
_REFUSAL_TIMEOUT = 600.0  # a new role assignment can take this long to apply
_REFUSAL_TIMEOUT_UNTIL_EMPTY = 90.0  # since somebody is waiting for the end


class Worker:
    """Runs one task."""

    def __init__(
        self,
        context: Context,
        run: Run,
        found: TaskPreflight,
        consent: Consent,
        *,
        until_empty: bool,
    ) -> None:
        self.task, self.found, self.counts = found.task, found, TaskCounts()
        self.lost_locks = LostLocks(context, self.counts)
        self.warnings: list[str] = []
        self.stuck: dict[int, str] = {}
        """Dead letters that the parking queue refused, with the reason."""
        self.failure: str | None = None
        self.is_empty = False
        self._context, self._run, self._consent = context, run, consent
        self._until_empty = until_empty
        timeout = context.timeout_or(math.inf) if until_empty else math.inf
        self._retrier = Retrier(run, timeout, (*TRANSIENT, *_REFUSALS, LockLost))
        self._refusal: ServiceError | None = None
        self._refused_at = 0.0
        self._handled = 0
        self._locks_until = 0.0  # monotonic, since the clock may be set during a long run
        self._senders = {
            address: ScreeningSender(context, run, address, timeout, TRANSIENT)
            for address in self.task.send_targets
        }
        self._forwarder = TaskForwarder(
            context, self.task, self._senders, self.counts, allow_fan_out=consent.allow_fan_out
        )

    @property
    def outage(self) -> str | None:
        """What it is waiting out."""
        outages = (sender.retrier.outage for sender in self._senders.values())
        return next(filter(None, outages), self._retrier.outage)

    async def work(self) -> None:
        try:
            await self._retrier.keep_trying(self._pump_until_over, self._may_retry)
        except ConsoleError as error:
            if not (self._run.stop_reason and self._retrier.has_given_up):
                self.failure = str(error)
        finally:
            await asyncio.gather(*(sender.close() for sender in self._senders.values()))
        await self._review_lost_locks(at_once=True)
        if self._refusal and not self.failure:  # It was stopped before the refusal had passed.
            self.failure = str(self._refusal)
        if self.failure:
            self._run.note(f"{self.task.name} has stopped. {self.failure}")

    async def _review_lost_locks(self, *, at_once: bool = False) -> None:
        """A task may run for months, so the journal is told as soon as any are found."""
        if await self.lost_locks.review(at_once=at_once):
            self._run.note(f"{self.task.name}: {' '.join(self.lost_locks.advice())}")

    def _may_retry(self, error: ServiceError, _: float) -> bool:
        if self._retrier.outage is None:
            self._run.note(f"{self.task.name} is waiting. {error}")
        if isinstance(error, _REFUSALS):
            self._refused_at = self._refused_at if self._refusal else time.monotonic()
            self._refusal = error
            limit = _REFUSAL_TIMEOUT_UNTIL_EMPTY if self._until_empty else _REFUSAL_TIMEOUT
            if time.monotonic() - self._refused_at > self._context.timeout_or(limit):
                return False
        return not any(sender.retrier.has_given_up for sender in self._senders.values())

    async def _pump_until_over(self) -> None:
        until = time.time() + self._locks_until - time.monotonic()
        await self._retrier.wait_out_locks(
            until, lambda text: self._run.progress(f"{self.task.name}: {text}")
        )
        if self._run.stop_reason:
            return
        if self.found.obstacle:
            await self._look_again()
        for address, sender in self._senders.items():
            await sender.learn_route(self.found.routes.get(address))
        if isinstance(self.task.source, StreamSpec):
            await self._pump_stream(self.task.source)
        elif source := self.found.source:
            await self._pump_entity(source)

    async def _look_again(self) -> None:
        found = await check_task(self._context, self.task, self._consent)
        if found.obstacle:
            raise found.obstacle
        if found.refusals:
            raise Refused(found.refusals[0])
        for warning in found.warnings:
            self._warn(warning)
        self.found = found

    async def _pump_stream(self, spec: StreamSpec) -> None:
        async def is_over() -> bool:
            self._note_progress()
            self.is_empty = self._until_empty
            return self.is_empty

        stream = await spec.open(self._warn)
        try:
            messages = PartitionedStreamSource(
                stream, is_over, session_from_key=spec.session_from_key
            )
            await pump(messages, self._forwarder, self._allow)
        finally:
            await stream.close()

    async def _pump_entity(self, source: SourceStatus) -> None:
        messages, entity = source.messages, source.entity
        self.lost_locks.source = source
        messaging, receiver = self._context.azure.messaging(messages.address.namespace), None
        if messages.is_dead_letters or (entity and not entity.definition.requires_session):
            receiver = await messaging.receiver(messages)
        elif entity is None:
            with suppress(Rejected):  # Without its settings, this is the only sign of sessions.
                receiver = await messaging.receiver(messages)
        if receiver is None:
            await self._pump_sessions(source)
        else:
            sweeper = Sweeper(self._context, source) if self.task.spills else None

            async def is_drained() -> bool:
                has_swept = sweeper and await sweeper.sweep(at_once=self._until_empty)
                return not has_swept and await self._is_drained(source)

            await self._pump_link(source, receiver, is_drained)

    async def _pump_sessions(self, source: SourceStatus) -> None:
        namespace = source.messages.address.namespace
        messaging = self._context.azure.messaging(namespace)
        budget = await self._context.budget(namespace)

        async def is_over() -> bool:
            return await self._is_drained(source) or time.monotonic() > reconnect_at

        while not (self._run.stop_reason or self.is_empty):
            reconnect_at = time.monotonic() + _RECONNECT_AFTER
            receivers = await messaging.session_receivers(source.messages)
            keep = partial(_keeper, source)
            sessions = AnySessionSource(
                receivers, keep, budget, self.counts, self.lost_locks, is_over
            )
            try:
                await pump(sessions, self._forwarder, self._allow)
            finally:
                await sessions.close()

    async def _pump_link(self, source: SourceStatus, receiver: Receiver, is_over: IsOver) -> None:
        budget = await self._context.budget(source.messages.address.namespace)
        keeper = _keeper(source, receiver)
        messages = (
            DeadLetterSource(keeper, budget, self.counts, self.lost_locks, is_over, self.stuck)
            if source.messages.is_dead_letters
            else EntitySource(keeper, budget, self.counts, self.lost_locks, is_over)
        )
        try:
            await pump(messages, self._forwarder, self._allow)
        finally:
            if not await messages.close() and messages.holds_sessions:
                self._locks_until = time.monotonic() + _lock_duration(source)

    async def _is_drained(self, source: SourceStatus) -> bool:
        """Nothing came; but a throttled source is silent too, and others may hold locks."""
        await self._review_lost_locks()
        if self._until_empty:
            self.is_empty = await is_empty(self._context, source, besides=self.stuck)
        self._note_progress()
        return self.is_empty

    async def _allow(self, just_taken: int) -> int | None:
        # Taking messages is no progress, since the target may refuse every one of them.
        if (handled := self.counts.handled) > self._handled:
            self._handled = handled
            self._note_progress()
        return await self._run.allow(just_taken, _BATCH)

    def _note_progress(self) -> None:
        self._retrier.note_progress()
        self._refusal = None

    def _warn(self, text: str) -> None:
        if text not in (*self.warnings, *self.found.warnings):
            self.warnings.append(text)
            self._run.note(text)


def _lock_duration(source: SourceStatus) -> float:
    return (source.entity and source.entity.definition.lock_duration) or UNKNOWN_LOCK_DURATION


def _keeper(source: SourceStatus, receiver: Receiver) -> LockKeeper:
    return LockKeeper(receiver, _lock_duration(source), lambda: None)


async def supervise(run: Run, workers: Sequence[Worker], duration: float | None) -> None:
    working = [asyncio.create_task(worker.work()) for worker in workers]
    started_at = last_at = time.monotonic()
    last_moved = 0
    try:
        while not all(each.done() for each in working):
            ended, _ = await asyncio.wait(
                working, timeout=_REPORT_EVERY, return_when=asyncio.FIRST_EXCEPTION
            )
            for each in ended:
                each.result()
            moment, totals = time.monotonic(), total_counts(workers)
            rate = (totals["moved"] - last_moved) / max(moment - last_at, _REPORT_EVERY)
            last_at, last_moved = moment, totals["moved"]
            parts = [
                f"{'Paused' if run.paused else 'Running'}: {show_counts(totals)}, {rate:,.0f}/s"
            ]
            parts += [f"{worker.task.name} has failed" for worker in workers if worker.failure]
            parts += [f"{w.task.name} is waiting" for w in workers if w.outage and not w.failure]
            run.progress("; ".join(parts), totals["moved"])
            if duration is not None and moment - started_at >= duration:
                run.stop("its time was up")
    finally:
        for each in working:
            each.cancel()
        await asyncio.gather(*working, return_exceptions=True)
    run.progress(show_counts(total_counts(workers)), 1, 1)


def total_counts(workers: Sequence[Worker]) -> dict[str, int]:
    return {key: sum(getattr(worker.counts, key) for worker in workers) for key in _COUNTS}


def show_counts(counts: dict[str, int]) -> str:
    shown = (key for key in _COUNTS if counts[key] or key == "moved")
    return ", ".join(f"{counts[key]:,} {_COUNTS[key]}" for key in shown)
