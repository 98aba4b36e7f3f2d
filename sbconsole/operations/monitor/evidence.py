"""What a snapshot proves about a finding. One that cannot be checked neither begins nor ends."""

from collections.abc import Container
from datetime import datetime

from sbconsole.model.address import Address
from sbconsole.model.fleet.episodes import FindingKey
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.fleet.readings import Health, Reading
from sbconsole.model.replication.lag import Link, LinkState
from sbconsole.model.times import now
from sbconsole.operations.monitor.consumption import CONSUMPTION_RULES
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.operations.monitor.standing_checks import REPORTED_CHECKS, check_line

PLAIN_RULES = frozenset(
    {
        "backlog",
        "dead-letters",
        "entity-disabled",
        "entity-limited",
        "failed-over",
        "forward-blocked",
        "namespace-denied",
        "namespace-throttled",
        "namespace-unreachable",
        "nearly-full",
        "stranded-messages",
        "topic-isolated",
        "unfinished-run",
        "unprotected-pairing",
    }
)
"""The rules that one poll settles. The others rest on samples, or on change over time."""

_OF_LINKS = ("lag", "link-stalled", "link-missing")
_SHOWN_INSTEAD = {
    "oldest-message": ("head-failing", "messages-expiring"),
    "messages-expiring": ("head-failing",),
}
_OF_ARM = ("pairing-unread", "unprotected-pairing")
_OF_JOURNAL = ("failed-over", "topic-isolated")
_FROM_METRICS = ("geo_lag", "traffic")  # many may never read these, and entities need neither


def is_outranked(key: FindingKey, present: Container[FindingKey]) -> bool:
    """Whether another finding is shown in its place, so that its absence proves nothing."""
    return any(
        FindingKey(rule, key.address) in present for rule in _SHOWN_INSTEAD.get(key.rule, ())
    )


def readings_behind(snapshot: FleetSnapshot, finding: Finding) -> list[Reading]:
    """Those of the namespace, alias, group or region that it names. Failing that, all."""
    name, readings = finding.address.partition("/")[0], snapshot.readings
    if name in readings:
        return [readings[name]]
    names = [side for p in snapshot.pairs if p.name == name for side in (p.primary, p.secondary)]
    names += (m.namespace for group in snapshot.groups if group.name == name for m in group.members)
    names += (r.name for r in readings.values() if r.resource and r.resource.region == name)
    return [r for r in readings.values() if r.name in names] or list(readings.values())


def seen_at(snapshot: FleetSnapshot, finding: Finding) -> datetime | None:
    """When a finding of the snapshot was true. `None` if it rests on stored values alone."""
    if finding.rule == "unfinished-run":
        return now()
    behind = readings_behind(snapshot, finding)
    if any(_is_waiting(snapshot, reading, finding) for reading in behind):
        return None
    if finding.address.partition("/")[0] not in snapshot.readings:
        return now()
    if finding.rule in (*_OF_ARM, *_OF_JOURNAL):  # They can begin after the counts were last read.
        return now()
    [reading] = behind
    if finding.rule == "stranded-messages":  # Its count may have been read before the failover.
        read_at = reading.read_at if reading.poll.ok else None
        return max(read_at, finding.since or read_at) if read_at else now()
    is_about_its_failure = finding.rule.startswith("namespace-")
    return now() if is_about_its_failure else reading.read_at or now()


def answered_at(snapshot: FleetSnapshot, finding: Finding) -> datetime | None:
    """When a namespace that is failing last answered, if only to a command such as `status`."""
    reading = snapshot.readings.get(finding.address)
    return reading.read_at if reading and finding.rule.startswith("namespace-") else None


def gone_at(snapshot: FleetSnapshot, finding: Finding, links: list[Link]) -> datetime | None:
    """When a finding that the snapshot lacks was seen to be gone. `None` if it may be hidden."""
    if finding.rule == "unfinished-run":
        return now()
    if finding.rule in _OF_JOURNAL:  # These stand until something shows that they have ended.
        return None if snapshot.record.failure else now()
    name, behind = finding.address.partition("/")[0], readings_behind(snapshot, finding)
    if any(_is_waiting(snapshot, reading, finding) for reading in behind):
        return None
    if finding.rule in REPORTED_CHECKS:
        unchecked = (
            name for name, found in (snapshot.check_findings or {}).items() if found is None
        )
        is_hidden = snapshot.check_findings is None or finding.fix in map(check_line, unchecked)
        return None if is_hidden else now()
    if finding.rule in _OF_ARM:
        return now() if any(_is_arm_read(snapshot, reading) for reading in behind) else None
    if name not in snapshot.readings:
        enough = all if name in snapshot.settings.groups else any
        return now() if enough(reading.poll.ok for reading in behind) else None
    [reading] = behind
    is_reached = reading.poll.health in (Health.THROTTLED, Health.DENIED)
    if reading.poll.health is Health.SECONDARY or (
        is_reached and finding.rule == "namespace-unreachable"
    ):
        return now()
    return reading.read_at if _shows(reading, finding, links) else None


def _shows(reading: Reading, finding: Finding, links: list[Link]) -> bool:
    """Whether the reading has all that the finding's rule needs."""
    if not reading.poll.ok:
        return False
    entity = reading.entities.get(finding.address)
    if Address(finding.address).path and (entity.is_limited if entity else reading.is_partial):
        return False
    if finding.rule in _OF_LINKS:
        own = (k for k in links if finding.address in (k.subscription or k.namespace, k.source))
        rules = reading.polls.get("rules")
        is_known = all(link.state is not LinkState.UNKNOWN for link in own)
        return is_known and (rules is None or rules.ok)
    if finding.rule == "topic-drops":
        return entity is None or reading.is_fresh("traffic")
    if finding.rule in CONSUMPTION_RULES:
        return not (entity and entity.active) or reading.oldest_of(finding.address) is not None
    samples = (poll for field, poll in reading.polls.items() if field not in _FROM_METRICS)
    return finding.rule in PLAIN_RULES or all(poll.ok for poll in samples)


def _is_waiting(snapshot: FleetSnapshot, reading: Reading, finding: Finding) -> bool:
    if finding.rule in _OF_ARM and snapshot.settings.namespaces[reading.name].resource_id:
        return reading.arm_poll.health is Health.WAITING
    return reading.poll.health is Health.WAITING


def _is_arm_read(snapshot: FleetSnapshot, reading: Reading) -> bool:
    return reading.arm_poll.ok or not snapshot.settings.namespaces[reading.name].resource_id
