"""Overview: what needs attention, the fleet by region, the runs, and charts of the selection."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from sbconsole.commands.journal.runs import run_table
from sbconsole.commands.watch.overview import Dashboard
from sbconsole.commands.watch.remedies import remedy_for
from sbconsole.commands.watch.status import entity_table
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.report.blocks import Cell, Column, Report, Table, Tone, Toned
from sbconsole.model.report.diagrams import short
from sbconsole.model.times import age, show_duration
from sbconsole.operations.handover.owed import owed_counts
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.store.journal import JournalEntry
from sbconsole.tui.repainting import retitle
from sbconsole.tui.screens.view import SnapshotView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.chart_data import follow_runs
from sbconsole.tui.widgets.findings import FindingsTable
from sbconsole.tui.widgets.selection import SelectionPanel
from sbconsole.tui.widgets.table import RowTable
from sbconsole.tui.widgets.tree import Branch, TreeTable

_DEEPEST = 30  # entities
_UNCUT = 20  # characters of a namespace's name
_NO_REGION = "region unknown"


class _Region(NamedTuple):
    name: str
    readings: Sequence[Reading]


class OverviewView(SnapshotView):
    """The view of `overview`."""

    _shown: tuple[Dashboard, FleetSnapshot] | None = None
    _was_settled = False
    _runs: Sequence[JournalEntry] | None = None
    _owed: Mapping[str, int] | None = None

    def compose(self) -> ComposeResult:
        yield _titled(FindingsTable(id="attention", classes="panel"), "Needs attention")
        with Horizontal():
            with Vertical():
                yield _titled(TreeTable(id="fleet", classes="panel"), "Fleet")
                yield _titled(RowTable(id="named", classes="panel"), "Named in the config")
                yield _titled(RowTable(id="deepest", classes="panel"), "Deepest entities")
                yield _titled(RowTable(id="runs", classes="panel"), "Runs")
            yield SelectionPanel(self._selected_address)

    def on_mount(self) -> None:
        follow_runs(self.query_one("#runs", RowTable), self._show_runs)

    def _show_runs(self, entries: Sequence[JournalEntry]) -> None:
        self._runs = entries
        runs = self.query_one("#runs", RowTable)
        runs.show(_run_table(entries, self._owed), settled=runs.has_focus)

    def show(self, report: Report, snapshot: FleetSnapshot, settled: bool) -> None:
        assert isinstance(report, Dashboard)
        self._shown = report, snapshot
        attention, named = self.query_one(FindingsTable), self.query_one("#named", RowTable)
        was_clear = not attention.row_count
        attention.show_findings(report.findings, snapshot, report.links, settled=settled)
        # The first findings come after the fleet, and the cursor belongs on them.
        is_first = was_clear or not self._was_settled
        if is_first and attention.row_count and not self.query_one(TreeTable).cursor:
            self._last_focused = attention
            if isinstance(self.screen.focused, RowTable):
                self.screen.set_focus(attention)
        self._was_settled |= settled
        retitle(attention, _tally(report.findings.rows, report.acknowledged))
        fleet = _fleet_table(report.namespaces)
        self.query_one(TreeTable).show_tree(fleet, _regions(fleet.rows), settled=settled)
        named.display = bool(report.named.rows)
        named.show(report.named)
        if (deepest := self.query_one("#deepest", RowTable)).display:
            # Until it is used it keeps to the top, and does not scroll after a row that sinks.
            deepest.show(_deepest(snapshot), settled=settled and deepest.has_focus)
        if (owed := owed_counts(snapshot)) != self._owed:
            self._owed = owed
            if self._runs:
                self._show_runs(self._runs)
        self.query_one(SelectionPanel).redraw()

    def hints(self) -> Iterator[tuple[str, str]]:
        row = self.table.selected if self.table else None
        for action, label in super().hints():
            if action == "open" and isinstance(row, Finding) and self._shown:
                report, snapshot = self._shown
                label = remedy_for(snapshot, row, report.links).label
            elif action == "open" and isinstance(row, _Region):
                label = "fold"
            elif action == "acknowledge":
                label = "undo ack" if self.actions[action].endswith(" --clear") else "ack"
            if action == "filter":
                yield "next-table", "next panel"
            yield action, label

    def on_row_table_highlighted(self) -> None:
        self.query_one(SelectionPanel).redraw()

    def on_descendant_focus(self) -> None:
        self.query_one(SelectionPanel).redraw()

    def do_open(self) -> None:
        if self.table and isinstance(self.table.selected, _Region):
            self.query_one(TreeTable).do_fold()
        else:
            super().do_open()

    def do_down(self) -> None:
        self._move_to_table(1)

    def do_up(self) -> None:
        self._move_to_table(-1)

    def _move_to_table(self, step: int) -> None:
        """The cursor has reached the end of one table, and goes on into the next."""
        tables = [table for table in self.query(RowTable) if table.display and table.row_count]
        if self.table in tables and 0 <= (index := tables.index(self.table) + step) < len(tables):
            self.screen.set_focus(tables[index])

    def _selected_address(self) -> Address | None:
        """A row that has no charts of its own, such as a run, shows the busiest namespace's."""
        if not self._shown:
            return None
        snapshot, readings = self._shown[1], list(self._shown[1].readings.values())
        match self.table.selected if self.table else None:
            case Finding(address=name) | Reading(name=name) | Entity(address=name):
                address = Address(name)
                if snapshot.entity(address) or address in snapshot.readings:
                    return address
            case _Region(readings=own):
                readings = list(own)
        busiest = max(readings, key=lambda reading: reading.held or 0, default=None)
        return Address(busiest.name) if busiest else None


def _titled(table: RowTable, title: str) -> RowTable:
    table.border_title = safe(title)
    return table


def _tally(findings: Sequence[Finding], acknowledged: int) -> Content:
    counts = Counter(finding.severity for finding in findings[: len(findings) - acknowledged])
    tally = [safe(f"  {n:,} {severity}", severity.label.tone) for severity, n in counts.items()]
    if acknowledged:
        tally = tally or [safe("  nothing", Tone.GOOD)]
        tally.append(safe(f"  {acknowledged:,} acknowledged", Tone.MUTED))
    return Content.assemble("Needs attention", *tally)


def _regions(readings: Sequence[Reading]) -> list[Branch]:
    """A fleet whose regions are not known is a plain list."""
    regions: dict[str, list[Reading]] = {}
    for reading in readings:
        name = reading.resource.region if reading.resource else _NO_REGION
        regions.setdefault(name, []).append(reading)
    if not any(reading.resource for reading in readings):
        return []
    branches = []
    for name, own in sorted(regions.items(), key=lambda item: item[0] == _NO_REGION):
        region = _Region(name, own)
        children = [Branch(r.name, r.name, r, _key_of(region)) for r in own]
        branches.append(Branch(_key_of(region), name, region, None, children))
    return branches


def _key_of(row: Reading | _Region) -> str:
    return f"region {row.name}" if isinstance(row, _Region) else row.name


def _fleet_table(namespaces: Table[Reading]) -> Table[Any]:
    def with_regions(column: Column[Reading]) -> Column[Any]:
        def cell(row: Reading | _Region) -> Cell:
            if isinstance(row, Reading):
                return column.cell(row)
            return _outage(row) if column is namespaces.columns[-1] else ""

        def rank(row: Reading | _Region) -> Any:
            return column.sort(row) if column.sort and isinstance(row, Reading) else None

        return replace(column, cell=cell, sort=column.sort and rank)

    def actions(row: Reading | _Region) -> Mapping[str, str]:
        return namespaces.actions(row) if namespaces.actions and isinstance(row, Reading) else {}

    def giving_way(column: Column[Reading]) -> Column[Reading]:
        """On a narrow screen the trend goes first, unless it is saying how old the values are."""
        if column.title == "TREND":
            return replace(column, optional=not any(r.poll.failing_since for r in namespaces.rows))
        if column.title == "NAMESPACE":
            return replace(column, flexible=any(len(r.name) > _UNCUT for r in namespaces.rows))
        return column

    columns = [with_regions(giving_way(c)) for c in namespaces.columns if c.title != "REGION"]
    return Table(columns, namespaces.rows, key=_key_of, actions=actions)


def _outage(region: _Region) -> Cell:
    polls = [reading.poll for reading in region.readings]
    down = [p.failing_since for p in polls if p.failing_since and p.health is Health.UNREACHABLE]
    if len(down) == len(polls) and region.name != _NO_REGION:
        return Toned(f"DOWN for {show_duration(age(max(down)))}", Tone.CRITICAL)
    return Toned(f"{len(down)} of {len(polls)} unreachable", Tone.WARNING) if down else ""


def _deepest(snapshot: FleetSnapshot) -> Table[Entity]:
    holding = (e for r in snapshot.serving.values() if r.held for e in r.entities.values())
    entities = nlargest(
        _DEEPEST, (e for e in holding if e.active or e.dead_letter), key=lambda e: e.held
    )
    is_all_read = all(reading.held is not None for reading in snapshot.serving.values())
    empty = "No messages are waiting." if is_all_read else "None in what has been read so far."
    table = entity_table(snapshot, entities, empty)
    wanted = ("ADDRESS", "ACTIVE", "DEAD", "OLDEST", "GROWTH", "TREND", "NOTE")
    names, *columns = (column for column in table.columns if column.title in wanted)
    return replace(table, columns=[replace(names, cell=lambda e: short(e.address)), *columns])


def _run_table(
    entries: Sequence[JournalEntry], owed: Mapping[str, int] | None
) -> Table[JournalEntry]:
    """Those in progress come first, whichever process runs them."""
    table = run_table(sorted(entries, key=lambda entry: entry.status != "running"), owed)
    wanted = ("STATUS", "COMMAND", "STARTED", "PROGRESS")
    columns = [
        replace(column, flexible=True) if column.title == "PROGRESS" else column
        for column in table.columns
        if column.title in wanted
    ]
    return replace(table, columns=columns, empty="Nothing is running, and the journal is empty.")
