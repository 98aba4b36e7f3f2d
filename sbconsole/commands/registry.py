"""How a command is declared. The shell, the `:` bar, the palette and help all derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from pkgutil import resolve_name
from typing import Any


class Type(Enum):
    """Decides how a value is checked, and what is offered to complete it."""

    TEXT = auto()
    ADDRESS = auto()
    NAME = auto()  # of a namespace, an alias or a group
    RUN = auto()
    FILE = auto()
    COUNT = auto()  # one or more
    NUMBER = auto()  # zero or more
    DURATION = auto()
    MOMENT = auto()
    FLAG = auto()


class Risk(Enum):
    """What a command may do, which decides how its handler is called."""

    LOOK = auto()
    """`async (context, **arguments) -> Result`"""
    LIVE = auto()
    """A `LiveView`, which the console draws again whenever the fleet's snapshot changes."""
    CHANGE = auto()
    """`async (context, **arguments) -> Change`. It gets a plan, the guards and the journal."""
    LOCAL = auto()
    """`async (options, **arguments) -> Report`. It needs no config, and runs only from a shell."""


class Refresh(Enum):
    """When the console runs a `LOOK` command again by itself. Only one that writes nothing may."""

    NEVER = auto()
    AFTER_A_CHANGE = auto()
    ALWAYS = auto()


@dataclass(frozen=True)
class Parameter:
    """An option if its name starts with `--`, and otherwise a positional argument."""

    name: str
    help: str
    type: Type = Type.TEXT
    default: Any = None
    choices: Sequence[str] = ()
    required: bool | None = None  # by default, arguments are and options are not
    many: bool = False
    keyword: str | None = None  # the handler's name for it, where the plain one will not do
    short: str | None = None
    hidden: bool = False
    reader: str | None = None
    """The "module:name" that parses a value, so that a script can check it before any step."""

    @property
    def is_option(self) -> bool:
        return self.name.startswith("--")

    @property
    def is_required(self) -> bool:
        return not self.is_option if self.required is None else self.required

    @property
    def key(self) -> str:
        return self.keyword or self.name.removeprefix("--").replace("-", "_")


def flag(name: str, meaning: str, **settings: Any) -> Parameter:
    return Parameter(name, meaning, Type.FLAG, default=False, **settings)


_DRY_RUN = flag("--dry-run", "Show the plan, and change nothing.")
_YES = flag("--yes", "Do not ask for confirmation. This overrides no guard.", short="-y")
_DETACH = flag("--detach", "Once it has begun, print the run's id and go on in the background.")
_IGNORE_SELFTEST = flag(
    "--ignore-selftest", "Go on although a selftest probe that it needs failed."
)
_WATCH = flag("--watch", "Keep reading and printing, until interrupted.")
_SAMPLE = Parameter("--sample", "Read twice, this far apart, to measure rates.", Type.DURATION)
_BY_RISK = {Risk.CHANGE: (_DRY_RUN, _YES, _DETACH, _IGNORE_SELFTEST), Risk.LIVE: (_WATCH, _SAMPLE)}


@dataclass(frozen=True)
class Command:
    """A command's declaration. Whatever depends on which command is running is a field here."""

    name: str  # one word, or a group's and its own: "journal resume"
    summary: str
    handler: str | Callable[..., Any]
    """As "module:name" it is imported on use, which keeps `--help` quick."""
    parameters: Sequence[Parameter] = ()
    risk: Risk = Risk.LOOK
    details: str = ""
    blank_result: Mapping[str, Any] = field(default_factory=dict)
    """The JSON keys of a change that ended before it had a plan."""
    _: KW_ONLY
    output: str = "table"  # unless `-o` says otherwise
    refresh: Refresh = Refresh.NEVER
    needs_azure: bool = True  # if not, nobody is asked to sign in
    runs_script: bool = False  # so it cannot be a step, and a shell prints each step as it ends
    waits: bool = False  # so a script's dry run skips it
    streams: bool = False  # a shell prints what each interim report adds, as it comes
    keeps_no_records: bool = False  # they are only streamed, so somebody must be watching
    notifies: bool = False  # under --watch, plugins' notifiers are told of findings
    writes_a_record: bool = False  # so a dry run skips it, and the console opens no view of it
    as_remedy: str = ""  # what it does for a finding, if its name does not say so
    plugin: str | None = None  # the name of the plugin that adds it

    @property
    def all_parameters(self) -> Sequence[Parameter]:
        return (*self.parameters, *_BY_RISK.get(self.risk, ()))

    def load(self) -> Any:
        return resolve_name(self.handler) if isinstance(self.handler, str) else self.handler
