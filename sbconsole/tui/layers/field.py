"""One line of typed text, with a shell's editing keys.

Every key is handled in the order it came. Focusable widgets would lose what is typed ahead of
them, and over a slow link keys arrive in bursts.
"""

from __future__ import annotations

import re

from rich.cells import chop_cells

from sbconsole.model.text import printable
from sbconsole.tui.drawing.lines import Line, Span

LONGEST = 8_000


class Field:
    def __init__(self, text: str = "", at: int | None = None) -> None:
        self.text = text
        self.at = len(text) if at is None else at

    def replace(self, start: int, end: int, text: str) -> None:
        """A command that was cut short could select more than was meant, so it is all or none."""
        if len(self.text) - (end - start) + len(text) <= LONGEST:
            self.text = self.text[:start] + text + self.text[end:]
            self.at = start + len(text)

    def paste(self, text: str) -> None:
        """A command wrapped over lines in a runbook becomes one line."""
        joined = re.sub(r"(\\?[\r\n]+[ \t]*|\t)", " ", text.strip("\r\n"))
        self.replace(self.at, self.at, printable(joined))

    def press(self, key: str) -> None:
        at, end = self.at, len(self.text)
        match key:
            case "left" | "ctrl+b":
                self.at = max(0, at - 1)
            case "right" | "ctrl+f":
                self.at = min(end, at + 1)
            case "home" | "ctrl+a":
                self.at = 0
            case "end" | "ctrl+e":
                self.at = end
            case "ctrl+left":
                self.at = self._word_start()
            case "backspace":
                self.replace(max(0, at - 1), at, "")
            case "delete" | "ctrl+d":
                self.replace(at, min(end, at + 1), "")
            case "ctrl+w":
                self.replace(self._word_start(), at, "")
            case "ctrl+u":
                self.replace(0, at, "")
            case "ctrl+k":
                self.replace(at, end, "")
            case _ if key == "space" or len(key) == 1:
                self.replace(at, at, " " if key == "space" else key)

    def lines(self, label: str, width: int, ghost: str = "") -> list[Line]:
        """The label and the text, wrapped, with a cursor. A suggestion follows it, muted."""
        after = printable(self.text[self.at :]) or ghost or " "
        role = "plain" if self.at < len(self.text) else "muted"
        spans = [
            Span(label, "accent"),
            Span(printable(self.text[: self.at])),
            Span(after[0], "highlight"),
            Span(after[1:], role),
        ]
        lines: list[Line] = []
        for row in chop_cells("".join(span.text for span in spans), max(width, 2)):
            lines.append([])
            while row:
                span, taken = spans[0], row[: len(spans[0].text)]
                lines[-1].append(span._replace(text=taken))
                rest, row = span.text[len(taken) :], row[len(taken) :]
                spans[:1] = [span._replace(text=rest)] if rest else []
        return lines

    def _word_start(self) -> int:
        return len(re.sub(r"[^\s/]*[\s/]*$", "", self.text[: self.at], count=1))
