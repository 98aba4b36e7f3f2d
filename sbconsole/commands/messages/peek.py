"""`peek`: reads messages without locking them, a page at a time."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from typing import Any

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import BadInput
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.bodies import masked
from sbconsole.model.messages.selection import Selection, SequenceNumbers
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.report.blocks import NO_MESSAGES, Listing
from sbconsole.model.sql import parse_typed_where
from sbconsole.model.text import command_line
from sbconsole.operations.context import Context
from sbconsole.operations.messages.failures import where_to_look
from sbconsole.operations.messages.following import Follower
from sbconsole.operations.messages.newest import MOST_NEWEST, select_newest
from sbconsole.operations.messages.peek import locate_source, select, shortfall

_USUAL_LIMIT = 100

Pages = AsyncGenerator[list[Message], None]


def selection_from(
    where: str | None,
    seq: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
) -> Selection:
    if where is not None:
        parse_typed_where(where)
    numbers = None if seq is None else SequenceNumbers.parse(seq)
    return Selection(where, numbers, since, until, limit)


def for_display(context: Context, source: MessageSource, message: Message) -> Message:
    """The message, with the fields hidden that the config masks for its namespace."""
    fields = context.settings.namespaces[source.address.namespace].mask
    return masked(message, fields) if fields else message


async def peek(
    context: Context,
    *,
    address: str,
    dlq: bool,
    transfer_dlq: bool,
    start: int,
    everything: bool,
    last: int | None,
    follow: bool,
    **selectors: Any,
) -> Listing:
    selection = selection_from(**selectors)
    if selection.limit and everything:
        raise BadInput("Give --limit or --all, not both.")
    if last and (everything or (selection.limit and not follow)):
        raise BadInput(f"Give --last or {'--all' if everything else '--limit'}, not both.")
    if last and last > MOST_NEWEST:
        raise BadInput(f"--last takes at most {MOST_NEWEST:,}. For more, use --from or export.")
    if follow and (selection.numbers or selection.until):
        raise BadInput("--follow waits for new messages, so it cannot take --seq or --until.")
    source, entity = await locate_source(context, address, SubQueue.chosen(dlq, transfer_dlq))
    if follow and entity and entity.kind is Kind.TOPIC:
        tap = command_line("tap", source.address)
        raise BadInput(f"A topic passes its messages on at once. To see them arrive: {tap}")
    reading = _Reading(context, source, entity, selection, start)
    if follow:
        pages = reading.following(last, everything or start > 1 or bool(selection.since))
    else:
        pages = reading.newest(last) if last else reading.in_order(everything)
    is_counted = everything or selection.limit or selection.numbers or last or follow
    return Listing(
        source,
        reading.masked(pages),
        None if is_counted else _USUAL_LIMIT,
        reading.depth if reading.is_whole and not follow else None,
        reading.shortfall,
        _when_empty(source, entity, follow),
        reading.notes,
        follow,
    )


def _when_empty(source: MessageSource, entity: Entity | None, follow: bool) -> str:
    empty = "No message has been seen to arrive." if follow else NO_MESSAGES
    if entity and entity.kind is Kind.TOPIC:
        empty += " A topic holds only scheduled ones: peek one of its subscriptions. "
        empty += f"See: {command_line('status', source.address)}"
    return empty


class _Reading:
    """The three ways to read a source, and what there is to say about what was read."""

    def __init__(
        self,
        context: Context,
        source: MessageSource,
        entity: Entity | None,
        selection: Selection,
        start: int,
    ) -> None:
        self._context, self._source, self._entity = context, source, entity
        self._selection, self._start = selection, start
        self._tally = SelectionTally(selection)
        self._follower: Follower | None = None
        self._missing: str | None = None
        self._hints: list[str] = []
        self._has_ended = False
        self.depth = entity.depth(source.sub_queue) if entity else None
        self.is_whole = selection.is_everything and start <= 1

    async def masked(self, pages: Pages) -> Pages:
        async with aclosing(pages):
            async for page in pages:
                yield [for_display(self._context, self._source, message) for message in page]

    async def in_order(self, everything: bool) -> Pages:
        read_ahead = everything or self._selection.where is not None
        found = select(
            self._context,
            self._source,
            self._selection,
            self._start,
            read_ahead=read_ahead,
            tally=self._tally,
        )
        async with aclosing(found):
            async for page in found:
                yield page
        await self._conclude(has_read_all=True)

    async def newest(self, count: int) -> Pages:
        yield (found := await self._last(count))
        await self._conclude(has_read_all=len(found) < count)

    async def following(self, last: int | None, from_the_start: bool) -> Pages:
        """What arrives while the last ones are being read is shown once, and none is skipped."""
        follower = Follower(self._context, self._source, self._start)
        if last or not from_the_start:
            await follower.skip_to_the_end(self.depth)
        self._follower, room = follower, self._selection.limit
        first = await self._last(last) if last else []
        async with aclosing(follower.pages(first, self._tally.matches)) as pages:
            async for page in pages:
                yield page[:room]
                if room is not None and (room := room - len(page)) <= 0:
                    return

    async def _last(self, count: int) -> list[Message]:
        selection = replace(self._selection, limit=count)
        return await select_newest(
            self._context, self._source, selection, self._tally, self._start, self.depth
        )

    async def _conclude(self, *, has_read_all: bool) -> None:
        context, source, entity, tally = self._context, self._source, self._entity, self._tally
        selection = self._selection
        is_unbounded = self._start <= 1 and not selection.numbers
        may_lack_some = has_read_all or (entity and entity.is_limited)
        if is_unbounded and may_lack_some and tally.matched != selection.limit:
            self._missing = await shortfall(context, source, entity, tally.read)
        if not tally.matched:
            self._hints = await where_to_look(
                context, source, entity, selection, tally, self._start
            )
        self._has_ended = True

    def shortfall(self) -> str | None:
        if self._has_ended and self._tally.is_inconclusive and not self._missing:
            return "Nothing matches, but not every message could be judged."
        return self._missing

    def notes(self) -> list[str]:
        if self._follower:
            return [*self._follower.notes(), *self._tally.cautions()]
        if not self._has_ended or self._tally.is_inconclusive or self._selection.numbers:
            return [*self._tally.cautions(), *self._hints]
        return [*self._tally.notes(), *self._hints]
