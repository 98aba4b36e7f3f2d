"""The main screen: the frame, the tabs, and the views opened from the current one."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Tab, Tabs

from sbconsole.commands.parser import parse_line
from sbconsole.model.report.blocks import Lines
from sbconsole.model.text import printable_lines, without_secrets
from sbconsole.tui.compositor import VisibleLinesCompositor
from sbconsole.tui.dialogs.help import HelpDialog
from sbconsole.tui.dialogs.reading import ReadingDialog
from sbconsole.tui.screens.routes import TABS, TabRoute, view_for
from sbconsole.tui.screens.view import SnapshotView, View
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.bar import FilterPrompt, PromptBar
from sbconsole.tui.widgets.blocks import as_text
from sbconsole.tui.widgets.frame import Breadcrumbs, KeyBar, NotesBar, StatusHeader
from sbconsole.tui.widgets.runs import RunsPanel

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_DEEPEST = 12
_WATCHED_AT_MOST = 6  # namespaces; a screen can list more than can be polled quickly


class MainScreen(Screen[None], inherit_bindings=False):
    """A tab's own view is kept, with its selection, filter and order, for when it is next shown."""

    app: ConsoleApp
    AUTO_FOCUS = ""
    # The widgets that gain and lose the focus repaint themselves, and the rest need not.
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)

    def __init__(self) -> None:
        super().__init__()
        self._compositor = VisibleLinesCompositor()
        self.bar, self.runs_panel = PromptBar(), RunsPanel()
        self._header, self._notes = StatusHeader(), NotesBar()
        self._breadcrumbs, self._keys = Breadcrumbs(), KeyBar()
        self._stage = Container(id="stage")
        self._tab = TABS[0]
        self._roots = {self._tab: _root_view(self._tab)}
        self.views = [self._roots[self._tab]]
        self._watched: list[str] = []
        self._is_frame_stale = False

    def compose(self) -> ComposeResult:
        yield self._header
        tabs = Tabs(*(Tab(self._tab_label(tab), id=tab.action) for tab in TABS))
        tabs.can_focus = False
        yield tabs
        with self._stage:
            yield self.views[0]
        yield from (self._notes, self.runs_panel, self._breadcrumbs, self._keys, self.bar)

    def on_mount(self) -> None:
        self.set_interval(1, self.redraw_frame)
        self.redraw_frame()

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        tab = next((tab for tab in TABS if tab.action == event.tab.id), self._tab)
        if tab is not self._tab and event.tab.id == event.tabs.active:
            self.switch_to(tab)

    def switch_to(self, tab: TabRoute) -> None:
        root, *opened = self.views
        root.close()
        root.display = False
        if tab not in self._roots:
            self._roots[tab] = _root_view(tab)
        self._tab, self.views = tab, [self._roots[tab]]
        for view in opened:
            _discard(view)
        self.query_one(Tabs).active = tab.action
        self._bring_forward()

    def push(self, view: View) -> None:
        self.views[-1].cover()
        self.views[-1].display = False
        self.views.append(view)
        if len(self.views) > _DEEPEST:
            _discard(self.views.pop(1))
        self._bring_forward()

    def note_change(self) -> None:
        """A change has ended. The views behind catch up when they come to the front."""
        for view in self.views:
            view.is_outdated = True
        self._bring_forward()

    def redraw_frame(self) -> None:
        """Many calls make one drawing."""
        if not self._is_frame_stale:
            self._is_frame_stale = self.call_later(self._draw_header_and_frame)

    def draw_frame(self) -> None:
        """At once, so that a key's whole effect reaches the terminal together."""
        app, view = self.app, self.views[-1]
        if not view.is_mounted:
            return
        try:
            hints = app.keyed(dict(view.hints()).items())
        except Exception as error:  # A row's actions are computed only as they are shown.
            view.close()
            view.fail(error)
            return
        self._notes.show([*app.alarms, *view.notes])
        self._breadcrumbs.show(self.views)
        if self.bar.prompt:
            self._keys.show(self.bar.prompt.hints)
        else:
            self._keys.show(hints, app.keyed([("command", "command"), ("help", "help")]))
        self._watch_what_is_shown(view)

    def do_back(self) -> None:
        if self.views[-1].filter:
            self.views[-1].filter_by("")
        elif len(self.views) > 1:
            _discard(self.views.pop())
            self._bring_forward()

    def do_command(self) -> None:
        self.app.open_bar()

    def do_search(self) -> None:
        from sbconsole.tui.palette import Palette

        self.app.push_screen(Palette())

    def do_report(self) -> None:
        self.app.run_line("report")

    def do_help(self) -> None:
        self.app.push_screen(HelpDialog())

    def do_quit(self) -> None:
        self.app.changes.quit()

    def do_next_table(self) -> None:
        self.focus_next()

    def do_filter(self) -> None:
        view = self.views[-1]

        def apply(text: str) -> None:
            if text != view.filter:
                view.filter_by(text)

        self.bar.open(FilterPrompt(apply, self.app.perform), view.filter)

    def do_notes(self) -> None:
        notes = [*self.app.alarms, *self.views[-1].notes] or ["This view has no notes."]
        blocks = [Lines(printable_lines(without_secrets(note))) for note in notes]
        self.app.push_screen(ReadingDialog("Notes", blocks))

    def do_edit(self) -> None:
        self.app.open_bar(f"{self.views[-1].line} ")

    def do_refresh(self) -> None:
        self.views[-1].read_again()
        if context := self.app.backend.context:
            names = self.app.settings.namespaces
            self.app.backend.tell(partial(context.monitor.refresh_soon, names))

    def do_copy_line(self) -> None:
        self.app.copy_line(self.views[-1].line)

    def do_copy(self) -> None:
        self.app.copy(as_text(self.views[-1].blocks), "this view")

    def do_save(self) -> None:
        self.app.save(as_text(self.views[-1].blocks), ".txt")

    def do_save_script(self) -> None:
        self.app.save(self.app.transcript.as_script(), ".sbc")

    def _draw_header_and_frame(self) -> None:
        self._is_frame_stale = False
        self._header.redraw()
        self.draw_frame()

    def _tab_label(self, tab: TabRoute) -> Content:
        return safe(f"{self.app.key_for(tab.action)} {tab.title}".strip())

    def _bring_forward(self) -> None:
        """A new view enters by itself, once it is mounted."""
        view = self.views[-1]
        view.display = True
        if view.is_mounted:
            view.enter()
        elif view.parent is None:
            self.set_focus(None)
            self._stage.mount(view)

    def _watch_what_is_shown(self, view: View) -> None:
        names = list(view.namespaces) if isinstance(view, SnapshotView) else []
        if len(names) > _WATCHED_AT_MOST:
            keys = table.keys_on_screen() if (table := view.table) else ()
            heads = dict.fromkeys(key.partition("/")[0] for key in keys)
            names = [name for name in heads if name in names][:_WATCHED_AT_MOST]
        if (context := self.app.backend.context) and names != self._watched:
            self._watched = names
            self.app.backend.tell(partial(context.monitor.watch_closely, names))


def _root_view(tab: TabRoute) -> View:
    view = view_for(parse_line(tab.line))
    view.title = tab.title
    return view


def _discard(view: View) -> None:
    view.close()
    view.workers.cancel_node(view)
    view.display = False
    view.remove()
