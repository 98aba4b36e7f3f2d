"""A result names all that is still owed, each with the command that settles it."""

from pathlib import Path

import pytest

from sbconsole.amqp.message import SCHEDULED_TIME
from sbconsole.amqp.values import Timestamp
from sbconsole.model.times import parse_moment
from sbconsole.sandbox.resources import ManagementLock
from tests.support.actors import around_send
from tests.support.failovers import SCENARIOS, misroute, paths
from tests.support.sandbox import message

REPROTECT = "reprotect dr --stranded move --delete-entities --yes"
OVER = "failover g --from east --yes"
REGIONS = pytest.mark.parametrize("scenario", [SCENARIOS / "regions.toml"], ids=["regions"])


@pytest.fixture
def away(sandbox, cli):
    sandbox.queue("dr-east/orders")
    sandbox.send("dr-east/orders", "stranded")
    return cli.json("failover dr --yes")


@pytest.fixture
def group(sandbox, cli):
    def configure(pattern):
        sandbox.queue("east/q")
        sandbox.queue("west/q")
        sandbox.send("east/q", 2)
        cli.configure(f'[groups.g]\npattern = "{pattern}"\nmembers = ["east/q", "west/q"]')

    return configure


def commands(result):
    return {each["kind"]: each["command"] for each in result["owed"]}


@REGIONS
@pytest.mark.parametrize(("pattern", "code"), [("sender-active", 0), ("sender-passive", 4)])
def test_a_member_that_is_down_is_owed_its_fence_and_rescue(sandbox, cli, group, pattern, code):
    group(pattern)
    sandbox.fault("east", "outage")
    assert "verified" not in cli(OVER, code).out
    owed = commands(cli.json(OVER, code))
    assert set(owed) == {"fence", "rescue"}
    sandbox.fault("east", "heal")
    assert cli.json(f"{owed['rescue']} --yes")["owed"] == []
    assert sandbox.ids("west/q") == ["m1", "m2"]


@REGIONS
def test_originals_that_were_copied_and_dead_lettered_are_owed_a_purge(sandbox, cli, group):
    group("sender-passive")
    sandbox.update("east/q", max_delivery_count=1, lock_duration=2)
    sandbox.seed_dead("east/q", "dead")
    around_send(sandbox, "west/q", after=lambda: sandbox.advance(61), nth=1)

    result = cli.json(OVER, 4)

    assert (result["moves"][0]["copied_not_removed"], result["stranded"]) == (2, 1)
    [replay] = (each for each in result["owed"] if each["kind"] == "rescue")
    assert replay["first"] == commands(result)["drop"]
    later = cli.json(OVER, 4)
    assert (later["run"] != result["run"], later["stranded"]) == (True, 1)
    assert commands(later) == commands(result)
    cli(f"{replay['first']} --yes", 0)
    assert commands(cli.json(OVER)) == {"rescue": replay["command"]}
    cli(f"{replay['command']} --yes", 0)
    assert sandbox.ids("west/q") == ["m1", "m2", "dead"]


@REGIONS
def test_a_rescue_that_breaks_off_says_what_it_has_moved(sandbox, cli, group):
    group("sender-passive")
    sandbox.seed("east/q", 148)
    around_send(sandbox, "west/q", lambda: sandbox.update("west/q", status="SendDisabled"))

    [move] = cli.json(OVER, 1)["moves"]

    assert (move["moved"], move["left"]) == (100, 50)


@REGIONS
def test_a_fenced_forwarder_of_the_successor_is_owed(sandbox, cli, group):
    group("sender-passive")
    sandbox.queue("west/intake", forward_to="q", status="SendDisabled")

    assert commands(cli.json(OVER)) == {"unfence": "unfence west/intake --sends"}


def test_an_archive_that_has_gone_is_not_named_as_if_it_were_there(cli, away):
    line = "reprotect dr --stranded archive --delete-entities --yes"
    file = cli.json(f"{line} --stop-after delete", 4)["archives"][0]["file"]
    Path(file).unlink()

    result = cli.json(line, 4)

    assert result["missing_files"] == [file]
    assert result["owed"][0]["what"].startswith(f"MISSING: {file}")


def test_a_geo_dr_failover_owes_a_rescue_and_a_pairing(cli, away):
    assert commands(away) == {"rescue": "move dr-east dr-west", "protect": "reprotect dr"}
    paused = cli.json(f"{REPROTECT} --stop-after fence", 4)
    assert commands(paused) == {
        "resume": f"journal resume {paused['run']}",
        "unfence": "unfence dr-east/orders",
    }


def test_what_move_would_not_rescue_is_owed_another_command(sandbox, cli):
    sandbox.queue("dr-east/orders")
    sandbox.seed_dead("dr-east/orders", "dead")
    archiving = commands(cli.json("failover dr --yes"))["rescue"]
    result = cli.json(f"{archiving} --yes")
    cli(f"{commands(result)['send']} --yes", 0)
    assert sandbox.ids("dr-west/orders") == ["dead"]


def test_what_comes_in_while_a_fence_is_open_makes_the_run_partial(sandbox, cli, away):
    cli(f"{REPROTECT} --stop-after rescue", 4)
    namespace = sandbox.namespace("dr-east")
    due = {SCHEDULED_TIME: Timestamp.of(parse_moment("2100-01-01"))}

    def slip_in(path):
        if path == "orders" and sandbox.entity("dr-east/orders").settings.status == "Active":
            namespace.on_change.remove(slip_in)
            sandbox.send("dr-east/orders", message("late", "late").edit(annotations=due))

    namespace.on_change.append(slip_in)
    result = cli.json(REPROTECT, 4)
    assert any("allowed for a moment" in warning for warning in result["warnings"])
    cli(f"{commands(result)['send']} --yes", 0)
    assert sandbox.ids("dr-west/orders") == ["stranded", "late"]


@REGIONS
@pytest.mark.parametrize("is_harsh", [True, False])
def test_a_members_fence_stays_up_if_it_hides_nothing(sandbox, cli, group, is_harsh):
    group("sender-passive")
    sandbox.behave(send_disabled_refuses_peeks=is_harsh, send_disabled_takes_forwards=is_harsh)
    changes = []
    sandbox.namespace("east").on_change.append(changes.append)
    assert cli.json(OVER)["verified"]
    assert (changes.count("q"), sandbox.ids("west/q")) == (1, ["m1", "m2"])


@pytest.mark.parametrize("scenario", ["blank"])
def test_geo_dr_moves_nothing_to_a_third_namespace(sandbox, cli, away):
    sandbox.queue("north/orders")
    misroute(cli, sandbox, {"dr-west": "north"}, keys=["amqp_endpoint"])
    assert "not over AMQP" in cli(REPROTECT, 3).err
    assert sandbox.ids("dr-east/orders") == ["stranded"]


@pytest.mark.parametrize("scenario", ["blank"])
@pytest.mark.parametrize("side", ["east", "west"])
def test_a_group_moves_nothing_to_or_from_a_third_namespace(sandbox, cli, group, side):
    group("sender-passive")
    sandbox.queue("north/q")
    misroute(cli, sandbox, {side: "north"}, keys=["amqp_endpoint"])
    assert "not over AMQP" in cli(OVER, 3).err
    assert sandbox.entity("east/q").settings.status == "Active"


@REGIONS
def test_swapped_hosts_do_not_take_the_wrong_member_out(sandbox, cli, group):
    group("sender-passive")
    misroute(cli, sandbox, {"east": "west", "west": "east"})
    assert "calls itself west" in cli(OVER, 3).err


@pytest.mark.parametrize("obstacle", ["lock", "policy"])
def test_force_is_not_advised_where_it_cannot_help(sandbox, cli, obstacle):
    if obstacle == "lock":
        sandbox.resource("dr-west").locks.append(ManagementLock("ReadOnly"))
    else:
        sandbox.fault("dr-west", "arm-policy")
    said = cli("failover dr --yes", 1).err
    assert "--accept-data-loss" not in said
    assert obstacle in said.partition("would be refused too")[2]


def test_an_idle_forwarder_needs_only_a_narrow_flag(sandbox, cli, away):
    sandbox.queue("dr-east/intake", forward_to="orders")
    sandbox.queue("dr-east/paused", status="ReceiveDisabled")
    assert "--trust-zero-counts" in cli(REPROTECT, 3).err
    cli(f"{REPROTECT} --trust-zero-counts --stop-after rescue", 4)
    sandbox.seed("dr-east/paused", 1)
    assert "It counts 1 message" in cli(f"{REPROTECT} --trust-zero-counts", 3).err
    sandbox.delete("dr-east/paused")
    assert "with counts of zero" in cli(f"{REPROTECT} --trust-zero-counts", 0).out
    assert paths(sandbox, "dr-west") == ["orders"]
