"""Opening the console on a terminal, and leaving it with no run torn."""

from __future__ import annotations

import asyncio
import asyncio.sslproto
import gc
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path

from sbconsole.commands.parser import Options
from sbconsole.config.settings import Settings
from sbconsole.model.crashes import describe_crash
from sbconsole.model.errors import BadInput, Exit
from sbconsole.model.report.blocks import Report
from sbconsole.model.text import printable_lines, without_secrets
from sbconsole.tui.app import ConsoleApp
from sbconsole.tui.handover import hand_over
from sbconsole.tui.jobs import Job

_SAFE_POINT_TIMEOUT = 90.0
_SIGNALS = {
    signal.SIGHUP: "the terminal hung up",
    signal.SIGTERM: "the console was terminated",
    signal.SIGINT: "the console was interrupted",
}


def run_console(settings: Settings, state_dir: Path, options: Options) -> Exit:
    if not (os.isatty(0) and os.isatty(2)) or os.environ.get("TERM") == "dumb":
        raise BadInput(
            "The console needs a terminal. Over SSH, use ssh -t. "
            "In a script, give a command, such as: sbconsole status"
        )
    _favour_the_screen()
    _shrink_tls_buffers()
    app = ConsoleApp(settings, state_dir, options)
    try:
        with _leaving_on_signals(app):
            app.run(mouse=settings.console.mouse)
            code = _wind_down(app)
    finally:
        app.backend.close()
    if app.crash:
        _tell(describe_crash(app.crash))
    return Exit.worst(code, Exit.FAILED if app.crash else Exit.DONE)


def _favour_the_screen() -> None:
    """A key waits for the backend to give up the interpreter, several times before its repaint,
    and for any full collection of a big fleet's objects."""
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(60_000, 1, 100_000)  # The oldest objects wait for a pause in typing.


def _shrink_tls_buffers() -> None:
    """asyncio gives each connection 256 KB, and a big fleet keeps hundreds open."""
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024


@contextmanager
def _leaving_on_signals(app: ConsoleApp) -> Iterator[None]:
    """Runs are told at once, even if the screen is stuck behind a stalled connection."""

    def leave(number: int, _: object) -> None:
        if app.reason_to_leave and number == signal.SIGINT:
            raise KeyboardInterrupt
        app.leave(_SIGNALS[signal.Signals(number)])

    before = {number: signal.signal(number, leave) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _wind_down(app: ConsoleApp) -> Exit:
    app.leave("the console closed")
    jobs = app.jobs_at_leaving
    if any(job.is_running for job in jobs):
        _tell("Stopping at a safe point. Ctrl-C does not wait; `journal resume` finishes either.")
    wait([job.future for job in jobs], _SAFE_POINT_TIMEOUT)
    return Exit.worst(*(_last_words(job, app.options) for job in jobs if job.has_changed_things))


def _last_words(job: Job, options: Options) -> Exit:
    report = Report(notes=["It was interrupted. See: journal list"], exit=Exit.PARTIAL)
    with suppress(Exception, asyncio.CancelledError):
        if isinstance(result := job.future.result(timeout=0), Report):
            report = result
    if hand_over(job, report, options):
        return Exit.DONE
    _tell("\n".join([f"{job.invocation.line}: {report.exit.name.lower()}", *report.notes]))
    return report.exit


def _tell(text: str) -> None:
    with suppress(OSError):
        os.write(2, "\n".join([*printable_lines(without_secrets(text)), ""]).encode())
