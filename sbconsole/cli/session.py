"""Finding the settings and the state folder, then opening the console or running one command."""

from __future__ import annotations

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path

from sbconsole.cli.demo import demo_sandbox
from sbconsole.cli.headless import run_headless, run_local
from sbconsole.commands.parser import Invocation
from sbconsole.commands.registry import Risk
from sbconsole.config.loading import default_config, default_state_dir, load
from sbconsole.model.errors import Exit


def start(invocation: Invocation) -> Exit:
    command, options = invocation.command, invocation.options
    if command and command.risk is Risk.LOCAL:
        return asyncio.run(run_local(command, invocation))
    with ExitStack() as stack:
        if options.demo:
            folder = stack.enter_context(demo_sandbox())
            config, state_dir = folder / "config.toml", options.state_dir or folder / "state"
        else:
            config = options.config or _from_environment("SBCONSOLE_CONFIG") or default_config()
            state_dir = (
                options.state_dir or _from_environment("SBCONSOLE_STATE_DIR") or default_state_dir()
            )
        settings = load(config)
        if command:
            return asyncio.run(run_headless(settings, state_dir, invocation))
        from sbconsole.tui.app import run_console

        return run_console(settings, state_dir, options)


def _from_environment(name: str) -> Path | None:
    return Path(os.environ[name]).expanduser() if os.environ.get(name) else None
