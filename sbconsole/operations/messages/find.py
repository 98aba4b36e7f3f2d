"""Searching every queue of a fleet that holds messages, by peeking."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from typing import NamedTuple

from sbconsole.amqp.message import Message
from sbconsole.azure.shared_peeks import SharedPeeks
from sbconsole.model.address import Address, MessageSource, SubQueue, nearest_entity
from sbconsole.model.errors import BadInput, ConsoleError, NotFound, ServiceError, Unreachable
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.text import count_of, some_of
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import PAGE_BYTES, scan, shortfall
from sbconsole.operations.monitor import globs
from sbconsole.operations.monitor.named_entities import named_but_unread
from sbconsole.operations.monitor.snapshot import Reads

_MOST_AT_ONCE = 250  # sources of one namespace
_MOST_UNMEASURED = 100  # of them, whose size in bytes is not known
_MESSAGES_AT_ONCE = 20_000  # of one namespace, unless its budget allows fewer
_BYTES_AT_ONCE = 16 * PAGE_BYTES
_LARGE = 1_500  # messages, from which a source repays connections of its own
_MOST_NAMED = 3


class _Target(NamedTuple):
    source: MessageSource
    entity: Entity | None
    depth: int | None

    @property
    def size(self) -> int | None:
        """In bytes, of its whole entity. Azure gives none for a subscription."""
        return self.entity.size_bytes if self.entity else None

    @property
    def is_small(self) -> bool:
        return bool(self.size and self.size <= PAGE_BYTES)


class _Room:
    """Admits sources while their messages fit, so that no burst overdraws the budget or memory."""

    def __init__(self, size: int) -> None:
        self.size = self._free = size
        self._freed = asyncio.Event()

    async def take(self, weight: int) -> None:
        while self._free < weight:
            self._freed.clear()
            await self._freed.wait()
        self._free -= weight

    def give_back(self, weight: int) -> None:
        self._free += weight
        self._freed.set()


class FleetScan:
    """Hands each page of the matching entities to `on_page`, and records what it cannot read."""

    def __init__(
        self,
        context: Context,
        glob: str | None,
        on_page: Callable[[MessageSource, list[Message]], None],
    ) -> None:
        self._context, self._glob, self._on_page = context, glob, on_page
        self.entities = self.sources = self.searched = self.scanned = self.expected = 0
        self.unsearched: dict[str, str] = {}
        """Why each namespace or source was not searched, or not to its end."""
        self._causes: dict[str, str] = {}

    async def run(self) -> None:
        await globs.resolve_alias(self._context, self._glob)
        names = globs.namespaces_matching(self._context.monitor.snapshot, self._glob)
        async with _all_or_none() as tasks:
            for name in names:
                tasks.create_task(self._namespace(name))
        if self._glob and not (self.entities or self.unsearched):
            known = (entity.address for entity in self._context.monitor.snapshot.entities())
            hint = nearest_entity(Address(self._glob), known) if len(names) == 1 else ""
            if hint or self._glob.strip().rstrip("/").lower() not in names:
                raise BadInput(f"No entity matches {self._glob}.{hint}")

    def notes(self) -> list[str]:
        """One sentence for each cause, however many sources it struck."""
        by_cause: dict[str, list[str]] = {}
        for place in sorted(self.unsearched):
            by_cause.setdefault(self._causes.get(place, place), []).append(place)
        return [
            f"Not searched: {some_of(places, _MOST_NAMED)}: {cause}"
            if len(places) > 1
            else f"Not searched: {self.unsearched[places[0]]}"
            for cause, places in by_cause.items()
        ]

    async def _namespace(self, name: str) -> None:
        shared = SharedPeeks(name, self._context.azure.messaging)
        try:
            shared.warm_up()
            if targets := await self._targets(name):
                await self._search_all(name, targets, shared)
        finally:
            await shared.close()

    async def _search_all(self, name: str, targets: list[_Target], shared: SharedPeeks) -> None:
        self.sources += len(targets)
        self.expected += sum(target.depth or 0 for target in targets)
        budget = await self._context.budget(name)
        room = _Room(budget.portion(_MESSAGES_AT_ONCE))

        async def search(target: _Target, weight: int) -> None:
            try:
                await self._search(target, shared)
            finally:
                room.give_back(weight)

        async with _all_or_none() as tasks:
            # Small ones go first, so that one deep queue does not delay every other answer.
            for target in sorted(targets, key=lambda target: target.depth or 0):
                await room.take(weight := _weight(target, room.size))
                await budget.take(1)  # for the empty page that ends its scan
                tasks.create_task(search(target, weight))

    async def _targets(self, name: str) -> list[_Target]:
        snapshot = await self._context.monitor.read(Reads.DEPTHS, [name])
        reading, is_wanted = snapshot.readings[name], globs.address_test(snapshot, self._glob)
        listed = [e for e in reading.entities.values() if reading.poll.ok and is_wanted(e.address)]
        named = {e.address for e in named_but_unread(snapshot, [name]) if is_wanted(e.address)}
        gap = " ".join(snapshot.gaps(Reads.DEPTHS, [name]))
        if gap or reading.is_partial:
            if address := self._one_entity(name):  # Peeking it needs no right to list.
                named |= {address} - {entity.address for entity in listed}
            else:
                partly = f"{name}: it may not be listed, so only entities in the config are known."
                self.unsearched[name] = (reading.poll.cause or gap) if gap else partly
        self.entities += len(listed) + len(named)
        blind = (MessageSource(address, queue) for address in sorted(named) for queue in SubQueue)
        return [
            *(target for entity in listed for target in self._holding(entity)),
            *(_Target(source, None, None) for source in blind),
        ]

    def _one_entity(self, namespace: str) -> Address | None:
        if self._glob is None or globs.is_pattern(self._glob):
            return None
        address = Address.parse(self._glob).with_namespace(namespace)
        return address if address.path else None

    def _holding(self, entity: Entity) -> Iterator[_Target]:
        """Its queues that are not known to be empty. A topic has only scheduled messages."""
        for sub_queue in [SubQueue.MAIN] if entity.kind is Kind.TOPIC else SubQueue:
            source, depth = MessageSource(entity.address, sub_queue), entity.depth(sub_queue)
            if entity.kind is Kind.TOPIC:
                depth = entity.scheduled
            elif sub_queue is SubQueue.MAIN and depth is not None:
                depth += entity.scheduled or 0
            if not entity.definition.forward_of(sub_queue):
                if depth != 0:
                    yield _Target(source, entity, depth)
            elif depth:
                waiting = count_of(depth, "message")
                self.unsearched[str(source)] = f"{source} forwards, so its {waiting} are hidden."

    async def _search(self, target: _Target, shared: SharedPeeks) -> None:
        context, source, seen, start = self._context, target.source, 0, 1
        is_large = (target.depth or 0) > _LARGE

        async def read() -> None:
            nonlocal seen, start
            async with nullcontext() if is_large else shared.links(source) as links:
                pages = scan(
                    context, source, start, read_ahead=is_large, via=links, is_small=target.is_small
                )
                async with aclosing(pages):
                    async for page in pages:
                        seen, start = seen + len(page), page[-1].sequence_number + 1
                        self.scanned += len(page)
                        self._on_page(source, page)

        try:
            with suppress(NotFound):  # It was deleted after it was listed, with all that it held.
                try:
                    await context.retry(read)
                except Unreachable:  # One broken connection interrupts many sources.
                    await context.retry(read)
                if missing := await shortfall(context, source, target.entity, seen):
                    self.unsearched[str(source)] = missing
        except ConsoleError as error:
            self.unsearched[str(source)] = str(error)
            if isinstance(error, ServiceError) and error.detail:
                self._causes[str(source)] = error.detail
            elif error is shared.failure:
                self._causes[str(source)] = str(error)
        self.searched += 1


def _weight(target: _Target, room: int) -> int:
    """Its share of the room, by its count or by its bytes."""
    size = min(target.size or 0, PAGE_BYTES)
    least = room // (_MOST_AT_ONCE if size else _MOST_UNMEASURED)
    messages = room // 8 if target.depth is None else target.depth
    return min(room, max(1, least, messages, room * size // _BYTES_AT_ONCE))


@asynccontextmanager
async def _all_or_none() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first failure as it is, and not inside a group."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
