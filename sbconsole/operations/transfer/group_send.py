"""Sending as the application of a `sender-active` or `sender-passive` group does."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json, to_json
from sbconsole.model.errors import (
    BadInput,
    Exit,
    Refusal,
    Refused,
    Rejected,
    ServiceError,
    StoreUnusable,
    Throttled,
)
from sbconsole.model.messages.copies import MessageIds, copy_of, derived_id
from sbconsole.model.messages.routing import Route
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.replication.topology import Pattern, Topology
from sbconsole.model.report.blocks import Facts
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import count_of
from sbconsole.model.times import now, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import file_digest, numbered_messages, planned_messages
from sbconsole.operations.messages.outbox import Outgoing
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.guards import unreadable_rules
from sbconsole.operations.transfer.pump import Copy, Disposition, InFlightMessage, pump
from sbconsole.operations.transfer.requests import GroupSend
from sbconsole.operations.transfer.routes import read_route
from sbconsole.operations.transfer.runs import require_namespaces
from sbconsole.operations.transfer.screening import ScreeningSender
from sbconsole.operations.transfer.sources import FileSource
from sbconsole.store.journal import RunKind
from sbconsole.store.ledger import Ledger, Left, Line, MessageStage

_LEDGER = "group-send"
_BATCH = 500
_TIMEOUT = 30.0  # It is short because another side may be able to take the messages.


def request_for(
    context: Context,
    name: str,
    messages: Outgoing,
    spool: bool,
    message_ids: MessageIds | None,
    allow_fan_out: bool,
    rate: int | None,
) -> GroupSend:
    group, file = context.settings.groups[name].topology(name), messages.path
    if group.flows:
        raise BadInput(f"In {name}, tasks do the copying. Send to a member: {group.members[0]}.")
    digest, lines = file_digest(file), SequenceNumbers.of(n for n, _ in numbered_messages(file))
    new_ids, label = message_ids == "new", messages.label
    return GroupSend(group, file, digest, lines, spool, new_ids, allow_fan_out, rate, label)


async def plan_resume(context: Context, run: str) -> tuple[GroupSend, Plan]:
    request = from_json(context.journal.state(run), GroupSend)
    require_namespaces(context, run, [member.namespace for member in request.group.members])
    return request, await plan_send(context, request, accepts_loss=True, resumes=run)


async def plan_send(
    context: Context, request: GroupSend, *, accepts_loss: bool, resumes: str | None = None
) -> Plan:
    async def look_at(member: Address) -> Route | ServiceError:
        try:
            return await read_route(context, member.send_target)
        except ServiceError as error:
            return error

    group, refusals = request.group, []
    warnings = others_waiting(context, group, resumes)
    routes = await asyncio.gather(*map(look_at, group.members))
    for member, route in zip(group.members, routes, strict=True):
        if isinstance(route, ServiceError):
            warnings.append(f"{member} may take none. {route}")
        elif not (route.is_known or accepts_loss):
            refusals.append(unreadable_rules(member))
        elif route.duplicate_windows and not request.new_ids:
            window = show_duration(max(route.duplicate_windows.values()))
            warnings.append(f"{member} will drop any whose id it has seen in the last {window}.")
        if request.spool and not context.settings.namespaces[member.namespace].journal_bodies:
            refusals.append(Refusal(f"{member.namespace} keeps bodies out of the journal."))
    ledger = Ledger.all_of(context.journal, resumes).get(_LEDGER) if resumes else None
    count = len(ledger.unfinished() if ledger else request.lines)
    what = count_of(count, "message")
    title = f"Send {what} from {request.label or request.file} to {group.name}"
    title = f"Resume {resumes}: send {what} to {group.name}" if resumes else title
    to = " and " if group.pattern is Pattern.SENDER_ACTIVE else ", or else "
    otherwise = "wait in the journal" if request.spool else "are listed; --spool would keep them"
    facts = Facts([("To", to.join(group.members)), ("If no side accepts", f"they {otherwise}")])
    namespaces = list(dict.fromkeys(member.namespace for member in group.members))
    return Plan(title, namespaces, [facts], warnings, refusals, {"selected": count}, group.name)


def others_waiting(context: Context, group: Topology, own_run: str | None) -> list[str]:
    journal = context.journal
    return [
        f"Messages of another send to {group.name} still wait: journal resume {entry.run}"
        for entry in reversed(journal.entries(only_open=True))
        if entry.kind is RunKind.GROUP_SEND and entry.run != own_run and entry.status != "running"
        if from_json(journal.state(entry.run), GroupSend).group.name == group.name
    ]


async def send_to_group(context: Context, run: Run, request: GroupSend) -> GroupForwarder:
    """Starts or resumes the send. The forwarder that it returns has the outcome."""
    # This is all that `source_of` and `runs_that_sent` read of a plan.
    plan = {"order": {"source": request.file, "target": request.group.name}}
    ledger = Ledger.all_of(context.journal, run.id).get(_LEDGER) or Ledger.create(
        context.journal,
        run.id,
        _LEDGER,
        to_json({**plan, "origin": request.digest}),
        map(Line, request.lines),
        _copies(request, run.id) if request.spool else (),
    )
    messages = ledger.bodies() if request.spool else _copies(request, run.id)
    source = FileSource(ledger, zip(request.lines, messages, strict=True))
    forwarder = GroupForwarder(context, run, ledger, request)
    run.rate_limit.rate, run.is_steerable, taken = request.rate, True, 0

    async def allow(just_taken: int) -> int | None:
        nonlocal taken
        taken += just_taken
        run.progress(f"Sending: {taken:,} of {len(request.lines):,}", taken, len(request.lines))
        return await run.allow(just_taken, _BATCH) if forwarder.live_sides else None

    try:
        await pump(source, forwarder, allow)
    except (Refused, StoreUnusable) as error:  # The result must still say what was sent.
        run.stop(str(error))
    finally:
        await asyncio.gather(*(side.close() for side in forwarder.sides))
    run.stays_open = bool(ledger.unfinished() and (request.spool or run.stop_reason))
    return forwarder


def _copies(request: GroupSend, run: str) -> Iterator[Message]:
    """Receivers know a repeat by its id, so each has one, and the same on every side."""
    for number, message in planned_messages(request.file, request.digest):
        keeps_id = message.message_id is not None and not request.new_ids
        yield copy_of(message, now(), {}, None if keeps_id else derived_id(run, number, message))


@dataclass
class _Answers:
    """What the sides made of one batch."""

    stored: dict[InFlightMessage, int]
    refusals: dict[InFlightMessage, Exception] = field(default_factory=dict)
    unanswered: set[int] = field(default_factory=set)


class GroupForwarder:
    """Sends to every side, or to the first that accepts. A side that fails is not tried again."""

    def __init__(self, context: Context, run: Run, ledger: Ledger, request: GroupSend) -> None:
        members, timeout = request.group.members, context.timeout_or(_TIMEOUT)
        self.ledger = ledger
        self.sides = [ScreeningSender(context, run, m, timeout, (Throttled,)) for m in members]
        self.accepted = dict.fromkeys(members, 0)
        self.failures: dict[Address, str] = {}
        self.single_copies = 0
        """Messages of a `sender-active` group that some side does not have."""
        self._run, self._request = run, request
        self._to_all = request.group.pattern is Pattern.SENDER_ACTIVE

    @property
    def live_sides(self) -> list[ScreeningSender]:
        return [side for side in self.sides if side.address not in self.failures]

    def left(self) -> list[Left]:
        why = "the run stopped before it" if self.live_sides else "no side accepted it"
        why += "; it waits in the journal" * self._request.spool
        doubt = f"{why}, unless a side that fell silent did"
        return self.ledger.not_moved({MessageStage.WAITING: why, MessageStage.JOURNALLED: doubt})

    def exit(self) -> Exit:
        """A run that stays open can be resumed, so it is partial at worst."""
        counts = self.ledger.counts()
        if not self._run.stays_open:
            if counts[MessageStage.JOURNALLED]:
                return Exit.UNKNOWN
            if counts[MessageStage.WAITING] and not counts[MessageStage.REMOVED]:
                return Exit.FAILED
        return Exit.PARTIAL if self.single_copies or self.left() else Exit.DONE

    async def forward(self, items: list[InFlightMessage]) -> None:
        if not self.live_sides:
            return
        lines = self.ledger.lines([item.number for item in items])
        # These were being sent when an earlier try ended, so a side may have them.
        doubted = {n for n, line in lines.items() if line.stage == MessageStage.JOURNALLED}
        self.ledger.admit(lines, [])
        answers = _Answers(dict.fromkeys(items, 0))
        if self._to_all:
            await asyncio.gather(*(self._offer(side, items, answers) for side in self.live_sides))
        else:
            for side in self.live_sides:
                if pending := [item for item in items if not answers.stored[item]]:
                    await self._offer(side, pending, answers)
        self._record(answers, doubted)

    async def _offer(
        self, side: ScreeningSender, items: Sequence[InFlightMessage], answers: _Answers
    ) -> None:
        async def send(batch: Sequence[Copy]) -> None:
            numbers = [copy.original.number for copy in batch]
            unanswered: set[int] = set()
            try:
                await side.send(batch, lambda: unanswered.update(numbers))
            finally:
                answers.unanswered |= unanswered
            self.ledger.doubt(unanswered)  # This side was sent them twice.
            self.accepted[side.address] += len(batch)
            for copy in batch:
                answers.stored[copy.original] += 1

        def on_rejected(copy: Copy, error: Rejected) -> None:
            answers.refusals[copy.original] = error

        try:
            copies = [Copy(item, item.message) for item in items]
            unfit = await side.screen(copies, may_fan_out=self._request.allow_fan_out)
            answers.refusals.update(unfit)
            await side.send_all([c for c in copies if c.original not in unfit], send, on_rejected)
        except ServiceError as error:
            self.failures[side.address] = str(error)
            self._run.note(f"{side.address} takes no more in this run. {error}")

    def _record(self, answers: _Answers, doubted: set[int]) -> None:
        sent = {item.number for item, count in answers.stored.items() if count}
        unsent = {item.number for item in answers.stored} - sent
        self.ledger.doubt(sent & (doubted if self._to_all else doubted | answers.unanswered))
        self.ledger.mark(sent, MessageStage.REMOVED)
        self.ledger.mark(unsent - doubted - answers.unanswered, MessageStage.WAITING)
        if not self.failures:  # While a side is away, it may yet take what the other refused.
            refusals = answers.refusals.items()
            self.ledger.decline({i.number: str(why) for i, why in refusals if i.number in unsent})
        for item, count in answers.stored.items():
            item.disposition = Disposition.DELIVERED if count else Disposition.DECLINED
            self.single_copies += self._to_all and 0 < count < len(self.sides)
