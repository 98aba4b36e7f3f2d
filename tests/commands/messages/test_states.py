"""`dead-letter` and `activate` change a message's state, in its own entity."""

from datetime import timedelta

import pytest

from sbconsole.amqp.message import SCHEDULED_TIME, MessageState
from sbconsole.amqp.values import Timestamp
from sbconsole.model.times import now
from tests.support.sandbox import message
from tests.support.waiting import wait_until


def scheduled(name, **properties):
    due = Timestamp.of(now() + timedelta(hours=1))
    return message(name, name, **properties).edit(annotations={SCHEDULED_TIME: due})


def defer_first(sandbox, address):
    queue = sandbox.entity(address).active
    sandbox.run(lambda: queue.defer(queue.receive(1)[0][0]))


def states(sandbox, address):
    return [(stored.message_id, stored.state.name) for stored in sandbox.messages(address)]


@pytest.fixture
def jobs(sandbox):
    sandbox.queue("east/jobs", requires_duplicate_detection=True)
    sandbox.send("east/jobs", "deferred", "poison", "sound", scheduled("later"))
    defer_first(sandbox, "east/jobs")


def test_dead_lettering_gives_the_reason_to_active_and_deferred_messages(sandbox, cli, jobs):
    result = cli.json("dead-letter east/jobs --seq 1,2,4 --reason 'bad total' --yes", expect=4)

    dead = sandbox.messages("east/jobs", dlq=True)
    assert {(m.message_id, m.dead_letter_reason) for m in dead} == {
        ("deferred", "bad total"),
        ("poison", "bad total"),
    }
    assert sandbox.ids("east/jobs") == ["sound", "later"]
    assert result["moved"] == 2
    assert "scheduled" in result["left"][0]["reason"]


@pytest.mark.parametrize("onward", [None, "central"])
def test_the_hint_after_dead_lettering_shows_the_messages(sandbox, cli, onward):
    sandbox.queue("east/central")
    sandbox.queue("east/q", forward_dead_letters_to=onward)
    sandbox.seed("east/q", message(id="poison"), message(id="sound"))

    said = cli("dead-letter east/q --seq 1 --reason 'bad total' --yes", expect=0).out
    hint = said.partition("To see them: ")[2].splitlines()[0]

    assert [m["message_id"] for m in cli.json(hint)["messages"]] == ["poison"]


def test_the_head_of_a_session_can_be_set_aside(sandbox, cli):
    sandbox.queue("east/s", requires_session=True)
    sandbox.seed("east/s", (message(id=name, session=name[0]) for name in ("b1", "a1", "a2")))

    cli("dead-letter east/s --seq 2 --yes", expect=0)

    assert (sandbox.ids("east/s"), sandbox.ids("east/s", dlq=True)) == (["b1", "a2"], ["a1"])


def test_a_lost_answer_to_dead_lettering_is_read_back(sandbox, cli, jobs):
    faults = sandbox.namespace("east").faults
    faults.drop_on_lost_ack, faults.lost_settlement_acks = True, 1

    result = cli.json("dead-letter east/jobs --seq 2 --yes")

    assert (result["moved"], sandbox.ids("east/jobs", dlq=True)) == (1, ["poison"])


def test_dead_lettering_is_finished_after_a_kill(sandbox, cli):
    sandbox.queue("east/q", lock_duration=1)
    sandbox.seed("east/q", 60)
    process = cli.fork("dead-letter east/q --rate 40 --yes")
    wait_until(lambda: sandbox.counts("east/q").dead_letter)
    process.kill()
    process.wait()
    sandbox.advance(5)

    result = cli.json("journal resume --last --rate 9999 --yes")

    assert result["moved"] == sandbox.counts("east/q").dead_letter == 60


@pytest.mark.parametrize("line", ["move east/jobs", "replay east/jobs --to"])
def test_a_dead_letter_queue_as_the_target_names_the_command(cli, jobs, line):
    said = cli(f"{line} 'east/jobs/$DeadLetterQueue'", expect=2).err

    assert "dead-letter east/jobs" in said
    assert "--dlq" not in said


def test_activating_gets_past_duplicate_detection_and_spares_active_messages(sandbox, cli, jobs):
    result = cli.json("activate east/jobs --yes")

    stored = sandbox.messages("east/jobs")
    assert [m.body.values[0] for m in stored] == [b"poison", b"sound", b"deferred", b"later"]
    assert {m.state for m in stored} == {MessageState.ACTIVE}
    assert (result["moved"], result["changed_ids"]) == (2, 2)


def test_activating_an_active_message_says_so(cli, jobs):
    assert "No scheduled or deferred message" in cli("activate east/jobs --seq 2 --yes").err


def test_a_topics_scheduled_message_reaches_every_subscription(sandbox, cli):
    sandbox.topic("east/t", "a", "b")
    sandbox.send("east/t", scheduled("later"))

    assert "activate east/t" in cli("activate east/t/subscriptions/a --yes").err
    cli("activate east/t --yes", expect=0)

    assert sandbox.counts("east/t").scheduled == 0
    for name in "ab":
        assert states(sandbox, f"east/t/subscriptions/{name}") == [("later", "ACTIVE")]


def test_a_subscriptions_deferred_message_must_not_reach_its_siblings(sandbox, cli):
    sandbox.topic("east/t", "a", "b")
    sandbox.send("east/t", "m")
    defer_first(sandbox, "east/t/subscriptions/a")

    assert "--allow-fan-out" in cli("activate east/t/subscriptions/a --yes", expect=3).err


@pytest.mark.parametrize("name", ["activate", "dead-letter"])
def test_read_only_mode_refuses(sandbox, cli, jobs, name):
    before = states(sandbox, "east/jobs")

    cli(f"--read-only {name} east/jobs --yes", expect=3)

    assert states(sandbox, "east/jobs") == before
