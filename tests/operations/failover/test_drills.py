"""Geo-DR and Geo-Replication fail over and back under numbered traffic, and lose nothing."""

from collections import Counter
from typing import NamedTuple

import pytest

from sbconsole.azure.geo import Geo
from tests.operations.failover.processes import killed_at_every_step
from tests.support.failovers import SCENARIOS, Traffic, roles, runbook, watch_arm
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)  # dozens of processes, on a machine that may be busy


class Scheme(NamedTuple):
    runbook: str
    scenario: str
    name: str
    failback: str
    home: tuple
    away: tuple
    calls: list
    """All that ARM may be asked to change."""


SCHEMES = [
    Scheme(
        "geo-dr",
        "alias.toml",
        "dr",
        "failback dr --stranded move --delete-entities",
        ("dr-east", "dr-west"),
        ("dr-west", None),
        [
            ("dr-west", "failover"),
            ("dr-west", "write"),
            ("dr-east", "failover"),
            ("dr-east", "write"),
        ],
    ),
    Scheme(
        "geo-replication",
        "replicas.toml",
        "geo",
        "failback geo",
        ("eastus", "westus"),
        ("westus", "eastus"),
        [("geo", "failover"), ("geo", "failover")],
    ),
]

# What ARM does to each try of each change. A try after the last is answered as usual.
ARM_TROUBLE = [
    ["arm-429", "arm-500", "arm-applied-silent"],
    ["arm-silent", "arm-applied-500"],
    ["arm-applied-500"],
    ["arm-429"],
]


@pytest.fixture(params=SCHEMES, ids=lambda scheme: scheme.runbook)
def scheme(request):
    return request.param


@pytest.fixture
def scenario(scheme):
    return SCENARIOS / scheme.scenario


@pytest.fixture
def drill(sandbox, scheme):
    """Calls `over` and `back` under traffic, and accounts for every message by `back`'s result."""
    address, asked = f"{scheme.name}/orders", watch_arm(sandbox)
    sandbox.queue(address, lock_duration=2)  # a rerun waits out the locks of a killed process

    def run(over, back):
        with Traffic(sandbox, address) as traffic:
            for move, standing in ((over, scheme.away), (back, scheme.home)):
                result = move()
                assert roles(sandbox, scheme.name) == standing
                count = len(traffic.sent)
                wait_until(lambda: len(traffic.sent) > count + 5)  # noqa: B023
        found = Counter(traffic.consumed + sandbox.ids(address))
        assert sorted(found) == sorted(traffic.sent)
        announced = sum(len(move["possible_duplicates"]) for move in result.get("moves", []))
        assert found.total() - len(found) <= announced
        assert (result["protected"], result["fences"]) == (True, [])
        assert asked == scheme.calls

    return run


def test_the_runbook_accounts_for_every_message(cli, scheme, drill):
    def follow(heading):
        for line in runbook(scheme.runbook)[heading]:
            if line.startswith("fail"):
                result = cli.json(f"{line} --yes")
            else:
                assert cli(line).code in (0, 5), line
        return result

    drill(lambda: follow("Fail over"), lambda: follow("Fail back"))
    assert "is at home" in cli(f"{scheme.failback} --yes", 3).err


def test_a_kill_at_every_step_loses_nothing_and_repeats_no_call(cli, scheme, drill):
    def survive(line, *points):
        result = killed_at_every_step(cli, line)
        assert {*points} <= {*result["deaths"]}
        return result

    switch = "failover: asked" if scheme.name == "dr" else "promote: asked"
    emptying = ["rescue: sent", "rescue: removed", "delete: deleted", "pair: asked"]
    drill(
        lambda: survive(f"failover {scheme.name}", switch),
        lambda: survive(scheme.failback, switch, *emptying * (scheme.name == "dr")),
    )


def test_arm_answering_429_500_and_nothing_loses_nothing(sandbox, cli, scheme, drill, monkeypatch):
    asked, codes = watch_arm(sandbox), []
    trouble = [list(faults) for faults in ARM_TROUBLE[: len(scheme.calls)]]

    def meeting_trouble(call):
        async def troubled(*arguments, **options):
            (side, _), faults = scheme.calls[len(asked)], trouble[len(asked)]
            if faults:
                sandbox.fault(side, faults.pop(0))
            try:
                await call(*arguments, **options)
            finally:
                sandbox.fault(side, "heal")

        return troubled

    for name in ("fail_over", "pair", "promote"):
        monkeypatch.setattr(Geo, name, meeting_trouble(getattr(Geo, name)))

    def persevere(line):
        while (ran := cli(f"{line} --yes --timeout 2s -o json")).code:
            codes.append(ran.code)
            assert len(codes) < 20, ran.err
        return ran.json

    drill(lambda: persevere(f"failover {scheme.name}"), lambda: persevere(scheme.failback))
    assert not any(trouble)
    assert codes.count(6) >= 2  # the 500 and the silence: neither is sent again unasked
