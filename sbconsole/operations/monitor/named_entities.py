"""Reading the entities that the config names, for someone who may not list a namespace."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sbconsole.config.settings import Settings
from sbconsole.model.address import Address
from sbconsole.model.errors import Denied, NotFound, SignInFailed
from sbconsole.model.fleet.entities import Definition, Entity, Kind
from sbconsole.model.times import now
from sbconsole.operations.monitor.snapshot import FleetSnapshot

if TYPE_CHECKING:
    from sbconsole.azure.administration import Administration


class VisibleEntities:
    """Lists a namespace, or reads its named entities one by one if listing is not allowed."""

    def __init__(self, settings: Settings, name: str, administration: Administration) -> None:
        self._name = name
        self._administration = administration
        self._named = settings.named_entities(name)
        self._may_list = not settings.namespaces[name].only_entity
        self.is_partial = False
        """Whether the namespace may have more entities than `read` found."""

    async def read(self) -> list[Entity]:
        try:
            if self._may_list:
                return await self._administration.entities()
        except Denied as error:
            if not self._named:
                raise self._with_what_works(error) from None
        self.is_partial = True
        results = await asyncio.gather(*map(self._read_one, self._named), return_exceptions=True)
        found: dict[Address, Entity] = {}
        for result in results:
            if isinstance(result, list):
                found |= {entity.address: entity for entity in result}
            elif not isinstance(result, Denied | NotFound):
                raise result
        if not found and isinstance(first := results[0], BaseException):
            raise self._with_what_works(first)
        return list(found.values())

    async def _read_one(self, address: Address) -> list[Entity]:
        entity = await self._administration.entity(address)
        if entity.kind is Kind.TOPIC:
            return [entity, *await self._administration.subscriptions(entity)]
        return [entity]

    def _with_what_works(self, error: BaseException) -> BaseException:
        if not isinstance(error, Denied) or isinstance(error, SignInFailed):
            return error
        works = "peek, triage, export and dedup-audit need only Listen"
        if self._named:
            return Denied(
                f"{self._name}: no counts, but {works}. With Send too, you can replay and move. "
                f"{error}"
            )
        key = f"namespaces.{self._name}.entities"
        return Denied(f"{error} If you name the entity, or list it in {key}, {works}.")


def named_but_unread(snapshot: FleetSnapshot, names: Iterable[str] | None = None) -> list[Entity]:
    """Named entities that could not be read, as rows to show. Only their addresses are known, so
    they stay out of the snapshot, where plans would take their default settings for real ones."""
    readings = (snapshot.readings[name] for name in (snapshot.readings if names is None else names))
    return [
        Entity(
            address, Kind.SUBSCRIPTION if address.subscription else Kind.QUEUE, Definition(), now()
        )
        for reading in readings
        if reading.is_partial or not reading.poll.ok
        for address in snapshot.settings.named_entities(reading.name)
        if address not in reading.entities
    ]


def not_covered(settings: Settings, address: Address) -> Denied:
    """The error for an entity that may well exist, but that a partial reading lacks."""
    name = address.namespace
    if only := settings.namespaces[name].only_entity:
        return Denied(f"{address} was not read: the connection string is only for {only}.")
    return Denied(
        f"{address} was not read: you may not list {name}, "
        f"and namespaces.{name}.entities does not name it."
    )
