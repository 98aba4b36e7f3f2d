"""The commands that move or remove messages. Each only turns its arguments into requests."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from sbconsole.commands.messages.peek import selection_from
from sbconsole.commands.messages.transfer_changes import new_transfer, resumed_transfer
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import BadInput, Refusal, WayOut
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.messages.homes import field_named
from sbconsole.model.sql.patches import parse_patch
from sbconsole.model.text import command_line
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import default_archive, unused
from sbconsole.operations.messages.editing import with_edit
from sbconsole.operations.messages.failures import matching_sources
from sbconsole.operations.monitor.globs import is_pattern
from sbconsole.operations.transfer.requests import (
    Activate,
    Canary,
    DeadLetter,
    Move,
    Purge,
    Return,
    move_or_rescue,
)
from sbconsole.operations.transfer.returns import names_of
from sbconsole.operations.transfer.runs import Transfer, namespace_rescue
from sbconsole.store.journal import JournalEntry

_GUARD_FLAGS = ("allow_fan_out", "allow_redelivery", "accept_data_loss")
_SELECTORS = ("where", "seq", "since", "until", "limit")
_LONGEST_REASON = 4_096  # as in Microsoft's .NET SDK


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """What every kind of request takes from the command line."""
    selection = selection_from(*(given.get(name) for name in _SELECTORS))  # type: ignore[arg-type,unused-ignore]
    flags = {name: given[name] for name in _GUARD_FLAGS if name in given}
    if (patch := given.get("patch")) is not None:
        parse_patch(patch)
    return {"selection": selection, "message_ids": given.get("message_id"), "patch": patch, **flags}


async def replay(
    context: Context, *, address: str, to: str | None, transfer_dlq: bool, **given: Any
) -> Change:
    sub_queue = SubQueue.TRANSFER_DEAD_LETTER if transfer_dlq else SubQueue.DEAD_LETTER
    refuse_dead_letter_queue(to)
    options = _options(given)
    if given["canary"]:
        options["canary"] = Canary(given["canary"], given["canary_wait"], given["canary_limit"])
    if given["edit"] and (is_pattern(address) or given["patch"]):
        raise BadInput("--edit is for one message of one entity. It takes no glob and no --patch.")
    target = (await context.locate(to))[0] if to else None
    if is_pattern(address):
        matched = await matching_sources(context, address, sub_queue, options["selection"])
        transfer = Transfer(
            "Replay",
            [Move(source, target or source.address, **options) for source in matched.sources],
            given["rate"],
            scope=f"of {address} to {target}" if target else f"of {address}",
            stays=matched.gaps,
            misses=matched.hints,
            is_glob=True,
        )
        return await new_transfer(context, transfer)
    source = MessageSource(await _entity_address(context, address), sub_queue)
    request = Move(source, target or source.address, **options)
    if given["edit"]:
        request = await with_edit(context, request)
    return await new_transfer(context, Transfer("Replay", [request], given["rate"]))


async def move(
    context: Context,
    *,
    source: str,
    target: str,
    dlq: bool,
    transfer_dlq: bool,
    archive: Path | None,
    **given: Any,
) -> Change:
    sub_queue = SubQueue.chosen(dlq, transfer_dlq)
    refuse_dead_letter_queue(target)
    origin, destination = await context.resolve(source), await context.resolve(target)
    archive = archive and unused(archive)
    if origin == destination and sub_queue is SubQueue.MAIN:
        raise BadInput(f"{origin} is both the source and the target.")
    if not origin.path:
        if destination.path or sub_queue is not SubQueue.MAIN or given["seq"]:
            raise BadInput("A whole namespace moves to a namespace, and only its active messages.")
        transfer = await namespace_rescue(context, origin, destination, archive, _options(given))
        return await new_transfer(context, structs.replace(transfer, rate=given["rate"]))
    if not destination.path:
        destination = origin.with_namespace(destination)
    messages, destination = MessageSource(origin, sub_queue), (await context.locate(destination))[0]
    kind = move_or_rescue(messages, destination, archive) if given["message_id"] == "keep" else Move
    request = kind(messages, destination, archive=archive, **_options(given))
    return await new_transfer(context, Transfer("Move", [request], given["rate"]))


async def return_home(
    context: Context, *, address: str, by: str | None, dlq: bool, **given: Any
) -> Change:
    field, options = None if by is None else field_named(by), _options(given)
    source = MessageSource(await _entity_address(context, address), SubQueue.chosen(dlq, False))
    names = await names_of(context, source.address.namespace)
    request = Return(source, field, names, **options)
    return await new_transfer(context, Transfer("Return", [request], given["rate"]))


async def purge(
    context: Context,
    *,
    address: str,
    dlq: bool,
    transfer_dlq: bool,
    archive: Path | None,
    no_archive: bool,
    **given: Any,
) -> Change:
    if archive and no_archive:
        raise BadInput("Give --archive or --no-archive, not both.")
    source = MessageSource(
        await _entity_address(context, address), SubQueue.chosen(dlq, transfer_dlq)
    )
    name = source.address.namespace
    is_private = not context.settings.namespaces[name].journal_bodies
    usual = None if no_archive else default_archive(context.state_dir, source.address)
    file = unused(archive) if archive else usual
    request = Purge(source, archive=file, journal_bodies=False, **_options(given))
    change = await new_transfer(context, Transfer("Purge", [request], given["rate"]))
    if is_private and not (archive or no_archive):
        refusal = Refusal(
            f"{name} keeps bodies out of the state folder.",
            WayOut("--archive", metavar="FILE"),
            "--no-archive",
            advice="Give --archive FILE or --no-archive.",
        )
        refusals = [*change.plan.refusals, refusal]
        return replace(change, plan=replace(change.plan, refusals=refusals))
    return change


async def dead_letter(
    context: Context, *, address: str, reason: str, description: str, **given: Any
) -> Change:
    if not reason.strip():
        raise BadInput("--reason is empty. It is what triage groups dead letters by.")
    if max(len(reason), len(description)) > _LONGEST_REASON:
        raise BadInput(f"--reason and --description take at most {_LONGEST_REASON:,} characters.")
    source, entity = await context.locate(address)
    if entity and entity.kind is Kind.TOPIC:
        raise BadInput(
            f"{source} is a topic. Its messages are in its subscriptions: "
            f"{source.with_subscription('')}NAME."
        )
    request = DeadLetter(MessageSource(source), reason, description, **_options(given))
    return await new_transfer(context, Transfer("Dead-letter", [request], given["rate"]))


async def activate(context: Context, *, address: str, **given: Any) -> Change:
    entity = await _entity_address(context, address)
    request = Activate(MessageSource(entity), entity, **_options(given))
    return await new_transfer(context, Transfer("Activate", [request], given["rate"]))


async def resume(context: Context, entry: JournalEntry, *, rate: int | None) -> Change:
    return await resumed_transfer(context, entry, rate)


def refuse_dead_letter_queue(target: str | None) -> None:
    entity, is_named, _ = (target or "").lower().partition("/$deadletterqueue")
    if is_named:
        line = command_line("dead-letter", entity.removesuffix("/$transfer"), "--seq", "N")
        raise BadInput(
            f"Nothing can be sent to a dead-letter queue. To set a message aside there: {line}"
        )


async def _entity_address(context: Context, text: str) -> Address:
    """Unchecked so far: the preflight looks it up, once the filter has been found sound."""
    address = await context.resolve(text)
    return address if address.path else (await context.locate(text))[0]
