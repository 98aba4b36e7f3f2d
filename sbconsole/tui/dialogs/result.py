"""How a change ended, verdict first."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sbconsole.model.report.blocks import Block, Lines, Report, Tone
from sbconsole.model.report.plans import Outcome, StepProgress
from sbconsole.tui.dialogs.plan import as_typed, toned_lines
from sbconsole.tui.dialogs.reading import ReadingDialog
from sbconsole.tui.widgets.checklist import checklist

if TYPE_CHECKING:
    from sbconsole.tui.app import ConsoleApp

_ENDINGS = {
    Outcome.DONE: ("Done", Tone.GOOD),
    Outcome.PLANNED: ("Dry run: nothing has changed", Tone.HEADING),
    Outcome.REFUSED: ("Refused: nothing has changed", Tone.CRITICAL),
    Outcome.PARTIAL: ("Partly done", Tone.WARNING),
    Outcome.FAILED: ("Failed", Tone.CRITICAL),
    Outcome.UNKNOWN: ("The outcome is unknown", Tone.CRITICAL),
}


def result_dialog(app: ConsoleApp, line: str, report: Report) -> ReadingDialog:
    outcome, run = Outcome(report.data["outcome"]), report.data.get("run")
    title, tone = _ENDINGS[outcome]
    timeline = [block for block in report.blocks if block.title == "Timeline"]
    blocks: list[Block] = [
        Lines([as_typed(line)]),
        toned_lines(report.notes, Tone.PLAIN if outcome is Outcome.DONE else tone),
        *(block for block in report.blocks if block not in timeline),
    ]
    if timeline:
        steps = [StepProgress(**step) for step in report.data.get("steps", ())]
        blocks += [checklist(steps, is_running=False), *timeline]
    flags = [refusal["flag"] for refusal in report.data.get("refusals", ()) if refusal["flag"]]
    label = f"edit the line to add {', '.join(dict.fromkeys(flags))}" if flags else "edit line"
    offers = {"edit": (label, lambda: app.open_bar(f"{line} ", wanted_flags=flags))}
    if resume := report.data.get("resume"):
        offers = {"resume": ("resume", lambda: app.run_line(resume)), **offers}
    return ReadingDialog(f"{title} (run {run})" if run else title, blocks, line, tone, offers)
