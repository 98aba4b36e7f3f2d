"""`triage`: failed messages by cause, with a sample of the selected group below."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from textual.actions import SkipAction

from sbconsole.amqp.message import Message
from sbconsole.commands.dispatch import own_arguments
from sbconsole.commands.messages.views import dead_letter_command
from sbconsole.commands.parser import Invocation, parse_line
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput
from sbconsole.model.messages.triage import TriageGroup
from sbconsole.model.text import command_line
from sbconsole.tui.screens.marking import Chosen, MarkingView
from sbconsole.tui.screens.table_over_message import TableOverMessage

_CHANGES = ("replay", "return", "delete")


class TriageView(TableOverMessage, MarkingView):
    """Several marked groups become one filter, and so one plan."""

    is_markable = True

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._arguments = own_arguments(self.command, invocation)

    def message_of(self, row: TriageGroup) -> Message | None:
        return row.sample

    @property
    def chosen(self) -> Chosen | None:
        """`None` if the groups lie in several entities."""
        by_source = self._chosen_by_source()
        return by_source[0] if len(by_source) == 1 else None

    @property
    def actions(self) -> Mapping[str, str]:
        """Those that are one command line. The others get a plan for each entity, in turn."""
        actions = dict(self._rows.actions) if self._rows.row_count and not self.error else {}
        actions |= super().actions
        for action in _CHANGES:
            lines = self._lines(action)
            actions.pop(action, None)
            actions |= {action: lines[0]} if len(lines) == 1 else {}
        return actions

    def hints(self) -> Iterator[tuple[str, str]]:
        if self._rows.row_count:
            opens = "peek" if self.actions.get("open") == self.actions.get("peek") else "by entity"
            back = "return" if self._arguments["active"] else "replay"
            yield from [("open", opens), ("mark", "mark"), (back, back), ("patch", "patch")]
            yield from self.marking_hints() if self.chosen else [("delete", "delete")]
        yield from (hint for hint in super().hints() if hint[0] != "peek")

    def do_edit_message(self) -> None:
        raise BadInput("Messages are edited one by one. Open the group, and mark them there.")

    def do_replay(self) -> None:
        self.do_return()

    def do_return(self) -> None:
        """Both keys send messages back, by the command that suits where they lie."""
        self._plan_each(self._lines("replay") or self._lines("return"))

    def do_delete(self) -> None:
        self._plan_each(self._lines("delete"))

    def do_dead_letter(self) -> None:
        if self._arguments["active"]:
            self._chosen_to("dead-letter")
        super().do_dead_letter()

    @property
    def _targets(self) -> list[TriageGroup]:
        groups = self._rows
        return (
            [] if self.error or not groups.row_count else list(groups.marked or [groups.selected])
        )

    def _selectors(self, groups: Sequence[TriageGroup]) -> dict[str, str]:
        """A group's own `peek` line has its filter, and whatever else narrowed the triage."""
        actions_of = self._rows.as_shown().actions
        assert actions_of
        lines = [shlex.split(actions_of(group)["peek"]) for group in groups]
        options = [words[words.index("--where") :] for words in lines]
        selectors = dict(zip(options[0][::2], options[0][1::2], strict=True))
        if len(options) > 1:
            selectors["--where"] = " OR ".join(f"({words[1]})" for words in options)
        return selectors

    def _chosen_by_source(self) -> list[Chosen]:
        groups = self._targets
        sources = sorted({source for group in groups for source in group.sources})
        if len(sources) > 1 and not self._arguments["per_entity"]:
            selectors = self._selectors(groups)
            return [Chosen(source, selectors) for source in sources]
        return [
            Chosen(source, self._selectors([group for group in groups if source in group.sources]))
            for source in sources
        ]

    def _chosen_for_replay(self) -> Chosen | None:
        """`replay` takes a glob, so one line will do unless each entity has its own groups."""
        by_source = self._chosen_by_source()
        if len(by_source) < 2 or self._arguments["per_entity"]:
            return self.chosen
        source, selectors = by_source[0]
        return Chosen(source._replace(address=Address(self._arguments["address"])), selectors)

    def _lines(self, action: str) -> list[str]:
        each, is_active = self._chosen_by_source(), self._arguments["active"]
        if action == "delete":
            return [command_line("purge", *c.source.arguments, *c.words) for c in each]
        if action == "return":
            return [command_line("return", c.source.address, *c.words) for c in each if is_active]
        each = [whole] if (whole := self._chosen_for_replay()) else each
        return [dead_letter_command("replay", c.source, *c.words) for c in each if not is_active]

    def _plan_each(self, lines: Sequence[str]) -> None:
        if not lines:
            raise SkipAction
        if len(lines) == 1:
            self.app.run_line(lines[0])
        else:
            self.app.changes.begin(parse_line(lines[0]), then=lines[1:])

    def _chosen_to(self, verb: str) -> Chosen:
        is_replay = verb == "patch" and not self._arguments["active"]
        if is_replay and (whole := self._chosen_for_replay()):
            return whole
        if (count := len(self._chosen_by_source())) > 1:
            raise BadInput(f"These lie in {count:,} entities. Choose one entity's group to {verb}.")
        return super()._chosen_to(verb)
