"""`send` to a group: to every side or to the first that answers, and with `--spool`, later."""

from dataclasses import replace
from functools import partial

from sbconsole.commands.messages.transfer_reports import (
    arrived_twice,
    left_blocks,
    left_records,
    summary,
)
from sbconsole.model.messages import copies
from sbconsole.model.report.blocks import Lines, Report
from sbconsole.model.text import count_of
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.outbox import Outgoing, discard
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.group_send import (
    others_waiting,
    plan_resume,
    plan_send,
    request_for,
    send_to_group,
)
from sbconsole.operations.transfer.requests import GroupSend
from sbconsole.store.journal import JournalEntry, RunKind
from sbconsole.store.ledger import MessageStage


async def send(
    context: Context,
    name: str,
    messages: Outgoing,
    *,
    spool: bool,
    message_id: copies.MessageIds | None,
    allow_fan_out: bool,
    accept_data_loss: bool,
    rate: int | None,
) -> Change:
    request = request_for(context, name, messages, spool, message_id, allow_fan_out, rate)
    plan = await plan_send(context, request, accepts_loss=accept_data_loss)
    return Change(
        plan, lambda run: _execute(context, run, request), kind=RunKind.GROUP_SEND, state=request
    )


async def resume(context: Context, entry: JournalEntry) -> Change:
    request, plan = await plan_resume(context, entry.run)
    change = Change(plan, lambda run: _execute(context, run, request), kind=RunKind.GROUP_SEND)
    return replace(change, clean_up=partial(discard, request.file)) if request.label else change


async def _execute(context: Context, run: Run, request: GroupSend) -> Report:
    forwarder = await send_to_group(context, run, request)
    ledger = forwarder.ledger
    total, moved = len(request.lines), ledger.counts()[MessageStage.REMOVED]
    left = [(request.file, item) for item in forwarder.left()]
    code, doubtful = forwarder.exit(), ledger.doubtful()
    accepted = [f"  {member}: {count:,}" for member, count in forwarder.accepted.items()]
    what = f"{count_of(total, 'message')} to {request.group.name}"
    lines = [summary("Sent", moved, total, what, code), *accepted, *arrived_twice(doubtful)]
    notes = [*forwarder.failures.values(), *others_waiting(context, request.group, run.id)]
    if run.stop_reason and left:
        notes.append(f"Stopped: {run.stop_reason}")
    if forwarder.single_copies:
        notes.append(f"{count_of(forwarder.single_copies, 'message')} did not reach every side.")
    data = {
        "selected": total,
        "moved": moved,
        "left": left_records(left),
        "possible_duplicates": doubtful,
        "accepted": forwarder.accepted,
        "spooled": len(ledger.unfinished()) if request.spool else 0,
        "stop_reason": run.stop_reason if left else None,
        "remarks": list(notes),
    }
    return Report(data, [Lines(lines), *left_blocks(left, "LEFT")], notes=notes, exit=code)
