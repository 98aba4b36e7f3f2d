"""Planning a task: what its source and targets are like, and why it should not start."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address
from sbconsole.model.errors import (
    BadInput,
    NotFound,
    Refusal,
    ServiceError,
    Throttled,
    Unavailable,
    Unfit,
    Unreachable,
    WayOut,
)
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.messages import copies
from sbconsole.model.messages.routing import Route
from sbconsole.model.replication.streams import as_message
from sbconsole.model.replication.tasks import StreamSpec, Task
from sbconsole.model.replication.topology import is_replication
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import now, show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.replication import loops
from sbconsole.operations.replication.expiry import Gap, find_gap
from sbconsole.operations.replication.forwarder import Preparer
from sbconsole.operations.replication.source_status import SourceStatus, find_source, waiting
from sbconsole.operations.transfer import guards
from sbconsole.operations.transfer.routes import read_route
from sbconsole.operations.transfer.screening import FANS_OUT, objections

TRANSIENT = (Throttled, Unavailable, Unreachable)
"""What a task waits out."""

_SAMPLE = 100
_LOSS = "--accept-data-loss"


@dataclass(frozen=True)
class Consent:
    """The guards that the operator has waived."""

    allow_fan_out: bool = False
    accept_data_loss: bool = False


@dataclass
class TaskPreflight:
    """What planning found out about a task. After an `obstacle`, its worker looks again."""

    task: Task
    source: SourceStatus | None = None
    routes: dict[Address, Route] = field(default_factory=dict)
    sample: list[Message] = field(default_factory=list)
    gap: Gap | None = None
    warnings: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    obstacle: ServiceError | None = None

    def route_to(self, target: Address) -> Route:
        return self.routes.get(target) or Route(target.send_target, {})


async def check_task(context: Context, task: Task, consent: Consent) -> TaskPreflight:
    found = TaskPreflight(task)

    async def look_at(target: Address) -> None:
        found.routes[target] = await read_route(context, target.send_target)

    looks = [_look_at_source(context, found), *map(look_at, task.send_targets)]
    for error in filter(None, await asyncio.gather(*looks, return_exceptions=True)):
        if isinstance(error, TRANSIENT):
            found.obstacle = error
        elif not isinstance(error, NotFound):
            raise error
        elif task.group:
            fix = command_line("replicate", "apply", task.group.name)
            found.refusals.append(Refusal(f"{error} First run: {fix}"))
        else:
            raise BadInput(f"{task.name}: {error}")
    for target in (target for target in task.targets if target in found.routes):
        found.refusals += _about_route(found, target, consent)
        found.refusals += _about_ids(context, found, target, consent)
    found.refusals += _about_fan_out(context, found, consent)
    found.refusals += _about_loops(context, found)
    found.warnings += _warnings(found)
    return found


async def update_gap(context: Context, found: TaskPreflight) -> None:
    """Copies go on expiring while a plan waits to be confirmed."""
    with suppress(ServiceError):
        if found.source and (gap := await find_gap(context, found.task, found.source)):
            found.gap = found.gap.widened_to(gap) if found.gap else gap


async def _look_at_source(context: Context, found: TaskPreflight) -> None:
    origin = found.task.source
    if isinstance(origin, StreamSpec):
        stream = await origin.open(found.warnings.append)
        try:
            found.sample = [
                as_message(stream.name, record, session_from_key=origin.session_from_key)
                for record in await stream.read(_SAMPLE, 0)
            ]
        finally:
            await stream.close()
        return
    source = found.source = await find_source(context, found.task, origin)
    try:
        found.sample = await waiting(context, source, _SAMPLE)
        found.gap = await find_gap(context, found.task, source)
    except Unavailable:
        if source.entity and not source.entity.definition.accepts_receives:
            raise
        found.warnings.append(
            f"{source.messages} refuses peeks, as a SendDisabled queue may. The task can receive "
            "from it, but this plan could not look at its messages."
        )


def _about_route(found: TaskPreflight, target: Address, consent: Consent) -> Iterator[Refusal]:
    route, task = found.routes[target], found.task
    if consent.accept_data_loss:
        return
    if not route.is_known:
        if not task.replicates and (target.subscription or not task.spills):
            yield guards.unreadable_rules(route.target)
    elif task.replicates and route.stops[target].kind is Kind.TOPIC:
        subscriptions = route.stops[target].subscriptions
        if all(is_replication(each, route.stops[each].rules) for each in subscriptions):
            yield Refusal(
                f"{target} has no subscription for consumers, so it would drop every copy.",
                _LOSS,
                advice=f"Create one, or give {_LOSS}.",
            )


def _about_ids(
    context: Context, found: TaskPreflight, target: Address, consent: Consent
) -> Iterator[Refusal]:
    route, task = found.routes[target], found.task
    if not (task.spills and route.may_drop_repeats):
        return
    why = "detects duplicates" if route.is_known else "cannot be read, so it may detect duplicates"
    is_production = context.settings.namespaces[target.namespace].is_production
    if task.message_ids is None and (is_production or not route.is_known):
        yield Refusal(
            f"{route.target} {why}.",
            WayOut("--message-id", ("auto", "keep")),
            advice="Give --message-id auto (a new id for each spilled message), or keep.",
        )
    elif task.message_ids == "keep" and not consent.accept_data_loss:
        yield guards.dropping_kept_ids(
            f"{route.target} {why}, and could silently drop a spilled message that keeps its id."
        )


def _sample_copies(context: Context, found: TaskPreflight) -> list[Message]:
    preparer, made = Preparer(context, found.task, found.route_to), []
    for message in found.sample or [Message().edit(body=b"")]:
        with suppress(Unfit):
            made += [copy for _, copy in filter(None, [preparer.forwarded(message, now())])]
    return made


def _about_loops(context: Context, found: TaskPreflight) -> Iterator[Refusal]:
    task, source = found.task, found.source
    if source and task.group and task.target and task.replicates:
        yield from loops.of_a_group(task.group, source, found.route_to(task.target))
    elif source and not task.group:
        back = {a: r for a, r in found.routes.items() if source.messages.address in r.stops}
        yield from loops.of_a_task(
            task, source, back, _sample_copies(context, found) if back else ()
        )


def _about_fan_out(context: Context, found: TaskPreflight, consent: Consent) -> Iterator[Refusal]:
    target = found.task.target
    if consent.allow_fan_out or not (target and target.subscription):
        return
    spilled = _sample_copies(context, found)
    objected = objections(found.route_to(target), target, spilled, may_fan_out=False)
    if any(why.reason == FANS_OUT for why in objected.values()):
        cause = f"What spills to {target} would reach the topic's other subscriptions too."
        yield guards.fanning_out(cause, target)


def _warnings(found: TaskPreflight) -> Iterator[str]:
    task, entity = found.task, found.source and found.source.entity
    if found.gap:
        yield f"{task.name}: {found.gap}"
    if entity and entity.dead_letter and task.replicates:
        yield (
            f"{count_of(entity.dead_letter, 'copy', 'copies')} wait in the dead letters of "
            f"{entity.address}, and the task leaves them there."
        )
    for target in task.targets if task.spills and task.message_ids != "keep" else ():
        if target in found.routes and found.routes[target].may_drop_repeats:
            yield (
                f"What spills to {target} gets a new id. Consumers that deduplicate by id will not "
                f"recognise it; the old id is in {copies.ORIGINAL_ID}."
            )
    if task.group and found.source:
        yield from loops.starvation(task.group, found.source)
    for target in (
        task.targets if task.entity_source and not (task.group or task.message_ids) else ()
    ):
        if found.route_to(target).duplicate_windows:
            yield (
                f"{target} detects duplicates, and will drop a message whose id it has seen. If "
                'different messages can share an id, set message_id = "new" for the task. One that '
                "was moved or copied before gets a new id anyway, since it may have been there."
            )
    for route in () if task.replicates else map(found.route_to, task.send_targets):
        if route.has_rules:
            yield f"{guards.unseen_rule_update(route)} Stop the task before you update a rule."
    parking = task.parking and found.route_to(task.parking).definition
    if parking and parking.time_to_live and not parking.dead_letter_on_expiry:
        limit = show_duration(parking.time_to_live)
        yield f"{task.parking} will expire parked messages after {limit}, and keep no dead letter."
    if not (task.entity_source or task.parking):
        yield f"{task.name} has no parking queue, so a record that cannot be sent will stop it."


def id_collisions(name: str, found: Sequence[TaskPreflight]) -> Iterator[Refusal]:
    """Two sources may use one id for different messages."""
    task = found[0].task
    if len(found) > 1 and task.group is None and task.message_ids is None:
        for target in (t for t in task.targets if found[0].route_to(t).duplicate_windows):
            yield Refusal(
                f"{target} detects duplicates, and would drop a message whose id another source "
                f'has used. Set tasks.{name}.message_id to "new", or to "keep" if that is the aim.'
            )
