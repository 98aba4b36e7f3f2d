"""An hour of one namespace's depths, compact enough to keep for ten thousand entities."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from math import log
from typing import Literal, NamedTuple

from sbconsole.model.fleet.entities import Entity

SPAN = 3_600.0
UNKNOWN = -1  # stands for a count in a sample, which holds only whole numbers
_RECENT = 120.0  # readings are kept whole for this long, and one a minute after that
_RATE_OVER = 60.0
_RATE_OVER_AT_LEAST = 0.5
_RATE_OVER_AT_MOST = 900.0
_CLEARED = 25  # messages; a smaller fall may be ordinary draining
_TURNED = 10.0  # seconds; a queue that drains in batches rises for less
_WATCHED = 45.0  # seconds between readings, at most, for a fall to be seen as it happens

Measure = Literal["active", "dead"]


def depths_of(entity: Entity) -> tuple[int, int]:
    """Its active and dead counts, for a sample."""
    return (UNKNOWN, UNKNOWN) if entity.is_limited else (entity.active or 0, entity.dead)


class Sample(NamedTuple):
    """A namespace's depths at one moment."""

    at: float  # seconds since 1970
    positions: Mapping[str, int]  # by address; shared between samples while it holds
    active: Sequence[int]
    dead: Sequence[int]

    def value(self, address: str | None, measure: Measure) -> int | None:
        """Of one entity, or with `None` of the whole namespace."""
        values = self.active if measure == "active" else self.dead
        if address is None:
            return None if UNKNOWN in values else sum(values)
        position = self.positions.get(address)
        return None if position is None or values[position] == UNKNOWN else values[position]


@dataclass(frozen=True)
class Trend:
    """A namespace's samples, oldest first, and the rates that they show."""

    samples: tuple[Sample, ...] = ()

    def with_sample(self, at: float, depths: Mapping[str, Sequence[int]]) -> Trend:
        """`depths` holds the active and the dead count of each address."""
        positions = self.samples[-1].positions if self.samples else {}
        if positions.keys() != depths.keys():
            positions = {address: position for position, address in enumerate(depths)}
        active, dead = (array("q", [depths[a][column] for a in positions]) for column in (0, 1))
        samples = sorted([*self.samples, Sample(at, positions, active, dead)], key=lambda s: s.at)
        return Trend(tuple(_thinned(samples)))

    @cached_property
    def _baselines(self) -> list[Sample]:
        """Where rates can be measured from, the nearest to a minute before the last first."""
        ages = {self.samples[-1].at - sample.at: sample for sample in self.samples}
        usable = [age for age in ages if _RATE_OVER_AT_LEAST <= age <= _RATE_OVER_AT_MOST]
        return [ages[age] for age in sorted(usable, key=lambda age: abs(log(age / _RATE_OVER)))]

    def per_minute(self, address: str | None, measure: Measure) -> float | None:
        """The net change, or `None` until there are two readings to compare."""
        change = self.change(address, measure)
        return change[0] * 60 / change[1] if change else None

    def change(self, address: str | None, measure: Measure) -> tuple[int, float] | None:
        """By how much the count changed lately, and over how many seconds.

        A fall that is over, such as a replay or a purge, is left out, so that a count that rises
        never shows a negative rate.
        """
        after = self.samples[-1].value(address, measure) if self.samples else None
        values = ((s.value(address, measure), s.at) for s in self._baselines)
        before, start = next(((v, at) for v, at in values if v is not None), (None, 0.0))
        if before is None or after is None:
            return None
        end = self.samples[-1].at
        if after >= before:
            return after - before, end - start
        counts = self._counts(address, measure, start)
        lowest, lowest_at = min(counts)
        is_cleared = before - lowest >= _CLEARED
        if measure == "dead":
            is_over = is_cleared or after > lowest
        else:
            was_emptied = is_cleared and lowest <= before / 2
            is_over = after > lowest and (was_emptied or end - lowest_at >= _TURNED)
        if is_over and end - lowest_at >= _RATE_OVER_AT_LEAST:
            return after - lowest, end - lowest_at
        if is_cleared and measure == "dead" and not _is_falling(counts):
            return None  # They went at some time since the last reading, and may be growing again.
        return after - before, end - start

    def fell(self, address: str, measure: Measure, seconds: float) -> bool:
        """Whether any reading in the last `seconds` was lower than the one before it."""
        start = self.samples[-1].at - seconds if self.samples else 0.0
        return any(b[0] < a[0] for a, b in pairwise(self._counts(address, measure, start)))

    def _counts(
        self, address: str | None, measure: Measure, since: float
    ) -> list[tuple[int, float]]:
        values = ((s.value(address, measure), s.at) for s in self.samples if s.at >= since)
        return [(value, at) for value, at in values if value is not None]

    def crossed(self, address: str, measure: Measure, level: float) -> datetime | None:
        """When the value last rose to `level`, if that was within the trend."""
        since = None
        for sample in reversed(self.samples):
            if (value := sample.value(address, measure)) is not None:
                if value < level:
                    return datetime.fromtimestamp(since, UTC) if since else None
                since = sample.at
        return None

    @cached_property
    def peaks(self) -> dict[Measure, int]:
        """The highest count that any one entity has had."""
        return {
            "active": max((max(s.active, default=0) for s in self.samples), default=0),
            "dead": max((max(s.dead, default=0) for s in self.samples), default=0),
        }

    def series(self, address: str | None, measure: Measure, points: int) -> list[int | None]:
        """Evenly spaced values up to the last sample, with `None` where nothing was read."""
        values: list[int | None] = [None] * points
        if self.samples and points not in self._spaced:
            end = self.samples[-1].at
            spacing = (end - self.samples[0].at) / min(points, len(self.samples)) or 1.0
            self._spaced[points] = {
                points - 1 - int((end - s.at) / spacing * 0.999): s for s in self.samples
            }
        for position, sample in self._spaced.get(points, {}).items():
            values[position] = sample.value(address, measure)
        return values

    @cached_property
    def _spaced(self) -> dict[int, dict[int, Sample]]:
        """The samples of a series, by its length. Every row of a table asks for the same ones."""
        return {}


def _is_falling(counts: Sequence[tuple[int, float]]) -> bool:
    """Whether each of the last two readings was lower, and came soon after the one before."""
    steps = list(pairwise(counts[-3:]))
    return len(steps) == 2 and all(b[0] < a[0] and b[1] - a[1] <= _WATCHED for a, b in steps)


def _thinned(samples: Sequence[Sample]) -> Iterable[Sample]:
    end, minute = samples[-1].at, None
    for sample in samples:
        if end - sample.at <= _RECENT or (end - sample.at <= SPAN and sample.at // 60 != minute):
            minute = sample.at // 60
            yield sample
