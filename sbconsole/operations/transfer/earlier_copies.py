"""Recognising originals that an earlier job copied, and could not remove.

Sending one again delivers it twice. The journal knows of them until it prunes their run.
"""

from contextlib import aclosing, suppress
from datetime import datetime
from typing import NamedTuple

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import StoreUnusable
from sbconsole.operations.context import Context
from sbconsole.operations.transfer import missing
from sbconsole.operations.transfer.fenced_reading import read_all
from sbconsole.operations.transfer.origins import origin_of
from sbconsole.operations.transfer.requests import TransferPlan, from_journal
from sbconsole.store.ledger import Ledger, MessageStage

_SURELY = (missing.COPIED_AND_DEAD, missing.COPIED_AND_DEFERRED, missing.COPIED_AND_HIDDEN)


class EarlierCopy(NamedTuple):
    """What the journal says of one original."""

    run: str
    is_sure: bool
    """False if the copy was not acknowledged."""
    newest: datetime
    """A message with its number that was enqueued after this is of an entity made anew."""


class EarlierCopies:
    """Those of one source. A message that is dead-lettered keeps its number and its time."""

    def __init__(self, context: Context, source: MessageSource) -> None:
        self._context, self._source = context, source
        self._copies: dict[int, list[EarlierCopy]] = {}
        places = [source]
        if source.sub_queue is SubQueue.DEAD_LETTER:
            places.append(MessageSource(source.address))
        with suppress(StoreUnusable):  # A plan can be made without a journal.
            for place in places:
                for run, ledger in Ledger.all_from(context.journal, origin_of(context, place)):
                    self._add(run, ledger)

    def _add(self, run: str, ledger: Ledger) -> None:
        if not (lines := ledger.perhaps_copied((*_SURELY, missing.PERHAPS_COPIED_AND_DEAD))):
            return
        plan = from_journal(ledger.stored_plan, TransferPlan)
        if plan.sends_copies and plan.newest:
            for line in lines:
                is_sure = line.stage == MessageStage.SENT or line.reason in _SURELY
                copy = EarlierCopy(run, is_sure, plan.newest)
                self._copies.setdefault(line.number, []).append(copy)

    def of(self, number: int, message: Message) -> EarlierCopy | None:
        if number not in self._copies or (at := message.enqueued_at) is None:
            return None
        copies = (copy for copy in self._copies[number] if at <= copy.newest)
        return max(copies, key=lambda copy: (copy.is_sure, copy.run), default=None)

    async def still_in_source(self) -> dict[int, EarlierCopy]:
        """Only a confirmed run may ask, since it takes locks if peeks are refused."""
        found = {}
        if self._copies:
            async with aclosing(read_all(self._context, self._source)) as pages:
                async for page in pages:
                    for message in page:
                        if copy := self.of(message.sequence_number, message):
                            found[message.sequence_number] = copy
        return found
