"""Finding the settings and the state folder, then opening the console or running one command."""

from __future__ import annotations

import asyncio
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sbconsole.azure.clouds import CLOUDS
from sbconsole.cli.demo import demo_sandbox
from sbconsole.cli.streams import complain
from sbconsole.commands.parser import Invocation, Options
from sbconsole.commands.registry import Risk
from sbconsole.config.choosing import choose_settings, path_from_environment
from sbconsole.config.loading import default_state_dir, load
from sbconsole.config.settings import Settings
from sbconsole.model.errors import BadInput, Denied, Exit

if TYPE_CHECKING:
    from sbconsole.cli.detach import Leave

# The console and the shell are each imported on use, so that neither waits for the other to load.
_CONSOLE = "sbconsole.tui.terminal:run_console"


def start(invocation: Invocation) -> Exit:
    command, options = invocation.command, invocation.options
    if options.scenario and not options.demo:
        raise BadInput(f"--scenario needs --demo. Or: sandbox up --scenario {options.scenario}")
    if command and command.risk is Risk.LOCAL:
        from sbconsole.cli.headless import run_local

        return asyncio.run(run_local(command, invocation))
    if options.demo and (options.config or options.hosts or invocation.arguments.get("detach")):
        raise BadInput(
            "--demo has a sandbox of its own, which ends with the command. It cannot go with "
            "--config, --namespace or --detach. For one that stays: sbconsole sandbox up --dir DIR"
        )
    if not invocation.arguments.get("detach"):
        return _start(invocation)
    if command and command.keeps_no_records:
        raise BadInput(f"{command.name} cannot take --detach: nobody would see what it prints.")
    from sbconsole.cli.detach import detachable

    attached = replace(invocation, arguments={**invocation.arguments, "detach": False})
    return detachable(lambda leave: _start(attached, leave), options.output)


def settings_for(options: Options) -> Settings:
    domains = {name: cloud.namespace_domain for name, cloud in CLOUDS.items()}
    return choose_settings(options.config, options.hosts, domains)


def state_dir_for(options: Options) -> Path:
    return options.state_dir or path_from_environment("SBCONSOLE_STATE_DIR") or default_state_dir()


def _start(invocation: Invocation, leave: Leave | None = None) -> Exit:
    command, options = invocation.command, invocation.options
    with ExitStack() as stack:
        if options.demo:
            folder = stack.enter_context(demo_sandbox(options.scenario or "incident"))
            settings = load(folder / "config.toml")
            state_dir = options.state_dir or folder / "state"
        else:
            settings, state_dir = settings_for(options), state_dir_for(options)
        if command is None or command.needs_azure:
            _sign_in(settings)
        if command:
            from sbconsole.cli.headless import run_headless

            return asyncio.run(run_headless(settings, state_dir, invocation, leave))
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            raise BadInput("The console needs a terminal. Give a command, or see: sbconsole --help")
        code: Exit = resolve_name(_CONSOLE)(settings, state_dir, options)
        return code


def _sign_in(settings: Settings) -> None:
    """Asks before the console takes the terminal. Without it, keys and stored readings work."""
    if settings.auth.method == "device-code" and sys.stderr.isatty():
        from sbconsole.azure.device_code import DeviceCode

        try:
            DeviceCode(settings).sign_in(complain)
        except Denied as error:
            complain(str(error))
