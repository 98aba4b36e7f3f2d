"""The account's `repeated`: what a scheme's consumers may get twice because it moved."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION
from sbconsole.model.replication.topology import Pattern
from sbconsole.model.text import some_of
from sbconsole.operations.context import Context
from sbconsole.operations.failover import repeats
from sbconsole.operations.failover.region.parts import Part
from sbconsole.operations.failover.repeats import PossibleRepeat, RepeatCause
from sbconsole.operations.messages.archives import read_archive

_BY_DESIGN = (Pattern.ALL_ACTIVE, Pattern.SENDER_ACTIVE)
_WITHIN_THE_LAG = "what was settled within the lag comes again, and only the lost replica knew it"


class Repeated(NamedTuple):
    """One scheme's possible repeats."""

    at_most: int = 0
    """Those that are named or counted. With `unknown`, there may be more."""
    names: tuple[PossibleRepeat, ...] = ()
    unknown: str | None = None
    named_earlier: int = 0

    @property
    def bound(self) -> int | None:
        return None if self.unknown else self.at_most

    def record(self, part: Part) -> dict[str, Any]:
        return {
            "at_most": self.at_most,
            "named": len(self.names),
            "unknown": self.unknown,
            "named_earlier": self.named_earlier,
            "by_design": part.scheme.kind in _BY_DESIGN,
        }


def repeated_by(context: Context, part: Part) -> Repeated:
    """What its peeks found as consumers changed sides, and what its moves may have doubled."""
    peeked = repeats.count_in(part.result)
    names, count = list(repeats.read_repeats(peeked.file)), peeked.at_most
    moves = part.result.get("moves", ())
    for file in dict.fromkeys(move["originals"] for move in moves):
        of_file = [move for move in moves if move["originals"] == file]  # one for each pass
        is_all = _may_all_repeat(part, of_file[0])
        doubled = sum(move["possible_duplicate_count"] for move in of_file)
        expected = max(doubled, sum(move["moved"] for move in of_file) * is_all)
        found = list(_named(context, of_file, is_all=is_all)) if expected and file else []
        names, count = [*names, *found], count + max(expected, len(found))
    named = tuple(structs.replace(each, scheme=part.name) for each in names)
    return Repeated(count, named, peeked.unknown or _why_unknown(part), peeked.named_earlier)


def _may_all_repeat(part: Part, move: Mapping[str, Any]) -> bool:
    """Whether the target may have had the moved messages from their senders too."""
    is_from_home = move["source"].partition("/")[0] == part.scheme.namespaces[0]
    return is_from_home and part.scheme.kind in (GEO_DR, Pattern.SENDER_ACTIVE)


def _named(
    context: Context, moves: list[Mapping[str, Any]], *, is_all: bool
) -> Iterator[PossibleRepeat]:
    """From the archive of the originals, which may hold one twice after a crash."""
    listed = (move.get("possible_duplicate_numbers", move["possible_duplicates"]) for move in moves)
    doubled = {number for each in listed if isinstance(each, list) for number in each}
    source, target, seen = moves[0]["source"], Address(moves[0]["target"]), set[int]()
    with suppress(BadInput):  # It may have been pruned since, and then they are only counted.
        for message in read_archive(Path(moves[0]["originals"])):
            number = message.sequence_number
            if number not in seen and (is_all or number in doubled):
                seen.add(number)
                cause = RepeatCause.MOVED_TWICE if number in doubled else RepeatCause.RESCUED
                yield repeats.possible_repeat(context, message, cause, target, source)


def _why_unknown(part: Part) -> str | None:
    if part.scheme.kind == GEO_REPLICATION:
        return _WITHIN_THE_LAG if part.forecast.repeated is None else None
    has_looked = repeats.RESULT_KEY in part.result
    if part.scheme.kind == Pattern.ACTIVE_PASSIVE and not (has_looked and part.has_moved):
        return "it stopped before its consumers had moved"
    return None


def write(context: Context, run: str, found: Mapping[Part, Repeated]) -> Path | None:
    """One file for the whole region."""
    names = [name for each in found.values() for name in each.names]
    path = repeats.file_of(context, run)
    return path if names and repeats.write_repeats(path, names) else None


def legend(found: Mapping[Part, Repeated], file: Path | None) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for part, each in found.items():
        if each.unknown:
            by_reason.setdefault(each.unknown, []).append(part.name)
    for why, alike in by_reason.items():
        yield f"? in TWICE of {some_of(alike)}: {why}."
    left_out = []
    if earlier := sum(each.named_earlier for each in found.values()):
        left_out.append(f"the {earlier:,} that the failover named")
    if doubling := [part.name for part in found if part.scheme.kind in _BY_DESIGN]:
        left_out.append(f"what every member of {some_of(doubling)} delivers by design")
    if left_out:
        yield f"TWICE leaves out {', and '.join(left_out)}."
    if file:
        yield f"The ids of {sum(len(each.names) for each in found.values()):,} are in {file}"
