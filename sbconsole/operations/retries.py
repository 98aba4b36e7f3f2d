"""Trying again after a failure that usually passes, such as throttling."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from sbconsole.model.errors import Throttled

T = TypeVar("T")

THROTTLE_TIMEOUT = 60.0
"""Seconds for which a throttled request is repeated, unless `--timeout` says otherwise."""


def doubled(first: float, times: int, longest: float) -> float:
    """A wait that has doubled that many times, but is never longer than `longest`."""
    return min(first * (1 << min(times, 16)), longest)


class Backoff:
    """The waits between attempts. They double up to `longest`, for `timeout` seconds in all."""

    def __init__(self, timeout: float, *, first: float = 0.25, longest: float = 10.0) -> None:
        self.deadline = time.monotonic() + timeout
        self._waits = (doubled(first, times, longest) for times in count())

    def next_wait(self, error: Exception | None = None) -> float | None:
        """Never less than Azure asked for. `None` if the wait would pass the deadline."""
        wait = max(next(self._waits), retry_after(error))
        return wait if time.monotonic() + wait <= self.deadline else None


def retry_after(error: Exception | None) -> float:
    """The seconds that Azure asked us to wait, if it did."""
    return error.retry_after if isinstance(error, Throttled) else 0.0


async def retry_throttled(attempt: Callable[[], Awaitable[T]], timeout: float) -> T:
    """Repeats a throttled request for up to `timeout` seconds, and then raises its last error."""
    backoff = Backoff(timeout)
    while True:
        try:
            return await attempt()
        except Throttled as error:
            if (wait := backoff.next_wait(error)) is None:
                raise
            await asyncio.sleep(wait)
