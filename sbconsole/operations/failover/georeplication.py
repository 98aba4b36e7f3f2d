"""Geo-Replication: one namespace with its messages in two regions, either of which is promoted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sbconsole.config.hooks import Point
from sbconsole.model.address import Address
from sbconsole.model.errors import ConsoleError, Refused, ServiceError
from sbconsole.model.pairs import GEO_REPLICATION
from sbconsole.model.plans import Refusal
from sbconsole.model.readings import Health, Reading
from sbconsole.model.resources import Replica, Resource, region_name
from sbconsole.model.text import count_of
from sbconsole.model.times import now, show_duration
from sbconsole.operations.board import Reads
from sbconsole.operations.context import Context
from sbconsole.operations.failover import aliases, calls, verify
from sbconsole.operations.failover.calls import Call, Stage
from sbconsole.operations.failover.drive import Drive
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.intent import Action, Course, Request, State, past_runs
from sbconsole.operations.failover.procedure import Cost, Procedure, Side, Step, Toll

_REBUILD_PATIENCE = 1800.0
_LAG_METRICS = ("ReplicationLagDuration", "ReplicationLagCount")
_LAG_SPAN = 900.0
_STAGES = {None: Stage.IDLE, "Succeeded": Stage.IDLE, "Failed": Stage.FAILED}


class Lag(NamedTuple):
    seconds: float
    operations: int
    age: float


async def prepare(context: Context, request: Request, earlier: State | None) -> Procedure:
    request.allow_only("geo-replicated", "force")
    name = request.name
    course = earlier.course if earlier else _course(context, request)
    reading = (await context.monitor.read(Reads.DEPTHS, [name])).readings[name]
    resource, source, target = reading.resource, course.source, course.target
    lag = await _lag(context, resource) if resource and request.force else None
    stage = resource and _stage(target, resource)
    is_silent = reading.contact.health is Health.UNREACHABLE
    is_down = is_silent and stage not in (Stage.UNDER_WAY, Stage.DONE)
    state = (resource and _replica(resource, target).state) or "Ready"
    way = "back" if request.action is Action.FAILBACK else "over"
    return Procedure(
        f"{'Force' if request.force else 'Fail'} {name} {way} from {source} to {target}",
        course,
        [name],
        [
            Side(source, "primary, DOWN" if is_down else "primary", _future_of_source(request)),
            Side(target, f"secondary, {state}", "primary"),
        ],
        list(_steps(context, request, course)),
        _forced_cost(resource, lag) if request.force else Cost(),
        warnings=list(_warnings(request, is_promoting=stage is Stage.UNDER_WAY)),
        refusals=list(_against_planned(request, reading)) if is_down else [],
        data={"forced": request.force, "lag_seconds": lag and lag.seconds},
    )


def _warnings(request: Request, *, is_promoting: bool) -> Iterator[str]:
    yield "Sends and receives are refused during the promotion, which takes minutes."
    if is_promoting and not request.force:
        yield (
            "A planned promotion has begun, and cannot end while the old region is down. "
            f"If it is: {aliases.forced(request)}"
        )


def _future_of_source(request: Request) -> str:
    return "secondary, to be rebuilt" if request.force else "secondary"


def _course(context: Context, request: Request) -> Course:
    """A command given once too often must not promote the other way."""
    name, resource = request.name, aliases.live_resource(context.monitor.board, request.name)
    primary = next(replica.region for replica in resource.replicas if replica.primary)
    secondary = next(replica.region for replica in resource.replicas if not replica.primary)
    arrivals = (s for _, s in past_runs(context.journal, name) if s.course.target == primary)
    arrival = next(arrivals, None)
    is_away = arrival.request.action is Action.FAILOVER if arrival else primary != resource.region
    is_meant = region_name(request.expect_primary or "") == primary
    if is_away is (request.action is Action.FAILOVER) and not is_meant:
        stands = "has failed over to" if is_away else "is at home, in"
        back = Request(Action.FAILBACK if is_away else Action.FAILOVER, name).line()
        raise Refused(f"{name} {stands} {primary}. To promote {secondary}: {back}")
    return Course(GEO_REPLICATION, primary, secondary)


def _against_planned(request: Request, reading: Reading) -> Iterator[Refusal]:
    if not request.force:
        why = f"{reading.name} is unreachable, and a planned promotion needs both regions."
        yield Refusal(f"{why} To force it: {aliases.forced(request)}", "--force")


async def _lag(context: Context, resource: Resource) -> Lag | None:
    with suppress(ServiceError):
        found = await context.azure.metrics.read(resource, _LAG_METRICS, "maximum", _LAG_SPAN)
        seconds, operations = (found[name] for name in _LAG_METRICS)
        if seconds:
            minute = max(seconds)
            stale = max(0.0, now().timestamp() - minute - 60)
            return Lag(seconds[minute], round(operations.get(minute, 0)), stale)
    return None


def _forced_cost(resource: Resource | None, lag: Lag | None) -> Cost:
    limit = resource.max_replication_lag if resource else None
    if limit == 0:
        return Cost(lost=Toll(0, "replication is synchronous"))
    if lag:
        as_of = f", as of {show_duration(lag.age)} ago" if lag.age >= 1 else ""
        behind = f"{show_duration(lag.seconds)} ({count_of(lag.operations, 'operation')}){as_of}"
        why = f"whatever was sent within the lag of {behind}"
    else:
        bound = f" Its limit is {show_duration(limit)}." if limit else ""
        why = f"whatever was sent within the lag, which Azure Monitor does not give.{bound}"
    return Cost(lost=Toll(None, why), repeated=Toll(None, "whatever was settled within the lag"))


def _steps(context: Context, request: Request, course: Course) -> Iterator[Step]:
    target = course.target
    yield Step("ready", f"Wait until the replica in {target} is ready.", _await_ready)
    yield from hook_steps(context, request, Point.BEFORE)
    if request.force:
        yield Step("promote", f"Promote {target} as it is.", _promote, irreversible=True)
    else:
        yield Step("promote", f"Let {target} catch up, and promote it.", _promote)
    yield from hook_steps(context, request, Point.PUBLISHERS, Point.CONSUMERS)
    yield Step("verify", f"Read the roles, and connect to {request.name}.", _verify)


def _replica(resource: Resource, region: str) -> Replica:
    for replica in resource.replicas:
        if replica.region == region:
            return replica
    raise ConsoleError(f"The namespace has no replica in {region} now. See: journal abandon --last")


def _stage(target: str, resource: Resource) -> Stage:
    stage = _STAGES.get(resource.provisioning, Stage.UNDER_WAY)
    is_done = stage is not Stage.UNDER_WAY and _replica(resource, target).primary
    return Stage.DONE if is_done else stage


async def _await_ready(drive: Drive) -> None:
    target = drive.course.target

    async def outstanding() -> str | None:
        state = _replica(await calls.read(drive.context, drive.request.name), target).state
        return None if state in (None, "Ready") else f"{target} is {state}"

    await drive.wait(f"the replica in {target} to be ready", outstanding, _REBUILD_PATIENCE)


async def _promote(drive: Drive) -> None:
    request, target = drive.request, drive.course.target
    call = Call(
        f"the promotion of {target}",
        request.name,
        lambda resource: _stage(target, resource),
        lambda geo: geo.promote(target, force=request.force),
        overtakes=request.force,
        advice="" if request.force else f"If it cannot wait: {aliases.forced(request)}",
    )
    await calls.make(drive, call)
    drive.report("primary", target)


async def _verify(drive: Drive) -> None:
    context, name, course = drive.context, drive.request.name, drive.course
    resource = await drive.persist(f"ARM to show {name}", lambda: calls.read(context, name))
    if not _replica(resource, course.target).primary:
        raise ConsoleError(f"The primary of {name} is not in {course.target}.")
    await verify.connect(drive, Address(name))
    await context.monitor.read(Reads.RESOURCES, [name])
    state = _replica(resource, course.source).state or "Ready"
    risk = "" if state == "Ready" else f" It is UNPROTECTED while {course.source} is {state}."
    drive.report("primary", course.target, f"The primary of {name} is in {course.target}.{risk}")
    drive.report("secondary", course.source)
    drive.report("protected", state == "Ready")
