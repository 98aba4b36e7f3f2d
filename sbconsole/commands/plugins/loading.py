"""Finding and loading plugins. One that is broken, or clashes, is named and skipped."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, fields
from functools import cache, partial
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from sbconsole.commands.catalog import BUILT_IN
from sbconsole.commands.plugins.api import Plugin
from sbconsole.commands.plugins.calls import Loaded, blaming, fleet_of
from sbconsole.commands.program import GLOBAL_PARAMETERS, build_program
from sbconsole.commands.registry import Command
from sbconsole.config import bundled
from sbconsole.model.errors import ConsoleError
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.model.messages.bodies import BodyDecoder
from sbconsole.model.report.blocks import Column, Report, Table
from sbconsole.model.text import without_secrets
from sbconsole.operations.monitor.snapshot import FleetSnapshot

ENTRY_POINTS = "sbconsole.plugins"
KINDS = [kind.name for kind in fields(Plugin) if kind.default == ()]

_COMMAND_NAME = re.compile(r"[a-z][a-z0-9-]*( [a-z][a-z0-9-]*)?")


@dataclass
class Installed:
    """The plugins that were loaded, and why any others were skipped."""

    plugins: dict[str, Loaded] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=BUILT_IN.copy)
    """The built-in commands, and those of the plugins."""
    problems: list[str] = field(default_factory=list)

    @property
    def decoders(self) -> list[BodyDecoder]:
        return [decoder for _, decoder in self.each("decoders")]

    def each(self, kind: str) -> Iterator[tuple[Loaded, Any]]:
        """Everything of one of the `KINDS`, with the plugin that it is from."""
        for loaded in self.plugins.values():
            for item in getattr(loaded.plugin, kind):
                yield loaded, item

    def add(self, name: str, origin: str, plugin: object) -> None:
        if not isinstance(plugin, Plugin):
            raise TypeError(f"its entry point is a {type(plugin).__name__}, not a Plugin")
        if name in self.plugins:
            raise ValueError(f"{self.plugins[name].origin} has a plugin of that name")
        for kind in KINDS:
            if not isinstance(getattr(plugin, kind), Sequence):
                raise TypeError(f"its {kind} are not a list")
        loaded, own = Loaded(name, origin, plugin), dict[str, Command]()
        for command in map(loaded.registered, plugin.commands):
            _check_command(command, self.commands | own)
            own[command.name] = command
        build_program(own)
        self.plugins[name] = loaded
        self.commands |= own


@cache
def installed() -> Installed:
    found = Installed()
    for name, origin, load in _candidates():
        try:
            with redirect_stdout(sys.stderr):  # stdout is for data
                found.add(name, origin, load())
        except (Exception, SystemExit) as error:
            cause = without_secrets(f"{type(error).__name__}: {error}")
            found.problems.append(f"The plugin {name} of {origin} was skipped. {cause}")
    return found


def plugin_findings(snapshot: FleetSnapshot, names: Collection[str]) -> list[Finding]:
    """What the plugins' checks find. A check that fails is a finding itself."""
    findings: list[Finding] = []
    for loaded, check in installed().each("checks"):
        fleet = fleet_of(snapshot, names)
        try:
            with blaming(loaded.name):
                found = list(check(fleet, loaded.settings(snapshot.settings)))
                if not all(isinstance(finding, Finding) for finding in found):
                    raise TypeError("a check must give Findings")
            findings += found
        except ConsoleError as error:
            fix = "Mend the plugin or its settings, or uninstall it."
            findings.append(Finding("plugin", Severity.UNKNOWN, loaded.name, str(error), fix))
    return findings


async def list_plugins(_: object) -> Report:
    found = installed()
    rows = [
        {
            "name": name,
            "origin": loaded.origin,
            "provides": [kind for kind in KINDS if getattr(loaded.plugin, kind)],
            "commands": [command.name for command in loaded.plugin.commands],
        }
        for name, loaded in found.plugins.items()
    ]
    columns: list[Column[Mapping[str, Any]]] = [
        Column("PLUGIN", lambda row: row["name"]),
        Column("FROM", lambda row: row["origin"]),
        Column("PROVIDES", lambda row: ", ".join(row["provides"])),
        Column("COMMANDS", lambda row: ", ".join(row["commands"]), flexible=True),
    ]
    data = {"plugins": rows, "problems": found.problems}
    return Report(data, [Table(columns, rows)], records="plugins", notes=found.problems)


def _candidates() -> Iterator[tuple[str, str, Callable[[], object]]]:
    for file in sorted(bundled.folder("plugins").glob("*.py")):
        yield file.stem, "sbconsole", partial(_load_bundled, file)
    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        yield point.name.lower(), point.dist.name if point.dist else point.module, point.load


def _load_bundled(file: Path) -> object:
    spec = spec_from_file_location(f"sbconsole_bundled_{file.stem}", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.plugin


def _check_command(command: Command, taken: Mapping[str, Command]) -> None:
    name = command.name
    if not _COMMAND_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a command's name: one or two lower-case words")
    for other in taken:
        if f"{other} ".startswith(f"{name} ") or name.startswith(f"{other} "):
            raise ValueError(f"its command {name!r} clashes with {other!r}")
    keys = [parameter.key for parameter in (*command.all_parameters, *GLOBAL_PARAMETERS)]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise ValueError(f"its command {name!r} has the parameter {repeated!r} already")
