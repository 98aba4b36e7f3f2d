"""A departing member's backlog: what has no copy elsewhere is moved, and the rest is named."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from msgspec import structs

from sbconsole.amqp.message import MessageState
from sbconsole.model.address import Address, MessageSource, SubQueue
from sbconsole.model.errors import Denied, ServiceError
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.messages.selection import Selection
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.failover import passes
from sbconsole.operations.failover.geodr import markers
from sbconsole.operations.failover.groups import moves, sampling, steps
from sbconsole.operations.failover.groups.moves import Wanted
from sbconsole.operations.failover.procedure import Cost, MessageImpact
from sbconsole.operations.failover.state import Owed, OwedKind
from sbconsole.operations.failover.step_context import StepContext
from sbconsole.operations.transfer import Rescue, guards
from sbconsole.operations.transfer.scanning import plan_transfer
from sbconsole.store.ledger import MessageStage

_SAMPLE = Selection(limit=25)
_SCHEDULED_ON_A_TOPIC = " They are scheduled, and reach its subscriptions only when they are due."


class BacklogMove(NamedTuple):
    """An entity of the departing member, and where the messages of one of its sub-queues go."""

    entity: Entity
    target: Address
    sub_queue: SubQueue = SubQueue.MAIN
    fans_out: bool = False
    """Whether every subscription of the target should get a copy."""

    @property
    def source(self) -> MessageSource:
        return MessageSource(self.entity.address, self.sub_queue)

    @property
    def request(self) -> Rescue:
        return passes.rescue_request(self.source, self.target, fans_out=self.fans_out)


class BacklogRescue:
    """Moves a member's whole backlog to its successor. `policies` adapts it to each pattern."""

    leaves_copies = False
    """Whether the messages that stay behind have a copy on the successor."""

    def __init__(self, departure: steps.Departure) -> None:
        self.departure, self.members = departure, departure.members
        self.member, self.successor = departure.member, departure.successor
        self.context, self.snapshot = self.members.context, self.members.snapshot
        self._plain: set[Address] = set()
        """The queues that held nothing for a fence to hide, when this process fenced them."""

    @cached_property
    def entities(self) -> list[Entity]:
        """Where the member may hold the only copy of a message."""
        own = self.snapshot.entity(self.member)
        topics = [own] if own and own.kind is Kind.TOPIC else []
        return [*self.members.consumed(self.member), *topics]

    @property
    def is_possible(self) -> bool:
        return self.members.is_live(self.member) or self.members.is_throttled(self.member)

    def moves(self) -> Iterator[BacklogMove]:
        for entity in filter(steps.can_receive, self.entities):
            if twin := self.members.twin(entity, self.member, self.successor):
                # A queue forwards as it always did. A topic's other subscriptions have theirs.
                yield BacklogMove(entity, twin.address, fans_out=twin.kind is Kind.QUEUE)

    async def wanted(self, move: BacklogMove, seconds: float) -> Wanted:
        return lambda message: message.state is not MessageState.DEFERRED

    async def count(self, move: BacklogMove) -> int:
        if move.source.is_dead_letters:
            return move.entity.dead_letter or 0
        return (move.entity.active or 0) + (move.entity.scheduled or 0)

    def repeats(self, moving: int) -> MessageImpact:
        return MessageImpact(0)

    def why_stranded(self) -> str:
        """Explains the cost when no rescue is possible."""
        return f"they wait on {self.member}"

    def drops_duplicates(self, move: BacklogMove) -> bool:
        send_target = self.snapshot.entity(move.target.send_target)
        return bool(send_target and send_target.definition.duplicate_window)

    async def forecast(self) -> tuple[Cost, int | None, list[str]]:
        """The cost, how many messages would move, and warnings."""
        if not self.members.is_live(self.member):
            why = f"at most, if {self.member.namespace} lets none be moved"
            why = why if self.is_possible else self.why_stranded()
            return Cost(self.members.last_seen(self.member, self.entities, why)), None, []
        if any(entity.is_limited for entity in self.entities):
            return Cost(MessageImpact(None, f"a partition of {self.member} is down")), None, []
        moving, copied, warnings = 0, 0, []
        for move in self.moves():
            count = await self.count(move)
            if not move.source.is_dead_letters:
                copied += max(0, move.entity.held - move.entity.dead - count)
            if count and (obstacle := await self._obstacle(move)):
                warnings.append(obstacle)
            elif count:
                moving += count
                warnings += self._cautions(move)
        stranded = max(0, sum(entity.held for entity in self.entities) - moving - copied)
        why = f"they stay on {self.member}: they are dead letters, or cannot be moved"
        cost = Cost(MessageImpact(stranded, why if stranded else ""), repeated=self.repeats(moving))
        if self._queues:
            warnings.append(
                f"If {self.member} holds scheduled or expiring messages, or cannot be peeked in "
                "full before it is fenced, sends may be allowed for a moment to reach them."
            )
        return cost, moving, list(dict.fromkeys(warnings))

    async def _obstacle(self, move: BacklogMove) -> str | None:
        """What the transfer's own guards will say. That never blocks the failover."""
        with suppress(ServiceError):
            sample = await plan_transfer(
                self.context, structs.replace(move.request, selection=_SAMPLE)
            )
            for refusal in guards.refusals(self.context, sample):
                return f"{move.source} will not be rescued. {refusal.cause}"
        return None

    def _cautions(self, move: BacklogMove) -> Iterator[str]:
        if self.drops_duplicates(move):
            yield passes.new_ids_warning(move.target.send_target)
        if move.entity.definition.requires_session and not move.source.is_dead_letters:
            yield f"Rescued messages join their sessions on {move.target} behind any newer ones."

    @property
    def _queues(self) -> list[Entity]:
        return [entity for entity in self.entities if entity.kind is Kind.QUEUE]

    async def fence(self, step: StepContext) -> None:
        """Looks at the queues first, so that the rescue need not lift the fence to peek."""
        if self.members.is_live(self.member):
            await self._prove_endpoints(step)
            for queue in self._queues:
                if await sampling.is_plain(self.context, queue):
                    self._plain.add(queue.address)
        await self.departure.fence(step)

    async def _prove_endpoints(self, step: StepContext) -> None:
        """A side that does not answer, or a sign-in that may not make a marker, stops nothing."""
        await self.departure.require_two_namespaces(step)
        ends = (end for move in self.moves() for end in (move.entity.address, move.target))
        for namespace in dict.fromkeys(end.namespace for end in ends):
            try:
                await markers.require_endpoints_agree(step, namespace)
            except ServiceError as error:
                step.note(f"Not proved that the endpoints of {namespace} agree. {error}")

    async def _is_plain(self, step: StepContext, address: Address) -> bool:
        """A message may have been scheduled between the peek and the fence."""
        if address not in self._plain:
            return False
        reading = partial(self.context.azure.administration(address.namespace).entity, address)
        return (await step.persist(address, reading)).scheduled == 0

    async def take(self, step: StepContext) -> None:
        await self.departure.fence(step)  # A rerun may reach a member that was down before.
        if self.departure.failure or not self.is_possible:
            self._give_up(step)
        elif self.members.is_live(self.member):
            await self.move_all(step)
            await self._name_what_stays(step)
        else:
            await self._move_uncounted(step)

    async def move_all(self, step: StepContext) -> None:
        await self._prove_endpoints(step)
        for move in self.moves():
            wanted = await self.wanted(move, sampling.FOR_A_STEP)
            is_plain = await self._is_plain(step, move.entity.address)
            await move_backlog(step, move, wanted, is_plain=is_plain)

    async def _move_uncounted(self, step: StepContext) -> None:
        """A rescue goes by peeks, so it works although the counts read zero."""
        member, namespace = self.member, self.member.namespace
        administration = self.context.azure.administration(namespace)
        entities = await step.persist(f"the entities of {namespace}", administration.entities)
        members = self.members.relisted(member, entities)
        await type(self)(steps.Departure(members, member, self.successor)).move_all(step)
        said = f"{namespace} is throttled, so what is left on it was not counted."
        step.report("stranded", None)
        again = self.departure.again(step)
        owed = Owed(OwedKind.RESCUE, member, f"{said} Later: {again}", again)
        step.owe("stranded", owed, incomplete=True)

    def _give_up(self, step: StepContext) -> None:
        said = f"NOT RESCUED: the backlog of {self.member}."
        # At these stages a copy may be stored although its original is not known to be removed.
        counts = (ledger.counts() for ledger in passes.ledgers(step).values())
        if twice := sum(each[MessageStage.JOURNALLED] + each[MessageStage.SENT] for each in counts):
            said += f" Up to {twice:,} of it may be on {self.successor} already."
        if not self.departure.failure:
            said += " It was not answering when the plan was made."
        again = self.departure.again(step)
        step.report("stranded", None)
        owed = Owed(OwedKind.RESCUE, self.member, f"{said} Once it answers: {again}", again)
        step.owe("stranded", owed, incomplete=not self.leaves_copies)

    async def _name_what_stays(self, step: StepContext) -> None:
        administration = self.context.azure.administration(self.member.namespace)
        copied = {move.entity.address for move in self.moves() if self.leaves_copies}
        stranded, is_counted = 0, True
        for address in (entity.address for entity in self.entities):
            with suppress(Denied):
                entity = await step.persist(address, partial(administration.entity, address))
                if entity.is_limited:
                    is_counted, again = False, step.request.line(stop_after=None)
                    said = f"A partition of {address} is down. Once it is back: {again}"
                    owed = Owed(OwedKind.RESCUE, address, said, again)
                    step.owe(f"left {address}", owed, incomplete=True)
                    continue
                waiting = 0 if address in copied else entity.held - entity.dead
                if entity.dead_letter:
                    await passes.find_copied_dead_letters(step, address)
                not_stranded = len(passes.copied_dead_letters(step, address).surely)
                stranded += waiting + max(0, entity.dead - not_stranded)
                self._owe_what_stays(step, entity, waiting)
        step.report("stranded", stranded if is_counted else None)

    def _owe_what_stays(self, step: StepContext, entity: Entity, waiting: int) -> None:
        address = entity.address
        step.remark(f"left {address}", "")
        if waiting:
            why = _SCHEDULED_ON_A_TOPIC if entity.kind is Kind.TOPIC else ""
            look, again = command_line("peek", address), self.departure.again(step)
            said = f"Left on {address}: {count_of(waiting, 'message')}.{why} To see them: {look}"
            owed = Owed(OwedKind.RESCUE, address, f"{said}. To try again: {again}", again, waiting)
            step.owe(f"left {address}", owed, incomplete=True)
        self.departure.owe_dead_letters(step, entity)


async def move_backlog(
    step: StepContext, move: BacklogMove, wanted: Wanted, *, is_plain: bool = False
) -> None:
    """Reports what was moved, even if the move breaks off."""
    report = partial(_report, step, move)
    done = await moves.take(
        step, move.entity, move.request, wanted, is_plain=is_plain, on_broken_off=report
    )
    report(done)
    _owe_the_unmoved(step, move, done)


def _report(step: StepContext, move: BacklogMove, done: passes.Passes) -> None:
    source = move.source
    doubled = [number for result in done.results.values() for number in result.possible_duplicates]
    twice = len(doubled)
    not_removed = sum(done.not_removed.values())
    unacknowledged = sum(result.unacknowledged for result in done.results.values())
    record = {
        "source": str(source),
        "target": move.target,
        "moved": done.taken,
        "changed_ids": done.changed_ids,
        "left": done.left,
        "copied_not_removed": not_removed,
        "possible_duplicates": twice,
        "possible_duplicate_numbers": doubled,
        "originals": done.archive if done.taken else None,
    }
    passes.report_move(step, "source", twice, record)
    step.report("moved", sum(each["moved"] for each in step.state.results["moves"]))
    if done.taken:
        said = f"Moved {count_of(done.taken, 'message')} from {source} to {move.target}"
        said += f"; {twice:,} may be there twice, under the same id" if twice else ""
        said += f"; {done.changed_ids:,} have a new id" if done.changed_ids else ""
        step.remark(f"moved {source}", f"{said}. The originals are in {done.archive}")
    elif twice:
        said = f"{count_of(twice, 'message')} of {source} may arrive twice"
        step.remark(f"moved {source}", f"{said}: there, and on {move.target}.")
    both = [f"{not_removed:,} are"] * bool(not_removed)
    both += [f"{unacknowledged:,} may be"] * bool(unacknowledged)
    said = f"Of the messages still on {source.address}, {' and '.join(both)} on {move.target} too."
    step.remark(f"copied {source}", said if both else "")


def _owe_the_unmoved(step: StepContext, move: BacklogMove, done: passes.Passes) -> None:
    source = move.source
    if done.left != 0:
        by_hand = command_line("move", source.address, move.target, *source.arguments[1:])
        said = f"Not all of {source} could be moved. {done.why_left}".strip()
        said += f" To try again: {by_hand}"
        owed = Owed(OwedKind.RESCUE, str(source), said, by_hand, done.left)
        step.owe(f"unmoved {source}", owed, incomplete=True)
