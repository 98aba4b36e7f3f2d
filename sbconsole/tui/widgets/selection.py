"""A panel with live charts and key figures for whatever is selected beside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Vertical

from sbconsole.commands.watch.show import key_figures
from sbconsole.model.address import Address
from sbconsole.store.journal import JournalEntry
from sbconsole.tui.repainting import retitle
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText
from sbconsole.tui.widgets.chart import TimeChart
from sbconsole.tui.widgets.chart_data import DEPTH_TITLES, depth_plot, follow_runs

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_HEIGHT_FOR_TWO_CHARTS = 22  # lines; with fewer, each would be only its title


class SelectionPanel(Vertical):
    """The last hour of a namespace or an entity, as polling saw it. It asks Azure for nothing."""

    DEFAULT_CLASSES = "panel"
    app: ConsoleApp

    def __init__(self, selected: Callable[[], Address | None]) -> None:
        super().__init__()
        self._selected = selected
        self._runs: Sequence[JournalEntry] = ()
        self._figures_height = 0

    def compose(self) -> ComposeResult:
        for measure in DEPTH_TITLES:
            yield TimeChart(id=measure)
        yield BlockText()

    def on_mount(self) -> None:
        follow_runs(self, self._show_runs)

    def on_resize(self) -> None:
        self._figures_height = 0
        self.redraw()

    def redraw(self) -> None:
        snapshot = self.app.snapshot
        if not (self.display and snapshot):
            return
        address = self._selected()
        retitle(self, safe(address or ""), safe("the last hour, in UTC" if address else ""))
        plots = {
            measure: depth_plot(snapshot, address, measure, self._runs) if address else None
            for measure in DEPTH_TITLES
        }
        if self.layout.name == "vertical" and self.size.height < _HEIGHT_FOR_TWO_CHARTS:
            has_dead_letters = plots["dead"] and any(plots["dead"].values)
            plots["active" if has_dead_letters else "dead"] = None
        for measure, plot in plots.items():
            self.query_one(f"#{measure}", TimeChart).show(plot)
        figures = self.query_one(BlockText)
        figures.show([key_figures(snapshot, address)] if address else [])
        if width := figures.size.width:  # They only ever grow, so that the charts keep still.
            self._figures_height = max(self._figures_height, figures.height_at(width))
            figures.styles.height = self._figures_height

    def _show_runs(self, runs: Sequence[JournalEntry]) -> None:
        self._runs = runs
        self.redraw()
