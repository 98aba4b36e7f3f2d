"""How long `sbconsole --help` takes.

python -m tests.benchmarks.startup
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

RUNS = 21
TARGET_MS = 150


def milliseconds(*command):
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) * 1000


def main():
    program = Path(sys.executable).with_name("sbconsole")
    figure = median(milliseconds(program, "--help") for _ in range(RUNS))
    bare = median(milliseconds(sys.executable, "-c", "") for _ in range(RUNS))
    verdict = "ok" if figure < TARGET_MS else "MISSED"
    print(f"sbconsole --help: {figure:.0f} ms (target: under {TARGET_MS} ms) {verdict}")
    print(f"  Median wall time of {RUNS} fresh processes. Python alone takes {bare:.0f} ms.")
    return figure < TARGET_MS


if __name__ == "__main__":
    sys.exit(not main())
