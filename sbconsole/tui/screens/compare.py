"""`compare`: copies side by side, a row for each field and for each line of the body."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from textual.app import ComposeResult

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.views import body_verdict, comparison_report, message_blocks
from sbconsole.commands.parser import Invocation
from sbconsole.commands.plugins.loading import installed
from sbconsole.model.report.blocks import (
    Block,
    Cell,
    Column,
    Comparison,
    Facts,
    Lines,
    Result,
    Table,
    Tone,
    Toned,
    show_cell,
)
from sbconsole.model.text import count_of
from sbconsole.tui.screens.view import ResultView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText, Scroller
from sbconsole.tui.widgets.table import RowTable


class _Row(NamedTuple):
    label: str
    values: Sequence[str]
    differs: bool
    is_body: bool = False


class CompareView(ResultView):
    """It opens on the first difference in the body. The selected row is given in full below."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._rows = RowTable(classes="panel")
        self._text = BlockText()
        self._detail = Scroller(self._text, id="detail", classes="panel")
        self._detail.display = False  # or it would take the focus while the table is empty
        self._comparison = Comparison([])

    def compose(self) -> ComposeResult:
        yield from (self._rows, self._detail)

    async def show(self, result: Result) -> None:
        assert isinstance(result, Comparison)
        self._comparison = result
        rows = list(_rows([message for _, message in result.messages]))
        columns: list[Column[_Row]] = [Column("", _label)]
        for index, name in enumerate(self._names):
            columns.append(Column(name, partial(_value, index), flexible=True))
        self._rows.show(Table(columns, rows))
        count = count_of(sum(row.differs for row in rows), "row differs", "rows differ")
        verdicts = (line for v in body_verdict(result, installed().decoders) for line in v.lines)
        verdict = next((show_cell(line)[0] for line in verdicts), "The bodies are the same.")
        self._rows.border_title = safe(f"{count}. {verdict}")
        self._rows.move_to(next((n for n, r in enumerate(rows) if r.differs and r.is_body), 0))
        self.on_row_table_highlighted()

    @property
    def blocks(self) -> Sequence[Block]:
        if self.error:
            return super().blocks
        return comparison_report(self._comparison, installed().decoders).blocks

    def hints(self) -> Iterator[tuple[str, str]]:
        if not self.error:
            yield from [("next-match", "next difference"), ("previous-match", "previous")]
        yield from super().hints()

    def do_next_match(self) -> None:
        self._jump(1)

    def do_previous_match(self) -> None:
        self._jump(-1)

    def on_row_table_highlighted(self) -> None:
        if row := self._rows.selected:
            self._detail.display, self._detail.border_title = True, safe(row.label)
            self._text.show([Facts(list(zip(self._names, row.values, strict=True)))])

    @property
    def _names(self) -> list[str]:
        return [f"{source} #{each.sequence_number}" for source, each in self._comparison.messages]

    def _jump(self, direction: int) -> None:
        rows, cursor = self._rows.as_shown().rows, self._rows.cursor
        ahead = ((cursor + direction * step) % len(rows) for step in range(1, len(rows) + 1))
        self._rows.move_to(next((index for index in ahead if rows[index].differs), cursor))


def _rows(messages: Sequence[Message]) -> Iterator[_Row]:
    details = [message_blocks(message, installed().decoders) for message in messages]
    for blocks in zip(*details, strict=True):
        if isinstance(blocks[0], Lines):
            yield from _body_rows([[show_cell(line)[0] for line in b.lines] for b in blocks])
            continue
        copies = [dict(_fields(block)) for block in blocks]
        for label in dict.fromkeys(label for copy in copies for label in copy):
            values = [copy.get(label, "") for copy in copies]
            yield _Row(label, values, len({copy.get(label) for copy in copies}) > 1)


def _fields(block: Block) -> Iterator[tuple[str, str]]:
    if isinstance(block, Facts):
        yield from ((label, show_cell(cell)[0]) for label, cell in block.items)
    elif isinstance(block, Table):
        for row in block.rows:
            name, kind, value = (show_cell(column.cell(row))[0] for column in block.columns)
            yield f"user.{name}", f"{value} ({kind})"


def _body_rows(bodies: Sequence[Sequence[str]]) -> Iterator[_Row]:
    """A line differs if another copy lacks it, so one added line does not mark all that follow.
    Where the copies have the same lines, it differs if it is out of place."""
    shared = set.intersection(*map(set, bodies))
    have_same_lines = all(shared.issuperset(body) for body in bodies)
    for number, values in enumerate(zip_longest(*bodies, fillvalue=""), 1):
        is_lacked = any(value and value not in shared for value in values)
        differs = len(set(values)) > 1 if have_same_lines else is_lacked
        yield _Row(f"Body line {number}", values, differs, is_body=True)


def _label(row: _Row) -> Cell:
    label = row.label[:24]
    return Toned(f"≠ {label}", Tone.WARNING) if row.differs else Toned(f"  {label}", Tone.MUTED)


def _value(index: int, row: _Row) -> Cell:
    return Toned(row.values[index], Tone.WARNING if row.differs else Tone.PLAIN)
