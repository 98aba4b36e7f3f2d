"""Reading messages in order without locking any."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from sbconsole.amqp.message import Message
from sbconsole.model.address import Place, SubQueue
from sbconsole.model.entities import Entity, Kind
from sbconsole.model.errors import BadInput
from sbconsole.model.selection import Selection
from sbconsole.operations.context import Context
from sbconsole.operations.pace import despite_throttling

_PAGE = 250
_LANES = 6
_WORTH_READING_AHEAD = 100  # messages read so far
_THROTTLE_PATIENCE = 60.0


async def locate_place(
    context: Context, text: str, sub_queue: SubQueue, *, read_ahead: bool = False
) -> tuple[Place, Entity | None]:
    """A list of messages that can be read, with its entity unless that may not be."""
    place = Place(await context.resolve(text), sub_queue)
    address, messaging = place.address, context.azure.messaging(place.address.namespace)
    if address.path:  # connecting takes many round trips, so it starts now
        messaging.warm_up(place)
    (_, entity), budget = await asyncio.gather(
        context.locate(address), context.budget(address.namespace)
    )
    if entity is not None:
        if entity.kind is Kind.TOPIC and sub_queue is not SubQueue.MAIN:
            raise BadInput(
                f"{address} is a topic. Its dead letters are in its subscriptions: "
                f"{address.with_subscription('')}NAME."
            )
        definition = entity.definition
        forwards = {
            SubQueue.MAIN: definition.forward_to,
            SubQueue.DEAD_LETTER: definition.forward_dead_letters_to,
        }
        if path := forwards.get(sub_queue):
            raise BadInput(
                f"{place} forwards to {address.with_path(path)}, and Service "
                "Bus lets nobody read an entity that forwards. Look there instead."
            )
        if read_ahead and budget.rate is None and (entity.depth(sub_queue) or 0) > _LANES * _PAGE:
            messaging.warm_up(place, _LANES)
    return place, entity


async def shortfall(context: Context, place: Place, entity: Entity | None, seen: int) -> str | None:
    """Why a whole scan that saw `seen` messages may have missed some.

    Nothing promises that peeking reaches every partition, so there the count is the check.
    """
    if entity is None or seen >= (entity.depth(place.sub_queue) or 0):
        return None
    administration = context.azure.administration(place.address.namespace)
    if not (await administration.entity(place.address.inlet)).definition.partitioned:
        return None
    depth = (await administration.entity(place.address)).depth(place.sub_queue) or 0
    if seen >= depth:
        return None
    return f"{place} is partitioned and counts {depth:,} messages, but a peek showed {seen:,}."


async def scan(
    context: Context, place: Place, start: int = 1, *, read_ahead: bool = True
) -> AsyncGenerator[list[Message], None]:
    """Every message from `start` on, a page at a time.

    Only an empty page ends a scan, as pages can be short. To hide the round trip, later pages are
    asked for early, at guessed sequence numbers. A page is used only if it starts at or before the
    next number due, so a wrong guess costs a request but never skips a message.
    """
    messaging = context.azure.messaging(place.address.namespace)
    budget = await context.budget(place.address.namespace)
    lanes = _LANES if read_ahead and budget.rate is None else 0

    async def read(first: int) -> list[Message]:
        await budget.wait()
        page = await despite_throttling(
            lambda: messaging.peek(place, first, budget.portion(_PAGE)),
            context.patience(_THROTTLE_PATIENCE),
        )
        budget.spend(len(page))
        return page

    ahead: deque[tuple[int, asyncio.Task[list[Message]]]] = deque()
    spans: deque[int] = deque(maxlen=8)
    due, seen = start, 0
    try:
        while True:
            if not ahead or ahead[0][0] > due:
                ahead.appendleft((due, asyncio.create_task(read(due))))
            page = await ahead.popleft()[1]
            if not page:
                return
            spans.append(page[-1].sequence_number - page[0].sequence_number + 1)
            fresh = [message for message in page if message.sequence_number >= due]
            due, seen = max(due, page[-1].sequence_number + 1), seen + len(fresh)
            while seen >= _WORTH_READING_AHEAD and len(ahead) < lanes:
                first = max(due, ahead[-1][0] + min(spans)) if ahead else due
                ahead.append((first, asyncio.create_task(read(first))))
            if fresh:
                yield fresh
    finally:
        for _, task in ahead:
            task.cancel()
        await asyncio.gather(*(task for _, task in ahead), return_exceptions=True)


async def select(
    context: Context, place: Place, selection: Selection, start: int = 1, *, read_ahead: bool = True
) -> AsyncGenerator[list[Message], None]:
    """The selected messages. A page with no match comes empty, so that a caller can give up."""
    numbers, wanted = selection.numbers, selection.limit
    start = max(start, numbers.first) if numbers else start
    async with aclosing(scan(context, place, start, read_ahead=read_ahead)) as pages:
        async for page in pages:
            matches = [message for message in page if selection.matches(message)][:wanted]
            yield matches
            wanted = None if wanted is None else wanted - len(matches)
            if wanted == 0 or (numbers and page[-1].sequence_number >= numbers.last):
                return
