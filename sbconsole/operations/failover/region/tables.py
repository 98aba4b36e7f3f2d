"""The parts as rows, for a region's plan, its check and its account."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sbconsole.model.address import Address
from sbconsole.model.fleet.pairs import GEO_DR
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.report.blocks import Block, Cell, Column, Facts, Table, Tone, Toned
from sbconsole.model.report.plans import Outcome
from sbconsole.model.text import some_of
from sbconsole.model.times import age, show_duration
from sbconsole.operations.failover.region.parts import COSTS, Part
from sbconsole.operations.failover.state import FailoverAction

Bounds = dict[str, str]
"""The counts that are only upper bounds, each with the reason."""

_WITH_COPIES = (Pattern.ACTIVE_PASSIVE, Pattern.SENDER_ACTIVE)


def bounds_of(
    part: Part, stranded: int | None, repeated: int | None, *, is_compared: bool
) -> Bounds:
    """`is_compared` says whether the messages with a copy were told from the stranded ones."""
    kind, is_leaving = part.scheme.kind, part.request.action is FailoverAction.FAILOVER
    has_copies = kind in _WITH_COPIES or (
        kind == Pattern.ALL_ACTIVE and not part.will_run and not part.has_moved
    )
    found = {}
    if stranded and has_copies and not is_compared:
        found["stranded"] = "the sides were not compared, and some may have a copy on the other"
    elif stranded and part.data.get("has_left_before"):
        found["stranded"] = "they have no copy now, but consumers may have taken it"
    if repeated and kind == GEO_DR:
        found["repeated"] = "a rescued message repeats only if its sender has sent it again"
    elif repeated and (part.result or not (kind == Pattern.ACTIVE_PASSIVE and is_leaving)):
        found["repeated"] = "nothing shows which of them a consumer gets from both sides"
    return found


def _forecast_bounds(part: Part) -> Bounds:
    forecast, is_compared = part.forecast, part.forecast.counted_at is None
    if not part.will_run:
        return {}
    return bounds_of(part, forecast.stranded, forecast.repeated, is_compared=is_compared)


def title_of(field: str) -> str:
    return "TWICE" if field == "repeated" else field.upper()


def plan_record(part: Part) -> dict[str, Any]:
    data, forecast = part.data, part.forecast
    return {
        "name": part.name,
        "scheme": part.scheme.kind,
        "outcome": Outcome.REFUSED if part.will_run and part.refusals else part.outcome,
        "reason": part.reason or (part.refusals[0].cause if part.refusals else None),
        "run": part.run,
        "from": data.get("from"),
        "to": data.get("to"),
        "after": list(dict.fromkeys(other.name for other in part.after)),
        "before": forecast.before,
        "counted_at": forecast.counted_at,
        "cost": {name: getattr(forecast, name) for name in COSTS} | part.costs,
        "at_most": list(_forecast_bounds(part)),
        "steps": data.get("steps", []),
        "warnings": data.get("warnings", part.change.plan.warnings if part.change else []),
    }


def plan_table(parts: Sequence[Part]) -> Table[Part]:
    def count(field: str) -> Column[Part]:
        def cell(part: Part) -> Cell:
            is_cost = field in COSTS
            value = part.costs.get(field) if is_cost else part.forecast.before
            is_old = bool(part.forecast.counted_at) and field in ("before", "stranded")
            is_blank = is_cost and field not in part.costs
            is_bound = field in _forecast_bounds(part)
            return (
                ""
                if is_blank
                else figure([value], is_old=is_old, is_cost=is_cost, is_bound=is_bound)
            )

        title = "HOLDS" if field == "before" else title_of(field)
        return Column(title, cell, numeric=True)

    columns: list[Column[Part]] = [
        Column("SCHEME", lambda part: part.name, flexible=True),
        Column("GOES TO", _destination, flexible=True),
        *map(count, ("before", *COSTS)),
        Column("KIND", lambda part: part.scheme.kind, optional=True),
        Column("FROM", lambda part: part.data.get("from", ""), optional=True),
    ]
    return Table(columns, parts)


def _destination(part: Part) -> Cell:
    if part.will_run:
        return str(part.data["to"])
    return Toned("done already", Tone.MUTED) if part.has_moved else Toned("LEFT OUT", Tone.CRITICAL)


def figure(counts: Sequence[int | None], *, is_old: bool, is_cost: bool, is_bound: bool) -> Cell:
    """Their sum, as far as it is known."""
    known = sum(filter(None, counts))
    text = f"{known:,}"
    text = f"~{text}" if is_old and known else text
    text = f"≤{text}" if is_bound else text
    if None in counts:
        text = f"{text}+?" if known else "?"
    return Toned(text, Tone.WARNING if is_cost and (known or None in counts) else Tone.PLAIN)


def marked(part: Part, owed: int) -> Toned:
    if not part.has_moved:
        return Toned(f"✗ {part.name}", Tone.CRITICAL)
    if owed:
        return Toned(f"✓ {part.name}, {owed:,} owed", Tone.WARNING)
    return Toned(f"✓ {part.name}", Tone.GOOD if part.outcome == Outcome.DONE else Tone.WARNING)


def plan_legend(parts: Sequence[Part]) -> Iterator[str]:
    return legend({part: _forecast_bounds(part) for part in parts})


def legend(bounds: Mapping[Part, Bounds]) -> Iterator[str]:
    if times := [part.forecast.counted_at for part in bounds if part.forecast.counted_at]:
        yield f"~ is as last read, up to {show_duration(age(min(times)))} ago. ? is not known."
    names: dict[tuple[str, str], list[str]] = {}
    for part, own in bounds.items():
        for reason in own.items():
            names.setdefault(reason, []).append(part.name)
    for (field, why), alike in names.items():
        yield f"≤ is at most. {title_of(field)} of {some_of(alike)}: {why}."


def unprotected_blocks(unprotected: Mapping[str, Sequence[Address]]) -> list[Block]:
    items: list[tuple[str, Cell]] = [
        (name, Toned(paths_of(addresses), Tone.WARNING)) for name, addresses in unprotected.items()
    ]
    return [Facts(items, "No standby, so it stays")] if items else []


def paths_of(addresses: Sequence[Address]) -> str:
    return some_of([address.path or "all of it" for address in addresses])
