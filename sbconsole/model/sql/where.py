"""The operator's own filters: `--where`, and the field that a listing is grouped by."""

from collections.abc import Callable

from sbconsole.amqp.message import Message
from sbconsole.model.sql import parser
from sbconsole.model.sql.compiler import Compiler
from sbconsole.model.sql.fields import UNREADABLE, Reader


def parse_where(text: str) -> Callable[[Message], bool]:
    """A test that never raises: a message on which the filter fails does not match."""
    test = _or_unknown(Compiler(text, parser.WHERE, {}).test(parser.condition(text, parser.WHERE)))
    return lambda message: test(message) is True


def parse_field(text: str) -> Callable[[Message], object]:
    """A reader of one property or body field. Its values are hashable, and None when missing."""
    return _or_unknown(Compiler(text, parser.WHERE, {}).value(parser.field(text)))


def _or_unknown(read: Reader) -> Reader:
    def guarded(message: Message) -> object:
        try:
            return read(message)
        except UNREADABLE:
            return None

    return guarded
