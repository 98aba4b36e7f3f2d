"""Subscription rules, and the copies of a message that they produce."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property

from msgspec import Struct

from sbconsole.amqp.message import Message
from sbconsole.model.sql import parser, syntax
from sbconsole.model.sql.actions import Edit, compile_action, set_property
from sbconsole.model.sql.compiler import Compiler, Test
from sbconsole.model.sql.errors import EvaluationError, FilterError
from sbconsole.model.sql.fields import TEXT_FIELDS, UNREADABLE

RULE_NAME = "RuleName"


class Instant(Struct, frozen=True, tag="instant"):
    value: datetime


class Duration(Struct, frozen=True, tag="duration"):
    value: timedelta


Plain = str | int | float | bool | None
NamedValues = tuple[tuple[str, Plain | Instant | Duration], ...]
"""Names and their values. Times are tagged, or JSON would hand them back as strings."""


def named_values(values: Mapping[str, Plain | datetime | timedelta]) -> NamedValues:
    def tagged(value: Plain | datetime | timedelta) -> Plain | Instant | Duration:
        if isinstance(value, datetime):
            return Instant(value if value.tzinfo else value.replace(tzinfo=UTC))
        return Duration(value) if isinstance(value, timedelta) else value

    return tuple((name, tagged(value)) for name, value in values.items())


def plain_values(values: NamedValues) -> dict[str, Plain | datetime | timedelta]:
    """The reverse of `named_values`."""
    return {name: v.value if isinstance(v, Instant | Duration) else v for name, v in values}


def by_parameter_name(values: NamedValues) -> dict[str, object]:
    return {f"@{name.lower().lstrip('@')}": v for name, v in plain_values(values).items()}


class SqlFilter(Struct, frozen=True, dict=True, tag="sql"):
    expression: str
    parameters: NamedValues = ()

    @cached_property
    def test(self) -> Test:
        compiler = Compiler(self.expression, parser.RULE, by_parameter_name(self.parameters))
        return compiler.test(parser.condition(self.expression, parser.RULE))


class CorrelationFilter(Struct, frozen=True, dict=True, tag="correlation", omit_defaults=True):
    correlation_id: str | None = None
    message_id: str | None = None
    to: str | None = None
    reply_to: str | None = None
    subject: str | None = None
    session_id: str | None = None
    reply_to_session_id: str | None = None
    content_type: str | None = None
    properties: NamedValues = ()

    @property
    def system_values(self) -> dict[str, str]:
        """The fields that must match, by their names under `sys.`."""
        names = {f.replace("group", "session"): n for n, f in reversed(TEXT_FIELDS.items())}
        values = ((names.get(field), getattr(self, field)) for field in self.__struct_fields__)
        return {name: value for name, value in values if name and value is not None}

    @cached_property
    def test(self) -> Test:
        wanted: list[tuple[syntax.Field, object]] = [
            *((syntax.SystemProperty(name, 0), v) for name, v in self.system_values.items()),
            *((syntax.UserProperty(name), v) for name, v in plain_values(self.properties).items()),
        ]
        compile_test = Compiler("", parser.RULE, {}).test
        tests = [compile_test(syntax.Comparison(f, "=", syntax.Constant(v))) for f, v in wanted]

        def all_equal(message: Message) -> bool:
            try:
                return all(test(message) for test in tests)
            except EvaluationError:  # a value of another type is merely not equal
                return False

        return all_equal


Filter = SqlFilter | CorrelationFilter


class Rule(Struct, frozen=True, dict=True, tag="rule"):
    name: str
    filter: Filter
    action: str | None = None
    action_parameters: NamedValues = ()

    @cached_property
    def _compiled(self) -> tuple[Test, list[Edit]]:
        if self.action is None or not self.action.strip():
            return self.filter.test, []
        edits = compile_action(self.action, by_parameter_name(self.action_parameters))
        return self.filter.test, edits

    def validate(self) -> None:
        """Raise FilterError if the service would refuse to create this rule."""
        _ = self._compiled


def deliveries(rules: Iterable[Rule], message: Message) -> list[Message]:
    """The copies that a subscription with these rules stores.

    Matching rules without actions give the message itself, once. Each matching rule with an
    action adds an edited copy. Raises EvaluationError if any rule fails on the message.
    """
    unedited: list[Message] = []
    edited = []
    for rule in rules:
        try:
            test, edits = rule._compiled
            if not test(message):
                continue
            copy = message
            for edit in edits:
                copy = edit(copy)
            if edits:
                edited.append(set_property(copy, RULE_NAME, rule.name))
            else:
                unedited = [message]
        except (FilterError, *UNREADABLE) as error:
            raise EvaluationError(f"rule {rule.name}: {error}") from error
    return unedited + edited
