"""`[groups.NAME]`: entities that stand in for each other."""

from enum import StrEnum

from sbconsole.config.section import Duration, Section
from sbconsole.model.address import Address


class Pattern(StrEnum):
    SENDER_ACTIVE = "sender-active"
    SENDER_PASSIVE = "sender-passive"
    ALL_ACTIVE = "all-active"
    ACTIVE_PASSIVE = "active-passive"
    SPILLOVER = "spillover"


class Group(Section):
    pattern: Pattern
    members: tuple[Address, ...]  # the primary first
    key: str = "message-id"  # what receivers recognise a repeat by
    switch_time: Duration = Duration(60)  # how long consumers need to change sides

    def __post_init__(self) -> None:
        if len(set(self.members)) < max(2, len(self.members)):
            raise ValueError("members must be two or more different entities")
        if bare := next((member for member in self.members if not member.path), None):
            raise ValueError(f"members must be entities, such as {bare}/orders, not {bare}")
