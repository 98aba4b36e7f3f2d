"""Keys that arrive in a burst, as over a slow link, take effect in the order they were typed.

Each of Textual's widgets has a queue of its own, and a key goes to whichever has the focus when
the key arrives. So the text after `:` would miss the bar, and an Enter could overtake the Esc
before it. Here each key waits until the one before has been handled by every widget.
"""

import asyncio
import time
from collections import deque
from typing import Any

from textual.app import App
from textual.events import Event
from textual.widget import Widget

_LONGEST_WAIT = 2.0
_LONGEST_TURN = 0.01  # A turn counts for no more, so that a slow machine keeps the order too.
_QUIET_TURNS = 3  # of the event loop: a message is in no queue while it is being handled


class Typeahead:
    """Holds keys and pastes back, and posts them to the app again one at a time."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._held: deque[Event] = deque()
        self._released: Event | None = None
        self._waiting: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._waiting is None

    def admit(self, event: Event) -> bool:
        """Whether the event may be handled now. If not, it will come again."""
        if not self._app.screen_stack:  # The console is closing.
            return False
        if self._waiting and event is not self._released:
            self._held.append(event)
            return False
        self._waiting = asyncio.create_task(self._release_next())
        return True

    async def _release_next(self) -> None:
        waited, quiet = 0.0, 0
        while quiet < _QUIET_TURNS and waited < _LONGEST_WAIT and self._app.screen_stack:
            quiet, began = 0 if self._is_busy() else quiet + 1, time.monotonic()
            await asyncio.sleep(0.005 if self._is_settling() else 0)
            waited += min(time.monotonic() - began, _LONGEST_TURN)
        if self._held:
            self._released = self._held.popleft()
            self._app.post_message(self._released)
        else:
            self._waiting = None

    def _is_settling(self) -> bool:
        return any(getattr(screen, "is_settling", False) for screen in self._app.screen_stack[-1:])

    def _is_busy(self) -> bool:
        app = self._app
        if app.message_queue_size or self._is_settling():
            return True
        return any(map(_has_work, app.screen_stack))


def _has_work(widget: Widget) -> bool:
    return (
        not widget.is_mounted
        or bool(widget.message_queue_size)
        or (widget.display and any(map(_has_work, widget.children)))
    )
