"""Writing what is on screen, and what was done, to files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import groupby
from os.path import expanduser
from pathlib import Path

from sbconsole.model.errors import BadInput
from sbconsole.model.text import printable, without_secrets
from sbconsole.model.times import now

_PREAMBLE = """\
# A session of the console, saved at {at:%Y-%m-%d %H:%M}Z. To run it again: sbconsole run FILE
# Each change asks before it is made, unless you add --yes to its line.
"""


@dataclass
class Step:
    """A command that was given in the console, and what went wrong with it, if anything."""

    line: str
    trouble: str

    def judge(self, trouble: str) -> None:
        """A read is entered when it is given, before it is known how it goes."""
        self.trouble = trouble

    def __str__(self) -> str:
        safe = printable(without_secrets(self.line))
        trouble = self.trouble or ("altered for safety" if safe != self.line else "")
        return f"# {trouble}: {safe}" if trouble else safe


class Transcript:
    """The session's commands. One that did not succeed is kept as a comment."""

    def __init__(self) -> None:
        self._steps: list[Step] = []

    def add(self, line: str, trouble: str = "") -> Step:
        self._steps.append(step := Step(line, trouble))
        return step

    def as_script(self) -> str:
        lines = (line for line, _ in groupby(map(str, self._steps)))  # a repeat is kept once
        return _PREAMBLE.format(at=now()) + "".join(f"{line}\n" for line in lines)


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
