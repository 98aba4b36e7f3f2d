"""Calls into a plugin with the little that it may see, and names it if it fails."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from sbconsole.amqp.message import Message
from sbconsole.commands.messages.peek import for_display
from sbconsole.commands.plugins import api
from sbconsole.commands.registry import Command, Risk
from sbconsole.config.loading import deferred
from sbconsole.config.section import ConfigTable
from sbconsole.config.settings import Settings
from sbconsole.model.address import SubQueue
from sbconsole.model.errors import ConsoleError
from sbconsole.model.messages.selection import Selection
from sbconsole.model.report.blocks import Report
from sbconsole.model.report.plans import Plan, Progress
from sbconsole.model.text import without_secrets
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.messages.peek import locate_source, select
from sbconsole.operations.monitor.lag import links
from sbconsole.operations.monitor.snapshot import LINKS, FleetSnapshot
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

T = TypeVar("T")
RunStep = Callable[[Context, Sequence[str], bool], Awaitable[Report]]


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    try:
        yield
    except ConsoleError:
        raise
    except (Exception, SystemExit) as error:
        cause = without_secrets(f"{type(error).__name__}: {error}")[:300]
        raise ConsoleError(f"The plugin {plugin} failed. {cause}") from error


def fleet_of(snapshot: FleetSnapshot, only: Collection[str] | None = None) -> api.Fleet:
    """With `only`, just those namespaces, their pairings, and the links that start in them."""
    readings = {n: r for n, r in snapshot.readings.items() if only is None or n in only}
    namespaces = [
        api.Namespace(
            name,
            snapshot.settings.namespaces[name].environment,
            reading.poll.health.value,
            reading.read_at,
            list(reading.entities.values()),
        )
        for name, reading in readings.items()
    ]
    own = [link for link in links(snapshot) if only is None or link.namespace in only]
    return api.Fleet(namespaces, replace(snapshot, readings=readings).pairs, own)


@dataclass(frozen=True)
class Loaded:
    """A plugin that has been imported."""

    name: str
    origin: str  # the distribution that it came in
    plugin: api.Plugin[Any]

    def settings(self, config: Settings) -> Any:
        table = config.plugins.get(self.name) or deferred({}, f"plugins.{self.name}")
        return table.read(self.plugin.settings or ConfigTable)

    def registered(self, command: api.PluginCommand) -> Command:
        handler = partial(self._change if command.changes else self._look, command)
        risk = Risk.CHANGE if command.changes else Risk.LOOK
        name, summary, parameters = command.name, command.summary, command.parameters
        return Command(name, summary, handler, parameters, risk, command.details, plugin=self.name)

    async def _look(
        self, command: api.PluginCommand, run_step: RunStep, context: Context, /, **arguments: Any
    ) -> Report:
        with blaming(self.name):
            session = _Session(context, self.settings(context.settings), run_step)
            return _expect(Report, await command.handler(session, **arguments))

    async def _change(
        self, command: api.PluginCommand, run_step: RunStep, context: Context, /, **arguments: Any
    ) -> Change:
        session = _Session(context, self.settings(context.settings), run_step)
        with blaming(self.name):
            change = _expect(api.PluginChange, await command.handler(session, **arguments))

        async def execute(run: Run) -> Report:
            session.may_change = True
            with blaming(self.name):
                return _expect(Report, await change.execute(run.note))

        namespaces = [(await context.resolve(name)).namespace for name in change.namespaces]
        plan = Plan(change.title, namespaces, change.blocks, change.warnings)
        return Change(plan, execute, kind=RunKind.PLUGIN)


def _expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"it gave a {type(value).__name__} where a {kind.__name__} was due")
    return value


@dataclass
class _Session:
    _context: Context
    settings: ConfigTable
    _run_step: RunStep
    may_change: bool = False

    async def fleet(self) -> api.Fleet:
        return fleet_of(await self._context.monitor.read(LINKS))

    async def messages(
        self, address: str, *, dlq: bool = False, where: str | None = None
    ) -> AsyncIterator[Message]:
        context, selection = self._context, Selection(where)
        source, _ = await locate_source(context, address, SubQueue.chosen(dlq, False))
        async with aclosing(select(context, source, selection)) as pages:
            async for page in pages:
                for message in page:
                    yield for_display(context, source, message)

    async def run(self, *words: str) -> Report:
        return await self._run_step(self._context, words, self.may_change)

    def progress(self, text: str) -> None:
        self._context.operator.progress(Progress("", text, done=0))
