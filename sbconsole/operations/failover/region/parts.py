"""Each scheme's own plan, and the order among them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sbconsole.model.encoding import from_json
from sbconsole.model.errors import BadInput, ConsoleError, Refusal, Refused, did_you_mean
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.report.blocks import Report
from sbconsole.model.report.plans import Outcome, Plan, Progress
from sbconsole.operations.changes import Change, own_refusals
from sbconsole.operations.context import Context
from sbconsole.operations.failover import hooks
from sbconsole.operations.failover.planning import Prepare, change_for
from sbconsole.operations.failover.region import forecasts
from sbconsole.operations.failover.region.state import (
    Forecast,
    MovingScheme,
    PartRecord,
    RegionRequest,
)
from sbconsole.operations.failover.region.survey import Survey
from sbconsole.operations.failover.state import FailoverAction, FailoverRequest
from sbconsole.operations.runs import Run
from sbconsole.store.journal import JournalEntry

SKIPPED = "skipped"
"""The outcome of a scheme that has not begun, because the run stopped or another must go first."""

COSTS = ("stranded", "lost", "repeated")

_FLAGS_OF_ONE_SCHEME = ("--to", "--partner", "--from")


@dataclass
class Relay:
    """The operator of a part, who passes its news on. The region's plan answers for it."""

    on_progress: Callable[[Progress], None]
    run: Run | None = None
    on_started: Callable[[Run], None] = lambda _: None

    async def confirm(self, plan: Plan, name_to_type: str | None) -> bool:
        raise Refused("Only the region's plan is confirmed.")

    def announce(self, plan: Plan) -> None:
        """The region's plan has been shown in its place."""

    def started(self, run: Run) -> None:
        self.run = run
        self.on_started(run)

    def progress(self, progress: Progress) -> None:
        self.on_progress(progress)

    def interim(self, report: Report) -> None:
        """A failover has no result until it ends."""

    async def edit(self, text: str) -> str:
        raise Refused("A failover edits no message.")


@dataclass(eq=False)
class Part:
    """One scheme in a region's plan, and later in its run."""

    scheme: MovingScheme
    request: FailoverRequest
    relay: Relay
    forecast: Forecast = field(default_factory=Forecast)
    run: str | None = None
    change: Change | None = None
    """What there is to do. A part that has ended, or that cannot be planned, has none."""
    refusals: list[Refusal] = field(default_factory=list)
    after: list[Part] = field(default_factory=list)
    outcome: str = Outcome.PLANNED
    reason: str | None = None
    """Why it is not done."""
    result: dict[str, Any] = field(default_factory=dict)
    """The JSON of its run, as the journal keeps it."""
    is_open: bool = False

    @property
    def name(self) -> str:
        return self.scheme.name

    @property
    def will_run(self) -> bool:
        return self.outcome == Outcome.PLANNED

    @property
    def has_moved(self) -> bool:
        """Whether it has taken all its steps, although something may still be owed."""
        return self.outcome in (Outcome.DONE, Outcome.PARTIAL) and not self.is_open

    @property
    def costs(self) -> dict[str, int | None]:
        """What the plan costs this scheme. A group that stays is stranded if its alias leaves."""
        if self.will_run:
            return {name: getattr(self.forecast, name) for name in COSTS}
        is_left_behind = not self.has_moved and any(
            first.will_run
            and first.request.action is FailoverAction.FAILOVER
            and first.scheme.kind == GEO_DR
            and first.scheme.namespaces[0] == self.scheme.namespaces[0]
            for first in self.after
        )
        return {"stranded": self.forecast.before} if is_left_behind else {}

    @property
    def data(self) -> dict[str, Any]:
        return {**(self.change.plan.data if self.change else {}), **self.result}

    def leave_out(self, outcome: str, reason: str) -> None:
        self.outcome, self.reason = outcome, reason


def ways_out(refusal: Refusal) -> Refusal:
    """The refusal with only those ways out that a region's command can take."""
    ways = (way for way in refusal.ways_out if way.flag not in _FLAGS_OF_ONE_SCHEME)
    return Refusal(refusal.cause, *ways, advice=refusal.advice)


async def plan_parts(
    found: Survey,
    request: RegionRequest,
    prepare: Prepare,
    begun: Sequence[tuple[PartRecord, JournalEntry]] = (),
) -> list[Part]:
    """In an order in which they could run one by one. `begun` are those of a run that goes on."""
    context = found.context
    hooks.refusals(context, request.flags, [])  # It raises for a hook that does not exist.
    schemes = {record.scheme.key: record.scheme for record, _ in begun}
    schemes |= {s.key: s for s in found.schemes(request.action) if s.key not in schemes}
    is_wanted = _narrowing(request, [name for name, _ in schemes], found.scheme_names)
    earlier = {record.scheme.key: (record, entry) for record, entry in begun}
    chosen = [s for s in schemes.values() if is_wanted(s.name) or s.key in earlier]
    kept = _kept_fences(found, request, chosen)
    parts = [
        Part(
            scheme,
            request.for_scheme(scheme, _member(found, scheme), paths),
            Relay(context.operator.progress),
        )
        for scheme, paths in zip(chosen, kept, strict=True)
    ]
    for part in (part for part in parts if part.scheme.key in earlier):
        _recall(context, part, *earlier[part.scheme.key], is_wanted=is_wanted(part.name))
    parts = _in_order(context, parts, is_wanted)
    await asyncio.gather(*(_plan(found, p, prepare, chosen) for p in parts if p.will_run))
    for part in (part for part in parts if part.will_run):
        if first := next((p for p in part.after if not (p.will_run or p.has_moved)), None):
            part.leave_out(SKIPPED, why_skipped(first))
    return parts


def _member(found: Survey, scheme: MovingScheme) -> str | None:
    is_known = scheme.member and scheme.name in found.context.settings.groups
    return found.members(scheme.name).name_of(scheme.member) if scheme.member and is_known else None


def why_skipped(first: Part) -> str:
    return f"It must follow {first.name}, which has not moved. To go without: --except {first.name}"


def _narrowing(
    request: RegionRequest, names: Sequence[str], of_the_fleet: Sequence[str]
) -> Callable[[str], bool]:
    """A misspelt `--except` would move the very scheme that was meant to stay."""
    for flag, patterns in (("--only", request.only), ("--except", request.excepted)):
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in (*names, *of_the_fleet)):
                hint = did_you_mean(pattern, names or of_the_fleet)
                known = f" The plan has {', '.join(dict.fromkeys(names))}." if names else ""
                raise BadInput(f"{flag}: there is no scheme {pattern}.{hint or known}")

    def is_wanted(name: str) -> bool:
        is_named = any(fnmatchcase(name, pattern) for pattern in request.only or ["*"])
        return is_named and not any(fnmatchcase(name, pattern) for pattern in request.excepted)

    return is_wanted


def _kept_fences(
    found: Survey, request: RegionRequest, schemes: Sequence[MovingScheme]
) -> list[tuple[str, ...]]:
    """For each scheme, the paths of `--keep-fence` that are its own."""

    def own(scheme: MovingScheme) -> Iterator[str]:
        if scheme.member:
            entities = found.members(scheme.name).send_targets(scheme.member)
        else:
            readings = filter(None, map(found.snapshot.readings.get, scheme.namespaces))
            entities = [entity for reading in readings for entity in reading.entities.values()]
        paths = {entity.address.path for entity in entities}
        return (path for path in request.flags.keep_fence if path in paths)

    kept = [tuple(own(scheme)) if request.flags.keep_fence else () for scheme in schemes]
    for path in set(request.flags.keep_fence).difference(*kept):
        raise BadInput(f"--keep-fence: no scheme in the plan has an entity {path}.")
    return kept


def _recall(
    context: Context, part: Part, record: PartRecord, entry: JournalEntry, *, is_wanted: bool
) -> None:
    part.run, part.forecast, part.is_open = record.run, record.forecast, not entry.closed
    part.result = from_json(context.journal.result(entry.run) or b"{}", dict)
    if entry.closed:
        part.outcome = entry.status
    elif not is_wanted:
        part.leave_out(
            Outcome.PARTIAL, f"It is unfinished. To give it up: journal abandon {part.run}"
        )


async def _plan(
    found: Survey, part: Part, prepare: Prepare, schemes: Sequence[MovingScheme]
) -> None:
    """A refusal that a flag would mend is left for the region's plan to ask about."""
    context, scheme = replace(found.context, operator=part.relay), part.scheme
    sides = [n for n in scheme.namespaces if scheme.is_pairing and n in context.settings.namespaces]
    try:
        change = part.change = await change_for(context, part.request, prepare, sides)
    except ConsoleError as error:
        part.forecast = (
            part.forecast if part.run else forecasts.count(found, part.request, scheme, schemes)
        )
        is_refused = isinstance(error, Refused | BadInput)
        part.leave_out(Outcome.REFUSED if is_refused else Outcome.FAILED, str(error))
        return
    counted = part.forecast if part.run else forecasts.count(found, part.request, scheme, schemes)
    part.forecast = forecasts.with_cost(counted, change.plan.data, is_resumed=bool(part.run))
    part.run, part.is_open = change.resumes, bool(change.resumes)
    ours = own_refusals(replace(context, read_only=False), change)
    part.refusals = [ways_out(refusal) for refusal in (*ours, *change.plan.refusals)]
    if final := next((refusal for refusal in part.refusals if not refusal.ways_out), None):
        part.leave_out(Outcome.REFUSED, final.reason)


def _in_order(
    context: Context, parts: Sequence[Part], is_wanted: Callable[[str], bool]
) -> list[Part]:
    """Nothing waits for a scheme that the operator has left out, even if it has begun."""
    for index, part in enumerate(parts):
        config = context.settings.schemes.get(part.name)
        part.after = [
            other
            for position, other in enumerate(parts)
            if is_wanted(other.name)
            and (
                (config and other.name in config.after)
                or _depends_on(part.scheme, other.scheme)
                or (position < index and _share_a_fence(part.scheme, other.scheme))
            )
        ]
    try:
        return list(TopologicalSorter({part: part.after for part in parts}).static_order())
    except CycleError as error:
        circle = " after ".join(part.name for part in reversed(error.args[1]))
        raise BadInput(
            f"The order goes round in a circle: {circle}. A group always follows the pairing that "
            "holds one of its members. Mend [schemes] in the config, or use --except."
        ) from None


def _depends_on(group: MovingScheme, pairing: MovingScheme) -> bool:
    """A pairing would copy the group's fence to the side that is about to serve."""
    is_on_it = not set(group.namespaces).isdisjoint(pairing.namespaces)
    return pairing.is_pairing and not group.is_pairing and is_on_it


def _share_a_fence(one: MovingScheme, other: MovingScheme) -> bool:
    """Also true of two members of one group, which leave it one at a time."""
    if not (one.member and other.member):
        return False
    return one.name == other.name or one.member.send_target == other.member.send_target
