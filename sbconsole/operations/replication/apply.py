"""Reading a group's entities as they are, and creating or mending what is amiss."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sbconsole.model.address import Address
from sbconsole.model.errors import (
    Exit,
    NotFound,
    Refused,
    ServiceError,
    Unreachable,
)
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.replication.provisioning import (
    GroupEntities,
    ProvisionAction,
    ProvisionStep,
    difference,
)
from sbconsole.model.replication.topology import Topology
from sbconsole.model.report.blocks import Lines, Report, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.sql import Rule, as_sql
from sbconsole.model.text import count_of
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind


async def _read_group(context: Context, group: Topology) -> GroupEntities:
    entities: dict[Address, Entity] = {}
    rules: dict[Address, list[Rule]] = {}

    async def read(address: Address) -> None:
        administration = context.azure.administration(address.namespace)
        with suppress(NotFound):
            entity = entities[address] = await context.retry(administration.entity, address)
            if group.pattern.replicates and entity.kind is Kind.TOPIC:
                for child in await context.retry(administration.subscriptions, entity):
                    found = await context.retry(administration.rules, child.address)
                    entities[child.address], rules[child.address] = child, found

    wanted = (needed.address for needed in group.expected({}))
    await asyncio.gather(
        *(read(a) for a in wanted if not (a.subscription and group.pattern.replicates))
    )
    order = sorted(rules, key=lambda address: (group.members.index(address.send_target), address))
    return GroupEntities(entities, {address: rules[address] for address in order})


async def _apply_step(context: Context, step: ProvisionStep) -> None:
    administration = context.azure.administration(step.address.namespace)

    async def attempt() -> None:
        match step:
            case ProvisionStep(ProvisionAction.CREATE, address, _, settings, Rule() as rule):
                await administration.create_filtered(address, rule, settings.requires_session)
            case ProvisionStep(ProvisionAction.CREATE, address, kind, settings):
                await administration.create(address, kind, settings)
            case ProvisionStep(ProvisionAction.DEAD_LETTER_ON_EXPIRY, address, kind):
                await administration.update(address, kind, dead_letter_on_expiry=True)
            case ProvisionStep(ProvisionAction.ADD_RULE, address, rule=Rule() as rule):
                await administration.create_rule(address, rule)
            case ProvisionStep(ProvisionAction.REPLACE_RULE, address, rule=Rule() as rule):
                await administration.update_rule(address, rule)
            case ProvisionStep(ProvisionAction.DELETE_RULE, address, old_rule=Rule() as rule):
                await administration.delete_rule(address, rule.name)

    await context.retry(attempt)


async def plan_apply(context: Context, group: Topology) -> Change:
    name = group.name
    steps = await _steps(context, group)

    async def recheck() -> None:
        if await _steps(context, group) != steps:
            raise Refused(f"{name} has changed since the plan was made. Run it again.")

    async def execute(run: Run) -> Report:
        return await _execute(context, group, steps, run)

    title = f"Apply {name} ({group.pattern}): {count_of(len(steps), 'change')}"
    plan = Plan(
        title if steps else f"{name} has all that it needs: nothing to change",
        list(dict.fromkeys(step.address.namespace for step in steps)),
        [Lines([line for step in steps for line in _lines(step)])] if steps else [],
        list(dict.fromkeys(_warnings(steps))),
        data={"changes": [_record(step) for step in steps]},
        name_to_type=name,
    )
    return Change(plan, execute, recheck, RunKind.REPLICATE_APPLY)


async def _steps(context: Context, group: Topology) -> list[ProvisionStep]:
    return difference(group, await _read_group(context, group))


async def _execute(
    context: Context, group: Topology, steps: Sequence[ProvisionStep], run: Run
) -> Report:
    for done, step in enumerate(steps):
        cause, code = run.stop_reason and f"It was {run.stop_reason}.", Exit.PARTIAL
        if not cause:
            run.note(f"{step.action} {step.address}")
            try:
                await _apply_step(context, step)
            except ServiceError as error:
                cause = str(error)
                code = Exit.UNKNOWN if isinstance(error, Unreachable) else Exit.FAILED
        if cause:
            note = f"{done} of {len(steps)} changes were made. It is safe to run this again."
            return Report({"applied": done}, notes=[cause, note], exit=code)
    data = {"applied": len(steps)}
    if steps and (left := await _steps(context, group)):
        lines = Lines([line for step in left for line in _lines(step)], "Still to change")
        return Report(data, [lines], notes=[f"{group.name} still differs."], exit=Exit.FAILED)
    outcome = f"Made and verified {count_of(len(steps), 'change')}." if steps else "No change."
    return Report(data, [Lines([Toned(outcome, Tone.GOOD)])])


def _warnings(steps: Sequence[ProvisionStep]) -> Iterator[str]:
    created = {step.address for step in steps if step.action is ProvisionAction.CREATE}
    for step in steps:
        if step.action is ProvisionAction.DEAD_LETTER_ON_EXPIRY:
            yield f"Changing {step.address} drops its consumers' locks: some messages will repeat."
        elif step.action is ProvisionAction.CREATE and step.rule:
            yield "A new replication subscription fills up until a task reads it."
        elif step.old_rule and step.address not in created:
            yield f"Copies that wait in {step.address} stay as the old rules made them."


def _rule_text(rule: Rule) -> str:
    action = f" -> {rule.action}" if rule.action else ""
    return f"rule {rule.name}: {as_sql(rule.filter)}{action}"


def _lines(step: ProvisionStep) -> Iterator[Toned]:
    if step.action is ProvisionAction.CREATE:
        yield Toned(f"+ {step.kind} {step.address}", Tone.GOOD)
    else:
        yield Toned(f"~ {step.kind} {step.address}", Tone.WARNING)
    if step.action is ProvisionAction.DEAD_LETTER_ON_EXPIRY:
        yield Toned("    + dead-letter expired messages", Tone.GOOD)
    if step.old_rule:
        yield Toned(f"    - {_rule_text(step.old_rule)}", Tone.CRITICAL)
    if step.rule:
        yield Toned(f"    + {_rule_text(step.rule)}", Tone.GOOD)


def _record(step: ProvisionStep) -> dict[str, Any]:
    return {
        "action": step.action,
        "address": step.address,
        "kind": step.kind,
        "settings": step.definition if step.action is ProvisionAction.CREATE else None,
        "rule": step.rule and _rule_text(step.rule),
        "old_rule": step.old_rule and _rule_text(step.old_rule),
    }
