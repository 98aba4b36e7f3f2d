"""How long to wait between polls. Watching shares each namespace's quota with production."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from sbconsole.model.errors import ConsoleError, Throttled
from sbconsole.operations.board import Board

STANDARD_CREDITS_PER_SECOND = 1_000
_POLLING_SHARE = 0.04  # leaves room under 5% for the peeks that go with a poll
_CREDITS_PER_REQUEST = 10
_SMALL_FLEET = 1_000  # entities; all of such a fleet can be treated as on screen
_LONGEST_BACKOFF = 30.0


class Urgency(IntEnum):
    ON_SCREEN = 0
    IN_TROUBLE = 1
    QUIET = 2


Intervals = tuple[float, float, float]
"""Seconds between polls, for each `Urgency`."""

DEPTHS: Intervals = (3, 10, 30)
RESOURCES: Intervals = (15, 60, 120)


class Poll(NamedTuple):
    intervals: Intervals
    credits: int = 0
    error: ConsoleError | None = None


def is_metered(tier: str | None) -> bool:
    """Only Premium has no credit limit. An unknown tier is treated gently."""
    return tier != "Premium"


def credits_for(requests: int, tier: str | None) -> int:
    return requests * _CREDITS_PER_REQUEST if is_metered(tier) else 0


def urgency(board: Board, name: str, *, on_screen: bool) -> Urgency:
    if on_screen or sum(len(r.entities) for r in board.readings.values()) <= _SMALL_FLEET:
        return Urgency.ON_SCREEN
    reading = board.readings[name]
    is_dying = (board.trend(name).per_minute(None, "dead") or 0) > 0
    is_deep = (reading.active or 0) >= board.settings.thresholds.active_warning
    return Urgency.IN_TROUBLE if is_dying or is_deep or not reading.contact.ok else Urgency.QUIET


def pause(poll: Poll, level: Urgency, failures: int) -> tuple[float, float]:
    """The wait that nothing may shorten, and the usual wait."""
    least = max(0.5, poll.credits / (STANDARD_CREDITS_PER_SECOND * _POLLING_SHARE))
    usual = poll.intervals[level]
    if failures:
        usual = max(usual, min(usual * 2 ** min(failures - 1, 8), _LONGEST_BACKOFF))
    if isinstance(poll.error, Throttled):
        least = usual = max(poll.error.retry_after, usual * 2)
    return least, max(least, usual)
