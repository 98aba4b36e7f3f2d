"""Reading messages in order without locking any."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from sbconsole.amqp.message import Message, partition_of
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import BadInput, ConsoleError, NotFound, Throttled, Unavailable
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.homes import ways_home
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.text import command_line
from sbconsole.operations.context import Context
from sbconsole.operations.messages.partitions import PARTITION_ONE, in_partition, partition_pages

if TYPE_CHECKING:  # The SDK is slow to import, and not every caller reaches Azure.
    from sbconsole.azure.sdk_internals.management_links import ManagementLinks

PAGE_BYTES = 4_000_000
"""About how much of a source is in hand at once, however large its messages are."""

_PAGE = 250
_FIRST_PEEK = 4  # messages, to learn how large they are
_LANES = 6
_WORTH_READING_AHEAD = 100  # messages read so far


async def locate_source(
    context: Context, text: str, sub_queue: SubQueue, *, read_ahead: bool = False
) -> tuple[MessageSource, Entity | None]:
    """A source that can be peeked, and its entity, or `None` without the right to read it."""
    source = MessageSource(await context.resolve(text), sub_queue)
    address, messaging = source.address, context.azure.messaging(source.address.namespace)
    if address.path:  # connecting takes many round trips, so it starts now
        messaging.warm_up(source)
    (_, entity), budget = await asyncio.gather(
        context.locate(address), context.budget(address.namespace)
    )
    if entity is None:
        with suppress(Unavailable, Throttled):  # The reading that follows deals with these.
            try:
                await messaging.peek(source, 1, 1)
            except NotFound:
                raise BadInput(f"{address} does not exist.") from None
    else:
        if entity.kind is Kind.TOPIC and sub_queue is not SubQueue.MAIN:
            raise BadInput(
                f"{address} is a topic. Its dead letters are in its subscriptions: "
                f"{address.with_subscription('')}NAME."
            )
        if path := entity.definition.forward_of(sub_queue):
            onward = address.with_path(path)
            raise BadInput(
                f"{source} forwards to {onward}, and Service Bus lets nobody read an entity that "
                "forwards. Look there instead." + f" {ways_home(onward)}" * source.is_dead_letters
            )
        if read_ahead and budget.rate is None and (entity.depth(sub_queue) or 0) > _LANES * _PAGE:
            messaging.warm_up(source, _LANES)
    return source, entity


async def shortfall(
    context: Context, source: MessageSource, entity: Entity | None, seen: int
) -> str | None:
    """Why a whole scan that saw `seen` messages may have missed some.

    Nothing promises that peeking reaches every partition, so there the count is the check.
    """
    if entity is None or (not entity.is_limited and seen >= _held_in(source, entity)):
        return None
    return await context.retry(_recount, context, source, entity, seen)


async def _recount(
    context: Context, source: MessageSource, entity: Entity, seen: int
) -> str | None:
    """Consumers may have taken some since `entity` was read."""
    administration = context.azure.administration(source.address.namespace)
    current = await administration.entity(source.address)
    if entity.is_limited or current.is_limited:
        return f"Part of {source.address} is unavailable, so some messages may not have been read."
    held = _held_in(source, current)
    if seen >= held:
        return None
    if current.definition.status == "SendDisabled":
        return (
            f"{source} counts {held:,} messages, but only {seen:,} could be read. While it is "
            "SendDisabled, scheduled and deferred messages may be out of reach."
        )
    if not (await administration.entity(source.address.send_target)).definition.partitioned:
        # A Premium namespace may not report its partitions, but sequence numbers show them.
        messaging = context.azure.messaging(source.address.namespace)
        heads = [m for start in (1, PARTITION_ONE) for m in await messaging.peek(source, start, 1)]
        if not any(partition_of(head.sequence_number) for head in heads):
            return None
    return f"{source} is partitioned and counts {held:,} messages, but a peek showed {seen:,}."


def _held_in(source: MessageSource, entity: Entity) -> int:
    """How many messages a whole scan should show, as far as the counts are known."""
    scheduled = 0 if source.is_dead_letters else entity.scheduled or 0
    return (entity.depth(source.sub_queue) or 0) + scheduled


async def scan(
    context: Context,
    source: MessageSource,
    start: int = 1,
    *,
    end: int | None = None,
    read_ahead: bool = True,
    heads: int | None = None,
    via: "ManagementLinks | None" = None,
    is_small: bool = False,
) -> AsyncGenerator[list[Message], None]:
    """Every message from `start` on, in order of sequence number, a page at a time.

    It looks in no partition past that of `end`. With `heads`, it gives at most that many messages
    of each partition. If the entity's status forbids peeks, it raises `Unavailable`. `is_small`
    says that the whole source fits in `PAGE_BYTES`, which saves a request.
    """
    messaging = context.azure.messaging(source.address.namespace)
    budget = await context.budget(source.address.namespace)
    lanes = _LANES if read_ahead and budget.rate is None and not heads else 0
    has_partitions, fitting = False, _PAGE * is_small

    async def read(first: int, count: int = _PAGE) -> list[Message]:
        """The service may not limit a page's bytes, so the sizes seen last limit its count."""
        if fitting or heads or count <= _FIRST_PEEK:
            return await peek(first, min(count, fitting or count))
        page = await peek(first, _FIRST_PEEK)
        if len(page) == _FIRST_PEEK and (rest := min(count, fitting) - _FIRST_PEEK) > 0:
            following = page[-1].sequence_number + 1
            page += in_partition(partition_of(following), following, await peek(following, rest))
        return page

    async def peek(first: int, count: int) -> list[Message]:
        nonlocal has_partitions, fitting
        await budget.wait()
        try:
            portion = budget.portion(min(count, heads or count))
            page = await context.retry(messaging.peek, source, first, portion, via)
        except Unavailable as error:
            raise Unavailable(await _why_disabled(context, source, error)) from error
        budget.spend(len(page))
        if page:
            fitting = PAGE_BYTES * len(page) // sum(len(message.raw) for message in page) or 1
        has_partitions |= bool(page and partition_of(page[-1].sequence_number))
        return page

    async def first_pages() -> AsyncGenerator[list[Message], None]:
        partition = None
        async for page in partition_pages(read, start, end, _PAGE):
            partition = partition_of(page[0].sequence_number)
            yield page
        if partition == 0 and has_partitions:  # a partition 0 looks like none, until it ends
            async for page in partition_pages(read, PARTITION_ONE, end, _PAGE):
                yield page

    async for opening in first_pages():
        async with aclosing(_pages_from(read, opening, lanes)) as pages:
            async for page in pages:
                yield page
                if heads:
                    break


async def first_page(context: Context, source: MessageSource, most: int) -> list[Message]:
    async with aclosing(scan(context, source, heads=most)) as pages:
        return await anext(pages, [])


async def _why_disabled(context: Context, source: MessageSource, error: Unavailable) -> str:
    entity, way_round = None, "move and purge can still take its active messages."
    with suppress(ConsoleError):
        _, entity = await context.locate(source.address)
    if entity is None or entity.definition.status == "Active":
        return f"{error} If it is SendDisabled, {way_round}"
    said = f"{source} cannot be peeked, because it is {entity.definition.status}."
    if entity.definition.accepts_receives:
        return f"{said} Even so, {way_round}"
    return (
        f"{said} To allow receives again: {command_line('unfence', source.address, '--receives')}"
    )


async def _pages_from(
    read: Callable[[int], Awaitable[list[Message]]], page: list[Message], lanes: int
) -> AsyncGenerator[list[Message], None]:
    """That page, and the rest of its partition.

    Only an empty page ends it, as pages can be short. To hide the round trip, later pages are
    asked for early, at guessed sequence numbers. A page is used only if it starts at or before the
    next number due, so a wrong guess costs a request but never skips a message.
    """
    partition = partition_of(page[0].sequence_number)
    ahead: deque[tuple[int, asyncio.Task[list[Message]]]] = deque()
    spans: deque[int] = deque(maxlen=8)
    due = seen = 0
    try:
        while page:
            spans.append(page[-1].sequence_number - page[0].sequence_number + 1)
            fresh = [message for message in page if message.sequence_number >= due]
            due, seen = max(due, page[-1].sequence_number + 1), seen + len(fresh)
            while seen >= _WORTH_READING_AHEAD and len(ahead) < lanes:
                first = max(due, ahead[-1][0] + min(spans)) if ahead else due
                ahead.append((first, asyncio.ensure_future(read(first))))
            if fresh:
                yield fresh
            if not ahead or ahead[0][0] > due:
                ahead.appendleft((due, asyncio.ensure_future(read(due))))
            first, reading = ahead.popleft()
            page = in_partition(partition, first, await reading)
    finally:
        for _, task in ahead:
            task.cancel()
        await asyncio.gather(*(task for _, task in ahead), return_exceptions=True)


async def select(
    context: Context,
    source: MessageSource,
    selection: Selection,
    start: int = 1,
    *,
    read_ahead: bool = True,
    tally: SelectionTally | None = None,
) -> AsyncGenerator[list[Message], None]:
    """The selected messages. A page with no match comes empty, so that a caller can give up."""
    numbers, wanted = selection.numbers, selection.limit
    start = max(start, numbers.first) if numbers else start
    end = numbers.last if numbers else None
    async with aclosing(scan(context, source, start, end=end, read_ahead=read_ahead)) as pages:
        async for page in pages:
            matches = list(filter((tally or selection).matches, page))[:wanted]
            yield matches
            wanted = None if wanted is None else wanted - len(matches)
            if wanted == 0 or (numbers and page[-1].sequence_number >= numbers.last):
                return


async def uncounted(context: Context, entities: Collection[Entity]) -> set[Address]:
    """The queues that may hold messages, of a namespace whose every count is zero.

    A throttled namespace may count zero for everything, so a peek is the check.
    """
    if any(entity.held for entity in entities):
        return set()
    found = set()
    for queue in (e for e in entities if e.kind is Kind.QUEUE and not e.forwards_to):
        try:
            may_hold = bool(await first_page(context, MessageSource(queue.address), 1))
        except Unavailable:
            may_hold = queue.definition.accepts_receives
        if may_hold:
            found.add(queue.address)
    return found
