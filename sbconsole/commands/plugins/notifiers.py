"""Telling plugins' notifiers of runs that have finished, and of findings as they come and go."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from sbconsole.commands.plugins.api import FindingChanged, Notice
from sbconsole.commands.plugins.calls import Loaded, blaming
from sbconsole.commands.plugins.loading import installed
from sbconsole.config.settings import Settings
from sbconsole.model.errors import ConsoleError
from sbconsole.model.fleet.episodes import Episode
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.operations.context import Context
from sbconsole.operations.monitor.tracking import acknowledgement_of
from sbconsole.operations.retries import doubled
from sbconsole.store.findings import Told

_TIMEOUT = 10.0
_LOOK_EVERY = 1.0
_MOST_AT_ONCE = 10
_LONGEST_BACKOFF = 60.0


class _Notifier(NamedTuple):
    loaded: Loaded
    call: Callable[[Any, Any], Awaitable[None]]

    async def tell(self, settings: Settings, notice: Notice | FindingChanged) -> str | None:
        """Returns its failure."""
        try:
            with blaming(self.loaded.name):
                async with asyncio.timeout(_TIMEOUT):
                    await self.call(notice, self.loaded.settings(settings))
        except ConsoleError as error:
            return f"Not notified: {error}"
        return None

    def name(self, settings: Settings) -> str:
        """With other settings it may post elsewhere, so it then counts as another notifier."""
        with blaming(self.loaded.name):
            table = msgspec.json.encode(
                self.loaded.settings(settings), enc_hook=str, order="deterministic"
            )
        place = list(self.loaded.plugin.notifiers).index(self.call)
        return f"{self.loaded.name}-{place}-{hashlib.sha256(table).hexdigest()[:12]}"


def _notifiers(settings: Settings) -> list[_Notifier]:
    found = (_Notifier(*pair) for pair in installed().each("notifiers"))
    return [notifier for notifier in found if notifier.loaded.name in settings.plugins]


async def notify(settings: Settings, notice: Notice) -> list[str]:
    """Returns the notifiers' failures, which never change the outcome of a run."""
    problems = [await notifier.tell(settings, notice) for notifier in _notifiers(settings)]
    return list(filter(None, problems))


async def notify_of_findings(context: Context, complain: Callable[[str], None]) -> None:
    """Tells of findings until cancelled. The caller does the polling."""
    if not context.settings.plugins:
        return
    async with asyncio.TaskGroup() as group:  # One that hangs must not delay another.
        for notifier in _notifiers(context.settings):
            group.create_task(_FindingNotices(context, notifier, complain).keep_telling())
        await asyncio.Future()


class _FindingNotices:
    """What one notifier has yet to be told. A notice counts as told once the notifier returns."""

    def __init__(
        self, context: Context, notifier: _Notifier, complain: Callable[[str], None]
    ) -> None:
        self._context, self._notifier, self._complain = context, notifier, complain
        self._tracker = context.monitor.findings
        self._failed_at: dict[str, float] = {}

    async def keep_telling(self) -> None:
        try:
            name = self._notifier.name(self._context.settings)
        except ConsoleError as error:
            self._complain(f"Not notified: {error}")
            return
        failures, settled = 0, None
        while True:
            snapshot, problem = self._context.monitor.snapshot, None
            state = snapshot.episodes, snapshot.acknowledgements, self._tracker.seen
            if state != settled:
                with self._tracker.log.turn_to_notify(name) as is_ours:
                    has_more, problem = await self._tell_some(name) if is_ours else (True, None)
                settled = None if has_more else state
            failures = failures + 1 if problem else 0
            if problem:
                self._complain(f"{problem} It will be tried again.")
            await asyncio.sleep(doubled(_LOOK_EVERY, failures, _LONGEST_BACKOFF))

    async def _tell_some(self, name: str) -> tuple[bool, str | None]:
        """Returns whether any notice is left, and the failure that ended this round."""
        log = self._tracker.log
        told = log.told(name)
        due = list(self._due(log.recent(self._tracker.sources), told))
        # From now on each is owed, even if its finding ends before a try succeeds.
        log.save_told(name, {episode.id: Told() for episode, _ in due if episode.id not in told})
        # One notice that always fails must not hold up the rest.
        due.sort(
            key=lambda pair: (self._failed_at.get(pair[0].id, 0), pair[1].finding.severity.rank)
        )
        for episode, change in due[:_MOST_AT_ONCE]:
            notice = change if self._notifier.loaded.plugin.follows_findings else change.finding
            if problem := await self._notifier.tell(self._context.settings, notice):
                self._failed_at[episode.id] = time.monotonic()
                return True, problem
            self._failed_at.pop(episode.id, None)
            accepted = Told(change.finding.severity, change.change == "ended")
            log.save_told(name, {episode.id: accepted})
        return bool(due), None

    def _due(
        self, episodes: list[Episode], told: dict[str, Told]
    ) -> Iterator[tuple[Episode, FindingChanged]]:
        """At most one for each finding, so that an end is never told after the next beginning."""
        waiting = set()
        for episode in episodes:
            if episode.key not in waiting and (change := self._next(episode, told.get(episode.id))):
                waiting.add(episode.key)
                yield episode, change

    def _next(self, episode: Episode, told: Told | None) -> FindingChanged | None:
        def finding(severity: Severity, message: str) -> Finding:
            return msgspec.structs.replace(
                episode.finding, severity=severity, message=message, since=episode.began_at
            )

        last, severity = episode.finding, told.severity if told else None
        if episode.is_over:
            if not told or told.has_ended or not self._notifier.loaded.plugin.follows_findings:
                return None
            if severity is None:
                worst = episode.observations[-1]
                return FindingChanged("began", finding(worst.severity, worst.message))
            return FindingChanged("ended", finding(severity, last.message), episode.ended_at)
        is_present = episode.ended_at is None and episode.key in self._tracker.seen
        if not is_present or acknowledgement_of(self._context.monitor.snapshot, last):
            return None
        if severity is None:
            return FindingChanged("began", finding(last.severity, last.message))
        if last.severity.rank < severity.rank:
            return FindingChanged("worsened", finding(last.severity, last.message))
        return None
