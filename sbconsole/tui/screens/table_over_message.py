"""The layout that `triage`, `find` and `session list` share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult

from sbconsole.amqp.message import Message
from sbconsole.commands.parser import Invocation
from sbconsole.model.report.blocks import Block, Report, Result, Table
from sbconsole.tui.screens.view import ResultView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.message_panes import MessagePanes
from sbconsole.tui.widgets.table import RowTable


class TableOverMessage(ResultView):
    """A report's table, which fills as it is read, over a message of the selected row."""

    is_markable: ClassVar[bool] = False

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._rows = RowTable(classes="panel", markable=self.is_markable)
        self._panes = MessagePanes()

    def message_of(self, row: Any) -> Message | None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._rows, self._panes)

    async def show(self, result: Result) -> None:
        assert isinstance(result, Report)
        self._show(result, settled=True)

    def show_so_far(self, report: Report) -> None:
        self._show(report, settled=False)

    @property
    def blocks(self) -> Sequence[Block]:
        return super().blocks if self.error else [self._rows.as_shown()]

    def show_message(self, message: Message | None) -> None:
        self._panes.show(message)

    def on_row_table_highlighted(self) -> None:
        message = self.message_of(self._rows.selected) if self._rows.row_count else None
        if message is not self._panes.message:
            self.show_message(message)

    def do_fold(self) -> None:
        self._panes.body.do_fold()

    def _show(self, report: Report, *, settled: bool) -> None:
        table = next(block for block in report.blocks if isinstance(block, Table))
        self._rows.border_title = safe(table.title)
        self._rows.show(table, settled=settled)
        self.on_row_table_highlighted()
