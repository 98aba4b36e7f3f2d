"""How long to wait between polls. Watching shares each namespace's quota with production."""

from enum import IntEnum

from sbconsole.model.errors import ConsoleError, Denied, Throttled
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.operations.rate_limits import STANDARD_CREDITS_PER_SECOND, RateLimiter
from sbconsole.operations.retries import doubled

_POLLING_SHARE = 0.04  # leaves room under 5% for the last poll, which is paid for afterwards
_ARM_READS_PER_SECOND = 2  # for each subscription; the sovereign clouds allow 3.3
_ARM_READS_PER_POLL = 2  # and one more for a paired primary's count of pending operations
_LONGEST_BACKOFF = 30.0
_LONGEST_BACKOFF_DENIED = 120.0
_SHORTEST_PAUSE = 0.5


class Urgency(IntEnum):
    """How closely a namespace is watched."""

    ON_SCREEN = 0
    ALERTING = 1
    QUIET = 2


Intervals = tuple[float, float, float]
"""Seconds between polls, for each `Urgency`."""

DEPTHS: Intervals = (3, 10, 30)
RESOURCES: Intervals = (15, 60, 120)
RUNS = 2.0
FINDINGS = 1.0
CHECKS, CHECKS_BIG = 5.0, 30.0


def polling_budget() -> RateLimiter:
    """The credits that all the polls of one namespace share."""
    return RateLimiter(STANDARD_CREDITS_PER_SECOND * _POLLING_SHARE)


def is_metered(tier: str | None) -> bool:
    """Only Premium has no credit limit. An unknown tier is treated gently."""
    return tier != "Premium"


def arm_spacing(snapshot: FleetSnapshot, name: str) -> float:
    """The wait that keeps the namespaces of one Azure subscription inside ARM's limit together."""
    return _spacing(snapshot, _subscription(snapshot.settings.namespaces[name].resource_id))


def app_spacing(snapshot: FleetSnapshot, name: str) -> float:
    """The same, for the apps that are read with that namespace."""
    subscriptions = set(map(_subscription, snapshot.readings[name].apps))
    return max((_spacing(snapshot, each) for each in subscriptions), default=0.0)


def _spacing(snapshot: FleetSnapshot, subscription: str) -> float:
    readings, configs = snapshot.readings.values(), snapshot.settings.namespaces
    sharing = [
        r.resource for r in readings if _subscription(configs[r.name].resource_id) == subscription
    ]
    counts = sum(alias.has_pending_count for r in sharing if r for alias in r.aliases)
    apps = (
        app for r in readings for app in r.apps.values() if _subscription(app.id) == subscription
    )
    reads = len(sharing) * _ARM_READS_PER_POLL + counts + sum(app.requests for app in apps)
    return reads / _ARM_READS_PER_SECOND


def _subscription(resource_id: str | None) -> str:
    return "".join((resource_id or "").lower().split("/")[2:3])


def urgency(snapshot: FleetSnapshot, name: str, *, on_screen: bool) -> Urgency:
    if on_screen or snapshot.is_small:
        return Urgency.ON_SCREEN
    reading, limits = snapshot.readings[name], snapshot.thresholds
    is_alerting = (
        not reading.poll.ok
        or (snapshot.trend(name).per_minute(None, "dead") or 0) > 0
        or any((e.active or 0) >= limits(e.address).active_warning for e in reading.waiting)
        or any(head.age >= limits(at).lag_warning for at, head in reading.heads.items())
    )
    return Urgency.ALERTING if is_alerting else Urgency.QUIET


def pause(interval: float, error: ConsoleError | None, failures: int) -> tuple[float, float]:
    """The least wait before the next poll, and the wait if nothing asks for one sooner."""
    if error is None:
        return _SHORTEST_PAUSE, interval
    longest = _LONGEST_BACKOFF_DENIED if isinstance(error, Denied) else _LONGEST_BACKOFF
    if isinstance(error, Throttled):
        wait = max(error.retry_after, interval, doubled(interval, failures, longest))
        return wait, wait
    return _SHORTEST_PAUSE, doubled(interval, failures - 1, longest)
