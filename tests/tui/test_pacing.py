"""What waits for a key must not wait for ever."""

import asyncio
import gc
from contextlib import nullcontext

import pytest

from sbconsole.tui.backend import Backend
from sbconsole.tui.pacing import Pacing


@pytest.fixture
def backend():
    backend = Backend(nullcontext())
    backend.start()
    yield backend
    backend.release()
    backend.close()


async def answer(_context):
    return "done"


async def test_a_held_backend_runs_nothing_until_it_is_released(backend):
    await backend.call(answer)
    backend.hold(at_most=60)
    work = backend.submit(answer)
    await asyncio.sleep(0.05)
    assert not work.done()
    backend.release()
    assert await asyncio.wrap_future(work) == "done"


async def test_keys_that_never_stop_and_paint_nothing_do_not_starve_a_run(backend):
    pacing = Pacing(backend)
    pacing.key_typed()
    work = backend.submit(answer)
    while not work.done():
        pacing.key_typed()
        await asyncio.sleep(0.005)
    await pacing.pause_in_typing(or_after=60)
    assert (work.result(), gc.isenabled()) == ("done", True)
