"""Peeking at a namespace during one poll, with a count of what that costs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from sbconsole.amqp.message import Message
from sbconsole.azure.clients import Azure
from sbconsole.model.address import MessageSource
from sbconsole.model.fleet.readings import Reading
from sbconsole.model.times import now
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_SAMPLE = 25  # messages from each end
_SPREAD_HEAD, _SPREAD_PAGES, _SPREAD_PAGE = 2, 4, 12  # as many messages as both ends


@dataclass
class NamespaceReader:
    """Peeks at one namespace during one poll, and counts the messages that it must pay for."""

    azure: Azure
    snapshot: FleetSnapshot
    reading: Reading
    peeked: int = 0
    """Messages, each of which costs a credit."""

    @property
    def service_time(self) -> datetime:
        return now() + timedelta(seconds=self.reading.clock_offset)

    async def peek(self, source: MessageSource, start: int, count: int) -> list[Message]:
        page = await self.azure.messaging(self.reading.name).peek(source, start, count)
        self.peeked += max(1, len(page))
        return page

    async def both_ends(
        self, source: MessageSource, depth: int
    ) -> tuple[list[Message], list[Message]]:
        """The oldest messages, then later ones: the newest, unless sequence numbers have gaps."""
        oldest = await self.peek(source, 1, _SAMPLE)
        if not oldest or len(oldest) >= depth:
            return oldest, []
        start = max(oldest[-1].sequence_number + 1, oldest[0].sequence_number + depth - _SAMPLE)
        return oldest, await self.peek(source, start, _SAMPLE)

    async def spread(self, source: MessageSource, depth: int) -> list[Message]:
        """The oldest messages, then a page from the middle of each part of the queue."""
        skip = (depth - 2 * _SAMPLE) // _SPREAD_PAGES
        if skip <= 0:
            oldest, later = await self.both_ends(source, depth)
            return oldest + later
        sample = page = await self.peek(source, 1, _SPREAD_HEAD)
        gap = 1  # dead letters keep their sequence numbers, so these may be far apart
        for jump in (skip // 2, *[skip] * (_SPREAD_PAGES - 1)):
            if not page:
                break
            after = sample[-1].sequence_number + 1
            page = await self.peek(source, after + jump * gap, _SPREAD_PAGE)
            if not page and gap > 1:
                page = await self.peek(source, after + jump, _SPREAD_PAGE)
            sample = sample + page
            gaps = [b.sequence_number - a.sequence_number for a, b in pairwise(page)]
            gap = median_low(gaps or [1])
        return sample
