"""One namespace or entity: its live counts, its charts, and its settings and rules beside them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from textual.app import ComposeResult
from textual.containers import Grid, Horizontal, Vertical
from textual.content import Content

from sbconsole.commands.watch.show import EntityReport, present_facts, summarise
from sbconsole.model.address import Address
from sbconsole.model.errors import ConsoleError
from sbconsole.model.report.blocks import Block, Facts, Lines, Result, Tone, Toned
from sbconsole.model.times import show_moment
from sbconsole.operations.context import Context
from sbconsole.operations.monitor.charts import HOUR, PERIODS, Chart, Period, read_charts
from sbconsole.operations.monitor.lag import links
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.store.journal import JournalEntry
from sbconsole.tui.jobs import explain
from sbconsole.tui.repainting import retitle
from sbconsole.tui.screens.entity_keys import EntityKeys
from sbconsole.tui.screens.view import ResultView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText, Scroller
from sbconsole.tui.widgets.chart import Mark, Plot, Point, TimeChart
from sbconsole.tui.widgets.chart_data import (
    DEPTH_TITLES,
    ROLES,
    axis_end,
    depth_points,
    follow_runs,
    run_marks,
)
from sbconsole.tui.widgets.findings import FindingsTable
from sbconsole.tui.widgets.table import RowTable

_REDRAW_EVERY = 1.0
_MOST_CHARTS = 9
_ON_ONE_SCALE = ("IncomingMessages", "OutgoingMessages")


class EntityView(EntityKeys, ResultView):
    """The view of `show`. Azure Monitor bills each query, so it is asked once an interval."""

    _report: EntityReport | None = None
    _period = HOUR
    _charts: Sequence[Chart] = ()
    _asked_at = 0.0
    _trouble = ""  # why there are no charts from Azure Monitor
    _runs: Sequence[JournalEntry] = ()

    def compose(self) -> ComposeResult:
        yield RowTable(id="rows", classes="panel")
        yield FindingsTable(id="findings", classes="panel")
        with Horizontal():
            with Scroller(id="charts", classes="panel"):
                yield Grid(*(TimeChart() for _ in range(_MOST_CHARTS)))
                yield BlockText(id="remarks")
            with Vertical(id="beside"):
                yield BlockText(id="present", classes="panel")
                yield Scroller(BlockText(id="facts"), id="settings", classes="panel")

    def on_mount(self) -> None:
        self.query_one("#findings").border_title = safe("Needs attention")
        self.query_one("#findings").display = False
        self.query_one("#present").border_title = safe("Now")
        self.set_interval(_REDRAW_EVERY, self._tick)
        follow_runs(self, self._keep_runs)

    async def show(self, result: Result) -> None:
        assert isinstance(result, EntityReport)
        is_first, self._report, self.read_at = self._report is None, result, None
        if self._period is HOUR:
            self._charts, self._asked_at = result.charts, time.monotonic()
        else:
            self._ask_for_charts()
        self._redraw()
        if is_first and self.screen.focused is self.query_one("#charts"):
            self.screen.set_focus(self.query_one("#rows"))

    @property
    def blocks(self) -> Sequence[Block]:
        return self._report.blocks if self._report and not self.error else super().blocks

    def hints(self) -> Iterator[tuple[str, str]]:
        hints = super().hints()
        yield next(hints)
        own = list(self.entity_hints())
        yield from [*own[:2], ("period", "period")]
        for action, label in hints:
            yield action, label
            if action == "back":
                yield from own[2:]

    @property
    def subject(self) -> Address | None:
        return self._report.address if self._report else None

    def do_period(self) -> None:
        self._period = PERIODS[(PERIODS.index(self._period) + 1) % len(PERIODS)]
        self._charts = ()
        self._ask_for_charts()
        self._redraw()

    def _keep_runs(self, runs: Sequence[JournalEntry]) -> None:
        self._runs = runs

    def _tick(self) -> None:
        if self.app.view is self:
            if time.monotonic() - self._asked_at >= self._period.interval:
                self._ask_for_charts()
            self._redraw()

    def _ask_for_charts(self) -> None:
        if self._report:
            self._asked_at = time.monotonic()
            self.run_worker(self._read(self._report, self._period), group="charts", exclusive=True)

    async def _read(self, report: EntityReport, period: Period) -> None:
        async def read(context: Context) -> list[Chart]:
            resource = context.monitor.snapshot.readings[report.address.namespace].resource
            path = report.address.send_target.path
            return await read_charts(context.azure, resource, path, period) if resource else []

        self._trouble = "" if self._charts else "Reading from Azure Monitor."
        try:
            self._charts, self._trouble = await self.app.backend.call(read), ""
        except ConsoleError as error:
            self._trouble = explain(error)
        self._redraw()

    def _redraw(self) -> None:
        report, snapshot = self._report, self.app.snapshot
        if not (report and snapshot) or self.error:
            return
        rows, findings, settings = summarise(snapshot, report.address)
        retitle(self.query_one("#rows"), safe(_capitalised(settings.title)))
        self.query_one("#rows", RowTable).show(rows)
        self.query_one("#findings").display = bool(findings.rows)
        self.query_one(FindingsTable).show_findings(findings, snapshot, links(snapshot))
        retitle(self.query_one("#settings"), safe("Settings" + " and rules" * bool(report.rules)))
        present = present_facts(snapshot, report.address)
        self.query_one("#present").set_class(not present.items, "-empty")
        self.query_one("#present", BlockText).show([present])
        marks = run_marks(snapshot, report.address, self._runs)
        runs = [(show_moment(datetime.fromtimestamp(at, UTC)), label) for at, label in marks]
        rules = [replace(block, title=_capitalised(block.title)) for block in report.rules]
        facts = [replace(settings, title=""), *rules, Facts(runs, "▲ Our runs" * bool(runs))]
        self.query_one("#facts", BlockText).show(facts)
        self._show_plots(list(self._plots(report, snapshot, marks)))
        self.changed()

    def _show_plots(self, plots: Sequence[Plot]) -> None:
        drawn = [plot for plot in plots if plot.values]
        for number, chart in enumerate(self.query(TimeChart)):
            chart.show(drawn[number] if number < len(drawn) else None)
        empty = ", ".join(plot.title.partition("/min")[0] for plot in plots if not plot.values)
        remarks = [
            Toned(self._trouble, Tone.WARNING),
            Toned(empty and f"Nothing reported: {empty}.", Tone.MUTED),
        ]
        self.query_one("#remarks", BlockText).show(
            [Lines([line for line in remarks if line.value])]
        )
        periods = (
            safe(f" [{p.name}]", "accent") if p is self._period else safe(f" {p.name}", "muted")
            for p in PERIODS
        )
        retitle(self.query_one("#charts"), Content.assemble("Charts, in UTC ", *periods))

    def _plots(
        self, report: EntityReport, snapshot: FleetSnapshot, marks: Sequence[Mark]
    ) -> Iterator[Plot]:
        """Depths come first. Azure Monitor is minutes behind, so polling brings them up to now."""
        address, end = report.address, axis_end()
        start = end - self._period.seconds
        charts = {chart.title: chart for chart in self._charts}

        def plot(title: str, points: Sequence[Point], owner: str = "", top: float = 0) -> Plot:
            return Plot(title + owner, points, start, end, ROLES.get(title, "chart"), top, marks)

        for measure, title in DEPTH_TITLES.items():
            if address.subscription and self._period is not HOUR:
                break  # Azure Monitor knows only its topic, and polling only the last hour.
            points = _points(charts.pop(title)) if title in charts else []
            known = [at for at, value in points if value is not None and not address.subscription]
            since = max(known, default=0)
            polled = depth_points(snapshot, address, measure)
            yield plot(
                title, [*(p for p in points if p[0] <= since), *(p for p in polled if p[0] > since)]
            )
        owner = ", of the topic" if address.subscription else ""
        flows = [chart for chart in charts.values() if chart.metric in _ON_ONE_SCALE]
        busiest = max((value or 0 for chart in flows for value in chart.values), default=0)
        for title, chart in charts.items():
            yield plot(title, _points(chart), owner, busiest if chart in flows else chart.top)


def _capitalised(title: str) -> str:
    return title[:1].upper() + title[1:]


def _points(chart: Chart) -> list[Point]:
    return list(zip(chart.ends, chart.values, strict=True))
