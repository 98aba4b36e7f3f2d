"""Subscription rules as the administration API describes them, both ways."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from sbconsole.model.sql import (
    CorrelationFilter,
    Filter,
    NamedValues,
    Rule,
    SqlFilter,
    named_values,
    plain_values,
)
from sbconsole.sandbox.broker.errors import BadRequest
from sbconsole.sandbox.iso import format_duration, format_instant, parse_duration
from sbconsole.sandbox.web.atom import SCHEMA_INSTANCE, boolean, element, read

RULE = "RuleDescription"

_SCHEMA = "http://www.w3.org/2001/XMLSchema"
_CONSTANT_FILTERS = {"1=1": "TrueFilter", "1=0": "FalseFilter"}
_CORRELATION_FIELDS = {
    "CorrelationId": "correlation_id",
    "MessageId": "message_id",
    "To": "to",
    "ReplyTo": "reply_to",
    "Label": "subject",
    "SessionId": "session_id",
    "ReplyToSessionId": "reply_to_session_id",
    "ContentType": "content_type",
}
_VALUE_TYPES: dict[str, Callable[[str], Any]] = {
    "string": str,
    "int": int,
    "long": int,
    "double": float,
    "boolean": boolean,
    "dateTime": datetime.fromisoformat,
    "duration": lambda text: timedelta(seconds=parse_duration(text)),
}


def parse_rule(name: str, description: Element) -> Rule:
    condition, action = description.find("{*}Filter"), description.find("{*}Action")
    rule_filter = SqlFilter("1=1") if condition is None else _parse_filter(condition)
    if action is None:
        return Rule(name, rule_filter)
    parameters = _parse_values(action, "Parameters")
    return Rule(name, rule_filter, read(action, "SqlExpression", str), parameters)


def describe_rule(rule: Rule, created_at: float) -> str:
    if isinstance(rule.filter, SqlFilter):
        kind = _CONSTANT_FILTERS.get(rule.filter.expression, "SqlFilter")
        condition = _sql(rule.filter.expression, rule.filter.parameters)
    else:
        kind = "CorrelationFilter"
        fields = (element(n, getattr(rule.filter, f)) for n, f in _CORRELATION_FIELDS.items())
        condition = "".join(fields) + _values("Properties", rule.filter.properties)
    action = '<Action i:type="EmptyRuleAction"/>'
    if rule.action:
        action = (
            f'<Action i:type="SqlRuleAction">{_sql(rule.action, rule.action_parameters)}</Action>'
        )
    created = element("CreatedAt", format_instant(created_at))
    return (
        f'<Filter i:type="{kind}">{condition}</Filter>{action}{created}{element("Name", rule.name)}'
    )


def _type_of(node: Element) -> str:
    return node.get(f"{{{SCHEMA_INSTANCE}}}type", "").rpartition(":")[2]


def _parse_filter(condition: Element) -> Filter:
    kind = _type_of(condition)
    if kind == "CorrelationFilter":
        fields = {field: read(condition, name, str) for name, field in _CORRELATION_FIELDS.items()}
        parsed = CorrelationFilter(**fields, properties=_parse_values(condition, "Properties"))
        if parsed == CorrelationFilter():
            raise BadRequest("A correlation filter needs at least one system or user property.")
        return parsed
    constant = next((text for text, name in _CONSTANT_FILTERS.items() if name == kind), None)
    expression = constant or read(condition, "SqlExpression", str) or ""
    return SqlFilter(expression, _parse_values(condition, "Parameters"))


def _parse_values(parent: Element, name: str) -> NamedValues:
    values = {}
    for pair in parent.iterfind(f"{{*}}{name}/{{*}}KeyValueOfstringanyType"):
        key, node = read(pair, "Key", str), pair.find("{*}Value")
        if key is None or node is None or _type_of(node) not in _VALUE_TYPES:
            raise BadRequest(f"Each of the {name} needs a key, and a value of a supported type.")
        value = read(pair, "Value", _VALUE_TYPES[_type_of(node)])
        values[key] = "" if value is None else value
    return named_values(values)


def _sql(expression: str, parameters: NamedValues) -> str:
    level = element("CompatibilityLevel", 20)
    return element("SqlExpression", expression) + level + _values("Parameters", parameters)


def _values(name: str, values: NamedValues) -> str:
    pairs = []
    for key, value in plain_values(values).items():
        kind, text = _typed(value)
        node = f'<Value i:type="d6p1:{kind}" xmlns:d6p1="{_SCHEMA}">{escape(text)}</Value>'
        pairs.append(
            f"<KeyValueOfstringanyType>{element('Key', key)}{node}</KeyValueOfstringanyType>"
        )
    return f"<{name}>{''.join(pairs)}</{name}>"


def _typed(value: object) -> tuple[str, str]:
    match value:
        case bool():
            return "boolean", str(value).lower()
        case int():
            return "int" if -(2**31) <= value < 2**31 else "long", str(value)
        case float():
            return "double", str(value)
        case datetime():
            return "dateTime", format_instant(value.timestamp())
        case timedelta():
            return "duration", format_duration(value.total_seconds())
    return "string", str(value)
