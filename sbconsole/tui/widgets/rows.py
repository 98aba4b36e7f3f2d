"""A table's order, filter and column widths. Only the rows on screen are turned into text."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from rich.cells import cell_len

from sbconsole.model.report.blocks import Cell, Column, Facts, Table, Toned
from sbconsole.model.report.column_widths import GAP, fit, pad
from sbconsole.model.text import printable
from sbconsole.tui.text import Line, Span, cell_span

_MEASURED_WHOLE = 60  # rows; a longer table's columns widen as wider rows come into view
_COUNT = re.compile(r"([a-z%]+)(>=|<=|>|<|=)(\d+)")
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}


class Rows:
    """The rows of a `Table`, as they are filtered and sorted."""

    def __init__(self, table: Table[Any]) -> None:
        self.table = table
        self.shown: Sequence[int] = range(len(table.rows))
        """The rows that are shown, in order, each as its place in the table."""
        self._filter = ""
        self._sorted_by: int | None = None
        self._reversed = False
        self._wanted = [0] * len(table.columns)
        self._widths: dict[int, int] = {}
        self._cells: dict[int, Line] = {}  # by place in the table
        self._lines: dict[int, Line] = {}  # the same, padded and joined
        self._texts: list[str] | None = None  # what a filter searches, by place in the table
        self._searched: dict[int, tuple[Any, str]] = {}  # each row and its text, by the row's id
        self._order: Sequence[int] = range(len(table.rows))

    def update(self, table: Table[Any], text: str) -> None:
        """Takes fresh rows, or a new filter, and keeps its order."""
        if table is not self.table:
            self.table, self._cells, self._lines, self._texts = table, {}, {}, None
            self._sort()
        self._filter = text
        self._select()

    def sort_by_next_column(self) -> None:
        """Numbers start largest first. After the last column comes the report's own order."""
        after = -1 if self._sorted_by is None else self._sorted_by
        self._sorted_by = next((index for index in self._widths if index > after), None)
        self._reversed = self._sorted_by is not None and self.table.columns[self._sorted_by].numeric
        self._sort()
        self._select()

    def reverse(self) -> None:
        self._reversed = not self._reversed
        self._sort()
        self._select()

    def value(self, index: int) -> Any:
        return self.table.rows[self.shown[index]]

    def key(self, index: int) -> str:
        return self.table.key(self.value(index)) if self.table.key else str(self.shown[index])

    def find(self, key: str, near: int) -> int | None:
        if near < len(self.shown) and self.key(near) == key:
            return near
        name_of, rows = self.table.key, self.table.rows
        keys = map(name_of, map(rows.__getitem__, self.shown)) if name_of else map(str, self.shown)
        return next((index for index, each in enumerate(keys) if each == key), None)

    def __len__(self) -> int:
        return len(self.shown)

    @property
    def is_sorted(self) -> bool:
        return self._sorted_by is not None or self._reversed

    @property
    def is_cut(self) -> bool:
        """Whether a column is left out, or narrower than its widest cell."""
        return any(self._widths.get(i, 0) < wanted for i, wanted in enumerate(self._wanted))

    @property
    def has_header(self) -> bool:
        return self._sorted_by is not None or any(column.title for column in self.table.columns)

    def measure(self, visible: range, width: int) -> None:
        """Columns only ever widen, so that they keep still as numbers change."""
        for index in range(len(self.shown)) if len(self.shown) <= _MEASURED_WHOLE else visible:
            if self.shown[index] not in self._lines:
                lengths = (cell_len(cell.text) for cell in self._cells_at(index))
                self._wanted = list(map(max, self._wanted, lengths))
        wanted = list(map(max, self._wanted, map(cell_len, self._titles())))
        if (widths := fit(self.table.columns, wanted, width)) != self._widths:
            self._widths, self._lines = widths, {}

    def line(self, index: int) -> Line:
        if (place := self.shown[index]) not in self._lines:
            self._lines[place] = self._joined(self._cells_at(index))
        return self._lines[place]

    def header(self) -> Line:
        return self._joined([Span(title, "muted") for title in self._titles()])

    def in_full(self, index: int) -> Facts:
        cells = zip(self.table.columns, self._cells_at(index), strict=True)
        row = self.value(index)
        return Facts(
            [(c.title.capitalize(), c.cell(row)) for c, span in cells if span.text.strip()]
        )

    def as_shown(self) -> Table[Any]:
        return replace(self.table, rows=[self.table.rows[place] for place in self.shown])

    def _titles(self) -> list[str]:
        titles = [printable(column.title) for column in self.table.columns]
        if self._sorted_by is not None:
            titles[self._sorted_by] += "↓" if self._reversed else "↑"
        return titles

    def _joined(self, cells: Line) -> Line:
        columns = self.table.columns
        return [
            Span(pad(cells[i].text, width, right=columns[i].numeric) + " " * GAP, cells[i].role)
            for i, width in self._widths.items()
            if width
        ]

    def _cells_at(self, index: int) -> Line:
        if (place := self.shown[index]) not in self._cells:
            row = self.table.rows[place]
            self._cells[place] = [cell_span(column.cell(row)) for column in self.table.columns]
        return self._cells[place]

    def _sort(self) -> None:
        places = range(len(self.table.rows))
        if self._sorted_by is None:
            self._order = places[::-1] if self._reversed else places
        else:
            ranks = list(map(_rank_by(self.table.columns[self._sorted_by]), self.table.rows))
            self._order = sorted(places, key=ranks.__getitem__, reverse=self._reversed)

    def _select(self) -> None:
        self.shown = self._order
        words = self._filter.removeprefix("!").casefold().split()
        for word in words:
            self.shown = list(filter(self._count_test(word) or self._text_test(word), self.shown))
        if words and self._filter.startswith("!"):
            matching = set(self.shown)
            self.shown = [place for place in self._order if place not in matching]

    def _text_test(self, word: str) -> Callable[[int], bool]:
        if self._texts is None:
            self._texts = self._texts_of(self.table.rows)
        texts = self._texts
        return lambda place: word in texts[place]

    def _count_test(self, word: str) -> Callable[[int], bool] | None:
        """For a word such as `dead>0`, which names a numeric column by the start of its title."""
        if not (found := _COUNT.fullmatch(word)):
            return None
        named = (c for c in self.table.columns if c.title.casefold().startswith(found[1]))
        if (column := next((column for column in named if column.numeric), None)) is None:
            return None
        rank, compare, limit = _rank_by(column), _COMPARISONS[found[2]], float(found[3])

        def test(place: int) -> bool:
            kind, value = rank(self.table.rows[place])
            return kind == 1 and isinstance(value, int | float) and compare(value, limit)

        return test

    def _texts_of(self, rows: Sequence[Any]) -> list[str]:
        """A refresh replaces few of a big table's rows, and the others keep their text."""
        known, searchable = self._searched, _searchable_in(self.table)
        pairs = [known.get(id(row)) or (row, searchable(row)) for row in rows]
        self._searched = dict(zip(map(id, rows), pairs, strict=True))
        return [text for _, text in pairs]


def _searchable_in(table: Table[Any]) -> Callable[[Any], str]:
    """A row's name and its main words. Numbers are left out, or rows would come and go."""
    parts: list[Callable[[Any], Cell]] = [table.key] if table.key else []
    parts += (c.cell for c in table.columns if c.flexible or not (c.numeric or c.optional))
    return lambda row: " ".join([str(_value(part(row)) or "") for part in parts]).casefold()


def _value(cell: Cell) -> str | int | datetime | None:
    return cell.value if isinstance(cell, Toned) else cell


def _rank_by(column: Column[Any]) -> Callable[[Any], Any]:
    """Ranks what is unknown or blank below every value, and never compares unlike types."""

    def rank(row: Any) -> tuple[int, Any]:
        value = column.sort(row) if column.sort else _value(column.cell(row))
        if not isinstance(value, str):
            return (0, 0) if value is None else (1, value)
        if column.numeric and value.isdecimal():
            return 1, int(value)
        return (2, value.casefold()) if value else (0, 0)

    return rank
