"""A console under Textual's pilot, on the test's sandbox."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.css.stylesheet import Stylesheet
from textual.geometry import Size

from sbconsole.commands.parser import Options
from sbconsole.config.loading import load
from sbconsole.tui.app import ConsoleApp
from sbconsole.tui.text import textual_key
from tests.tui import golden

TIMEOUT = float(os.environ.get("CONSOLE_TIMEOUT", "30"))
NARROW, WIDE = (80, 24), (160, 50)
_DIALOG = ".dialog, Palette #--container"
_PARSED_STYLES = {}


class Console:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    def in_front(self, part):
        """The whole screen, or only a part, since what is around it is live. A dialog has keys."""
        if not (parts := self.app.screen.query(part)):
            return self.text
        box, strips = parts.first().region, self.strips
        inside = [strip.crop(box.x, box.right) for strip in strips[box.y : box.bottom]]
        keys = strips[-1:] if self.app.screen.is_modal else []
        return "\n".join(strip.text for strip in inside + keys)

    @property
    def selected(self):
        found = re.search(r"^.*?[│|]▸(.*)|^▸(.*)", self.text, re.MULTILINE)
        return found[1] or found[2] if found else ""

    def press(self, *keys):
        """In one burst, as over a slow link."""
        for key in keys:
            character = " " if key == "space" else key if len(key) == 1 else None
            self.app.post_message(events.Key(textual_key(key), character))

    def paste(self, text, *keys):
        """Text costs one repaint if it is pasted, and one for each letter if it is typed."""
        self.app.post_message(events.Paste(text))
        self.press(*keys)

    def run(self, line):
        self.press(":")
        self.paste(line, "enter")

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert self.app.crash is None, repr(self.app.crash)
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.04)

    async def settles(self):
        """Every key has been handled, and the screen drawn."""
        await asyncio.sleep(0.02)
        await self.until(lambda: self.app.typeahead.is_idle)
        await self.pilot.pause(0.01)

    async def sees(self, *patterns):
        def shows_all():
            text = self.text
            return all(re.search(pattern, text) for pattern in patterns)

        await self.until(shows_all)

    async def no_longer_sees(self, pattern):
        await self.until(lambda: not re.search(pattern, self.text))

    async def selects(self, pattern):
        await self.until(lambda: re.search(pattern, self.selected))

    async def matches(self, name, part):
        """Waits for the screen that goldens/NAME-WIDTH.txt pins. UPDATE_GOLDENS=1 writes it."""
        path = golden.FOLDER / f"{name}-{self.app.size.width}.txt"
        self.app.clear_notifications()
        if os.environ.get("UPDATE_GOLDENS"):
            await self.settles()
            for _ in range(15):  # Many short waits stretch on a busy machine, where one would not.
                await asyncio.sleep(0.1)
            path.write_text(golden.masked(self.in_front(part)), encoding="utf-8")
        expected, deadline = path.read_text(encoding="utf-8"), time.monotonic() + TIMEOUT
        while not golden.alike(shown := golden.masked(self.in_front(part)), expected):
            assert time.monotonic() < deadline or shown == expected, shown
            await asyncio.sleep(0.05)

    async def matches_at_both_sizes(self, name, part=_DIALOG):
        """Cheaper than a console for each. It ends at the size it began with."""
        began = tuple(self.app.size)
        for size in dict.fromkeys([began, NARROW, WIDE]):
            await self.resize(size)
            await self.matches(name, part)
        await self.resize(began)

    async def resize(self, size):
        """The pilot's own way also waits, for up to a second, until every thread is idle."""
        if size != self.app.size:
            self.app._driver._size = new = Size(*size)
            self.app.post_message(events.Resize(new, new))
            await self.settles()


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("LOGNAME", "ana")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
    # On a busy machine a key may take longer than the console would wait before sending the next.
    monkeypatch.setattr("sbconsole.tui.typeahead._LONGEST_WAIT", TIMEOUT / 2)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _parse_styles_once(monkeypatch):
    """Each console would parse the same stylesheets, which is a tenth of a short test."""
    parse = Stylesheet._parse_rules

    def remembered(sheet, *source, **options):
        key = (*source, *options.items(), *sheet._variables.items())
        if key not in _PARSED_STYLES:
            _PARSED_STYLES[key] = parse(sheet, *source, **options)
        return _PARSED_STYLES[key]

    monkeypatch.setattr(Stylesheet, "_parse_rules", remembered)


@pytest.fixture
def open_console(cli):
    """`async with open_console() as console`. Its config is that of `cli`."""

    @asynccontextmanager
    async def opened(line=None, size=NARROW, **options):
        app = ConsoleApp(load(cli.config), cli.state_dir, Options(**options))
        try:
            async with app.run_test(size=size, notifications=True) as pilot:
                console = Console(app, pilot)
                if line:
                    console.run(line)
                yield console
        finally:
            await asyncio.sleep(0)  # the views' tasks end
            app.backend.close()
        assert app.crash is None

    return opened
