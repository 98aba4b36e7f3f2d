"""Probes of scheduling, expiry, credit and counts. Where Azure may go either way, both pass."""

import asyncio
from datetime import timedelta

from sbconsole.amqp.message import LONGEST_HEADER_TTL, SCHEDULED_TIME, Message, MessageState
from sbconsole.amqp.values import Timestamp
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import Denied, NotFound
from sbconsole.model.times import ReceiveWait, show_duration
from sbconsole.operations.checks.selftest.probe import (
    COPYING,
    EMPTYING,
    TAKING,
    Failed,
    Inconclusive,
    probe,
    require,
)
from sbconsole.operations.checks.selftest.trial import (
    Trial,
    dead_letters_of,
    sample,
    samples,
    settled,
)
from sbconsole.operations.transfer import Move, guards
from sbconsole.operations.transfer.scanning import plan_transfer

# Azure deletes no idle entity while it has scheduled messages, so these do not wait long.
BEYOND_THE_RUN = 240.0
_SOON = 3.0  # The service's clock is known only to two seconds.
_HOUR, _YEAR = 3600.0, 365 * 86_400.0


def scheduled(trial: Trial, messages: list[Message], seconds: float) -> list[Message]:
    due = Timestamp.of(trial.context.service_time(trial.namespace) + timedelta(seconds=seconds))
    return [message.edit(annotations={SCHEDULED_TIME: due}) for message in messages]


async def move_away(trial: Trial, source: Address, count: int) -> Address:
    """Moves every message to a new queue, which is returned."""
    target = await trial.queue()
    await trial.transfer(Move(MessageSource(source), target, message_ids="auto"), count)
    return target


@probe("A scheduled message that has fallen due is moved and replayed like any other.", TAKING)
async def due_message(trial: Trial) -> str:
    queue = await trial.queue()
    dead = dead_letters_of(queue)
    await trial.send(queue, scheduled(trial, samples(2), _SOON))
    await asyncio.sleep(_SOON)
    async with trial.locked(queue, 2, shortage=Inconclusive) as (receiver, (first, second)):
        settled(await receiver.dead_letter([first], "selftest", "On purpose."))
        await receiver.release([second])
    in_queue = await _reported_state(trial, MessageSource(queue))
    as_dead_letter = await _reported_state(trial, dead)
    await move_away(trial, queue, 1)
    await trial.require_empty(queue)
    await trial.replay(dead, 1)
    return f"It peeks as {in_queue}, and as {as_dead_letter} when dead-lettered. Both were moved."


async def _reported_state(trial: Trial, source: MessageSource) -> str:
    page = await trial.messaging.peek_once(source, 1)
    require(page, "A peek does not show a message that has fallen due.")
    return page[0].state.name.lower()


@probe("A message that is not yet due is scheduled anew, and cancelled.", ("move", "purge"))
async def pending_message(trial: Trial) -> str:
    queue, sent = await trial.queue(), scheduled(trial, samples(1), BEYOND_THE_RUN)
    await trial.send(queue, sent)
    copies = await trial.peek(await move_away(trial, queue, 1))
    await trial.require_empty(queue)
    found = [(copy.state, copy.scheduled_at) for copy in copies]
    require(
        found == [(MessageState.SCHEDULED, sent[0].scheduled_at)],
        "The copy is not due at that time.",
    )
    return "The copy is due at the same time, and the original is gone."


@probe("The plan warns if a copy inherits the time to live of its entity.", ("move",))
async def default_time_to_live(trial: Trial) -> str:
    source, target = await trial.queue(time_to_live=_HOUR), await trial.queue()
    await trial.send(source, samples(1))
    request = Move(MessageSource(source), target, message_ids="auto")
    is_shown = any(m.time_to_live == _HOUR for m in await trial.peek(source))
    warnings = guards.warnings(await plan_transfer(trial.context, request))
    await trial.transfer(request, 1)
    (copy,) = await trial.take(target, 1)
    if lifetime := copy.time_to_live:
        require(lifetime > _HOUR * 0.9, f"The copy lives {show_duration(lifetime)}, not an hour.")
        require(warnings, "The copy will expire, and the plan did not say so.")
    return f"A peek {'shows' if is_shown else 'hides'} the entity's limit. The plan was right."


@probe("A copy keeps a time to live that is too long for the header.", COPYING, on_basic=False)
async def long_time_to_live(trial: Trial) -> str:
    start = Timestamp.of(trial.context.service_time(trial.namespace))
    span = {"creation_time": start, "absolute_expiry_time": Timestamp(start + _YEAR * 1000)}
    source = await trial.with_dead_letters(
        [sample("year", header={"ttl": LONGEST_HEADER_TTL}, fields=span)]
    )
    await trial.replay(source, 1)
    (copy,) = await trial.take(source.address, 1)
    lifetime = copy.time_to_live or _YEAR
    require(lifetime > _YEAR - _HOUR, f"The copy lives {show_duration(lifetime)}, not a year.")
    return "The copy of a 365-day message lives as long."


@probe("A receiver that has drained its credit locks no more messages.", (*TAKING, "replicate run"))
async def unused_credit(trial: Trial) -> str:
    queue = await trial.queue()
    async with trial.receiver(queue) as idle:
        await idle.receive(1, ReceiveWait(0.1))
        await idle.release()
        await trial.send(queue, samples(1))
        await trial.take(queue, 1)
        await idle.receive(1, ReceiveWait(0.1))
        await idle.lower_credit()
        await trial.send(queue, samples(1))
        async with trial.receiver(queue) as other:
            is_enough = await other.receive(1, ReceiveWait(1.5))
    lowering = "does so too" if is_enough else "leaves messages locked"
    return f"A drain takes credit back. Only lowering it {lowering}."


@probe("The counts include locked messages and dead letters.", ("status", *EMPTYING))
async def counts(trial: Trial) -> str:
    queue = await trial.queue()
    await trial.send(queue, samples(3))
    await trial.dead_letter(queue, 1)
    async with trial.locked(queue, 1):
        entity = await trial.eventually(
            lambda: trial.whole_entity(queue), lambda e: (e.active, e.dead_letter) == (2, 1)
        )
    found = f"It counts {entity.active} active and {entity.dead_letter} dead-lettered"
    require((entity.active, entity.dead_letter) == (2, 1), f"{found}, and not 2 and 1.")
    return f"{found}, with one of them locked."


@probe("An entity that does not exist is reported as missing.", ("doctor", "peek"))
async def missing_entity(trial: Trial) -> str:
    missing = Address(f"{await trial.queue()}-absent")
    try:
        await trial.peek(missing)
    except NotFound:
        return "A peek was refused as not found."
    except Denied:
        await trial.peek(trial.entities[0])  # If this is denied too, the right is what is missing.
        raise Failed("It was reported as a lack of rights.") from None
    raise Failed("It was reported as empty.")
