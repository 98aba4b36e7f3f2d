"""What a transfer's plan refuses, and what it warns of."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import humanize

from sbconsole.amqp.message import MessageState
from sbconsole.model.address import Address
from sbconsole.model.errors import Refusal, WayOut
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.messages import copies
from sbconsole.model.messages.routing import Route
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.sql.patches import parse_patch
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import show_duration
from sbconsole.operations.context import Context
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import Activate, DeadLetter, Rescue, Return

MAX_SKIPPED = 200_000

_SPARE_BYTES = 16_000_000
_JOURNAL_GROWTH = 1.3
_ARCHIVE_GROWTH = 3.0  # a line holds the body twice, once as base64
_STAMP_BYTES = 250
_BATCH_BYTES = 1_000_000
_BATCHES_IN_HAND = 3  # Copies are sent while the originals of earlier batches are being removed.
_LOSS = "--accept-data-loss"


def refusals(context: Context, *preflights: TransferPreflight) -> list[Refusal]:
    said: list[Refusal] = []
    for found in (each for each in preflights if each.states or each.unread is not None):
        said += [*_about_source(found), *_about_disk(context, found)]
        for target in found.by_target:
            if (route := target.plan.route) and (target.states or target.unread is not None):
                said += [*_about_ids(context, target, route), *_about_route(target, route)]
                said += _about_room(target)
    return list(dict.fromkeys(said))


def _about_source(found: TransferPreflight) -> Iterator[Refusal]:
    plan = found.plan
    source, definition = plan.entity_source, plan.source_definition
    if source is None:
        return
    needs_locks = found.states.keys() != {MessageState.SCHEDULED}
    if definition and not definition.accepts_receives and needs_locks:
        yield Refusal(f"{source.address} is {definition.status}, so nothing can be taken from it.")
    skipped = count_of(plan.skipped, "other message")
    if plan.skipped > MAX_SKIPPED:
        yield Refusal(
            f"Reaching the selection means locking {skipped}; the limit is {MAX_SKIPPED:,}. "
            "First move or purge those in front of it."
        )
    elif _risks_bystanders(found) and not plan.request.allow_redelivery:
        advice = "To go on, give --allow-redelivery."
        yield Refusal(_redelivery(found), "--allow-redelivery", advice=advice)


def _risks_bystanders(found: TransferPreflight) -> bool:
    """A return or a patch is expected to leave some of the messages that it was given.

    The operator selected those, so they may be locked like the rest, unless that could
    dead-letter one.
    """
    skipped, request = found.plan.skipped_active, found.plan.request
    if skipped and (isinstance(request, Return) or request.patch):
        return bool(found.may_dead_letter) or any(number not in found.left for number in skipped)
    return bool(skipped)


def _redelivery(found: TransferPreflight) -> str:
    skipped, doomed = count_of(found.plan.skipped, "other message"), found.may_dead_letter
    return (
        f"Reaching the selection means locking {skipped}. If the run loses those locks, that "
        "raises their delivery counts"
        + (f" and dead-letters up to {doomed:,} of them." if doomed else ".")
    )


def _about_ids(context: Context, found: TransferPreflight, route: Route) -> Iterator[Refusal]:
    request = found.plan.request
    is_production = context.settings.namespaces[route.target.namespace].is_production
    must_choose = request.message_ids is None and not isinstance(request, Rescue)
    if must_choose and not route.is_known:
        yield Refusal(
            f"The settings of {route.target} cannot be read, so it may detect duplicates.",
            WayOut("--message-id", ("auto", "keep")),
            advice="Give --message-id auto (new ids) or keep.",
        )
    elif must_choose and is_production and route.duplicate_windows:
        yield Refusal(
            f"{next(iter(route.duplicate_windows))} is in production and detects duplicates.",
            WayOut("--message-id", ("auto", "keep", "new")),
            advice="Give --message-id auto (a new id where the old one could be dropped), "
            "keep or new.",
        )
    if found.droppable and not request.accept_data_loss:
        yield dropping_kept_ids(
            f"Duplicate detection could silently drop {found.droppable:,} of the copies if ids "
            "are kept."
        )
    if found.given_an_id and not request.accept_data_loss:
        yield Refusal(
            f"A rule's action sets the id of {count_of(found.given_an_id, 'copy', 'copies')}, so "
            "duplicate detection further on could silently drop them.",
            _LOSS,
            advice=f"Send them straight to the entity that is to store them, or give {_LOSS}.",
        )


def _about_route(found: TransferPreflight, route: Route) -> Iterator[Refusal]:
    request = found.plan.request
    source, own = found.plan.entity_source, found.plan.own_subscription
    is_surely_a_queue = source and source.is_dead_letters and source.address == route.target
    # A rescue is forecast before the failover lifts the fence of its target.
    status = None if isinstance(request, Rescue) else route.closed.get(route.target)
    if status and found.unread is not None:  # Otherwise the plan lists each message as staying.
        yield Refusal(
            f"{route.target} is {status}, so it would take no copy.",
            advice=f"Name another target, or first run: {command_line('unfence', route.target)}",
        )
    if not route.is_known and not is_surely_a_queue and not request.accept_data_loss:
        yield unreadable_rules(route.target)
    if found.fanning_out and not request.allow_fan_out:
        others = [store for store in found.plan.stores if store != own]
        reach = f"reach {_some(others)}" if others else f"reach {own} more than once"
        isolated = own if others else None
        verb = ("may" if found.doubts else "would") + " also" * bool(isolated)
        yield fanning_out(f"{count_of(found.fanning_out, 'message')} {verb} {reach}.", isolated)


def _about_room(found: TransferPreflight) -> Iterator[Refusal]:
    """Refuses what cannot even start. Consumers may make room for the rest."""
    source, each = found.plan.entity_source, found.plan.mean_size + _STAMP_BYTES
    for holder, free in found.free_bytes.items():
        is_own = source is not None and source.address.send_target == holder
        at_once = max(each, _BATCH_BYTES) * (_BATCHES_IN_HAND if is_own else 1)
        needed = min(_copies_in(found, holder) * each, at_once)
        if free >= needed:
            continue
        ways = [f"take {free // each:,} at a time with --limit {free // each}"] * (free >= each)
        if source and is_own:
            purge = command_line("purge", *source.arguments)
            ways.append(f"archive them with `{purge}` and then send the archive")
        else:
            ways.append("let its consumers drain it")
        cause = f"{holder} has no room for the copies: it {_shortage(free, needed)} to start."
        cause += " An original counts against it until its copy is stored." * is_own
        yield Refusal(cause, advice=f"Raise its maximum size, or {', or '.join(ways)}.")


def _may_fill_up(targets: Sequence[TransferPreflight]) -> Iterator[str]:
    needed: Counter[Address] = Counter()
    free_bytes: dict[Address, int] = {}
    for found in targets:
        source = found.plan.entity_source
        free_bytes |= found.free_bytes
        for holder in found.free_bytes:
            count, size = _copies_in(found, holder), found.plan.mean_size
            freed = found.size if source and source.address.send_target == holder else 0
            needed[holder] += count * (size + _STAMP_BYTES) - freed
    for holder, free in free_bytes.items():
        if needed[holder] > free:
            yield (
                f"{holder} {_shortage(free, needed[holder])}. Unless consumers make "
                "room, it will fill up and refuse every sender."
            )


def _copies_in(found: TransferPreflight, holder: Address) -> int:
    return sum(count for store, count in found.landings.items() if store.send_target == holder)


def _shortage(free: int, needed: int) -> str:
    return f"has {humanize.naturalsize(free)} free, and needs {humanize.naturalsize(needed)}"


def unreadable_rules(target: Address) -> Refusal:
    return Refusal(
        f"The rules of {target} cannot be read, and a topic silently drops what no rule matches.",
        _LOSS,
        advice=f"Get the right to read them, or give {_LOSS}.",
    )


def dropping_kept_ids(cause: str) -> Refusal:
    new_ids = WayOut("--message-id", ("auto",))
    return Refusal(cause, _LOSS, new_ids, advice=f"Give --message-id auto, or {_LOSS}.")


def fanning_out(cause: str, subscription: Address | None) -> Refusal:
    """`subscription` is the target, if `isolate` would keep its copies from the others."""
    advice = "Give --allow-fan-out."
    if subscription:
        isolate = command_line("isolate", subscription.send_target)
        cause += f" To reach {subscription} alone, first run: {isolate}."
        advice = "Or give --allow-fan-out."
    return Refusal(cause, "--allow-fan-out", advice=advice)


def _about_disk(context: Context, found: TransferPreflight) -> Iterator[Refusal]:
    request = found.plan.request
    needs = {context.state_dir: found.size * _JOURNAL_GROWTH if request.journal_bodies else 0}
    if request.archive:
        needs[request.archive] = found.size * _ARCHIVE_GROWTH
    for path in needs:
        folder = _existing_folder(path)
        device = folder.stat().st_dev
        needed = sum(n for p, n in needs.items() if _existing_folder(p).stat().st_dev == device)
        free = shutil.disk_usage(folder).free
        if free < needed + _SPARE_BYTES:
            yield Refusal(
                f"The disk of {path} has {humanize.naturalsize(free)} free, and this needs "
                f"{humanize.naturalsize(needed + _SPARE_BYTES)}. Free some, or select fewer."
            )
            return


def _existing_folder(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def warnings(*preflights: TransferPreflight) -> list[str]:
    """For the requests of one command, which have the same options. Their counts are added up."""
    targets = [target for found in preflights for target in found.by_target]
    said = [warning for found in preflights for warning in _warnings_of_source(found)]
    if targets:
        said += [*_warnings_of_ids(targets), *_warnings_of_routes(targets)]
        said += _may_fill_up(targets)
    if left := sum(len(found.left) for found in preflights):
        said.append(f"{count_of(left, 'message')} will not be moved.")
    return list(dict.fromkeys(said))


def _warnings_of_source(found: TransferPreflight) -> Iterator[str]:
    plan = found.plan
    if plan.unseen:
        yield plan.unseen
    if found.unread is not None:
        yield (
            f"{plan.request.source} refuses peeks, as a SendDisabled queue may, so this plan rests "
            "on its count. The run will first read the messages by locking them, and stop if a "
            "guard objects. Scheduled and deferred messages will stay."
        )
    if found.may_dead_letter and plan.request.allow_redelivery:
        yield _redelivery(found)
    yield from _about_deferred(found)
    yield from _about_earlier_copies(found)


def _about_earlier_copies(found: TransferPreflight) -> Iterator[str]:
    groups: dict[tuple[str, bool], list[int]] = {}
    for number, copy in found.copied_before.items():
        groups.setdefault((copy.run, copy.is_sure), []).append(number)
    for (run, is_sure), numbers in groups.items():
        source, which = found.plan.entity_source, SequenceNumbers.of(numbers)
        count = f"{count_of(len(numbers), 'message')} of {source}"
        if source and is_sure:
            purge = command_line("purge", *source.arguments, "--seq", which)
            yield (
                f"Run {run} has already copied {count}, and could not remove the originals. This "
                f"sends them a second time. To remove them instead, first run: {purge}"
            )
        else:
            yield f"Run {run} may already have copied {count}, which would arrive twice: {which}."


def _warnings_of_ids(targets: Sequence[TransferPreflight]) -> Iterator[str]:
    request = targets[0].plan.request
    if renamed := sum(found.renamed for found in targets):
        yield (
            f"{count_of(renamed, 'message id')} will change. Consumers that deduplicate by "
            f"id will not recognise them; the old id is in {copies.ORIGINAL_ID}."
        )
        if request.patch and parse_patch(request.patch).names("sys.MessageId"):
            yield "To give those copies the id that the patch sets, give --message-id keep."
    if request.accept_data_loss and (droppable := sum(found.droppable for found in targets)):
        kept = " The archive has them all." if request.archive else ""
        yield f"Duplicate detection may drop {droppable:,} of the copies.{kept}"


def _warnings_of_routes(targets: Sequence[TransferPreflight]) -> Iterator[str]:
    plan = targets[0].plan
    rewritten = sum((found.rewritten for found in targets), Counter[str]())
    doubts = {to: why for found in targets for to, why in found.doubts.items()}
    if rewritten and plan.entity_source:
        yield (
            f"A rule's action will change {_some(sorted(rewritten))} in up to "
            f"{count_of(max(rewritten.values()), 'copy', 'copies')}. It runs on every send, "
            "even on a message that it has changed before."
        )
    if plan.request.allow_fan_out and (fanning := sum(found.fanning_out for found in targets)):
        verb = "may" if doubts else "will"
        yield f"{count_of(fanning, 'message')} {verb} arrive more than once."
    yield from (f"A copy may reach {to}: {why}." for to, why in sorted(doubts.items())[:3])
    for found in targets:
        request, route = found.plan.request, found.plan.route
        yield from _about_expiry(found, route) if route else ()
        is_kept = request.journal_bodies or request.archive or not plan.entity_source
        if route and route.has_rules and not is_kept:
            yield f"{unseen_rule_update(route)} This run keeps no originals."


def unseen_rule_update(route: Route) -> str:
    """For a run that keeps no originals, and so could not make good such a loss."""
    return (
        f"If a rule on the way through {route.target} is updated in place and put back during one "
        "send, Azure may show no trace of it. That batch is then lost, and nothing reports it."
    )


def _about_deferred(found: TransferPreflight) -> Iterator[str]:
    if not (count := found.states[MessageState.DEFERRED]):
        return
    deferred = count_of(count, "deferred message")
    if isinstance(found.plan.request, Activate | DeadLetter):
        yield f"A receiver that asks for the {deferred} by sequence number will find nothing."
    elif not found.plan.sends_copies:
        yield (
            f"{deferred} cannot be put back as deferred: sending the archive makes them active, "
            "under new sequence numbers."
        )


def _about_expiry(found: TransferPreflight, route: Route) -> Iterator[str]:
    topic_limit = route.definition.time_to_live if route.definition else None
    # A plan that could not read the messages does not know where they will land.
    queues = (address for address, stop in route.stops.items() if stop.kind is not Kind.TOPIC)
    for store in found.plan.stores if found.unread is None else queues:
        definition = route.stops[store].definition
        limits = definition.time_to_live, topic_limit, found.shortest_ttl
        limit = min(filter(None, limits), default=None)
        if limit and not definition.dead_letter_on_expiry and not definition.forward_to:
            when = f"after {show_duration(limit)}"
            yield f"{store} will expire unread copies {when}, without dead-lettering them."


def misses(found: TransferPreflight) -> Iterator[str]:
    """What the operator asked for and will not get, perhaps because of a typo."""
    request = found.plan.request
    asked = request.selection.numbers
    if found.unread is not None:
        return
    is_activating = isinstance(request, Activate)
    if is_activating and not found.selected:
        yield _nothing_to_activate(found)
    elif found.seen and not found.selected:
        yield f"Nothing matches the selection, of {count_of(found.seen, 'message')} read."
    elif asked and request.selection == Selection(numbers=asked) and len(asked) > found.selected:
        state = "active already, or not there" if is_activating else "not there"
        yield f"--seq names {len(asked) - found.selected:,} more, which are {state}."


def _nothing_to_activate(found: TransferPreflight) -> str:
    said = f"No scheduled or deferred message matches, of {count_of(found.seen, 'message')} read."
    if subscription := found.plan.own_subscription:
        topic = command_line("activate", subscription.send_target)
        said += f" Scheduled messages wait in the topic: {topic}"
    return said


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
