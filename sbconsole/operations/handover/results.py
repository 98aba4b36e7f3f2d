"""What a run came to, in counts of messages, from what the journal kept of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sbconsole.model.encoding import from_json
from sbconsole.store.journal import Journal, JournalEntry, RunKind
from sbconsole.store.ledger import Ledger, MessageStage

Totals = dict[str, int | None]
"""Messages, by what became of them. `None` is not known."""

# A transfer's JSON says "moved", whatever the command did. These are by `Transfer.verb`.
_MOVED_BY = {
    "Replay": "replayed",
    "Purge": "deleted",
    "Send": "sent",
    "Return": "returned",
    "Dead-letter": "dead_lettered",
    "Activate": "activated",
    "Move": "moved",
}
_REPEATS = "possibly_repeated"
_COUNTS = ("stranded", "archived", "dropped", "spooled")


class RunResult(NamedTuple):
    """A run's result, in short."""

    entry: JournalEntry
    plan: str
    totals: Totals
    left: Mapping[str, int]
    """The messages that it did not move, by the reason."""
    archive: str | None
    error: str | None
    known_repeats: int = 0
    """The possible repeats that it counted, even if their total is not known."""


def result_of_run(journal: Journal, entry: JournalEntry) -> RunResult:
    stored = journal.result(entry.run)
    result: dict[str, Any] = from_json(stored, dict) if stored else {}
    left = Counter(each.get("reason", "") for each in _listed(result, "left"))
    totals: Totals = {}
    if entry.kind is RunKind.REGION:
        totals = {
            _REPEATS if k == "repeated" else k: n for k, n in result.get("totals", {}).items()
        }
    elif entry.kind in (RunKind.TRANSFER, RunKind.GROUP_SEND):
        totals = _of_transfer(journal, entry, result)
    elif moves := _listed(result, "moves"):
        repeats = (move.get("possible_duplicate_count") for move in moves)
        known = [count for count in repeats if count is not None]
        totals["moved"] = sum(move["moved"] for move in moves)
        totals[_REPEATS] = sum(known) if len(known) == len(moves) else None
    if entry.kind is RunKind.FAILOVER and (peeked := result.get(_REPEATS)):
        of_moves = totals.get(_REPEATS, 0)
        is_known = of_moves is not None and not peeked["unknown"]
        totals[_REPEATS] = of_moves + peeked["at_most"] if is_known else None
    if entry.kind is not RunKind.PLUGIN:  # Its keys may mean anything.
        counts = {key: result[key] for key in _COUNTS if key in result}
        totals |= {key: n for key, n in counts.items() if n is None or (n and type(n) is int)}
    archive, error = (result.get(key) for key in ("archive", "error"))
    known_repeats = totals.get(_REPEATS) or 0
    if entry.kind is RunKind.REGION:
        bounds = (each.get("repeats", {}).get("at_most", 0) for each in _listed(result, "schemes"))
        known_repeats = sum(bounds)
    return RunResult(entry, result.get("plan", ""), totals, left, archive, error, known_repeats)


def _of_transfer(journal: Journal, entry: JournalEntry, result: Mapping[str, Any]) -> Totals:
    verb = _MOVED_BY.get(_verb_of(journal, entry), "moved")
    if "left" in result and entry.status not in ("running", "interrupted"):
        totals: Totals = {"selected": result["selected"], verb: result["moved"]}
        totals |= {"left": len(result["left"]), _REPEATS: len(result["possible_duplicates"])}
        if (set_aside := result.get("dead_lettered", 0)) != 0:
            totals["dead_lettered_in_passing"] = set_aside
        return totals
    stages = Counter[MessageStage]()
    for ledger in Ledger.all_of(journal, entry.run).values():
        stages.update(ledger.counts())
    selected, done = stages.total(), stages[MessageStage.REMOVED]
    in_doubt = stages[MessageStage.JOURNALLED] + stages[MessageStage.SENT]
    counts = {"selected": selected, verb: done, "left": selected - done - in_doubt}
    return {**counts, "in_doubt": in_doubt} if selected else {}


def _verb_of(journal: Journal, entry: JournalEntry) -> str:
    if entry.kind is RunKind.GROUP_SEND:
        return "Send"
    return str(from_json(journal.state(entry.run), dict).get("verb"))


def _listed(result: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    value = result.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def added_up(results: Sequence[RunResult]) -> Totals:
    """What runs left is not added up, since a later run may have dealt with the same messages."""
    totals: Totals = {}
    for result in results:
        for key in (*_MOVED_BY.values(), "archived", "dropped", _REPEATS, "lost"):
            if key in result.totals:
                so_far, count = totals.get(key, 0), result.totals[key]
                totals[key] = None if so_far is None or count is None else so_far + count
    return totals


def show_totals(totals: Totals, known_repeats: int = 0) -> str:
    def figure(key: str, count: int | None) -> str:
        if count is not None:
            return f"{count:,}"
        return f"{known_repeats:,}+?" if key == _REPEATS and known_repeats else "?"

    return ", ".join(f"{figure(key, n)} {key.replace('_', ' ')}" for key, n in totals.items())
