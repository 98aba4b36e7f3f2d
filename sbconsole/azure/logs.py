"""Who changed what in a namespace, from Log Analytics. Every query here is a constant."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from azure.monitor.query import LogsQueryPartialResult
from azure.monitor.query.aio import LogsQueryClient

from sbconsole.azure.clouds import Cloud
from sbconsole.azure.credentials import Credential
from sbconsole.azure.errors import asking
from sbconsole.azure.network import Network
from sbconsole.model.errors import Denied, Rejected
from sbconsole.model.times import now

_MOST_ROWS = 500_000  # the service's own limit
_PROVIDER = re.compile(r"^microsoft\.servicebus/(namespaces/)?")
_STATUSES = {"start": "started", "accept": "accepted", "success": "succeeded", "failure": "failed"}


class Event(NamedTuple):
    at: datetime
    caller: str
    operation: str
    subject: str
    """The alias or entity, or nothing for the namespace itself."""
    status: str
    correlation_id: str


class Log(NamedTuple):
    table: str
    query: str
    rows_per_event: int
    events: Callable[[Iterable[Any]], Iterator[Event]]


def _calls(rows: Iterable[Any]) -> Iterator[Event]:
    """A call is logged as it starts, is accepted and ends. Its last row stands for it."""
    seen = set()
    for at, caller, operation, resource, status, correlation in sorted(rows, key=_last_first):
        if (call := (correlation or at, operation.lower(), resource.lower())) not in seen:
            seen.add(call)
            name = _PROVIDER.sub("", operation.lower()).removesuffix("/action")
            subject = "/".join(resource.split("/")[9:]).removeprefix("disasterrecoveryconfigs/")
            yield Event(at, caller, name, subject, _status(status), correlation)


def _last_first(row: Any) -> tuple[float, bool]:
    return -row[0].timestamp(), _status(row[4]) not in ("succeeded", "failed")


def _status(text: str) -> str:
    return _STATUSES.get(text.lower(), text.lower())


def _entity_changes(rows: Iterable[Any]) -> Iterator[Event]:
    for at, caller, name, properties, status, correlation in rows:
        yield Event(at, caller, name.lower(), _entity_in(properties), _status(status), correlation)


def _entity_in(properties: str) -> str:
    try:
        found = msgspec.json.decode(properties, type=dict[str, Any])
    except msgspec.DecodeError:
        return ""
    return str(found.get("EntityName") or found.get("Via") or "")


LOGS = (
    Log(
        "AzureActivity",
        'where CategoryValue =~ "Administrative" | project TimeGenerated, Caller,'
        " OperationNameValue, _ResourceId, ActivityStatusValue, CorrelationId",
        3,
        _calls,
    ),
    Log(
        "AZMSOperationalLogs",
        'where EventName !startswith "Retrieve" | project TimeGenerated, Caller,'
        " EventName, EventProperties, Status, ActivityId",
        1,
        _entity_changes,
    ),
)


class Logs:
    def __init__(
        self, endpoint: str, cloud: Cloud, credential: Credential, network: Network, timeout: float
    ) -> None:
        self._timeout = timeout
        options = network.http_options(endpoint)
        self._client = LogsQueryClient(
            credential, endpoint=endpoint, audience=cloud.logs, **options
        )

    async def read(
        self, log: Log, resource_id: str, since: datetime, limit: int
    ) -> tuple[list[Event], str | None]:
        """The newest events, `limit` or more if there are that many, and why some are missing."""
        rows = min(limit * log.rows_per_event, _MOST_ROWS)
        query = f"{log.table} | {log.query} | order by TimeGenerated desc | take {rows:d}"
        subject = f"{log.table} of {resource_id.rpartition('/')[2]}"
        try:
            async with asking(subject, self._timeout):
                answer = await self._client.query_resource(
                    resource_id, query, timespan=(since, now())
                )
        except Denied as error:
            raise Denied(f"{error} Logs need Monitoring Reader on the namespace.") from error
        except Rejected as error:
            hint = "The table exists only where a diagnostic setting fills it."
            raise Rejected(f"{error} {hint}") from error
        gap = None
        if isinstance(answer, LogsQueryPartialResult):
            tables, cause = answer.partial_data, answer.partial_error
            details = [str(d.get("message", "")) for d in (cause and cause.details) or ()]
            gap = f"{subject} came only in part. {' '.join(details) or (cause and cause.message)}"
        else:
            tables = answer.tables
        found = ([v if v is not None else "" for v in row] for t in tables for row in t.rows)
        return list(log.events(found)), gap
