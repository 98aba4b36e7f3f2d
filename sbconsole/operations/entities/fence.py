"""`fence` and `unfence`: an entity's status, changed one direction at a time."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sbconsole.azure.administration import keys_hidden
from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import (
    ConsoleError,
    OutcomeUnknown,
    Refusal,
    Refused,
    ServiceError,
    StoreUnusable,
    Unreachable,
)
from sbconsole.model.fleet.entities import Entity, Kind, StatusChange
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.report.blocks import Facts, Lines, Report
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import command_line
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities import locks
from sbconsole.operations.entities.consequences import LOCKS_LOST
from sbconsole.operations.entities.forwarding import upstream_first, with_upstream
from sbconsole.operations.entities.status import BLOCKED_BY, FENCED, STATUSES, Blocked, set_status
from sbconsole.operations.failover import state
from sbconsole.operations.monitor.failovers import group_line
from sbconsole.operations.monitor.snapshot import Reads
from sbconsole.operations.runs import Run
from sbconsole.store.journal import Journal, RunKind


async def plan_fence(context: Context, entity: Entity, directions: Blocked) -> Change:
    namespace, before = entity.address.namespace, _blocked(entity)
    snapshot = await context.monitor.read(Reads.DEPTHS | Reads.RESOURCES, [namespace])
    warnings = _side_effects(snapshot.readings[namespace], entity.address, directions & ~before)
    return _change(context, "Fence", entity, before | directions, warnings)


def plan_unfence(context: Context, entity: Entity, lifted: Blocked) -> Change:
    """With no direction to lift, it lifts what the journal shows to have been fenced from here."""
    blocked, warnings = _blocked(entity), []
    if not lifted:
        ours = _blocked_by_us(context.journal, entity)
        lifted = blocked if ours is None else ours
        if ours is None and blocked:
            warnings.append("This journal does not know the fence, so all of it is lifted.")
        if kept := blocked & ~lifted:
            flags = (f"--{str(direction.name).lower()}" for direction in kept)
            warnings.append(
                f"It was {STATUSES[kept]} before it was fenced from here. "
                f"To lift that too: {command_line('unfence', entity.address, *flags)}"
            )
    if Blocked.SENDS in blocked & lifted:
        warnings += _of_groups(context, entity.address)
    return _change(context, "Unfence", entity, blocked & ~lifted, warnings)


def _of_groups(context: Context, address: Address) -> Iterator[str]:
    for name, group in context.settings.groups.items():
        can_leave = group.topology(name).can_leave
        for member in (each for each in can_leave if each.send_target == address):
            others = ", ".join(other for other in group.members if other != member)
            yield (
                f"{member} is a member of the group {name}. If a failover fenced it, this lets it "
                f"take sends beside {others}, and moves no publisher or consumer back. "
                f"To end a failover: {group_line('failback', name, group.pattern, member)}"
            )


def _blocked(entity: Entity) -> Blocked:
    if (status := entity.definition.status) not in BLOCKED_BY:
        raise Refused(f"{entity.address} is {status}. Wait until Azure has finished with it.")
    return BLOCKED_BY[status]


def _blocked_by_us(journal: Journal, entity: Entity) -> Blocked | None:
    """`None` if its present status is not one that the journal accounts for."""
    ours, status = Blocked.NOTHING, None
    for change in _status_changes(journal, entity.address):
        before, after = BLOCKED_BY[change.before], BLOCKED_BY[change.after]
        if change.before != status:  # Somebody else changed it in between.
            ours = Blocked.NOTHING
        ours, status = (ours | (after & ~before)) & after, change.after
    return ours if status == entity.definition.status else None


def _status_changes(journal: Journal, address: Address) -> Iterator[StatusChange]:
    """Those that `fence`, `unfence` and failovers made, oldest first."""
    with suppress(StoreUnusable):
        for entry in reversed(journal.entries()):
            with suppress(Refused, msgspec.DecodeError):  # Another version may have stored it.
                if entry.kind is RunKind.FAILOVER:
                    if raised := state.state_of(journal, entry.run).fences.get(address):
                        after = FENCED.get(raised.status, raised.status)
                        yield StatusChange(address, raised.status, after)
                elif entry.kind is RunKind.FENCE and entry.status != "failed":
                    change = from_json(journal.state(entry.run), StatusChange)
                    if change.fenced == address and change.before != change.after:
                        yield change


def _side_effects(reading: Reading, address: Address, added: Blocked) -> list[str]:
    found = []
    if Blocked.SENDS in added:
        upstream = upstream_first(with_upstream(list(reading.entities.values()), [address]))
        unfenced = (e.address for e in upstream if e.definition.accepts_sends)
        if forwarders := [other for other in unfenced if other != address]:
            found.append(
                f"What is forwarded here may be dead-lettered, or may still be delivered. "
                f"Fence first: {', '.join(forwarders)}"
            )
    if added and reading.resource and any(alias.partner for alias in reading.resource.aliases):
        found.append("Geo-DR copies the status to the secondary, where it outlasts a failover.")
    return found


def _change(
    context: Context, verb: str, entity: Entity, blocked: Blocked, warnings: list[str]
) -> Change:
    address = entity.address
    change = StatusChange(address, entity.definition.status, STATUSES[blocked])
    is_needed = change.before != change.after
    touched = [address] if is_needed else []

    async def recheck() -> None:
        if (status := await _status(context, address)) != change.before:
            raise Refused(f"{address} has become {status} since the plan was made.")
        for refusal in locks.held_by_us(context.journal, touched):
            raise Refused(refusal)

    async def execute(run: Run) -> Report:
        if is_needed:
            run.note(f"Changing {address} from {change.before} to {change.after}")
            await _set_and_verify(context, entity, change.after)
        undo = f" To lift it: {command_line('unfence', address)}" if verb == "Fence" else ""
        return Report({"status": change.after}, [Lines([f"{address} is {change.after}.{undo}"])])

    if is_needed:
        warnings = [*warnings, LOCKS_LOST]
    data = {"address": address, "status_before": change.before, "status_after": change.after}
    refusals = locks.held_by_us(context.journal, touched)
    if is_needed and entity.keys_hidden:
        refusals.append(Refusal(str(keys_hidden(address))))
    blocks = [_before_and_after(entity, blocked)]
    plan = Plan(f"{verb} {address}", [address.namespace], blocks, warnings, refusals, data)
    return Change(plan, execute, recheck, RunKind.FENCE, change, essential=True)


def _before_and_after(entity: Entity, after: Blocked) -> Facts:
    def arrow(old: str, new: str) -> str:
        return f"{old} (no change)" if old == new else f"{old} > {new}"

    def access(direction: Blocked) -> str:
        return arrow(*("REFUSED" if direction in c else "allowed" for c in (before, after)))

    before = _blocked(entity)
    items = [("Status", arrow(STATUSES[before], STATUSES[after]))]
    items += [("Sends", access(Blocked.SENDS))] * (entity.kind is not Kind.SUBSCRIPTION)
    items += [("Receives", access(Blocked.RECEIVES))] * (entity.kind is not Kind.TOPIC)
    return Facts(items)


async def _status(context: Context, address: Address) -> str:
    entity = await context.retry(context.azure.administration(address.namespace).entity, address)
    return entity.definition.status


async def _set_and_verify(context: Context, entity: Entity, status: str) -> None:
    address, cause = entity.address, ""
    try:
        await context.retry(
            set_status, context, address, entity.kind, entity.definition.status, status
        )
    except Unreachable as error:  # The update may have been applied all the same.
        cause = f" {error}"
    try:
        found = await _status(context, address)
    except ServiceError as error:
        look = command_line("show", address)
        raise OutcomeUnknown(f"{address} may or may not be {status}. {error} See: {look}") from None
    if found != status:
        raise ConsoleError(f"{address} is {found}, not {status}.{cause}")
