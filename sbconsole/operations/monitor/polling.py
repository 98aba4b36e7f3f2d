"""Polls the fleet, and publishes each result as a new `FleetSnapshot`.

Each namespace is polled on its own, so that none can delay another. A failed poll changes a
namespace's status and keeps its last values. Polls spend under 5% of a namespace's credits.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec

from sbconsole.azure.clients import Azure
from sbconsole.config.settings import Settings, host_in
from sbconsole.model.address import Address
from sbconsole.model.errors import ConsoleError, OnSecondary, StoreUnusable, Throttled
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.fleet.pairs import PrimaryHistory, updated_history
from sbconsole.model.fleet.readings import Health, Outage, PollStatus, Reading
from sbconsole.model.fleet.resources import Resource
from sbconsole.model.fleet.samples import Reasons
from sbconsole.model.fleet.trends import depths_of
from sbconsole.model.times import age, now
from sbconsole.operations.monitor import schedule
from sbconsole.operations.monitor.backfill import needs_backfill, read_past
from sbconsole.operations.monitor.debts import RecordKeeper
from sbconsole.operations.monitor.depths import read_depths
from sbconsole.operations.monitor.named_entities import VisibleEntities
from sbconsole.operations.monitor.reader import NamespaceReader
from sbconsole.operations.monitor.sampling import SAMPLERS, oldest_left_out
from sbconsole.operations.monitor.snapshot import EVERYTHING, NOTHING, FleetSnapshot, Reads
from sbconsole.operations.monitor.standing_checks import StandingChecks
from sbconsole.operations.monitor.tracking import FindingTracker
from sbconsole.operations.rate_limits import CREDITS_PER_REQUEST, RateLimiter
from sbconsole.store.findings import FindingLog
from sbconsole.store.history import History
from sbconsole.store.journal import Journal
from sbconsole.store.notes import Notebook

_SAVE_EVERY = 20.0
_SHARE_FOR_FINDINGS = 0.01  # of the time, at most, for working out those of a big fleet
_OUTAGE_KEEPS = 900.0  # seconds unwatched, after which a failure is taken for a new outage

# Each stage learns from those before it what there is to read.
_STAGES = (
    Reads.DEPTHS | Reads.RESOURCES | Reads.APPS,
    Reads.STRANDED | Reads.BACKFILL | Reads.RULES | Reads.GEO_LAG,
    Reads.REASONS | Reads.HEADS | Reads.ARRIVALS | Reads.OLDEST | Reads.TRAFFIC,
)
# These cost it no credits.
_OFF_NAMESPACE = Reads.RESOURCES | Reads.BACKFILL | Reads.GEO_LAG | Reads.TRAFFIC | Reads.APPS
_STORED = {"resource": Resource} | {part.field: sampler.kind for part, sampler in SAMPLERS.items()}
_PRIMARIES_KEY = "reigns"  # as history.db spells it
_NAMESPACES_AT_ONCE, _PEEKS_AT_ONCE = 4, 20


class Monitor:
    """Reads the fleet, once or continually, and holds the latest `snapshot`."""

    def __init__(
        self,
        settings: Settings,
        azure: Azure,
        history: History,
        journal: Journal,
        log: FindingLog,
        notebook: Notebook,
    ) -> None:
        self._settings = settings
        self._azure = azure
        self._history = history
        self._journal = journal
        self._record_keeper = RecordKeeper(journal, history)
        self._stores = log, notebook
        self._recalled: set[str] = set()
        self._backfilled: set[str] = set()
        self._down_since: dict[str, datetime] = {}  # as an earlier process saw it
        self._saved_at: dict[str, float] = {}
        self._requests_paid: dict[str, int] = {}
        self._budgets: defaultdict[str, RateLimiter] = defaultdict(schedule.polling_budget)
        self._sampled: dict[tuple[str, Reads], set[Address]] = {}
        self._wakers: defaultdict[str, dict[asyncio.Event, Reads]] = defaultdict(dict)
        self._checks = StandingChecks(azure)
        self._on_screen: frozenset[str] = frozenset()
        self.snapshot = FleetSnapshot(
            settings, {name: Reading(name) for name in settings.namespaces}
        )
        self.is_tracking = False
        """Whether `run` is keeping the findings up to date."""
        self.on_change: Callable[[FleetSnapshot], None] = lambda _: None

    @cached_property
    def findings(self) -> FindingTracker:
        sources = {name: self._source(name) for name in self._settings.namespaces}
        return FindingTracker(*self._stores, sources)

    def recall(self, names: Iterable[str] | None = None) -> FleetSnapshot:
        """Loads the stored readings of the namespaces that have none yet."""
        for name in set(self._names(names)) - self._recalled:
            self._recalled.add(name)
            source = self._source(name)
            # A broken history must not hide the live fleet.
            with suppress(StoreUnusable, msgspec.DecodeError):
                stored = self._history.recall(source, "depths", Reading) or Reading(name)
                parts = {f: self._history.recall(source, f, kind) for f, kind in _STORED.items()}
                primaries = self._history.recall(source, _PRIMARIES_KEY, tuple[PrimaryHistory, ...])
                trends = {**self.snapshot.trends, name: self._history.trend(source)}
                self.snapshot = replace(self.snapshot, trends=trends)
                self._recall_outage(name, stored.read_at)
                self._update(
                    name,
                    entities=stored.entities,
                    read_at=stored.read_at,
                    tier=stored.tier,
                    is_partial=stored.is_partial,
                    primary_history=primaries or (),
                    **{field: value for field, value in parts.items() if value},
                )
        return self.snapshot

    def _recall_outage(self, name: str, read_at: datetime | None) -> None:
        outage = self._history.recall(self._source(name), "outage", Outage)
        has_ended = outage and read_at and read_at > outage.since
        if outage and not has_ended and age(outage.last_seen) < _OUTAGE_KEEPS:
            self._down_since[name] = outage.since

    async def read(
        self,
        reads: Reads = EVERYTHING,
        names: Iterable[str] | None = None,
        *,
        every_oldest_within: float = 0,
    ) -> FleetSnapshot:
        """Polls once. What cannot be read keeps its stored values.

        For up to `every_oldest_within` seconds, it also peeks at the entities that are not among
        the deepest.
        """
        names, began = self._names(names), time.time()
        self.recall(names)
        self._saved_at.clear()  # the process may end before another poll
        if Reads.RUNS in reads:
            self._read_runs()
        for stage in _STAGES:
            parts = _polled(reads) & stage
            await asyncio.gather(*(self._poll(name, part) for name in names for part in parts))
        if every_oldest_within:
            with suppress(TimeoutError):
                async with asyncio.timeout(every_oldest_within):
                    turns = asyncio.Semaphore(_NAMESPACES_AT_ONCE)
                    await asyncio.gather(*(self._age_the_rest(n, began, turns) for n in names))
        if Reads.CHECKS in reads:
            await self._check()
        if Reads.FINDINGS in reads:
            self.track_findings(is_only_look=not self.is_tracking)
        return self.snapshot

    async def run(self, reads: Reads = EVERYTHING, names: Iterable[str] | None = None) -> None:
        """Polls until cancelled."""
        self.expect_more_reads()
        async with asyncio.TaskGroup() as group:
            if Reads.CHECKS in reads:
                group.create_task(self._keep_checking())
            if Reads.FINDINGS in reads:
                group.create_task(self._keep_tracking())
            for name in self._names(names):
                self.recall([name])
                await asyncio.sleep(0)
                for part in _polled(reads):
                    group.create_task(self._keep_polling(name, part))
            while Reads.RUNS in reads:
                self._read_runs()
                await asyncio.sleep(schedule.RUNS)

    def track_findings(self, *, is_only_look: bool = False) -> FleetSnapshot:
        """Stores which findings have begun, worsened or ended, and takes in acknowledgements."""
        self._read_runs()
        tracked = self.findings.tracked(self.snapshot, is_only_look=is_only_look)
        if tracked is not self.snapshot:
            self.snapshot = tracked
            self.on_change(tracked)
        return tracked

    async def _keep_tracking(self) -> None:
        self.is_tracking = True
        try:
            while True:
                started = time.thread_time()
                self.track_findings()
                cost = time.thread_time() - started
                await asyncio.sleep(max(schedule.FINDINGS, cost / _SHARE_FOR_FINDINGS))
        finally:
            self.is_tracking = False

    def watch_closely(self, names: Iterable[str]) -> None:
        """Polls these namespaces more often, because they are on screen."""
        before, self._on_screen = self._on_screen, frozenset(names)
        for name in self._on_screen - before:
            self._wake(name, Reads.DEPTHS | Reads.HEADS)

    def expect_more_reads(self) -> None:
        """Also reads what is too costly for a single look."""
        self.snapshot = replace(self.snapshot, is_watched=True)

    def ask_for(self, test: Callable[[str], bool]) -> None:
        """Finds the oldest messages of the addresses that pass, however shallow they are."""
        self.snapshot = replace(self.snapshot, is_asked_for=test)

    def refresh_soon(self, names: Iterable[str]) -> None:
        """Polls these namespaces again as soon as their budget allows."""
        for name in names:
            self._wake(name, EVERYTHING)
            self._checks.refresh_soon(name)

    def correct_resource(self, name: str, resource: Resource) -> None:
        """Stores what a finished change is known to have made of a namespace."""
        self._update(name, resource=resource)
        self._keep(name, resource=resource)

    def _wake(self, name: str, parts: Reads) -> None:
        for waker, part in self._wakers[name].items():
            if part in parts:
                waker.set()

    async def _keep_polling(self, name: str, part: Reads) -> None:
        waker, failures = asyncio.Event(), 0
        self._wakers[name][waker] = part
        usually = schedule.RESOURCES if part in _OFF_NAMESPACE else schedule.DEPTHS
        intervals = SAMPLERS[part].intervals if part in SAMPLERS else usually
        try:
            while True:
                if part not in _OFF_NAMESPACE:
                    await self._budgets[name].wait()
                waker.clear()
                error = await self._poll(name, part)
                failures = failures + 1 if error else 0
                if not error and part in _STAGES[0] | Reads.RULES:
                    self._wake(name, self._with_new_targets(name))
                elif isinstance(error, Throttled) and part is Reads.DEPTHS and failures == 1:
                    self._wake(name, Reads.TRAFFIC)
                urgency = schedule.urgency(self.snapshot, name, on_screen=name in self._on_screen)
                least, usual = schedule.pause(intervals[urgency], error, failures)
                if part is Reads.RESOURCES:
                    least = max(least, schedule.arm_spacing(self.snapshot, name))
                elif part is Reads.APPS:
                    least = max(least, schedule.app_spacing(self.snapshot, name))
                await asyncio.sleep(least)
                with suppress(TimeoutError):
                    async with asyncio.timeout(usual - least):
                        await waker.wait()
        finally:
            del self._wakers[name][waker]

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(schedule.CHECKS if self.snapshot.is_small else schedule.CHECKS_BIG)
            await self._check()

    async def _check(self) -> None:
        found = await self._checks.critical_findings(self.snapshot)
        if found != self.snapshot.check_findings:
            self._publish(check_findings=found)

    def _with_new_targets(self, name: str) -> Reads:
        parts = Reads.STRANDED | (NOTHING if name in self._backfilled else Reads.BACKFILL)
        for part in SAMPLERS.keys() & set(self._wakers[name].values()):
            targets = SAMPLERS[part].targets(self.snapshot, self.snapshot.readings[name])
            if not self._sampled.get((name, part), set()).issuperset(targets):
                parts |= part
        return parts

    async def _poll(self, name: str, part: Reads) -> ConsoleError | None:
        try:
            match part:
                case Reads.RESOURCES:
                    await self._poll_resource(name)
                case Reads.BACKFILL:
                    await self._backfill(name)
                case Reads.DEPTHS | Reads.STRANDED:
                    if part is Reads.DEPTHS or name in self.snapshot.former_primaries:
                        await self._poll_depths(name)
                case _:
                    await self._sample(name, part)
        except ConsoleError as error:
            self._note_failure(name, part, error)
            return error
        return None

    def _note_failure(self, name: str, part: Reads, error: ConsoleError) -> None:
        before = self.snapshot.readings[name]
        if part in SAMPLERS:
            since = before.polls.get(part.field, PollStatus()).failing_since
            poll = PollStatus.failed(error, since)
            self._update(name, polls={**before.polls, part.field: poll})
        elif part is Reads.RESOURCES:
            since = before.arm_poll.failing_since
            self._update(name, arm_poll=PollStatus.failed(error, since))
        elif isinstance(error, OnSecondary):  # This is no outage: a secondary holds no messages.
            poll = PollStatus(Health.SECONDARY, str(error))
            self._update(name, poll=poll, entities={}, read_at=None)
        elif part is not Reads.BACKFILL:
            since = before.poll.failing_since or self._down_since.get(name) or now()
            self._update(name, poll=PollStatus.failed(error, since))
            self._saved_at.pop(name, None)  # the next reading is kept at once, to end the outage
            self._keep(name, outage=Outage(since, now()))
        if isinstance(error, Throttled) and part not in _OFF_NAMESPACE:
            self._budgets[name].block_for(error.retry_after)

    async def _poll_depths(self, name: str) -> None:
        with self._paying(name) as reader:
            visible = VisibleEntities(self._settings, name, self._azure.administration(name))
            entities, tier = await read_depths(reader, visible.read)
        at, offset = now(), self._azure.administration(name).clock_offset
        depths = {str(address): depths_of(entity) for address, entity in entities.items()}
        trend = self.snapshot.trend(name).with_sample(at.timestamp(), depths)
        self.snapshot = replace(self.snapshot, trends={**self.snapshot.trends, name: trend})
        values: dict[str, Any] = {
            "entities": entities,
            "read_at": at,
            "tier": tier,
            "is_partial": visible.is_partial,
        }
        reasons = self._valid_reasons(name, entities)
        self._down_since.pop(name, None)
        self._update(
            name, poll=PollStatus(Health.OK), clock_offset=offset, reasons=reasons, **values
        )
        if time.monotonic() - self._saved_at.get(name, -_SAVE_EVERY) >= _SAVE_EVERY:
            self._saved_at[name] = time.monotonic()
            with self._keeping():
                self._history.keep(self._source(name), "depths", Reading(name, **values))
                self._history.add_sample(self._source(name), at.timestamp(), depths)

    def _valid_reasons(self, name: str, entities: Mapping[str, Entity]) -> dict[str, Reasons]:
        """The samples that still describe their queues. The others are sampled again at once."""
        known = self.snapshot.readings[name].reasons
        held = {a: r for a, r in known.items() if a in entities and r.describes(entities[a].dead)}
        held |= {
            a: r.with_newest([], 0) for a, r in held.items() if entities[a].dead < r.newest_depth
        }
        outdated = known.keys() - held.keys()
        for address, reasons in held.items():  # Growth that began after the sample needs another.
            added = self.snapshot.dead_letters_added(entities[address].address)
            if added and reasons.newest_depth <= entities[address].dead - added:
                outdated.add(address)
        self._sampled.get((name, Reads.REASONS), set()).difference_update(outdated)
        return held

    async def _poll_resource(self, name: str) -> None:
        if resource_id := self._settings.namespaces[name].resource_id:
            resource = await self._azure.resources.namespace(resource_id)
            known = self.snapshot.readings[name].primary_history
            primary_history = updated_history(known, name, resource, self._settings.name_of)
            self._update(
                name,
                arm_poll=PollStatus(Health.OK),
                resource=resource,
                primary_history=primary_history,
            )
            self._keep(name, **{"resource": resource, _PRIMARIES_KEY: primary_history})

    async def _age_the_rest(self, name: str, since: float, turns: asyncio.Semaphore) -> None:
        """A few at a time, since each entity takes a connection."""
        left = oldest_left_out(self.snapshot, name, since)
        for start in range(0, len(left), _PEEKS_AT_ONCE):
            await self._budgets[name].wait()
            async with turns:
                try:
                    await self._sample(name, Reads.OLDEST, left[start : start + _PEEKS_AT_ONCE])
                except ConsoleError as error:
                    self._note_failure(name, Reads.OLDEST, error)
                    return
                await self._azure.messaging(name).close()  # It connects again when asked.

    async def _sample(self, name: str, part: Reads, only: Sequence[Address] = ()) -> None:
        sampler, before = SAMPLERS[part], self.snapshot.readings[name]
        if not (before.poll.ok or part in _OFF_NAMESPACE):
            return
        targets = only or sampler.targets(self.snapshot, before)
        self._sampled[name, part] = set(targets)
        if not (targets or getattr(before, part.field) or part.field in before.polls):
            return
        if part in _OFF_NAMESPACE:
            value = await sampler.read(NamespaceReader(self._azure, self.snapshot, before), targets)
        else:
            with self._paying(name) as reader:
                value = await sampler.read(reader, targets)
        before = self.snapshot.readings[name]
        if value != getattr(before, part.field) or not before.is_fresh(part.field):
            polls = {**before.polls, part.field: PollStatus(Health.OK)}
            self._update(name, polls=polls, **{part.field: value})
            self._keep(name, **{part.field: value})

    async def _backfill(self, name: str) -> None:
        """Runs once for each namespace, since metric queries are billed."""
        reading = self.snapshot.readings[name]
        if name in self._backfilled or not needs_backfill(self.snapshot, reading):
            return
        self._backfilled.add(name)
        past = await read_past(self._azure, self.snapshot, reading)
        trend = self.snapshot.trend(name)
        for at, depths in past.items():
            trend = trend.with_sample(at, depths)
            with self._keeping():
                self._history.add_sample(self._source(name), at, depths)
        self._publish(trends={**self.snapshot.trends, name: trend})

    def _read_runs(self) -> None:
        with suppress(StoreUnusable):
            entries = self._journal.entries(only_open=True, parts=False)
            runs = tuple(entry for entry in entries if entry.status != "running")
            if runs != self.snapshot.open_runs:
                self._publish(open_runs=runs)
        if (record := self._record_keeper.read(self.snapshot)) != self.snapshot.record:
            names = (record.namespaces | self.snapshot.record.namespaces) & set(self._names(None))
            self.recall(names)
            self._publish(record=record)
            for name in names:  # Another process may have changed them just now.
                self._wake(name, Reads.DEPTHS | Reads.RESOURCES | Reads.RULES)

    @contextmanager
    def _paying(self, name: str) -> Iterator[NamespaceReader]:
        """Charges the requests made inside it to the namespace's budget, even if they failed."""
        administration = self._azure.administration(name)
        paid = self._requests_paid
        paid.setdefault(name, administration.requests)
        reader = NamespaceReader(self._azure, self.snapshot, self.snapshot.readings[name])
        try:
            yield reader
        finally:
            requests, paid[name] = administration.requests - paid[name], administration.requests
            if schedule.is_metered(administration.known_tier):
                spent = requests * CREDITS_PER_REQUEST + reader.peeked
                self._budgets[name].spend(spent)

    @contextmanager
    def _keeping(self) -> Iterator[None]:
        """A history that cannot be written stops no poll, but the snapshot reports it."""
        try:
            yield
        except StoreUnusable as error:
            self.snapshot = replace(self.snapshot, history_failure=str(error))
        else:
            if self.snapshot.history_failure:
                self.snapshot = replace(self.snapshot, history_failure=None)

    def _keep(self, name: str, **values: object) -> None:
        with self._keeping():
            for key, value in values.items():
                self._history.keep(self._source(name), key, value)

    def _update(self, name: str, **changes: Any) -> None:
        reading = msgspec.structs.replace(self.snapshot.readings[name], **changes)
        self._publish(readings={**self.snapshot.readings, name: reading})

    def _publish(self, **changes: Any) -> None:
        self.snapshot = replace(self.snapshot, **changes)
        self.on_change(self.snapshot)

    def _names(self, names: Iterable[str] | None) -> list[str]:
        return list(self._settings.namespaces if names is None else names)

    def _source(self, name: str) -> str:
        config = self._settings.namespaces[name]
        host = config.host or config.connection_string_env or host_in(config.secret() or "")
        return f"{name}@{host}"


def _polled(reads: Reads) -> Reads:
    """The parts that are read for each namespace."""
    fleet_wide = Reads.RUNS | Reads.FINDINGS | Reads.CHECKS
    return reads & ~fleet_wide & ~(Reads.STRANDED if Reads.DEPTHS in reads else NOTHING)
