"""The dedup audit of a million messages: its peak memory, and how its time grows.

python -m tests.benchmarks.audit [MESSAGES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from tests.support.sandbox import Sandbox, message

MESSAGES = 1_000_000
MOST_MEGABYTES = 300
MOST_GROWTH = 1.25
BATCH = 10_000
FAULT_EVERY = 1_000
BODY = '{"order": %d, "note": "' + "x" * 200 + '"}'
GROUP = '\n[groups.orders]\npattern = "sender-active"\nmembers = ["east/orders", "west/orders"]\n'

# A child's peak memory starts from its parent's, and this process holds the sandbox.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 if sys.platform == "darwin" else 1024
print(used.ru_maxrss * unit / 1e6, used.ru_utime + used.ru_stime, file=sys.stderr)
"""


class Figures(NamedTuple):
    megabytes: float
    cpu_seconds: float
    seconds: float


def fill(sandbox, keys):
    """Both sides get every key, but for one in FAULT_EVERY: east gets that twice, west never."""
    for first in range(0, keys, BATCH):
        numbers = range(first, min(first + BATCH, keys))
        batch = [message(BODY % n, str(UUID(int=n))) for n in numbers]
        sandbox.seed("east/orders", batch, batch[::FAULT_EVERY], age=60)
        del batch[::FAULT_EVERY]
        sandbox.seed("west/orders", batch, age=60)


def audit(messages):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sandbox = Sandbox(folder)
        try:
            sandbox.queue("east/orders")
            sandbox.queue("west/orders")
            fill(sandbox, messages // 2)
            sandbox.config.write_text(sandbox.config.read_text() + GROUP)
            command = [sys.executable, "-m", "sbconsole", "dedup-audit", "orders", "-o", "json"]
            command += ["--config", str(sandbox.config), "--state-dir", str(folder / "state")]
            started = time.monotonic()
            ran = subprocess.run(
                [sys.executable, "-c", LAUNCHER, *command], capture_output=True, text=True
            )
            seconds = time.monotonic() - started
        finally:
            sandbox.stop()
    report, planted = json.loads(ran.stdout), len(range(0, messages // 2, FAULT_EVERY))
    assert (report["scanned"], report["complete"]) == (messages, True), ran.stderr
    assert report["counts"]["duplicate"] == report["counts"]["missing"] == planted
    return Figures(*map(float, ran.stderr.splitlines()[-1].split()), seconds)


def main(messages=MESSAGES):
    fewer = messages // 10 * 2
    empty, small, large = audit(0), audit(fewer), audit(messages)
    each_small = (small.cpu_seconds - empty.cpu_seconds) / fewer
    each_large = (large.cpu_seconds - empty.cpu_seconds) / messages
    growth = each_large / each_small
    print(
        f"Dedup audit of {messages:,} messages: {large.megabytes:.0f} MB at its peak "
        f"(target: under {MOST_MEGABYTES}), in {large.seconds:.0f} s.\n"
        f"CPU for each message: {each_large * 1e6:.0f} µs, against {each_small * 1e6:.0f} µs "
        f"at {fewer:,}; {growth:.2f} times (target: linear, under {MOST_GROWTH}).\n"
        "Method: the whole `dedup-audit GROUP -o json` as a process, on a sender-active pair of "
        "sandbox queues, with UUID ids, 230-byte bodies, and every planted repeat and gap found. "
        "CPU leaves out that of an empty audit."
    )
    return large.megabytes < MOST_MEGABYTES and growth < MOST_GROWTH


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
