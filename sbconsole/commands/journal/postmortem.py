"""A run's result and timeline as Markdown, to paste into a postmortem."""

from collections.abc import Iterator, Sequence

from sbconsole.commands.journal.markdown import Code, as_markdown
from sbconsole.model.report.blocks import Cell, Column, Facts, Table
from sbconsole.model.times import show_duration
from sbconsole.operations.handover.results import RunResult, show_totals
from sbconsole.store.journal import RunEvent

_MOST_REASONS = 10


def run_as_markdown(result: RunResult, events: Sequence[RunEvent]) -> list[str]:
    entry = result.entry

    def since_start(event: RunEvent) -> str:
        return show_duration((event.at - entry.started_at).total_seconds())

    facts: list[tuple[str, Cell]] = [
        ("Command", Code(entry.line)),
        ("Who", entry.operator),
        ("Started", entry.started_at),
        *([("Ended", entry.ended_at)] if entry.ended_at else []),
        ("Outcome", f"{entry.status}{'' if entry.closed else ', unfinished'}"),
        *result_facts(result),
    ]
    columns: list[Column[RunEvent]] = [
        Column("Time (UTC)", lambda event: event.at),
        Column("After", since_start),
        Column("What", lambda event: event.text),
    ]
    return as_markdown(f"Run {entry.run}", [Facts(facts), Table(columns, events)])


def result_facts(result: RunResult) -> Iterator[tuple[str, Cell]]:
    if result.totals:
        yield "Result", show_totals(result.totals, result.known_repeats)
    reasons = sorted(result.left.items(), key=lambda item: -item[1])
    yield from (("Left", f"{count:,}: {reason}") for reason, count in reasons[:_MOST_REASONS])
    if rest := sum(count for _, count in reasons[_MOST_REASONS:]):
        yield "Left", f"{rest:,} for other reasons"
    if result.archive:
        yield "Archive", Code(result.archive)
    if result.error:
        yield "Error", result.error
