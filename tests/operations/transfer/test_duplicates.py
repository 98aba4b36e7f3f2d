"""Duplicate detection never swallows a copy."""

import pytest

from tests.support.sandbox import message

ORIGINAL_ID = "sbconsole-original-message-id"


def kill_all(sandbox, address):
    queue = sandbox.entity(address).active
    for delivery in queue.receive(count=100):
        queue.dead_letter(delivery.token, "Failed")


@pytest.fixture
def just_died(sandbox):
    sandbox.queue("east/q", requires_duplicate_detection=True, duplicate_window=600)
    sandbox.send("east/q", "A")
    kill_all(sandbox, "east/q")


def test_inside_the_window_the_copy_gets_a_new_id(sandbox, cli, just_died):
    result = cli.json("replay east/q --yes")

    [copy] = sandbox.messages("east/q")
    assert (copy.message_id != "A", copy.properties[ORIGINAL_ID]) == (True, "A")
    assert result["changed_ids"] == 1
    assert "deduplicate by id" in result["warnings"][0]


def test_a_copy_that_dies_again_is_replayed_again_and_remembers_its_first_id(
    sandbox, cli, just_died
):
    cli("replay east/q --yes", expect=0)
    kill_all(sandbox, "east/q")
    cli("replay east/q --yes", expect=0)

    assert [copy.properties[ORIGINAL_ID] for copy in sandbox.messages("east/q")] == ["A"]


def test_past_the_window_the_id_is_kept(sandbox, cli, just_died):
    sandbox.advance(700)  # only the service's clock says so

    cli("replay east/q --yes", expect=0)

    assert sandbox.ids("east/q") == ["A"]


def test_an_id_that_repeats_in_the_selection_changes(sandbox, cli):
    sandbox.queue("east/q", requires_duplicate_detection=True)
    sandbox.seed_dead("east/q", message(b"1", "A"), message(b"2", "A"), "B", age=3600)

    assert cli.json("replay east/q --yes")["changed_ids"] == 2
    assert len(sandbox.ids("east/q")) == 3
    assert sandbox.ids("east/q")[2] == "B"


def test_an_id_that_an_earlier_run_kept_changes(sandbox, cli):
    sandbox.queue("east/q", requires_duplicate_detection=True)
    sandbox.seed_dead("east/q", message(b"1", "A"), message(b"2", "A"), age=3600)

    cli("replay east/q --seq 1 --yes", expect=0)
    cli("replay east/q --seq 2 --yes", expect=0)

    assert [m.body.values[0] for m in sandbox.messages("east/q")] == [b"1", b"2"]


def test_detection_behind_a_forward_counts(sandbox, cli):
    sandbox.queue("east/end", requires_duplicate_detection=True)
    sandbox.queue("east/front", forward_to="end")
    sandbox.queue("east/q")
    sandbox.send("east/end", "A")
    sandbox.seed_dead("east/q", "A", age=3600)

    cli("replay east/q --to east/front --yes", expect=0)

    assert len(sandbox.ids("east/end")) == 2


def test_keep_needs_accept_data_loss(sandbox, cli, just_died):
    refused = cli.json("replay east/q --message-id keep --yes", expect=3)

    assert (refused["outcome"], refused["refusals"][0]["flag"]) == ("refused", "--accept-data-loss")
    assert sandbox.ids("east/q", dlq=True) == ["A"]
    cli("replay east/q --message-id keep --accept-data-loss --dry-run", expect=0)


def test_new_changes_every_id(sandbox, cli):
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", "A", "B")

    cli("replay east/q --message-id new --yes", expect=0)

    assert [m.properties[ORIGINAL_ID] for m in sandbox.messages("east/q")] == ["A", "B"]
    assert len(set(sandbox.ids("east/q")) - {"A", "B"}) == 2


def test_in_production_the_operator_must_choose(sandbox, cli, just_died):
    cli.configure('environment = "production"', under="namespaces.east")

    assert "--message-id" in cli("replay east/q --yes", expect=3).err
    cli("replay east/q --message-id auto --yes", expect=0)


def test_with_unreadable_settings_the_operator_must_choose(sandbox, cli, just_died):
    (sandbox.directory / "token").write_text(sandbox.endpoints["send_listen_token"])

    assert "--message-id" in cli("replay east/q --yes", expect=3).err
    cli("replay east/q --message-id auto --yes", expect=0)
    assert [m.properties[ORIGINAL_ID] for m in sandbox.messages("east/q")] == ["A"]


def test_a_file_that_is_sent_twice_arrives_twice(sandbox, cli, tmp_path):
    sandbox.queue("east/twice", requires_duplicate_detection=True)
    (tmp_path / "one.jsonl").write_text('{"body": "x", "message_id": "A"}\n')

    for _ in range(2):
        cli(f"send east/twice {tmp_path / 'one.jsonl'} --yes", expect=0)

    assert sandbox.counts("east/twice").active == 2
