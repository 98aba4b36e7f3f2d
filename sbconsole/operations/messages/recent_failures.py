"""The newest dead letter with a given reason, which shows whether its cause is still at work."""

from collections.abc import Collection

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource
from sbconsole.operations.context import Context

_PAGE = 25
_STRIDE = 8
_MOST_PEEKS = 16


async def newest_with_reason(
    reasons: Collection[str | None], context: Context, source: MessageSource, last_selected: int
) -> Message | None:
    """Nothing peeks from the end, so this strides past it and comes back in shorter steps."""
    messaging = context.azure.messaging(source.address.namespace)
    budget = await context.budget(source.address.namespace)
    newest, reached, step, is_past_end = None, last_selected - 1, 1, False
    for _ in range(_MOST_PEEKS):
        await budget.wait()
        page = await messaging.peek(source, reached + step, _PAGE)
        budget.spend(len(page))
        if page:
            newest = next((m for m in reversed(page) if m.dead_letter_reason in reasons), newest)
            reached = page[-1].sequence_number
            step *= 1 if is_past_end or len(page) < _PAGE else _STRIDE
        elif step == 1:
            break
        else:
            step, is_past_end = step // _STRIDE, True
    return newest
