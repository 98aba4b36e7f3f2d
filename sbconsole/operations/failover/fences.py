"""The fences of a failover: stopping sends to entities, and giving each its status back.

A fence is journalled before it is set, and forgotten only after it is lifted, so a rerun knows
every fence that may be up. No step sets or lifts one while it holds messages.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import NotFound, Unavailable
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.text import command_line, count_of, some_of
from sbconsole.operations.entities.forwarding import forwarders_by_target, upstream_first
from sbconsole.operations.entities.status import FENCED, set_status
from sbconsole.operations.failover.state import (
    FailoverAction,
    FailoverState,
    Fence,
    Owed,
    OwedKind,
    StepName,
)
from sbconsole.operations.failover.step_context import StepContext, WaitTimedOut

_FORWARDING_TIMEOUT = 10.0


async def fence(step: StepContext, entities: Sequence[Entity]) -> None:
    """Stops sends to the queues and topics among `entities`, which must be freshly read.

    A forward into a fenced entity may be dead-lettered, so forwarders are fenced and emptied first.
    """
    forwarders = forwarders_by_target(entities)
    unfenced = [e for e in upstream_first(entities) if e.definition.status in FENCED]
    if unfenced:
        step.note(f"Stopping sends to {some_of([entity.address for entity in unfenced])}")
    for entity in unfenced:
        address, status = entity.address, entity.definition.status
        step.check_stop()
        with suppress(WaitTimedOut):  # What is stuck stays in the forwarder, where it is not lost.
            waiting = partial(_still_forwarding, step, forwarders.get(address, ()))
            await step.wait("forwarders to empty", waiting, _FORWARDING_TIMEOUT)
        step.state.fences.setdefault(address, Fence(entity.kind, status))
        step.save()
        setting = partial(_set_status, step, address, entity.kind, status, FENCED[status])
        await step.persist(f"the fence on {address}", setting)


async def lift(step: StepContext, addresses: Iterable[Address]) -> None:
    """Lifts this run's fences on these entities, downstream first, even if the run is stopped."""
    chosen = set(addresses)
    raised = [address for address in reversed(step.state.fences) if address in chosen]
    if raised:
        step.note(f"Allowing sends again to {some_of(raised)}")
    for address in raised:
        kind, status = step.state.fences[address].kind, step.state.fences[address].status
        setting = partial(_set_status, step, address, kind, FENCED.get(status, status), status)
        await step.persist(f"the fence on {address} to lift", setting, stoppable=False)
        forget(step, address)


@asynccontextmanager
async def lifted_for_peeks(step: StepContext, address: Address) -> AsyncIterator[bool]:
    """Allows sends to an entity for a moment, if Azure refuses to peek it while it is fenced.

    Only a peek shows scheduled, deferred and expired messages. Yields whether sends were allowed,
    in which case messages may have arrived after the last peek.
    """
    entity = await step.persist(address, partial(_hidden_by_fence, step, address))
    if entity is None:
        yield False
        return
    # Recorded first, so that a rerun knows what to restore if this process is killed.
    fence = step.state.fences.setdefault(address, Fence(entity.kind, "SendDisabled"))
    step.save()
    step.note(f"Allowing sends to {address} for a peek, which Azure refuses behind the fence")
    setting = partial(_set_status, step, address, entity.kind)
    try:
        await step.persist(address, partial(setting, "SendDisabled", "Active"))
        yield True
    finally:
        raising = partial(setting, "Active", "SendDisabled")
        await step.persist(f"the fence on {address}", raising, stoppable=False)
        if fence.status == "SendDisabled":
            forget(step, address)


async def _hidden_by_fence(step: StepContext, address: Address) -> Entity | None:
    azure = step.context.azure
    with suppress(NotFound):
        entity = await azure.administration(address.namespace).entity(address)
        if entity.definition.status == "SendDisabled":
            readable = SubQueue.TRANSFER_DEAD_LETTER if entity.forwards_to else SubQueue.MAIN
            source = MessageSource(address, readable)
            try:
                await azure.messaging(address.namespace).peek(source, 1, 1)
            except Unavailable:
                return entity
    return None


def forget(step: StepContext, address: Address) -> None:
    """Drops the record of a fence that has been lifted, or whose entity has been deleted."""
    if step.state.fences.pop(address, None):
        step.save()


def raised_in(step: StepContext, namespace: str) -> list[Address]:
    return [address for address in step.state.fences if address.namespace == namespace]


def headline(state: FailoverState) -> str | None:
    """What to say before anything else, while a run that has not ended has fences up."""
    if state.fences and StepName.VERIFY not in state.done:
        return f"SENDS ARE STILL REFUSED by {some_of(list(state.fences))}."
    return None


def still_up(state: FailoverState) -> list[str]:
    return [_still_fenced(state, address) for address in reversed(state.fences)]


def owed(state: FailoverState) -> list[Owed]:
    """A run that has ended leaves fences only on the side that it took out of service."""
    return [
        Owed(OwedKind.UNFENCE, at, _still_fenced(state, at), command_line("unfence", at))
        for at in reversed(state.fences)
        if StepName.VERIFY not in state.done
    ]


def _still_fenced(state: FailoverState, address: Address) -> str:
    lifting = f"To lift it: {command_line('unfence', address)}"
    is_intended = state.request.action is FailoverAction.FAILOVER and StepName.VERIFY in state.done
    advice = "The failback lifts it." if is_intended else lifting
    return f"Still fenced: {address}, which was {state.fences[address].status}. {advice}"


async def _still_forwarding(step: StepContext, forwarders: Sequence[Entity]) -> str | None:
    for forwarder in forwarders:
        if forwarder.forwards_to:
            administration = step.context.azure.administration(forwarder.address.namespace)
            current = await administration.entity(forwarder.address)
            if current.is_limited:
                return f"{forwarder.address} cannot be counted, as a partition is down"
            if waiting := (current.active or 0) + (current.transfer or 0):
                return f"{forwarder.address} has {count_of(waiting, 'message')} to forward"
    return None


async def _set_status(step: StepContext, address: Address, kind: Kind, old: str, new: str) -> None:
    with suppress(NotFound):  # A deleted entity needs no fence.
        await set_status(step.context, address, kind, old, new)
