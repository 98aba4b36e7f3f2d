"""A source's time to live: what it has cost when a task takes over, and making it take effect."""

from __future__ import annotations

import time
from contextlib import aclosing, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from sbconsole.amqp.message import Message, State
from sbconsole.model.address import Address, Place
from sbconsole.model.errors import ServiceError
from sbconsole.model.stamps import hops
from sbconsole.model.tasks import Task
from sbconsole.model.text import count_of
from sbconsole.model.times import Patience, show_moment
from sbconsole.model.topology import is_replication
from sbconsole.operations.context import Context
from sbconsole.operations.peek import scan
from sbconsole.operations.tasks.sources import Source

_NEAR = 0.8  # of the time to live: a backlog this old has been losing its head
_HEAD = _TAIL = 20
_SWEEP_EVERY = 2.0


class Gap(NamedTuple):
    """Messages enqueued in this interval have no copy, and never will."""

    since: datetime | None
    """`None` if the broker has already removed all trace of the start."""
    until: datetime
    seen: int
    """Expired copies that could still be peeked. Without any, the loss is only likely."""

    def widened_to(self, later: Gap) -> Gap:
        """By then the broker may have purged the start, which the earlier look saw."""
        return Gap(self.since, max(self.until, later.until), max(self.seen, later.seen))

    def __str__(self) -> str:
        since = f"from {show_moment(self.since)} to" if self.since else "before"
        interval = f"Copies of messages enqueued {since} {show_moment(self.until)}"
        if self.seen:
            return f"{interval} have expired unsent: at least {count_of(self.seen, 'message')}."
        return f"{interval} have expired, if any were waiting."


class Sweeper:
    """Expiry is lazy: with its consumer dead, nothing reaches the dead letters to be spilled."""

    def __init__(self, context: Context, source: Source) -> None:
        self._context = context
        self._source = source._replace(place=Place(source.place.address))
        self._due, self._tried = 0.0, 0

    async def sweep(self, *, at_once: bool) -> bool:
        """Whether it came across expired messages. A live one that comes is given straight back."""
        place, entity = self._source.place, self._source.entity
        if not (entity and entity.definition.dead_letter_on_expiry):
            return False
        if not at_once and time.monotonic() < self._due:
            return False
        messaging = self._context.azure.messaging(place.address.namespace)
        at = self._context.service_time(place.address.namespace)
        with suppress(ServiceError):
            page = await messaging.peek(place, 1, _HEAD)
            head = next((message for message in page if message.state is State.ACTIVE), None)
            if head and head.sequence_number != self._tried and self._source.has_expired(head, at):
                self._tried = head.sequence_number
                session = head.session_id if entity.definition.requires_session else None
                receiver = await messaging.receiver(place, session)
                try:
                    await receiver.release(await receiver.receive(1, Patience(0.5)))
                finally:
                    await receiver.close()
                return True
        self._due, self._tried = time.monotonic() + _SWEEP_EVERY, 0
        return False


async def find_gap(context: Context, task: Task, source: Source) -> Gap | None:
    if source.place.is_dead_letters or not (source.time_to_live or task.replicates):
        return None
    at = context.service_time(source.place.address.namespace)
    first = last = survivor = None
    seen = 0
    async with aclosing(scan(context, source.place, read_ahead=False)) as pages:
        async for page in pages:
            for message in page:
                if not source.has_expired(message, at):
                    survivor = survivor or message
                else:
                    first, last, seen = first or message.enqueued_at, message.enqueued_at, seen + 1
            if survivor:
                break
    if first and last:
        return Gap(first, last, seen)
    if not source.time_to_live:
        return None
    horizon = at - timedelta(seconds=source.time_to_live)
    copied_until = await _copied_until(context, task.target) if task.replicates else None
    if copied_until:
        return Gap(copied_until, horizon, 0) if copied_until < horizon else None
    is_old = survivor and source.has_expired(survivor, at + (at - horizon) * (1 - _NEAR))
    return Gap(None, horizon, 0) if is_old else None


async def _copied_until(context: Context, topic: Address | None) -> datetime | None:
    """When the newest copy that the target still holds was enqueued at its source."""
    if topic is None:
        return None
    administration = context.azure.administration(topic.namespace)
    messaging, tail = context.azure.messaging(topic.namespace), list[Message]()
    with suppress(ServiceError):
        subscriptions = await administration.subscriptions(await administration.entity(topic))
        holders = [s for s in subscriptions if s.active and not is_replication(s.address, ())]
        if deepest := max(holders, key=lambda entity: entity.active or 0, default=None):
            place = Place(deepest.address)
            for head in await messaging.peek(place, 1, 1):
                start = head.sequence_number + max(0, (deepest.active or 0) - _TAIL)
                async for page in scan(context, place, start, read_ahead=False):
                    tail = [*tail, *page][-_TAIL:]
    times = (hop.enqueued_at for message in tail for hop in hops(message)[-1:])
    return max(filter(None, times), default=None)
