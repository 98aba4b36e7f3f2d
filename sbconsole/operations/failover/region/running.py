"""Carries the parts out, each as soon as those that it must follow have moved."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from sbconsole.model.encoding import from_json, to_json
from sbconsole.model.errors import ConsoleError
from sbconsole.model.report.blocks import Report
from sbconsole.model.report.plans import Outcome, PartProgress, Progress
from sbconsole.operations.changes import carry_out
from sbconsole.operations.failover.region import account
from sbconsole.operations.failover.region.parts import SKIPPED, Part, why_skipped
from sbconsole.operations.failover.region.state import PartRecord, RegionState
from sbconsole.operations.failover.region.survey import Survey
from sbconsole.operations.runs import Run
from sbconsole.store.journal import part_id

_MOST_LINES = 10
_LONGEST_NAME = 100  # in a part's id, which also names files


class RegionRun:
    """One process's work on a region's run."""

    def __init__(self, found: Survey, run: Run, state: RegionState, parts: Sequence[Part]) -> None:
        self._found, self._run, self._state, self._parts = found, run, state, parts
        self._news: dict[Part, str] = {}
        """The latest from each part that is under way."""

    async def execute(self) -> Report:
        run, parts = self._run, self._parts
        run.save(self._state)  # a rerun may bring other flags
        self._show("Starting")
        tasks: dict[Part, asyncio.Task[None]] = {}
        for part in parts:
            tasks[part] = asyncio.create_task(self._take(part, [tasks[p] for p in part.after]))
        passing_on = asyncio.create_task(self._pass_stop_on())
        try:
            # Not even a bug in one part may cut the others short.
            crashes = await asyncio.gather(*tasks.values(), return_exceptions=True)
        finally:
            passing_on.cancel()
        for crash in filter(None, crashes):
            raise crash
        run.stays_open = any(part.is_open or part.outcome == SKIPPED for part in parts)
        found, request = self._found, self._state.request
        accounts = await asyncio.to_thread(
            lambda: {part: account.account_of(found.context, part) for part in parts}
        )
        report = await asyncio.to_thread(account.report, found, request, run.id, accounts)
        with run.journalling():
            for line in account.as_notes(accounts):
                found.context.journal.note(run.id, line)
        return report

    async def _take(self, part: Part, first: Sequence[asyncio.Task[None]]) -> None:
        if not (part.will_run and part.change):
            return
        if first:
            await asyncio.wait(first)
        if unmoved := next((other for other in part.after if not other.has_moved), None):
            part.leave_out(SKIPPED, why_skipped(unmoved))
        elif reason := self._run.stop_reason:
            part.leave_out(SKIPPED, f"The run ended early: {reason.rstrip('.')}.")
        else:
            self._news[part] = "Checking that its plan still holds"
            await self._carry_out(part)
            del self._news[part]
        self._show(f"{part.name}: {part.outcome}")

    async def _carry_out(self, part: Part) -> None:
        assert part.change
        run, relay = self._run, part.relay
        relay.on_progress, relay.on_started = partial(self._hear, part), self._stop_if_stopped
        record = PartRecord(part.scheme, part.run or self._new_id(part), part.forecast)
        self._state.parts.append(record)
        run.save(self._state)
        context = replace(self._found.context, operator=relay)
        change = replace(part.change, part=record.run)
        try:
            report = await carry_out(context, change, part.request.line(), yes=True)
        except ConsoleError as error:  # The recheck could not read what it needs.
            part.leave_out(Outcome.FAILED, str(error))
            return
        part.outcome = report.data["outcome"]
        if own := relay.run:
            part.run, part.is_open = own.id, own.stays_open
            part.result = from_json(to_json(report.data), dict)
            part.reason = part.result.get("error")
            run.journal_failure = run.journal_failure or own.journal_failure
        else:
            part.reason = " ".join(refusal["reason"] for refusal in report.data["refusals"])

    def _new_id(self, part: Part) -> str:
        name, used = part.name[:_LONGEST_NAME], {record.run for record in self._state.parts}
        ids = (part_id(self._run.id, name + f"-{n}" * (n > 1)) for n in count(1))
        return next(each for each in ids if each not in used)

    async def _pass_stop_on(self) -> None:
        while not self._run.stop_reason:
            await self._run.sleep(3600)
        for own in filter(None, (part.relay.run for part in self._parts)):
            self._stop_if_stopped(own)

    def _stop_if_stopped(self, own: Run) -> None:
        if reason := self._run.stop_reason:
            own.stop(reason)

    def _hear(self, part: Part, progress: Progress) -> None:
        text = self._news[part] = progress.text.removeprefix(f"{part.name}: ")
        self._show(f"{part.name}: {text}", is_counter=progress.done is not None)

    def _show(self, text: str, *, is_counter: bool = False) -> None:
        self._run.steps = _in_few_lines(list(map(self._progress_of, self._parts)))
        self._run.progress(text, 0 if is_counter else None)

    def _progress_of(self, part: Part) -> PartProgress:
        if part in self._news:
            return PartProgress(part.name, self._news[part], is_under_way=True)
        if part.will_run:
            first = ", ".join(other.name for other in part.after if other.will_run)
            return PartProgress(part.name, f"Waits for {first}" if first else "")
        summary = part.reason or (
            "Done" if part.outcome == Outcome.DONE else "Moved, and something is owed"
        )
        return PartProgress(part.name, summary, done=part.has_moved, has_failed=not part.has_moved)


def _in_few_lines(parts: Sequence[PartProgress]) -> tuple[PartProgress, ...]:
    """Of many parts, those that failed or are under way are named, and the others counted."""
    if len(parts) <= _MOST_LINES:
        return tuple(parts)
    to_do = [part for part in parts if not part.done]
    to_do.sort(key=lambda part: (not part.has_failed, not part.is_under_way))
    named, others = to_do[: _MOST_LINES - 2], to_do[_MOST_LINES - 2 :]
    more = [PartProgress(f"{len(others):,} more", "")] if others else []
    moved = len(parts) - len(to_do)
    return (PartProgress(f"{moved:,} of {len(parts):,}", "Moved", done=bool(moved)), *named, *more)
