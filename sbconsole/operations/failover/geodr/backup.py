"""What a run keeps of a namespace before emptying it: archives of messages, and definitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import StoreUnusable
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.entities.archiving import archive_definitions, archive_messages, archived
from sbconsole.operations.entities.backup import SavedEntity, describe
from sbconsole.operations.failover.kept_files import report_archive
from sbconsole.operations.failover.passes import (
    archive_file,
    archive_folder,
    copied_dead_letters,
    find_copied_dead_letters,
)
from sbconsole.operations.failover.state import Owed, OwedKind
from sbconsole.operations.failover.step_context import StepContext


@dataclass(frozen=True)
class NamespaceBackup:
    """Writes a namespace's messages and definitions to the run's folder, and reads them back."""

    step: StepContext
    namespace: str

    async def keep(self, source: MessageSource, wanted: Callable[[Message], bool]) -> None:
        """Archives the wanted messages, and reads them back."""
        step, path = self.step, archive_file(self.step, source.address, source.sub_queue)

        def on_page(seen: int) -> None:
            step.check_stop()
            step.run.progress(f"Peeked {seen:,} in {source}", seen)

        if count := await archive_messages(step.context, source, path, wanted, on_page):
            if source.is_dead_letters:
                await find_copied_dead_letters(step, source.address)
            self._report(source, path, count)

    def read_back_moved(self, address: Address, expected: int) -> None:
        """The entity is deleted next, and the archive is then the only record of its originals."""
        path = archive_file(self.step, address, "moved")
        if (found := len(archived(path))) < expected:
            raise StoreUnusable(f"{path} holds {found:,} of the {expected:,} messages that moved.")

    def _report(self, source: MessageSource, path: Path, count: int) -> None:
        step = self.step
        target = source.address.send_target.with_namespace(step.request.name)
        sending = command_line("send", target, path)
        if report_archive(step, source, path, count, sending):
            reach = " to its whole topic" if source.address.subscription else ""
            said = f"Archived, NOT delivered: {count_of(count, 'message')} of {source}."
            copied, perhaps = copied_dead_letters(step, source.address)
            if source.is_dead_letters and (
                twice := SequenceNumbers.of(sorted({*copied, *perhaps}))
            ):
                said += f" First take out these, which were or may have been moved: {twice}."
            said += f" To send{reach}: {sending}"
            step.owe(f"archive {source}", Owed(OwedKind.SEND, str(source), said, sending, count))

    async def keep_definitions(self, entities: Sequence[Entity]) -> None:
        """Adds to what an earlier try saved, since that may have deleted some of them."""
        step, namespace = self.step, self.namespace
        path = archive_folder(step, namespace) / "definitions.json"
        described = {entity.address: await self._described(entity) for entity in entities}
        archive_definitions(step.context, path, namespace, described)
        results = step.state.results
        serving = command_line("entity", "restore", step.request.name, path)
        step.report("definitions", results.get("definitions", {}) | {namespace: path})
        step.report("restore", results.get("restore", {}) | {namespace: serving})
        step.remark(
            f"definitions {namespace}",
            f"The definitions of {namespace} are saved. To create those that "
            f"{step.request.name} lacks: {serving}",
        )

    async def _described(self, entity: Entity) -> SavedEntity:
        """With the status that it had before this run fenced it."""
        reading = partial(describe, self.step.context, entity)
        found = await self.step.persist(f"the definition of {entity.address}", reading)
        fence = self.step.state.fences.get(entity.address)
        return (found.changed(Status=fence.status) if fence else found).without_keys()
