"""The active messages that a transfer must lock, and not take, to reach those that it takes."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import ServiceError
from sbconsole.model.messages.selection import Selection
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import select
from sbconsole.operations.transfer.requests import TransferPlan


class PassedOver:
    """Collects unselected messages. They are in the way once a selected one comes behind them."""

    def __init__(self, max_delivery_count: int | None) -> None:
        self.numbers = array("q")
        self.at_their_limit = 0
        """Those that one more failed delivery would dead-letter."""
        self._limit = max_delivery_count
        self._ahead: dict[str | None, array[int]] = defaultdict(partial(array, "q"))
        self._ahead_at_limit: dict[str | None, int] = defaultdict(int)

    def add(self, session: str | None, message: Message) -> None:
        self._ahead[session].append(message.sequence_number)
        if self._limit and (message.header.delivery_count or 0) + 1 >= self._limit:
            self._ahead_at_limit[session] += 1

    def reach_past(self, session: str | None) -> None:
        """A message behind all those added so far is selected."""
        if session in self._ahead:
            self.numbers += self._ahead.pop(session)
            self.at_their_limit += self._ahead_at_limit.pop(session, 0)


async def count_dead_lettered(context: Context, plans: Iterable[TransferPlan]) -> int | None:
    """How many of those that the plans passed over are dead letters now.

    `None` if the dead letters cannot be read, or are forwarded.
    """
    total = 0
    for plan in plans:
        if plan.entity_source and plan.skipped_active:
            source = MessageSource(plan.entity_source.address, SubQueue.DEAD_LETTER)
            found = select(context, source, Selection(numbers=plan.skipped_active))
            try:
                total += sum([len(page) async for page in found])
            except ServiceError:
                return None
    return total
