"""What can be learned of an entity's sessions without a lock: by peeking, and from their list."""

import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sbconsole.amqp.message import Message, MessageState
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import (
    BadInput,
    Rejected,
    ServiceError,
)
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.report.plans import Progress
from sbconsole.model.text import command_line
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import locate_source, scan, shortfall

EVER = datetime(2000, 1, 1, tzinfo=UTC)  # before any session's state was set

_LONGEST_ID = 128
_MOST_READ_FOR_A_PLAN = 5_000  # messages
_PROGRESS_EVERY = 0.25
_MOST_HEAD_BYTES = 20_000_000
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(slots=True)
class SessionSummary:
    """One session. Its head is the active message that a consumer would be given next."""

    session_id: str
    active: int = 0
    deferred: int = 0
    scheduled: int = 0
    oldest_at: datetime | None = None
    head_number: int | None = None
    head_deliveries: int | None = None
    head: Message | None = None
    """Kept only for the first sessions found, so that memory stays bounded."""

    @property
    def messages(self) -> int:
        return self.active + self.deferred + self.scheduled


@dataclass
class SessionSurvey:
    """An entity's sessions, as far as they have been read."""

    address: Address
    entity: Entity | None
    sessions: dict[str, SessionSummary] = field(default_factory=dict)
    scanned: int = 0
    saw_every_message: bool = False
    """Until then, each count is only a lower bound."""
    gaps: list[str] = field(default_factory=list)
    """Why it may not be complete."""
    _head_bytes: int = 0

    @property
    def oldest_first(self) -> list[SessionSummary]:
        return sorted(self.sessions.values(), key=lambda s: (s.oldest_at or _NEVER, s.session_id))

    def add(self, message: Message) -> None:
        self.scanned += 1
        if (session_id := message.session_id) is None:
            return
        if (session := self.sessions.get(session_id)) is None:
            session = self.sessions[session_id] = SessionSummary(session_id)
        if message.state is MessageState.DEFERRED:
            session.deferred += 1
        elif message.state is MessageState.SCHEDULED:
            session.scheduled += 1
        else:
            session.active += 1
            if session.active == 1:
                self._note_head(session, message)

    def _note_head(self, session: SessionSummary, message: Message) -> None:
        session.oldest_at, session.head_number = message.enqueued_at, message.sequence_number
        session.head_deliveries = int(message.header.delivery_count or 0)
        if self._head_bytes + len(message.raw) <= _MOST_HEAD_BYTES:
            session.head = message
            self._head_bytes += len(message.raw)


async def locate_sessions(context: Context, text: str) -> tuple[Address, Entity | None]:
    """An entity that requires sessions. It is `None` without the right to read its settings."""
    source, entity = await locate_source(context, text, SubQueue.MAIN, read_ahead=True)
    address = source.address
    if entity and entity.kind is Kind.TOPIC:
        look = command_line("status", f"{address}/subscriptions/*")
        raise BadInput(f"{address} is a topic. Its sessions are in its subscriptions: {look}")
    if entity and not entity.definition.requires_session:
        look = command_line("peek", address)
        raise BadInput(f"{address} does not require sessions. To read its messages: {look}")
    if entity is None:
        try:
            await context.retry(context.azure.messaging(address.namespace).session_ids, address)
        except Rejected as error:
            raise BadInput(f"{error} Name a queue or subscription that has sessions.") from None
    return address, entity


async def survey_sessions(
    context: Context,
    address: Address,
    entity: Entity | None,
    *,
    most_messages: int | None = None,
    so_far: Callable[[SessionSurvey], None] = lambda _: None,
) -> SessionSurvey:
    """Peeks at every message, or at about `most_messages`, then adds sessions with only state."""
    survey, source, shown_at = SessionSurvey(address, entity), MessageSource(address), 0.0
    try:
        async with aclosing(scan(context, source)) as pages:
            async for page in pages:
                for message in page:
                    survey.add(message)
                if most_messages and survey.scanned >= most_messages:
                    return survey
                if time.monotonic() - shown_at > _PROGRESS_EVERY:
                    shown_at, text = time.monotonic(), f"Read {survey.scanned:,} so far"
                    depth = entity.active if entity else None
                    context.operator.progress(Progress("", text, survey.scanned, depth))
                    so_far(survey)
        survey.gaps += filter(None, [await shortfall(context, source, entity, survey.scanned)])
    except ServiceError as error:
        if not survey.scanned:
            raise
        survey.gaps.append(f"The scan was cut short. {error}")
    survey.saw_every_message = not survey.gaps
    try:
        # The first list may have a session whose messages came after the scan, and the second one
        # whose state has been cleared. A session that is in both has state.
        listed = await session_ids(context, address) - survey.sessions.keys()
        with_state = listed and listed & await session_ids(context, address, EVER)
        survey.sessions |= {session_id: SessionSummary(session_id) for session_id in with_state}
    except ServiceError as error:
        survey.gaps.append(f"Sessions that have only state could not be listed. {error}")
    return survey


async def session_ids(
    context: Context, address: Address, state_set_after: datetime | None = None
) -> set[str]:
    """The sessions with messages or state, or else those whose state was set after a moment."""
    messaging = context.azure.messaging(address.namespace)
    budget = await context.budget(address.namespace)
    found: set[str] = set()
    skip = 0
    while True:
        await budget.take(1)
        page = await context.retry(messaging.session_ids, address, state_set_after, skip)
        if not page:
            return found
        found.update(page)
        skip += len(page)


async def survey_for_plan(context: Context, address: str, ids: Sequence[str]) -> SessionSurvey:
    """Enough for a plan. Only the oldest messages of a deep entity are read."""
    for session_id in ids:
        if len(session_id) > _LONGEST_ID:
            raise BadInput(f"A session's id has at most {_LONGEST_ID} characters.")
        if any("\ud800" <= character <= "\udfff" for character in session_id):
            raise BadInput("A session's id must be UTF-8 text.")
    located = await locate_sessions(context, address)
    return await survey_sessions(context, *located, most_messages=_MOST_READ_FOR_A_PLAN)


async def without_recent(
    context: Context, address: Address, ids: list[str], seconds: float | None
) -> list[str]:
    """Leaves out the sessions whose state was set in the last `seconds`."""
    if seconds is None:
        return ids
    cutoff = context.service_time(address.namespace) - timedelta(seconds=seconds)
    recent = await session_ids(context, address, cutoff)
    return [name for name in ids if name not in recent]
