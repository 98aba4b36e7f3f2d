"""What consumers get from both sides of a group when they change sides.

A consumer that reads one side at a time can get again only what waits on the side that it moves
to, or is on its way there. So a peek at the moment of the move names every possible repeat.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from msgspec import Struct, convert, field

from sbconsole.amqp.message import ENQUEUE_SEQUENCE_NUMBER, Message, partition_of
from sbconsole.config.hooks import HookPoint
from sbconsole.model.address import Address
from sbconsole.model.errors import ServiceError
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.samples import is_copy
from sbconsole.model.replication.stamps import hops
from sbconsole.operations.failover import repeats
from sbconsole.operations.failover.groups import sampling
from sbconsole.operations.failover.groups.members import Members
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.procedure import FailoverStep
from sbconsole.operations.failover.repeats import PossibleRepeat, RepeatCause, RepeatCount
from sbconsole.operations.failover.state import FailoverAction, FailoverRequest, FailoverState
from sbconsole.operations.failover.step_context import StepContext

_MEMORY = "overlap"
_CLOCK_ERROR = timedelta(seconds=5)


class _Tally(Struct):
    """What a run has found besides the names. Each key is a look's, so a rerun replaces it."""

    unnamed: dict[str, int] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    counted_to: dict[str, int] = field(default_factory=dict)
    """By subscription, the primary's sequence number up to which messages are accounted for."""
    complete_at: datetime | None = None
    """When a failover had named every copy that the fenced primary's messages will ever have."""


Look = Callable[["Overlap"], Awaitable[None]]


def with_looks(
    members: Members, step: FailoverStep, *, before: Look | None = None, after: Look | None = None
) -> FailoverStep:
    """A look is part of a step, so that it is taken again if the step is."""

    async def look(current: StepContext, how: Look | None) -> None:
        if how:
            await how(overlap := Overlap(members, current))
            await overlap.save()

    async def take(current: StepContext) -> None:
        await look(current, before)
        await step.take(current)
        await look(current, after)

    return replace(step, take=take)


def moves_consumers(members: Members, request: FailoverRequest) -> bool:
    """Whether a hook does, so that the run knows when they move."""
    hooks = hook_steps(members.context, request, HookPoint.CONSUMERS)
    return any(hook.name.removeprefix("hook:") not in request.skip_hook for hook in hooks)


class Overlap:
    """One look for possible repeats, which adds to the run's earlier ones."""

    def __init__(self, members: Members, step: StepContext) -> None:
        self._members, self._step, self._context = members, step, step.context
        self._tally = _tally_of(step.state)
        self._found: list[PossibleRepeat] = []
        direction, is_leaving = step.direction, step.request.action is FailoverAction.FAILOVER
        self._member = Address(direction.source if is_leaving else direction.target)
        """The one that leaves service, or returns to it."""
        self._other = Address(direction.target if is_leaving else direction.source)
        self._failovers = members.failovers_from(self._member)

    async def at_successor(self) -> None:
        """All-active: consumers that move may have had any of its backlog."""
        await self._backlog(self._other, RepeatCause.ON_SUCCESSOR)

    async def at_returning(self) -> None:
        await self._backlog(self._member, RepeatCause.ON_RETURNING)

    async def on_the_way_back(self) -> None:
        """All-active: the copies that piled up for the member."""
        await self._on_the_way(self._member, RepeatCause.ON_RETURNING)

    async def at_copies(self) -> None:
        """Every copy counts: its original has been processed, or waits for the failback."""
        members, tally, primary, secondary = self._members, self._tally, self._member, self._other
        if members.is_live(primary):  # First, or a copy could pass between the two peeks.
            await self._on_the_way(secondary, RepeatCause.ON_SUCCESSOR)
        wanted = partial(is_copy, marker=members.group.marker)
        seen = await self._backlog(secondary, RepeatCause.ON_SUCCESSOR, wanted)
        for name, found in seen.items():
            if stamps := [number.stamp for number in found or () if number.stamp]:
                tally.counted_to[name] = max(*stamps, tally.counted_to.get(name, 0))

    async def at_secondary(self) -> None:
        """A failover's last look, which also says whether more copies can come."""
        tally, primary = self._tally, self._member
        is_still = self._members.is_live(primary) and self._step.state.results.get("fenced")
        at = self._context.service_time(primary.namespace)
        await self.at_copies()
        tally.unknown.pop("open", None)
        if not is_still:
            tally.unknown["open"] = self._why_open()
        is_complete = is_still and not (tally.unknown or any(tally.unnamed.values()))
        tally.complete_at = at if is_complete else None

    def _why_open(self) -> str:
        if not self._tally.counted_to:
            return (
                f"{self._other} holds no copy, so consumers may have taken some already, and "
                f"{self._member} is not fenced"
            )
        return f"{self._member} is not fenced, and may send more copies. The failback counts them"

    async def at_primary(self) -> None:
        """Active-passive: all that waits there, and what has left it unseen since the failover."""
        tally = self._tally
        failover = _tally_of(self._failovers[-1]) if self._failovers else _Tally()
        is_open = "open" in failover.unknown
        since = failover.complete_at and failover.complete_at - _CLOCK_ERROR

        def wanted(message: Message) -> bool:
            return since is None or (message.enqueued_at or since) >= since

        seen = await self._backlog(self._member, RepeatCause.ON_RETURNING, wanted)
        for name, found in seen.items():
            first_floor = failover.counted_to.get(name) if is_open else None
            if name not in tally.counted_to and is_open:
                tally.unknown[f"open {name}"] = self._why_unsettled(has_floor=bool(first_floor))
            floor = tally.counted_to.get(name, first_floor)
            numbers = {number.own for number in found or () if number.own > (floor or 0)}
            if not numbers or partition_of(max(numbers)):
                continue
            if floor:  # A topic numbers its messages without gaps.
                tally.unnamed[f"after {floor} in {name}"] = max(numbers) - floor - len(numbers)
            if first_floor:
                tally.unknown.pop(f"open {name}", None)
            tally.counted_to[name] = max(numbers)
        tally.unknown.pop("by hand", None)
        if not moves_consumers(self._members, self._step.request):
            said = "no hook moves the consumers, so all that is sent until they return may repeat"
            tally.unknown["by hand"] = said

    def _why_unsettled(self, *, has_floor: bool) -> str:
        if has_floor:
            return f"nothing on {self._member} shows how much it copied after the failover"
        return f"the failover saw no copy on {self._other} to count from"

    async def _backlog(
        self, member: Address, cause: RepeatCause, wanted: Callable[[Message], bool] | None = None
    ) -> dict[str, list["_Numbers"] | None]:
        """Returns what each subscription holds, or `None` for one that was not seen in full."""
        self._tally.unknown.pop(member, None)
        if not self._members.is_live(member):
            self._tally.unknown[member] = f"{member} cannot be read"
            return {}
        entities = self._members.consumed(member)
        seen = await asyncio.gather(*(self._peek(e, [e], cause, wanted) for e in entities))
        return {e.address.subscription or "": s for e, s in zip(entities, seen, strict=True)}

    async def _on_the_way(self, member: Address, cause: RepeatCause) -> None:
        members = self._members
        for flow, backlog in members.task_backlogs.items():
            if flow.target == member and members.is_live(flow.source):
                await self._peek(backlog, members.consumed(member), cause, None)

    async def _peek(
        self,
        entity: Entity,
        receivers: Sequence[Entity],
        cause: RepeatCause,
        wanted: Callable[[Message], bool] | None,
    ) -> list["_Numbers"] | None:
        context, tally, address, seen = self._context, self._tally, entity.address, list[_Numbers]()
        at = context.service_time(address.namespace)

        def visit(message: Message) -> None:
            seen.append(_Numbers.of(message))
            if sampling.will_be_delivered(message, entity, at) and (not wanted or wanted(message)):
                self._found += (
                    repeats.possible_repeat(context, message, cause, receiver.address, address)
                    for receiver in receivers
                )

        doubt = await sampling.peek_within(context, entity, sampling.FOR_A_PLAN, visit)
        tally.unknown.pop(address, None)
        if not doubt:
            return seen
        # Nobody should wait for the names, so the rest is only counted.
        rest = await self._depth(address) - len(seen)
        if rest > 0:
            tally.unnamed[address] = max(tally.unnamed.get(address, 0), rest * len(receivers))
        else:
            tally.unknown[address] = doubt.rstrip(".")
        return None

    async def _depth(self, address: Address) -> int:
        with suppress(ServiceError, TimeoutError):
            async with asyncio.timeout(sampling.FOR_A_PLAN):
                entity = await self._context.azure.administration(address.namespace).entity(address)
            return 0 if entity.is_limited else entity.held - entity.dead
        return 0

    async def save(self) -> None:
        step, tally = self._step, self._tally
        count = await asyncio.to_thread(self._write)
        count.at_most = count.named + sum(tally.unnamed.values())
        count.unknown = "; ".join(dict.fromkeys(tally.unknown.values())) or None
        step.remember(_MEMORY, tally)
        step.report(repeats.RESULT_KEY, count)

    def _write(self) -> RepeatCount:
        """A message is named once, however many looks see it or its copy."""
        count = repeats.count_in(self._step.state.results)
        earlier = [repeats.count_in(state.results) for state in self._failovers]
        count.named_earlier = sum(each.named for each in earlier)
        own = list(repeats.read_repeats(count.file))
        if lost := max(0, count.named - len(own)):
            self._tally.unnamed["lost names"] = self._tally.unnamed.get("lost names", 0) + lost
        known = [*own, *(r for each in earlier for r in repeats.read_repeats(each.file))]
        places = {(r.entity, r.found_in, r.sequence_number) for r in known}
        first_seen_in = {r.identity: r.found_in for r in known}
        new = [
            r
            for r in self._found
            if (r.entity, r.found_in, r.sequence_number) not in places
            if not r.identity or first_seen_in.setdefault(r.identity, r.found_in) == r.found_in
        ]
        path = repeats.file_of(self._context, self._step.run.id)
        count.named = len(own)
        if new and repeats.write_repeats(path, [*own, *new]):
            count.named, count.file = len(own) + len(new), str(path)
        elif new:
            self._tally.unnamed["unwritten"] = self._tally.unnamed.get("unwritten", 0) + len(new)
        return count


class _Numbers(Struct, frozen=True, gc=False):
    """A message's sequence number in its topic, and its original's if it is a copy."""

    own: int
    stamp: int | None

    @classmethod
    def of(cls, message: Message) -> "_Numbers":
        # If subscriptions number their own messages, this errs towards too many repeats.
        in_topic = message.annotations.get(ENQUEUE_SEQUENCE_NUMBER)
        stamp = next((hop.sequence_number for hop in hops(message)[-1:]), None)
        return cls(max(message.sequence_number, int(in_topic or 0)), stamp)


def _tally_of(state: FailoverState) -> _Tally:
    return convert(state.memory.get(_MEMORY, {}), _Tally)
