"""A scenario's producers and consumers. They use the broker directly, and meet its faults."""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path

from sbconsole.amqp.message import Message
from sbconsole.model.sql import parse_where
from sbconsole.sandbox.broker import BrokerError, LockHolder, MessageQueue, SessionQueue
from sbconsole.sandbox.broker.errors import NotAllowed, SessionLockLost
from sbconsole.sandbox.cloud import Cloud, unknown
from sbconsole.sandbox.control import SandboxError
from sbconsole.sandbox.scenarios import samples
from sbconsole.sandbox.scenarios.build import numbered
from sbconsole.sandbox.scenarios.format import (
    ConsumerSpec,
    FailureSpec,
    GroupSpec,
    ProducerSpec,
    SessionSpec,
)
from sbconsole.sandbox.scenarios.groups import BATCH, EntityReference

# A producer waits while its queue or topic holds this much, so memory stays bounded.
MAX_STORED_BYTES = 8 << 20
MAX_REMEMBERED_FAILURES = 50_000
# After a jump of the clock, no more than this much time is made up for.
MAX_CATCH_UP_SECONDS = 60
SEND_BATCH = 100
STANDBY_LINGERS_SECONDS = 60


class MessageRate:
    """Turns a rate into a whole number for each step."""

    def __init__(self, per_minute: float, start: float) -> None:
        self._per_second = per_minute / 60
        self._last = start
        self._owed = 0.0

    def due(self, moment: float) -> int:
        if moment > self._last:
            self._owed += min(moment - self._last, MAX_CATCH_UP_SECONDS) * self._per_second
            self._last = moment
        whole, self._owed = divmod(self._owed, 1)
        return int(whole)


class Producer:
    """Sends to an entity, or to a group in the way that its pattern calls for."""

    def __init__(
        self, cloud: Cloud, spec: ProducerSpec, groups: Iterable[GroupSpec], beginning: float
    ) -> None:
        by_name = {group.name: group for group in groups}
        if "/" not in spec.to and spec.to not in by_name:
            raise SandboxError(unknown("group", spec.to, by_name))
        group = by_name.get(spec.to)
        self._cloud = cloud
        self._spec = spec
        self._pattern = group.pattern if group else None
        self._addresses = list(group.members) if group else [spec.to]
        self._start = beginning if spec.start is None else spec.start
        self._rate = MessageRate(spec.per_minute, self._start) if spec.per_minute else None
        self._next = spec.first
        self._end = spec.first + (spec.count or inf)
        for entity in (EntityReference.of(cloud, address) for address in self._addresses):
            destination = entity.resource.namespace.destination(entity.path)
            if destination.settings.requires_session and not spec.message.session:
                raise SandboxError(f"{entity.path!r} requires sessions: give message.session.")

    def step(self, moment: float) -> None:
        if moment < self._start:
            return
        wanted = self._rate.due(min(moment, self._spec.stop)) if self._rate else inf
        first, now = self._next, self._cloud.clock()
        self._next += int(min(wanted, self._end - first))
        for start in range(first, self._next, SEND_BATCH):
            numbers = range(start, min(start + SEND_BATCH, self._next))
            self._send([samples.build(self._spec.message, number, now) for number in numbers])

    def _send(self, batch: list[Message]) -> None:
        """Like most applications, it gives up on a message that no side will take."""
        for address in list(self._addresses):
            if not self._accepted(address, batch) or self._pattern == "sender-active":
                continue
            if self._pattern == "sender-passive":
                self._addresses.sort(key=address.__ne__)
            elif self._pattern in ("all-active", "spillover"):
                self._addresses.sort(key=address.__eq__)
            return

    def _accepted(self, address: str, batch: list[Message]) -> bool:
        with suppress(BrokerError, SandboxError):
            entity = EntityReference.of(self._cloud, address)
            destination = entity.destination()
            if destination.size // destination.size_factor < MAX_STORED_BYTES:
                entity.send(batch)
            return True
        return False


class Failure:
    """One way in which a consumer fails, and the messages that it fails on."""

    def __init__(self, spec: FailureSpec) -> None:
        self.spec = spec
        self._selects = None if spec.where is None else parse_where(spec.where)
        self._salt = zlib.crc32(spec.reason.encode())

    def applies_to(self, message: Message, moment: float) -> bool:
        """The share is chosen by the body, which a replay keeps even when it changes the id."""
        is_now = self.spec.start <= moment < self.spec.stop
        if not is_now or (self._selects and not self._selects(message)):
            return False
        return samples.fingerprint(message, self._salt) % 10_000 < self.spec.share * 10_000

    def description(self, message: Message, now: float) -> str | None:
        template = self.spec.description
        return template and samples.fill(template, samples.variables(message.sequence_number, now))


class ServingFile:
    """Says which member of a group its consumers read. A hook rewrites it, as it would DNS."""

    def __init__(self, directory: Path, group: GroupSpec) -> None:
        self.group, self.path = group, directory / f"{group.name}.serving"
        self._member = group.members[0]
        self.path.unlink(missing_ok=True)  # An earlier sandbox may have left one.

    def member_of(self, source: str) -> str:
        for member in self.group.members:
            if f"{source}/".lower().startswith(f"{member}/".lower()):
                return member
        raise SandboxError(f"{source} belongs to no member of {self.group.name}.")

    def serves(self, source: str) -> bool:
        with suppress(OSError):  # It is empty while the hook writes it.
            self._member = self.path.read_text(errors="replace").strip() or self._member
        return self._member.lower() == self.member_of(source).lower()


class Consumer:
    """Receives at a steady rate, and dead-letters the messages that it fails on."""

    def __init__(
        self, cloud: Cloud, spec: ConsumerSpec, beginning: float, files: Mapping[str, ServingFile]
    ) -> None:
        if spec.follows and spec.follows not in files:
            raise SandboxError(unknown("group", spec.follows, files))
        self._cloud = cloud
        self._spec = spec
        self._followed = files.get(spec.follows or "")
        if self._followed:
            self._followed.member_of(spec.source)
        self._rate = MessageRate(spec.per_minute, beginning)
        self._failures = [Failure(failure) for failure in spec.failures]
        self._failed_before: dict[int, None] = {}  # bodies, oldest first
        self._serves_until = -inf if spec.takes_over_from else inf
        self._note_takeover(beginning)
        entity = EntityReference.of(cloud, spec.source)
        queue = entity.resource.namespace.resolve(entity.path)
        if not queue.entity.has_receivers or queue.suffix:
            raise NotAllowed("A consumer needs a queue or subscription.")
        if spec.stuck_on_state and not isinstance(queue, SessionQueue):
            raise NotAllowed(f"stuck_on_state needs sessions, and {entity.path!r} has none.")

    def step(self, moment: float) -> None:
        due = self._rate.due(min(moment, self._spec.stop))
        self._note_takeover(moment)
        if moment > self._serves_until:
            return
        if self._followed and not self._followed.serves(self._spec.source):
            return
        queue = EntityReference.of(self._cloud, self._spec.source).source()
        if not isinstance(queue, SessionQueue):
            self._consume(queue, queue.open(), due, moment)
            return
        for session_id in queue.waiting_session_ids():
            receiver = queue.accept(session_id)
            assert receiver
            try:
                stuck_on = self._spec.stuck_on_state
                if not (stuck_on and stuck_on.encode() in (queue.state(receiver) or b"")):
                    due = self._consume(queue, receiver, due, moment)
            finally:
                queue.close(receiver)

    def _consume(self, queue: MessageQueue, receiver: LockHolder, due: int, moment: float) -> int:
        """Takes up to `due` messages, and returns how many more it may take."""
        while due and (deliveries := queue.receive(min(due, BATCH), receiver)):
            due -= len(deliveries)
            queue.entity.counters.requests += 1
            for token, message in deliveries:
                if failure := self._failure(message, moment):
                    description = failure.description(message, self._cloud.clock())
                    queue.dead_letter(token, failure.spec.reason, description)
                else:
                    queue.complete(token)
        return due

    def _note_takeover(self, moment: float) -> None:
        """A standby serves while its primary is fenced or down, and a while longer, to drain."""
        if address := self._spec.takes_over_from:
            entity = EntityReference.of(self._cloud, address)
            namespace = entity.resource.namespace
            is_open = namespace.destination(entity.path).settings.status == "Active"
            if namespace.faults.outage or not is_open:
                self._serves_until = moment + STANDBY_LINGERS_SECONDS

    def _failure(self, message: Message, moment: float) -> Failure | None:
        body = hash(message.encoded_body)
        is_retry = body in self._failed_before
        for failure in self._failures:
            if not (is_retry and failure.spec.transient) and failure.applies_to(message, moment):
                self._failed_before[body] = None
                if len(self._failed_before) > MAX_REMEMBERED_FAILURES:
                    del self._failed_before[next(iter(self._failed_before))]
                return failure
        return None


class SessionConsumer:
    """Leaves state and failed deliveries in a session once, and may then keep its lock."""

    def __init__(self, cloud: Cloud, spec: SessionSpec) -> None:
        self._cloud = cloud
        self._spec = spec
        self._to_visit = list(dict.fromkeys(numbered(spec.id, spec.repeat)))
        self._to_hold = list(self._to_visit) if spec.held else []
        self._receivers: dict[str, LockHolder] = {}
        limit = self._queue().entity.root.max_message_bytes
        if len((spec.state or "").encode()) > limit:
            raise SandboxError(f"A session's state may take at most {limit:,} bytes.")

    def step(self, moment: float) -> None:
        if moment < self._spec.start:
            return
        while self._to_visit:
            self._visit(self._queue(), self._to_visit.pop(0))
        while self._receivers and moment >= self._spec.stop:
            self._queue().close(self._receivers.popitem()[1])
        for session_id in self._to_hold if moment < self._spec.stop else ():
            self._hold(self._queue(), session_id)

    def _queue(self) -> SessionQueue:
        entity = EntityReference.of(self._cloud, self._spec.entity)
        queue = entity.resource.namespace.resolve(entity.path)
        if not isinstance(queue, SessionQueue):
            raise NotAllowed(f"{entity.path!r} has no sessions: set requires_session.")
        return queue

    def _visit(self, queue: SessionQueue, session_id: str) -> None:
        receiver = queue.accept(session_id)
        assert receiver
        try:
            if self._spec.state is not None:
                queue.set_state(receiver, self._spec.state.encode())
            for _ in range(self._spec.failed_deliveries):
                for token, _message in queue.receive(1, receiver):
                    queue.abandon(token)
        finally:
            queue.close(receiver)

    def _hold(self, queue: SessionQueue, session_id: str) -> None:
        """It takes the lock again after losing it, as when the entity is updated."""
        if receiver := self._receivers.pop(session_id, None):
            with suppress(SessionLockLost):
                queue.renew_session(receiver)
                self._receivers[session_id] = receiver
                return
        if receiver := queue.accept(session_id):
            self._receivers[session_id] = receiver
