import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from sbconsole.model.times import now
from sbconsole.operations.messages.archives import read_archive
from tests.support.failovers import add_hook
from tests.support.sandbox import message

EAST, WEST = "east/q/subscriptions/main", "west/q/subscriptions/main"
CARRIER = "east/q/subscriptions/replicate-to-west"


def ago(seconds):
    return (now() - timedelta(seconds=seconds)).isoformat()


def copy(name, *ages):
    """With a stamp for each hop."""
    return message(name, name, replication=1, **{"repl-enqueue-time": ";".join(map(ago, ages))})


def archived(cli):
    files = Path(cli.state_dir, "archives").rglob("*.jsonl")
    return [stored.message_id for file in files for stored in read_archive(file)]


@pytest.fixture(autouse=True)
def _topics(sandbox, group):
    sandbox.topic("east/q", "main")
    sandbox.topic("west/q", "main")
    action = "SET replication = 1; SET sys.TimeToLive = '0:2:0'"
    sandbox.subscription(CARRIER, "replication IS NULL", action)
    group("active-passive")


@pytest.fixture
def behind(sandbox):
    """The primary's consumers have taken `done`, and not `waiting`, which is a minute old."""
    sandbox.seed(EAST, "waiting", age=60)
    sandbox.seed(WEST, copy("done", 90), copy("waiting", 60))


@pytest.mark.usefixtures("behind")
def test_the_watermark_is_the_oldest_remaining_message_less_clock_drift(cli, sandbox):
    result = cli.json("failover g --yes")
    oldest = sandbox.messages(EAST)[0].enqueued_at
    assert datetime.fromisoformat(result["watermark"]) == oldest - timedelta(seconds=5)
    assert (result["repeats"], result["cost"]["repeated"]) == (1, 1)
    assert sandbox.ids(WEST) == ["done", "waiting"]


@pytest.mark.usefixtures("behind")
def test_each_switch_names_what_it_may_repeat_once_and_says_what_it_cannot_know(cli, sandbox):
    def repeats(line):
        count = cli.json(f"{line} --yes")["possibly_repeated"]
        lines = Path(count["file"]).read_text().splitlines() if count["file"] else []
        return [json.loads(line)["message_id"] for line in lines], count["unknown"]

    add_hook(cli, "flip", "", names=["g"], at="consumers")
    sandbox.seed(EAST, "never copied", age=30)
    sandbox.seed(WEST, "sent straight")
    assert repeats("failover g") == (["done", "waiting"], None)
    sandbox.run(lambda: sandbox.entity(WEST).active.receive(3, delete=True))
    sandbox.seed(EAST, "new")
    cli.configure('mask = ["sys.MessageId"]', under="namespaces.east")
    assert repeats("failback g") == (["***"], None)

    sandbox.fault("east", "outage")
    assert "consumers may have taken some already" in repeats("failover g")[1]
    sandbox.fault("east", "heal")
    assert "may have had the copies already" in cli("failover g --yes", 0).out
    unknown = repeats("failback g --skip-hook flip")[1]
    assert ("saw no copy" in unknown, "no hook moves" in unknown) == (True, True)


@pytest.mark.usefixtures("behind")
def test_what_consumers_take_as_soon_as_the_fence_moves_is_named_too(cli, sandbox):
    for action, step, side in (("failover", "fence", WEST), ("failback", "unfence", EAST)):
        cli(f"{action} g --stop-after {step} --yes", 4)
        taken = sandbox.run(sandbox.entity(side).active.receive, 9, delete=True)
        count = cli.json(f"{action} g --yes")["possibly_repeated"]
        assert count["named"] == len(taken) - (side == EAST)  # The failover named `waiting`.
        sandbox.seed(EAST, "new")


def test_only_copies_stamped_before_the_watermark_are_archived_and_dropped(cli, sandbox):
    sandbox.seed(EAST, "waiting", age=60)
    sandbox.seed(WEST, "unstamped", message("marked", "marked", replication=1), age=100)
    junk = message("junk", "junk", **{"repl-enqueue-time": "0001-01-01 00:00:00Z"})
    sandbox.seed(WEST, copy("done", 90), copy("drift", 63), copy("two hops", 500, 30), junk)
    assert cli.json("failover g --drop-repeats --yes")["dropped"] == 1
    assert sandbox.ids(WEST) == ["unstamped", "marked", "drift", "two hops", "junk"]
    assert archived(cli) == ["done"]


def test_each_subscription_has_its_own_watermark(cli, sandbox):
    for side in ("east", "west"):
        sandbox.subscription(f"{side}/q/subscriptions/slow")
    sandbox.subscription("west/q/subscriptions/only-here")
    sandbox.seed("east/q/subscriptions/slow", "a", age=90)
    for name in ("main", "slow", "only-here"):
        sandbox.seed(f"west/q/subscriptions/{name}", copy("a", 90))
    cli("failover g --drop-repeats --yes", 4)
    held = [sandbox.ids(f"west/q/subscriptions/{name}") for name in ("main", "slow", "only-here")]
    assert held == [[], ["a"], ["a"]]


def test_a_backlog_with_no_copy_is_counted_and_its_command_rescues_it(cli, sandbox):
    sandbox.seed(EAST, "old", age=600)
    sandbox.seed(EAST, "copied", "uncopied", age=30)
    sandbox.seed(WEST, message("old", "old", ttl=120), age=600)  # expired, but not swept away
    sandbox.seed(WEST, copy("copied", 30))
    result = cli.json("failover g --yes")
    assert result["cost"]["stranded"] == result["without_copy"] == 2
    assert result["past_time_to_live"] == 1
    (move,) = (said.partition("or: ")[2] for said in result["remarks"] if "No copy" in said)
    cli(f"{move} --yes", 0)
    assert sandbox.ids(WEST) == ["old", "copied", "old", "uncopied"]


@pytest.mark.usefixtures("behind")
def test_with_the_primary_down_dropping_needs_a_watermark(cli, sandbox):
    sandbox.fault("east", "outage")
    assert cli.json("failover g --drop-repeats --yes", 3)["refusals"][0]["flag"] == "--watermark"
    result = cli.json(f"failover g --drop-repeats --watermark {ago(70)} --yes")
    assert (result["fenced"], result["cost"]["stranded"]) == (False, None)
    assert sandbox.ids(WEST) == ["waiting"]


@pytest.mark.usefixtures("behind")
def test_with_the_primary_down_the_plan_uses_its_stored_reading(cli, sandbox):
    cli("status", 0)
    sandbox.fault("east", "outage")
    result = cli.json("failover g --yes")
    assert (result["cost"]["stranded"], result["watermark"], result["repeats"]) == (1, None, None)
    sandbox.fault("east", "heal")
    assert cli.json("failback g --expect-primary west --yes")["outcome"] == "done"


@pytest.mark.usefixtures("behind")
def test_a_watermark_that_would_drop_an_unprocessed_message_is_refused(cli, status):
    refusal = cli.json("failover g --drop-repeats --watermark 10s --yes", 3)["refusals"][0]
    assert refusal["flag"] == "--accept-data-loss"
    assert status("east/q") == "Active"


def test_consumers_return_only_once_the_secondarys_own_messages_have_drained(
    cli, sandbox, status, impatient
):
    flag = cli.config.with_name("returned")
    hook = f'names = ["g"]\nat = "consumers"\non = ["failback"]\ncommand = ["touch", "{flag}"]'
    cli.configure(f"[hooks.back]\n{hook}")
    sandbox.update("east/q", status="SendDisabled")
    sandbox.seed(WEST, "own", copy("copy", 1))
    with impatient():
        assert "1 message left on" in cli("failback g --yes", 1).err
    assert (status("east/q"), flag.exists()) == ("Active", False)
    sandbox.run(lambda: sandbox.entity(WEST).active.receive(1, delete=True))
    cli("failback g --yes", 0)
    assert flag.exists()


def test_a_secondary_that_does_not_drain_has_its_own_messages_moved_home(
    cli, sandbox, impatient, monkeypatch
):
    monkeypatch.setattr(
        "sbconsole.operations.failover.groups.active_passive_failback._STANDSTILL", 0
    )
    sandbox.seed(WEST, "own", copy("copy", 1), "own too")
    assert "takes only move" in cli("failback g --stranded archive --yes", 2).err
    with impatient():
        assert "home: failback g --stranded move" in cli("failback g --yes", 1).err
    result = cli.json("failback g --stranded move --yes")
    assert (result["moved"], result["stranded"], result["owed"]) == (2, 0, [])
    assert (sandbox.ids(EAST), sandbox.ids(WEST)) == (["own", "own too"], ["copy"])
    assert archived(cli) == ["own", "own too"]

    other = "east/q/subscriptions/other"
    sandbox.subscription(other)
    sandbox.seed(WEST, "for main alone")
    result = cli.json("failback g --stranded move --yes", 4)
    assert ([owed["first"] for owed in result["owed"]], sandbox.ids(other)) == (
        ["isolate east/q"],
        [],
    )
    cli("isolate east/q --yes", 0)
    cli("failback g --stranded move --yes", 0)
    assert (sandbox.ids(EAST)[2:], sandbox.ids(other)) == (["for main alone"], [])


def test_what_reaches_the_secondary_after_the_drain_is_named_with_its_rescue(cli, sandbox):
    cli("failback g --stop-after drain --yes", 4)
    sandbox.seed(WEST, copy("copy", 1), "late")
    result = cli.json("failback g --yes", 4)
    cli(f"{result['remarks'][0].partition('To rescue: ')[2]} --yes", 0)
    assert (sandbox.ids(EAST), sandbox.ids(WEST)) == (["late"], ["copy"])


def test_a_rescue_into_a_topic_with_other_consumers_isolates_it_first(cli, sandbox):
    sandbox.subscription("east/q/subscriptions/other")
    cli("failback g --stop-after drain --yes", 4)
    sandbox.seed(WEST, "late")
    remark = cli.json("failback g --yes", 4)["remarks"][0]
    for line in remark.partition("To rescue: ")[2].split(", then "):
        cli(f"{line} --yes", 0)
    assert (sandbox.ids(EAST), sandbox.ids("east/q/subscriptions/other")) == (["late"], [])


def test_failing_back_from_a_secondary_that_is_down_needs_consent(cli, sandbox, status):
    sandbox.update("east/q", status="SendDisabled")
    sandbox.fault("west", "outage")
    assert cli.json("failback g --yes", 3)["refusals"][0]["flag"] == "--accept-data-loss"
    assert cli.json("failback g --accept-data-loss --yes", 4)["stranded"] is None
    assert status("east/q") == "Active"


def test_copies_that_no_task_delivered_are_owed(cli, sandbox, monkeypatch):
    monkeypatch.setattr("sbconsole.operations.failover.groups.steps._STANDSTILL", 0)
    sandbox.seed(CARRIER, "uncopied")
    [owed] = cli.json("failover g --yes")["owed"]
    cli(f"{owed['command']} --yes", 0)
    assert sandbox.ids(WEST) == ["uncopied"]


def test_a_stale_belief_about_the_primary_is_refused(cli):
    cli("failback g --expect-primary west --yes", 3)
    cli("failover g --expect-primary east --yes", 0)
    cli("failover g --expect-primary east --yes", 3)


def test_a_primary_that_was_down_is_fenced_by_the_same_command_later(cli, sandbox, status):
    sandbox.fault("east", "outage")
    cli("failover g --expect-primary east --yes", 0)
    sandbox.fault("east", "heal")
    cli("failover g --expect-primary east --yes", 0)
    assert status("east/q") == "SendDisabled"


def test_the_secondary_is_never_the_one_that_leaves(cli):
    assert "only the primary" in cli("failover g --from west --yes", 2).err


@pytest.mark.parametrize("scenario", ["incident"])
def test_the_demos_standby_consumer_lets_a_failback_drain(sandbox, cli):
    cli("failover orders --yes", 0)
    sandbox.send("west/orders", "sent to the standby")
    sandbox.advance(1)
    assert cli.json("failback orders --yes")["stranded"] == 0
