"""The two panels that show a message."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.views import inner_blocks, message_blocks
from sbconsole.commands.plugins.loading import installed
from sbconsole.model.messages.bodies import read_body
from sbconsole.tui.text import safe
from sbconsole.tui.widgets.blocks import BlockText, Scroller
from sbconsole.tui.widgets.body import BodyView


class MessagePanes(Horizontal):
    """One message: its body, and its envelope and properties."""

    def __init__(self) -> None:
        super().__init__()
        self.body = BodyView()
        self._text = BlockText()
        self._envelope = Scroller(self._text, classes="panel envelope")
        self.message: Message | None = None
        self.display = False

    def compose(self) -> ComposeResult:
        yield from (self.body, self._envelope)

    def show(self, message: Message | None) -> None:
        self.display = message is not None
        before, self.message = self.message, message
        if message is not None and message is not before:
            self.body.show(read_body(message, installed().decoders))
            self._text.show([*message_blocks(message)[:-1], *inner_blocks(message)])
            self._envelope.border_title = safe(f"Message {message.sequence_number}")
