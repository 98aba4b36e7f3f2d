"""A restore as a resumable run: it takes the steps, reads back, and reports what differs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import (
    Conflict,
    Exit,
    NotFound,
    Refused,
    Rejected,
    ServiceError,
    Unreachable,
)
from sbconsole.model.report.blocks import Block, Lines, Report, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import count_of
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities.backup import Backup, read_backup
from sbconsole.operations.entities.differences import Difference
from sbconsole.operations.entities.restore import (
    Restoration,
    RestoreAction,
    RestoreStep,
    compare,
    take,
)
from sbconsole.operations.messages.archives import file_digest
from sbconsole.operations.runs import Run
from sbconsole.store.journal import JournalEntry, RunKind

VERSION = 1

_MOST_LINES = 200
_LISTING_LAG = 2.0
_UNTIL = "until the restore is finished."


class RestoreState(Struct, frozen=True):
    """What the journal keeps of a restore. It only names the file, since that may hold keys."""

    version: int
    namespace: str
    file: str
    digest: str
    incomplete: tuple[Address, ...] = ()
    """The entities that this run creates with their status or a forward held back."""


async def plan_restore(context: Context, namespace: str, file: Path) -> Change:
    state = RestoreState(VERSION, namespace, str(file.absolute()), file_digest(file))
    return await _change(context, state)


async def resume(context: Context, entry: JournalEntry) -> Change:
    state = from_json(context.journal.state(entry.run), RestoreState)
    if state.version != VERSION:
        raise Refused(f"Run {entry.run} was begun by a newer sbconsole. Resume it with that.")
    if file_digest(Path(state.file)) != state.digest:
        raise Refused(f"{state.file} has changed since run {entry.run} began. Put it back first.")
    return await _change(context, state)


async def _change(context: Context, earlier: RestoreState) -> Change:
    name = earlier.namespace
    backup = read_backup(context, Path(earlier.file), name)
    planned = await compare(context, name, backup.entities, earlier.incomplete)
    state = replace(earlier, incomplete=tuple(s.address for s in planned.steps if s.completes))

    async def recheck() -> None:
        current = await compare(context, name, backup.entities, earlier.incomplete)
        if current.steps != planned.steps:
            raise Refused(f"{name} has changed since the plan was made. Run it again.")

    async def execute(run: Run) -> Report:
        run.save(state)
        return await _execute(context, state, backup, planned, run)

    changes = count_of(len(planned.steps), "change") if planned.steps else "nothing to create"
    records = [
        {"action": step.action, "address": step.address, "kind": step.kind, "rule": step.rule}
        for step in planned.steps
    ]
    plan = Plan(
        f"Restore {Path(state.file).name} into {name}: {changes}",
        [name],
        [*_step_blocks(planned.steps), *_difference_blocks(planned.differences)],
        list(dict.fromkeys([*backup.warnings, *planned.warnings])),
        data={"changes": records, "differences": planned.differences},
    )
    claims = [f"the entities of {name}"]
    return Change(plan, execute, recheck, RunKind.ENTITY_RESTORE, state, claims)


async def _execute(
    context: Context, state: RestoreState, backup: Backup, planned: Restoration, run: Run
) -> Report:
    applied, notes, code = await _take_steps(context, planned.steps, run)
    read_back = partial(compare, context, state.namespace, backup.entities, state.incomplete)
    try:
        left = await read_back() if planned.steps else planned
        if left.steps and not notes:  # Azure's listings may lag for a moment.
            await run.sleep(_LISTING_LAG)
            left = await read_back()
    except ServiceError as error:
        run.stays_open = True
        notes = [f"{topic} may refuse sends {_UNTIL}" for topic in _to_open(planned)] + notes
        notes.append(f"Nothing could be read back. {error}")
        return Report({"applied": applied}, notes=notes, exit=Exit.UNKNOWN)
    data = {"applied": applied, "differences": left.differences}
    blocks = _difference_blocks(left.differences)
    if left.steps:
        run.stays_open = True
        missing = {step.address for step in left.steps if step.action is RestoreAction.CREATE}
        closed = [f"{t} refuses sends {_UNTIL}" for t in _to_open(left) if t not in missing]
        blocks += _step_blocks(left.steps, "Not done")
        return Report(data, blocks, notes=[*closed, *notes], exit=code or Exit.FAILED)
    made = f"Made and read back {count_of(applied, 'change')}." if applied else "No change."
    if left.differences:
        notes.append(f"{state.namespace} still differs from the file, as listed.")
    code = Exit.FINDINGS if left.differences else Exit.DONE
    return Report(data, [*blocks, Lines([Toned(made, Tone.GOOD)])], notes=notes, exit=code)


def _to_open(restoration: Restoration) -> list[Address]:
    return [step.address for step in restoration.steps if step.action is RestoreAction.OPEN]


async def _take_steps(
    context: Context, steps: Sequence[RestoreStep], run: Run
) -> tuple[int, list[str], Exit]:
    """Returns how many were taken, and any errors. An entity that Azure refuses stops no other."""
    applied, notes = 0, list[str]()
    failed: set[Address] = set()
    lacking: set[Address] = set()
    for step in steps:
        if run.stop_reason:
            return applied, [*notes, f"The restore was {run.stop_reason}."], Exit.PARTIAL
        if failed & {step.address, step.address.send_target} or step.address in lacking:
            continue
        run.note(str(step))
        try:
            await take(context, step)
            applied += 1
        except (Rejected, Conflict, NotFound) as error:
            notes.append(str(error))
            failed.add(step.address)
            lacking.add(step.address.send_target)
        except ServiceError as error:
            code = Exit.UNKNOWN if isinstance(error, Unreachable) else Exit.FAILED
            return applied, [*notes, str(error)], code
    return applied, notes, Exit.FAILED if notes else Exit.DONE


def _step_blocks(steps: Sequence[RestoreStep], title: str = "") -> list[Block]:
    lines = [str(step) for step in steps[:_MOST_LINES]]
    if len(steps) > _MOST_LINES:
        lines.append(f"There are {len(steps) - _MOST_LINES:,} more, which -o json lists.")
    return [Lines(lines, title)] if lines else []


def _difference_blocks(found: Sequence[Difference]) -> list[Block]:
    lines = [
        f"{d.address}: {d.setting} is {d.found or 'absent'}; the file has {d.wanted or 'none'}"
        for d in found
    ]
    return [Lines(lines, "Different, and left as it is")] if lines else []
