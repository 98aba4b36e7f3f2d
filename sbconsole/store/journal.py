"""Who did what and when, written before it is done, with what is needed to finish it."""

from __future__ import annotations

import fcntl
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from sbconsole.model.errors import BadInput, Refused, StoreUnusable, did_you_mean
from sbconsole.model.times import now
from sbconsole.store.database import Database

_MIGRATIONS = [
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        line TEXT NOT NULL,
        operator TEXT NOT NULL,
        started_at TEXT NOT NULL,
        ended_at TEXT,
        outcome TEXT,
        closed INTEGER NOT NULL DEFAULT 0,
        progress TEXT NOT NULL DEFAULT '',
        stop_requested INTEGER NOT NULL DEFAULT 0,
        state BLOB,
        result BLOB
    );
    CREATE TABLE events (run TEXT NOT NULL, at TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX events_by_run ON events (run);
    CREATE TABLE claims (resource TEXT PRIMARY KEY, run TEXT NOT NULL);
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        name TEXT NOT NULL,
        terms BLOB NOT NULL,
        locks_until REAL NOT NULL DEFAULT 0,
        UNIQUE (run, name)
    );
    CREATE TABLE messages (
        job INTEGER NOT NULL,
        number INTEGER NOT NULL,
        stage INTEGER NOT NULL,
        state INTEGER NOT NULL,
        session TEXT,
        kept_id INTEGER,
        renamed INTEGER NOT NULL,
        reason TEXT,
        sent_at REAL,
        doubtful INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (job, number)
    ) WITHOUT ROWID;
    CREATE INDEX unsent_by_session ON messages (job, session, number)
        WHERE session IS NOT NULL AND stage < 3;
    CREATE INDEX kept_ids ON messages (sent_at) WHERE kept_id IS NOT NULL;
    CREATE TABLE bodies (job INTEGER NOT NULL, batch BLOB NOT NULL);
    CREATE INDEX bodies_by_job ON bodies (job)
    """,
    # Release 0.1 gave a kind only to runs that could be resumed. Its state tells the rest.
    """
    UPDATE runs SET kind = CASE
        WHEN CAST(state AS TEXT) LIKE '{"isolate":%' THEN 'isolate'
        WHEN CAST(state AS TEXT) LIKE '{"fenced":%' THEN 'fence'
        ELSE 'other'
    END WHERE kind = ''
    """,
    "ALTER TABLE messages ADD COLUMN held_until REAL",
    "ALTER TABLE jobs ADD COLUMN receivers BLOB",
    """
    CREATE TABLE session_states (
        run TEXT NOT NULL,
        session TEXT NOT NULL,
        state BLOB NOT NULL,
        PRIMARY KEY (run, session)
    )
    """,
]
_COLUMNS = "id, kind, line, operator, started_at, ended_at, outcome, closed, progress"


class RunKind(StrEnum):
    """What a run does, and so what its state holds. The values are stored."""

    TRANSFER = "transfer"
    GROUP_SEND = "group-send"
    FAILOVER = "failover"
    REGION = "region"  # Each scheme that it moves is a part, of the kind FAILOVER.
    ENTITY_RESTORE = "entity-restore"
    ENTITY_CHANGE = "entity-change"  # `entity create`, `set` and `delete`
    RULE_CHANGE = "rule-change"
    FENCE = "fence"  # `unfence` too
    ISOLATE = "isolate"
    REPLICATE_APPLY = "replicate-apply"
    REPLICATE_RUN = "replicate-run"
    SESSION_SHOW = "session-show"
    SESSION_CLEAR = "session-clear"
    SESSION_RESTORE = "session-restore"
    SELFTEST = "selftest"
    ABANDON = "abandon"
    TAP = "tap"
    PRUNE = "prune"
    PLUGIN = "plugin"
    OTHER = "other"  # none of the above, as some runs that another release stored

    @property
    def is_resumable(self) -> bool:
        return self in (
            self.TRANSFER,
            self.GROUP_SEND,
            self.FAILOVER,
            self.REGION,
            self.ENTITY_RESTORE,
        )

    @classmethod
    def _missing_(cls, value: object) -> RunKind:
        return cls.OTHER


class JournalEntry(Struct, frozen=True):
    """One run, as `journal list` shows it."""

    run: str
    kind: RunKind
    line: str
    operator: str
    started_at: datetime
    ended_at: datetime | None
    status: str
    """`running`, `interrupted` (its process died), `abandoned`, or the run's outcome."""
    closed: bool
    """False while the run is going on, or can be resumed."""
    progress: str


class RunEvent(NamedTuple):
    """One line of a run's timeline."""

    at: datetime
    text: str


def part_id(run: str, name: str) -> str:
    """A part of a run has an entry of its own. No other id holds a dot."""
    return f"{run}.{name}"


class Journal:
    """The runs in journal.db, which every process with the same state folder shares."""

    def __init__(self, state_dir: Path) -> None:
        self.database = Database(state_dir / "journal.db", _MIGRATIONS, durable=True)
        self._lock_dir = state_dir / "running"
        self._locks: dict[str, int] = {}

    def new_run_id(self) -> str:
        """A script's runs may begin in the same second, and so can draw the same id."""
        while True:
            run = f"{now():%m%d-%H%M%S}-{secrets.token_hex(2)}"
            with suppress(StoreUnusable):  # `begin` reports it.
                if self.database.rows("SELECT 1 FROM runs WHERE id = ?", run):
                    continue
            return run

    def begin(
        self, run: str, kind: RunKind, line: str, operator: str, state: bytes, claims: Sequence[str]
    ) -> None:
        if not (self._locks or self.database.is_in_place):
            self.database.close()  # A console outlives its runs, and now needs the new file.
        with self.database.transaction() as connection:
            if conflict := self.conflict(claims):
                raise Refused(conflict)
            self._lock(run)
            connection.execute(
                "INSERT INTO runs (id, kind, line, operator, started_at, state)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (run, kind, line, operator, now().isoformat(), state),
            )
            claimed = [(resource, run) for resource in claims]
            connection.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?)", claimed)

    def reopen(self, run: str) -> None:
        with self.database.transaction() as connection:
            if self.entry(run).closed:
                raise Refused(f"Run {run} has ended meanwhile.")
            self._lock(run)
            connection.execute(
                "UPDATE runs SET outcome = NULL, ended_at = NULL, stop_requested = 0 WHERE id = ?",
                (run,),
            )

    def end(self, run: str, outcome: str, result: bytes | None, *, closed: bool) -> None:
        try:
            with self.database.transaction() as connection:
                connection.execute(
                    "UPDATE runs SET ended_at = ?, outcome = ?, result = coalesce(?, result),"
                    " closed = ? WHERE id = ?",
                    (now().isoformat(), outcome, result, closed, run),
                )
                if closed:
                    connection.execute("DELETE FROM claims WHERE run = ?", (run,))
        finally:
            self._unlock(run)

    def conflict(self, claims: Sequence[str], own_run: str | None = None) -> str | None:
        """Why a run with these claims may not start now."""
        for resource, run in self.database.rows("SELECT resource, run FROM claims"):
            if resource not in claims:
                continue
            if self._is_running(run):
                return f"Run {run} is working on {resource}. Wait for it, or: journal stop {run}"
            if run != own_run and not self.entry(run).closed:
                return (
                    f"Run {run} on {resource} is unfinished. "
                    f"Finish it with: journal resume {run}. Or release it: journal abandon {run}"
                )
        return None

    def claimant(self, resource: str) -> JournalEntry | None:
        """The open run that holds a claim."""
        found = self.database.rows("SELECT run FROM claims WHERE resource = ?", resource)
        return self.entry(found[0][0]) if found else None

    def note(self, run: str, text: str) -> None:
        self.database.write("INSERT INTO events VALUES (?, ?, ?)", run, now().isoformat(), text)

    def events(self, run: str) -> list[RunEvent]:
        """With those of its parts, each behind the part's name."""
        parts = "-" if "." in run else part_id(run, "*")
        query = "SELECT run, at, text FROM events WHERE run = ? OR run GLOB ? ORDER BY rowid"
        return [
            RunEvent(
                datetime.fromisoformat(at), text if of == run else f"{of.partition('.')[2]}: {text}"
            )
            for of, at, text in self.database.rows(query, run, parts)
        ]

    def save_state(self, run: str, state: bytes) -> None:
        self.database.write("UPDATE runs SET state = ? WHERE id = ?", state, run)

    def state(self, run: str) -> bytes:
        return bytes(self.database.rows("SELECT state FROM runs WHERE id = ?", run)[0][0])

    def result(self, run: str) -> bytes | None:
        result: bytes | None = self.database.rows("SELECT result FROM runs WHERE id = ?", run)[0][0]
        return result

    def save_progress(self, run: str, text: str) -> None:
        self.database.write("UPDATE runs SET progress = ? WHERE id = ?", text, run)

    def request_stop(self, run: str) -> None:
        self.database.write("UPDATE runs SET stop_requested = 1 WHERE id = ?", run)

    def is_stop_requested(self, run: str) -> bool:
        return bool(self.database.rows("SELECT 1 FROM runs WHERE id = ? AND stop_requested", run))

    def entries(
        self, limit: int = -1, *, only_open: bool = False, parts: bool = True
    ) -> list[JournalEntry]:
        """Newest first. Without `parts`, a run that has parts stands for them all."""
        wanted = "NOT (closed AND ?) AND (? OR NOT instr(id, '.'))"
        query = f"SELECT {_COLUMNS} FROM runs WHERE {wanted} ORDER BY rowid DESC LIMIT ?"
        entries = map(self._entry, self.database.rows(query, only_open, parts, limit))
        return [entry for entry in entries if not (only_open and entry.closed)]

    def revision(self) -> tuple[object, ...]:
        """It changes whenever a run begins, ends or is resumed, in any process."""
        query = "SELECT count(*), count(ended_at), max(ended_at) FROM runs"
        return tuple(self.database.rows(query)[0])

    def entry(self, run: str) -> JournalEntry:
        for row in self.database.rows(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", run):
            return self._entry(row)
        hint = did_you_mean(run, (entry.run for entry in self.entries(200)))
        raise BadInput(f"The journal has no run {run}.{hint}")

    def _entry(self, row: Any) -> JournalEntry:
        run, kind, line, operator, started_at, ended_at, outcome, closed, progress = row
        status = outcome or ("running" if self._is_running(run) else "interrupted")
        kind = RunKind(kind)
        closed = bool(closed) or (status == "interrupted" and not kind.is_resumable)
        started = datetime.fromisoformat(started_at)
        ended = datetime.fromisoformat(ended_at) if ended_at else None
        return JournalEntry(run, kind, line, operator, started, ended, status, closed, progress)

    # The kernel drops a file lock when its process dies, so it tells a live run from a killed one.

    def _lock(self, run: str) -> None:
        if self._is_running(run):
            raise Refused(f"Run {run} is running. Wait for it, or: journal stop {run}")
        try:
            self._lock_dir.mkdir(mode=0o700, exist_ok=True)
            self._locks[run] = os.open(self._lock_dir / run, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise StoreUnusable(f"{self._lock_dir} cannot be used: {error.strerror}.") from error
        fcntl.flock(self._locks[run], fcntl.LOCK_EX)

    def _unlock(self, run: str) -> None:
        if run in self._locks:
            (self._lock_dir / run).unlink(missing_ok=True)
            os.close(self._locks.pop(run))

    def _is_running(self, run: str) -> bool:
        try:
            with (self._lock_dir / run).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def close(self) -> None:
        for run in list(self._locks):
            self._unlock(run)
        self.database.close()
