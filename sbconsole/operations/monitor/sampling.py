"""The small reads that follow a namespace's depths: rules, peeks and a few metrics."""

import asyncio
import heapq
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import NotFound, Unavailable
from sbconsole.model.fleet.backlogs import Oldest, RecentTraffic
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.forwards import broken_chains
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.fleet.samples import Arrivals, GeoLag, Head, Reasons
from sbconsole.model.replication.hosted import HostedApp
from sbconsole.model.replication.recognition import twins
from sbconsole.model.replication.topology import SPILL_MARKER, Pattern, mentions
from sbconsole.model.sql import Rule
from sbconsole.model.times import now
from sbconsole.operations.messages.partitions import MOST_PARTITIONS
from sbconsole.operations.monitor.newest_dead import NEWEST, newest_messages
from sbconsole.operations.monitor.oldest import OldestSearch
from sbconsole.operations.monitor.reader import NamespaceReader
from sbconsole.operations.monitor.replicators import apps_of, read_apps
from sbconsole.operations.monitor.schedule import Intervals, is_metered
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads
from sbconsole.operations.monitor.traffic import read_traffic

T = TypeVar("T")

_SAMPLED_DEAD_LETTER_QUEUES = 10  # in the whole fleet
_REASONS_KEEP = _SIGHTING_KEEPS = timedelta(seconds=60)
_RULE_GUESSES, _RULE_GUESSES_METERED = 100, 20
_SUGGESTIVE = re.compile(r"repl|mirror|sync|bridge|copy|federat|region|^to[-_.]")
_GEO_LAG_SPAN = 300.0
_AGED_ENTITIES, _AGED_ENTITIES_SMALL = 40, 100  # in the whole fleet, since each takes a connection
_OLDEST_PEEKS, _OLDEST_PEEKS_METERED = 2_000, 200  # messages, in one poll of a namespace
_IN_TURN = 2  # more entities, in one poll of a namespace
_TURN_EVERY, _JUST_PEEKED = 240.0, 8.0


class Sampler(NamedTuple):
    """One kind of small read: what it applies to, how it is made, and how often."""

    targets: Callable[[FleetSnapshot, Reading], Sequence[Address]]
    """What there is to read. A new target is read at once, and the rest at the intervals."""
    read: Callable[[NamespaceReader, Sequence[Address]], Awaitable[Any]]
    intervals: Intervals
    kind: Any  # the type of what it reads, for decoding it from the history


async def _each(
    targets: Sequence[Address], read: Callable[[Address], Awaitable[T | None]]
) -> dict[str, T]:
    """Leaves out what was deleted or disabled since it was listed, or cannot be decoded."""
    found: dict[str, T] = {}
    results = await asyncio.gather(*map(read, targets), return_exceptions=True)
    for address, result in zip(targets, results, strict=True):
        if not isinstance(result, BaseException | None):
            found[address] = result
        elif result is not None and not isinstance(result, NotFound | Unavailable | MalformedError):
            raise result
    return found


def _can_peek(entity: Entity) -> bool:
    # A peek counts as use, and would keep an entity that deletes itself when idle alive.
    return not entity.forwards_to and entity.definition.auto_delete_after is None


def _rule_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    """Each group's replication subscriptions, then the likeliest of the others that matter."""
    sure: list[Address] = []
    guesses: list[Address] = []
    groups = [group.topology(name) for name, group in snapshot.settings.groups.items()]
    for group in (group for group in groups if group.pattern.replicates):
        for flow in (flow for flow in group.flows if flow.source.namespace == reading.name):
            if (usual := group.subscription_of(flow)) in reading.entities:
                sure.append(usual)
            else:
                guesses += (entity.address for entity in snapshot.subscriptions(flow.source))
    isolated = (topic for topic in snapshot.record.isolated if topic.namespace == reading.name)
    sure += (
        e.address
        for topic in isolated
        for e in snapshot.subscriptions(topic)[:_RULE_GUESSES_METERED]
    )
    members = (m for group in groups for m in group.members if m.namespace == reading.name)
    guesses += (entity.address for member in members for entity in snapshot.subscriptions(member))
    loops, too_long = broken_chains(reading, by_rules=False)  # their rules may clear them
    guesses += (hop for chain in loops + too_long for hop in chain if hop.subscription)
    grouped = {member for group in groups for member in group.members}
    for topic in map(Address, reading.topics if reading.name in snapshot.serving else ()):
        names = [entity.address for entity in snapshot.subscriptions(topic)]
        names = names if snapshot.is_small else list(filter(_is_suggestive, names))
        if names and topic not in grouped and twins(snapshot.serving, topic):
            guesses += names

    def is_likely(address: Address) -> bool:
        return _is_suggestive(address) or any(mentions(address, name) for name in snapshot.readings)

    most = _RULE_GUESSES_METERED if is_metered(reading.tier) else _RULE_GUESSES
    guesses = sorted(guesses, key=is_likely, reverse=True) if len(guesses) > most else guesses
    return list(dict.fromkeys([*sure, *guesses[:most]]))


def _is_suggestive(subscription: Address) -> bool:
    return _SUGGESTIVE.search(subscription.rpartition("/")[2]) is not None


async def _read_rules(
    reader: NamespaceReader, targets: Sequence[Address]
) -> dict[str, tuple[Rule, ...]]:
    async def rules(address: Address) -> tuple[Rule, ...]:
        return tuple(await reader.azure.administration(reader.reading.name).rules(address))

    return await _each(targets, rules)


def _head_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    own = (
        address
        for address in snapshot.replication_subscriptions.values()
        if address.namespace == reading.name
    )
    holders = filter(None, map(snapshot.backlog_entity, own))
    return [holder.address for holder in holders if not holder.forwards_to]


async def _read_heads(reader: NamespaceReader, targets: Sequence[Address]) -> dict[str, Head]:
    async def head(address: Address) -> Head:
        is_empty = reader.reading.entities[address].active == 0
        page = [] if is_empty else await reader.peek(MessageSource(address), 1, 1)
        return Head.of(page, reader.service_time, reader.reading.heads.get(address))

    return await _each(targets, head)


def _arrival_entity(snapshot: FleetSnapshot, member: Address) -> Entity | None:
    """Where a member's incoming copies can be seen: of a topic, its deepest consumer."""
    replication_subscriptions = set(snapshot.replication_subscriptions.values())
    holders = snapshot.subscriptions(member) or filter(None, [snapshot.entity(member)])
    readable = [
        e
        for e in holders
        if e.active and _can_peek(e) and e.address not in replication_subscriptions
    ]
    return max(readable, key=lambda entity: entity.active or 0, default=None)


def _arrival_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    """A stamp does not name its source, so only members with one source are sampled."""
    members = (
        flow.target
        for group in snapshot.groups
        for flow in group.flows
        if flow.target.namespace == reading.name
        and (group.pattern is not Pattern.ALL_ACTIVE or len(group.members) == 2)
    )
    parking = (queue for queue in _parking_markers(snapshot) if queue.namespace == reading.name)
    return [a for a in dict.fromkeys([*members, *parking]) if _arrival_entity(snapshot, a)]


def _parking_markers(snapshot: FleetSnapshot) -> dict[Address, str]:
    """Each parking queue's marker. A parked spill can be peeked, however quick consumers are."""
    spilling = (group for group in snapshot.groups if group.pattern is Pattern.SPILLOVER)
    return {group.parking_of(m): group.marker for group in spilling for m in group.members}


async def _read_arrivals(
    reader: NamespaceReader, targets: Sequence[Address]
) -> dict[str, Arrivals]:
    parking = _parking_markers(reader.snapshot)

    async def arrivals(member: Address) -> Arrivals | None:
        if (entity := _arrival_entity(reader.snapshot, member)) is None:
            return None
        depth = entity.active or 0
        oldest, later = await reader.both_ends(MessageSource(entity.address), depth)
        is_all = len(oldest) + len(later) >= depth
        page = oldest + later if is_all or not later else later
        marker, at = parking.get(member) or _marker(reader.snapshot, member), reader.service_time
        return Arrivals.of(page, at, marker, is_all=is_all, is_parking=member in parking)

    # A quick consumer leaves few copies to be seen, so one that was seen counts for a minute.
    found, cutoff = await _each(targets, arrivals), reader.service_time - _SIGHTING_KEEPS
    recent = {a: s for a, s in reader.reading.arrivals.items() if s.last_at and s.last_at > cutoff}
    return found | {a: s for a, s in recent.items() if not (a in found and found[a].copies)}


def _marker(snapshot: FleetSnapshot, member: Address) -> str:
    return next((g.marker for g in snapshot.groups if member in g.members), SPILL_MARKER)


def _reason_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    """The fleet's deepest dead-letter queues, and those of the spillover groups."""
    most = _SAMPLED_DEAD_LETTER_QUEUES
    depths = (e.dead for other in snapshot.readings.values() for e in other.dead_lettered[:most])
    deep_enough = min(heapq.nlargest(most, depths), default=0)
    spilling = {m for g in snapshot.groups if g.pattern is Pattern.SPILLOVER for m in g.members}
    return [
        entity.address
        for rank, entity in enumerate(reading.dead_lettered)
        if (entity.address in spilling or (rank < most and entity.dead >= deep_enough))
        and entity.definition.auto_delete_after is None
        and not entity.definition.forward_dead_letters_to
    ]


async def _read_reasons(reader: NamespaceReader, targets: Sequence[Address]) -> dict[str, Reasons]:
    async def overall(source: MessageSource, entity: Entity) -> Reasons | None:
        before = reader.reading.reasons.get(entity.address)
        is_recent = before and now() - before.read_at < _REASONS_KEEP
        if before and is_recent and before.depth <= entity.dead < before.depth * 2:
            return before
        sample = await reader.spread(source, entity.depth(source.sub_queue) or 0)
        marker = _marker(reader.snapshot, entity.address)
        return Reasons.of(sample, now(), entity.dead, marker) if sample else None

    async def reasons(address: Address) -> Reasons | None:
        entity = reader.reading.entities[address]
        sub_queue = SubQueue.DEAD_LETTER if entity.dead_letter else SubQueue.TRANSFER_DEAD_LETTER
        found = await overall(source := MessageSource(address, sub_queue), entity)
        added = reader.snapshot.dead_letters_added(address)
        if not (found and added) or found.newest_depth == entity.dead:
            return found
        newest: list[Message] = []
        if not reader.reading.is_partitioned(address):
            peek, depth = partial(reader.peek, source), entity.depth(sub_queue) or 0
            newest = await newest_messages(peek, depth, min(added, NEWEST))
        return found.with_newest(newest, entity.dead)

    return await _each(targets, reasons)


def _oldest_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    """Those asked for, those found late, this namespace's part of the fleet's deepest, and while
    the fleet is being watched, a few of the others in turn."""
    if reading.name not in snapshot.serving or not reading.waiting:
        return []
    most = _AGED_ENTITIES_SMALL if snapshot.is_small else _AGED_ENTITIES
    fleet = (
        e for r in snapshot.serving.values() for e in islice(filter(_can_peek, r.waiting), most)
    )
    deepest = heapq.nlargest(most, fleet, key=lambda entity: entity.active or 0)
    own = [entity.address for entity in reading.waiting if _can_peek(entity)]
    is_asked_for = snapshot.is_asked_for

    def is_late(address: Address) -> bool:
        sample = reading.oldest.get(address)
        return sample is not None and sample.age >= snapshot.thresholds(address).oldest_warning

    targets = dict.fromkeys(
        [
            *(islice(filter(is_asked_for, own), _AGED_ENTITIES_SMALL) if is_asked_for else ()),
            *islice(filter(is_late, own), _AGED_ENTITIES),
            *(entity.address for entity in deepest if entity.address in reading.entities),
        ]
    )
    if snapshot.is_watched:
        others = (address for address in own if address not in targets)
        turns = heapq.nsmallest(_IN_TURN, others, key=partial(_last_peeked, reading))
        targets |= dict.fromkeys(
            a for a in turns if _last_peeked(reading, a) < time.time() - _TURN_EVERY
        )
    return list(targets)


def oldest_left_out(snapshot: FleetSnapshot, name: str, since: float) -> list[Address]:
    """The entities whose oldest message could raise a finding, and was last peeked before then."""
    reading = snapshot.readings[name]
    if name not in snapshot.serving or not reading.poll.ok:
        return []
    waiting = (entity.address for entity in reading.waiting if _can_peek(entity))
    return [address for address in waiting if _last_peeked(reading, address) < since]


def _last_peeked(reading: Reading, address: Address) -> float:
    sample = reading.oldest.get(address)
    return sample.read_at.timestamp() - reading.clock_offset if sample else 0.0


async def _read_oldest(reader: NamespaceReader, targets: Sequence[Address]) -> dict[str, Oldest]:
    """If one poll cannot pay for all, those that were read longest ago go first."""
    reading, at = reader.reading, reader.service_time
    allowance = _OLDEST_PEEKS_METERED if is_metered(reading.tier) else _OLDEST_PEEKS
    search, due = OldestSearch(reader.peek, at, allowance), []
    if reader.snapshot.is_watched:  # A new target wakes this poll early, and the rest can wait.
        targets = [a for a in targets if _last_peeked(reading, a) < time.time() - _JUST_PEEKED]
    for address in sorted(targets, key=partial(_last_peeked, reading)):
        cost = 2 * MOST_PARTITIONS if reading.is_partitioned(address) else 1
        if cost <= search.allowance:
            search.allowance -= cost
            due.append(address)

    async def oldest(address: Address) -> Oldest:
        before, partitioned = reading.oldest.get(address), reading.is_partitioned(address)
        return await search.find(address, before, partitioned=partitioned)

    # One that refuses peeks is marked as tried, so that it does not take every turn.
    tried: dict[str, Oldest] = dict.fromkeys(due, Oldest(at, is_known=False))
    waiting = {entity.address for entity in reading.waiting}
    kept = {address: sample for address, sample in reading.oldest.items() if address in waiting}
    return {**kept, **tried, **await _each(due, oldest)}


def _traffic_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    """Each query is billed, so a single look asks only where a finding may depend on it."""
    if reading.resource is None or reading.name not in snapshot.serving:
        return []
    is_telling = reading.topics or reading.waiting or (snapshot.is_watched and reading.entities)
    is_worth_it = is_telling or reading.poll.health is Health.THROTTLED
    return [Address(reading.name)] if is_worth_it else []


async def _read_traffic(
    reader: NamespaceReader, targets: Sequence[Address]
) -> RecentTraffic | None:
    resource = reader.reading.resource
    return await read_traffic(reader.azure, resource) if targets and resource else None


def _geo_lag_targets(_: FleetSnapshot, reading: Reading) -> list[Address]:
    is_replicated = reading.resource is not None and reading.resource.is_geo_replicated
    return [Address(reading.name)] if is_replicated else []


async def _read_geo_lag(reader: NamespaceReader, targets: Sequence[Address]) -> GeoLag | None:
    if not targets or reader.reading.resource is None:
        return None
    names = ("ReplicationLagDuration", "ReplicationLagCount")
    found = await reader.azure.metrics.read(
        reader.reading.resource, names, "maximum", _GEO_LAG_SPAN
    )
    seconds, counts = (found[name] for name in names)
    if not seconds:
        return reader.reading.geo_lag
    at = max(seconds)
    operations = int(counts[at]) if at in counts else None
    return GeoLag(seconds[at], operations, datetime.fromtimestamp(at, UTC), seconds.get(at - 60))


def _app_targets(snapshot: FleetSnapshot, reading: Reading) -> list[Address]:
    return [Address(reading.name)] if apps_of(snapshot.settings, reading.name) else []


async def _read_apps(reader: NamespaceReader, _: Sequence[Address]) -> dict[str, HostedApp]:
    return await read_apps(reader.azure, reader.snapshot.settings, reader.reading)


SAMPLERS = {
    Reads.APPS: Sampler(_app_targets, _read_apps, (30, 60, 120), dict[str, HostedApp]),
    Reads.RULES: Sampler(_rule_targets, _read_rules, (120, 300, 600), dict[str, tuple[Rule, ...]]),
    Reads.REASONS: Sampler(_reason_targets, _read_reasons, (30, 60, 300), dict[str, Reasons]),
    Reads.GEO_LAG: Sampler(_geo_lag_targets, _read_geo_lag, (30, 60, 60), GeoLag | None),
    Reads.HEADS: Sampler(_head_targets, _read_heads, (3, 10, 30), dict[str, Head]),
    Reads.ARRIVALS: Sampler(_arrival_targets, _read_arrivals, (15, 30, 60), dict[str, Arrivals]),
    Reads.OLDEST: Sampler(_oldest_targets, _read_oldest, (10, 30, 60), dict[str, Oldest]),
    Reads.TRAFFIC: Sampler(_traffic_targets, _read_traffic, (60, 120, 300), RecentTraffic | None),
}
