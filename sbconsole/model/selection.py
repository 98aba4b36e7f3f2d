"""Which messages a command means: `--where`, `--seq`, `--since`, `--until` and `--limit`."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sbconsole.amqp.message import Message
from sbconsole.model.errors import BadInput
from sbconsole.model.sql import parse_where

_RANGE = re.compile(r"\s*(\d{1,19})\s*(?:-\s*(\d{1,19})\s*)?")


class Numbers:
    """A set of sequence numbers, held as ranges so that a long run costs nothing."""

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        for first, last in sorted(ranges):
            self.extend(first, last)

    @classmethod
    def parse(cls, text: str) -> Numbers:
        """From `5,9-12`."""
        ranges = []
        for part in text.split(","):
            found = _RANGE.fullmatch(part)
            if not found or int(found[1]) > int(found[2] or found[1]):
                raise BadInput(f"--seq: {part!r} is not a number or a rising range, as in 5,9-12.")
            ranges.append((int(found[1]), int(found[2] or found[1])))
        return cls(ranges)

    @classmethod
    def of(cls, numbers: Iterable[int]) -> Numbers:
        return cls((number, number) for number in numbers)

    def extend(self, first: int, last: int) -> None:
        """Adds a range that starts no lower than any before it."""
        if self._lasts and first <= self._lasts[-1] + 1:
            self._lasts[-1] = max(last, self._lasts[-1])
        else:
            self._firsts.append(first)
            self._lasts.append(last)

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self._firsts, self._lasts, strict=True))

    @property
    def first(self) -> int:
        return self._firsts[0]

    @property
    def last(self) -> int:
        return self._lasts[-1]

    def __contains__(self, number: int) -> bool:
        index = bisect_right(self._firsts, number) - 1
        return index >= 0 and number <= self._lasts[index]

    def __iter__(self) -> Iterator[int]:
        for first, last in self.ranges:
            yield from range(first, last + 1)

    def __bool__(self) -> bool:
        return bool(self._firsts)

    def __len__(self) -> int:
        return sum(self._lasts) - sum(self._firsts) + len(self._firsts)

    def __str__(self) -> str:
        return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in self.ranges)


@dataclass(frozen=True)
class Selection:
    where: str | None = None
    numbers: Numbers | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        _ = self._test  # a wrong filter is reported before anything is read

    @cached_property
    def _test(self) -> Callable[[Message], bool] | None:
        return None if self.where is None else parse_where(self.where)

    @property
    def is_everything(self) -> bool:
        return self == Selection()

    def matches(self, message: Message) -> bool:
        """`limit` is left to whoever counts."""
        if self.numbers is not None and message.sequence_number not in self.numbers:
            return False
        if self.since or self.until:
            at = message.enqueued_at
            if at is None or not (self.since or at) <= at <= (self.until or at):
                return False
        return self._test is None or self._test(message)
