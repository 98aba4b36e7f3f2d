"""How a region's run ended: by scheme, where its messages are, and what is still owed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, Exit
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.messages.copies import RUN
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.report.blocks import Block, Cell, Column, Lines, Report, Table, Tone, Toned
from sbconsole.model.report.plans import Outcome
from sbconsole.model.text import command_line, count_of, some_of
from sbconsole.operations.context import Context
from sbconsole.operations.failover.region import repeated, tables
from sbconsole.operations.failover.region.forecasts import total
from sbconsole.operations.failover.region.parts import Part
from sbconsole.operations.failover.region.repeated import Repeated
from sbconsole.operations.failover.region.state import RegionRequest
from sbconsole.operations.failover.region.survey import Survey
from sbconsole.operations.failover.repeats import REMARK
from sbconsole.operations.failover.state import FailoverAction, OwedKind, StepName
from sbconsole.operations.messages.archives import read_archive


class Account(NamedTuple):
    """A scheme's messages, counted in each queue and subscription. `None` is not known."""

    before: int | None
    moved: int = 0
    """By this run, to the side that serves."""
    stranded: int | None = 0
    archived: int = 0
    """Kept in a file, and not delivered."""
    repeats: Repeated = Repeated()
    lost: int | None = 0
    unknown: int | None = 0
    """Those that no other column can answer for."""

    @property
    def repeated(self) -> int | None:
        return self.repeats.bound

    @property
    def counts(self) -> dict[str, int | None]:
        return {column: getattr(self, column) for column in _COLUMNS}


_COLUMNS = ("before", "moved", "stranded", "archived", "repeated", "lost", "unknown")


def account_of(context: Context, part: Part) -> Account:
    forecast, result = part.forecast, part.result
    before, is_leaving = forecast.before, part.request.action is FailoverAction.FAILOVER
    # Messages may have come to a side, or left it, between its last reading and its outage.
    unknown = 0 if before is not None and forecast.counted_at is None else None
    if _has_changed_nothing(part):
        return Account(before, stranded=before if is_leaving else 0, unknown=unknown)
    moves = result.get("moves", ())
    moved = sum(move["moved"] for move in moves) - _moved_again(part)
    archived = result.get("dropped", 0) + sum(a["messages"] for a in result.get("archives", ()))
    lost = None if result.get("possible_loss") else forecast.lost
    repeats = repeated.repeated_by(context, part)
    if not part.has_moved:
        rest = None if unknown is None else max(0, (before or 0) - moved - archived)
        return Account(before, moved, 0, archived, repeats, lost, rest)
    stranded = _stranded(part)
    if stranded is None or lost is None:
        unknown = None
    if stranded is None and forecast.counted_at:
        stranded = forecast.stranded
    return Account(before, moved, stranded, archived, repeats, lost, unknown)


def _has_changed_nothing(part: Part) -> bool:
    """It never began, or failed before it switched. Had that been in doubt, it would be unknown."""
    if not part.run or (part.outcome == Outcome.REFUSED and not part.is_open):
        return True
    result, switches = part.result, (StepName.FAILOVER, StepName.PROMOTE, StepName.FENCE)
    # The other failbacks move messages, or lift a fence, before they switch.
    switches_first = (
        part.request.action is FailoverAction.FAILOVER or part.scheme.kind == GEO_REPLICATION
    )
    has_failed = part.outcome == Outcome.FAILED and part.reason == result.get("error", "")
    has_switched = any(s["done"] and s["name"] in switches for s in result.get("steps", ()))
    return switches_first and has_failed and not (has_switched or result.get("fences"))


def _bounds(part: Part, account: Account) -> tables.Bounds:
    is_compared = part.has_moved and _stranded(part) is not None
    return tables.bounds_of(
        part, account.stranded, account.repeats.at_most, is_compared=is_compared
    )


def _moved_again(part: Part) -> int:
    """A Geo-DR failback moves messages off the old primary, and later back with the leftovers."""
    moves, home = part.result.get("moves", ()), part.scheme.namespaces[0]
    going_home = [move for move in moves if Address(move["target"]).namespace == home]
    if part.scheme.kind != GEO_DR or len(going_home) == len(moves):
        return 0
    count = 0
    for file in {move["originals"] for move in going_home if move["moved"]}:
        with suppress(BadInput):  # It may have been pruned since, and then both moves count.
            count += sum(m.properties.get(RUN) == part.run for m in read_archive(Path(file)))
    return count


def _stranded(part: Part) -> int | None:
    result = part.result
    is_counted = part.request.action is FailoverAction.FAILOVER and "stranded" in result
    if part.scheme.kind == Pattern.ACTIVE_PASSIVE or not is_counted:
        return total([o.get("messages") for o in _owed(part) if o["kind"] == OwedKind.RESCUE])
    count: int | None = result["stranded"]
    return count and max(0, count - part.forecast.of_groups)


def as_notes(accounts: Mapping[Part, Account]) -> Iterator[str]:
    """For the run's timeline, which a postmortem quotes."""
    for part, account in accounts.items():
        bounds = _bounds(part, account)
        shown = {name: "?" if n is None else f"{n:,}" for name, n in account.counts.items()}
        if account.repeats.unknown and account.repeats.at_most:
            shown["repeated"] = f"{account.repeats.at_most:,}+?"
        said = ", ".join(f"{name} {'at most ' * (name in bounds)}{n}" for name, n in shown.items())
        yield f"Account of {part.name} ({part.outcome}): {said}"


def report(
    found: Survey, request: RegionRequest, run: str, accounts: Mapping[Part, Account]
) -> Report:
    """It also writes the file that names the possible repeats."""
    parts, repeats = list(accounts), {part: each.repeats for part, each in accounts.items()}
    totals = {name: total([each.counts[name] for each in accounts.values()]) for name in _COLUMNS}
    file = repeated.write(found.context, run, repeats)
    legend = [*_legend(accounts), *repeated.legend(repeats, file)]
    owed = {part: _owed(part) for part in parts}
    is_leaving = request.action is FailoverAction.FAILOVER
    code = _exit(parts, found.doubts)
    debts = [f"- {part.name}: {each['what']}" for part in parts for each in owed[part]]
    by_hand = [f"- {part.name}: {remark}" for part in parts for remark in _remarks(part)]
    troubles = [f"{part.name} ({part.outcome}): {part.reason}" for part in parts if part.reason]
    ending = [f"For the postmortem: {command_line('journal', 'show', run, '--markdown')}"]
    blocks: list[Block] = [
        Lines([_heading(request, parts, [each for part in parts for each in owed[part]])]),
        _table(accounts),
        Lines([Toned(line, Tone.MUTED) for line in legend]),
        *([Lines(list(_next(request, parts)))] if is_leaving else []),
        *([Lines(debts, "Still owed")] if debts else []),
        *tables.unprotected_blocks(found.unprotected if is_leaving else {}),
        *([Lines(by_hand, "Also")] if by_hand else []),
        Lines([Toned(line, Tone.MUTED) for line in ending]),
    ]
    data = {
        "schemes": [
            tables.plan_record(part)
            | accounts[part].counts
            | {"repeats": repeats[part].record(part)}
            | {"at_most": list(_bounds(part, accounts[part])), "owed": owed[part]}
            for part in parts
        ],
        "totals": totals,
        "repeats_file": file,
        "steps": [
            {
                "name": p.name,
                "summary": p.data.get("plan", ""),
                "irreversible": False,
                "done": p.has_moved,
            }
            for p in parts
        ],
        "owed": [each for part in parts for each in owed[part]],
    }
    return Report(data, blocks, records="schemes", notes=[*troubles, *found.doubts], exit=code)


def _next(request: RegionRequest, parts: Sequence[Part]) -> Iterator[str]:
    if any(each["kind"] == OwedKind.FENCE for part in parts for each in _owed(part)):
        again = command_line("failover", "--region", request.region)
        yield f"Once it answers, to fence and empty its groups: {again}"
    yield f"Once it is well, to come home: {command_line('failback', '--region', request.region)}"


def _owed(part: Part) -> list[dict[str, Any]]:
    """Resuming the region's run resumes its parts."""
    return [each for each in part.result.get("owed", ()) if each["kind"] != OwedKind.RESUME]


def _remarks(part: Part) -> list[str]:
    """What a part says, but for its debts, repeats and way home, which the region's run gives."""
    debts = {each["what"] for each in part.result.get("owed", ())}
    remarks = part.result.get("remarks", ())
    said_above = "To bring ", REMARK
    return [each for each in remarks if each not in debts and not each.startswith(said_above)]


def _exit(parts: Sequence[Part], doubts: Sequence[str]) -> Exit:
    outcomes = {part.outcome for part in parts}
    if Outcome.UNKNOWN in outcomes:
        return Exit.UNKNOWN
    if outcomes <= {Outcome.DONE}:
        return Exit.PARTIAL if doubts else Exit.DONE
    if outcomes == {Outcome.REFUSED} and not any(part.is_open for part in parts):
        return Exit.REFUSED
    has_failed = Outcome.FAILED in outcomes and not any(part.has_moved for part in parts)
    return Exit.FAILED if has_failed else Exit.PARTIAL


def _heading(request: RegionRequest, parts: Sequence[Part], owed: Sequence[Any]) -> Toned:
    moved = sum(part.has_moved for part in parts)
    count = count_of(len(parts), "scheme")
    count = count if moved == len(parts) else f"{moved:,} of {count}"
    way = "over from" if request.action is FailoverAction.FAILOVER else "back to"
    said = f"Failed {count} {way} {request.region}"
    if owed:
        said += f"; {count_of(len(owed), 'thing is', 'things are')} still owed"
    is_clean = not owed and all(part.outcome == Outcome.DONE for part in parts)
    return Toned(f"{said}.", Tone.GOOD if is_clean else Tone.WARNING)


def _table(accounts: Mapping[Part, Account]) -> Table[Part | None]:
    """The last row, which has no part, holds the totals."""

    def cell(field: str, part: Part | None) -> Cell:
        rows = [part] if part else list(accounts)
        counts = [getattr(accounts[row], field) for row in rows]
        if field == "repeated":  # What is known of an unknown number is shown too.
            counts += [accounts[r].repeats.at_most for r in rows if accounts[r].repeats.unknown]
        is_old = field in ("before", "stranded") and any(
            row.forecast.counted_at and getattr(accounts[row], field) for row in rows
        )
        is_bound = any(field in _bounds(row, accounts[row]) for row in rows)
        is_cost = field not in ("before", "moved")
        return tables.figure(counts, is_old=is_old, is_cost=is_cost, is_bound=is_bound)

    def column(field: str) -> Column[Part | None]:
        # At 80 columns, the names need the room more than a column of zeros does.
        is_spare = field == "archived" and not any(each.archived for each in accounts.values())
        title = tables.title_of(field)
        return Column(title, lambda part: cell(field, part), numeric=True, optional=is_spare)

    columns: list[Column[Part | None]] = [
        Column(
            "SCHEME", lambda p: tables.marked(p, len(_owed(p))) if p else "  all", flexible=True
        ),
        *map(column, _COLUMNS),
        Column("OUTCOME", lambda part: part.outcome if part else "", optional=True),
        Column("SERVED BY", lambda p: p.data["to"] if p and p.has_moved else "", optional=True),
    ]
    return Table(columns, [*accounts, None])


def _legend(accounts: Mapping[Part, Account]) -> Iterator[str]:
    yield from tables.legend({part: _bounds(part, each) for part, each in accounts.items()})
    if stuck := [p.name for p, each in accounts.items() if each.stranded and not p.has_moved]:
        yield f"Not moved, so all that they hold counts as stranded: {some_of(stuck)}."
    with_rest = [
        part.name
        for part, each in accounts.items()
        if part.has_moved and each.unknown == 0
        if (each.before or 0) > each.moved + (each.stranded or 0) + each.archived
    ]
    if with_rest:
        yield (
            f"The rest of {some_of(with_rest)} needed no moving: they, or their copies, "
            "are where consumers read."
        )
