"""The Textual application: what the console holds, its keys, and the running of a command line."""

import asyncio
import locale
import os
import signal
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import click
from textual import events
from textual.actions import SkipAction
from textual.app import App, SuspendNotSupported
from textual.filter import LineFilter
from textual.notifications import SeverityLevel
from textual.widget import Widget

from sbconsole.commands.catalog import BUILT_IN
from sbconsole.commands.parser import Invocation, Options, parse_line
from sbconsole.commands.program import PROGRAM, HelpAsked
from sbconsole.commands.registry import Command, Risk, Type
from sbconsole.config import bundled
from sbconsole.config.console import BINDINGS, KEY_GROUPS
from sbconsole.config.loading import default_config
from sbconsole.config.settings import Settings
from sbconsole.model.errors import BadInput, ConsoleError, StoreUnusable, did_you_mean
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.report.blocks import Lines, Report, Tone
from sbconsole.model.text import command_line, printable_lines, without_secrets
from sbconsole.operations.context import Context, open_context
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.tui.backend import Backend
from sbconsole.tui.changes import Changes
from sbconsole.tui.completion import Offer, complete, fleet_offers
from sbconsole.tui.dialogs.reading import ReadingDialog
from sbconsole.tui.driver import HangUpSafeDriver
from sbconsole.tui.history import LineHistory
from sbconsole.tui.jobs import Job, Questions, Unattended, explain
from sbconsole.tui.pacing import Pacing
from sbconsole.tui.saving import Transcript, save_new, suggested_name
from sbconsole.tui.screens.main import MainScreen
from sbconsole.tui.screens.routes import TABS, view_for
from sbconsole.tui.screens.view import View
from sbconsole.tui.text import AsciiFilter, key_label, textual_key
from sbconsole.tui.themes import NO_COLOUR, Look, load_themes
from sbconsole.tui.typeahead import Typeahead
from sbconsole.tui.widgets.bar import CommandPrompt, Prompt
from sbconsole.tui.widgets.blocks import as_text
from sbconsole.tui.widgets.frame import Hint
from sbconsole.tui.widgets.panels import ReportPanels

_WORDS = {"q": "quit", "q!": "quit", "quit": "quit", "exit": "quit", "?": "help", "help": "help"}
_RUNS_OFFERED = 30
_SEVERITIES: dict[Tone, SeverityLevel] = {Tone.WARNING: "warning", Tone.CRITICAL: "error"}
_STYLES = sorted(Path(__file__).parent.glob("styles/*.tcss"), key=lambda path: path.stem != "shell")


class ConsoleApp(App[None], inherit_bindings=False):
    """A key's action is offered as a method `do_ACTION` to the focused widget and its ancestors.
    If none takes it, the selected row's command line for that action is run."""

    TITLE = "sbconsole"
    CSS_PATH: ClassVar = [*_STYLES]
    ENABLE_COMMAND_PALETTE = False  # It is opened by our own key, which the config can change.
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall")]  # noqa: RUF012

    main: MainScreen

    def __init__(self, settings: Settings, state_dir: Path, options: Options) -> None:
        super().__init__(HangUpSafeDriver, ansi_color="NO_COLOR" in os.environ or None)
        self.animation_level = "none"
        self.settings, self.options = settings, options
        self.backend = Backend(
            open_context(
                settings,
                state_dir,
                Unattended(),
                read_only=options.read_only,
                timeout=options.timeout,
            )
        )
        self.commands: Mapping[str, Command] = BUILT_IN
        self.changes = Changes(self)
        self.transcript = Transcript()
        self.typeahead = Typeahead(self)
        self.pacing = Pacing(self.backend)
        self.jobs: list[Job] = []
        self.alarms: list[str] = []
        """Faults of the console itself, which stay in view."""
        self.crash: Exception | None = None
        self.reason_to_leave: str | None = None
        self.jobs_at_leaving: Sequence[Job] = ()
        self.ascii = _wants_ascii(settings)
        self._ascii_filters = [AsciiFilter()] if self.ascii else []
        self._history = LineHistory(state_dir)
        self._run_offers: list[Offer] = []
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self.actions_by_key = {
            textual_key(key): action for key, action in settings.console.actions_by_key().items()
        }
        for key, action in self.actions_by_key.items():
            self.bind(key, f"perform({action!r})")
        self._theme_problems = self._load_themes()

    @property
    def view(self) -> View:
        """The one in front."""
        return self.main.views[-1]

    @property
    def snapshot(self) -> FleetSnapshot:
        if context := self.backend.context:
            return context.monitor.snapshot
        readings = {name: Reading(name) for name in self.settings.namespaces}
        return FleetSnapshot(self.settings, readings)

    @property
    def runs(self) -> list[Job]:
        return [job for job in self.jobs if job.is_running]

    @property
    def look(self) -> Look:
        return self._looks[self.theme]

    @property
    def theme_names(self) -> list[str]:
        return list(self._looks)

    def use_theme(self, name: str) -> None:
        self.theme = name

    def refresh_css(self, animate: bool = True) -> None:
        """Choosing the first theme would have the styles parsed twice before the first frame."""
        if self.screen_stack:
            super().refresh_css(animate)

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen()
        # Textual would add these after the first layout, and then style every widget again.
        breakpoints = (self.HORIZONTAL_BREAKPOINTS, self.VERTICAL_BREAKPOINTS)
        for extent, classes in zip(self.size, breakpoints, strict=True):
            self.main.add_class(max(each for each in classes if each[0] <= extent)[1], update=False)
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        self._own_loop = asyncio.get_running_loop()
        self.call_after_refresh(self._connect)
        for problem in self._theme_problems:
            self.say(problem, Tone.WARNING)
        if self.reason_to_leave:
            self.exit()

    def on_unmount(self) -> None:
        self.pacing.release()
        for job in self.jobs:
            job.on_changed = lambda: None

    async def on_event(self, event: events.Event) -> None:
        is_typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if isinstance(event, events.MouseDown | events.MouseUp) and not event.is_forwarded:
            if self.screen is not self.main or self.main.bar.admit_click(event):
                await super().on_event(event)
        elif not is_typed:
            await super().on_event(event)
        elif self.typeahead.admit(event):
            self.pacing.key_typed()
            await super().on_event(event)

    def post_display_hook(self) -> None:
        self.pacing.screen_painted()

    def action_perform(self, action: str) -> None:
        if not self.main.bar.prompt:
            self.perform(action)

    def perform(self, action: str) -> None:
        """As if that action's key had been pressed."""
        view, main = self.view, self.main
        view.take_focus()
        view.keeps_to_the_top = False
        target = view.table if main.bar.prompt else main.focused
        chain = [w for w in (target or view).ancestors_with_self if isinstance(w, Widget)]
        with self.surviving():
            if tab := next((tab for tab in TABS if tab.action == action), None):
                main.switch_to(tab)
            elif taker := self.offer(action, [*chain, main.runs_panel]):
                if taker is target and action in KEY_GROUPS["Moving"]:
                    for panels in (w for w in chain if isinstance(w, ReportPanels)):
                        panels.reveal_cursor()
            elif action in view.actions:
                self.run_line(view.actions[action])
            elif action in KEY_GROUPS["The selected row"]:
                self.say(f"There is no {action} for this row.")
            elif action in KEY_GROUPS["Anywhere"] and action in self.commands:
                self.begin(self.commands[action])
        main.draw_frame()

    def offer(self, action: str, widgets: Iterable[Widget]) -> Widget | None:
        """Returns the first of the widgets that takes the action."""
        for widget in widgets:
            if method := getattr(widget, f"do_{action.replace('-', '_')}", None):
                with suppress(SkipAction):
                    method()
                    return widget
        return None

    def key_for(self, action: str) -> str:
        """Empty if it has none, as a plugin's action may."""
        keys = self.settings.console.keys_for(action) if action in BINDINGS else []
        return "".join(map(key_label, keys[:1]))

    def keyed(self, labels: Iterable[tuple[str, str]]) -> list[Hint]:
        """Puts each action's key in its place, and drops the actions that have none."""
        keys_for = self.settings.console.keys_for
        return [(key, label) for action, label in labels for key in keys_for(action)[:1]]

    def run_line(self, line: str) -> None:
        if action := _WORDS.get(line.lower()):
            self.perform(action)
            return
        try:
            invocation = parse_line(line)
        except HelpAsked as text:
            self.push_screen(ReadingDialog("Help", [Lines(printable_lines(str(text)))]))
            return
        if invocation.is_change:
            self.changes.begin(invocation)
        elif invocation.command and invocation.command.writes_a_record:
            self.spawn(self._write_record(invocation))
        elif tab := next((tab for tab in TABS if tab.line == invocation.line), None):
            self.main.switch_to(tab)
        else:
            view = view_for(invocation)
            view.judged = self.transcript.add(invocation.line).judge
            self.push_view(view)

    def begin(self, command: Command) -> None:
        """Runs it if there is nothing to ask, and otherwise opens its form."""
        is_live = command.risk is Risk.LIVE and not any(p.is_required for p in command.parameters)
        if is_live or not (command.parameters or command.risk is Risk.CHANGE):
            self.run_line(command.name)
        else:
            self.open_form(command)

    def open_form(self, command: Command) -> None:
        """Its first address is the selected entity's, to be kept or typed over."""
        from sbconsole.tui.dialogs.form import CommandForm

        address = self.view.selected_entity
        fields = [p.name for p in command.parameters if p.type is Type.ADDRESS and not p.is_option]
        self.push_screen(CommandForm(command, {fields[0]: address} if fields and address else {}))

    def push_view(self, view: View) -> None:
        self.main.push(view)

    def redraw_frame(self) -> None:
        self.main.redraw_frame()

    def start(self, invocation: Invocation, questions: Questions | None = None) -> Job:
        job = Job(invocation, self.backend, questions or self.changes)
        job.on_changed = self._note_change
        self.jobs = [*(other for other in self.jobs if not other.future.done()), job]
        return job

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs it until the console closes. If it fails, the fault stays in view."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.alarms.append(explain(error))

        self.run_worker(guarded())

    def open_bar(
        self, text: str = "", at: int | None = None, wanted_flags: Sequence[str] = ()
    ) -> None:
        self.spawn(self._read_runs())
        usable = {name: c for name, c in self.commands.items() if c.risk is not Risk.LOCAL}
        completer = partial(complete, commands=usable, values=self.offers)
        prompt = CommandPrompt(self.run_line, completer, self._history, wanted_flags)
        self.main.bar.open(prompt, text, at)
        self.redraw_frame()

    def ask(self, label: str, text: str, accept: Callable[[str], None]) -> None:
        self.main.bar.open(Prompt(label, accept), text)
        self.redraw_frame()

    def offers(self, kind: Type) -> Iterable[Offer]:
        return self._run_offers if kind is Type.RUN else fleet_offers(self.snapshot, kind)

    def say(self, text: str, tone: Tone = Tone.PLAIN) -> None:
        severity = _SEVERITIES.get(tone, "information")
        self.notify(
            "\n".join(printable_lines(without_secrets(text))),
            severity=severity,
            timeout=4 if severity == "information" else 10,
            markup=False,
        )

    def copy_line(self, line: str) -> None:
        whole = f"{command_line(PROGRAM, *self.options.session_words)} {line}"
        self.copy(whole, whole)

    def copy(self, text: str, what: str) -> None:
        """No terminal says whether it took the text, so the way round is given too."""
        self.copy_to_clipboard(text)
        keys = self.settings.console.keys_for("save")
        otherwise = f"\nIf nothing arrives, {keys[0]} saves to a file." if keys else ""
        self.say(f"Sent to the clipboard: {what}{otherwise}")

    def save(self, text: str, suffix: str) -> None:
        def write(name: str) -> None:
            self.say(f"Saved {save_new(name, text)}", Tone.GOOD)

        self.ask("Save as: ", suggested_name(suffix), write)

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A bug behind one key must not take the console, and its runs, down with it."""
        try:
            yield
        except ConsoleError as error:
            self.say(explain(error), Tone.CRITICAL)
        except Exception as error:
            self.report_bug(error)

    def report_bug(self, error: Exception) -> None:
        blocks = [Lines(printable_lines(explain(error)))]
        self.push_screen(ReadingDialog("Bug", blocks, tone=Tone.CRITICAL))

    def edit(self, text: str) -> str:
        """Runs go on meanwhile, on the backend's loop."""
        failure = "The editor cannot be opened from here"
        self.pacing.release()
        with suppress(SuspendNotSupported), self.suspend():
            # A Ctrl-C is meant for the editor, but the terminal sends it to the console too.
            usual = signal.signal(signal.SIGINT, lambda *_: None)
            try:
                return click.edit(text, extension=".json", require_save=False) or text
            except click.ClickException as error:
                failure = error.format_message()
            finally:
                signal.signal(signal.SIGINT, usual)
        raise BadInput(f"{failure}. Nothing was changed.")

    def leave(self, reason: str) -> None:
        """Safe in a signal handler."""
        if self.reason_to_leave:
            return
        self.reason_to_leave = reason
        if self._own_loop:
            self.jobs_at_leaving = [job for job in self.jobs if not job.future.done()]
            for job in self.jobs_at_leaving:
                job.stop(reason)
            with suppress(RuntimeError):  # the loop has closed already
                self._own_loop.call_soon_threadsafe(self.exit)

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print every local variable, and they hold keys and message bodies."""
        if self._own_loop and not self.is_running:
            return  # The console is closing, and a reading has outlived the widgets it was for.
        self.crash = self.crash or error
        self.exit(return_code=1)

    def panic(self, *renderables: object) -> None:
        """Textual calls this when it can no longer read the terminal."""
        self.leave("the terminal was lost")

    def _note_change(self) -> None:
        self.call_later(self.main.note_change)

    def _load_themes(self) -> list[str]:
        """Returns what is wrong with the theme files, or with the choice among them."""
        folders = [bundled.folder("themes"), default_config().parent / "themes"]
        themes, problems = load_themes(folders)
        self._looks = {name: Look(NO_COLOUR if self.no_color else themes[name]) for name in themes}
        for name, look in self._looks.items():
            self.register_theme(look.as_textual(name))
        usual = "dark" if self.console.color_system in ("256", "truecolor") else "ansi"
        name = (self.settings.console.theme or usual).lower()
        if name not in themes:
            problems.append(f"There is no theme {name}.{did_you_mean(name, themes)}")
        self.use_theme(name if name in themes else usual)
        self.stylesheet.set_variables(self.get_css_variables())
        return problems

    def _connect(self) -> None:
        self.backend.start()
        self.spawn(self._load_plugins())
        self.spawn(self._poll())
        self.spawn(self.pacing.keep_collecting_garbage())

    async def _write_record(self, invocation: Invocation) -> None:
        """The view in front stays, since the result is one sentence."""
        step = self.transcript.add(invocation.line, "failed")
        with self.surviving():
            result = await self.start(invocation).result(lambda: None)
            assert isinstance(result, Report)
            step.judge("")
            self.say(as_text(result.blocks).strip(), Tone.GOOD)
            self.main.note_change()

    async def _read_runs(self) -> None:
        async def read(context: Context) -> list[Offer]:
            entries = context.journal.entries(_RUNS_OFFERED)
            return [Offer(entry.run, f"{entry.status}: {entry.line}") for entry in entries]

        with suppress(StoreUnusable):
            self._run_offers = await self.backend.call(read)

    async def _load_plugins(self) -> None:
        # The first frame does without these.
        from sbconsole.commands.plugins.loading import installed
        from sbconsole.commands.plugins.notifiers import notify_of_findings

        plugins = await asyncio.to_thread(installed)
        self.commands = plugins.commands
        for problem in plugins.problems:
            self.say(problem, Tone.WARNING)
        complain = partial(self.say, tone=Tone.WARNING)  # Any thread may notify.
        await self.backend.call(lambda context: notify_of_findings(context, complain))

    async def _poll(self) -> None:
        try:
            await self.backend.call(lambda context: context.monitor.run())
        except Exception as error:
            self.alarms.append(f"Polling has stopped, so nothing here is live. {explain(error)}")


def _wants_ascii(settings: Settings) -> bool:
    if settings.console.ascii is not None:
        return settings.console.ascii
    return locale.getencoding().lower().replace("-", "") != "utf8"
