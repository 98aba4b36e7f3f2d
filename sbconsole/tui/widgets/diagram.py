"""A figure as boxes and arrows, in a frame. Each box says what its side does and what it holds."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from sbconsole.commands.watch.sides import Side, SideRole
from sbconsole.model.report.blocks import Tone
from sbconsole.model.report.column_widths import pad
from sbconsole.model.report.diagrams import Edge, Figure, short
from sbconsole.model.text import printable
from sbconsole.tui.text import wrap

Line = list[tuple[str, str]]
"""Pieces of text, each with its role."""

BOX_HEIGHT = 4
_BOX_WIDTH = 22
_ARROW_WIDTH = 28  # Boxes grow to fit their names only while an arrow keeps this much.
_THIN, _THICK = "╭─╮│╰╯", "┏━┓┃┗┛"


class _Span(NamedTuple):
    """Two boxes side by side, and the arrows between them."""

    there: Edge
    back: Edge | None


def height_of(figure: Figure) -> int:
    spans = _spans(figure)
    rows = len(spans) if _is_two_sided(spans) else sum(map(len, _outgoing(figure).values()))
    return 2 + bool(figure.banner) + rows * BOX_HEIGHT + len(_notes(figure))


def draw(figure: Figure, sides: Mapping[str, Side], width: int, *, is_selected: bool) -> list[Line]:
    """Every line is exactly `width` cells wide."""
    frame = "accent" if is_selected else "muted"
    inside, spans = width - 4, _spans(figure)
    longest = max((cell_len(short(end)) + 4 for end in sides), default=0)
    box = min(max(_BOX_WIDTH, min(longest, (inside - _ARROW_WIDTH) // 2)), inside // 3 + 2)
    lines: list[Line] = []
    if banner := figure.banner:
        lines.append([(pad(printable(str(banner.value)), inside), banner.tone)])
    if _is_two_sided(spans):
        lines += _box_to_box(spans, sides, box, inside)
    else:
        lines += _box_to_name(figure, sides, box, inside)
    lines += ([(pad(printable(note), inside), tone)] for note, tone in _notes(figure))
    title = _cut("▸ " * is_selected + figure.title, width - 6)
    return [
        [("╭─ ", frame), (title, "heading"), (f" {'─' * (width - 5 - cell_len(title))}╮", frame)],
        *([("│ ", frame), *line, (" │", frame)] for line in lines),
        [(f"╰{'─' * (width - 2)}╯", frame)],
    ]


def _spans(figure: Figure) -> list[_Span]:
    spans: list[_Span] = []
    one_way: dict[tuple[str, str], int] = {}
    for edge in figure.edges:
        if (index := one_way.pop((edge.target, edge.source), None)) is None:
            one_way[edge.source, edge.target] = len(spans)
            spans.append(_Span(edge, None))
        else:
            spans[index] = spans[index]._replace(back=edge)
    return spans


def _is_two_sided(spans: Sequence[_Span]) -> bool:
    """Whether each end needs only one box, on the left or on the right. In a mesh it does not."""
    sources = [source for source, _ in groupby(span.there.source for span in spans)]
    boxes = [*sources, *(span.there.target for span in spans)]
    return len(set(boxes)) == len(boxes)


def _outgoing(figure: Figure) -> dict[str, list[tuple[Edge, Edge | None]]]:
    """Each source's edges, in twos, since a box's height has room for two arrows."""
    edges: dict[str, list[Edge]] = {}
    for edge in figure.edges:
        edges.setdefault(edge.source, []).append(edge)
    return {
        source: [(own[n], own[n + 1] if n + 1 < len(own) else None) for n in range(0, len(own), 2)]
        for source, own in edges.items()
    }


def _box_to_box(
    spans: Sequence[_Span], sides: Mapping[str, Side], box: int, width: int
) -> Iterator[Line]:
    for source, group in groupby(spans, key=lambda span: span.there.source):
        own = list(group)
        left = _box(source, sides[source], box, len(own) * BOX_HEIGHT)
        right = (s for t, _ in own for s in _box(t.target, sides[t.target], box, BOX_HEIGHT))
        arrows = (line for span in own for line in _arrows(*span, width - 2 * box, "◀─"))
        yield from ([*a, *b, *c] for a, b, c in zip(left, arrows, right, strict=True))


def _box_to_name(figure: Figure, sides: Mapping[str, Side], box: int, width: int) -> Iterator[Line]:
    """Each source has one box, and its arrows end in the names of their targets."""
    outgoing = _outgoing(figure)

    def name(edge: Edge | None) -> Line:
        if edge is None:
            return [(" " * box, Tone.PLAIN)]
        role = None if edge.target in outgoing else sides[edge.target].role
        tone = role.value.tone if role else Tone.PLAIN
        return [(" ", tone), (pad(printable(short(edge.target)), box - 1), tone)]

    for source, twos in outgoing.items():
        left = _box(source, sides[source], box, len(twos) * BOX_HEIGHT)
        right = (name(edge) for two in twos for edge in (None, *two, None))
        arrows = (line for two in twos for line in _arrows(*two, width - 2 * box, "─▶"))
        yield from ([*a, *b, *c] for a, b, c in zip(left, arrows, right, strict=True))


def _notes(figure: Figure) -> list[tuple[str, Tone]]:
    notes = (
        (edge.note, Tone.MUTED if edge.tone is Tone.PLAIN else edge.tone) for edge in figure.edges
    )
    footnotes = ((str(text), tone) for text, tone in figure.footnotes)
    return [*dict.fromkeys(note for note in notes if note[0]), *footnotes]


def _box(name: str, side: Side, width: int, height: int) -> Iterator[Line]:
    """The side that serves has a thick frame, which shows without colour too."""
    words, tone = side.role.value if side.role else ("", Tone.MUTED)
    top_left, across, top_right, down, bottom_left, bottom_right = list(
        _THICK if side.role is SideRole.SERVES else _THIN
    )
    title = _cut(short(name), width - 4)
    rest = across * (width - 4 - cell_len(title))
    yield [(f"{top_left} ", tone), (title, "heading"), (f" {rest}{top_right}", tone)]
    if side.role:
        texts = [(str(words), tone), (side.holds, Tone.PLAIN)]
    else:
        texts = [(line, Tone.PLAIN) for line in wrap(side.holds, width - 4)[: height - 2]]
    for text, role in [*texts, *[("", tone)] * (height - 2 - len(texts))]:
        yield [(f"{down} ", tone), (pad(text, width - 3), role), (down, tone)]
    yield [(f"{bottom_left}{across * (width - 2)}{bottom_right}", tone)]


def _arrows(upper: Edge, lower: Edge | None, width: int, lower_ends: str) -> Sequence[Line]:
    """Each arrow carries its figures, and its state is written beside it."""
    blank: Line = [(" " * width, Tone.PLAIN)]
    return [
        _state(upper, width),
        _arrow(upper, width, "─▶"),
        _arrow(lower, width, lower_ends) if lower else blank,
        _state(lower, width) if lower else blank,
    ]


def _arrow(edge: Edge, width: int, ends: str) -> Line:
    words = f" {_cut(edge.label or edge.state, width - 4)} "
    spare, ink = width - 2 - cell_len(words), "chart" if edge.tone is Tone.PLAIN else edge.tone
    before, after = "─" * (spare // 2), "─" * (spare - spare // 2)
    return [(ends[0] + before, ink), (words, edge.tone), (after + ends[1], ink)]


def _state(edge: Edge, width: int) -> Line:
    """An arrow with no figures carries its state itself."""
    return [(_cut(edge.state if edge.label else "", width).center(width), edge.tone)]


def _cut(text: str, width: int) -> str:
    text = printable(text)
    return pad(text, width) if cell_len(text) > width else text
