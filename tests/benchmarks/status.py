"""`status` on 10,000 entities, against a script that walks them with the SDK.

python -m tests.benchmarks.status
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ENTITIES = 10_000
RTT_MS = 40
RUNS = 3
LEAST_SPEEDUP = 5
SBCONSOLE = [sys.executable, "-m", "sbconsole"]

WALK = """
import json, sys
from azure.servicebus.management import ServiceBusAdministrationClient as Client

endpoints, entities = json.load(open(sys.argv[1])), []
for namespace in endpoints["namespaces"].values():
    secret = namespace["admin_connection_string"]
    with Client.from_connection_string(secret, connection_verify=endpoints["ca_file"]) as client:
        for queue in client.list_queues_runtime_properties():
            entities.append((queue.name, queue.active_message_count))
        for topic in client.list_topics_runtime_properties():
            entities.append((topic.name, None))
            for each in client.list_subscriptions_runtime_properties(topic.name):
                entities.append((each.name, each.active_message_count))
json.dump({"entities": entities}, sys.stdout)
"""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float

    def __str__(self):
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU)"


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(command):
    started, cpu_before = time.perf_counter(), cpu_of_children()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    timing = Timing(time.perf_counter() - started, cpu_of_children() - cpu_before)
    assert len(json.loads(output)["entities"]) == ENTITIES
    return timing


def measure(folder):
    def status(run):
        where = ["--config", folder / "config.toml", "--state-dir", folder / f"state-{run}"]
        return timed([*SBCONSOLE, *where, "status", "-o", "json"])

    up = ["sandbox", "up", "--until-eof", "--scenario", "fleet", "--rtt-ms", str(RTT_MS)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*SBCONSOLE, *up, "--dir", folder], **pipes) as sandbox:
        while not (folder / "endpoints.json").exists():
            assert sandbox.poll() is None, "the sandbox did not start"
            time.sleep(0.1)
        ours = statistics.median_low(map(status, range(RUNS)))
        return ours, timed([sys.executable, "-c", WALK, folder / "endpoints.json"])


def main():
    with tempfile.TemporaryDirectory() as folder:
        ours, walk = measure(Path(folder))
    speedup = walk.seconds / ours.seconds
    print(f"status: {ours}; the SDK walk: {walk}")
    print(f"Figure: {speedup:.1f} times as fast. Target: at least {LEAST_SPEEDUP}.")
    print(
        f"Method: the fleet scenario ({ENTITIES:,} entities, 50 namespaces) at {RTT_MS} ms of round"
        f" trip, with the sandbox on this machine. Whole processes, from start to exit: the median"
        f" of {RUNS} runs of `status -o json`, each with an empty state folder, and one run of a"
        " sequential script with the SDK's synchronous administration client."
    )
    return 0 if speedup >= LEAST_SPEEDUP else 1


if __name__ == "__main__":
    sys.exit(main())
