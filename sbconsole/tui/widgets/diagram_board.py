"""Diagrams in as many columns as fit. Only those on screen are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING

from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sbconsole.commands.watch.sides import sides_of
from sbconsole.model.report.diagrams import Figure
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.tui.text import Line, Span, as_strip, width_of
from sbconsole.tui.widgets import diagram

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_COLUMN_WIDTH = 76  # at least


class DiagramBoard(ScrollView, can_focus=True, inherit_bindings=False):
    """It scrolls to the figure that is selected, and lights its frame."""

    app: ConsoleApp

    @dataclass
    class Clicked(Message):
        """A figure was clicked."""

        figure: Figure

    def __init__(self) -> None:
        super().__init__()
        self._snapshot: FleetSnapshot | None = None
        self._figures: Sequence[Figure] = ()
        self._selected = ""
        self._places: list[tuple[Region, Figure]] = []
        self._lines: list[Line] = []

    def show(
        self, snapshot: FleetSnapshot, figures: Sequence[Figure], selected: Figure | None
    ) -> None:
        title = selected.title if selected else ""
        has_moved, self._selected = title != self._selected, title
        self._snapshot, self._figures = snapshot, figures
        self._lay_out(reveal=has_moved)

    def on_resize(self) -> None:
        """With the focus, it is being scrolled by hand."""
        self._lay_out(reveal=not self.has_focus)

    def on_click(self, event: events.Click) -> None:
        for region, figure in self._places:
            if region.contains(event.x, event.y + self.scroll_offset.y):
                self.post_message(self.Clicked(figure))

    def do_up(self) -> None:
        self._scroll_by(-diagram.BOX_HEIGHT)

    def do_down(self) -> None:
        self._scroll_by(diagram.BOX_HEIGHT)

    def do_page_up(self) -> None:
        self._scroll_by(-self.size.height)

    def do_page_down(self) -> None:
        self._scroll_by(self.size.height)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._repaint()

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else []
        return as_strip(line, self.app.look, self.size.width)

    def _scroll_by(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_y + lines, animate=False, force=True)

    def _lay_out(self, *, reveal: bool) -> None:
        """Each figure goes under the column that is shortest so far."""
        room = self.scrollable_content_region.width
        bottoms = [0] * max(1, room // _COLUMN_WIDTH)
        width, self._places = room // len(bottoms), []
        for figure in self._figures if room else ():
            column, height = bottoms.index(min(bottoms)), diagram.height_of(figure)
            self._places.append((Region(column * width, bottoms[column], width, height), figure))
            bottoms[column] += height
        self.virtual_size = Size(0, max(bottoms))
        for region, figure in self._places:
            if reveal and figure.title == self._selected:
                top = min(region.y, max(self.scroll_offset.y, region.bottom - self.size.height))
                self._scroll_by(top - self.scroll_offset.y)
        self._repaint()

    def _repaint(self) -> None:
        top, height = self.scroll_offset.y, self.size.height
        lines: list[Line] = [[] for _ in range(height)]
        for region, figure in sorted(self._places, key=lambda place: place[0].x):
            rows = range(max(top, region.y), min(top + height, region.bottom))
            if rows and self._snapshot:
                sides, is_selected = (
                    sides_of(self._snapshot, figure),
                    figure.title == self._selected,
                )
                drawn = diagram.draw(figure, sides, region.width, is_selected=is_selected)
                for y in rows:
                    line = lines[y - top]
                    line += [
                        Span(" " * (region.x - width_of(line))),
                        *map(Span._make, drawn[y - region.y]),
                    ]
        before, self._lines = self._lines, lines
        changed = (y for y, pair in enumerate(zip_longest(before, lines)) if pair[0] != pair[1])
        if regions := [Region(0, y, self.size.width, 1) for y in changed]:
            self.refresh(*regions)
