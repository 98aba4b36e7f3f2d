"""All that is still owed, for the next shift. It is what the overview's findings go by."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sbconsole.model.errors import StoreUnusable
from sbconsole.model.text import command_line
from sbconsole.model.times import now
from sbconsole.operations.context import Context
from sbconsole.operations.failover.record import PAIRINGS
from sbconsole.operations.failover.state import OwedKind
from sbconsole.operations.monitor.debts import StillOwed, is_read_live, pair_after, reading_after
from sbconsole.operations.monitor.failover_alerts import UNEXPLAINED, headline
from sbconsole.operations.monitor.failovers import failed_over, fences_of_failovers, isolated_topics
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads
from sbconsole.store.journal import JournalEntry, RunKind


def still_owed(snapshot: FleetSnapshot) -> list[StillOwed]:
    """Oldest first, with what each failover owes before its failback."""
    if failure := snapshot.record.failure:
        raise StoreUnusable(failure)
    parts = (_open_runs, _of_failovers, _fences, _isolations)
    found, undated = (each for part in parts for each in part(snapshot)), now()
    return sorted(found, key=lambda each: each.since or undated)


async def owed_by_run(context: Context, entries: Sequence[JournalEntry]) -> Counter[str]:
    """How many things each failover still owes, by the stored readings. Azure is not asked."""
    runs = {entry.run for entry in entries if entry.kind in (RunKind.FAILOVER, RunKind.REGION)}
    if not runs:
        return Counter()
    counts = owed_counts(await context.monitor.read(Reads.RUNS))
    return Counter({run: counts[run] for run in runs & counts.keys()})


def owed_counts(snapshot: FleetSnapshot) -> Counter[str]:
    """By run. A part's debts count for its region's run."""
    owed = (each for scheme in failed_over(snapshot) for each in scheme.owed)
    return Counter(str(each.run).partition(".")[0] for each in owed if each.kind != OwedKind.RESUME)


def _open_runs(snapshot: FleetSnapshot) -> Iterator[StillOwed]:
    for entry in snapshot.open_runs:
        what, since = f"finish {entry.line} ({entry.status})", entry.ended_at or entry.started_at
        line = command_line("journal", "resume", entry.run)
        yield StillOwed(OwedKind.RESUME, entry.run, what, line, entry.run, since, True)


def _of_failovers(snapshot: FleetSnapshot) -> Iterator[StillOwed]:
    for scheme in failed_over(snapshot):
        yield from (each for each in scheme.owed if each.kind != OwedKind.RESUME)
        since = scheme.since and max(filter(None, [scheme.since, *(o.since for o in scheme.owed)]))
        what = f"fail {scheme.name} back: {headline(snapshot, scheme)}"
        what += "" if scheme.run else f"; {UNEXPLAINED}"
        for left in scheme.left:
            is_seen = bool(
                pair_after(snapshot, scheme.name, since)
                if scheme.scheme in PAIRINGS
                else is_read_live(snapshot, left.side, since)
                if since
                else snapshot.readings[left.side.partition("/")[0]].poll.ok
            )
            yield StillOwed(
                "failback", scheme.name, what, left.failback, scheme.run, since, is_seen
            )


def _fences(snapshot: FleetSnapshot) -> Iterator[StillOwed]:
    """A failback lifts its failover's own, and so does resuming the run that raised one."""
    of_failovers, open_runs = fences_of_failovers(snapshot), {e.run for e in snapshot.open_runs}
    for address, (run, at) in snapshot.record.fences.items():
        entity = snapshot.entity(address)
        is_up = entity is not None and entity.definition.status.endswith("Disabled")
        is_lifted = reading_after(snapshot, address, at) and not is_up
        has_owner = address in of_failovers or run.partition(".")[0] in open_runs
        if address.namespace in snapshot.readings and not (is_lifted or has_owner):
            what, line = f"lift the fence on {address}", command_line("unfence", address)
            is_seen = is_read_live(snapshot, address, at)
            yield StillOwed(OwedKind.UNFENCE, address, what, line, run, at, is_seen)


def _isolations(snapshot: FleetSnapshot) -> Iterator[StillOwed]:
    for topic, made in isolated_topics(snapshot).items():
        if made:
            what, line = f"put back the rules of {topic}", command_line("isolate", topic, "--undo")
            is_seen = snapshot.readings[topic.namespace].is_fresh("rules")
            yield StillOwed("undo-isolate", topic, what, line, *made, is_seen)
