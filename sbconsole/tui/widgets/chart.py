"""A chart of one measure over time. It starts at zero, and has gaps where nothing is known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import dropwhile, groupby
from math import ceil, floor, log10
from typing import TYPE_CHECKING, NamedTuple

from textual.content import Content
from textual.widget import Widget

from sbconsole.model.report.blocks import SMALLEST_SCALE
from sbconsole.tui.repainting import repaint_changes
from sbconsole.tui.text import safe

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

Point = tuple[float, float | None]
"""Seconds since 1970, and the value then. `None` breaks the line."""

_INK = re.compile(r"([\u2800-\u28ff*]+)")
_BRAILLE = 0x2800
_DOTS = ((1, 2, 4, 64), (8, 16, 32, 128))  # the bits of a cell's two columns, from the top
_SCALE_WIDTH = 4
_HOUR, _DAY = 3_600, 86_400
_TICK_EVERY = (600, 900, 1_800, _HOUR, 2 * _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY)
_ROOM_FOR_A_TIME, _ROOM_FOR_A_DATE = 8, 11  # columns
_NARROWEST, _LOWEST = 20, 5
_MOSTLY = 0.75  # of a chart's width


class Mark(NamedTuple):
    """Something that we did, shown on the time axis."""

    at: float
    label: str


class Plot(NamedTuple):
    """All that a chart shows. Two equal plots are drawn alike."""

    title: str
    points: Sequence[Point]
    start: float
    end: float
    role: str = "chart"
    top: float = 0
    marks: Sequence[Mark] = ()

    @property
    def values(self) -> list[float]:
        return [value for _, value in self.points if value is not None]


class TimeChart(Widget):
    """Draws a `Plot`, under a line with its title and its latest and highest values."""

    if TYPE_CHECKING:
        app: ConsoleApp

    plot: Plot | None = None
    _lines: Sequence[Content] = ()

    def show(self, plot: Plot | None) -> None:
        self.display = plot is not None
        if _outline(plot) != _outline(self.plot):
            self.plot = plot
            self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def render(self) -> Content:
        return Content("\n").join(self._lines)

    def _redraw(self) -> None:
        before, self._lines = self._lines, list(self._drawn())
        repaint_changes(self, before, self._lines)

    def _drawn(self) -> Iterator[Content]:
        plot, (width, height) = self.plot, self.size
        if plot is None:
            return
        yield _heading(plot)
        if width >= _NARROWEST and height >= _LOWEST:
            *rows, axis, times = draw(plot, width, height - 1, "*" if self.app.ascii else "braille")
            yield from (_inked(row, plot.role) for row in _shaded(rows, plot))
            yield from (_marked(axis, plot), safe(times, "muted"))


def _outline(plot: Plot | None) -> object:
    """A reading that repeats the last one is drawn only when the time axis next moves."""
    if plot is None:
        return None
    changes = [next(same) for _, same in groupby(plot.points, key=lambda point: point[1])]
    return plot._replace(points=changes)


def draw(plot: Plot, width: int, height: int, marker: str) -> list[str]:
    import plotext  # It is imported here so that the first frame does not wait for it.

    top = _round_up(max(plot.top, SMALLEST_SCALE, *plot.values))
    levels = [0, top / 2, top] if height > 6 else [0, top]
    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width, height)
    plotext.xaxes(True, False)
    plotext.yaxes(True, False)
    plotext.xlim(plot.start, plot.end)
    plotext.ylim(0, top)
    plotext.yticks(levels, [f"{_brief(level):>{_SCALE_WIDTH}}" for level in levels])
    plotext.xticks(*_time_ticks(plot, width))
    plotext.scatter([plot.start], [0], marker=" ")  # With no points, it would draw no scales.
    for times, values in _stretches(plot):
        plotext.plot(times, values, marker=marker)
    return str(plotext.uncolorize(plotext.build())).splitlines()


def _stretches(plot: Plot) -> Iterator[list[list[float | None]]]:
    """The times and the values of each unbroken line."""
    within = (point for point in plot.points if plot.start <= point[0] <= plot.end)
    for is_known, points in groupby(within, key=lambda point: point[1] is not None):
        if is_known:
            yield list(map(list, zip(*points, strict=True)))


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** floor(log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value)


def _brief(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def _time_ticks(plot: Plot, width: int) -> tuple[list[int], list[str]]:
    """Round times, far enough from the ends for their labels to fit."""
    a_column = (plot.end - plot.start) / (width - _SCALE_WIDTH - 1)
    has_days = plot.end - plot.start > _DAY
    room = _ROOM_FOR_A_DATE if has_days else _ROOM_FOR_A_TIME
    every = next((s for s in _TICK_EVERY if s >= a_column * room), 2 * _DAY)
    first = ceil((plot.start + a_column) / every) * every
    times = list(range(first, int(plot.end - a_column * 4), every))
    form = "%a %H:%M" if has_days else "%H:%M"
    form = "%b %d" if every >= _DAY else form
    return times, [datetime.fromtimestamp(at, UTC).strftime(form) for at in times]


def _heading(plot: Plot) -> Content:
    title = safe(plot.title, "heading")
    if not plot.values:
        return Content.assemble(title, safe("  no readings", "muted"))
    latest = plot.points[-1][1]
    return Content.assemble(
        title,
        safe("" if latest is None else f"  {latest:,.0f}"),
        safe(f"  peak {max(plot.values):,.0f}", "muted"),
    )


def _shaded(rows: Sequence[str], plot: Plot) -> list[str]:
    """Says so where the readings begin late. A few of them, if filled, would look like a spike."""
    first = next((at for at, value in plot.points if value is not None), plot.start)
    unknown = min(1, (first - plot.start) / (plot.end - plot.start))
    shaded = list(rows if unknown > _MOSTLY else _filled(rows))
    left, middle = _SCALE_WIDTH + 1, (len(rows) - 1) // 2
    room = int(unknown * (len(rows[middle]) - left)) - 1
    form = "%b %d" if plot.end - first > _DAY else "%H:%M"
    since = datetime.fromtimestamp(first, UTC).strftime(form)
    for words in (f"no readings before {since}", "no readings"):
        if len(words) + 2 <= room:
            row = shaded[middle]
            shaded[middle] = row[:left] + words.center(room) + row[left + room :]
            break
    return shaded


def _filled(rows: Iterable[str]) -> Iterator[str]:
    """Fills the area under a braille line. The library can, but takes several times as long."""
    above: dict[int, int] = {}
    for row in rows:
        cells = list(row)
        for x in range(_SCALE_WIDTH + 1, len(cells)):
            dots = ord(cells[x]) - _BRAILLE if "\u2800" <= cells[x] <= "\u28ff" else 0
            if dots := dots | above.get(x, 0):
                dots, above[x] = _poured(dots)
                cells[x] = chr(_BRAILLE + dots)
        yield "".join(cells)


@cache
def _poured(dots: int) -> tuple[int, int]:
    """A cell's dots with all those under them, and the dots of the cell below."""
    filled = below = 0
    for column in _DOTS:
        if under := list(dropwhile(lambda dot: not dots & dot, column)):
            filled, below = filled | sum(under), below | sum(column)
    return filled, below


def _inked(row: str, role: str) -> Content:
    parts = enumerate(_INK.split(row))
    return Content.assemble(
        *(safe(text, role if number % 2 else "muted") for number, text in parts)
    )


def _marked(axis: str, plot: Plot) -> Content:
    """Each mark is a triangle on the axis. Its name goes before it, if there is room."""
    left = _SCALE_WIDTH + 1
    scale = (len(axis) - left - 1) / (plot.end - plot.start)
    within = (mark for mark in sorted(plot.marks) if plot.start <= mark.at <= plot.end)
    labels = {left + round((mark.at - plot.start) * scale): mark.label for mark in within}
    parts, done = [safe(axis[:left], "muted")], left
    for column, label in labels.items():
        text = f" {label} ▲" if column - done >= len(label) + 2 else "▲"
        parts += [safe(axis[done : column + 1 - len(text)], "muted"), safe(text, "accent")]
        done = column + 1
    return Content.assemble(*parts, safe(axis[done:], "muted"))
