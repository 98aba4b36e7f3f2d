"""A check's findings as a list, over the whole of the selected one and its fix."""

from collections.abc import Sequence
from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Vertical

from sbconsole.commands.parser import Invocation
from sbconsole.model.address import Address
from sbconsole.model.checks.rule import line_that_fixes
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.report.blocks import (
    Block,
    Column,
    Facts,
    Lines,
    Report,
    Result,
    Table,
    show_cell,
)
from sbconsole.model.report.diagrams import short
from sbconsole.model.text import command_line
from sbconsole.tui.screens.view import ResultView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText
from sbconsole.tui.widgets.table import RowTable

_COLUMNS: list[Column[Finding]] = [
    Column("", lambda finding: finding.severity.label, sort=lambda finding: finding.severity.rank),
    Column("WHERE", lambda finding: short(finding.address), flexible=True),
    Column("WHAT IS WRONG", lambda finding: finding.message, flexible=True),
    Column("RULE", lambda finding: finding.rule, optional=True),
]


class _CheckTable(RowTable):
    """A finding that is read in full has its fix, which a short screen may have no room for."""

    def selected_in_full(self) -> Facts:
        return Facts([*super().selected_in_full().items, ("Fix", self.selected.fix)])


class CheckView(ResultView):
    """The view of `check`."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._report = Report()
        self._findings = _CheckTable(classes="panel")
        self._finding = BlockText(id="finding", classes="panel")
        self._silenced = BlockText(id="silenced", classes="panel")
        self._findings.border_title, self._silenced.border_title = "Checking", "Silenced"
        self._outlook = BlockText(id="outlook", classes="panel")
        self._finding.display = self._silenced.display = self._outlook.display = False

    def compose(self) -> ComposeResult:
        yield from (self._outlook, Vertical(self._findings, self._finding), self._silenced)

    @property
    def blocks(self) -> Sequence[Block]:
        return super().blocks if self.error or self.filter else self._report.blocks

    async def show(self, result: Result) -> None:
        assert isinstance(result, Report)
        self._report = result
        blocks = list(result.blocks)
        if "schemes" in result.data:  # With --region, what would move comes first.
            self._show_outlook(blocks.pop(0), blocks.pop(0))
        summary, *silenced = (block for block in blocks if isinstance(block, Lines))
        text, tone = show_cell(summary.lines[0])
        scope, _, verdict = text.removesuffix(".").partition(": ")
        self._findings.border_title = safe(verdict or scope, tone)
        self._findings.border_subtitle = safe(scope if verdict else "")
        self._findings.show(
            Table(
                _COLUMNS,
                result.data["findings"],
                empty="No check found anything in the way of a failover.",
                key=lambda finding: f"{finding.rule} {finding.address} {finding.message}",
                actions=self._actions,
            )
        )
        self._silenced.display = bool(silenced)
        self._silenced.show([Lines(block.lines) for block in silenced])
        self.on_row_table_highlighted()

    def _show_outlook(self, schemes: Block, remarks: Block) -> None:
        self._outlook.display, self._outlook.border_title = True, safe(schemes.title)
        self._outlook.show([replace(schemes, title=""), remarks])

    def on_row_table_highlighted(self) -> None:
        finding: Finding | None = self._findings.selected
        self._finding.display = finding is not None
        if finding:
            self._finding.border_title = safe(finding.address)
            self._finding.border_subtitle = safe(finding.rule)
            self._finding.show([Facts([("Found", finding.message), ("Fix", finding.fix)])])

    def _actions(self, finding: Finding) -> dict[str, str]:
        snapshot, name = self.app.snapshot, finding.address
        actions = {}
        if name in snapshot.readings or snapshot.entity(Address(name)):
            actions = dict.fromkeys(("open", "show"), command_line("show", name))
        return actions | {"open": line} if (line := line_that_fixes(finding)) else actions
