"""Commands on sessions and their state."""

from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

_ADDRESS = Parameter("address", "A queue or subscription that requires sessions.", Type.ADDRESS)
_WAIT = Parameter("--wait", "Keep trying this long for a session that is held.", Type.DURATION)

COMMANDS = [
    Command(
        "session list",
        "List sessions with their depth and oldest message, without locks.",
        "sbconsole.commands.sessions.listing:list_sessions",
        [_ADDRESS],
        details="It includes sessions that have state and no messages.",
        refresh=Refresh.AFTER_A_CHANGE,
        as_remedy="sessions",
    ),
    Command(
        "session show",
        "Lock a session for a moment, and read its state.",
        "sbconsole.commands.sessions.state:show",
        [_ADDRESS, Parameter("id", "The session's id.", keyword="session_id"), _WAIT],
        Risk.CHANGE,
        "Service Bus gives the state only to the holder of the lock, so this asks first.",
        {"sessions": []},
    ),
    Command(
        "session clear",
        "Keep a session's state in the journal, then clear it.",
        "sbconsole.commands.sessions.state:clear",
        [
            _ADDRESS,
            Parameter("id", "The sessions' ids.", required=False, many=True, keyword="ids"),
            flag("--state-only", "Take every session that has state and no messages."),
            Parameter(
                "--older-than", "With --state-only: state not set for this long.", Type.DURATION
            ),
            flag("--accept-data-loss", "Go on although the journal may not keep the state."),
            _WAIT,
        ],
        Risk.CHANGE,
        "It needs each session's lock. The session's messages stay.",
        {"sessions": [], "cleared": 0},
    ),
    Command(
        "session restore",
        "Put back the state that session clear removed.",
        "sbconsole.commands.sessions.state:restore",
        [Parameter("run", "The id of the run that cleared it.", Type.RUN), _WAIT],
        Risk.CHANGE,
        "It never overwrites state that has been set since.",
        {"sessions": [], "restored": 0},
    ),
]
