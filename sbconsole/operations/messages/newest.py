"""The newest messages of a source, without reading the rest.

A peek can only go forwards from a sequence number. So the end is found by peeking at single
messages, and pages are then read backwards from it. Each partition has its own numbers.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from functools import partial

from sbconsole.amqp.message import Message, partition_of
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import BadInput
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.operations.context import Context
from sbconsole.operations.messages.partitions import find_end
from sbconsole.operations.messages.peek import scan
from sbconsole.operations.turns import all_to_the_end

MOST_NEWEST = 10_000

_MOST_BYTES = 200_000_000  # They are all held until the oldest has been found.
_SMALLEST_PAGE, _LARGEST_PAGE = 8, 250
_PARTITIONS_AT_ONCE = 4  # each takes a connection


async def select_newest(
    context: Context,
    source: MessageSource,
    selection: Selection,
    tally: SelectionTally,
    start: int,
    depth: int | None,
) -> list[Message]:
    """The last `selection.limit` selected messages, oldest first."""
    found: list[Message] = []
    size, wanted = 0, _LARGEST_PAGE if selection.where else selection.limit or _LARGEST_PAGE
    start = max(start, selection.numbers.first) if selection.numbers else start
    async with aclosing(_newest_first(context, source, start, depth, wanted)) as messages:
        async for message in messages:
            if tally.matches(message):
                found.append(message)
                if len(found) == selection.limit:
                    break
                if (size := size + len(message.raw)) > _MOST_BYTES:
                    raise BadInput(f"These messages are large. Give at most --last {len(found)}.")
    return found[::-1]


async def _newest_first(
    context: Context, source: MessageSource, start: int, depth: int | None, wanted: int
) -> AsyncGenerator[Message, None]:
    """Every message, from the newest back. `depth` and `wanted` only help to save requests."""
    heads = await partition_heads(context, source, start)
    size = min(max(wanted // max(1, len(heads)), _SMALLEST_PAGE), _LARGEST_PAGE)
    connections = asyncio.Semaphore(_PARTITIONS_AT_ONCE)
    fronts: dict[AsyncGenerator[Message, None], Message] = {}

    async def advance(partition: AsyncGenerator[Message, None]) -> None:
        async with connections:
            fronts.pop(partition, None)
            if message := await anext(partition, None):
                fronts[partition] = message

    async with AsyncExitStack() as stack:
        each = (depth or 0) // max(1, len(heads))
        partitions = [_backwards(context, source, head, each, size) for head in heads.values()]
        for partition in partitions:
            stack.push_async_callback(partition.aclose)
        await all_to_the_end(map(advance, partitions))
        while fronts:
            latest = max(fronts, key=lambda partition: _arrival(fronts[partition]))
            yield fronts[latest]
            await advance(latest)


def _arrival(message: Message) -> tuple[float, int]:
    """Orders the messages of different partitions."""
    return message.enqueued_at.timestamp() if message.enqueued_at else 0, message.sequence_number


async def partition_heads(
    context: Context, source: MessageSource, start: int = 1
) -> dict[int, int]:
    """The lowest sequence number of each partition that has messages."""
    async with aclosing(scan(context, source, start, heads=1)) as pages:
        numbers = [page[0].sequence_number async for page in pages]
    return {partition_of(number): number for number in numbers}


async def _read(context: Context, source: MessageSource, start: int, count: int) -> list[Message]:
    """The next `count` messages of that partition. Fewer means that it has no more."""
    found: list[Message] = []
    while len(found) < count:
        pages = scan(context, source, start, end=start, heads=count - len(found))
        async with aclosing(pages):
            if not (page := await anext(pages, None)):
                break
        found += page
        start = page[-1].sequence_number + 1
    return found


async def near_the_end(
    context: Context, source: MessageSource, head: int, depth: int, within: int
) -> tuple[int, int]:
    """A number that is in use, and one at most `within` higher that is past the last."""
    return await find_end(partial(_read, context, source), head, depth, within)


async def _backwards(
    context: Context, source: MessageSource, head: int, depth: int, size: int
) -> AsyncGenerator[Message, None]:
    """One partition. Stretches double while they are sparse, and are halved if they are full."""
    _, end = await near_the_end(context, source, head, depth, size)
    stretches: list[tuple[int, int] | list[Message]] = []
    length = size
    while stretches or end > head:
        if not stretches:
            stretches.append((max(head, end - length), end))
            end -= length
        stretch = stretches.pop()
        if isinstance(stretch, list):
            for message in reversed(stretch):
                yield message
            continue
        low, high = stretch
        count = min(size, high - low)
        page = [m for m in await _read(context, source, low, count) if m.sequence_number < high]
        stretches.append(page)
        length = length * 2 if len(page) <= size // 2 else length
        if len(page) == count and (rest := page[-1].sequence_number + 1) < high:
            middle = (rest + high) // 2
            stretches += [(a, b) for a, b in ((rest, middle), (middle, high)) if a < b]
