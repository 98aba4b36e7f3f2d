"""What a scheme hands to the runner: steps, each with its own guard and cost."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sbconsole.model.errors import Refusal
from sbconsole.model.report.blocks import Block
from sbconsole.operations.failover.state import Direction
from sbconsole.operations.failover.step_context import Need, StepContext
from sbconsole.operations.monitor.snapshot import FleetSnapshot


class MessageImpact(NamedTuple):
    """How many messages are affected in one way, and why. `None` means an unknown number."""

    messages: int | None
    why: str = ""


class Cost(NamedTuple):
    """The messages that a step or a run may strand, lose or deliver twice."""

    stranded: MessageImpact = MessageImpact(0)
    lost: MessageImpact = MessageImpact(0)
    repeated: MessageImpact = MessageImpact(0)


@dataclass
class Assessment:
    """What a step would cost and what stands in its way, as its guard found by reading."""

    cost: Cost = field(default_factory=Cost)
    refusals: list[Refusal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    unseen: list[MessageImpact] = field(default_factory=list)
    """What it would delete although no peek can show it, which needs --accept-data-loss."""


Guard = Callable[[], Awaitable[Assessment]]
Action = Callable[[StepContext], Awaitable[None]]


@dataclass(frozen=True)
class FailoverStep:
    """One step of a failover, a failback or a reprotect."""

    name: str
    """Unique in its procedure. The journal stores it, and `--stop-after` takes it."""
    summary: str
    take: Action
    """Must be safe to call again after being killed at any point, its very end included."""
    irreversible: bool = False
    guard: Guard | None = None
    """Called for the plan and for the recheck, unless an earlier run has done the step."""
    needs: Sequence[Need] = ()


class SideSummary(NamedTuple):
    """One row of the plan's topology: a side's role before the run and after it."""

    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Procedure:
    """A scheme's steps. Its cost, warnings and refusals hold whichever steps are done."""

    title: str
    direction: Direction
    namespaces: Sequence[str]
    """Those that would change."""
    snapshot: FleetSnapshot = field(kw_only=True, repr=False)
    """The one that the scheme planned from. The plan gives the age of its readings."""
    sides: Sequence[SideSummary]
    steps: Sequence[FailoverStep]
    cost: Cost = field(default_factory=Cost)
    blocks: Sequence[Block] = ()
    warnings: Sequence[str] = ()
    refusals: Sequence[Refusal] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    starts_over: bool = False
    """Whether a resumed run must take every step again, as its work has been undone."""
    begin: Action | None = None
    """Called before the steps, by every process that works on the run."""
    invariant: Action | None = None
    """Called before the steps, after each, and when one fails. It ends the run by raising."""
