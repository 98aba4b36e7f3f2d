"""From the parts to one change: one plan to confirm, and one run to carry it out."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from sbconsole.model.checks import UNREAD
from sbconsole.model.errors import ConsoleError, Refusal, Refused, WayOut
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.fleet.readings import Health
from sbconsole.model.report.blocks import Block, Cell, Facts, Lines, Report, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import count_of, some_of
from sbconsole.operations.changes import Change
from sbconsole.operations.checks.check import run_checks
from sbconsole.operations.context import Context
from sbconsole.operations.failover.planning import Prepare, findings_block
from sbconsole.operations.failover.region import tables
from sbconsole.operations.failover.region.forecasts import total
from sbconsole.operations.failover.region.parts import COSTS, Part, plan_parts
from sbconsole.operations.failover.region.running import RegionRun
from sbconsole.operations.failover.region.state import (
    RegionRequest,
    RegionState,
    begun_parts,
    claim_on_region,
    open_region_run,
)
from sbconsole.operations.failover.region.survey import Survey, survey
from sbconsole.operations.failover.state import FailoverAction
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

_CHECK_TIMEOUT = 4.0  # once the plan is otherwise ready


async def change_for_region(context: Context, request: RegionRequest, prepare: Prepare) -> Change:
    """Continues the open run of the same command, if there is one."""
    unfinished = open_region_run(context.journal, request)
    run_id, earlier = unfinished or (None, RegionState(request))
    state = structs.replace(earlier, request=request, parts=list(earlier.parts))
    found = await survey(context, request.region)
    checking = asyncio.create_task(_findings(found))
    try:
        parts = await plan_parts(found, request, prepare, begun_parts(context.journal, state))
        await asyncio.wait([checking], timeout=_CHECK_TIMEOUT if parts else 0)
        findings = checking.result() if checking.done() else _unchecked(found, "It is slow.")
    finally:
        checking.cancel()
        await asyncio.wait([checking])

    async def recheck() -> None:
        """Each part is rechecked when its turn comes."""
        if open_region_run(context.journal, request) != unfinished:
            raise Refused(f"Another process has worked on {request.region} since the plan.")

    async def execute(run: Run) -> Report:
        return await RegionRun(found, run, state, parts).execute()

    plan = _plan(found, request, parts, findings, run_id)
    claims = [claim_on_region(request.region)]
    return Change(plan, execute, recheck, RunKind.REGION, state, claims, run_id, essential=True)


async def _findings(found: Survey) -> list[Finding]:
    """That a namespace which is down was not checked goes without saying."""
    down = {n for n, r in found.snapshot.readings.items() if r.poll.health is Health.UNREACHABLE}
    is_silenced = found.context.settings.checks.reason_to_silence
    try:
        result = await run_checks(found.context, None, among=found.namespaces)
    except ConsoleError as error:
        return _unchecked(found, str(error))
    findings = (f for f in result.findings if not (f.rule == UNREAD and f.address in down))
    return [finding for finding in findings if not is_silenced(finding)]


def _unchecked(found: Survey, why: str) -> list[Finding]:
    fix = f"check --region {found.region}"
    return [Finding("check", Severity.UNKNOWN, found.region, f"Not checked. {why}", fix)]


def _plan(
    found: Survey,
    request: RegionRequest,
    parts: Sequence[Part],
    findings: list[Finding],
    run: str | None,
) -> Plan:
    region, is_leaving = request.region, request.action is FailoverAction.FAILOVER
    to_run = [part for part in parts if part.will_run]
    plans = [part.change.plan for part in to_run if part.change]
    unprotected = found.unprotected if is_leaving else {}
    count = count_of(len(to_run), "scheme")
    title = f"Fail {count} over from {region}" if is_leaving else f"Fail {count} back to {region}"
    blocks: list[Block] = [
        tables.plan_table(parts),
        *(Lines([Toned(line, Tone.MUTED)]) for line in tables.plan_legend(parts)),
        *tables.unprotected_blocks(unprotected),
        *filter(lambda block: block.items, [_steps(to_run), _warnings(to_run)]),
        findings_block(f"--region {region}", findings),
    ]
    data = {
        "region": region,
        "action": request.action,
        "schemes": list(map(tables.plan_record, parts)),
        "unprotected": [address for addresses in unprotected.values() for address in addresses],
        "cost": {name: total([part.costs.get(name, 0) for part in parts]) for name in COSTS},
        "steps": list(map(_as_step, to_run)),
        "findings": findings,
    }
    return Plan(
        title + (f" (continuing run {run})" if run else ""),
        list(dict.fromkeys(name for plan in plans for name in plan.namespaces)),
        blocks if parts else tables.unprotected_blocks(unprotected),
        [*_cautions(found, parts), *found.doubts],
        list(_refusals(request, parts, is_resumed=bool(run))),
        data,
        name_to_type=region,
    )


def _steps_left(part: Part) -> list[dict[str, Any]]:
    steps = part.change.plan.data["steps"] if part.change else []
    return [step for step in steps if not step["done"]]


def _as_step(part: Part) -> dict[str, object]:
    summary = part.change.plan.title if part.change else ""
    is_final = any(step["irreversible"] for step in _steps_left(part))
    return {"name": part.name, "summary": summary, "irreversible": is_final, "done": False}


def _steps(parts: Sequence[Part]) -> Facts:
    items: list[tuple[str, Cell]] = []
    for part in parts:
        names = ", ".join(step["name"] + "*" * step["irreversible"] for step in _steps_left(part))
        first = ", ".join(dict.fromkeys(other.name for other in part.after))
        items.append((part.name, f"After {first}: {names}" if first else names))
    if any(_as_step(part)["irreversible"] for part in parts):
        items.append(("*", Toned("CANNOT BE UNDONE.", Tone.WARNING)))
    if parts:
        items.append(
            ("", Toned(f"For one in full: {parts[0].request.line()} --dry-run", Tone.MUTED))
        )
    return Facts(items, "Steps")


def _is_grave(warning: str) -> bool:
    """A scheme's plan begins its gravest warnings in capitals."""
    return warning[:5].isupper() and warning[:5].isalpha()


def _warnings(parts: Sequence[Part]) -> Facts:
    """A warning that several schemes share is given once."""
    names: dict[str, list[str]] = {}
    for part in parts:
        for warning in part.change.plan.warnings if part.change else ():
            if not _is_grave(warning):
                names.setdefault(warning, []).append(part.name)
    return Facts(
        [
            (f"{len(of)} schemes" if of[1:] else of[0], Toned(warning, Tone.WARNING))
            for warning, of in names.items()
        ],
        "Warnings",
    )


def _cautions(found: Survey, parts: Sequence[Part]) -> Iterator[str]:
    known = {*found.scheme_names, *(part.name for part in parts)}
    for part in parts:
        if part.reason:
            yield f"{part.name} is LEFT OUT. {part.reason}"
        elif part.change:
            yield from (f"{part.name}: {w}" for w in part.change.plan.warnings if _is_grave(w))
    for name, config in found.context.settings.schemes.items():
        for stranger in (each for each in (name, *config.after) if each not in known):
            yield f"schemes.{name} in the config: there is no scheme {stranger}."


def _refusals(
    request: RegionRequest, parts: Sequence[Part], *, is_resumed: bool
) -> Iterator[Refusal]:
    """Each flag is asked for once, for all the schemes that need it."""
    to_run, region = [part for part in parts if part.will_run], request.region
    if not parts and not is_resumed:
        is_leaving = request.action is FailoverAction.FAILOVER
        what = (
            f"serves from {region}" if is_leaving else f"is known to have failed over from {region}"
        )
        narrowed = " that --only and --except leave" if request.only or request.excepted else ""
        yield Refusal(f"No scheme{narrowed} {what}, so there is nothing to move.")
    elif not to_run and any(part.reason for part in parts):
        yield Refusal("No scheme can move now.")
    by_ways: dict[tuple[WayOut, ...], dict[str, Refusal]] = {}
    for part in to_run:
        for refusal in part.refusals:
            by_ways.setdefault(refusal.ways_out, {}).setdefault(part.name, refusal)
    for ways, refusals in by_ways.items():
        first, *others = refusals
        also = f" It is the same for {some_of(others)}." if others else ""
        flags = " or ".join(map(_as_typed, ways))
        if ways[0].flag == "--force":
            flags = "--force --accept-data-loss"
        advice = f"Give {flags}, or leave a scheme out with --except NAME."
        yield Refusal(f"{first}: {refusals[first].cause}{also}", *ways, advice=advice)


def _as_typed(way: WayOut) -> str:
    return f"{way.flag} {'|'.join(way.choices) or way.metavar}".strip()
