"""Where else to look, when a source does not have the messages that were asked for."""

from sbconsole.model.address import MessageSource, SubQueue
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.selection import Selection
from sbconsole.model.text import command_line, count_of

_CONTENTS = {
    SubQueue.MAIN: "active message",
    SubQueue.DEAD_LETTER: "dead letter",
    SubQueue.TRANSFER_DEAD_LETTER: "transfer dead letter",
}


def where_else(
    source: MessageSource, entity: Entity | None, selection: Selection, start: int = 1
) -> list[str]:
    """Sentences that each say why nothing was found, or name a command that may find it."""
    address, hints = source.address, []
    if selection.numbers and not (selection.where or selection.since or selection.until):
        hints.append(f"{source} has no message {selection.numbers}. It may have been consumed.")
    elif start > 1:
        hints.append(f"Messages before sequence number {start} were not read.")
    if entity is None or entity.kind is Kind.TOPIC:
        return hints
    for sub_queue, contents in _CONTENTS.items():
        if sub_queue is source.sub_queue:
            continue
        if path := entity.definition.forward_of(sub_queue):
            onward = command_line("peek", address.with_path(path))
            hints.append(f"{address} forwards its {contents}s. See: {onward}")
        elif depth := entity.depth(sub_queue):
            peek = command_line("peek", *MessageSource(address, sub_queue).arguments)
            hints.append(f"{address} has {count_of(depth, contents)}. See: {peek}")
    if entity.definition.requires_session and entity.size_bytes and not entity.held:
        sessions = command_line("session", "list", address)
        hints.append(f"{address} is not empty: session state takes up room. See: {sessions}")
    return hints
