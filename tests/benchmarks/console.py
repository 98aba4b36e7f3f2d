"""The console on 10,000 entities, as a terminal sees it: start, keys, memory and output.

python -m tests.benchmarks.console [SOAK_SECONDS]
"""

import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, product
from pathlib import Path

from sbconsole.config.loading import load
from sbconsole.store.history import History
from tests.support.sandbox import Sandbox, message
from tests.support.terminal import Terminal

SIZE = (160, 50)
RTT_MS = 40
SOAK_SECONDS = 240
IDLE_SECONDS = 30
BETWEEN_KEYS = 0.08
DEAD_LETTERS = 100_000
SOURCE = "fleet-01/queue-001"
FILTER = "fleet-2 subscription-3"
# These keys change every row, and the rows must be painted before the typed text.
FIRST_ROWS = {"f": rb"(?s)fleet-01/queue-001.*", "fleet-2": rb"(?s)fleet-20/queue-001.*"}
TIMEOUT = 300


def report(name, figure, target, is_met, method):
    print(f"{name}: {figure} (target: {target}) {'ok' if is_met else 'MISSED'}\n  {method}")
    sys.stdout.flush()
    return is_met


def stored_history(config, state):
    """It also leaves the console a full hour to load and hold, as after any long session."""
    history, now, sizes = History(state), time.time(), []
    paths = [f"queue-{n:03}" for n in range(1, 101)]
    for topic in (f"topic-{n:02}" for n in range(1, 11)):
        paths += [topic, *(f"{topic}/subscriptions/subscription-{n}" for n in range(1, 10))]
    namespaces = load(config).namespaces
    for minutes in (range(180, 90, -1), range(90, 0, -1)):
        for minute, (name, namespace) in product(minutes, namespaces.items()):
            depths = {f"{name}/{path}": (0, 0) for path in paths}
            history.add_sample(f"{name}@{namespace.host}", now - minute * 60, depths)
        history.close()
        sizes.append((state / "history.db").stat().st_size / 1e6)
    return report(
        "Stored history",
        f"{sizes[0]:.1f} MB after 90 minutes, {sizes[1]:.1f} MB after 180",
        "no growth beyond 2%",
        sizes[1] <= sizes[0] * 1.02,
        "The size of history.db, fed a sample a minute of every entity, with simulated times.",
    )


def first_frame(words):
    times, is_before_replies = [], True
    for _ in range(5):
        started = time.perf_counter()
        with Terminal(words, SIZE) as terminal:
            terminal.sees(r"(?s)\d+/50 live.*\? help")
            times.append(time.perf_counter() - started)
            is_before_replies &= re.search(r"(\d+)/50 live", terminal.text)[1] == "0"
    seconds = statistics.median(times)
    return report(
        "First frame",
        f"{seconds:.2f} s, {'before' if is_before_replies else 'after'} any reply",
        "0.7 s, before any reply",
        seconds <= 0.7 and is_before_replies,
        "From starting the process to the footer on the terminal; the median of 5.",
    )


def idle_output(terminal, view):
    terminal.read_for(2)
    terminal.output.clear()
    terminal.read_for(IDLE_SECONDS)
    rate = len(terminal.output) / IDLE_SECONDS / 1000
    method = f"Bytes written in {IDLE_SECONDS} s with no key pressed, in true colour at 160x50."
    return report(f"Idle output, {view}", f"{rate:.2f} KB/s", "2 KB/s", rate < 2, method)


def megabytes(terminal):
    command = ["ps", "-o", "rss=", "-p", str(terminal.process.pid)]
    return int(subprocess.check_output(command)) * 1024 / 1e6


def soak(terminal, seconds):
    """Goes round the tabs, pages, filters and searches."""
    samples, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        for keys in ["1", "2", "G", "/queue-1", "\x03", "\x10top", "\x03", "3", "4", "6"]:
            terminal.type(keys)
            terminal.read_for(1)
            samples.append(megabytes(terminal))
    quarter = len(samples) // 4
    earlier, later = (statistics.median(samples[n * quarter :][:quarter]) for n in (2, 3))
    growth = (later / earlier - 1) * 100
    return report(
        "Memory",
        f"peak {max(samples):.0f} MB, {growth:+.1f}% from the third quarter to the last",
        "250 MB, and flat to within 5%",
        max(samples) < 250 and growth < 5,
        f"Resident size each second for {seconds} s, while tabs and filters change.",
    )


def echo(text):
    return re.escape(text.encode()) + rb"\x1b"


def typing():
    """Each key, and the bytes that show its effect. They come last in a frame."""
    yield "/", rb"keep"
    for end in range(1, len(FILTER) + 1):
        yield FILTER[end - 1], FIRST_ROWS.get(FILTER[:end], b"") + echo(FILTER[:end])
    yield "\r", rb" of 10,000"
    for row in range(2, 7):
        yield "j", b" %d/" % row
    yield "/", rb"keep"
    for end in range(len(FILTER) - 1, 0, -1):
        yield "\x7f", echo(FILTER[:end])
    yield "\x03", rb"/10,050"
    yield "G", rb" 10,050/10,050"
    yield "g", rb" 1/10,050"
    for row in range(2, 12):
        yield "j", b" %d/" % row


def key_to_repaint(terminal):
    terminal.type(f"2g:replay {SOURCE} --yes\r")
    terminal.sees(r"Moving", TIMEOUT)
    waits, cursor_waits = [], []
    for key, effect in cycle(typing()):
        terminal.read_for(BETWEEN_KEYS)
        if re.search(r" (9\d|100)%", terminal.text):
            break
        started = time.perf_counter()
        terminal.type(key)
        terminal.until(lambda effect=effect: re.search(effect, terminal.output), patience=10)
        waits.append((time.perf_counter() - started) * 1000)
        cursor_waits += waits[-1:] * (key == "j")
    p95 = statistics.quantiles(waits, n=20)[-1]
    size, method = megabytes(terminal), "Resident size near the end of the replay below."
    is_small = report("Memory, replaying", f"{size:.0f} MB", "250 MB", size < 250, method)
    cursor, method = statistics.median(cursor_waits), "The Down keys among those below."
    is_quick = report("Cursor key", f"median {cursor:.1f} ms", "16 ms", cursor < 16, method)
    is_prompt = report(
        "Key to repaint",
        f"p95 {p95:.0f} ms, median {statistics.median(waits):.0f} ms, worst {max(waits):.0f} ms",
        "p95 under 50 ms",
        p95 < 50,
        f"{len(waits)} keys of filtering and moving in 10,000 rows, each timed from its write to "
        f"its effect on the terminal, while {DEAD_LETTERS:,} messages are replayed at full speed.",
    )
    return is_small and is_quick and is_prompt


def serve(folder, pipe):
    """In a process of its own, so that its work does not delay the stopwatch."""
    sandbox = Sandbox(folder, "fleet", rtt_ms=RTT_MS)
    sandbox.seed_dead(SOURCE, (message("x" * 1024, f"m{n}") for n in range(DEAD_LETTERS)))
    pipe.send(sandbox.config)
    pipe.recv()


def main(soak_seconds=SOAK_SECONDS):
    print(f"The fleet scenario, {RTT_MS} ms of round trip, on a pseudo-terminal.", flush=True)
    with tempfile.TemporaryDirectory() as name:
        ours, theirs = multiprocessing.Pipe()
        sandbox = multiprocessing.Process(target=serve, args=(Path(name), theirs), daemon=True)
        sandbox.start()
        theirs.close()
        config, state = ours.recv(), Path(name, "state")
        words = ["--config", config, "--state-dir", state]
        met = [stored_history(config, state), first_frame(words)]
        with Terminal(words, SIZE) as terminal:
            terminal.sees("50/50 live", TIMEOUT)
            met.append(idle_output(terminal, "overview"))
            terminal.type("2")
            met.append(idle_output(terminal, "entities"))
            met.append(soak(terminal, soak_seconds))
            met.append(key_to_repaint(terminal))
        sandbox.terminate()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
