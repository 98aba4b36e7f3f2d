"""A table whose rows fold. While it is sorted or filtered, it is a flat list."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from textual.actions import SkipAction

from sbconsole.model.report.blocks import Cell, Table, Tone, Toned
from sbconsole.tui.widgets.table import RowTable


class Branch(NamedTuple):
    """A row of a tree, with the rows under it."""

    key: str
    name: str
    row: Any
    parent: str | None = None
    children: Sequence["Branch"] = ()


class TreeTable(RowTable):
    """The tree is drawn in the first column, so it is as quick as any table."""

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:  # noqa: A002
        super().__init__(id=id, classes=classes)
        self._flat: Table[Any] = Table([], [], empty="")
        self._roots: Sequence[Branch] = ()
        self._branches: dict[str, Branch] = {}  # those that no fold hides
        self._folded: set[str] = set()
        self._is_settled = False

    def show_tree(self, flat: Table[Any], roots: Sequence[Branch], *, settled: bool) -> None:
        """`flat` must also give the cells, keys and actions of the rows that only the tree has."""
        self._flat, self._roots, self._is_settled = flat, roots, settled
        self._arrange()

    def as_shown(self) -> Table[Any]:
        """With whole names, which can be pasted into a command."""
        return replace(super().as_shown(), columns=self._flat.columns)

    @property
    def can_fold(self) -> bool:
        return bool(self._branches) and any(root.children for root in self._roots)

    def filter_by(self, text: str) -> None:
        changes_shape = bool(text) != bool(self.filter)
        self._filter_rows(self._arranged(text) if changes_shape else self._rows.table, text)

    def do_sort(self) -> None:
        super().do_sort()
        self._arrange()
        self.move_to(0)

    def do_reverse(self) -> None:
        super().do_reverse()
        self._arrange()
        self.move_to(0)

    def do_fold(self) -> None:
        """A row with nothing under it folds its parent."""
        branch = self._selected_branch()
        if key := branch.key if branch.children else branch.parent:
            self.select(key)
            self._refold(self._folded ^ {key})

    def do_left(self) -> None:
        branch = self._selected_branch()
        if branch.children and branch.key not in self._folded:
            self._refold(self._folded | {branch.key})
        elif branch.parent:
            self.select(branch.parent)

    def do_right(self) -> None:
        self._refold(self._folded - {self._selected_branch().key})

    def _selected_branch(self) -> Branch:
        if not self._branches:
            raise SkipAction
        return self._branch_of(self.selected)

    def _branch_of(self, row: Any) -> Branch:
        assert self._flat.key
        return self._branches[self._flat.key(row)]

    def _refold(self, folded: set[str]) -> None:
        self._folded = folded
        self.move_to(self.cursor)  # From now on the selection keeps to its row.
        self._arrange()

    def _arrange(self) -> None:
        self.show(self._arranged(self.filter), settled=self._is_settled)

    def _arranged(self, text: str) -> Table[Any]:
        table, self._branches = self._flat, {}
        if self._roots and not (text or self.is_sorted):
            self._add_unfolded(self._roots)
            names = replace(table.columns[0], cell=self._label)
            rows = [branch.row for branch in self._branches.values()]
            table = replace(table, columns=[names, *table.columns[1:]], rows=rows)
        return table

    def _add_unfolded(self, branches: Iterable[Branch]) -> None:
        for branch in branches:
            self._branches[branch.key] = branch
            if branch.children and branch.key not in self._folded:
                self._add_unfolded(branch.children)

    def _label(self, row: Any) -> Cell:
        branch = above = self._branch_of(row)
        indent = ""
        while above.parent:
            above, indent = self._branches[above.parent], indent + "  "
        sign = " " if not branch.children else "+" if branch.key in self._folded else "▾"
        is_heading = branch.children and not branch.parent
        return Toned(f"{indent}{sign} {branch.name}", Tone.HEADING if is_heading else Tone.PLAIN)
