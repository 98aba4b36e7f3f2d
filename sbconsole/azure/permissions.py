"""Who may reach a namespace and what they may do there, through Azure Resource Manager."""

from __future__ import annotations

from typing import Any

from azure.core.rest import HttpRequest

from sbconsole.azure.errors import asking
from sbconsole.azure.resources import ResourceId, Resources
from sbconsole.model.permissions import NetworkRules, Permission, RoleAssignment

_AUTHORIZATION = "{id}/providers/Microsoft.Authorization/{kind}?api-version=2022-04-01"


class Permissions:
    """Of one namespace."""

    def __init__(self, resources: Resources, resource_id: str, timeout: float) -> None:
        subscription, self._group, self._name = ResourceId.parse(resource_id)
        self._id = resource_id
        self._client = resources.client(subscription)
        self._timeout = timeout

    async def network_rules(self) -> NetworkRules:
        async with asking(f"The network rules of {self._name}", self._timeout):
            found = await self._client.namespaces.get_network_rule_set(self._group, self._name)
            rules = found["properties"]
            subnets = (rule["subnet"]["id"] for rule in rules.get("virtualNetworkRules") or ())
            return NetworkRules(
                is_public=rules.get("publicNetworkAccess") in (None, "Enabled"),
                allows_by_default=rules.get("defaultAction") != "Deny",
                trusts_services=bool(rules.get("trustedServiceAccessEnabled")),
                addresses=tuple(rule["ipMask"] for rule in rules.get("ipRules") or ()),
                subnets=tuple(map(str.lower, subnets)),
            )

    async def approved_endpoints(self) -> int:
        """A private endpoint that is pending or rejected carries no traffic."""
        async with asking(f"The private endpoints of {self._name}", self._timeout):
            listed = self._client.private_endpoint_connections.list(self._group, self._name)
            states = [c["properties"]["privateLinkServiceConnectionState"] async for c in listed]
            return sum(state["status"] == "Approved" for state in states)

    async def role_assignments(self) -> set[RoleAssignment]:
        """With those that it inherits, and those on its entities."""
        async with asking(f"The role assignments of {self._name}", self._timeout):
            listed = await self._authorization("roleAssignments")
            return {self._assignment(item["properties"]) for item in listed}

    async def of_operator(self) -> list[Permission]:
        async with asking(f"Your permissions on {self._name}", self._timeout):
            return [
                Permission(tuple(item.get("actions") or ()), tuple(item.get("notActions") or ()))
                for item in await self._authorization("permissions")
            ]

    def _assignment(self, properties: dict[str, str]) -> RoleAssignment:
        path = properties["scope"].lower().partition(self._id.lower())[2]
        role = properties["roleDefinitionId"].rpartition("/")[2].lower()
        return RoleAssignment(properties["principalId"], role, path)

    async def _authorization(self, kind: str) -> list[Any]:
        """Another resource provider's list, which this SDK has no method for."""
        items: list[Any] = []
        url: str | None = _AUTHORIZATION.format(id=self._id, kind=kind)
        while url:
            response = await self._client.send_request(HttpRequest("GET", url))
            response.raise_for_status()
            page = response.json()
            items += page["value"]
            url = page.get("nextLink")
        return items
