"""`pairs`: Geo-DR aliases and geo-replicated namespaces."""

from __future__ import annotations

from sbconsole.commands.live import live
from sbconsole.model.pairs import GEO_DR, Pair
from sbconsole.model.reports import Column, Report, Table, Tone, Toned
from sbconsole.model.text import command_line
from sbconsole.operations.board import Board, Reads


@live(Reads.RESOURCES)
def pairs(board: Board) -> Report:
    columns: list[Column[Pair]] = [
        Column("NAME", lambda pair: pair.name, flexible=True),
        Column("SCHEME", lambda pair: pair.scheme),
        Column("PRIMARY", lambda pair: pair.primary),
        Column("SECONDARY", lambda pair: pair.secondary or "none"),
        Column("STATE", _state),
        Column("COPIES", lambda p: "entities only" if p.scheme == GEO_DR else "messages too"),
    ]
    empty = "No pairings. They are found through each namespace's resource_id in the config."
    table = Table(columns, board.pairs, empty=empty, key=lambda p: p.name, actions=_actions)
    return Report({"pairs": board.pairs}, [table], records="pairs")


def _state(pair: Pair) -> Toned:
    if pair.protected:
        return Toned(pair.state, Tone.GOOD)
    return Toned(f"UNPROTECTED ({pair.state})", Tone.CRITICAL)


def _actions(pair: Pair) -> dict[str, str]:
    verbs = {"open": "check", "failover": "failover", "failback": "failback"}
    return {action: command_line(verb, pair.name) for action, verb in verbs.items()}
