"""How the member that takes over is set up unlike the one that it replaces."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sbconsole.azure.rules import read_rule
from sbconsole.model.address import Address
from sbconsole.model.errors import ConsoleError
from sbconsole.model.replication.topology import is_replication
from sbconsole.model.report.blocks import Block, Facts, Lines, Tone, Toned
from sbconsole.model.text import command_line
from sbconsole.operations.context import Context
from sbconsole.operations.entities.backup import SavedEntity
from sbconsole.operations.entities.comparison import ComparedSide, Mismatch, mismatches, read_side
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_TIMEOUT = 2.0  # A failover must not wait long for what is only advice.
_SHOWN = 5


async def compare_members(
    context: Context, snapshot: FleetSnapshot, source: Address, target: Address
) -> tuple[list[Mismatch] | None, Block]:
    """`entity diff`, and its part of the plan. With a side down, it goes by the last reading."""
    readings, sides = snapshot.readings, None
    title = f"How {target} differs from {source}"
    if all(readings[member.namespace].poll.ok for member in (source, target)):
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT):
                sides = list(await asyncio.gather(_read(context, source), _read(context, target)))
    if not (sides and all(sides)):
        sides = [_last_read(context, snapshot, member) for member in (source, target)]
        title += " (main settings as last read; rules not compared)"
    first, second = sides
    if first is None or second is None:
        return None, Lines([Toned("Unknown: one of them could not be read.", Tone.MUTED)], title)
    found = mismatches(_for_consumers(first), _for_consumers(second))
    items: list[tuple[str, str]] = [(each.address, each.sentence) for each in found[:_SHOWN]]
    more = f"For {len(found) - _SHOWN:,} more, and" if found[_SHOWN:] else "For"
    items.append(("", f"{more} the fixes: {command_line('entity', 'diff', source, target)}"))
    return found, Facts(items, title) if found else Lines(["No difference."], title)


async def _read(context: Context, member: Address) -> ComparedSide | None:
    with suppress(ConsoleError):
        return await read_side(context, member)
    return None


def _last_read(context: Context, snapshot: FleetSnapshot, member: Address) -> ComparedSide | None:
    if (entity := snapshot.entity(member)) is None:
        return None
    with suppress(ConsoleError):
        described = context.azure.administration(member.namespace).description_of
        entities = {
            each.address: SavedEntity(each.kind, described(each.kind, each.definition))
            for each in (entity, *snapshot.subscriptions(member))
        }
        return ComparedSide(member, entities, snapshot.readings[member.namespace].tier)
    return None


def _for_consumers(side: ComparedSide) -> ComparedSide:
    """Replication subscriptions differ by design, and a failover itself changes the status."""
    entities = {
        address: entity.changed(Status="Active") if address == side.root else entity
        for address, entity in side.entities.items()
        if address == side.root
        or not is_replication(address, [read_rule(r.name, r.element) for r in entity.rules])
    }
    return replace(side, entities=entities)
