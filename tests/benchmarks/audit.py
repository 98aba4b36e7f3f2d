"""The dedup audit of a million messages: its peak memory, and how its time grows.

python -m tests.benchmarks.audit [MESSAGES]
"""

import json
import sys
from uuid import UUID

from tests.benchmarks.harness import run_sbconsole, sandbox_for_benchmark
from tests.support.sandbox import message

MESSAGES = 1_000_000
MOST_MEGABYTES = 300
MOST_GROWTH = 1.25
BATCH = 10_000
FAULT_EVERY = 1_000
BODY = '{"order": %d, "note": "' + "x" * 200 + '"}'
GROUP = '\n[groups.orders]\npattern = "sender-active"\nmembers = ["east/orders", "west/orders"]\n'


def fill(sandbox, keys):
    """Both sides get every key, but for one in FAULT_EVERY: east gets that twice, west never."""
    for first in range(0, keys, BATCH):
        numbers = range(first, min(first + BATCH, keys))
        batch = [message(BODY % n, str(UUID(int=n))) for n in numbers]
        sandbox.seed("east/orders", batch, batch[::FAULT_EVERY], age=60)
        del batch[::FAULT_EVERY]
        sandbox.seed("west/orders", batch, age=60)


def audit(messages):
    with sandbox_for_benchmark(rtt_ms=0) as sandbox:
        sandbox.queue("east/orders")
        sandbox.queue("west/orders")
        fill(sandbox, messages // 2)
        sandbox.config.write_text(sandbox.config.read_text() + GROUP)
        ran = run_sbconsole(sandbox, "dedup-audit", "orders", "-o", "json")
    report, planted = json.loads(ran.out), len(range(0, messages // 2, FAULT_EVERY))
    assert (report["scanned"], report["complete"]) == (messages, True), ran.err
    assert report["counts"]["duplicate"] == report["counts"]["missing"] == planted
    return ran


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
