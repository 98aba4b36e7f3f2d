"""Active-passive: consumers move to a window of recent copies. The primary stays the primary."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial

from sbconsole.config.hooks import HookPoint
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import BadInput, Refusal, ServiceError, WayOut
from sbconsole.model.report.blocks import Column, Table
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import now, show_duration, show_moment
from sbconsole.operations.failover.groups import active_passive_failback, moves, sampling, steps
from sbconsole.operations.failover.groups.members import Members, owed_move
from sbconsole.operations.failover.groups.overlap import Overlap, with_looks
from sbconsole.operations.failover.groups.watermark import (
    Watermark,
    is_repeat,
    measure,
    time_to_live,
)
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.passes import Interrupted, find_copied_dead_letters
from sbconsole.operations.failover.procedure import (
    Cost,
    FailoverStep,
    MessageImpact,
    Procedure,
    SideSummary,
)
from sbconsole.operations.failover.state import (
    Direction,
    FailoverAction,
    FailoverRequest,
    FailoverState,
    Owed,
    OwedKind,
    StepName,
)
from sbconsole.operations.failover.step_context import StepContext, WaitTimedOut
from sbconsole.operations.transfer import Purge

_LONGEST_LIST = 60  # characters of sequence numbers

_COLUMNS: list[Column[Watermark]] = [
    Column("SUBSCRIPTION", lambda mark: mark.subscription, flexible=True),
    Column("PROCESSED UP TO", lambda mark: mark.watermark),
    Column("ON PRIMARY", lambda mark: mark.backlog, numeric=True),
    Column("NO COPY", lambda mark: mark.without_copy, numeric=True),
    Column("ON SECONDARY", lambda mark: mark.copies, numeric=True),
    Column("REPEATS", lambda mark: mark.repeats, numeric=True),
]


async def prepare(
    members: Members, request: FailoverRequest, earlier: FailoverState | None
) -> Procedure:
    primary = members.group.members[0]
    if request.member and members.member(request.member) != primary:
        raise BadInput(f"--from: only the primary of {request.name}, {primary}, leaves service.")
    if request.action is FailoverAction.FAILBACK:
        return await active_passive_failback.prepare(members, request, earlier)
    request.allow_only(members.group.pattern, "member", "watermark", "drop_repeats")
    secondary = Address(earlier.direction.target) if earlier else members.successor(primary)
    return await _Failover(steps.Departure(members, primary, secondary), request).procedure(earlier)


def _total(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known or not known else sum(filter(None, known))


class _Failover:
    def __init__(self, departure: steps.Departure, request: FailoverRequest) -> None:
        self.departure, self.request, self.members = departure, request, departure.members
        self.primary, self.secondary = departure.member, departure.successor

    async def _measure(self, seconds: float) -> list[Watermark]:
        ends = self.primary, self.secondary
        return await measure(self.members, ends, self.request.watermark, seconds)

    def _of(self, member: Address, marks: Sequence[Watermark]) -> list[Watermark]:
        names = {entity.address.subscription for entity in self.members.consumed(member)}
        return [mark for mark in marks if mark.subscription in names]

    @property
    def _has_left_before(self) -> bool:
        """Consumers have then been reading the secondary, so a copy that is gone may be done."""
        return bool(self.members.failovers_from(self.primary))

    def _summary(self, marks: Sequence[Watermark]) -> dict[str, object]:
        own = self._of(self.primary, marks)
        times = [mark.watermark for mark in own if mark.watermark]
        measured = min(times) if times and len(times) == len(own) else None
        return {
            "watermark": self.request.watermark or measured,
            "repeats": _total(mark.repeats for mark in self._of(self.secondary, marks)),
            "past_time_to_live": _total(mark.past_time_to_live for mark in own),
            "without_copy": _total(mark.without_copy for mark in own),
            "has_left_before": self._has_left_before,
            "subscriptions": [
                {key: value for key, value in mark._asdict().items() if "numbers" not in key}
                for mark in marks
            ],
        }

    async def procedure(self, earlier: FailoverState | None) -> Procedure:
        members, request = self.members, self.request
        primary, secondary = self.primary, self.secondary
        marks = await self._measure(sampling.FOR_A_PLAN)
        done = earlier.done if earlier else []
        needs_one = (
            request.drop_repeats and StepName.WATERMARK not in done and members.is_live(primary)
        )
        if needs_one and not any(mark.watermark for mark in marks):
            marks = await self._measure(sampling.FOR_A_STEP)  # A slow peek is no reason to refuse.
        refusals: list[Refusal] = []
        if request.drop_repeats and StepName.DROP not in done:
            refusals += self._against_dropping(marks, is_measured=StepName.WATERMARK in done)
        sides = [
            SideSummary(primary, members.describe(primary, "primary"), "primary, out of service"),
            SideSummary(secondary, members.describe(secondary, "standby"), "serving, UNPROTECTED"),
        ]
        procedure = Procedure(
            f"Fail {request.name} over from {primary} to {secondary} (active-passive)",
            Direction(members.group.pattern, primary, secondary),
            list(dict.fromkeys([primary.namespace, secondary.namespace])),
            sides,
            self._steps(),
            Cost(self._stranded(marks), repeated=self._repeated(marks)),
            [Table(_COLUMNS, marks, empty="No subscription is known.")],
            [*self._warnings(marks), *members.side_effects(primary)],
            refusals,
            self._summary(marks),
            snapshot=members.snapshot,
        )
        return self.departure.guarded(procedure, request, earlier)

    def _steps(self) -> list[FailoverStep]:
        hooks = partial(hook_steps, self.members.context, self.request)
        counting = "Wait while replication makes progress, then count the repeats."
        dropping = f"Archive the repeats on {self.secondary}, then remove them."
        drop = FailoverStep(StepName.DROP, dropping, self._drop, irreversible=True)
        report = FailoverStep(StepName.WATERMARK, counting, self._report)
        *first, last = [report, drop] if self.request.drop_repeats else [report]
        # Consumers may follow the fence, or the publishers' hook. Dropped copies must not count.
        early = None if self.request.drop_repeats else Overlap.at_copies
        return [
            *hooks(HookPoint.BEFORE),
            with_looks(self.members, self.departure.step, before=early),
            *hooks(HookPoint.PUBLISHERS),
            *first,
            with_looks(self.members, last, after=Overlap.at_secondary),
            *hooks(HookPoint.CONSUMERS),
            self.departure.verify_step,
        ]

    def _stranded(self, marks: Sequence[Watermark]) -> MessageImpact:
        members, primary = self.members, self.primary
        own = self._of(primary, marks)
        if not members.is_live(primary):
            return members.last_seen(primary, members.consumed(primary), "at most: its backlog")
        count, past = _total(m.without_copy for m in own), _total(m.past_time_to_live for m in own)
        life = show_duration(time_to_live(members))
        aged = f"; {past:,} are past the {life} time to live" if past else ""
        return MessageImpact(count, f"no copy on {self.secondary}{aged}" if count else "")

    def _repeated(self, marks: Sequence[Watermark]) -> MessageImpact:
        own = self._of(self.secondary, marks)
        repeats = _total(mark.repeats for mark in own)
        if repeats is None:
            copies = _total(mark.copies for mark in own)
            return MessageImpact(None, f"up to {copies:,}" if copies else "")
        if repeats and self.request.drop_repeats:
            return MessageImpact(0, f"{count_of(repeats, 'repeat')} will be archived and removed")
        why = "unless consumers skip them, or --drop-repeats"
        return MessageImpact(repeats, why if repeats else "")

    def _warnings(self, marks: Sequence[Watermark]) -> Iterator[str]:
        yield from dict.fromkeys(mark.doubt for mark in marks if mark.doubt)
        there = self._of(self.secondary, marks)
        for mark in self._of(self.primary, marks):
            if mark not in there and self.members.is_live(self.secondary):
                yield f"{self.secondary} has no subscription {mark.subscription}."
        yield from filter(None, [self._by_hand()])
        if (given := self.request.watermark) and given > now():
            yield "--watermark is in the future, so every copy counts as a repeat."

    def _by_hand(self) -> str:
        points = HookPoint.PUBLISHERS, HookPoint.CONSUMERS
        if hook_steps(self.members.context, self.request, *points):
            return ""
        return (
            f"No hook moves publishers and consumers. Point them at {self.secondary} yourself, "
            "as soon as this ends: its copies expire."
        )

    def _against_dropping(self, marks: Sequence[Watermark], is_measured: bool) -> Iterator[Refusal]:
        given = self.request.watermark
        if given is None and not is_measured and not any(mark.watermark for mark in marks):
            yield Refusal(
                f"{self.primary} cannot be read, so nothing shows which copies are repeats.",
                WayOut("--watermark", metavar="TIME"),
                advice="Give --watermark TIME: when the oldest unprocessed message was enqueued.",
            )
        waiting = (m.oldest for m in marks if m.oldest and m.backlog != 0)
        oldest = min(waiting, default=None)
        if given and oldest and given > oldest and not self.request.accept_data_loss:
            yield Refusal(
                f"A message from {show_moment(oldest)}, before the --watermark, still waits on "
                f"{self.primary}, and its copy would be dropped.",
                "--accept-data-loss",
                advice="Leave out --watermark, or give --accept-data-loss.",
            )

    async def _report(self, step: StepContext) -> None:
        backlogs = self.members.task_backlogs.items()
        if not self.departure.failure:
            carriers = [entity for flow, entity in backlogs if flow.target == self.secondary]
            for stuck in await steps.await_tasks(step, carriers):
                self._owe_copies(step, stuck)
            for entity in self.members.consumed(self.primary):
                await find_copied_dead_letters(step, entity.address)
                self.departure.owe_dead_letters(step, entity)
        marks = await self._measure(sampling.FOR_A_STEP)
        step.remember("watermarks", {m.subscription: m.watermark for m in marks if m.watermark})
        for key, value in self._summary(marks).items():
            step.report(key, value)
        step.remark("by hand", self._by_hand())
        for mark in self._of(self.secondary, marks):
            step.remark(f"mark {mark.subscription}", self._about_repeats(mark))
        for mark in self._of(self.primary, marks):
            if owed := self._uncopied(mark, self.departure.again(step)):
                step.owe(f"uncopied {mark.subscription}", owed)
        if self.departure.failure and not self._of(self.primary, marks):
            step.owe("uncopied", self._unread(self.primary, self.departure.again(step)))

    def _owe_copies(self, step: StepContext, backlog: Address) -> None:
        move = command_line("move", backlog, self.secondary, "--allow-fan-out")
        said = (
            f"No task has delivered the copies in {backlog}, and some may have been processed "
            f"already. Start the task, or: {move}"
        )
        step.owe(f"behind {backlog}", Owed(OwedKind.RESCUE, backlog, said, move))

    def _about_repeats(self, mark: Watermark) -> str:
        source = self.secondary.with_subscription(mark.subscription)
        if mark.watermark is None:
            return f"No watermark for {source}: its consumers must skip repeats by their key."
        repeats = "not counted" if mark.repeats is None else f"{mark.repeats:,} of {mark.copies:,}"
        return f"Watermark {mark.watermark:%Y-%m-%dT%H:%M:%SZ} for {source}. Repeats: {repeats}."

    @staticmethod
    def _unread(source: Address, again: str) -> Owed:
        said = f"{source} may hold messages that have no copy. They wait for the failback."
        return Owed(OwedKind.RESCUE, source, f"{said} To find them sooner: {again}", again)

    def _uncopied(self, mark: Watermark, again: str) -> Owed | None:
        source = self.primary.with_subscription(mark.subscription)
        target = self.secondary.with_subscription(mark.subscription)
        if mark.without_copy is None:
            return self._unread(source, again)
        numbers = mark.without_copy_numbers
        is_short = len(numbers) <= _LONGEST_LIST
        lines = self.members.move_lines(source, target, *["--seq", numbers] * is_short)
        taken = " Consumers may have had the copies already." * self._has_left_before
        said = (
            f"No copy: {count_of(mark.without_copy, 'message')} of {source} "
            f"({mark.past_time_to_live:,} past the time to live).{taken} "
            "They wait for the failback, "
            f"or{'' if is_short else ', with the rest of the backlog'}:"
        )
        return owed_move(source, mark.without_copy, said, lines) if numbers else None

    async def _drop(self, step: StepContext) -> None:
        """Consumers are waiting, and a repeat is no loss, so a failure here stops no failover."""
        await self.departure.require_two_namespaces(step)
        remembered, dropped = step.recall("watermarks", dict[str, datetime]) or {}, 0
        for entity in self.members.consumed(self.secondary):
            # On a rerun, --watermark 5m means a later time than was confirmed.
            known = [remembered.get(entity.address.subscription or ""), self.request.watermark]
            watermark = min(filter(None, known), default=None)
            why: str | None = "It has no watermark, or cannot be read."
            if watermark and steps.can_receive(entity):
                source = MessageSource(entity.address)
                purge = Purge(source, journal_bodies=False, allow_redelivery=True)
                wanted = partial(is_repeat, watermark=watermark)
                try:
                    done = await moves.take(step, entity, purge, wanted)
                except (Interrupted, WaitTimedOut, ServiceError) as error:
                    why = str(error)
                else:
                    dropped, why = dropped + done.taken, None if done.left == 0 else done.why_left
                    said = f"Dropped {count_of(done.taken, 'repeat')}. They are in {done.archive}"
                    step.remark(f"dropped {entity.address}", said if done.taken else "")
            if why is not None:
                said = f"Repeats are left on {entity.address}. {why}"
                again = step.request.line(stop_after=None, watermark=watermark)
                owed = Owed(OwedKind.DROP, entity.address, f"{said} To try again: {again}", again)
                step.owe(f"undropped {entity.address}", owed, incomplete=True)
        step.report("dropped", dropped)
