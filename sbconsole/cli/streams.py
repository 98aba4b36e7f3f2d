"""Stdout and stderr, which may be closed, hung up, or unable to show more than ASCII."""

from __future__ import annotations

import errno
import io
import locale
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from sbconsole.model.errors import ConsoleError
from sbconsole.model.text import printable_lines, without_secrets


class OutputClosed(Exception):
    """Nobody is reading any more, as under `| head` or after a hang-up."""


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_unicode(stream: TextIO) -> bool:
    """Python writes UTF-8 even under LC_ALL=C, so a terminal is judged by its locale too."""
    encodings = [stream.encoding or "utf-8", *[locale.getencoding()] * stream.isatty()]
    return all(encoding.lower().startswith("utf") for encoding in encodings)


@contextmanager
def writing() -> Iterator[None]:
    """Around whatever prints to stdout."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout)
        if error.errno in (errno.EPIPE, errno.EIO):
            raise OutputClosed from None
        raise ConsoleError(f"The output could not be written: {error.strerror}.") from None


@contextmanager
def diagnosing() -> Iterator[None]:
    """Around whatever prints to stderr. Losing that must never stop a run."""
    try:
        yield
        sys.stderr.flush()
    except OSError:
        discard(sys.stderr)


def complain(text: str) -> None:
    with diagnosing():
        print(*printable_lines(without_secrets(text)), sep="\n", file=sys.stderr)


def discard(stream: TextIO) -> None:
    """From now on, and what is buffered too, or Python would fail on it at exit."""
    with suppress(io.UnsupportedOperation), Path(os.devnull).open("r+b") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
