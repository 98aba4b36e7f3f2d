"""Planning one request: reading its source and its target, to fix the exact set of messages.

It only peeks, and so takes no lock, unless a confirmed run finds that peeks are refused.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from sbconsole.amqp.message import Message, partition_of
from sbconsole.model.address import Address
from sbconsole.model.errors import Refused, Unavailable
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.report.plans import Progress
from sbconsole.model.text import count_of
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import numbered_messages
from sbconsole.operations.messages.peek import PAGE_BYTES, locate_source, scan, shortfall
from sbconsole.operations.messages.rescued_ids import KeepableIds, keepable_ids
from sbconsole.operations.transfer.earlier_copies import EarlierCopies
from sbconsole.operations.transfer.fenced_reading import guessed_definition, read_by_locking
from sbconsole.operations.transfer.origins import origin_of
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import (
    FileSend,
    Move,
    Purge,
    Rescue,
    Return,
    TransferPlan,
    TransferRequest,
    namespaces_of,
)
from sbconsole.operations.transfer.routes import read_route

_LINES_IN_A_PAGE = 250

Pages = AsyncGenerator[list[tuple[int, Message]], None]


async def plan_transfer(
    context: Context,
    request: TransferRequest,
    *,
    may_lock: bool = False,
    kind: type[TransferPreflight] = TransferPreflight,
    tally: SelectionTally | None = None,
    run_ids: set[int] | None = None,
) -> TransferPreflight:
    """If peeks are refused it reads by locking, or without `may_lock` it only counts.

    The requests of one command share a `tally` and `run_ids`.
    """
    source, entity = None if isinstance(request, FileSend) else request.source, None
    if source:
        _, entity = await locate_source(context, source.address, source.sub_queue, read_ahead=True)
    plan = await _first_plan(context, request, entity)
    found = kind(context, plan, await _keepable(context, plan, entity))
    found.tally = tally or found.tally
    if isinstance(request, Move | Return):
        found.shortest_ttl = await _inherited_ttl(context, entity)
    pages = (
        _numbered_lines(request.source)
        if isinstance(request, FileSend)
        else _numbered(scan(context, request.source))
    )
    is_whole = is_by_locking = False
    try:
        is_whole = await _read(context, found, pages)
    except Unavailable:
        if found.seen or source is None or (entity and not entity.definition.accepts_receives):
            raise
        if may_lock:
            pages, is_by_locking = _numbered(read_by_locking(context, source)), True
            is_whole = await _read(context, found, pages, is_sorted=False)
        else:
            found.unread = _most_selected(
                request, entity.depth(source.sub_queue) if entity else None
            )
    unseen = await shortfall(context, source, entity, found.seen) if source and is_whole else None
    if found.beyond_the_count:
        more = count_of(found.beyond_the_count, "more message")
        unseen = (
            f"{source} holds {more} than the plan counted, and they stay. Give the command again, "
            "with --limit if its count is still wrong."
        )
    elif is_by_locking and is_whole and entity is None:
        unseen = (
            f"{source} can be neither peeked nor counted, so scheduled or deferred messages may "
            "be left in it."
        )
    found.plan = replace(found.plan, unseen=unseen)
    found.free_bytes = await _free_bytes(context, found, entity)
    found.is_metered = any([(await context.budget(name)).rate for name in namespaces_of(request)])
    found.finish(set() if run_ids is None else run_ids)
    return found


async def _free_bytes(
    context: Context, found: TransferPreflight, source: Entity | None
) -> dict[Address, int]:
    async def read(address: Address) -> Entity | None:
        return (
            source if source and source.address == address else (await context.locate(address))[1]
        )

    stores = (store for target in found.by_target for store in target.landings)
    holders = await asyncio.gather(*map(read, {store.send_target for store in stores}))
    return {
        holder.address: max(0, quota * 2**20 - holder.size_bytes)
        for holder in filter(None, holders)
        if (quota := holder.definition.max_size_megabytes) and holder.size_bytes is not None
    }


def _most_selected(request: TransferRequest, depth: int | None) -> int:
    numbers = request.selection.numbers
    given = (request.selection.limit, request.at_most, len(numbers) if numbers else None)
    limits = [limit for limit in given if limit is not None]
    # A throttled namespace may count zero, so a zero does not overrule what the operator said.
    if depth is not None and (depth or not limits):
        limits.append(depth)
    if not limits:
        raise Refused(
            f"{request.source} can be neither peeked nor counted. Say how many messages may be "
            "taken, with --limit."
        )
    return min(limits)


async def _read(
    context: Context, found: TransferPreflight, pages: Pages, *, is_sorted: bool = True
) -> bool:
    """Whether it read to the end, and did not stop at the end of the selection."""
    request = found.plan.request
    selection, at_most = request.selection, request.at_most
    source = found.plan.entity_source
    earlier = EarlierCopies(context, source) if source and found.plan.sends_copies else None
    async with aclosing(pages):
        async for page in pages:
            if partition_of(page[0][0]):
                found.note_partitions()
            await found.look_up_targets([message for _, message in page])
            for number, message in page:
                selected = found.selected
                is_wanted = selected != selection.limit and found.selects(message)
                if is_wanted and selected != at_most:
                    found.add(number, message)
                    if (
                        earlier
                        and number not in found.left
                        and (copy := earlier.of(number, message))
                    ):
                        found.copied_before[number] = copy
                else:
                    found.beyond_the_count += is_wanted
                    found.pass_over(message)
            found.seen += len(page)
            text = f"Planning: {found.selected:,} selected of {found.seen:,} read"
            context.operator.progress(Progress("", text, found.seen))
            is_past = is_sorted and selection.numbers and page[-1][0] >= selection.numbers.last
            # The rest of a partitioned entity is in the way too, so it has to be counted.
            if not found.is_partitioned and (is_past or found.selected == selection.limit):
                return False
    return True


async def _first_plan(
    context: Context, request: TransferRequest, entity: Entity | None
) -> TransferPlan:
    origin, definition = origin_of(context, request.source), entity.definition if entity else None
    if definition is None and not isinstance(request, FileSend):
        definition = await context.retry(guessed_definition, context, request.source)
    if isinstance(request, Purge | Return):
        return TransferPlan(request, origin, None, definition, None)
    route = await read_route(context, request.target.send_target)
    host = context.azure.access(request.target.namespace).host
    return TransferPlan(request, origin, host, definition, route)


async def _keepable(
    context: Context, plan: TransferPlan, source: Entity | None
) -> KeepableIds | None:
    request, route = plan.request, plan.route
    if not isinstance(request, Rescue) or request.message_ids not in (None, "keep"):
        return None
    if request.source.is_dead_letters or not (source and route and route.duplicate_windows):
        return None
    return await keepable_ids(context, source, plan.origin, route)


async def _inherited_ttl(context: Context, source: Entity | None) -> float | None:
    """A received message carries its entity's limit into its copy, though a peek may hide it."""
    if source is None:
        return None
    limits, address = [source.definition.time_to_live], source.address
    if address.subscription:
        _, topic = await context.locate(address.send_target)
        limits.append(topic.definition.time_to_live if topic else None)
    return min(filter(None, limits), default=None)


async def _numbered(pages: AsyncGenerator[list[Message], None]) -> Pages:
    async with aclosing(pages):
        async for page in pages:
            yield [(message.sequence_number, message) for message in page]


async def _numbered_lines(path: Path) -> Pages:
    page, size = [], 0
    for number, message in numbered_messages(path):
        page.append((number, message))
        size += len(message.raw)
        if len(page) == _LINES_IN_A_PAGE or size >= PAGE_BYTES:
            yield page
            page, size = [], 0
            await asyncio.sleep(0)
    if page:
        yield page
