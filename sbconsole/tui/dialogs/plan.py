"""The plan of a change: what it would do, the choices that its guards ask for, and the question."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, Vertical, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from sbconsole.commands.parser import Invocation
from sbconsole.commands.program import PROGRAM
from sbconsole.model.errors import WayOut
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.report.blocks import Lines, Tone, Toned
from sbconsole.model.report.plans import Plan, Progress
from sbconsole.model.text import count_of, printable_lines, without_secrets
from sbconsole.tui.dialogs.choices import Choice, line_with
from sbconsole.tui.text import safe, safe_cell
from sbconsole.tui.widgets.blocks import BlockText
from sbconsole.tui.widgets.frame import KeyBar
from sbconsole.tui.widgets.toggles import OptionRow, TickBox

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_CANARY = "--canary"
_FRAME_HEIGHT = 4  # the header, the borders and the keys


class PlanDialog(ModalScreen[None]):
    """It opens before the plan is made, so that no plan ever appears under the operator's typing.

    Only a plan that is on screen, with no refusal and made for the line as it now stands, can be
    confirmed. Each new plan puts the focus on Cancel, or on an empty box for the name.
    """

    app: ConsoleApp
    AUTO_FOCUS = ""
    BINDINGS = [  # noqa: RUF012
        Binding("escape,ctrl+c", "cancel", priority=True),
        Binding("up", "scroll('up')", priority=True),
        Binding("down", "scroll('down')", priority=True),
        Binding("pageup", "scroll('page_up')", priority=True),
        Binding("pagedown", "scroll('page_down')", priority=True),
        Binding("left,right", "other_button"),
        Binding("e", "edit"),
    ]

    def __init__(self, invocation: Invocation, *, offers_choices: bool = True) -> None:
        super().__init__()
        self.line = invocation.line
        self.is_dry_run = bool(invocation.arguments.get("dry_run"))
        self.moved_on = asyncio.Event()
        """Set when the operator cancels or changes a choice, so that the plan is not wanted."""
        self.on_moved_on: Callable[[], None] = lambda: None
        self.is_closed = False
        self._is_confirmed = False
        self._answered = asyncio.Event()
        self._offers_choices = offers_choices
        self._invocation = invocation
        self._choices: dict[str, Choice] = {}
        self._plan: Plan | None = None
        self._name_to_type: str | None = None
        self._box = Vertical(classes="dialog")
        self._heading = Static(id="heading")
        self._text = BlockText([])
        self._scroll = VerticalScroll(self._text, can_focus=False)
        self._decision = VerticalGroup(id="decision")
        self._cautions = Static(id="cautions")
        self._choice_rows = VerticalGroup(id="choices")
        self._prompt = Static(id="prompt")
        self._typed = Input(id="name", compact=True)
        self._cancel = Button("Cancel", compact=True)
        self._go = Button("Go ahead", id="go", compact=True)
        self._keys = KeyBar()

    def compose(self) -> ComposeResult:
        with self._box:
            yield self._heading
            yield self._scroll
            with self._decision:
                yield self._cautions
                yield self._choice_rows
                yield self._prompt
                yield HorizontalGroup(self._typed, self._cancel, self._go, classes="buttons")
        yield self._keys

    def on_mount(self) -> None:
        self._show_planning()
        self.watch(self, "focused", self._show_keys)
        self.watch(self._scroll, "scroll_y", self._show_rest)
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self._show_rest())
        for part in (self._heading, self._text, self._decision):
            self.watch(part, "virtual_size", self._fit_soon)

    def on_resize(self) -> None:
        self._fit_soon()

    @property
    def has_choices(self) -> bool:
        return bool(self._choices)

    def show_news(self, progress: Progress | None) -> None:
        if progress and self._plan is None:
            self._prompt.update(safe(progress.text, "muted"))

    async def ask(self, plan: Plan, name_to_type: str | None) -> bool:
        """Whether the operator confirms this very plan."""
        answered = self._answered = asyncio.Event()
        await self.show_plan(plan, name_to_type)
        await answered.wait()
        return self._is_confirmed and answered is self._answered

    def show_problem(self, text: str) -> None:
        """A choice has led to no plan. The choices stay, so that it can be changed."""
        self._box.border_title = safe("No plan")
        self._prompt.update(_stacked(toned_lines([text], Tone.CRITICAL).lines))

    async def show_plan(self, plan: Plan, name_to_type: str | None = None) -> None:
        line = self.line
        asked = await self._offer_choices(plan)
        if line != self.line or self.is_closed:
            return
        self._plan, self._name_to_type = plan, name_to_type
        warnings = toned_lines([f"Warning: {text}" for text in plan.warnings], Tone.WARNING)
        self._text.show([warnings, *plan.blocks] if plan.warnings else plan.blocks)
        self._show_heading(plan.title)
        cautions = [*_gravest(plan)]
        for refusal in plan.refusals:
            can_choose = any(way.flag in self._choices for way in refusal.ways_out)
            text = refusal.cause if can_choose else f"Refused: {refusal.reason}"
            cautions += toned_lines([text], Tone.CRITICAL).lines
        self._cautions.update(_stacked(cautions))
        self._cautions.display = bool(cautions)
        title = "Plan: a guard needs your choice" if asked else "Refused: nothing has changed"
        self._box.border_title = safe(title if plan.refusals else "Plan")
        self._box.set_class(bool(name_to_type or plan.refusals), "-grave")
        self._typed.display = self._prompt.display = bool(name_to_type)
        self._show_prompt()
        self._go.disabled = not self._may_confirm
        if asked:
            self.set_focus(asked[0].control)
        else:
            self.set_focus(self._typed if name_to_type else self._cancel)
        self._show_keys()

    def close(self) -> None:
        """If another dialog is in front, this one goes when that has gone."""
        if not self.is_closed:
            self.is_closed = True
            self.on_screen_resume()

    def on_screen_resume(self) -> None:
        if self.is_closed and self.app.screen_stack[-1:] == [self]:
            self.dismiss()

    async def _offer_choices(self, plan: Plan) -> list[Choice]:
        """Returns those that a refusal waits for. A choice that was made stays, to be changed."""
        command, given = self._invocation.command, self._invocation.arguments
        if command is None or not self._offers_choices:
            return []
        options = {p.name: p for p in command.all_parameters}
        ways = [way for each in plan.refusals for way in each.ways_out if way.flag in options]
        offers = [(way, "") for way in ways if given[options[way.flag].key] is not True]
        if _CANARY in options and (size := plan.data.get("suggested_canary")):
            offers.append((WayOut(_CANARY), str(size)))
        for flag, choice in list(self._choices.items()):
            if not choice.words and all(way.flag != flag for way, _ in offers):
                await self._choices.pop(flag).remove()
        for way, value in offers:
            if way.flag not in self._choices:
                option = options[way.flag]
                choice = Choice(way, option.help, given=str(given[option.key] or ""), value=value)
                self._choices[way.flag] = choice
                await self._choice_rows.mount(choice)
        asked = [self._choices[way.flag] for way in ways if way.flag in self._choices]
        return sorted(asked, key=lambda choice: bool(choice.words))

    def _show_planning(self) -> None:
        self._plan = self._name_to_type = None
        self._box.border_title = safe("Planning")
        self._show_heading("Reading what it would change…")
        self._typed.value = ""
        self._typed.display = self._cautions.display = False
        self._go.disabled = self._prompt.display = True
        self._prompt.update("")
        self._show_keys()

    def _show_heading(self, title: str) -> None:
        self._heading.update(_stacked([Toned(title, Tone.HEADING), as_typed(self.line)]))

    def _show_prompt(self, complaint: str = "") -> None:
        asked = f"This is PRODUCTION. To go ahead, type {self._name_to_type}{complaint}"
        self._prompt.update(safe(asked if self._name_to_type else "", "critical"))

    def _fit_soon(self) -> None:
        self.call_after_refresh(self._fit)

    def _fit(self) -> None:
        """The plan's text takes the room that is left, so that the decision is always in view."""
        fixed = self._heading.outer_size.height + self._decision.outer_size.height
        self._scroll.styles.max_height = max(1, self.size.height - fixed - _FRAME_HEIGHT)

    def _show_rest(self) -> None:
        below = self._scroll.max_scroll_y - round(self._scroll.scroll_y)
        self._box.border_subtitle = f"↓ {count_of(below, 'more line')}" if below > 0 else ""

    def _show_keys(self) -> None:
        focused, keys = self.focused, []
        if isinstance(focused, OptionRow):
            keys = [("left/right", "move"), ("space", "choose")]
        elif isinstance(focused, TickBox):
            keys = [("space", "untick" if focused.value else "tick")]
        elif focused is self._typed:
            keys = [("enter" if self._may_confirm else "the name, then enter", "go ahead")]
        elif isinstance(focused, Input):
            keys = [("enter", "use it")]
        elif focused:
            keys = [("enter", "go ahead" if focused is self._go else "cancel")]
        if self._plan and self._plan.refusals:
            keys += [("tab", "next")] * bool(self._choices) + [("e", "edit the line")]
        elif self._plan and self._choices and focused in (self._typed, self._cancel):
            keys += [("tab", "go ahead")] * (focused is self._cancel and self._may_confirm)
            keys.append(("shift+tab", "canary" if self._is_canary_last else "choices"))
        elif self._plan:
            keys.append(("tab", "next"))
        self._keys.show([*keys, ("escape", "cancel"), *[("up/down", "scroll")] * bool(self._plan)])

    @property
    def _is_canary_last(self) -> bool:
        return self.focused is self._typed and list(self._choices)[-1] == _CANARY

    @property
    def _may_confirm(self) -> bool:
        if self._plan is None or self._plan.refusals:
            return False
        name = self._name_to_type
        return not name or self._typed.value.strip().casefold() == name.casefold()

    @on(Choice.Made)
    def _plan_again(self) -> None:
        self.line = line_with(self._invocation.line, self._choices)
        self._show_planning()
        self._move_on()

    def _move_on(self) -> None:
        self._answered.set()
        self.moved_on.set()
        self.on_moved_on()

    @on(Input.Changed, "#name")
    def _follow_typing(self) -> None:
        if self._name_to_type:
            self._go.disabled = not self._may_confirm
            self._show_prompt()
            self._show_keys()

    @on(Input.Submitted, "#name")
    def _submit_name(self) -> None:
        if self._may_confirm or not self._typed.value:
            self._answer(self._may_confirm)
        else:
            self._show_prompt(". That does not match.")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self._answer(event.button is self._go and self._may_confirm)

    def action_cancel(self) -> None:
        self._answer(False)

    def action_edit(self) -> None:
        if self._plan and self._plan.refusals:
            self._answer(False)
            flags = [way.flag for refusal in self._plan.refusals for way in refusal.ways_out]
            self.app.open_bar(f"{self.line} ", wanted_flags=flags)

    def action_other_button(self) -> None:
        if isinstance(self.focused, Button) and self._may_confirm:
            self.set_focus(self._cancel if self.focused is self._go else self._go)

    def action_scroll(self, direction: str) -> None:
        getattr(self._scroll, f"scroll_{direction}")(animate=False)

    def _answer(self, is_confirmed: bool) -> None:
        if self.is_closed:
            return
        self._is_confirmed = is_confirmed
        self.close()
        self._answered.set()
        if not is_confirmed:
            self._move_on()


def as_typed(line: str) -> Toned:
    return Toned(f"$ {PROGRAM} {without_secrets(line)}", Tone.MUTED)


def toned_lines(texts: Sequence[str], tone: Tone) -> Lines:
    lines = (line for text in texts for line in printable_lines(without_secrets(text)))
    return Lines([Toned(line, tone) for line in lines])


def _stacked(lines: Sequence[Toned | str]) -> Content:
    return Content("\n").join(map(safe_cell, lines))


def _gravest(plan: Plan) -> Iterator[Toned | str]:
    """What must be seen before confirming, however long the plan is."""
    steps, findings = plan.data.get("steps", ()), plan.data.get("findings", ())
    if final := [step["name"] for step in steps if step["irreversible"] and not step["done"]]:
        count = count_of(len(final), "step")
        yield Toned(f"{count} CANNOT BE UNDONE: {', '.join(final)}", Tone.CRITICAL)
    if costs := [_cost(*cost) for cost in plan.data.get("cost", {}).items() if cost[1] != 0]:
        yield Toned(f"Messages at risk: {', '.join(costs)}", Tone.WARNING)
    critical = (f for f in findings if isinstance(f, Finding) and f.severity is Severity.CRITICAL)
    # An unpaired alias is what a failback or a reprotect is about to mend.
    if grave := [finding for finding in critical if finding.rule != "alias-unpaired"]:
        label = f"CRIT (1 of {len(grave)})" if len(grave) > 1 else "CRIT"
        yield Toned(f"{label} {grave[0].address}: {grave[0].message}", Tone.CRITICAL)


def _cost(name: str, count: int | None) -> str:
    return f"some may be {name}" if count is None else f"{count:,} may be {name}"
