"""Groups of entities that stand in for each other, and the flows of messages between them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from msgspec import Struct, field

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Definition, Kind
from sbconsole.model.sql import (
    EvaluationError,
    FilterError,
    Rule,
    SqlFilter,
    as_sql_filter,
    assignments,
    can_match,
    identifier,
    referenced_properties,
)

REPLICATION_MARKER = "replication"
USUAL_MARKERS = frozenset({REPLICATION_MARKER, "replicated"})  # Microsoft's articles use both
SPILL_MARKER = "spillover"  # a string property: the address that the message came from
RULE_NAME = "replicate"
SUBSCRIPTION_PREFIX = "replicate-to-"
PARKING = "{name}-parking"
CONSUMER = "main"

_TELLS_OF_COPYING = re.compile(
    r"repl(?![ay])|cop(y|ie)|mirror|(?<!a)sync|bridge|federat|forward|relay|outbound|(?<![a-z])hop"
)

Rules = Mapping[Address, Sequence[Rule]]
"""By subscription."""


class Pattern(StrEnum):
    """The way in which a group's members stand in for each other."""

    SENDER_ACTIVE = "sender-active"
    SENDER_PASSIVE = "sender-passive"
    ALL_ACTIVE = "all-active"
    ACTIVE_PASSIVE = "active-passive"
    SPILLOVER = "spillover"

    @property
    def replicates(self) -> bool:
        """Whether its members are topics, copied through replication subscriptions."""
        return self in (Pattern.ALL_ACTIVE, Pattern.ACTIVE_PASSIVE)

    @property
    def has_standby(self) -> bool:
        """Whether only the first member serves, until a failover."""
        return self in (Pattern.ACTIVE_PASSIVE, Pattern.SENDER_PASSIVE)


class Flow(NamedTuple):
    """What one task carries, from one member to another."""

    source: Address
    target: Address

    def __str__(self) -> str:
        return f"{self.source.namespace}>{self.target.namespace}"


class Expected(NamedTuple):
    """An entity that a group needs. Only the settings that differ from the defaults matter."""

    address: Address
    kind: Kind
    definition: Definition = Definition()
    rule: Rule | None = None  # the only rule that it may have


class Topology(Struct, frozen=True):
    """A group: its members, its pattern, and the flows and entities that follow from them."""

    name: str
    pattern: Pattern
    members: tuple[Address, ...]  # the primary first
    switch_time: float = 60.0
    marker: str = REPLICATION_MARKER
    parking: str = PARKING
    consumer: str = CONSUMER
    subscriptions: Mapping[str, str] = field(default_factory=dict)  # by flow, as "east>west"

    @property
    def flows(self) -> list[Flow]:
        """Empty under the sender patterns, where the application does the copying."""
        if self.pattern is Pattern.ACTIVE_PASSIVE:
            return [Flow(self.members[0], target) for target in self.members[1:]]
        if self.pattern in (Pattern.ALL_ACTIVE, Pattern.SPILLOVER):
            return [Flow(*ends) for ends in permutations(self.members, 2)]
        return []

    @property
    def can_leave(self) -> tuple[Address, ...]:
        """The members that a failover can take out. Under active-passive, only the primary."""
        return self.members[:1] if self.pattern is Pattern.ACTIVE_PASSIVE else self.members

    @property
    def replica_time_to_live(self) -> float | None:
        return 2 * self.switch_time if self.pattern is Pattern.ACTIVE_PASSIVE else None

    @property
    def time_to_live_action(self) -> str:
        return f"SET sys.TimeToLive = '{_time_span(2 * self.switch_time)}'"

    @property
    def rule(self) -> Rule:
        marker = identifier(self.marker)
        action = f"SET {marker} = 1"
        if self.replica_time_to_live:
            action += f"; {self.time_to_live_action}"
        return Rule(RULE_NAME, SqlFilter(f"{marker} IS NULL"), action)

    def subscription_of(self, flow: Flow) -> Address:
        """Where the flow's replication subscription belongs. `find` says where it is."""
        default = SUBSCRIPTION_PREFIX + flow.target.namespace
        return flow.source.with_subscription(self.subscriptions.get(str(flow), default))

    def parking_of(self, member: Address) -> Address:
        return member.with_path(self.parking.replace("{name}", member.subscription or member.path))

    def find(self, rules: Rules) -> dict[Flow, Address]:
        """Each flow's replication subscription, where one exists.

        `rules` holds every subscription of the source topics; one whose rules were not read
        can still be found by its name.
        """
        if not self.pattern.replicates:
            return {}
        found = {f: self.subscription_of(f) for f in self.flows if self.subscription_of(f) in rules}
        for source in self.members:
            unnamed = (f for f in self.flows if str(f) not in self.subscriptions)
            flows = [flow for flow in unnamed if flow.source == source and flow not in found]
            own = (address for address in rules if address.send_target == source)
            free = {address: rules[address] for address in own if address not in found.values()}
            found |= _recognised(flows, free, self.marker)
        return {flow: found[flow] for flow in self.flows if flow in found}

    def expected(self, rules: Rules) -> list[Expected]:
        """What the group needs, parents first, keeping the names found in `rules`."""
        if self.pattern.replicates:
            return self._expected_topics(rules)
        spills = self.pattern is Pattern.SPILLOVER
        needed = []
        for member in self.members:
            if member.subscription:
                needed.append(Expected(member.send_target, Kind.TOPIC))
            kind = Kind.SUBSCRIPTION if member.subscription else Kind.QUEUE
            needed.append(Expected(member, kind, Definition(dead_letter_on_expiry=spills)))
            if spills:
                needed.append(Expected(self.parking_of(member), Kind.QUEUE))
        return list({entity.address: entity for entity in needed}.values())

    def _expected_topics(self, rules: Rules) -> list[Expected]:
        found = self.find(rules)
        replication_subscriptions = [
            found.get(flow) or self.subscription_of(flow) for flow in self.flows
        ]
        consumed = {
            a.send_target
            for a in rules
            if a not in replication_subscriptions and not is_replication(a, rules[a])
        }
        return [
            *(Expected(member, Kind.TOPIC) for member in self.members),
            *(
                Expected(member.with_subscription(self.consumer), Kind.SUBSCRIPTION)
                for member in self.members
                if member not in consumed
            ),
            *(
                Expected(address, Kind.SUBSCRIPTION, rule=self.rule)
                for address in replication_subscriptions
            ),
        ]


def marker_of(rules: Iterable[Rule]) -> str | None:
    """The property that a rule both tests and sets, which is how replication stops loops."""
    for rule in rules:
        if isinstance(rule.filter, SqlFilter):
            tested_and_set = _tested(rule.filter.expression) & _assigned(rule.action).keys()
            if markers := sorted(name for name in tested_and_set if not name.startswith("sys.")):
                return markers[0]
    return None


def marks_of(rule: Rule) -> dict[str, object]:
    """The properties that its action leaves on a copy."""
    assigned = _assigned(rule.action).items()
    return {name: value for name, value in assigned if not name.startswith("sys.")}


def selects_originals(rule: Rule, marker: str = REPLICATION_MARKER) -> bool:
    """False only if no unmarked message can pass its filter."""
    markers = {*USUAL_MARKERS, marker, *_assigned(rule.action)}
    try:
        return not isinstance(rule.filter, SqlFilter) or can_match(rule.filter.expression, markers)
    except FilterError:
        return True


def selects_copies(rule: Rule, marks: Mapping[str, object]) -> bool:
    """Whether some message with these marks can pass its filter, whatever else it carries."""
    try:
        condition = as_sql_filter(rule.filter)
        if condition.parameters:  # the analysis cannot see their values
            return condition.test(Message().edit(properties=dict(marks))) is True
        return can_match(condition.expression, given=marks)
    except (EvaluationError, FilterError, TypeError, ValueError):
        return False


def time_to_live_of(rules: Iterable[Rule]) -> float | None:
    """The shortest time to live, in seconds, that the rules give their copies."""
    spans = (_assigned(rule.action).get("sys.timetolive") for rule in rules)
    return min((s.total_seconds() for s in spans if isinstance(s, timedelta)), default=None)


def is_replication(subscription: Address, rules: Iterable[Rule]) -> bool:
    """A rule that fills in a default also sets what it tests, so a name must suggest copying."""
    name, marker = subscription.subscription or "", marker_of(rules)
    is_telling = marker is not None and _TELLS_OF_COPYING.search(f"{name} {marker}") is not None
    return name.startswith(SUBSCRIPTION_PREFIX) or is_telling


def mentions(subscription: Address, namespace: str) -> bool:
    """`to-west` names west; `to-west2` and `northwest` do not."""
    whole_word = rf"(?:(?<![a-z0-9])|(?<=to)){re.escape(namespace)}(?![a-z0-9])"
    return re.search(whole_word, subscription.subscription or "") is not None


def _recognised(flows: Sequence[Flow], rules: Rules, marker: str) -> dict[Flow, Address]:
    """Subscriptions that were named by hand. Where it would be a guess, a flow gets none."""
    marked = [a for a in rules if marker_of(rules[a])]
    # A broken rule marks nothing, but its subscription's name can still give it away.
    candidates = marked + [a for a in rules if a not in marked and "repl" in (a.subscription or "")]
    found: dict[Flow, Address] = {}
    for flow in sorted(flows, key=lambda flow: -len(flow.target.namespace)):
        free = (address for address in candidates if address not in found.values())
        if named := next((a for a in free if mentions(a, flow.target.namespace)), None):
            found[flow] = named
    unserved = [flow for flow in flows if flow not in found]
    unclaimed = [
        address
        for address in marked
        if address not in found.values()
        and not (address.subscription or "").startswith(SUBSCRIPTION_PREFIX)
        and (is_replication(address, rules[address]) or marker_of(rules[address]) == marker.lower())
    ]
    if len(unserved) == len(unclaimed) == 1:
        found[unserved[0]] = unclaimed[0]
    return found


# The service accepts some rules that our parser does not; they are simply not recognised.
@lru_cache(maxsize=1024)
def _tested(expression: str) -> frozenset[str]:
    try:
        return referenced_properties(expression)
    except FilterError:
        return frozenset()


@lru_cache(maxsize=1024)
def _assigned(action: str | None) -> Mapping[str, object]:
    try:
        return assignments(action)
    except FilterError:
        return {}


def _time_span(seconds: float) -> str:
    span = timedelta(seconds=max(1, round(seconds)))
    clock = f"{span.seconds // 3600}:{span.seconds // 60 % 60}:{span.seconds % 60}"
    return f"{span.days}.{clock}" if span.days else clock
