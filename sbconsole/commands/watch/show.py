"""`show`: one namespace or entity, with its settings, rules and charts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from sbconsole.commands.watch.backlogs import FAR_OFF, backlog_facts, busiest, busiest_facts
from sbconsole.commands.watch.failovers import failover_blocks, failovers_at
from sbconsole.commands.watch.overview import alert_table, protection
from sbconsole.commands.watch.remedies import Scheme, schemes_of
from sbconsole.commands.watch.status import (
    entity_record,
    entity_table,
    failover_actions,
    namespace_record,
)
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, Exit, ServiceError, did_you_mean
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.report.blocks import (
    Block,
    Cell,
    Column,
    Facts,
    Report,
    Table,
    show_rate,
    sparkline,
)
from sbconsole.model.sql import Rule, as_sql
from sbconsole.model.text import command_line
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.monitor.charts import Chart, read_charts
from sbconsole.operations.monitor.failover_alerts import FAILED_OVER
from sbconsole.operations.monitor.globs import address_test
from sbconsole.operations.monitor.lag import links
from sbconsole.operations.monitor.named_entities import named_but_unread, not_covered
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads
from sbconsole.operations.monitor.tracking import attention

_READS = Reads.DEPTHS | Reads.RESOURCES
_EXTRAS = Reads.RUNS | Reads.BACKFILL | Reads.OLDEST | Reads.TRAFFIC
_RULES_OF_AT_MOST = 20  # subscriptions of a topic; each costs a request
_NO_RULE = [("none", "it receives nothing")]


@dataclass(frozen=True, kw_only=True)
class EntityReport(Report):
    """It also holds apart what a snapshot lacks, so that the console can keep the rest live."""

    address: Address
    rules: Sequence[Facts] = ()
    charts: Sequence[Chart] = ()


class Summary(NamedTuple):
    """What a snapshot says of a namespace or an entity."""

    rows: Table[Any]  # the entity, a topic's subscriptions, or a namespace's schemes
    findings: Table[Finding]
    settings: Facts


@dataclass
class _Page:
    data: dict[str, Any] = field(default_factory=dict)
    rules: list[Facts] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)


async def show(context: Context, *, address: str) -> EntityReport:
    physical = await context.resolve(address)
    name = physical.namespace
    context.monitor.ask_for(address_test(context.monitor.snapshot, physical))
    snapshot = await context.monitor.read(_READS | _EXTRAS, [name])
    reading, entity = snapshot.readings[name], snapshot.entity(physical)
    page = _Page(gaps=snapshot.gaps(_READS, [name]))
    if physical.path and entity is None:
        if named := [e for e in named_but_unread(snapshot, [name]) if e.address == physical]:
            record, table = entity_record(snapshot, named[0]), entity_table(snapshot, named)
            notes = page.gaps or [f"{physical} is missing, or you may not read it."]
            return EntityReport(record, [table], notes=notes, exit=Exit.PARTIAL, address=physical)
        if not reading.poll.ok:
            raise ServiceError(f"Nothing is known of {physical}. {reading.poll.cause}")
        if reading.is_partial:
            raise not_covered(context.settings, physical)
        raise BadInput(f"{physical} does not exist.{did_you_mean(physical, reading.entities)}")
    if entity:
        page.data |= entity_record(snapshot, entity)
        page.data["settings"] = msgspec.structs.asdict(entity.definition)
        await _add_rules(page, context, snapshot, entity)
    else:
        page.data |= namespace_record(reading) | {"resource": reading.resource}
        page.data |= {"active": reading.active, "dead_letter": reading.dead}
        ranked = busiest(snapshot, name)
        page.data["busiest"] = ranked and [{"path": p, **rates._asdict()} for p, rates in ranked]
    await _add_charts(page, context, reading, physical)
    page.data["failed_over"] = moved = failovers_at(snapshot, physical)
    rows, findings, settings = summarise(context.monitor.findings.recalled(snapshot), physical)
    blocks: list[Block] = [
        *(table for table in (rows, findings) if table.rows),
        *failover_blocks(snapshot, moved),
        settings,
        *page.rules,
    ]
    if page.charts:
        heading = "TOPIC'S METRIC" if physical.subscription else "METRIC"
        blocks.append(_chart_table(page.charts, heading))
    return EntityReport(
        page.data,
        blocks,
        notes=[*page.gaps, *page.hints],
        exit=Exit.PARTIAL if page.gaps else Exit.DONE,
        address=physical,
        rules=page.rules,
        charts=page.charts,
    )


def summarise(snapshot: FleetSnapshot, address: Address) -> Summary:
    moved = {(FAILED_OVER, each.name) for each in failovers_at(snapshot, address)}
    found = (finding for part in attention(snapshot) for finding in part)
    own = [f for f in found if f.address == address or (f.rule, f.address) in moved]
    findings = alert_table(snapshot, own, links(snapshot))
    if not address.path:
        facts = _namespace_facts(snapshot, snapshot.readings[address])
        return Summary(_scheme_table(snapshot, address), findings, facts)
    if entity := snapshot.entity(address):
        rows = entity_table(snapshot, snapshot.subscriptions(address) or [entity])
        return Summary(
            rows, findings, _facts(_settings(snapshot, entity), f"{entity.kind} {address}")
        )
    named = [e for e in named_but_unread(snapshot, [address.namespace]) if e.address == address]
    rows = entity_table(snapshot, named, f"{address} no longer exists.")
    return Summary(rows, findings, Facts([], address))


def key_figures(snapshot: FleetSnapshot, address: Address) -> Facts:
    """The few facts that go beside a chart."""
    reading, entity = snapshot.readings[address.namespace], snapshot.entity(address)
    wanted: tuple[str, ...]
    if entity is None:
        wanted = ("State", "Busiest", "", "Region", "Tier", "Protection", "Entities")
        facts = _namespace_facts(snapshot, reading).items
    else:
        wanted = ("Status", "Size", "Time to live", "Max delivery count", "Forwards to")
        facts = _settings(snapshot, entity)
    return _facts(
        [*present_facts(snapshot, address).items, *(f for f in facts if f[0] in wanted)], ""
    )


def present_facts(snapshot: FleetSnapshot, address: Address) -> Facts:
    """What is happening to its messages now."""
    entity = snapshot.entity(address)
    growth = show_rate(snapshot.rate(address, "dead")) if entity and entity.dead else ""
    facts = [
        ("Dead letter growth", growth),
        ("Top reason", str(snapshot.top_reason(address) or "")),
    ]
    return _facts([*backlog_facts(snapshot, address), *facts], "")


def _namespace_facts(snapshot: FleetSnapshot, reading: Reading) -> Facts:
    resource, name = reading.resource, reading.name
    units = f", {resource.capacity} MU" if resource and resource.capacity else ""
    facts: list[tuple[str, Cell]] = [
        ("State", reading.poll.cause or reading.poll.health),
        *busiest_facts(snapshot, name),
        ("Host", snapshot.settings.namespaces[name].host),
        ("Region", resource.region if resource else None),
        ("Tier", reading.tier and reading.tier + units),
        ("Protection", protection(snapshot, name).cell),
        ("Entities", len(reading.entities) if reading.read_at and not reading.is_partial else None),
        ("Active", reading.active),
        ("Dead letters", reading.dead),
        ("Read", reading.read_at),
    ]
    return _facts(facts, name)


def _scheme_table(snapshot: FleetSnapshot, namespace: str) -> Table[Scheme]:
    is_down = snapshot.readings[namespace].poll.health is Health.UNREACHABLE

    def actions(scheme: Scheme) -> dict[str, str]:
        found = failover_actions(scheme.name) | {"open": command_line("check", scheme.name)}
        if scheme.failover:
            found["failover"] = scheme.failover
            found["open"] = scheme.failover if is_down else found["open"]
        return found

    columns: list[Column[Scheme]] = [
        Column("PART OF", lambda scheme: scheme.name, flexible=True),
        Column("SCHEME", lambda scheme: scheme.kind),
        Column("ROLE", lambda scheme: scheme.role),
    ]
    empty = "It is in no pairing and no group, so nothing stands in for it."
    schemes = schemes_of(snapshot, namespace)
    return Table(columns, schemes, empty=empty, key=lambda scheme: scheme.name, actions=actions)


def _settings(snapshot: FleetSnapshot, entity: Entity) -> list[tuple[str, Cell]]:
    def span(seconds: float | None, otherwise: str = "") -> str:
        return otherwise if seconds is None else show_duration(seconds)

    settings, store = entity.definition, snapshot.entity(entity.address.send_target) or entity
    size, until_full = "", snapshot.seconds_until_full(entity)
    if store.fullness is not None:
        owner = "" if store is entity else "the topic's "
        size = f"{store.fullness:.1%} of {owner}{store.definition.max_size_megabytes:,} MB"
    on_expiry = ", then dead-lettered" if settings.dead_letter_on_expiry else ", then dropped"
    expires = settings.time_to_live is not None and entity.kind is not Kind.TOPIC
    largest = store.definition.max_message_kilobytes
    return [
        ("Status", settings.status),
        ("Availability", entity.availability if entity.is_limited else ""),
        ("Size", size),
        ("Full in", span(until_full) if until_full is not None and until_full < FAR_OFF else ""),
        ("Time to live", span(settings.time_to_live, "unlimited") + on_expiry * expires),
        ("Lock duration", span(settings.lock_duration)),
        ("Max delivery count", settings.max_delivery_count or ""),
        ("Duplicate detection", span(store.definition.duplicate_window, "off")),
        ("Sessions", "" if entity.kind is Kind.TOPIC else settings.requires_session),
        ("Partitioned", snapshot.readings[entity.address.namespace].is_partitioned(entity.address)),
        ("Max message size", f"{largest:,} KB" if largest else ""),
        ("Forwards to", settings.forward_to or ""),
        ("Dead letters go to", settings.forward_dead_letters_to or ""),
        ("Auto-delete on idle", span(settings.auto_delete_after)),
        ("Metadata", settings.user_metadata or ""),
    ]


async def _add_rules(
    page: _Page, context: Context, snapshot: FleetSnapshot, entity: Entity
) -> None:
    address = entity.address
    subscriptions = [entity] if address.subscription else snapshot.subscriptions(address)
    owners = [subscription.address for subscription in subscriptions]
    page.data["rules"] = None if owners else []
    if len(owners) > _RULES_OF_AT_MOST:
        page.hints.append(f"For rules, show one of its {len(owners):,} subscriptions.")
        return
    if not owners or not snapshot.readings[address.namespace].poll.ok:
        return
    administration = context.azure.administration(address.namespace)
    try:
        found = await asyncio.gather(*map(administration.rules, owners))
    except ServiceError as error:
        page.gaps.append(str(error))
        return
    rules = dict(zip(owners, found, strict=True))
    page.data["rules"] = [_rule_record(a, rule) for a, own in rules.items() for rule in own]
    for owner, own in rules.items():
        items = [item for rule in own for item in _rule_facts(rule)]
        page.rules.append(Facts(items or _NO_RULE, f"rules of {owner.subscription}"))


def _rule_record(subscription: Address, rule: Rule) -> dict[str, Any]:
    where = as_sql(rule.filter)
    return {"subscription": subscription, "name": rule.name, "filter": where, "action": rule.action}


def _rule_facts(rule: Rule) -> list[tuple[str, Cell]]:
    return [(rule.name, as_sql(rule.filter)), *([("", rule.action)] if rule.action else [])]


async def _add_charts(page: _Page, context: Context, reading: Reading, address: Address) -> None:
    page.data["metrics"] = None
    if reading.resource is None:
        if not context.settings.namespaces[reading.name].resource_id:
            page.hints.append(f"For charts, set namespaces.{reading.name}.resource_id.")
        return
    try:
        charts = await read_charts(context.azure, reading.resource, address.send_target.path)
    except ServiceError as error:
        page.gaps.append(str(error))
        return
    page.data["metrics"] = {chart.metric: chart.values for chart in charts}
    page.charts = charts


def _chart_table(charts: Sequence[Chart], heading: str) -> Table[Chart]:
    def peak(values: Sequence[float | None]) -> int | None:
        return max((round(value) for value in values if value is not None), default=None)

    def line(chart: Chart) -> str:
        pairs = (chart.values[at : at + 2] for at in range(0, len(chart.values), 2))
        return sparkline(list(map(peak, pairs)), chart.top)

    def number(value: int | None) -> Cell:
        return "-" if value is None else value

    columns: list[Column[Chart]] = [
        Column(heading, lambda chart: chart.title),
        Column("LAST HOUR", line),
        Column("LAST", lambda chart: number(peak(chart.values[-1:])), numeric=True),
        Column("PEAK", lambda chart: number(peak(chart.values)), numeric=True),
    ]
    return Table(columns, charts, key=lambda chart: chart.title)


def _facts(items: Sequence[tuple[str, Cell]], title: str) -> Facts:
    return Facts([item for item in items if item[1] != ""], title)
