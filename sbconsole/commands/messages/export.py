"""`export` and `journal export`: messages into an archive, with nothing removed."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import humanize

from sbconsole.commands.messages.peek import selection_from
from sbconsole.model.address import SubQueue
from sbconsole.model.errors import Exit
from sbconsole.model.report.blocks import Lines, Report
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import count_of
from sbconsole.model.times import now, show_duration
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import unused
from sbconsole.operations.messages.exporting import Exported, export_entity, export_run
from sbconsole.operations.messages.peek import locate_source
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind
from sbconsole.store.ledger import prunable_bytes, prune_bodies


async def export_messages(
    context: Context, *, address: str, file: Path, dlq: bool, transfer_dlq: bool, **selectors: Any
) -> Report:
    selection, file = selection_from(**selectors), unused(file)
    source, entity = await locate_source(context, address, SubQueue.chosen(dlq, transfer_dlq))
    return _report(await export_entity(context, source, entity, selection, file), file)


async def export_journalled(context: Context, *, run: str, file: Path) -> Report:
    return _report(export_run(context.journal, run, file), file)


async def prune(context: Context, *, older_than: float | None) -> Change:
    keep = context.settings.journal.keep_bodies if older_than is None else older_than
    before = now() - timedelta(seconds=keep)
    size = prunable_bytes(context.journal, before)

    async def execute(_: Run) -> Report:
        prune_bodies(context.journal, before)
        return Report(blocks=[Lines([f"Pruned {humanize.naturalsize(size)} of bodies."])])

    title = (
        f"Prune {humanize.naturalsize(size)} of message bodies, "
        f"from runs that ended over {show_duration(keep)} ago"
    )
    return Change(Plan(title, namespaces=[], data={"bytes": size}), execute, kind=RunKind.PRUNE)


def _report(exported: Exported, file: Path) -> Report:
    count, notes, is_complete = exported
    return Report(
        {"exported": count, "file": file, "complete": is_complete},
        [Lines([f"Wrote {count_of(count, 'message')} to {file}."])],
        notes=notes,
        exit=Exit.DONE if is_complete else Exit.PARTIAL,
    )
