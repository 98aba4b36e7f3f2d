"""Everything known about the fleet at one moment. It never changes, so any thread may read it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Flag, auto
from functools import cached_property
from typing import Any, TypeVar

from sbconsole.config.settings import Settings
from sbconsole.config.thresholds import Thresholds
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, did_you_mean
from sbconsole.model.fleet.backlogs import Rates, RecentTraffic
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.episodes import Acknowledgement, Episode, FindingKey
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.fleet.pairs import GEO_DR, Pair, PrimaryHistory, find_pairs, former_primaries
from sbconsole.model.fleet.readings import Health, PollStatus, Reading
from sbconsole.model.fleet.samples import TopReason
from sbconsole.model.fleet.trends import Measure, Trend
from sbconsole.model.replication.recognition import recognise
from sbconsole.model.replication.topology import Flow, Pattern, Rules, Topology
from sbconsole.model.times import age, show_duration
from sbconsole.operations.failover.record import FailoverRecord
from sbconsole.store.journal import JournalEntry

T = TypeVar("T")

_SMALL_FLEET = 1_000  # entities


class Reads(Flag):
    """The parts of a snapshot, so that a script pays only for those that it prints."""

    DEPTHS = auto()
    RESOURCES = auto()
    RUNS = auto()  # the journal's unfinished runs, and what its runs leave in force
    FINDINGS = auto()  # their episodes and acknowledgements, which reading brings up to date
    STRANDED = auto()  # the depths of former primaries alone
    BACKFILL = auto()  # trends from Azure Monitor, where there is no local history
    RULES = auto()
    REASONS = auto()
    GEO_LAG = auto()
    HEADS = auto()
    ARRIVALS = auto()
    OLDEST = auto()
    TRAFFIC = auto()  # rates in and out, from Azure Monitor
    APPS = auto()  # the Logic Apps and function apps that groups name
    CHECKS = auto()  # the rules of `check`, applied to the other parts

    @property
    def field(self) -> str:
        """The field of a `Reading` that a sampler fills."""
        return str(self.name).lower()


NOTHING = Reads(0)
EVERYTHING = ~NOTHING
LINKS = Reads.DEPTHS | Reads.RESOURCES | Reads.RULES | Reads.GEO_LAG | Reads.HEADS | Reads.ARRIVALS
"""What lag is worked out from."""

# A view is complete without the other samples.
_ESSENTIAL_SAMPLES = Reads.RULES | Reads.GEO_LAG | Reads.HEADS | Reads.ARRIVALS


@dataclass(frozen=True)
class FleetSnapshot:
    """The latest reading of each namespace, and the pairings and groups found in them."""

    settings: Settings
    readings: Mapping[str, Reading]
    trends: Mapping[str, Trend] = field(default_factory=dict)
    open_runs: Sequence[JournalEntry] = ()
    record: FailoverRecord = field(default_factory=FailoverRecord)
    episodes: Mapping[FindingKey, Episode] = field(default_factory=dict)
    """Those that are not over."""
    acknowledgements: Mapping[FindingKey, Acknowledgement] = field(default_factory=dict)
    findings_failure: str | None = None
    """Why episodes or acknowledgements are not being kept."""
    history_failure: str | None = None
    """Why readings are not being kept."""
    is_asked_for: Callable[[str], bool] | None = None
    """Tells the addresses that are peeked at even if they are not among the fleet's deepest."""
    is_watched: bool = False
    """Whether it is read again and again, so that what one look leaves out is worth reading."""
    check_findings: Mapping[str, Sequence[Finding] | None] | None = None
    """The critical findings of `check`, by the name that it takes. `None` until checked."""

    def once(self, work: Callable[["FleetSnapshot"], T]) -> T:
        """What a function makes of this snapshot, worked out once however many cells ask."""
        if work not in self._worked_out:
            self._worked_out[work] = work(self)
        result: T = self._worked_out[work]
        return result

    @cached_property
    def _worked_out(self) -> dict[object, Any]:
        return {}

    def entities(self) -> Iterator[Entity]:
        for reading in self.readings.values():
            yield from reading.entities.values()

    def entity(self, address: Address) -> Entity | None:
        reading = self.readings.get(address.namespace)
        return reading.entities.get(address) if reading else None

    def subscriptions(self, topic: Address) -> list[Entity]:
        return self.readings[topic.namespace].topics.get(topic, [])

    def trend(self, namespace: str) -> Trend:
        return self.trends.get(namespace, Trend())

    def rate(self, address: Address, measure: Measure) -> float | None:
        """A minute's net change. Unknown while the namespace is not answering."""
        if not self.readings[address.namespace].poll.ok:
            return None
        per_minute = self.trend(address.namespace).per_minute(address, measure)
        return per_minute and round(per_minute, 1)

    def thresholds(self, address: str) -> Thresholds:
        """Those in force at a namespace, an entity or an alias."""
        if not self.settings.thresholds.override:
            return self.settings.thresholds
        address = next(
            (side for side, alias in self._alias_of.items() if alias == address), address
        )
        return self.settings.thresholds_for(address, self._alias_of.get(address.partition("/")[0]))

    def traffic(self, namespace: str) -> RecentTraffic | None:
        """Metrics come from Azure Monitor, so they can be read while a namespace is throttled."""
        reading = self.readings[namespace]
        is_up = reading.poll.health in (Health.OK, Health.THROTTLED)
        return reading.traffic if is_up and reading.is_fresh(Reads.TRAFFIC.field) else None

    def rates(self, address: Address) -> Rates | None:
        """Of a namespace, a queue or a topic."""
        traffic = self.traffic(address.namespace)
        return traffic.of(address) if traffic else None

    def seconds_to_drain(self, address: Address) -> float | None:
        """At the present net rate. `None` unless the active count is falling."""
        entity, growth = self.entity(address), self.rate(address, "active") or 0
        return (
            entity.active / -growth * 60 if entity and entity.active and round(growth) < 0 else None
        )

    def dead_letters_added(self, address: Address) -> int:
        """How many came in the time that their rate is measured over."""
        change = self.trend(address.namespace).change(address, "dead")
        return max(0, change[0]) if change and self.readings[address.namespace].poll.ok else 0

    def top_reason(self, address: Address) -> TopReason | None:
        """While dead letters grow, the reason for that, which may not be the commonest."""
        entity = self.entity(address)
        reasons = self.readings[address.namespace].reasons.get(address)
        if not (entity and reasons):
            return None
        added = self.dead_letters_added(address)
        return (reasons.since_depth(entity.dead - added) if added else None) or reasons.overall

    def seconds_until_full(self, entity: Entity) -> float | None:
        """At the present growth and mean message size. A subscription fills its topic."""
        store = self.entity(entity.address.send_target) or entity
        holders = self.subscriptions(store.address) or [store]
        growth = sum(
            (self.rate(holder.address, "active") or 0) + (self.rate(holder.address, "dead") or 0)
            for holder in holders
        )
        if growth <= 0 or not store.fullness:
            return None
        room = sum(holder.held for holder in holders) * max(0.0, 1 / store.fullness - 1)
        return room / growth * 60

    @cached_property
    def is_small(self) -> bool:
        """Whether the fleet is small enough to poll as if all of it were on screen."""
        return sum(len(reading.entities) for reading in self.readings.values()) <= _SMALL_FLEET

    @cached_property
    def pairs(self) -> list[Pair]:
        resources = {name: r.resource for name, r in self.readings.items() if r.resource}
        return find_pairs(resources, self.settings.name_of)

    @cached_property
    def _alias_of(self) -> dict[str, str]:
        """By namespace, each primary before its secondary."""
        aliases = (pair for pair in self.pairs if pair.scheme == GEO_DR)
        return {side: p.name for p in aliases for side in (p.primary, p.secondary) if side}

    @cached_property
    def former_primaries(self) -> dict[str, PrimaryHistory]:
        """Messages do not follow a Geo-DR failover, so these namespaces may still hold some."""
        history = (each for reading in self.readings.values() for each in reading.primary_history)
        found = former_primaries(history, self.pairs)
        return {name: former for name, former in found.items() if name in self.readings}

    @cached_property
    def serving(self) -> dict[str, Reading]:
        """All but the Geo-DR secondaries, whose entities only mirror their primary's."""
        mirrors = {pair.secondary for pair in self.pairs if pair.scheme == GEO_DR}
        return {name: reading for name, reading in self.readings.items() if name not in mirrors}

    @cached_property
    def groups(self) -> list[Topology]:
        """The config's groups, then those recognised in the entities."""
        configured = [group.topology(name) for name, group in self.settings.groups.items()]
        peers = {n: r for n, r in self.serving.items() if n not in self.former_primaries}
        return configured + recognise(peers, configured)

    def rules_of(self, group: Topology) -> Rules:
        """Every subscription of the group's topics; one whose rules were not read has none."""
        addresses = (each.address for topic in group.members for each in self.subscriptions(topic))
        return {a: self.readings[a.namespace].rules.get(a, ()) for a in addresses}

    @cached_property
    def replication_subscriptions(self) -> dict[Flow, Address]:
        """The replication subscription of each flow that has one."""
        found = (group.find(self.rules_of(group)) for group in self.groups)
        return {flow: address for of_group in found for flow, address in of_group.items()}

    def backlog_entity(self, subscription: Address) -> Entity | None:
        """Where a task finds a replication subscription's messages: it may forward to a queue."""
        entity = self.entity(subscription)
        return self.entity(entity.forwards_to) if entity and entity.forwards_to else entity

    def region_of(self, name: str) -> str | None:
        """Where a namespace serves from: as ARM last said, or else as the config says."""
        reading, config = self.readings.get(name), self.settings.namespaces.get(name)
        if resource := reading and reading.resource:
            return next((r.region for r in resource.replicas if r.primary), resource.region)
        return config.region if config else None

    @cached_property
    def meant_to_wait(self) -> set[Address]:
        """Standbys and parking queues, which have no consumer, and links, whose backlog is lag."""
        holders = map(self.backlog_entity, self.replication_subscriptions.values())
        found = {holder.address for holder in holders if holder}
        for group in self.groups:
            primary = self.entity(group.members[0])
            is_fenced = primary is not None and primary.definition.status != "Active"
            if group.pattern is Pattern.ACTIVE_PASSIVE and not is_fenced:
                found.update(group.members[1:])
            elif group.pattern is Pattern.SPILLOVER:
                found.update(map(group.parking_of, group.members))
            if group.pattern.replicates:  # These are known before any rule has been read.
                found.update(map(group.subscription_of, group.flows))
        return found

    def physical(self, name: str) -> str:
        """The namespace that a name stands for: itself, or an alias's current primary."""
        aliases = {pair.name: pair.primary for pair in self.pairs if pair.scheme == GEO_DR}
        namespaces = self.settings.namespaces
        if name in namespaces and aliases.get(name, name) != name:
            raise BadInput(
                f"{name} is ambiguous: it is a namespace, and an alias of {aliases[name]}. "
                "Give the namespace another name in the config."
            )
        if name not in namespaces and name not in aliases:
            hint = did_you_mean(name, [*namespaces, *aliases])
            known = f" The config has {', '.join(list(namespaces)[:8])}."
            raise BadInput(f"There is no namespace or alias {name}.{hint or known}")
        primary = aliases.get(name) or name
        if primary not in namespaces:
            raise BadInput(f"The alias {name} points at {primary}, which is not in the config.")
        return primary

    def gaps(self, reads: Reads, names: Iterable[str] | None = None) -> list[str]:
        """What could not be read, why, and how old the values shown in its place are."""
        failures: dict[str, dict[str, datetime | None]] = {}
        for name in self.readings if names is None else names:
            reading = self.readings[name]
            for poll, read_at in self._attempts(reads, reading):
                if not poll.ok and poll.health is not Health.SECONDARY:
                    cause = poll.cause or f"{name}: no answer yet."
                    # When ARM itself is down, it fails in the same words for every namespace.
                    words = (poll.detail if poll is reading.arm_poll else None) or cause
                    failures.setdefault(words, {}).setdefault(cause, read_at)
        return [_gap(words, causes) for words, causes in failures.items()]

    def _attempts(
        self, reads: Reads, reading: Reading
    ) -> Iterator[tuple[PollStatus, datetime | None]]:
        is_former_primary = Reads.STRANDED in reads and reading.name in self.former_primaries
        if Reads.DEPTHS in reads or is_former_primary:
            yield reading.poll, reading.read_at
        if Reads.RESOURCES in reads and self.settings.namespaces[reading.name].resource_id:
            yield reading.arm_poll, reading.resource.read_at if reading.resource else None
        for part in reads & _ESSENTIAL_SAMPLES:
            if poll := reading.polls.get(part.field):
                yield poll, None


def _gap(words: str, causes: Mapping[str, datetime | None]) -> str:
    cause = f"ARM, for {len(causes)} namespaces: {words}" if len(causes) > 1 else next(iter(causes))
    oldest = min(filter(None, causes.values()), default=None)
    return f"{cause} Values are {show_duration(age(oldest))} old." if oldest else cause
