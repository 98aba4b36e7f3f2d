"""A timeout on lack of progress, so that a large message can cross a slow link."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from sbconsole.azure.deadlines import RepeatingTimer
from sbconsole.azure.errors import asking
from sbconsole.model.errors import Unreachable

_CHECKS_PER_TIMEOUT = 10


@asynccontextmanager
async def asking_until_stalled(
    subject: str, timeout: float, progress: Callable[[], object]
) -> AsyncIterator[None]:
    """Like `asking`, but the timeout starts again whenever the value of `progress` changes."""
    loop, interval = asyncio.get_running_loop(), timeout / _CHECKS_PER_TIMEOUT
    before = progress()

    def check() -> float:
        nonlocal before
        if (current := progress()) != before and not deadline.expired():
            deadline.reschedule(loop.time() + timeout)
        before = current
        return interval

    try:
        async with asyncio.timeout(timeout) as deadline, asking(subject, math.inf):
            with closing(RepeatingTimer(interval, check)):
                yield
    except TimeoutError:
        raise Unreachable(f"{subject}: no answer in {timeout:g}s.") from None
