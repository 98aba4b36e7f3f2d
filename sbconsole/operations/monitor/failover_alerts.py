"""How a failover that stands is put into words, and the alerts that it raises or explains."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sbconsole.model.address import Address
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.fleet.pairs import GEO_REPLICATION
from sbconsole.model.fleet.readings import Health
from sbconsole.model.text import command_line
from sbconsole.operations.monitor.failovers import (
    FailedOver,
    LeftState,
    failed_over,
    fences_of_failovers,
    isolated_topics,
)
from sbconsole.operations.monitor.snapshot import FleetSnapshot

FAILED_OVER, ISOLATED = "failed-over", "topic-isolated"
UNEXPLAINED = "this journal does not know why"
_MOST_NAMED = 4  # things owed, in one finding


def who_serves(snapshot: FleetSnapshot, scheme: FailedOver) -> str:
    def named(side: str) -> str:
        reading = snapshot.readings.get(
            scheme.name if scheme.scheme == GEO_REPLICATION else side.partition("/")[0]
        )
        entity = snapshot.entity(Address(side).send_target) if "/" in side else None
        if reading and reading.poll.health is Health.UNREACHABLE:
            return f"{scheme.short(side)} (unreachable)"
        is_closed = entity and not entity.definition.accepts_sends and not scheme.state_of(side)
        return scheme.short(side) + " (refuses sends)" * bool(is_closed)

    if not scheme.serves:
        return "no member serves" if scheme.left else "it is home"
    return " and ".join(map(named, scheme.serves)) + (" serve" if scheme.serves[1:] else " serves")


def headline(snapshot: FleetSnapshot, scheme: FailedOver) -> str:
    """Who serves, and what has become of each side that was left."""
    phrases = {
        LeftState.FENCED: "{} is fenced",
        LeftState.TAKES_SENDS: "{} still takes sends",
        LeftState.UNFENCED: "{} is not fenced",
        LeftState.RETURNING: "the failback is unfinished",
        LeftState.REPLACED: "not {}",
    }
    left = (phrases[each.state].format(scheme.short(each.side)) for each in scheme.left)
    return ", ".join([who_serves(snapshot, scheme), *dict.fromkeys(left)])


def wordings_of(snapshot: FleetSnapshot, scheme: FailedOver) -> list[str]:
    """Wordings of its alert, from the longest to the shortest."""
    head, owed = headline(snapshot, scheme), [each.what for each in scheme.owed]
    start = "failed over: " if scheme.left else "failed back: "
    if (run := snapshot.record.open_runs.get(scheme.name)) and run.is_running:
        serves, under_way = who_serves(snapshot, scheme), f"a {run.action} is under way"
        return [
            f"{start}{serves}; {under_way} (run {run.run})",
            f"{serves}; {under_way}",
            under_way,
        ]
    if scheme.run is None:
        plain, head = head, f"{head}; {UNEXPLAINED}"
        if not owed:
            return [start + head, head, start + plain, plain]
    if not owed:
        return [f"{start}{head}; only the failback is owed", start + head, head]
    more = f", and {len(owed) - _MOST_NAMED:,} more" if owed[_MOST_NAMED:] else ""
    kinds = ", ".join(dict.fromkeys(each.kind for each in scheme.owed))
    serves = who_serves(snapshot, scheme)
    return [
        f"{start}{head}; owed: {', '.join(owed[:_MOST_NAMED])}{more}",
        f"{start}{head}; owed: {kinds}",
        f"{head}; owed: {kinds}",
        head if scheme.severity is Severity.CRITICAL else f"{serves}; owed: {kinds}",
    ]


def failover_alerts(snapshot: FleetSnapshot) -> Iterator[Finding]:
    schemes = failed_over(snapshot)
    for each in schemes:
        message, run = wordings_of(snapshot, each)[0], snapshot.record.open_runs.get(each.name)
        fix = command_line("journal", "show", run.run) if run and run.is_running else each.next_line
        yield Finding(FAILED_OVER, each.severity, each.name, message, fix, each.since)
    for topic, made in isolated_topics(snapshot).items():
        by = f" by run {made.run}" if made else ""
        message = f"isolated: its rules are still rewritten{by}"
        fix = command_line("isolate", topic, "--undo")
        yield Finding(ISOLATED, Severity.WARNING, topic, message, fix, made.at if made else None)


def with_fences_explained(snapshot: FleetSnapshot, findings: Sequence[Finding]) -> list[Finding]:
    """The fence of a failover, or of a run under way, is no fault. Any other names its run."""
    of_failovers, kept = fences_of_failovers(snapshot), []
    of_runs = {at: run for run in snapshot.record.open_runs.values() for at in run.fences}
    for finding in findings:
        if finding.rule != "entity-disabled":
            kept.append(finding)
            continue
        address = Address(finding.address)
        run = of_runs.get(address)
        if address in of_failovers or (run and run.is_running):
            continue
        if made := snapshot.record.fences.get(address):
            message = f"{finding.message}, since run {made.run}"
            fix = command_line("journal", "resume", run.run) if run else finding.fix
            kept.append(replace(finding, message=message, fix=fix, since=made.at))
        else:
            kept.append(finding)
    return kept
