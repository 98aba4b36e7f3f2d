"""Geo-Replication: one namespace with its messages in two regions, either of which is promoted."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from sbconsole.config.hooks import HookPoint
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, ConsoleError, Refused, ServiceError
from sbconsole.model.fleet.pairs import GEO_REPLICATION
from sbconsole.model.fleet.permissions import PROMOTE
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.fleet.resources import Replica, Resource, region_name
from sbconsole.model.fleet.samples import GeoLag
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import age, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.failover import arm_calls, foreign_fences, rights, verify
from sbconsole.operations.failover.arm_calls import ArmCall, CallStage
from sbconsole.operations.failover.geodr import aliases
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
    past_runs,
)
from sbconsole.operations.failover.step_context import Need, StepContext
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads

_REBUILD_TIMEOUT = 1800.0
_ROLES_TIMEOUT = 30.0
_LAG_METRICS = ("ReplicationLagDuration", "ReplicationLagCount")
_LAG_SPAN = 900.0
_STAGES = {None: CallStage.IDLE, "Succeeded": CallStage.IDLE, "Failed": CallStage.FAILED}
_UNNAMED_REGION = "its primary region"


async def prepare(
    context: Context,
    snapshot: FleetSnapshot,
    request: FailoverRequest,
    earlier: FailoverState | None,
) -> Procedure:
    request.allow_only("geo-replicated", "force", "to")
    name = request.name
    snapshot, obstacles = await asyncio.gather(
        context.monitor.read(Reads.DEPTHS, [name]),
        rights.warnings(context, [Need(name, PROMOTE)]),
    )
    reading = snapshot.readings[name]
    direction = earlier.direction if earlier else _direction(context, snapshot, request)
    source, target = direction.source, direction.target
    if request.to and region_name(request.to) != target:
        raise BadInput(f"--to: the region to promote is {target}, not {request.to}.")
    live = reading.resource if reading.arm_poll.ok else None
    lag = await _lag(context, reading) if request.force else None
    stage = _stage(target, live) if live else _stage_in_journal(earlier)
    is_silent = reading.poll.health is Health.UNREACHABLE
    is_down = is_silent and stage not in (CallStage.UNDER_WAY, CallStage.DONE)
    state = (live and _replica(live, target).state) or "state unknown"
    way = "back" if request.action is FailoverAction.FAILBACK else "over"
    after = "secondary, to be rebuilt" if request.force else "secondary"
    cause = f"{name} is unreachable, and a planned promotion needs both regions."
    met = foreign_fences.meet(context.journal, request, reading.entities.values())
    is_urgent = request.force or not reading.poll.ok
    refusals = [request.needs_force(cause)] if is_down and not request.force else []
    cost = _forced_cost(reading.resource, lag) if request.force else Cost()
    return Procedure(
        f"{'Force' if request.force else 'Fail'} {name} {way} from {source} to {target}",
        direction,
        [name],
        [
            SideSummary(source, "primary, DOWN" if is_down else "primary", after),
            SideSummary(target, f"secondary, {state}", "primary"),
        ],
        list(_steps(context, request, target, met, cost)),
        cost,
        snapshot=snapshot,
        warnings=[
            *_warnings(request, reading, direction, stage),
            *obstacles,
            *met.warnings(goes_ahead=is_urgent),
        ],
        refusals=refusals if is_urgent else [*refusals, *met.refusals],
        data={"forced": request.force, "lag_seconds": lag and lag.seconds},
        begin=met.remember_kept,
    )


def _warnings(
    request: FailoverRequest, reading: Reading, direction: Direction, stage: CallStage
) -> Iterator[str]:
    yield "Sends and receives are refused during the promotion, which takes minutes."
    if stage is CallStage.UNDER_WAY and not request.force:
        yield (
            "A planned promotion has begun, and cannot end while the old region is down. "
            f"If it is: {request.forced_line()}"
        )
    resource = reading.resource
    if not reading.arm_poll.ok:
        known = (
            f"Its regions were last read {show_duration(age(resource.read_at))} ago"
            if resource
            else f"Nothing confirms that {direction.target} is its secondary"
        )
        yield f"ARM does not describe {request.name} now. {known}."
    if advice := _dns_advice(resource, direction.target):
        yield advice


def _dns_advice(resource: Resource | None, target: str) -> str:
    if resource and not resource.private_endpoints:
        return ""
    has = "The namespace has private endpoints, and" if resource else "If it has private endpoints:"
    return (
        f"{has} a promotion does not change private DNS. Point the namespace's record at an "
        f"endpoint that reaches {target}, by hand or with a hook."
    )


def _direction(context: Context, snapshot: FleetSnapshot, request: FailoverRequest) -> Direction:
    """A command given once too often must not promote the other way."""
    name, reading = request.name, snapshot.readings[request.name]
    resource = reading.resource
    if request.force and request.to and not resource:
        source = region_name(request.expect_primary or "") or _UNNAMED_REGION
        return Direction(GEO_REPLICATION, source, region_name(request.to))
    # The home region serves ARM's description, so its outage leaves only the stored one.
    if not resource or not (request.force or reading.poll.health is Health.UNREACHABLE):
        resource = aliases.live_resource(snapshot, name)
    primary = next(replica.region for replica in resource.replicas if replica.primary)
    secondary = next(replica.region for replica in resource.replicas if not replica.primary)
    arrivals = (s for _, s in past_runs(context.journal, name) if s.direction.target == primary)
    arrival = next(arrivals, None)
    is_away = (
        arrival.request.action is FailoverAction.FAILOVER if arrival else primary != resource.region
    )
    is_meant = region_name(request.expect_primary or "") == primary
    if is_away is (request.action is FailoverAction.FAILOVER) and not is_meant:
        stands = "has failed over to" if is_away else "is at home, in"
        back = command_line("failback" if is_away else "failover", name)
        raise Refused(f"{name} {stands} {primary}. To promote {secondary}: {back}")
    return Direction(GEO_REPLICATION, primary, secondary)


async def _lag(context: Context, reading: Reading) -> GeoLag | None:
    """Azure Monitor's latest, or else the stored one."""
    known = [await _measured_lag(context, reading.resource), reading.geo_lag]
    # A region that is down reports nothing, and Azure Monitor may show that as zero.
    return next((lag for lag in known if lag and (lag.seconds or reading.poll.ok)), None)


async def _measured_lag(context: Context, resource: Resource | None) -> GeoLag | None:
    if resource is None:
        return None
    with suppress(ServiceError):
        found = await context.azure.metrics.read(resource, _LAG_METRICS, "maximum", _LAG_SPAN)
        seconds, counts = (found[name] for name in _LAG_METRICS)
        if seconds:
            minute = max(seconds)
            operations = round(counts[minute]) if minute in counts else None
            return GeoLag(seconds[minute], operations, datetime.fromtimestamp(minute, UTC))
    return None


def _forced_cost(resource: Resource | None, lag: GeoLag | None) -> Cost:
    limit = resource.max_replication_lag if resource else None
    if limit == 0:
        return Cost(lost=MessageImpact(0, "replication is synchronous"))
    if lag:
        stale = age(lag.at) - 60  # a value covers the minute that begins at its time
        as_of = f", as of {show_duration(stale)} ago" if stale >= 1 else ""
        count = "" if lag.operations is None else f" ({count_of(lag.operations, 'operation')})"
        behind = f"{show_duration(lag.seconds)}{count}{as_of}"
        why = f"whatever was sent within the lag of {behind}"
    else:
        bound = f" Its limit is {show_duration(limit)}." if limit else ""
        why = f"whatever was sent within the lag, which is not known.{bound}"
    return Cost(
        lost=MessageImpact(None, why),
        repeated=MessageImpact(None, "whatever was settled within the lag"),
    )


def _steps(
    context: Context,
    request: FailoverRequest,
    target: str,
    met: foreign_fences.ForeignFences,
    cost: Cost,
) -> Iterator[FailoverStep]:
    yield FailoverStep(
        StepName.READY, f"Wait until the replica in {target} is ready.", _await_ready
    )
    yield from hook_steps(context, request, HookPoint.BEFORE)
    if request.force:
        yield FailoverStep(
            StepName.PROMOTE,
            f"Promote {target} as it is.",
            partial(_force, cost),
            irreversible=True,
        )
    else:
        yield FailoverStep(StepName.PROMOTE, f"Let {target} catch up, and promote it.", _promote)
    yield from foreign_fences.lifting_steps(met, request.name)
    yield from hook_steps(context, request, HookPoint.PUBLISHERS, HookPoint.CONSUMERS)
    yield FailoverStep(StepName.VERIFY, f"Read the roles, and connect to {request.name}.", _verify)


def _replica(resource: Resource, region: str) -> Replica:
    for replica in resource.replicas:
        if replica.region == region:
            return replica
    raise ConsoleError(f"The namespace has no replica in {region} now. See: journal abandon --last")


def _stage(target: str, resource: Resource) -> CallStage:
    stage = _STAGES.get(resource.provisioning, CallStage.UNDER_WAY)
    is_done = stage is not CallStage.UNDER_WAY and _replica(resource, target).primary
    return CallStage.DONE if is_done else stage


def _stage_in_journal(earlier: FailoverState | None) -> CallStage:
    if earlier and StepName.PROMOTE in earlier.done:
        return CallStage.DONE
    is_asked = earlier and arm_calls.was_asked(earlier, _promotion_of(earlier.direction.target))
    return CallStage.UNDER_WAY if is_asked else CallStage.UNREAD


def _promotion_of(region: str) -> str:
    return f"the promotion of {region}"


async def _await_ready(step: StepContext) -> None:
    request, target = step.request, step.direction.target
    read = arm_calls.try_read if request.force else arm_calls.read

    async def outstanding() -> str | None:
        if (resource := await read(step.context, request.name)) is None:
            step.note(f"ARM does not say whether {target} is ready. Going on without that")
            return None
        state = _replica(resource, target).state
        return None if state in (None, "Ready") else f"{target} is {state}"

    await step.wait(f"the replica in {target} to be ready", outstanding, _REBUILD_TIMEOUT)


async def _promote(step: StepContext) -> None:
    request, target = step.request, step.direction.target
    call = ArmCall(
        _promotion_of(target),
        request.name,
        lambda resource: _stage(target, resource),
        lambda geo: geo.promote(target, force=request.force),
        overtakes=request.force,
        advice="" if request.force else f"If it cannot wait: {request.forced_line()}",
        needs_state=not request.force,
    )
    await arm_calls.make(step, call)
    step.report("primary", target)
    monitor = step.context.monitor
    resource = monitor.snapshot.readings[request.name].resource
    step.remark("private dns", _dns_advice(resource, target))
    if resource:  # ARM may not describe it again until the home region is back
        monitor.correct_resource(request.name, _promoted(resource, target, forced=request.force))


async def _force(cost: Cost, step: StepContext) -> None:
    """The lag is remembered first, since a rerun after the promotion would read another."""
    if cost.lost.messages != 0 and step.recall("loss", str) is None:
        step.remember("loss", cost.lost.why)
    await _promote(step)
    if why := step.recall("loss", str):
        said = f"LOST, as the promotion was forced: {why.rstrip('.')}."
        step.report_loss("loss", f"{said} Whatever was settled within it is delivered again.")


def _promoted(resource: Resource, target: str, *, forced: bool) -> Resource:
    old_state = "InBuild" if forced else "Ready"
    replicas = tuple(
        Replica(region, region == target, "Ready" if region == target else old_state)
        for region in (replica.region for replica in resource.replicas)
    )
    return replace(resource, replicas=replicas, provisioning="Succeeded")


async def _verify(step: StepContext) -> None:
    """ARM has shown that the promotion ended. The roles confirm it, if they can be read."""
    context, name, direction = step.context, step.request.name, step.direction
    resource: Resource | None = None

    async def outstanding() -> str | None:
        nonlocal resource
        resource = await arm_calls.try_read(context, name)
        is_shown = resource is None or _replica(resource, direction.target).primary
        return None if is_shown else f"The primary of {name} is not in {direction.target}"

    await step.wait(f"ARM to show the roles of {name}", outstanding, _ROLES_TIMEOUT)
    await verify.connect(step, Address(name))
    await foreign_fences.verify_open(step, name)
    if resource:
        await context.monitor.read(Reads.RESOURCES, [name])
    others = [r for r in resource.replicas if not r.primary] if resource else []
    secondary, state = (others[0].region, others[0].state) if others else (direction.source, None)
    # A planned promotion ends only when both regions have caught up.
    is_protected = state == "Ready" if state else not step.request.force
    if is_protected:
        risk = ""
    elif state:
        risk = f" It is UNPROTECTED while {secondary} is {state}."
    else:
        risk = " ARM does not show the old region's replica: take it as UNPROTECTED."
    step.report(
        "primary", direction.target, f"The primary of {name} is in {direction.target}.{risk}"
    )
    step.report("secondary", None if secondary == _UNNAMED_REGION else secondary)
    step.report("protected", is_protected)
    if not is_protected:
        line = command_line("check", name)
        said = f"Azure rebuilds the other replica by itself. To see whether it has: {line}"
        step.owe("rebuild", Owed(OwedKind.PROTECT, name, said, line))
