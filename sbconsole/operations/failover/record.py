"""What the journal says is still in force: failovers, the work that they left, fences, isolation.

It is the journal's word alone. `monitor/failovers.py` holds it against what the fleet shows now.
"""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sbconsole.model.address import Address, MessageSource
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import Refused
from sbconsole.model.fleet.entities import StatusChange
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.text import command_line
from sbconsole.operations.failover.state import (
    FailoverAction,
    FailoverState,
    Owed,
    OwedKind,
    StepName,
    state_of,
)
from sbconsole.store.journal import Journal, JournalEntry, RunKind

PAIRINGS = (GEO_DR, GEO_REPLICATION)

_NARROWING = {"--where", "--seq", "--since", "--until", "--limit"}


class Switch(Struct, frozen=True):
    """A failover from `source` to `target` that no failback has undone."""

    name: str
    scheme: str
    source: str
    target: str
    run: str
    since: datetime
    at: datetime | None
    """When its run last did anything, or `None` while it runs. A later reading overrules it."""
    fences: tuple[Address, ...] = ()
    """Those that should be up. One that was lifted from here is not among them."""
    again: str | None = None
    """The command that fences a member which was down."""
    is_returning: bool = False
    """A failback has lifted the fence, and has not ended."""


class Debt(Struct, frozen=True):
    """One thing that a run left owed."""

    name: str
    scheme: str
    side: str
    """The member that the run took out or brought back, or the side that a pairing left."""
    run: str
    key: str
    at: datetime
    owed: Owed
    paid_at: datetime | None = None
    """When a run of its command ended well."""

    @property
    def id(self) -> str:
        return f"{self.run} {self.key}"

    @property
    def words(self) -> list[str]:
        return shlex.split(self.owed.command)

    @property
    def is_selective(self) -> bool:
        """Whether it is about only some of the messages at its address."""
        return not _NARROWING.isdisjoint(self.words)


class Made(NamedTuple):
    """The run that made a change, and when."""

    run: str
    at: datetime


class OpenRun(NamedTuple):
    """A failover, failback or reprotect that is running, or can be resumed."""

    action: FailoverAction
    run: str
    """The one to show or resume, which for a part is its region's."""
    is_running: bool
    fences: tuple[Address, ...]


class FailoverRecord(Struct, frozen=True):
    """All that the journal leaves in force, oldest first."""

    switches: tuple[Switch, ...] = ()
    debts: tuple[Debt, ...] = ()
    fences: Mapping[Address, Made] = {}
    """Those of `fence`, and of a failover that stopped before it could lift them."""
    isolated: Mapping[Address, Made] = {}
    """By topic."""
    open_runs: Mapping[str, OpenRun] = {}
    """By the name of the group or pairing."""
    changed_at: Mapping[str, datetime | None] = {}
    """When a run last acted on a group, a pairing or a fence. `None` while one runs."""
    failure: str | None = None
    """Why the journal cannot be read."""

    @property
    def namespaces(self) -> set[str]:
        """Every name in it that may be a namespace's."""
        ends = (end for s in self.switches for end in (s.name, s.source, s.target))
        places = (place for debt in self.debts for place in (debt.name, debt.owed.address))
        return {each.partition("/")[0] for each in (*ends, *places, *self.fences, *self.isolated)}


class _StoredRequest(Struct):
    source: MessageSource | str  # or a file


class _StoredTransfer(Struct):
    """Part of a `Transfer`, which cannot be imported here: the transfer engine uses the monitor."""

    orders: list[_StoredRequest]


class RecordReader:
    """Goes through the journal again only when a run has begun or ended, or a failover goes on."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._revision: object = None
        self._record = FailoverRecord()
        self._ended: dict[str, FailoverState] = {}

    def read(self) -> FailoverRecord:
        if (revision := self._journal.revision()) != self._revision:
            entries, tally = self._journal.entries(), _Tally()
            for entry in reversed(entries):
                with suppress(Refused, msgspec.DecodeError):  # Another version may have stored it.
                    self._add(tally, entry)
            is_moving = any(e.kind is RunKind.FAILOVER and e.status == "running" for e in entries)
            self._record, self._revision = tally.record(), None if is_moving else revision
        return self._record

    def _add(self, tally: "_Tally", entry: JournalEntry) -> None:
        journal = self._journal
        match entry.kind:
            case RunKind.FAILOVER:
                state = self._ended.get(entry.run) or state_of(journal, entry.run)
                if entry.closed:
                    self._ended[entry.run] = state
                tally.add_failover(entry, state, self._last_active(entry))
            case RunKind.FENCE if entry.status != "failed":
                tally.add_fence(entry, from_json(journal.state(entry.run), StatusChange))
            case RunKind.ISOLATE:  # Even one that failed may have rewritten some rules.
                if topic := self._topic_of(entry):
                    tally.add_isolation(entry, topic)
            case RunKind.TRANSFER | RunKind.GROUP_SEND if entry.status == "done":
                if tally.has_debts:
                    tally.add_transfer(entry, self._namespaces_drained_by(entry))

    def _last_active(self, entry: JournalEntry) -> datetime | None:
        if entry.ended_at or entry.status == "running":
            return entry.ended_at
        return max((e.at for e in self._journal.events(entry.run)), default=entry.started_at)

    def _namespaces_drained_by(self, entry: JournalEntry) -> set[str]:
        if entry.kind is RunKind.GROUP_SEND:
            return set()
        requests = from_json(self._journal.state(entry.run), _StoredTransfer).orders
        sources = (request.source for request in requests)
        return {source.address.namespace for source in sources if isinstance(source, MessageSource)}

    def _topic_of(self, entry: JournalEntry) -> Address | None:
        """A run that was killed has no result, and one with nothing to do rewrites no rule."""
        state = from_json(self._journal.state(entry.run), dict[str, list[tuple[Address, Any, Any]]])
        for subscription, _, _ in state.get("isolate", ()):
            return subscription.send_target
        topic = from_json(self._journal.result(entry.run) or "{}", dict).get("topic")
        return Address(topic) if topic else None


class _Tally:
    """Takes the runs oldest first. Each may add to what is in force, or end some of it."""

    def __init__(self) -> None:
        self._switches: dict[tuple[str, str], Switch] = {}  # by name, and a group's member
        self._debts: list[Debt] = []
        self._fences: dict[Address, Made] = {}
        self._before_fences: dict[Address, str] = {}  # statuses
        self._isolated: dict[Address, Made] = {}
        self._open_runs: dict[str, OpenRun] = {}
        self._changed_at: dict[str, datetime | None] = {}

    @property
    def has_debts(self) -> bool:
        return bool(self._debts)

    def record(self) -> FailoverRecord:
        switches, debts = tuple(self._switches.values()), tuple(self._debts)
        return FailoverRecord(
            switches, debts, self._fences, self._isolated, self._open_runs, self._changed_at
        )

    def add_failover(self, entry: JournalEntry, state: FailoverState, at: datetime | None) -> None:
        name, direction = state.request.name, state.direction
        is_pairing, has_ended = direction.scheme in PAIRINGS, StepName.VERIFY in state.done
        is_leaving = state.request.action is FailoverAction.FAILOVER
        side = direction.source if is_pairing or is_leaving else direction.target
        switch = Switch(
            name,
            direction.scheme,
            direction.source,
            direction.target,
            entry.run,
            entry.started_at,
            at,
        )
        self._changed_at[name] = at
        if not entry.closed:
            run, fences = entry.run.partition(".")[0], tuple(state.fences)
            self._open_runs[name] = OpenRun(state.request.action, run, at is None, fences)
        if is_pairing:
            self._switch_pairing(switch, state)
        elif is_leaving:
            self._take_out(switch, state)
        elif StepName.UNFENCE in state.done and (earlier := self._switches.get((name, side))):
            self._switches[name, side] = replace(earlier, is_returning=True)
            if entry.closed:
                del self._switches[name, side]
        if has_ended or (entry.closed and StepName.UNFENCE in state.done):
            self._debts = [debt for debt in self._debts if not _is_overtaken(debt, state, side)]
        if at is None:
            return
        if not has_ended:
            self._fences |= dict.fromkeys(state.fences, Made(entry.run, at))
        owed = {key: each for key, each in state.owed.items() if each.kind is not OwedKind.FENCE}
        if not entry.closed:
            line = command_line("journal", "resume", entry.run.partition(".")[0])
            owed = {"resume": Owed(OwedKind.RESUME, name, "", line)} | owed
        self._debts += (
            Debt(name, direction.scheme, side, entry.run, k, at, o) for k, o in owed.items()
        )

    def _switch_pairing(self, switch: Switch, state: FailoverState) -> None:
        if {StepName.FAILOVER, StepName.PROMOTE}.isdisjoint(state.done):
            return
        earlier = self._switches.pop((switch.name, ""), None)
        is_home = earlier is not None and earlier.source == switch.target
        if state.request.action is FailoverAction.FAILOVER and not is_home:
            self._switches[switch.name, ""] = switch

    def _take_out(self, switch: Switch, state: FailoverState) -> None:
        # A run that gave way to an opposite failover has lifted its fence again.
        gave_way = (
            state.results.get("fenced") and not state.fences and StepName.VERIFY not in state.done
        )
        if StepName.FENCE not in state.done or gave_way:
            return
        earlier = self._switches.pop((switch.name, switch.source), None)
        again = next((o.command for o in state.owed.values() if o.kind is OwedKind.FENCE), None)
        switch = replace(switch, fences=tuple(state.fences), again=again)
        if earlier and not earlier.fences:  # This run only finishes what that one began.
            switch = replace(switch, since=earlier.since)
        self._switches[switch.name, switch.source] = switch

    def add_fence(self, entry: JournalEntry, change: StatusChange) -> None:
        address = change.fenced
        self._changed_at[address] = entry.ended_at or entry.started_at
        if address not in self._fences or change.before == "Active":
            self._before_fences[address] = change.before
        if change.after in ("Active", self._before_fences.get(address)):
            self._fences.pop(address, None)
        elif change.before == "Active" or change.after == "Disabled":
            self._fences[address] = Made(entry.run, entry.ended_at or entry.started_at)
        if change.after in ("Active", "ReceiveDisabled"):
            for key, switch in self._switches.items():
                if address in switch.fences:
                    kept = tuple(each for each in switch.fences if each != address)
                    self._switches[key] = replace(switch, fences=kept)

    def add_isolation(self, entry: JournalEntry, topic: Address) -> None:
        if "--undo" not in entry.line.split():
            self._isolated.setdefault(topic, Made(entry.run, entry.started_at))
        elif entry.status == "done":
            self._isolated.pop(topic, None)

    def add_transfer(self, entry: JournalEntry, drained: set[str]) -> None:
        with suppress(ValueError):  # The line of a plugin's run need not be quoted as ours are.
            words = shlex.split(entry.line)
            self._debts = [
                replace(debt, paid_at=entry.ended_at) if _pays(words, drained, debt) else debt
                for debt in self._debts
            ]


def _is_overtaken(debt: Debt, later: FailoverState, side: str) -> bool:
    """A later run has looked at the same side again, and has its own list of what is owed."""
    kind, direction = debt.owed.kind, later.direction
    if debt.name != later.request.name or kind in (OwedKind.SEND, OwedKind.RESUME):
        return False
    if direction.scheme in PAIRINGS:
        namespace = debt.owed.address.partition("/")[0]
        return kind is not OwedKind.RESCUE or namespace in (*direction.clears, direction.target)
    is_rerun = later.request.action is FailoverAction.FAILOVER
    return debt.side == side and not (
        kind is OwedKind.DROP and is_rerun and StepName.DROP not in later.done
    )


def _pays(given: Sequence[str], drained: set[str], debt: Debt) -> bool:
    """Whether a command line, which took from these namespaces, does all that the debt's does."""
    wanted = debt.words
    added = {word.partition("=")[0] for word in given if word not in wanted}
    if wanted[0] not in given or added & _NARROWING:
        return False
    if debt.owed.kind is OwedKind.SEND:  # The operator may have chosen another target.
        file, paths = PurePath(wanted[-1]).parts, (PurePath(word).parts for word in given)
        return any(path and file[-len(path) :] == path for path in paths)
    if debt.owed.address.partition("/")[0] not in drained:  # A move back has the same words.
        return False
    other_queue = {"--dlq", "--transfer-dlq"} & added
    return not other_queue and all(w in given for w in wanted if not w.startswith("--allow-"))
