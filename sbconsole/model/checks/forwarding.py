"""Rules on auto-forward chains."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sbconsole.model.address import Address
from sbconsole.model.checks.evidence import Evidence
from sbconsole.model.checks.rule import Check, Hit
from sbconsole.model.findings import Severity
from sbconsole.model.routing import MAX_HOPS
from sbconsole.model.topology import marker_of

Chain = tuple[Address, ...]
"""The entities that forward a message, in turn. Each is one hop."""


def _next_forwarders(evidence: Evidence, chain: Chain) -> Iterator[Address]:
    """A topic hands on to its subscriptions, at no cost in hops."""
    target = evidence.entities[chain[-1]].forwards_to
    if target and target in evidence.entities:
        marks = {marker_of(evidence.rules.get(address, ())) for address in chain} - {None}
        for address in (target, *evidence.subscriptions(target)):
            skips_copies = marker_of(evidence.rules.get(address, ())) in marks
            if evidence.entities[address].forwards_to and not skips_copies:
                yield address


def _explore(evidence: Evidence, start: Address) -> tuple[Chain | None, Chain]:
    """A way back to `start`, if there is one, and the longest chain that repeats nothing.

    It goes a hop at a time and keeps one chain for each forwarder, so fan-out cannot explode.
    """
    chains: list[Chain] = [(start,)]
    while True:
        longer = {}
        for chain in chains:
            for address in _next_forwarders(evidence, chain):
                if address == start:
                    return chain, chain
                if address not in chain:
                    longer[address] = (*chain, address)
        if not longer:
            return None, chains[0]
        chains = list(longer.values())


def _forwarders(evidence: Evidence) -> list[Address]:
    return [entity.address for entity in evidence.subjects if entity.forwards_to]


def _route(addresses: Iterable[Address | None]) -> str:
    return " > ".join(address.path for address in addresses if address)


def _loops(evidence: Evidence) -> Iterator[Hit]:
    reported: set[Address] = set()
    for start in _forwarders(evidence):
        if start not in reported and (loop := _explore(evidence, start)[0]):
            reported.update(loop)
            yield Hit(start, f"Its forwards come back to it: {_route([*loop, start])}.")


def _long_chains(evidence: Evidence) -> Iterator[Hit]:
    explored = (_explore(evidence, start) for start in _forwarders(evidence))
    too_long = [chain for loop, chain in explored if not loop and len(chain) > MAX_HOPS]
    further_along = {address for chain in too_long for address in chain[1:]}
    for chain in too_long:
        if chain[0] not in further_along:
            route = _route([*chain, evidence.entities[chain[-1]].forwards_to])
            yield Hit(chain[0], f"Its chain has {len(chain)} hops: {route}.")


def _dead_ends(evidence: Evidence) -> Iterator[Hit]:
    for entity in _with_downstream(evidence):
        settings = evidence.entities[entity].definition
        paths = {
            "It forwards": settings.forward_to,
            "Its dead letters go": settings.forward_dead_letters_to,
        }
        for verb, path in paths.items():
            if path and (trouble := _trouble(evidence, entity.with_path(path))):
                state, severity = trouble
                yield Hit(entity, f"{verb} to {entity.with_path(path)}, which {state}.", severity)


def _with_downstream(evidence: Evidence) -> list[Address]:
    """The subjects, and whatever their messages are forwarded through."""
    addresses = [entity.address for entity in evidence.subjects]
    seen = set(addresses)
    for address in addresses:
        onward = [a for a in _next_forwarders(evidence, (address,)) if a not in seen]
        addresses += onward
        seen.update(onward)
    return addresses


def _trouble(evidence: Evidence, address: Address) -> tuple[str, Severity | None] | None:
    target = evidence.entities.get(address)
    if target is None:
        return "does not exist", None
    if not target.definition.accepts_sends:
        return f"is {target.definition.status}", None
    if target.fullness and (
        severity := evidence.limits.percent_full.severity(100 * target.fullness)
    ):
        return f"is {target.fullness:.0%} full", severity
    return None


CHECKS = [
    Check(
        "forward-loop",
        Severity.CRITICAL,
        _loops,
        "Messages go round until they are dead-lettered.",
        "Remove one of the forwards.",
    ),
    Check(
        "forward-too-long",
        Severity.CRITICAL,
        _long_chains,
        f"Service Bus dead-letters a message after {MAX_HOPS}.",
        "Forward straight to a later entity in the chain.",
    ),
    Check(
        "forward-dead-end",
        Severity.CRITICAL,
        _dead_ends,
        "What it does not take is held up or dead-lettered at the source.",
        "Create, enable or drain the target, or forward elsewhere.",
    ),
]
