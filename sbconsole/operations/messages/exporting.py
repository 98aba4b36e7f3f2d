"""Copying messages into an archive, from an entity or the journal. Nothing is locked or removed."""

from contextlib import aclosing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sbconsole.model.address import MessageSource
from sbconsole.model.errors import ConsoleError, ServiceError, StoreUnusable
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.report.plans import Progress
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import ArchiveLost, ArchiveWriter, unused
from sbconsole.operations.messages.failures import where_to_look
from sbconsole.operations.messages.peek import select, shortfall
from sbconsole.operations.transfer.requests import source_of
from sbconsole.store.journal import Journal
from sbconsole.store.ledger import Ledger


class Exported(NamedTuple):
    """How many messages were written, and why there may have been more."""

    messages: int
    notes: list[str]
    is_complete: bool


async def append_to_archive(
    context: Context, source: MessageSource, selection: Selection, writer: ArchiveWriter
) -> int:
    """Returns how many. Any failure is raised."""
    count = 0
    async with aclosing(select(context, source, selection)) as pages:
        async for page in pages:
            if page:
                writer.write(source, page)
                count += len(page)
    return count


async def export_entity(
    context: Context, source: MessageSource, entity: Entity | None, selection: Selection, file: Path
) -> Exported:
    """A failure after the first message keeps the file, and is told in the notes."""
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
    return Exported(count, notes, is_complete=not (missing or tally.is_inconclusive))


def export_run(journal: Journal, run: str, file: Path) -> Exported:
    ledgers = Ledger.all_of(journal, journal.entry(run).run).values()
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
    return Exported(count, [], is_complete=True)
