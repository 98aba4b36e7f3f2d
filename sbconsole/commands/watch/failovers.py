"""What every view says of a failover that has not been failed back, and of what is still owed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sbconsole.model.address import Address
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.report.blocks import Block, Column, Lines, Table, Tone, Toned
from sbconsole.model.times import show_moment
from sbconsole.operations.monitor.debts import StillOwed
from sbconsole.operations.monitor.failover_alerts import UNEXPLAINED, headline, who_serves
from sbconsole.operations.monitor.failovers import FailedOver, LeftState, failed_over
from sbconsole.operations.monitor.snapshot import FleetSnapshot


class OwedRow(NamedTuple):
    """One thing that is owed, with the group or pairing that owes it."""

    name: str
    owed: StillOwed


def failovers_at(snapshot: FleetSnapshot, *addresses: Address) -> list[FailedOver]:
    """Those that bear on any of these namespaces and entities."""
    if not (schemes := failed_over(snapshot)):
        return []
    namespaces, targets = {a.namespace for a in addresses}, {a.send_target for a in addresses}

    def bears(scheme: FailedOver) -> bool:
        group = snapshot.settings.groups.get(scheme.name)
        if group is None or group.pattern != scheme.scheme:
            return not namespaces.isdisjoint(scheme.namespaces)
        places = (place for m in group.members for place in (m.send_target, m.namespace))
        return not targets.isdisjoint(places)

    return list(filter(bears, schemes))


def banner(snapshot: FleetSnapshot, scheme: FailedOver) -> Toned:
    when = f"at {show_moment(scheme.since)}" if scheme.since else f"({UNEXPLAINED})"
    what = f"FAILED OVER {when}" if scheme.left else "FAILED BACK"
    tone = scheme.severity.label.tone
    return Toned(
        f"{what}: {headline(snapshot, scheme)}", Tone.PLAIN if tone is Tone.MUTED else tone
    )


def failover_blocks(snapshot: FleetSnapshot, schemes: Sequence[FailedOver]) -> list[Block]:
    """Lines, as a table would cut the commands short."""
    lines: list[Toned | str] = []
    for scheme in schemes:
        words, tone = banner(snapshot, scheme)
        lines.append(Toned(f"{scheme.name} {words}", tone))
        lines += (f"  {line}" for line in owed_lines(scheme.owed))
        lines += (Toned(f"  To go home: {left.failback}", Tone.MUTED) for left in scheme.left)
    return [Lines(lines, "WHICH SIDE SERVES")] if lines else []


def owed_lines(owed: Iterable[StillOwed]) -> Iterator[str]:
    """One for each command, which may settle several things."""
    by_command: dict[str, list[str]] = {}
    for each in owed:
        command = f"{each.first}, then {each.command}" if each.first else each.command
        by_command.setdefault(command, []).append(each.what)
    return (f"To {', and '.join(things)}: {command}" for command, things in by_command.items())


def owed_table(schemes: Sequence[FailedOver]) -> Table[OwedRow]:
    def line(row: OwedRow) -> str:
        return row.owed.first or row.owed.command

    columns: list[Column[OwedRow]] = [
        Column("", lambda row: row.name),
        Column("", lambda row: Toned(row.owed.what, Tone.WARNING), flexible=True),
        Column("", lambda row: Toned(line(row), Tone.MUTED), flexible=True),
    ]
    return Table(
        columns,
        [OwedRow(scheme.name, owed) for scheme in schemes for owed in scheme.owed],
        key=lambda row: f"{row.name} {row.owed.kind} {row.owed.address} {row.owed.command}",
        actions=lambda row: {"open": line(row)},
    )


def entity_notes(schemes: Iterable[FailedOver]) -> dict[str, Toned]:
    """By address, a few words for the members and Geo-DR namespaces that a failover bears on."""
    notes: dict[str, Toned] = {}
    for scheme in (each for each in schemes if each.left and each.scheme != GEO_REPLICATION):
        serving = ", ".join(map(scheme.short, scheme.serves)) or "nothing"
        if scheme.scheme != GEO_DR:
            notes |= dict.fromkeys(scheme.serves, Toned("serves: failed over", Tone.GOOD))
        for left in scheme.left:
            if left.state is LeftState.TAKES_SENDS:
                notes[left.side] = Toned(f"NOT FENCED, {serving} serves", Tone.CRITICAL)
            elif left.state is not LeftState.RETURNING:
                notes[left.side] = Toned(f"failed over to {serving}", Tone.WARNING)
    return notes


def namespace_note(snapshot: FleetSnapshot, name: str) -> Toned | None:
    """What failovers have made of a namespace, in the room of one cell."""
    schemes = [each for each in failovers_at(snapshot, Address(name)) if each.left]

    def left_state(scheme: FailedOver) -> LeftState | None:
        return next((e.state for e in scheme.left if e.side.partition("/")[0] == name), None)

    away = [each for each in schemes if left_state(each) not in (None, LeftState.RETURNING)]
    if away:
        is_open = any(left_state(each) is LeftState.TAKES_SENDS for each in away)
        to = {side.partition("/")[0] for each in away for side in each.serves}
        words = f"{_named(away)} failed over" + (f" to {min(to)}" if len(to) == 1 else "")
        return Toned(words, Tone.CRITICAL if is_open else Tone.WARNING)
    if replicated := next((each for each in schemes if each.scheme == GEO_REPLICATION), None):
        return Toned(f"failed over: {who_serves(snapshot, replicated)}", _tone(replicated))
    taken = [each for each in schemes if any(s.partition("/")[0] == name for s in each.serves)]
    return Toned(f"serves {_named(taken)}", _tone(taken[0])) if taken else None


def _named(schemes: Sequence[FailedOver]) -> str:
    return schemes[0].name + (f" +{len(schemes) - 1}" if schemes[1:] else "")


def _tone(scheme: FailedOver) -> Tone:
    return Tone.WARNING if scheme.owed else Tone.PLAIN
