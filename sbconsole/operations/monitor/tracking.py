"""Follows each finding from poll to poll, and from one process to the next."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from sbconsole.model.address import Address
from sbconsole.model.errors import StoreUnusable
from sbconsole.model.fleet.episodes import Acknowledgement, Episode, FindingKey
from sbconsole.model.fleet.findings import Finding
from sbconsole.model.times import now
from sbconsole.operations.monitor.alerts import find_alerts
from sbconsole.operations.monitor.evidence import (
    PLAIN_RULES,
    answered_at,
    gone_at,
    is_outranked,
    readings_behind,
    seen_at,
)
from sbconsole.operations.monitor.lag import links
from sbconsole.operations.monitor.snapshot import FleetSnapshot
from sbconsole.store.findings import FindingLog
from sbconsole.store.notes import Notebook

_EVERY_CONFIG = ""  # the source of a run's finding, since configs share the journal


class Attention(NamedTuple):
    """A snapshot's findings, gravest first, each dated from the start of its episode."""

    open: list[Finding]
    acknowledged: list[Finding]


def attention(snapshot: FleetSnapshot) -> Attention:
    found = Attention([], [])
    for finding in find_alerts(snapshot):
        episode = snapshot.episodes.get(FindingKey.of(finding))
        dated = msgspec.structs.replace(finding, since=episode.began_at) if episode else finding
        (found.acknowledged if acknowledgement_of(snapshot, finding) else found.open).append(dated)
    return found


def acknowledgement_of(snapshot: FleetSnapshot, finding: Finding) -> Acknowledgement | None:
    """The acknowledgement that is in force for the finding, unless it has got worse since."""
    given = snapshot.acknowledgements.get(FindingKey.of(finding))
    if given is None or not given.is_in_force(now()):
        return None
    return None if given.worsening(finding, count_behind(snapshot, finding)) else given


def count_behind(snapshot: FleetSnapshot, finding: Finding) -> int | None:
    """The messages that a finding is about, if it is about a count."""
    entity = snapshot.entity(Address(finding.address))
    counts = {"dead-letters": entity.dead, "backlog": entity.active} if entity else {}
    return counts.get(finding.rule)


class FindingTracker:
    """Keeps the stored episodes and acknowledgements of one config in step with its snapshots."""

    def __init__(self, log: FindingLog, notebook: Notebook, sources: Mapping[str, str]) -> None:
        """`sources` has the name under which each namespace is stored."""
        self.log, self.notebook = log, notebook
        self._source_by_name = sources
        self.sources = {*sources.values(), _EVERY_CONFIG}
        self.seen: set[FindingKey] = set()
        """The findings that this process saw for itself at its last look."""

    def source_of(self, snapshot: FleetSnapshot, finding: Finding) -> str:
        behind = [] if finding.rule == "unfinished-run" else readings_behind(snapshot, finding)
        return self._source_by_name[behind[0].name] if behind else _EVERY_CONFIG

    def recalled(self, snapshot: FleetSnapshot) -> FleetSnapshot:
        """The snapshot with what is stored. It changes nothing there."""
        return self._with_records(snapshot, self.log.recent(self.sources), None)

    def tracked(self, snapshot: FleetSnapshot, *, is_only_look: bool) -> FleetSnapshot:
        """Stores what has begun, worsened or ended, and gives the snapshot with the outcome."""
        present: dict[FindingKey, Finding] = {}
        for finding in find_alerts(snapshot):
            present.setdefault(FindingKey.of(finding), finding)
        self.seen = {key for key, finding in present.items() if seen_at(snapshot, finding)}
        changes = partial(self._changes, snapshot, present, is_only_look)
        episodes = self.log.revise(self.sources, lambda stored: list(changes(stored)))
        return self._with_records(snapshot, episodes, present)

    def _changes(
        self,
        snapshot: FleetSnapshot,
        present: Mapping[FindingKey, Finding],
        is_only_look: bool,
        stored: Iterable[Episode],
    ) -> Iterator[Episode]:
        latest = {episode.key: episode for episode in stored}
        for key, finding in present.items():
            episode = latest.get(key)
            if (at := seen_at(snapshot, finding)) is None:
                continue
            if episode and (answered := answered_at(snapshot, finding)):
                episode = episode.gone(answered, is_certain=is_only_look)
            if episode and episode.includes(finding, at):
                if (revised := episode.seen(finding, at)) != latest[key]:
                    yield revised
                continue
            if episode and not latest[key].is_over:
                yield (episode := episode.closed())
            source = self.source_of(snapshot, finding)
            yield Episode.begin(secrets.token_hex(8), source, finding, at, episode)
        missing = [
            episode
            for key, episode in latest.items()
            if not (episode.is_over or key in present or is_outranked(key, present))
        ]
        found = links(snapshot) if missing else []
        for episode in missing:
            is_certain = is_only_look and episode.finding.rule in PLAIN_RULES
            at = gone_at(snapshot, episode.finding, found)
            if at and (revised := episode.gone(at, is_certain=is_certain)) != episode:
                yield revised

    def _with_records(
        self,
        snapshot: FleetSnapshot,
        episodes: list[Episode],
        present: Mapping[FindingKey, Finding] | None,
    ) -> FleetSnapshot:
        given: list[Acknowledgement] = []
        failure = self.log.failure
        try:
            given = self.notebook.acknowledgements(self.sources, now())
            if present is not None:
                lapsed = list(self._lapsed(snapshot, given, episodes, present))
                lifted = {each.id for each in lapsed}
                given = [each for each in given if each.id not in lifted]
                self.notebook.save(lapsed)
        except StoreUnusable as error:
            failure = failure or str(error)
        current = {episode.key: episode for episode in episodes if not episode.is_over}
        by_key = {FindingKey.of(each): each for each in given}
        before = snapshot.episodes, snapshot.acknowledgements, snapshot.findings_failure
        if (current, by_key, failure) == before:
            return snapshot
        return replace(
            snapshot, episodes=current, acknowledgements=by_key, findings_failure=failure
        )

    def _lapsed(
        self,
        snapshot: FleetSnapshot,
        given: Iterable[Acknowledgement],
        episodes: Iterable[Episode],
        present: Mapping[FindingKey, Finding],
    ) -> Iterator[Acknowledgement]:
        ends = {episode.id: episode.ended_at for episode in episodes if episode.is_over}
        for each in given:
            key = FindingKey.of(each)
            finding = present[key] if key in self.seen else None
            if ended_at := ends.get(each.episode):
                yield each.lifted(max(ended_at, each.at), "the finding ended")
            elif finding and (worse := each.worsening(finding, count_behind(snapshot, finding))):
                yield each.lifted(now(), worse)
