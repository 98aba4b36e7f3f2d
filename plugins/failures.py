"""Triage for NServiceBus, MassTransit and Rebus, which say in headers why a message failed."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sbconsole.plugin import (
    Column,
    Command,
    Message,
    Parameter,
    Plugin,
    Report,
    Session,
    Settings,
    Table,
    Type,
    command_line,
    flag,
    identifier,
    literal,
)


class Headers(NamedTuple):
    """The properties in which one framework describes a failure."""

    framework: str
    exception: str
    message_type: str
    origin: str
    text: str


FRAMEWORKS = [
    Headers(
        "NServiceBus",
        "NServiceBus.ExceptionInfo.ExceptionType",
        "NServiceBus.EnclosedMessageTypes",
        "NServiceBus.FailedQ",
        "NServiceBus.ExceptionInfo.Message",
    ),
    Headers(
        "MassTransit",
        "MT-Fault-ExceptionType",
        "MT-Fault-MessageType",
        "MT-Fault-InputAddress",
        "MT-Fault-Message",
    ),
    Headers(
        "Rebus", "rbs2-error-details", "rbs2-msg-type", "rbs2-source-queue", "rbs2-error-details"
    ),
]
"""Rebus has no header for the exception's type, which is somewhere in its text."""

EXCEPTION_TYPE = re.compile(r"(?<![A-Za-z0-9.])[A-Za-z0-9.]*\.[A-Za-z0-9]*Exception")


@dataclass
class Group:
    """The failures that share an exception, a message type and an origin."""

    framework: str | None
    exception: str | None
    message_type: str | None
    origin: str | None
    example: str | None
    where: str
    first_at: datetime | None
    last_at: datetime | None = None
    count: int = 0


def exception_in(text: str, header: str, known: list[str]) -> tuple[str, str]:
    """The type of exception that a text names, and a filter for the texts that count as that type.

    A text may name several. It counts as the first one in `known`, so no two filters overlap.
    """
    field = identifier(header)
    if not any(name in text for name in known):
        if not (names := EXCEPTION_TYPE.findall(text)):
            return text, f"{field} = {literal(text)}"
        known.append(next((n for n in names if n != "System.AggregateException"), names[0]))
    place = next(place for place, name in enumerate(known) if name in text)
    tests = [f"{field} NOT LIKE '%{name}%'" for name in known[:place]]
    return known[place], " AND ".join([*tests, f"{field} LIKE '%{known[place]}%'"])


def group_of(message: Message, known: list[str]) -> Group:
    """An empty group, of the messages that failed as this one did."""
    values = {str(name).lower(): value for name, value in message.properties.items()}

    def header(name: str) -> str | None:
        return None if (value := values.get(name.lower())) is None else str(value)

    def same(name: str) -> str:
        value = values.get(name.lower())
        return f"{identifier(name)} {'IS NULL' if value is None else '= ' + literal(value)}"

    passed_over: list[str] = []
    for headers in FRAMEWORKS:
        if header(headers.exception) is not None:
            cause = (headers.exception, headers.message_type, headers.origin)
            exception, message_type, origin = map(header, cause)
            text, at, tests = header(headers.text), message.enqueued_at, list(map(same, cause))
            if text and headers.text == headers.exception:
                exception, tests[0] = exception_in(text, headers.text, known)
            where = " AND ".join([*passed_over, *tests])
            return Group(headers.framework, exception, message_type, origin, text, where, at)
        passed_over.append(same(headers.exception))
    return Group(None, None, None, None, None, " AND ".join(passed_over), message.enqueued_at)


def short_name(dotnet_type: str | None) -> str:
    """`Sales.PlaceOrder, Sales, Version=1.0;Sales.IOrder` is `PlaceOrder`."""
    first = (dotnet_type or "").partition(";")[0].partition(",")[0].partition("`")[0]
    return first.rpartition(".")[2]


async def failures(
    session: Session[Settings], *, address: str, dlq: bool, where: str | None
) -> Report:
    groups: dict[str, Group] = {}
    exceptions: list[str] = []
    scanned = 0
    async for message in session.messages(address, dlq=dlq, where=where):
        own = group_of(message, exceptions)
        if where:
            own.where = f"({where}) AND {own.where}"
        group = groups.setdefault(own.where, own)
        group.count += 1
        group.last_at = message.enqueued_at
        scanned += 1
        if scanned % 500 == 0:
            session.progress(f"Read {scanned:,} messages")
    ranked = sorted(groups.values(), key=lambda group: -group.count)

    def actions(group: Group) -> dict[str, str]:
        peek = command_line("peek", address, *["--dlq"] * dlq, "--where", group.where)
        replay = command_line("replay", address, "--where", group.where)
        return {"open": peek, "peek": peek} | ({"replay": replay} if dlq else {})

    columns: list[Column[Group]] = [
        Column("COUNT", lambda g: g.count, numeric=True),
        Column("EXCEPTION", lambda g: short_name(g.exception) or "(no headers)", flexible=True),
        Column("MESSAGE", lambda g: short_name(g.message_type), flexible=True),
        Column("FAILED IN", lambda g: (g.origin or "").rpartition("/")[2], flexible=True),
        Column("LAST", lambda g: g.last_at, optional=True),
        Column("EXAMPLE", lambda g: (g.example or "")[:200], optional=True, flexible=True),
    ]
    table = Table(columns, ranked, empty="No messages.", key=lambda g: g.where, actions=actions)
    return Report({"scanned": scanned, "groups": ranked}, [table], records="groups")


plugin: Plugin[Settings] = Plugin(
    commands=[
        Command(
            "failures",
            "Group NServiceBus, MassTransit and Rebus failures by exception.",
            failures,
            [
                Parameter("address", "An error queue, or any entity with --dlq.", Type.ADDRESS),
                flag("--dlq", "The entity's dead letters."),
                Parameter("--where", "Only the messages that match this SQL filter."),
            ],
            details="Each group has a filter that selects it for peek, move or replay.",
        )
    ]
)
