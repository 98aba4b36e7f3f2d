"""The hand-over report: its tables on the screen, and its Markdown to copy or save."""

from collections.abc import Iterator
from dataclasses import replace

from textual.actions import SkipAction

from sbconsole.commands.journal.report import HandoverReport
from sbconsole.model.report.blocks import Result
from sbconsole.tui.screens.report import ReportView


class HandoverView(ReportView):
    """The view of `report`."""

    _markdown = ""

    async def show(self, result: Result) -> None:
        assert isinstance(result, HandoverReport)
        self.title = "Hand-over report"
        self._markdown = f"{result.data['markdown']}\n"
        await super().show(replace(result, blocks=result.tables))

    def hints(self) -> Iterator[tuple[str, str]]:
        first, *rest = super().hints()
        yield first
        yield from [("save", "save Markdown"), ("copy", "copy"), ("note", "note")]
        yield from (hint for hint in rest if hint[0] != "save")

    def do_copy(self) -> None:
        if not self._markdown:
            raise SkipAction
        self.app.copy(self._markdown, "the report, as Markdown")

    def do_save(self) -> None:
        if not self._markdown:
            raise SkipAction
        self.app.save(self._markdown, ".md")
