"""`fence` and `unfence`: stopping an entity's sends or receives, and allowing them again."""

from sbconsole.commands.entities.definitions import managed_entity
from sbconsole.model.errors import BadInput
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.text import command_line
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities.fence import plan_fence, plan_unfence
from sbconsole.operations.entities.status import Blocked


async def fence(context: Context, *, address: str, sends: bool, receives: bool) -> Change:
    entity = await managed_entity(context, address)
    asked = _directions(sends, receives) or Blocked.SENDS
    if entity.kind is Kind.SUBSCRIPTION and Blocked.SENDS in asked:
        raise BadInput(
            f"Sends go to the topic: {command_line('fence', entity.address.send_target)}. "
            "To stop receives from this subscription, give --receives."
        )
    if entity.kind is Kind.TOPIC and Blocked.RECEIVES in asked:
        raise BadInput(f"{entity.address} is a topic. Stop receives on each of its subscriptions.")
    return await plan_fence(context, entity, asked)


async def unfence(context: Context, *, address: str, sends: bool, receives: bool) -> Change:
    return plan_unfence(
        context, await managed_entity(context, address), _directions(sends, receives)
    )


def _directions(sends: bool, receives: bool) -> Blocked:
    none = Blocked.NOTHING
    return (Blocked.SENDS if sends else none) | (Blocked.RECEIVES if receives else none)
