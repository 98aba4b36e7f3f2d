"""The one way to change anything: plan, confirm, recheck, execute, verify, all in the journal."""

import asyncio
import getpass
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sbconsole.model.encoding import to_json
from sbconsole.model.errors import ConsoleError, Exit, Refusal, Refused, StoreUnusable
from sbconsole.model.report.blocks import Report
from sbconsole.model.report.plans import Outcome, Plan
from sbconsole.model.text import without_secrets
from sbconsole.operations.context import Context
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind


@dataclass(frozen=True)
class Change:
    """What a changing command returns: its plan, and how to carry that out."""

    plan: Plan
    execute: Callable[[Run], Awaitable[Report]]
    """Makes the change and verifies it. The report's exit code becomes the run's outcome."""
    recheck: Callable[[], Awaitable[None]] | None = None
    """Called once the plan is confirmed. Raises `Refused` if the plan no longer holds."""
    kind: RunKind = RunKind.OTHER
    state: object = None
    """Journalled as JSON, for whatever resumes or undoes the run."""
    claims: Sequence[str] = ()
    """What no other run may work on until this one is closed."""
    resumes: str | None = None
    """The open run that this continues."""
    part: str | None = None
    """The id that a new run takes, if it is a part of another."""
    essential: bool = False
    """Goes ahead even if the journal cannot be written, as a failover must."""
    rehearse: Callable[[], Awaitable[Report]] | None = None
    """Gives details that only a dry run shows, because they are private or long."""
    redact: Callable[[str], str] = str
    """Takes private details out of the JSON's warnings and refusals."""
    clean_up: Callable[[], None] = lambda: None
    """Deletes what planning stored. It is not called while an open run still needs that."""
    unjournalled: Sequence[str] = ()
    """Keys of the result that hold users' data, which the journal has no reason to keep."""


@dataclass(frozen=True, kw_only=True)
class Unexecuted(Report):
    """The report of a dry run or a refusal. Its plan holds each refusal's ways out."""

    plan: Plan


async def carry_out(
    context: Context, change: Change, line: str, *, dry_run: bool = False, yes: bool = False
) -> Report:
    begun = None
    try:
        begun = await _confirm_and_begin(context, change, line, dry_run, yes)
    finally:
        if not (isinstance(begun, Run) or change.resumes):
            change.clean_up()
    if not isinstance(begun, Run):
        return begun
    report = await _execute(context, change, begun)
    if not begun.stays_open:
        change.clean_up()
    return report


async def _confirm_and_begin(
    context: Context, change: Change, line: str, dry_run: bool, yes: bool
) -> Run | Report:
    plan = replace(change.plan, refusals=[*own_refusals(context, change), *change.plan.refusals])
    if dry_run and change.rehearse:
        shown = await change.rehearse()
        plan = replace(plan, blocks=[*plan.blocks, *shown.blocks], data={**plan.data, **shown.data})
    if plan.refusals or dry_run:
        return _unexecuted(plan, change)
    try:
        if yes:
            context.operator.announce(plan)
        elif not await context.operator.confirm(plan, _name_to_type(context, plan)):
            raise Refused("The plan was not confirmed.")
        if change.recheck:
            await change.recheck()
        return _begin(context, change, without_secrets(line))
    except Refused as error:
        return _unexecuted(replace(plan, refusals=[error.refusal]), change)


def own_refusals(context: Context, change: Change) -> list[Refusal]:
    refusals = [Refusal("This session is read-only (--read-only).")] if context.read_only else []
    for name in change.plan.namespaces:
        if context.settings.namespaces[name].read_only:
            refusals.append(Refusal(f"{name} is read-only (namespaces.{name}.read_only)."))
    with suppress(StoreUnusable):  # beginning the run will say so, if it matters
        if conflict := context.journal.conflict(change.claims, change.resumes):
            refusals.append(Refusal(conflict))
    return refusals


def _name_to_type(context: Context, plan: Plan) -> str | None:
    production = [n for n in plan.namespaces if context.settings.namespaces[n].is_production]
    return (plan.name_to_type or production[0]) if production else None


def _unexecuted(plan: Plan, change: Change) -> Report:
    outcome = Outcome.REFUSED if plan.refusals else Outcome.PLANNED
    data = {
        "run": change.resumes,
        "outcome": outcome,
        "plan": plan.title,
        **plan.data,
        "warnings": list(map(change.redact, plan.warnings)),
        "refusals": [{"reason": change.redact(r.reason), "flag": r.flag} for r in plan.refusals],
    }
    notes = [f"Refused: {refusal.reason}" for refusal in plan.refusals]
    blocks = replace(plan, refusals=()).as_blocks()
    return Unexecuted(data, blocks, notes=notes, exit=outcome.exit, plan=plan)


def _begin(context: Context, change: Change, line: str) -> Run:
    run_id = change.resumes or change.part or context.journal.new_run_id()
    run = Run(run_id, context.journal, context.operator.progress, essential=change.essential)
    identity = context.azure.identity
    operator = f"{getpass.getuser()} as {identity}" if identity else getpass.getuser()
    with run.journalling():
        if change.resumes:
            context.journal.reopen(run_id)
            context.journal.note(run_id, f"Resumed by {operator}: {line}")
        else:
            state = to_json(change.state)
            context.journal.begin(run_id, change.kind, line, operator, state, change.claims)
        context.journal.note(run_id, f"Confirmed: {change.plan.title}")
    return run


async def _execute(context: Context, change: Change, run: Run) -> Report:
    context.operator.started(run)
    syncing = asyncio.create_task(run.sync_with_journal())
    try:
        report = await change.execute(run)
    except ConsoleError as error:
        code = Exit.UNKNOWN if error.exit is Exit.UNKNOWN else Exit.FAILED
        report = Report(notes=[str(error)], exit=code)
        run.stays_open = change.kind.is_resumable
    except BaseException:
        with suppress(StoreUnusable):
            context.journal.end(run.id, "interrupted", None, closed=not change.kind.is_resumable)
        raise
    finally:
        syncing.cancel()
        await asyncio.wait([syncing])
        context.monitor.refresh_soon(change.plan.namespaces)
    return _recorded(context, change, run, report)


def _recorded(context: Context, change: Change, run: Run, report: Report) -> Report:
    outcome, notes = Outcome.of(report.exit), list(report.notes)
    data = {"run": run.id, "outcome": outcome, "plan": change.plan.title, **change.plan.data}
    data |= {"warnings": list(map(change.redact, change.plan.warnings)), **report.data}
    try:
        for note in notes:
            context.journal.note(run.id, note)
    except StoreUnusable as error:
        run.journal_failure = str(error)
    try:
        kept = {key: value for key, value in data.items() if key not in change.unjournalled}
        context.journal.end(run.id, outcome, to_json(kept), closed=not run.stays_open)
    except StoreUnusable as error:
        run.journal_failure = str(error)
    if run.journal_failure:
        notes.append(f"The journal is incomplete: {run.journal_failure}")
    if run.stays_open:
        data["resume"] = f"journal resume {run.id}"
        notes.append(f"To go on: {data['resume']}")
    return replace(report, data=data, notes=notes)
