"""The journal's account of each message in a transfer, and its copy of their bytes."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from sbconsole.amqp.message import Message, MessageState
from sbconsole.model.errors import StoreUnusable
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.store.journal import Journal

_IN = "IN (SELECT value FROM json_each(?))"


class MessageStage(IntEnum):
    """How far a selected message has got. The journal stores these numbers."""

    LEFT = 0
    WAITING = 1
    JOURNALLED = 2  # its copy may or may not have been stored
    SENT = 3
    REMOVED = 4


_BEGUN = f"stage IN ({MessageStage.JOURNALLED:d}, {MessageStage.SENT:d})"
_UNFINISHED = f"stage BETWEEN {MessageStage.WAITING:d} AND {MessageStage.SENT:d}"


class Line(NamedTuple):
    """One selected message."""

    number: int
    stage: int = MessageStage.WAITING
    state: int = MessageState.ACTIVE
    session: str | None = None
    kept_id: int | None = None  # a hash of the id and the target, if that detects duplicates
    renamed: bool = False
    reason: str | None = None
    sent_at: float | None = None  # when sending was first tried


_LINE = ", ".join(Line._fields)


class Left(NamedTuple):
    """A message that was not moved, and why."""

    sequence_number: int
    reason: str


class Ledger:
    """One job of a run: one source, and the messages that its plan selected."""

    def __init__(self, journal: Journal, job: int) -> None:
        self._database = journal.database
        self._job = job

    @classmethod
    def create(
        cls,
        journal: Journal,
        run: str,
        name: str,
        stored_plan: bytes,
        lines: Iterable[Line],
        bodies: Iterable[Message] = (),
    ) -> Ledger:
        with journal.database.transaction() as connection:
            insert = "INSERT INTO jobs (run, name, terms) VALUES (?, ?, ?)"
            job = connection.execute(insert, (run, name, stored_plan)).lastrowid or 0
            marks = ", ".join("?" * len(Line._fields))
            insert = f"INSERT INTO messages (job, {_LINE}) VALUES ({job}, {marks})"
            connection.executemany(insert, lines)
            remaining = iter(bodies)
            while batch := list(islice(remaining, 100)):
                connection.execute("INSERT INTO bodies VALUES (?, ?)", (job, _packed(batch)))
        return cls(journal, job)

    @classmethod
    def all_of(cls, journal: Journal, run: str) -> dict[str, Ledger]:
        rows = journal.database.rows("SELECT name, id FROM jobs WHERE run = ? ORDER BY id", run)
        return {name: cls(journal, job) for name, job in rows}

    @classmethod
    def all_from(cls, journal: Journal, origin: str) -> list[tuple[str, Ledger]]:
        """The jobs that took messages from this physical source, each after its run's id."""
        if not journal.database.exists:  # A dry run must not create it.
            return []
        query = "SELECT run, id FROM jobs WHERE json_extract(CAST(terms AS TEXT), '$.origin') = ?"
        return [(run, cls(journal, job)) for run, job in journal.database.rows(query, origin)]

    @property
    def stored_plan(self) -> bytes:
        return bytes(self._database.rows("SELECT terms FROM jobs WHERE id = ?", self._job)[0][0])

    @property
    def locks_until(self) -> float:
        """No lock that this job took can outlast this time, by the service's clock."""
        query = "SELECT locks_until FROM jobs WHERE id = ?"
        return float(self._database.rows(query, self._job)[0][0])

    def expect_locks_until(self, moment: float) -> None:
        self._database.write("UPDATE jobs SET locks_until = ? WHERE id = ?", moment, self._job)

    @property
    def stored_receivers(self) -> bytes | None:
        """The identities of the entities that the copies went to, once they have been read."""
        query = "SELECT receivers FROM jobs WHERE id = ?"
        stored: bytes | None = self._database.rows(query, self._job)[0][0]
        return stored

    def store_receivers(self, identities: bytes) -> None:
        self._database.write("UPDATE jobs SET receivers = ? WHERE id = ?", identities, self._job)

    def _select(self, columns: str, condition: str, *parameters: object) -> list[Any]:
        query = f"SELECT {columns} FROM messages WHERE job = {self._job} AND {condition}"
        return self._database.rows(query, *parameters)

    def lines(self, numbers: Collection[int]) -> dict[int, Line]:
        """Those of them that are selected and not finished."""
        rows = self._select(_LINE, f"number {_IN} AND {_UNFINISHED}", _array(numbers))
        return {row[0]: Line(*row) for row in rows}

    def in_chunks(self, numbers: Iterable[int]) -> Iterator[dict[int, Line]]:
        remaining = iter(numbers)
        while chunk := list(islice(remaining, 2_000)):
            yield self.lines(chunk)

    def unfinished(self, *states: MessageState) -> SequenceNumbers:
        """In these states, or in any."""
        numbers, after = SequenceNumbers(), -1
        condition = f"number > ? AND {_UNFINISHED} AND state {_IN} ORDER BY number LIMIT 5000"
        while rows := self._select("number", condition, after, _array(states or MessageState)):
            for (after,) in rows:
                numbers.extend(after, after)
        return numbers

    def unfinished_by_session(self) -> dict[str, int]:
        """How many each session has, not counting scheduled ones."""
        condition = (
            f"{_UNFINISHED} AND state != {MessageState.SCHEDULED:d} GROUP BY 1 ORDER BY min(number)"
        )
        return dict(self._select("session, count(*)", condition))

    def first_unsent(self, session: str, besides: Collection[int]) -> int | None:
        """The earliest message of a session that has not reached the target."""
        rows = self._database.rows(
            "SELECT number FROM messages INDEXED BY unsent_by_session"
            f" WHERE job = ? AND session = ? AND stage < 3 AND state != {MessageState.SCHEDULED:d}"
            f" AND (state = {MessageState.ACTIVE:d} OR stage > 0) AND NOT number {_IN}"
            " ORDER BY number LIMIT 1",
            self._job,
            session,
            _array(besides),
        )
        return rows[0][0] if rows else None

    def admit(self, numbers: Collection[int], bodies: Sequence[Message]) -> None:
        """Durably, before their copies are sent."""
        if not self._database.is_in_place:
            raise StoreUnusable(
                f"{self._database.path} was deleted, moved or emptied during the run, so the run "
                "can be resumed only if it is put back. Otherwise start a new one for what is left."
            )
        with self._database.transaction() as connection:
            connection.execute(
                f"UPDATE messages SET stage = {MessageStage.JOURNALLED:d},"
                " sent_at = coalesce(sent_at, ?)"
                f" WHERE job = ? AND number {_IN}",
                (time.time(), self._job, _array(numbers)),
            )
            if bodies:
                connection.execute("INSERT INTO bodies VALUES (?, ?)", (self._job, _packed(bodies)))

    def mark(self, numbers: Collection[int], stage: MessageStage) -> None:
        self._update(f"stage = {stage:d}", numbers)

    def doubt(self, numbers: Collection[int]) -> None:
        self._update("doubtful = 1", numbers)

    def expect_removal(self, numbers: Collection[int], held_until: float | None) -> None:
        """We ask for their removal, and nobody else can take them before this time.

        It is by the service's clock. `None` withdraws it, when the removal was refused.
        """
        self._update("held_until = ?", numbers, held_until)

    def being_removed(self, earliest: float, latest: float) -> SequenceNumbers:
        """Those whose removal got no answer, and whose locks end between these times."""
        condition = f"stage = {MessageStage.SENT:d} AND held_until BETWEEN ? AND ? ORDER BY number"
        return SequenceNumbers.of(n for (n,) in self._select("number", condition, earliest, latest))

    def restate(self, numbers: Collection[int], state: MessageState) -> None:
        """Corrects the state that the plan saw."""
        self._update(f"state = {state:d}", numbers)

    def _update(self, assignment: str, numbers: Collection[int], *values: object) -> None:
        if numbers:
            statement = f"UPDATE messages SET {assignment} WHERE job = ? AND number {_IN}"
            self._database.write(statement, *values, self._job, _array(numbers))

    def leave(self, reasons: Mapping[int, str]) -> None:
        if reasons:
            with self._database.transaction() as connection:
                connection.executemany(
                    f"UPDATE messages SET stage = {MessageStage.LEFT:d}, reason = ?"
                    f" WHERE job = {self._job} AND number = ?",
                    [(reason, number) for number, reason in reasons.items()],
                )

    def decline(self, reasons: Mapping[int, str]) -> None:
        """Leaves them, and doubts any whose copy an earlier try may have stored."""
        if reasons:
            begun = self._select("number", f"{_BEGUN} AND number {_IN}", _array(reasons))
            self.doubt([number for (number,) in begun])
            self.leave(reasons)

    def counts(self) -> dict[MessageStage, int]:
        found = dict(self._select("stage, count(*)", "1 GROUP BY stage"))
        return {stage: found.get(stage, 0) for stage in MessageStage}

    def kept_ids(self) -> set[int]:
        return {kept_id for (kept_id,) in self._select("kept_id", "kept_id IS NOT NULL")}

    def count_renamed(self) -> int:
        """How many stored copies have a new id."""
        return int(self._select("count(*)", f"renamed AND stage >= {MessageStage.SENT:d}")[0][0])

    def count_removed(self, state: MessageState) -> int:
        condition = f"stage = {MessageStage.REMOVED:d} AND state = {state:d}"
        return int(self._select("count(*)", condition)[0][0])

    def not_moved(self, why_unfinished: Mapping[MessageStage, str]) -> list[Left]:
        rows = self._select(
            "number, stage, reason", f"stage < {MessageStage.REMOVED:d} ORDER BY number"
        )
        return [Left(number, reason or why_unfinished[stage]) for number, stage, reason in rows]

    def in_both_places(self) -> SequenceNumbers:
        """Those whose copy is or may be stored, and whose original was not removed."""
        return SequenceNumbers.of(number for (number,) in self._select("number", _BEGUN))

    def perhaps_copied(self, reasons: Collection[str]) -> list[Line]:
        """Those that were not removed, and are begun, doubted, or left for one of these reasons."""
        condition = f"stage < {MessageStage.REMOVED:d} AND ({_BEGUN} OR doubtful OR reason {_IN})"
        return [Line(*row) for row in self._select(_LINE, condition, _array(reasons))]

    def admitted(self) -> SequenceNumbers:
        """Those that have been journalled, and so are in the archive if the job has one."""
        return SequenceNumbers.of(n for (n,) in self._select("number", "sent_at IS NOT NULL"))

    def removed(self) -> SequenceNumbers:
        condition = f"stage = {MessageStage.REMOVED:d}"
        return SequenceNumbers.of(number for (number,) in self._select("number", condition))

    def doubtful(self) -> list[int]:
        return [number for (number,) in self._select("number", "doubtful ORDER BY number")]

    def bodies(self) -> Iterator[Message]:
        """The originals as they were received, unless they have been pruned."""
        query = "SELECT rowid, batch FROM bodies WHERE job = ? AND rowid > ? ORDER BY rowid LIMIT 1"
        after = 0
        while rows := self._database.rows(query, self._job, after):
            after, batch = rows[0]
            yield from map(Message, msgspec.msgpack.decode(batch))


def ids_kept_since(journal: Journal, moment: float) -> set[int]:
    """The `kept_id` of everything that any run has sent since then."""
    query = "SELECT kept_id FROM messages WHERE kept_id IS NOT NULL AND sent_at > ?"
    return {kept_id for (kept_id,) in journal.database.rows(query, moment)}


def runs_that_sent(journal: Journal, origin: str, target: str) -> list[str]:
    """Oldest first. A run that ended with nothing sent is left out."""
    query = """
        SELECT run FROM jobs JOIN runs ON runs.id = run
        WHERE json_extract(CAST(terms AS TEXT), '$.origin') = ?
            AND json_extract(CAST(terms AS TEXT), '$.order.target') = ?
            AND NOT (closed AND json_extract(CAST(result AS TEXT), '$.moved') IS 0)
        ORDER BY jobs.id
    """
    return [run for (run,) in journal.database.rows(query, origin, str(target))]


_OLD_JOBS = "SELECT jobs.id FROM jobs JOIN runs ON runs.id = run WHERE closed AND ended_at <= ?"
_LONGEST_DUPLICATE_WINDOW = 7 * 86_400


def prunable_bytes(journal: Journal, ended_before: datetime) -> int:
    query = f"SELECT coalesce(sum(length(batch)), 0) FROM bodies WHERE job IN ({_OLD_JOBS})"
    return int(journal.database.rows(query, ended_before.isoformat())[0][0])


def prune_bodies(journal: Journal, ended_before: datetime) -> None:
    """Deletes the bodies and lines of closed runs. Their results stay in the journal."""
    database, cutoff = journal.database, ended_before.isoformat()
    database.write(
        f"DELETE FROM messages WHERE job IN ({_OLD_JOBS})"
        " AND (kept_id IS NULL OR coalesce(sent_at, 0) < ?)",
        cutoff,
        time.time() - _LONGEST_DUPLICATE_WINDOW,
    )
    if database.write(f"DELETE FROM bodies WHERE job IN ({_OLD_JOBS})", cutoff):
        database.compact()


def _packed(messages: Iterable[Message]) -> bytes:
    return msgspec.msgpack.encode([message.raw for message in messages])


def _array(values: Iterable[int | str]) -> str:
    return msgspec.json.encode(list(values)).decode()
