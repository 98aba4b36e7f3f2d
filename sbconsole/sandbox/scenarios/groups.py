"""A scenario's groups: their entities, and the replication tasks that run between them."""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import NamedTuple

from sbconsole.amqp import message as names
from sbconsole.amqp.message import REMOVE, Message, MessageSection
from sbconsole.model.sql import Rule, SqlFilter
from sbconsole.sandbox.apps import AppResource, AppTask
from sbconsole.sandbox.broker import BrokerError, MessageQueue, QueueOrTopic
from sbconsole.sandbox.broker.errors import EntityNotFound
from sbconsole.sandbox.broker.stored import BROKER_ANNOTATIONS
from sbconsole.sandbox.cloud import Cloud
from sbconsole.sandbox.control import SandboxError
from sbconsole.sandbox.iso import format_instant
from sbconsole.sandbox.resources import NamespaceResource, region_id
from sbconsole.sandbox.scenarios.format import GroupSpec

BATCH = 500
SPILLED_FROM = "spillover"

_MARK = "SET replication = 1"
_ACTIONS = {"all-active": _MARK, "active-passive": f"{_MARK}; SET sys.TimeToLive = '0:2:0'"}


class EntityReference(NamedTuple):
    """An entity by its path, as an application knows it: the operator may delete or remake it."""

    resource: NamespaceResource
    path: str

    @classmethod
    def of(cls, cloud: Cloud, address: str) -> "EntityReference":
        name, _, path = address.partition("/")
        if not path:
            raise SandboxError(f"{address!r} is not an entity's address, such as east/orders.")
        return cls(cloud.resource(name), path)

    def send(self, messages: list[Message]) -> None:
        destination = self.destination()
        self.resource.namespace.spend(len(messages) * destination.credits_per_message)
        destination.counters.requests += 1
        if destination.partitions.count == 1:
            destination.send(messages)
        else:  # a batch may not span partitions
            for message in messages:
                destination.send([message])

    def destination(self) -> QueueOrTopic:
        self.resource.namespace.check_traffic()
        destination = self.resource.namespace.destination(self.path)
        destination.check_writable()
        return destination

    def source(self) -> MessageQueue:
        self.resource.namespace.check_traffic()
        self.resource.namespace.spend(1)
        return self.resource.namespace.resolve(self.path)


class ScenarioTask(NamedTuple):
    """Receives from one entity, sends each message where `route` says, then settles."""

    source: EntityReference
    target: EntityReference
    route: Callable[[Message], tuple[EntityReference, Message]]

    def run(self) -> None:
        if not self.source.resource.can_replicate:
            return
        self.target.destination()  # so that nothing is locked while the target is away
        queue = self.source.source()
        for token, message in queue.receive(BATCH):
            entity, copy = self.route(message)
            try:
                entity.send([copy])
            except BrokerError:
                queue.release(token)
            else:
                queue.complete(token)


def provision(cloud: Cloud, group: GroupSpec) -> list[ScenarioTask]:
    """Add what the pattern needs to its members, and return its tasks."""
    members = [EntityReference.of(cloud, address) for address in group.members]
    for member, address in zip(members, group.members, strict=True):
        if address.partition("/")[0].lower() in cloud.aliases:
            instead = f"{member.resource.name}/{member.path}"
            raise SandboxError(f"A member names its namespace, not an alias: give {instead}.")
        member.resource.namespace.entity(member.path)
    if group.pattern == "spillover":
        partners = zip(members, members[1:] + members[:1], strict=True)
        return [_spillover(source, target) for source, target in partners]
    if group.pattern not in _ACTIONS:
        return []
    rule = Rule("replicate", SqlFilter("replication IS NULL"), _ACTIONS[group.pattern])
    links = permutations(members, 2)
    one_way = group.pattern == "active-passive"
    return [_replication(a, b, rule) for a, b in links if a is members[0] or not one_way]


def deploy(cloud: Cloud, group: GroupSpec, tasks: list[ScenarioTask]) -> AppResource | None:
    """Add the group's app, with a workflow or function for each task, in the same order."""
    if (spec := group.app) is None:
        return None
    if not tasks:
        raise SandboxError(f"A {group.pattern} group has no tasks for an app to run.")
    if any(app.name == spec.name for app in cloud.apps):
        raise SandboxError(f"The app {spec.name!r} belongs to another group.")
    owner = tasks[0].source.resource
    app = AppResource(spec.name, spec.kind, region_id(spec.region or owner.region), owner)
    for source, target, _ in tasks:
        name = f"{source.resource.name}-to-{target.resource.name}"
        app.tasks.append(AppTask(name, source.path, target.path))
    cloud.apps.append(app)
    return app


def _replication(source: EntityReference, target: EntityReference, rule: Rule) -> ScenarioTask:
    topic = source.resource.namespace.topic(source.path)
    subscription = topic.create_subscription(f"replicate-to-{target.resource.name}", rules=[rule])
    return ScenarioTask(
        EntityReference(source.resource, subscription.path), target, partial(_stamped, target)
    )


def _stamped(target: EntityReference, message: Message) -> tuple[EntityReference, Message]:
    hop = {
        "repl-enqueue-time": format_instant(message.annotations[names.ENQUEUED_TIME] / 1000),
        "repl-sequence": str(message.sequence_number),
    }
    earlier = message.properties
    stamps = {
        name: f"{earlier[name]};{new}" if name in earlier else new for name, new in hop.items()
    }
    return target, _resendable(message, stamps)


def _spillover(source: EntityReference, target: EntityReference) -> ScenarioTask:
    namespace = source.resource.namespace
    queue = namespace.queue(source.path)
    queue.update(dead_letter_on_expiry=True)
    parking = EntityReference(source.resource, f"{source.path}-parking")
    try:
        namespace.queue(parking.path)
    except EntityNotFound:
        namespace.create_queue(parking.path)
    spilled = {
        SPILLED_FROM: f"{source.resource.name}/{source.path}",
        names.DEAD_LETTER_REASON: REMOVE,
        names.DEAD_LETTER_DESCRIPTION: REMOVE,
    }

    def route(message: Message) -> tuple[EntityReference, Message]:
        if SPILLED_FROM in message.properties:
            return parking, _resendable(message.edit(header={"ttl": REMOVE}), {})
        return target, _resendable(message, spilled)

    return ScenarioTask(EntityReference(source.resource, queue.dead_letters.path), target, route)


def _resendable(message: Message, properties: names.Changes) -> Message:
    return message.edit(
        annotations=dict.fromkeys(BROKER_ANNOTATIONS, REMOVE),
        properties=properties,
        without=[MessageSection.DELIVERY_ANNOTATIONS],
    )
