"""Finding failed messages: in many dead-letter queues at once, or in a queue of their own."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import BadInput, ConsoleError, Denied, ServiceError
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.homes import (
    is_error_queue,
    origin_in,
    possible_error_queues,
    ways_home,
)
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.context import Context
from sbconsole.operations.messages.elsewhere import where_else
from sbconsole.operations.messages.peek import first_page
from sbconsole.operations.monitor.globs import address_test, namespaces_matching, resolve_alias
from sbconsole.operations.monitor.snapshot import Reads

HEAD = 10  # messages, from which a queue is judged


class MatchedSources(NamedTuple):
    """The sub-queues that a glob covers, except those that are known to be empty."""

    sources: list[MessageSource]
    gaps: list[str]
    """What could not be read, and so may hold more."""
    hints: list[str]
    """Where else the entities' failures lie."""


async def matching_sources(
    context: Context, glob: str, sub_queue: SubQueue, selection: Selection
) -> MatchedSources:
    if selection.numbers is not None:
        raise BadInput("Each entity numbers its own messages, so --seq cannot go with a glob.")
    await resolve_alias(context, glob)
    names = namespaces_matching(context.monitor.snapshot, glob)
    snapshot = await context.monitor.read(Reads.DEPTHS, names)
    wanted, gaps = address_test(snapshot, glob), snapshot.gaps(Reads.DEPTHS, names)
    readings = [snapshot.readings[name] for name in names if snapshot.readings[name].poll.ok]
    matched = [e for each in readings for e in each.entities.values() if wanted(e.address)]
    if not matched:
        raise ServiceError(gaps[0]) if gaps else BadInput(f"No entity matches {glob}.")
    sources = [
        MessageSource(entity.address, sub_queue)
        for entity in matched
        if entity.kind is not Kind.TOPIC
        and not entity.definition.forward_of(sub_queue)
        and entity.depth(sub_queue) != 0
    ]
    hints = (
        list(_outside_dead_letter_queues(glob, matched))
        if sub_queue is SubQueue.DEAD_LETTER
        else []
    )
    return MatchedSources(sorted(sources), gaps, hints)


def _outside_dead_letter_queues(glob: str, matched: list[Entity]) -> Iterator[str]:
    """The failures of these entities that are not in their dead-letter queues."""
    central = {
        entity.address.with_path(onward)
        for entity in matched
        if (onward := entity.definition.forward_dead_letters_to)
    }
    for queue in sorted(central):
        yield f"Some dead letters are forwarded to {queue}. {ways_home(queue)}"
    for entity in matched:
        if entity.active and is_error_queue(entity.address) and entity.address not in central:
            yield _holds_failures(entity.address, entity.active)
    if count := sum(entity.transfer_dead_letter or 0 for entity in matched):
        triage = command_line("triage", glob, "--transfer-dlq")
        yield f"{glob} has {count_of(count, 'transfer dead letter')}. See: {triage}"


async def held_elsewhere(context: Context, source: MessageSource) -> list[str]:
    """For a source that is empty: the other places where the messages that were meant may lie."""
    address, entity, hints = source.address, None, []
    with suppress(ConsoleError):  # The result is sound without a hint.
        _, entity = await context.locate(address)
    if entity and entity.kind is Kind.TOPIC:
        hints.append(
            f"{address} is a topic, which holds only scheduled messages. The others are in its "
            f"subscriptions. See: {command_line('status', address)}"
        )
    hints += where_else(source, entity, Selection())
    if not source.is_dead_letters:
        return hints
    queues = dict.fromkeys([address, *possible_error_queues(address)])
    own, *others = await asyncio.gather(*(_failures_in(context, queue) for queue in queues))
    return [own] if own else [*hints, *filter(None, others)]


async def _failures_in(context: Context, queue: Address) -> str | None:
    with suppress(ServiceError, MalformedError):  # Most often, there is no such queue.
        administration, count = context.azure.administration(queue.namespace), None
        with suppress(Denied):
            entity = await context.administer(queue.namespace, lambda: administration.entity(queue))
            if (count := entity.active) == 0:
                return None
        head = await first_page(context, MessageSource(queue), HEAD)
        if any(_failed_elsewhere(each, queue) for each in head) or (head and is_error_queue(queue)):
            return _holds_failures(queue, count)
    return None


def _failed_elsewhere(message: Message, queue: Address) -> bool:
    """A message that has been sent home still has the header that names its home."""
    if (origin := origin_in(message)) is None:
        return message.dead_letter_reason is not None
    return not f"/{origin.value}".lower().partition("@")[0].endswith(f"/{queue.path}")


def _holds_failures(queue: Address, count: int | None) -> str:
    held = count_of(count, "active message") if count else "active messages"
    return f"{queue} is a queue of failures, and holds {held}. {ways_home(queue)}"


async def where_to_look(
    context: Context,
    source: MessageSource,
    entity: Entity | None,
    selection: Selection,
    tally: SelectionTally,
    start: int = 1,
) -> list[str]:
    """Where to look next, after a scan that selected nothing."""
    if source.is_dead_letters and not (tally.read or selection.numbers or start > 1):
        return await held_elsewhere(context, source)
    return where_else(source, entity, selection, start)
