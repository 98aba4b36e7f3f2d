"""A message at rest, and its bytes on the way out."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import NamedTuple

from sbconsole.amqp import codec
from sbconsole.amqp import message as names
from sbconsole.amqp.message import Message, Section, State
from sbconsole.amqp.values import Short, Symbol, Timestamp, UInt

PARTITION_SHIFT = 48
_LONGEST_TTL = 0xFFFFFFFF / 1000  # what the header's milliseconds can hold


class Passage(NamedTuple):
    """How a message came to an entity, if not straight from a sender."""

    hops: int = 0
    first_sequence: int = 0
    ttl: float = inf


DIRECT = Passage()


@dataclass(slots=True, eq=False)
class Stored:
    """`raw` is as it was sent, but for a missing id and the edits that a client asked for."""

    sequence: int
    raw: bytes
    enqueued_at: float
    ttl: float = inf
    session_id: str | None = None
    passage: Passage = DIRECT
    state: State = State.ACTIVE
    delivery_count: int = 0
    lock_token: bytes | None = None


class Envelope(NamedTuple):
    """The sections before the bare message, digested once for all messages that share them."""

    ttl: float
    scheduled_at: float
    partition_key: str | None
    durable_and_priority: bytes
    annotations: bytes  # the sender's own, as encoded keys and values
    annotation_count: int


def _key(name: str) -> bytes:
    return codec.encode(Symbol(name))


_STAMPED = {
    names.SEQUENCE_NUMBER,
    names.ENQUEUE_SEQUENCE_NUMBER,
    names.ENQUEUED_TIME,
    names.LOCKED_UNTIL,
    names.MESSAGE_STATE,
    names.PARTITION_ID,
}
_ENQUEUED_TIME = _key(names.ENQUEUED_TIME) + b"\x83"
_SEQUENCE_NUMBER = _key(names.SEQUENCE_NUMBER) + b"\x81"
_MESSAGE_STATE = _key(names.MESSAGE_STATE) + b"\x54"
_STAMPS = struct.Struct(f">{len(_ENQUEUED_TIME)}sq{len(_SEQUENCE_NUMBER)}sq{len(_MESSAGE_STATE)}sB")
_FIRST_SEQUENCE = _key(names.ENQUEUE_SEQUENCE_NUMBER) + b"\x81"
_LOCKED_UNTIL = _key(names.LOCKED_UNTIL) + b"\x83"
_PARTITION_ID = _key(names.PARTITION_ID)
_LOCK_SECTION = b"\x00\x53\x71" + codec.join(
    codec.MAP, [_key(names.LOCK_TOKEN), b"\x98" + bytes(16)]
).removesuffix(bytes(16))
_ANNOTATIONS = struct.Struct(">4sII")
_LONG = struct.Struct(">q")
_LEADING = {b"\x00\x53\x70", b"\x00\x53\x71", b"\x00\x53\x72"}
_BARE = {bytes((0, 0x53, section)) for section in Section} - _LEADING | {b""}


def open_envelope(raw: bytes) -> tuple[Envelope, int]:
    """A message's envelope, and where the bare message starts."""
    at = 0
    while (descriptor := raw[at : at + 3]) in _LEADING:
        at = codec.skip(raw, at + 3)
    if descriptor not in _BARE:  # descriptors in a long form, which no Azure SDK writes
        leading = (Section.HEADER, Section.DELIVERY_ANNOTATIONS, Section.ANNOTATIONS)
        at = sum(len(Message(raw).section(section)) for section in leading)
    return _digest(raw[:at]), at


@lru_cache(maxsize=4096)
def _digest(sections: bytes) -> Envelope:
    message = Message(sections)
    own = message.edit(annotations=dict.fromkeys(_STAMPED, names.REMOVE))
    section = own.section(Section.ANNOTATIONS)
    elements = codec.split(section, 3) if section else []
    header, due = message.header, message.annotations.get(names.SCHEDULED_TIME)
    return Envelope(
        ttl=header.ttl / 1000 if isinstance(header.ttl, int) and header.ttl else inf,
        scheduled_at=due / 1000 if isinstance(due, Timestamp) else 0.0,
        partition_key=message.partition_key,
        durable_and_priority=codec.encode(header.durable) + codec.encode(header.priority),
        annotations=b"".join(elements),
        annotation_count=len(elements),
    )


@lru_cache(maxsize=1024)
def _header(durable_and_priority: bytes, ttl: float, delivery_count: int) -> bytes:
    milliseconds = UInt(max(round(ttl * 1000), 1)) if ttl <= _LONGEST_TTL else None
    rest = b"".join(map(codec.encode, (milliseconds, None, UInt(delivery_count))))
    content = durable_and_priority + rest
    return b"\x00\x53\x70\xc0" + bytes((len(content) + 1, 5)) + content


def render(stored: Stored, locked_until: float | None = None) -> bytes:
    """The message with the broker's header and annotations.

    Packed directly, since `Message.edit` would cost more than all the rest of a delivery.
    """
    envelope, bare_at = open_envelope(stored.raw)
    stamps = [
        _STAMPS.pack(
            _ENQUEUED_TIME,
            int(stored.enqueued_at * 1000),
            _SEQUENCE_NUMBER,
            stored.sequence,
            _MESSAGE_STATE,
            stored.state,
        )
    ]
    lock_section = b""
    if locked_until is not None and stored.lock_token:
        lock_section = _LOCK_SECTION + stored.lock_token
        stamps.append(_LOCKED_UNTIL + _LONG.pack(int(locked_until * 1000)))
    if partition := stored.sequence >> PARTITION_SHIFT:
        stamps.append(_PARTITION_ID + codec.encode(Short(partition)))
    if stored.passage.first_sequence:
        stamps.append(_FIRST_SEQUENCE + _LONG.pack(stored.passage.first_sequence))
    content = envelope.annotations + b"".join(stamps)
    count = envelope.annotation_count + 2 * len(stamps) + 4  # the first stamp holds three entries
    return b"".join(
        (
            _header(envelope.durable_and_priority, stored.ttl, stored.delivery_count),
            lock_section,
            _ANNOTATIONS.pack(b"\x00\x53\x72\xd1", len(content) + 4, count),
            content,
            stored.raw[bare_at:],
        )
    )
