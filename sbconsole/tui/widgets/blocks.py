"""Blocks that are only read, drawn whole: long values wrap, and nothing is cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from textual.actions import SkipAction
from textual.containers import VerticalScroll
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from sbconsole.model.report.blocks import Block, Facts, Lines, Table, show_cell
from sbconsole.model.report.column_widths import GAP, fit, pad
from sbconsole.model.text import printable
from sbconsole.tui.repainting import repaint_changes
from sbconsole.tui.text import Line, Span, as_strip, cell_span, paragraph, width_of, wrap

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_UNLIMITED = 100_000
_SIDEWAYS = 16


class BlockText(Widget):
    """Blocks as text of any length. Only the lines on screen are drawn."""

    app: ConsoleApp

    def __init__(
        self,
        blocks: Sequence[Block] = (),
        *,
        id: str | None = None,  # noqa: A002
        classes: str | None = None,
        labels: str = "muted",
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.blocks = blocks
        self._laid_out: dict[int, list[Line]] = {}  # by width
        self._left = 0
        self._labels = labels

    def show(self, blocks: Sequence[Block]) -> None:
        if blocks == self.blocks:
            return
        before = self._laid_out.get(self.size.width)
        self.blocks, self._laid_out = blocks, {}
        after = self._lines(self.size.width) if before is not None else []
        if before is None or (len(after) != len(before) and self.styles.is_auto_height):
            self.refresh(layout=True)
        else:
            repaint_changes(self, before, after)

    def shift(self, direction: int) -> None:
        """Moves sideways through lines that do not wrap."""
        beyond = max(map(width_of, self._lines(self.size.width)), default=0) - self.size.width
        self._left = max(0, min(self._left + direction * _SIDEWAYS, beyond))
        self.refresh()

    def height_at(self, width: int) -> int:
        return len(self._lines(width))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.height_at(width)

    def render_line(self, y: int) -> Strip:
        lines = self._lines(width := self.size.width)
        strip = as_strip(lines[y] if y < len(lines) else [], self.app.look, self._left + width)
        return strip.crop(self._left)

    def _lines(self, width: int) -> list[Line]:
        if width not in self._laid_out:
            if len(self._laid_out) > 1:  # A layout tries two widths: with a scrollbar and without.
                self._laid_out.clear()
            drawn = (list(block_lines(block, max(width, 8), self._labels)) for block in self.blocks)
            spaced = [line for lines in drawn if lines for line in ([], *lines)]
            self._laid_out[width] = spaced[1:]
        return self._laid_out[width]


class Scroller(VerticalScroll, inherit_bindings=False):
    """Scrolls by the moving keys of `[console.keys]`."""

    def do_up(self) -> None:
        self._scroll_by(-1)

    def do_down(self) -> None:
        self._scroll_by(1)

    def do_page_up(self) -> None:
        self._scroll_by(1 - self.size.height)

    def do_page_down(self) -> None:
        self._scroll_by(self.size.height - 1)

    def do_top(self) -> None:
        self._scroll_by(-self.virtual_size.height)

    def do_bottom(self) -> None:
        self._scroll_by(self.virtual_size.height)

    def do_left(self) -> None:
        self._shift(-1)

    def do_right(self) -> None:
        self._shift(1)

    def _shift(self, direction: int) -> None:
        if not (texts := self.query(BlockText)):
            raise SkipAction
        for text in texts:
            text.shift(direction)

    def _scroll_by(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_y + lines, animate=False, immediate=True)


def block_lines(block: Block, width: int, labels: str = "muted") -> Iterator[Line]:
    if block.title:
        yield from paragraph(block.title, width, "heading")
    match block:
        case Table():
            yield from _table(block, width)
        case Facts():
            yield from _facts(block, width, labels)
        case Lines():
            for text, tone in map(show_cell, block.lines):
                for part in wrap(text, width) if block.wrap else [text]:
                    yield [Span(part, tone)]


def as_text(blocks: Iterable[Block]) -> str:
    """For the clipboard or a file."""
    drawn = (block_lines(block, _UNLIMITED) for block in blocks)
    return "\n".join("".join(map(_plain, lines)) for lines in drawn)


def _plain(line: Line) -> str:
    return "".join(span.text for span in line).rstrip() + "\n"


def _facts(facts: Facts, width: int, labels: str) -> Iterator[Line]:
    names = [printable(name) for name, _ in facts.items]
    indent = min(max(map(cell_len, names), default=0), width // 2)
    for name, (_, cell) in zip(names, facts.items, strict=True):
        text, tone = show_cell(cell)
        parts = zip_longest(wrap(name, indent), wrap(text, width - indent - GAP), fillvalue="")
        for label, part in parts:
            yield [Span(pad(label, indent + GAP), labels), Span(part, tone)]


def _table(table: Table[Any], width: int) -> Iterator[Line]:
    if not table.rows:
        yield from paragraph(table.empty, width, "muted")
        return
    columns = table.columns
    rows = [[cell_span(column.cell(row)) for column in columns] for row in table.rows]
    if any(column.title for column in columns):
        rows.insert(0, [Span(printable(column.title), "muted") for column in columns])
    wanted = [max(1, *(cell_len(cell.text) for cell in cells)) for cells in zip(*rows, strict=True)]
    widths = fit(columns, wanted, width)
    for cells in rows:
        wrapped = (wrap(cells[i].text, room) for i, room in widths.items())
        for parts in zip_longest(*wrapped, fillvalue=""):
            yield [
                cells[i]._replace(text=" " * GAP * bool(i) + pad(s, room, right=columns[i].numeric))
                for s, (i, room) in zip(parts, widths.items(), strict=True)
            ]
