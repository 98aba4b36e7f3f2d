"""Finding out what became of a job's originals that it did not see removed."""

import math

from sbconsole.amqp.message import MessageState
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import LockLost, Unavailable, Unreachable
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.text import count_of
from sbconsole.operations.context import Context
from sbconsole.operations.transfer.locks import longest_wait
from sbconsole.operations.transfer.presence import Presence, look_for, part_is_down
from sbconsole.operations.transfer.requests import DeadLetter, TransferPlan, namespaces_of
from sbconsole.operations.transfer.sources import FELL_DUE
from sbconsole.store.ledger import Ledger, Line, MessageStage

COPIED_AND_DEAD = (
    "it was copied, but then the original was dead-lettered: purge that, do not replay"
)
PERHAPS_COPIED_AND_DEAD = "its copy may have been stored, and the original was dead-lettered"
COPIED_AND_DEFERRED = "it was copied, but then a consumer deferred the original"
_PERHAPS_COPIED_AND_DEFERRED = "its copy may have been stored, and a consumer deferred the original"

_HIDDEN = "cannot be received or peeked: a consumer may have taken it, or may hold it"
COPIED_AND_HIDDEN = f"it was copied, but the original {_HIDDEN}"
_PERHAPS_COPIED_AND_HIDDEN = f"its copy may have been stored, and the original {_HIDDEN}"

_PERHAPS_CONSUMED = "it is gone, but its removal was not confirmed: a consumer may have taken it"
_NOT_DELIVERED = "it was not delivered: another receiver holds it, or it expired"
_DEAD_LETTERED = {
    MessageStage.WAITING: "it was dead-lettered meanwhile, and is in the dead-letter queue",
    MessageStage.JOURNALLED: PERHAPS_COPIED_AND_DEAD,
    MessageStage.SENT: COPIED_AND_DEAD,
}
_DEFERRED = {
    MessageStage.WAITING: "a consumer deferred it meanwhile",
    MessageStage.JOURNALLED: _PERHAPS_COPIED_AND_DEFERRED,
    MessageStage.SENT: COPIED_AND_DEFERRED,
}
_OUT_OF_SIGHT = {
    MessageStage.WAITING: f"it {_HIDDEN}",
    MessageStage.JOURNALLED: _PERHAPS_COPIED_AND_HIDDEN,
    MessageStage.SENT: COPIED_AND_HIDDEN,
}


class MissingOriginals:
    """Compares a ledger with its source, and records why each message that has gone did so."""

    def __init__(self, context: Context, ledger: Ledger, plan: TransferPlan) -> None:
        self._context, self._ledger, self._plan = context, ledger, plan
        self._is_dead_lettering = isinstance(plan.request, DeadLetter)
        self._asked_earlier = ledger.in_both_places()
        """Those whose removal an earlier process may have asked for, and not seen answered."""
        self._awaited: set[int] = set()
        """Hidden originals that have been given the time of one lock to come back."""
        self.removed = 0
        """How many it has recorded as removed."""

    async def forget_the_consumed(self) -> None:
        """Asking for messages that consumers took since the plan would lock others instead."""
        source, waiting = self._plan.entity_source, self._ledger.unfinished()
        if source and waiting and not source.is_dead_letters:
            messaging = self._context.azure.messaging(source.address.namespace)
            try:
                head = await messaging.peek(source, waiting.first, 1)
            except Unavailable:  # it refuses peeks, so this run has only just read it by locking
                return
            if not head or head[0].sequence_number != waiting.first:
                await self.account_for_them()

    async def time_left_on_locks(self) -> float:
        """By the service's clock, since this machine's may have been set in the meantime."""
        source, until = self._plan.entity_source, self._ledger.locks_until
        if not (source and until and self._ledger.unfinished()):
            return 0
        return min(until - await self._read_service_time(source), longest_wait(self._plan))

    async def _read_service_time(self, source: MessageSource) -> float:
        await self._context.locate(source.address)  # Each answer tells the service's time.
        return self._context.service_time(source.address.namespace).timestamp()

    async def confirm_unanswered_removals(self) -> None:
        """An original that goes while we hold its lock was removed by us, and by no consumer."""
        source, definition = self._plan.entity_source, self._plan.source_definition
        if not (source and definition and (lock_duration := definition.lock_duration)):
            return
        if not (asked := self._ledger.being_removed(0, math.inf)):
            return
        presence = await look_for(self._context, source, asked, self._plan)
        at = await self._read_service_time(source)
        gone = list(filter(presence.is_gone, self._ledger.being_removed(at, at + lock_duration)))
        dead = SequenceNumbers() if self._is_dead_lettering else await self._dead_lettered(gone)
        removed = [number for number in gone if number not in dead]
        self._ledger.mark(removed, MessageStage.REMOVED)
        self.removed += len(removed)

    async def account_for_them(self) -> Presence:
        """Records those that have gone, or have been dead-lettered."""
        source, unfinished = self._plan.entity_source, self._ledger.unfinished()
        # A file is always there, and has no original to remove once its line is sent.
        presence = Presence(unfinished)
        if source:
            presence = await look_for(self._context, source, unfinished, self._plan)
        for lines in self._ledger.in_chunks(unfinished):
            dead = await self._dead_lettered([n for n in lines if n not in presence.found])
            gone = {n for n, line in lines.items() if n in dead or presence.is_gone(n, line.state)}
            removed, left = [], {}
            for number, line in lines.items():
                if line.state == MessageState.SCHEDULED and number in gone and self._any_are_due():
                    left[number] = FELL_DUE
                elif line.stage == MessageStage.SENT:
                    if not source or number in gone:
                        removed.append(number)
                elif number in gone:
                    left[number] = self._why_gone(line)
            self._ledger.doubt([n for n in gone if n not in dead and self._may_repeat(lines[n])])
            left |= {n: _DEAD_LETTERED[self._stage_of_copy(lines[n])] for n in dead}
            if self._is_dead_lettering:  # Only finding it there shows that no consumer took it.
                left |= {n: self._why_gone(lines[n]) for n in removed if n not in dead}
                removed = [number for number in removed if number in dead]
                for number in removed:
                    del left[number]
            else:
                removed = [number for number in removed if number not in dead]
                if not self._plan.sends_copies:
                    removed = self._purged(removed, lines, left)
            self._ledger.mark(removed, MessageStage.REMOVED)
            self._ledger.leave(left)
            self.removed += len(removed)
        return presence

    async def account_for_the_rest(self) -> None:
        """After a whole pass. Raises if another pass may yet remove an original that was copied."""
        presence, hidden = await self.account_for_them(), list[int]()
        for lines in self._ledger.in_chunks(self._ledger.unfinished()):
            left = {}
            for number, line in lines.items():
                is_begun, stage = line.stage != MessageStage.WAITING, self._stage_of_copy(line)
                if number in presence.deferred and line.state != MessageState.DEFERRED:
                    left[number] = _DEFERRED[stage]
                elif number in presence.found:
                    if not is_begun:
                        left[number] = _NOT_DELIVERED
                elif is_begun and (presence.is_limited or number not in self._awaited):
                    hidden.append(number)
                else:
                    left[number] = _OUT_OF_SIGHT[stage]
            self._ledger.doubt([number for number in left if self._may_repeat(lines[number])])
            self._ledger.leave(left)
        if hidden and (source := self._plan.entity_source):
            if presence.is_limited:
                raise Unreachable(part_is_down(source))
            await self._await_hidden(source, hidden)
        if count := self._ledger.counts()[MessageStage.SENT]:
            raise LockLost(f"{count:,} were copied, but their originals are locked.")

    async def _await_hidden(self, source: MessageSource, hidden: list[int]) -> None:
        """They may be gone or only locked, so the next pass first waits for any lock to expire."""
        at = await self._read_service_time(source)
        self._ledger.expect_locks_until(at + longest_wait(self._plan))
        self._awaited.update(hidden)
        raise LockLost(
            f"{source} refuses peeks, so {count_of(len(hidden), 'original')} that it did not "
            "deliver may be locked or gone."
        )

    def _stage_of_copy(self, line: Line) -> MessageStage:
        return MessageStage(line.stage) if self._plan.sends_copies else MessageStage.WAITING

    def _purged(self, gone: list[int], lines: dict[int, Line], left: dict[int, str]) -> list[int]:
        """Those that count as purged, though they went unseen. The rest are added to `left`.

        What an earlier process was removing most likely went then, so it is only doubted.
        """
        in_reach = [number for number in gone if lines[number].state != MessageState.SCHEDULED]
        self._ledger.doubt([number for number in in_reach if number in self._asked_earlier])
        left |= {n: _PERHAPS_CONSUMED for n in in_reach if n not in self._asked_earlier}
        return [number for number in gone if number not in left]

    def _may_repeat(self, line: Line) -> bool:
        """Whether a consumer may have taken a missing original, although it was copied."""
        was_in_reach = line.state != MessageState.SCHEDULED or self._any_are_due()
        return self._plan.sends_copies and line.stage != MessageStage.WAITING and was_in_reach

    def _why_gone(self, line: Line) -> str:
        source, definition = self._plan.entity_source, self._plan.source_definition
        why = "it is no longer there: consumed, expired, or moved by someone else"
        onward = definition and definition.forward_dead_letters_to
        if onward and source and not source.is_dead_letters:
            why = f"it is no longer there: dead-lettered to {onward}, or taken by someone else"
        if line.stage == MessageStage.JOURNALLED and self._plan.sends_copies:
            why += "; its copy may have been stored"
        return why

    def _any_are_due(self) -> bool:
        """A message that falls due gets a new number, so its absence does not prove removal."""
        due, namespace = self._plan.first_due, namespaces_of(self._plan.request)[0]
        return due is None or due <= self._context.service_time(namespace)

    async def _dead_lettered(self, numbers: list[int]) -> SequenceNumbers:
        """An original whose lock expires may have had its last delivery."""
        source, definition = self._plan.entity_source, self._plan.source_definition
        is_forwarded = definition and definition.forward_dead_letters_to
        if not (source and numbers) or source.is_dead_letters or is_forwarded:
            return SequenceNumbers()
        dead_letters = MessageSource(source.address, SubQueue.DEAD_LETTER)
        wanted = SequenceNumbers.of(numbers)
        return (await look_for(self._context, dead_letters, wanted, self._plan)).found
