"""`peek`: a list of messages with the selected one below it, and one message in full."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from textual.actions import SkipAction
from textual.app import ComposeResult

from sbconsole.amqp.message import Message, MessageState
from sbconsole.commands.messages.views import dead_letter_command, message_blocks, message_table
from sbconsole.commands.parser import Invocation, parse_line
from sbconsole.commands.plugins.loading import installed
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import BadInput, ConsoleError
from sbconsole.model.messages.records import show_value
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.messages.window import Window
from sbconsole.model.report.blocks import Block, Cell, Column, Listing, Result
from sbconsole.model.sql import parse_field
from sbconsole.model.text import command_line
from sbconsole.tui.jobs import explain
from sbconsole.tui.screens.marking import Chosen, MarkingView
from sbconsole.tui.screens.view import ResultView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.message_panes import MessagePanes
from sbconsole.tui.widgets.table import RowTable

_READ_AHEAD = 100  # rows beyond the cursor
_MOST_MESSAGES = 10_000
_MOST_BYTES = 50_000_000
_LONGEST_CELL = 80
_NEWEST = 250  # that End reads
_BEFORE_FOLLOWING = 20


class _MessageKeys(MarkingView):
    """What the list and the single message have in common."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._source: MessageSource | None = None
        self._panes = MessagePanes()

    @property
    def targets(self) -> Sequence[Message]:
        raise NotImplementedError

    @property
    def chosen(self) -> Chosen | None:
        numbers = SequenceNumbers.of(message.sequence_number for message in self.targets)
        return Chosen(self._source, {"--seq": str(numbers)}) if self._source and numbers else None

    @property
    def can_activate(self) -> bool:
        return any(message.state is not MessageState.ACTIVE for message in self.targets)

    def marking_hints(self) -> Iterator[tuple[str, str]]:
        yield from super().marking_hints()
        if "replay" in self.actions:
            yield "edit-message", "edit"

    def body_hints(self) -> Iterator[tuple[str, str]]:
        if self._panes.body.can_fold:
            yield from [("open", "fold"), ("fold", "fold all")]
        yield ("next-match", "next match") if self.filter else ("filter", "search")

    def do_edit_message(self) -> None:
        if not (self._source and self._source.is_dead_letters and self.targets):
            raise BadInput("Only a dead letter can be edited, as it is replayed.")
        replay = partial(dead_letter_command, "replay", self._source, "--edit", "--seq")
        first, *others = (replay(each.sequence_number) for each in self.targets)
        self.app.changes.begin(parse_line(first), then=others)

    def do_fold(self) -> None:
        self._panes.body.do_fold()

    def do_next_match(self) -> None:
        self._panes.body.do_next_match()

    def do_previous_match(self) -> None:
        self._panes.body.do_previous_match()


class MessageView(_MessageKeys):
    """One message that a list has read already."""

    def __init__(self, source: MessageSource, message: Message, search: str = "") -> None:
        number = message.sequence_number
        super().__init__(parse_line(command_line("peek", *source.arguments, "--seq", number)))
        self._source, self._message, self._search = source, message, search

    def compose(self) -> ComposeResult:
        yield self._panes

    async def fill(self) -> None:
        self._panes.show(self._message)
        self._panes.body.search(self._search)
        self.take_focus()

    @property
    def targets(self) -> Sequence[Message]:
        return [self._message]

    @property
    def blocks(self) -> Sequence[Block]:
        return message_blocks(self._message, installed().decoders)

    def hints(self) -> Iterator[tuple[str, str]]:
        yield from self.body_hints()
        yield "back", "clear" if self.filter else "back"
        yield from self.marking_hints()
        yield from [("next-table", "properties"), ("copy", "copy"), ("save", "save")]

    def filter_by(self, text: str) -> None:
        self.filter = text
        self._panes.body.search(text)


class _ListToTheEnd(RowTable):
    """It leaves End to its view, since the last row that has been read may not be the newest."""

    def do_bottom(self) -> None:
        raise SkipAction


class MessageList(_MessageKeys):
    """Messages in a table, with the selected one below it."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._list = _ListToTheEnd(classes="panel", markable=True)
        self._messages: Sequence[Message] = []
        self._empty = ""
        self._fields: dict[str, Callable[[Message], object]] = {}

    def compose(self) -> ComposeResult:
        yield from (self._list, self._panes)

    @property
    def targets(self) -> Sequence[Message]:
        return self._list.marked or ([self._list.selected] if self._list.row_count else [])

    @property
    def blocks(self) -> Sequence[Block]:
        return super().blocks if self.error else [self._list.as_shown()]

    def hints(self) -> Iterator[tuple[str, str]]:
        if self.screen.focused is self._panes.body:
            yield from [*self.body_hints(), ("next-table", "next panel")]
            return
        yield from self.list_hints()
        yield from super().hints()

    def list_hints(self) -> Iterator[tuple[str, str]]:
        raise NotImplementedError

    def filter_by(self, text: str) -> None:
        """In the body's panel it only searches. In the list it also filters."""
        self.filter = text
        self._panes.body.search(text)
        if not text or self._last_focused is not self._panes.body:
            self._list.filter_by(text)

    def on_row_table_highlighted(self) -> None:
        self._panes.show(self._list.selected)

    def do_bottom(self) -> None:
        self._list.move_to(self._list.row_count)

    def do_inspect(self) -> None:
        if not (self._source and self._list.row_count):
            raise SkipAction
        view = self.view_of(self._source, self._list.selected)
        view.read_at, view.is_outdated = self.read_at, self.is_outdated
        self.app.push_view(view)

    def view_of(self, source: MessageSource, message: Message) -> MessageView:
        return MessageView(source, message)

    def do_columns(self) -> None:
        def choose(text: str) -> None:
            self._fields = {name: parse_field(name) for name in text.replace(",", " ").split()}
            self._show_list()

        self.app.ask("Columns (body.FIELD or a property): ", " ".join(self._fields), choose)

    def _show_arrivals(self, messages: Sequence[Message]) -> None:
        """The cursor keeps to the newest message, unless the operator has moved it or marked."""
        table = self._list
        is_at_the_end = table.cursor >= table.row_count - 1 and not table.is_sorted
        is_reading = self._last_focused is self._panes.body or self.app.view is not self
        self._messages = messages
        self._show_list()
        if is_at_the_end and not (table.marked or is_reading):
            table.move_to(table.row_count)

    def _show_list(self) -> None:
        if self._source is None:
            return
        table = message_table(self._source, self._messages, self._empty)
        *usual, body = table.columns
        chosen = [Column(name, partial(_field, read)) for name, read in self._fields.items()]
        columns = [*usual, *chosen, *_telling_columns(self._messages), body]
        self._list.show(replace(table, columns=columns))
        self._panes.show(self._list.selected)


class MessagesView(MessageList, ResultView):
    """It reads a page at a time, as the cursor nears the end, or follows as messages arrive."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._listing: Listing | None = None
        self._is_complete = False
        self._moved = asyncio.Event()
        self._arguments = invocation.arguments

    async def show(self, result: Result) -> None:
        assert isinstance(result, Listing)
        self._listing, self._source, self._empty = result, result.place, result.empty
        newest = ", newest" if self._arguments["last"] else ""
        self._list.border_title = safe(f"{result.place}{', live' if result.follows else newest}")
        self._messages, self._is_complete = [], False
        try:
            await (self._follow if result.follows else self._page_through)(result)
            self.notes = [*filter(None, [result.shortfall()]), *result.notes()]
        except ConsoleError as error:
            if not self._messages:
                raise
            self.notes = [explain(error)]
        finally:
            self.app.backend.submit(lambda _: result.pages.aclose())

    @property
    def actions(self) -> Mapping[str, str]:
        actions = dict(super().actions)
        if self._source and self._source.address.subscription and not self.error:
            actions["tap"] = command_line("tap", self._source.address.send_target)
        return actions

    @property
    def position(self) -> str:
        place, depth = super().position, self._listing and self._listing.depth
        if self._arguments["last"] and depth and depth > len(self._messages) > 0:
            return f"{place} ({depth:,} in all)"
        if self._is_complete or self._arguments["follow"] or not self._messages:
            return place
        return f"{place}+ ({depth:,} in all)" if depth else f"{place}+"

    @property
    def can_keep_its_place(self) -> bool:
        """Reading starts again from the first page, and would forget what was followed."""
        if self._arguments["follow"] or self._arguments["last"]:
            return not self._arguments["follow"]
        selected = self._list.selected
        return selected is None or any(m is selected for m in self._messages[:_READ_AHEAD])

    def list_hints(self) -> Iterator[tuple[str, str]]:
        if self._list.row_count:
            yield from [("open", "read")] * (not self._list.marked)
            yield from [("mark", "mark"), *self.marking_hints(), ("columns", "columns")]
        if self._source and not self._arguments["follow"]:
            yield "follow", "follow"

    def filter_by(self, text: str) -> None:
        super().filter_by(text)
        self._moved.set()

    def on_row_table_highlighted(self) -> None:
        self._moved.set()

    def do_bottom(self) -> None:
        is_bounded = any(self._arguments[name] for name in ("last", "follow", "limit"))
        if self._is_complete or is_bounded or self.error:
            super().do_bottom()
        else:
            self._peek_again(("--where", "--seq", "--since", "--until"), "--last", _NEWEST)

    def do_follow(self) -> None:
        if self._arguments["follow"]:
            super().do_bottom()
        else:
            # With a filter, looking back for the last few could mean reading everything.
            last = [] if self._arguments["where"] else ["--last", _BEFORE_FOLLOWING]
            self._peek_again(("--where",), "--follow", *last)

    def _peek_again(self, kept: Sequence[str], *words: object) -> None:
        if self._source:
            given = {name: self._arguments[name.removeprefix("--")] for name in kept}
            options = [word for pair in given.items() if pair[1] for word in pair]
            self.app.run_line(command_line("peek", *self._source.arguments, *options, *words))

    async def _next_page(self, listing: Listing) -> list[Message] | None:
        async def read(_: object) -> tuple[list[Message] | None, Sequence[str]]:
            return await anext(listing.pages, None), listing.notes()

        page, self.notes = await self.app.backend.call(read)
        self._is_complete = page is None
        return page

    async def _follow(self, listing: Listing) -> None:
        """When the view is full, the oldest messages make room."""
        self.activity, self.read_at, self._empty = "following", None, "Waiting for a message."
        window = Window(_MOST_MESSAGES, _MOST_BYTES)
        self._show_list()
        self.changed()
        while (page := await self._next_page(listing)) is not None:
            if page:
                self._show_arrivals(window.add(page))
            self.changed()

    async def _page_through(self, listing: Listing) -> None:
        size = 0
        while not self._is_complete:
            self.activity = "reading"
            self.changed()
            page = await self._next_page(listing)
            if page and self._arguments["last"]:
                self._show_arrivals(page)
                continue
            self._messages = [*self._messages, *(page or ())]
            if page or self._is_complete:
                self._show_list()
            size += sum(len(message.raw) for message in page or ())
            if page and (len(self._messages) >= _MOST_MESSAGES or size >= _MOST_BYTES):
                after = self._messages[-1].sequence_number + 1
                raise BadInput(f"The view is full. To read on, give --from {after}.")
            while not (self._wants_more or self._is_complete):
                self.activity = ""
                self.changed()
                self._moved.clear()
                await self._moved.wait()

    @property
    def _wants_more(self) -> bool:
        """A filter that hides rows does not page on by itself: that is what --where is for."""
        if self._list.filter and self._messages:
            return False
        return self._list.cursor + _READ_AHEAD >= len(self._messages)


def _telling_columns(messages: Sequence[Message]) -> Iterator[Column[Message]]:
    """A column that would be blank for every message is left out."""
    if any(message.session_id is not None for message in messages):
        yield Column("SESSION", lambda message: message.session_id or "", flexible=True)
    if any(message.scheduled_at for message in messages):
        yield Column("DUE", lambda message: message.scheduled_at or "")
    if any(message.header.delivery_count for message in messages):
        yield Column("DELIVERY COUNT", _deliveries, numeric=True, optional=True)


def _deliveries(message: Message) -> int:
    return message.header.delivery_count or 0


def _field(read: Callable[[Message], object], message: Message) -> Cell:
    value = read(message)
    return "" if value is None else show_value(value)[:_LONGEST_CELL]
