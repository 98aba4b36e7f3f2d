"""Where a message ends up once it is sent: through every rule and every forward."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Definition, Kind
from sbconsole.model.messages.copies import TARGET
from sbconsole.model.sql import RULE_NAME, Rule, SqlFilter, possible_deliveries
from sbconsole.model.times import now

LACKS_SESSION_ID = "requires a session id, and it has none"
MAX_HOPS = 4


class Stop(Struct, frozen=True):
    """An entity that a message can pass through, or be stored in."""

    kind: Kind
    definition: Definition
    rules: tuple[Rule, ...] = ()
    subscriptions: tuple[Address, ...] = ()


class Landing(NamedTuple):
    """One way for a copy to get from the target to an entity that stores it."""

    path: tuple[Address, ...]  # from the target to the entity that stores the copy
    message: Message  # as rule actions have left it
    may_be_dropped: bool  # an action set its id, and then it met duplicate detection
    doubt: str | None = None  # why it may or may not get this far

    @property
    def store(self) -> Address:
        return self.path[-1]

    def is_sure(self, through: Address | None = None) -> bool:
        """Whether the copy is certain to be stored, by way of that subscription if one is given."""
        return self.doubt is None and (through is None or through in self.path)

    def rewritten(self, sent: Message) -> list[str]:
        """The properties that `sent` has, to which an action gave another value."""
        if self.message is sent:
            return []
        stored, own = self.message.properties, sent.properties.items()
        return [str(name) for name, value in own if name != RULE_NAME and stored.get(name) != value]


class Verdict(NamedTuple):
    """What a target would do with a copy. It acknowledges even one that it then drops."""

    landings: list[Landing]
    why_dropped: str | None = None
    fans_out: bool = False


class Route(Struct, frozen=True):
    """A target and all that it leads to. Without `stops`, it could not be read."""

    target: Address
    stops: Mapping[str, Stop]
    clock_offset: float = 0.0
    """Seconds that the namespace's clock is ahead of ours. Rules can read the time of arrival."""

    @property
    def is_known(self) -> bool:
        return bool(self.stops)

    @property
    def has_rules(self) -> bool:
        return any(stop.kind is Kind.TOPIC for stop in self.stops.values())

    @property
    def definition(self) -> Definition | None:
        return self.stops[self.target].definition if self.stops else None

    @property
    def duplicate_windows(self) -> dict[str, float]:
        """Of each entity on the way that would drop a repeated id."""
        windows = {
            address: stop.definition.duplicate_window for address, stop in self.stops.items()
        }
        return {address: window for address, window in windows.items() if window}

    @property
    def may_drop_repeats(self) -> bool:
        return not self.is_known or bool(self.duplicate_windows)

    @property
    def honours_target(self) -> bool:
        """Whether the target topic's rules look at the property that `isolate` sets up."""
        subscriptions = self.stops[self.target].subscriptions if self.stops else ()
        return any(
            isinstance(rule.filter, SqlFilter) and TARGET in rule.filter.expression
            for address in subscriptions
            for rule in self.stops[address].rules
        )

    @property
    def closed(self) -> dict[str, str]:
        """The status of each entity on the way that takes no sends."""
        stops = self.stops.items()
        return {a: s.definition.status for a, s in stops if not s.definition.accepts_sends}

    @property
    def reopened(self) -> Route:
        """As it would be if nothing on it were disabled."""
        stops = {
            address: replace(stop, definition=replace(stop.definition, status="Active"))
            for address, stop in self.stops.items()
        }
        return replace(self, stops=stops)

    def verdict(self, copy: Message, own: Address | None, *, is_repeat: bool = False) -> Verdict:
        """`own` is the one subscription that the copy is for, if it is for one.

        Topics are there to fan out, so several landings count only against such a copy, or
        against the repeat of a message that a broker has already delivered.
        """
        if not self.is_known:
            return Verdict([])
        landings = self.possible_landings(copy)
        if not any(landing.is_sure(own) for landing in landings):
            return Verdict([], self.why_not_stored(copy, own))
        return Verdict(landings, fans_out=bool(own or is_repeat) and len(landings) > 1)

    def possible_landings(self, message: Message) -> list[Landing]:
        """Every copy that may be stored. A guard against drops counts only those that are sure."""
        return list(self._arrive(Landing((self.target,), message, False), message, 0))

    def _arrive(self, so_far: Landing, sent: Message, hops: int) -> Iterator[Landing]:
        path, message, at_risk, doubt = so_far
        address = path[-1]
        stop = self.stops.get(address)
        if stop is None or hops > MAX_HOPS:
            return
        if not stop.definition.accepts_sends:
            is_forwarded_to = hops and stop.kind is not Kind.SUBSCRIPTION
            if not (is_forwarded_to and stop.definition.status == "SendDisabled"):
                return
            doubt = doubt or f"{address} is SendDisabled, and may or may not take a forward"
        if stop.definition.duplicate_window and message is not sent:
            at_risk |= message.message_id != sent.message_id
        if stop.kind is Kind.TOPIC:
            at = now() + timedelta(seconds=self.clock_offset)
            for name in stop.subscriptions:
                for copy, why in possible_deliveries(self.stops[name].rules, message, at):
                    reason = doubt or (why and f"in {name}, {why}")
                    onward = Landing((*path, name), copy, at_risk, reason)
                    yield from self._arrive(onward, sent, hops)
        elif forward := stop.definition.forward_to:
            onward = Landing((*path, address.with_path(forward)), message, at_risk, doubt)
            yield from self._arrive(onward, sent, hops + 1)
        elif message.session_id is not None or not stop.definition.requires_session:
            yield Landing(path, message, at_risk, doubt)

    def why_not_stored(self, message: Message, own: Address | None) -> str:
        """For a message with no sure landing, or none through its own subscription."""
        for landing in self.possible_landings(message):
            if landing.doubt and (own is None or own in landing.path):
                return f"it may not be stored: {landing.doubt}"
        nearest = own or self.target
        stop = self.stops.get(nearest)
        if stop is None:
            return f"{nearest} no longer exists"
        if not stop.definition.accepts_sends:
            return f"{nearest} is {stop.definition.status}"
        if stop.definition.requires_session and message.session_id is None:
            return f"{nearest} {LACKS_SESSION_ID}"
        if stop.definition.forward_to:
            return f"nothing that {nearest} forwards to would store it"
        return (
            f"no rule of {nearest} matches it" if own else f"no subscription of {nearest} takes it"
        )
