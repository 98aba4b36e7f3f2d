"""The scenario file, as typed data. docs/sandbox.md describes it for users.

Times are seconds from the moment the sandbox starts; negative ones fall in its history.
"""

import tomllib
from dataclasses import fields
from datetime import datetime
from importlib.resources import files
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from sbconsole.sandbox.broker import Behaviour, EntitySettings, Tier
from sbconsole.sandbox.cloud import unknown
from sbconsole.sandbox.control import SCENARIOS, SandboxError
from sbconsole.sandbox.resources import SUBSCRIPTION_ID

MAX_FILE_BYTES = 1 << 20

_NAME = r"^[a-z][a-z0-9$-]{0,49}\Z"
_REGION = r"^[A-Za-z][A-Za-z0-9 ]*\Z"
_GUID = r"^[0-9a-f-]{36}\Z"
_IN_WORDS = {
    _NAME: "a name of up to 50 characters: a to z, then also digits and hyphens",
    _REGION: "an Azure region, such as eastus",
    _GUID: "a GUID in lower case",
}

Name = Annotated[str, Meta(pattern=_NAME)]
Region = Annotated[str, Meta(pattern=_REGION)]
Repeat = Annotated[int, Meta(ge=1, le=10_000)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Moment = Annotated[float, Meta(ge=-86_400)]
Rate = Annotated[float, Meta(gt=0, le=60_000)]
Pattern = Literal["sender-active", "sender-passive", "all-active", "active-passive", "spillover"]


class _Table(Struct, forbid_unknown_fields=True):
    pass


class RuleSpec(_Table):
    """A subscription's rule."""

    name: str
    filter: str
    action: str | None = None


class EntitySpec(_Table):
    """A queue, or what a topic or subscription has in common with one."""

    name: str
    repeat: Repeat = 1
    settings: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self.parsed_settings()

    def parsed_settings(self) -> EntitySettings:
        known = [field.name for field in fields(EntitySettings)]
        for name in self.settings.keys() - known:
            raise ValueError(unknown("setting", name, known))
        try:
            return msgspec.convert(self.settings, EntitySettings)
        except msgspec.ValidationError as error:
            raise ValueError(str(error).replace(" - at `$", " in `settings")) from None


class QueueSpec(EntitySpec):
    """A queue."""

    size_factor: Annotated[int, Meta(ge=1, le=1_000_000)] = 1


class SubscriptionSpec(EntitySpec):
    """A subscription. Without `rules`, it has the `$Default` rule."""

    rules: list[RuleSpec] | None = None


class TopicSpec(EntitySpec):
    """A topic and its subscriptions."""

    subscriptions: list[SubscriptionSpec] = []


class HubSpec(_Table):
    """An event hub."""

    name: str
    partitions: Annotated[int, Meta(ge=1, le=32)] = 2
    consumer_groups: list[str] = []


class GeoReplicationSpec(_Table):
    """A namespace's secondary region and lag."""

    secondary_region: Region
    max_lag_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 300
    usual_lag_seconds: Seconds = 0


class LockSpec(_Table):
    """A resource lock."""

    level: Literal["CanNotDelete", "ReadOnly"]
    scope: str = "namespace"
    name: str = "keep"


class NamespaceSpec(_Table):
    """A namespace and its entities."""

    name: Name
    region: Region
    repeat: Repeat = 1
    arm_name: Name | None = None
    tier: Tier = Tier.PREMIUM
    environment: str | None = None
    subscription: Annotated[str, Meta(pattern=_GUID)] = SUBSCRIPTION_ID
    resource_group: Name = "messaging"
    capacity: Literal[1, 2, 4, 8, 16] = 1
    partitions: Literal[1, 2, 4] = 1
    zone_redundant: bool = True
    disable_local_auth: bool = False
    public_network_access: bool = True
    ip_rules: list[str] = []
    private_endpoints: list[str] = []
    roles: dict[str, list[str]] = {}
    locks: list[LockSpec] = []
    geo_replication: GeoReplicationSpec | None = None
    queues: list[QueueSpec] = []
    topics: list[TopicSpec] = []
    event_hubs: list[HubSpec] = []
    behaviour: dict[str, bool] = {}

    def __post_init__(self) -> None:
        known = [field.name for field in fields(Behaviour)]
        for name in self.behaviour.keys() - known:
            raise ValueError(unknown("behaviour", name, known))


class AliasSpec(_Table):
    """A Geo-DR pairing."""

    name: Name
    primary: str
    secondary: str
    alternate_name: Name | None = None


class MigrationSpec(_Table):
    """A finished migration from Standard to Premium."""

    standard: str
    premium: str
    post_migration_name: Name


class AppSpec(_Table):
    """The Logic App or function app that ARM shows as running a group's tasks."""

    name: Name
    kind: Literal["logic-app", "function-app"] = "logic-app"
    region: Region | None = None


class GroupSpec(_Table):
    """A group, whose replication tasks the sandbox runs."""

    name: Name
    pattern: Pattern
    members: Annotated[list[str], Meta(min_length=2)]
    tasks_stop: Moment = inf
    app: AppSpec | None = None


class MessageSpec(_Table):
    """The template of a producer's messages."""

    body: str = ""
    encoding: Literal["text", "gzip", "data-contract", "binary", "value"] = "text"
    id: str = "$uuid"
    subject: str | None = None
    session: str | None = None
    content_type: str | None = None
    properties: dict[str, Any] = {}

    def __post_init__(self) -> None:
        for name, value in self.properties.items():
            is_long = isinstance(value, int) and -(2**63) <= value < 2**63
            is_instant = isinstance(value, datetime) and value.tzinfo
            if not (is_long or is_instant or isinstance(value, str | float)):
                raise ValueError(
                    f"The property {name!r} must be text, a 64-bit number, a boolean "
                    "or a time with an offset"
                )


class ProducerSpec(_Table):
    """An application that sends."""

    to: str
    message: MessageSpec
    per_minute: Rate | None = None
    count: Annotated[int, Meta(ge=1, le=20_000)] | None = None
    first: Annotated[int, Meta(ge=0, le=2**53)] = 1
    start: Moment | None = None
    stop: Moment = inf

    def __post_init__(self) -> None:
        if self.per_minute is None and self.count is None:
            raise ValueError("A producer needs per_minute, count or both")


class FailureSpec(_Table):
    """The messages that a consumer dead-letters, and why."""

    reason: str
    description: str | None = None
    where: str | None = None
    share: Annotated[float, Meta(ge=0, le=1)] = 1
    transient: bool = False
    start: Moment = -inf
    stop: Moment = inf


class ConsumerSpec(_Table):
    """An application that receives."""

    source: str = msgspec.field(name="from")
    per_minute: Rate = 6000
    stop: Moment = inf
    failures: list[FailureSpec] = []
    takes_over_from: str | None = None
    follows: Name | None = None
    """A group, whose `consumers` hook tells it when its member serves."""
    stuck_on_state: Annotated[str, Meta(min_length=1)] | None = None


class SessionSpec(_Table):
    """What a consumer has left in one session."""

    entity: str
    id: Annotated[str, Meta(min_length=1, max_length=128)]
    repeat: Repeat = 1
    state: str | None = None
    failed_deliveries: Annotated[int, Meta(ge=0, le=1000)] = 0
    held: bool = False
    start: Moment = 0
    stop: Moment = inf


class FaultSpec(_Table):
    """A fault, and when it starts."""

    namespace: str
    fault: str
    start: Moment = 0


class Scenario(_Table):
    """The whole file."""

    version: Literal[1]
    namespaces: Annotated[list[NamespaceSpec], Meta(min_length=1)]
    operation_seconds: Seconds = 2
    log_delay_seconds: Seconds = 0
    history_seconds: Annotated[float, Meta(ge=0, le=10_800)] = 0
    entity_copies_per_minute: Rate | None = None
    report_lag_seconds: Seconds | None = None
    migrations: list[MigrationSpec] = []
    aliases: list[AliasSpec] = []
    groups: list[GroupSpec] = []
    producers: list[ProducerSpec] = []
    consumers: list[ConsumerSpec] = []
    sessions: list[SessionSpec] = []
    faults: list[FaultSpec] = []
    thresholds: dict[str, Any] = {}
    """Copied into the config that the sandbox writes, and checked when that is read."""


def load(scenario: str) -> Scenario:
    """A bundled scenario by its name, or a file by its path."""
    source = files(__package__) / f"{scenario}.toml" if scenario in SCENARIOS else Path(scenario)
    try:
        with source.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SandboxError(f"{scenario}: a scenario may take at most 1 MB.")
        return msgspec.convert(tomllib.loads(data.decode("utf-8-sig")), Scenario)
    except FileNotFoundError:
        raise SandboxError(unknown("scenario or file", scenario, SCENARIOS)) from None
    except OSError as error:
        raise SandboxError(f"{scenario}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SandboxError(f"{scenario}: the file is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise SandboxError(f"{scenario}: the file is nested too deeply.") from None
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        for pattern, words in _IN_WORDS.items():
            cause = cause.replace(f"`str` matching regex {pattern!r}", words)
        where = ": ".join(filter(None, (scenario, key.removesuffix("`"))))
        raise SandboxError(f"{where}: {cause}") from None
    except ValueError as error:
        raise SandboxError(f"{scenario}: the file is not valid TOML: {error}.") from None
