"""Forms that begin with what an entity or a rule has now."""

from collections.abc import Iterable

from sbconsole.commands.catalog import BUILT_IN
from sbconsole.commands.registry import Command, Parameter, Risk, Type
from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput
from sbconsole.model.fleet.entities import Entity
from sbconsole.model.sql import Rule, SqlFilter
from sbconsole.model.text import command_line
from sbconsole.operations.entities.settings import BY_KEY, main_values, parse_setting
from sbconsole.tui.completion import Offer
from sbconsole.tui.dialogs.form import CommandForm


class SettingsForm(CommandForm):
    """A field for each setting that can be changed. Its line names only those that were."""

    def __init__(self, entity: Entity, tier: str | None) -> None:
        address, settings = entity.address, main_values(entity, tier)
        kinds = {key: Type.FLAG if BY_KEY[key].is_switch else Type.TEXT for key in settings}
        fields = [Parameter(key, BY_KEY[key].meaning, kinds[key], required=False) for key in kinds]
        is_off = {
            key: kinds[key] is Type.FLAG and text == "false" for key, text in settings.items()
        }
        shown = {key: "" if is_off[key] else text for key, text in settings.items()}
        super().__init__(Command("entity set", address, "", fields, Risk.CHANGE), shown)
        self._address, self._before = address, self.values

    def label(self, parameter: Parameter) -> str:
        return parameter.name

    @property
    def line(self) -> str:
        flags = [
            name for name, text in self.values.items() if name not in BY_KEY and text == "true"
        ]
        return command_line("entity", "set", self._address, *self._pairs, *flags)

    def check(self) -> None:
        if not self._pairs:
            raise BadInput("Change a setting first.")
        for pair in self._pairs:
            parse_setting(pair)

    @property
    def _pairs(self) -> list[str]:
        values = ((key, text) for key, text in self.values.items() if key in BY_KEY)
        return [f"{key}={text}" for key, text in values if text != self._before[key]]


class CreateForm(CommandForm):
    """The address is begun, and typing goes on from its end."""

    selects_on_focus = False

    def __init__(self, start: str) -> None:
        super().__init__(BUILT_IN["entity create"], {"address": start})
        self._start = start

    def known_values(self, parameter: Parameter) -> Iterable[Offer]:
        """Every address that is known is taken already."""
        return () if parameter.name == "address" else super().known_values(parameter)

    def check(self) -> None:
        if self.values["address"] == self._start:
            raise BadInput("Add the new entity's name to ADDRESS.")
        super().check()


class RuleForm(CommandForm):
    """For a new rule, or to edit `rule`."""

    selects_on_focus = False

    def __init__(self, subscription: Address, rule: Rule | None = None) -> None:
        values = {"subscription": str(subscription)}
        if rule:
            condition = rule.filter.expression if isinstance(rule.filter, SqlFilter) else ""
            values |= {"name": rule.name, "--filter": condition, "--action": rule.action or ""}
        super().__init__(BUILT_IN["rule set"], values, focus="--filter" if rule else "name")
        self._had_action = bool(rule and rule.action)

    @property
    def line(self) -> str:
        is_cleared = self._had_action and not self.values["--action"]
        return super().line + " --action ''" * is_cleared

    def check(self) -> None:
        values = self.values
        Rule("", SqlFilter(values["--filter"] or "1=1"), values["--action"]).validate()
        super().check()
