"""Alerts: what is wrong in the fleet, gravest first, judged by the config's thresholds."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.findings import Finding, Severity, graded
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.fleet.settings_text import line_that_enlarges
from sbconsole.model.replication.lag import Link, LinkState
from sbconsole.model.report.blocks import show_rate
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import age, show_duration, show_moment, show_roughly
from sbconsole.operations.monitor.consumption import CONSUMPTION_RULES, consumption_alerts
from sbconsole.operations.monitor.failover_alerts import failover_alerts, with_fences_explained
from sbconsole.operations.monitor.lag import links, severity
from sbconsole.operations.monitor.regions import by_region
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.operations.monitor.standing_checks import REPORTED_CHECKS, check_line

RULES = (
    "region-down",
    "region-left",
    "namespace-unreachable",
    "failed-over",
    "dead-letters",
    "lag",
    "link-stalled",
    "link-missing",
    "stranded-messages",
    "forward-blocked",
    "nearly-full",
    *CONSUMPTION_RULES,
    "entity-limited",
    "namespace-throttled",
    "namespace-denied",
    "unprotected-pairing",
    "unfinished-run",
    "backlog",
    "entity-disabled",
    "topic-isolated",
    "pairing-unread",
    *REPORTED_CHECKS,
)
"""In the order that findings of one severity are listed."""

_RANKS = {rule: rank for rank, rule in enumerate(RULES)}
_FULL = 0.99
_STRAGGLERS = 0.02  # of its dead letters; so few older ones do not move the start of a surge
_BUSIEST = 3  # entities
_STUCK = 100  # messages; fewer may be passing through a forward just now


def find_alerts(snapshot: FleetSnapshot) -> list[Finding]:
    """Each finding's `fix` is a command line: the repair, or the next thing to look at."""
    findings = [
        *by_region(snapshot, list(_namespaces(snapshot))),
        *(finding for link in links(snapshot) if (finding := _link(snapshot, link))),
        *failover_alerts(snapshot),
        *_pairings(snapshot),
        *_stranded(snapshot),
        *_runs(snapshot),
    ]
    dead_lettered = (e for reading in snapshot.serving.values() for e in reading.dead_lettered)
    of_entities = [_dead_letters(snapshot, e) for e in sorted(dead_lettered, key=lambda e: -e.dead)]
    of_entities += (
        f for reading in snapshot.serving.values() for f in _entities(snapshot, reading)
    )
    of_entities += consumption_alerts(snapshot)
    findings += (_dated(snapshot, finding) for finding in of_entities if finding)
    unlinked = {finding.address for finding in findings if finding.rule == "link-missing"}
    findings += (
        finding
        for finding in _of_checks(snapshot)
        if finding.rule != "filter-never-matches"
        or Address(finding.address).send_target not in unlinked
    )
    findings = [_capped(snapshot, f) for f in with_fences_explained(snapshot, findings)]
    severities = {each: each.rank for each in Severity}
    return sorted(findings, key=lambda f: (severities[f.severity], _RANKS[f.rule]))


def triage_line(entity: Entity) -> str:
    only_transfer = entity.transfer_dead_letter and not entity.dead_letter
    return command_line("triage", entity.address, *(["--transfer-dlq"] if only_transfer else []))


def _capped(snapshot: FleetSnapshot, finding: Finding) -> Finding:
    most = snapshot.thresholds(finding.address).max_severity
    if most == "critical" or finding.severity.rank >= Severity(most).rank:
        return finding
    return replace(finding, severity=Severity(most))


def _dated(snapshot: FleetSnapshot, finding: Finding) -> Finding:
    reading = snapshot.readings[finding.address.partition("/")[0]]
    if reading.poll.ok or reading.read_at is None:
        return finding
    stale_for = show_duration(age(reading.read_at))
    return replace(finding, message=f"({stale_for} ago) {finding.message}")


def _namespaces(snapshot: FleetSnapshot) -> Iterator[Finding]:
    for name, reading in snapshot.readings.items():
        poll, arm, fix = reading.poll, reading.arm_poll, command_line("doctor")
        if poll.failing_since:
            at = reading.read_at
            known = f"values are from {show_moment(at)}" if at else "it has not answered yet"
            message = f"{poll.health}; {known}"
            if poll.health is Health.DENIED and snapshot.settings.namespaces[name].entities:
                message = "its counts need Manage; the entities in the config can be peeked"
            if poll.health is Health.THROTTLED and (traffic := snapshot.traffic(name)):
                busiest = ", ".join(path for path, _ in traffic.busiest(_BUSIEST))
                message = f"throttled; busiest: {busiest}; {known}" if busiest else message
            is_down = poll.health is Health.UNREACHABLE
            is_grave = is_down and snapshot.settings.namespaces[name].is_production
            grade = Severity.CRITICAL if is_grave and name in snapshot.serving else Severity.WARNING
            fix = fix if poll.health is Health.DENIED else command_line("show", name)
            rule = f"namespace-{poll.health}"
            yield Finding(rule, grade, name, message, fix, poll.failing_since)
        elif arm.failing_since and _has_answered(snapshot, reading, arm.failing_since):
            message = f"ARM is {arm.health}, so its pairing is not known"
            yield Finding("pairing-unread", Severity.UNKNOWN, name, message, fix, arm.failing_since)


def _has_answered(snapshot: FleetSnapshot, reading: Reading, since: datetime) -> bool:
    """In an outage ARM fails at once, while the namespace's own poll is still to time out."""
    if snapshot.is_watched and reading.poll.ok:
        return reading.read_at is not None and reading.read_at > since
    return reading.poll.health is not Health.WAITING


def _link(snapshot: FleetSnapshot, link: Link) -> Finding | None:
    grade = severity(snapshot, link)
    if grade is None:
        return None
    if link.state is LinkState.MISSING:
        is_configured = link.name in snapshot.settings.groups
        fix = command_line("replicate", "apply", link.name) if is_configured else "topology"
        message = f"nothing is copied to {link.target}: {link.detail}"
        return Finding("link-missing", grade, link.source, message, fix)
    lag = show_duration(link.lag_seconds or 0)
    is_stalled = link.state is LinkState.STALLED and not link.is_near_limit
    if link.subscription and link.is_near_limit:
        message = f"lag {lag} is {link.detail}"
    else:
        waiting = f"{link.backlog:,} waiting" if link.backlog else ""
        head = f"stalled, lag {lag}" if is_stalled else f"lag {lag}"
        message = ", ".join(filter(None, [head, waiting, link.detail]))
    rule, address = "link-stalled" if is_stalled else "lag", link.subscription or link.namespace
    return Finding(rule, grade, address, message, command_line("lag", link.name), link.since)


def _pairings(snapshot: FleetSnapshot) -> Iterator[Finding]:
    for pair in snapshot.pairs:
        if not pair.protected:
            is_unpaired = pair.scheme == GEO_DR and pair.state == "unpaired"
            cause = f"{pair.primary} has no secondary" if is_unpaired else f"it is {pair.state}"
            fix = command_line("reprotect" if is_unpaired else "check", pair.name)
            message = f"unprotected: {cause}"
            yield Finding("unprotected-pairing", Severity.WARNING, pair.name, message, fix)


def _stranded(snapshot: FleetSnapshot) -> Iterator[Finding]:
    primaries = {pair.name: pair.primary for pair in snapshot.pairs}
    for name, former in snapshot.former_primaries.items():
        reading, primary = snapshot.readings[name], primaries[former.alias]
        held = reading.held
        if held != 0:
            count = "messages may be" if held is None else count_of(held, "message")
            message = f"{count} stranded by the failover of {former.alias}"
            grade = Severity.CRITICAL if held else Severity.UNKNOWN
            can_move = reading.poll.ok and reading.active and primary in snapshot.readings
            fix = command_line("move", name, primary) if can_move else command_line("status", name)
            # It may have been last seen long before the failover, which only the journal dates.
            left = (
                s for s in snapshot.record.switches if (s.name, s.source) == (former.alias, name)
            )
            since = next((max(switch.since, former.last_seen) for switch in left), None)
            finding = Finding("stranded-messages", grade, name, message, fix, since)
            yield _dated(snapshot, finding)


def _of_checks(snapshot: FleetSnapshot) -> Iterator[Finding]:
    """One for each rule and address, however many hits and schemes it has."""
    hits: dict[tuple[str, str], dict[str, Finding]] = {}
    for name, findings in (snapshot.check_findings or {}).items():
        for finding in findings or ():
            own = hits.setdefault((finding.rule, finding.address), {})
            own.setdefault(finding.message, replace(finding, fix=check_line(name)))
    for first, *others in map(dict.values, hits.values()):
        more = f" ({len(others):,} more)" if others else ""
        yield replace(first, message=f"fails the check {first.rule}: {first.message}{more}")


def check_in_short(finding: Finding) -> list[str]:
    sentence = finding.message.partition(". ")[0]
    cause = sentence.partition(": ")[2]
    return [sentence, cause, cause.partition(": ")[0]]


def _runs(snapshot: FleetSnapshot) -> Iterator[Finding]:
    for run in snapshot.open_runs:
        fix, since = command_line("journal", "resume", run.run), run.ended_at or run.started_at
        message = f"unfinished ({run.status}): {run.line}"
        yield Finding("unfinished-run", Severity.WARNING, run.run, message, fix, since)


def _dead_letters(snapshot: FleetSnapshot, entity: Entity) -> Finding | None:
    limits, address = snapshot.thresholds(entity.address), entity.address
    grade = graded(entity.dead, limits.dead_letters_warning, limits.dead_letters_critical)
    if grade is None:
        return None
    counts = (
        (entity.dead_letter, "dead letter"),
        (entity.transfer_dead_letter, "transfer dead letter"),
    )
    parts = [count_of(count, noun) for count, noun in counts if count]
    if round(growth := snapshot.rate(address, "dead") or 0):
        parts.append(str(show_rate(growth)))
    reasons = snapshot.readings[address.namespace].reasons.get(address)
    if top := snapshot.top_reason(address):
        # What is true of the whole queue must not be read as the cause of its growth.
        parts.append(f"in all {top}" if growth > 0 and not top.is_of_newest else str(top))
    trend = snapshot.trend(address.namespace)
    since = trend.crossed(address, "dead", max(1, entity.dead * _STRAGGLERS))
    since = since or (reasons.oldest_at if reasons else None)
    return Finding("dead-letters", grade, address, ", ".join(parts), triage_line(entity), since)


def _entities(snapshot: FleetSnapshot, reading: Reading) -> Iterator[Finding | None]:
    lowest = snapshot.settings.thresholds.lowest
    deep = max(1, lowest("active_warning", "active_critical"))
    filling = lowest("full_warning_percent", "full_critical_percent") / 100
    for entity in reading.entities.values():
        if entity.active and entity.active >= deep:
            yield _backlog(snapshot, entity)
        if entity.size_bytes and (entity.fullness or 0) >= filling:
            yield _nearly_full(snapshot, entity)
        if entity.definition.status != "Active":
            yield _disabled(entity)
        if entity.is_limited and entity.kind is not Kind.SUBSCRIPTION:
            message = f"{entity.availability}: a partition is down, so its counts are unknown"
            fix = command_line("show", entity.address)
            yield Finding("entity-limited", Severity.WARNING, entity.address, message, fix)
    for entity in reading.forwarding:
        yield _blocked_forward(snapshot, entity)


def _backlog(snapshot: FleetSnapshot, entity: Entity) -> Finding | None:
    limits, address = snapshot.thresholds(entity.address), entity.address
    grade = graded(entity.active or 0, limits.active_warning, limits.active_critical)
    parts = [f"{entity.active:,} waiting", show_rate(snapshot.rate(address, "active"))]
    if (seconds := snapshot.seconds_to_drain(address)) is not None:
        parts.append(f"drains in {show_roughly(seconds)}")
    since = snapshot.trend(address.namespace).crossed(address, "active", limits.active_warning)
    message, fix = ", ".join(filter(None, parts)), command_line("show", address)
    return Finding("backlog", grade, address, message, fix, since) if grade else None


def _nearly_full(snapshot: FleetSnapshot, entity: Entity) -> Finding | None:
    limits, share = snapshot.thresholds(entity.address), entity.fullness or 0
    grade = graded(share * 100, limits.full_warning_percent, limits.full_critical_percent)
    message = f"{min(share, 1):.0%} full"
    if share >= _FULL:
        message += ": sends are refused"
    elif (left := snapshot.seconds_until_full(entity)) is not None:
        message += f", and refuses sends in {show_duration(left)}"
    tier = snapshot.readings[entity.address.namespace].tier
    fix = line_that_enlarges(entity, tier) or command_line("show", entity.address)
    return Finding("nearly-full", grade, entity.address, message, fix) if grade else None


def _disabled(entity: Entity) -> Finding:
    definition = entity.definition
    uses = {"sends": definition.accepts_sends, "receives": definition.accepts_receives}
    refused = " and ".join(use for use, accepted in uses.items() if not accepted)
    verb = "unfence" if definition.status.endswith("Disabled") else "show"
    message, fix = f"{definition.status}: {refused} are refused", command_line(verb, entity.address)
    return Finding("entity-disabled", Severity.WARNING, entity.address, message, fix)


def forward_obstacle(snapshot: FleetSnapshot, destination: Address, waiting: int) -> str | None:
    """Why a forward cannot deliver. `waiting` counts the messages that it holds up."""
    entity = snapshot.entity(destination)
    if entity is None:
        return "does not exist"
    if not entity.definition.accepts_sends:
        return f"is {entity.definition.status}"
    # A large message is refused well before the quota is used to the last byte.
    nearly = snapshot.thresholds(destination).full_warning_percent / 100
    if (entity.fullness or 0) >= (nearly if waiting else _FULL):
        return "is full"
    return None


def _blocked_forward(snapshot: FleetSnapshot, entity: Entity) -> Finding | None:
    definition, passing = entity.definition, (entity.active or 0) + (entity.transfer or 0)
    forwards = (
        (definition.forward_to, passing, passing + entity.dead),
        (definition.forward_dead_letters_to, entity.dead_letter or 0, entity.dead_letter or 0),
    )
    for path, queued, held_up in forwards:
        destination = entity.address.with_path(path or "")
        obstacle = forward_obstacle(snapshot, destination, held_up) if path else None
        if obstacle or (path and queued >= _STUCK):
            message = f"cannot forward: {destination} {obstacle or 'is not keeping up'}"
            message += f"; {held_up:,} held up" if held_up else ""
            grade = Severity.CRITICAL if obstacle and held_up else Severity.WARNING
            shown = snapshot.entity(destination) or entity
            fix = command_line("show", shown.address)
            return Finding("forward-blocked", grade, entity.address, message, fix)
    return None
