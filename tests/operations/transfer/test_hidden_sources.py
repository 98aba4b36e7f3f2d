"""Transfers from a source that hides its messages, its counts or its settings."""

import sqlite3
from contextlib import closing

import pytest

from sbconsole.amqp.message import SCHEDULED_TIME
from sbconsole.amqp.values import Timestamp
from sbconsole.model.times import parse_moment
from tests.support.actors import around_send
from tests.support.sandbox import message


@pytest.fixture
def fenced(sandbox):
    sandbox.queue("east/q")
    sandbox.queue("west/q")
    sandbox.seed("east/q", 4)
    sandbox.seed_dead("east/q", 4)
    sandbox.update("east/q", status="SendDisabled")


@pytest.mark.parametrize(
    "line", ["move east/q west/q", "purge east/q", "replay east/q --to west/q"]
)
def test_a_false_count_of_zero_is_not_success(sandbox, cli, fenced, line):
    sandbox.fault("east", "zero-counts")

    assert "4 more messages" in cli(f"{line} --yes", expect=4).err
    assert cli.json(f"{line} --limit 10 --yes")["moved"] == 4


@pytest.mark.parametrize("line", ["purge east/q", "move east/q west/q"])
def test_a_scheduled_message_behind_the_fence_is_not_success(sandbox, cli, fenced, line):
    due = {SCHEDULED_TIME: Timestamp.of(parse_moment("2100-01-01"))}
    sandbox.update("east/q", status="Active")
    sandbox.send("east/q", message(id="later").edit(annotations=due))
    sandbox.update("east/q", status="SendDisabled")

    assert "scheduled and deferred" in cli(f"{line} --yes", expect=4).err
    assert sandbox.ids("east/q") == ["later"]


@pytest.fixture
def without_manage(sandbox):
    (sandbox.directory / "token").write_text(sandbox.endpoints["send_listen_token"])


@pytest.mark.parametrize(("status", "code"), [("Active", 0), ("SendDisabled", 4)])
def test_sessions_are_found_out_without_the_right_to_read_settings(
    sandbox, cli, without_manage, status, code
):
    sandbox.queue("east/q", requires_session=True)
    sandbox.queue("west/q", requires_session=True)
    sandbox.seed("east/q", (message(id=f"m{n}", session=f"s{n % 2}") for n in range(4)))
    sandbox.update("east/q", status=status)

    cli("move east/q west/q --limit 9 --message-id keep --accept-data-loss --yes", expect=code)

    assert (sandbox.ids("east/q"), len(sandbox.ids("west/q"))) == ([], 4)


def test_what_can_be_neither_peeked_nor_counted_is_not_called_empty(cli, fenced, without_manage):
    ran = cli("purge east/q --limit 100 --yes -o json", expect=4)

    assert ran.json["moved"] == 4
    assert "scheduled or deferred" in ran.err


def test_a_replay_into_its_own_fence_is_refused_in_the_plan(cli, fenced):
    refused = cli("replay east/q --yes", expect=3).err

    assert "east/q is SendDisabled" in refused
    assert "unfence east/q" in refused


@pytest.mark.parametrize("line", ["peek east/q", "purge east/q --yes"])
def test_a_queue_that_refuses_receives_is_named_with_its_status(sandbox, cli, fenced, line):
    sandbox.update("east/q", status="ReceiveDisabled")

    said = cli(line, expect=1).err

    assert "ReceiveDisabled" in said
    assert "unfence east/q" in said


def test_a_missing_entity_is_bad_input_with_any_rights(cli, without_manage):
    assert "east/nope does not exist" in cli("peek east/nope", expect=2).err


def copied_but_not_removed(sandbox, cli):
    """A move of m1 to m3 that an outage has stopped. Its locks have expired, and m4 is last."""
    sandbox.queue("east/q", lock_duration=1)
    sandbox.queue("west/q")
    sandbox.seed("east/q", 4)
    around_send(sandbox, "west/q", lambda: sandbox.fault("east", "outage"), nth=1)
    cli("move east/q west/q --limit 3 --timeout 0.5 --yes", expect=1)
    sandbox.fault("east", "heal")
    sandbox.advance(61)
    return sandbox.entity("east/q").active


def defer_next(sandbox, queue):
    sandbox.run(lambda: queue.defer(queue.receive(1)[0][0]))


def left_for(result, words):
    return [item["sequence_number"] for item in result["left"] if words in item["reason"]]


def test_a_run_ends_although_a_fence_hides_whether_its_originals_have_gone(sandbox, cli):
    queue = copied_but_not_removed(sandbox, cli)
    sandbox.run(queue.receive, 3, delete=True)
    defer_next(sandbox, queue)  # It is counted, and for all that a receiver can tell it is m1.
    sandbox.update("east/q", status="SendDisabled")

    result = cli.json("journal resume --last --timeout 5 --yes", expect=4)

    assert (result["moved"], result["possible_duplicates"]) == (0, [1, 2, 3])
    assert left_for(result, "copied, but the original cannot be received or peeked") == [1, 2, 3]
    assert (sandbox.ids("east/q"), sandbox.ids("west/q")) == (["m4"], ["m1", "m2", "m3"])


def test_a_failover_does_not_copy_again_a_hidden_original_that_comes_back(sandbox, cli):
    for address in ("east/q", "west/q"):
        sandbox.queue(address, lock_duration=1)
    sandbox.seed("east/q", 1)
    cli.configure('[groups.g]\npattern = "sender-passive"\nmembers = ["east/q", "west/q"]')
    queue = sandbox.entity("east/q").active
    receive = queue.receive

    def once_given_up(*arguments, **options):
        with closing(sqlite3.connect(cli.state_dir / "journal.db")) as journal:
            is_left = journal.execute("SELECT 1 FROM messages WHERE reason NOT NULL").fetchall()
        return receive(*arguments, **options) if is_left else []

    def hide_it():
        sandbox.advance(61)
        queue.receive = once_given_up

    around_send(sandbox, "west/q", after=hide_it, nth=1)

    ran = cli("failover g --from east --yes", expect=4)

    assert (sandbox.ids("east/q"), sandbox.ids("west/q")) == (["m1"], ["m1"])
    assert ("may arrive twice" in ran.out, "an earlier pass copied it" in ran.out) == (True, True)


def test_an_original_that_a_consumer_deferred_is_not_waited_for(sandbox, cli):
    defer_next(sandbox, copied_but_not_removed(sandbox, cli))

    result = cli.json("journal resume --last --timeout 5 --yes", expect=4)

    assert (result["moved"], result["possible_duplicates"]) == (2, [1])
    assert left_for(result, "copied, but then a consumer deferred") == [1]
    assert sandbox.ids("east/q") == ["m1", "m4"]


def test_a_scheduled_original_that_a_fence_hides_is_not_called_removed(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.queue("west/q")
    due = {SCHEDULED_TIME: Timestamp.of(parse_moment("2100-01-01"))}
    sandbox.send("east/q", message(id="later").edit(annotations=due))
    around_send(sandbox, "west/q", lambda: sandbox.fault("east", "outage"), nth=1)
    cli("move east/q west/q --timeout 0.5 --yes", expect=1)
    sandbox.fault("east", "heal")
    sandbox.update("east/q", status="SendDisabled")

    assert cli.json("journal resume --last --yes", expect=1)["moved"] == 0

    sandbox.update("east/q", status="Active")
    assert cli.json("journal resume --last --yes")["moved"] == 1
    assert (sandbox.ids("east/q"), sandbox.ids("west/q")) == ([], ["later"])
