"""Queues, topics and subscriptions as the administration API describes them, both ways."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import Any
from xml.etree.ElementTree import Element

from sbconsole.model.sql import CorrelationFilter
from sbconsole.sandbox.broker import (
    Counts,
    Destination,
    Entity,
    Namespace,
    Settings,
    Status,
    Tier,
    Topic,
    path_of,
)
from sbconsole.sandbox.broker.settings import MB
from sbconsole.sandbox.iso import FOREVER_SECONDS, format_duration, format_instant, parse_duration
from sbconsole.sandbox.web.atom import boolean, element, read

QUEUE = "QueueDescription"
TOPIC = "TopicDescription"
SUBSCRIPTION = "SubscriptionDescription"

_COUNTS_NAMESPACE = "http://schemas.microsoft.com/netservices/2011/06/servicebus"
_COUNTS = ("Active", "DeadLetter", "Scheduled", "Transfer", "TransferDeadLetter")
_ALL = (QUEUE, TOPIC, SUBSCRIPTION)
_SENT_TO = (QUEUE, TOPIC)
_RECEIVED_FROM = (QUEUE, SUBSCRIPTION)


def _duration(text: str) -> float:
    seconds = parse_duration(text)
    return inf if seconds >= FOREVER_SECONDS else seconds


# Each element: the setting that it holds, how it is read, and the descriptions that have it.
_ELEMENTS: dict[str, tuple[str, Callable[[str], Any], tuple[str, ...]]] = {
    "LockDuration": ("lock_duration", _duration, _RECEIVED_FROM),
    "MaxSizeInMegabytes": ("max_size_mb", int, _SENT_TO),
    "RequiresDuplicateDetection": ("requires_duplicate_detection", boolean, _SENT_TO),
    "RequiresSession": ("requires_session", boolean, _RECEIVED_FROM),
    "DefaultMessageTimeToLive": ("default_ttl", _duration, _ALL),
    "DeadLetteringOnMessageExpiration": ("dead_letter_on_expiry", boolean, _RECEIVED_FROM),
    "DeadLetteringOnFilterEvaluationExceptions": (
        "dead_letter_on_filter_error",
        boolean,
        (SUBSCRIPTION,),
    ),
    "DuplicateDetectionHistoryTimeWindow": ("duplicate_window", _duration, _SENT_TO),
    "MaxDeliveryCount": ("max_delivery_count", int, _RECEIVED_FROM),
    "EnableBatchedOperations": ("batched_operations", boolean, _ALL),
    "Status": ("status", Status, _ALL),
    "ForwardTo": ("forward_to", path_of, _RECEIVED_FROM),
    "UserMetadata": ("user_metadata", str, _ALL),
    "SupportOrdering": ("support_ordering", boolean, _SENT_TO),
    "AutoDeleteOnIdle": ("auto_delete_on_idle", _duration, _ALL),
    "EnablePartitioning": ("partitioned", boolean, _SENT_TO),
    "ForwardDeadLetteredMessagesTo": ("forward_dead_letters_to", path_of, _RECEIVED_FROM),
    "EnableExpress": ("express", boolean, _SENT_TO),
    "MaxMessageSizeInKilobytes": ("max_message_kb", int, _SENT_TO),
}


def kind_of(entity: Entity) -> str:
    if isinstance(entity, Topic):
        return TOPIC
    return QUEUE if isinstance(entity, Destination) else SUBSCRIPTION


def parse_settings(
    kind: str, description: Element, namespace: Namespace, existing: Entity | None
) -> Settings:
    """What the description leaves out returns to its default, even in an update."""
    given = {
        setting: value
        for name, (setting, convert, kinds) in _ELEMENTS.items()
        if kind in kinds and (value := read(description, name, convert)) is not None
    }
    if namespace.tier is Tier.PREMIUM:  # where partitioning is the namespace's choice
        given["partitioned"] = bool(existing and existing.settings.partitioned)
    if isinstance(existing, Destination) and given.get("max_size_mb") == existing.max_bytes // MB:
        given["max_size_mb"] = existing.settings.max_size_mb
    return Settings(**given)


def describe(entity: Entity, *, zero_counts: bool) -> str:
    settings = entity.settings
    if isinstance(entity, Destination) and entity.partitions.count > 1:
        settings = replace(settings, partitioned=True, max_size_mb=entity.max_bytes // MB)
    counts = Counts(0, 0, 0, 0, 0) if zero_counts else entity.counts()
    parts = [_settings(kind_of(entity), settings, entity.namespace.host)]
    if isinstance(entity, Destination):
        parts.append(element("SizeInBytes", 0 if zero_counts else entity.size))
    parts.append(
        _topic(entity) if isinstance(entity, Topic) else element("MessageCount", counts.total)
    )
    parts += (_times(entity.created_at, entity.updated_at), _counts(counts))
    return "".join(parts)


# A listing repeats these parts for thousands of entities, many times a minute.
@lru_cache(maxsize=1024)
def _settings(kind: str, settings: Settings, host: str) -> str:
    parts = []
    for name, (setting, convert, kinds) in _ELEMENTS.items():
        value = getattr(settings, setting)
        if kind not in kinds or value is None:
            continue
        if convert is _duration:
            value = format_duration(value)
        elif convert is path_of:
            value = f"sb://{host}/{value}"
        parts.append(element(name, value))
    if kind in _SENT_TO:
        parts.append("<IsAnonymousAccessible>false</IsAnonymousAccessible><AuthorizationRules/>")
    return "".join(parts) + element("EntityAvailabilityStatus", "Available")


@lru_cache(maxsize=1024)
def _counts(counts: Counts) -> str:
    pairs = zip(_COUNTS, counts, strict=True)
    details = "".join(element(f"d2p1:{name}MessageCount", count) for name, count in pairs)
    return f'<CountDetails xmlns:d2p1="{_COUNTS_NAMESPACE}">{details}</CountDetails>'


def _times(created_at: float, updated_at: float) -> str:
    updated = format_instant(updated_at)
    return (
        f"<CreatedAt>{format_instant(created_at)}</CreatedAt>"
        f"<UpdatedAt>{updated}</UpdatedAt><AccessedAt>{updated}</AccessedAt>"
    )


def _topic(topic: Topic) -> str:
    subscriptions = topic.subscriptions()
    filters = [rule.filter for subscription in subscriptions for rule in subscription.rules]
    correlations = sum(isinstance(one, CorrelationFilter) for one in filters)
    return (
        element("FilteringMessagesBeforePublishing", False)
        + element("SubscriptionCount", len(subscriptions))
        + element("SqlFilterCount", len(filters) - correlations)
        + element("CorrelationFilterCount", correlations)
    )
