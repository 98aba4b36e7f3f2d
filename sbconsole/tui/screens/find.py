"""`find`: the matches as they come, with the selected message below them."""

from collections.abc import Iterator

from textual.actions import SkipAction

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.find import FoundMessage
from sbconsole.tui.screens.marking import Chosen, MarkingView
from sbconsole.tui.screens.messages import MessageView
from sbconsole.tui.screens.table_over_message import TableOverMessage


class FindView(TableOverMessage, MarkingView):
    """Its keys act on the selected match alone, since each may be in another entity."""

    def message_of(self, row: FoundMessage) -> Message | None:
        return row.message

    def show_message(self, message: Message | None) -> None:
        super().show_message(message)
        self._panes.body.search(self._text_in_body)

    @property
    def chosen(self) -> Chosen | None:
        match = self._selected
        return match and Chosen(match.source, {"--seq": str(match.facts["sequence_number"])})

    @property
    def can_activate(self) -> bool:
        return bool(self._selected and self._selected.facts["state"] != "active")

    def hints(self) -> Iterator[tuple[str, str]]:
        if self._selected:
            yield from [("open", "read"), *self.marking_hints()]
        yield from (hint for hint in super().hints() if hint[0] not in ("open", "peek"))

    def do_open(self) -> None:
        """As it was found, even if a consumer has taken it since."""
        if not ((match := self._selected) and match.message):
            raise SkipAction
        view = MessageView(match.source, match.message, self._text_in_body)
        view.read_at, view.is_outdated = self.read_at, self.is_outdated
        self.app.push_view(view)

    @property
    def _text_in_body(self) -> str:
        """Empty if it was found elsewhere, where the body's "no match" would only confuse."""
        is_in_body = self._selected and self._selected.occurrence.field == "body"
        return (self.invocation.arguments["text"] or "").strip() if is_in_body else ""

    @property
    def _selected(self) -> FoundMessage | None:
        match: FoundMessage | None = self._rows.selected
        return match
