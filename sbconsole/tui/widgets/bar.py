"""The line that is typed at the foot of the screen: a command, a filter or a file's name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Size
from textual.reactive import Reactive
from textual.widget import Widget
from textual.widgets import Input, Static

from sbconsole.model.errors import ConsoleError
from sbconsole.model.text import printable
from sbconsole.tui.completion import Completion
from sbconsole.tui.history import LineHistory
from sbconsole.tui.jobs import explain
from sbconsole.tui.text import safe, safe_lines
from sbconsole.tui.widgets.frame import Hint

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

LONGEST = 8_000
_WIDEST_OFFER = 48


class LineInput(Input):
    """An input that takes a pasted command whole, as one line, or not at all."""

    # Its width is fixed, so a key need not lay the whole screen out again.
    virtual_size = Reactive(Size(0, 0), layout=False)

    def __init__(self) -> None:
        super().__init__(compact=True, select_on_focus=False, max_length=LONGEST)
        self.cursor_blink = False
        self.follow: Callable[[str], None] = lambda _: None
        """Told of each change at once, so that its effect is painted with the key itself."""

    def watch_value(self, value: str) -> None:
        self.follow(value)

    def on_resize(self) -> None:
        """A line that was put in while the bar was hidden has not been scrolled to its cursor."""
        self.mutate_reactive(Input.selection)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default().stop()
        joined = re.sub(r"(\\?[\r\n]+[ \t]*|\t)", " ", event.text.strip("\r\n"))
        self.replace(printable(joined), *self.selection)

    def put(self, text: str, at: int | None = None) -> None:
        self.value = printable(text)
        self.cursor_position = len(self.value) if at is None else at

    def suggest(self, text: str) -> None:
        """Textual's suggesters answer later, from a worker, and a typed-ahead key cannot wait."""
        self._suggestion = text


class Prompt:
    """What the bar is asking for. If `accept` refuses the text, it stays, under the reason."""

    hints: Sequence[Hint] = (("enter", "accept"), ("escape", "cancel"))

    def __init__(self, label: str, accept: Callable[[str], None]) -> None:
        self.label = label
        self.accept = accept

    def follow(self, text: str) -> None:
        """The text has changed, and the cursor is still to move."""

    def edited(self, line: LineInput) -> None:
        """The text has changed, or the cursor has moved."""

    def cancelled(self) -> None:
        """The bar has closed with nothing accepted."""

    def step(self, line: LineInput, direction: int) -> None:
        """Up or Down."""

    def cycle(self, line: LineInput, direction: int) -> None:
        """Tab or Shift-Tab."""

    def menu(self, height: int) -> list[Content]:
        return []


class FilterPrompt(Prompt):
    """The rows follow each key."""

    hints = (
        ("enter", "keep"),
        ("escape", "clear"),
        ("!word", "rows without it"),
        ("dead>0", "by a count"),
    )

    def __init__(self, apply: Callable[[str], None], move: Callable[[str], None]) -> None:
        super().__init__("/", lambda _: None)
        self._apply, self._move = apply, move

    def follow(self, text: str) -> None:
        self._apply(text.strip())

    def cancelled(self) -> None:
        self._apply("")

    def step(self, line: LineInput, direction: int) -> None:
        self._move("up" if direction < 0 else "down")


class CommandPrompt(Prompt):
    """A command line, with completion and history. The `wanted_flags` are offered first."""

    hints = (("enter", "run"), ("tab", "complete"), ("up", "history"), ("escape", "cancel"))

    def __init__(
        self,
        run: Callable[[str], None],
        complete: Callable[[str], Completion],
        history: LineHistory,
        wanted_flags: Sequence[str] = (),
    ) -> None:
        def accept(line: str) -> None:
            run(line)
            history.add(line)

        super().__init__(": ", accept)
        self._complete, self._history, self._wanted_flags = complete, history, wanted_flags
        self._completion = Completion(0, [])
        self._chosen: int | None = None
        self._recalling: list[str] = []
        self._recalled = 0

    def edited(self, line: LineInput) -> None:
        self._recalling = []
        self._offer(line)

    def cycle(self, line: LineInput, direction: int) -> None:
        start, offers, _ = self._completion
        if len(offers) == 1:
            line.replace(f"{offers[0].word} ", start, line.cursor_position)
            self.edited(line)
        elif offers:
            chosen = min(direction, 0) if self._chosen is None else self._chosen + direction
            self._chosen = chosen % len(offers)
            line.replace(offers[self._chosen].word, start, line.cursor_position)

    def step(self, line: LineInput, direction: int) -> None:
        """Goes through the earlier lines that start with what was typed."""
        if not self._recalling:
            typed = line.value
            earlier = [s for s in self._history.lines if s.startswith(typed) and s != typed]
            self._recalling, self._recalled = [*earlier, typed], len(earlier)
        self._recalled = max(0, min(self._recalled + direction, len(self._recalling) - 1))
        line.put(self._recalling[self._recalled])
        self._offer(line)

    def menu(self, height: int) -> list[Content]:
        _, offers, meaning = self._completion
        first = (self._chosen or 0) // height * height
        page = offers[first : first + height]
        width = min(max((len(offer.word) for offer in page), default=0), _WIDEST_OFFER)
        lines = [safe(meaning, "accent")] if meaning else []
        for number, offer in enumerate(page, first):
            word = f"{offer.word:<{width}}"
            name = safe(f"▸{word} ", "highlight") if number == self._chosen else safe(f" {word} ")
            lines.append(name + safe(f" {offer.meaning}", "muted"))
        if more := len(offers) - first - len(page):
            lines.append(safe(f" and {more} more", "muted"))
        return lines

    def _offer(self, line: LineInput) -> None:
        found = self._complete(line.value[: line.cursor_position])
        offers = sorted(found.offers, key=lambda offer: offer.word not in self._wanted_flags)
        self._chosen, self._completion = None, found._replace(offers=offers)
        typed = line.value[found.start :]
        fits = typed and line.cursor_at_end and offers and offers[0].word.startswith(typed)
        line.suggest(line.value[: found.start] + offers[0].word if fits else "")


class PromptBar(Vertical):
    """Takes the breadcrumbs' place while a line is typed, with its menu floating above."""

    app: ConsoleApp
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "cancel", priority=True),
        Binding("enter", "accept", priority=True),
        Binding("tab", "cycle(1)", priority=True),
        Binding("shift+tab", "cycle(-1)", priority=True),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.prompt: Prompt | None = None
        self.line = LineInput()
        self._label = Static(id="prompt-label")
        self._menu = Static(id="prompt-menu")
        self._menu_height: int | None = None
        self._seen = ("", 0)
        self._opened_from: Widget | None = None

    def compose(self) -> ComposeResult:
        yield self._menu
        yield Horizontal(self._label, self.line)

    def on_mount(self) -> None:
        def moved() -> None:
            """Later, since a prompt moves the cursor in the middle of its own edits."""
            self.call_later(self._edited)

        self.watch(self.line, "selection", moved, init=False)

    def open(self, prompt: Prompt, text: str = "", at: int | None = None) -> None:
        self.prompt, self.visible = prompt, True
        self._label.update(safe(prompt.label, "accent"))
        if (focused := self.screen.focused) and focused is not self.line:
            self._opened_from = focused.add_class("-prompting")
        self.screen.set_focus(self.line, scroll_visible=False)
        self.line.follow = prompt.follow
        self.line.put(text, at)
        prompt.edited(self.line)
        self._show_menu()

    def admit_click(self, event: events.MouseEvent) -> bool:
        """A click on the view would take the focus from the open bar, and the keys with it.
        So it ends a filter, as Enter does, and is ignored while any other line is typed."""
        if not self.prompt or event.y >= self.line.region.y:
            return True
        if isinstance(self.prompt, FilterPrompt):
            self.action_accept()
        return not self.prompt

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._edited()

    def action_cancel(self) -> None:
        if prompt := self.prompt:
            self._close()
            prompt.cancelled()
            self.app.main.draw_frame()

    def action_accept(self) -> None:
        if not (prompt := self.prompt):
            return
        text, at = self.line.value, self.line.cursor_position
        self._close()  # What it runs may open the bar again, or a dialog.
        try:
            if text.strip():
                prompt.accept(text.strip())
        except Exception as error:
            self.open(prompt, text, at)
            if not isinstance(error, ConsoleError):
                self.app.report_bug(error)
            self._show_menu(safe_lines(explain(error), "critical"))
        self.app.main.draw_frame()

    def action_cycle(self, direction: int) -> None:
        if self.prompt:
            self.prompt.cycle(self.line, direction)
            self._show_menu()

    def action_step(self, direction: int) -> None:
        if self.prompt:
            self.prompt.step(self.line, direction)
            self._show_menu()

    def _edited(self) -> None:
        """The prompt's own edits have been seen already, and so do not start it afresh."""
        if self.prompt and self._seen != (self.line.value, self.line.cursor_position):
            self.prompt.edited(self.line)
            self._show_menu()
            self.app.main.draw_frame()

    def _show_menu(self, error: Content | None = None) -> None:
        self._seen = (self.line.value, self.line.cursor_position)
        lines = self.prompt.menu(max(3, min(self.app.size.height // 4, 12))) if self.prompt else []
        width = self.app.size.width - 4
        lines = [line.truncate(width, ellipsis=True) for line in lines]
        if len(self.line.value) > width - 2:  # The input shows only its end.
            lines += safe(self.line.value, "heading").fold(width)
        self._menu.display = bool(error or lines)
        height, self._menu_height = self._menu_height, None if error else len(lines)
        text = error or Content("\n").join(lines)
        self._menu.update(text, layout=bool(error) or height != self._menu_height)

    def _close(self) -> None:
        self.prompt = None
        self.app.view.take_focus()
        self.visible = False
        if self._opened_from:
            self._opened_from.remove_class("-prompting")
