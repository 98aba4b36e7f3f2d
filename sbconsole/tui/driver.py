"""A terminal that may vanish, as it does when an SSH connection drops."""

from __future__ import annotations

import io
import os
import signal
from typing import Any

from textual.drivers.linux_driver import LinuxDriver


class HangUpSafeDriver(LinuxDriver):
    """Textual's writer thread dies on a failed write, and then the app blocks on its queue."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = _Output(open(2, "wb", closefd=False), encoding="utf-8")  # noqa: SIM115
        self._is_gone = False

    def start_application_mode(self) -> None:
        """After an editor, the terminal may have gone, and then no writer is started."""
        self._is_gone = not os.isatty(self.fileno)
        if self._is_gone:
            _hang_up()
        else:
            super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        if not self._is_gone:
            super().write(data)

    def close(self) -> None:
        if not self._is_gone:
            super().close()


class _Output(io.TextIOWrapper):
    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except OSError:
            _hang_up()
            return len(text)

    def flush(self) -> None:
        try:
            super().flush()
        except OSError:
            _hang_up()


def _hang_up() -> None:
    """As the kernel would, but it does not always: not under nohup, nor outside the session."""
    discard_output()
    os.kill(os.getpid(), signal.SIGHUP)


def discard_output() -> None:
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
