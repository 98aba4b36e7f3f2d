"""Geo-DR: each pairing's two sides next to each other, and whether it is ready to fail over."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from sbconsole.commands.checks.check import check
from sbconsole.commands.parser import Invocation
from sbconsole.commands.watch.failovers import banner, owed_lines
from sbconsole.commands.watch.lag import lag_cell
from sbconsole.commands.watch.sides import SideRole, pair_role
from sbconsole.commands.watch.status import dead_cell, entity_table, staleness
from sbconsole.model.address import Address
from sbconsole.model.errors import ConsoleError
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.fleet.pairs import GEO_DR, Pair
from sbconsole.model.report.blocks import (
    Cell,
    Facts,
    Lines,
    Report,
    Table,
    Tone,
    Toned,
    show_cell,
)
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import now, show_moment
from sbconsole.operations.monitor.failovers import failed_over
from sbconsole.operations.monitor.lag import pair_link
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.tui.jobs import explain
from sbconsole.tui.repainting import retitle
from sbconsole.tui.screens.view import SnapshotView
from sbconsole.tui.text import safe, safe_cell
from sbconsole.tui.widgets.blocks import BlockText, Scroller
from sbconsole.tui.widgets.selection import SelectionPanel
from sbconsole.tui.widgets.table import RowTable


class _Readiness(NamedTuple):
    verdict: Toned
    details: Sequence[Toned] = ()
    checked_at: datetime | None = None


_CHECKING = _Readiness(Toned("checking", Tone.MUTED))


class GeoDrView(SnapshotView):
    """The view of `pairs`. A pairing is checked when it is selected, and again if it changes."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._readiness: dict[tuple[object, ...], _Readiness] = {}

    def compose(self) -> ComposeResult:
        yield RowTable(id="pairs", classes="panel")
        yield RowTable(id="former", classes="panel")
        with Horizontal(id="sides"):
            yield BlockText(id="primary", classes="panel")
            yield Static(id="between")
            yield BlockText(id="secondary", classes="panel")
        yield Scroller(BlockText(id="findings"), id="readiness", classes="panel")
        yield RowTable(id="held", classes="panel")
        yield SelectionPanel(self._serving_namespace)

    def on_mount(self) -> None:
        self.query_one("#pairs").border_title = safe("Pairings")
        self.query_one("#former").border_title = safe("Stranded: left behind by a failover")

    def show(self, report: Report, snapshot: FleetSnapshot, settled: bool) -> None:
        pairs, *former = (block for block in report.blocks if isinstance(block, Table))
        self.query_one("#pairs", RowTable).show(pairs, settled=settled)
        self.set_class(bool(former), "-stranded")
        for table in former:
            self.query_one("#former", RowTable).show(table)
        self._show_selected()

    def read_again(self) -> None:
        self._readiness.clear()
        super().read_again()

    def on_row_table_highlighted(self) -> None:
        self._show_selected()

    @property
    def _pair(self) -> Pair | None:
        pair: Pair | None = self.query_one("#pairs", RowTable).selected
        return pair

    def _serving_namespace(self) -> Address | None:
        pair, snapshot = self._pair, self.app.snapshot
        name = pair and _namespace_of(pair, pair.primary)
        return Address(name) if name and snapshot and name in snapshot.readings else None

    def _show_selected(self) -> None:
        pair, snapshot = self._pair, self.app.snapshot
        self.set_class(pair is None, "-empty")
        if not (pair and snapshot):
            return
        for name, side in (("primary", pair.primary), ("secondary", pair.secondary)):
            panel = self.query_one(f"#{name}", BlockText)
            role = pair_role(snapshot, pair, side) if side else None
            retitle(panel, safe(f"{name.capitalize()}: {side or 'none'}"))
            panel.set_class(role is SideRole.SERVES, "-serves")
            panel.set_class(role is SideRole.DOWN, "-down")
            panel.show([Facts(list(_side_facts(snapshot, pair, side)))])
        if (arrow := _arrow(pair)) != (between := self.query_one(Static)).content:
            between.update(arrow, layout=False)
        self._show_readiness(snapshot, pair)
        if (held := self.query_one("#held", RowTable)).display:
            reading = snapshot.readings.get(self._serving_namespace() or "")
            entities = sorted(reading.entities.values() if reading else (), key=lambda e: -e.held)
            retitle(held, safe("On the primary"))
            held.show(entity_table(snapshot, entities, "No entities are known."))
        self.query_one(SelectionPanel).redraw()

    def _show_readiness(self, snapshot: FleetSnapshot, pair: Pair) -> None:
        sides = (pair.primary, pair.secondary)
        state = (pair.name, pair.state, *((s, s and pair_role(snapshot, pair, s)) for s in sides))
        if state not in self._readiness:
            self._readiness = {k: v for k, v in self._readiness.items() if k[0] != pair.name}
            self._readiness[state] = _CHECKING
            self.run_worker(self._check(pair.name, state), group="check")
        verdict, details, checked_at = self._readiness[state]
        panel = self.query_one("#readiness")
        checked = safe(f"checked at {show_moment(checked_at)}" if checked_at else "")
        retitle(panel, Content.assemble("Ready to fail over?  ", safe_cell(verdict)), checked)
        lines = Lines([*_since_a_failover(snapshot, pair), *details, _cost(snapshot, pair)])
        self.query_one("#findings", BlockText).show([lines])

    async def _check(self, name: str, state: tuple[object, ...]) -> None:
        try:
            report = await self.app.backend.call(lambda c: check(c, name=name, fail_on="critical"))
            findings = report.data["findings"]
            found = _Readiness(_verdict(findings), list(map(_line, findings)), now())
        except ConsoleError as error:
            details = Toned(explain(error), Tone.WARNING)
            found = _Readiness(Toned("not known", Tone.WARNING), [details], now())
        if state in self._readiness:
            self._readiness[state] = found
            self._show_selected()


def _namespace_of(pair: Pair, side: str | None) -> str | None:
    """Under Geo-Replication both sides are regions of one namespace."""
    return side if pair.scheme == GEO_DR else pair.name


def _since_a_failover(snapshot: FleetSnapshot, pair: Pair) -> Iterator[Toned | str]:
    for scheme in failed_over(snapshot, pair.name):
        yield banner(snapshot, scheme)
        yield from owed_lines(scheme.owed)


def _side_facts(
    snapshot: FleetSnapshot, pair: Pair, side: str | None
) -> Iterator[tuple[str, Cell]]:
    if side is None:
        yield "Role", Toned("Nothing can take over.", Tone.CRITICAL)
        return
    yield "Role", pair_role(snapshot, pair, side).value
    reading = snapshot.readings.get(_namespace_of(pair, side) or "")
    if reading is None:
        yield "Note", Toned("It is not in the config.", Tone.WARNING)
        return
    resource = reading.resource
    region = resource.region if resource else None
    yield "Region", region if pair.scheme == GEO_DR else side
    units = f", {resource.capacity} MU" if resource and resource.capacity else ""
    yield "Tier", resource.tier + units if resource else None
    if side == pair.primary:
        yield "Active", reading.active
        yield "Dead letters", dead_cell(snapshot, reading.name, reading.dead)
        if stale := staleness(reading):
            yield "Counts are", stale
    elif pair.scheme == GEO_DR:
        yield "Messages", "not copied"
        yield "Pending changes", pair.pending_operations
    else:
        yield "Messages", "copied"
        yield "Behind by", lag_cell(snapshot, pair_link(snapshot, pair))


def _arrow(pair: Pair) -> Content:
    tone = Tone.GOOD if pair.protected else Tone.CRITICAL
    copied = ["settings", "only"] if pair.scheme == GEO_DR else ["settings,", "messages"]
    lines = [safe(pair.state, tone), safe("─────────▶" if pair.secondary else "", tone)]
    return Content("\n").join([*lines, *(safe(word, "muted") for word in copied if pair.secondary)])


def _verdict(findings: Sequence[Finding]) -> Toned:
    severities = {finding.severity for finding in findings}
    if Severity.CRITICAL in severities:
        return Toned("NO", Tone.CRITICAL)
    if Severity.UNKNOWN in severities:
        return Toned("not known", Tone.WARNING)
    if Severity.WARNING in severities:
        return Toned("yes, with warnings", Tone.WARNING)
    return Toned("yes", Tone.GOOD)


def _line(finding: Finding) -> Toned:
    label = finding.severity.label
    return Toned(f"{label.value} {finding.address}: {finding.message}", label.tone)


def _cost(snapshot: FleetSnapshot, pair: Pair) -> str:
    if pair.secondary is None:
        return f"To pair it again: {command_line('reprotect', pair.name)}"
    if pair.scheme != GEO_DR:
        lag = show_cell(lag_cell(snapshot, pair_link(snapshot, pair)))[0]
        forced = f"A forced one loses what is not yet replicated (lag {lag})."
        return f"A planned failover loses nothing. {forced}"
    reading = snapshot.readings.get(pair.primary or "")
    held = (
        "its messages" if not reading or reading.held is None else count_of(reading.held, "message")
    )
    return f"A failover now would leave {held} stranded on {pair.primary}, to be moved later."
