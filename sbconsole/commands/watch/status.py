"""`status`: entity depths, with their trend, their rates and the age of their oldest message."""

from collections.abc import Sequence
from typing import Any

from sbconsole.commands.live import live
from sbconsole.commands.watch.backlogs import (
    WORTH_TIMING,
    drain_time,
    graded_cell,
    oldest_column,
    rate_columns,
)
from sbconsole.commands.watch.failovers import entity_notes, failover_blocks, failovers_at
from sbconsole.model.address import Address, nearest_entity
from sbconsole.model.errors import BadInput, Exit
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.fleet.trends import Measure
from sbconsole.model.report.blocks import (
    Cell,
    Column,
    Report,
    Table,
    Tone,
    Toned,
    show_cell,
    show_rate,
    sparkline,
)
from sbconsole.model.text import command_line
from sbconsole.model.times import age, show_duration
from sbconsole.operations.monitor.failovers import failed_over, isolated_topics
from sbconsole.operations.monitor.globs import address_test, is_pattern, namespaces_matching
from sbconsole.operations.monitor.named_entities import named_but_unread, not_covered
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads

TREND_POINTS = 8


@live(Reads.DEPTHS, extras=Reads.OLDEST | Reads.RUNS, over_time=Reads.RESOURCES | Reads.TRAFFIC)
def status(snapshot: FleetSnapshot, *, glob: str | None) -> Report:
    readings = [snapshot.readings[name] for name in namespaces_matching(snapshot, glob)]
    wanted = address_test(snapshot, glob)
    entities = [e for reading in readings for e in reading.entities.values() if wanted(e.address)]
    unread = [
        e for e in named_but_unread(snapshot, (r.name for r in readings)) if wanted(e.address)
    ]
    entities += unread
    all_read = all(reading.poll.ok for reading in readings)
    if glob and "/" in glob.strip("/") and not is_pattern(glob) and not entities and all_read:
        meant = Address(glob.strip().rstrip("/")).with_namespace(readings[0].name)
        if readings[0].is_partial:
            raise not_covered(snapshot.settings, meant)
        raise BadInput(f"{glob} does not exist.{nearest_entity(meant, readings[0].entities)}")
    is_whole = "/" not in (glob or "").strip("/")
    places = {Address(r.name) for r in readings} if is_whole else {e.address for e in entities}
    moved = failovers_at(snapshot, *places)
    data = {
        "failed_over": moved,
        "namespaces": map(namespace_record, readings),
        "entities": (entity_record(snapshot, entity) for entity in entities),
    }
    empty = "No entities." if all_read else "No entities have been read yet."
    if {reading.poll.health for reading in readings} == {Health.SECONDARY}:
        empty = "A Geo-DR secondary does not list its entities. They mirror its primary's."
    notes = [
        f"{reading.name}: only the entities that its config or connection string names are shown."
        for reading in readings
        if reading.is_partial and "/" not in (glob or "")
    ]
    notes += (
        f"The oldest messages are not known. {poll.cause}"
        for reading in readings
        if reading.poll.ok and (poll := reading.polls.get(Reads.OLDEST.field)) and poll.cause
    )
    table, code = entity_table(snapshot, entities, empty), Exit.PARTIAL if unread else Exit.DONE
    return Report(
        data, [table, *failover_blocks(snapshot, moved)], records="entities", notes=notes, exit=code
    )


def entity_table(snapshot: FleetSnapshot, entities: list[Entity], empty: str = "") -> Table[Entity]:
    columns = _columns(snapshot, entities)
    return Table(columns, entities, empty=empty, key=lambda e: e.address, actions=entity_actions)


def namespace_record(reading: Reading) -> dict[str, Any]:
    return {
        "name": reading.name,
        "state": reading.poll.health,
        "cause": reading.poll.cause,
        "tier": reading.tier,
        "read_at": reading.read_at,
    }


def entity_record(snapshot: FleetSnapshot, entity: Entity) -> dict[str, Any]:
    oldest = snapshot.readings[entity.address.namespace].oldest_of(entity.address)
    rates, drains_in = snapshot.rates(entity.address), snapshot.seconds_to_drain(entity.address)
    record = {
        "address": entity.address,
        "kind": entity.kind,
        "status": entity.definition.status,
        "availability": entity.availability,
        "active": entity.active,
        "dead_letter": entity.dead_letter,
        "scheduled": entity.scheduled,
        "transfer_dead_letter": entity.transfer_dead_letter,
        "size_bytes": entity.size_bytes,
        "active_per_minute": snapshot.rate(entity.address, "active"),
        "dead_letter_per_minute": snapshot.rate(entity.address, "dead"),
        "read_at": entity.read_at,
        "oldest_at": oldest.waiting_since if oldest else None,
        "incoming_per_minute": rates.incoming if rates else None,
        "outgoing_per_minute": rates.outgoing if rates else None,
        "drains_in_seconds": drains_in and round(drains_in),
    }
    if snapshot.entity(entity.address) is None:
        return dict.fromkeys(record) | {"address": entity.address, "kind": _kind(snapshot, entity)}
    return record


def _kind(snapshot: FleetSnapshot, entity: Entity) -> Kind | None:
    """An entity that was never read may be a queue or a topic."""
    return entity.kind if entity.address.subscription or snapshot.entity(entity.address) else None


def entity_actions(entity: Entity) -> dict[str, str]:
    address = entity.address
    actions = {"show": command_line("show", address), "peek": command_line("peek", address)}
    if entity.kind is not Kind.QUEUE:
        actions["tap"] = command_line("tap", address.send_target)
    if entity.kind is Kind.TOPIC:
        return actions | {"open": command_line("status", f"{address}/subscriptions/*")}
    if entity.definition.requires_session:
        actions["sessions"] = command_line("session", "list", address)
    only_transfer = entity.transfer_dead_letter and not entity.dead_letter
    sub_queue = ["--transfer-dlq"] if only_transfer else []
    dead_letters = command_line("peek", address, *(sub_queue or ["--dlq"]))
    return actions | {
        "open": dead_letters if entity.dead and not entity.active else actions["peek"],
        "dead-letters": dead_letters,
        "follow": command_line("peek", address, "--follow"),
        "triage": command_line("triage", address, *sub_queue),
        "replay": command_line("replay", address, *sub_queue),
        "audit": command_line("dedup-audit", address),
    }


def failover_actions(name: str) -> dict[str, str]:
    return {verb: command_line(verb, name) for verb in ("check", "failover", "failback")}


def dead_cell(snapshot: FleetSnapshot, address: str, count: int | None) -> Cell:
    limits = snapshot.thresholds(address)
    return graded_cell(count, count or 0, limits.dead_letters_warning, limits.dead_letters_critical)


def staleness(reading: Reading) -> Cell:
    """Empty while a namespace answers; otherwise how old its values are."""
    if reading.poll.ok or not reading.read_at:
        return ""
    tone = Tone.MUTED if reading.poll.health is Health.WAITING else Tone.WARNING
    return Toned(f"{show_duration(age(reading.read_at))} old", tone)


def trend_column(
    snapshot: FleetSnapshot, entities: Sequence[Entity], measure: Measure
) -> Column[Entity]:
    """Its sparklines share a scale: the deepest that an entity of their namespaces has been."""
    names = {entity.address.namespace for entity in entities}
    top = max((snapshot.trend(name).peaks[measure] for name in names), default=0)

    def cell(entity: Entity) -> Cell:
        trend = snapshot.trend(entity.address.namespace)
        values = trend.series(entity.address, measure, TREND_POINTS)
        return _unless_topic(entity, sparkline(values, top))

    return Column("TREND", cell, optional=True)


def full_cell(snapshot: FleetSnapshot, entity: Entity) -> Cell:
    """A subscription has no quota of its own: it fills its topic."""
    if entity.fullness is None:
        return "" if entity.kind is Kind.SUBSCRIPTION else None
    percent, limits = entity.fullness * 100, snapshot.thresholds(entity.address)
    tone = Tone.MUTED if percent < 1 else Tone.PLAIN
    if percent >= limits.full_warning_percent:
        tone = Tone.CRITICAL if percent >= limits.full_critical_percent else Tone.WARNING
    return Toned(f"{percent:.0f}%", tone)


def rate_column(
    snapshot: FleetSnapshot, title: str, measure: Measure, *, optional: bool = False
) -> Column[Entity]:
    def cell(entity: Entity) -> Cell:
        rate = snapshot.rate(entity.address, measure)
        tone = Tone.PLAIN if rate and round(rate) else Tone.MUTED
        return _unless_topic(entity, Toned(show_rate(rate), tone))

    return Column(
        title,
        cell,
        numeric=True,
        optional=optional,
        sort=lambda entity: snapshot.rate(entity.address, measure) or 0,
    )


def _unless_topic(entity: Entity, cell: Cell) -> Cell:
    return "" if entity.kind is Kind.TOPIC else cell


def _columns(snapshot: FleetSnapshot, entities: Sequence[Entity]) -> list[Column[Entity]]:
    roles, isolated = entity_notes(failed_over(snapshot)), isolated_topics(snapshot)

    def note(entity: Entity) -> Cell:
        address, usual = entity.address, usual_note(entity)
        if not (roles or isolated):
            return usual
        role = roles.get(address) or roles.get(address.send_target) or roles.get(address.namespace)
        role = role or (Toned("isolated", Tone.WARNING) if address in isolated else None)
        if role and usual:
            return Toned(f"{role.value}; {show_cell(usual)[0]}", role.tone)
        return role or usual

    def usual_note(entity: Entity) -> Cell:
        if snapshot.entity(entity.address) is None:
            return Toned("not counted", Tone.MUTED)
        if stale := staleness(snapshot.readings[entity.address.namespace]):
            return stale
        if entity.is_limited:
            return Toned(entity.availability, Tone.WARNING)
        status, forward = entity.definition.status, entity.definition.forward_to
        if status != "Active":
            return Toned(f"{status} → {forward}" if forward else status, Tone.WARNING)
        if entity.transfer_dead_letter:
            return Toned(f"{entity.transfer_dead_letter:,} transfer dead", Tone.WARNING)
        if (entity.active or 0) >= WORTH_TIMING and (left := drain_time(snapshot, entity.address)):
            return Toned(f"drains in {left}", Tone.GOOD)
        return Toned(f"→ {forward}", Tone.MUTED) if forward else ""

    return [
        Column("ADDRESS", lambda e: e.address, flexible=True),
        Column("ACTIVE", lambda e: _unless_topic(e, e.active), numeric=True),
        Column(
            "DEAD",
            lambda e: _unless_topic(e, dead_cell(snapshot, e.address, e.dead_letter)),
            numeric=True,
        ),
        oldest_column(snapshot, lambda entity: entity.address),
        rate_column(snapshot, "GROWTH", "active"),
        Column(
            "FULL",
            lambda e: full_cell(snapshot, e),
            numeric=True,
            optional=True,
            sort=lambda e: (e.fullness or 0) * 100,
        ),
        trend_column(snapshot, entities, "active"),
        *rate_columns(snapshot, lambda entity: entity.address),
        rate_column(snapshot, "DEAD GROWTH", "dead", optional=True),
        Column("SCHEDULED", lambda e: e.scheduled or "", numeric=True, optional=True),
        Column("KIND", lambda e: Toned(_kind(snapshot, e), Tone.MUTED), optional=True),
        Column("NOTE", note, flexible=True),
    ]
