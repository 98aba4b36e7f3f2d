"""Every probe passes under each reading of Azure, and fails when the broker misbehaves."""

from dataclasses import fields, replace

import pytest

from sbconsole.amqp.message import REMOVE, Message
from sbconsole.commands.catalog import BUILT_IN
from sbconsole.model.messages.copies import ORIGINAL_ID
from sbconsole.operations.checks.selftest.runner import PROBES
from sbconsole.sandbox.broker.behaviour import Behaviour
from sbconsole.sandbox.broker.entities import BrokerEntity, QueueOrTopic, Subscription
from sbconsole.sandbox.broker.errors import EntityNotFound, MessageLockLost, NotAllowed
from sbconsole.sandbox.broker.namespace import BrokerNamespace
from sbconsole.sandbox.broker.queues import MessageQueue
from sbconsole.sandbox.web import administration

# What the report says under the sandbox's harsher reading, and under its kinder one.
READINGS = {
    "due-message": ("peeks as scheduled, and as scheduled", "peeks as active, and as active"),
    "default-time-to-live": ("hides", "shows"),
    "unused-credit": ("leaves messages locked", "does so too"),
    "empty-peek": ("not found", "empty page"),
    "partition-peek": ("stops there", "goes on"),
    "partition-locks": ("refused", "accepted"),
    "partition-cancellation": ("refused", "accepted"),
    "partition-size": ("refused", "accepted"),
    "fenced-queue-drains": ("refused", "allowed"),
    "forward-into-fence": ("delivered", "dead-lettered"),
    "correlation-key-case": ("ignores", "heeds"),
    "correlation-integer-width": ("ignores", "heeds"),
    "rule-put-back": ("no trace", "would notice"),
}


def probed(cli, namespace, only=(), options="", expect=0):
    line = f"selftest {namespace} --yes {options} " + " ".join(f"--only {name}" for name in only)
    return {probe["name"]: probe for probe in cli.json(line, expect)["probes"]}


def having(result, probes):
    return {name for name, probe in probes.items() if probe["result"] == result}


def be_kind(sandbox):
    sandbox.behave(**dict.fromkeys((switch.name for switch in fields(Behaviour)), False))


def test_all_pass_on_standard_within_its_credits(sandbox, cli):
    probes = probed(cli, "standard")
    assert having("skipped", probes) == {"partition-down", "list-on-basic", "list-on-secondary"}
    assert len(having("passed", probes)) == len(PROBES) - 3
    for name, (harsher, _) in READINGS.items():
        assert harsher in probes[name]["happened"], name
    assert {name for probe in probes.values() for name in probe["affects"]} <= set(BUILT_IN)
    assert not sandbox.run(sandbox.namespace("standard").entities)


def test_order_is_not_assumed_where_every_entity_is_partitioned(cli):
    assert len(having("passed", probed(cli, "premium", ["body-types", "replay-keeps-*"]))) == 3


def test_the_kinder_readings_pass_too(sandbox, cli):
    be_kind(sandbox)
    probes = probed(cli, "standard", READINGS)
    for name, (_, kinder) in READINGS.items():
        assert (probes[name]["result"], kinder in probes[name]["happened"]) == ("passed", True), (
            name
        )


@pytest.mark.parametrize(
    ("namespace", "name", "harsher", "kinder"),
    [
        ("basic", "list-on-basic", "refused", "empty"),
        ("dr-west", "list-on-secondary", "refuses", "lists them"),
        ("premium", "partition-purge", "hides", "shows"),
        ("standard", "partition-down", "counts 11 of 12", "counts 12 of 12"),
    ],
)
def test_readings_that_need_a_tier_or_a_circumstance(
    sandbox, cli, namespace, name, harsher, kinder
):
    sandbox.fault("standard", "limited")
    assert harsher in probed(cli, namespace, [name])[name]["happened"]
    be_kind(sandbox)
    assert kinder in probed(cli, namespace, [name])[name]["happened"]


def test_what_is_ruled_out_is_skipped_with_the_reason(sandbox, cli):
    sandbox.fault("standard", "limited")
    for namespace, name, reason, code in [
        ("basic", "resend-is-dropped", "Basic tier", 0),
        ("dr-east", "partition-peek", "not partitioned", 0),
        ("standard", "partition-peek", "partition is down", 0),
        ("dr-west", "batch-send", "would not make the queue", 4),
    ]:
        probe = probed(cli, namespace, [name], expect=code)[name]
        assert (probe["result"], reason in probe["happened"]) == ("skipped", True), probe


def editing(**sections):
    return (
        BrokerEntity,
        "deliver",
        lambda real, self, message, *rest: real(self, message.edit(**sections), *rest),
    )


def storing_copies(times):
    def deliver(real, self, message: Message, *rest):
        is_copy = "sbconsole-run" in message.properties
        return sum(real(self, message, *rest) for _ in range(times if is_copy else 1))

    return BrokerEntity, "deliver", deliver


def raising(error):
    def instead(*_, **__):
        raise error

    return instead


def updating(**changes):
    return (
        BrokerEntity,
        "update",
        lambda real, self, settings: real(self, replace(settings, **changes)),
    )


def peek_as_a_delivery(real, self, *args):
    for delivery in self.receive():
        self.abandon(delivery.token)
    return real(self, *args)


def locked_unseen(real, self, *args):
    sequence = real(self, *args)
    self.active.receive()
    return sequence


def first_partition_only(real, self, start, *rest):
    return real(self, start, *rest) if start == 1 else []


LOSING = BrokerEntity, "deliver", lambda *_: 0
LOSING_COPIES = storing_copies(0)
REVERSING = QueueOrTopic, "send", lambda real, self, batch, *rest: real(self, batch[::-1], *rest)
NOT_COMPLETING = MessageQueue, "complete", lambda _, self, token: self.release(token)
NOT_CANCELLING = QueueOrTopic, "cancel", lambda *_: None
UNDERCOUNTING = BrokerEntity, "counts", lambda real, self: real(self)._replace(active=0)
MATCHING_ALL = Subscription, "offer", lambda _, self, *args: self.deliver(*args)
MATCHING_NONE = Subscription, "offer", lambda *_: None
LISTING_NOTHING = BrokerNamespace, "queues", lambda *_: []

# For each probe: how the broker misbehaves, and what the report then says.
MISBEHAVIOURS = {
    "property-types": (editing(properties={"a-int": 7}), "a-int"),
    "body-types": (editing(body=b"flattened"), "body"),
    "id-types": (editing(fields={"correlation_id": "text"}), "correlation_id"),
    "large-message": (editing(body=b"cut"), "body"),
    "batch-send": (REVERSING, "in order"),
    "peek-takes-no-lock": ((MessageQueue, "peek", peek_as_a_delivery), "counted"),
    "settlement": (NOT_COMPLETING, "still there"),
    "replay-loses-nothing": (LOSING_COPIES, "0 were stored"),
    "replay-past-duplicate-detection": (editing(properties={ORIGINAL_ID: REMOVE}), "first ids"),
    "resend-is-dropped": ((QueueOrTopic, "is_new", lambda *_: True), "stored 2 times"),
    "replay-to-one-subscription": (MATCHING_ALL, "holds 2"),
    "replay-changes-nothing": (editing(fields={"subject": REMOVE}), "subject"),
    "replay-keeps-session-order": (REVERSING, "out of order"),
    "replay-only-the-selection": (storing_copies(2), "wrong messages"),
    "replay-resumes": (storing_copies(2), "10 were stored"),
    "replay-keeps-its-rate": (storing_copies(2), "12 were stored"),
    "due-message": ((MessageQueue, "peek", lambda *_: []), "does not show"),
    "pending-message": (NOT_CANCELLING, "still there"),
    "default-time-to-live": (editing(header={"ttl": 60_000}), "not an hour"),
    "long-time-to-live": (editing(fields={"absolute_expiry_time": REMOVE}), "not a year"),
    "unused-credit": ((BrokerEntity, "deliver", locked_unseen), "0 of 1"),
    "counts": (UNDERCOUNTING, "counts 0 active"),
    "missing-entity": (
        (
            BrokerNamespace,
            "_one",
            lambda real, self, kind, n: real(self, kind, n.removesuffix("-absent")),
        ),
        "as empty",
    ),
    "empty-peek": ((MessageQueue, "peek", raising(NotAllowed("No peeking"))), "No peeking"),
    "partition-peek": ((MessageQueue, "peek", first_partition_only), "of 12"),
    "partition-locks": ((MessageQueue, "renew", raising(MessageLockLost())), "lock"),
    "partition-cancellation": (NOT_CANCELLING, "still there"),
    "partition-purge": (NOT_COMPLETING, "still there"),
    "partition-size": (updating(max_size_mb=2048), "MaxSizeInMegabytes"),
    "partition-down": (UNDERCOUNTING, "no warning"),
    "fence-refuses-sends": ((QueueOrTopic, "check_writable", lambda *_: None), "taking sends"),
    "fenced-queue-drains": (LOSING_COPIES, "0 were stored"),
    "forward-into-fence": (LOSING, "neither"),
    "fence-keeps-settings": (updating(forward_dead_letters_to=None), "ForwardDeadLettered"),
    "unusual-name": (LOSING, "not there"),
    "list-entities": (LISTING_NOTHING, "not in the list"),
    "filter-on-missing-property": (MATCHING_ALL, "otherwise"),
    "filter-on-typed-values": (MATCHING_ALL, "otherwise"),
    "correlation-key-case": (MATCHING_NONE, "did not arrive"),
    "correlation-integer-width": (MATCHING_NONE, "did not arrive"),
    "rule-put-back": ((Subscription, "update_rule", lambda *_: None), "as it was updated"),
}


def test_each_probe_can_fail(sandbox, cli, misbehave):
    for name, (misbehaviour, _) in MISBEHAVIOURS.items():
        misbehave(name, *misbehaviour)
    unpartitioned = [name for name in MISBEHAVIOURS if not name.startswith("partition-")]
    probes = probed(cli, "dr-east", unpartitioned, "--timeout 2", expect=5)
    probes |= probed(cli, "standard", ["partition-*"], "--timeout 2", expect=5)
    probes |= probed(cli, "basic", ["list-on-basic"], "--timeout 1", expect=5)
    sandbox.behave(secondary_refuses_lists=False)
    misbehave("list-on-secondary", administration._Call, "_page", raising(EntityNotFound("list")))
    probes |= probed(cli, "dr-west", ["list-on-secondary"], expect=5)
    assert {p["name"]: p["happened"] for p in probes.values() if p["result"] != "failed"} == {}
    assert set(probes) == {probe.name for probe in PROBES}
    said = {name: probes[name]["happened"] for name in MISBEHAVIOURS}
    assert {name: text for name, text in said.items() if MISBEHAVIOURS[name][1] not in text} == {}
