"""Finishes a Geo-DR failback whose live side goes down after home has been paired.

The alias ends unprotected. The messages on that side may be days old by the time that it answers,
so they are left to `reprotect`, which shows their ages.
"""

from functools import partial

from sbconsole.config.hooks import HookPoint
from sbconsole.model.fleet.readings import Reading
from sbconsole.operations.context import Context
from sbconsole.operations.failover.geodr import aliases, draining, stranded
from sbconsole.operations.failover.hooks import hook_steps
from sbconsole.operations.failover.procedure import FailoverStep, Procedure, SideSummary
from sbconsole.operations.failover.state import FailoverRequest, FailoverState, StepName
from sbconsole.operations.failover.step_context import StepContext
from sbconsole.operations.monitor.snapshot import FleetSnapshot


def procedure(
    context: Context, snapshot: FleetSnapshot, request: FailoverRequest, earlier: FailoverState
) -> Procedure:
    down, home = snapshot.readings[earlier.direction.source], earlier.direction.target
    is_home = StepName.FAILOVER in earlier.done or aliases.points_at(snapshot, request.name, home)
    summary = f"Read the roles, and connect to {home}."
    return Procedure(
        f"Fail {request.name} back to {home}, without {down.name}",
        earlier.direction,
        [down.name, home],
        [
            SideSummary(down.name, "DOWN" if is_home else "primary, DOWN", stranded.ROLE),
            SideSummary(home, "primary" if is_home else "secondary", "primary, UNPROTECTED"),
        ],
        [
            *hook_steps(context, request, HookPoint.BEFORE),
            *draining.switch_steps(context, request, home),
            FailoverStep(StepName.VERIFY, summary, partial(_verify, down)),
        ],
        stranded.cost(down),
        snapshot=snapshot,
        refusals=[] if is_home or request.force else stranded.if_down(request, down),
        data={"forced": request.force},
    )


async def _verify(down: Reading, step: StepContext) -> None:
    await aliases.verify_alias(step, None)
    stranded.report(step, down)
    step.state.incomplete = True
