"""Forwarding one batch of a task: through its steps, to its targets, and aside if it is unfit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address
from sbconsole.model.errors import Rejected, Unfit
from sbconsole.model.messages import copies
from sbconsole.model.messages.isolation import target_value
from sbconsole.model.messages.routing import Route
from sbconsole.model.replication.stamps import hops
from sbconsole.model.replication.streams import position_only
from sbconsole.model.replication.tasks import Task, description_of, parked
from sbconsole.model.times import now
from sbconsole.operations.context import Context
from sbconsole.operations.transfer.origins import origin_of
from sbconsole.operations.transfer.pump import Copy, Disposition, InFlightMessage
from sbconsole.operations.transfer.screening import ScreeningSender
from sbconsole.operations.turns import all_to_the_end


@dataclass
class TaskCounts:
    """What a task has done with its messages so far."""

    moved: int = 0
    dropped: int = 0
    parked: int = 0
    dead_lettered: int = 0
    left: int = 0
    """Neither delivered nor set aside, so they stay in the source."""
    possible_duplicates: int = 0

    @property
    def handled(self) -> int:
        return self.moved + self.dropped + self.parked + self.dead_lettered


class Preparer:
    """All that happens to a message before it is sent. A dry run does just this."""

    def __init__(self, context: Context, task: Task, route_to: Callable[[Address], Route]) -> None:
        self._context, self._task, self._route_to = context, task, route_to
        self._origin = origin_of(context, task.entity_source) if task.entity_source else None

    def forwarded(self, message: Message, at: datetime) -> tuple[Address, Message] | None:
        try:
            decided = self._task.forwarded(message, at)
        except MalformedError as error:
            raise Unfit(f"it is not valid AMQP: {error}", "Malformed") from None
        if decided is None:
            return None
        target, copy = decided
        route, policy = self._route_to(target), self._task.message_ids
        if target.subscription and route.honours_target:
            host = self._context.azure.access(target.namespace).host
            copy = copy.edit(properties={copies.TARGET: target_value(host, target)})
        if policy == "new" or (policy != "keep" and self._may_be_known(message, route)):
            copy = self._renamed(copy, message)
        return target, copy

    def _may_be_known(self, message: Message, route: Route) -> bool:
        """Whether the target could drop it for having held this very message before."""
        if self._task.group:  # A replica keeps its id, which is how its twin is recognised.
            return self._task.spills and route.may_drop_repeats
        if not route.duplicate_windows:
            return False
        return bool(hops(message)) or copies.SOURCE in message.properties

    def parked(self, message: Message, why: Unfit, parking: Address) -> Message:
        copy = parked(message, why, now())
        return self._renamed(copy, message) if self._route_to(parking).may_drop_repeats else copy

    def _renamed(self, copy: Message, original: Message) -> Message:
        if self._origin is None:  # a record's id names its position already
            return copy
        derived = copies.derived_id(self._origin, original.sequence_number, original)
        return copies.renamed(copy, derived)


class TaskForwarder:
    """Takes messages through a task's steps to its targets, and sets aside the unfit ones."""

    def __init__(
        self,
        context: Context,
        task: Task,
        senders: Mapping[Address, ScreeningSender],
        counts: TaskCounts,
        *,
        allow_fan_out: bool,
    ) -> None:
        self._task, self._senders, self._counts = task, senders, counts
        self._allow_fan_out = allow_fan_out
        self._preparer = Preparer(context, task, lambda address: senders[address].route)

    async def forward(self, items: list[InFlightMessage]) -> None:
        unfit: dict[InFlightMessage, Unfit] = {}
        by_target: dict[Address, list[Copy]] = {}
        at = now()
        for item in items:
            try:
                if decided := self._preparer.forwarded(item.message, at):
                    by_target.setdefault(decided[0], []).append(Copy(item, decided[1]))
                else:
                    item.disposition = Disposition.DELIVERED
                    self._counts.dropped += 1
            except Unfit as why:
                unfit[item] = why
        # One target's failure must not cut short a send to another.
        sends = (self._deliver(target, items, unfit) for target, items in by_target.items())
        await all_to_the_end(sends)
        await self._set_aside({item: unfit[item] for item in items if item in unfit})

    async def _deliver(
        self, target: Address, batch: Sequence[Copy], unfit: dict[InFlightMessage, Unfit]
    ) -> None:
        sender = self._senders[target]
        objections = await sender.screen(batch, may_fan_out=self._allow_fan_out)
        if not self._task.replicates:  # The target's rules are free to ignore a replica.
            unfit |= objections
            batch = [copy for copy in batch if copy.original not in objections]
        unfit |= await self._send(sender, batch, is_parking=False)

    async def _send(
        self, sender: ScreeningSender, batch: Sequence[Copy], *, is_parking: bool
    ) -> dict[InFlightMessage, Unfit]:
        """Returns those that the target rejected."""
        counts, rejected = self._counts, {}

        async def send(part: Sequence[Copy]) -> None:
            def on_doubt() -> None:
                counts.possible_duplicates += len(part)

            await sender.send(part, on_doubt)
            for copy in part:
                copy.original.disposition = Disposition.DELIVERED
            if is_parking:
                counts.parked += len(part)
            else:
                counts.moved += len(part)

        def on_rejected(copy: Copy, error: Rejected) -> None:
            rejected[copy.original] = Unfit(str(error), "TargetRejected")

        await sender.send_all(batch, send, on_rejected)
        return rejected

    async def _set_aside(self, unfit: Mapping[InFlightMessage, Unfit]) -> None:
        """What cannot be parked is declined, for the source to dead-letter if it can."""
        refused = await self._park(unfit, lambda message: message)
        if self._task.entity_source is None:  # a stream keeps its record, so its position will do
            refused = await self._park({item: unfit[item] for item in refused}, position_only)
        for item, why in unfit.items():
            if item.disposition is Disposition.UNDECIDED:
                also = f" (and to park it: {refused[item]})" if item in refused else ""
                item.decline(description_of(Unfit(f"{why}{also}")), why.reason)

    async def _park(
        self, unfit: Mapping[InFlightMessage, Unfit], reduce: Callable[[Message], Message]
    ) -> dict[InFlightMessage, Unfit]:
        """Returns those that the parking queue refused, with its reason."""
        parking, items = self._task.parking, []
        if not (parking and unfit):
            return {}
        for item, why in unfit.items():
            with suppress(MalformedError):
                copy = self._preparer.parked(reduce(item.message), why, parking)
                items.append(Copy(item, copy))
        return await self._send(self._senders[parking], items, is_parking=True)
