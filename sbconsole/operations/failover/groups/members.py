"""A group's members as a plan finds them: who is in service, and where their messages wait."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from sbconsole.model.address import Address
from sbconsole.model.audit.keys import DuplicateKey
from sbconsole.model.errors import BadInput, Refusal
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.readings import Health
from sbconsole.model.replication.topology import Flow, Pattern, Topology, is_replication
from sbconsole.model.text import command_line
from sbconsole.model.times import age, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.entities.forwarding import upstream_first, with_upstream
from sbconsole.operations.entities.status import UNFENCED
from sbconsole.operations.failover.procedure import MessageImpact
from sbconsole.operations.failover.record import RecordReader
from sbconsole.operations.failover.state import (
    FailoverAction,
    FailoverState,
    Fence,
    Owed,
    OwedKind,
    StepName,
    past_runs,
)
from sbconsole.operations.monitor.snapshot import FleetSnapshot


@dataclass(frozen=True)
class Members:
    """A group's members in one snapshot. One that does not answer has its last stored reading."""

    context: Context
    group: Topology
    snapshot: FleetSnapshot

    def member(self, text: str) -> Address:
        """The member that has this address, or is the only one in this namespace."""
        members, wanted = self.group.members, Address.parse(text)
        named = [member for member in members if wanted in (member, member.namespace)]
        if len(named) != 1:
            raise BadInput(
                f"--from: {wanted} is not one member of {self.group.name}. "
                f"They are {', '.join(members)}."
            )
        return named[0]

    @property
    def key(self) -> DuplicateKey:
        """What a message and its copies have in common."""
        return DuplicateKey.parse(self.context.settings.groups[self.group.name].key)

    def name_of(self, member: Address) -> str:
        """The shortest text that `member` takes."""
        namespaces = [each.namespace for each in self.group.members]
        return member.namespace if namespaces.count(member.namespace) == 1 else member

    def backlog(self, member: Address) -> int:
        return sum(entity.active or 0 for entity in self.consumed(member))

    def health(self, member: Address) -> Health:
        return self.snapshot.readings[member.namespace].poll.health

    def is_live(self, member: Address) -> bool:
        return self.health(member) is Health.OK

    def is_counted(self, member: Address) -> bool:
        return self.is_live(member) and not any(e.is_limited for e in self.consumed(member))

    def is_down(self, member: Address) -> bool:
        return self.health(member) is Health.UNREACHABLE

    def is_throttled(self, member: Address) -> bool:
        return self.health(member) is Health.THROTTLED

    def relisted(self, member: Address, entities: Sequence[Entity]) -> Members:
        """With the member's entities as just listed, whether or not their counts are true."""
        name, readings = member.namespace, self.snapshot.readings
        reading = structs.replace(readings[name], entities={e.address: e for e in entities})
        return replace(self, snapshot=replace(self.snapshot, readings={**readings, name: reading}))

    def is_fenced(self, member: Address) -> bool:
        entity = self.snapshot.entity(member.send_target)
        return bool(self.is_live(member) and entity and not entity.definition.accepts_sends)

    def is_out(self, member: Address) -> bool:
        """Whether it is out of service. If it was down at its failover, only the journal knows."""
        if self.is_fenced(member):
            return True
        failovers = self.failovers_from(member)
        was_fenced = any(member.send_target in state.fences for state in failovers)
        return bool(failovers) and not (was_fenced and self.is_live(member))

    def describe(self, member: Address, role: str) -> str:
        if not self.is_live(member):
            return f"{role}, {'DOWN' if self.is_down(member) else self.health(member).upper()}"
        return f"{role}, fenced" if self.is_fenced(member) else role

    def failovers_from(self, member: Address) -> list[FailoverState]:
        """The failovers that took it out since it last came back, newest first."""
        found = []
        for state in self._past:
            if state.direction.target == member and StepName.UNFENCE in state.done:
                break
            if state.direction.source == member and state.request.action is FailoverAction.FAILOVER:
                found.append(state)
        return found

    @cached_property
    def _past(self) -> list[FailoverState]:
        runs = past_runs(self.context.journal, self.group.name)
        return [state for entry, state in runs if entry.closed and (state.done or state.fences)]

    def successor(self, member: Address) -> Address:
        """The first other that is fit to take over, or else the least unfit.

        Among equals, one in another region comes first.
        """
        region_of = self.snapshot.region_of
        others = [other for other in self.group.members if other != member]
        if region := region_of(member.namespace):
            others.sort(key=lambda other: region_of(other.namespace) == region)
        return min(
            others, key=lambda o: (bool(self.why_unfit(o)), not self.is_live(o), self.is_out(o))
        )

    def why_unfit(self, member: Address) -> str | None:
        """Why it cannot be given traffic."""
        if self.is_fenced(member):
            back = command_line("failback", self.group.name, "--from", self.name_of(member))
            is_standby = self.group.pattern is Pattern.ACTIVE_PASSIVE
            fences = RecordReader(self.context.journal).read().fences
            is_by_hand = member.send_target in fences and not self.failovers_from(member)
            unfence = command_line("unfence", member.send_target, "--sends")
            cure = unfence if is_standby or is_by_hand else back
            return f"{member} takes no sends. First: {cure}"
        return self.why_absent(member)

    def why_absent(self, member: Address) -> str | None:
        if self.is_down(member):
            return f"{member} is down. {self.snapshot.readings[member.namespace].poll.cause}"
        if self.is_live(member) and self.snapshot.entity(member) is None:
            return f"{member} does not exist."
        return None

    def consumed(self, member: Address) -> list[Entity]:
        """Where its consumers read: itself, or its subscriptions but those for replication."""
        entity = self.snapshot.entity(member)
        if entity is None or entity.kind is not Kind.TOPIC:
            return [entity] if entity else []
        rules, of_tasks = self.snapshot.rules_of(self.group), set(self._task_subscriptions.values())
        return [
            subscription
            for subscription in self.snapshot.subscriptions(member)
            if subscription.address not in of_tasks
            and not is_replication(subscription.address, rules[subscription.address])
        ]

    def twin(self, entity: Entity, member: Address, other: Address) -> Entity | None:
        """What stands in on `other` for one of the entities where `member` is consumed."""
        name = entity.address.subscription if entity.address != member else None
        return self.snapshot.entity(other.with_subscription(name) if name else other)

    @cached_property
    def _task_subscriptions(self) -> dict[Flow, Address]:
        return self.group.find(self.snapshot.rules_of(self.group))

    @cached_property
    def task_backlogs(self) -> dict[Flow, Entity]:
        """Where each replication task takes its messages from."""
        found = self._task_subscriptions.items()
        return {flow: entity for flow, at in found if (entity := self.snapshot.backlog_entity(at))}

    def send_targets(self, member: Address) -> list[Entity]:
        """All that must refuse sends for nothing to reach it, upstream first."""
        entities = list(self.snapshot.readings[member.namespace].entities.values())
        return upstream_first(with_upstream(entities, [member.send_target]))

    def fences_to_lift(self, member: Address) -> dict[Address, Fence]:
        """The fences that its failovers set, and the one on the member itself, whoever set it."""
        raised: dict[Address, Fence] = {}
        for state in reversed(self.failovers_from(member)):
            raised |= state.fences
        if self.is_fenced(member) and (send_target := self.snapshot.entity(member.send_target)):
            status = send_target.definition.status
            raised[send_target.address] = Fence(send_target.kind, UNFENCED.get(status, "Active"))
        return raised

    def move_lines(self, source: Address, target: Address, *selection: str) -> list[str]:
        """What to type for a subscription's messages to reach its twin, and no other consumer."""
        move = command_line("move", source, target, *selection, "--allow-redelivery")
        if any(entity.address != target for entity in self.consumed(target.send_target)):
            return [command_line("isolate", target.send_target), move]
        is_replicated = len(self.snapshot.subscriptions(target.send_target)) > 1
        return [move + " --allow-fan-out" * is_replicated]

    def last_seen(self, member: Address, entities: Sequence[Entity], what: str) -> MessageImpact:
        """What a member that cannot be read held in these entities."""
        read_at = self.snapshot.readings[member.namespace].read_at
        if read_at is None:
            return MessageImpact(None, f"{what}; {member.namespace} was never read")
        if any(entity.is_limited for entity in entities):
            return MessageImpact(None, f"{what}; a partition of it was down")
        count = sum((entity.active or 0) + (entity.scheduled or 0) for entity in entities)
        as_of = f"as of {show_duration(age(read_at))} ago"
        return MessageImpact(count, f"{what}, {as_of}" if count else as_of)

    def against_handover(self, member: Address, successor: Address) -> Iterator[Refusal]:
        if why := self.why_unfit(successor):
            yield Refusal(f"Nothing can take over from {member}: {why}")
        elif successor.send_target in (entity.address for entity in self.send_targets(member)):
            yield Refusal(f"Stopping sends to {member} would stop those to {successor} too.")

    def side_effects(self, member: Address) -> Iterator[str]:
        """Warnings about what else fencing the member does."""
        upstream = [e.address for e in self.send_targets(member) if e.address != member.send_target]
        if upstream:
            yield f"Fenced too until the failback, as they forward to it: {', '.join(upstream)}."
        if member.subscription and len(self.snapshot.subscriptions(member.send_target)) > 1:
            topic = member.send_target
            yield f"The fence is on {topic}, so its other subscriptions get nothing either."
        if not self.is_live(member):
            can = "may not be" if self.is_throttled(member) else "cannot be"
            yield f"{member} {can} fenced now. Clients that still reach it can go on sending."


def owed_move(source: Address, count: int, said: str, lines: Sequence[str]) -> Owed:
    """A rescue that is owed. Its sentence is `said`, followed by the commands in `lines`."""
    *first, move = lines
    what = f"{said} {', then '.join(lines)}"
    return Owed(OwedKind.RESCUE, source, what, move, count, next(iter(first), None))
