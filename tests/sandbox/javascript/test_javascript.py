"""The unmodified JavaScript SDK, whose AMQP library shares no code with Python's."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sbconsole.sandbox.broker import Status
from tests.support.sandbox import Sandbox

HERE = Path(__file__).parent
QUEUES = ["settlements", "drain", "stream", "large", "schedule", "tls"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node_modules").is_dir()),
    reason="needs node, and `npm install --no-package-lock` in tests/sandbox/javascript",
)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"))
    yield sandbox
    sandbox.stop()


def failures(script, sandbox, namespace):
    """By case: None, or what went wrong."""
    environment = os.environ | {
        "NAMESPACE": json.dumps(sandbox.endpoints["namespaces"][namespace]),
        "NODE_EXTRA_CA_CERTS": sandbox.endpoints["ca_file"],
    }
    return json.loads(subprocess.check_output(["node", HERE / script], env=environment, timeout=60))


@pytest.fixture(scope="module")
def messaging(shared):
    for name in QUEUES:
        shared.queue(f"east/{name}")
    shared.queue("east/sessions", requires_session=True)
    shared.queue("east/disabled", status=Status.DISABLED)
    shared.queue("east/full", max_size_mb=0)
    shared.topic("east/events")
    shared.subscription("east/events/subscriptions/large", "total > 100")
    return failures("messaging.js", shared, "east")


@pytest.fixture(scope="module")
def administration(shared):
    return failures("administration.js", shared, "west")


@pytest.mark.parametrize("case", [*QUEUES, "sessions", "topic", "refusals"])
def test_messaging(messaging, case):
    assert messaging[case] is None


@pytest.mark.parametrize("case", ["queues", "counts", "rules", "paging", "namespace"])
def test_administration(administration, case):
    assert administration[case] is None
