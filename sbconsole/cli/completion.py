"""Shell completion. Addresses come from stored readings, so it never waits for the network."""

import asyncio
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    add_completion_class,
    get_completion_class,
    shell_complete,
)

from sbconsole.cli.session import settings_for, state_dir_for
from sbconsole.cli.shell import ShellOperator
from sbconsole.commands.parser import Options, given_options
from sbconsole.commands.plugins.loading import installed
from sbconsole.commands.program import COMPLETION_VARIABLE, PROGRAM, build_program
from sbconsole.commands.registry import Parameter, Type
from sbconsole.config.settings import Settings
from sbconsole.model.errors import ConsoleError
from sbconsole.model.report.blocks import Lines, Report
from sbconsole.operations.context import open_context
from sbconsole.operations.monitor.named_entities import named_but_unread

_SPECIAL = re.compile(r"[^\w./~-]")


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """bash splits `--to=west` into three words, and click would take `=` for the value."""
        words, start = super().get_completion_args()
        pairs = pairwise(["", *words])
        return [word for before, word in pairs if word != "=" or before[:2] != "--"], start

    def format_completion(self, item: CompletionItem) -> str:
        """bash inserts a word as it is, and the script's `read` takes one level of escapes off."""
        return f"{item.type}," + _SPECIAL.sub(r"\\\\\\\g<0>", item.value)


async def script(_: Options, *, shell: str) -> Report:
    completer = get_completion_class(shell)
    assert completer is not None
    source = completer(build_program({}), {}, PROGRAM, COMPLETION_VARIABLE).source()
    return Report({"script": source}, [Lines(source.splitlines(), wrap=False)])


def complete(instruction: str) -> int:
    program = build_program(installed().commands, _offer)
    return shell_complete(program, {}, PROGRAM, COMPLETION_VARIABLE, instruction)


def _offer(parameter: Parameter, context: click.Context, start: str) -> list[CompletionItem]:
    options = given_options(context)
    if parameter.type is Type.FILE:
        return [CompletionItem(start, type="file")]
    if parameter.type not in (Type.ADDRESS, Type.NAME, Type.RUN) or options.demo:
        return []
    start = start.lower()
    try:
        known = asyncio.run(_known(settings_for(options), state_dir_for(options), parameter, start))
    except ConsoleError:
        return []
    return [CompletionItem(w) for w in known if w.startswith(start) and w.isprintable()]


async def _known(
    settings: Settings, state_dir: Path, parameter: Parameter, start: str
) -> Iterable[str]:
    async with open_context(settings, state_dir, ShellOperator(), read_only=True) as context:
        if parameter.type is Type.RUN:
            return [entry.run for entry in context.journal.entries(50)]
        if parameter.type is Type.NAME:
            pairs = [pair.name for pair in context.monitor.recall().pairs]
            return sorted({*settings.namespaces, *settings.groups, *pairs})
        head = start.partition("/")[0]
        names = [name for name in settings.namespaces if name.startswith(head)]
        if len(names) > 1 and "/" not in start:
            return names
        snapshot = context.monitor.recall(names)
        entities = (*snapshot.entities(), *named_but_unread(snapshot, names))
        return [*names, *(entity.address for entity in entities)]
