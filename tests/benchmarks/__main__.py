"""Runs every benchmark in turn, or those named, and fails if one misses its target."""

import subprocess
import sys
from pathlib import Path

NOT_BENCHMARKS = {"__init__", "__main__", "harness", "stand_ins"}

known = sorted({file.stem for file in Path(__file__).parent.glob("*.py")} - NOT_BENCHMARKS)
chosen = sys.argv[1:] or known
if unknown := set(chosen) - set(known):
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(known)}")

missed = []
for name in chosen:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode:
        missed.append(name)
sys.exit(f"\nMissed a target: {', '.join(missed)}" if missed else 0)
