"""Reading a queue that refuses peeks because it is SendDisabled."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import LockLost, Rejected, ServiceError, Unavailable, Unreachable
from sbconsole.model.fleet.entities import Definition
from sbconsole.model.times import ReceiveWait
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import scan
from sbconsole.operations.transfer.locks import UNKNOWN_LOCK_DURATION, LockKeeper

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Receiver

_PAGE = 250
_WAIT = 1.0
_AT_ONCE = 10
_MOST_LINKS = 200  # Each is a connection, and holds one session or 4,000 messages.


async def guessed_definition(context: Context, source: MessageSource) -> Definition | None:
    """For an operator who may not read settings: whether the source requires sessions.

    Such an entity refuses a plain receiver. One that is given no credit locks nothing.
    """
    if source.is_dead_letters:
        return None
    try:
        await (await context.azure.messaging(source.address.namespace).receiver(source)).close()
    except Rejected:
        return Definition(requires_session=True)
    except Unavailable:  # The entity is disabled, which the reading that follows will report.
        pass
    return None


async def read_all(context: Context, source: MessageSource) -> AsyncGenerator[list[Message], None]:
    """`scan`, or `read_by_locking` if peeks are refused. Only a confirmed run may take locks."""
    try:
        await context.azure.messaging(source.address.namespace).peek(source, 1, 1)
        reading = scan(context, source)
    except Unavailable:
        reading = read_by_locking(context, source)
    async with aclosing(reading) as pages:
        async for page in pages:
            yield page


async def read_by_locking(
    context: Context, source: MessageSource
) -> AsyncGenerator[list[Message], None]:
    """What a receiver can get, in the order that it comes. All go back with no delivery counted.

    It cannot show scheduled or deferred messages, or those that another receiver holds, so the
    caller must compare what it saw with the entity's counts.
    """
    namespace = source.address.namespace
    messaging, budget = context.azure.messaging(namespace), await context.budget(namespace)
    _, entity = await context.locate(source.address)
    definition = entity.definition if entity else await guessed_definition(context, source)
    by_session = definition and definition.requires_session and not source.is_dead_letters
    lock_duration = (definition and definition.lock_duration) or UNKNOWN_LOCK_DURATION
    wait = min(_WAIT, lock_duration / 5)  # no lock is renewed while a receive waits
    receive_wait = ReceiveWait(wait, wait / 4, wait)

    async def next_receiver() -> Receiver | None:
        if not by_session:
            return None if keepers and keepers[-1].room else await messaging.receiver(source)
        try:
            return await messaging.next_session(source, _WAIT)
        except Unreachable:  # no session is left
            return None

    keepers: list[LockKeeper] = []
    seen: set[int] = set()

    async def next_page(keeper: LockKeeper) -> list[Message]:
        if not keeper.room:
            return []
        await budget.wait()
        deliveries = await keeper.receive(budget.portion(_PAGE), receive_wait)
        budget.spend(len(deliveries))
        page = [delivery.message for delivery in deliveries]
        for delivery in deliveries:
            if delivery.number in seen:  # each further round would count a delivery
                raise LockLost(f"{source}: a lock expired while its messages were read.")
            seen.add(delivery.number)
            delivery.message = Message()  # a held lock must not keep its body in memory
        return page

    try:
        while len(keepers) < _MOST_LINKS and (receiver := await next_receiver()):
            keepers.append(LockKeeper(receiver, lock_duration, lambda: None))
            while page := await next_page(keepers[-1]):
                yield page
                if by_session:
                    break
        # A receive that finds nothing takes a second, so sessions wait for that together.
        unfinished = list(keepers) if by_session else []
        while unfinished:
            few, unfinished = unfinished[:_AT_ONCE], unfinished[_AT_ONCE:]
            pages = await asyncio.gather(*map(next_page, few), return_exceptions=True)
            for keeper, more in zip(few, pages, strict=True):
                if isinstance(more, BaseException):
                    raise more
                if more:
                    unfinished.append(keeper)
                    yield more
    finally:
        for keeper in keepers:
            await keeper.stop_receiving()  # or it would be given what the others put back
        for keeper in keepers:
            with suppress(ServiceError):
                await keeper.put_back()
            await keeper.release()
