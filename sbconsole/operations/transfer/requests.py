"""What a transfer is asked to do, and what its plan fixes.

The journal stores these types, so each field keeps its stored name. Release 0.1 stored requests
without a `kind`, and `from_journal` works theirs out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field, structs

from sbconsole.amqp.message import REMOVE, SCHEDULED_TIME, Message, MessageState
from sbconsole.amqp.values import Int
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.encoding import from_json, to_json
from sbconsole.model.fleet.entities import Definition
from sbconsole.model.messages import copies, homes
from sbconsole.model.messages.isolation import target_value
from sbconsole.model.messages.routing import Route, Verdict
from sbconsole.model.messages.selection import Selection
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.replication.topology import Topology
from sbconsole.model.sql.patches import parse_patch
from sbconsole.store.ledger import Ledger

T = TypeVar("T")


@dataclass(frozen=True)
class Canary:
    """How many copies a replay sends first, and how many of them may come back dead."""

    size: int
    wait: float
    limit_percent: int


class _Request(Struct, frozen=True, kw_only=True, tag_field="kind"):
    selection: Selection = field(default_factory=Selection)
    message_ids: copies.MessageIds | None = None
    archive: Path | None = None
    """Where the originals are appended before anything else is done to them."""
    journal_bodies: bool = True
    allow_fan_out: bool = False
    allow_redelivery: bool = False
    accept_data_loss: bool = False
    canary: Canary | None = None
    edited: bytes | None = None
    """What to send in place of the one selected message."""
    at_most: int | None = None
    """The most that the plan promised to take, if it could only count the source."""
    patch: str | None = None
    """The statements that edit each copy."""

    def can_take(self, message: Message) -> bool:
        """Whether this kind of request is for such a message, whatever the selection says."""
        return True


class Move(_Request, frozen=True, tag="move"):
    """Copies messages to a target, and then removes them. A replay is a move of dead letters."""

    source: MessageSource
    target: Address
    """A subscription means its topic, for that subscription alone."""


class Rescue(Move, frozen=True, tag="rescue"):
    """A move to the same entity in another namespace, where senders may have sent them again.

    Without `message_ids` it keeps the ids that `rescued_ids` finds safe, and changes the rest.
    """


class Activate(Move, frozen=True, tag="activate"):
    """A move of scheduled and deferred messages to their own entity, as active ones."""

    def can_take(self, message: Message) -> bool:
        return message.state is not MessageState.ACTIVE


class Return(_Request, frozen=True, tag="return"):
    """A move in which each message names its own target: its home, where it failed."""

    source: MessageSource
    by: str | None
    """The field that names a home. Without one, those of the broker and the frameworks do."""
    names: tuple[str, ...]
    """What such a field may call the source's namespace."""

    def home_of(self, message: Message) -> Address:
        """Raises `Unfit` if it is unknown."""
        return homes.home_of(message, self.source.address, self.by, self.names)

    def to(self, home: Address) -> Move:
        """The move that takes one home's share. Its messages have been selected already."""
        options = {name: getattr(self, name) for name in _Request.__struct_fields__}
        return structs.replace(Move(self.source, home, **options), selection=Selection())


class Purge(_Request, frozen=True, tag="purge"):
    """Removes messages, and sends no copies."""

    source: MessageSource


class DeadLetter(Purge, frozen=True, tag="dead-letter"):
    """Removes messages by having the broker put them in the dead-letter queue."""

    reason: str
    description: str


class FileSend(_Request, frozen=True, tag="send"):
    """Sends the messages of a file, and leaves the file as it is."""

    source: Path
    target: Address
    label: str | None = None
    """What the operator gave, if `source` is only its copy in the outbox."""


class GroupSend(Struct, frozen=True):
    """Sends a file as a group's own senders would. With no one target, it needs no fixed plan."""

    group: Topology
    file: Path
    digest: str
    lines: SequenceNumbers
    spool: bool
    new_ids: bool
    allow_fan_out: bool
    rate: int | None
    label: str | None = None


TransferRequest = Move | Rescue | Activate | Return | Purge | DeadLetter | FileSend


def move_or_rescue(source: MessageSource, target: Address, archive: Path | None) -> type[Move]:
    """What `move` means by these arguments."""
    is_twin = source.address.path == target.path and source.address != target
    return Rescue if is_twin and archive else Move


def namespaces_of(*requests: TransferRequest) -> list[str]:
    """Of each request, the source's comes before the target's."""
    names = []
    for request in requests:
        if not isinstance(request, FileSend):
            names.append(request.source.address.namespace)
        if isinstance(request, Move | FileSend):
            names.append(request.target.namespace)
    return list(dict.fromkeys(names))


class TransferPlan(Struct, frozen=True):
    """A request, and what was true of its source and its target when it was planned."""

    request: TransferRequest = field(name="order")
    origin: str
    """The physical source: a host and a path, or a file's digest."""
    target_host: str | None
    source_definition: Definition | None
    route: Route | None
    """A purge has none, and a return has one for each of its homes."""
    skipped: int = 0
    """Messages that are not selected, but must be locked to reach those that are."""
    skipped_active: SequenceNumbers | None = None
    """Their numbers, unless they are dead letters. A lost lock may dead-letter these."""
    unseen: str | None = None
    """Why the plan may have missed some messages."""
    mean_size: int = 0
    stores: tuple[Address, ...] = ()
    """Where the plan saw copies landing."""
    subscriptions: tuple[Address, ...] = ()
    """Those whose rules the copies depend on."""
    newest: datetime | None = None
    """An entity that is made anew uses the same numbers again, but for later messages."""
    id_seed: str = ""
    """Keeps a later run's copies from passing for repeats of this one's.

    A file can be sent twice, and a topic remembers the id of a copy that no rule took.
    """
    first_due: datetime | None = None
    """When the first of the selected scheduled messages falls due."""
    homes: Mapping[Address, "TransferPlan"] = {}
    """Of a return, the plan for each home's share."""
    copied_before: SequenceNumbers | None = None
    """Selected messages that an earlier job copied, or may have."""

    @property
    def sends_copies(self) -> bool:
        return not isinstance(self.request, Purge)

    def could_cover(self, message: Message) -> bool:
        at = message.enqueued_at
        return at is None or self.newest is None or at <= self.newest

    @property
    def entity_source(self) -> MessageSource | None:
        """The source, if it is in Service Bus."""
        return None if isinstance(self.request, FileSend) else self.request.source

    @property
    def own_subscription(self) -> Address | None:
        """The target, if it is one subscription."""
        request = self.request
        return (
            request.target
            if isinstance(request, Move | FileSend) and request.target.subscription
            else None
        )

    @property
    def by_session(self) -> bool:
        """Whether the source can be received from only one session at a time."""
        source, definition = self.entity_source, self.source_definition
        return bool(
            source and not source.is_dead_letters and definition and definition.requires_session
        )

    def outgoing(self, message: Message) -> Message:
        """The message with the operator's edits. Raises `Unfit` if it cannot be patched."""
        request = self.request
        if request.edited is not None:
            message = Message(request.edited)
        return parse_patch(request.patch).apply(message) if request.patch else message

    def prepare(
        self, message: Message, number: int, renamed: bool, run: str, at: datetime
    ) -> Message:
        """The copy to send, of a message that has been through `outgoing`."""
        request, own = self.request, self.own_subscription
        stamps: dict[str, object] = {}
        if isinstance(request, Move):  # an archive goes back exactly as it was
            stamps = {copies.SOURCE: self.origin, copies.SOURCE_SEQUENCE: number, copies.RUN: run}
            if request.source.is_dead_letters:
                stamps[copies.REPLAY_COUNT] = Int(copies.replay_count(message) + 1)
        if own and self.route and self.route.honours_target:
            stamps[copies.TARGET] = target_value(self.target_host or "", own)
        seed = self.origin + self.id_seed + (request.patch or "")
        new_id = copies.derived_id(seed, number, message) if renamed else None
        copy = copies.copy_of(message, at, stamps, new_id)
        if request.patch and parse_patch(request.patch).names("sys.ScheduledEnqueueTimeUtc"):
            due = message.annotations.get(SCHEDULED_TIME, REMOVE)  # `copy_of` took it for spent.
            return copy.edit(annotations={SCHEDULED_TIME: due})
        if isinstance(request, Activate):
            return copy.edit(annotations={SCHEDULED_TIME: REMOVE})
        return copy

    def verdict(self, original: Message, copy: Message) -> Verdict:
        if self.route is None:
            return Verdict([])
        # A topic's scheduled message has yet to reach any subscription.
        is_early = isinstance(self.request, Activate) and original.state is MessageState.SCHEDULED
        is_repeat = bool(original.sequence_number) and not is_early
        return self.route.verdict(copy, self.own_subscription, is_repeat=is_repeat)


def from_journal(data: bytes | str, kind: type[T]) -> T:
    """Decodes a stored value that holds a request, as `order`, or several, as `orders`."""
    stored = from_json(data, dict[str, Any])
    for request in stored["orders"] if "orders" in stored else [stored["order"]]:
        if "kind" not in request:
            request["kind"] = _released_type(request).__struct_config__.tag
    return from_json(to_json(stored), kind)


def _released_type(request: dict[str, Any]) -> type[TransferRequest]:
    if isinstance(request["source"], str):
        return FileSend
    if request["target"] is None:
        return Purge
    source = from_json(to_json(request["source"]), MessageSource)
    return move_or_rescue(source, Address(request["target"]), request["archive"])


def source_of(ledger: Ledger) -> MessageSource | Path:
    """Where the messages of any ledger come from, including that of a send to a group."""
    source = from_json(ledger.stored_plan, dict[str, Any])["order"]["source"]
    return Path(source) if isinstance(source, str) else from_json(to_json(source), MessageSource)
