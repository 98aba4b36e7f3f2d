"""The rescue in several passes, by which Geo-DR and groups both take messages off an entity.

- A consumer that lingers may hold some messages or sessions, so one pass may not get them all.
- Each pass is a transfer under a name of its own. A rerun repeats the same names, which finishes
  an interrupted pass and counts the finished ones again without moving anything twice.
- Copies keep their ids, unless the target's duplicate detection could drop them.
- Every original is archived before it is removed.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import ConsoleError, ServiceError, StoreUnusable
from sbconsole.model.messages.copies import ORIGINAL_ID
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.text import count_of
from sbconsole.operations.entities.archiving import archive_name
from sbconsole.operations.failover import fences
from sbconsole.operations.failover.step_context import StepContext
from sbconsole.operations.transfer import Purge, Rescue, TransferResult, transfer_within
from sbconsole.operations.transfer.earlier_copies import EarlierCopies
from sbconsole.operations.transfer.missing import COPIED_AND_DEAD, PERHAPS_COPIED_AND_DEAD
from sbconsole.store.ledger import Ledger, MessageStage

PASSES = 3
BETWEEN_PASSES = 0.5
EXPIRY_MARGIN = timedelta(seconds=60)
"""A message that expires this soon is archived before the first receive, which may drop it."""


class Interrupted(ConsoleError):
    """A transfer still holds messages, so only the same run can finish it without repeats."""


class Pending(NamedTuple):
    """How many messages are still to be taken, and the selection that takes them."""

    messages: int
    selection: Selection = Selection()


class CopiedDeadLetters(NamedTuple):
    """Originals that a lost lock dead-lettered while they were being moved."""

    surely: SequenceNumbers
    perhaps: SequenceNumbers
    """Their copies were not acknowledged."""


def copied_dead_letters(step: StepContext, address: Address) -> CopiedDeadLetters:
    """Sending these again would deliver them twice. A dead letter keeps its sequence number."""
    stored = step.recall(f"copied dead letters {address}", tuple[list[int], list[int]])
    return CopiedDeadLetters(*map(SequenceNumbers.of, stored or ([], [])))


async def find_copied_dead_letters(step: StepContext, address: Address) -> None:
    """Adds those of earlier runs to `copied_dead_letters`, if they have not been purged since."""
    earlier = EarlierCopies(step.context, MessageSource(address, SubQueue.DEAD_LETTER))
    with suppress(ServiceError):  # It must not stop a failover, and a replay's plan warns too.
        found = await earlier.still_in_source()
        others = {number for number, copy in found.items() if copy.run != step.run.id}
        surely = {number for number in others if found[number].is_sure}
        _remember_dead_letters(step, address, surely, others - surely)


def _remember_dead_letters(
    step: StepContext, address: Address, surely: Iterable[int], perhaps: Iterable[int]
) -> None:
    known = copied_dead_letters(step, address)
    found = [sorted({*known.surely, *surely}), sorted({*known.perhaps, *perhaps})]
    if any(found):
        step.remember(f"copied dead letters {address}", found)


def rescue_request(source: MessageSource, target: Address, *, fans_out: bool) -> Rescue:
    return Rescue(
        source,
        target,
        journal_bodies=False,
        allow_fan_out=fans_out,
        allow_redelivery=True,
    )


def new_ids_warning(target: Address) -> str:
    return (
        f"{target} detects duplicates, so a copy that it could drop gets a new id. Consumers that "
        f"deduplicate by id will not recognise it; the old id is in {ORIGINAL_ID}."
    )


@dataclass
class Passes:
    """Runs one request several times over, and keeps the result of each pass by its name."""

    step: StepContext
    request: Rescue | Purge
    archive: Path
    results: dict[str, TransferResult] = field(default_factory=dict)
    left: int | None = None
    """How many messages the last peek found still to be taken."""
    why_left: str = ""
    not_removed: dict[str, int] = field(default_factory=dict)
    """By pass, the copies that are stored although their originals were not removed."""

    @property
    def taken(self) -> int:
        return sum(result.moved for result in self.results.values())

    @property
    def changed_ids(self) -> int:
        return sum(result.changed_ids for result in self.results.values())

    async def repeat(
        self, label: str, peek: Callable[[], Awaitable[Pending]], *, lifts_fence: bool = False
    ) -> None:
        """With `lifts_fence`, the first pass also reaches the messages that a fence hides."""
        step, source = self.step, self.request.source
        for number in range(1, PASSES + 2):
            name, is_lifted = f"{source}, {label} {number}", lifts_fence and number == 1
            async with (
                fences.lifted_for_peeks(step, source.address) if is_lifted else nullcontext()
            ):
                pending = await step.persist(str(source), peek)
                self.left = pending.messages
                if number > PASSES or not (pending.messages or name in ledgers(step)):
                    return
                await step.run.sleep(BETWEEN_PASSES * (number > 1))
                await self.once(name, pending)

    async def once(self, name: str, pending: Pending) -> None:
        step, count = self.step, count_of(pending.messages, "message")
        request = structs.replace(self.request, selection=pending.selection, archive=self.archive)
        if isinstance(request, Purge):
            step.note(f"Archiving and removing {count} of {request.source}")
        else:
            step.note(f"Moving {count} from {request.source} to {request.target}")
        step.require_journal()
        result = self.results[name] = await transfer_within(step.context, step.run, name, request)
        if isinstance(request, Rescue):
            surely = [number for number, why in result.left if why == COPIED_AND_DEAD]
            perhaps = [number for number, why in result.left if why == PERHAPS_COPIED_AND_DEAD]
            _remember_dead_letters(step, request.source.address, surely, perhaps)
            ledger = ledgers(step).get(name)
            copied = ledger.counts()[MessageStage.SENT] if ledger else 0
            self.not_removed[name] = copied + len(surely)
        self.left = len(result.left)
        step.check_stop()
        if result.unfinished:
            raise Interrupted(f"The work on {request.source} broke off. {result.stop_reason or ''}")
        self.why_left = f"The first: {result.left[0].reason}." if result.left else ""


def report_move(step: StepContext, key: str, repeats: int, record: dict[str, Any]) -> None:
    """Puts `record` among the result's `moves`, in place of one with the same value of `key`.

    `possible_duplicates` is a list for Geo-DR and a count for groups, so both also get this count.
    """
    others = [move for move in step.state.results.get("moves", []) if move[key] != record[key]]
    step.report("moves", [*others, record | {"possible_duplicate_count": repeats}])


def ledgers(step: StepContext) -> dict[str, Ledger]:
    with suppress(StoreUnusable):
        return Ledger.all_of(step.context.journal, step.run.id)
    return {}


def archive_folder(step: StepContext, namespace: str) -> Path:
    return step.context.state_dir.absolute() / "archives" / step.run.id / namespace


def archive_file(step: StepContext, address: Address, part: str) -> Path:
    return archive_folder(step, address.namespace) / archive_name(address, part)
