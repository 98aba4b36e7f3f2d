"""Reading a target's route, and noticing when it changes under a run."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from sbconsole.model.address import Address
from sbconsole.model.entities import Entity, Kind
from sbconsole.model.errors import ConsoleError, Denied, NotFound
from sbconsole.model.routing import Route, Stop
from sbconsole.model.sql import Rule
from sbconsole.operations.context import Context
from sbconsole.operations.pace import despite_throttling

T = TypeVar("T")

_REREAD_EVERY = 5.0
_CREDITS_PER_REQUEST = 10


class RouteChanged(ConsoleError):
    pass


async def read_route(context: Context, target: Address) -> Route:
    """An empty route if the operator may not read it."""
    administration = context.azure.administration(target.namespace)
    stops: dict[str, Stop] = {}
    seen = {target}

    async def visit(entity: Entity) -> None:
        address, children = entity.address, []
        rules: tuple[Rule, ...] = ()
        if entity.kind is Kind.TOPIC:
            children = await _read(context, address, lambda: administration.subscriptions(entity))
        elif entity.kind is Kind.SUBSCRIPTION:
            rules = await _rules(context, address)
        names = tuple(sorted(child.address for child in children))
        stops[address] = Stop(entity.kind, entity.definition, rules, names)
        if (onward := entity.forwards_to) and onward not in seen:
            seen.add(onward)
            children = await look_up(onward)
        await asyncio.gather(*map(visit, children))

    async def look_up(address: Address) -> list[Entity]:
        try:
            return [await _read(context, address, lambda: administration.entity(address))]
        except NotFound:
            if address == target:
                raise
            return []

    try:
        await visit((await look_up(target))[0])
    except Denied:
        return Route(target, {})
    return Route(target, stops)


async def _rules(context: Context, subscription: Address) -> tuple[Rule, ...]:
    administration = context.azure.administration(subscription.namespace)
    rules = await _read(context, subscription, lambda: administration.rules(subscription))
    return tuple(sorted(rules, key=lambda rule: rule.name))


async def _read(context: Context, address: Address, request: Callable[[], Awaitable[T]]) -> T:
    budget = await context.budget(address.namespace)
    await budget.take(_CREDITS_PER_REQUEST)
    return await despite_throttling(request, context.patience(60))


def differences(planned: Route, current: Route) -> list[str]:
    """The entities whose part in routing is no longer what was planned."""

    def part(route: Route, address: str) -> object:
        stop = route.stops.get(address)
        if stop is None:
            return None
        definition = stop.definition
        # A target that stops taking sends says so itself. Further on, it would fail silently.
        is_open = address == route.target or definition.accepts_sends
        return (
            stop.rules,
            stop.subscriptions,
            definition.forward_to,
            is_open,
            definition.duplicate_window,
        )

    addresses = sorted({*planned.stops, *current.stops})
    return [address for address in addresses if part(planned, address) != part(current, address)]


class RouteWatch:
    """A topic acknowledges what no rule matches, so an acknowledgement alone proves little."""

    def __init__(self, context: Context, route: Route, subscriptions: Sequence[Address]) -> None:
        self._context = context
        self._route = route
        self._subscriptions = subscriptions
        self._read_at = time.monotonic()

    async def confirm_receivers(self) -> None:
        """Between a send and the removal of its originals."""
        for address, rules in zip(
            self._subscriptions,
            await asyncio.gather(*map(self._current_rules, self._subscriptions)),
            strict=True,
        ):
            if rules != self._route.stops[address].rules:
                raise RouteChanged(f"the rules of {address} changed during the run")

    async def confirm_all(self, *, now: bool = False) -> None:
        """Before a send. It reads every rule, so it does so only now and then."""
        is_due = self._route.has_rules and time.monotonic() - self._read_at > _REREAD_EVERY
        if self._route.is_known and (now or is_due):
            current = await read_route(self._context, self._route.target)
            self._read_at = time.monotonic()
            if changed := differences(self._route, current):
                raise RouteChanged(f"the rules or settings of {changed[0]} changed after the plan")

    async def _current_rules(self, subscription: Address) -> tuple[Rule, ...] | None:
        try:
            return await _rules(self._context, subscription)
        except NotFound:
            return None
