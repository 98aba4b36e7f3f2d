"""The fences that a run finds up although it did not raise them, and what it does with each.

A status does not say who set it. It may be the fence of a run that stopped on another machine,
which must be lifted, or the wish of the entity's owner, which must stay. The journal is asked
first, and the operator decides the rest with `--adopt-fences` and `--keep-fence`.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

import msgspec

from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json
from sbconsole.model.errors import (
    BadInput,
    Denied,
    Refusal,
    Refused,
    StoreUnusable,
    WayOut,
    did_you_mean,
)
from sbconsole.model.fleet.entities import Entity, Kind, StatusChange
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.text import command_line, some_of
from sbconsole.operations.entities.status import UNFENCED
from sbconsole.operations.failover import fences
from sbconsole.operations.failover.procedure import FailoverStep
from sbconsole.operations.failover.state import (
    FailoverRequest,
    FailoverState,
    Fence,
    Owed,
    OwedKind,
    StepName,
    state_of,
)
from sbconsole.operations.failover.step_context import StepContext, WaitTimedOut
from sbconsole.store.journal import Journal, RunKind

_KEPT = "fences kept"

_History = list[FailoverState | StatusChange]


class _Origin(Enum):
    EARLIER_RUN = auto()
    FENCE_COMMAND = auto()
    UNKNOWN = auto()


@dataclass
class ForeignFences:
    """The fences that a plan has met, sorted by what the run will do with them."""

    request: FailoverRequest
    adopted: dict[Address, Fence] = field(default_factory=dict)
    kept: list[Address] = field(default_factory=list)
    unexplained: list[Address] = field(default_factory=list)

    @property
    def refusals(self) -> list[Refusal]:
        if not self.unexplained:
            return []
        paths = dict.fromkeys(address.path for address in self.unexplained)
        keeping = command_line(*(word for path in paths for word in ("--keep-fence", path)))
        advice = (
            "If another run left them, make sure that it has stopped, and give --adopt-fences: "
            f"this run then lifts them as its own. To keep them closed on purpose: {keeping}"
        )
        ways_out = "--adopt-fences", WayOut("--keep-fence", metavar="PATH")
        return [Refusal(self._cause, *ways_out, advice=advice)]

    @property
    def _cause(self) -> str:
        listed = some_of(self.unexplained)
        return f"Sends are refused by {listed}, and this journal does not say why."

    def warnings(self, *, goes_ahead: bool = False) -> Iterator[str]:
        """With `goes_ahead`, the run is too urgent to be refused."""
        if self.adopted:
            yield f"This run takes these fences as its own: {some_of(list(self.adopted))}."
        if self.kept:
            yield f"These go on refusing sends, on purpose: {some_of(self.kept)}."
        if self.unexplained and goes_ahead:
            yield f"{self._cause} They stay closed, unless you give --adopt-fences."

    async def remember_kept(self, step: StepContext) -> None:
        step.remember(_KEPT, [address.path for address in self.kept])

    async def adopt(self, step: StepContext) -> None:
        step.state.fences |= self.adopted
        await self.remember_kept(step)


def meet(
    journal: Journal,
    request: FailoverRequest,
    entities: Iterable[Entity],
    own: Iterable[Address] = (),
) -> ForeignFences:
    """Sorts the closed queues and topics among `entities`, leaving out the run's `own` fences."""
    entities, own, found = list(entities), set(own), ForeignFences(request)
    paths = {entity.address.path for entity in entities}
    for path in request.keep_fence:
        if paths and path not in paths:
            hint = did_you_mean(path, paths) or " Give its path, without the namespace."
            raise BadInput(f"--keep-fence: {request.name} has no entity {path}.{hint}")
    closed = [entity for entity in entities if _is_closed(entity) and entity.address not in own]
    history = list(_history(journal, request.name)) if closed else []
    of_groups = _left_by_other_groups(journal, request.name) if closed else set()
    for entity in closed:
        address, origin = entity.address, _origin(entity, history)
        is_a_groups = origin is _Origin.UNKNOWN and address in of_groups
        if address.path in request.keep_fence or origin is _Origin.FENCE_COMMAND or is_a_groups:
            found.kept.append(address)
        elif request.adopt_fences or origin is _Origin.EARLIER_RUN:
            found.adopted[address] = fence_on(entity)
        else:
            found.unexplained.append(address)
    return found


def fence_on(entity: Entity) -> Fence:
    return Fence(entity.kind, UNFENCED[entity.definition.status])


def _is_closed(entity: Entity) -> bool:
    return entity.kind is not Kind.SUBSCRIPTION and entity.definition.status in UNFENCED


def _history(journal: Journal, name: str) -> Iterator[FailoverState | StatusChange]:
    """The runs of `name` and every `fence` and `unfence`, newest first."""
    with suppress(StoreUnusable):
        for entry in journal.entries():
            with suppress(Refused, msgspec.DecodeError):  # Another version may have stored it.
                if entry.kind is RunKind.FENCE and entry.status != "failed":
                    yield from_json(journal.state(entry.run), StatusChange)
                elif entry.kind is RunKind.FAILOVER:
                    state = state_of(journal, entry.run)
                    if state.request.name == name:
                        yield state


def _left_by_other_groups(journal: Journal, name: str) -> set[Address]:
    """The fences that keep members of other groups out of service, until their own failbacks."""
    found, returned = set[Address](), set[tuple[str, str]]()
    with suppress(StoreUnusable):
        for entry in (entry for entry in journal.entries() if entry.kind is RunKind.FAILOVER):
            with suppress(Refused, msgspec.DecodeError):
                state = state_of(journal, entry.run)
                group, direction = state.request.name, state.direction
                if group == name or direction.scheme not in list(Pattern):
                    continue
                if StepName.UNFENCE in state.done:
                    returned.add((group, direction.target))
                elif StepName.VERIFY in state.done and (group, direction.source) not in returned:
                    found.update(state.fences)
    return found


def _origin(entity: Entity, history: _History) -> _Origin:
    """Follows the status back through the journal, and across each Geo-DR switch that copied it."""
    address, status, is_superseded = entity.address, entity.definition.status, False
    for event in history:
        if isinstance(event, StatusChange):
            if event.fenced == address and event.before != event.after:
                return _Origin.FENCE_COMMAND if event.after == status else _Origin.UNKNOWN
            continue
        fence = event.fences.get(address)
        if fence and fence.status == UNFENCED[status]:
            return _Origin.UNKNOWN if is_superseded else _Origin.EARLIER_RUN
        # A run that ended has dealt with the fences of all the runs before it.
        is_superseded |= StepName.VERIFY in event.done
        if StepName.FAILOVER in event.done and event.direction.target == address.namespace:
            address = address.with_namespace(event.direction.source)
    return _Origin.UNKNOWN


def lifting_steps(found: ForeignFences, namespace: str) -> list[FailoverStep]:
    """For a failover that raises no fences itself. `namespace` serves once it has switched."""

    async def lift(step: StepContext) -> None:
        # The plan may have had only an old reading of a side that is down.
        adopted = {address.path for address in found.adopted}
        for entity in filter(_is_closed, await _send_targets(step, namespace)):
            is_adopted = step.request.adopt_fences or entity.address.path in adopted
            if is_adopted and not _is_kept(step, entity.address):
                step.state.fences[entity.address] = fence_on(entity)
        step.save()
        await fences.lift(step, fences.raised_in(step, namespace))

    step = FailoverStep(StepName.UNFENCE, f"Lift the adopted fences on {namespace}.", lift)
    return [step] if found.adopted or found.request.adopt_fences else []


async def _send_targets(step: StepContext, namespace: str) -> list[Entity]:
    administration = step.context.azure.administration(namespace)
    entities = await step.persist(f"the entities of {namespace}", administration.entities)
    return [entity for entity in entities if entity.kind is not Kind.SUBSCRIPTION]


def _is_kept(step: StepContext, address: Address) -> bool:
    return address.path in (*(step.recall(_KEPT, list[str]) or ()), *step.request.keep_fence)


async def verify_open(
    step: StepContext,
    namespace: str,
    only: Collection[Address] | None = None,
    *,
    is_partial: bool = True,
) -> None:
    """A run is verified only if the side that serves, or `only` these of it, take sends.

    With `is_partial`, a fence that is not known to be meant also makes the run exit 4.
    """
    try:
        entities = await _send_targets(step, namespace)
    except (Denied, WaitTimedOut) as error:
        step.remark("sends", f"Whether {namespace} takes sends could not be read. {error}")
        return
    entities = [entity for entity in entities if only is None or entity.address in only]
    closed = [entity.address for entity in entities if _is_closed(entity)]
    for address in closed:
        is_kept, opening = _is_kept(step, address), command_line("unfence", address, "--sends")
        why = ", since its fence was kept" if is_kept else ""
        said = f"{address} refuses sends{why}. To open it: {opening}"
        # The command that names an entity has said that it is not meant to serve.
        if address.path in step.request.keep_fence and len(closed) < len(entities):
            step.remark(f"closed {address}", said)
        else:
            owed = Owed(OwedKind.UNFENCE, address, said, opening)
            step.owe(f"closed {address}", owed, incomplete=is_partial and not is_kept)
