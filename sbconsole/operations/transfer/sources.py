"""Where a job's messages come from. Each source hands out exactly those in the job's ledger.

These take no locks. Those that receive are in `locked_sources`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, islice

from sbconsole.amqp.message import Message, MessageState, partition_of
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import (
    NotFound,
    ServiceError,
)
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import select
from sbconsole.operations.transfer.presence import peek_for
from sbconsole.operations.transfer.pump import Disposition, InFlightMessage
from sbconsole.operations.transfer.requests import TransferPlan
from sbconsole.store.ledger import Ledger, MessageStage

FELL_DUE = "it fell due before it was cancelled, so it may be in the source under a new number"


class LedgerSource:
    """A source that removes what was delivered, and records that in the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.removed = 0

    async def take(self, count: int) -> list[InFlightMessage] | None:
        raise NotImplementedError

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        delivered = [item for item in items if item.disposition is Disposition.DELIVERED]
        failures = await self._remove(delivered) if delivered else {}
        removed = [item.number for item in delivered if item not in failures]
        self.removed += len(removed)
        self._ledger.mark(removed, MessageStage.REMOVED)
        if failures:
            raise next(iter(failures.values()))

    async def _remove(
        self, items: Sequence[InFlightMessage]
    ) -> dict[InFlightMessage, ServiceError]:
        return {}

    async def close(self) -> None:
        pass


class FileSource(LedgerSource):
    """The messages of a file or of its spooled copy, by line number. Nothing is removed."""

    def __init__(self, ledger: Ledger, lines: Iterable[tuple[int, Message]]) -> None:
        super().__init__(ledger)
        wanted = ledger.unfinished()
        self._items = (InFlightMessage(n, message) for n, message in lines if n in wanted)

    async def take(self, count: int) -> list[InFlightMessage] | None:
        return list(islice(self._items, count)) or None


class ScheduledSource(LedgerSource):
    """A scheduled message cannot be locked: it is peeked, and later cancelled."""

    def __init__(
        self, context: Context, ledger: Ledger, source: MessageSource, plan: TransferPlan
    ) -> None:
        super().__init__(ledger)
        self._context, self._source, self._plan = context, source, plan
        selection = Selection(numbers=ledger.unfinished(MessageState.SCHEDULED))
        self._pages = select(context, source, selection, read_ahead=False)
        self._peeked: list[Message] = []

    async def take(self, count: int) -> list[InFlightMessage] | None:
        while not self._peeked:
            if (page := await anext(self._pages, None)) is None:
                return None
            self._peeked = list(filter(self._plan.could_cover, page))
        taken, self._peeked = self._peeked[:count], self._peeked[count:]
        return [InFlightMessage(message.sequence_number, message) for message in taken]

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        delivered = (item for item in items if item.disposition is Disposition.DELIVERED)
        for _, group in groupby(delivered, key=lambda item: partition_of(item.number)):
            await self._cancel(list(group))

    async def _cancel(self, items: Sequence[InFlightMessage]) -> None:
        """One counts as removed only if it was cancelled before its time, and is then gone."""
        address, numbers = self._source.address, [item.number for item in items]
        try:
            await self._context.azure.messaging(address.namespace).cancel_at_once(address, numbers)
            is_accepted = True
        except NotFound:  # at least one is no longer scheduled, and it does not say which
            is_accepted = False
        at = self._context.service_time(address.namespace)
        asked = SequenceNumbers.of(numbers)
        present = (await peek_for(self._context, self._source, asked, self._plan)).found
        gone = [item for item in items if item.number not in present]
        removed = {p.number for p in gone if is_accepted and (p.message.scheduled_at or at) > at}
        self.removed += len(removed)
        self._ledger.mark(removed, MessageStage.REMOVED)
        fell_due = [item.number for item in gone if item.number not in removed]
        self._ledger.doubt(fell_due if self._plan.sends_copies else ())
        self._ledger.leave(dict.fromkeys(fell_due, FELL_DUE))
        rest = [item for item in items if item.number in present]
        if len(items) == 1:  # it cannot be cancelled, so it is active and must be received
            self._ledger.restate([item.number for item in rest], MessageState.ACTIVE)
            return
        half = len(rest) // 2
        for part in filter(None, (rest[:half], rest[half:])):
            await self._cancel(part)

    async def close(self) -> None:
        await self._pages.aclose()
