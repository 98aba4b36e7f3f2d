"""`rule set`, `rule delete` and `rule restore`: changing a subscription's rules.

A subscription drops what no rule matches. So a rule is replaced in one request, and new rules are
added before old ones are deleted. Wherever a run is killed, the old rules or the new are in force.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Struct

from sbconsole.amqp.message import Message
from sbconsole.azure.descriptions import Description
from sbconsole.azure.rules import read_rule
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import BadInput, Refused, ServiceError
from sbconsole.model.messages.isolation import is_isolated
from sbconsole.model.report.blocks import Lines, Report, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.sql import FilterError, Rule, SqlFilter, can_match, possible_deliveries
from sbconsole.model.sql.where import require_brackets
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import now
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities import consequences
from sbconsole.operations.entities.differences import rule_text
from sbconsole.operations.entities.read_back import done, request_and_read_back
from sbconsole.operations.messages.peek import first_page
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

_SAMPLE = 100

RuleDescriptions = Mapping[str, Description]
"""By lower-cased name, since Azure ignores case."""


class SavedRules(Struct, frozen=True):
    """What the journal keeps: the XML of each rule that a run changed, or `None` if it was new."""

    subscription: Address
    before: dict[str, str | None]
    version: Literal[1] = 1


class _Edit(NamedTuple):
    name: str
    before: Description | None
    after: Description | None


async def read_rules(context: Context, subscription: Address) -> RuleDescriptions:
    request = partial(
        context.azure.administration(subscription.namespace).describe_rules, subscription
    )
    return {r.name.lower(): r for r in await context.administer(subscription.namespace, request)}


def as_rule(description: Description) -> Rule:
    return read_rule(description.name, description.element)


def _text(description: Description | None) -> str | None:
    return rule_text(as_rule(description)) if description else None


def line_that_sets(subscription: Address, rule: Rule, replaced: Rule | None) -> str | None:
    """`None` if a command line could not say all of it, such as the types of its values."""
    if not isinstance(rule.filter, SqlFilter) or rule.filter.parameters or rule.action_parameters:
        return None
    if rule.name.startswith("-") or not f"{rule.filter.expression}{rule.action}".isprintable():
        return None
    flags = ["--filter", rule.filter.expression]
    if rule.action or (replaced and replaced.action):
        flags += ["--action", rule.action or ""]
    return command_line("rule", "set", subscription, rule.name, *flags)


async def plan_rule_restore(context: Context, run: str) -> Change:
    if context.journal.entry(run).kind is not RunKind.RULE_CHANGE:
        raise BadInput(f"Run {run} changed no rule. To see the runs: journal list")
    saved = from_json(context.journal.state(run), SavedRules)
    subscription, _ = await context.locate(saved.subscription)
    wanted = {
        name: Description(xml, name).changed(CreatedAt=None) if xml else None
        for name, xml in saved.before.items()
    }
    current = await read_rules(context, subscription)
    return await plan_rule_change(context, subscription, current, wanted)


async def plan_rule_change(
    context: Context,
    subscription: Address,
    current: RuleDescriptions,
    wanted: Mapping[str, Description | None],
) -> Change:
    """`wanted` has each rule to set, and `None` for each to delete."""
    namespace = subscription.namespace
    administration = context.azure.administration(namespace)
    edits = [_Edit(name, current.get(name.lower()), new) for name, new in wanted.items()]
    edits = [edit for edit in edits if _text(edit.before) != _text(edit.after)]
    edits.sort(key=lambda edit: edit.after is None)  # Deletions come last.
    final = {**current, **{edit.name.lower(): edit.after for edit in edits}}

    async def recheck() -> None:
        if await read_rules(context, subscription) != current:
            raise Refused(f"The rules of {subscription} have changed since the plan was made.")

    async def problems(edit: _Edit) -> list[str]:
        found = _text((await read_rules(context, subscription)).get(edit.name.lower()))
        return [] if found == _text(edit.after) else [f"rule {edit.name} is {found or 'absent'}"]

    async def execute(run: Run) -> Report:
        if not edits:
            return done(f"{subscription} has these rules already.", None)
        undo = _undo(subscription, edits, run.id)
        run.note(f"The undo will be: {undo}")
        for edit in edits:
            name, before, after = edit
            run.note(f"{'Setting' if after else 'Deleting'} rule {name} of {subscription}")
            request = (
                partial(administration.put, subscription, after, name, update=bool(before))
                if after
                else partial(administration.delete_rule, subscription, name)
            )
            await request_and_read_back(context, namespace, request, partial(problems, edit))
        said = " and ".join(f"{'set' if e.after else 'deleted'} rule {e.name}" for e in edits)
        return done(f"In {subscription}, {said}.", undo)

    warnings = []
    if edits:
        old, new = ([as_rule(r) for r in side.values() if r] for side in (current, final))
        reading = await consequences.read_namespace(context, namespace)
        warnings = [
            *_routing(edits, new),
            *_isolation(subscription, old, new),
            *_no_longer_matching(await _sample(context, subscription), old, new),
            *consequences.elsewhere(context, reading, subscription),
            consequences.INFRASTRUCTURE_CODE,
        ]
    changes = [{"rule": n, "before": _text(old), "after": _text(new)} for n, old, new in edits]
    effect = "Messages that it holds already stay." if edits else "Nothing would change."
    blocks = [Lines(list(_difference(current, edits))), Lines([effect])]
    data = {"subscription": subscription, "changes": changes}
    plan = Plan(f"Change the rules of {subscription}", [namespace], blocks, warnings, data=data)
    state = SavedRules(subscription, {name: old.xml if old else None for name, old, _ in edits})
    return Change(plan, execute, recheck, RunKind.RULE_CHANGE, state)


def _undo(subscription: Address, edits: Sequence[_Edit], run: str) -> str:
    (name, before, after), *others = edits
    line = None
    if before and not others:
        line = line_that_sets(subscription, as_rule(before), as_rule(after) if after else None)
    elif not others and not name.startswith("-"):
        line = command_line("rule", "delete", subscription, name)
    return line or command_line("rule", "restore", run)


def _difference(current: RuleDescriptions, edits: Sequence[_Edit]) -> Iterator[Toned]:
    edited = {edit.name.lower() for edit in edits}
    for key, rule in current.items():
        if key not in edited:
            yield Toned(f"  {rule.name}: {_text(rule)}", Tone.MUTED)
    for name, before, after in reversed(edits):
        if before:
            yield Toned(f"- {name}: {_text(before)}", Tone.CRITICAL)
        if after:
            yield Toned(f"+ {name}: {_text(after)}", Tone.GOOD)


def _routing(edits: Sequence[_Edit], final: Sequence[Rule]) -> Iterator[str]:
    if not final:
        yield "It will have no rule, so it RECEIVES NOTHING, and senders see no error."
    for rule in (as_rule(edit.after) for edit in edits if edit.after):
        others = [other for other in final if other.name != rule.name]
        if isinstance(rule.filter, SqlFilter) and _matches_nothing(rule.filter):
            yield f"No message can match rule {rule.name}."
        if isinstance(rule.filter, SqlFilter):
            try:
                require_brackets(rule.filter.expression)
            except FilterError as error:
                yield f"Rule {rule.name} may not mean what you intend. {error}"
        if others and any(each.action for each in (rule, *others)):
            yield f"A message that matches {rule.name} and another rule is delivered twice."
        for other in others:
            if _matches_all(other) and not _matches_all(rule):
                yield (
                    f"Rule {other.name} matches every message, so {rule.name} filters nothing "
                    f"out. To delete it too, add: {command_line('--replace', other.name)}"
                )
    if len(edits) > 1 and any(as_rule(r).action for _, *sides in edits for r in sides if r):
        yield "The old and the new rules overlap for a moment, and may each deliver a copy."


def _isolation(subscription: Address, old: Sequence[Rule], new: Sequence[Rule]) -> Iterator[str]:
    if any(map(is_isolated, old)) and not all(map(is_isolated, new)):
        again = command_line("isolate", subscription.send_target)
        yield f"It will also get replays that are meant for its siblings, until you run: {again}"


def _matches_all(rule: Rule) -> bool:
    return isinstance(rule.filter, SqlFilter) and "".join(rule.filter.expression.split()) == "1=1"


def _matches_nothing(rule_filter: SqlFilter) -> bool:
    with suppress(FilterError):  # A restored rule may be one that only Azure can parse.
        return not can_match(rule_filter.expression)
    return False


async def _sample(context: Context, subscription: Address) -> list[Message]:
    with suppress(ServiceError):  # It may forward or be disabled, and the sample is only a help.
        return await first_page(context, MessageSource(subscription), _SAMPLE)
    return []


def _no_longer_matching(
    sample: Sequence[Message], old: Sequence[Rule], new: Sequence[Rule]
) -> Iterator[str]:
    def is_taken(rules: Sequence[Rule], message: Message) -> bool:
        return any(copy.doubt is None for copy in possible_deliveries(rules, message, now()))

    if lost := sum(is_taken(old, m) and not is_taken(new, m) for m in sample):
        yield (
            f"Of {count_of(len(sample), 'message')} at its head, {lost:,} would no longer match. "
            "Later messages like those will not reach it."
        )
