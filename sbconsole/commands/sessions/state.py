"""`session show`, `clear` and `restore`: each says that it needs a lock before it takes one."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import humanize

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.peek import for_display
from sbconsole.commands.messages.views import body_block
from sbconsole.commands.sessions.listing import session_record, shown_id
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import BadInput, Refusal, Refused, StoreUnusable, did_you_mean
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.messages.bodies import preview, read_body
from sbconsole.model.messages.records import describe
from sbconsole.model.report.blocks import Block, Cell, Column, Lines, Report, Table
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import command_line, count_of, some_of
from sbconsole.model.times import show_duration
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.runs import Run
from sbconsole.operations.sessions import states
from sbconsole.operations.sessions.states import SessionClearing, SessionOutcome, SessionResult
from sbconsole.operations.sessions.survey import (
    SessionSummary,
    SessionSurvey,
    locate_sessions,
    survey_for_plan,
    survey_sessions,
    without_recent,
)
from sbconsole.store.journal import RunKind
from sbconsole.store.session_states import SavedStates

_MOST_NAMED = 10
_PREVIEW_WIDTH = 200


async def show(context: Context, *, address: str, session_id: str, wait: float | None) -> Change:
    survey = await survey_for_plan(context, address, [session_id])
    place = survey.address

    async def execute(run: Run) -> Report:
        read = partial(states.read_state, context)
        [result] = await states.under_locks(context, run, place, [session_id], read, wait or 0)
        record = session_record(survey, _summary(survey, session_id))
        record |= _record(context, place, result)
        blocks: list[Block] = []
        if result.outcome is SessionOutcome.READ:
            record |= _state_keys(context, place, result.state)
            blocks.append(_state_block(context, place, result))
        notes = _problems(context, place, survey.entity, [result], run)
        data = {key: value for key, value in record.items() if key != "outcome"}
        return Report(
            data | {"sessions": [record]}, blocks, "sessions", notes, states.exit_of([result])
        )

    title = f"Read the state of {_named(context, place, [session_id])}"
    plan = _plan(context, title, survey, [session_id])
    return Change(plan, execute, kind=RunKind.SESSION_SHOW, unjournalled=("state", "sessions"))


async def clear(
    context: Context,
    *,
    address: str,
    ids: Sequence[str] | None,
    state_only: bool,
    older_than: float | None,
    accept_data_loss: bool,
    wait: float | None,
) -> Change:
    if bool(ids) == state_only:
        raise BadInput("Give either a session's id, or --state-only for all without messages.")
    if older_than is not None and not state_only:
        raise BadInput("--older-than goes with --state-only.")
    warnings = ["A consumer that relies on the state will start that session from nothing."]
    if ids:
        chosen = list(dict.fromkeys(ids))
        survey = await survey_for_plan(context, address, chosen)
    else:
        survey = await survey_sessions(context, *await locate_sessions(context, address))
        if survey.gaps:
            raise Refused(f"It is not known which sessions have only state. {survey.gaps[0]}")
        chosen = [session.session_id for session in survey.oldest_first if not session.messages]
        if older_than is None:
            warnings.append("Some may be waiting for their next message: see --older-than.")
    place = survey.address
    keeps = context.settings.namespaces[place.namespace].journal_bodies

    chosen = await without_recent(context, place, chosen, older_than)

    async def recheck() -> None:
        if changed := len(chosen) - len(await without_recent(context, place, chosen, older_than)):
            sessions = count_of(changed, "session")
            raise Refused(f"The state of {sessions} has been set since the plan was made.")

    async def execute(run: Run) -> Report:
        saved = SavedStates(context.journal, run.id) if keeps else None
        undo = command_line("session", "restore", run.id)
        if chosen and saved:
            run.note(f"Saving the state first, for: {undo}")
        work = partial(states.clear_state, context, saved, only_if_empty=state_only)
        results = await states.under_locks(context, run, place, chosen, work, wait or 0)
        report = _report(context, place, survey.entity, results, run, SessionOutcome.CLEARED)
        if not (saved and any(result.size for result in results)):
            return report
        if not state_only:  # Those may be too many to hold in memory at once.
            with suppress(StoreUnusable):  # The states are saved, so this loses nothing.
                _add_old_states(context, place, run, saved, report.data["sessions"], results)
        where = Lines([f"The journal keeps the old state. To put it back: {undo}"])
        return replace(report, data={**report.data, "undo": undo}, blocks=[*report.blocks, where])

    title = f"Clear the state of {_named(context, place, chosen)}"
    kept = "The old state is kept in the journal." if keeps else "The old state is not kept."
    remarks = [f"{kept} Messages stay as they are."]
    plan = _plan(context, title, survey, chosen, remarks, warnings if chosen else [])
    if chosen and not (keeps or accept_data_loss):
        cause = f"The journal may not keep the state (namespaces.{place.namespace}.journal_bodies)."
        advice = "To clear it with no copy, give --accept-data-loss."
        plan = replace(plan, refusals=[Refusal(cause, "--accept-data-loss", advice=advice)])
    return Change(plan, execute, recheck, RunKind.SESSION_CLEAR, SessionClearing(place))


async def restore(context: Context, *, run: str, wait: float | None) -> Change:
    entry = context.journal.entry(run)
    if entry.kind is not RunKind.SESSION_CLEAR:
        raise BadInput(f"Run {run} did not clear session state. It was: {entry.line}")
    if entry.status == "running":
        raise Refused(f"Run {run} is still running.")
    saved = SavedStates(context.journal, run)
    if not (chosen := saved.session_ids()):
        raise Refused(f"Run {run} saved no state, so there is none to put back.")
    clearing = from_json(context.journal.state(run), SessionClearing)
    survey = await survey_for_plan(context, clearing.address, chosen)
    place = survey.address

    async def execute(own: Run) -> Report:
        work = partial(states.restore_state, context, saved)
        results = await states.under_locks(context, own, place, chosen, work, wait or 0)
        return _report(context, place, survey.entity, results, own, SessionOutcome.RESTORED)

    title = f"Restore the state of {_named(context, place, chosen)}"
    said = f"It is put back as it was before run {run}, unless the session has new state."
    plan = _plan(context, title, survey, chosen, [said], expects_state=False)
    return Change(plan, execute, kind=RunKind.SESSION_RESTORE)


def _summary(survey: SessionSurvey, session_id: str) -> SessionSummary:
    return survey.sessions.get(session_id) or SessionSummary(session_id)


def _named(context: Context, address: Address, ids: Sequence[str]) -> str:
    if len(ids) == 1:
        return f"session {command_line(shown_id(context, address, ids[0]))} in {address}"
    return f"{count_of(len(ids), 'session')} in {address}"


def _plan(
    context: Context,
    title: str,
    survey: SessionSurvey,
    ids: Sequence[str],
    remarks: Sequence[str] = (),
    warnings: Sequence[str] = (),
    *,
    expects_state: bool = True,
) -> Plan:
    address, shown = survey.address, partial(shown_id, context, survey.address)

    def active(session: SessionSummary) -> Cell:
        if survey.saw_every_message:
            return session.active
        return f"{session.active:,}+" if session.active else None

    columns: list[Column[SessionSummary]] = [
        Column("SESSION", lambda session: shown(session.session_id) or '""', flexible=True),
        Column("ACTIVE", active, numeric=True),
        Column("OLDEST", lambda session: session.oldest_at or ""),
        Column("DELIVERY COUNT", lambda s: s.head_deliveries if s.active else "", numeric=True),
    ]
    whose = "the session's" if len(ids) == 1 else "each session's"
    lock = f"This takes {whose} lock for a moment, and no consumer can have it meanwhile."
    more = [f"and {len(ids) - _MOST_NAMED:,} more"] * (len(ids) > _MOST_NAMED)
    rows = [_summary(survey, name) for name in ids[:_MOST_NAMED]]
    table = Table(columns, rows, empty="No session was selected.")
    blocks: list[Block] = [table, Lines([*more, lock, *remarks])] if ids else [table]
    if expects_state and survey.saw_every_message and not survey.gaps:
        unknown = [name for name in ids if name not in survey.sessions][:_MOST_NAMED]
        warnings = [
            *(
                f"Session {command_line(shown(name))} has neither messages nor state."
                + did_you_mean(name, survey.sessions if shown(name) == name else ())
                for name in unknown
            ),
            *warnings,
        ]
    data = {"address": address, "selected": len(ids), "session_ids": list(map(shown, ids))}
    return Plan(title, [address.namespace], blocks, [*warnings, *survey.gaps], data=data)


def _as_message(context: Context, address: Address, state: bytes) -> Message:
    """State is decoded, shown and masked just as a message's body is."""
    return for_display(context, MessageSource(address), Message().edit(body=state))


def _state_keys(context: Context, address: Address, state: bytes | None) -> dict[str, Any]:
    """The keys that peek gives a body, with `state` in place of `body`."""
    if state is None:
        return {"state": None}
    described = describe(_as_message(context, address, state))
    return {
        key.replace("body", "state"): value
        for key, value in described.items()
        if key in ("body", "body_encoding")
    }


def _add_old_states(
    context: Context,
    address: Address,
    run: Run,
    saved: SavedStates,
    records: Sequence[dict[str, Any]],
    results: Sequence[SessionResult],
) -> None:
    """Puts them where `journal show` prints them: whole in the JSON, and short in the timeline."""
    for record, result in zip(records, results, strict=True):
        if result.size:
            record |= _state_keys(context, address, state := saved.state(result.session_id))
            old = preview(_as_message(context, address, state), _PREVIEW_WIDTH)
            run.note(f"The state of {record['session_id']} was: {old}")


def _state_block(context: Context, address: Address, result: SessionResult) -> Lines:
    if result.state is None:
        return Lines([f"There is no state in {_named(context, address, [result.session_id])}."])
    body = read_body(_as_message(context, address, result.state))
    return body_block("STATE", body, f", {humanize.naturalsize(len(result.state))}")


def _record(context: Context, address: Address, result: SessionResult) -> dict[str, Any]:
    return {
        "session_id": shown_id(context, address, result.session_id),
        "outcome": result.outcome,
        "state_bytes": result.size,
    }


def _report(
    context: Context,
    address: Address,
    entity: Entity | None,
    results: Sequence[SessionResult],
    run: Run,
    wanted: SessionOutcome,
) -> Report:
    changed = [result for result in results if result.outcome is wanted]
    unchanged = [r.session_id for r in results if r.outcome is SessionOutcome.UNCHANGED]
    size = sum(result.size or 0 for result in changed)
    lines = []
    if changed or not results:
        which = _named(context, address, [result.session_id for result in changed])
        lines.append(f"{wanted.capitalize()} {humanize.naturalsize(size)} of state: {which}.")
    if unchanged:
        why = "no state" if wanted is SessionOutcome.CLEARED else "that state already"
        lines.append(f"There was {why} in {_named(context, address, unchanged)}.")
    records = [_record(context, address, result) for result in results]
    data = {wanted.value: len(changed), "state_bytes": size, "sessions": records}
    notes = _problems(context, address, entity, results, run)
    return Report(data, [Lines(lines)] if lines else [], "sessions", notes, states.exit_of(results))


def _problems(
    context: Context,
    address: Address,
    entity: Entity | None,
    results: Sequence[SessionResult],
    run: Run,
) -> list[str]:
    def names(outcome: SessionOutcome) -> str:
        ids = [result.session_id for result in results if result.outcome is outcome]
        shown = [command_line(shown_id(context, address, name)) for name in ids]
        return f"session{'s' * (len(ids) > 1)} {some_of(shown, _MOST_NAMED)}"

    counts, notes = Counter(result.outcome for result in results), []
    if counts[SessionOutcome.HELD]:
        seconds = entity and entity.definition.lock_duration
        lapse = (
            f" If it has died, its lock ends within {show_duration(seconds)}." if seconds else ""
        )
        notes.append(
            f"A consumer holds {names(SessionOutcome.HELD)} in {address}, and only the holder can "
            f"reach the state. Stop the consumer, or give --wait to keep trying.{lapse}"
        )
    if counts[SessionOutcome.IN_USE]:
        notes.append(f"Left alone, being in use again: {names(SessionOutcome.IN_USE)}.")
    errors = {result.outcome: result.error for result in results if result.error}
    if error := errors.get(SessionOutcome.FAILED):
        notes.append(f"It failed for {names(SessionOutcome.FAILED)}. {error}")
    if error := errors.get(SessionOutcome.UNKNOWN):
        notes.append(
            f"The state of {names(SessionOutcome.UNKNOWN)} may or may not have changed. {error} "
            "It is safe to give the command again."
        )
    if left := counts[SessionOutcome.NOT_TRIED]:
        why = run.stop_reason or "stopped at the first failure"
        notes.append(f"Not tried: {count_of(left, 'session')} ({why}).")
    return notes
