"""Keeps the board. Each namespace is polled on its own, so that none can delay another."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from sbconsole.azure.clients import Azure
from sbconsole.config.settings import Settings
from sbconsole.model.errors import ConsoleError, Denied, ServiceError, StoreUnusable
from sbconsole.model.readings import Contact, Health, Reading
from sbconsole.model.resources import Resource
from sbconsole.model.times import now
from sbconsole.operations import cadence
from sbconsole.operations.board import EVERYTHING, Board, Reads
from sbconsole.operations.depths import read_depths
from sbconsole.store.history import History

_SAVE_EVERY = 20.0


class Monitor:
    def __init__(self, settings: Settings, azure: Azure, history: History) -> None:
        self._settings = settings
        self._azure = azure
        self._history = history
        self._recalled: set[str] = set()
        self._saved_at: dict[str, float] = {}
        self._wakers: dict[str, list[asyncio.Event]] = {name: [] for name in settings.namespaces}
        self._on_screen: frozenset[str] = frozenset()
        self._polls: dict[Reads, Callable[[str], Awaitable[cadence.Poll]]] = {
            Reads.DEPTHS: self._poll_depths,
            Reads.RESOURCES: self._poll_resource,
        }
        self.board = Board(settings, {name: Reading(name) for name in settings.namespaces})
        self.on_change: Callable[[Board], None] = lambda _: None

    def recall(self, names: Iterable[str] | None = None) -> Board:
        """Puts stored readings on the board, for the namespaces that have none yet."""
        for name in set(self._settings.namespaces if names is None else names) - self._recalled:
            self._recalled.add(name)
            source = self._source(name)
            with suppress(StoreUnusable):  # a broken history must not hide the live fleet
                stored = self._history.recall(source, "depths", Reading) or Reading(name)
                resource = self._history.recall(source, "resource", Resource)
                trends = {**self.board.trends, name: self._history.trend(source)}
                self.board = replace(self.board, trends=trends)
                self._update(
                    name,
                    entities=stored.entities,
                    read_at=stored.read_at,
                    tier=stored.tier,
                    resource=resource,
                )
        return self.board

    async def read(self, reads: Reads = EVERYTHING, names: Iterable[str] | None = None) -> Board:
        """Polls once. What cannot be read keeps its stored values."""

        async def read_one(name: str) -> None:
            await asyncio.gather(
                *(poll(name) for part, poll in self._polls.items() if part in reads)
            )

        names = list(self._settings.namespaces if names is None else names)
        self.recall(names)
        await asyncio.gather(*map(read_one, names))
        return self.board

    async def run(self, reads: Reads = EVERYTHING, names: Iterable[str] | None = None) -> None:
        """Polls until cancelled."""
        async with asyncio.TaskGroup() as group:
            for name in self._settings.namespaces if names is None else names:
                self.recall([name])
                await asyncio.sleep(0)
                for part in reads:
                    group.create_task(self._keep_polling(name, part))

    def watch_closely(self, names: Iterable[str]) -> None:
        """These namespaces are on screen."""
        before, self._on_screen = self._on_screen, frozenset(names)
        self.refresh_soon(self._on_screen - before)

    def refresh_soon(self, names: Iterable[str]) -> None:
        """As soon as the request budget allows."""
        for name in names:
            for waker in self._wakers.get(name, ()):
                waker.set()

    async def _keep_polling(self, name: str, part: Reads) -> None:
        waker, failures = asyncio.Event(), 0
        self._wakers[name].append(waker)
        try:
            while True:
                waker.clear()
                poll = await self._polls[part](name)
                failures = failures + 1 if poll.error else 0
                urgency = cadence.urgency(self.board, name, on_screen=name in self._on_screen)
                least, usual = cadence.pause(poll, urgency, failures)
                await asyncio.sleep(least)
                with suppress(TimeoutError):
                    await asyncio.wait_for(waker.wait(), usual - least)
        finally:
            self._wakers[name].remove(waker)

    async def _poll_depths(self, name: str) -> cadence.Poll:
        before = self.board.readings[name]
        try:
            administration = self._azure.administration(name)
            requests = administration.requests
            entities, tier = await read_depths(self._azure, before)
        except ConsoleError as error:
            self._update(name, contact=_after_failure(before.contact, error))
            return cadence.Poll(cadence.DEPTHS, error=error)
        at = now()
        depths = {str(a): (entity.active or 0, entity.dead) for a, entity in entities.items()}
        trend = self.board.trend(name).with_sample(at.timestamp(), depths)
        self.board = replace(self.board, trends={**self.board.trends, name: trend})
        reading = self._update(
            name,
            contact=Contact(Health.OK),
            entities=entities,
            read_at=at,
            tier=tier,
            clock_offset=administration.clock_offset,
        )
        if time.monotonic() - self._saved_at.get(name, -_SAVE_EVERY) >= _SAVE_EVERY:
            self._saved_at[name] = time.monotonic()
            with suppress(StoreUnusable):
                self._history.keep(self._source(name), "depths", reading)
                self._history.add_sample(self._source(name), at.timestamp(), depths)
        credits_spent = cadence.credits_for(administration.requests - requests, tier)
        return cadence.Poll(cadence.DEPTHS, credits_spent)

    async def _poll_resource(self, name: str) -> cadence.Poll:
        resource_id = self._settings.namespaces[name].resource_id
        if resource_id is None:
            return cadence.Poll(cadence.RESOURCES)
        try:
            resource = await self._azure.resources.namespace(resource_id)
        except ConsoleError as error:
            contact = _after_failure(self.board.readings[name].resource_contact, error)
            self._update(name, resource_contact=contact)
            return cadence.Poll(cadence.RESOURCES, error=error)
        self._update(name, resource_contact=Contact(Health.OK), resource=resource)
        with suppress(StoreUnusable):
            self._history.keep(self._source(name), "resource", resource)
        return cadence.Poll(cadence.RESOURCES)

    def _update(self, name: str, **changes: Any) -> Reading:
        reading = msgspec.structs.replace(self.board.readings[name], **changes)
        self.board = replace(self.board, readings={**self.board.readings, name: reading})
        self.on_change(self.board)
        return reading

    def _source(self, name: str) -> str:
        config = self._settings.namespaces[name]
        return f"{name}@{config.host or config.connection_string_env or ''}"


def _after_failure(before: Contact, error: ConsoleError) -> Contact:
    # What is not the service's doing is ours, such as a missing key: the way in is closed.
    health = Health.after(error if isinstance(error, ServiceError) else Denied())
    return Contact(health, str(error), before.failing_since or now())
