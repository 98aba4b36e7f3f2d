"""Promoting a geo-replicated namespace's other region, and coming back."""

import pytest

from tests.support.failovers import Traffic, kill_during, roles, runbook, watch_arm

HOME, AWAY = ("eastus", "westus"), ("westus", "eastus")
FORCED = "failover geo --force --accept-data-loss"


@pytest.fixture(autouse=True)
def _orders(sandbox):
    sandbox.queue("geo/orders")


def test_the_runbook_under_traffic_and_arm_faults_accounts_for_every_message(sandbox, cli):
    sections, asked = runbook("geo-replication"), watch_arm(sandbox)
    with Traffic(sandbox, "geo/orders") as traffic:
        for heading, after in (("Fail over", AWAY), ("Fail back", HOME)):
            sandbox.fault("geo", "arm-applied-500")
            for line in sections[heading]:
                ran = cli(line + " --yes" * line.startswith("fail"))
                assert ran.code in (0, 5), ran.err
            assert roles(sandbox, "geo") == after
    assert traffic.consumed + sandbox.ids("geo/orders") == traffic.sent
    assert len(asked) == 2


def test_neither_a_kill_nor_a_command_too_many_flips_it_back(sandbox, cli):
    with Traffic(sandbox, "geo/orders") as traffic:
        kill_during(cli, "failover geo", "ready")
        kill_during(cli, "failover geo", "promote", "Asking ARM")
        cli("failover geo --yes", 0)
        assert "To promote eastus: failback geo" in cli("failover geo --yes", 3).err
    assert roles(sandbox, "geo") == AWAY
    assert traffic.consumed + sandbox.ids("geo/orders") == traffic.sent


def test_a_forced_promotion_shows_the_lag_as_the_loss(sandbox, cli):
    sandbox.send("geo/orders", "copied")
    sandbox.advance(60)
    sandbox.fault("geo", "stuck-replication")
    sandbox.send("geo/orders", "behind")
    sandbox.advance(20)
    sandbox.fault("geo", "outage")
    assert f"To force it: {FORCED}" in cli("failover geo --yes", 3).err
    [line] = runbook("geo-replication")["If the primary region is down"]
    assert "sent within the lag of 2" in cli(f"{line} --yes", 0).err
    assert sandbox.ids("geo/orders") == ["copied"]


def test_a_failback_waits_until_the_old_region_is_ready(sandbox, cli):
    sandbox.fault("geo", "outage")
    cli(f"{FORCED} --yes", 0)
    assert "eastus is InBuild" in cli("failback geo --yes --timeout 1s", 1).err
    assert roles(sandbox, "geo") == AWAY
    sandbox.fault("geo", "heal")
    cli("failback geo --yes", 0)
    assert roles(sandbox, "geo") == HOME


def test_a_planned_promotion_that_never_ends_is_unknown_and_can_be_forced(sandbox, cli):
    sandbox.fault("geo", "stuck-replication")
    assert f"If it cannot wait: {FORCED}" in cli("failover geo --yes --timeout 1s", 6).err
    cli(f"{FORCED} --yes", 0)
    assert roles(sandbox, "geo") == AWAY
