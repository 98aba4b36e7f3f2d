"""Runs a parsed command, for a shell, the console, a script or a plugin."""

import asyncio
import getpass
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sbconsole.commands.live import LiveView
from sbconsole.commands.parser import Invocation, parse, parse_step
from sbconsole.commands.registry import Command, Risk, Type
from sbconsole.commands.results import as_report
from sbconsole.model.errors import BadInput, ConsoleError, StoreUnusable
from sbconsole.model.report.blocks import Report, Result
from sbconsole.model.report.plans import Outcome
from sbconsole.model.text import without_secrets
from sbconsole.operations.changes import Change, carry_out
from sbconsole.operations.checks.selftest.gate import gated
from sbconsole.operations.context import Context
from sbconsole.operations.monitor.globs import address_test, resolve_alias

_LONGEST_LOOK = 120.0


def own_arguments(command: Command, invocation: Invocation) -> dict[str, Any]:
    """The handler's arguments, which leave out shared flags such as `--yes`."""
    return {p.key: invocation.arguments[p.key] for p in command.parameters}


async def dispatch(context: Context, invocation: Invocation) -> Result:
    command, options = invocation.command, invocation.options
    if command is None:
        raise BadInput("Give a command.")
    context = replace(
        context,
        read_only=context.read_only or options.read_only,
        timeout=context.timeout if options.timeout is None else options.timeout,
    )
    arguments = own_arguments(command, invocation)
    match command.risk:
        case Risk.LOOK:
            result: Result = await _handler(command)(context, **arguments)
            return result
        case Risk.LIVE:
            return await _look_once(context, command.load(), arguments, invocation)
        case Risk.CHANGE:
            return await _change(context, command, arguments, invocation)
        case Risk.LOCAL:
            raise BadInput(f"{command.name} runs only from a shell: sbconsole {invocation.line}")


async def run_step(context: Context, words: Sequence[str], may_change: bool = True) -> Report:
    """Runs one command on behalf of other code, such as a plugin's."""
    step = parse_step(words)
    if step.is_change and not (may_change or step.arguments["dry_run"]):
        raise TypeError(f"only a Change's execute may run {step.line}")
    return await as_report(await dispatch(context, step))


def _handler(command: Command) -> Any:
    """A plugin's handler is given `run_step`, which it could not import without a cycle."""
    return partial(command.load(), run_step) if command.plugin else command.load()


async def namespaces_to_read(
    context: Context, view: LiveView, arguments: Mapping[str, Any]
) -> list[str]:
    await resolve_alias(context, glob := arguments.get("glob"))
    names = view.namespaces(context.monitor.snapshot, arguments)
    if glob and len(names) == 1:
        context.monitor.ask_for(address_test(context.monitor.snapshot, glob))
    return names


async def _look_once(
    context: Context, view: LiveView, arguments: Mapping[str, Any], invocation: Invocation
) -> Report:
    names = await namespaces_to_read(context, view, arguments)
    # With --fail-on, exit 0 is a claim about every entity.
    thorough = context.timeout_or(_LONGEST_LOOK) if arguments.get("fail_on") else 0
    reads = view.reads & ~view.over_time
    snapshot = await context.monitor.read(reads, names, every_oldest_within=thorough)
    if interval := invocation.arguments["sample"]:
        context.monitor.expect_more_reads()
        await asyncio.sleep(interval)
        snapshot = await context.monitor.read(view.reads, names)
    return view(snapshot, **arguments)


async def _change(
    context: Context, command: Command, arguments: Mapping[str, Any], invocation: Invocation
) -> Report:
    dry_run, yes = invocation.arguments["dry_run"], invocation.arguments["yes"]
    if invocation.arguments["detach"]:
        raise BadInput(f"--detach works only from a shell: sbconsole {invocation.line}")
    try:
        change = await _handler(command)(context, **arguments)
        first = _first_invocation(context, change) or invocation
        name, override = (first.command or command).name, invocation.arguments["ignore_selftest"]
        plan = gated(context, change.plan, name, override=override)
        plan = replace(plan, name_to_type=_name_to_type(context, first) or plan.name_to_type)
        change = replace(change, plan=plan)
        report = await carry_out(context, change, invocation.line, dry_run=dry_run, yes=yes)
        report = await _notified(context, invocation, report)
    except BadInput:
        raise
    except ConsoleError as error:
        data = {"run": None, "outcome": Outcome.of(error.exit), "error": str(error)}
        report = Report(data, notes=[str(error)], exit=error.exit)
    missing = {key: value for key, value in command.blank_result.items() if key not in report.data}
    return replace(report, data={**report.data, **missing})


def _name_to_type(context: Context, invocation: Invocation) -> str | None:
    """The first namespace, alias or group that the command names, unless it is not production."""
    for parameter in invocation.command.parameters if invocation.command else ():
        if parameter.type in (Type.ADDRESS, Type.NAME):
            for value in invocation.values_of(parameter):
                name = value.strip().partition("/")[0].lower()
                namespace = context.settings.namespaces.get(name)
                if namespace is None or namespace.is_production:
                    return str(name)
    return None


def _first_invocation(context: Context, change: Change) -> Invocation | None:
    """The command that began the run, if this change resumes one."""
    if change.resumes:
        with suppress(ConsoleError, ValueError):  # Its line may be one that no longer parses.
            return parse(shlex.split(context.journal.entry(change.resumes).line))
    return None


async def _notified(context: Context, invocation: Invocation, report: Report) -> Report:
    run, title, outcome = (report.data[key] for key in ("run", "plan", "outcome"))
    if not context.settings.plugins or outcome in (Outcome.PLANNED, Outcome.REFUSED):
        return report
    from sbconsole.commands.plugins.api import RunFinished
    from sbconsole.commands.plugins.notifiers import notify

    who = context.azure.identity or getpass.getuser()
    notice = RunFinished(run, without_secrets(invocation.line), title, outcome, who)
    problems = await notify(context.settings, notice)
    with suppress(StoreUnusable):
        for problem in problems:
            context.journal.note(run, problem)
    return replace(report, notes=[*report.notes, *problems])
