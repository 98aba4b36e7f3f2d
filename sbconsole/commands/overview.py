"""`overview`: what is wrong, since when, and what to do next."""

from __future__ import annotations

from sbconsole.commands.live import live
from sbconsole.commands.status import dead_cell, namespace_record, staleness
from sbconsole.model.readings import Reading
from sbconsole.model.reports import Column, Report, Table
from sbconsole.model.text import command_line
from sbconsole.operations.board import EVERYTHING, Board


@live(EVERYTHING)
def overview(board: Board) -> Report:
    columns: list[Column[Reading]] = [
        Column("NAMESPACE", lambda reading: reading.name, flexible=True),
        Column("TIER", lambda reading: reading.tier, optional=True),
        Column("ACTIVE", lambda reading: reading.active, numeric=True),
        Column("DEAD", lambda reading: dead_cell(board, reading.dead), numeric=True),
        Column("NOTE", staleness),
    ]
    readings = list(board.readings.values())
    table = Table(
        columns,
        readings,
        key=lambda reading: reading.name,
        actions=lambda reading: {"open": command_line("status", reading.name)},
    )
    return Report({"namespaces": map(namespace_record, readings)}, [table], records="namespaces")
