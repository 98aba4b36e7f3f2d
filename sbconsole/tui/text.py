"""Text in a theme's roles. All outside text passes here, so none acts as markup or an escape."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from textual.color import Color
from textual.content import Content
from textual.filter import LineFilter
from textual.keys import _character_to_key
from textual.strip import Strip

from sbconsole.model.report.blocks import Cell, Tone, show_cell
from sbconsole.model.report.glyphs import to_ascii
from sbconsole.model.text import printable, printable_lines
from sbconsole.tui.themes import Look

_SHORT_NAMES = {"escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}


class Span(NamedTuple):
    """Text in one role, for a widget that draws only the lines on screen."""

    text: str
    role: str = "plain"


Line = list[Span]


class AsciiFilter(LineFilter):
    """Turns everything that is drawn into ASCII, borders included."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=to_ascii(segment.text)) for segment in segments]


def safe(text: str, role: str = "plain") -> Content:
    """One line for any of Textual's widgets, which would read a `str` as markup."""
    text = printable(text)
    return Content(text) if role == "plain" else Content.styled(text, f"${role}-text")


def safe_cell(cell: Cell) -> Content:
    return safe(*cell_span(cell))


def safe_lines(text: str, role: str = "plain") -> Content:
    return Content("\n").join(safe(line, role) for line in printable_lines(text))


def key_label(key: str) -> str:
    return _SHORT_NAMES.get(key, key).replace("ctrl+", "^")


def textual_key(key: str) -> str:
    """The config writes a character as it is typed, where Textual has a name such as `colon`."""
    return _character_to_key(key) if len(key) == 1 else key


def cell_span(cell: Cell) -> Span:
    """A sparkline is solid ink, which would outshine the words in the text's own colour."""
    text, tone = show_cell(cell)
    is_chart = tone is Tone.PLAIN and text.strip() and not text.strip(" ▁▂▃▄▅▆▇█")
    return Span(text, "chart" if is_chart else tone)


def as_strip(line: Iterable[Span], look: Look, width: int, ground: str | None = None) -> Strip:
    strip = Strip(Segment(printable(text), look.style(role, ground)) for text, role in line)
    return strip.adjust_cell_length(width, look.style("plain", ground)).simplify()


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(span.text) for span in line)


def wrap(text: str, width: int) -> list[str]:
    """Keeps the indentation, a list's too. It breaks only a word that is wider than a line."""
    if cell_len(text) <= width:
        return [text]
    width = max(width, 8)
    indent = " " * min(len(text) - len(text.lstrip(" ").removeprefix("- ")), width // 2)
    parts = textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return [piece for part in parts for piece in chop_cells(part, width)] or [""]


def paragraph(text: str, width: int, role: str = "plain") -> list[Line]:
    return [[Span(part, role)] for line in printable_lines(text) for part in wrap(line, width)]
