"""`reprotect`: the alias stays where it is, and gets a secondary again."""

from sbconsole.model.errors import Refused
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.operations.context import Context
from sbconsole.operations.failover.geodr import aliases, partners
from sbconsole.operations.failover.geodr.pairing import Pairing
from sbconsole.operations.failover.procedure import Procedure, SideSummary
from sbconsole.operations.failover.state import Direction, FailoverRequest, FailoverState
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads


async def prepare(
    context: Context,
    snapshot: FleetSnapshot,
    request: FailoverRequest,
    earlier: FailoverState | None,
) -> Procedure:
    partners.check_flags(context, request)
    direction = earlier.direction if earlier else _direction(context, snapshot, request)
    live, partner = direction.source, str(direction.partner)
    snapshot = await context.monitor.read(Reads.DEPTHS, [live, partner])
    pairing = Pairing(context, snapshot, request, direction, partner, earlier)
    live_now, partner_now = pairing.roles()
    sides = [SideSummary(live, live_now, "primary"), SideSummary(partner, partner_now, "secondary")]
    steps = [*pairing.steps(), aliases.verify_step(direction)]
    title = f"Protect {request.name}: pair {live} with {partner}"
    return await pairing.checked(
        Procedure(title, direction, [live, partner], sides, steps, snapshot=snapshot)
    )


def _direction(context: Context, snapshot: FleetSnapshot, request: FailoverRequest) -> Direction:
    pair = aliases.live_pair(snapshot, request.name)
    if pair.secondary and pair.state != "failed":
        raise Refused(f"{request.name} is paired already: {pair.primary} with {pair.secondary}.")
    live, partner = str(pair.primary), partners.choose(context.journal, snapshot, request, pair)
    to_empty = () if pair.secondary or request.partner else (partner,)
    return Direction(GEO_DR, live, live, partner, to_empty)
