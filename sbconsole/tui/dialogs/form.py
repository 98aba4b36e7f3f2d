"""A form made from any command's declaration. It builds the command line, and then runs that."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from sbconsole.commands.parser import parse_line
from sbconsole.commands.registry import Command, Parameter, Risk, Type
from sbconsole.model.errors import BadInput
from sbconsole.model.text import command_line
from sbconsole.tui.completion import Offer, matching
from sbconsole.tui.dialogs.plan import as_typed
from sbconsole.tui.text import safe, safe_cell
from sbconsole.tui.widgets.frame import KeyBar
from sbconsole.tui.widgets.toggles import TickBox

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_LEFT_OUT = ("--watch", "--sample", "--detach", "--yes")
_MOST_OFFERS = 4


class _Field(HorizontalGroup):
    def __init__(self, parameter: Parameter, label: str, value: str, *, selects: bool) -> None:
        super().__init__()
        self.parameter, self.label = parameter, label
        self.control: Input | TickBox
        if parameter.type is Type.FLAG:
            self.control = TickBox(value=bool(value))
        else:
            usual = "" if parameter.default is None else str(parameter.default)
            hint = usual or ", ".join(parameter.choices) or "required" * parameter.is_required
            self.control = Input(value, hint, compact=True, select_on_focus=selects)

    def compose(self) -> ComposeResult:
        yield Static(safe(self.label), classes="flag")
        yield self.control
        yield Static(safe(self.parameter.help, "muted"), classes="meaning")

    @property
    def value(self) -> str:
        control = self.control
        return str(control.value).lower() if isinstance(control, TickBox) else control.value.strip()

    @property
    def words(self) -> list[str]:
        parameter, control = self.parameter, self.control
        if isinstance(control, TickBox):
            return [parameter.name] * control.value
        text = control.value.strip()
        values = _split(text) if parameter.many else [text] * bool(text)
        name = [parameter.name] * parameter.is_option
        return [word for value in values for word in (*name, value)]


class CommandForm(ModalScreen[None]):
    """It opens on the first required field that is empty, or else on the one named by `focus`."""

    app: ConsoleApp
    AUTO_FOCUS = ""
    BINDINGS = [  # noqa: RUF012
        Binding("escape,ctrl+c", "dismiss", priority=True),
        Binding("enter", "submit", priority=True),
        Binding("tab", "complete", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]

    selects_on_focus = True
    """Whether typing replaces what a field was filled in with, or goes on from its end."""

    def __init__(self, command: Command, values: Mapping[str, str], focus: str = "") -> None:
        """`values` fill fields in, by the parameter's name. Any text ticks a flag."""
        super().__init__()
        self._command, self._first = command, focus
        self._fields = [
            _Field(p, self.label(p), values.get(p.name, ""), selects=self.selects_on_focus)
            for p in command.all_parameters
            if not p.hidden and p.name not in _LEFT_OUT
        ]
        self._line, self._help = Static(id="line"), Static(id="help")
        self._keys = KeyBar()

    @property
    def line(self) -> str:
        words = (word for field in self._fields for word in field.words)
        return command_line(*self._command.name.split(), *words)

    @property
    def values(self) -> dict[str, str]:
        """By the parameter's name. A flag's is `true` or `false`."""
        return {field.parameter.name: field.value for field in self._fields}

    def label(self, parameter: Parameter) -> str:
        return parameter.name if parameter.is_option else parameter.name.upper()

    def known_values(self, parameter: Parameter) -> Iterable[Offer]:
        return [Offer(word) for word in parameter.choices] or self.app.offers(parameter.type)

    def check(self) -> None:
        """Raises `BadInput` while the form is still open, so that nothing typed is lost."""
        parse_line(self.line)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = safe(f"{self._command.name}: {self._command.summary}")
            yield self._line
            yield VerticalScroll(*self._fields, can_focus=False)
            yield self._help
        yield self._keys

    def on_mount(self) -> None:
        named = [field for field in self._fields if field.parameter.name == self._first]
        if first := self._missing() or next(iter(named or self._fields), None):
            self.set_focus(first.control)
        self.watch(self, "focused", self._redraw)

    def action_complete(self) -> None:
        field, offers = self._current, self._offers()
        if field and isinstance(field.control, Input) and offers:
            field.control.value = offers[0].word
            field.control.action_end()
        else:
            self.focus_next()

    def action_submit(self) -> None:
        if missing := self._missing():
            if missing.control is self.focused:
                self._complain(f"Give {missing.label}: {missing.parameter.help}")
            self.set_focus(missing.control)
            return
        try:
            self.check()
        except BadInput as error:
            self._complain(str(error).partition("\n")[0])
            return
        self.dismiss()
        with self.app.surviving():
            self.app.run_line(self.line)

    @property
    def _current(self) -> _Field | None:
        return next((field for field in self._fields if field.control is self.focused), None)

    def _missing(self) -> _Field | None:
        return next((f for f in self._fields if f.parameter.is_required and not f.words), None)

    def _offers(self) -> list[Offer]:
        """None for a value that is whole already, or for an optional field that is left empty."""
        field = self._current
        if field is None or isinstance(field.control, TickBox):
            return []
        parameter, typed = field.parameter, field.control.value.strip().casefold()
        if not (typed or parameter.is_required):
            return []
        offers = matching(self.known_values(parameter), typed)
        return [] if any(offer.word == typed for offer in offers) else offers[:_MOST_OFFERS]

    @on(Input.Changed)
    @on(TickBox.Changed)
    def _redraw(self) -> None:
        field, offers = self._current, self._offers()
        for each in self._fields:
            each.set_class(each is field, "-current")
            each.set_class(each is not field and not each.words, "-blank")
        self._line.update(safe_cell(as_typed(self.line)))
        about = [safe(field.parameter.help)] if field else []
        self._help.update(Content("\n").join([*about, *_menu(offers)]))
        keys = [("enter", "plan" if self._command.risk is Risk.CHANGE else "run")]
        keys += [("space", "tick")] * isinstance(self.focused, TickBox)
        keys += [("tab", "complete" if offers else "next"), ("up/down", "move")]
        self._keys.show([*keys, ("escape", "cancel")])

    def _complain(self, text: str) -> None:
        self._help.update(safe(text, "critical"))


def _menu(offers: list[Offer]) -> Iterator[Content]:
    for index, (word, meaning) in enumerate(offers):
        name = safe(f"  {word}") if index else safe(f"▸ {word}", "accent")
        yield name + safe(f"  {meaning}", "muted")


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # A quote is still open.
        return text.split()
