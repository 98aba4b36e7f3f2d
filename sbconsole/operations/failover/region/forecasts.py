"""How many messages each scheme holds before it moves, and what the move may cost."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from sbconsole.model.fleet.readings import Health
from sbconsole.model.replication.topology import Pattern
from sbconsole.operations.failover.region.state import Forecast, MovingScheme
from sbconsole.operations.failover.region.survey import Survey
from sbconsole.operations.failover.state import FailoverAction, FailoverRequest


def count(
    found: Survey, request: FailoverRequest, scheme: MovingScheme, schemes: Sequence[MovingScheme]
) -> Forecast:
    """What the side that leaves holds. For a failback, also what waits at home."""
    snapshot, is_back = found.context.monitor.snapshot, request.action is FailoverAction.FAILBACK
    names = scheme.namespaces if is_back and scheme.is_pairing else scheme.namespaces[:1]
    readings = [r for r in map(snapshot.readings.get, names) if r]
    readings = [reading for reading in readings if reading.poll.health is not Health.SECONDARY]
    counted_at = min((r.read_at for r in readings if r.read_at and not r.poll.ok), default=None)
    if scheme.member:
        return Forecast(_held_by_member(found, scheme), counted_at=counted_at)
    held = [reading.held for reading in readings]
    if None in held:
        return Forecast(None)
    theirs = (s for s in schemes if s.member and s.member.namespace in names and not is_back)
    of_groups = sum(_held_by_member(found, group) or 0 for group in theirs)
    before = max(0, sum(filter(None, held)) - of_groups)
    return Forecast(before, counted_at=counted_at, of_groups=of_groups)


def _held_by_member(found: Survey, scheme: MovingScheme) -> int | None:
    assert scheme.member
    snapshot, member = found.snapshot, scheme.member
    entities = [*found.members(scheme.name).consumed(member), snapshot.entity(member)]
    own = {entity.address: entity for entity in entities if entity}.values()
    if not own or any(entity.is_limited for entity in own):
        return None
    return sum(entity.held for entity in own)


def with_cost(counted: Forecast, plan: Mapping[str, Any], *, is_resumed: bool) -> Forecast:
    """A later plan leaves out the cost of the steps that are done, so the greater cost stands."""
    cost = dict(plan["cost"])
    if cost["stranded"]:
        cost["stranded"] = max(0, cost["stranded"] - counted.of_groups)
    if is_resumed:
        earlier = {name: getattr(counted, name) for name in cost}
        cost = {
            n: None if None in (cost[n], was) else max(cost[n], was) for n, was in earlier.items()
        }
        return structs.replace(counted, **cost)
    before = counted.before
    if plan["scheme"] == Pattern.ALL_ACTIVE and before is not None:
        before = max(before, cost["stranded"] or 0)  # It also holds what waits to be copied.
    if plan["scheme"] == Pattern.ACTIVE_PASSIVE and "to_drain" in plan:
        before = total([before, plan["to_drain"]])
    return structs.replace(counted, before=before, **cost)


def total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
