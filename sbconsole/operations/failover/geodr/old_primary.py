"""What the plan says about emptying a Geo-DR alias's old primary. It only reads."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from sbconsole.model.address import Address
from sbconsole.model.errors import Denied, Refusal, ServiceError, WayOut
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.fleet.resources import Resource
from sbconsole.model.report.blocks import Column, Table
from sbconsole.model.text import count_of, some_of
from sbconsole.model.times import age, now, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.failover import passes
from sbconsole.operations.failover.geodr import inventory, partners
from sbconsole.operations.failover.geodr.inventory import Holding, Inventory
from sbconsole.operations.failover.procedure import Assessment, Cost, MessageImpact
from sbconsole.operations.failover.state import FailoverRequest

ARCHIVED = "archived, and not delivered until you send them"

_RECENT = timedelta(minutes=10)
_ROWS_SHOWN = 12
_NAMES_SHOWN = 20


async def entities_of(context: Context, reading: Reading) -> list[Entity]:
    """Their counts may be the zeros of throttling, so only a peek tells what they hold."""
    if reading.poll.health is Health.THROTTLED:
        return await context.azure.administration(reading.name).entities()
    if reading.poll.health is Health.DENIED:  # The poll's own advice is about other commands.
        try:
            return await context.azure.administration(reading.name).entities()
        except Denied as error:
            needs = f"This run needs the Azure Service Bus Data Owner role on {reading.name}."
            raise Denied(f"{reading.name} must be readable. {error} {needs}") from None
    if not reading.poll.ok:
        raise ServiceError(f"{reading.name} must be readable. {reading.poll.cause}")
    return list(reading.entities.values())


def opening_warning(name: str) -> str:
    return (
        f"If Azure refuses peeks behind a fence, sends are allowed for a moment to each entity of "
        f"{name}, once the alias has left it, even to one that was closed before. Whatever comes "
        "in then and is not delivered makes the run exit 4."
    )


def assess_deletion(request: FailoverRequest, name: str, unseen: Iterable[Holding]) -> Assessment:
    """For any namespace that has entities to delete."""
    found = Assessment(unseen=[MessageImpact(each.messages, str(each.doubt)) for each in unseen])
    if not request.delete_entities:
        cause = f"Pairing needs {name} empty, and it has entities."
        advice = "Give --delete-entities. Or pair with a fresh namespace: --partner"
        partner = WayOut("--partner", metavar="NAMESPACE")
        found.refusals.append(Refusal(cause, "--delete-entities", partner, advice=advice))
    return found


async def assess(
    context: Context,
    request: FailoverRequest,
    old: Reading,
    live: Reading,
    adopted: Collection[Address],
) -> Assessment:
    """Peeks at all that the old primary holds, and says what would become of it."""
    entities, kept = await entities_of(context, old), await entities_of(context, live)
    if not entities:
        return Assessment()
    twins = [e for e in kept if e.definition.accepts_sends or e.address in adopted]
    held = await inventory.read_inventory(context, entities, twins)
    paths = {(entity.address.path, entity.kind) for entity in kept}
    lacking = [e.address.path for e in entities if (e.address.path, e.kind) not in paths]
    found = assess_deletion(request, old.name, held.unseen)
    found.warnings.append(opening_warning(old.name))
    found.cost = _cost(held, request.stranded)
    found.data["lacking"] = lacking
    found.data["stranded"] = [vars(each) | {"place": str(each.place)} for each in held.holdings]
    if held.holdings:
        found.blocks.append(_table(old.name, held.holdings, request.stranded))
    if held.holdings and not request.stranded:
        count = count_of(held.messages, "message")
        cause = f"{old.name} holds {count}, which may have been sent again since."
        advice = "Give --stranded move to deliver them, or --stranded archive."
        way_out = WayOut("--stranded", ("move", "archive"))
        found.refusals.insert(0, Refusal(cause, way_out, advice=advice))
    if lacking:
        names = some_of(lacking, _NAMES_SHOWN)
        found.warnings.append(f"{live.name} lacks these, so they will not come back: {names}.")
    since = now() - _RECENT
    if switch := partners.last_switch(context.journal, request.name, live.name):
        since = max(since, switch[0].ended_at or switch[0].started_at)
    if traffic := await _traffic(context, old, held, since):
        found.warnings.append(f"Traffic still reaches {old.name}, and will be refused: {traffic}.")
    if request.stranded == "move":
        found.warnings += _deduplicating(kept, held)
    return found


def _cost(held: Inventory, choice: str | None) -> Cost:
    moving = 0 if choice == "archive" else held.movable
    archived = max(0, held.messages - moving - sum(each.messages for each in held.unseen))
    if not moving:
        return Cost(MessageImpact(archived, ARCHIVED if archived else ""))
    why = ARCHIVED if archived else f"{'once' if choice else 'if'} the {moving:,} below are moved"
    repeated = MessageImpact(moving, "at most, if they were sent again since")
    return Cost(MessageImpact(archived, why), repeated=repeated)


def _table(old: str, holdings: Sequence[Holding], choice: str | None) -> Table[Holding]:
    def treatment(holding: Holding) -> str:
        if holding.doubt:
            return "UNSEEN"
        if choice == "archive" or not holding.movable:
            return "archive"
        verb = "move" if choice else "can move"
        return verb if holding.movable == holding.messages else f"{verb} {holding.movable:,}"

    def age_of(moment: datetime | None) -> str:
        return show_duration(age(moment)) if moment else ""

    columns: list[Column[Holding]] = [
        Column("WHERE", lambda h: str(h.place).partition("/")[2], flexible=True),
        Column("MESSAGES", lambda h: h.messages, numeric=True),
        Column("OLDEST", lambda h: age_of(h.oldest), numeric=True),
        Column("NEWEST", lambda h: age_of(h.newest), numeric=True),
        Column("ACTION", treatment),
    ]
    rows = sorted(holdings, key=lambda holding: -holding.messages)[:_ROWS_SHOWN]
    part = f" (the largest {len(rows)} of {len(holdings):,})" if holdings[_ROWS_SHOWN:] else ""
    return Table(columns, rows, f"Stranded on {old}{part}")


async def _traffic(context: Context, old: Reading, held: Inventory, since: datetime) -> str:
    """A peek shows only what nobody has consumed there. Metrics show the rest."""
    ahead = context.service_time(old.name) - now()
    signs = [
        f"{holding.place.address} got a message {show_duration(age(holding.newest - ahead))} ago"
        for holding in held.holdings
        if holding.newest and holding.newest - ahead > since and not holding.place.is_dead_letters
    ]
    with suppress(ServiceError):
        if old.resource and (incoming := await _incoming(context, old.resource, since)):
            signs.insert(0, f"{count_of(incoming, 'message')} in {show_duration(age(since))}")
    return "; ".join(signs[:3])


async def _incoming(context: Context, resource: Resource, since: datetime) -> int:
    name, span = "IncomingMessages", time.time() - since.timestamp()
    if span < 60:
        return 0
    series = (await context.azure.metrics.read(resource, [name], "total", span))[name]
    return round(sum(count for minute, count in series.items() if minute >= since.timestamp()))


def _deduplicating(kept: Sequence[Entity], held: Inventory) -> list[str]:
    moving = {holding.place.address.path for holding in held.holdings if holding.movable}
    return [
        passes.new_ids_warning(queue.address)
        for queue in kept
        if queue.kind is Kind.QUEUE and queue.address.path in moving
        if queue.definition.duplicate_window
    ]
