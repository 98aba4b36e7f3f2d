"""Takes a procedure's steps in order, saves each as done, and reports how far it came.

The invariants of a run are in this package's `__init__.py`.
"""

from collections.abc import Sequence

from msgspec import structs

from sbconsole.model.errors import ConsoleError, Exit, Refused
from sbconsole.model.report.blocks import Block, Facts, Lines, Report, Tone, Toned
from sbconsole.model.report.plans import StepProgress
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import show_moment
from sbconsole.operations.failover import fences, kept_files, repeats
from sbconsole.operations.failover.procedure import FailoverStep, Procedure
from sbconsole.operations.failover.state import FailoverState, Owed, OwedKind
from sbconsole.operations.failover.step_context import StepContext, Stopped

_HEADINGS = {
    Exit.DONE: Toned("Done, and verified", Tone.GOOD),
    Exit.PARTIAL: Toned("Not finished", Tone.WARNING),
    Exit.REFUSED: Toned("Refused", Tone.CRITICAL),
    Exit.FAILED: Toned("FAILED", Tone.CRITICAL),
    Exit.UNKNOWN: Toned("OUTCOME UNKNOWN", Tone.CRITICAL),
}


async def execute(current: StepContext, procedure: Procedure) -> Report:
    current.save()  # a rerun may bring other flags
    try:
        await _take_steps(current, procedure)
    except ConsoleError as error:
        if isinstance(error, Refused) and not (current.state.done or current.state.fences):
            return _report(current, procedure, Exit.REFUSED, [str(error)])
        current.run.stays_open = True
        code = error.exit if error.exit in (Exit.PARTIAL, Exit.UNKNOWN) else Exit.FAILED
        return _report(current, procedure, code, [str(error)])
    return _report(current, procedure, Exit.PARTIAL if current.state.incomplete else Exit.DONE, [])


async def _take_steps(current: StepContext, procedure: Procedure) -> None:
    async def check_invariant() -> None:
        if procedure.invariant:
            await procedure.invariant(current)

    steps = procedure.steps
    if procedure.begin:
        await procedure.begin(current)
    await check_invariant()
    for number, step in enumerate(steps, 1):
        current.run.steps = _progress(steps, current.state.done)
        if step.name not in current.state.done:
            current.check_stop()
            current.note(f"Step {number} of {len(steps)}, {step.name}: {step.summary}")
            to_do = [later for later in steps if later.name not in current.state.done]
            current.needs = [need for later in to_do for need in later.needs]
            try:
                await step.take(current)
            except ConsoleError:
                await check_invariant()
                raise
            current.state.done.append(step.name)
            current.save()
            await check_invariant()
        if step.name == current.request.stop_after and number < len(steps):
            raise Stopped(f"Paused after {step.name}, as asked.")


def _progress(steps: Sequence[FailoverStep], done: Sequence[str]) -> tuple[StepProgress, ...]:
    return tuple(StepProgress(s.name, s.summary, s.irreversible, s.name in done) for s in steps)


def step_records(steps: Sequence[FailoverStep], done: Sequence[str]) -> list[dict[str, object]]:
    return [step._asdict() for step in _progress(steps, done)]


def _owed(current: StepContext) -> list[Owed]:
    state = current.state
    owed = [*fences.owed(state), *state.owed.values()]
    if current.run.stays_open:
        line = command_line("journal", "resume", current.run.id)
        said = f"The run is unfinished. To go on: {line}"
        owed.insert(0, Owed(OwedKind.RESUME, state.request.name, said, line))
    return owed


def _heading(code: Exit, has_ended: bool, owed: Sequence[Owed], state: FailoverState) -> Toned:
    """Every failover ends a pairing, so protection alone does not count against "verified"."""
    if has_ended and any(each.kind is not OwedKind.PROTECT for each in owed):
        count = count_of(len(owed), "thing is", "things are")
        return Toned(f"Done, but {count} still owed", Tone.WARNING)
    if has_ended and state.results.get("possible_loss"):
        return Toned("Done, but messages may have been lost", Tone.WARNING)
    if has_ended and code is Exit.PARTIAL:
        return Toned("Done, except for what follows", Tone.WARNING)
    return _HEADINGS[code]


def _report(current: StepContext, procedure: Procedure, code: Exit, errors: list[str]) -> Report:
    state, missing = current.state, kept_files.missing(current.state)
    lost = [missing[file] for file in kept_files.undelivered(state) if file in missing]
    code = Exit.PARTIAL if lost and code is Exit.DONE else code

    def as_it_is_now(text: str) -> str:
        return " ".join([*(said for file, said in missing.items() if file in text), text])

    owed = [structs.replace(each, what=as_it_is_now(each.what)) for each in _owed(current)]
    heading, tone = verdict = _heading(code, not errors, owed, state)
    remarks = [*fences.still_up(state), *map(as_it_is_now, state.remarks.values())]
    remarks += repeats.remarks(repeats.count_in(state.results)) if state.done else ()
    with current.run.journalling():
        for remark in remarks:
            current.context.journal.note(current.run.id, remark)
    summary: list[Toned | str] = [Toned(f"{heading}: {procedure.title}", tone)]
    if to_do := [step.name for step in procedure.steps if step.name not in state.done]:
        summary.append(f"Steps left: {', '.join(to_do)}")
    debts = [each.what for each in owed if each.kind is not OwedKind.RESUME]
    summary += [remark for remark in remarks if remark not in debts]
    if debts:
        summary += [Toned("Still owed:", Tone.WARNING), *(f"- {debt}" for debt in debts)]
    blocks: list[Block] = [
        Facts([(show_moment(at), text) for at, text in current.timeline], "Timeline"),
        Lines(summary),
        Lines([Toned(f"For the postmortem: journal show {current.run.id} --markdown", Tone.MUTED)]),
    ]
    notes = [*errors, *lost]
    if headline := fences.headline(state):
        blocks.insert(0, Lines([Toned(headline, Tone.CRITICAL)]))
        notes = [headline, *notes]
    data = {
        "steps": step_records(procedure.steps, state.done),
        "fences": [{"address": a, "status_before": f.status} for a, f in state.fences.items()],
        "timeline": [{"at": at, "text": text} for at, text in current.timeline],
        "remarks": remarks,
        "verified": verdict == _HEADINGS[Exit.DONE],
        "owed": owed,
        "missing_files": list(missing),
        "possible_loss": [],
        "error": errors[0] if errors else None,
        **state.results,
    }
    return Report(data, blocks, notes=notes, exit=code)
