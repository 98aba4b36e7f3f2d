"""Which side of a group or a pairing serves, and what each side holds."""

from enum import Enum
from typing import NamedTuple

from sbconsole.model.address import Address
from sbconsole.model.fleet.pairs import Pair
from sbconsole.model.fleet.readings import Health
from sbconsole.model.replication.lag import namespace_of
from sbconsole.model.replication.topology import Pattern, Topology
from sbconsole.model.report.blocks import Tone, Toned, show_cell
from sbconsole.model.report.diagrams import Figure
from sbconsole.operations.monitor.failovers import FailedOver, LeftState, failed_over
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_SENDERS: dict[str, str] = {
    Pattern.SENDER_ACTIVE: "Your applications send each message to every side.",
    Pattern.SENDER_PASSIVE: "Your applications send to one side, and to the next if that fails.",
}


class SideRole(Enum):
    """What a side is doing now, as the screen says it."""

    SERVES = Toned("● SERVES", Tone.GOOD)
    STANDBY = Toned("standby", Tone.MUTED)
    FENCED = Toned("refuses sends", Tone.WARNING)
    UNFENCED = Toned("STILL TAKES SENDS", Tone.CRITICAL)
    OUT = Toned("failed over", Tone.WARNING)
    DOWN = Toned("UNREACHABLE", Tone.CRITICAL)
    MISSING = Toned("does not exist", Tone.CRITICAL)
    UNKNOWN = Toned("not read", Tone.MUTED)


class Side(NamedTuple):
    """One end of an arrow. An end that is no member, such as the senders, has no role."""

    role: SideRole | None
    holds: str


def member_roles(snapshot: FleetSnapshot, group: Topology) -> dict[str, SideRole]:
    """A failover fences the member that it leaves, so a standby serves once that refuses sends.

    A member that was down could not be fenced. Then only the journal says who took over.
    """
    roles: dict[str, SideRole] = {}
    for scheme in failed_over(snapshot, group.name):
        if scheme.left and scheme.scheme == group.pattern:
            return {m: _role_since(snapshot, scheme, m) for m in group.members}
    for member in group.members:
        is_behind_another = group.pattern.has_standby and set(roles.values()) - {SideRole.FENCED}
        roles[member] = _fault(snapshot, member) or (
            SideRole.STANDBY if is_behind_another else SideRole.SERVES
        )
    return roles


def _role_since(snapshot: FleetSnapshot, scheme: FailedOver, member: Address) -> SideRole:
    state, fault = scheme.state_of(member), _fault(snapshot, member)
    if state is LeftState.TAKES_SENDS:
        return SideRole.UNFENCED
    if member in scheme.serves or state is None:
        return fault or (SideRole.SERVES if member in scheme.serves else SideRole.STANDBY)
    is_down = snapshot.readings[member.namespace].poll.health is Health.UNREACHABLE
    return SideRole.DOWN if is_down else SideRole.OUT


def pair_role(snapshot: FleetSnapshot, pair: Pair, side: str) -> SideRole:
    """A side is a namespace under Geo-DR, and a region under Geo-Replication."""
    is_primary = side == pair.primary
    reading = snapshot.readings.get(side) or (is_primary and snapshot.readings.get(pair.name))
    if reading and reading.poll.health is Health.UNREACHABLE:
        return SideRole.DOWN
    return SideRole.SERVES if is_primary else SideRole.STANDBY


def sides_of(snapshot: FleetSnapshot, figure: Figure) -> dict[str, Side]:
    """By the name that the figure's edges give it."""
    ends = dict.fromkeys(end for edge in figure.edges for end in (edge.source, edge.target))
    named, roles = (figure.name, figure.scheme), {}
    if group := next((g for g in snapshot.groups if (g.name, g.pattern) == named), None):
        roles = member_roles(snapshot, group)
    elif pair := next((p for p in snapshot.pairs if (p.name, p.scheme) == named), None):
        sides = {end: end.rpartition("@")[2] for end in ends}
        paired = (pair.primary, pair.secondary)
        roles = {e: pair_role(snapshot, pair, s) for e, s in sides.items() if s in paired}
    found = {end: Side(roles.get(end), _holds(snapshot, end, roles.get(end))) for end in ends}
    if habit := _SENDERS.get(figure.scheme):
        found |= {edge.source: Side(None, habit) for edge in figure.edges}
    return found


def _fault(snapshot: FleetSnapshot, member: Address) -> SideRole | None:
    reading, entity = snapshot.readings[member.namespace], snapshot.entity(member)
    if entity and not entity.definition.accepts_sends:
        return SideRole.FENCED
    if reading.poll.health is Health.UNREACHABLE:
        return SideRole.DOWN
    if entity is None:
        return SideRole.MISSING if reading.poll.ok and not reading.is_partial else SideRole.UNKNOWN
    return None


def _holds(snapshot: FleetSnapshot, end: str, role: SideRole | None) -> str:
    """What waits there for consumers. A topic's copies for other members are on the arrows."""
    reading = snapshot.readings.get(namespace_of(end))
    if reading is None or ("/" not in end and role is SideRole.STANDBY):
        return ""
    active, dead = reading.active, reading.dead
    if "/" in end:
        entity = snapshot.entity(Address(end))
        if entity is None:
            return ""
        copying = set(snapshot.replication_subscriptions.values())
        holders = [e for e in reading.topics.get(end, [entity]) if e.address not in copying]
        active, dead = sum(e.active or 0 for e in holders), sum(e.dead for e in holders)
        if entity.is_limited:
            active = dead = None
    text = f"{show_cell(active)[0]} active" + (f", {dead:,} dead" if dead else "")
    return text if reading.poll.ok else f"was {text}"
