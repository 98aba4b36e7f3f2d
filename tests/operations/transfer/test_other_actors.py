"""A run accounts for every message while deployments, consumers and people change its world."""

import itertools
import json
import time
from functools import partial

import pytest

from sbconsole.model.sql import Rule, SqlFilter
from sbconsole.operations.messages.archives import read_archive
from tests.support.actors import around_send
from tests.support.sandbox import message
from tests.support.waiting import wait_until

IDS = [f"m{n}" for n in range(1, 401)]
BILLING = "west/t/subscriptions/billing"


def delivery_counts(sandbox, address):
    return {stored.header.delivery_count or 0 for stored in sandbox.messages(address)}


def left_numbers(result, words=""):
    return {item["sequence_number"] for item in result["left"] if words in item["reason"]}


@pytest.fixture
def queues(sandbox):
    sandbox.queue("east/q", max_delivery_count=1)
    sandbox.queue("west/q")
    sandbox.seed("east/q", len(IDS))


def test_a_move_that_must_stop_counts_no_delivery(sandbox, cli, queues):
    around_send(sandbox, "west/q", lambda: sandbox.update("west/q", status="SendDisabled"))

    cli("move east/q west/q --yes", expect=4)

    assert (sandbox.ids("east/q"), delivery_counts(sandbox, "east/q")) == (IDS[100:], {0})
    sandbox.update("west/q", status="Active")
    cli("journal resume --last --yes", expect=0)
    assert sandbox.ids("west/q") == IDS


def test_a_replay_that_must_stop_gives_back_what_it_asked_for_ahead(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.queue("west/q")
    sandbox.seed_dead("east/q", len(IDS))
    around_send(sandbox, "west/q", lambda: sandbox.update("west/q", status="SendDisabled"))

    cli("replay east/q --to west/q --yes", expect=4)

    wait_until(lambda: not sandbox.entity("east/q").dead_letters.locked_count)
    assert sandbox.ids("east/q", dlq=True) == IDS[100:]
    sandbox.update("west/q", status="Active")
    assert cli.json("journal resume --last --yes")["possible_duplicates"] == []
    assert sandbox.ids("west/q") == IDS


def test_what_lost_locks_dead_letter_is_not_called_consumed(sandbox, cli, queues):
    def let_every_lock_expire():
        sandbox.entity("east/q").active.receive(len(IDS))
        sandbox.advance(61)

    around_send(sandbox, "west/q", let_every_lock_expire, nth=1)

    result = cli.json("move east/q west/q --yes", expect=4)

    dead = {stored.sequence_number for stored in sandbox.messages("east/q", dlq=True)}
    assert len(dead) == len(IDS)
    assert left_numbers(result, "was dead-lettered") == left_numbers(result) == dead


def test_a_replay_names_the_dead_letters_that_an_earlier_run_copied(sandbox, cli):
    sandbox.queue("east/q", max_delivery_count=1, lock_duration=1)
    sandbox.queue("west/q")
    sandbox.seed_dead("east/q", "dead")
    sandbox.seed("east/q", 2)
    around_send(sandbox, "west/q", after=lambda: sandbox.advance(61), nth=1)
    run = cli.json("move east/q west/q --yes", expect=4)["run"]

    result = cli.json("replay east/q --to west/q --yes")

    [warning] = result["warnings"]
    assert (run in warning, warning.endswith("purge east/q --dlq --seq 2-3")) == (True, True)
    assert result["possible_duplicates"] == [2, 3]
    sandbox.delete("east/q")  # A new queue gives the same numbers to other messages.
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 3)
    assert cli.json("replay east/q --dry-run")["warnings"] == []


@pytest.mark.parametrize("sessions", [False, True])
def test_originals_that_a_consumer_may_have_taken_are_named(sandbox, cli, sessions):
    sandbox.queue("east/q", requires_session=sessions, lock_duration=2)
    sandbox.queue("west/q")
    sandbox.seed("east/q", [message(id=name, session="s") for name in IDS[:5]])
    around_send(sandbox, "west/q", lambda: sandbox.fault("east", "outage"), nth=1)
    cli("move east/q west/q --timeout 0.2 --yes")
    sandbox.fault("east", "heal")
    sandbox.advance(61)

    def consume():
        queue = sandbox.entity("east/q").active
        return queue.receive(5, *([queue.accept("s")] if sessions else []), delete=True)

    assert len(sandbox.run(consume)) == 5
    result = cli.json("journal resume --last --yes")

    assert (result["moved"], result["possible_duplicates"]) == (5, [1, 2, 3, 4, 5])


def test_a_message_that_stays_behind_a_gap_is_named_if_its_copy_may_be_stored(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.queue("west/q")
    sandbox.seed_dead("east/q", [message(id=name, session="s") for name in IDS[:2]])
    around_send(sandbox, "west/q", after=lambda: sandbox.fault("west", "outage"), nth=1)
    sandbox.fault("west", "lose-ack")
    cli("replay east/q --to west/q --timeout 0.5 --yes", expect=6)
    sandbox.fault("west", "heal")
    sandbox.run(sandbox.entity("east/q").dead_letters.receive, 1, delete=True)

    result = cli.json("journal resume --last --yes", expect=4)

    assert (left_numbers(result, "earlier in its session"), sandbox.ids("west/q")) == ({2}, IDS[:2])
    assert result["possible_duplicates"] == [1, 2]
    assert "may already" in cli.json("replay east/q --dry-run")["warnings"][0]


def test_a_purge_does_not_claim_what_a_consumer_took(sandbox, cli):
    sandbox.queue("east/q", lock_duration=1)
    sandbox.seed("east/q", 5)
    queue = sandbox.entity("east/q").active
    complete = queue.complete

    def consume_first(token):
        complete(token)  # The consumer's, after which the purge is told that its lock is lost.
        complete(token)

    queue.complete = consume_first

    result = cli.json("purge east/q --yes", expect=4)

    assert (result["moved"], left_numbers(result, "a consumer may")) == (0, {1, 2, 3, 4, 5})


def test_originals_that_went_while_the_run_held_their_locks_are_not_named(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 1)  # Any others would stay locked for a minute after the drop.
    faults = sandbox.namespace("east").faults
    faults.lost_settlement_acks, faults.drop_on_lost_ack = 1, True

    result = cli.json("replay east/q --yes")

    assert faults.lost_settlement_acks == 0
    assert (result["moved"], result["possible_duplicates"]) == (1, [])


def deployment(sandbox, what):
    """How it takes the subscription away, and how it brings it back just as it was."""
    if what == "rule":
        return (
            lambda: sandbox.entity(BILLING).delete_rule("rule"),
            lambda: sandbox.rule(BILLING, "rule", "1=1"),
        )
    if what == "subscription":
        return lambda: sandbox.delete(BILLING), lambda: sandbox.subscription(BILLING, "1=1")
    return (
        lambda: sandbox.update(BILLING, status="Disabled"),
        lambda: sandbox.update(BILLING, status="Active"),
    )


def update_rule(sandbox, where):
    subscription = sandbox.entity(BILLING)
    sandbox.run(subscription.update_rule, Rule("rule", SqlFilter(where)))


def test_a_rule_that_is_updated_and_put_back_stops_the_run_if_azure_shows_it(sandbox, cli, queues):
    sandbox.behave(rule_updates_leave_no_trace=False)
    sandbox.topic("west/t")
    sandbox.subscription(BILLING, "1=1")
    sandbox.advance(1)  # A rule's time is in whole seconds, and stands still during a send.
    closing, opening = (partial(update_rule, sandbox, where) for where in ("1=0", "1=1"))
    around_send(sandbox, "west/t", closing, opening, nth=1)

    result = cli.json(f"move east/q {BILLING} --yes", expect=4)

    assert sandbox.ids("east/q") == IDS
    assert "updated" in result["stop_reason"]


def test_a_task_that_was_idle_reads_the_rules_before_it_sends(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.topic("west/t")
    sandbox.subscription(BILLING, "1=1")
    sandbox.send("east/q", "a")
    cli.configure('[tasks.t]\nsource = "east/q"\ntarget = "west/t"')
    around_send(sandbox, "west/t", after=partial(update_rule, sandbox, "1=1"))
    cli.fork("replicate run t --yes")
    wait_until(lambda: not sandbox.ids("east/q"))
    update_rule(sandbox, "1=0")
    time.sleep(0.3)

    sandbox.send("east/q", "b")

    wait_until(lambda: not sandbox.ids("east/q"))
    assert sandbox.ids("east/q", dlq=True) == ["b"]


def test_a_run_that_keeps_no_originals_warns_of_a_rule_that_is_put_back(sandbox, cli, queues):
    sandbox.topic("west/t", "billing")
    cli.configure('[tasks.t]\nsource = "east/q"\ntarget = "west/t"')
    cli.configure('[tasks.q]\nsource = "east/q"\ntarget = "west/q"')

    def warns(line):
        return any("put back" in each for each in cli.json(f"{line} --dry-run")["warnings"])

    move = "move east/q west/t --limit 1"
    assert (warns("replicate run t"), warns("replicate run q"), warns(move)) == (True, False, False)
    cli.configure("journal_bodies = false", under="namespaces.east")
    assert warns(move)


def topic_with_gap(sandbox, what, nth, **settings):
    sandbox.topic("west/t", **settings)
    sandbox.subscription(BILLING, "1=1")
    around_send(sandbox, "west/t", *deployment(sandbox, what), nth=nth)


def first_ids(sandbox, address):
    stored = sandbox.messages(address)
    return [m.properties.get("sbconsole-original-message-id", m.message_id) for m in stored]


@pytest.mark.parametrize("what", ["rule", "subscription", "status"])
def test_a_batch_sent_in_a_deployments_gap_keeps_its_originals(sandbox, cli, queues, what):
    topic_with_gap(sandbox, what, nth=1)

    result = cli.json(f"move east/q {BILLING} --yes", expect=4)

    assert (sandbox.ids("east/q"), result["moved"]) == (IDS, 0)
    assert result["possible_duplicates"] == list(range(1, 101))


def test_a_resume_removes_nothing_whose_copy_went_with_its_queue(sandbox, cli):
    for address in ("east/q", "west/q"):
        sandbox.queue(address, lock_duration=1)
    sandbox.seed("east/q", 5)
    around_send(sandbox, "west/q", lambda: sandbox.fault("east", "outage"), nth=1)
    cli("move east/q west/q --timeout 0.2 --yes")
    sandbox.fault("east", "heal")
    sandbox.delete("west/q")
    sandbox.queue("west/q", lock_duration=1)

    ran = cli("journal resume --last --yes", expect=4)

    assert "west/q was deleted" in ran.err
    assert sandbox.ids("east/q") == IDS[:5]


@pytest.mark.parametrize("detects", [False, True])
def test_a_task_sends_again_what_fell_in_a_gap(sandbox, cli, queues, detects):
    topic_with_gap(sandbox, "rule", nth=1, requires_duplicate_detection=detects)
    cli.configure('[tasks.t]\nsource = "east/q"\ntarget = "west/t"\nmessage_id = "new"')

    result = cli.json("replicate run t --until-empty --yes")

    assert first_ids(sandbox, BILLING) == IDS
    assert result["possible_duplicates"] > 0


def test_a_group_send_sends_again_what_fell_in_a_gap(sandbox, cli, tmp_path):
    topic_with_gap(sandbox, "rule", nth=1)
    sandbox.topic("east/t", "billing")
    cli.configure('[groups.g]\npattern = "sender-active"\nmembers = ["east/t", "west/t"]')
    (file := tmp_path / "one.jsonl").write_text('{"message_id": "a", "body": "1"}\n')

    result = cli.json(f"send g {file} --yes")

    assert (sandbox.ids(BILLING), result["possible_duplicates"]) == (["a"], [1])


def replace_with_other_text(path):
    (other := path.with_name("other")).write_text("not an archive")
    other.replace(path)


MISHAPS = {
    "deleted": lambda path: path.unlink(),
    "moved": lambda path: path.rename(path.with_name("elsewhere.jsonl")),
    "truncated": lambda path: path.write_text(""),
    "replaced": replace_with_other_text,
}


def at_first_removal(sandbox, address, action):
    queue = sandbox.entity(address).active
    complete, calls = queue.complete, itertools.count()
    queue.complete = lambda token: (next(calls) or action(), complete(token))


def archived_ids(folder):
    lines = (line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines())
    return {json.loads(line)["message_id"] for line in lines if line.startswith("{")}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_purge_stops_when_its_archive_goes(sandbox, cli, queues, tmp_path, mishap):
    archive = tmp_path / "a.jsonl"
    at_first_removal(sandbox, "east/q", lambda: MISHAPS[mishap](archive))

    ran = cli(f"purge east/q --archive {archive} --yes", expect=4)

    assert str(archive) in ran.err
    assert sandbox.ids("east/q")[-100:] == IDS[-100:]
    if mishap != "truncated":
        assert archived_ids(tmp_path) | set(sandbox.ids("east/q")) == set(IDS)


def test_an_archive_that_goes_during_the_last_removal_is_noticed(sandbox, cli, queues, tmp_path):
    archive = tmp_path / "a.jsonl"
    at_first_removal(sandbox, "east/q", lambda: archive.write_text(""))

    ran = cli(f"purge east/q --limit 5 --archive {archive} --yes", expect=4)

    assert "1-5" in ran.err


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_resume_wants_the_archive_that_it_left(sandbox, cli, queues, tmp_path, mishap):
    archive = tmp_path / "a.jsonl"
    around_send(sandbox, "west/q", lambda: sandbox.update("west/q", status="SendDisabled"))
    cli(f"move east/q west/q --archive {archive} --yes", expect=4)
    sandbox.update("west/q", status="Active")
    whole = archive.read_bytes()
    MISHAPS[mishap](archive)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert "Put it back" in cli("journal resume --last --yes", expect=3).err

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    archive.write_bytes(whole)
    cli("journal resume --last --yes", expect=0)
    assert [each.message_id for each in read_archive(archive)] == IDS


@pytest.mark.parametrize("mishap", ["deleted", "replaced"])
def test_a_run_sends_no_more_once_its_journal_has_gone(sandbox, cli, queues, mishap):
    journal = cli.state_dir / "journal.db"
    around_send(sandbox, "west/q", lambda: MISHAPS[mishap](journal), nth=1)

    assert "journal.db" in cli("move east/q west/q --yes", expect=4).err

    assert (sandbox.ids("west/q"), sandbox.ids("east/q")) == (IDS[:100], IDS[100:])


@pytest.mark.parametrize("target", ["west/q", "g"])
def test_a_send_stops_when_its_file_is_rewritten(sandbox, cli, queues, tmp_path, target):
    cli.configure('[groups.g]\npattern = "sender-passive"\nmembers = ["west/q", "east/q"]')
    planned = "".join(f'{{"message_id": "m{n}", "body": "old"}}\n' for n in range(2000))
    (file := tmp_path / "in.jsonl").write_text(planned)
    around_send(sandbox, "west/q", lambda: file.write_text(planned.replace("old", "new")), nth=1)

    assert "in.jsonl is not what it was" in cli(f"send {target} {file} --yes", expect=4).err

    file.write_text(planned)
    cli("journal resume --last --yes", expect=0)
    assert [stored.body.values[0] for stored in sandbox.messages("west/q")] == [b"old"] * 2000


def test_a_namespace_that_counts_nothing_is_still_moved(sandbox, cli, queues):
    for number in range(20):  # With so many, the monitor's own check peeks only one.
        sandbox.queue(f"east/empty-{number}")
    sandbox.fault("east", "zero-counts")

    assert "counts no messages" in cli("move east west --yes", expect=4).err

    assert sandbox.ids("west/q") == IDS
