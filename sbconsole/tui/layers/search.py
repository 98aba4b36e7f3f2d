"""One box that finds anything: the row's actions, commands, themes and addresses."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from sbconsole.tui.drawing.lines import Span, filled, framed, rule
from sbconsole.tui.layers.field import Field
from sbconsole.tui.layers.layer import Box, Hint, Layer
from sbconsole.tui.layers.menu import menu_lines

_WIDEST = 110
_TALLEST = 20
_WORD = re.compile(r"[^\W\d_]+")
_NEAR = 0.75
_STEPS = {"up": -1, "ctrl+p": -1, "shift+tab": -1, "down": 1, "ctrl+n": 1, "tab": 1}


class Entry(NamedTuple):
    label: str
    meaning: str
    choose: Callable[[], None]


class Search(Layer):
    dims_view = True

    def __init__(self, entries: Sequence[Entry]) -> None:
        super().__init__()
        self._entries = [(f"{e.label} {e.meaning}".casefold(), e) for e in entries]
        self._field = Field()
        self._found = list(entries)
        self._chosen = 0

    def press(self, key: str) -> None:
        if key in ("escape", "ctrl+c"):
            self.close()
        elif key == "enter" and self._found:
            self.close()
            self._found[self._chosen].choose()
        elif key in _STEPS:
            self._chosen = (self._chosen + _STEPS[key]) % max(1, len(self._found))
        else:
            self._field.press(key)
            self._search()

    def paste(self, text: str) -> None:
        self._field.paste(text)
        self._search()

    def hints(self) -> list[Hint]:
        return [("enter", "choose"), ("up/down", "move"), ("escape", "cancel")]

    def box(self, width: int, height: int) -> Box:
        outer = min(width, _WIDEST)
        room, rows = outer - 4, max(1, min(height - 6, _TALLEST))
        first = self._chosen // rows * rows
        choices = [entry[:2] for entry in self._found[first : first + rows]]
        menu = menu_lines(choices, self._chosen - first, room, rows)
        lines = [
            self._field.lines("> ", room)[-1],
            rule("", room),
            *filled(menu or [[Span(" Nothing matches.", "muted")]], rows),
        ]
        return Box((width - outer) // 2, 1, framed("Search", lines, outer, "accent"))

    def _search(self) -> None:
        """Every word must be there. A match in the name comes before one in its meaning."""
        words, found = list(map(self._respelt, self._field.text.casefold().split())), self._entries
        for word in words:
            found = [pair for pair in found if word in pair[0]]
        self._found, self._chosen = [entry for _, entry in found], 0
        if words:
            self._found.sort(key=lambda entry: words[0] not in entry.label)

    def _respelt(self, word: str) -> str:
        """Where nothing holds a word, each part of it stands for the nearest that is known."""

        def nearest(part: re.Match[str]) -> str:
            if any(part[0] in known for known in self._vocabulary):
                return part[0]
            return "".join(get_close_matches(part[0], self._vocabulary, 1, _NEAR)) or part[0]

        return word if any(word in text for text, _ in self._entries) else _WORD.sub(nearest, word)

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {word for _, entry in self._entries for word in _WORD.findall(entry.label.lower())}
