"""Archives: JSON Lines files of messages, which `send` takes back."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from sbconsole.amqp.message import Message
from sbconsole.model.address import MessageSource
from sbconsole.model.errors import BadInput, Refused, StoreUnusable
from sbconsole.model.messages.records import from_line, to_line
from sbconsole.model.messages.sequence_numbers import SequenceNumbers
from sbconsole.model.times import now

MAX_LINE = 400_000_000  # a 100 MB message is in its line twice, once as base64
_TAIL_STEP = 65_536


class _Version(NamedTuple):
    """Differs once a file has been replaced or written to."""

    inode: int
    size: int
    modified_at: int


def _version(status: os.stat_result) -> _Version:
    return _Version(status.st_ino, status.st_size, status.st_mtime_ns)


def _version_at(path: Path) -> _Version | None:
    try:
        return _version(path.stat())
    except OSError:
        return None


class _Head(msgspec.Struct):
    source: str | None = None
    sequence_number: int | None = None


class ArchiveLost(StoreUnusable):
    """An archive is not where it was written, or no longer holds all that was written to it."""


class ArchiveWriter:
    """Appends to a file that only its owner can read. `write` returns once it is on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loss: str | None = None
        with self._explained():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            self._drop_torn_line()
            folder = os.open(path.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
            self._written = _version(os.fstat(self._file))

    def write(self, source: MessageSource | str, messages: Iterable[Message]) -> None:
        pending = memoryview(b"".join(to_line(message, str(source)) for message in messages))
        self.confirm_in_place()
        with self._explained():
            size = self._written.size + len(pending)
            try:
                while pending:
                    pending = pending[os.write(self._file, pending) :]
                os.fsync(self._file)
            except OSError:
                os.ftruncate(self._file, self._written.size)
                self._written = _version(os.fstat(self._file))
                raise
            self._written = _version(os.fstat(self._file))._replace(size=size)
        self.confirm_in_place()

    def confirm_in_place(self) -> None:
        """Raises `ArchiveLost` unless the path still leads to exactly what was written."""
        if self._loss is None and _version_at(self.path) != self._written:
            self._loss = self._what_happened()
        if self._loss:
            raise ArchiveLost(f"{self.path} {self._loss}.")

    def _what_happened(self) -> str:
        status = os.fstat(self._file)
        if _version(status) != self._written:
            return "was cut short or changed by another program"
        if status.st_nlink:
            return "was moved while it was in use"
        try:
            return f"was deleted while it was in use, and has been saved again as {self._save()}"
        except OSError as error:
            return f"was deleted while it was in use, and cannot be saved again: {error.strerror}"

    def _save(self) -> Path:
        """A deleted file can still be read while it is open, and may hold the only copies."""
        path = self.path
        if path.exists():
            path = path.with_stem(f"{path.stem}-recovered-{secrets.token_hex(2)}")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        with os.fdopen(self._file, "rb", closefd=False) as deleted, path.open("wb") as saved:
            deleted.seek(0)
            shutil.copyfileobj(deleted, saved)
            saved.flush()
            os.fsync(saved)
        return path

    def _drop_torn_line(self) -> None:
        """A crash can leave half a line, whose message was then never removed from its source."""
        end = os.fstat(self._file).st_size
        while end:
            start = max(0, end - _TAIL_STEP)
            newline = os.pread(self._file, end - start, start).rfind(b"\n")
            end = start + newline + 1
            if newline >= 0:
                break
        os.ftruncate(self._file, end)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnusable(f"{self.path} cannot be written: {error.strerror}.") from error

    def close(self) -> None:
        os.close(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def default_archive(state_dir: Path, subject: str) -> Path:
    name = f"{now():%Y%m%d-%H%M%S}-{subject.replace('/', '.')[:80]}-{secrets.token_hex(2)}.jsonl"
    return state_dir.absolute() / "archives" / name


def unused(path: Path) -> Path:
    """An archive may be the only copy of its messages, so none is ever written over."""
    if path.is_dir() or (path.exists() and path.stat().st_size):
        raise BadInput(f"{path} exists already. Name a new file.")
    return path.absolute()


def numbered_messages(path: Path, name: str | None = None) -> Iterator[tuple[int, Message]]:
    """Each message with the number of its line. A bad line raises `BadInput`, naming it."""
    number, name = 0, name or str(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise BadInput(f"it is longer than the limit of {MAX_LINE:,} characters")
                if line.strip():
                    yield number, from_line(line)
    except BadInput as error:
        raise BadInput(f"{name}, line {number}: {error}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{name}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}.") from None


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def planned_messages(path: Path, digest: str) -> Iterator[tuple[int, Message]]:
    """Like `numbered_messages`, but raises `Refused` once the file is not the one in the plan."""
    version = _version_at(path)
    changed = Refused(f"{path} is not what it was when the plan was made. Put it back to go on.")
    if version is None or file_digest(path) != digest:
        raise changed
    with suppress(BadInput):  # The plan read every line, so a bad one means a change.
        for numbered in numbered_messages(path):
            if _version_at(path) != version:
                raise changed
            yield numbered
        if _version_at(path) == version:
            return
    raise changed


def read_archive(path: Path) -> Iterator[Message]:
    return (message for _, message in numbered_messages(path))


def archived_numbers(path: Path, source: str) -> SequenceNumbers:
    """What an archive already holds from that source, so that a resumed run adds each once."""
    numbers = []
    try:
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(msgspec.DecodeError):  # A damaged line holds no message.
                    head = msgspec.json.decode(line, type=_Head)
                    if head.source == source and head.sequence_number and line.endswith(b"\n"):
                        numbers.append(head.sequence_number)
    except OSError as error:
        raise ArchiveLost(f"{path} cannot be read: {error.strerror}.") from error
    return SequenceNumbers.of(numbers)
