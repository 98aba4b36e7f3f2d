"""`report`: what a post-mortem and the next shift need to know of a period."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import asdict

from sbconsole.commands.journal.markdown import Code, as_markdown
from sbconsole.commands.journal.runs import run_actions, run_status
from sbconsole.commands.watch.activity import ACTIVITY_COLUMNS, activity_record
from sbconsole.commands.watch.overview import acknowledgement_record
from sbconsole.model.errors import Exit
from sbconsole.model.fleet.episodes import Acknowledgement, Episode
from sbconsole.model.report.blocks import (
    Block,
    Cell,
    Column,
    Facts,
    Lines,
    Report,
    Table,
    Tone,
    Toned,
)
from sbconsole.model.text import count_of, some_of
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.handover.report import ReportedPeriod, read_period
from sbconsole.operations.handover.results import RunResult, added_up, show_totals
from sbconsole.operations.monitor.activity import Activity
from sbconsole.operations.monitor.debts import StillOwed
from sbconsole.operations.monitor.tracking import acknowledgement_of

_LATE_LOGS = "Azure's logs arrive up to 20 minutes late."
_UNSEEN_FOR = 120.0  # seconds, after which an open finding says when it was last seen


@dataclass(frozen=True, kw_only=True)
class HandoverReport(Report):
    """Its blocks are Markdown. It also holds the tables behind that, for the console."""

    tables: Sequence[Block]


class _Entry(NamedTuple):
    at: datetime
    by: str
    text: str


async def report(context: Context, *, since: datetime) -> HandoverReport:
    period = await read_period(context, since)
    gaps = list(dict.fromkeys(gap for causes in period.gaps.values() for gap in causes))
    tables: list[Block] = [
        _summary(period),
        _owed_table(period),
        _finding_table(period),
        _run_table(period),
        _note_table(period),
        _change_table(period),
    ]
    own = count_of(len(period.own_changes), "logged change was", "logged changes were")
    remark = f"Left out: {own} made by the runs above. " if period.own_changes else ""
    ending = [Lines([remark + _LATE_LOGS]), *([Lines(gaps, "Not known")] if gaps else [])]
    markdown = as_markdown("Hand-over report", [*tables, *ending])
    data = {
        "since": period.since,
        "until": period.until,
        "complete": not gaps,
        "owed": period.owed,
        "findings": [_finding_record(period, episode) for episode in period.episodes],
        "runs": list(map(_run_record, period.runs)),
        "totals": added_up(period.runs),
        "notes": period.notes,
        "acknowledgements": list(map(acknowledgement_record, period.acknowledgements)),
        "activity": list(map(activity_record, period.changes)),
        "own_activity": list(map(activity_record, period.own_changes)),
        "gaps": gaps,
        "markdown": "\n".join(markdown),
    }
    code = Exit.PARTIAL if gaps else Exit.DONE
    return HandoverReport(data, [Lines(markdown, wrap=False)], notes=gaps, exit=code, tables=tables)


def _summary(period: ReportedPeriod) -> Facts:
    going_on = [episode for episode in period.episodes if not episode.ended_at]
    quiet = sum(_acknowledgement(period, episode) is not None for episode in going_on)
    findings = (
        f"{len(going_on):,} open ({quiet:,} acknowledged)" if quiet else f"{len(going_on):,} open"
    )
    outcomes = Counter(run.entry.status for run in period.runs)
    runs = ", ".join(f"{count:,} {status}" for status, count in outcomes.items()) or "none"
    messages = show_totals(added_up(period.runs), sum(run.known_repeats for run in period.runs))
    span = show_duration((period.until - period.since).total_seconds())
    owed = count_of(len(period.owed), "thing") if period.owed else "nothing"
    return Facts(
        [
            ("Period", f"{_minute(period.since)} to {_minute(period.until)} ({span}), in UTC"),
            ("Still owed", None if "owed" in period.gaps else owed),
            ("Findings", f"{findings}, {len(period.episodes) - len(going_on):,} ended"),
            ("Runs", None if "runs" in period.gaps else "; ".join(filter(None, [runs, messages]))),
        ]
    )


def _minute(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}"


def _empty(period: ReportedPeriod, part: str, usually: str) -> str:
    return "Nothing in what could be read." if part in period.gaps else usually


def _owed_table(period: ReportedPeriod) -> Table[StillOwed]:
    def what(debt: StillOwed) -> str:
        first = f" First: {debt.first}" if debt.first else ""
        return f"{debt.what[0].upper()}{debt.what[1:]}.{first}" + (
            "" if debt.confirmed else " (Not checked just now.)"
        )

    columns: list[Column[StillOwed]] = [
        Column("SINCE", lambda debt: debt.since, optional=True),
        Column("WHAT", what, flexible=True),
        Column("TO SETTLE IT", lambda debt: Code(debt.command), flexible=True),
        Column("RUN", lambda debt: debt.run, optional=True),
    ]
    return Table(
        columns,
        period.owed,
        "Still owed",
        _empty(period, "owed", "Nothing."),
        key=lambda debt: f"{debt.run} {debt.what}",
        actions=lambda debt: {"open": debt.first or debt.command},
    )


def _acknowledgement(period: ReportedPeriod, episode: Episode) -> Acknowledgement | None:
    return None if episode.ended_at else acknowledgement_of(period.snapshot, episode.finding)


def _finding_table(period: ReportedPeriod) -> Table[Episode]:
    def ended(episode: Episode) -> Cell:
        if episode.ended_at:
            return episode.ended_at
        unseen = (period.until - episode.seen_at).total_seconds()
        words = "acknowledged" if _acknowledgement(period, episode) else "open"
        words += f", last seen {show_duration(unseen)} ago" if unseen >= _UNSEEN_FOR else ""
        return Toned(words, Tone.WARNING)

    def lasted(episode: Episode) -> str:
        seconds = ((episode.ended_at or period.until) - episode.began_at).total_seconds()
        return show_duration(seconds) + ("" if episode.is_dated else "+")

    def what(episode: Episode) -> str:
        first, *graver = episode.observations
        parts = [first.message]
        parts += (f"Became {o.severity} at {o.at:%H:%M:%S}: {o.message}" for o in graver)
        if episode.finding.message != episode.observations[-1].message:
            parts.append(f"{'Last' if episode.ended_at else 'Now'}: {episode.finding.message}")
        return ". ".join(part.rstrip(".") for part in parts)

    columns: list[Column[Episode]] = [
        Column("BEGAN", lambda episode: episode.began_at),
        Column("ENDED", ended, sort=lambda episode: episode.ended_at or period.until),
        Column("LASTED", lasted, numeric=True, optional=True),
        Column("WORST", lambda episode: episode.worst.label, sort=lambda e: e.worst.rank),
        Column("WHERE", lambda episode: episode.finding.address, flexible=True),
        Column("RULE", lambda episode: episode.finding.rule, optional=True),
        Column("WHAT", what, flexible=True),
    ]
    return Table(
        columns,
        period.episodes,
        "Findings",
        _empty(period, "episodes", "None was seen."),
        key=lambda episode: f"{episode.finding.address} {episode.finding.rule} {episode.id}",
    )


def _finding_record(period: ReportedPeriod, episode: Episode) -> dict[str, Any]:
    return asdict(episode.finding) | {
        "since": episode.began_at,
        "began_at": episode.began_at,
        "may_be_older": not episode.is_dated,
        "ended_at": episode.ended_at,
        "last_seen_at": episode.seen_at,
        "worst": episode.worst,
        "acknowledged": _acknowledgement(period, episode) is not None,
        "history": episode.observations,
    }


def _run_table(period: ReportedPeriod) -> Table[RunResult]:
    def result(run: RunResult) -> str:
        said = show_totals(run.totals, run.known_repeats) or run.plan or run.entry.progress
        return ". ".join(filter(None, [said, run.error]))

    columns: list[Column[RunResult]] = [
        Column("STARTED", lambda run: run.entry.started_at),
        Column("COMMAND", lambda run: Code(run.entry.line), flexible=True),
        Column("OUTCOME", lambda run: run_status(run.entry)),
        Column("RESULT", result, flexible=True),
        Column("WHO", lambda run: run.entry.operator, optional=True),
        Column("RUN", lambda run: run.entry.run, optional=True),
    ]
    return Table(
        columns,
        period.runs,
        "Runs",
        _empty(period, "runs", "Nothing was changed from here."),
        key=lambda run: f"{run.entry.run} {run.entry.line}",
        actions=lambda run: run_actions(run.entry),
    )


def _run_record(run: RunResult) -> dict[str, Any]:
    result = {"plan": run.plan, "totals": run.totals, "left": dict(run.left)}
    return asdict(run.entry) | result | {"archive": run.archive, "error": run.error}


def _note_table(period: ReportedPeriod) -> Table[_Entry]:
    def acknowledged(given: Acknowledgement) -> _Entry:
        until = f"until {_minute(given.until)}"
        if given.lifted_at:
            until = f"until {_minute(given.lifted_at)}, when {given.lifted_because}"
        said = f"Acknowledged {given.rule} of {given.address}, {until}."
        return _Entry(given.at, given.by, f"{said} {given.note}".strip())

    notes = [_Entry(note.at, note.by, note.text) for note in period.notes]
    columns: list[Column[_Entry]] = [
        Column("WHEN", lambda entry: entry.at),
        Column("WHO", lambda entry: entry.by),
        Column("WHAT", lambda entry: " ".join(entry.text.split()), flexible=True),
    ]
    entries = sorted([*notes, *map(acknowledged, period.acknowledgements)])
    return Table(columns, entries, "Notes and acknowledgements", _empty(period, "notes", "None."))


def _change_table(period: ReportedPeriod) -> Table[Activity]:
    """A deployment makes many changes at once, and gets one row for each kind."""
    bursts: dict[tuple[object, ...], list[Activity]] = {}
    for change in period.changes:
        event, minute = change.event, _minute(change.event.at)
        alike = change.namespace, event.caller, event.operation, event.status, minute
        bursts.setdefault(alike, []).append(change)

    def folded(burst: list[Activity]) -> Activity:
        subjects = list(dict.fromkeys(change.event.subject for change in burst))
        subject = some_of(subjects)
        return burst[0]._replace(event=burst[0].event._replace(subject=subject))

    rows = list(map(folded, bursts.values()))
    empty = _empty(period, "changes", "None is in Azure's logs.")
    return Table(ACTIVITY_COLUMNS, rows, "Changes made elsewhere", empty)
