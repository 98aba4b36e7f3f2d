"""Judging a census: repeats, conflicts, and copies that a group's pattern misses or forbids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from itertools import permutations
from typing import NamedTuple

from sbconsole.model.address import Address, Place
from sbconsole.model.audit.census import Census, Source
from sbconsole.model.audit.ledger import Copy, Entry
from sbconsole.model.topology import Flow, Pattern, Topology

SIDE_BY_SIDE = 4


class Fault(StrEnum):
    """Gravest first."""

    CONFLICT = "conflict"
    MISSING = "missing"
    DUPLICATE = "duplicate"
    NO_KEY = "no-key"


class Excuse(Enum):
    """Why a copy that is not there is no finding."""

    IN_FLIGHT = "may still be in flight"
    CONSUMED = "may have been consumed there"
    EXPIRED = "would have expired there"


class Sighting(NamedTuple):
    place: Place
    sequence_number: int
    body: int = 0


class Verdict(NamedTuple):
    fault: Fault
    key: str | None
    copies: Sequence[Sighting]
    total: int
    missing_from: Sequence[Address] = ()

    @property
    def telling_copies(self) -> list[Sighting]:
        """As many as fit side by side: first one of each body, so that a conflict shows."""
        firsts = {copy.body: copy for copy in reversed(self.copies)}
        one_of_each = (firsts[copy.body] for copy in self.copies)
        return list(dict.fromkeys([*one_of_each, *self.copies]))[:SIDE_BY_SIDE]


@dataclass(frozen=True)
class Promise:
    """That what is sent to one member reaches another."""

    lifetime: int | None = None
    """How long a copy lives at the target, in milliseconds."""
    waiting_since: int | None = None
    """When the oldest message that the task has yet to copy was enqueued."""


def promised_flows(topology: Topology) -> list[Flow]:
    """Under the other patterns a message belongs on one side only."""
    if topology.pattern is Pattern.SENDER_ACTIVE:
        return [Flow(*ends) for ends in permutations(topology.members, 2)]
    return topology.flows if topology.pattern.replicates else []


@dataclass
class Judge:
    census: Census
    promises: Mapping[Flow, Promise] = field(default_factory=dict)
    standby: Sequence[Address] = ()
    """Members that nobody consumes from, and that must never be copied back from."""
    in_flight: int = 0  # milliseconds
    excused: Counter[tuple[Address, Excuse]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._sources = self.census.sources
        self._anchors: dict[tuple[Address, Source], tuple[int, int]] = {}
        self._unread = {source.place.address for source in self._sources if source.failure}
        self._twins = {source: list(self._twins_of(source)) for source in self._sources}

    def verdicts(self) -> Iterator[Verdict | None]:
        """`None` for each key that is in order, so that a caller can pause between keys."""
        for source in self._sources:
            if source.keyless:
                copies = [Sighting(source.place, number) for number in source.keyless_numbers]
                yield Verdict(Fault.NO_KEY, None, copies, source.keyless)
        if self.promises and any(source.untouched_from for source in self._sources):
            for entry in self.census.ledger.entries():
                self._find_anchors(entry.copies)
                yield None
        for entry in self.census.ledger.entries():
            yield from self._judge(entry)
            yield None

    def without_counterpart(self) -> list[Address]:
        """The entities whose messages should have copies that could not be looked for."""
        senders = {flow.source for flow in self.promises}
        alone = (s for s, twins in self._twins.items() if s.member in senders and not twins)
        return sorted({source.place.address for source in alone})

    def _twins_of(self, source: Source) -> Iterator[Source]:
        """The entities that should hold a copy of its messages, and that were read whole."""
        for other in self._sources:
            if (
                Flow(source.member, other.member) in self.promises
                and (source.lane == other.lane or None in (source.lane, other.lane))
                and not other.place.is_dead_letters
                and other.place.address not in self._unread
            ):
                yield other

    def _find_anchors(self, copies: Sequence[Copy]) -> None:
        """For each entity and twin, the entity's first message that the twin has yet to consume.

        That places the twin's consumers in the entity's own order, so no two clocks are compared.
        """
        one_each = {copy.source: copy for copy in copies}
        for here, there in permutations(one_each.values(), 2):
            source, twin = self._sources[here.source], self._sources[there.source]
            frontier = twin.untouched_from
            if frontier and there.position >= frontier and not here.is_replica:
                pair = (source.place.address, twin)
                self._anchors[pair] = min(here.position, self._anchors.get(pair, here.position))

    def _judge(self, entry: Entry) -> Iterator[Verdict]:
        if len({copy.body for copy in entry.copies}) > 1:
            yield self._verdict(Fault.CONFLICT, entry, entry.copies)
            return
        lanes = {self._sources[copy.source].lane for copy in entry.copies} - {None} or {None}
        for lane in lanes:
            copies = [c for c in entry.copies if self._sources[c.source].lane in (lane, None)]
            if len(copies) > 1 and self._repeats(copies):
                yield self._verdict(Fault.DUPLICATE, entry, copies)
            if self.promises and not entry.unlisted and (lacking := self._lacking(copies)):
                yield self._verdict(Fault.MISSING, entry, copies)._replace(missing_from=lacking)

    def _verdict(self, fault: Fault, entry: Entry, copies: Sequence[Copy]) -> Verdict:
        sightings = [
            Sighting(self._sources[copy.source].place, copy.sequence_number, copy.body)
            for copy in sorted(copies)
        ]
        return Verdict(fault, entry.key, sightings, len(copies) + entry.unlisted)

    def _repeats(self, copies: Sequence[Copy]) -> bool:
        """One copy a member is expected, unless a standby's message was copied back."""
        members = [self._sources[copy.source].member for copy in copies]
        if not self.promises or len(set(members)) < len(members):
            return True
        originals = {m for m, copy in zip(members, copies, strict=True) if not copy.is_replica}
        standby = set(self.standby)
        return bool(originals) and originals <= standby and not standby.issuperset(members)

    def _lacking(self, copies: Sequence[Copy]) -> list[Address]:
        accounted = {self._sources[copy.source].place.address for copy in copies}
        lacking = []
        for copy in sorted(copies, key=lambda copy: copy.is_replica):  # an original knows best
            for twin in self._twins[self._sources[copy.source]]:
                if (address := twin.place.address) not in accounted:
                    accounted.add(address)
                    if excuse := self._excuse(copy, twin):
                        self.excused[address, excuse] += 1
                    else:
                        lacking.append(address)
        return lacking

    def _excuse(self, copy: Copy, twin: Source) -> Excuse | None:
        source = self._sources[copy.source]
        promise = self.promises[Flow(source.member, twin.member)]
        age = source.started_at - copy.enqueued_at
        if age < self.in_flight:
            return Excuse.IN_FLIGHT
        waiting_since = None if copy.is_replica else promise.waiting_since
        if waiting_since is not None and copy.enqueued_at >= waiting_since:
            return None
        if promise.lifetime is not None and age >= promise.lifetime:
            return Excuse.EXPIRED
        return Excuse.CONSUMED if self._may_be_consumed(copy, twin) else None

    def _may_be_consumed(self, copy: Copy, twin: Source) -> bool:
        if not twin.shows_progress:
            return twin.scanned > 0 or twin.member not in self.standby
        if twin.untouched_from is None:
            return False
        if copy.is_replica:  # replicas of several origins arrive in no common order
            return True
        anchor = self._anchors.get((self._sources[copy.source].place.address, twin))
        return copy.position < anchor if anchor else copy.enqueued_at <= twin.untouched_from[0]
