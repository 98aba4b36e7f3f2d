"""Says once, by region, that its namespaces fail together, and later that they answer again."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.fleet.readings import Health
from sbconsole.model.text import command_line, some_of
from sbconsole.operations.monitor.failovers import failed_over
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_OF_ONE, _OF_ARM = "namespace-unreachable", "pairing-unread"
_NAMES_SHOWN = 4


def by_region(snapshot: FleetSnapshot, findings: Sequence[Finding]) -> Iterator[Finding]:
    """The findings about namespaces, with one in place of those of a region that is mostly down."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        if region := snapshot.region_of(finding.address):
            alike.setdefault((finding.rule, region), []).append(finding)
    merged: list[Finding] = []
    for (rule, region), together in alike.items():
        if rule == _OF_ONE and _is_down(snapshot, region, len(together)):
            merged += together
            yield _finding(snapshot, region, together)
        elif rule == _OF_ARM and together[1:]:
            merged += together
            message = f"ARM cannot be read, so these pairings are not known: {_named(together)}"
            yield replace(together[0], address=region, message=message, since=_since(together))
    yield from (finding for finding in findings if finding not in merged)
    yield from _answering_again(snapshot)


def _is_down(snapshot: FleetSnapshot, region: str, unreachable: int) -> bool:
    """If nothing answers anywhere else either, the fault is more likely this machine's."""
    readings = snapshot.readings.values()
    elsewhere = [r.poll.health for r in readings if snapshot.region_of(r.name) != region]
    is_heard = not elsewhere or set(elsewhere) - {Health.UNREACHABLE, Health.WAITING}
    return bool(is_heard) and unreachable > max(1, (len(readings) - len(elsewhere)) / 2)


def _finding(snapshot: FleetSnapshot, region: str, together: Sequence[Finding]) -> Finding:
    size = sum(snapshot.region_of(name) == region for name in snapshot.readings)
    share = f"all {size:,}" if size == len(together) else f"{len(together):,} of {size:,}"
    share = "both" if size == 2 else share
    message = f"region down: {share} namespaces unreachable ({_named(together)})"
    grade = min((finding.severity for finding in together), key=lambda each: each.rank)
    fix = command_line(
        "failover" if _has_schemes(snapshot, region) else "check", "--region", region
    )
    return Finding("region-down", grade, region, message, fix, _since(together))


def region_down_in_short(finding: Finding) -> list[str]:
    return [finding.message.partition(" (")[0], "region down"]


def _named(together: Sequence[Finding]) -> str:
    return some_of([finding.address for finding in together], _NAMES_SHOWN)


def _since(together: Sequence[Finding]) -> datetime | None:
    return min(filter(None, (finding.since for finding in together)), default=None)


def _has_schemes(snapshot: FleetSnapshot, region: str) -> bool:
    def is_here(name: str | None) -> bool:
        return snapshot.region_of(name or "") == region

    found = any(
        is_here(pair.primary) and bool(pair.secondary) and not is_here(pair.secondary)
        if pair.scheme == GEO_DR
        else pair.primary == region
        for pair in snapshot.pairs
    )
    away = {(each.name, left.side) for each in failed_over(snapshot) for left in each.left}
    for name, group in snapshot.settings.groups.items():
        here = [is_here(member.namespace) for member in group.members]
        can_leave = group.topology(name).can_leave
        serves = any(is_here(m.namespace) and (name, m) not in away for m in can_leave)
        found |= serves and not all(here)
    return found


def _answering_again(snapshot: FleetSnapshot) -> Iterator[Finding]:
    """Offers the way home, once all of a region that several schemes have left answers."""
    away: dict[str | None, set[str]] = {}
    for each in failed_over(snapshot):
        for side in (left.side for left in each.left):
            is_region = each.scheme == GEO_REPLICATION
            region = side if is_region else snapshot.region_of(side.partition("/")[0])
            away.setdefault(region, set()).add(each.name)
    for region, names in away.items():
        own = [
            r.poll.health
            for r in snapshot.readings.values()
            if snapshot.region_of(r.name) == region
        ]
        if not names.isdisjoint(snapshot.record.open_runs):  # That run must end first.
            continue
        if region and len(names) > 1 and own and set(own) <= {Health.OK, Health.SECONDARY}:
            message = f"it answers, and {len(names):,} schemes are away from it"
            fix = command_line("failback", "--region", region)
            yield Finding("region-left", Severity.INFO, region, message, fix)
