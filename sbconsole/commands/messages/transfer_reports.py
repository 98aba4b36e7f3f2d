"""How a transfer's plan and its result read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import humanize

from sbconsole.amqp.message import Message, MessageState
from sbconsole.commands.messages.views import difference
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import Exit
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.report.blocks import (
    Block,
    Cell,
    Column,
    Facts,
    Lines,
    Report,
    Table,
    Tone,
    Toned,
)
from sbconsole.model.report.plans import Plan
from sbconsole.model.sql import literal
from sbconsole.model.text import command_line, count_of
from sbconsole.model.times import show_duration, show_moment
from sbconsole.operations.rate_limits import STANDARD_SHARE
from sbconsole.operations.transfer import guards
from sbconsole.operations.transfer.jobs import TransferResult
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import (
    Activate,
    DeadLetter,
    FileSend,
    Move,
    Purge,
    Return,
    TransferPlan,
    TransferRequest,
    namespaces_of,
)
from sbconsole.operations.transfer.runs import Transfer, transfer_exit
from sbconsole.store.journal import JournalEntry
from sbconsole.store.ledger import Ledger, Left, MessageStage

_PAST = {
    "Replay": "Replayed",
    "Move": "Moved",
    "Send": "Sent",
    "Purge": "Purged",
    "Dead-letter": "Dead-lettered",
    "Activate": "Activated",
    "Return": "Returned",
}
_MOST_REASONS = 12


def plan_of(transfer: Transfer, preflights: Sequence[TransferPreflight]) -> Plan:
    selected = sum(found.selected for found in preflights)
    left = [
        (found.plan.request.source, Left(*item))
        for found in preflights
        for item in found.left.items()
    ]
    blocks = [*_facts(transfer, preflights), *left_blocks(left, "WILL STAY")]
    targets = [target for found in preflights for target in found.by_target]
    data = {
        "selected": selected,
        "moved": 0,
        "left": left_records(left),
        "possible_duplicates": [],
        "changed_ids": sum(target.renamed for target in targets),
        "may_dead_letter": sum(found.may_dead_letter for found in preflights),
        "archive": transfer.requests[0].archive if transfer.requests else None,
    }
    if transfer.is_glob:
        data["sources"] = [
            _source_record(found.plan.request, TransferResult(found.selected))
            for found in preflights
        ]
    if any(isinstance(request, Return) for request in transfer.requests):
        data["destinations"] = [
            {"address": home, "count": found.states.total()} for home, found in _homes(targets)
        ]
    at_most = "up to " if any(found.unread is not None for found in preflights) else ""
    title = f"{transfer.verb} {at_most}{_what(transfer, selected)}"
    return Plan(
        title,
        namespaces_of(*transfer.requests),
        blocks,
        [*guards.warnings(*preflights), *transfer.misses, *transfer.stays],
        data=data,
    )


def plan_to_resume(
    entry: JournalEntry,
    transfer: Transfer,
    ledgers: Sequence[Ledger],
    preflights: Sequence[TransferPreflight],
) -> Plan:
    counts = [ledger.counts() for ledger in ledgers]
    at = {stage: sum(count[stage] for count in counts) for stage in MessageStage}
    at[MessageStage.WAITING] += sum(found.selected for found in preflights)
    items: list[tuple[str, Cell]] = [
        ("Command", entry.line),
        ("Done", at[MessageStage.REMOVED]),
        ("Copied", f"{at[MessageStage.SENT]:,}: the originals will be removed, and not sent again"),
        (
            "In doubt",
            f"{at[MessageStage.JOURNALLED]:,}: sent again, and listed if they could be repeats",
        ),
        ("Not started", at[MessageStage.WAITING]),
    ]
    data = {"selected": sum(at.values()), "moved": at[MessageStage.REMOVED]}
    title = f"Resume {entry.run}: {transfer.verb.lower()} {_what(transfer, data['selected'])}"
    return Plan(title, namespaces_of(*transfer.requests), [Facts(items)], data=data)


def result_of(
    transfer: Transfer,
    plans: Sequence[TransferPlan],
    results: Sequence[TransferResult],
    dead_lettered: int | None,
) -> Report:
    """`dead_lettered` counts messages that were passed over. It is `None` if that is unknown."""
    selected, moved = sum(t.selected for t in results), sum(t.moved for t in results)
    left = [
        (r.source, item) for r, t in zip(transfer.requests, results, strict=True) for item in t.left
    ]
    doubtful = [number for result in results for number in result.possible_duplicates]
    stop_reasons = list(
        dict.fromkeys(result.stop_reason for result in results if result.stop_reason)
    )
    code = transfer_exit(transfer, results)
    what = _what(transfer, selected)
    lines = [summary(_PAST[transfer.verb], moved, selected, what, code)]
    for each, result in zip(transfer.requests, results, strict=True):
        source = each.source if transfer.scope else None
        lines += arrived_twice(result.possible_duplicates, source, is_purge=isinstance(each, Purge))
    request = transfer.requests[0] if transfer.requests else None
    if request and request.archive and moved and not any(t.is_archive_lost for t in results):
        lines.append(f"The originals are in {request.archive}")
        if isinstance(request, Purge):
            lines += _way_back(request.source, request.archive, results[0].deferred)
    canary = request and request.canary
    if canary and moved and code is Exit.DONE and not any(each.warning for each in results):
        lines.append(f"Canary: at most {canary.limit_percent}% had come back dead by the end.")
    if isinstance(request, DeadLetter) and moved:
        lines.append(f"To see them: {_dead_lettered_by(request, plans[0])}")
    data = {
        "selected": selected,
        "moved": moved,
        "left": left_records(left),
        "possible_duplicates": doubtful,
        "dead_lettered": dead_lettered,
        "archive": request and request.archive,
    }
    if transfer.is_glob:
        data["sources"] = list(map(_source_record, transfer.requests, results))
    notes = [f"Stopped: {reason}" for reason in stop_reasons]
    notes += [*transfer.misses, *transfer.stays, *filter(None, (t.warning for t in results))]
    if dead_lettered is None:
        notes.append("Whether any message that the run passed over was dead-lettered is unknown.")
    elif dead_lettered:
        notes.append(
            f"Dead-lettered: {count_of(dead_lettered, 'message')} that the run passed over."
        )
    data |= {"stop_reason": next(iter(stop_reasons), None), "remarks": list(notes)}
    return Report(data, [Lines(lines), *left_blocks(left, "LEFT")], notes=notes, exit=code)


def _source_record(request: TransferRequest, result: TransferResult) -> dict[str, Any]:
    assert not isinstance(request, FileSend)
    return {
        "address": request.source.address,
        "selected": result.selected,
        "moved": result.moved,
        "possible_duplicates": result.possible_duplicates,
    }


def _dead_lettered_by(request: DeadLetter, plan: TransferPlan) -> str:
    onward = _dead_letters_go_to(request, plan)
    place = [onward] if onward else [request.source.address, "--dlq"]
    return command_line("peek", *place, "--where", f"reason = {literal(request.reason)}")


def _dead_letters_go_to(request: DeadLetter, plan: TransferPlan) -> Address | None:
    path = plan.source_definition and plan.source_definition.forward_dead_letters_to
    return request.source.address.with_path(path) if path else None


def _way_back(source: MessageSource, archive: Path, deferred: int) -> list[str]:
    """It is called an undo only if sending the archive puts the messages back as they were."""
    send, differences = command_line("send", source.address, archive), []
    if source.is_dead_letters:
        differences.append("They would come back as active messages, not as dead letters.")
    elif deferred:
        differences.append(f"{deferred:,} were deferred, and would come back as active messages.")
    if source.address.subscription:
        differences.append("They would go through the topic's rules.")
    return [f"To send them again: {send}", *differences] if differences else [f"To undo: {send}"]


def summary(verb: str, moved: int, selected: int, what: str, code: Exit) -> Toned | str:
    some = f"{moved:,} of " if moved != selected else ""
    return Toned(f"{verb} {some}{what}.", Tone.WARNING if code else Tone.GOOD)


def arrived_twice(
    numbers: Sequence[int], source: object = None, *, is_purge: bool = False
) -> list[Toned]:
    doubt = "A consumer may have taken these first" if is_purge else "May have arrived twice"
    shown = show_numbers(SequenceNumbers.of(numbers)) + (f" of {source}" if source else "")
    return [Toned(f"{doubt}: {shown}", Tone.WARNING)] if numbers else []


def _what(transfer: Transfer, count: int) -> str:
    if transfer.scope:
        return (
            f"{count_of(count, 'dead letter' if transfer.is_glob else 'message')} {transfer.scope}"
        )
    request = transfer.requests[0]
    if isinstance(request, FileSend):
        given = request.label or request.source
        return f"{count_of(count, 'message')} from {given} to {request.target}"
    noun = "dead letter" if request.source.is_dead_letters else "message"
    source = request.source.address
    where = (
        f" to {request.target}" if isinstance(request, Move) and request.target != source else ""
    )
    return f"{count_of(count, noun)} of {source}{where}"


def _facts(transfer: Transfer, preflights: Sequence[TransferPreflight]) -> Iterator[Block]:
    if not transfer.scope:
        if items := list(_items(transfer, preflights[0])):
            yield Facts(items)
        yield from _difference(preflights[0])
        yield from _destinations(preflights[0])
        return
    if transfer.is_glob:
        yield from _matches(transfer, preflights)
        return
    columns: list[Column[TransferPreflight]] = [
        Column("QUEUE", lambda found: str(found.plan.request.source), flexible=True),
        Column(
            "ACTIVE", lambda found: found.unread or found.states[MessageState.ACTIVE], numeric=True
        ),
        Column("SCHEDULED", lambda found: found.states[MessageState.SCHEDULED], numeric=True),
        Column("OLDEST", lambda found: found.oldest or ""),
    ]
    yield Table(columns, preflights, empty="No queue has messages to move.")
    if preflights and (archive := preflights[0].plan.request.archive):
        yield Facts([("Archive", str(archive))])


def _matches(transfer: Transfer, preflights: Sequence[TransferPreflight]) -> Iterator[Block]:
    def address(found: TransferPreflight) -> str:
        return source.address if (source := found.plan.entity_source) else ""

    columns: list[Column[TransferPreflight]] = [
        Column("ENTITY", address, flexible=True),
        Column("SELECTED", lambda found: found.selected, numeric=True),
        Column("WILL STAY", lambda found: len(found.left), numeric=True),
        Column("MESSAGE IDS", _ids),
        Column("OLDEST", lambda found: found.oldest or "", optional=True),
    ]
    if preflights:
        yield Table(columns, preflights)
        yield Facts(list(_safeguards(transfer, preflights)))


def _destinations(found: TransferPreflight) -> Iterator[Block]:
    def onward(row: tuple[Address, TransferPreflight]) -> str:
        return ", ".join(store for store in row[1].plan.stores if store != row[0])

    if not (isinstance(found.plan.request, Return) and (rows := _homes(found.by_target))):
        return
    columns: list[Column[tuple[Address, TransferPreflight]]] = [
        Column("DESTINATION", lambda row: row[0], flexible=True),
        Column("MESSAGES", lambda row: row[1].states.total(), numeric=True),
        Column("MESSAGE IDS", lambda row: _ids(row[1])),
    ]
    if any(map(onward, rows)):
        columns.append(Column("GOES ON TO", onward, flexible=True))
    yield Table(columns, rows)


def _homes(targets: Sequence[TransferPreflight]) -> list[tuple[Address, TransferPreflight]]:
    """Those that will get copies, the fullest first."""
    fullest = sorted(targets, key=lambda found: -found.states.total())
    return [
        (found.plan.request.target, found)
        for found in fullest
        if found.states and isinstance(found.plan.request, Move)
    ]


def _ids(found: TransferPreflight) -> str:
    return f"{found.renamed:,} change" if found.renamed else "kept"


def _items(transfer: Transfer, found: TransferPreflight) -> Iterator[tuple[str, Cell]]:
    plan, request = found.plan, found.plan.request
    if not found.states and found.unread is None:
        return
    if plan.entity_source and found.states:
        yield "Sequence", show_numbers(found.numbers)
    if found.oldest and found.newest:
        yield "Enqueued", f"{show_moment(found.oldest)} to {show_moment(found.newest)}"
    if found.states:
        yield "Size", humanize.naturalsize(found.size)
    if scheduled := found.states[MessageState.SCHEDULED]:
        fate = "for the same times" if plan.sends_copies else "too"
        if isinstance(request, Activate) and plan.first_due:
            fate = f"delivered now; the first was due at {show_moment(plan.first_due)}"
        yield "Scheduled", f"{scheduled:,}, {fate}"
    if isinstance(request, Activate) and (deferred := found.states[MessageState.DEFERRED]):
        yield "Deferred", f"{deferred:,}, delivered again as new messages"
    if isinstance(request, DeadLetter):
        yield "Reason", request.reason
        if onward := _dead_letters_go_to(request, plan):
            yield "Forwarded to", onward
    if plan.route and found.states:
        if found.landings:
            yield (
                "Delivered to",
                ", ".join(f"{a} ({n:,})" for a, n in found.landings.most_common(6)),
            )
        windows = plan.route.duplicate_windows.items()
        why = "; ".join(f"{a} drops repeats for {show_duration(w)}" for a, w in windows)
        yield "Message ids", f"{_ids(found)} ({why})" if why else _ids(found)
    if plan.skipped:
        label = "In the way" if found.left else "Not selected"
        yield label, f"{plan.skipped:,}, which stay but are locked until the run ends"
    yield from _safeguards(transfer, [found])


def _safeguards(
    transfer: Transfer, preflights: Sequence[TransferPreflight]
) -> Iterator[tuple[str, Cell]]:
    requests = [found.plan.request for found in preflights]
    request, of_each = requests[0], " of each" * transfer.is_glob
    if canary := request.canary:
        yield (
            "Canary",
            f"{canary.size:,}{of_each} first; stop if over {canary.limit_percent}% come back dead",
        )
    if request.archive or type(request) is Purge:
        yield "Archive", str(request.archive) if request.archive else Toned("none", Tone.CRITICAL)
    elif not isinstance(request, FileSend):
        keeps = [each.journal_bodies for each in requests]
        kept = "each original" if all(keeps) else "some bodies" if any(keeps) else "no bodies"
        yield "Journal", f"keeps {kept}"
    limits = [f"{transfer.rate:,} messages a second"] if transfer.rate else []
    if any(found.is_metered for found in preflights):
        limits.append(f"{STANDARD_SHARE:.0f} credits a second, a quarter of Standard's")
    if limits:
        yield "Rate", f"at most {' and '.join(limits)}"


def _difference(found: TransferPreflight) -> Iterator[Block]:
    edited = found.plan.request.edited
    if edited is not None and found.first:
        lines = difference(found.first, Message(edited))
        yield Lines(lines or ["Nothing was changed."], title="EDIT")


def left_records(left: Iterable[tuple[object, Left]]) -> list[dict[str, Any]]:
    return [{**item._asdict(), "source": str(source)} for source, item in left]


def left_blocks(left: Sequence[tuple[object, Left]], title: str) -> list[Block]:
    is_mixed = len({source for source, _ in left}) > 1
    groups: dict[str, list[int]] = {}
    for source, (number, reason) in left:
        groups.setdefault(f"{source}: {reason}" if is_mixed else reason, []).append(number)
    lines = [
        f"{len(ns):,} ({show_numbers(SequenceNumbers.of(ns))}): {reason}"
        for reason, ns in groups.items()
    ]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS:] = [f"and {len(lines) - _MOST_REASONS:,} more reasons; see -o json"]
    return [Lines(lines, title=title)] if lines else []


def show_numbers(numbers: SequenceNumbers) -> str:
    ranges = numbers.ranges
    return str(numbers) if len(ranges) <= 6 else f"{SequenceNumbers(ranges[:4])},…,{numbers.last}"
