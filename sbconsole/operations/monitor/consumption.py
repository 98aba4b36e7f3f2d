"""Alerts about messages that nobody takes: they wait too long, fail, expire or are dropped."""

from collections.abc import Iterator
from datetime import timedelta

from sbconsole.model.fleet.backlogs import UNSETTLED, Oldest
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.findings import Finding, Severity, graded
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import show_duration, show_roughly
from sbconsole.operations.monitor.failovers import fences_of_failovers
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.operations.monitor.traffic import MINUTES

CONSUMPTION_RULES = (
    "topic-drops",
    "messages-expiring",
    "not-consumed",
    "head-failing",
    "oldest-message",
    "age-unknown",
)

_LONGEST_LOCK = 300.0  # A consumer that works may hold one message for this long.
_KEEPS_FAILING = 3  # deliveries
_NEARLY_EXPIRED = 0.9  # of its time to live
_OWN_PEEKS = 20  # a minute, at most; Azure may count a peek as an outgoing message


def consumption_alerts(snapshot: FleetSnapshot) -> Iterator[Finding]:
    """At most one for each entity: the one that best says why its messages wait."""
    expected, runs = snapshot.meant_to_wait, snapshot.record.open_runs.values()
    fenced = {*fences_of_failovers(snapshot), *(at for run in runs for at in run.fences)}
    for name, reading in snapshot.serving.items():
        if name in snapshot.former_primaries:  # Its messages are reported as stranded.
            continue
        for address, sample in reading.oldest.items():
            oldest, entity = reading.oldest_of(address), reading.entities.get(address)
            if not (entity and expected.isdisjoint((address, entity.address.send_target))):
                continue
            # A fence may refuse peeks, and the failover's finding says what waits behind it.
            is_fenced = entity.address.send_target in fenced
            if oldest:
                yield from filter(None, [_why_waiting(snapshot, entity, oldest)])
            elif entity.active and reading.poll.ok and not (sample.is_known or is_fenced):
                yield _age_unknown(entity, sample)
        yield from _dropping_topics(snapshot, reading)


def consumption_in_short(finding: Finding, entity: Entity | None) -> list[str]:
    """Each message begins with its cause and a colon, so that a narrow screen can stop there."""
    cause = finding.message.partition(": ")[0]
    counted = [f"{cause}: {entity.active:,} waiting"] if entity and entity.active else []
    return [finding.message.partition("; ")[0], *counted, cause]


def not_aged(snapshot: FleetSnapshot) -> list[Entity]:
    """The entities whose messages should be consumed, and whose oldest has not been seen."""
    expected = snapshot.meant_to_wait
    return [
        entity
        for name, reading in snapshot.serving.items()
        if reading.poll.ok and name not in snapshot.former_primaries
        for entity in reading.waiting
        if reading.oldest_of(entity.address) is None
        and not entity.forwards_to
        and expected.isdisjoint((entity.address, entity.address.send_target))
    ]


def _age_unknown(entity: Entity, sample: Oldest) -> Finding:
    why = (
        "behind more scheduled or deferred messages than one look reads; the next look goes on"
        if sample.searched_to
        else "and it could not be peeked"
    )
    message = f"the oldest message's age is not known: {entity.active:,} waiting, {why}"
    fix = command_line("show", entity.address)
    return Finding("age-unknown", Severity.UNKNOWN, entity.address, message, fix)


def _why_waiting(snapshot: FleetSnapshot, entity: Entity, oldest: Oldest) -> Finding | None:
    if (head := oldest.message) is None:
        return None
    address, limits = entity.address, snapshot.thresholds(entity.address)
    lateness = graded(oldest.age, limits.oldest_warning, limits.oldest_critical)
    waiting = f"{entity.active:,} waiting, the oldest for {show_roughly(oldest.age)}"
    sessions = entity.definition.requires_session and command_line("session", "list", address)
    if head.failed_deliveries >= _KEEPS_FAILING:
        limit = entity.definition.max_delivery_count
        failed = f"{head.failed_deliveries:,}" + (f" of {limit:,}" if limit else "")
        message = f"the first message keeps failing: {failed} deliveries used; {waiting}"
        fix = sessions or command_line("peek", address, "--seq", str(head.sequence_number))
        return Finding("head-failing", lateness or Severity.WARNING, address, message, fix)
    if finding := _expiring(snapshot, entity, oldest, lateness):
        return finding
    if head.names_home:  # They count as dead letters do, however young they are.
        size = graded(entity.active or 0, limits.dead_letters_warning, limits.dead_letters_critical)
        if severity := Severity.CRITICAL if size is Severity.CRITICAL else lateness or size:
            message = f"it holds failed messages: {waiting}"
            fix = command_line("triage", address, "--active")
            return Finding("oldest-message", severity, address, message, fix)
    if lateness is None:
        return None
    if _has_no_consumer(snapshot, entity, oldest):
        message, fix = f"nobody is consuming: {waiting}", command_line("show", address)
        return Finding("not-consumed", lateness, address, message, fix, head.since)
    message = f"the oldest has waited {show_roughly(oldest.age)}: {entity.active:,} waiting"
    if (seconds := snapshot.seconds_to_drain(address)) is not None:
        message += f", drains in {show_roughly(seconds)}"
    fix = sessions or command_line("peek", address)
    return Finding("oldest-message", lateness, address, message, fix)


def _has_no_consumer(snapshot: FleetSnapshot, entity: Entity, oldest: Oldest) -> bool:
    """Either Azure counted no delivery, or the head has stood still with no sign of any."""
    address, traffic = entity.address, snapshot.traffic(entity.address.namespace)
    long_enough = min(_LONGEST_LOCK, snapshot.thresholds(address).oldest_warning)
    moved = oldest.moved_after
    if moved and (oldest.read_at - moved).total_seconds() < long_enough:
        return False
    if snapshot.trend(address.namespace).fell(address, "active", long_enough):
        return False
    if traffic and traffic.gave_nothing(address.send_target.path):
        return True
    # One session, or one message that is locked, can stand still while the others flow.
    rates = snapshot.rates(address)
    if entity.definition.requires_session or (rates and rates.outgoing > _OWN_PEEKS):
        return False
    return oldest.unmoved_for >= max(long_enough, 1)


def _expiring(
    snapshot: FleetSnapshot, entity: Entity, oldest: Oldest, lateness: Severity | None
) -> Finding | None:
    """Expired messages may stay in the queue until a receiver comes, or may go on time."""
    address, head = entity.address, oldest.message
    lifetime = _time_to_live(snapshot, entity, head.time_to_live if head else None)
    if not (head and lifetime and oldest.age >= lifetime * _NEARLY_EXPIRED):
        return None
    standbys = (
        m for g in snapshot.groups if g.pattern is Pattern.ACTIVE_PASSIVE for m in g.members[1:]
    )
    if head.time_to_live and address.send_target in standbys:  # Its copies are meant to expire.
        return None
    what = "messages expire unread" if oldest.age >= lifetime else "messages are about to expire"
    is_kept = entity.definition.dead_letter_on_expiry
    message = (
        f"{what}: they live for {show_duration(lifetime)}, and are then "
        f"{'dead-lettered' if is_kept else 'lost'}; {entity.active:,} waiting"
    )
    severity = (lateness or Severity.WARNING) if is_kept else Severity.CRITICAL
    since = head.since + timedelta(seconds=lifetime * _NEARLY_EXPIRED)
    fix = command_line("show", address)
    return Finding("messages-expiring", severity, address, message, fix, since)


def _time_to_live(snapshot: FleetSnapshot, entity: Entity, own: float | None) -> float | None:
    """The shortest of the message's, the entity's and its topic's."""
    topic = snapshot.entity(entity.address.send_target) or entity
    limits = (own, entity.definition.time_to_live, topic.definition.time_to_live)
    return min(filter(None, limits), default=None)


def _dropping_topics(snapshot: FleetSnapshot, reading: Reading) -> Iterator[Finding]:
    """No metric counts drops, so a topic that drops only some of its messages is not found."""
    traffic = snapshot.traffic(reading.name)
    if traffic is None or not reading.poll.ok or reading.is_partial:
        return
    for path, minutes in traffic.by_path.items():
        topic = reading.entities.get(f"{reading.name}/{path}")
        if topic is None or topic.address not in reading.topics or topic.scheduled:
            continue
        subscriptions = reading.topics[topic.address]
        # A subscription's deliveries may be counted later than the sends that they follow.
        taken = sum(m.incoming for m in (minutes[:-UNSETTLED] if subscriptions else minutes))
        if not taken or any(minute.outgoing for minute in minutes):
            continue
        if not any(_may_have_received(snapshot, each) for each in subscriptions):
            cause = "no rule selected them" if subscriptions else "it has no subscription"
            message = f"messages are dropped: {cause}; {count_of(taken, 'message')} in {MINUTES}m"
            fix = command_line("show", topic.address)
            yield Finding("topic-drops", Severity.CRITICAL, topic.address, message, fix)


def _may_have_received(snapshot: FleetSnapshot, subscription: Entity) -> bool:
    """Messages that are forwarded or expire leave without being counted as outgoing."""
    definition, span = subscription.definition, MINUTES * 60
    if subscription.held or subscription.is_limited:
        return True
    if definition.forward_to or definition.forward_dead_letters_to:
        return True
    if (_time_to_live(snapshot, subscription, None) or span + 1) <= span:
        return True
    address = subscription.address
    return snapshot.trend(address.namespace).fell(address, "active", span)
