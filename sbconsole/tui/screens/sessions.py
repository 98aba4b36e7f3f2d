"""`session list`: an entity's sessions, with the selected one's next message below."""

from collections.abc import Iterator

from sbconsole.amqp.message import Message
from sbconsole.operations.sessions.survey import SessionSummary
from sbconsole.tui.screens.table_over_message import TableOverMessage

_LABELS = {"show": "state", "clear": "clear state", "dead-letter": "dead-letter next"}


class SessionsView(TableOverMessage):
    """The view of `session list`."""

    def message_of(self, row: SessionSummary) -> Message | None:
        return row.head

    def hints(self) -> Iterator[tuple[str, str]]:
        actions = self.actions
        yield from [("open", "peek")] * ("peek" in actions)
        yield from (hint for hint in _LABELS.items() if hint[0] in actions)
        yield from (hint for hint in super().hints() if hint[0] not in (*_LABELS, "open", "peek"))
