"""`failback` of a Geo-DR alias, for which Azure has no call.

Pair with home, drain the live side, fail over, rescue what is left, and pair again.
"""

from collections.abc import Iterator
from functools import partial

from sbconsole.config.hooks import HookPoint
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.fleet.permissions import PAIR
from sbconsole.model.text import count_of
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.failover import passes
from sbconsole.operations.failover.geodr import (
    aliases,
    draining,
    forced_failback,
    inventory,
    old_primary,
    partners,
    stranded,
)
from sbconsole.operations.failover.geodr.emptying import Emptying
from sbconsole.operations.failover.geodr.pairing import Pairing, delete_step
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.procedure import (
    Assessment,
    Cost,
    FailoverStep,
    MessageImpact,
    Procedure,
    SideSummary,
)
from sbconsole.operations.failover.state import Direction, FailoverRequest, FailoverState, StepName
from sbconsole.operations.failover.step_context import Need
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads


async def prepare(
    context: Context,
    snapshot: FleetSnapshot,
    request: FailoverRequest,
    earlier: FailoverState | None,
) -> Procedure:
    partners.check_flags(context, request)
    direction = earlier.direction if earlier else _direction(context, snapshot, request)
    name, live, home = request.name, direction.source, direction.target
    snapshot = await context.monitor.read(Reads.DEPTHS, [live, home])
    pairing = Pairing(context, snapshot, request, direction, home, earlier)
    if earlier and earlier.can_be_forced and stranded.is_down(snapshot.readings[live]):
        return forced_failback.procedure(context, snapshot, request, earlier)
    unpaired = "alone, fenced", "primary, UNPROTECTED"
    before = pairing.roles()
    if pairing.has_switched:
        before = ("secondary", "primary") if pairing.is_paired else unpaired
    after = ("secondary", "primary") if direction.partner else unpaired
    unprotected = f"{name} ends UNPROTECTED, and {live} fenced. See: reprotect {name}"
    procedure = Procedure(
        f"Fail {name} back from {live} to {home}",
        direction,
        [live, home],
        list(map(SideSummary, (live, home), before, after)),
        list(_steps(pairing)),
        snapshot=snapshot,
        warnings=[] if direction.partner else [unprotected],
    )
    is_fenced = StepName.DRAIN in pairing.done and StepName.UNFENCE not in pairing.done
    return await pairing.checked(procedure, is_fenced=is_fenced)


def _direction(context: Context, snapshot: FleetSnapshot, request: FailoverRequest) -> Direction:
    pair = aliases.live_pair(snapshot, request.name)
    live, home = str(pair.primary), partners.choose(context.journal, snapshot, request, pair)
    if request.partner:  # It promises that nothing is deleted, so the run cannot pair again.
        return Direction(GEO_DR, live, home)
    return Direction(GEO_DR, live, home, live, (live,) if pair.secondary else (home, live))


def _steps(pairing: Pairing) -> Iterator[FailoverStep]:
    context, request, live, home = pairing.context, pairing.request, pairing.live, pairing.other
    yield from pairing.steps()
    yield from hook_steps(context, request, HookPoint.BEFORE)
    longest = show_duration(context.timeout_or(draining.TIMEOUT))
    summary = f"Stop sends to {live}. Wait while its backlog falls, for up to {longest}."
    drain = FailoverStep(
        StepName.DRAIN, summary, draining.drain, guard=partial(_guard_drain, pairing)
    )
    yield from pairing.still_needed([drain], not pairing.has_switched)
    yield from draining.switch_steps(context, request, home)
    is_paired_again = pairing.has_switched and pairing.is_paired
    yield from pairing.still_needed(_leftover_steps(pairing), not is_paired_again)
    if pairing.direction.partner:
        summary, needs = f"Pair with {live} as the secondary.", [Need(live, PAIR), Need(home, PAIR)]
        yield FailoverStep(
            StepName.PAIR_AGAIN, summary, partial(aliases.pair, home, live), needs=needs
        )
    yield aliases.verify_step(pairing.direction)


def _leftover_steps(pairing: Pairing) -> Iterator[FailoverStep]:
    live, home = pairing.live, pairing.other
    left = Emptying(live, home, "move")  # These messages are new, whatever --stranded says.
    summary = f"Move what is left in {live}'s queues to {home}, and archive the rest."
    guard = partial(_guard_rescue, pairing)
    yield FailoverStep(
        StepName.RESCUE_LEFTOVERS, summary, left.rescue, irreversible=True, guard=guard
    )
    if pairing.direction.partner:
        yield delete_step(StepName.DELETE_LEFTOVERS, left, partial(_guard_delete, pairing))


async def _guard_drain(pairing: Pairing) -> Assessment:
    """Senders are refused from this step on, so it also checks what the later ones rely on."""
    snapshot, request, live, home = pairing.snapshot, pairing.request, pairing.live, pairing.other
    entities = await old_primary.entities_of(pairing.context, snapshot.readings[live])
    copying = aliases.copying_time(sum(e.kind is not Kind.SUBSCRIPTION for e in entities))
    found = Assessment(refusals=pairing.mismatches(home, live) if pairing.direction.partner else [])
    found.warnings.append(
        "Senders are refused from drain until unfence: as long as Azure's failover takes, which is "
        f"minutes, and up to {show_duration(copying)} to copy the fences. "
        "Make sure that they retry."
    )
    if backlog := sum(e.active or 0 for e in entities if e.kind is Kind.SUBSCRIPTION):
        found.warnings.append(
            f"Subscriptions on {live} hold {count_of(backlog, 'message')}. What consumers do "
            "not take during the drain is only archived."
        )
    if not request.force:
        found.refusals += aliases.across_subscriptions(snapshot, request, pairing.direction)
    return found


async def _guard_rescue(pairing: Pairing) -> Assessment:
    """Only the messages that wait in an open queue can be moved. The others are archived."""
    live = pairing.snapshot.readings[pairing.live]
    if not live.poll.ok or live.held is None:
        return Assessment(Cost(MessageImpact(None, old_primary.ARCHIVED)))
    entities = live.entities.values()
    queues = [e for e in entities if e.kind is Kind.QUEUE and e.definition.accepts_receives]
    movable = {queue.address for queue in queues if queue.address not in pairing.met.kept}
    count = sum(e.dead if e.address in movable else e.held for e in entities)
    if pairing.direction.partner:  # What no peek shows is deleted, and so counts as lost.
        count = max(0, count - sum(each.messages for each in inventory.unseen(entities)))
    cost = Cost(MessageImpact(count, old_primary.ARCHIVED if count else ""))
    warnings = [
        passes.new_ids_warning(q.address.with_namespace(pairing.other))
        for q in queues
        if q.definition.duplicate_window
    ]
    return Assessment(cost, warnings=[*warnings, old_primary.opening_warning(live.name)])


async def _guard_delete(pairing: Pairing) -> Assessment:
    live = pairing.live
    entities = await old_primary.entities_of(pairing.context, pairing.snapshot.readings[live])
    if not entities:
        return Assessment()
    found = old_primary.assess_deletion(pairing.request, live, inventory.unseen(entities))
    sides = f"{pairing.other}, and later on {live}," if pairing.will_empty_other else live
    said = f"Every entity on {sides} is deleted. Pairing then copies them from the other side."
    found.warnings.append(said)
    return found
