"""Reading a namespace's counts. A zero is checked by a peek, since throttling also gives zeros."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import ServiceError, Throttled
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.readings import Reading
from sbconsole.operations.monitor.reader import NamespaceReader

_MOST_PEEKS = 4
_PEEK_TIMEOUT = 3.0
_SUDDEN = 20  # active messages; fewer may well be gone by the next poll


async def read_depths(
    reader: NamespaceReader, read: Callable[[], Awaitable[list[Entity]]] | None = None
) -> tuple[dict[str, Entity], str | None]:
    """The entities by address, and the tier. `read` stands in for listing them all."""
    before = reader.reading
    administration = reader.azure.administration(before.name)

    async def tier() -> str | None:
        with suppress(ServiceError):
            return await administration.tier()
        return before.tier

    found, found_tier = await asyncio.gather((read or administration.entities)(), tier())
    entities: dict[str, Entity] = {e.address: e for e in sorted(found, key=lambda e: e.address)}
    checks = (_contradicts_zero(reader, source) for source in _suspect_zeros(before, entities))
    if any(await asyncio.gather(*checks)):
        raise Throttled(f"{before.name}: counts read zero, as they do under throttling.")
    return entities, found_tier


def _suspect_zeros(before: Reading, entities: dict[str, Entity]) -> list[MessageSource]:
    """The queues whose zero is unexpected. Throttling may begin in the middle of a listing."""
    counted = [e for e in entities.values() if not e.is_limited]
    emptied = [e for e in counted if not e.held]
    if len(emptied) < len(counted):
        were = ((entity, before.entities.get(entity.address)) for entity in emptied)
        emptied = [e for e, was in were if was and (was.dead or (was.active or 0) >= _SUDDEN)]
    elif before.poll.ok and not before.held:
        return []
    depths = {
        MessageSource(e.address, sub_queue): before.entities.get(e.address, e).depth(sub_queue) or 0
        for e in emptied
        if e.kind is not Kind.TOPIC and not e.forwards_to
        for sub_queue in SubQueue
    }
    held = sorted(filter(depths.get, depths), key=lambda source: -depths[source])
    guesses = [source for source in depths if source.sub_queue is not SubQueue.TRANSFER_DEAD_LETTER]
    # Among many queues a guess will miss the messages, but one peek still meets the throttling.
    return held[:_MOST_PEEKS] or guesses[: _MOST_PEEKS if len(guesses) <= 4 * _MOST_PEEKS else 1]


async def _contradicts_zero(reader: NamespaceReader, source: MessageSource) -> bool:
    try:
        async with asyncio.timeout(_PEEK_TIMEOUT):
            if not await reader.peek(source, 1, 1):
                return False
            # The message may have come just now. If so, the count of its entity was right.
            again = await reader.azure.administration(reader.reading.name).entity(source.address)
            was = reader.reading.entities.get(source.address)
            if again.is_limited:
                return False
            if again.held:
                return was is not None and again.held >= was.held >= _SUDDEN
            return bool(await reader.peek(source, 1, 1))
    except (ServiceError, TimeoutError) as error:
        return isinstance(error, Throttled)
