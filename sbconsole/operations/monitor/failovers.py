"""Which side serves since a failover, and what is still owed.

A member that was down at its failover looks untouched when it returns, so this rests on the
journal. A reading overrules the journal only if it was taken later. Of a failover that was run
from another machine, only its fence shows.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from sbconsole.model.address import Address, MessageSource
from sbconsole.model.fleet.findings import Severity
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.messages.isolation import is_isolated
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import age
from sbconsole.operations.failover.record import PAIRINGS, Debt, Made, Switch
from sbconsole.operations.failover.state import OwedKind
from sbconsole.operations.monitor.debts import (
    StillOwed,
    is_read_live,
    is_settled,
    messages_left,
    pair_after,
    reading_after,
)
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_MOVED_FOR_GOOD = 7 * 86_400.0  # seconds, for a pairing that is protected and owes nothing
_ORDER: list[str] = list(OwedKind)


class LeftState(StrEnum):
    """What has become of a side that a failover left."""

    FENCED = "fenced"
    TAKES_SENDS = "takes-sends"
    UNFENCED = "unfenced"  # It does not answer, and will take sends when it does.
    RETURNING = "returning"
    REPLACED = "replaced"  # of a pairing, whose name no longer leads there


class LeftSide(Struct, frozen=True):
    """A member, a namespace or a region that a failover took out of service."""

    side: str
    state: LeftState
    failback: str
    """The command that brings it back."""


class FailedOver(Struct, frozen=True):
    """A group or a pairing that is away from home, or is back and still owes something."""

    name: str
    scheme: str
    serves: tuple[str, ...]
    left: tuple[LeftSide, ...]
    """Empty once it is home."""
    since: datetime | None
    run: str | None
    """`None`, as `since` is, if only a fence shows it, and this journal does not know why."""
    owed: tuple[StillOwed, ...]

    @property
    def failback(self) -> str | None:
        return self.left[0].failback if self.left else None

    @property
    def namespaces(self) -> set[str]:
        if self.scheme == GEO_REPLICATION:
            return {self.name}
        places = (*self.serves, *(each.side for each in self.left), *(o.address for o in self.owed))
        return {place.partition("/")[0] for place in places}

    def state_of(self, side: str) -> LeftState | None:
        return next((each.state for each in self.left if each.side == side), None)

    @property
    def severity(self) -> Severity:
        if any(each.state is LeftState.TAKES_SENDS for each in self.left):
            return Severity.CRITICAL
        return Severity.WARNING if self.owed or self.scheme not in PAIRINGS else Severity.INFO

    @property
    def next_line(self) -> str:
        return (self.owed[0].first or self.owed[0].command) if self.owed else str(self.failback)

    def short(self, side: str) -> str:
        """A member's namespace names it, unless the group has another member there."""
        namespace, sides = side.partition("/")[0], {*self.serves, *(e.side for e in self.left)}
        return side if sum(s.partition("/")[0] == namespace for s in sides) > 1 else namespace


def failed_over(snapshot: FleetSnapshot, name: str | None = None) -> list[FailedOver]:
    """Every such group and pairing of this config, or only the one with that name."""
    return [each for each in snapshot.once(_all_failed_over) if name in (None, each.name)]


def _all_failed_over(snapshot: FleetSnapshot) -> list[FailedOver]:
    record = snapshot.record
    schemes = dict.fromkeys(
        [
            *((s.name, s.scheme) for s in record.switches),
            *((d.name, d.scheme) for d in record.debts),
        ]
    )
    found = {key: _scheme(snapshot, *key) for key in schemes}
    for name, group in snapshot.settings.groups.items():
        known = found.get((name, group.pattern))
        if not (known and known.left) and (seen := _shown_by_fences(snapshot, name)):
            found[name, group.pattern] = replace(seen, owed=known.owed if known else ())
    return sorted(filter(None, found.values()), key=lambda each: (each.severity.rank, each.name))


def _shown_by_fences(snapshot: FleetSnapshot, name: str) -> FailedOver | None:
    """A group in which a member refuses sends, for no reason in the journal, and another serves."""
    group, record = snapshot.settings.groups[name], snapshot.record

    def takes_sends(member: Address) -> bool | None:
        entity = snapshot.entity(member.send_target)
        return entity.definition.accepts_sends if entity else None

    def is_out(member: Address) -> bool:
        target = member.send_target
        if takes_sends(member) is not False or target in record.fences:
            return False
        changes = (record.changed_at[key] for key in (name, target) if key in record.changed_at)
        is_current = all(reading_after(snapshot, target, at) for at in changes)
        return is_current and all(target not in run.fences for run in record.open_runs.values())

    left = tuple(
        LeftSide(member, LeftState.FENCED, group_line("failback", name, group.pattern, member))
        for member in filter(is_out, group.topology(name).can_leave)
    )
    serving = tuple(filter(takes_sends, group.members))
    serving = serving[:1] if group.pattern.has_standby else serving
    return (
        FailedOver(name, group.pattern, serving, left, None, None, ()) if left and serving else None
    )


def _scheme(snapshot: FleetSnapshot, name: str, scheme: str) -> FailedOver | None:
    record, key = snapshot.record, (name, scheme)
    recorded = (s for s in record.switches if (s.name, s.scheme) == key)
    states = {s: _left_state(snapshot, s) for s in recorded if _is_ours(snapshot, s, s.source)}
    switches = {switch: state for switch, state in states.items() if state}
    back_elsewhere = {switch.source for switch in states.keys() - switches.keys()}
    debts = [
        debt
        for debt in record.debts
        if (debt.name, debt.scheme) == key
        and _is_ours(snapshot, debt, debt.side)
        and (debt.side not in back_elsewhere or debt.owed.kind is OwedKind.SEND)
        and not is_settled(snapshot, debt)
    ]
    if not switches and all(debt.owed.kind is OwedKind.RESUME for debt in debts):
        return None
    unfenced = (LeftState.TAKES_SENDS, LeftState.UNFENCED)
    owed = [_fence_owed(s, state) for s, state in switches.items() if state in unfenced]
    owed += (_owed_now(snapshot, debt, debts) for debt in debts)
    first = next(iter(switches), None)
    since, run = (first.since, first.run) if first else (debts[0].at, debts[0].run)
    if scheme in PAIRINGS and not owed and age(since) > _MOVED_FOR_GOOD:
        return None
    return FailedOver(
        name,
        scheme,
        _serving(snapshot, name, scheme, switches),
        tuple(LeftSide(s.source, state, _line("failback", s)) for s, state in switches.items()),
        since,
        run,
        tuple(sorted(owed, key=lambda each: _ORDER.index(each.kind))),
    )


def _is_ours(snapshot: FleetSnapshot, subject: Switch | Debt, side: str) -> bool:
    """Configs may share a journal, and a side that is lost for good is taken out of the config."""
    settings = snapshot.settings
    if subject.scheme in PAIRINGS:
        return (side if subject.scheme == GEO_DR else subject.name) in settings.namespaces
    group = settings.groups.get(subject.name)
    return group is not None and group.pattern == subject.scheme and side in group.members


def _left_state(snapshot: FleetSnapshot, switch: Switch) -> LeftState | None:
    """`None` if it is back in service, as after a failback from another machine."""
    if switch.scheme in PAIRINGS:
        pair = pair_after(snapshot, switch.name, switch.at)
        # The side that was left goes on claiming its old role for a while.
        serving = snapshot.readings.get(switch.target if switch.scheme == GEO_DR else switch.name)
        is_confirmed = pair and serving and serving.arm_poll.ok and pair.state != "changing"
        is_home = pair and is_confirmed and pair.primary == switch.source
        return None if is_home else LeftState.REPLACED
    if switch.is_returning:
        return LeftState.RETURNING
    target = Address(switch.source).send_target
    entity, is_newer = snapshot.entity(target), reading_after(snapshot, target, switch.at)
    was_fenced = target in switch.fences
    if (was_fenced and not (is_newer and entity)) or (
        entity and not entity.definition.accepts_sends
    ):
        return LeftState.FENCED
    if was_fenced:
        return None
    is_live = is_read_live(snapshot, target, switch.at)
    return LeftState.TAKES_SENDS if is_live and entity else LeftState.UNFENCED


def _serving(
    snapshot: FleetSnapshot, name: str, scheme: str, switches: dict[Switch, LeftState]
) -> tuple[str, ...]:
    successors = [switch.target for switch in reversed(switches)]
    if scheme in PAIRINGS:
        at = max((switch.at or switch.since for switch in switches), default=None)
        pairs = (p for p in snapshot.pairs if p.name == name and (at is None or p.read_at > at))
        known = [p.primary for p in pairs if p.primary and p.primary not in _sources(switches)]
        return tuple([*known, *successors][:1])
    group, away = snapshot.settings.groups[name], _sources(switches)
    returning = [s.source for s, state in switches.items() if state is LeftState.RETURNING]
    serving: list[str] = [member for member in group.members if member not in away]
    if group.pattern.has_standby:
        order = successors if group.members[0] in away else []
        serving = [*(member for member in order if member in serving), *serving][:1]
    return (*returning, *serving)


def _sources(switches: dict[Switch, LeftState]) -> set[str]:
    return {switch.source for switch in switches}


def _line(verb: str, switch: Switch) -> str:
    return group_line(verb, switch.name, switch.scheme, switch.source)


def group_line(verb: str, name: str, scheme: str, side: str) -> str:
    """A failover or failback, which names the side where there is a choice."""
    is_named = scheme not in (*PAIRINGS, Pattern.ACTIVE_PASSIVE)
    return command_line(verb, name, *["--from", side] * is_named)


def _fence_owed(switch: Switch, state: LeftState) -> StillOwed:
    what, line = f"fence {switch.source}", switch.again or _line("failover", switch)
    since, is_seen = switch.at or switch.since, state is LeftState.TAKES_SENDS
    return StillOwed(OwedKind.FENCE, switch.source, what, line, switch.run, since, is_seen)


def _first(snapshot: FleetSnapshot, debt: Debt, unsettled: Sequence[Debt]) -> str | None:
    """The command that must come before the debt's own, unless it has been given."""
    first, others = debt.owed.first, (each.owed for each in unsettled if each.run == debt.run)
    match (first or "").split():
        case ["isolate", *_]:
            is_due = all(first != command_line("isolate", t) for t in isolated_topics(snapshot))
        case ["journal", *_]:
            is_due = any(each.kind is OwedKind.RESUME for each in others)
        case _:
            is_due = any(each.command == first for each in others)
    return first if is_due else None


def _owed_now(snapshot: FleetSnapshot, debt: Debt, unsettled: Sequence[Debt]) -> StillOwed:
    """The run's own sentence is not used, as its count may be out of date."""
    owed, verb = debt.owed, debt.words[0]
    count, first = owed.messages, _first(snapshot, debt, unsettled)
    if owed.kind is OwedKind.RESCUE and (left := messages_left(snapshot, debt)) is not None:
        count = min(left, count or left) if debt.is_selective else left
    source = MessageSource.from_text(owed.address)
    noun = "dead letter" if source.is_dead_letters or verb == "replay" else "message"
    some, place = count_of(count, noun) if count else f"the {noun}s", source.address
    what = {
        OwedKind.RESUME: f"finish run {debt.run}",
        OwedKind.UNFENCE: f"unfence {place}",
        OwedKind.SEND: f"send {some} archived from {place}",
        OwedKind.DROP: f"drop the repeats in {source}",
        OwedKind.CATCH_UP: f"copy what waits in {place}",
        OwedKind.PROTECT: f"pair {debt.name} again"
        if debt.scheme == GEO_DR
        else f"await the other replica of {debt.name}",
    }.get(owed.kind, f"rescue {some} from {place}")
    if owed.kind is OwedKind.RESCUE and count and verb == "failover" and not owed.messages:
        what = f"rescue up to {some} from {place}"  # Some may have a copy on the other side.
    if owed.kind is OwedKind.RESCUE and verb == "reprotect":  # It takes what `move` cannot.
        reading = snapshot.readings.get(place.namespace)
        what = f"rescue {some} from the topics and dead letters of {place}"
        if count and reading and reading.dead == count:
            what = f"rescue {count_of(count, 'dead letter')} from {place}"
    is_seen = owed.kind is not OwedKind.SEND and is_read_live(snapshot, owed.address, debt.at)
    if owed.kind is OwedKind.PROTECT:
        is_seen = pair_after(snapshot, debt.name, debt.at) is not None
    return StillOwed(
        owed.kind, owed.address, what, owed.command, debt.run, debt.at, is_seen, count, first
    )


def isolated_topics(snapshot: FleetSnapshot) -> dict[Address, Made | None]:
    """Rules that have been read overrule the journal, and show what was isolated from elsewhere."""
    return snapshot.once(_isolated_topics)


def _isolated_topics(snapshot: FleetSnapshot) -> dict[Address, Made | None]:
    found: dict[Address, Made | None] = {}
    for topic, made in snapshot.record.isolated.items():
        if reading := snapshot.readings.get(topic.namespace):
            subscriptions = [entity.address for entity in snapshot.subscriptions(topic)]
            is_read = reading.is_fresh("rules") and any(s in reading.rules for s in subscriptions)
            is_gone = reading.poll.ok and not reading.is_partial and not subscriptions
            if not (is_read or is_gone):
                found[topic] = made
    for reading in snapshot.serving.values():
        for address, rules in reading.rules.items() if reading.is_fresh("rules") else ():
            if address in reading.entities and any(map(is_isolated, rules)):
                topic = Address(address).send_target
                found[topic] = snapshot.record.isolated.get(topic)
    return found


def fences_of_failovers(snapshot: FleetSnapshot) -> dict[Address, FailedOver]:
    """The fences that a failback will lift, and that `unfence` should not."""
    found: dict[Address, FailedOver] = {}
    for scheme in (each for each in failed_over(snapshot) if each.scheme not in PAIRINGS):
        if scheme.run is None:
            found |= {Address(each.side).send_target: scheme for each in scheme.left}
        for switch in snapshot.record.switches:
            if switch.name == scheme.name and scheme.state_of(switch.source) is LeftState.FENCED:
                own = [Address(switch.source).send_target, *switch.fences]
                found |= dict.fromkeys(own, scheme)
    return found
