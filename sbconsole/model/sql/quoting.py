"""Writing filters, so that any text stays text."""

import math
import re
from decimal import Decimal

from sbconsole.model.sql.lexer import KEYWORDS, tokenize
from sbconsole.model.sql.parser import DEAD_LETTER_NAMES
from sbconsole.model.sql.rules import (
    CorrelationFilter,
    Duration,
    Filter,
    Instant,
    SqlFilter,
    by_parameter_name,
)
from sbconsole.model.wiretypes import jsonable, native

_RESERVED = {word.lower() for word in KEYWORDS} | {"body", "sys", "user", *DEAD_LETTER_NAMES}


def literal(value: object) -> str:
    """A constant that `--where` finds equal to the value. Nothing equals NULL or NaN."""
    value = native(value)
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case float() if not math.isfinite(value):
            return f"({0 if math.isnan(value) else math.copysign(1, value):.1f} / 0.0)"
        case int() | float() | Decimal():
            return str(value)
    text = value.hex() if isinstance(value, bytes) else str(jsonable(value))
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """A reference to the user property, or after a dot the body field, of that name."""
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and name.lower() not in _RESERVED:
        return name
    return "[" + name.replace("]", "]]") + "]"


def like_literal(*pieces: str) -> str:
    """All that follows LIKE, to match these pieces of text with anything between them.

    `like_literal("50%", "")` is `'50!%%' ESCAPE '!'`, which matches what starts with `50%`.
    """
    if not any("%" in piece or "_" in piece for piece in pieces):
        return literal("%".join(pieces))
    pattern = "%".join(re.sub(r"[%_!]", r"!\g<0>", piece) for piece in pieces)
    return f"{literal(pattern)} ESCAPE '!'"


def as_sql(rule_filter: Filter) -> str:
    """The expression of `as_sql_filter`."""
    return as_sql_filter(rule_filter).expression


def as_sql_filter(rule_filter: Filter) -> SqlFilter:
    """An equivalent filter with its parameters inlined, but for times, which have no literal."""
    if isinstance(rule_filter, CorrelationFilter):
        rule_filter = _with_parameters(rule_filter)
    times = tuple(p for p in rule_filter.parameters if isinstance(p[1], Instant | Duration))
    inlined = by_parameter_name(tuple(p for p in rule_filter.parameters if p not in times))
    text = rule_filter.expression
    for token in reversed(tokenize(text) if inlined else []):
        if token.kind == "parameter" and token.text.lower() in inlined:
            before, after = text[: token.start], text[token.end :]
            gap = " " if before[-1:].isalnum() else ""
            text = before + gap + literal(inlined[token.text.lower()]) + after
    return SqlFilter(text, times)


def _with_parameters(correlation: CorrelationFilter) -> SqlFilter:
    wanted = [
        *((f"sys.{name}", value) for name, value in correlation.system_values.items()),
        *((identifier(name), value) for name, value in correlation.properties),
    ]
    return SqlFilter(
        " AND ".join(f"{name} = @value{n}" for n, (name, _) in enumerate(wanted)) or "1=1",
        tuple((f"@value{n}", value) for n, (_, value) in enumerate(wanted)),
    )
