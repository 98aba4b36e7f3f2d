"""Taking one ledger to its end. Starting, recovering from an outage and resuming are one path.

- Only the messages in the ledger are moved, and each ends as removed, or as left for a reason.
- A message is journalled before its copy is sent, and an acknowledged copy is never sent again.
- A message that may arrive twice is listed in the result: its copy was sent again, or its
  original went when we cannot show that we removed it.
"""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import timedelta

from msgspec.structs import replace

from sbconsole.amqp.message import MessageState
from sbconsole.model.encoding import to_json
from sbconsole.model.errors import (
    ConsoleError,
    LockLost,
    Refused,
    ServiceError,
    StoreUnusable,
    Throttled,
    Unreachable,
)
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import now
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import (
    ArchiveLost,
    ArchiveWriter,
    archived_numbers,
    planned_messages,
)
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer import guards
from sbconsole.operations.transfer.batch_sender import BatchSender
from sbconsole.operations.transfer.canary import CanaryWatch
from sbconsole.operations.transfer.forwarder import LedgerForwarder
from sbconsole.operations.transfer.locked_sources import LockedSource, SessionSource
from sbconsole.operations.transfer.missing import MissingOriginals
from sbconsole.operations.transfer.outages import Retrier
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.pump import Allowance, pump
from sbconsole.operations.transfer.requests import (
    FileSend,
    Return,
    TransferPlan,
    TransferRequest,
    from_journal,
    namespaces_of,
)
from sbconsole.operations.transfer.returns import ReturnForwarder
from sbconsole.operations.transfer.routes import ReceiverDeleted, RouteChanged
from sbconsole.operations.transfer.scanning import plan_transfer
from sbconsole.operations.transfer.sources import FileSource, LedgerSource, ScheduledSource
from sbconsole.operations.turns import each_in_turn
from sbconsole.store.ledger import Ledger, Left, MessageStage, prune_bodies

_TIMEOUT = 90.0
_BATCH_BYTES = 950_000  # so that a batch is one send on Premium
_STAMP_BYTES = 200
_FIRST_BATCH, _LARGEST_BATCH = 100, 750

_Forwarder = LedgerForwarder | ReturnForwarder


@dataclass(frozen=True)
class TransferResult:
    """What became of the messages of one request."""

    selected: int = 0
    moved: int = 0
    left: list[Left] = field(default_factory=list)
    possible_duplicates: list[int] = field(default_factory=list)
    stop_reason: str | None = None
    """Why it stopped early."""
    has_failed: bool = False
    """False if the operator or a guard stopped it."""
    warning: str | None = None
    """Why it may not have done its job, although nothing was left."""
    unfinished: int = 0
    """Messages that running it again would take up."""
    unacknowledged: int = 0
    """Those of them whose copy may or may not have been stored."""
    is_archive_lost: bool = False
    changed_ids: int = 0
    """Stored copies that were given a new id."""
    deferred: int = 0
    """Removed messages that were deferred. Sending them again makes them active."""


def open_ledger(context: Context, run: Run, name: str, found: TransferPreflight) -> Ledger:
    with suppress(StoreUnusable):
        keep = timedelta(seconds=context.settings.journal.keep_bodies)
        prune_bodies(context.journal, now() - keep)
    return Ledger.create(context.journal, run.id, name, to_json(found.plan), found.lines())


async def transfer_within(
    context: Context, run: Run, name: str, request: TransferRequest
) -> TransferResult:
    """A transfer as one step of a larger run. Called again by that name, it only finishes."""
    fresh = []
    if (ledger := Ledger.all_of(context.journal, run.id).get(name)) is None:
        found = await preflight_in_run(context, with_privacy(context, request))
        for number, copy in found.copied_before.items():
            if copy.run == run.id and copy.is_sure:  # A run never repeats an acknowledged copy.
                found.left[number] = "an earlier pass copied it: purge it, do not move it"
        fresh.append(ledger := open_ledger(context, run, name, found))
    return (await finish_jobs(context, run, [ledger], fresh))[0]


async def finish_jobs(
    context: Context, run: Run, ledgers: Sequence[Ledger], fresh: Sequence[Ledger], at_once: int = 1
) -> list[TransferResult]:
    """Takes each ledger to its end. Those in `fresh` have only just been opened."""
    progress = _RunProgress(run, ledgers)
    jobs = (
        TransferJob(context, run, each, progress).finish(is_fresh=each in fresh) for each in ledgers
    )
    run.is_steerable = True
    try:
        return await each_in_turn(jobs, at_once)
    finally:
        run.is_steerable = run.paused = False


async def preflight_in_run(context: Context, request: TransferRequest) -> TransferPreflight:
    """A run has been confirmed, so it may take locks, and a guard's objection stops it."""
    found = await plan_transfer(context, request, may_lock=True)
    if refusals := guards.refusals(context, found):
        raise Refused(refusals[0])
    return found


def with_privacy(context: Context, request: TransferRequest) -> TransferRequest:
    """Bodies stay out of the journal if either side says so, or a file has them anyway."""
    allowed = all(
        context.settings.namespaces[name].journal_bodies for name in namespaces_of(request)
    )
    keeps = request.journal_bodies and allowed and not isinstance(request, FileSend)
    return replace(request, journal_bodies=keeps)


def already_archived(ledger: Ledger, request: TransferRequest) -> SequenceNumbers:
    """Raises `ArchiveLost` if the archive lacks any message that the job wrote to it."""
    if request.archive is None:
        return SequenceNumbers()
    found = archived_numbers(request.archive, str(request.source))
    if missing := sum(number not in found for number in ledger.admitted()):
        problem = "has lost" if request.archive.exists() else "is gone, and it held"
        raise ArchiveLost(
            f"{request.archive} {problem} {count_of(missing, 'message')} of this run. "
            "Put it back to go on, or release the run with: journal abandon"
        )
    return found


def _sources_for(context: Context, ledger: Ledger, plan: TransferPlan) -> Iterator[LedgerSource]:
    """Each is made only when its turn comes, from what is unfinished then."""
    if isinstance(plan.request, FileSend):
        yield FileSource(ledger, planned_messages(plan.request.source, plan.origin))
        return
    source = plan.request.source
    if ledger.unfinished(MessageState.ACTIVE, MessageState.DEFERRED):
        yield (SessionSource if plan.by_session else LockedSource)(context, ledger, source, plan)
    if ledger.unfinished(MessageState.SCHEDULED):
        yield ScheduledSource(context, ledger, source, plan)


class _RunProgress:
    """Adds up the progress of a run's jobs."""

    def __init__(self, run: Run, ledgers: Sequence[Ledger]) -> None:
        counts = {ledger: ledger.counts() for ledger in ledgers}
        self.moved = {ledger: count[MessageStage.REMOVED] for ledger, count in counts.items()}
        self._total = sum(sum(c.values()) - c[MessageStage.LEFT] for c in counts.values())
        self._run, self._started_at, self._before = run, time.monotonic(), sum(self.moved.values())

    def report(self, doing: str) -> None:
        moved, total = sum(self.moved.values()), self._total
        rate = (moved - self._before) / max(time.monotonic() - self._started_at, 0.1)
        self._run.progress(f"{doing}: {moved:,} of {total:,} done, {rate:,.0f}/s", moved, total)


class TransferJob:
    """Runs one planned request from wherever its ledger has got to."""

    def __init__(self, context: Context, run: Run, ledger: Ledger, progress: _RunProgress) -> None:
        self._context, self._run, self._ledger, self._progress = context, run, ledger, progress
        self._plan = from_journal(ledger.stored_plan, TransferPlan)
        self._missing = MissingOriginals(context, ledger, self._plan)
        self._removed = ledger.counts()[MessageStage.REMOVED]
        self._batch = _FIRST_BATCH
        self._canary: CanaryWatch | None = None
        self._archive_loss: str | None = None

    @property
    def _moved(self) -> int:
        return self._removed + self._missing.removed

    async def finish(self, *, is_fresh: bool) -> TransferResult:
        failure = None
        try:
            async with AsyncExitStack() as stack:
                if not self._run.stop_reason:
                    await self._keep_trying(self._equip(stack, is_fresh), is_fresh)
        except ArchiveLost as error:
            self._run.stop(str(error))  # Later jobs would start another file by its name.
            self._archive_loss = str(error)
        except RouteChanged as change:
            self._run.stop(f"{change}{self._way_back(change)}")
            self._give_up(str(change), keeps_originals=True)
        except ConsoleError as error:
            failure = None if self._run.stop_reason else str(error)
        self._progress.moved[self._ledger] = self._moved
        if self._canary and self._canary.verdict:
            self._give_up(f"the canary stopped the run: {self._canary.verdict}")
        return self._result(failure)

    def _equip(self, stack: AsyncExitStack, is_fresh: bool) -> _Forwarder:
        plan = self._plan
        if not isinstance(plan.request, Return):
            return self._forwarder(stack, plan, is_fresh)
        homes = {home: self._forwarder(stack, each, is_fresh) for home, each in plan.homes.items()}
        return ReturnForwarder(self._ledger, plan.request, homes)

    def _forwarder(
        self, stack: AsyncExitStack, plan: TransferPlan, is_fresh: bool
    ) -> LedgerForwarder:
        context, request = self._context, plan.request
        sender, archive, archived = None, None, SequenceNumbers()
        if plan.route:
            timeout = context.timeout_or(_TIMEOUT)
            sender = BatchSender(context, self._run, plan.route, timeout, (Throttled, Unreachable))
            stack.push_async_callback(sender.close)
        if request.archive:
            archived = archived if is_fresh else already_archived(self._ledger, request)
            archive = stack.enter_context(ArchiveWriter(request.archive))
            stack.callback(archive.confirm_in_place)  # It may go during the last removals.
        if request.canary:
            self._canary = CanaryWatch(context, self._run, plan, request.canary)
        return LedgerForwarder(context, self._run, self._ledger, plan, sender, archive, archived)

    async def _keep_trying(self, forwarder: _Forwarder, is_fresh: bool) -> None:
        timeout = self._context.timeout_or(_TIMEOUT)
        retrier = Retrier(self._run, timeout, (LockLost, Throttled, Unreachable))

        async def attempt() -> None:
            nonlocal is_fresh
            if self._run.stop_reason:
                return
            moved = self._moved
            try:
                if not is_fresh:
                    await self._missing.confirm_unanswered_removals()
                    wait = await self._missing.time_left_on_locks()
                    await retrier.wait_out_locks(time.time() + wait, self._report)
                    await self._missing.account_for_them()
                if self._ledger.unfinished():
                    await forwarder.confirm_route(is_fresh=is_fresh)
                await self._one_pass(forwarder)
            finally:
                is_fresh = False
                if self._moved > moved:
                    retrier.note_progress()

        def may_retry(error: ServiceError, _: float) -> bool:
            if forwarder.has_given_up:
                return False
            self._run.note(f"Trying again. {error}")
            return True

        await retrier.keep_trying(attempt, may_retry)

    async def _one_pass(self, forwarder: _Forwarder) -> None:
        await self._missing.forget_the_consumed()
        for source in _sources_for(self._context, self._ledger, self._plan):
            try:
                await self._drain(source, forwarder)
            finally:
                self._removed += source.removed
                await source.close()
        if not self._run.stop_reason:
            await self._missing.account_for_the_rest()

    async def _drain(self, source: LedgerSource, forwarder: _Forwarder) -> None:
        canary, watching = self._canary, None
        if canary and not forwarder.sent:
            await canary.mark_start()
            await self._pump(source, forwarder, canary.size)
            await canary.await_first(forwarder.sent)
        if canary:
            watching = asyncio.create_task(canary.keep_watching(lambda: forwarder.sent))
        try:
            await self._pump(source, forwarder, sys.maxsize)
            if canary and forwarder.sent > canary.size:
                await canary.look_again(lambda: forwarder.sent)
        finally:
            if watching:
                watching.cancel()

    async def _pump(self, source: LedgerSource, forwarder: _Forwarder, quota: int) -> None:
        origin, ask_ahead, prepare = self._plan.entity_source, None, None
        # Asking ahead holds a third batch, and only dead letters come to no harm from lost locks.
        if isinstance(source, LockedSource) and origin and origin.is_dead_letters:
            ask_ahead = None if self._run.rate_limit.rate else source.ask_ahead
        if isinstance(forwarder, LedgerForwarder) and self._plan.sends_copies:
            prepare = forwarder.prepare
        allowance = self._allowance(source, quota)
        await pump(source, forwarder, allowance, ask_ahead=ask_ahead, prepare=prepare)

    def _allowance(self, source: LedgerSource, quota: int) -> Allowance:
        run = self._run
        fitting = _BATCH_BYTES // (self._plan.mean_size + _STAMP_BYTES) or 1

        async def allow(just_taken: int) -> int | None:
            nonlocal quota
            quota -= just_taken
            self._report("Paused" if run.paused else "Moving", source)
            count = await run.allow(just_taken, min(self._batch, fitting, max(quota, 1)))
            if count:
                self._batch = min(self._batch * 2, _LARGEST_BATCH)  # A mistake is caught early.
            return count if quota > 0 else None

        return allow

    def _report(self, doing: str, source: LedgerSource | None = None) -> None:
        self._progress.moved[self._ledger] = self._moved + (source.removed if source else 0)
        self._progress.report(doing)

    def _give_up(self, reason: str, *, keeps_originals: bool = False) -> None:
        """The plan no longer holds, so what has not been finished is left for a new one."""
        for lines in self._ledger.in_chunks(self._ledger.unfinished()):
            left = {
                number: line.stage
                for number, line in lines.items()
                if keeps_originals or line.stage != MessageStage.SENT
            }
            self._ledger.doubt([n for n, stage in left.items() if stage != MessageStage.WAITING])
            self._ledger.leave(dict.fromkeys(left, reason))

    def _way_back(self, change: RouteChanged) -> str:
        if isinstance(change, ReceiverDeleted) and self._plan.request.journal_bodies:
            export = command_line("journal", "export", self._run.id, "FILE")
            return f". To save the originals of all that was sent: {export}"
        return ""

    def _about_archive(self) -> str | None:
        if not (self._archive_loss and (removed := self._ledger.removed())):
            return None
        return (
            f"Check the archive for the messages that were removed ({removed}): "
            f"{self._archive_loss}"
        )

    def _possible_duplicates(self) -> list[int]:
        before = self._plan.copied_before
        again = [number for number in self._ledger.admitted() if number in before] if before else []
        return sorted({*self._ledger.doubtful(), *again})

    def _result(self, failure: str | None) -> TransferResult:
        counts, stop_reason = self._ledger.counts(), failure or self._run.stop_reason
        unfinished = sum(counts.values()) - counts[MessageStage.REMOVED] - counts[MessageStage.LEFT]
        is_short = counts[MessageStage.REMOVED] < sum(counts.values())
        verdict = self._canary.verdict if self._canary else None
        return TransferResult(
            selected=sum(counts.values()),
            moved=counts[MessageStage.REMOVED],
            left=self._ledger.not_moved(_WHY_UNFINISHED),
            possible_duplicates=self._possible_duplicates(),
            stop_reason=stop_reason if is_short else None,
            has_failed=bool(failure and unfinished),
            warning=self._about_archive() or self._plan.unseen or (None if is_short else verdict),
            unfinished=unfinished,
            unacknowledged=counts[MessageStage.JOURNALLED] if self._plan.sends_copies else 0,
            is_archive_lost=bool(self._archive_loss),
            changed_ids=self._ledger.count_renamed(),
            deferred=self._ledger.count_removed(MessageState.DEFERRED),
        )


_WHY_UNFINISHED = {
    MessageStage.WAITING: "the run stopped before it",
    MessageStage.JOURNALLED: "its copy was not acknowledged, and may or may not be stored",
    MessageStage.SENT: "its copy is stored, but the original is not yet known to be removed",
}
