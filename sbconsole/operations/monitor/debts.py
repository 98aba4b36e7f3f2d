"""Compares what failovers left undone with the fleet, and drops what has been done since.

A debt stands until something shows otherwise: a reading from after its run, or its command's run.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import StoreUnusable
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.pairs import Pair
from sbconsole.model.fleet.readings import Reading
from sbconsole.operations.failover.record import Debt, FailoverRecord, RecordReader
from sbconsole.operations.failover.state import OwedKind
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.store.history import History
from sbconsole.store.journal import Journal

_SETTLED = "", "settled debts"  # its source and subject in the history


class StillOwed(msgspec.Struct, frozen=True):
    """Something that is owed now, and the run that left it."""

    kind: str
    """An `OwedKind`, `failback` or `undo-isolate`."""
    address: str
    what: str
    """A few words that can follow "To", with today's count."""
    command: str
    run: str | None
    since: datetime | None
    """`None`, as `run` is, for the failback of a failover that this journal does not know."""
    confirmed: bool
    """Whether it was seen to be undone just now. If not, only the journal says so."""
    messages: int | None = None
    first: str | None = None
    """A command that must be given before `command`."""


class RecordKeeper:
    """Remembers the debts that were seen settled, as later messages would bring them back."""

    def __init__(self, journal: Journal, history: History) -> None:
        self._reader, self._history = RecordReader(journal), history

    def read(self, snapshot: FleetSnapshot) -> FailoverRecord:
        try:
            record = self._reader.read()
        except StoreUnusable as error:
            return replace(snapshot.record, failure=str(error))
        if not record.debts:
            return record
        settled: set[str] = set()
        with suppress(StoreUnusable, msgspec.DecodeError):
            settled = self._history.recall(*_SETTLED, set[str]) or settled
            debts = (debt for debt in record.debts if debt.id not in settled)
            if new := {debt.id for debt in debts if _is_settled_for_good(snapshot, record, debt)}:
                settled = (settled | new) & {debt.id for debt in record.debts}
                self._history.keep(*_SETTLED, settled)
        return replace(record, debts=tuple(d for d in record.debts if d.id not in settled))


def _is_settled_for_good(snapshot: FleetSnapshot, record: FailoverRecord, debt: Debt) -> bool:
    """A side that was left unfenced may fill again, and a file may be put back."""
    is_open = any((s.name, s.source) == (debt.name, debt.side) and s.again for s in record.switches)
    is_unfinished = any(d.run == debt.run and d.owed.kind is OwedKind.RESUME for d in record.debts)
    if is_open or is_unfinished or debt.owed.kind is OwedKind.SEND:
        return False
    return is_settled(snapshot, debt)


def reading_after(snapshot: FleetSnapshot, address: str, at: datetime | None) -> Reading | None:
    """That of the address's namespace, if its entities were read after that time."""
    reading = snapshot.readings.get(address.partition("/")[0])
    return reading if reading and reading.read_at and at and reading.read_at > at else None


def is_read_live(snapshot: FleetSnapshot, address: str, at: datetime | None) -> bool:
    reading = reading_after(snapshot, address, at)
    return reading is not None and reading.poll.ok


def pair_after(snapshot: FleetSnapshot, name: str, at: datetime | None) -> Pair | None:
    return next((p for p in snapshot.pairs if p.name == name and at and p.read_at > at), None)


def is_settled(snapshot: FleetSnapshot, debt: Debt) -> bool:
    address = debt.owed.address
    reading = reading_after(snapshot, address, debt.at)
    match debt.owed.kind:
        case OwedKind.SEND:
            return bool(debt.paid_at) or _is_gone(Path(debt.words[-1]))
        case OwedKind.PROTECT:
            pair = pair_after(snapshot, debt.name, debt.at)
            return pair is not None and pair.protected
        case OwedKind.UNFENCE if reading:
            entity = reading.entities.get(address)
            return entity.definition.accepts_sends if entity else not reading.is_partial
        case OwedKind.RESCUE | OwedKind.DROP | OwedKind.CATCH_UP:
            return _have_left(snapshot, debt)
    return False


def _is_gone(file: Path) -> bool:
    """Only if its folder is there: a state folder that was moved has given nothing up."""
    with suppress(OSError):
        return file.parent.is_dir() and not file.exists()
    return False


def _have_left(snapshot: FleetSnapshot, debt: Debt) -> bool:
    address, left = debt.owed.address, messages_left(snapshot, debt)
    pair = pair_after(snapshot, debt.name, debt.at)
    if left == 0 or (pair and pair.secondary == address):  # Only an empty namespace can be paired.
        return True
    if debt.paid_at and (debt.is_selective or not reading_after(snapshot, address, debt.paid_at)):
        return True
    # Where traffic goes on, the count never reaches zero. The age of the first message tells.
    reading = reading_after(snapshot, address, debt.at)
    head = reading.heads.get(address) if reading else None
    is_about_head = head is not None and debt.words[0] in ("lag", "move")
    return bool(head and is_about_head and head.enqueued_at and head.enqueued_at > debt.at)


def messages_left(snapshot: FleetSnapshot, debt: Debt) -> int | None:
    """How many are now where the debt's messages were. `None` if that is not known."""
    source = MessageSource.from_text(debt.owed.address)
    address, verb = source.address, debt.words[0]
    reading = reading_after(snapshot, address, debt.at)
    if reading is None or (reading.is_partial and address not in reading.entities):
        return None
    entities = _within(reading, address)
    if any(entity.is_limited for entity in entities):
        return None
    if source.is_dead_letters:
        return sum(entity.depth(source.sub_queue) or 0 for entity in entities)
    held, dead = sum(e.held for e in entities), sum(e.dead for e in entities)
    if not address.path:  # `move` takes what waits in queues, and `reprotect` the rest.
        queued = sum(e.held - e.dead for e in entities if e.kind is Kind.QUEUE)
        return queued if verb == "move" else held - queued
    if verb == "replay":
        return dead
    if verb == "show":
        return dead + sum(entity.scheduled or 0 for entity in entities)
    was_never_counted = verb == "failover" and debt.owed.messages is None
    return held if was_never_counted else held - dead


def _within(reading: Reading, address: Address) -> list[Entity]:
    if not address.path:
        return list(reading.entities.values())
    own = reading.entities.get(address)
    return [own, *reading.topics.get(address, ())] if own else []
