"""Checks an installed sbconsole: what its wheel holds, and that the demo runs from it."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from importlib.metadata import files
from pathlib import Path

from sbconsole.config import bundled

CHECKOUT = Path(__file__).resolve().parent.parent
PROGRAM = Path(sys.executable).with_name("sbconsole")


def output_of(*words):
    return subprocess.run([PROGRAM, *words], stdout=subprocess.PIPE, text=True, timeout=90).stdout


def console_draws(text):
    ours, theirs = pty.openpty()
    screen, deadline = b"", time.monotonic() + 90
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    size = {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    with subprocess.Popen([PROGRAM, "--demo"], env=os.environ | size, **streams) as console:
        while text not in screen and console.poll() is None and time.monotonic() < deadline:
            if select.select([ours], [], [], 1)[0]:
                screen += os.read(ours, 65536)
        console.terminate()
        while console.poll() is None and select.select([ours], [], [], 5)[0]:
            os.read(ours, 65536)
        console.kill()
    return text in screen


packages = {file.parts[0] for file in files("sbconsole") if ".dist-info" not in file.parts[0]}
assert packages == {"sbconsole", ".."}, packages  # .. leads to the program in bin/

for name in ("themes", "plugins"):
    folder = bundled.folder(name)
    assert folder.is_relative_to(sys.prefix), folder
    expected = {file.name for file in (CHECKOUT / name).glob("*.*")}
    assert expected
    assert {file.name for file in folder.glob("*.*")} == expected

assert json.loads(output_of("plugins", "-o", "json"))["problems"] == []
assert "sbconsole_dead_letter_messages{" in output_of("--demo", "prometheus")
assert console_draws(b"CRIT")
print("The installed demo runs, with its themes and plugins.")
