"""Taking chosen messages off a member's entity, to another member or only into an archive."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from sbconsole.amqp.message import Message, MessageState
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import ConsoleError, Refused, StoreUnusable
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.failover import fences
from sbconsole.operations.failover.groups.sampling import will_be_delivered
from sbconsole.operations.failover.kept_files import report_archive
from sbconsole.operations.failover.passes import (
    EXPIRY_MARGIN,
    Passes,
    Pending,
    archive_file,
    copied_dead_letters,
    find_copied_dead_letters,
    ledgers,
)
from sbconsole.operations.failover.state import Owed, OwedKind
from sbconsole.operations.failover.step_context import StepContext
from sbconsole.operations.messages.archives import ArchiveWriter, archived_numbers
from sbconsole.operations.messages.exporting import append_to_archive
from sbconsole.operations.transfer import Purge, Rescue
from sbconsole.operations.transfer.fenced_reading import read_all

Wanted = Callable[[Message], bool]


async def take(
    step: StepContext,
    entity: Entity,
    request: Rescue | Purge,
    wanted: Wanted,
    *,
    is_plain: bool = False,
    on_broken_off: Callable[[Passes], None] | None = None,
) -> Passes:
    """Safe to call again. A guard or a full disk leaves the messages where they are.

    With `is_plain`, the queue's fence is known to hide nothing, and so is never lifted.
    `on_broken_off` is told what had been done, before the error is raised.
    """
    source, is_rescue = request.source, isinstance(request, Rescue)
    part = f"{source.sub_queue}.{'moved' if is_rescue else 'dropped'}"
    passes = Passes(step, request, archive_file(step, entity.address, part))
    scheduled: list[int] = []
    if source.is_dead_letters:
        await find_copied_dead_letters(step, entity.address)
    copied = copied_dead_letters(step, entity.address).surely if source.is_dead_letters else ()

    async def peek(keeps_expiring: bool) -> Pending:
        numbers, expiring = list[int](), list[int]()
        scheduled.clear()
        at = step.context.service_time(entity.address.namespace)
        # Expiry loses nothing where it leads to the dead letters, and a receive brings that about.
        can_vanish = not (source.is_dead_letters or entity.definition.dead_letter_on_expiry)
        async with aclosing(read_all(step.context, source)) as pages:
            async for page in pages:
                step.check_stop()
                for message in filter(wanted, page):
                    if message.sequence_number in copied:
                        continue
                    if not can_vanish or will_be_delivered(message, entity, at):
                        numbers.append(message.sequence_number)
                    if message.state is MessageState.SCHEDULED:
                        scheduled.append(message.sequence_number)
                    if can_vanish and not will_be_delivered(message, entity, at + EXPIRY_MARGIN):
                        expiring.append(message.sequence_number)
        if expiring and is_rescue and keeps_expiring:
            await _keep_expiring(step, source, sorted(expiring))
        return _pending(numbers)

    try:
        # A fence may hide expired and scheduled messages. Active ones can be received behind it.
        was_lifted = False
        if entity.kind is Kind.QUEUE and not (source.is_dead_letters or is_plain):
            async with fences.lifted_for_peeks(step, entity.address) as was_lifted:
                if was_lifted:
                    await step.persist(str(source), partial(peek, keeps_expiring=True))
        hidden, name = _pending(scheduled), f"{source}, scheduled"
        await passes.repeat("pass", partial(peek, keeps_expiring=not was_lifted))
        if hidden.messages or name in ledgers(step):
            async with fences.lifted_for_peeks(step, entity.address):
                await passes.once(name, hidden)
            await passes.repeat("late pass", partial(peek, keeps_expiring=False))
    except Refused as error:
        passes.why_left = error.refusal.cause
    except StoreUnusable as error:
        passes.why_left = str(error)
    except ConsoleError:
        if on_broken_off and passes.results:
            on_broken_off(passes)
        raise
    return passes


def _pending(numbers: list[int]) -> Pending:
    chosen = SequenceNumbers.of(sorted(numbers))
    return Pending(len(chosen), Selection(numbers=chosen))


async def _keep_expiring(step: StepContext, source: MessageSource, numbers: list[int]) -> None:
    """Call it before any receive, which makes the broker drop what has expired."""
    path = archive_file(step, source.address, "expiring")
    with ArchiveWriter(path) as writer:
        known = archived_numbers(path, str(source))
        new = SequenceNumbers.of(number for number in numbers if number not in known)
        selection = Selection(numbers=new)
        added = await append_to_archive(step.context, source, selection, writer) if new else 0
    count = count_of(len(known) + added, "message")
    said = f"Expired or about to, so perhaps NOT delivered: {count} of {source}, kept in {path}"
    sending = command_line("send", Address(step.direction.target).send_target, path)
    owed = Owed(
        OwedKind.SEND, str(source), f"{said}. To send: {sending}", sending, len(known) + added
    )
    report_archive(step, source, path, len(known) + added, sending)
    step.owe(f"expiring {source}", owed)
