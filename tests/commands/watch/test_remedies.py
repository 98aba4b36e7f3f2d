import pytest

from sbconsole.cli.shell import ShellOperator
from sbconsole.commands.watch.overview import overview
from sbconsole.commands.watch.remedies import remedy_for
from sbconsole.config.loading import load
from sbconsole.model.fleet.findings import Finding, Severity
from sbconsole.operations.context import open_context
from sbconsole.operations.monitor.snapshot import EVERYTHING, FleetSnapshot
from sbconsole.sandbox.broker import Status
from tests.support.sandbox import message

CARRIER = "east/orders/subscriptions/replicate-to-west"


@pytest.fixture(autouse=True)
def _orders(sandbox, cli):
    cli.configure('[groups.orders]\npattern = "active-passive"')
    cli.configure('members = ["east/orders", "west/orders"]')
    for side in ("east", "west"):
        sandbox.topic(f"{side}/orders", "app")
    sandbox.subscription(CARRIER, "replication IS NULL", "SET replication = 1")


@pytest.fixture
def opened_by_enter(cli):
    async def read(address):
        async with open_context(load(cli.config), cli.state_dir, ShellOperator()) as context:
            table = overview(await context.monitor.read(EVERYTHING)).findings
        return [table.actions(f)["open"] for f in table.rows if f.address == address]

    return read


async def test_a_late_link_is_taken_over_once_its_target_accepts_sends(sandbox, opened_by_enter):
    sandbox.send("east/orders", 3, age=600)
    assert await opened_by_enter(CARRIER) == ["replicate run orders"]
    sandbox.update("west/orders", status=Status.SEND_DISABLED)
    assert await opened_by_enter(CARRIER) == ["unfence west/orders --sends"]


@pytest.mark.parametrize(
    ("name", "line"), [("east", "failover orders --from east"), ("west", "doctor west")]
)
async def test_only_a_side_that_serves_is_failed_over(sandbox, opened_by_enter, name, line):
    sandbox.fault(name, "outage")
    assert await opened_by_enter(name) == [line]


async def test_a_full_queue_is_enlarged_if_its_tier_allows_that(sandbox, opened_by_enter):
    sandbox.queue("east/full", max_size_mb=1)
    sandbox.seed("east/full", [message(bytes(950)) for _ in range(1_000)])
    assert "entity set east/full max-size=1GB" in await opened_by_enter("east/full")
    for name, megabytes, partitioned in (("largest", 5120, False), ("spread", 2048, True)):
        queue = sandbox.queue(f"shared/{name}", max_size_mb=megabytes, partitioned=partitioned)
        sandbox.run(queue.grow, int(queue.max_bytes * 0.95))
    assert await opened_by_enter("shared/largest") == ["peek shared/largest"]
    assert await opened_by_enter("shared/spread") == ["entity set shared/spread max-size=4GB"]


@pytest.mark.parametrize(
    ("rule", "fix", "label"),
    [
        ("failed-over", "failover orders --from east/orders", "finish"),
        ("failed-over", "journal show 1", "open"),
        ("unfinished-run", "journal resume 1", "resume"),
        ("dead-letters", "triage east/orders", "triage"),
        ("failed-over", "of-another-version", "run"),
    ],
)
def test_a_remedy_is_named_after_its_command(cli, rule, fix, label):
    finding = Finding(rule, Severity.WARNING, "orders", "", fix)
    assert remedy_for(FleetSnapshot(load(cli.config), {}), finding, []) == (label, fix)
