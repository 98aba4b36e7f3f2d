"""What a transfer's plan knows of each selected message: where its copy lands, or why it stays.

It also decides which copies get a new message id. `scanning` gives it the messages.
"""

import hashlib
import secrets
import time
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from sbconsole.amqp.codec import encode
from sbconsole.amqp.message import DEAD_LETTER_REASON, Message, MessageState
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address
from sbconsole.model.errors import Unfit
from sbconsole.model.messages.routing import Verdict
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.sql.patches import parse_patch
from sbconsole.model.times import now
from sbconsole.operations.context import Context
from sbconsole.operations.messages.passed_over import PassedOver
from sbconsole.operations.messages.rescued_ids import KeepableIds
from sbconsole.operations.transfer.batch_sender import too_large
from sbconsole.operations.transfer.earlier_copies import EarlierCopy
from sbconsole.operations.transfer.requests import (
    Activate,
    DeadLetter,
    TransferPlan,
)
from sbconsole.store.ledger import Line, MessageStage, ids_kept_since

PATCH_SAMPLES = 3

_WINDOW_MARGIN = 5.0  # the service's clock is known only to a second or two
_NO_ID = 0
_MOST_GROWTH = 2_000  # bytes, by which stamps and a new id make a copy larger
_SOME_RUN = "0101-000000-0000"  # as long as the id that the run will get


class MessageForecast(NamedTuple):
    """What the plan finds about one selected message."""

    why_left: str | None = None
    identity: int = _NO_ID
    """A hash of its id and its target."""
    is_renamed: bool = False
    is_at_risk: bool = False
    """Duplicate detection could drop a copy that had its id."""


class TransferPreflight:
    """The selected messages, in a few bytes each, and what the plan needs to say about them."""

    def __init__(self, context: Context, plan: TransferPlan, keepable: KeepableIds | None) -> None:
        self.plan = plan
        self.size = 0
        self.first: Message | None = None
        self.oldest: datetime | None = None
        self.newest: datetime | None = None
        self.left: dict[int, str] = {}
        self.copied_before: dict[int, EarlierCopy] = {}
        """Those to be moved that an earlier job copied, or may have."""
        self.states: Counter[MessageState] = Counter()
        self.landings: Counter[Address] = Counter()
        self.free_bytes: dict[Address, int] = {}
        """What is left of the quota of each queue or topic that will hold copies."""
        self.reasons: set[str | None] = set()
        """Why the selected messages were dead-lettered."""
        self.fanning_out = 0
        self.doubts: dict[Address, str] = {}
        """By entity, why a copy may or may not reach it."""
        self.droppable = 0
        """Copies that keep their id although duplicate detection could drop them."""
        self.given_an_id = 0
        """Copies whose id a rule's action sets, in front of duplicate detection."""
        self.rewritten: Counter[str] = Counter()
        """By property, the copies in which a rule's action changes it."""
        self.shortest_ttl: float | None = None
        self.patched = 0
        """Copies in which the patch changes something."""
        self.patch_samples: list[tuple[Message, Message]] = []
        """The first few of them, before and after."""
        self.seen = 0
        self.tally = SelectionTally(plan.request.selection)
        self.beyond_the_count = 0
        """Messages that match, but are more than a plan that could only count had promised."""
        self.unread: int | None = None
        """If the source refused to be peeked, the most that may be selected, by its count."""
        definition = plan.source_definition
        self.passed_over = PassedOver(definition.max_delivery_count if definition else None)
        self.is_metered = False
        self.is_partitioned = bool(definition and definition.partitioned)
        self._context, self._keepable = context, keepable
        self._numbers, self._ids = array("q"), array("q")
        self._states, self._renamed, self._is_at_risk = bytearray(), bytearray(), bytearray()
        self._sessions: list[str | None] = []
        self._session_names: dict[str | None, str | None] = {}
        self._blocked: dict[str, int] = {}
        self._subscriptions: set[Address] = set()
        self._first_due: datetime | None = None
        self.patch_growth = 0
        """The bytes that the patch adds to all the copies together."""
        self._has_rules = bool(plan.route and plan.route.has_rules)
        target = plan.route.definition if plan.route else None
        self._largest_copy = ((target and target.max_message_kilobytes) or 2**20) * 1024
        self._may_drop_repeats = bool(plan.route and plan.route.may_drop_repeats)
        source, route = plan.entity_source, plan.route
        self._is_going_home = bool(
            source
            and route
            and source.is_dead_letters
            and source.address.send_target == route.target
        )
        self._last_reason: bytes | None = None
        self._verdicts: dict[bool, Verdict] = {}
        self._windows = plan.route.duplicate_windows if plan.route else {}
        self._now = context.service_time(plan.route.target.namespace) if plan.route else now()

    @property
    def selected(self) -> int:
        return self.unread or len(self._numbers)

    @property
    def by_target(self) -> Sequence["TransferPreflight"]:
        """What is known of each target: only a return has more than one."""
        return [self]

    @property
    def numbers(self) -> SequenceNumbers:
        numbers = SequenceNumbers()
        for number in sorted(self._numbers):
            numbers.extend(number, number)
        return numbers

    @property
    def may_dead_letter(self) -> int:
        return self.passed_over.at_their_limit if self.plan.skipped_active else 0

    @property
    def renamed(self) -> int:
        return sum(self._renamed)

    def lines(self) -> Iterator[Line]:
        for index, number in enumerate(self._numbers):
            reason, renamed = self.left.get(number), bool(self._renamed[index])
            kept_id = None if renamed or not self._windows else self._ids[index] or None
            stage = MessageStage.LEFT if reason else MessageStage.WAITING
            state, session = self._states[index], self._sessions[index]
            yield Line(number, stage, state, session, kept_id, renamed, reason)

    def selects(self, message: Message) -> bool:
        """Ignores the selection's limit, which the caller applies."""
        return self.plan.request.can_take(message) and self.tally.matches(message)

    async def look_up_targets(self, messages: Sequence[Message]) -> None:
        """Called before these are added. Only a return learns of its targets as it reads."""

    def pass_over(self, message: Message) -> None:
        if self.plan.entity_source and message.state is MessageState.ACTIVE:
            self.passed_over.add(message.session_id if self.plan.by_session else None, message)

    def add(self, number: int, message: Message) -> None:
        state = message.state if self.plan.entity_source else MessageState.ACTIVE
        session = None
        try:
            session = message.session_id
            found = self._forecast(number, message, state)
        except Unfit as unfit:
            found = MessageForecast(str(unfit))
        except MalformedError as error:
            found = MessageForecast(
                f"it is not valid AMQP: {error}" if self.plan.sends_copies else None
            )
        reason = found.why_left
        self._numbers.append(number)
        self._states.append(state)
        self._sessions.append(self._session_names.setdefault(session, session))
        self._ids.append(found.identity)
        self._renamed.append(found.is_renamed)
        self._is_at_risk.append(found.is_at_risk)
        if reason:
            self.left[number] = reason
            if session is not None and state is not MessageState.SCHEDULED:
                self._blocked.setdefault(session, number)
            self.pass_over(message)
        else:
            self._count(message, state)

    def _count(self, message: Message, state: MessageState) -> None:
        self.first = self.first or message
        self.size += len(message.raw)
        self.states[state] += 1
        if self._is_going_home:
            self._note_reason(message)
        if at := message.enqueued_at:
            self.oldest, self.newest = min(self.oldest or at, at), max(self.newest or at, at)
        if state is MessageState.SCHEDULED and (due := message.scheduled_at):
            self._first_due = min(self._first_due or due, due)
        if state is MessageState.ACTIVE:
            self.passed_over.reach_past(message.session_id if self.plan.by_session else None)

    def _note_reason(self, message: Message) -> None:
        # Decoding properties takes time, and most dead letters repeat the reason before them.
        if self._last_reason is None or self._last_reason not in message.raw:
            with suppress(MalformedError):
                self.reasons.add(reason := message.dead_letter_reason)
                self._last_reason = encode(DEAD_LETTER_REASON) + encode(reason)

    def _forecast(self, number: int, message: Message, state: MessageState) -> MessageForecast:
        if reason := self._obstacle_at_source(message, state):
            return MessageForecast(reason)
        outgoing = self.plan.outgoing(message)
        is_at_risk = self._could_be_dropped(message, outgoing)
        identity = self._identity(outgoing) if self._windows else _NO_ID
        renamed = self._is_renamed(is_at_risk)
        if reason := self._obstacle_at_target(number, message, outgoing, renamed):
            return MessageForecast(reason)
        if (patch := self.plan.request.patch) and parse_patch(patch).changes(message, outgoing):
            self.patched += 1
            self.patch_growth += len(outgoing.raw) - len(message.raw)
            if self.patched <= PATCH_SAMPLES:
                self.patch_samples.append((message, outgoing))
        return MessageForecast(None, identity, renamed, is_at_risk)

    def _obstacle_at_source(self, message: Message, state: MessageState) -> str | None:
        plan, source = self.plan, self.plan.entity_source
        if isinstance(plan.request, DeadLetter) and state is MessageState.SCHEDULED:
            return "it is scheduled, and cannot be dead-lettered before it is due; purge cancels it"
        if not plan.sends_copies:
            return None
        is_awaited = state is MessageState.DEFERRED and source and not source.is_dead_letters
        if is_awaited and not isinstance(plan.request, Activate):
            return "it is deferred, and its receiver knows it only by this sequence number"
        if message.session_id in self._blocked and state is not MessageState.SCHEDULED:
            return after_a_gap(self._blocked[message.session_id])
        return None

    def _obstacle_at_target(
        self, number: int, message: Message, outgoing: Message, renamed: bool
    ) -> str | None:
        plan, limit = self.plan, self._largest_copy
        if plan.route is None:
            return None
        # Making a copy takes time, and only rules and the size limit can tell the two apart.
        copy = outgoing
        if self._has_rules or len(outgoing.raw) + _MOST_GROWTH > limit:
            copy = plan.prepare(outgoing, number, renamed, _SOME_RUN, self._now)
        if len(copy.raw) > limit:
            return too_large(copy, plan.route.target, limit)
        # Without rules, where a copy lands depends only on whether it has a session id.
        has_session = copy.session_id is not None
        if self._has_rules or (verdict := self._verdicts.get(has_session)) is None:
            verdict = self._verdicts[has_session] = self._judge(message, copy)
        if verdict.landings and (ttl := outgoing.time_to_live):
            self.shortest_ttl = min(ttl, self.shortest_ttl or ttl)
        for landing in verdict.landings:
            self.landings[landing.store] += 1
        return verdict.why_dropped

    def _judge(self, message: Message, copy: Message) -> Verdict:
        verdict = self.plan.verdict(message, copy)
        self.fanning_out += verdict.fans_out
        self.given_an_id += any(landing.may_be_dropped for landing in verdict.landings)
        self.rewritten.update({n for landing in verdict.landings for n in landing.rewritten(copy)})
        for landing in verdict.landings:
            if landing.doubt:
                self.doubts.setdefault(landing.store, landing.doubt)
            if self.plan.own_subscription in (None, *landing.path):
                self._subscriptions.update(stop for stop in landing.path[1:] if stop.subscription)
        return verdict

    def _could_be_dropped(self, message: Message, outgoing: Message) -> bool:
        route = self.plan.route
        if route is None or not self._may_drop_repeats or outgoing.fields.message_id is None:
            return False
        # The original's age says nothing about an id that the operator has only now given it.
        if not route.is_known or outgoing.message_id != message.message_id:
            return True
        if self._keepable:
            return not self._keepable.include(message)
        if (
            not self._is_going_home
            or set(self._windows) != {route.target}
            or not message.enqueued_at
        ):
            return True
        window = timedelta(seconds=self._windows[route.target] + _WINDOW_MARGIN)
        return message.enqueued_at > self._now - window

    def _is_renamed(self, is_at_risk: bool) -> bool:
        policy = self.plan.request.message_ids
        return self.plan.route is not None and (
            policy == "new" or (is_at_risk and policy != "keep")
        )

    def _identity(self, message: Message) -> int:
        if message.message_id is None or self.plan.route is None:
            return _NO_ID
        text = f"{self.plan.target_host}/{self.plan.route.target.path}\n{message.message_id}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)

    def note_partitions(self) -> None:
        """Sequence numbers show them where a subscription or a Premium namespace does not."""
        self.is_partitioned = True
        if definition := self.plan.source_definition:
            partitioned = replace(definition, partitioned=True)
            self.plan = replace(self.plan, source_definition=partitioned)

    def finish(self, run_ids: set[int]) -> None:
        """An id is also at risk if it repeats in the run, or we sent it within the window.

        `run_ids` has the ids of the run's other requests, and gains those of this one.
        """
        if self._windows:
            since = time.time() - max(self._windows.values()) - _WINDOW_MARGIN
            used = ids_kept_since(self._context.journal, since) | run_ids
            used.update(a for a, b in pairwise(sorted(self._ids)) if a == b)
            for index, identity in enumerate(self._ids):
                if identity != _NO_ID and identity in used:
                    self._is_at_risk[index], self._renamed[index] = True, self._is_renamed(True)
            run_ids.update(i for i, new in zip(self._ids, self._renamed, strict=True) if not new)
        self.droppable = sum(self._is_at_risk) if self.plan.request.message_ids == "keep" else 0
        if self.is_partitioned and not self.plan.by_session and self.states[MessageState.ACTIVE]:
            self.passed_over.reach_past(None)  # Partitions take turns, in no fixed order.
        source, skipped = self.plan.entity_source, self.passed_over.numbers
        can_die = source and skipped and not source.is_dead_letters
        self.plan = replace(
            self.plan,
            skipped=len(skipped),
            skipped_active=SequenceNumbers.of(skipped) if can_die else None,
            mean_size=(self.size + max(0, self.patch_growth)) // max(1, self.states.total()),
            stores=tuple(sorted(self.landings)),
            subscriptions=tuple(sorted(self._subscriptions)),
            newest=self.newest,
            first_due=self._first_due,
            copied_before=SequenceNumbers.of(self.copied_before) or None,
            id_seed=secrets.token_hex(8) if not source or self._has_rules else "",
        )


def after_a_gap(number: int) -> str:
    return f"message {number}, earlier in its session, was left"
