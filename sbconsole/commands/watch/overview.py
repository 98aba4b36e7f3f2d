"""`overview`: what is wrong, since when, and what to do next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import asdict

from sbconsole.commands.live import live
from sbconsole.commands.watch.backlogs import oldest_column, rate_columns
from sbconsole.commands.watch.failovers import failover_blocks, namespace_note
from sbconsole.commands.watch.lag import lag_cell
from sbconsole.commands.watch.remedies import remedy_for
from sbconsole.commands.watch.status import (
    TREND_POINTS,
    dead_cell,
    entity_actions,
    entity_table,
    namespace_record,
    staleness,
)
from sbconsole.model.address import Address
from sbconsole.model.errors import Exit
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.episodes import Acknowledgement, FindingKey
from sbconsole.model.fleet.findings import Finding, Severity, exit_for
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.replication.lag import Link, LinkState
from sbconsole.model.report.blocks import Block, Cell, Column, Report, Table, Tone, Toned, sparkline
from sbconsole.model.report.diagrams import short
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import age, show_duration, show_moment
from sbconsole.operations.monitor.alerts import check_in_short
from sbconsole.operations.monitor.consumption import (
    CONSUMPTION_RULES,
    consumption_in_short,
    not_aged,
)
from sbconsole.operations.monitor.failover_alerts import FAILED_OVER, wordings_of
from sbconsole.operations.monitor.failovers import failed_over
from sbconsole.operations.monitor.lag import links
from sbconsole.operations.monitor.named_entities import named_but_unread
from sbconsole.operations.monitor.regions import region_down_in_short
from sbconsole.operations.monitor.snapshot import EVERYTHING, FleetSnapshot
from sbconsole.operations.monitor.standing_checks import REPORTED_CHECKS
from sbconsole.operations.monitor.tracking import acknowledgement_of, attention

_JUST_NOTICED = 3.0  # seconds; a problem seen so lately may well be older than this process
_ACKNOWLEDGEMENT_KEYS = (
    *("address", "rule", "severity", "by", "at", "until", "note"),
    *("lifted_at", "lifted_because"),
)


class Protection(NamedTuple):
    """What stands in for a namespace if its region fails."""

    code: str | None  # for scripts, as it was released
    cell: Toned


@dataclass(frozen=True, kw_only=True)
class Dashboard(Report):
    """It also holds its tables by name, for the console's panels."""

    findings: Table[Finding]
    acknowledged: int
    """How many of the findings are. They come last."""
    namespaces: Table[Reading]
    named: Table[Entity]
    """The entities in the config whose namespaces refuse to list them."""
    links: Sequence[Link]


@live(EVERYTHING)
def overview(snapshot: FleetSnapshot, *, fail_on: str | None = None) -> Report:
    (findings, quiet), found = attention(snapshot), links(snapshot)
    readings = list(snapshot.readings.values())
    namespaces = Table(
        _columns(snapshot, found),
        readings,
        key=lambda reading: reading.name,
        actions=lambda reading: namespace_actions(snapshot, reading.name),
    )
    data = {
        "attention": findings,
        "acknowledged": (_acknowledged_record(snapshot, finding) for finding in quiet),
        "failed_over": (moved := failed_over(snapshot)),
        "namespaces": (_record(snapshot, reading) for reading in readings),
    }
    denied = (reading.name for reading in readings if reading.poll.health is Health.DENIED)
    named = replace(
        entity_table(snapshot, named_but_unread(snapshot, denied)), title="NAMED IN THE CONFIG"
    )
    alerts = alert_table(snapshot, [*findings, *quiet], found)
    if quiet:
        rest = "" if findings else "nothing, and "
        alerts = replace(alerts, title=f"{alerts.title} ({rest}{len(quiet):,} acknowledged)")
    blocks: list[Block] = [alerts, *failover_blocks(snapshot, moved), namespaces]
    blocks += [named] if named.rows else []
    return Dashboard(
        data,
        blocks,
        "attention",
        notes=_not_judged(snapshot) if fail_on else [],
        exit=_verdict(snapshot, findings, Severity(fail_on)) if fail_on else Exit.DONE,
        findings=alerts,
        acknowledged=len(quiet),
        namespaces=namespaces,
        named=named,
        links=found,
    )


def _verdict(snapshot: FleetSnapshot, findings: Sequence[Finding], fail_on: Severity) -> Exit:
    """An entity whose peek failed has a finding. One that deletes itself is never peeked."""

    def is_left_out(entity: Entity) -> bool:
        sample = snapshot.readings[entity.address.namespace].oldest.get(entity.address)
        return entity.definition.auto_delete_after is None and (not sample or sample.is_known)

    code = exit_for(findings, fail_on)
    return Exit.PARTIAL if code is Exit.DONE and any(map(is_left_out, not_aged(snapshot))) else code


def _not_judged(snapshot: FleetSnapshot) -> list[str]:
    if not (entities := not_aged(snapshot)):
        return []
    count, first = count_of(len(entities), "entity", "entities"), entities[0].address
    return [f"The oldest message was not seen in {count} with messages, such as {first}."]


def acknowledgement_record(given: Acknowledgement) -> dict[str, Any]:
    return {key: getattr(given, key) for key in _ACKNOWLEDGEMENT_KEYS}


def _acknowledged_record(snapshot: FleetSnapshot, finding: Finding) -> dict[str, Any]:
    given = snapshot.acknowledgements[FindingKey.of(finding)]
    return acknowledgement_record(given) | asdict(finding)


def quietly(given: Acknowledgement, words: str) -> list[str]:
    """Ever shorter ways to say an acknowledged finding. The note is the last to go."""
    until, note = f"until {show_moment(given.until)}", " ".join(given.note.split())
    if not note:
        return [f"{words} ({given.by}, {until})", f"{words} ({until})", words]
    return [f"{note} ({given.by}, {until}): {words}", f"{note} ({until})", note]


def wordings(snapshot: FleetSnapshot, finding: Finding, found: Sequence[Link]) -> list[str]:
    """Ever shorter ways to say a finding, each of which keeps its cause."""
    address, shorter = Address(finding.address), []
    entity = snapshot.entity(address)
    reading = snapshot.readings.get(address.namespace)
    top = snapshot.top_reason(address) if entity and finding.rule == "dead-letters" else None
    if entity and reading and top:
        count = f"{entity.dead:,} dead" + ("" if reading.poll.ok else " earlier")
        count += ", now" if top.is_of_newest else ":"
        shorter = [f"{count} {top.percent} {top.reason}", f"{count} {top.reason}", top.reason]
    elif finding.rule in REPORTED_CHECKS:
        shorter = check_in_short(finding)
    elif finding.rule in CONSUMPTION_RULES:
        shorter = consumption_in_short(finding, entity)
    elif finding.rule == "region-down":
        shorter = region_down_in_short(finding)
    elif finding.rule == FAILED_OVER:
        shorter = [
            t for each in failed_over(snapshot, address) for t in wordings_of(snapshot, each)
        ]
    elif finding.rule in ("lag", "link-stalled"):
        for link in found:
            if address == (link.subscription or link.namespace) and link.detail:
                shorter = [
                    f"{show_duration(link.lag_seconds or 0)} lag, {link.detail}",
                    link.detail,
                ]
                if problem := link.app_problem:
                    effect = "copies are expiring" if link.is_past_limit else link.state
                    shorter += [f"{effect}: {problem}", f"{link.state}: {problem}", problem]
    return [finding.message, *shorter]


def alert_table(
    snapshot: FleetSnapshot, findings: Sequence[Finding], found: Sequence[Link]
) -> Table[Finding]:
    labels = {str(link.subscription): link.label for link in found}

    def where(finding: Finding) -> str:
        is_of_link = finding.rule in ("lag", "link-stalled") and finding.address in labels
        return labels[finding.address] if is_of_link else short(finding.address)

    def lasted(finding: Finding) -> str:
        """A plus sign says that it may have begun before it was first seen."""
        seconds = age(finding.since) if finding.since else 0
        episode = snapshot.episodes.get(FindingKey.of(finding))
        or_more = "+" if episode and not episode.is_dated else ""
        shown = show_duration(seconds).partition(" ")[0] + or_more
        return shown if seconds >= _JUST_NOTICED else ""

    def label(finding: Finding) -> Cell:
        is_quiet = acknowledgement_of(snapshot, finding)
        return Toned("ACK", Tone.MUTED) if is_quiet else finding.severity.label

    def rank(finding: Finding) -> int:
        return finding.severity.rank + len(Severity) * bool(acknowledgement_of(snapshot, finding))

    def key(finding: Finding) -> str:
        """It changes with an acknowledgement, so that the cursor does not follow to the end."""
        state = " acknowledged" if acknowledgement_of(snapshot, finding) else ""
        return f"{finding.address} {finding.rule}{state}"

    def words(finding: Finding) -> str:
        given = acknowledgement_of(snapshot, finding)
        return quietly(given, finding.message)[0] if given else finding.message

    is_waiting = any(r.poll.health is Health.WAITING for r in snapshot.readings.values())
    columns: list[Column[Finding]] = [
        Column("", label, sort=rank),
        Column(
            "", toned(snapshot, where), flexible=any(len(each.address) > 48 for each in findings)
        ),
        Column(
            "", toned(snapshot, lasted), numeric=True, sort=lambda f: age(f.since) if f.since else 0
        ),
        Column("", toned(snapshot, words), flexible=True),
    ]
    return Table(
        columns,
        findings,
        "NEEDS ATTENTION",
        "Nothing in what has been read so far." if is_waiting else "Nothing.",
        key=key,
        actions=lambda finding: _finding_actions(snapshot, finding, found),
    )


def toned(snapshot: FleetSnapshot, text: Callable[[Finding], str]) -> Callable[[Finding], Cell]:
    """A column's cell, which is muted for an acknowledged finding."""
    return lambda f: Toned(text(f), Tone.MUTED) if acknowledgement_of(snapshot, f) else text(f)


def _finding_actions(
    snapshot: FleetSnapshot, finding: Finding, found: Sequence[Link]
) -> dict[str, str]:
    actions: dict[str, str] = {}
    if finding.rule == "unfinished-run":
        verbs = ("show", "resume", "abandon")
        actions = {verb: command_line("journal", verb, finding.address) for verb in verbs}
    elif finding.rule == FAILED_OVER:
        actions = {"check": command_line("check", finding.address)}
        for each in failed_over(snapshot, finding.address):
            actions["show"] = command_line("lag", each.name)
            actions |= {"failback": each.failback} if each.failback else {}
    elif finding.address in snapshot.readings:
        actions = namespace_actions(snapshot, finding.address)
    elif entity := snapshot.entity(Address(finding.address)):
        actions = entity_actions(entity)
        if finding.rule == "dead-letters":
            actions["peek"] = actions["dead-letters"]
    lift = ["--clear"] if acknowledgement_of(snapshot, finding) else []
    actions["acknowledge"] = command_line("ack", finding.address, "--rule", finding.rule, *lift)
    return actions | {"open": remedy_for(snapshot, finding, found).line}


def namespace_actions(snapshot: FleetSnapshot, name: str) -> dict[str, str]:
    verbs = {"open": "status", "show": "show", "dead-letters": "spillover", "check": "check"}
    actions = {action: command_line(verb, name) for action, verb in verbs.items()}
    for pair in snapshot.pairs:
        if name in (pair.primary, pair.secondary) or name == pair.name:
            actions["failover"] = command_line("failover", pair.name)
    if former := snapshot.former_primaries.get(name):
        actions["failback"] = command_line("failback", former.alias)
    return actions


def protection(snapshot: FleetSnapshot, name: str) -> Protection:
    for pair in snapshot.pairs:
        if pair.scheme == GEO_DR and name == pair.secondary:
            words = f"secondary of {pair.primary}"
            return Protection(f"geo-dr < {pair.primary}", Toned(words, Tone.MUTED))
        if name == (pair.name if pair.scheme == GEO_REPLICATION else pair.primary):
            code, scheme = (
                (GEO_DR, "Geo-DR") if pair.scheme == GEO_DR else ("geo-rep", "Geo-Replication")
            )
            if pair.protected:
                words = f"{scheme} to {pair.secondary}"
                return Protection(f"{code} > {pair.secondary}", Toned(words, Tone.PLAIN))
            state = pair.state.upper()
            return Protection(f"{code} {state}", Toned(f"{scheme} {state}", Tone.WARNING))
    if name in snapshot.former_primaries:
        return Protection("former primary", Toned("former primary", Tone.WARNING))
    reading = snapshot.readings[name]
    if groups := sum(any(m.namespace == name for m in group.members) for group in snapshot.groups):
        total = sum(entity.kind is not Kind.SUBSCRIPTION for entity in reading.entities.values())
        words = f"groups cover {groups} of {total:,}" if total >= groups else "covered by groups"
        return Protection(count_of(groups, "group"), Toned(words, Tone.PLAIN))
    none = "none" if reading.resource else None
    return Protection(none, Toned(none, Tone.MUTED))


def _record(snapshot: FleetSnapshot, reading: Reading) -> dict[str, Any]:
    return namespace_record(reading) | {
        "region": reading.resource and reading.resource.region,
        "active": reading.active,
        "dead_letter": reading.dead,
        "protection": protection(snapshot, reading.name).code,
    }


def _columns(snapshot: FleetSnapshot, found: Sequence[Link]) -> list[Column[Reading]]:
    def worst_link(reading: Reading) -> Link | None:
        copying = (link for link in found if link.state is not LinkState.NOT_REPLICATED)
        own = (link for link in copying if link.namespace == reading.name)
        return max(own, key=lambda k: (k.lag_seconds or 0, k.lag_seconds is None), default=None)

    def lag(reading: Reading) -> Cell:
        return lag_cell(snapshot, link) if (link := worst_link(reading)) else ""

    def trend(reading: Reading) -> Cell:
        """Gives way to the age of values that are no longer live."""
        if reading.poll.health is Health.SECONDARY:
            return Toned(reading.poll.health, Tone.MUTED)
        if reading.poll.failing_since and not reading.read_at:
            return Toned(reading.poll.health, Tone.WARNING)
        return staleness(reading) or sparkline(series(reading.name), top())

    @cache
    def series(name: str) -> list[int | None]:
        return snapshot.trend(name).series(None, "active", TREND_POINTS)

    @cache
    def top() -> int:
        return max(value or 0 for name in snapshot.readings for value in series(name))

    return [
        Column("NAMESPACE", lambda reading: reading.name, flexible=True),
        Column("REGION", lambda r: r.resource.region if r.resource else "", optional=True),
        Column("ACTIVE", lambda reading: reading.active, numeric=True),
        Column("TREND", trend),
        Column(
            "DEAD", lambda reading: dead_cell(snapshot, reading.name, reading.dead), numeric=True
        ),
        oldest_column(snapshot, lambda reading: Address(reading.name)),
        Column(
            "LAG", lag, numeric=True, sort=lambda r: ((k := worst_link(r)) and k.lag_seconds) or 0
        ),
        *rate_columns(snapshot, lambda reading: Address(reading.name)),
        Column("TIER", lambda reading: reading.tier, optional=True),
        Column(
            "PROTECTION",
            lambda r: namespace_note(snapshot, r.name) or protection(snapshot, r.name).cell,
            flexible=True,
        ),
    ]
