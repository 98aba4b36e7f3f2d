"""The context, on an event loop of its own: the SDKs stall a loop, and the screen must not wait."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

from sbconsole.operations.context import Context

T = TypeVar("T")

_TIME_TO_TIDY = 2.0


class _HoldableLoop(asyncio.SelectorEventLoop):
    """Another thread can hold it still before its next step, ahead of all that is queued."""

    def __init__(self) -> None:
        super().__init__()
        self.released = threading.Event()
        self.held_until = 0.0

    def call_soon(self, *call: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._once_released, *call, **options)

    def _once_released(self, callback: Callable[..., object], *args: Any) -> None:
        if (left := self.held_until - self.time()) > 0:
            self.released.wait(left)
        callback(*args)


class Backend:
    """Work may be submitted at once. It begins after `start`."""

    def __init__(self, opening: AbstractAsyncContextManager[Context]) -> None:
        self.context: Context | None = None
        """Other threads may read only what never changes under them, such as the board."""
        self._opening = opening
        self._loop = _HoldableLoop()
        self._opened: asyncio.Future[Context] = self._loop.create_future()
        self._closing = asyncio.Event()
        self._work: set[asyncio.Task[object]] = set()
        self._thread = threading.Thread(target=self._serve, name="backend", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def submit(self, work: Callable[[Context], Awaitable[T]]) -> Future[T]:
        async def with_context() -> T:
            if task := asyncio.current_task():
                self._work.add(task)
                task.add_done_callback(self._work.discard)
            return await work(await asyncio.shield(self._opened))

        return asyncio.run_coroutine_threadsafe(with_context(), self._loop)

    async def call(self, work: Callable[[Context], Awaitable[T]]) -> T:
        """From another loop. Cancelling the caller cancels the work."""
        return await asyncio.wrap_future(self.submit(work))

    def tell(self, action: Callable[[], object]) -> None:
        """Safe from any thread, and from a signal handler."""
        with suppress(RuntimeError):  # it has closed
            self._loop.call_soon_threadsafe(action)

    def hold(self, *, at_most: float) -> None:
        """Nothing runs on it until `release`, or for that many seconds."""
        self._loop.released.clear()
        self._loop.held_until = self._loop.time() + at_most

    def release(self) -> None:
        self._loop.released.set()

    def close(self) -> None:
        """Cancels whatever is left, and waits for it to tidy up."""
        self.start()
        self.tell(self._closing.set)
        self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._hold_open())

    async def _hold_open(self) -> None:
        async with self._opening as self.context:
            self._opened.set_result(self.context)
            await self._closing.wait()
            doomed = set(self._work)
            while self._work:
                for task in doomed:
                    task.cancel()
                await asyncio.wait(self._work, timeout=_TIME_TO_TIDY)
                # A library can swallow a cancellation, and a task group never repeats one.
                doomed = asyncio.all_tasks() - {asyncio.current_task()}
