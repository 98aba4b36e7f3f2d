"""The command palette: the selection's actions, the commands, the addresses and the themes."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandInput, CommandPalette, Hit, Hits, Provider, SearchIcon

from sbconsole.commands.registry import Risk, Type
from sbconsole.config.console import BINDINGS, KEY_GROUPS
from sbconsole.model.report.diagrams import short
from sbconsole.model.text import command_line, without_secrets
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.frame import KeyBar

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_MOST = 40  # hits from each provider; more typing narrows them
_WIDEST = 104  # inside the frame that shell.tcss draws
_LABEL_WIDTH = 31
_WORD = re.compile(r"[^\W\d_]+")
_NEAR = 0.75
_OWN_ACTIONS = (*KEY_GROUPS["Tabs"], *KEY_GROUPS["This view"], "help", "quit")


class PaletteEntry(NamedTuple):
    """A line of the palette."""

    label: str
    meaning: str
    choose: Callable[[], object]
    key: str = ""


class _Entries(Provider):
    """Matches whole words, in any order. Textual's fuzzy matcher takes seconds over 10,000
    addresses, and finds almost any few letters in each."""

    app: ConsoleApp  # type: ignore[assignment]
    rank: ClassVar[int]
    """Among hits that match equally well, the higher comes first."""
    is_shown_at_first = True

    def entries(self) -> Iterator[PaletteEntry]:
        raise NotImplementedError

    async def discover(self) -> Hits:
        for entry in self.entries() if self.is_shown_at_first else ():
            yield self._hit(self.rank, entry, ())

    async def search(self, query: str) -> Hits:
        typed = query.casefold().split()
        words, found = [self._respelt(word) for word in typed], self._searchable
        for word in words:
            found = [pair for pair in found if word in pair[0]]
        wanted, doubt = " ".join(words), 1000 * (words != typed)
        scored = ((_closeness(entry.label, wanted), entry) for _, entry in found)
        for score, entry in heapq.nlargest(_MOST, scored, key=lambda pair: pair[0]):
            yield self._hit(score + self.rank - doubt, entry, words)

    async def shutdown(self) -> None:
        """A closed palette lingers until the next full collection, and this is most of its size."""
        self._searchable, self._vocabulary = [], set()

    @cached_property
    def _searchable(self) -> list[tuple[str, PaletteEntry]]:
        return [(f"{entry.label} {entry.meaning}".casefold(), entry) for entry in self.entries()]

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set(_WORD.findall(" ".join(e.label for _, e in self._searchable).casefold()))

    def _respelt(self, word: str) -> str:
        """Where nothing holds a word, each part of it stands for the nearest that is known."""

        def nearest(part: re.Match[str]) -> str:
            if any(part[0] in known for known in self._vocabulary):
                return part[0]
            return "".join(get_close_matches(part[0], self._vocabulary, 1, _NEAR)) or part[0]

        is_known = any(word in text for text, _ in self._searchable)
        return word if is_known else _WORD.sub(nearest, word)

    def _hit(self, score: float, entry: PaletteEntry, words: Sequence[str]) -> Hit:
        def choose() -> None:
            with self.app.surviving():
                entry.choose()
            self.app.redraw_frame()

        label = safe(without_secrets(entry.label), "heading")
        for word in words:
            label = label.highlight_regex(f"(?i){re.escape(word)}", style="underline")
        width, key = min(self.app.size.width - 6, _WIDEST), safe(f" {entry.key}", "accent")
        label = label.pad_right(max(2, _LABEL_WIDTH - label.cell_length))
        meaning, room = without_secrets(entry.meaning), width - key.cell_length
        meaning = short(meaning) if label.cell_length + len(meaning) > room else meaning
        left = label + safe(meaning, "muted")
        return Hit(score, left.truncate(room, ellipsis=True, pad=True) + key, choose, label.plain)


def _closeness(label: str, wanted: str) -> float:
    """The whole name beats its start, which beats any part, which beats only the meaning."""
    label = label.casefold()
    tests = (wanted == label, label.startswith(wanted), wanted.partition(" ")[0] in label)
    return 100 * sum(tests) - min(len(label), 99) / 100 * any(tests)


class _SelectionActions(_Entries):
    rank = 5

    def entries(self) -> Iterator[PaletteEntry]:
        app = self.app
        by_line: dict[str, list[str]] = {}
        for action, line in sorted(app.view.actions.items(), key=lambda pair: pair[0] != "open"):
            by_line.setdefault(line, []).append(action)
        for line, actions in by_line.items():
            label = BINDINGS.get(actions[-1], BINDINGS["open"]).meaning
            keys = " ".join(map(app.key_for, actions))
            yield PaletteEntry(label, line, partial(app.run_line, line), keys)
        # These open a form or an editor, and so have no command line yet.
        for action in dict(app.view.hints()):
            if action in KEY_GROUPS["Messages"] and action not in app.view.actions:
                run = partial(app.perform, action)
                yield PaletteEntry(BINDINGS[action].meaning, action, run, app.key_for(action))


class _Commands(_Entries):
    rank = 4

    def entries(self) -> Iterator[PaletteEntry]:
        for name, command in self.app.commands.items():
            if command.risk is not Risk.LOCAL:
                yield PaletteEntry(name, command.summary, partial(self.app.begin, command))


class _Addresses(_Entries):
    rank = 3
    is_shown_at_first = False

    def entries(self) -> Iterator[PaletteEntry]:
        for address, kind in self.app.offers(Type.ADDRESS):
            yield PaletteEntry(address, kind, partial(self._go_to, address))

    def _go_to(self, address: str) -> None:
        self.app.run_line(command_line("status", address))


class _ConsoleActions(_Entries):
    rank = 2

    def entries(self) -> Iterator[PaletteEntry]:
        app = self.app
        for action in _OWN_ACTIONS:
            label, meaning = f"console: {action}", BINDINGS[action].meaning
            yield PaletteEntry(label, meaning, partial(app.perform, action), app.key_for(action))


class _Themes(_Entries):
    rank = 1

    def entries(self) -> Iterator[PaletteEntry]:
        for name in self.app.theme_names:
            meaning = "In use" if name == self.app.theme else "For this session"
            yield PaletteEntry(f"theme: {name}", meaning, partial(self.app.use_theme, name))


class _FindText(_Entries):
    """Whatever is typed may be an order's number or a message's id, so this always comes last."""

    async def discover(self) -> Hits:
        yield NotImplemented

    async def search(self, query: str) -> Hits:
        if "find" in self.app.commands:
            text = query.removeprefix("find ").strip()
            line = command_line("find", *["--"] * text.startswith("-"), text)
            run = partial(self.app.run_line, line)
            entry = PaletteEntry(line, "Search the fleet's messages for it", run)
            yield self._hit(-10_000, entry, ())


class Palette(CommandPalette):
    """Textual's palette, in the console's frame and with its keys."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "escape", priority=True),
        Binding("tab,ctrl+n", "cursor_down", priority=True),
        Binding("shift+tab,ctrl+p", "command_list('cursor_up')", priority=True),
    ]

    def __init__(self) -> None:
        providers: list[Any] = _Entries.__subclasses__()
        super().__init__(providers, placeholder="A command, an address, a theme or text to find")
        self._width = self.app.size.width

    @property
    def is_settling(self) -> bool:
        """An Enter that was typed ahead must meet the hits of all the text before it."""
        is_searching = any(w.node is self and not w.is_finished for w in self.workers)
        return is_searching or not self.has_class("-ready")

    def compose(self) -> ComposeResult:
        yield from super().compose()
        keys = KeyBar()
        keys.show([("enter", "choose"), ("up/down", "move"), ("escape", "cancel")])
        yield keys

    def on_resize(self) -> None:
        """The hits were written for the old width, so the search is made again."""
        width, self._width = self._width, self.app.size.width
        if width != self._width:
            field = self.query_one(CommandInput)
            field.post_message(field.Changed(field, field.value))

    def on_mount(self) -> None:
        self.query_one(SearchIcon).icon = "›"
        self.query_one("#--container").border_title = "Search"
