"""Fitting a table's columns into a width."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rich.cells import cell_len, set_cell_size

from sbconsole.model.report.blocks import Column

GAP = 2
_COMFORTABLE = 34  # a flexible column gives up this much room before any column is dropped
_NARROWEST = 10
_HYPHENATED = re.compile(r" *[\w.-]+(-[\w.]+)", re.ASCII)


def fit(columns: Sequence[Column[Any]], wanted: Sequence[int], room: int) -> dict[int, int]:
    """The width of each column that is kept, by its index."""
    widths = dict(enumerate(wanted))

    def excess() -> int:
        return sum(widths.values()) + GAP * (len(widths) - 1) - room

    def shrink(floor: int) -> None:
        flexible = [index for index in widths if columns[index].flexible]
        while excess() > 0 and (wide := [index for index in flexible if widths[index] > floor]):
            widest = max(wide, key=widths.__getitem__)
            widths[widest] -= max(1, min(excess(), widths[widest] - floor) // len(wide))

    for index in reversed(range(len(columns))):
        slack = sum(max(0, widths[i] - _COMFORTABLE) for i in widths if columns[i].flexible)
        if columns[index].optional and excess() > slack:
            del widths[index]
    shrink(_NARROWEST)
    return widths


@lru_cache(maxsize=256)  # Most of a big table's cells are alike.
def pad(text: str, width: int, *, right: bool = False) -> str:
    """Exactly `width` cells wide, with an ellipsis if it was cut."""
    spare = width - cell_len(text)
    if spare < 0 and "/" in text and " " not in text and text.replace("…", "").isascii():
        return _cut_address(text, width)
    if spare < 0 and (name := _HYPHENATED.fullmatch(text)):  # as in ledger-east and ledger-west
        return _without_middle(text, width, min(len(name[1]), width * 2 // 3))
    if spare < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * spare + text if right else text + " " * spare


def _cut_address(address: str, width: int) -> str:
    """It keeps the ends of its namespace and of its path, which tell it from its neighbours."""
    namespace, _, path = address.partition("/")
    tail = min(len(address) - address.rindex("/"), width * 2 // 3)
    if len(namespace) + tail < width or width < _NARROWEST:
        return _without_middle(address, width, tail)
    room = min(len(namespace), max(width // 2, width - len(path) - 1))
    rest = width - room - 1
    head = _without_middle(namespace, room, room * 2 // 3)
    return f"{head}/{_without_middle(path, rest, min(tail - 1, rest * 2 // 3))}"


def _without_middle(text: str, width: int, tail: int) -> str:
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[len(text) - tail :]}"
