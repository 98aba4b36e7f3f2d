"""The tabs, and the views that have been opened from the current one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sbconsole.tui.views.view import View

_DEEPEST = 12


class Tab(NamedTuple):
    action: str
    title: str
    line: str


TABS = [
    Tab("overview", "Overview", "overview"),
    Tab("entities", "Entities", "status"),
    Tab("spillover", "Dead letters", "spillover"),
    Tab("replication", "Replication", "topology"),
    Tab("geo-dr", "Geo-DR", "pairs"),
    Tab("journal", "Journal", "journal list"),
]


class Stack:
    """A tab's own view is kept, with its selection, filter and order, for when it is next shown."""

    def __init__(self, make: Callable[[str], View]) -> None:
        self._make = make
        self._roots: dict[Tab, View] = {}
        self.tab = TABS[0]
        self.views: list[View] = []
        self.switch_to(self.tab)

    @property
    def front(self) -> View:
        return self.views[-1]

    def switch_to(self, tab: Tab) -> None:
        if tab not in self._roots:
            self._roots[tab] = self._make(tab.line)
        self.close()
        self.tab, self.views = tab, [self._roots[tab]]
        self.front.enter()

    def push(self, view: View) -> None:
        self.front.cover()
        self.views.append(view)
        if len(self.views) > _DEEPEST:
            self.views.pop(1).close()
        view.enter()

    def pop(self) -> None:
        if len(self.views) > 1:
            self.views.pop().close()
            self.front.enter()

    def note_change(self) -> None:
        """A change has ended. The views behind catch up when they come to the front."""
        for view in self.views:
            view.is_outdated = True
        self.front.enter()

    def close(self) -> None:
        for view in self.views:
            view.close()
