"""`send`: a file, a folder, stdin or a body from the command line, to an entity or a group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sbconsole.commands.messages import group_send
from sbconsole.commands.messages.transfer_changes import new_transfer
from sbconsole.commands.messages.transfers import refuse_dead_letter_queue
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput
from sbconsole.model.messages.record_edits import FIELDS, Record, typed_properties
from sbconsole.model.messages.routing import LACKS_SESSION_ID
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import file_digest
from sbconsole.operations.messages.outbox import Outgoing, SendInput, discard, outgoing, sent_before
from sbconsole.operations.messages.send_files import ReadAs
from sbconsole.operations.transfer.requests import FileSend
from sbconsole.operations.transfer.runs import Transfer

_MOST_FILES_NAMED = 10


async def send(
    context: Context,
    *,
    address: str,
    file: Path | None,
    body: str | None,
    read_as: ReadAs | None,
    spool: bool,
    **given: Any,
) -> Change:
    if (file is None) == (body is None):
        raise BadInput("Give one thing to send: a file or a folder, - for stdin, or --body TEXT.")
    if body is not None and read_as == "records":
        raise BadInput("--body is always a body. Records come from a file, or from stdin.")
    refuse_dead_letter_queue(address)
    group = context.settings.groups.get(address.lower())
    if spool and not group:
        raise BadInput("--spool is for a group. A send to one entity can be resumed without it.")
    keys = message_keys(given)
    target = address.lower() if group else (await context.locate(address))[0]
    members = group.topology(target).members if group else [Address(target)]
    namespaces = [member.namespace for member in members]
    messages = outgoing(context, SendInput(file, body, read_as, keys), namespaces)
    try:
        if group:
            change = await group_send.send(context, target, messages, spool=spool, **given)
        else:
            change = await _to_entity(context, Address(target), messages, **given)
        repeated = sent_before(context, file_digest(messages.path), target)
    except BaseException:
        if messages.label:
            discard(messages.path)
        raise
    left = change.plan.data.get("left", ())
    staying = _files_of(left, messages)
    if any(LACKS_SESSION_ID in item["reason"] for item in left):
        staying.append("To send to a session, give --session-id.")
    if not (change.plan.data.get("selected") or left):
        empty = f"There is no message in {messages.label or messages.path}."
        staying.append(f"{empty} To send an empty body, give --body ''.")
    warnings = [*repeated, *messages.warnings, *staying, *change.plan.warnings]
    change = replace(change, plan=replace(change.plan, warnings=warnings))
    return replace(change, clean_up=partial(discard, messages.path)) if messages.label else change


def message_keys(given: dict[str, Any]) -> Record:
    """Takes the options that set a part of each message out of `given`."""
    texts = {key: given.pop(key) for key in FIELDS if key != "message_id" and key in given}
    texts["message_id"] = given.pop("id")
    keys = {key: text for key, text in texts.items() if text is not None}
    try:
        return keys | typed_properties(given.pop("properties"))
    except ValueError as error:
        raise BadInput(f"--property: {error}.") from None


async def _to_entity(
    context: Context,
    target: Address,
    messages: Outgoing,
    *,
    rate: int | None,
    message_id: Any,
    **guard_flags: Any,
) -> Change:
    request = FileSend(messages.path, target, messages.label, message_ids=message_id, **guard_flags)
    return await new_transfer(context, Transfer("Send", [request], rate))


def _files_of(left: Sequence[dict[str, Any]], messages: Outgoing) -> list[str]:
    numbers = [item["sequence_number"] for item in left[:_MOST_FILES_NAMED]]
    return [f"Message {n} is {messages.files[n]}." for n in numbers if n in messages.files]
