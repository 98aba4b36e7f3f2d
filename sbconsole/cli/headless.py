"""One command from a shell, with its signals."""

from __future__ import annotations

import asyncio
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import click

from sbconsole.cli.main import complain
from sbconsole.cli.output import print_result
from sbconsole.cli.shell import ShellOperator
from sbconsole.commands.dispatch import dispatch, namespaces_to_read, own_arguments
from sbconsole.commands.live import LiveView
from sbconsole.commands.parser import Invocation
from sbconsole.commands.registry import Command, Risk
from sbconsole.config.settings import Settings
from sbconsole.model.errors import Exit
from sbconsole.operations.context import Context, open_context

_WATCH_EVERY = 3.0


async def run_local(command: Command, invocation: Invocation) -> Exit:
    _on_signals(lambda _: False)
    try:
        report = await command.load()(invocation.options, **own_arguments(command, invocation))
    except asyncio.CancelledError:
        return Exit.PARTIAL
    return await print_result(report, invocation.options.output)


async def run_headless(settings: Settings, state_dir: Path, invocation: Invocation) -> Exit:
    command, options, operator = invocation.command, invocation.options, ShellOperator()
    _on_signals(operator.stop_gently)
    async with open_context(
        settings, state_dir, operator, read_only=options.read_only, timeout=options.timeout
    ) as context:
        try:
            if command and command.risk is Risk.LIVE and invocation.arguments["watch"]:
                return await _watch(context, command, invocation)
            result = await dispatch(context, invocation)
            operator.finish()
            return await print_result(result, options.output)
        except asyncio.CancelledError:
            operator.finish()
            complain("Interrupted.")
            return Exit.PARTIAL


def _on_signals(stop_gently: Callable[[signal.Signals], bool]) -> None:
    """A run is asked to stop at a safe point. Anything else, or a second signal, is cancelled."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    def interrupt(received: signal.Signals) -> None:
        if task and not stop_gently(received):
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            loop.add_signal_handler(number, interrupt, number)


async def _watch(context: Context, command: Command, invocation: Invocation) -> Exit:
    view: LiveView = command.load()
    arguments, output = own_arguments(command, invocation), invocation.options.output
    names = await namespaces_to_read(context, view, arguments)
    await context.monitor.read(view.reads, names)
    context.monitor.watch_closely(names)
    polling = asyncio.create_task(context.monitor.run(view.reads, names))
    try:
        while not polling.done():
            if output == "table":
                click.clear()
            await print_result(view(context.monitor.board, **arguments), output)
            sys.stdout.flush()
            await asyncio.sleep(_WATCH_EVERY)
        polling.result()
    finally:
        polling.cancel()
    return Exit.FAILED
