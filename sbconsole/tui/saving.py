"""Writing what is on screen, and what was done, to files."""

from __future__ import annotations

import os
from os.path import expanduser
from pathlib import Path

from sbconsole.model.errors import BadInput
from sbconsole.model.text import printable, without_secrets
from sbconsole.model.times import now

_PREAMBLE = """\
# A session of the console, saved at {at:%Y-%m-%d %H:%M}Z. To run it again: sbconsole run FILE
# Each change asks before it is made, unless you add --yes to its line.
"""


class Transcript:
    """The session's commands. One that did not succeed is kept as a comment."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str, trouble: str = "") -> None:
        safe = printable(without_secrets(line))
        trouble = trouble or ("altered for safety" if safe != line else "")
        entry = f"# {trouble}: {safe}" if trouble else safe
        if self._lines[-1:] != [entry]:
            self._lines.append(entry)

    def as_script(self) -> str:
        return _PREAMBLE.format(at=now()) + "".join(f"{line}\n" for line in self._lines)


def suggested_name(suffix: str) -> str:
    return f"sbconsole-{now():%Y%m%d-%H%M%S}{suffix}"


def save_new(name: str, text: str) -> Path:
    """Never over another file, and private, since it may hold message bodies."""
    path = Path(expanduser(name)).absolute()  # noqa: PTH111 (pathlib's raises on an unknown user)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    return path
