"""`session list`: each session's depth, oldest message and head, without a lock."""

from dataclasses import replace
from typing import Any

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.peek import for_display
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import Exit
from sbconsole.model.messages.bodies import preview
from sbconsole.model.report.blocks import Cell, Column, Report, Table, Tone, Toned
from sbconsole.model.sql.quoting import literal
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.sessions.survey import (
    SessionSummary,
    SessionSurvey,
    locate_sessions,
    survey_sessions,
)

_MOST_SHOWN_MEANWHILE = 1_000
_PREVIEW_WIDTH = 120


async def list_sessions(context: Context, *, address: str) -> Report:
    def so_far(survey: SessionSurvey) -> None:
        if len(survey.sessions) <= _MOST_SHOWN_MEANWHILE:
            report = _report(context, survey)
            context.operator.interim(replace(report, notes=[f"Read {survey.scanned:,} so far"]))

    located = await locate_sessions(context, address)
    return _report(context, await survey_sessions(context, *located, so_far=so_far))


def shown_id(context: Context, address: Address, session_id: str) -> str:
    """The id, unless the config masks session ids."""
    carrier = Message().edit(fields={"group_id": session_id})
    return for_display(context, MessageSource(address), carrier).session_id or ""


def session_line(verb: str, address: Address, session_id: str) -> str:
    end_of_options = ["--"] * session_id.startswith("-")
    return command_line("session", verb, address, *end_of_options, session_id)


def session_record(survey: SessionSurvey, session: SessionSummary) -> dict[str, Any]:
    """Where the scan was not complete, a count of 0 is unknown."""
    counts = {key: getattr(session, key) for key in ("active", "deferred", "scheduled")}
    return {
        "session_id": session.session_id,
        **{
            key: count or (0 if survey.saw_every_message else None) for key, count in counts.items()
        },
        "oldest_at": session.oldest_at,
        "head_sequence_number": session.head_number,
        "head_delivery_count": session.head_deliveries,
        "state_only": False if session.messages else survey.saw_every_message or None,
    }


def _report(context: Context, survey: SessionSurvey) -> Report:
    address, source = survey.address, MessageSource(survey.address)
    is_masked = shown_id(context, address, "an id") != "an id"
    # Copies, because the console draws them on its own thread while the scan goes on.
    sessions = [
        replace(
            session,
            session_id=shown_id(context, address, "") if is_masked else session.session_id,
            head=session.head and for_display(context, source, session.head),
        )
        for session in survey.oldest_first
    ]
    is_whole, now = survey.saw_every_message, context.service_time(address.namespace)

    def waited(session: SessionSummary) -> float:
        return max(0, (now - session.oldest_at).total_seconds()) if session.oldest_at else -1

    def deliveries(session: SessionSummary) -> Cell:
        count = session.head_deliveries
        return "" if count is None else Toned(count, Tone.WARNING if count else Tone.PLAIN)

    def head(session: SessionSummary) -> Cell:
        if session.head:
            return preview(session.head, _PREVIEW_WIDTH)
        return Toned("state only", Tone.MUTED) if is_whole and not session.messages else ""

    def count_column(key: str) -> Column[SessionSummary]:
        return Column(key.upper(), lambda s: getattr(s, key) or (0 if is_whole else None), True)

    columns: list[Column[SessionSummary]] = [
        Column("SESSION", lambda session: session.session_id or '""', flexible=True),
        count_column("active"),
        *(
            count_column(k)
            for k in ("deferred", "scheduled")
            if any(getattr(s, k) for s in sessions)
        ),
        Column("OLDEST", lambda s: show_duration(waited(s)) if s.active else "", True, sort=waited),
        Column("DELIVERY COUNT", deliveries, True, sort=lambda s: s.head_deliveries or 0),
        Column("NEXT MESSAGE", head, flexible=True),
    ]
    table = Table(
        columns,
        sessions,
        f"{count_of(len(sessions), 'session')} in {address}",
        "No session has messages or state." if not survey.gaps else "No session was found.",
        None if is_masked else lambda session: session.session_id,
        None if is_masked else lambda session: _actions(address, session),
    )
    data = {
        "address": address,
        "scanned": survey.scanned,
        "complete": not survey.gaps,
        "sessions": (session_record(survey, session) for session in sessions),
    }
    return Report(
        data, [table], "sessions", survey.gaps, Exit.PARTIAL if survey.gaps else Exit.DONE
    )


def _actions(address: Address, session: SessionSummary) -> dict[str, str]:
    actions = {verb: session_line(verb, address, session.session_id) for verb in ("show", "clear")}
    where = ["--where", f"sys.SessionId = {literal(session.session_id)}"]
    actions["dead-letters"] = command_line("peek", address, "--dlq", *where)
    if not session.messages:
        return actions | {"open": actions["show"]}
    if session.head_number is not None:
        actions["dead-letter"] = command_line("dead-letter", address, "--seq", session.head_number)
    return actions | dict.fromkeys(("open", "peek"), command_line("peek", address, *where))
