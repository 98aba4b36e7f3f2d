"""Forwarding one batch of a job: journal it, send its copies, record the acknowledgement.

- A message is in the ledger before its copy is sent.
- A copy that was acknowledged is never sent again. One that may have been is named as in doubt.
- If the receivers changed during a send, the batch's originals stay at the source.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json, to_json
from sbconsole.model.errors import ConsoleError, Rejected, ServiceError, StoreUnusable, Unfit
from sbconsole.model.messages.routing import Route
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import ArchiveWriter
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.batch_sender import BatchSender
from sbconsole.operations.transfer.preflight import after_a_gap
from sbconsole.operations.transfer.pump import COPIES_IN_A_TURN, Copy, Disposition, InFlightMessage
from sbconsole.operations.transfer.requests import TransferPlan, namespaces_of
from sbconsole.operations.transfer.routes import Identity, RouteChanged, RouteWatch
from sbconsole.store.ledger import Ledger, Line, MessageStage

_WINDOW_MARGIN = 10.0


class LedgerForwarder:
    """Forwards a transfer's messages, and writes each step in its ledger before the next."""

    def __init__(
        self,
        context: Context,
        run: Run,
        ledger: Ledger,
        plan: TransferPlan,
        sender: BatchSender | None,
        archive: ArchiveWriter | None,
        archived: SequenceNumbers,
    ) -> None:
        self._context, self._run, self._ledger, self._plan = context, run, ledger, plan
        self._sender, self._archive, self._archived = sender, archive, archived
        self._receivers = sorted({*plan.subscriptions, *plan.stores})
        self._watch = RouteWatch(context, plan.route) if plan.route else None
        self.sent = 0

    @property
    def has_given_up(self) -> bool:
        """Whether a send has already been retried for as long as it may be."""
        return bool(self._sender and self._sender.retrier.has_given_up)

    async def confirm_route(self, *, is_fresh: bool) -> None:
        """Records the receiving entities at the start. A resumed run expects the same ones."""
        if self._watch and not self._watch.identities:
            self._watch = await self._meet_receivers(self._watch.route)
        if self._watch and not is_fresh:
            await self._watch.confirm_all(now=True)

    async def _meet_receivers(self, route: Route) -> RouteWatch:
        # A topic remembers even an id that no rule took, and would drop that copy's resend.
        is_strict = route.duplicate_windows and self._ledger.counts()[MessageStage.JOURNALLED]
        watch = RouteWatch(self._context, route)
        watch.identities = {
            address: identity if is_strict else Identity(identity.created_at)
            for address, identity in self._known_receivers().items()
            if address in self._receivers
        }
        await watch.confirm_receivers(self._receivers)
        self._ledger.store_receivers(to_json(self._known_receivers() | watch.identities))
        return watch

    def _known_receivers(self) -> dict[Address, Identity]:
        """Those of all the job's forwarders: a return has one for each home."""
        return from_json(self._ledger.stored_receivers or b"{}", dict[Address, Identity])

    async def forward(self, items: list[InFlightMessage]) -> None:
        lines = self._ledger.lines([item.number for item in items])
        for item in items:
            if item.number not in lines:
                item.decline("it was dealt with already")
            elif lines[item.number].stage == MessageStage.SENT:  # It is never sent again.
                item.disposition = Disposition.DELIVERED
        fresh = [item for item in items if item.disposition is Disposition.UNDECIDED]
        if self._sender is None:
            self._admit(fresh, lines)
            self._acknowledge(fresh)
            return
        if self._watch:
            await self._watch.confirm_all()
        copies = await self._prepared(fresh, lines)

        def on_rejected(copy: Copy, error: Rejected) -> None:
            self._leave({copy.original: str(error)})
            self._leave_overtakers(
                [c for c in copies if c.original.disposition is Disposition.UNDECIDED]
            )

        await self._sender.send_all(copies, partial(self._send, self._sender, lines), on_rejected)

    def prepare(self, items: Sequence[InFlightMessage]) -> None:
        """Makes their copies ahead of `forward`, which will meet and handle any error."""
        with suppress(ConsoleError, MalformedError):
            lines, at = self._ledger.lines([item.number for item in items]), self._time_at_target()
            for item in items:
                if item.number in lines:
                    item.copy = self._copy_of(item, lines[item.number], at)

    def _copy_of(self, item: InFlightMessage, line: Line, at: datetime) -> Message:
        outgoing = self._plan.outgoing(item.message)
        return self._plan.prepare(outgoing, item.number, line.renamed, self._run.id, at)

    def _time_at_target(self) -> datetime:
        return self._context.service_time(namespaces_of(self._plan.request)[-1])

    async def _prepared(
        self, items: Sequence[InFlightMessage], lines: Mapping[int, Line]
    ) -> list[Copy]:
        plan, ready, declined = self._plan, [], {}
        at = self._time_at_target()
        for made, item in enumerate(items, 1):
            if made % COPIES_IN_A_TURN == 0:
                await asyncio.sleep(0)
            try:
                copy = item.copy or self._copy_of(item, lines[item.number], at)
            except Unfit as unfit:
                declined[item] = str(unfit)
                continue
            if plan.route and plan.route.has_rules:  # The plan judged only a peek of it.
                verdict = plan.verdict(item.message, copy)
                if verdict.why_dropped or (verdict.fans_out and not plan.request.allow_fan_out):
                    declined[item] = verdict.why_dropped or "it would reach other subscriptions"
                    continue
            ready.append(Copy(item, copy))
        self._leave(declined)
        return self._leave_overtakers(ready)

    def _leave_overtakers(self, queue: list[Copy]) -> list[Copy]:
        """Leaves those that would overtake an earlier one of their session. Returns the rest."""
        by_session: dict[str, list[InFlightMessage]] = {}
        for item, _ in queue:
            if (session := item.message.session_id) is not None:
                by_session.setdefault(session, []).append(item)
        overtaking: dict[InFlightMessage, str] = {}
        for session, items in by_session.items():
            gap = self._ledger.first_unsent(session, besides=[item.number for item in items])
            if gap is not None:
                overtaking |= {p: after_a_gap(gap) for p in items if p.number > gap}
        self._leave(overtaking)
        return [copy for copy in queue if copy.original not in overtaking]

    async def _send(
        self, sender: BatchSender, lines: dict[int, Line], batch: Sequence[Copy]
    ) -> None:
        items = [copy.original for copy in batch]
        unacknowledged = [
            c for c in batch if lines[c.original.number].stage == MessageStage.JOURNALLED
        ]
        self._doubt(unacknowledged, lines)
        self._admit(items, lines)
        is_in_doubt = False

        def on_doubt() -> None:
            nonlocal is_in_doubt
            is_in_doubt = True
            self._doubt(batch, lines)

        try:
            await sender.send(batch, on_doubt)
        except ServiceError:
            if not is_in_doubt:  # it surely was not stored, so a later try is no repeat
                untouched = {p.number for p in items} - {p.number for p, _ in unacknowledged}
                self._ledger.mark(untouched, MessageStage.WAITING)
            raise
        try:
            if self._watch:
                await self._watch.confirm_receivers(self._receivers)
        except RouteChanged as change:
            self._ledger.doubt([item.number for item in items])
            self._leave(dict.fromkeys(items, f"{change}, so its copy may not have been stored"))
            raise
        self._acknowledge(items)

    def _admit(self, items: Sequence[InFlightMessage], lines: dict[int, Line]) -> None:
        request = self._plan.request
        first_time = [item for item in items if lines[item.number].sent_at is None]
        if self._archive:
            new = (item.message for item in first_time if item.number not in self._archived)
            self._archive.write(str(request.source), new)
        bodies = [item.message for item in first_time] if request.journal_bodies else []
        self._ledger.admit([item.number for item in items], bodies)
        for item in first_time:
            lines[item.number] = lines[item.number]._replace(sent_at=time.time())

    def _acknowledge(self, items: Sequence[InFlightMessage]) -> None:
        for item in items:  # first, so that a disk that is full now does not cause a repeat
            item.disposition = Disposition.DELIVERED
        self.sent += len(items)
        self._ledger.mark([item.number for item in items], MessageStage.SENT)

    def _doubt(self, batch: Sequence[Copy], lines: Mapping[int, Line]) -> None:
        """They may be stored twice, unless duplicate detection will still know their ids."""
        route = self._plan.route
        window = (route and route.definition and route.definition.duplicate_window) or 0
        at = time.time()  # A send that seems to come after this means that the clock was set back.
        remembered_since = at - window + _WINDOW_MARGIN
        with suppress(StoreUnusable):  # then admitting them fails too, and nothing is sent
            self._ledger.doubt(
                [
                    item.number
                    for item, copy in batch
                    if copy.message_id is None
                    or not remembered_since <= (lines[item.number].sent_at or 0) <= at
                ]
            )

    def _leave(self, reasons: Mapping[InFlightMessage, str]) -> None:
        for item, reason in reasons.items():
            item.decline(reason)
        self._ledger.decline({item.number: reason for item, reason in reasons.items()})
