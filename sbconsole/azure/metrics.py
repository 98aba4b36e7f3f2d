"""A namespace's platform metrics, through Azure Monitor. Each query is billed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from azure.monitor.querymetrics.aio import MetricsClient

from sbconsole.azure.clouds import Cloud
from sbconsole.azure.credentials import Credential
from sbconsole.azure.errors import asking
from sbconsole.azure.network import Network
from sbconsole.model.errors import Denied
from sbconsole.model.resources import Resource

Aggregation = Literal["maximum", "total"]
Series = dict[float, float]
"""By the start of each interval, in seconds since 1970. An interval with no value is left out."""


class Metrics:
    def __init__(
        self, endpoint: str, cloud: Cloud, credential: Credential, network: Network, timeout: float
    ) -> None:
        self._endpoint = endpoint
        self._audience = f"https://{cloud.metrics_domain}"
        self._credential = credential
        self._network = network
        self._timeout = timeout
        self._clients: dict[str, MetricsClient] = {}

    async def read(
        self,
        resource: Resource,
        names: Sequence[str],
        aggregation: Aggregation,
        span: float,
        entity: str | None = None,
    ) -> dict[str, Series]:
        """A value a minute for each metric: of the namespace, or of one queue or topic."""
        only = entity and "EntityName eq '{}'".format(entity.replace("'", "''"))
        found = await self._query(resource, names, aggregation, span, 60, filter=only)
        return {name: next(iter(found[name].values()), {}) for name in names}

    async def read_by_entity(
        self, resource: Resource, names: Sequence[str], span: float, interval: float, top: int
    ) -> dict[str, dict[str, Series]]:
        """Each metric's maximum, for the `top` queues and topics where it is highest."""
        split = {"filter": "EntityName eq '*'", "max_results": top, "order_by": "maximum desc"}
        return await self._query(resource, names, "maximum", span, interval, **split)

    async def _query(
        self,
        resource: Resource,
        names: Sequence[str],
        aggregation: Aggregation,
        span: float,
        interval: float,
        **options: Any,
    ) -> dict[str, dict[str, Series]]:
        try:
            async with asking(f"{resource.id.rpartition('/')[2]} in Azure Monitor", self._timeout):
                results = await self._client(resource.region).query_resources(
                    resource_ids=[resource.id],
                    metric_namespace="Microsoft.ServiceBus/Namespaces",
                    metric_names=names,
                    timespan=timedelta(seconds=span),
                    granularity=timedelta(seconds=interval),
                    aggregations=[aggregation],
                    **options,
                )
        except Denied as error:
            raise Denied(f"{error} Metrics need Monitoring Reader on the subscription.") from error
        found: dict[str, dict[str, Series]] = {name: {} for name in names}
        for metric in (metric for result in results for metric in result.metrics):
            for series in metric.timeseries:
                entity = next(iter(series.metadata_values.values()), "").lower()
                points = ((p.timestamp.timestamp(), getattr(p, aggregation)) for p in series.data)
                found[metric.name][entity] = {at: v for at, v in points if v is not None}
        return found

    def _client(self, region: str) -> MetricsClient:
        if region not in self._clients:
            endpoint = self._endpoint.replace("{region}", region)
            options = self._network.http_options(endpoint)
            self._clients[region] = MetricsClient(
                endpoint, self._credential, audience=self._audience, **options
            )
        return self._clients[region]
