"""A Geo-DR alias: a name that points at a primary, and perhaps a pairing with a secondary."""

from collections.abc import Callable
from typing import NamedTuple

from sbconsole.sandbox.broker import Key, Right, Tier
from sbconsole.sandbox.geo.mirror import Mirror
from sbconsole.sandbox.resources import Resource, bad_request, conflicting_operation

# In units of the time that an ARM operation takes.
COPY_DELAY = 0.1
SAFE_FAILOVER_PATIENCE = 5

Report = Callable[[bool], None]
"""Told, when an operation ends, whether it succeeded."""


class Operation(NamedTuple):
    started_at: float
    finish: Callable[[], None]
    report: Report
    ready: Callable[[], bool]


class Alias:
    """Each call returns at once, and takes effect in a later `step`."""

    def __init__(self, name: str, primary: Resource, operation_seconds: float) -> None:
        self.name = name
        self.primary = primary
        self.secondary: Resource | None = None
        self.state = "Succeeded"
        self.deleted = False
        self.key = Key(f"{name}-manage", Right.MANAGE)
        self._now = primary.namespace.timeline.clock
        self._seconds = operation_seconds
        self._mirror: Mirror | None = None
        self._operation: Operation | None = None

    def role_of(self, resource: Resource) -> str:
        if resource is self.secondary:
            return "Secondary"
        return "Primary" if self.secondary else "PrimaryNotReplicating"

    def pending_count(self, resource: Resource) -> int | None:
        """Azure gives it only for a paired primary at rest."""
        if self._mirror and resource is self.primary and self.state == "Succeeded":
            return len(self._mirror.pending)
        return None

    def pair(self, called_on: Resource, partner: Resource, report: Report) -> None:
        self._check_call(called_on, self.primary)
        if self.secondary:
            raise bad_request(
                f"The alias '{self.name}' is already paired. Break the pairing first."
            )
        _check_partners(self.primary, partner)
        self.secondary = partner
        self._mirror = Mirror(self.primary.namespace, partner.namespace)
        for member in (self.primary, partner):
            member.access.keys[self.key.name] = self.key
        self._begin(lambda: None, report)

    def break_pairing(self, called_on: Resource, report: Report) -> None:
        self._check_call(called_on, self.primary)
        if not self.secondary:
            raise bad_request(f"The alias '{self.name}' is not paired.")
        self._begin(self._unpair, report)

    def fail_over(self, called_on: Resource, report: Report, *, safe: bool) -> None:
        self._check_call(called_on, self.secondary)
        if safe and called_on.subscription != self.primary.subscription:
            raise bad_request("A safe failover needs both namespaces in one subscription.")

        def switch() -> None:
            self._unpair()
            self.primary = called_on

        self._begin(switch, report, self._in_sync if safe else lambda: True)

    def delete(self, called_on: Resource, report: Report) -> None:
        self._check_call(called_on, self.primary)
        if self.secondary:
            raise bad_request(f"The alias '{self.name}' is paired. Break the pairing first.")
        self._begin(self._remove, report)

    def step(self) -> None:
        now = self._now()
        if self._mirror and self._flowing():
            self._mirror.copy(until=now - COPY_DELAY * self._seconds)
        if not self._operation or now < self._operation.started_at + self._seconds:
            return
        if self._operation.ready():
            self._end(self._operation, succeeded=True)
        elif now >= self._operation.started_at + SAFE_FAILOVER_PATIENCE * self._seconds:
            self._end(self._operation, succeeded=False)

    def catch_up(self) -> None:
        """Copy now whatever can be copied."""
        if self._mirror and self._flowing():
            self._mirror.copy()

    def settle(self) -> None:
        """End the operation in progress at once, for a scenario that starts out paired."""
        self.catch_up()
        if self._operation:
            self._end(self._operation, succeeded=True)

    def _check_call(self, called_on: Resource, proper: Resource | None) -> None:
        if self._operation:
            raise conflicting_operation()
        if called_on is not proper:
            role = self.role_of(called_on)
            raise bad_request(f"This operation is not allowed on a namespace whose role is {role}.")

    def _begin(
        self, finish: Callable[[], None], report: Report, ready: Callable[[], bool] = lambda: True
    ) -> None:
        self.state = "Accepted"
        self._operation = Operation(self._now(), finish, report, ready)

    def _end(self, operation: Operation, *, succeeded: bool) -> None:
        if succeeded:
            operation.finish()
        self.state = "Succeeded" if succeeded else "Failed"
        self._operation = None
        operation.report(succeeded)

    def _flowing(self) -> bool:
        return bool(self.secondary and self.secondary.can_replicate and self.primary.can_replicate)

    def _in_sync(self) -> bool:
        pending = self._mirror and self._mirror.pending
        return not pending and not self.primary.namespace.faults.outage

    def _unpair(self) -> None:
        if self._mirror:
            self._mirror.close()
        self._mirror = self.secondary = None

    def _remove(self) -> None:
        self.deleted = True


def _check_partners(primary: Resource, partner: Resource) -> None:
    first, second = primary.namespace, partner.namespace
    demands = {
        "Both namespaces must be Premium.": first.tier is second.tier is Tier.PREMIUM,
        "The namespaces must be in different regions.": primary.region != partner.region,
        "The partner namespace cannot be reached.": not second.faults.outage,
        "The secondary namespace must have no entities.": not second.entities(),
        "The namespaces must have the same number of partitions.": (
            first.partitions == second.partitions
        ),
        "The primary has a private endpoint, so the secondary needs one.": bool(
            partner.private_endpoints or not primary.private_endpoints
        ),
    }
    for demand, met in demands.items():
        if not met:
            raise bad_request(demand)
