"""Probes of subscription rules. Where Azure may go either way, both pass."""

import asyncio
from collections.abc import Mapping
from uuid import UUID

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import Int, Short
from sbconsole.model.sql import CorrelationFilter, Rule, SqlFilter, Typed, possible_deliveries
from sbconsole.operations.checks.selftest.probe import probe, require
from sbconsole.operations.checks.selftest.trial import Trial, ids, sample
from sbconsole.operations.transfer.routes import RouteChanged, RouteWatch, read_route

_ROUTING = ("replay", "move", "isolate")
_TICK = 1.1  # The time of a rule's update is given in whole seconds.
_GUID = UUID("00112233-4455-6677-8899-aabbccddeeff")


async def _matches(
    trial: Trial, rule: Rule, exact: Mapping[str, object], variant: Mapping[str, object]
) -> bool:
    """Whether Azure matches the variant. Fails the probe if our evaluator was sure, and wrong."""
    topic = await trial.topic(only=rule)
    subscription = topic.with_subscription("only")
    read_back = await trial.ask(lambda: trial.administration.rules(subscription))
    require(read_back == [rule], "The rule reads back differently.")
    # The variant goes first, so that it has been routed once the exact one has arrived.
    sent = [sample("variant", properties=variant), sample("exact", properties=exact)]
    await trial.send(topic, sent)
    stored = ids(await trial.eventually(lambda: trial.peek(subscription), _has_exact))
    require("exact" in stored, "A message that matches the rule did not arrive.")
    at = trial.context.service_time(trial.namespace)
    for message in sent:
        doubts = [doubt for _, doubt in possible_deliveries([rule], message, at)]
        is_right = any(doubts) or len(doubts) == stored.count(message.message_id or "")
        require(is_right, "Azure routed a message otherwise than our evaluator foresaw.")
    return "variant" in stored


def _has_exact(messages: list[Message]) -> bool:
    return "exact" in ids(messages)


def _correlating(**properties: Typed | str | int) -> Rule:
    return Rule("rule", CorrelationFilter(properties=tuple(properties.items())))


@probe("A SQL filter on a missing property does not match.", _ROUTING, on_basic=False)
async def filter_on_missing_property(trial: Trial) -> str:
    await _matches(trial, Rule("rule", SqlFilter("n <> 1")), {"n": 2}, {})
    return "It did not match, as our evaluator foresaw."


@probe("A rule keeps its guid and short values, and matches by them.", _ROUTING, on_basic=False)
async def filter_on_typed_values(trial: Trial) -> str:
    rule = _correlating(id=Typed("guid", str(_GUID)), n=Typed("short", "7"))
    await _matches(trial, rule, {"id": _GUID, "n": Short(7)}, {"id": _GUID, "n": Short(8)})
    return "It read back the same, and matched as our evaluator foresaw."


@probe("We foresee how a correlation filter treats a key's case.", _ROUTING, on_basic=False)
async def correlation_key_case(trial: Trial) -> str:
    ignores = await _matches(trial, _correlating(Region="eu"), {"Region": "eu"}, {"region": "eu"})
    return f"It {'ignores' if ignores else 'heeds'} the case of a key."


@probe("We foresee how a correlation filter treats an integer's width.", _ROUTING, on_basic=False)
async def correlation_integer_width(trial: Trial) -> str:
    ignores = await _matches(trial, _correlating(n=7), {"n": Int(7)}, {"n": 7})
    return f"It {'ignores' if ignores else 'heeds'} the width of an integer."


@probe("A rule that is updated in place reads as changed.", _ROUTING, on_basic=False)
async def rule_put_back(trial: Trial) -> str:
    first = Rule("rule", SqlFilter("n = 1"))
    topic = await trial.topic(only=first)
    subscription = topic.with_subscription("only")

    async def update(rule: Rule) -> None:
        async def read() -> list[Rule]:
            return await trial.ask(lambda: trial.administration.rules(subscription))

        await trial.ask(lambda: trial.administration.update_rule(subscription, rule))
        found = await trial.eventually(read, lambda rules: rules == [rule])
        require(found == [rule], "The rule does not read as it was updated.")

    watch = RouteWatch(trial.context, await read_route(trial.context, topic))
    await watch.confirm_receivers([subscription])
    await asyncio.sleep(_TICK)
    await update(Rule("rule", SqlFilter("n = 2")))
    await update(first)
    try:
        await watch.confirm_receivers([subscription])
    except RouteChanged:
        return "Once put back, it shows that it was updated, so a run would notice."
    return "Once put back, it leaves no trace, so do not update rules under a run."
