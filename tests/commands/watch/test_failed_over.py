"""From a failover until its failback, every view says who serves and what is still owed."""

import shlex
from pathlib import Path

import pytest

from tests.support.failovers import SCENARIOS

REGIONS = pytest.mark.parametrize("scenario", [SCENARIOS / "regions.toml"], ids=["regions"])


@pytest.fixture
def scenario():
    return SCENARIOS / "alias.toml"


@pytest.fixture
def sandbox(start_sandbox, scenario):
    return start_sandbox(scenario)


def findings(cli, rule):
    return [each for each in cli("overview -o json").json["attention"] if each["rule"] == rule]


def owed(cli):
    schemes = cli("status -o json").json["failed_over"]
    return {each["kind"]: each for scheme in schemes for each in scheme["owed"]}


def group(cli, pattern, path):
    cli.configure(f'[groups.g]\npattern = "{pattern}"\nmembers = ["east/{path}", "west/{path}"]')


@pytest.fixture
def queues(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.queue("west/q")
    group(cli, "sender-passive", "q")


@pytest.fixture
def topics(sandbox, cli):
    group(cli, "active-passive", "t")
    cli("replicate apply g --yes", 0)


@REGIONS
def test_a_member_that_returns_unfenced_is_shown_in_every_view(sandbox, cli, queues):
    sandbox.send("east/q", 2)
    sandbox.fault("east", "outage")
    cli("failover g --from east --yes", 4)
    [finding] = findings(cli, "failed-over")
    assert (finding["address"], finding["severity"]) == ("g", "warning")
    assert "west serves, east is not fenced" in finding["message"]

    sandbox.fault("east", "heal")
    for view in ("overview", "status", "status west/q", "topology", "lag", "pairs", "show east/q"):
        said = " ".join(cli(view, 0).out.split())
        assert "west serves, east" in said, view
        assert "failover g --from east" in said, view
    assert cli.json("topology")["groups"][0]["serves"] == ["west/q"]
    assert "STILL TAKES SENDS" in cli("show east", 0).out
    [finding] = findings(cli, "failed-over")
    assert finding["severity"] == "critical"
    assert finding["message"].endswith("owed: fence east/q, rescue up to 2 messages from east/q")

    cli(f"{finding['fix']} --yes", 0)
    [settled] = cli.json("overview")["attention"]
    assert settled["message"].endswith("east is fenced; only the failback is owed")
    assert settled["since"] == finding["since"]
    cli(f"{settled['fix']} --yes", 0)
    assert cli.json("overview --fail-on info")["failed_over"] == []


@REGIONS
def test_a_fence_that_is_lifted_by_hand_is_owed_again(sandbox, cli, cli_for, queues):
    sandbox.seed_dead("east/q", "dead")
    cli("failover g --from east --yes", 0)
    cli(f"{owed(cli)['rescue']['command']} --yes", 0)
    assert owed(cli) == {}
    assert findings(cli, "failed-over")  # The overview remembers what it has seen settled.
    sandbox.seed_dead("east/q", "later")
    cli("unfence east/q --yes", 0)
    assert set(owed(cli)) == {"fence"}

    cli(f"{owed(cli)['fence']['command']} --yes", 0)
    group(elsewhere := cli_for(sandbox), "sender-passive", "q")
    [seen] = elsewhere.json("overview")["failed_over"]
    assert (seen["serves"], seen["run"]) == (["west/q"], None)
    assert not findings(elsewhere, "entity-disabled")
    [failback] = elsewhere("report -o json").json["owed"]
    assert "does not know why" in failback["what"]
    assert failback["command"] in elsewhere.json("unfence east/q --dry-run")["warnings"][-2]
    elsewhere(f"{failback['command']} --yes", 0)
    assert cli.json("status")["failed_over"] == []


@REGIONS
def test_a_rescue_of_some_messages_is_settled_by_its_command(sandbox, cli, topics):
    for side in ("east", "west"):
        sandbox.subscription(f"{side}/t/subscriptions/audit")
    sandbox.send("east/t", 2)
    cli("failover g --yes")
    assert "isolate west/t, then move" in cli("status east", 0).out
    cli("isolate west/t --yes", 0)
    assert "isolate west/t, then" not in cli("status east", 0).out
    sandbox.seed("east/t/subscriptions/main", "other")
    rescues = {each["address"]: each for each in cli.json("lag g")["failed_over"][0]["owed"]}
    uncopied = rescues["east/t/subscriptions/main"]
    assert uncopied["messages"] == 2
    cli(f"{uncopied['command']} --limit 1 --yes", 0)
    assert uncopied["address"] in cli("status east", 0).out.partition("WHICH SIDE")[2]
    cli(f"{uncopied['command']} --yes")
    assert uncopied["address"] not in cli("status east", 0).out.partition("WHICH SIDE")[2]


def test_a_move_the_other_way_does_not_settle_a_rescue(sandbox, cli):
    sandbox.queue("dr-east/orders")
    sandbox.send("dr-east/orders", 3)
    cli("failover dr --yes", 0)
    cli("move dr-west dr-east --yes", 0)
    assert owed(cli)["rescue"]["command"] == "move dr-east dr-west"


def test_an_alias_owes_its_rescue_pairing_and_archives_in_turn(sandbox, cli):
    sandbox.queue("dr-east/orders")
    sandbox.send("dr-east/orders", 3)
    sandbox.seed_dead("dr-east/orders", "dead", "another")
    cli("failover dr --yes", 0)
    assert "unpaired, failed over" in cli("pairs", 0).out.lower()
    [finding] = findings(cli, "failed-over")
    assert "dr-west serves, not dr-east; owed: rescue 3 messages from dr-east" in finding["message"]
    assert "rescue 2 dead letters from dr-east" in finding["message"]
    cli(f"{finding['fix']} --yes")
    rest = owed(cli)["rescue"]
    assert rest["messages"] == 2
    cli(f"{rest['command']} --yes", 0)

    [sending] = owed(cli).values()
    archive = Path(shlex.split(sending["command"])[-1])
    aside = archive.rename(archive.with_name("aside"))
    assert owed(cli) == {}
    aside.rename(archive)
    cli(f"{sending['command']} --yes", 0)
    [finding] = findings(cli, "failed-over")
    assert (finding["severity"], finding["fix"]) == ("info", "failback dr")
    cli("failback dr --stranded move --delete-entities --yes", 0)
    assert cli.json("pairs")["failed_over"] == []


@REGIONS
def test_a_fence_and_an_isolation_are_findings_until_they_are_undone(sandbox, cli, cli_for):
    sandbox.topic("east/t")
    sandbox.subscription("east/t/subscriptions/a")
    run = cli.json("fence east/t --yes")["run"]
    cli("isolate east/t --yes", 0)
    fence, isolation = cli.json("overview")["attention"]
    assert fence["message"].endswith(f"since run {run}")
    assert (isolation["rule"], isolation["fix"]) == ("topic-isolated", "isolate east/t --undo")
    cli(f"{fence['fix']} --yes", 0)
    assert "isolated" in cli("status east", 0).out
    cli_for(sandbox)(f"{isolation['fix']} --yes", 0)
    assert cli.json("overview")["attention"] == []


@REGIONS
def test_a_journal_that_cannot_be_read_is_not_taken_for_an_empty_one(cli):
    cli.state_dir.mkdir()
    (cli.state_dir / "journal.db").write_text("not a database" * 100)
    assert "A failover may not be shown" in cli("topology", 0).err
