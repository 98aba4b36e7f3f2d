"""Reading a namespace's counts, and doubting them: under throttling the service reports zeros."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from sbconsole.azure.clients import Azure
from sbconsole.model.address import Place, SubQueue
from sbconsole.model.entities import Entity, Kind
from sbconsole.model.errors import ServiceError, Throttled
from sbconsole.model.readings import Reading

_WITNESS_TIMEOUT = 3.0


async def read_depths(azure: Azure, before: Reading) -> tuple[dict[str, Entity], str | None]:
    """The entities by address, and the tier."""
    administration = azure.administration(before.name)

    async def tier() -> str | None:
        with suppress(ServiceError):
            return await administration.tier()
        return before.tier

    found, found_tier = await asyncio.gather(administration.entities(), tier())
    entities: dict[str, Entity] = {e.address: e for e in sorted(found, key=lambda e: e.address)}
    if (witness := _witness(before, entities)) and await _contradicts_zero(azure, witness):
        raise Throttled(f"{before.name}: counts read zero, as they do under throttling.")
    return entities, found_tier


def _witness(before: Reading, entities: dict[str, Entity]) -> Place | None:
    """Where to peek, if every count is zero and that is news."""
    if any(entity.held for entity in entities.values()):
        return None
    if before.contact.ok and not any(entity.held for entity in before.entities.values()):
        return None
    places = {
        Place(entity.address, sub_queue): before.entities.get(address, entity).depth(sub_queue) or 0
        for address, entity in entities.items()
        if entity.kind is not Kind.TOPIC and not entity.forwards_to
        for sub_queue in (SubQueue.MAIN, SubQueue.DEAD_LETTER)
    }
    return max(places, key=places.__getitem__, default=None)


async def _contradicts_zero(azure: Azure, place: Place) -> bool:
    namespace = place.address.namespace
    try:
        async with asyncio.timeout(_WITNESS_TIMEOUT):
            if not await azure.messaging(namespace).peek(place, 1, 1):
                return False
            # The message may have come just now.
            again = await azure.administration(namespace).entity(place.address)
            return not again.held and bool(await azure.messaging(namespace).peek(place, 1, 1))
    except (ServiceError, TimeoutError) as error:
        return isinstance(error, Throttled)
