"""Entities: a tree of namespaces, topics and subscriptions, with charts of the selected row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal

from sbconsole.commands.parser import Invocation
from sbconsole.commands.watch.backlogs import oldest_column, rate_columns
from sbconsole.commands.watch.overview import namespace_actions
from sbconsole.commands.watch.status import dead_cell, entity_actions, staleness
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.report.blocks import Cell, Column, Report, Table, Tone, Toned
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.tui.repainting import retitle
from sbconsole.tui.screens.entity_keys import EntityKeys
from sbconsole.tui.screens.view import SnapshotView
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.selection import SelectionPanel
from sbconsole.tui.widgets.tree import Branch, TreeTable

_Row = Entity | Reading


@dataclass(frozen=True, kw_only=True)
class _TreeReport(Report):
    table: Table[_Row]
    roots: Sequence[Branch]


class EntitiesView(EntityKeys, SnapshotView):
    """The view of `status`."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._trees: dict[str, tuple[list[Entity], list[Branch]]] = {}  # by namespace

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield TreeTable(classes="panel")
            yield SelectionPanel(self._selected_address)

    def draw(self, snapshot: FleetSnapshot) -> Report:
        report = super().draw(snapshot)
        entities = report.blocks[0]
        assert isinstance(entities, Table)
        columns = [_with_totals(snapshot, column) for column in entities.columns]
        table = Table(
            columns,
            entities.rows,
            empty=entities.empty,
            key=_address_of,
            actions=lambda row: _actions(snapshot, row),
        )
        roots = self._tree(snapshot, entities.rows)
        return _TreeReport(notes=report.notes, exit=report.exit, table=table, roots=roots)

    def show(self, report: Report, snapshot: FleetSnapshot, settled: bool) -> None:
        assert isinstance(report, _TreeReport)
        tree, count = self.query_one(TreeTable), len(report.table.rows)
        where = self.arguments["glob"] or count_of(len(self.namespaces), "namespace")
        retitle(tree, safe(f"{count_of(count, 'entity', 'entities')} in {where}"))
        tree.show_tree(report.table, report.roots, settled=settled)
        self.query_one(SelectionPanel).redraw()

    def hints(self) -> Iterator[tuple[str, str]]:
        own = list(self.entity_hints())
        for action, label in super().hints():
            yield action, label
            if action == "filter" and self.query_one(TreeTable).can_fold:
                yield "fold", "fold"
            if action == "open":
                yield from own[:1]
            if action == "sort":
                yield from own[1:]

    @property
    def subject(self) -> Address | None:
        return self._selected_address() or next(map(Address, self.namespaces), None)

    def on_row_table_highlighted(self) -> None:
        self.query_one(SelectionPanel).redraw()

    def _tree(self, snapshot: FleetSnapshot, entities: Sequence[Entity]) -> list[Branch]:
        """Only a namespace whose entities have changed gets new branches, as a fleet is big."""
        by_namespace = defaultdict(list)
        for entity in entities:
            by_namespace[entity.address.namespace].append(entity)
        if len(by_namespace) == 1:  # It needs no row, since the title names it.
            return _branches(entities, None)
        for name, own in by_namespace.items():
            if name not in self._trees or self._trees[name][0] != own:
                self._trees[name] = own, _branches(own, name)
        return [
            Branch(name, name, reading, None, self._trees[name][1])
            for name, reading in snapshot.readings.items()
            if name in by_namespace
        ]

    def _selected_address(self) -> Address | None:
        row = self.query_one(TreeTable).selected
        return None if row is None else _address_of(row)


def _address_of(row: _Row) -> Address:
    return row.address if isinstance(row, Entity) else Address(row.name)


def _actions(snapshot: FleetSnapshot, row: _Row) -> dict[str, str]:
    if isinstance(row, Entity):
        return entity_actions(row)
    return namespace_actions(snapshot, row.name) | {"open": command_line("show", row.name)}


def _with_totals(snapshot: FleetSnapshot, column: Column[Entity]) -> Column[Any]:
    """The same column, with a cell for a namespace's row too."""
    of_any_row = [oldest_column(snapshot, _address_of), *rate_columns(snapshot, _address_of)]
    shared = {each.title: each for each in of_any_row}

    def cell(row: _Row) -> Cell:
        if isinstance(row, Entity):
            return column.cell(row)
        if column.title in shared:
            return shared[column.title].cell(row)
        totals: dict[str, Cell] = {
            "ADDRESS": row.name,
            "ACTIVE": row.active,
            "DEAD": dead_cell(snapshot, row.name, row.dead),
            "KIND": Toned("namespace", Tone.MUTED),
            "NOTE": staleness(row),
        }
        return totals.get(column.title, "")

    def rank(row: _Row) -> Any:
        return column.sort(row) if column.sort and isinstance(row, Entity) else None

    return replace(column, cell=cell, sort=column.sort and rank)


def _branches(entities: Sequence[Entity], parent: str | None) -> list[Branch]:
    """A subscription stands alone if a pattern has left out its topic."""
    branches: list[Branch] = []
    topics: dict[str, list[Branch]] = {}
    for entity in sorted(entities, key=lambda entity: entity.address):
        address = entity.address
        topic = address.send_target if entity.kind is Kind.SUBSCRIPTION else ""
        if topic in topics:
            topics[topic].append(Branch(address, address.subscription or "", entity, topic))
        else:
            children = topics.setdefault(address, []) if entity.kind is Kind.TOPIC else ()
            branches.append(Branch(address, address.path, entity, parent, children))
    return branches
