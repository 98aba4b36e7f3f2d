"""Geo-DR: the alias moves, the pairing ends, and every message stays where it was."""

from collections.abc import Iterator
from functools import partial

from sbconsole.config.hooks import HookPoint
from sbconsole.model.errors import Refused
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.fleet.permissions import FAIL_OVER
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.operations.context import Context
from sbconsole.operations.failover import foreign_fences, rights
from sbconsole.operations.failover.geodr import aliases, stranded
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.procedure import FailoverStep, Procedure, SideSummary
from sbconsole.operations.failover.state import Direction, FailoverRequest, FailoverState, StepName
from sbconsole.operations.failover.step_context import Need, StepContext
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads


async def prepare(
    context: Context,
    snapshot: FleetSnapshot,
    request: FailoverRequest,
    earlier: FailoverState | None,
) -> Procedure:
    request.allow_only("a Geo-DR alias", "force")
    direction = earlier.direction if earlier else _direction(snapshot, request.name)
    source, target = direction.source, direction.target
    namespaces = [name for name in (source, target) if name in context.settings.namespaces]
    snapshot = await context.monitor.read(Reads.DEPTHS, namespaces)
    old = snapshot.readings.get(source, Reading(source))
    refusals = []
    if not request.force and not aliases.points_at(snapshot, request.name, target):
        refusals = stranded.if_down(request, old) or aliases.across_subscriptions(
            snapshot, request, direction
        )
    has_switched = aliases.points_at(snapshot, request.name, target)
    serving = snapshot.readings[target] if has_switched else old
    met = foreign_fences.meet(context.journal, request, serving.entities.values())
    is_urgent = request.force or not serving.poll.ok
    refusals += [] if is_urgent else met.refusals
    role = "primary, DOWN" if stranded.is_down(old) else "primary"
    obstacles = await rights.warnings(context, [Need(target, FAIL_OVER)])
    return Procedure(
        f"{'Force' if request.force else 'Fail'} {request.name} over from {source} to {target}",
        direction,
        namespaces,
        [
            SideSummary(source, role, stranded.ROLE),
            SideSummary(target, "secondary", "primary, UNPROTECTED"),
        ],
        list(_steps(context, request, target, old, met)),
        stranded.cost(old),
        snapshot=snapshot,
        warnings=[*obstacles, *met.warnings(goes_ahead=is_urgent), *_warnings(request, old)],
        refusals=refusals,
        data={"forced": request.force},
        begin=met.remember_kept,
    )


def _direction(snapshot: FleetSnapshot, name: str) -> Direction:
    pair = aliases.live_pair(snapshot, name)
    if pair.primary is None or pair.secondary is None:
        raise Refused(
            f"{name} points at {pair.primary} and is not paired, so there is nowhere to fail "
            f"over to. To pair it: reprotect {name}. To go home: failback {name}"
        )
    aliases.live_resource(snapshot, pair.secondary)  # The failover is asked of the secondary.
    return Direction(GEO_DR, pair.primary, pair.secondary)


def _steps(
    context: Context,
    request: FailoverRequest,
    target: str,
    old: Reading,
    met: foreign_fences.ForeignFences,
) -> Iterator[FailoverStep]:
    if not request.force:
        yield FailoverStep(
            StepName.SYNC, f"Wait for entity changes to reach {target}.", aliases.await_sync
        )
    yield from hook_steps(context, request, HookPoint.BEFORE)
    manner = "Forced" if request.force else "Safe"
    summary = f"{manner} failover: point {request.name} at {target}, and end the pairing."
    yield FailoverStep(StepName.FAILOVER, summary, aliases.fail_over, irreversible=True)
    yield from foreign_fences.lifting_steps(met, target)
    yield from hook_steps(context, request, HookPoint.PUBLISHERS, HookPoint.CONSUMERS)
    yield FailoverStep(
        StepName.VERIFY, f"Read the roles, and connect to {target}.", partial(_verify, old)
    )


async def _verify(old: Reading, step: StepContext) -> None:
    await aliases.verify_alias(step, None)
    source = old.name
    if old.poll.ok:  # Senders went on reaching it while Azure worked.
        old = (await step.context.monitor.read(Reads.DEPTHS, [source])).readings[source]
    stranded.report(step, old)


def _warnings(request: FailoverRequest, old: Reading) -> Iterator[str]:
    if request.force:
        alias = old.resource.alias(request.name) if old.resource else None
        pending = alias.pending_operations if alias and old.arm_poll.ok else None
        count = "an unknown number" if pending is None else f"{pending:,}"
        yield f"Entity changes that have not been copied are lost: {count}."
    elif old.poll.health is Health.UNREACHABLE and not stranded.is_down(old):
        yield f"{old.name} does not answer. If a safe failover fails: {request.forced_line()}"
    yield f"Connected clients may stay on {old.name} until they reconnect."
