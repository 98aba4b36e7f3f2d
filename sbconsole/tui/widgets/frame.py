"""What surrounds the view: the header and tabs above it; notes, breadcrumbs and keys below."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from sbconsole.model.fleet.readings import Health
from sbconsole.model.text import without_secrets
from sbconsole.model.times import age, now, show_duration
from sbconsole.tui.text import key_label, safe, textual_key, wrap

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp
    from sbconsole.tui.screens.view import View

_PRODUCTION = "PRODUCTION"
Hint = tuple[str, str]
"""A key, and what it does."""


class _Strip(Widget):
    """Text that is composed for the width it has, and repainted only if it has changed."""

    app: ConsoleApp
    _shown = Content()

    def compose_text(self, width: int) -> Content:
        raise NotImplementedError

    def redraw(self) -> None:
        text = self.compose_text(self.size.width or self.app.size.width)
        if not text.is_same(self._shown):
            self._shown = text
            self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.post_message(events.Key(textual_key(key), key if len(key) == 1 else None))

    def render(self) -> Content:
        return self._shown


class StatusHeader(_Strip):
    """The environment, the access, who is signed in, how much is answering, and the time."""

    def on_mount(self) -> None:
        self.set_class(_PRODUCTION in self._environments(), "-production")

    def compose_text(self, width: int) -> Content:
        readings = self.app.snapshot.readings.values()
        live = sum(reading.poll.health in (Health.OK, Health.SECONDARY) for reading in readings)
        right = Content.assemble(
            self._toned(
                f"  {live}/{len(readings)} live", "good" if live == len(readings) else "warning"
            ),
            f"  {now():%H:%M:%S}Z ",
        )
        context, environments = self.app.backend.context, self._environments()
        who = f"  as {context.azure.identity}" if context and context.azure.identity else ""
        is_demo = self.app.options.demo
        title, brief = (" sbconsole demo  ", " demo  ") if is_demo else (" sbconsole  ", " ")
        # Who is acting, and on what, matter more than the program's name.
        first = environments[:1]
        for name, named in ((title, environments), (title, first), (brief, first)):
            left = Content.assemble(
                self._toned(name, "accent"),
                self._toned(" + ".join(named), "heading"),
                safe(f"  {self._access()}{who}"),
            )
            if left.cell_length + right.cell_length <= width:
                break
        return _spread(left, right, width)

    def _toned(self, text: str, role: str) -> Content:
        """Production's own colours are the only ones known to be readable on its background."""
        return safe(text, "plain" if self.has_class("-production") else role)

    def _environments(self) -> list[str]:
        """Production comes first: one such namespace is enough to mark the whole console."""
        namespaces = self.app.settings.namespaces.values()
        others = {(n.environment or "").lower() for n in namespaces if not n.is_production}
        production = [_PRODUCTION] if any(n.is_production for n in namespaces) else []
        return [*production, *sorted(others - {""})] or ["no environment set"]

    def _access(self) -> str:
        locked = [namespace.read_only for namespace in self.app.settings.namespaces.values()]
        if self.app.options.read_only or all(locked):
            return "read-only"
        return f"{sum(locked)} read-only" if any(locked) else "read-write"


class NotesBar(_Strip):
    """What could not be read, in a few lines at most."""

    _notes: Sequence[str] = ()

    def show(self, notes: Sequence[str]) -> None:
        self._notes = [without_secrets(note) for note in notes]
        self.redraw()
        self.display = bool(notes)
        self.styles.height = self._shown.plain.count("\n") + 1

    def compose_text(self, width: int) -> Content:
        # A run's box needs the room on a short screen.
        notes, most = self._notes, max(2, self.app.size.height // 10)
        most = 1 if self.app.runs and self.screen.has_class("-short") else most
        lines = [
            safe(f"{'   ' if number else ' ! '}{line}", "warning")
            for note in notes[: most + 1]
            for number, line in enumerate(wrap(" ".join(note.split()), width - 4))
        ]
        if len(lines) > most:
            lines = [safe(f" ! {note}", "warning") for note in notes[:most]]
            label = f"+{len(notes) - most} more" if len(notes) > most else "in full"
            lines[-1] = _spread(lines[-1], _hints(self.app.keyed([("notes", label)]), width), width)
        return Content("\n").join(lines)


class Breadcrumbs(_Strip):
    """The tab, the views behind this one, its whole command line, and its state."""

    _views: Sequence[View] = ()

    def show(self, views: Sequence[View]) -> None:
        self._views = views
        self.redraw()

    def compose_text(self, width: int) -> Content:
        if not self._views:
            return Content()
        *behind, view = self._views
        states = [
            (view.filter and f"/{view.filter}", "accent"),
            (view.activity and f"{view.activity[:40]}…", "warning"),
            ("" if view.activity else _age(view), "warning" if view.is_outdated else "muted"),
            (view.position, "muted"),
        ]
        right = Content.assemble(*(safe(f" {text} ", role) for text, role in states if text))
        last = safe(f"{without_secrets(view.line)} ", "heading")
        tab, lines = self._views[0].title, [without_secrets(opened.line) for opened in behind[1:]]
        alone = "" if view.line.startswith(tab.lower()) else f"{tab}: "
        for trail in ([tab, *lines], [tab, *(line.split()[0] for line in lines)], ["…"]):
            crumbs = "".join(f"{crumb} › " for crumb in trail) if behind else alone
            left = safe(f" {crumbs}", "muted") + last
            if left.cell_length + right.cell_length <= width:
                break
        return _spread(left, right, width)


class KeyBar(_Strip):
    """As many keys as fit whole, and a click presses one. Textual's Footer mounts a widget for
    each key whenever they change, which here is at every row."""

    _keys: Sequence[Hint] = ()
    _always: Sequence[Hint] = ()

    def show(self, keys: Sequence[Hint], always: Sequence[Hint] = ()) -> None:
        if (keys, always) != (self._keys, self._always):
            self._keys, self._always = keys, always
            if self.is_attached:
                self.redraw()

    def compose_text(self, width: int) -> Content:
        always = _hints(self._always, width)
        return _spread(_hints(self._keys, width - always.cell_length), always, width)


def _age(view: View) -> str:
    if view.read_at is None:
        return ""
    old = f"{show_duration(age(view.read_at)).partition(' ')[0]} old"
    return f"{old}, from before a change" if view.is_outdated else old


def _hints(hints: Sequence[Hint], width: int) -> Content:
    parts = []
    for key, label in hints:
        hint = safe(f" {key_label(key)} ", "accent").stylize("bold") + safe(f"{label} ")
        if (width := width - hint.cell_length) < 0:
            break
        parts.append(hint.stylize(Style.from_meta({"key": key})))
    return Content.assemble(*parts)


def _spread(left: Content, right: Content, width: int) -> Content:
    """One part at each end. The left one gives way."""
    return left.truncate(max(1, width - right.cell_length), ellipsis=True, pad=True) + right
