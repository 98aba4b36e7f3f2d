"""`replicate apply`: creating or repairing what a group needs."""

from sbconsole.model.errors import BadInput, did_you_mean
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.replication.apply import plan_apply


async def apply(context: Context, *, name: str) -> Change:
    name, groups = name.lower(), context.settings.groups
    if name not in groups:
        hint = did_you_mean(name, groups) or " topology --propose writes the groups it recognises."
        raise BadInput(f"The config has no group {name}.{hint}")
    return await plan_apply(context, groups[name].topology(name))
