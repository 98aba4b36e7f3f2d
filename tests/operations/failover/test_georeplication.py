"""Promoting a geo-replicated namespace's other region, and coming back."""

import re

import pytest

from tests.support.failovers import SCENARIOS, roles, runbook

HOME, AWAY = ("eastus", "westus"), ("westus", "eastus")
FORCED = "failover geo --force --accept-data-loss"


@pytest.fixture
def scenario():
    return SCENARIOS / "replicas.toml"


@pytest.fixture(autouse=True)
def _orders(sandbox):
    sandbox.queue("geo/orders")


def test_a_command_too_many_does_not_flip_it_back(sandbox, cli):
    cli("failover geo --yes", 0)
    assert "To promote eastus: failback geo" in cli("failover geo --yes", 3).err
    assert roles(sandbox, "geo") == AWAY


def test_a_forced_promotion_shows_the_lag_as_the_loss(sandbox, cli):
    sandbox.send("geo/orders", "copied", age=120)
    sandbox.fault("geo", "stuck-replication")
    sandbox.send("geo/orders", "behind", age=20)
    sandbox.fault("geo", "outage")
    assert f"To force it: {FORCED}" in cli("failover geo --yes", 3).err
    [line] = runbook("geo-replication")["If the primary region is down"]
    ran = cli(f"{line} --yes -o json", 0)
    assert ran.json["lag_seconds"] >= 20
    assert re.search(r"Lost .* sent within the lag of .*\(1 operation\)", ran.err)
    assert sandbox.ids("geo/orders") == ["copied"]


def test_a_failback_waits_until_the_old_region_is_ready(sandbox, cli, impatient):
    sandbox.fault("geo", "outage")
    cli(f"{FORCED} --yes", 0)
    with impatient():
        assert "eastus is InBuild" in cli("failback geo --yes", 1).err
    assert roles(sandbox, "geo") == AWAY
    sandbox.fault("geo", "heal")
    cli("failback geo --yes", 0)
    assert roles(sandbox, "geo") == HOME


def test_a_planned_promotion_that_never_ends_is_unknown_and_can_be_forced(sandbox, cli, impatient):
    sandbox.fault("geo", "stuck-replication")
    with impatient():
        assert f"If it cannot wait: {FORCED}" in cli("failover geo --yes", 6).err
    sandbox.fault("geo", "outage")
    assert FORCED in cli.json("failover geo --dry-run")["warnings"][1]
    cli(f"{FORCED} --yes", 0)
    assert roles(sandbox, "geo") == AWAY
