"""Looking for a job's originals in their source.

An original that was not found is gone only if the reading could have shown it.
"""

from contextlib import aclosing
from dataclasses import dataclass, field

from sbconsole.amqp.message import MessageState, partition_of
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import Unavailable
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import select
from sbconsole.operations.transfer.fenced_reading import read_by_locking
from sbconsole.operations.transfer.requests import TransferPlan


@dataclass
class Presence:
    """What one reading of a source showed of the originals that were looked for."""

    found: SequenceNumbers = field(default_factory=SequenceNumbers)
    deferred: set[int] = field(default_factory=set)
    """Those of them that no plain receive will get."""
    is_by_locking: bool = False
    """Peeks were refused, so it showed nothing that is locked, deferred or scheduled."""
    is_whole: bool = True
    """False if the source may hold active or deferred messages that it did not show."""
    is_limited: bool = False
    """A partition is down."""

    def may_hide(self, number: int, state: int = MessageState.ACTIVE) -> bool:
        """Whether it is unknown if this original is still there."""
        is_out_of_reach = self.is_by_locking and state == MessageState.SCHEDULED
        return number not in self.found and (is_out_of_reach or not self.is_whole)

    def is_gone(self, number: int, state: int = MessageState.ACTIVE) -> bool:
        return number not in self.found and not self.may_hide(number, state)


async def peek_for(
    context: Context, source: MessageSource, numbers: SequenceNumbers, plan: TransferPlan
) -> Presence:
    """Raises `Unavailable` if the source refuses peeks."""
    presence = Presence()
    if numbers:
        async with aclosing(select(context, source, Selection(numbers=numbers))) as pages:
            async for page in pages:
                for message in filter(plan.could_cover, page):
                    presence.found.extend(message.sequence_number, message.sequence_number)
                    if message.state is MessageState.DEFERRED:
                        presence.deferred.add(message.sequence_number)
    return presence


async def look_for(
    context: Context, source: MessageSource, numbers: SequenceNumbers, plan: TransferPlan
) -> Presence:
    """By peeking, or else by locking, since a SendDisabled queue may refuse peeks."""
    try:
        presence = await peek_for(context, source, numbers, plan)
    except Unavailable:
        return await _lock_for(context, source, numbers, plan)
    if len(presence.found) < len(numbers) and partition_of(numbers.last):
        _, entity = await context.locate(source.address)
        if entity and entity.is_limited:
            raise Unavailable(part_is_down(source))
    return presence


async def _lock_for(
    context: Context, source: MessageSource, numbers: SequenceNumbers, plan: TransferPlan
) -> Presence:
    found, seen = [], 0
    async with aclosing(read_by_locking(context, source)) as pages:
        async for page in pages:
            seen += len(page)
            found += [message.sequence_number for message in filter(plan.could_cover, page)]
    _, entity = await context.locate(source.address)
    is_limited = bool(entity and entity.is_limited)
    # Only the count shows that nothing was hidden, and one that is too low shows nothing.
    is_counted = entity is not None and seen == (entity.depth(source.sub_queue) or 0)
    return Presence(
        SequenceNumbers.of(number for number in found if number in numbers),
        is_by_locking=True,
        is_whole=is_counted and not is_limited,
        is_limited=is_limited,
    )


def part_is_down(source: MessageSource) -> str:
    return f"Part of {source.address} is unavailable. Resume when it is back."
