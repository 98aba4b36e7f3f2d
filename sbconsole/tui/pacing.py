"""A key comes first. Python runs one thread at a time, so other work would add to its delay."""

import asyncio
import gc
import time
from contextlib import suppress
from typing import NoReturn

from sbconsole.tui.backend import Backend

_LONGEST_HOLD = 0.08  # seconds, as are the other times
_TIME_TO_WRITE = 0.003  # Another thread writes a frame to the terminal.
_PAUSE, _LONG_PAUSE = 0.15, 0.6
_COLLECT_EVERY = 10.0
_NEW_OBJECTS = 20_000


class Pacing:
    """Holds the backend and the garbage collector still from a key until its repaint, and keeps
    slow work for pauses in typing."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._typed_at = 0.0
        self._key_finished = asyncio.Event()
        self._release_timer: asyncio.TimerHandle | None = None

    def key_typed(self) -> None:
        self._typed_at = time.monotonic()
        if not self._release_timer:
            gc.disable()
            self._backend.hold(at_most=_LONGEST_HOLD)
        self._release_in(_LONGEST_HOLD)

    def screen_painted(self) -> None:
        if self._release_timer:
            self._typed_at = time.monotonic()  # A pause begins when the key has had its effect.
            self._release_in(_TIME_TO_WRITE)

    def release(self) -> None:
        self._release_timer = None
        self._backend.release()
        gc.enable()
        if gc.get_count()[0] > _NEW_OBJECTS:  # before Python does so in the way of a key
            gc.collect(0)
        self._key_finished.set()
        self._key_finished.clear()

    async def pause_in_typing(self, *, or_after: float, lasting: float = _PAUSE) -> None:
        """If no pause comes, it returns just after a key's repaint, with the next key far off."""
        deadline = time.monotonic() + or_after
        while (left := self._typed_at + lasting - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._key_finished.wait()
                if time.monotonic() > deadline:
                    return

    async def keep_collecting_garbage(self) -> NoReturn:
        """Textual's old lines are cycles, and it takes a while to find them among a fleet's
        objects. Python is left to look only among the newest."""
        await self._collect_garbage_soon()
        gc.freeze()  # By now the SDKs are loaded, and they need not be searched each time.
        while True:
            await self._collect_garbage_soon()

    async def _collect_garbage_soon(self) -> None:
        await asyncio.sleep(_COLLECT_EVERY)
        await self.pause_in_typing(or_after=2 * _COLLECT_EVERY, lasting=_LONG_PAUSE)
        gc.collect()

    def _release_in(self, seconds: float) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        self._release_timer = asyncio.get_running_loop().call_later(seconds, self.release)
