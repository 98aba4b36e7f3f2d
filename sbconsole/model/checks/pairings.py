"""Rules on Geo-DR aliases and geo-replicated namespaces."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from sbconsole.model.checks.evidence import Evidence, Unread
from sbconsole.model.checks.rule import Check, Hit, Test, Unknown
from sbconsole.model.findings import Severity
from sbconsole.model.pairs import GEO_DR, Pair
from sbconsole.model.permissions import NetworkRules, RoleAssignment
from sbconsole.model.resources import Resource
from sbconsole.model.text import count_of

T = TypeVar("T")

_FAIL_OVER = "Microsoft.ServiceBus/namespaces/disasterRecoveryConfigs/failover/action"
_PROMOTE = "Microsoft.ServiceBus/namespaces/failover/action"
_DATA_OWNER = "090c5cfd-751d-490a-894a-3ce6f1109419"
_ROLE_NAMES = {
    _DATA_OWNER: "Data Owner",
    "4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0": "Data Receiver",
    "69a216fc-b8fb-44d8-bc22-1f3c2cd27a39": "Data Sender",
}


def deciding_namespace(pair: Pair) -> str | None:
    """The one that the failover call is made on."""
    return pair.secondary if pair.scheme == GEO_DR else pair.name


def _comparing(
    facts: Callable[[Evidence], Mapping[str, T | Unread]],
    problems: Callable[[T, T, str], Iterator[str]],
) -> Test:
    """A test of each Geo-DR secondary against its primary, in something that is not replicated."""

    def test(evidence: Evidence) -> Iterator[Hit | Unknown]:
        for pair in evidence.pairs:
            if pair.scheme == GEO_DR and pair.primary and pair.secondary:
                ours, theirs = map(facts(evidence).get, (pair.primary, pair.secondary))
                if isinstance(ours, Unread):
                    yield Unknown(pair.secondary, ours.cause)
                elif isinstance(theirs, Unread):
                    yield Unknown(pair.secondary, theirs.cause)
                elif ours is not None and theirs is not None:
                    for problem in problems(ours, theirs, pair.primary):
                        yield Hit(pair.secondary, problem, name=pair.primary)

    return test


def _network(primary: NetworkRules, secondary: NetworkRules, name: str) -> Iterator[str]:
    if lost := primary.turned_away_by(secondary):
        yield f"It turns away what {name} lets in: {', '.join(lost)}."


def _exposure(primary: NetworkRules, secondary: NetworkRules, name: str) -> Iterator[str]:
    if secondary.is_open and not primary.is_open:
        yield f"It has no network rules, while {name} has."


def _endpoints(primary: int, secondary: int, name: str) -> Iterator[str]:
    if secondary < primary:
        yield f"It has {count_of(secondary, 'approved private endpoint')}; {name} has {primary}."


def _roles(
    primary: Collection[RoleAssignment], secondary: Collection[RoleAssignment], name: str
) -> Iterator[str]:
    for held in sorted(primary):
        roles = (held.role, _DATA_OWNER) if held.role in _ROLE_NAMES else (held.role,)
        enough = (
            RoleAssignment(held.principal, r, path) for r in roles for path in ("", held.path)
        )
        if not any(assignment in secondary for assignment in enough):
            role = _ROLE_NAMES.get(held.role, f"role {held.role}")
            yield f"Principal {held.principal} has {role} on {name}{held.path}, but not here."


def _local_auth(primary: Resource, secondary: Resource, name: str) -> Iterator[str]:
    if primary.local_auth != secondary.local_auth:
        here, there = ("on", "off") if secondary.local_auth else ("off", "on")
        yield f"Local authentication is {here} here, and {there} on {name}."


def _capacity(primary: Resource, secondary: Resource, name: str) -> Iterator[str]:
    if secondary.capacity and secondary.capacity < (primary.capacity or 0):
        units = count_of(secondary.capacity, "messaging unit")
        yield f"It has {units}; {name} has {primary.capacity}."


def _unpaired(evidence: Evidence) -> Iterator[Hit]:
    for pair in evidence.pairs:
        if pair.scheme == GEO_DR and pair.secondary is None:
            yield Hit(pair.name, f"The alias points at {pair.primary} alone.", name=pair.name)


def _unready(evidence: Evidence) -> Iterator[Hit]:
    for pair in evidence.pairs:
        if pair.secondary and not pair.protected:
            yield Hit(pair.name, f"The pairing with {pair.secondary} is {pair.state}.")
        elif pair.pending_operations:
            changes = count_of(pair.pending_operations, "change")
            problem = f"{changes} to entities still to reach {pair.secondary}."
            yield Hit(pair.name, problem, Severity.WARNING)


def _without_right(evidence: Evidence) -> Iterator[Hit | Unknown]:
    for pair in evidence.pairs:
        namespace = deciding_namespace(pair) or ""
        action = _FAIL_OVER if pair.scheme == GEO_DR else _PROMOTE
        granted = evidence.permissions.get(namespace)
        if isinstance(granted, Unread):
            yield Unknown(pair.name, granted.cause)
        elif granted is not None and not any(each.grants(action) for each in granted):
            yield Hit(pair.name, f"You lack {action} on {namespace}.", name=namespace)


CHECKS = [
    Check(
        "alias-unpaired",
        Severity.CRITICAL,
        _unpaired,
        "There is nothing to fail over to.",
        "Run: sbconsole reprotect {name}",
    ),
    Check(
        "pairing-not-ready",
        Severity.CRITICAL,
        _unready,
        "A safe failover has to wait for it.",
        "Watch sbconsole pairs. If it does not settle, see sbconsole activity.",
    ),
    Check(
        "failover-right",
        Severity.CRITICAL,
        _without_right,
        "Azure would refuse your failover.",
        "Ask for Contributor or Azure Service Bus Data Owner on {name}.",
    ),
    Check(
        "secondary-network",
        Severity.CRITICAL,
        _comparing(lambda evidence: evidence.networks, _network),
        "Those clients could not connect after a failover.",
        "Copy the network rules of {name}; Geo-DR does not.",
    ),
    Check(
        "secondary-exposed",
        Severity.WARNING,
        _comparing(lambda evidence: evidence.networks, _exposure),
        "A failover would open the alias to every network.",
        "Copy the network rules of {name}; Geo-DR does not.",
    ),
    Check(
        "secondary-private-endpoints",
        Severity.CRITICAL,
        _comparing(lambda evidence: evidence.endpoints, _endpoints),
        "Clients on a private network could not connect after a failover.",
        "Add a private endpoint in each virtual network that has one to {name}.",
    ),
    Check(
        "secondary-roles",
        Severity.CRITICAL,
        _comparing(lambda evidence: evidence.roles, _roles),
        "It would be denied after a failover.",
        "Assign the same role on the secondary; Geo-DR does not.",
    ),
    Check(
        "secondary-local-auth",
        Severity.CRITICAL,
        _comparing(lambda evidence: evidence.resources, _local_auth),
        "A failover would change whether shared access keys work.",
        "Set disableLocalAuth as on {name}; Geo-DR does not.",
    ),
    Check(
        "secondary-capacity",
        Severity.WARNING,
        _comparing(lambda evidence: evidence.resources, _capacity),
        "The same load may be throttled after a failover.",
        "Scale it like {name}, autoscale rules included.",
    ),
]
