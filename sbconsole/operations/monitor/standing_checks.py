"""The critical findings of `check`, kept up to date for the overview.

The rules are applied to what polling has read anyway. Only a pairing's network rules, roles and
locks are read for them, and seldom.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sbconsole.azure.clients import Azure
from sbconsole.model.address import Address
from sbconsole.model.checks import CHECKS
from sbconsole.model.checks.evidence import Evidence, Unread
from sbconsole.model.checks.pairings import sides_of
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.text import command_line
from sbconsole.operations.checks.evidence import Scope, evidence_of, with_access
from sbconsole.operations.monitor.sampling import SAMPLERS
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads

_SAID_BY_AN_ALERT = {
    "alias-unpaired",
    "forward-dead-end",
    "member-full",
    "missing-edge",
    "pairing-not-ready",
    "refuses-sends",
    "replication-dead-letters",
    "replication-lag",
    "ttl-below-lag",
}
REPORTED_CHECKS = tuple(name for name in CHECKS if name not in _SAID_BY_AN_ALERT)

_ACCESS_KEEPS = 300.0  # seconds
_ACCESS = ("networks", "endpoints", "roles", "permissions", "locks", "single_factor")
_PAIRINGS_AT_ONCE = 4


def check_line(name: str) -> str:
    """The fix of a finding in the overview that came from checking this name."""
    return command_line("check", name)


class StandingChecks:
    """Checks each group, pairing and namespace on its own, so that one outage hides no other."""

    def __init__(self, azure: Azure) -> None:
        self._azure = azure
        self._access: dict[tuple[str, ...], dict[str, Any]] = {}  # by pairing and its sides
        self._due: dict[tuple[str, ...], float] = {}

    async def critical_findings(
        self, snapshot: FleetSnapshot
    ) -> dict[str, Sequence[Finding] | None]:
        """By the name that `check` takes. What cannot be read now keeps its earlier findings."""
        turns = asyncio.Semaphore(_PAIRINGS_AT_ONCE)

        async def check(name: str, scope: Scope) -> Sequence[Finding] | None:
            if not _is_read(snapshot, scope):
                return (snapshot.check_findings or {}).get(name)
            async with turns:
                evidence = await self._evidence(snapshot, scope)
                await asyncio.sleep(0)  # A big fleet takes a while, and polls must go on.
            found = (f for rule in REPORTED_CHECKS for f in CHECKS[rule].findings(evidence))
            is_silenced = snapshot.settings.checks.reason_to_silence
            return [f for f in found if f.severity is Severity.CRITICAL and not is_silenced(f)]

        scopes = list(_scopes(snapshot))
        results = await asyncio.gather(*(check(name, scope) for name, scope in scopes))
        by_name: dict[str, Sequence[Finding] | None] = {}
        for (name, _), findings in zip(scopes, results, strict=True):
            if earlier := by_name.get(name):  # A geo-replicated namespace names its pairing too.
                findings = list(dict.fromkeys([*earlier, *(findings or ())]))
            by_name[name] = findings
        return by_name

    async def _evidence(self, snapshot: FleetSnapshot, scope: Scope) -> Evidence:
        evidence = evidence_of(snapshot, scope)
        known = (snapshot.readings[name].rules.items() for name in scope.to_read)
        rules = {Address(a): own for items in known for a, own in items if a in evidence.entities}
        for pair in scope.pairs:
            key = (pair.name, *sides_of(pair))
            if time.monotonic() >= self._due.get(key, 0):
                await self._read_access(key, evidence)
            evidence = replace(evidence, **self._access[key])
        return replace(evidence, rules=rules)

    async def _read_access(self, key: tuple[str, ...], evidence: Evidence) -> None:
        """What cannot be read keeps its earlier value, so that no finding seems to have ended."""
        read = await with_access(self._azure, evidence)
        self._due[key] = time.monotonic() + _ACCESS_KEEPS
        for field in _ACCESS:
            values = getattr(read, field).items()
            known = self._access.setdefault(key, {}).setdefault(field, {})
            known.update((name, value) for name, value in values if not isinstance(value, Unread))

    def refresh_soon(self, name: str) -> None:
        self._due = {key: at for key, at in self._due.items() if name not in key}


def _scopes(snapshot: FleetSnapshot) -> Iterator[tuple[str, Scope]]:
    for group in snapshot.groups:
        yield group.name, Scope(groups=[group])
    for pair in snapshot.pairs:
        sides = [side for side in sides_of(pair) if side in snapshot.readings]
        yield pair.name, Scope(sides, pairs=[pair])
    for name, reading in snapshot.serving.items():
        if reading.forwarding:
            yield name, Scope([name])


def _is_read(snapshot: FleetSnapshot, scope: Scope) -> bool:
    """Rules must be known, since they tell replication from consumers and can break a loop."""
    readings = [snapshot.readings[name] for name in scope.to_read]
    if scope.pairs:
        return all(reading.arm_poll.ok for reading in readings)
    targets = SAMPLERS[Reads.RULES].targets
    return all(
        r.poll.ok and (r.is_fresh(Reads.RULES.field) or not targets(snapshot, r)) for r in readings
    )
