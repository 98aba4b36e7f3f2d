"""The steps that create those entities and rules of a backup that a namespace lacks.

Senders may be at work meanwhile, so no step may lose or misroute a message:
- An entity is made after those that it forwards to. In a loop, one forward is set last.
- A new topic refuses sends until it has all its subscriptions and rules.
- A subscription is made together with its first rule, so it never has an unwanted `$Default`.

The steps come from comparing the backup with the namespace, so a second run takes only those left.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from graphlib import CycleError, TopologicalSorter

from sbconsole.azure import atom
from sbconsole.azure.administration import Administration
from sbconsole.azure.descriptions import FORWARDS, Description
from sbconsole.azure.entity_keys import with_new_keys
from sbconsole.azure.rules import describe_rule
from sbconsole.model.address import Address
from sbconsole.model.fleet.entities import Kind
from sbconsole.model.fleet.settings_text import STANDARD_PARTITIONS
from sbconsole.model.sql import Rule, SqlFilter
from sbconsole.operations.context import Context
from sbconsole.operations.entities.backup import Definitions, SavedEntity, read_definitions
from sbconsole.operations.entities.differences import (
    RUNTIME_ELEMENTS,
    Difference,
    differences,
    rules_of,
)
from sbconsole.operations.entities.status import BLOCKED_BY, STATUSES, Blocked

# Azure makes no subscription without a rule, so one that is to have none starts with this.
_PLACEHOLDER = describe_rule(Rule("sbconsole-restoring", SqlFilter("1=0")))
_SMALLEST_MEGABYTES = _SMALLEST_PREMIUM_KILOBYTES = 1024


class RestoreAction(StrEnum):
    """The kinds of request that a restore makes."""

    CREATE = "create"
    ADD_RULE = "add-rule"
    DELETE_RULE = "delete-rule"
    OPEN = "open"
    FORWARD = "forward"


_SENTENCES = {
    RestoreAction.CREATE: "Create {kind} {address}",
    RestoreAction.ADD_RULE: "Add rule {rule} to {address}",
    RestoreAction.DELETE_RULE: "Delete the temporary rule of {address}",
    RestoreAction.OPEN: "Let {address} take sends",
    RestoreAction.FORWARD: "Set the forwarding of {address}",
}


@dataclass(frozen=True)
class RestoreStep:
    """One request. `description` is that of a rule, for the actions on rules."""

    action: RestoreAction
    address: Address
    kind: Kind
    description: Description

    def __str__(self) -> str:
        return _SENTENCES[self.action].format(kind=self.kind, address=self.address, rule=self.rule)

    @property
    def rule(self) -> str | None:
        is_on_a_rule = self.action in (RestoreAction.ADD_RULE, RestoreAction.DELETE_RULE)
        return self.description.name if is_on_a_rule else None

    @property
    def completes(self) -> bool:
        """Whether it gives an entity what was held back when it was created."""
        return self.action in (RestoreAction.OPEN, RestoreAction.FORWARD)


@dataclass
class Restoration:
    """What restoring would do, and what it would leave different."""

    steps: list[RestoreStep] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    warnings: dict[str, bool] = field(default_factory=dict)
    """Each, with whether it speaks of the backup, which `entity create` does not have."""


async def compare(
    context: Context, namespace: str, saved: Definitions, incomplete: Collection[Address] = ()
) -> Restoration:
    """`incomplete` are the entities that this run may have created with something held back."""
    administration = context.azure.administration(namespace)
    tier = await context.administer(namespace, administration.tier)
    named = {
        other for a, e in saved.items() for other in (a, a.send_target, *_targets(a, e).values())
    }
    found = await read_definitions(context, namespace, named)
    return _Planner(administration, tier, saved, found, set(incomplete)).plan()


async def take(context: Context, step: RestoreStep) -> None:
    address = step.address
    administration = context.azure.administration(address.namespace)
    if step.action is RestoreAction.DELETE_RULE:
        request = partial(administration.delete_rule, address, step.description.name)
    else:
        description = with_new_keys(step.description)
        request = partial(
            administration.put, address, description, step.rule, update=step.completes
        )
    await context.administer(address.namespace, request)


def _targets(address: Address, entity: SavedEntity) -> dict[str, Address]:
    """Where it forwards to, by element."""
    paths = (entity.definition.forward_to, entity.definition.forward_dead_letters_to)
    return {name: address.with_path(p) for name, p in zip(FORWARDS, paths, strict=True) if p}


@dataclass
class _Planner:
    administration: Administration
    tier: str | None
    saved: Definitions
    found: Definitions
    incomplete: set[Address]

    def __post_init__(self) -> None:
        self._kinds = {address: entity.kind for address, entity in self.found.items()}
        """What exists, once the steps so far have been taken."""
        self._result = Restoration()
        self._late_forwards: list[RestoreStep] = []

    def plan(self) -> Restoration:
        for family in self._families():
            openings = [step for address in family for step in self._restore(address)]
            self._result.steps += openings
        self._result.steps += self._late_forwards
        return self._result

    def _families(self) -> Iterator[list[Address]]:
        """Each queue, or topic with its subscriptions, after those that it forwards to."""
        members: defaultdict[Address, list[Address]] = defaultdict(list)
        needs: defaultdict[Address, list[Address]] = defaultdict(list)
        for address in sorted(self.saved):
            members[address.send_target].append(address)
            needs[address.send_target] += _targets(address, self.saved[address]).values()
        while True:
            try:
                order = list(TopologicalSorter(needs).static_order())
            except CycleError as error:
                target, source = error.args[1][:2]
                needs[source].remove(target)
            else:
                return (members[send_target] for send_target in order)

    def _restore(self, address: Address) -> list[RestoreStep]:
        """Returns the step that opens a topic, which has to wait for its subscriptions."""
        wanted, found = self._fitted(address), self.found.get(address)
        is_orphan = address.subscription and self._kinds.get(address.send_target) is not Kind.TOPIC
        if is_orphan or (found and found.kind is not wanted.kind):
            self._result.differences += differences(address, wanted, found)
            return []
        if found is None:
            found = self._create(address, wanted)
        found = self._complete_rules(address, wanted, found)
        remaining = differences(address, wanted, found)
        held_back = ("Status",) if wanted.kind is Kind.TOPIC else FORWARDS
        if address not in self.incomplete or not any(d.setting in held_back for d in remaining):
            self._result.differences += remaining
            return []
        if wanted.kind is Kind.TOPIC:
            return [RestoreStep(RestoreAction.OPEN, address, wanted.kind, wanted.description)]
        self._late_forwards.append(
            RestoreStep(RestoreAction.FORWARD, address, wanted.kind, wanted.description)
        )
        return []

    def _create(self, address: Address, wanted: SavedEntity) -> SavedEntity:
        """Returns the entity as it will be at first."""
        early = _targets(address, wanted).items()
        first = wanted.changed(**{name: None for name, to in early if to not in self._kinds})
        if wanted.kind is Kind.TOPIC and wanted.definition.accepts_sends:
            first = first.changed(Status=STATUSES[Blocked.SENDS])
        description = first.description
        if wanted.kind is Kind.SUBSCRIPTION:
            first = replace(first, rules=wanted.rules[:1] or (_PLACEHOLDER,))
            description = description.with_first_rule(first.rules[0])
        creation = RestoreStep(RestoreAction.CREATE, address, wanted.kind, description)
        self._result.steps.append(creation)
        self._kinds[address] = wanted.kind
        self.incomplete.add(address)
        if atom.hides_keys(description.element):
            self._warn(
                f"{address} gets new shared access keys, since the file has none.", of_backup=True
            )
        if (status := wanted.definition.status) != "Active":
            self._warn(
                f"{address} was {status} when it was saved, and will be so again.", of_backup=True
            )
        return first

    def _complete_rules(
        self, address: Address, wanted: SavedEntity, found: SavedEntity
    ) -> SavedEntity:
        """Adds missing rules, unless someone has changed or added one, perhaps in their stead."""
        ours, theirs, steps = rules_of(wanted), rules_of(found), self._result.steps
        has_placeholder = theirs.pop(_PLACEHOLDER.name, None) is not None
        if not theirs.items() <= ours.items():
            return found
        for rule in wanted.rules:
            if rule.name.lower() not in theirs:
                steps.append(RestoreStep(RestoreAction.ADD_RULE, address, wanted.kind, rule))
                if address in self.found:
                    self._warn(f"{address} exists, and will also get what {rule.name} matches.")
        if has_placeholder:
            steps.append(RestoreStep(RestoreAction.DELETE_RULE, address, wanted.kind, _PLACEHOLDER))
        return replace(found, rules=wanted.rules)

    def _fitted(self, address: Address) -> SavedEntity:
        """The saved entity as this namespace can take it."""
        saved = self.saved[address]
        changes: dict[str, str | None] = dict.fromkeys(
            (*RUNTIME_ELEMENTS, "DefaultRuleDescription")
        )
        changes |= self._forwards(address, saved) | self._within_tier(address, saved)
        if saved.definition.status not in BLOCKED_BY:  # Only Azure can set the others.
            changes["Status"] = "Active"
        rules = tuple(rule.changed(CreatedAt=None, Name=rule.name) for rule in saved.rules)
        return replace(saved.changed(**changes), rules=rules)

    def _forwards(self, address: Address, saved: SavedEntity) -> dict[str, str | None]:
        """A forward's target is a URL, which names the namespace that it was saved from."""
        urls: dict[str, str | None] = dict.fromkeys(FORWARDS)
        targets = _targets(address, saved)
        for name in filter(saved.description.get, FORWARDS):
            if (target := targets.get(name)) is None:
                self._warn(
                    f"{name} of {address} was not in effect when saved, and is left out.",
                    of_backup=True,
                )
            elif target not in self.saved and target not in self.found:
                self._warn(f"{name} of {address} is left out, since there is no {target}.")
            else:
                urls[name] = self.administration.forward_url(target)
        return urls

    def _within_tier(self, address: Address, saved: SavedEntity) -> dict[str, str | None]:
        definition, is_premium = saved.definition, self.tier == "Premium"
        changes: dict[str, str | None] = {}
        kilobytes = definition.max_message_kilobytes
        if kilobytes and (kilobytes >= _SMALLEST_PREMIUM_KILOBYTES) != is_premium:
            changes["MaxMessageSizeInKilobytes"] = None
            if not is_premium:
                self._warn(
                    "Only Premium takes messages over 256 KB, so larger limits are left out."
                )
        if is_premium and saved.description.get("EnableExpress") == "true":
            changes["EnableExpress"] = None
            self._warn(f"Premium has no express entities, so {address} will not be one.")
        if is_premium and definition.partitioned:
            changes["EnablePartitioning"] = None
            self._warn("On Premium, the namespace decides whether its entities are partitioned.")
        elif definition.partitioned:
            size, rest = divmod(definition.max_size_megabytes or 0, STANDARD_PARTITIONS)
            if size >= _SMALLEST_MEGABYTES and not rest:
                changes["MaxSizeInMegabytes"] = str(size)
        return changes

    def _warn(self, text: str, *, of_backup: bool = False) -> None:
        self._result.warnings[text] = of_backup
