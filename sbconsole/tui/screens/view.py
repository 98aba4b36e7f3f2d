"""A command line on the screen, and how each kind keeps itself up to date."""

from __future__ import annotations

import asyncio
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from textual.actions import SkipAction
from textual.widget import Widget
from textual.worker import Worker

from sbconsole.commands.dispatch import namespaces_to_read, own_arguments
from sbconsole.commands.live import LiveView
from sbconsole.commands.parser import Invocation, parse_line
from sbconsole.commands.registry import Refresh
from sbconsole.config.console import KEY_GROUPS
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, ConsoleError, Exit
from sbconsole.model.fleet.readings import Health
from sbconsole.model.report.blocks import Block, Facts, Lines, Report, Result, Tone, Toned
from sbconsole.model.text import command_line, printable_lines
from sbconsole.model.times import now
from sbconsole.operations.context import Context
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.tui.dialogs.reading import ReadingDialog
from sbconsole.tui.jobs import Job, explain
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText, Scroller
from sbconsole.tui.widgets.table import RowTable

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_COALESCE = 0.25
_SHARE_OF_TIME = 0.05  # at most, for drawing a big fleet's report
_SHARE_WHILE_TYPING = 0.005
_AGES_TICK = 1.0
_REREAD_EVERY = 1.0


class View(Widget):
    """What fills the middle of the screen. A subclass composes it, and reads in `fill`."""

    app: ConsoleApp

    def __init__(self, invocation: Invocation) -> None:
        super().__init__()
        assert invocation.command is not None
        self.invocation, self.command, self.line = invocation, invocation.command, invocation.line
        self.title = self.command.name.capitalize()
        self.notes: Sequence[str] = ()
        self.filter = ""
        self.activity = ""
        """What it is waiting for, in words."""
        self.judged: Callable[[str], None] = lambda _: None
        """Told of each reading's trouble, which is empty if it had none."""
        self.read_at: datetime | None = None
        """Unless it is live."""
        self.is_outdated = False
        """A change has ended since it was read."""
        self.keeps_to_the_top = False
        """Until the first reading is whole or a key is pressed, the first table has the focus."""
        self.error: Scroller | None = None
        self._filling: Worker[None] | None = None
        self._last_focused: Widget | None = None

    async def fill(self) -> None:
        """Reads what the view shows. If it raises, the error takes the view's place."""

    @property
    def table(self) -> RowTable | None:
        """The one that the keys act on."""
        if self.error:
            return None
        tables = [table for table in self.walk_children(RowTable) if _is_displayed(table, self)]
        for candidate in (self.screen.focused, self._last_focused):
            if isinstance(candidate, RowTable) and candidate in tables and candidate.row_count:
                return candidate
        return next((table for table in tables if table.row_count), next(iter(tables), None))

    @property
    def actions(self) -> Mapping[str, str]:
        """The command line that each key would run."""
        return table.actions if (table := self.table) else {}

    @property
    def selected_entity(self) -> Address | None:
        """The entity that the selected row is about, or else the one that the whole view is."""
        row = table.selected if (table := self.table) else None
        names = (getattr(row, "address", None), self.invocation.arguments.get("address"))
        addresses = (Address(name) for name in names if isinstance(name, str))
        return next((address for address in addresses if self.app.snapshot.entity(address)), None)

    @property
    def blocks(self) -> Sequence[Block]:
        """What is copied or saved."""
        blocks: list[Block] = []
        for part in (self.error or self).walk_children():
            if isinstance(part, RowTable):
                blocks.append(part.as_shown())
            elif isinstance(part, BlockText):
                blocks += part.blocks
        return blocks

    @property
    def position(self) -> str:
        return table.position if (table := self.table) else ""

    @property
    def can_keep_its_place(self) -> bool:
        """Whether the selected row would still be there after reading again."""
        return True

    def hints(self) -> Iterator[tuple[str, str]]:
        """Actions and their labels. The last are dropped from a narrow footer."""
        actions, table = self.actions, self.table
        has_rows = bool(table and table.row_count)
        if opens := actions.get("open", ""):
            yield "open", self._verb(opens)
        elif has_rows:
            yield "open", "read"
        for action in KEY_GROUPS["The selected row"]:
            is_as_enter = actions.get(action) == opens and action == self._verb(opens)
            if action in actions and action != "open" and not is_as_enter:
                yield action, action.replace("-", " ")
        if self._takes_where:
            yield "where", "where"
        if len(self.app.main.views) > 1 or self.filter:
            yield "back", "clear" if self.filter else "back"
        if has_rows or self.filter:
            yield from [("filter", "filter"), ("sort", "sort"), ("inspect", "in full")]
        yield from [("search", "palette"), ("copy-line", "copy line"), ("save", "save")]

    def filter_by(self, text: str) -> None:
        self.filter = text
        for table in self.query(RowTable):
            table.filter_by(text)

    def changed(self) -> None:
        """Brings the focus, the notes, the breadcrumbs and the footer up to date."""
        if self.is_attached and self.app.view is self:
            self.call_later(self.take_focus)
            self.app.redraw_frame()

    def take_focus(self) -> None:
        """Leaves the focus where it is, if that is somewhere in this view with a use for it."""
        if not self.is_attached or self.app.view is not self or self.app.main.bar.prompt:
            return
        usable = [
            widget
            for widget in (self.error or self).walk_children(Widget, with_self=bool(self.error))
            if widget.focusable and _is_displayed(widget, self)
        ]
        usable = [w for w in usable if not isinstance(w, RowTable) or w.row_count] or usable
        wanted = (
            usable if self.keeps_to_the_top else [self.screen.focused, self._last_focused, *usable]
        )
        self.screen.set_focus(next((w for w in wanted if w in usable), None), scroll_visible=False)

    def on_descendant_focus(self) -> None:
        if (focused := self.screen.focused) and self in focused.ancestors:
            self._last_focused = focused
        self.app.redraw_frame()

    def on_mouse_down(self) -> None:
        self.keeps_to_the_top = False

    def on_mount(self) -> None:
        if self.app.view is self:
            self.call_later(self.enter)

    def on_row_table_failed(self, event: RowTable.Failed) -> None:
        self.close()
        self.fail(event.error)

    def enter(self) -> None:
        """It has come to the front."""
        if self._filling is None:
            self._filling = self.run_worker(self._fill_or_fail, exit_on_error=False)
        self.take_focus()
        self.changed()

    def cover(self) -> None:
        """Another has come in front of it."""

    def close(self) -> None:
        if self._filling:
            self._filling.cancel()
        self._filling = None

    def read_again(self) -> None:
        self.close()
        self.enter()

    def fail(self, error: Exception) -> None:
        """The error keeps its indentation, since it may point into a filter."""
        lines = [Lines([Toned(line, Tone.CRITICAL) for line in printable_lines(explain(error))])]
        if self.error is None:
            self.error = Scroller(BlockText(lines), classes="panel view-error")
            self.error.border_title = safe(self.title)
            self.mount(self.error)
            self.add_class("-failed")
        for text in self.error.query(BlockText):
            text.show(lines)
        self.notes, self.read_at, self.activity = (), None, ""
        self.judged("failed")
        self.changed()

    def recover(self) -> None:
        if self.error:
            self.error.remove()
            self.error = None
            self.remove_class("-failed")

    def do_open(self) -> None:
        if "open" in self.actions:
            raise SkipAction
        self.do_inspect()

    def do_inspect(self) -> None:
        if (table := self.table) and table.row_count:
            keys = [(self.app.key_for(name) or name, line) for name, line in self.actions.items()]
            blocks = [table.selected_in_full(), Facts(keys, "Each key runs" if keys else "")]
            self.app.push_screen(ReadingDialog("The selected row", blocks))

    def do_acknowledge(self) -> None:
        """Asks for a note first. Lifting an acknowledgement needs none, so its line just runs."""
        line = self.actions.get("acknowledge")
        if line is None or (given := parse_line(line).arguments)["clear"]:
            raise SkipAction
        from sbconsole.tui.dialogs.form import CommandForm

        values = {"address": given["address"], "--rule": given["rule"]}
        self.app.push_screen(CommandForm(self.app.commands["ack"], values, focus="--note"))

    def do_where(self) -> None:
        """The cursor lands inside the quotes, after any filter that is there already."""
        if not self._takes_where:
            raise BadInput("This view's command takes no --where.")
        words, line = shlex.split(self.line), f'{self.line} --where ""'
        if "--where" in words[:-1]:
            at = words.index("--where")
            line = command_line(*words[:at], *words[at + 2 :], *words[at : at + 2])
        self.app.open_bar(line, len(line) - line.endswith(("'", '"')))

    @property
    def _takes_where(self) -> bool:
        return any(parameter.name == "--where" for parameter in self.command.parameters)

    def _verb(self, line: str) -> str:
        """What a line would do, in a word: `triage`, or the `show` of `journal show`."""
        words = line.split()[:2]
        return words[-1] if " ".join(words) in self.app.commands else "".join(words[:1])

    async def _fill_or_fail(self) -> None:
        try:
            await self.fill()
        except Exception as error:
            self.fail(error)
        self.activity = ""
        self.changed()


def _is_displayed(widget: Widget, view: View) -> bool:
    while widget is not view and widget.display and isinstance(widget.parent, Widget):
        widget = widget.parent
    return widget is view


class SnapshotView(View):
    """A live command. It is drawn again as the snapshot changes, but only while it is in front."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self.arguments = own_arguments(self.command, invocation)
        self.namespaces: Sequence[str] = ()
        self.activity, self.keeps_to_the_top = "reading", True

    def draw(self, snapshot: FleetSnapshot) -> Report:
        """Usually runs on the backend's loop, so it must not touch a widget."""
        return self._live(snapshot, **self.arguments)

    def show(self, report: Report, snapshot: FleetSnapshot, settled: bool) -> None:
        """`settled` is whether every namespace in the report has been heard from."""
        raise NotImplementedError

    def enter(self) -> None:
        """The first drawing is made here and now, so that the next key finds its rows."""
        if context := self.app.backend.context:
            with suppress(Exception):  # The drawing that follows will report it.
                self._present(*self._drawn(context.monitor.snapshot))
        super().enter()

    def cover(self) -> None:
        self.close()

    async def fill(self) -> None:
        while True:
            cost = 0.0
            try:
                drawn, cost = await self.app.backend.call(self._timed_drawing)
                self._present(*drawn)
            except ConsoleError as error:  # An entity or an alias may yet appear.
                self.fail(error)
            await self._until_stale(max(_COALESCE, cost / _SHARE_OF_TIME))
            await self.app.pacing.pause_in_typing(or_after=cost / _SHARE_WHILE_TYPING)

    @property
    def _live(self) -> LiveView:
        live: LiveView = self.command.load()
        return live

    def _present(self, report: Report, snapshot: FleetSnapshot) -> None:
        healths = (snapshot.readings[name].poll.health for name in self.namespaces)
        self.recover()
        self.notes, self.activity = report.notes, ""
        self.show(report, snapshot, settled := Health.WAITING not in healths)
        if settled and self.keeps_to_the_top:
            self.take_focus()
            self.keeps_to_the_top = False
        self.judged("failed" if report.exit is Exit.FAILED else "")
        self.changed()

    async def _timed_drawing(self, context: Context) -> tuple[tuple[Report, FleetSnapshot], float]:
        if not self.namespaces:  # An alias may have to be looked up.
            await namespaces_to_read(context, self._live, self.arguments)
        started = time.thread_time()
        return self._drawn(context.monitor.snapshot), time.thread_time() - started

    def _drawn(self, snapshot: FleetSnapshot) -> tuple[Report, FleetSnapshot]:
        self.namespaces = self._live.namespaces(snapshot, self.arguments)
        return self.draw(snapshot), snapshot

    async def _until_stale(self, at_least: float) -> None:
        deadline, drawn = time.monotonic() + _AGES_TICK, self.app.snapshot
        await asyncio.sleep(at_least)
        while self.app.snapshot is drawn and time.monotonic() < deadline:
            await asyncio.sleep(_COALESCE)


class ResultView(View):
    """A command that looks once. It goes on reading behind another view."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._job: Job | None = None
        self._rereads = self.command.refresh is Refresh.ALWAYS

    async def show(self, result: Result) -> None:
        """It may go on paging for as long as the view lives."""
        raise NotImplementedError

    def show_so_far(self, report: Report) -> None:
        """A command that takes a while may report as it goes."""

    def enter(self) -> None:
        rereads = self.command.refresh is Refresh.AFTER_A_CHANGE
        if self.is_outdated and rereads and self.can_keep_its_place:
            self.close()
        super().enter()

    def cover(self) -> None:
        if self._rereads:
            self.close()

    def read_again(self) -> None:
        if self._job and self._job.has_changed_things:
            raise BadInput("This made changes, so it is run again only if you give it again.")
        super().read_again()

    async def fill(self) -> None:
        self.activity, self.is_outdated = "reading", False
        self.changed()
        while True:
            result = await self._result()
            self.recover()
            self.activity, self.read_at = "", None if self._rereads else now()
            self.notes = result.notes if isinstance(result, Report) else ()
            self.judged(
                "failed" if isinstance(result, Report) and result.exit is Exit.FAILED else ""
            )
            await self.show(result)
            if not self._rereads:
                return
            self.changed()
            await asyncio.sleep(_REREAD_EVERY)

    async def _result(self) -> Result:
        job = self._job = self.app.start(self.invocation)

        def meanwhile() -> None:
            report, job.so_far = job.so_far, None
            if report:
                self.notes = report.notes
                self.show_so_far(report)
            if job.latest and not job.run:
                self.activity = job.latest.text
            self.changed()

        try:
            return await job.result(meanwhile)
        finally:
            job.cancel()
