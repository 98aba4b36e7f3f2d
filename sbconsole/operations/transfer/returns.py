"""A return: one pass over a queue of failed messages, in which each copy goes to its own home.

The source is read and locked as for any move, with one ledger. Each home is planned, guarded and
sent to as the target of a move of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from sbconsole.amqp.message import Message, MessageState
from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import Address
from sbconsole.model.errors import NotFound, Unfit
from sbconsole.operations.context import Context
from sbconsole.operations.messages.rescued_ids import KeepableIds
from sbconsole.operations.monitor.snapshot import Reads
from sbconsole.operations.transfer.forwarder import LedgerForwarder
from sbconsole.operations.transfer.preflight import MessageForecast, TransferPreflight
from sbconsole.operations.transfer.pump import InFlightMessage
from sbconsole.operations.transfer.requests import Return, TransferPlan
from sbconsole.operations.transfer.routes import read_route
from sbconsole.operations.turns import each_in_turn
from sbconsole.store.ledger import Ledger, Line

MOST_HOMES = 200

_HOMES_AT_ONCE = 8


async def names_of(context: Context, namespace: str) -> tuple[str, ...]:
    """What a header may call this namespace: its host, its name in Azure, or an alias of it."""
    config = context.settings.namespaces[namespace]
    snapshot = await context.monitor.read(Reads.RESOURCES, [namespace])
    host = context.azure.access(namespace).host
    names = [namespace, host.partition(":")[0], host.partition(".servicebus.")[0]]
    names += [config.resource_id.rpartition("/")[2]] if config.resource_id else []
    names += [pair.name for pair in snapshot.pairs if pair.primary == namespace]
    return tuple(sorted({name.lower() for name in names}))


class ReturnPreflight(TransferPreflight):
    """Hands each selected message to the preflight of its home."""

    def __init__(self, context: Context, plan: TransferPlan, keepable: KeepableIds | None) -> None:
        super().__init__(context, plan, keepable)
        assert isinstance(plan.request, Return)
        self._request = plan.request
        self._homes: dict[Address, TransferPreflight | None] = {}  # None if it does not exist
        self._handed_on: set[int] = set()

    @property
    def by_target(self) -> list[TransferPreflight]:
        return [home for home in self._homes.values() if home and home.selected]

    def lines(self) -> Iterator[Line]:
        yield from (line for line in super().lines() if line.number not in self._handed_on)
        for home in self.by_target:
            yield from home.lines()

    async def look_up_targets(self, messages: Sequence[Message]) -> None:
        named: dict[Address, None] = {}
        for message in filter(self._request.selection.matches, messages):
            with suppress(Unfit, MalformedError):
                named[self._request.home_of(message)] = None
        new = [address for address in named if address not in self._homes]
        new = new[: MOST_HOMES - len(self._homes)]
        found = await each_in_turn(map(self._preflight_for, new), _HOMES_AT_ONCE)
        self._homes |= zip(new, found, strict=True)

    async def _preflight_for(self, address: Address) -> TransferPreflight | None:
        try:
            route = await read_route(self._context, address.send_target)
        except NotFound:
            return None
        if route.is_known and address not in route.stops:  # a subscription that is gone
            return None
        host = self._context.azure.access(address.namespace).host
        plan = replace(self.plan, request=self._request.to(address), target_host=host, route=route)
        home = TransferPreflight(self._context, plan, None)
        home.shortest_ttl = self.shortest_ttl
        return home

    def _forecast(self, number: int, message: Message, state: MessageState) -> MessageForecast:
        if reason := self._obstacle_at_source(message, state):
            return MessageForecast(reason)
        address = self._request.home_of(message)
        if address not in self._homes:
            return MessageForecast(
                f"one run looks up at most {MOST_HOMES} homes. Narrow it with --where"
            )
        if (home := self._homes[address]) is None:
            # What is not an entity's name is only a field's value, which the config may mask.
            is_private = self._context.settings.namespaces[address.namespace].mask
            return MessageForecast(
                f"its home{'' if is_private else f', {address},'} does not exist"
            )
        home.add(number, message)
        self._handed_on.add(number)
        return MessageForecast(home.left.get(number))

    def finish(self, run_ids: set[int]) -> None:
        super().finish(run_ids)
        for home in self.by_target:
            holders = {store.send_target for store in home.landings}
            home.free_bytes = {a: free for a, free in self.free_bytes.items() if a in holders}
            home.finish(run_ids)
        plans = {
            address: replace(home.plan, skipped=0, skipped_active=None)
            for address, home in self._homes.items()
            if home and home.states
        }
        self.plan = replace(self.plan, homes=plans)


class ReturnForwarder:
    """Shares each batch out among the forwarders of its homes."""

    def __init__(
        self, ledger: Ledger, request: Return, homes: Mapping[Address, LedgerForwarder]
    ) -> None:
        self._ledger, self._request, self._homes = ledger, request, homes

    @property
    def sent(self) -> int:
        return sum(home.sent for home in self._homes.values())

    @property
    def has_given_up(self) -> bool:
        return any(home.has_given_up for home in self._homes.values())

    async def confirm_route(self, *, is_fresh: bool) -> None:
        checks = (home.confirm_route(is_fresh=is_fresh) for home in self._homes.values())
        await each_in_turn(checks, _HOMES_AT_ONCE)

    async def forward(self, items: list[InFlightMessage]) -> None:
        shares: dict[Address, list[InFlightMessage]] = {}
        home_of_session: dict[str, Address] = {}
        for item in items:
            if (home := self._planned_home(item)) is None:
                continue
            session = item.message.session_id
            if session is not None and home_of_session.setdefault(session, home) != home:
                await self._send(shares)  # A session's messages go in order, whatever their homes.
                shares, home_of_session = {}, {session: home}
            shares.setdefault(home, []).append(item)
        await self._send(shares)

    async def _send(self, shares: Mapping[Address, list[InFlightMessage]]) -> None:
        sends = (self._homes[home].forward(share) for home, share in shares.items())
        await each_in_turn(sends, _HOMES_AT_ONCE)

    def _planned_home(self, item: InFlightMessage) -> Address | None:
        with suppress(Unfit, MalformedError):
            if (home := self._request.home_of(item.message)) in self._homes:
                return home
        item.decline("once received, it named a home that the plan did not list")
        self._ledger.decline({item.number: item.reason})
        return None
