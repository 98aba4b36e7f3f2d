"""What a probe works with: scratch entities, and short ways to call the product's own code."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from sbconsole.amqp.message import PARTITION_KEY, Message
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import ServiceError
from sbconsole.model.fleet.entities import Definition, Entity, Kind
from sbconsole.model.sql import Rule
from sbconsole.model.times import ReceiveWait
from sbconsole.operations.checks.selftest.probe import Failed, Inconclusive, Skipped, require
from sbconsole.operations.checks.selftest.scratch import Scratch
from sbconsole.operations.messages.peek import scan
from sbconsole.operations.retries import Backoff
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer import Move, Purge, TransferResult, transfer_within
from sbconsole.store.ledger import Ledger, MessageStage

if TYPE_CHECKING:
    from sbconsole.azure.receivers import Delivery, Receiver

T = TypeVar("T")

KEY = "selftest"
"""The samples' partition key, which keeps them in order where every entity is partitioned."""

_ARRIVAL_TIMEOUT = 15.0


def sample(name: str, **sections: Any) -> Message:
    """A message with this id. The keywords are those of `Message.edit`."""
    plain = Message().edit(
        annotations={PARTITION_KEY: KEY}, fields={"message_id": name}, body=name.encode()
    )
    return plain.edit(**sections)


def samples(count: int) -> list[Message]:
    return [sample(f"m{number}") for number in range(count)]


def ids(messages: Sequence[Message]) -> list[str]:
    return [message.message_id or "" for message in messages]


def dead_letters_of(address: Address) -> MessageSource:
    return MessageSource(address, SubQueue.DEAD_LETTER)


def settled(refusals: dict[Delivery, ServiceError]) -> None:
    for refusal in refusals.values():
        raise refusal


class Trial:
    """One attempt at one probe, on entities of its own."""

    def __init__(self, scratch: Scratch, name: str) -> None:
        self.context, self.namespace, self.tier = scratch.context, scratch.namespace, scratch.tier
        self.administration = self.context.azure.administration(self.namespace)
        self.messaging = self.context.azure.messaging(self.namespace)
        self.ask = scratch.ask
        self.run_id = scratch.run.id
        self.entities: list[Address] = []
        self._scratch, self._name = scratch, name

    async def queue(self, ending: str = "", **settings: Any) -> Address:
        """Settings are named as in `Definition`."""
        return await self._create(Kind.QUEUE, Definition(**settings), ending)

    async def topic(self, **rules: Rule) -> Address:
        """With a subscription for each keyword, which has that rule alone."""
        topic = await self._create(Kind.TOPIC, Definition(), "")
        for name, rule in rules.items():
            address = topic.with_subscription(name)
            await self.ask(partial(self.administration.create_filtered, address, rule, False))
        return topic

    async def _create(self, kind: Kind, definition: Definition, ending: str) -> Address:
        self.entities.append(await self._scratch.create(kind, definition, self._name + ending))
        return self.entities[-1]

    async def eventually(self, read: Callable[[], Awaitable[T]], holds: Callable[[T], object]) -> T:
        """Reads until the value holds or time is up, since counts, lists and routing may lag."""
        backoff = Backoff(self.context.timeout_or(_ARRIVAL_TIMEOUT))
        while not holds(value := await read()) and (wait := backoff.next_wait()):
            await asyncio.sleep(wait)
        return value

    async def entity(self, address: Address) -> Entity:
        return await self.ask(lambda: self.administration.entity(address))

    async def whole_entity(self, address: Address) -> Entity:
        """The entity with its counts. Skips the probe if a partition is down."""
        entity = await self.entity(address)
        if entity.is_limited:
            raise Skipped("A partition is down.")
        return entity

    async def set_status(self, queue: Address, status: str) -> None:
        await self.ask(lambda: self.administration.update(queue, Kind.QUEUE, status=status))

    async def send(self, address: Address, messages: Sequence[Message]) -> None:
        await self.send_batches(address, [[message] for message in messages])

    async def send_batches(self, address: Address, batches: Sequence[Sequence[Message]]) -> None:
        sender = await self.messaging.sender(address)
        try:
            for batch in batches:
                await sender.send(batch)
        finally:
            await sender.close()

    async def peek(self, source: MessageSource | Address) -> list[Message]:
        async with aclosing(scan(self.context, _as_source(source), read_ahead=False)) as pages:
            return [message async for page in pages for message in page]

    @asynccontextmanager
    async def receiver(
        self, source: MessageSource | Address, session: str | None = None
    ) -> AsyncIterator[Receiver]:
        receiver = await self.messaging.receiver(_as_source(source), session)
        try:
            yield receiver
        finally:
            await receiver.close()

    @asynccontextmanager
    async def locked(
        self,
        source: MessageSource | Address,
        count: int,
        session: str | None = None,
        shortage: type[Exception] = Failed,
    ) -> AsyncIterator[tuple[Receiver, list[Delivery]]]:
        """Receives exactly `count` messages, or raises `shortage`."""
        deadline = time.monotonic() + self.context.timeout_or(_ARRIVAL_TIMEOUT)
        async with self.receiver(source, session) as receiver:
            deliveries: list[Delivery] = []
            while len(deliveries) < count and (wait := deadline - time.monotonic()) > 0:
                deliveries += await receiver.receive(count - len(deliveries), ReceiveWait(wait))
            if len(deliveries) < count:
                await self.peek(source)  # A throttled namespace sends nothing, but a peek says why.
                raise shortage(f"Only {len(deliveries)} of {count} messages were delivered.")
            yield receiver, deliveries

    async def take(self, source: MessageSource | Address, count: int) -> list[Message]:
        async with self.locked(source, count) as (receiver, deliveries):
            settled(await receiver.complete(deliveries))
        return [delivery.message for delivery in deliveries]

    async def dead_letter(
        self, address: Address, count: int, session: str | None = None
    ) -> MessageSource:
        async with self.locked(address, count, session) as (receiver, deliveries):
            settled(await receiver.dead_letter(deliveries, "selftest", "On purpose."))
        return dead_letters_of(address)

    async def with_dead_letters(
        self, messages: Sequence[Message], **settings: Any
    ) -> MessageSource:
        """The dead-letter queue of a new queue, which holds these messages."""
        queue = await self.queue(**settings)
        await self.send(queue, messages)
        return await self.dead_letter(queue, len(messages), messages[0].session_id)

    def controls(self, kind: type[Run] = Run) -> Run:
        """A `Run` for one transfer, so that stopping or slowing it leaves other probes alone."""
        return kind(self.run_id, self.context.journal, lambda _: None, essential=False)

    async def start_transfer(self, request: Move | Purge, run: Run) -> TransferResult:
        """Runs a transfer, or resumes it if the same request was given before."""
        result = await transfer_within(self.context, run, str(request.source), request)
        if not result.has_failed:
            return result
        # If it could not remove what it had copied, and yet Azure answers, no outage is to blame.
        if self.ledger(request.source).counts()[MessageStage.SENT]:
            require(not await self.peek(request.source), "Some were copied, but are still there.")
        raise Inconclusive(result.stop_reason)

    def ledger(self, source: MessageSource) -> Ledger:
        return Ledger.all_of(self.context.journal, self.run_id)[str(source)]

    async def transfer(
        self, request: Move | Purge, count: int, run: Run | None = None
    ) -> TransferResult:
        """Fails the probe unless the engine says that it has moved `count` messages."""
        result = await self.start_transfer(request, run or self.controls())
        if result.possible_duplicates:
            raise Inconclusive("A send or a cancellation was not acknowledged.")
        why = f" One was left because {result.left[0].reason}." if result.left else ""
        require(result.moved == count, f"{result.moved} of {count} messages were moved.{why}")
        return result

    async def replay(
        self, source: MessageSource, count: int, run: Run | None = None
    ) -> list[Message]:
        """Sends every dead letter back, and returns the copies."""
        await self.transfer(Move(source, source.address, message_ids="auto"), count, run)
        await self.require_empty(source)
        copies = await self.eventually(lambda: self.peek(source.address), lambda c: len(c) >= count)
        require(len(copies) == count, f"{count} were replayed, but {len(copies)} were stored.")
        return copies

    async def require_empty(self, source: MessageSource | Address) -> None:
        left = await self.peek(source)
        require(not left, f"Their removal was confirmed, but {len(left)} messages are still there.")


def _as_source(source: MessageSource | Address) -> MessageSource:
    return source if isinstance(source, MessageSource) else MessageSource(source)
