"""Reading one source, or all that a glob covers, into the groups of a triage."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from statistics import mode

from sbconsole.amqp.values import MalformedError
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.errors import BadInput, ServiceError
from sbconsole.model.messages.bodies import masked
from sbconsole.model.messages.homes import origin_in
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.messages.triage import MAX_GROUPS, Triage
from sbconsole.operations.context import Context
from sbconsole.operations.messages import failures
from sbconsole.operations.messages.peek import first_page, locate_source, select, shortfall
from sbconsole.operations.monitor.globs import is_pattern
from sbconsole.operations.turns import each_in_turn

_SOURCES_AT_ONCE = 8
_SUBJECT = "sys.Label"


@dataclass
class TriageScan:
    """What is being grouped, and what has been found so far."""

    scope: str
    """An address or a glob."""
    sub_queue: SubQueue
    selection: Selection
    by: str | None
    """`None` groups messages by where they failed."""
    per_entity: bool
    sources: list[MessageSource]
    gaps: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    depth: int | None = None
    """How many messages there are to read, if that is known."""

    def __post_init__(self) -> None:
        self.found = Triage(self.by, per_source=self.per_entity)
        self.tally = SelectionTally(self.selection)

    @property
    def is_glob(self) -> bool:
        return is_pattern(self.scope)

    async def read(self, context: Context, on_page: Callable[[], None]) -> None:
        async def read_or_note(source: MessageSource) -> None:
            try:
                await self._read(context, source, on_page)
            except (ServiceError, BadInput) as error:
                if not (self.is_glob or self.found.scanned):
                    raise
                self.gaps.append(f"The scan{f' of {source}' * self.is_glob} was cut short. {error}")

        # A limit is for all the sources together, and takes the same messages as a replay's.
        at_once = 1 if self.selection.limit else _SOURCES_AT_ONCE
        await each_in_turn(map(read_or_note, self.sources), at_once)
        if ungrouped := self.found.ungrouped:
            self.gaps.append(f"{ungrouped:,} are in no group: the limit is {MAX_GROUPS:,} groups.")
        if not (self.tally.read or self.is_glob):
            self.hints += await failures.held_elsewhere(context, self.sources[0])
        self.hints += self.tally.notes(with_examples=not self.is_glob)
        self.hints += self._about_the_field()

    def _about_the_field(self) -> list[str]:
        """A misspelt `--by` gives one group, whose filter would select every message."""
        groups = self.found.groups
        if self.by in (None, "reason") or not groups or any(g.key is not None for g in groups):
            return []
        tally = SelectionTally(Selection(where=f"{self.by} IS NULL"))
        tally.matches(groups[0].sample)
        if tally.unreadable or not groups[0].has_body:
            return [f"No message that was read has a readable {self.by}."]
        return tally.cautions()

    async def _read(
        self, context: Context, source: MessageSource, on_page: Callable[[], None]
    ) -> None:
        if (limit := self.selection.limit) == self.found.scanned:
            return
        selection = replace(self.selection, limit=limit and limit - self.found.scanned)
        _, entity = await locate_source(context, source.address, source.sub_queue, read_ahead=True)
        if entity and selection.is_everything and not self.is_glob:
            self.depth = entity.depth(source.sub_queue)
        mask, seen = context.settings.namespaces[source.address.namespace].mask, 0
        async with aclosing(select(context, source, selection, tally=self.tally)) as pages:
            async for page in pages:
                for message in page:
                    self.found.add(masked(message, mask), source)
                seen += len(page)
                on_page()
        if selection.is_everything and (gap := await shortfall(context, source, entity, seen)):
            self.gaps.append(gap)


async def plan_scan(
    context: Context,
    scope: str,
    sub_queue: SubQueue,
    selection: Selection,
    by: str | None,
    *,
    per_entity: bool,
) -> TriageScan:
    if is_pattern(scope):
        sources, gaps, hints = await failures.matching_sources(context, scope, sub_queue, selection)
    else:
        scope = await context.resolve(scope)
        sources, gaps, hints = [MessageSource(scope, sub_queue)], [], []
    if by is None:
        by = await _usual_field(context, sources) if sub_queue is SubQueue.MAIN else "reason"
    return TriageScan(scope, sub_queue, selection, by, per_entity, sources, gaps, hints)


async def _usual_field(context: Context, sources: list[MessageSource]) -> str | None:
    """The one that suits most of the first few sources."""

    async def field_for(source: MessageSource) -> str | None:
        """A forwarded dead letter has a reason, and what a framework set aside has an origin."""
        with suppress(ServiceError, MalformedError):  # The scan that follows reports it.
            head = await first_page(context, source, failures.HEAD) if source.address.path else []
            if any(message.dead_letter_reason for message in head):
                return "reason"
            if any(map(origin_in, head)):
                return None
        return _SUBJECT

    fields = await asyncio.gather(*map(field_for, sources[:_SOURCES_AT_ONCE]))
    return mode(fields or [_SUBJECT])
