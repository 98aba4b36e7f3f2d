"""Closing an unfinished run and its parts, after saying what they leave behind."""

from contextlib import suppress

from sbconsole.model.errors import Refused
from sbconsole.model.report.blocks import Facts, Lines, Report
from sbconsole.model.report.plans import Plan
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.failover import fences, state
from sbconsole.operations.runs import Run
from sbconsole.store.journal import JournalEntry, RunKind, part_id
from sbconsole.store.ledger import Ledger


def plan_abandon(context: Context, entry: JournalEntry) -> Change:
    if entry.closed:
        raise Refused(f"Run {entry.run} has ended already ({entry.status}).")
    unfinished = context.journal.entries(only_open=True)
    entries = [*(part for part in unfinished if part.run.startswith(part_id(entry.run, ""))), entry]
    if busy := next((part for part in entries if part.status == "running"), None):
        raise Refused(f"Run {busy.run} is running. First: journal stop {busy.run}")
    left_behind = [said for each in entries for said in _left_behind(context, each)]

    async def execute(own: Run) -> Report:
        for each in entries:
            context.journal.reopen(each.run)
            context.journal.note(each.run, f"Abandoned by run {own.id}")
            context.journal.end(each.run, "abandoned", None, closed=True)
        return Report(blocks=[Lines([f"Run {entry.run} is abandoned."])], notes=left_behind)

    plan = Plan(
        f"Abandon run {entry.run}",
        namespaces=[],
        blocks=[Facts([("Command", entry.line), ("Progress", entry.progress)])],
        warnings=["Nothing that it did is undone.", *left_behind],
        data={"abandoned": entry.run},
    )
    return Change(plan, execute, kind=RunKind.ABANDON)


def _left_behind(context: Context, entry: JournalEntry) -> list[str]:
    found = [
        f"These of {source} may have been sent already, and a new run would repeat them: {numbers}"
        for source, ledger in Ledger.all_of(context.journal, entry.run).items()
        if (numbers := ledger.in_both_places())
    ]
    if entry.kind == RunKind.FAILOVER:
        with suppress(Refused):  # a run of another version can be abandoned too
            found += fences.still_up(state.state_of(context.journal, entry.run))
    return found
