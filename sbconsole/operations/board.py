"""Everything known about the fleet at one moment. It never changes, so any thread may read it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cached_property

from sbconsole.config.settings import Settings
from sbconsole.model.address import Address
from sbconsole.model.entities import Entity
from sbconsole.model.errors import BadInput, did_you_mean
from sbconsole.model.pairs import GEO_DR, Pair, find_pairs
from sbconsole.model.readings import Reading
from sbconsole.model.times import age, show_duration
from sbconsole.model.trends import Trend


class Reads(Flag):
    """The parts of a board, so that a script pays only for those that it prints."""

    DEPTHS = auto()
    RESOURCES = auto()


EVERYTHING = ~Reads(0)


@dataclass(frozen=True)
class Board:
    settings: Settings
    readings: Mapping[str, Reading]
    trends: Mapping[str, Trend] = field(default_factory=dict)

    def entities(self) -> Iterator[Entity]:
        for reading in self.readings.values():
            yield from reading.entities.values()

    def entity(self, address: Address) -> Entity | None:
        reading = self.readings.get(address.namespace)
        return reading.entities.get(address) if reading else None

    def trend(self, namespace: str) -> Trend:
        return self.trends.get(namespace, Trend())

    @cached_property
    def pairs(self) -> list[Pair]:
        resources = {name: r.resource for name, r in self.readings.items() if r.resource}
        return find_pairs(resources, self.settings.name_of)

    def physical(self, name: str) -> str:
        """The namespace that a name stands for: itself, or an alias's current primary."""
        aliases = {pair.name: pair.primary for pair in self.pairs if pair.scheme == GEO_DR}
        namespaces = self.settings.namespaces
        if name in namespaces and aliases.get(name, name) != name:
            raise BadInput(
                f"{name} is ambiguous: it is a namespace, and an alias of {aliases[name]}. "
                "Give the namespace another name in the config."
            )
        if name not in namespaces and name not in aliases:
            hint = did_you_mean(name, [*namespaces, *aliases])
            known = f" The config has {', '.join(list(namespaces)[:8])}."
            raise BadInput(f"There is no namespace or alias {name}.{hint or known}")
        primary = aliases.get(name) or name
        if primary not in namespaces:
            raise BadInput(f"The alias {name} points at {primary}, which is not in the config.")
        return primary

    def gaps(self, reads: Reads, names: Iterable[str] | None = None) -> list[str]:
        """What could not be read, why, and how old the values shown in its place are."""
        notes = []
        for name in self.readings if names is None else names:
            reading = self.readings[name]
            parts = []
            if Reads.DEPTHS in reads:
                parts.append((reading.contact, reading.read_at))
            if Reads.RESOURCES in reads and self.settings.namespaces[name].resource_id:
                resource = reading.resource
                parts.append((reading.resource_contact, resource.read_at if resource else None))
            for contact, read_at in parts:
                if not contact.ok:
                    stale = f" Values are {show_duration(age(read_at))} old." if read_at else ""
                    notes.append(f"{contact.cause or f'{name}: no answer yet.'}{stale}")
        return notes
