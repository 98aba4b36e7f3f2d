"""The patterns whose members are equals: one leaves service, and later returns."""

from dataclasses import replace
from functools import partial

from sbconsole.config.hooks import HookPoint
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, Refused
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.report.blocks import Cell, Facts
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.failover.groups import steps as service
from sbconsole.operations.failover.groups.members import Members
from sbconsole.operations.failover.groups.overlap import Overlap, moves_consumers, with_looks
from sbconsole.operations.failover.groups.policies import POLICIES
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
    FailoverAction,
    FailoverRequest,
    FailoverState,
    Owed,
    OwedKind,
    StepName,
)
from sbconsole.operations.failover.step_context import StepContext


async def prepare(
    members: Members, request: FailoverRequest, earlier: FailoverState | None
) -> Procedure:
    request.allow_only(members.group.pattern, "member")
    is_leaving = request.action is FailoverAction.FAILOVER
    if earlier:
        ends = Address(earlier.direction.source), Address(earlier.direction.target)
        member, other = ends if is_leaving else ends[::-1]
        if request.member and members.member(request.member) != member:
            raise Refused(
                f"The {request.action} of {member} is unfinished. "
                f"Finish that first: {request.line(member=members.name_of(member))}"
            )
    else:
        member = _chosen(members, request)
        other = members.successor(member)
    build = _failover if is_leaving else _failback
    return await build(members, request, member, other, earlier)


def _chosen(members: Members, request: FailoverRequest) -> Address:
    """The one that is named, or else the only one that is down or, for a failback, out."""
    if request.member:
        return members.member(request.member)
    everyone = members.group.members
    out = list(filter(members.is_out, everyone)) or list(filter(members.failovers_from, everyone))
    if request.action is FailoverAction.FAILBACK and len(out) == 1:
        return out[0]
    down = list(filter(members.is_down, everyone))
    if request.action is FailoverAction.FAILOVER and len(down) == 1:
        return down[0]
    choices = (
        f"\n  {request.line(member=members.name_of(member))}   ({_describe(members, member)})"
        for member in everyone
    )
    doing = "leaves" if request.action is FailoverAction.FAILOVER else "returns to"
    raise BadInput(f"Say which member {doing} service:{''.join(choices)}")


def _describe(members: Members, member: Address) -> str:
    return members.describe(member, "out of service" if members.is_out(member) else "in service")


def _sides(members: Members, changes: dict[Address, str]) -> list[SideSummary]:
    return [
        SideSummary(member, before := _describe(members, member), changes.get(member, before))
        for member in members.group.members
    ]


async def _failover(
    members: Members,
    request: FailoverRequest,
    member: Address,
    successor: Address,
    earlier: FailoverState | None,
) -> Procedure:
    context, pattern = members.context, members.group.pattern
    departure = service.Departure(members, member, successor)
    policy = POLICIES[pattern]
    rescue = policy.rescue(departure)
    cost, moving, warnings = await rescue.forecast()
    summary = policy.rescue_summary.format(successor=successor)
    if not rescue.is_possible:
        summary = f"Cannot rescue anything while {member.namespace} is {members.health(member)}."
    fence = replace(departure.step, take=rescue.fence)
    if policy.catches_up and moves_consumers(members, request):
        fence = with_looks(members, fence, after=Overlap.at_successor)
    steps = [
        *hook_steps(context, request, HookPoint.BEFORE),
        fence,
        *hook_steps(context, request, HookPoint.PUBLISHERS, HookPoint.CONSUMERS),
        FailoverStep(StepName.RESCUE, summary, rescue.take, irreversible=rescue.is_possible),
        departure.verify_step,
    ]
    meanwhile = policy.while_away.format(member=member, successor=successor)
    kept = f"{moving:,}, and the originals are archived" if moving else moving
    facts: list[tuple[str, Cell]] = [("To move", "unknown" if moving is None else kept)]
    if policy.copies_to_all and members.is_live(member) and (count := members.backlog(member)):
        said = f"{count:,} wait for its consumers; those with a copy elsewhere stay"
        facts.append(("Backlog", said))
    targets = [move.target for move in rescue.moves()]
    procedure = Procedure(
        f"Take {member} out of {request.name} ({pattern})",
        Direction(pattern, member, successor),
        list(dict.fromkeys(address.namespace for address in (member, successor, *targets))),
        _sides(members, {member: "out of service", successor: "in service"}),
        steps,
        cost,
        [Facts(facts, "Rescue")],
        [*warnings, *members.side_effects(member), *filter(None, [meanwhile])],
        snapshot=members.snapshot,
        data={"member": member, "to_move": moving},
    )
    return departure.guarded(procedure, request, earlier)


async def _failback(
    members: Members,
    request: FailoverRequest,
    member: Address,
    other: Address,
    earlier: FailoverState | None,
) -> Procedure:
    context, pattern = members.context, members.group.pattern
    policy, reinstatement = (
        POLICIES[pattern],
        service.Reinstatement(members, member, request, earlier),
    )
    backlogs = [
        backlog
        for flow, backlog in members.task_backlogs.items()
        if flow.target == member and members.is_live(flow.source)
    ]
    catch_up = FailoverStep(
        StepName.CATCH_UP,
        f"Wait for the copies that {member} missed.",
        partial(_catch_up, member, backlogs),
    )
    unfence = reinstatement.step
    if policy.copies_to_all:
        looks = {"before": Overlap.on_the_way_back, "after": Overlap.at_returning}
        unfence = with_looks(members, unfence, **looks)
    if moves_consumers(members, request):
        catch_up = with_looks(members, catch_up, after=Overlap.at_returning)
    steps = [
        *hook_steps(context, request, HookPoint.BEFORE),
        unfence,
        *([catch_up] if policy.catches_up else []),
        *hook_steps(context, request, HookPoint.PUBLISHERS, HookPoint.CONSUMERS),
        FailoverStep(
            StepName.VERIFY,
            f"Check that {member} takes sends, and connect to it.",
            reinstatement.verify,
        ),
    ]
    warnings = list(reinstatement.warnings(bool(earlier)))
    if not policy.copies_to_all and (count := members.backlog(member)):
        warnings.append(f"{member} still holds {count_of(count, 'message')}, to be delivered late.")
    return Procedure(
        f"Return {member} to {request.name} ({pattern})",
        Direction(pattern, other, member),
        [member.namespace],
        _sides(members, {member: "in service"}),
        steps,
        _cost_of_return(members, member, backlogs) if policy.copies_to_all else Cost(),
        snapshot=members.snapshot,
        warnings=[*warnings, *filter(None, [policy.on_return.format(other=other)])],
        refusals=reinstatement.refusals,
        data={"member": member},
    )


def _cost_of_return(members: Members, member: Address, backlogs: list[Entity]) -> Cost:
    if not members.is_counted(member):
        return Cost(repeated=MessageImpact(None))
    count = members.backlog(member) + sum(backlog.active or 0 for backlog in backlogs)
    dead = sum(backlog.dead for backlog in backlogs)
    why = "at most, by consumers that read another member"
    return Cost(
        MessageImpact(dead, f"copies for {member} that were dead-lettered" if dead else ""),
        repeated=MessageImpact(count, why if count else ""),
    )


async def _catch_up(member: Address, backlogs: list[Entity], step: StepContext) -> None:
    for stuck in await service.await_tasks(step, backlogs):
        said = f"{member} has not caught up: copies still wait in {stuck}. To follow them: lag"
        step.owe(f"behind {stuck}", Owed(OwedKind.CATCH_UP, stuck, said, "lag"), incomplete=True)
    for backlog in (backlog for backlog in backlogs if backlog.dead_letter):
        replay = command_line("replay", backlog.address, "--to", member, "--allow-fan-out")
        said = f"Dead-lettered, so not on {member}: {count_of(backlog.dead, 'copy', 'copies')}."
        said += f" To send: {replay}"
        owed = Owed(OwedKind.RESCUE, backlog.address, said, replay, backlog.dead)
        step.owe(f"dead {backlog.address}", owed, incomplete=True)
