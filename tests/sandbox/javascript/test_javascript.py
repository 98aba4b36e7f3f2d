"""The unmodified JavaScript SDK, whose AMQP library shares no code with Python's."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from sbconsole.model.sql import Rule, SqlFilter
from sbconsole.sandbox.broker import Namespace, Status
from tests.sandbox.wire.support import Bus

HERE = Path(__file__).parent
QUEUES = ["settlements", "drain", "stream", "large", "schedule"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node_modules").is_dir()),
    reason="needs node, and `npm install --no-package-lock` in tests/sandbox/javascript",
)


async def run_script(name, **environment):
    node = await asyncio.create_subprocess_exec(
        "node", HERE / name, env=os.environ | environment, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await asyncio.wait_for(node.communicate(), 60)
    except TimeoutError:
        node.kill()
        raise
    return json.loads(output)


@pytest.fixture(scope="module")
def messaging():
    bus = Bus()
    namespace = bus.namespace = Namespace("east")
    for name in QUEUES:
        namespace.create_queue(name)
    namespace.create_queue("sessions", requires_session=True)
    namespace.create_queue("disabled", status=Status.DISABLED)
    namespace.create_queue("full", max_size_mb=0)
    large = Rule("large", SqlFilter("total > 100"))
    namespace.create_topic("events").create_subscription("large", rules=[large])

    async def run():
        async with bus.serving():
            return await run_script("messaging.js", CONNECTION_STRING=bus.connection_string())

    return asyncio.run(run())


@pytest.mark.parametrize("case", [*QUEUES, "sessions", "topic", "refusals"])
def test_messaging(messaging, case):
    assert messaging[case] is None
