"""A transfer as a change, whether it is new or resumed."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from sbconsole.commands.messages import transfer_reports
from sbconsole.commands.messages.patch_samples import with_patch_samples
from sbconsole.commands.messages.still_failing import with_still_failing
from sbconsole.model.errors import Exit, Refused
from sbconsole.model.report.blocks import Report
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.outbox import discard
from sbconsole.operations.messages.passed_over import count_dead_lettered
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer import guards, planning, runs
from sbconsole.operations.transfer.jobs import finish_jobs
from sbconsole.operations.transfer.requests import (
    FileSend,
    TransferPlan,
    from_journal,
    namespaces_of,
)
from sbconsole.operations.transfer.runs import Transfer
from sbconsole.store.journal import JournalEntry, RunKind
from sbconsole.store.ledger import Ledger


async def new_transfer(context: Context, transfer: Transfer) -> Change:
    transfer, preflights = await planning.plan_new(context, transfer)
    plan = with_patch_samples(context, transfer_reports.plan_of(transfer, preflights), preflights)
    plan = await with_still_failing(context, plan, preflights)

    async def execute(run: Run) -> Report:
        try:
            ledgers = await runs.open_ledgers(context, run, preflights)
        except Refused as refusal:  # nothing has moved, so there is nothing to resume
            return Report(notes=[f"Refused: {refusal}"], exit=Exit.REFUSED)
        preflights.clear()  # the ledgers have it all now
        return await _finish(context, run, transfer, ledgers, fresh=ledgers)

    return Change(
        replace(plan, refusals=guards.refusals(context, *preflights)),
        execute,
        recheck=partial(runs.recheck, context, preflights),
        kind=RunKind.TRANSFER,
        state=structs.replace(transfer, requests=[runs.pinned(found) for found in preflights]),
        claims=[runs.claim(found.plan) for found in preflights],
    )


async def resumed_transfer(context: Context, entry: JournalEntry, rate: int | None) -> Change:
    transfer = from_journal(context.journal.state(entry.run), Transfer)
    transfer = structs.replace(transfer, rate=rate or transfer.rate)
    runs.require_namespaces(context, entry.run, namespaces_of(*transfer.requests))
    ledgers = list(Ledger.all_of(context.journal, entry.run).values())
    for ledger in ledgers:
        planned = from_journal(ledger.stored_plan, TransferPlan)
        runs.require_same_ends(context, planned)
        runs.require_archive(ledger, planned)
    preflights = await planning.plan_rest(context, transfer, ledgers)

    async def execute(run: Run) -> Report:
        new = await runs.open_ledgers(context, run, preflights)
        return await _finish(context, run, transfer, ledgers + new, fresh=new)

    plan = transfer_reports.plan_to_resume(entry, transfer, ledgers, preflights)
    plan = replace(plan, refusals=guards.refusals(context, *preflights))
    first = transfer.requests[0] if transfer.requests else None
    change = Change(plan, execute, kind=RunKind.TRANSFER)
    if isinstance(first, FileSend) and first.label:
        return replace(change, clean_up=partial(discard, first.source))
    return change


async def _finish(
    context: Context, run: Run, transfer: Transfer, ledgers: list[Ledger], fresh: list[Ledger]
) -> Report:
    run.rate_limit.rate = transfer.rate
    results = await finish_jobs(context, run, ledgers, fresh, transfer.jobs_at_once)
    run.stays_open = any(result.unfinished for result in results)
    plans = [from_journal(ledger.stored_plan, TransferPlan) for ledger in ledgers]
    dead_lettered = await count_dead_lettered(context, plans)
    report = transfer_reports.result_of(transfer, plans, results, dead_lettered)
    run.progress(f"{report.data['moved']:,} of {report.data['selected']:,} done", 1, 1)
    return report
