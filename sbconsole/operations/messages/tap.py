"""A temporary subscription that gets a copy of all that is sent to a topic.

A subscription's messages count against its topic's size, and a full topic refuses every sender. So
each copy is completed at once, expires soon, and is never dead-lettered. Azure may expire nothing
while nobody receives, so after a kill only the deletion of the idle subscription is sure to help.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sbconsole.amqp.message import Message
from sbconsole.azure.receivers import Receiver
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import (
    BadInput,
    ConsoleError,
    Denied,
    NotFound,
    Refusal,
    Rejected,
    ServiceError,
    Throttled,
    Unreachable,
)
from sbconsole.model.fleet.entities import TAP_PREFIX, Definition, Entity, Kind
from sbconsole.model.text import command_line
from sbconsole.model.times import ReceiveWait, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.runs import Run

TIME_TO_LIVE = 60.0
IDLE_SECONDS = 300.0  # the shortest that Azure allows
FULLEST = 0.8  # of the topic's size quota

_BATCH = 250
_WAIT = ReceiveWait(first=0.5, gap=0.05, rest=0.25)
_MEASURE_EVERY = 5.0
_RETRY_AFTER = 1.0
_LATE = 0.8  # of the time to live: if a copy is this old, others may have expired
_SETTINGS = Definition(
    time_to_live=TIME_TO_LIVE,
    auto_delete_after=IDLE_SECONDS,
    lock_duration=5.0,  # so that what a broken link held comes again before it expires
    max_delivery_count=1_000,
)


async def locate_topic(context: Context, text: str) -> Entity:
    address, entity = await context.locate(text)
    if entity is None:
        raise Denied(f"{address}: a tap makes a subscription, which needs the right to manage it.")
    if entity.kind is Kind.SUBSCRIPTION:
        raise BadInput(f"{address} is a subscription. Tap its topic: {address.send_target}")
    if entity.kind is Kind.QUEUE:
        follow = command_line("peek", address, "--follow")
        raise BadInput(f"{address} is a queue, and only a topic can be tapped. See: {follow}")
    return entity


def lack_of_room(topic: Entity) -> Refusal | None:
    if (fullness := topic.fullness) is None:
        return Refusal(f"It is not known how full {topic.address} is, so a tap could fill it.")
    if fullness >= FULLEST:
        return Refusal(f"{topic.address} is {fullness:.0%} full, so a tap's copies could fill it.")
    return None


class Tap:
    """Makes the subscription, receives from it until the run is stopped, and deletes it."""

    def __init__(self, context: Context, topic: Entity) -> None:
        self._context, self._topic = context, topic
        self.address = topic.address.with_subscription(TAP_PREFIX + secrets.token_hex(4))
        self._namespace = topic.address.namespace
        self._administration = context.azure.administration(self._namespace)
        self._lifetime = min(TIME_TO_LIVE, topic.definition.time_to_live or TIME_TO_LIVE)
        self._receiver: Receiver | None = None
        self._unsettled: set[int] = set()  # shown already, and may be delivered again
        self._measured_at = self._heard_at = time.monotonic()
        self.may_exist = False
        self.gaps: dict[str, None] = {}
        """Why some messages may not have been seen."""

    async def run(self, run: Run, on_batch: Callable[[list[Message]], None]) -> None:
        """`on_batch` is called at least every second or so, with no messages if none came."""
        run.note(f"Making {self.address}")
        try:
            await self._context.administer(self._namespace, self._create)
            run.note(f"Tapping {self._topic.address}")
            self._heard_at = time.monotonic()
            try:
                while not run.stop_reason:
                    await self._step(run, on_batch)
            except ConsoleError as error:
                self.gaps[f"The tap ended early. {error}"] = None
        finally:
            if self._receiver:
                await self._receiver.close()
            await self._delete()
        run.note(f"Could not delete {self.address}" if self.may_exist else "Deleted the tap")

    async def _create(self) -> None:
        self.may_exist = True
        try:
            await self._administration.create(self.address, Kind.SUBSCRIPTION, _SETTINGS)
        except (Denied, Rejected, Throttled):  # After any other error it may exist.
            self.may_exist = False
            raise

    async def _step(self, run: Run, on_batch: Callable[[list[Message]], None]) -> None:
        try:
            await self._receive(on_batch)
            if time.monotonic() - self._measured_at > _MEASURE_EVERY:
                await self._check_room()
        except (Unreachable, Throttled) as error:
            if self._receiver:
                await self._receiver.close()
            self._receiver = None
            if time.monotonic() - self._heard_at > self._context.timeout_or(_LATE * TIME_TO_LIVE):
                raise
            run.progress(f"Still trying. {error}")
            await run.sleep(_RETRY_AFTER)

    async def _receive(self, on_batch: Callable[[list[Message]], None]) -> None:
        budget = await self._context.budget(self._namespace)
        messaging = self._context.azure.messaging(self._namespace)
        self._receiver = self._receiver or await messaging.receiver(MessageSource(self.address))
        await budget.wait()
        deliveries = await self._receiver.receive(budget.portion(_BATCH), _WAIT)
        budget.spend(len(deliveries))
        self._note_delay([delivery.message for delivery in deliveries])
        new = [each.message for each in deliveries if each.number not in self._unsettled]
        self._unsettled.update(delivery.number for delivery in deliveries)
        on_batch(new)
        refused = await self._receiver.complete(deliveries) if deliveries else {}
        self._unsettled -= {each.number for each in deliveries if each not in refused}

    def _note_delay(self, messages: list[Message]) -> None:
        silence, self._heard_at = time.monotonic() - self._heard_at, time.monotonic()
        at = self._context.service_time(self._namespace)
        ages = [(at - m.enqueued_at).total_seconds() for m in messages[:1] if m.enqueued_at]
        if max([silence, *ages]) > _LATE * self._lifetime:
            lifetime = show_duration(self._lifetime)
            self.gaps[
                f"The tap fell behind, so copies may have expired unseen after {lifetime}."
            ] = None

    async def _check_room(self) -> None:
        read = partial(self._administration.entity, self._topic.address)
        topic = await self._context.administer(self._namespace, read)
        self._measured_at = time.monotonic()
        if refusal := lack_of_room(topic):
            raise ConsoleError(refusal.reason)

    async def _delete(self) -> None:
        """`may_exist` stays set unless the subscription is seen to be gone."""
        for pause in (0, _RETRY_AFTER):
            if not self.may_exist:
                return
            await asyncio.sleep(pause)
            with suppress(ServiceError):
                try:
                    await self._context.retry(self._administration.delete, self.address)
                    await self._context.retry(self._administration.entity, self.address)
                except NotFound:
                    self.may_exist = False
