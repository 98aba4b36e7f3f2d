"""`journal`: lists and shows runs, and resumes, stops or abandons one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from msgspec.structs import asdict

from sbconsole.commands.journal.postmortem import result_facts, run_as_markdown
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import BadInput, Refused
from sbconsole.model.report.blocks import Column, Facts, Lines, Report, Table, Tone, Toned
from sbconsole.model.text import command_line
from sbconsole.operations.abandon import plan_abandon
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.handover.owed import owed_by_run
from sbconsole.operations.handover.results import result_of_run
from sbconsole.store.journal import JournalEntry, RunEvent, RunKind

RESUMERS = {
    RunKind.TRANSFER: "sbconsole.commands.messages.transfers:resume",
    RunKind.GROUP_SEND: "sbconsole.commands.messages.group_send:resume",
    RunKind.FAILOVER: "sbconsole.commands.failover.schemes:resume",
    RunKind.REGION: "sbconsole.commands.failover.schemes:resume_region",
    RunKind.ENTITY_RESTORE: "sbconsole.commands.entities.restore:resume",
}
"""Each is `async (context, entry, **options) -> Change`, and is given the options it names."""

_TONES = {"done": Tone.GOOD, "running": Tone.HEADING, "abandoned": Tone.MUTED}


async def list_runs(context: Context, *, limit: int) -> Report:
    entries = context.journal.entries(limit, parts=False)
    owed = await owed_by_run(context, entries)
    records = [asdict(entry) | {"owed": owed[entry.run]} for entry in entries]
    notes = ["To see what is owed, and how to settle it: report"] if owed else []
    table = run_table(entries, owed)
    return Report({"runs": records}, [table], records="runs", notes=notes)


def run_table(
    entries: list[JournalEntry], owed: Mapping[str, int] | None = None
) -> Table[JournalEntry]:
    def status(entry: JournalEntry) -> Toned:
        shown, count = run_status(entry), (owed or {}).get(entry.run)
        return Toned(f"{shown[0]}, {count:,} owed", Tone.WARNING) if count else shown

    columns: list[Column[JournalEntry]] = [
        Column("RUN", lambda entry: entry.run),
        Column("STARTED", lambda entry: entry.started_at, optional=True),
        Column("STATUS", status),
        Column("COMMAND", lambda entry: entry.line, flexible=True),
        Column("WHO", lambda entry: entry.operator, optional=True),
        Column("PROGRESS", lambda entry: entry.progress, optional=True),
    ]
    return Table(
        columns,
        entries,
        empty="Nothing has been changed from here yet.",
        key=lambda entry: f"{entry.run} {entry.line}",
        actions=run_actions,
    )


async def show(context: Context, *, run: str | None, last: bool, markdown: bool) -> Report:
    entry = _chosen(context, run, last)
    events, result = context.journal.events(entry.run), context.journal.result(entry.run)
    outcome = result_of_run(context.journal, entry)
    facts = Facts(
        [
            ("Run", entry.run),
            ("Command", entry.line),
            ("Who", entry.operator),
            ("Started", entry.started_at),
            ("Status", run_status(entry)),
            ("Progress", entry.progress),
            *result_facts(outcome),
        ]
    )
    columns: list[Column[RunEvent]] = [
        Column("TIME", lambda event: event.at),
        Column("WHAT", lambda event: event.text, flexible=True),
    ]
    data = {
        **asdict(entry),
        "events": [event._asdict() for event in events],
        "result": result and from_json(result, dict),
    }
    if markdown:
        lines = run_as_markdown(outcome, events)
        return Report(data | {"markdown": "\n".join(lines)}, [Lines(lines, wrap=False)])
    return Report(data, [facts, Table(columns, events, actions=lambda _: run_actions(entry))])


async def resume(context: Context, *, run: str | None, last: bool, **options: Any) -> Change:
    entry = _chosen(context, run, last, "unfinished", lambda entry: not entry.closed)
    if entry.closed:
        raise Refused(f"Run {entry.run} has ended ({entry.status}): there is nothing to resume.")
    if entry.status == "running":
        raise Refused(f"Run {entry.run} is still running.")
    if entry.kind not in RESUMERS:
        raise Refused(f"Run {entry.run} cannot be resumed. Give its command again: {entry.line}")
    resumer = resolve_name(RESUMERS[entry.kind])
    wanted = {k: v for k, v in options.items() if k in inspect.signature(resumer).parameters}
    change: Change = await resumer(context, entry, **wanted)
    return replace(change, kind=entry.kind, resumes=entry.run)


async def stop(context: Context, *, run: str | None, last: bool) -> Report:
    entry = _chosen(context, run, last, "running", lambda entry: entry.status == "running")
    if entry.status != "running":
        raise Refused(f"Run {entry.run} is not running: it is {entry.status}.")
    context.journal.request_stop(entry.run)
    said = f"Run {entry.run} will stop at its next safe point."
    return Report({"run": entry.run, "stop_requested": True}, [Lines([said])])


async def abandon(context: Context, *, run: str | None, last: bool) -> Change:
    return plan_abandon(context, _chosen(context, run, last, "unfinished", lambda e: not e.closed))


def _chosen(
    context: Context,
    run: str | None,
    last: bool,
    adjective: str = "",
    fits: Callable[[JournalEntry], bool] = lambda _: True,
) -> JournalEntry:
    if run and not last:
        return context.journal.entry(run)
    if run or not last:
        raise BadInput("Give a run's id, or --last. To see the runs: journal list")
    entry = next(filter(fits, context.journal.entries(parts=False)), None)
    if entry is None:
        raise Refused(f"The journal has no {adjective} run.".replace("  ", " "))
    return entry


def run_status(entry: JournalEntry) -> Toned:
    can_resume = not entry.closed and entry.status != "running"
    words = f"{entry.status}, open" if can_resume else entry.status
    return Toned(words, _TONES.get(entry.status, Tone.WARNING))


def run_actions(entry: JournalEntry) -> dict[str, str]:
    verbs = {"open": "show"}
    if entry.status == "running":
        verbs["stop"] = "stop"
    elif not entry.closed:
        verbs |= {"resume": "resume", "abandon": "abandon"}
    return {action: command_line("journal", verb, entry.run) for action, verb in verbs.items()}
