"""From a scheme's procedure to a change: the plan, the shared guards and the recheck."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, ConsoleError, Refusal, Refused, Throttled, did_you_mean
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.fleet.resources import region_name
from sbconsole.model.report.blocks import Block, Cell, Column, Facts, Report, Table, Tone, Toned
from sbconsole.model.report.plans import Plan, Progress
from sbconsole.model.times import age, show_duration
from sbconsole.operations.changes import Change
from sbconsole.operations.checks import check
from sbconsole.operations.context import Context
from sbconsole.operations.failover import fences, guards, hooks, runner
from sbconsole.operations.failover.groups.comparison import compare_members
from sbconsole.operations.failover.procedure import (
    FailoverStep,
    MessageImpact,
    Procedure,
    SideSummary,
)
from sbconsole.operations.failover.state import FailoverRequest, FailoverState, claim_on, open_run
from sbconsole.operations.failover.step_context import StepContext
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

_CHECK_TIMEOUT = 4.0  # once the plan is otherwise ready
_SLOW = 2.0
_FRESH_FOR = 2.0
_FINDINGS_SHOWN = 5

Prepare = Callable[
    [Context, FleetSnapshot, FailoverRequest, FailoverState | None], Awaitable[Procedure]
]


async def change_for(
    context: Context, request: FailoverRequest, prepare: Prepare, sides: Sequence[str] | None = None
) -> Change:
    """Continues the open run of the same command, if there is one.

    A region's plan has read and checked the fleet, so it gives the `sides` to ask ARM about again.
    """
    unfinished = open_run(context.journal, request)
    run_id, earlier = unfinished or (None, None)

    async def attempt() -> Procedure:
        snapshot = await _read_arm(context, request.name, sides)
        try:
            procedure = await prepare(context, snapshot, request, earlier)
            done = earlier.done if earlier and not procedure.starts_over else ()
            return await guards.assess(procedure, request, done)
        except Throttled as error:
            context.operator.progress(Progress("", f"Waiting out throttling. {error}"))
            raise

    async def prepared() -> Procedure:
        saying = Progress("", f"Planning: reading the sides of {request.name}", 0)
        slow = asyncio.get_running_loop().call_later(_SLOW, context.operator.progress, saying)
        try:
            return await context.retry(attempt)
        finally:
            slow.cancel()

    checking = asyncio.create_task(_findings(context, request.name) if sides is None else _none())
    try:
        procedure = await prepared()
        if request.name in context.settings.groups:
            procedure = await _with_differences(context, procedure)
        await asyncio.wait([checking], timeout=_CHECK_TIMEOUT)
        findings = checking.result() if checking.done() else _unchecked(request.name, "It is slow.")
    finally:
        checking.cancel()
        await asyncio.wait([checking])
    state = structs.replace(earlier or FailoverState(request, procedure.direction), request=request)
    if procedure.starts_over:
        state = structs.replace(state, done=[])
    plan = _plan(context, procedure, state, findings, run_id)
    planned_at = time.monotonic()

    async def recheck() -> None:
        if open_run(context.journal, request) != unfinished:
            raise Refused(f"Another process has worked on {request.name} since the plan.")
        if time.monotonic() - planned_at > _FRESH_FOR:
            _require_same(procedure, await prepared())

    async def execute(run: Run) -> Report:
        return await runner.execute(StepContext(context, run, state), procedure)

    kind, claims = RunKind.FAILOVER, [claim_on(request.name)]
    return Change(plan, execute, recheck, kind, state, claims, resumes=run_id, essential=True)


async def _with_differences(context: Context, procedure: Procedure) -> Procedure:
    """Only a group needs this, since Azure keeps the sides of a pairing alike."""
    direction = procedure.direction
    found, block = await compare_members(
        context, procedure.snapshot, Address(direction.source), Address(direction.target)
    )
    data = {**procedure.data, "differences": found}
    return replace(procedure, blocks=[*procedure.blocks, block], data=data)


async def _read_arm(context: Context, name: str, sides: Sequence[str] | None) -> FleetSnapshot:
    """A group needs ARM only to notice that a pairing has the same name."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SLOW if name in context.settings.groups else None):
            await context.monitor.read(Reads.RESOURCES, sides)
    return context.monitor.snapshot


def _require_same(confirmed: Procedure, current: Procedure) -> None:
    if current.refusals:
        raise Refused(f"Things have changed since the plan. {current.refusals[0].reason}")
    names = [[step.name for step in each.steps] for each in (confirmed, current)]
    if current.direction != confirmed.direction or names[0] != names[1]:
        raise Refused(f"Things have changed since the plan. It would now be: {current.title}.")


async def _findings(context: Context, name: str) -> list[Finding]:
    try:
        return await check.check(context, name)
    except ConsoleError as error:
        return _unchecked(name, str(error))


async def _none() -> list[Finding]:
    return []


def _unchecked(name: str, why: str) -> list[Finding]:
    return [Finding("check", Severity.UNKNOWN, name, f"Not checked. {why}", f"check {name}")]


def _refusals(
    context: Context, steps: Sequence[FailoverStep], state: FailoverState, resumed: bool
) -> list[Refusal]:
    request, direction = state.request, state.direction
    names = [step.name for step in steps]
    if request.stop_after and request.stop_after not in names:
        hint = did_you_mean(request.stop_after, names) or f" The steps are {', '.join(names)}."
        raise BadInput(f"--stop-after: there is no step {request.stop_after}.{hint}")
    refusals = hooks.refusals(context, request, [n for n in names if n not in state.done])
    sides = [direction.source, direction.target] if resumed else [direction.source]
    accepted = {name for side in sides for name in (side, side.partition("/")[0])}
    if request.expect_primary and region_name(request.expect_primary) not in accepted:
        expected = f"{request.expect_primary} (--expect-primary)"
        refusals.append(Refusal(f"The primary is {direction.source}, not {expected}."))
    if request.force and not request.accept_data_loss:
        cause, flag = "--force gives up what has not been copied yet.", "--accept-data-loss"
        refusals.append(Refusal(cause, flag, advice=f"It needs {flag}."))
    return refusals


def _plan(
    context: Context,
    procedure: Procedure,
    state: FailoverState,
    findings: list[Finding],
    run: str | None,
) -> Plan:
    readings = [procedure.snapshot.readings[name] for name in procedure.namespaces]
    request, direction, cost = state.request, state.direction, procedure.cost
    findings = sorted(findings, key=lambda finding: finding.severity.rank)
    impacts = zip(("Stranded", "Lost", "Seen twice"), map(_impact, cost), strict=True)
    blocks: list[Block] = [
        Table(_SIDE_COLUMNS, procedure.sides),
        Facts([*impacts, ("Readings", "; ".join(map(_freshness, readings)))], "Cost in messages"),
        *procedure.blocks,
        Facts([_step(n, step, state) for n, step in enumerate(procedure.steps, 1)], "Steps"),
        findings_block(request.name, findings),
    ]
    data = {
        "name": request.name,
        "action": request.action,
        "scheme": direction.scheme,
        "from": direction.source,
        "to": direction.target,
        "topology": [side._asdict() for side in procedure.sides],
        "cost": {name: impact.messages for name, impact in cost._asdict().items()},
        "readings": [
            {"namespace": r.name, "state": r.poll.health, "read_at": r.read_at} for r in readings
        ],
        "steps": runner.step_records(procedure.steps, state.done),
        "findings": findings,
        **procedure.data,
    }
    return Plan(
        procedure.title + (f" (continuing run {run})" if run else ""),
        procedure.namespaces,
        blocks,
        [*filter(None, [fences.headline(state)]), *procedure.warnings],
        [*_refusals(context, procedure.steps, state, bool(run)), *procedure.refusals],
        data,
        name_to_type=request.name,
    )


_SIDE_COLUMNS: list[Column[SideSummary]] = [
    Column("SIDE", lambda side: side.name, flexible=True),
    Column("BEFORE", lambda side: side.before, flexible=True),
    Column("AFTER", lambda side: side.after, flexible=True),
]


def _impact(impact: MessageImpact) -> Toned:
    count = "unknown" if impact.messages is None else f"{impact.messages:,}"
    tone = Tone.PLAIN if impact.messages == 0 else Tone.WARNING
    return Toned(f"{count}: {impact.why}" if impact.why else count, tone)


def _freshness(reading: Reading) -> str:
    if reading.poll.ok:
        return f"{reading.name} live"
    old = f"{show_duration(age(reading.read_at))} old" if reading.read_at else "none stored"
    return f"{reading.name} {reading.poll.health}, {old}"


def _step(number: int, step: FailoverStep, state: FailoverState) -> tuple[str, Cell]:
    label = f"{number:>2} {step.name}"
    if step.name in state.done:
        return label, Toned("Done already.", Tone.MUTED)
    pause = " Then pause." if step.name == state.request.stop_after else ""
    if step.irreversible:
        return label, Toned(f"{step.summary} CANNOT BE UNDONE.{pause}", Tone.WARNING)
    return label, step.summary + pause


def findings_block(name: str, findings: list[Finding]) -> Facts:
    items: list[tuple[str, Cell]] = [
        (str(f.severity.label.value), Toned(f"{f.address}: {f.message}", f.severity.label.tone))
        for f in findings[:_FINDINGS_SHOWN]
    ]
    if more := len(findings[_FINDINGS_SHOWN:]):
        items.append(("", f"For {more:,} more, and the fixes: check {name}"))
    elif findings:
        items.append(("", Toned(f"For the fixes: check {name}", Tone.MUTED)))
    return Facts(items or [("OK", "Nothing found.")], "Found by check (none of it blocks)")
