"""`entity delete`: saves an entity's definition and messages, and only then deletes it.

Senders may still be at work. So a queue or topic is peeked, fenced, and read again for what came
in between, and it is deleted only if no count is above what the archive holds. If it is not
deleted, the fence is lifted.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sbconsole.amqp.message import Message, MessageState
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import ConsoleError, NotFound
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.report.blocks import Lines, Report, Tone, Toned
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.context import Context
from sbconsole.operations.entities import archiving
from sbconsole.operations.entities.backup import describe, read_family
from sbconsole.operations.entities.read_back import read_description, request_and_read_back
from sbconsole.operations.entities.status import FENCED, set_status
from sbconsole.operations.failover.geodr import inventory
from sbconsole.operations.runs import Run

_PASSES = 3


@dataclass(frozen=True)
class DeleteRequest:
    """What is to be deleted, and where it is saved first."""

    entity: Entity
    folder: Path
    keeps_messages: bool
    accept_data_loss: bool
    is_forwarded_to: bool

    @property
    def definitions(self) -> Path:
        return self.folder / "definitions.json"

    @property
    def undo(self) -> str:
        return command_line("entity", "restore", self.entity.address.namespace, self.definitions)

    @property
    def fences(self) -> list[str]:
        """The statuses that stop new messages, in the order that they are set.

        A subscription needs none, since it is not meant to get messages that are sent from now on.
        """
        entity = self.entity
        if not self.keeps_messages or entity.kind is Kind.SUBSCRIPTION or entity.keys_hidden:
            return []
        status = entity.definition.status
        # A forward may get past SendDisabled.
        return [FENCED.get(status, status), *["Disabled"] * self.is_forwarded_to]


class Deletion:
    """One run of `entity delete`."""

    def __init__(self, context: Context, request: DeleteRequest, run: Run) -> None:
        self._context, self._request, self._run = context, request, run
        self._address = request.entity.address
        self._statuses = [request.entity.definition.status]
        """The status that it had, and then each that this run has asked for."""
        self._archived: dict[MessageSource, int] = {}

    async def execute(self) -> Report:
        request, address = self._request, self._address
        try:
            doubts = await self._save()
            if doubts and not request.accept_data_loss:
                raise ConsoleError(
                    f"{address} was not deleted. {' '.join(doubts[:3])} Stop its clients and try "
                    "again, or give --accept-data-loss."
                )
            self._check_stop()
            self._run.note(f"Deleting {address}. To undo: {request.undo}")
            await request_and_read_back(
                self._context, address.namespace, self._delete, self._still_there
            )
        except BaseException as error:
            if (warning := await self._lift_after_failure()) and isinstance(error, ConsoleError):
                raise type(error)(f"{error} {warning}") from None
            raise
        return self._report(doubts)

    async def _save(self) -> list[str]:
        """Returns why the entity may hold more than was saved."""
        context, request, address = self._context, self._request, self._address
        self._run.note(f"Saving {address} in {request.folder}")
        doubts: list[str] = []
        for _ in range(_PASSES):
            await self._lift()  # Only a peek shows scheduled messages, and a fence may refuse it.
            family = await read_family(context, address)
            saved = {e.address: (await describe(context, e)).without_keys() for e in family}
            archiving.archive_definitions(context, request.definitions, address.namespace, saved)
            if not request.keeps_messages or not (doubts := await self._archive(family)):
                break
        return doubts

    async def _archive(self, before: Sequence[Entity]) -> list[str]:
        seen, fences = _Seen(), self._request.fences
        for entity in before:
            for source in inventory.sources_of(entity):
                await self._read(entity, source, seen)
        for status in fences[:1]:
            await self._set_status(status)
        for entity in await read_family(self._context, self._address):
            for source in inventory.sources_of(entity) if entity.kind is not Kind.TOPIC else ():
                if not source.is_dead_letters or seen.missed(entity, source):
                    await self._read(entity, source, seen)
        for status in fences[1:]:
            await self._set_status(status)
        after = await read_family(self._context, self._address)
        # A subscription goes on filling, so it need only not have lacked anything at the start.
        if self._address.subscription and not list(seen.doubts(before)):
            return []
        known = {entity.address for entity in before}
        new = [f"{e.address} was created meanwhile." for e in after if e.address not in known]
        return [*new, *seen.doubts(after)]

    async def _read(self, entity: Entity, source: MessageSource, seen: "_Seen") -> None:
        def on_page(count: int) -> None:
            self._check_stop()
            self._run.progress(f"Archived {count:,} of {source}", count)

        if why := inventory.obstacle(entity, source):
            seen.obstacles[source] = why
            return
        try:
            self._archived[source] = await archiving.archive_messages(
                self._context, source, self._file(source), partial(seen.add, source), on_page
            )
        except inventory.CANNOT_PEEK as error:
            seen.obstacles[source] = str(error)

    def _file(self, source: MessageSource) -> Path:
        return self._request.folder / archiving.archive_name(source.address, source.sub_queue)

    def _check_stop(self) -> None:
        if reason := self._run.stop_reason:
            raise ConsoleError(f"{self._address} was not deleted: the run was {reason}.")

    async def _set_status(self, status: str) -> None:
        old, address = self._statuses[-1], self._address
        if status != old:
            self._run.note(f"Changing {address} from {old} to {status}")
            self._statuses.append(status)
            kind = self._request.entity.kind
            await self._context.retry(set_status, self._context, address, kind, old, status)

    async def _lift(self) -> None:
        """It needs no journal, since a full disk is one reason for it."""
        original, *ours = self._statuses
        kind = self._request.entity.kind
        for status in ours:
            await self._context.retry(
                set_status, self._context, self._address, kind, status, original
            )
        self._statuses = [original]

    async def _lift_after_failure(self) -> str | None:
        try:
            with suppress(NotFound):
                await self._lift()
        except ConsoleError:
            return f"It may still refuse sends. If so: {command_line('unfence', self._address)}"
        return None

    async def _delete(self) -> None:
        with suppress(NotFound):
            await self._context.azure.administration(self._address.namespace).delete(self._address)

    async def _still_there(self) -> list[str]:
        try:
            await read_description(self._context, self._address)
        except NotFound:
            return []
        return [f"{self._address} still exists"]

    def _report(self, doubts: Sequence[str]) -> Report:
        request = self._request
        archives = [
            {
                "source": str(source),
                "file": self._file(source),
                "messages": count,
                "send": command_line("send", source.address, self._file(source)),
            }
            for source, count in self._archived.items()
            if count
        ]
        total = sum(self._archived.values())
        saved = f"its definition and {count_of(total, 'message')}" if total else "its definition"
        lines: list[Toned | str] = [
            Toned(
                f"Deleted {request.entity.kind} {self._address}, after saving {saved}.", Tone.GOOD
            ),
            f"To undo: {request.undo}",
        ]
        if any(count and source.address.subscription for source, count in self._archived.items()):
            isolating = command_line("isolate", self._address.send_target)
            lines.append(f"Then, so that each message reaches only its subscription: {isolating}")
        for source, count in self._archived.items():
            if count:
                what = count_of(count, "dead letter" if source.is_dead_letters else "message")
                send = command_line("send", source.address, self._file(source))
                lines.append(f"Then, to deliver its {what}: {send}")
        data = {"archived": total, "archives": archives, "definitions": request.definitions}
        notes = [f"Deleted unseen (--accept-data-loss): {doubt}" for doubt in doubts]
        return Report({**data, "undo": request.undo}, [Lines(lines)], notes=notes)


class _Seen:
    """The messages that one pass has archived, to compare with Azure's counts."""

    def __init__(self) -> None:
        self._numbers: defaultdict[MessageSource, set[int]] = defaultdict(set)
        self._scheduled: defaultdict[Address, set[int]] = defaultdict(set)
        self.obstacles: dict[MessageSource, str] = {}

    def add(self, source: MessageSource, message: Message) -> bool:
        self._numbers[source].add(message.sequence_number)
        if message.state is MessageState.SCHEDULED and not source.is_dead_letters:
            self._scheduled[source.address].add(message.sequence_number)
        return True

    def missed(self, entity: Entity, source: MessageSource) -> int:
        """At least this many. Scheduled ones are counted apart, as no consumer takes those."""
        missed = inventory.count_in(entity, source) - len(self._numbers[source])
        if not source.is_dead_letters:
            missed = max(missed, (entity.scheduled or 0) - len(self._scheduled[entity.address]))
        return max(missed, 0)

    def doubts(self, family: Sequence[Entity]) -> Iterator[str]:
        for entity in family:
            if entity.is_limited:
                yield inventory.limited(entity)
            for source in inventory.sources_of(entity):
                if missed := self.missed(entity, source):
                    said = f"{count_of(missed, 'message')} of {source} could not be archived."
                    yield f"{said} {self.obstacles.get(source, '')}".strip()
