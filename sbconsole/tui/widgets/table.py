"""The one table, for any number of rows. Textual's DataTable takes seconds to fill 10,000."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from textual import events
from textual.actions import SkipAction
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.worker import Worker

from sbconsole.model.report.blocks import Facts, Table
from sbconsole.tui.text import Line, Span, as_strip, paragraph, width_of
from sbconsole.tui.widgets.rows import Rows

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_HIGHLIGHT_WITHIN = 3.0  # seconds; a held key seldom redraws the panels beside the table
_GUTTER = 2
_THUMB = Span("▐", "muted")


class _Drawn(NamedTuple):
    line: Line
    ground: str | None = None
    has_thumb: bool = False


_BLANK = _Drawn([])


@dataclass
class _TableMessage(Message):
    table: RowTable

    @property
    def control(self) -> RowTable:
        return self.table


class RowTable(ScrollView, can_focus=True, inherit_bindings=False):
    """A `Table`, with a filter, an order and marks. A refresh never moves the selection."""

    app: ConsoleApp
    # Most tables have a fixed height, so a filter's key need not lay the whole screen out again.
    virtual_size = Reactive(Size(0, 0), layout=False, repaint=False)

    class Highlighted(_TableMessage):
        """Another row is selected, and the keys have paused."""

    class Rearranged(_TableMessage):
        """The order or the filter has changed."""

    @dataclass
    class Failed(Message):
        """A cell could not be computed, which is a bug in the command."""

        error: Exception

    def __init__(
        self,
        *,
        id: str | None = None,  # noqa: A002
        classes: str | None = None,
        markable: bool = False,
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.cursor = 0
        self.filter = ""
        self.markable = markable
        self._rows = Rows(Table([], [], empty=""))
        self._marks: set[str] = set()
        self._is_anchored = False
        self._drawn: list[_Drawn] = []
        self._highlighted: str | None = None
        self._highlighting: Worker[None] | None = None

    def show(self, table: Table[Any], *, settled: bool = True) -> None:
        """The cursor stays on its row. Only while a first reading is still coming in, and until
        the operator moves it, does it keep to the top instead."""
        with self._keeping_selection():
            if [c.title for c in table.columns] != [c.title for c in self._rows.table.columns]:
                self._rows = Rows(table)
            self._rows.update(table, self.filter)
        self._is_anchored |= settled

    def filter_by(self, text: str) -> None:
        self._filter_rows(self._rows.table, text)

    def select(self, key: str) -> None:
        if (index := self._rows.find(key, self.cursor)) is not None:
            self.move_to(index)

    def move_to(self, index: int) -> None:
        self._is_anchored = True
        self.cursor = max(0, min(index, self.row_count - 1))
        self._reveal()
        self._repaint()

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @property
    def selected(self) -> Any:
        return self._rows.value(self.cursor) if self.row_count else None

    @property
    def marked(self) -> list[Any]:
        """Only those that the filter shows, so that no key acts on a row that is out of sight."""
        indexes = range(self.row_count) if self._marks else ()
        return [self._rows.value(i) for i in indexes if self._rows.key(i) in self._marks]

    def clear_marks(self) -> None:
        self._marks.clear()
        self._repaint()

    @property
    def actions(self) -> Mapping[str, str]:
        actions = self._rows.table.actions
        return actions(self.selected) if actions and self.row_count else {}

    @property
    def is_sorted(self) -> bool:
        return self._rows.is_sorted

    @property
    def is_cut(self) -> bool:
        return self._rows.is_cut

    @property
    def unfiltered_height(self) -> int:
        rows = self._rows
        if not rows.table.rows:
            return len(self._instead_of_rows())
        return len(rows.table.rows) + rows.has_header

    @property
    def position(self) -> str:
        shown, everything = self.row_count, len(self._rows.table.rows)
        marks = f"{len(self.marked):,} marked  " if self._marks else ""
        place = f"{marks}{self.cursor + 1:,}/{shown:,}" if shown else ""
        return f"{place or 0} of {everything:,}" if shown != everything else place

    @property
    def cursor_line(self) -> int:
        """Counted from the top of the frame."""
        return self.gutter.top + self._head + self.cursor - self._top

    def as_shown(self) -> Table[Any]:
        return self._rows.as_shown()

    def selected_in_full(self) -> Facts:
        return self._rows.in_full(self.cursor)

    def keys_on_screen(self) -> Iterator[str]:
        """The selected row's first."""
        if self.row_count:
            yield from map(self._rows.key, (self.cursor, *self._visible))

    def do_up(self) -> None:
        self._step(-1)

    def do_down(self) -> None:
        self._step(1)

    def do_page_up(self) -> None:
        self._step(-self._room, scroll=True)

    def do_page_down(self) -> None:
        self._step(self._room, scroll=True)

    def do_top(self) -> None:
        self.move_to(0)

    def do_bottom(self) -> None:
        self.move_to(self.row_count)

    def do_sort(self) -> None:
        self._rows.sort_by_next_column()
        self._sorted()

    def do_reverse(self) -> None:
        self._rows.reverse()
        self._sorted()

    def do_mark(self) -> None:
        if not (self.markable and self.row_count):
            raise SkipAction
        self._marks ^= {self._rows.key(self.cursor)}
        self.move_to(self.cursor + 1)

    def do_mark_all(self) -> None:
        if not self.markable:
            raise SkipAction
        self._marks = set() if self._marks else set(map(self._rows.key, range(self.row_count)))
        self._repaint()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and self._thumb and offset.x == self.size.width - 1:
            self.move_to((offset.y - self._head) * self.row_count // max(1, self._room - 1))
        elif offset and 0 <= offset.y - self._head < len(self._visible):
            self.move_to(self._top + offset.y - self._head)
            if event.chain == 2:
                self.app.perform("open")
        self.app.redraw_frame()

    def on_resize(self) -> None:
        self._reveal()
        self._repaint()

    def on_focus(self, event: events.Focus) -> None:
        self._take_focus_change(event, events.DescendantFocus(self))

    def on_blur(self, event: events.Blur) -> None:
        self._take_focus_change(event, events.DescendantBlur(self))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._repaint()

    def render_line(self, y: int) -> Strip:
        line, ground, has_thumb = self._drawn[y] if y < len(self._drawn) else _BLANK
        strip = as_strip(line, self.app.look, self.size.width - has_thumb, ground)
        return strip + as_strip([_THUMB], self.app.look, 1, ground) if has_thumb else strip

    @property
    def allow_vertical_scroll(self) -> bool:
        return self.max_scroll_y > 0

    @property
    def _head(self) -> int:
        return int(self._rows.has_header and self.row_count > 0)

    @property
    def _room(self) -> int:
        return max(1, self.size.height - self._head)

    @property
    def _top(self) -> int:
        return self.scroll_offset.y

    @property
    def _visible(self) -> range:
        return range(self._top, min(self.row_count, self._top + self._room))

    @property
    def _thumb(self) -> range:
        """The rows on screen that have the scrollbar's thumb beside them."""
        room, hidden = self._room, self.row_count - self._room
        if hidden <= 0:
            return range(0)
        length = max(1, room * room // self.row_count)
        first = self._top + round((room - length) * self._top / hidden)
        return range(first, first + length)

    def _take_focus_change(self, event: events.Event, news: events.Event) -> None:
        """In place of Textual's handlers, which would draw every row again."""
        event.prevent_default()
        self.has_focus = isinstance(event, events.Focus)
        self.post_message(news)
        self._repaint()

    def _step(self, rows: int, *, scroll: bool = False) -> None:
        """At either end, the key passes to whatever holds the table."""
        self._is_anchored = True
        if self.cursor == max(0, min(self.cursor + rows, self.row_count - 1)):
            raise SkipAction
        self.cursor = max(0, min(self.cursor + rows, self.row_count - 1))
        if scroll:
            self._scroll_to_row(self._top + rows)
        self.move_to(self.cursor)

    def _filter_rows(self, table: Table[Any], text: str) -> None:
        self.filter = text
        with self._keeping_selection(otherwise_first=True):
            self._rows.update(table, text)
        self.post_message(self.Rearranged(self))

    def _sorted(self) -> None:
        self.move_to(0)
        self.post_message(self.Rearranged(self))

    @contextmanager
    def _keeping_selection(self, *, otherwise_first: bool = False) -> Iterator[None]:
        """Also keeps it at the same height on screen, unless the table is at its top."""
        before, top, was_visible = self.cursor, self._top, self.cursor in self._visible
        key = self._rows.key(before) if self._is_anchored and self.row_count else None
        yield
        found = None if key is None else self._rows.find(key, before)
        if found is None:
            found = 0 if key is None or otherwise_first else min(before, self.row_count - 1)
        self.cursor = max(0, found)
        self._fit_height()
        if was_visible or otherwise_first:
            self._scroll_to_row(top + self.cursor - before if top else 0)
            self._reveal()
        self._repaint()

    def _fit_height(self) -> None:
        height = self._head + self.row_count or len(self._instead_of_rows())
        if height != self.virtual_size.height:
            self.virtual_size = Size(0, height)
            self.scroll_y = min(self.scroll_y, self.max_scroll_y)
            self.refresh(repaint=False, layout=self.styles.is_auto_height)

    def _reveal(self) -> None:
        if self.size.height:
            self._scroll_to_row(max(min(self._top, self.cursor), self.cursor - self._room + 1))

    def _scroll_to_row(self, row: int) -> None:
        if row != self._top:
            self.scroll_to(y=row, animate=False, force=True)

    def _instead_of_rows(self) -> list[Line]:
        table = self._rows.table
        words = "No row matches the filter." if table.rows else table.empty
        lines = paragraph(words, (self.size.width or 80) - _GUTTER, "muted")
        return [[Span(" " * _GUTTER), *line] for line in lines]

    def _repaint(self) -> None:
        """Only what has changed is sent to the terminal, which spares a slow link."""
        if not self.is_attached:
            return
        try:
            before, self._drawn = self._drawn, list(self._lines())
            self._note_highlight()
        except Exception as error:
            self.post_message(self.Failed(error))
            return
        pairs = enumerate(zip_longest(before, self._drawn, fillvalue=_BLANK))
        width = self.size.width
        if changes := [_difference(old, new, y, width) for y, (old, new) in pairs if old != new]:
            self.refresh(*changes)

    def _lines(self) -> Iterator[_Drawn]:
        if not self.row_count:
            self._fit_height()
            yield from map(_Drawn, self._instead_of_rows())
            return
        rows, visible, thumb = self._rows, self._visible, self._thumb
        margin = _GUTTER + self.markable
        rows.measure(visible, (self.size.width or 80) - bool(thumb) - margin - 1)
        if self._head:
            yield _Drawn([Span(" " * margin), *rows.header()])
        is_current = self.screen.focused is self or self.app.view.table is self
        for index in visible:
            is_selected = is_current and index == self.cursor
            is_marked = bool(self._marks) and rows.key(index) in self._marks
            signs = ("▸" if is_selected else " ") + "●" * is_marked
            gutter = Span(signs.ljust(margin), "accent")
            ground = "selection" if is_selected else None
            yield _Drawn([gutter, *rows.line(index)], ground, index in thumb)

    def _note_highlight(self) -> None:
        key = self._rows.key(self.cursor) if self.row_count else None
        if key != self._highlighted:
            self._highlighted = key
            self._highlighting = self._highlighting or self.run_worker(self._tell_of_highlight)

    async def _tell_of_highlight(self) -> None:
        await self.app.pacing.pause_in_typing(or_after=_HIGHLIGHT_WITHIN)
        self._highlighting = None
        self.post_message(self.Highlighted(self))


def _difference(old: _Drawn, new: _Drawn, y: int, width: int) -> Region:
    """The part of a line that must be painted again."""
    if old._replace(line=new.line) == new and width_of(old.line) == width_of(new.line):
        from_the_end = zip(reversed(old.line), reversed(new.line), strict=False)
        same = takewhile(lambda pair: pair[0] == pair[1], from_the_end)
        width = width_of(new.line) - width_of(span for span, _ in same)
    return Region(0, y, width, 1)
