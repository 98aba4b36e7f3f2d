"""What to do about each alert. A remedy that changes something still shows its plan first."""

from collections.abc import Sequence
from typing import NamedTuple

from sbconsole.commands.catalog import BUILT_IN, command_of
from sbconsole.commands.watch.sides import SideRole, member_roles
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.fleet.settings_text import line_that_enlarges
from sbconsole.model.replication.lag import Link, LinkState
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.report.blocks import Cell
from sbconsole.model.text import command_line
from sbconsole.operations.monitor.alerts import forward_obstacle, triage_line
from sbconsole.operations.monitor.failovers import failed_over, fences_of_failovers
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_CATCH_ALL = "unclaimed"  # A new subscription has a rule that selects every message.


class Remedy(NamedTuple):
    """A command line, and a word or two for what it does."""

    label: str
    line: str


class Scheme(NamedTuple):
    """A pairing or a configured group that a namespace is part of."""

    name: str
    kind: str
    failover: str | None
    """The command line that leaves the namespace, unless it is only a standby."""
    role: Cell


def remedy_for(snapshot: FleetSnapshot, finding: Finding, links: Sequence[Link]) -> Remedy:
    """The repair where the snapshot shows one, and otherwise the finding's own next step."""
    entity, remedy = snapshot.entity(Address(finding.address)), None
    command = command_of(finding.fix)
    match finding.rule:
        case "namespace-unreachable":
            remedy = _leave(snapshot, finding.address)
        case "lag" | "link-stalled":
            link = next((link for link in links if link.subscription == finding.address), None)
            remedy = link_remedy(snapshot, link) if link else None
        case "failed-over" if command is BUILT_IN["failover"]:
            remedy = Remedy("finish", finding.fix)
        case "topic-isolated":
            remedy = Remedy("undo", finding.fix)
        case "nearly-full" if entity:
            remedy = _make_room(snapshot, entity)
        case "forward-blocked" if entity:
            remedy = _unblock(snapshot, entity)
        case "head-failing" if entity:
            remedy = _set_aside(snapshot, entity)
        case "messages-expiring" if entity and not entity.definition.dead_letter_on_expiry:
            setting = "enable-dead-lettering-on-message-expiration=true"
            remedy = Remedy("keep them", command_line("entity", "set", entity.address, setting))
        case "topic-drops" if entity and not snapshot.subscriptions(entity.address):
            catcher = entity.address.with_subscription(_CATCH_ALL)
            remedy = Remedy("keep them", command_line("entity", "create", catcher))
    label = (command.as_remedy or command.name) if command else "run"
    return remedy or Remedy(label, finding.fix)


def link_remedy(snapshot: FleetSnapshot, link: Link) -> Remedy | None:
    """For a late link of a group. Copying from here helps only if both ends can be used."""
    if link.name not in snapshot.settings.groups or link.state is LinkState.CATCHING_UP:
        return None
    name, target = Address(link.target).namespace, snapshot.entity(Address(link.target))
    if not (snapshot.readings[name].poll.ok and snapshot.readings[link.namespace].poll.ok):
        return None
    if target is None or link.state is LinkState.MISSING:
        return Remedy("repair", command_line("replicate", "apply", link.name))
    if (away := fences_of_failovers(snapshot).get(target.address)) and away.failback:
        is_moving = away.name in snapshot.record.open_runs
        return None if is_moving else Remedy("fail back", away.failback)
    return _enable(target) or Remedy("copy from here", command_line("replicate", "run", link.name))


def schemes_of(snapshot: FleetSnapshot, namespace: str) -> list[Scheme]:
    schemes = []
    for pair in snapshot.pairs:
        if namespace in (pair.name, pair.primary, pair.secondary):
            line = None if namespace == pair.secondary else command_line("failover", pair.name)
            schemes.append(Scheme(pair.name, pair.scheme, line, "serves" if line else "standby"))
    for away in (each for each in failed_over(snapshot) if each.scheme == GEO_DR):
        if away.state_of(namespace) and all(scheme.name != away.name for scheme in schemes):
            schemes.append(Scheme(away.name, away.scheme, None, SideRole.OUT.value))
    for group in (g for g in snapshot.groups if g.name in snapshot.settings.groups):
        own = next((member for member in group.members if member.namespace == namespace), None)
        if own is not None:
            roles = member_roles(snapshot, group)
            is_standby = roles[own] is SideRole.FENCED or (
                group.pattern.has_standby
                and own != group.members[0]
                and roles[own] is not SideRole.SERVES
            )
            line = command_line("failover", group.name, "--from", namespace)
            role: Cell = "standby" if is_standby else "serves"
            for away in (each for each in failed_over(snapshot, group.name) if each.left):
                # Only the primary of an active-passive group can be taken out.
                is_standby = own not in away.serves or group.pattern is Pattern.ACTIVE_PASSIVE
                role = "serves" if own in away.serves else roles[own].value
            schemes.append(Scheme(group.name, group.pattern, None if is_standby else line, role))
    return schemes


def _leave(snapshot: FleetSnapshot, namespace: str) -> Remedy | None:
    """With several schemes, `show` lists them, and Enter on each fails it over."""
    lines = [scheme.failover for scheme in schemes_of(snapshot, namespace) if scheme.failover]
    if not lines:
        return Remedy("diagnose", command_line("doctor", namespace))
    return Remedy("fail over", lines[0] if len(lines) == 1 else command_line("show", namespace))


def _make_room(snapshot: FleetSnapshot, store: Entity) -> Remedy:
    """Raises the quota if the tier allows, and otherwise leads to what takes up the most room."""
    if remedy := _enlarge(snapshot, store):
        return remedy
    holder = max(snapshot.subscriptions(store.address) or [store], key=lambda entity: entity.held)
    if holder.dead > (holder.active or 0):
        return Remedy("triage", triage_line(holder))
    if holder.forwards_to:  # Its messages cannot be peeked.
        return Remedy("open", command_line("show", holder.address))
    return Remedy("peek", command_line("peek", holder.address))


def _set_aside(snapshot: FleetSnapshot, entity: Entity) -> Remedy | None:
    """Not in a session, whose later messages may depend on it."""
    oldest = snapshot.readings[entity.address.namespace].oldest_of(entity.address)
    if not (oldest and oldest.message) or entity.definition.requires_session:
        return None
    number = str(oldest.message.sequence_number)
    return Remedy("set aside", command_line("dead-letter", entity.address, "--seq", number))


def _unblock(snapshot: FleetSnapshot, entity: Entity) -> Remedy | None:
    paths = filter(None, [entity.definition.forward_to, entity.definition.forward_dead_letters_to])
    for address in map(entity.address.with_path, paths):
        if (destination := snapshot.entity(address)) is None:
            return Remedy("create", command_line("entity", "create", address))
        is_full = forward_obstacle(snapshot, address, entity.held) is not None
        if remedy := _enable(destination) or (_enlarge(snapshot, destination) if is_full else None):
            return remedy
    return None


def _enlarge(snapshot: FleetSnapshot, entity: Entity) -> Remedy | None:
    line = line_that_enlarges(entity, snapshot.readings[entity.address.namespace].tier)
    return Remedy("enlarge", line) if line else None


def _enable(entity: Entity) -> Remedy | None:
    if entity.definition.status not in ("Disabled", "SendDisabled"):
        return None
    return Remedy("enable", command_line("unfence", entity.address, "--sends"))
