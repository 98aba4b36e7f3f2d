"""Who may reach a namespace, and what they may do there. Geo-DR replicates none of this."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from ipaddress import ip_network
from typing import NamedTuple


class NetworkRules(NamedTuple):
    is_public: bool = True
    allows_by_default: bool = True
    trusts_services: bool = False
    addresses: tuple[str, ...] = ()
    subnets: tuple[str, ...] = ()

    def turned_away_by(self, other: NetworkRules) -> list[str]:
        """The clients that these rules let in and `other` would not."""
        if other.is_open:
            return []
        lost = ["trusted Microsoft services"] * (self.trusts_services > other.trusts_services)
        if self.is_open:
            return ["the public network", *lost]
        if not self.is_public:
            return lost
        addresses, subnets = (other.addresses, other.subnets) if other.is_public else ((), ())
        lost += [mask for mask in self.addresses if not any(_within(mask, a) for a in addresses)]
        return lost + [f"subnet {s.rpartition('/')[2]}" for s in self.subnets if s not in subnets]

    @property
    def is_open(self) -> bool:
        """With no rule at all, the service lets everyone in whatever the default says."""
        return self.is_public and (self.allows_by_default or not (self.addresses or self.subnets))


class RoleAssignment(NamedTuple):
    principal: str  # an object id
    role: str  # a role definition's id
    path: str = ""  # within the namespace, as in /queues/orders


class Permission(NamedTuple):
    """What one role grants."""

    actions: tuple[str, ...]
    not_actions: tuple[str, ...] = ()

    def grants(self, action: str) -> bool:
        return _names(self.actions, action) and not _names(self.not_actions, action)


def _names(patterns: Iterable[str], action: str) -> bool:
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


def _within(mask: str, wider: str) -> bool:
    try:
        inner, outer = ip_network(mask, strict=False), ip_network(wider, strict=False)
    except ValueError:
        return mask == wider
    return inner[0] in outer and inner[-1] in outer
