"""Whether what dead-lettered a replay's messages is still at work, so copies may come back dead."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sbconsole.amqp.values import MalformedError
from sbconsole.commands.messages.peek import for_display
from sbconsole.model.errors import ServiceError
from sbconsole.model.report.blocks import Lines, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.messages.recent_failures import newest_with_reason
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import Move

_RECENT = 300.0  # seconds
_CANARY = 20


async def with_still_failing(
    context: Context, plan: Plan, preflights: Sequence[TransferPreflight]
) -> Plan:
    """The plan of a replay, led by a caution if its cause has dead-lettered a recent message.

    A dead letter keeps the time at which it was sent, and it died after that. So a recent time
    proves that the cause is recent, while an old one proves nothing and nothing is said.
    """
    if not preflights:
        return plan
    found = max(preflights, key=lambda each: each.newest.timestamp() if each.newest else 0)
    request = found.plan.request
    if not (isinstance(request, Move) and request.source.is_dead_letters and found.states):
        return plan
    source, newest = request.source, None
    if request.patch or request.target.send_target != source.address.send_target:
        return plan
    with suppress(ServiceError, MalformedError):  # The plan is sound without this hint.
        newest = await newest_with_reason(found.reasons, context, source, found.numbers.last)
    if newest is None or newest.enqueued_at is None:
        return plan
    age = (context.service_time(source.address.namespace) - newest.enqueued_at).total_seconds()
    if age > _RECENT:
        return plan
    reason = for_display(context, source, newest).dead_letter_reason
    canary = None if request.canary else min(_CANARY, found.selected // 2) or None
    caution = (
        f"Still failing: a message sent {show_duration(max(age, 1))} ago was dead-lettered for "
        f"the same reason{f' ({reason})' if reason else ''}, so copies may come back dead."
    )
    if canary:
        caution += f" To try a few first, give --canary {canary}."
    return replace(
        plan,
        blocks=[Lines([Toned(caution, Tone.WARNING)]), *plan.blocks],
        data={**plan.data, "still_failing": True, "suggested_canary": canary},
    )
