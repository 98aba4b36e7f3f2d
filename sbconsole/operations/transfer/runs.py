"""A run of one command's transfer requests: holding it to its plan, and starting its jobs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field, structs

from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import Exit, Refused, ServiceError
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.messages.selection import Selection
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import ArchiveLost, default_archive
from sbconsole.operations.messages.peek import uncounted
from sbconsole.operations.monitor.snapshot import Reads
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.jobs import (
    TransferResult,
    already_archived,
    open_ledger,
    preflight_in_run,
)
from sbconsole.operations.transfer.origins import origin_of
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import FileSend, Rescue, TransferPlan, TransferRequest
from sbconsole.operations.transfer.routes import RouteChanged, RouteWatch
from sbconsole.store.ledger import Ledger

_GLOB_JOBS_AT_ONCE = 6


class Transfer(Struct, frozen=True):
    """One command's requests, as the journal keeps them to resume the run from."""

    verb: str
    requests: Sequence[TransferRequest] = field(name="orders")
    rate: int | None = None
    scope: str | None = None
    """How the title names them, unless there is a single request."""
    stays: Sequence[str] = ()
    """What the command was asked to move, and has no faithful way to."""
    misses: Sequence[str] = ()
    """What it was asked to move, and did not find."""
    is_glob: bool = False
    """Its requests are for whichever entities matched, and some may turn out to have nothing."""

    @property
    def jobs_at_once(self) -> int:
        """A rate or a canary asks for care, so then the sources are taken one after another."""
        is_careful = self.rate or any(request.canary for request in self.requests)
        return _GLOB_JOBS_AT_ONCE if self.is_glob and not is_careful else 1


async def namespace_rescue(
    context: Context, old: Address, new: Address, archive: Path | None, options: dict[str, Any]
) -> Transfer:
    """A rescue may keep ids, so the originals are archived."""
    snapshot = await context.monitor.read(Reads.DEPTHS, [old, new])
    if gaps := snapshot.gaps(Reads.DEPTHS, [old, new]):
        raise ServiceError(gaps[0])
    keeps_ids = options["message_ids"] in (None, "keep")
    archive = archive or (default_archive(context.state_dir, old) if keeps_ids else None)
    options.update(archive=archive)
    requests, stays = [], []
    entities = list(snapshot.readings[old].entities.values())
    hidden = await uncounted(context, entities)
    for entity in entities:
        address, twin = entity.address, snapshot.entity(entity.address.with_namespace(new))
        is_movable = entity.kind is Kind.QUEUE and not entity.forwards_to and twin is not None
        may_hold = entity.active or entity.scheduled or entity.is_limited or address in hidden
        if is_movable and may_hold:
            requests.append(Rescue(MessageSource(address), address.with_namespace(new), **options))
        if entity.is_limited:
            stays.append(f"Part of {address} is unavailable, so what stays in it is unknown.")
        if count := (entity.dead if is_movable else entity.held):
            why = "dead letters" if is_movable else f"it is a {entity.kind}"
            why = why if twin else f"{new} has no such {entity.kind}"
            stays.append(f"{count_of(count, 'message')} stay in {address} ({why}).")
    # A fenced queue may refuse the peek, so it does not show that the counts are wrong.
    if any(entity.address in hidden and entity.definition.accepts_sends for entity in entities):
        stays.append(f"{old} wrongly counts no messages, so what else stays in it is unknown.")
    if stays:
        stays.append(f"To keep what stays: {command_line('export', 'ADDRESS', 'FILE')} [--dlq]")
    return Transfer("Move", requests, scope=f"from {old} to {new}", stays=stays)


async def open_ledgers(
    context: Context, run: Run, preflights: Sequence[TransferPreflight]
) -> list[Ledger]:
    """A source that the plan could only count is read now, before anything is moved."""
    read = [
        found if found.unread is None else await preflight_in_run(context, pinned(found))
        for found in preflights
    ]
    return [open_ledger(context, run, claim(found.plan), found) for found in read]


async def recheck(context: Context, preflights: Sequence[TransferPreflight]) -> None:
    for found in preflights:
        require_same_ends(context, found.plan)
        try:
            for route in filter(None, (target.plan.route for target in found.by_target)):
                await RouteWatch(context, route).confirm_all(now=True)
        except RouteChanged as change:
            raise Refused(f"The plan no longer holds: {change}.") from None


def require_namespaces(context: Context, run: str, names: Sequence[str]) -> None:
    for name in names:
        if name not in context.settings.namespaces:
            raise Refused(f"Run {run} is on {name}, which this config does not have.")


def require_same_ends(context: Context, plan: TransferPlan) -> None:
    """A name in the config, or a file, may have come to mean something else."""
    request = plan.request
    if plan.origin != origin_of(context, request.source):
        raise Refused(f"{request.source} is not what it was when the plan was made.")
    name = plan.route.target.namespace if plan.route else None
    if name and plan.target_host != context.azure.access(name).host:
        raise Refused(f"{name} was {plan.target_host} when the plan was made.")


def require_archive(ledger: Ledger, plan: TransferPlan) -> None:
    try:
        already_archived(ledger, plan.request)
    except ArchiveLost as error:
        raise Refused(str(error)) from None


def claim(plan: TransferPlan) -> str:
    """What a job claims: its physical source, or for a file, the file at that target."""
    request = plan.request
    return f"{request.source} to {request.target}" if isinstance(request, FileSend) else plan.origin


def pinned(found: TransferPreflight) -> TransferRequest:
    """The request, narrowed to what the plan showed."""
    request = found.plan.request
    if found.unread is not None:  # the run takes no more than the plan said
        return structs.replace(request, at_most=found.unread)
    if isinstance(request, FileSend):
        return request
    return structs.replace(request, selection=Selection(numbers=found.numbers))


def transfer_exit(transfer: Transfer, results: Sequence[TransferResult]) -> Exit:
    if any(each.unacknowledged for each in results):
        return Exit.UNKNOWN
    if any(each.has_failed for each in results) and not any(each.moved for each in results):
        return Exit.FAILED
    is_partial = transfer.stays or any(each.left or each.warning for each in results)
    return Exit.PARTIAL if is_partial else Exit.DONE
