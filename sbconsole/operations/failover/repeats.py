"""The messages that a run may make consumers get twice: named in a file, counted, or not known."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, convert

from sbconsole.amqp.message import Message
from sbconsole.model.address import Address
from sbconsole.model.encoding import from_json, to_json
from sbconsole.model.messages.bodies import MASK, masked
from sbconsole.model.replication.stamps import hops
from sbconsole.model.text import count_of
from sbconsole.operations.context import Context

RESULT_KEY = "possibly_repeated"
REMARK = "Possibly repeated"


class RepeatCause(StrEnum):
    """Why a message may come twice."""

    ON_SUCCESSOR = "on-successor"
    ON_RETURNING = "on-returning"
    RESCUED = "rescued"
    MOVED_TWICE = "moved-twice"


class PossibleRepeat(Struct, frozen=True, omit_defaults=True):
    """One line of the file."""

    entity: Address
    """Where consumers get it."""
    message_id: str | None
    cause: RepeatCause
    sent_at: datetime | None
    """When its original was enqueued."""
    found_in: str
    sequence_number: int
    scheme: str | None = None

    @property
    def identity(self) -> tuple[object, ...] | None:
        """What a message and its copy for the same consumers have in common."""
        if self.message_id in (None, MASK):
            return None
        return self.entity.subscription, self.message_id, self.sent_at


class RepeatCount(Struct):
    """A run's `possibly_repeated`."""

    at_most: int = 0
    """Those that are named or counted. With `unknown`, there may be more."""
    named: int = 0
    file: str | None = None
    unknown: str | None = None
    named_earlier: int = 0
    """Those that the failovers before this run named. It does not count them again."""


def count_in(result: Mapping[str, Any]) -> RepeatCount:
    return convert(result.get(RESULT_KEY, {}), RepeatCount)


def remarks(count: RepeatCount) -> Iterator[str]:
    amounts = [f"up to {count_of(count.at_most, 'message')}"] * bool(count.at_most)
    amounts += [f"an unknown number, as {count.unknown}"] * bool(count.unknown)
    if amounts:
        named = f" The ids of {count.named:,} are in {count.file}" if count.named else ""
        yield f"{REMARK}: {', and '.join(amounts)}.{named}"


def file_of(context: Context, run: str) -> Path:
    return context.state_dir.absolute() / "repeats" / f"{run}.jsonl"


def possible_repeat(
    context: Context, message: Message, cause: RepeatCause, entity: Address, found_in: str
) -> PossibleRepeat:
    sent_at = next((hop.enqueued_at for hop in hops(message)), message.enqueued_at)
    namespace = context.settings.namespaces.get(found_in.partition("/")[0])
    shown = masked(message, namespace.mask if namespace else ()).message_id
    return PossibleRepeat(entity, shown, cause, sent_at, found_in, message.sequence_number)


def read_repeats(file: str | None) -> Iterator[PossibleRepeat]:
    """As many as can be read: the file may have been pruned or damaged since."""
    try:
        with Path(file or os.devnull).open("rb") as lines:
            yield from (from_json(line, PossibleRepeat) for line in lines)
    except (OSError, DecodeError):
        return


def write_repeats(path: Path, repeats: Iterable[PossibleRepeat]) -> bool:
    """Replaces the file at once. Returns whether it could, as a full disk stops no failover."""
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(to_json(repeat) + b"\n" for repeat in repeats)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        return False
    return True
