"""A request's time limit, which leaves out the time spent waiting for a token."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

SIGN_IN_TIMEOUT = 60


class _Stopwatch:
    """Runs while anything waits for a token. There is one for the process, because requests also
    wait for each other's tokens, behind a lock inside the SDK."""

    def __init__(self) -> None:
        self._waiting = 0
        self._total = self._since = 0.0

    @property
    def seconds(self) -> float:
        return self._total + (time.monotonic() - self._since if self._waiting else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._total, self._since = self.seconds, time.monotonic()
        self._waiting += change


signing_in = _Stopwatch()


class RepeatingTimer:
    """Calls `check` after a delay, and again after each delay that it returns.

    A function that scheduled itself would be in a reference cycle, which would keep the task's
    answer in memory. Closing this leaves no cycle.
    """

    def __init__(self, delay: float, check: Callable[[], float | None]) -> None:
        self._check, self._loop = check, asyncio.get_running_loop()
        self._timer = self._loop.call_later(delay, self._fire)

    def _fire(self) -> None:
        if (delay := self._check()) is not None:
            self._timer = self._loop.call_later(delay, self._fire)

    def close(self) -> None:
        self._timer.cancel()


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but extended by up to one sign-in: `az` can take most of a minute."""
    loop, signed_before = asyncio.get_running_loop(), signing_in.seconds
    due = loop.time() + seconds

    def check() -> float | None:
        left = due + min(signing_in.seconds - signed_before, SIGN_IN_TIMEOUT) - loop.time()
        if left > 0:
            return max(left, 0.05)
        limit.reschedule(loop.time())
        return None

    async with asyncio.timeout(None) as limit:
        with closing(RepeatingTimer(seconds, check)):
            yield


@contextmanager
def heeding_cancellation() -> Iterator[None]:
    """For reads only. The SDK uses `asyncio.wait_for`, which in Python 3.11 drops a cancellation
    that comes together with a frame. A scan would then go on after Ctrl-C."""
    task = asyncio.current_task()
    before = task.cancelling() if task else 0
    try:
        yield
    finally:
        if task and task.cancelling() > before:
            raise asyncio.CancelledError
