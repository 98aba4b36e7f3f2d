"""The table of findings, worded to fit the screen."""

from collections.abc import Sequence
from dataclasses import replace

from sbconsole.commands.watch.overview import quietly, toned, wordings
from sbconsole.commands.watch.remedies import remedy_for
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.replication.lag import Link
from sbconsole.model.report.blocks import Cell, Column, Facts, Table, Tone, Toned, show_cell
from sbconsole.model.report.column_widths import GAP, pad
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.operations.monitor.tracking import acknowledgement_of
from sbconsole.tui.widgets.table import RowTable

_MEASURED = 60  # findings
_FRAME = 5  # columns, for the border, the cursor and a scrollbar
_ROOM_FOR_REMEDIES = 110  # columns
_ROOM_FOR_A_CAUSE = 40


class FindingsTable(RowTable):
    """Its rows are shortened to fit, but are read in full and copied as they were written."""

    _whole: Table[Finding] = Table([], [])

    def show_findings(
        self,
        table: Table[Finding],
        snapshot: FleetSnapshot,
        links: Sequence[Link],
        *,
        settled: bool = True,
    ) -> None:
        self._whole, width, key = table, self.app.size.width, self.app.key_for("open")
        self.show(_fitted(table, snapshot, links, width, key), settled=settled)

    def as_shown(self) -> Table[Finding]:
        return replace(self._whole, rows=super().as_shown().rows)

    def selected_in_full(self) -> Facts:
        finding: Finding = self.selected
        severity, _, lasted, words = (column.cell(finding) for column in self._whole.columns)
        items = [("Severity", severity), ("Where", finding.address), ("For", lasted)]
        items += [("What", words), ("Rule", finding.rule)]
        return Facts([(label, cell) for label, cell in items if show_cell(cell)[0]])


def _fitted(
    table: Table[Finding], snapshot: FleetSnapshot, links: Sequence[Link], width: int, key: str
) -> Table[Finding]:
    """A narrow screen loses the remedies, then the figures, and last of all the cause.

    `key` is the one that runs a remedy.
    """

    def remedy(finding: Finding) -> Cell:
        return Toned(f"{key}: {remedy_for(snapshot, finding, links).label}", Tone.MUTED)

    def width_of(column: Column[Finding]) -> int:
        cells = (show_cell(column.cell(finding))[0] for finding in table.rows[:_MEASURED])
        return max(map(len, cells), default=0) + GAP

    def place(finding: Finding) -> str:
        text = show_cell(where.cell(finding))[0]
        return pad(text, for_places) if len(text) > for_places else text

    def words(finding: Finding) -> str:
        choices = wordings(snapshot, finding, links)
        if given := acknowledgement_of(snapshot, finding):
            whole, *shorter = quietly(given, finding.message)
            choices = [whole, *(quietly(given, text)[0] for text in choices[1:]), *shorter]
        return next((text for text in choices if len(text) <= for_words), choices[-1])

    severity, where, lasted, message = table.columns
    after = [Column("", remedy)] if key and width >= _ROOM_FOR_REMEDIES else []
    room = width - _FRAME - sum(map(width_of, (severity, lasted, *after))) - GAP
    for_places = min(width_of(where) - GAP, max(room - _ROOM_FOR_A_CAUSE, room // 3))
    for_words = room - for_places
    places = replace(where, cell=toned(snapshot, place), flexible=False)
    message = replace(message, cell=toned(snapshot, words))
    return replace(table, columns=[severity, places, lasted, message, *after])
