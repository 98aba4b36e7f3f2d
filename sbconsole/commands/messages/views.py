"""How messages are shown: many as a table, or one in full."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from sbconsole.amqp.message import (
    DEAD_LETTER_DESCRIPTION,
    DEAD_LETTER_REASON,
    Message,
    MessageState,
)
from sbconsole.amqp.wire_types import type_name
from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.audit.keys import content
from sbconsole.model.messages.bodies import (
    BodyDecoder,
    ReadableBody,
    preview,
    read_body,
    read_inner_documents,
)
from sbconsole.model.messages.records import describe, show_value, to_editable
from sbconsole.model.report.blocks import (
    NO_MESSAGES,
    Block,
    Cell,
    Column,
    Comparison,
    Facts,
    Lines,
    Report,
    Table,
    Tone,
    Toned,
    show_cell,
)
from sbconsole.model.text import command_line, printable_lines
from sbconsole.model.times import show_duration

_PREVIEW_WIDTH = 120


def dead_letter_command(name: str, source: MessageSource, *words: object) -> str:
    """The line for a command such as `replay`, which needs no `--dlq`."""
    arguments = [source.address] if source.sub_queue is SubQueue.DEAD_LETTER else source.arguments
    return command_line(name, *arguments, *words)


def body_decoders() -> Sequence[BodyDecoder]:
    """Those of the installed plugins. Finding them takes time, so it waits until one is needed."""
    from sbconsole.commands.plugins.loading import installed

    return installed().decoders


def messages_report(source: MessageSource, messages: Sequence[Message]) -> Report:
    """Some of the messages of a result that is printed in parts."""
    blocks = [message_table(source, messages)] if messages else []
    return Report({"messages": map(describe, messages)}, blocks, "messages")


def message_table(
    source: MessageSource, messages: Sequence[Message], empty: str = NO_MESSAGES
) -> Table[Message]:
    def actions(message: Message) -> dict[str, str]:
        if not source.is_dead_letters:
            return {}
        return {"replay": dead_letter_command("replay", source, "--seq", message.sequence_number)}

    columns: list[Column[Message]] = [
        Column("SEQ", lambda message: str(message.sequence_number), numeric=True),
        Column("ENQUEUED", lambda message: message.enqueued_at),
        Column("MESSAGE ID", lambda message: message.message_id or "", flexible=True),
        Column("REASON", lambda message: message.dead_letter_reason or "", flexible=True)
        if source.is_dead_letters
        else Column("STATE", lambda message: message.state.name.lower(), optional=True),
        Column("BODY", lambda message: preview(message, _PREVIEW_WIDTH), flexible=True),
    ]
    return Table(
        columns, messages, empty=empty, key=lambda m: str(m.sequence_number), actions=actions
    )


def message_blocks(message: Message, decoders: Iterable[BodyDecoder] = ()) -> list[Block]:
    """The envelope, the properties with their wire types, and the body made readable."""
    columns: list[Column[tuple[str, object]]] = [
        Column("PROPERTY", lambda item: str(item[0]), flexible=True),
        Column("TYPE", lambda item: type_name(item[1])),
        Column("VALUE", lambda item: show_value(item[1]), flexible=True),
    ]
    return [
        _envelope(message),
        Table(columns, _properties(message), empty="No properties."),
        body_block("BODY", read_body(message, decoders)),
    ]


def _envelope(message: Message) -> Facts:
    fields, ttl = message.fields, message.time_to_live
    envelope: list[tuple[str, Cell]] = [
        ("Sequence number", str(message.sequence_number)),
        ("Message id", message.message_id),
        ("Enqueued", message.enqueued_at),
        ("State", None if message.state is MessageState.ACTIVE else message.state.name.lower()),
        ("Scheduled for", message.scheduled_at),
        ("Reason", message.dead_letter_reason),
        ("Description", message.dead_letter_description),
        ("Delivery count", describe(message)["delivery_count"]),
        ("Session", message.session_id),
        ("Partition key", message.partition_key),
        ("Subject", fields.subject),
        ("Correlation id", fields.correlation_id and show_value(fields.correlation_id)),
        ("Content type", fields.content_type),
        ("To", fields.to),
        ("Reply to", fields.reply_to),
        ("Time to live", show_duration(ttl) if ttl else None),
    ]
    return Facts([(name, cell) for name, cell in envelope if cell is not None])


def _properties(message: Message) -> list[tuple[str, object]]:
    in_the_envelope = (DEAD_LETTER_REASON, DEAD_LETTER_DESCRIPTION)
    return [item for item in message.properties.items() if item[0] not in in_the_envelope]


def inner_blocks(message: Message) -> list[Block]:
    """The JSON that fields of the body hold as text or base64, unwrapped."""
    return [body_block(path, inner) for path, inner in read_inner_documents(message)]


def message_in_full(message: Message, decoders: Iterable[BodyDecoder]) -> list[Block]:
    """For a shell, where a table would cut long values short, and wrapping would spoil a copy."""
    properties = [(f"{name} ({type_name(v)})", show_value(v)) for name, v in _properties(message)]
    body = body_block("BODY", read_body(message, decoders))
    listed = [Facts(properties, "PROPERTIES")] if properties else []
    return [_envelope(message), *listed, replace(body, wrap=False), *inner_blocks(message)]


def body_block(name: str, body: ReadableBody, remark: str = "") -> Lines:
    form = " in ".join([body.kind, *reversed(body.wrappers)]) + ", cut short" * body.truncated
    return Lines(
        printable_lines(body.text), title=f"{name} ({form}{remark})", wrap=body.kind != "hex"
    )


def difference(before: Message, after: Message) -> list[Toned]:
    old, new = (to_editable(message).splitlines() for message in (before, after))
    changes = list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]
    tones = {"+": Tone.GOOD, "-": Tone.CRITICAL}
    return [Toned(line, tones.get(line[0], Tone.MUTED)) for line in changes]


def comparison_report(comparison: Comparison, decoders: Sequence[BodyDecoder] = ()) -> Report:
    """The copies one after another, for a shell or a file."""
    details = [message_blocks(message, decoders) for _, message in comparison.messages]
    shared = [set.intersection(*map(_rows, parts)) for parts in zip(*details, strict=True)]
    blocks: list[Block] = [*body_verdict(comparison, decoders)]
    for (source, _), detail in zip(comparison.messages, details, strict=True):
        blocks += [Lines([], title=str(source)), *map(_marked, detail, shared)]
    copies = [{"address": source.address, **describe(m)} for source, m in comparison.messages]
    return Report({"messages": copies}, blocks, records="messages")


def body_verdict(comparison: Comparison, decoders: Sequence[BodyDecoder]) -> list[Lines]:
    """Says whether the bodies differ. Marks on lines would miss order, spacing and long bodies."""
    messages = [message for _, message in comparison.messages]
    if len(set(map(content, messages))) < 2:
        return []
    rows = zip_longest(*(printable_lines(read_body(m, decoders).text) for m in messages))
    first = next((number for number, row in enumerate(rows, 1) if len(set(row)) > 1), None)
    where = f"first at line {first:,}" if first else "in spacing, encoding or a part not shown"
    return [Lines([Toned(f"The bodies differ, {where}.", Tone.WARNING)])]


def _rows(block: Block) -> set[object]:
    if isinstance(block, Table):
        return {_cells(block, row) for row in block.rows}
    return set(block.items if isinstance(block, Facts) else block.lines)


def _cells(table: Table[Any], row: object) -> tuple[Cell, ...]:
    return tuple(column.cell(row) for column in table.columns)


def _marked(block: Block, shared: set[object]) -> Block:
    """A mark goes before each line that another copy lacks."""

    def mark(row: object) -> str:
        return "  " if row in shared else "≠ "

    match block:
        case Facts():
            return replace(block, items=[(mark(item) + item[0], item[1]) for item in block.items])
        case Lines():
            return replace(block, lines=[mark(line) + show_cell(line)[0] for line in block.lines])
        case Table():
            marks = Column[Any]("", lambda row: mark(_cells(block, row))[0])
            return replace(block, columns=[marks, *block.columns])
