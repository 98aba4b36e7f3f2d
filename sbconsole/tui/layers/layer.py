"""What the desk asks of anything that takes the keyboard."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sbconsole.tui.drawing.lines import Line

Hint = tuple[str, str]
"""A key, and what it does."""


class Box(NamedTuple):
    """Lines that float over the view, from this corner of it."""

    x: int
    y: int
    lines: Sequence[Line]


class Layer:
    dims_view = False

    def __init__(self) -> None:
        self.is_open = True
        self.on_close: Callable[[], object] = lambda: None

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.on_close()

    def press(self, key: str) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> None:
        """Pasted text is never taken for keys."""

    def hints(self) -> list[Hint]:
        raise NotImplementedError

    def prompt(self, width: int) -> list[Line]:
        """Shown in the breadcrumbs' place."""
        return []

    def box(self, width: int, height: int) -> Box | None:
        return None
