"""What serves from a region, what has left it, and what in it has no standby."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sbconsole.model.address import Address
from sbconsole.model.errors import BadInput, did_you_mean
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.fleet.pairs import GEO_DR, GEO_REPLICATION, Pair
from sbconsole.model.fleet.readings import Health
from sbconsole.model.replication.topology import Pattern
from sbconsole.operations.context import Context
from sbconsole.operations.failover.geodr.aliases import unread
from sbconsole.operations.failover.geodr.partners import last_switch
from sbconsole.operations.failover.groups.members import Members
from sbconsole.operations.failover.region.state import MovingScheme
from sbconsole.operations.failover.state import FailoverAction
from sbconsole.operations.monitor.snapshot import FleetSnapshot, Reads


async def survey(context: Context, region: str) -> Survey:
    """Reads ARM, and the entities of the region's namespaces and of their partners."""
    monitor, groups = context.monitor, context.settings.groups.values()

    def concerned(snapshot: FleetSnapshot) -> set[str]:
        here = {name for name in snapshot.readings if snapshot.region_of(name) == region}
        pairs = (
            {name for name in snapshot.readings if name in (pair.primary, pair.secondary)}
            for pair in snapshot.pairs
        )
        paired = here.union(*(sides for sides in pairs if sides & here))
        members = ({member.namespace for member in group.members} for group in groups)
        return paired.union(*(sides for sides in members if sides & paired))

    # Both at once, as far as the regions are known, so that an outage is waited for only once.
    known = concerned(monitor.recall())
    await asyncio.gather(monitor.read(Reads.RESOURCES), monitor.read(Reads.DEPTHS, known))
    snapshot = await monitor.read(Reads.DEPTHS, concerned(monitor.snapshot) - known)
    found = Survey(context, snapshot, region)
    found.require_known_region()
    return found


@dataclass(frozen=True)
class Survey:
    """One region in one snapshot. A namespace that does not answer has its stored reading."""

    context: Context
    snapshot: FleetSnapshot
    region: str

    def is_here(self, namespace: str | None) -> bool:
        return self.snapshot.region_of(namespace or "") == self.region

    @cached_property
    def namespaces(self) -> list[str]:
        return list(filter(self.is_here, self.snapshot.readings))

    def members(self, name: str) -> Members:
        return self._groups[name]

    @cached_property
    def _groups(self) -> dict[str, Members]:
        groups = self.context.settings.groups.items()
        return {n: Members(self.context, group.topology(n), self.snapshot) for n, group in groups}

    @property
    def scheme_names(self) -> list[str]:
        """Those of the whole fleet."""
        return [*(pair.name for pair in self.snapshot.pairs), *self._groups]

    def require_known_region(self) -> None:
        snapshot = self.snapshot
        replicas = (pair.secondary for pair in snapshot.pairs if pair.scheme == GEO_REPLICATION)
        regions = sorted(
            set(filter(None, [*map(snapshot.region_of, snapshot.readings), *replicas]))
        )
        if self.region in regions:
            return
        hint = did_you_mean(self.region, regions)
        hint = hint or (f" The fleet is in {', '.join(regions)}." if regions else "")
        said = " ".join([f"No namespace is known to be in {self.region}.{hint}", *self._unplaced()])
        unplaced = [name for name in snapshot.readings if not snapshot.region_of(name)]
        if snapshot.gaps(Reads.RESOURCES, unplaced):
            raise unread(snapshot, said, unplaced)
        raise BadInput(said)

    def _unplaced(self) -> Iterator[str]:
        if names := [n for n in self.snapshot.readings if not self.snapshot.region_of(n)]:
            yield (
                f"The region of {', '.join(names)} is not known, so nothing is planned for that. "
                f'To say it, set region = "NAME" under [namespaces.{names[0]}].'
            )

    @cached_property
    def doubts(self) -> list[str]:
        """Why schemes may be missing from this survey."""
        return [
            *self._unplaced(),
            *(
                f"ARM has never described {name}, so it may have a pairing that is not planned. "
                f"If it is geo-replicated: failover {name} --force --accept-data-loss --to REGION"
                for name in self._undescribed
            ),
        ]

    @cached_property
    def _undescribed(self) -> list[str]:
        """Only a Premium namespace can be paired, and an alias is known from its other side."""
        snapshot = self.snapshot
        sides = {side for pair in snapshot.pairs for side in (pair.primary, pair.secondary)}
        return [
            name
            for name in self.namespaces
            if snapshot.settings.namespaces[name].resource_id
            and snapshot.readings[name].resource is None
            and snapshot.readings[name].tier in (None, "Premium")
            and name not in (*sides, *snapshot.former_primaries)
        ]

    def schemes(self, action: FailoverAction) -> list[MovingScheme]:
        """Those that would leave the region, or return to it."""
        is_leaving = action is FailoverAction.FAILOVER
        of_pair = self._leaving if is_leaving else self._returning
        found = list(filter(None, map(of_pair, self.snapshot.pairs)))
        for name, members in self._groups.items():
            group, moves = members.group, self._serves if is_leaving else self._is_away
            for member in group.can_leave:
                if self.is_here(member.namespace) and moves(members, member):
                    sides = dict.fromkeys(each.namespace for each in (member, *group.members))
                    found.append(MovingScheme(name, group.pattern, tuple(sides), member))
        return found

    def _leaving(self, pair: Pair) -> MovingScheme | None:
        if pair.scheme == GEO_REPLICATION:
            return (
                MovingScheme(pair.name, pair.scheme, (pair.name,))
                if self.is_here(pair.name)
                else None
            )
        primary, secondary = pair.primary, pair.secondary
        if primary and secondary and self.is_here(primary) and not self.is_here(secondary):
            return MovingScheme(pair.name, GEO_DR, (primary, secondary))
        return None

    def _returning(self, pair: Pair) -> MovingScheme | None:
        """The journal says what failed over. Without it, what ARM has shown here must do."""
        snapshot, serving = self.snapshot, str(pair.primary)
        _, switch = last_switch(self.context.journal, pair.name, serving) or (None, None)
        if switch and switch.request.action is FailoverAction.FAILBACK:
            return None
        if pair.scheme == GEO_REPLICATION:
            resource = snapshot.readings[pair.name].resource
            is_away = switch or (resource and resource.region == self.region)
            is_ours = is_away and pair.secondary == self.region
            return MovingScheme(pair.name, pair.scheme, (pair.name,)) if is_ours else None
        formers = [
            n for n, former in snapshot.former_primaries.items() if former.alias == pair.name
        ]
        home = next(filter(self.is_here, [switch.direction.source] if switch else formers), None)
        return MovingScheme(pair.name, GEO_DR, (home, serving)) if home else None

    def _serves(self, members: Members, member: Address) -> bool:
        """A member that was down at its failover takes sends again when it is back."""
        takes_sends = members.is_live(member) and not members.is_fenced(member)
        return self._has_standby(members) and (takes_sends or not members.is_out(member))

    @staticmethod
    def _is_away(members: Members, member: Address) -> bool:
        return bool(members.is_out(member) or members.failovers_from(member))

    def _has_standby(self, members: Members) -> bool:
        return not all(self.is_here(member.namespace) for member in members.group.members)

    @cached_property
    def unprotected(self) -> dict[str, list[Address]]:
        """By namespace, what nothing outside the region stands in for.

        A namespace stands for itself if none of its entities is known.
        """
        snapshot = self.snapshot
        paired = {s.namespaces[0] for s in self.schemes(FailoverAction.FAILOVER) if s.is_pairing}
        groups = (members.group for members in self._groups.values() if self._has_standby(members))
        covered = {member for group in groups for member in group.members}
        found = {}
        for name in (n for n in self.namespaces if n in snapshot.serving and n not in paired):
            reading = snapshot.readings[name]
            if name in snapshot.former_primaries or reading.poll.health is Health.SECONDARY:
                continue
            entities = reading.entities.values()
            if addresses := [e.address for e in entities if self._is_bare(e, covered)]:
                found[name] = sorted(addresses)
            elif not (entities or any(member.namespace == name for member in covered)):
                found[name] = [Address(name)]
        return found

    def _is_bare(self, entity: Entity, covered: set[Address]) -> bool:
        """A topic stands for its subscriptions, unless some of them are members of a group."""
        family = self.snapshot.subscriptions(entity.address.send_target)
        is_split = any(each.address in covered for each in family)
        if entity.address in covered or entity.address.send_target in covered:
            return False
        return is_split is (entity.kind is Kind.SUBSCRIPTION)

    @property
    def standbys(self) -> list[str]:
        """The schemes that serve from elsewhere, and whose only standby is in this region."""
        pairs = [
            pair.name
            for pair in self.snapshot.pairs
            if pair.secondary == self.region
            or (self.is_here(pair.secondary) and not self.is_here(pair.primary))
        ]
        one_way = (
            m.group for m in self._groups.values() if m.group.pattern is Pattern.ACTIVE_PASSIVE
        )
        return pairs + [
            group.name
            for group in one_way
            if [m for m in group.members if not self.is_here(m.namespace)] == [group.members[0]]
        ]
