"""`export` and `journal export`: messages into an archive, with nothing removed."""

from contextlib import aclosing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import humanize

from sbconsole.commands.messages.peek import selection_from
from sbconsole.model.address import SubQueue
from sbconsole.model.errors import ConsoleError, Exit, ServiceError, StoreUnusable
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.report.blocks import Lines, Report
from sbconsole.model.report.plans import Plan, Progress
from sbconsole.model.text import count_of
from sbconsole.model.times import now, show_duration
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import ArchiveLost, ArchiveWriter, unused
from sbconsole.operations.messages.failures import where_to_look
from sbconsole.operations.messages.peek import locate_source, select, shortfall
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.requests import source_of
from sbconsole.store.journal import RunKind
from sbconsole.store.ledger import Ledger, prunable_bytes, prune_bodies


async def export_messages(
    context: Context, *, address: str, file: Path, dlq: bool, transfer_dlq: bool, **selectors: Any
) -> Report:
    selection, file = selection_from(**selectors), unused(file)
    source, entity = await locate_source(context, address, SubQueue.chosen(dlq, transfer_dlq))
    count, missing, tally = 0, None, SelectionTally(selection)
    with ArchiveWriter(file) as writer:
        try:
            async with aclosing(select(context, source, selection, tally=tally)) as pages:
                async for page in pages:
                    writer.write(source, page)
                    count += len(page)
                    context.operator.progress(Progress("", f"Exported {count:,}", count))
            if not selection.numbers and count != selection.limit:
                missing = await shortfall(context, source, entity, tally.read)
        except ArchiveLost:
            raise
        except (ServiceError, StoreUnusable) as error:
            if not count:
                file.unlink()
                raise
            missing = f"The export was cut short. {error}"
    notes = [*filter(None, [missing]), *tally.notes()]
    notes += [] if count else await where_to_look(context, source, entity, selection, tally)
    return _exported(count, file, notes, is_complete=not (missing or tally.is_inconclusive))


async def export_journalled(context: Context, *, run: str, file: Path) -> Report:
    ledgers = Ledger.all_of(context.journal, context.journal.entry(run).run).values()
    if not any(next(ledger.bodies(), None) for ledger in ledgers):
        raise ConsoleError(
            f"The journal has no bodies for run {run}: it kept none, or pruned them."
        )
    count = 0
    with ArchiveWriter(unused(file)) as writer:
        for ledger in ledgers:
            source, bodies = str(source_of(ledger)), ledger.bodies()
            while page := list(islice(bodies, 500)):
                writer.write(source, page)
                count += len(page)
    return _exported(count, file, [], is_complete=True)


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


def _exported(count: int, file: Path, notes: list[str], *, is_complete: bool) -> Report:
    return Report(
        {"exported": count, "file": file, "complete": is_complete},
        [Lines([f"Wrote {count_of(count, 'message')} to {file}."])],
        notes=notes,
        exit=Exit.DONE if is_complete else Exit.PARTIAL,
    )
