"""The last thing known about a namespace. A failed poll changes its state, never its values."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from msgspec import Struct, field

from sbconsole.model.entities import Entity
from sbconsole.model.errors import Denied, ServiceError, Throttled
from sbconsole.model.resources import Resource


class Health(StrEnum):
    OK = "ok"
    THROTTLED = "throttled"
    UNREACHABLE = "unreachable"
    DENIED = "denied"
    WAITING = "waiting"  # this process has had no answer yet

    @classmethod
    def after(cls, error: ServiceError) -> Health:
        if isinstance(error, Throttled):
            return cls.THROTTLED
        return cls.DENIED if isinstance(error, Denied) else cls.UNREACHABLE


class Contact(Struct, frozen=True):
    """How the last attempt to read something went."""

    health: Health = Health.WAITING
    cause: str | None = None
    failing_since: datetime | None = None

    @property
    def ok(self) -> bool:
        return self.health is Health.OK


class Reading(Struct, frozen=True):
    name: str
    contact: Contact = Contact()
    entities: dict[str, Entity] = field(default_factory=dict)  # by address
    read_at: datetime | None = None
    tier: str | None = None
    clock_offset: float = 0.0  # seconds that the service's clock is ahead of this host's
    resource_contact: Contact = Contact()
    resource: Resource | None = None

    @property
    def active(self) -> int | None:
        return sum(e.active or 0 for e in self.entities.values()) if self.read_at else None

    @property
    def dead(self) -> int | None:
        return sum(e.dead for e in self.entities.values()) if self.read_at else None
