"""Entities from the administration API's ATOM feeds."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element

import msgspec

from sbconsole.model.address import Address
from sbconsole.model.entities import Definition, Entity, Kind

_ATOM = "{http://www.w3.org/2005/Atom}"
_KINDS = {
    "QueueDescription": Kind.QUEUE,
    "TopicDescription": Kind.TOPIC,
    "SubscriptionDescription": Kind.SUBSCRIPTION,
}
_SETTINGS = (
    "Status",
    "LockDuration",
    "MaxDeliveryCount",
    "DefaultMessageTimeToLive",
    "DeadLetteringOnMessageExpiration",
    "DeadLetteringOnFilterEvaluationExceptions",
    "RequiresDuplicateDetection",
    "DuplicateDetectionHistoryTimeWindow",
    "RequiresSession",
    "EnablePartitioning",
    "MaxSizeInMegabytes",
    "MaxMessageSizeInKilobytes",
    "ForwardTo",
    "ForwardDeadLetteredMessagesTo",
    "AutoDeleteOnIdle",
    "UserMetadata",
)
NEVER = timedelta(days=10_675_199)  # .NET's TimeSpan.MaxValue, to the day


def entries(document: Element) -> Iterator[tuple[str, str, dict[str, str | None]]]:
    """The title, type and fields of each entry. Counts are lifted in among the fields."""
    for entry in document.iter(f"{_ATOM}entry"):
        for description in entry.iterfind(f"{_ATOM}content/*"):
            fields = {_local(child.tag): child.text for child in description.iter()}
            yield entry.findtext(f"{_ATOM}title", ""), _local(description.tag), fields


def entity(address: Address, kind: str, fields: dict[str, str | None], at: datetime) -> Entity:
    def count(name: str) -> int | None:
        return _number(fields.get(name))

    # A topic holds only what is scheduled, and a subscription holds nothing scheduled.
    is_topic, is_subscription = kind == "TopicDescription", kind == "SubscriptionDescription"
    return Entity(
        address=address,
        kind=_KINDS[kind],
        definition=_definition(tuple(map(fields.get, _SETTINGS))),
        read_at=at,
        active=count("ActiveMessageCount"),
        dead_letter=count("DeadLetterMessageCount"),
        scheduled=count("ScheduledMessageCount"),
        transfer=count("TransferMessageCount"),
        transfer_dead_letter=count("TransferDeadLetterMessageCount"),
        size_bytes=None if is_subscription else count("SizeInBytes"),
        subscriptions=count("SubscriptionCount") if is_topic else None,
    )


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


@lru_cache(maxsize=1024)  # most entities of a fleet are set up alike
def _definition(values: tuple[str | None, ...]) -> Definition:
    get = dict(zip(_SETTINGS, values, strict=True)).get
    detects_duplicates = get("RequiresDuplicateDetection") == "true"
    return Definition(
        status=get("Status") or "Unknown",
        lock_duration=_seconds(get("LockDuration")),
        max_delivery_count=_number(get("MaxDeliveryCount")),
        time_to_live=_seconds(get("DefaultMessageTimeToLive")),
        dead_letter_on_expiry=get("DeadLetteringOnMessageExpiration") == "true",
        dead_letter_on_filter_error=get("DeadLetteringOnFilterEvaluationExceptions") == "true",
        duplicate_window=(
            _seconds(get("DuplicateDetectionHistoryTimeWindow") or "PT10M")
            if detects_duplicates
            else None
        ),
        requires_session=get("RequiresSession") == "true",
        partitioned=get("EnablePartitioning") == "true",
        max_size_megabytes=_number(get("MaxSizeInMegabytes")),
        max_message_kilobytes=_number(get("MaxMessageSizeInKilobytes")),
        forward_to=_path(get("ForwardTo")),
        forward_dead_letters_to=_path(get("ForwardDeadLetteredMessagesTo")),
        auto_delete_after=_seconds(get("AutoDeleteOnIdle")),
        user_metadata=get("UserMetadata"),
    )


def _number(text: str | None) -> int | None:
    return int(text) if text else None


def _seconds(text: str | None) -> float | None:
    span = msgspec.convert(text, timedelta) if text else NEVER
    return None if span >= NEVER else span.total_seconds()


def _path(target: str | None) -> str | None:
    """The service gives a forward's target as a URL or as a bare path."""
    return unquote(urlsplit(target).path).strip("/").lower() if target else None
