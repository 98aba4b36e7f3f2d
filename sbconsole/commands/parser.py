"""Parses a command line, whether it comes from a shell, the `:` bar or a script."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from sbconsole.commands.catalog import BUILT_IN
from sbconsole.commands.program import (
    DEMOS,
    GLOBAL_PARAMETERS,
    PROGRAM,
    UnknownCommand,
    build_program,
)
from sbconsole.commands.registry import Command, Parameter, Risk
from sbconsole.model.errors import BadInput
from sbconsole.model.text import command_line

_STARTUP_ONLY = ("--config", "--state-dir", "--namespace", "--demo", "--scenario")


@dataclass(frozen=True)
class Options:
    """The values of `GLOBAL_PARAMETERS`, which may stand before or after the command."""

    config: Path | None = None
    state_dir: Path | None = None
    hosts: Sequence[str] = ()
    demo: bool = False
    scenario: str | None = None
    read_only: bool = False
    timeout: float | None = None
    output: str = "table"

    @property
    def session_words(self) -> list[str]:
        """The flags that give another process the same fleet, journal and rights."""
        paths = {"--config": self.config, "--state-dir": self.state_dir}
        pairs = [(name, str(path.absolute())) for name, path in paths.items() if path]
        pairs += [("--namespace", host) for host in self.hosts]
        flags = ["--demo"] * self.demo + ["--read-only"] * self.read_only
        return [*(word for pair in pairs for word in pair), *flags]


@dataclass(frozen=True)
class Invocation:
    """A command line that has been parsed and checked."""

    command: Command | None  # None opens the console
    arguments: Mapping[str, Any]
    options: Options
    line: str

    @property
    def is_change(self) -> bool:
        return self.command is not None and self.command.risk is Risk.CHANGE

    def values_of(self, parameter: Parameter) -> Sequence[Any]:
        given = self.arguments[parameter.key]
        return () if given is None else given if parameter.many else (given,)


def parse_line(line: str) -> Invocation:
    """A line as typed after `:`, or pasted from a runbook with the program's name before it."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise BadInput(f"{error}: {line}") from None
    return _parse_in_session(words)


def parse_step(words: Sequence[str]) -> Invocation:
    """A command that a script or a plugin runs. It must end by itself, in this process."""
    step = _parse_in_session(words)
    if step.command is None:
        raise BadInput("Give a command.")
    if step.command.risk is Risk.LOCAL or step.command.runs_script or step.command.keeps_no_records:
        raise BadInput(f"{step.command.name} cannot be a step.")
    for option in ("watch", "detach", "follow"):
        if step.arguments.get(option):
            raise BadInput(f"A step cannot take --{option}.")
    for parameter in step.command.parameters:
        if parameter.reader:
            for value in step.values_of(parameter):
                resolve_name(parameter.reader)(value)
    return step


def _parse_in_session(words: Sequence[str]) -> Invocation:
    invocation = parse(words[1:] if words and words[0] == PROGRAM else words)
    for parameter in GLOBAL_PARAMETERS:
        # Ignoring one would aim the command at another fleet than its author meant.
        if parameter.name in _STARTUP_ONLY and getattr(invocation.options, parameter.key):
            raise BadInput(f"{parameter.name} can be given only when {PROGRAM} starts.")
    return invocation


def parse(words: Sequence[str]) -> Invocation:
    """Plugins are loaded only for a name that is not built in."""
    with suppress(UnknownCommand):
        return _parse(words, _built_in_program())
    from sbconsole.commands.plugins.loading import installed

    try:
        return _parse(words, build_program(installed().commands))
    except UnknownCommand as error:
        raise BadInput("\n".join([str(error), *installed().problems])) from None


@cache
def _built_in_program() -> click.Group:
    """Made once, since a script may have a thousand lines."""
    return build_program(BUILT_IN)


def _parse(words: Sequence[str], program: click.Group) -> Invocation:
    try:
        with program.make_context(PROGRAM, _with_demo_spelt_out(words)) as context:
            command, arguments = program.invoke(context)
            options = given_options(context, command)
    except click.exceptions.NoArgsIsHelpError as error:
        raise BadInput(error.format_message()) from None
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else PROGRAM
        raise BadInput(f"{error.format_message()}\nSee: {path} --help") from None
    return Invocation(command, arguments, options, command_line(*_without_folders(words)))


def _with_demo_spelt_out(words: Sequence[str]) -> list[str]:
    """`--demo` is a flag, so that a command may follow it. A scenario's name may too."""
    spelt: list[str] = []
    for word in words:
        if word.startswith("--demo="):
            spelt += ["--demo", "--scenario", word.partition("=")[2]]
        else:
            spelt += ["--scenario", word] if spelt[-1:] == ["--demo"] and word in DEMOS else [word]
    return spelt


def given_options(context: click.Context, command: Command | None = None) -> Options:
    usual = {"output": command.output} if command else {}
    return Options(**usual | context.meta.get(PROGRAM, {}))


def _without_folders(words: Sequence[str]) -> list[str]:
    """The journal's line is for reading, and for typing again in the console."""
    folders = ("--config", "--state-dir")
    return [
        word
        for before, word in pairwise(["", *words])
        if before not in folders and word.partition("=")[0] not in folders
    ]
