"""`entity create`: a restore of one entity that is described on the command line."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sbconsole.azure.descriptions import Description
from sbconsole.azure.entity_keys import policies
from sbconsole.azure.rules import describe_rule, read_rule
from sbconsole.model.address import Address, nearest_entity
from sbconsole.model.errors import BadInput, NotFound, Refusal, Refused
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.report.blocks import Cell, Facts, Report
from sbconsole.model.report.plans import Plan
from sbconsole.model.sql import Rule
from sbconsole.model.text import command_line
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities import consequences
from sbconsole.operations.entities.backup import SavedEntity
from sbconsole.operations.entities.differences import rule_text
from sbconsole.operations.entities.read_back import done, read_description, request_and_read_back
from sbconsole.operations.entities.restore import compare, take
from sbconsole.operations.entities.rule_input import sql_filter
from sbconsole.operations.entities.settings import BY_ELEMENT, parse_settings, values_of
from sbconsole.operations.entities.update import not_as_set
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

_NAME = re.compile(r"[\w./$~-]+", re.ASCII)
_LONGEST_NAME, _LONGEST_SUBSCRIPTION = 260, 50
_WINDOW = "DuplicateDetectionHistoryTimeWindow"


def blank(kind: Kind, condition: str | None) -> SavedEntity:
    """An entity with Azure's defaults. `condition` is a subscription's first rule."""
    rule = Rule("$Default", sql_filter("1=1" if condition is None else condition))
    rule.validate()
    rules = (describe_rule(rule),) if kind is Kind.SUBSCRIPTION else ()
    return SavedEntity(kind, Description.empty(kind), rules)


async def plan_creation(
    context: Context, address: Address, spelt: str, model: SavedEntity, pairs: Sequence[str]
) -> Change:
    """`spelt` is its name as it was typed, since Azure keeps the case."""
    namespace, kind = address.namespace, model.kind
    longest = _LONGEST_SUBSCRIPTION if address.subscription else _LONGEST_NAME
    if len(spelt) > longest or not _NAME.fullmatch(spelt):
        raise BadInput(
            f"Azure takes a {kind}'s name of at most {longest} letters, digits, dots, hyphens "
            f"and underscores, not {spelt[:60]!r}."
        )
    elements = parse_settings(pairs, address, kind)
    if _WINDOW in elements:  # A window alone would do nothing.
        elements = {"RequiresDuplicateDetection": "true", **elements}
    describe = partial(read_description, context, address)
    reading = await consequences.read_namespace(context, namespace)
    elements = consequences.with_forward_urls(context, reading, address, elements)
    wanted = model.without_keys().changed(**{"Status": "Active", **elements})
    wanted = replace(wanted, description=replace(wanted.description, name=spelt))

    async def require_absent() -> None:
        with suppress(NotFound):
            await describe()
            change = command_line("entity", "set", address, *(pairs or ["KEY=VALUE"]))
            raise Refused(f"{address} exists already. To change it: {change}")

    await require_absent()
    restoration = await compare(context, namespace, {address: wanted})
    if not restoration.steps:
        topic = address.send_target
        if topic in reading.entities:
            raise BadInput(f"{topic} is a queue. Only a topic has subscriptions.")
        hint = nearest_entity(topic, reading.entities)
        create = command_line("entity", "create", topic, "--kind", "topic")
        raise BadInput(f"There is no topic {topic}.{hint or f' To create it: {create}'}")
    values = partial(values_of, kind, tier=reading.tier)
    asked = {BY_ELEMENT[name].key for name in elements}
    shown = {
        key: value
        for key, value in values(wanted.description).items()
        if key in asked or (model.description.name and value not in ("", "false", "never"))
    }

    undo = command_line("entity", "delete", address)

    async def execute(run: Run) -> Report:
        found: dict[str, str] = {}

        async def create() -> None:
            """After a throttled request, this starts again with the steps that are left."""
            while restoration.steps:
                run.note(str(restoration.steps[0]))
                await take(context, restoration.steps[0])
                del restoration.steps[0]

        async def problems() -> list[str]:
            if left := (await compare(context, namespace, {address: wanted}, [address])).steps:
                return [f"this is not done: {left[0]}"]
            found.update(values(await describe()))
            # A partitioned Premium namespace reports the size of all its partitions.
            is_scaled = bool(reading.resource and (reading.resource.partitions or 1) > 1)
            checked = asked - {"max-size"} if is_scaled else asked
            return not_as_set({key: shown[key] for key in checked}, found)

        await request_and_read_back(context, namespace, create, problems)
        return done(f"Created {kind} {address}.", undo, {"settings": found})

    facts: list[tuple[str, Cell]] = [*shown.items()] or [("Settings", "Azure's defaults")]
    facts += [(f"rule {r.name}", rule_text(read_rule(r.name, r.element))) for r in wanted.rules]
    refusals = list(consequences.impossible(reading, address, kind, elements, wanted.definition))
    if reading.tier == "Basic" and kind is not Kind.QUEUE:
        refusals.append(Refusal(f"{namespace} is Basic, which has no topics."))
    warnings = [] if refusals else _warnings(wanted, restoration.warnings)
    warnings += consequences.elsewhere(context, reading, address)
    data = {"address": address, "kind": kind, "settings": shown, "undo": undo}
    plan = Plan(f"Create {kind} {address}", [namespace], [Facts(facts)], warnings, refusals, data)
    return Change(plan, execute, require_absent, RunKind.ENTITY_CHANGE)


def _warnings(entity: SavedEntity, of_restore: Mapping[str, bool]) -> list[str]:
    found = [text for text, of_backup in of_restore.items() if not of_backup]
    if names := policies(entity.description):
        found.append(f"Its access policies get new keys: {', '.join(names)}.")
    if entity.kind is Kind.TOPIC:
        found.append("Until it has a subscription, it accepts messages and drops them.")
    if entity.kind is Kind.SUBSCRIPTION and not entity.definition.forward_to:
        found.append("If nothing consumes it, it fills the topic, which then refuses every send.")
    if entity.definition.auto_delete_after:
        found.append("Once it has been idle for this long, Azure DELETES it with its messages.")
    return [*found, "Infrastructure code does not know of it, and a deployment may remove it."]
