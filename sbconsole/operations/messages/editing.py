"""`replay --edit`: letting the operator edit the one message that a request selects."""

from contextlib import aclosing
from dataclasses import replace

from msgspec import structs

from sbconsole.model.errors import BadInput, Refused
from sbconsole.model.messages.records import apply_edit, to_editable
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import default_archive
from sbconsole.operations.messages.peek import locate_source, select
from sbconsole.operations.transfer.requests import (
    Move,
)


async def with_edit(context: Context, request: Move) -> Move:
    source = request.source
    if context.settings.namespaces[source.address.namespace].mask:
        raise Refused(f"{source.address.namespace} masks fields, and an editor would show them.")
    await locate_source(context, source.address, source.sub_queue)
    two = replace(request.selection, limit=min(2, request.selection.limit or 2))
    async with aclosing(select(context, source, two)) as pages:
        found = [message async for page in pages for message in page]
    if len(found) != 1:
        problem = "more than one is" if found else "none is"
        raise BadInput(f"--edit needs one message, and {problem} selected. Pick it with --seq.")
    text = await context.operator.edit(to_editable(found[0]))
    try:
        edited = apply_edit(found[0], text)
    except BadInput as error:
        kept = default_archive(context.state_dir, "edit").with_suffix(".json")
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept.touch(mode=0o600)
        kept.write_text(text, encoding="utf-8")
        raise BadInput(f"The edit cannot be used: {error}\nYour text is in {kept}.") from None
    selection = Selection(numbers=SequenceNumbers.of([edited.sequence_number]))
    return structs.replace(request, selection=selection, edited=edited.raw)
