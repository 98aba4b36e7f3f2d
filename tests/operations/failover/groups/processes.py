"""sbconsole as a real process that can be killed at a chosen point, forked so as to start quickly."""

import json
import multiprocessing
import os
import signal
from contextlib import redirect_stderr, redirect_stdout
from uuid import uuid4

from sbconsole.azure.administration import Administration
from sbconsole.cli.main import run
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.outlet import Outlet
from sbconsole.store.ledger import Ledger, Stage
from tests.support import loopback
from tests.support.cli import Ran

KILLED = -signal.SIGKILL

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "sbconsole.azure.messaging",
        "sbconsole.azure.metrics",
        "sbconsole.azure.resources",
        "sbconsole.commands.recovery",
        "sbconsole.operations.failover.groups",
    ]
)


def in_a_process(cli, line, deaths=None):
    """With `deaths`, a file, it is killed at the first point that the file does not list yet."""
    out, err = (cli.config.with_name(uuid4().hex) for _ in range(2))
    process = _FORKS.Process(target=_main, args=(cli.words(line), out, err, deaths), daemon=True)
    process.start()
    process.join(120)
    process.kill()
    return Ran(process.exitcode, out.read_text(), err.read_text())


def _main(words, out, err, deaths):
    loopback.install()
    if deaths:
        _set_traps(deaths)
    with out.open("w") as stdout, err.open("w", buffering=1) as stderr:  # noqa: SIM117
        with redirect_stdout(stdout), redirect_stderr(stderr):
            code = run(words)
    os._exit(code)


def _set_traps(deaths):
    """As each step begins, and between each change at the broker and its record in the journal."""

    def die_once(point):
        known = json.loads(deaths.read_text())
        if point not in known:
            deaths.write_text(json.dumps([*known, point]))
            os.kill(os.getpid(), signal.SIGKILL)

    note, update, send, mark = Run.note, Administration.update, Outlet.send, Ledger.mark

    def noting(self, text):
        note(self, text)
        if text.startswith("Step "):
            die_once(text.partition(", ")[2].partition(": ")[0])

    async def updating(self, *arguments, **settings):
        await update(self, *arguments, **settings)
        die_once("updated")

    async def sending(self, *arguments):
        await send(self, *arguments)
        die_once("sent")

    def marking(self, numbers, stage):
        if numbers and stage is Stage.REMOVED:
            die_once("removed")
        mark(self, numbers, stage)

    Run.note, Administration.update, Outlet.send, Ledger.mark = noting, updating, sending, marking
