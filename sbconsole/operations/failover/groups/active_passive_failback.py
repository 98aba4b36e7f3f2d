"""Active-passive failback: publishers return, the secondary's own messages drain, consumers return.

The secondary is never fenced, since replication sends to it.
"""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from sbconsole.amqp.message import Message
from sbconsole.config.hooks import HookPoint
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, ConsoleError, Refusal
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.samples import is_copy
from sbconsole.model.report.blocks import Facts
from sbconsole.model.sql import identifier
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.failover.groups import sampling
from sbconsole.operations.failover.groups import steps as service
from sbconsole.operations.failover.groups.leftovers import LeftoverRescue
from sbconsole.operations.failover.groups.members import Members, owed_move
from sbconsole.operations.failover.groups.overlap import Overlap, with_looks
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.procedure import (
    Cost,
    FailoverStep,
    MessageImpact,
    Procedure,
    SideSummary,
)
from sbconsole.operations.failover.state import (
    Direction,
    FailoverRequest,
    FailoverState,
    Owed,
    OwedKind,
    StepName,
)
from sbconsole.operations.failover.step_context import StepContext, WaitTimedOut

_TIMEOUT = 300.0
_STANDSTILL = 3.0  # after which `--stranded move` waits no longer for consumers


async def prepare(
    members: Members, request: FailoverRequest, earlier: FailoverState | None
) -> Procedure:
    request.allow_only("active-passive and going back", "member", "stranded")
    if request.stranded == "archive":
        raise BadInput(f"For {request.name}, which is active-passive, --stranded takes only move.")
    primary = members.group.members[0]
    took_over = (state.direction.target for state in members.failovers_from(primary))
    known = next((member for member in took_over if member in members.group.members), None)
    secondary = Address(earlier.direction.source if earlier else known or members.group.members[1])
    reinstatement, standby = (
        service.Reinstatement(members, primary, request, earlier),
        _Standby(members, secondary),
    )
    own, doubt = await standby.own_messages(sampling.FOR_A_PLAN)
    count = None if doubt else sum(own.values())
    hooks = partial(hook_steps, members.context, request)

    async def verify(step: StepContext) -> None:
        await reinstatement.verify(step)
        await standby.name_what_stays(step)

    draining = f"Wait for consumers to take what was sent to {secondary}."
    leftovers = LeftoverRescue(members, secondary, primary)
    drain = FailoverStep(StepName.DRAIN, draining, standby.drain)
    verifying = f"Connect to {primary}, and look at {secondary} again."
    following, *rest = [
        *([leftovers.step] if request.stranded else []),
        FailoverStep(StepName.VERIFY, verifying, verify),
    ]
    # Consumers may follow either hook, and messages go on arriving, so it looks around both.
    steps = [
        *hooks(HookPoint.BEFORE),
        with_looks(members, reinstatement.step, before=Overlap.at_primary),
        *hooks(HookPoint.PUBLISHERS),
        with_looks(members, drain, after=Overlap.at_primary),
        *hooks(HookPoint.CONSUMERS),
        with_looks(members, following, before=Overlap.at_primary),
        *rest,
    ]
    warnings = list(reinstatement.warnings(bool(earlier)))
    warnings += leftovers.warnings(own) if request.stranded else ()
    if not (earlier or request.stop_after or hooks(HookPoint.PUBLISHERS)):
        # A drain proves nothing while publishers still send to the secondary.
        line = request.line(stop_after=StepName.UNFENCE)
        warnings += [f"No hook moves the publishers. To move them by hand before the drain: {line}"]
    return Procedure(
        f"Fail {request.name} back from {secondary} to {primary} (active-passive)",
        Direction(members.group.pattern, secondary, primary),
        list(dict.fromkeys([primary.namespace, secondary.namespace])),
        [
            SideSummary(primary, members.describe(primary, "primary"), "primary, serving"),
            SideSummary(secondary, members.describe(secondary, "serving"), "standby"),
        ],
        steps,
        Cost(standby.stranded, repeated=_repeated(members, primary)),
        [Facts([("To drain", count)], f"Sent straight to {secondary}")],
        [*warnings, *filter(None, [doubt])],
        [*reinstatement.refusals, *_refusals(members, request, secondary, earlier)],
        {"to_drain": count},
        snapshot=members.snapshot,
    )


def _repeated(members: Members, primary: Address) -> MessageImpact:
    if not members.is_counted(primary):
        return MessageImpact(None)
    backlog = members.backlog(primary)
    waiting = f"at most, of those on {primary}" if backlog else "so far"
    return MessageImpact(backlog, f"{waiting}; what is sent before consumers return may repeat too")


def _refusals(
    members: Members, request: FailoverRequest, secondary: Address, earlier: FailoverState | None
) -> Iterator[Refusal]:
    primary = members.group.members[0]
    if request.expect_primary and not (earlier or members.is_out(primary)):
        yield Refusal(f"Nothing shows that {primary} is out of service (--expect-primary).")
    has_drained = bool(earlier and StepName.DRAIN in earlier.done)
    if members.is_down(secondary) and not (has_drained or request.accept_data_loss):
        yield Refusal(
            f"{secondary} is down, so what was sent to it cannot drain.",
            "--accept-data-loss",
            advice="To go back without those messages, give --accept-data-loss.",
        )


@dataclass(frozen=True)
class _Standby:
    members: Members
    member: Address

    @property
    def stranded(self) -> MessageImpact:
        members, member = self.members, self.member
        entities = members.consumed(member)
        if not members.is_counted(member):
            return members.last_seen(member, entities, f"at most: all that {member} held")
        topic = members.snapshot.entity(member)
        count = sum(entity.dead for entity in entities) + ((topic and topic.scheduled) or 0)
        why = f"dead letters and scheduled messages on {member}"
        return MessageImpact(count, why if count else "")

    async def own_messages(self, seconds: float) -> tuple[dict[Address, int], str | None]:
        """How many messages were sent straight to each subscription, and why there may be more."""
        if not self.members.is_live(self.member):
            return {}, f"{self.member} cannot be read."
        counts: Counter[Address] = Counter()

        def visit(entity: Entity, message: Message) -> None:
            if not is_copy(message, self.members.group.marker):
                counts[entity.address] += 1

        doubts = [
            await sampling.peek_deliverable(self.members.context, e, seconds, partial(visit, e))
            for e in self.members.consumed(self.member)
            if not e.forwards_to  # A forwarder holds no messages.
        ]
        return counts, next(filter(None, doubts), None)

    async def drain(self, step: StepContext) -> None:
        lowest, fell_at = float("inf"), 0.0

        async def outstanding() -> str | None:
            nonlocal lowest, fell_at
            counts, doubt = await self.own_messages(sampling.FOR_A_STEP)
            if sum(counts.values()) < lowest:
                lowest, fell_at = sum(counts.values()), time.monotonic()
            if step.request.stranded and time.monotonic() - fell_at >= _STANDSTILL:
                return None
            left = (f"{count_of(n, 'message')} left on {address}" for address, n in counts.items())
            return next(left, doubt)

        try:
            if self.members.is_live(self.member):
                await step.wait(f"consumers to drain {self.member}", outstanding, _TIMEOUT)
            elif not step.request.accept_data_loss:
                raise WaitTimedOut(f"{self.member} cannot be read.")
        except WaitTimedOut as error:
            will_move = step.request.stranded and self.members.is_live(self.member)
            if not (will_move or step.request.accept_data_loss):
                raise ConsoleError(
                    f"{error} Consumers stay there. Check that publishers have left it, and give "
                    "the command again. To move those messages home: "
                    f"{step.request.line(stranded='move')}. To leave those messages behind: "
                    f"{step.request.line(accept_data_loss=True)}"
                ) from None

    async def name_what_stays(self, step: StepContext) -> None:
        """A publisher that was slow to return may have sent more since the drain."""
        counts, doubt = await self.own_messages(sampling.FOR_A_STEP)
        primary = self.members.group.members[0]
        step.report("stranded", None if doubt else sum(counts.values()))
        if doubt:
            again = step.request.line(accept_data_loss=False, stop_after=None)
            said = f"Messages may be left behind. {doubt} To look again: {again}"
            step.owe("unread", Owed(OwedKind.RESCUE, self.member, said, again), incomplete=True)
        for address, count in counts.items():
            home = primary.with_subscription(address.subscription or "")
            where = f"{identifier(self.members.group.marker)} IS NULL"
            lines = self.members.move_lines(address, home, "--where", where)
            said = f"Left on {address}: {count_of(count, 'message')} with no copy on {primary}."
            owed = owed_move(address, count, f"{said} To rescue:", lines)
            step.owe(f"left {address}", owed, incomplete=True)
        if self.members.is_live(self.member) and (stranded := self.stranded).messages:
            look = command_line("show", self.member)
            said = f"Also left: {stranded.messages:,} {stranded.why}. To see where: {look}"
            step.owe("stays", Owed(OwedKind.RESCUE, self.member, said, look, stranded.messages))
