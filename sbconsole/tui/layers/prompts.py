"""The lines typed at the foot of the screen: a command, a filter, a file's name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sbconsole.model.errors import ConsoleError
from sbconsole.tui.drawing.lines import Line, clip, indented, paragraph, rule
from sbconsole.tui.drawing.sheet import Sheet
from sbconsole.tui.jobs import explain
from sbconsole.tui.layers.completion import Completion
from sbconsole.tui.layers.field import Field
from sbconsole.tui.layers.history import LineHistory
from sbconsole.tui.layers.layer import Box, Hint, Layer
from sbconsole.tui.layers.menu import menu_lines

_TALLEST = 4  # lines of typed text


class Prompt(Layer):
    """If what is typed is refused, it stays, with the reason above it."""

    def __init__(self, label: str, field: Field, accept: Callable[[str], None]) -> None:
        super().__init__()
        self.field = field
        self._label = label
        self._accept = accept
        self._error = ""

    def press(self, key: str) -> None:
        self._error = ""
        if key in ("escape", "ctrl+c"):
            self.close()
        elif key == "enter":
            self._submit(self.field.text.strip())
        else:
            self.field.press(key)

    def paste(self, text: str) -> None:
        self.field.paste(text)

    def hints(self) -> list[Hint]:
        return [("enter", "accept"), ("escape", "cancel")]

    def prompt(self, width: int) -> list[Line]:
        lines = self.field.lines(self._label, width - 2, self._ghost())
        cursor = next(y for y, line in enumerate(lines) if any(s.role == "highlight" for s in line))
        return indented(lines[max(0, cursor + 1 - _TALLEST) :][:_TALLEST])

    def box(self, width: int, height: int) -> Box | None:
        lines = self._above(width, height - 1)[: height - 1]
        if not lines:
            return None
        return Box(0, height - len(lines) - 1, [rule("", width), *(clip(s, width) for s in lines)])

    def _above(self, width: int, height: int) -> list[Line]:
        return indented(paragraph(self._error, width - 2, "critical")) if self._error else []

    def _ghost(self) -> str:
        return ""

    def _submit(self, text: str) -> None:
        try:
            if text:
                self._accept(text)
            self.close()
        except ConsoleError as error:
            self._error = explain(error)


class FilterPrompt(Prompt):
    """The rows follow each key."""

    def __init__(self, sheet: Callable[[], Sheet]) -> None:
        super().__init__("/", Field(sheet().filter), lambda _: None)
        self._sheet = sheet

    def press(self, key: str) -> None:
        if key in ("up", "down"):
            self._sheet().move(key)
            return
        super().press(key)
        self._apply("" if key in ("escape", "ctrl+c") else self.field.text)

    def paste(self, text: str) -> None:
        super().paste(text)
        self._apply(self.field.text)

    def hints(self) -> list[Hint]:
        return [("enter", "keep"), ("escape", "clear"), ("!word", "rows without it")]

    def _apply(self, text: str) -> None:
        if text.strip() != self._sheet().filter:
            self._sheet().filter_by(text.strip())


class CommandBar(Prompt):
    def __init__(
        self,
        field: Field,
        run: Callable[[str], None],
        complete: Callable[[str], Completion],
        history: LineHistory,
        wanted_flags: Sequence[str] = (),
    ) -> None:
        super().__init__(": ", field, run)
        self._complete = complete
        self._history = history
        self._wanted_flags = wanted_flags
        self._recalling: list[str] = []
        self._recalled = 0
        self._chosen: int | None = None
        self._completion = self._fresh_completion()

    def press(self, key: str) -> None:
        if key in ("tab", "shift+tab"):
            self._error = ""
            self._cycle(1 if key == "tab" else -1)
            return
        if key in ("up", "down"):
            self._error = ""
            self._recall(-1 if key == "up" else 1)
        else:
            self._recalling = []
            if key == "right" and (ghost := self._ghost()):
                self.field.paste(ghost)
            elif key == "backspace" and not self.field.text:
                self.close()
            else:
                super().press(key)
        self._chosen, self._completion = None, self._fresh_completion()

    def paste(self, text: str) -> None:
        super().paste(text)
        self._chosen, self._completion = None, self._fresh_completion()

    def hints(self) -> list[Hint]:
        return [("enter", "run"), ("tab", "complete"), ("up", "history"), ("escape", "cancel")]

    def _submit(self, text: str) -> None:
        super()._submit(text)
        if text and not self._error:
            self._history.add(text)

    def _fresh_completion(self) -> Completion:
        """The flags that a refusal named come first."""
        found = self._complete(self.field.text[: self.field.at])
        offers = sorted(found.offers, key=lambda offer: offer.word not in self._wanted_flags)
        return found._replace(offers=offers)

    def _cycle(self, step: int) -> None:
        start, offers, _ = self._completion
        if len(offers) == 1:
            self.field.replace(start, self.field.at, f"{offers[0].word} ")
            self._completion = self._fresh_completion()
        elif offers:
            chosen = min(step, 0) if self._chosen is None else self._chosen + step
            self._chosen = chosen % len(offers)
            self.field.replace(start, self.field.at, offers[self._chosen].word)

    def _recall(self, step: int) -> None:
        """Among the earlier lines that start with what was typed."""
        if not self._recalling:
            typed = self.field.text
            earlier = [s for s in self._history.lines if s.startswith(typed) and s != typed]
            self._recalling, self._recalled = [*earlier, typed], len(earlier)
        self._recalled = max(0, min(self._recalled + step, len(self._recalling) - 1))
        self.field = Field(self._recalling[self._recalled])

    def _ghost(self) -> str:
        start, offers, _ = self._completion
        typed = self.field.text[start:]
        if self._chosen is not None or self.field.at < len(self.field.text):
            return ""
        fits = typed and offers and offers[0].word.startswith(typed)
        return offers[0].word.removeprefix(typed) if fits else ""

    def _above(self, width: int, height: int) -> list[Line]:
        if self._error:
            return super()._above(width, height)
        _, offers, meaning = self._completion
        lines = indented(paragraph(meaning, width - 2, "accent")) if meaning else []
        return [*lines, *menu_lines(offers, self._chosen, width, max(3, min(height // 3, 12)))]
