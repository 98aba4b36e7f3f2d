import re
import tomllib
from pathlib import Path

import pytest

from sbconsole.sandbox.control import FAULTS, SandboxError
from sbconsole.sandbox.scenarios.build import build
from sbconsole.sandbox.scenarios.format import load
from tests.support.failovers import SCENARIOS

DOCS = Path(__file__).parents[2] / "docs"
EAST = 'version = 1\n[[namespaces]]\nname = "east"\nregion = "eastus"\n'
TWO_SIDES = """
version = 1
[[namespaces]]
name = "side-$n"
repeat = 2
region = "eastus"
queues = [{ name = "jobs" }]
topics = [{ name = "events", subscriptions = [{ name = "all" }] }]
"""


@pytest.fixture
def start(start_sandbox, tmp_path):
    def start(text):
        path = tmp_path / "drill.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        sandbox = start_sandbox(path)
        sandbox.run(sandbox.cloud.clock.hold, sandbox.cloud.clock())
        return sandbox

    return start


def group(pattern, entity, more=""):
    members = f'["side-1/{entity}", "side-2/{entity}"]'
    return f'{TWO_SIDES}[[groups]]\nname = "g"\npattern = "{pattern}"\nmembers = {members}\n{more}'


def play(sandbox, steps):
    for _ in range(steps):
        sandbox.advance(1)


def test_the_fleet_has_ten_thousand_entities():
    namespaces = [resource.namespace for resource in build(load("fleet")).resources.values()]
    assert [len(namespace.entities()) for namespace in namespaces] == [200] * 50


def test_a_file_saved_on_windows_reads_the_same(start):
    sandbox = start(b"\xef\xbb\xbf" + TWO_SIDES.replace("\n", "\r\n").encode())
    assert list(sandbox.endpoints["namespaces"]) == ["side-1", "side-2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EAST.replace("1", "2"), "version: Invalid enum value 2"),
        ("version = \n", "the file is not valid TOML"),
        ("version = " + "[" * 5000, "the file is nested too deeply"),
        ("#" * 2**21, "a scenario may take at most 1 MB"),
        (EAST.encode("utf-16"), "the file is not UTF-8"),
        (EAST + "teir = 'Basic'", "namespaces[0]: Object contains unknown field `teir`"),
        (EAST.replace('"east"', '"Öst"'), "namespaces[0].name: Expected a name of up to 50"),
        (EAST.replace("eastus", "eastus."), "namespaces[0].region: Expected an Azure region"),
        (EAST + "repeat = 5000", "namespaces: the most is 100 namespaces"),
        (EAST + "repeat = 2", "namespaces[0]: Another namespace has the name"),
        (
            EAST + "queues = [{name = 'q', settings = {default_tll = 1}}]",
            "namespaces[0].queues[0]: There is no setting 'default_tll'. Did you mean default_ttl?",
        ),
        (
            EAST + "queues = [{name = 'q', settings = {lock_duration = 900}}]",
            "namespaces[0].queues[0]: LockDuration must be",
        ),
        (
            EAST + "[[producers]]\nto = 'east/q'\ncount = 1\nmessage = {}",
            "producers[0]: The messaging entity 'q' could not be found",
        ),
        (
            TWO_SIDES
            + "[[consumers]]\nfrom = 'side-1/jobs'\nfailures = [{reason='x', where='a ='}]",
            "consumers[0]: ",
        ),
        (EAST + "[[faults]]\nnamespace = 'east'\nfault = 'outgae'", "faults[0]: There is no fault"),
        (
            TWO_SIDES + "[[sessions]]\nentity = 'side-1/jobs'\nid = 'a'",
            "sessions[0]: 'jobs' has no sessions",
        ),
    ],
    ids=range(16),
)
def test_a_bad_scenario_names_the_file_the_key_and_the_cause(start, text, cause):
    with pytest.raises(SandboxError, match=re.escape(f"drill.toml: {cause}")):
        start(text)


def test_a_member_behind_an_alias_is_refused_because_the_config_would_be(start):
    text = (SCENARIOS / "region.toml").read_text()
    with pytest.raises(SandboxError, match="not an alias: give dr-east/receipts"):
        start(text.replace("dr-east/receipts", "dr/receipts"))


def test_a_misspelt_scenario_name_suggests_the_nearest():
    with pytest.raises(SandboxError, match="Did you mean incident"):
        load("incidnet")


def test_all_active_copies_each_message_once_with_its_stamps(start):
    sandbox = start(group("all-active", "events"))
    sandbox.send("side-1/events", "a")
    sandbox.send("side-2/events", "b")
    play(sandbox, 3)
    assert sandbox.ids("side-1/events/subscriptions/all") == ["a", "b"]
    own, copy = sandbox.messages("side-2/events/subscriptions/all")
    assert (own.properties, copy.properties["replication"]) == ({}, 1)
    assert copy.properties.keys() >= {"repl-enqueue-time", "repl-sequence"}
    groups = tomllib.loads(sandbox.config.read_text())["groups"]
    assert groups == {"g": {"pattern": "all-active", "members": ["side-1/events", "side-2/events"]}}


def test_an_active_passive_copy_waits_out_an_outage_and_lives_two_minutes(start):
    sandbox = start(group("active-passive", "events"))
    sandbox.fault("side-2", "outage")
    sandbox.send("side-1/events", "a")
    play(sandbox, 12)
    assert sandbox.counts("side-1/events/subscriptions/replicate-to-side-2").active == 1
    sandbox.fault("side-2", "heal")
    play(sandbox, 1)
    [copy] = sandbox.messages("side-2/events/subscriptions/all")
    assert copy.header.ttl == 120_000


def test_a_message_that_fails_on_both_sides_is_parked(start):
    failing = '[[consumers]]\nfrom = "side-{}/jobs"\nfailures = [{{ reason = "no" }}]\n'
    sandbox = start(group("spillover", "jobs", failing.format(1) + failing.format(2)))
    sandbox.send("side-1/jobs", "a")
    play(sandbox, 4)
    [parked] = sandbox.messages("side-2/jobs-parking")
    assert parked.properties["spillover"] == "side-1/jobs"
    assert sandbox.counts("side-1/jobs").total + sandbox.counts("side-2/jobs").total == 0


def test_a_passive_sender_swaps_sides_when_fenced_and_stays_there(start):
    producer = '[[producers]]\nto = "g"\nper_minute = 60\nmessage = { id = "$n" }'
    sandbox = start(group("sender-passive", "jobs", producer))
    for status in ("Active", "SendDisabled", "Active"):
        sandbox.update("side-1/jobs", status=status)
        play(sandbox, 2)
    first, second = sandbox.ids("side-1/jobs"), sandbox.ids("side-2/jobs")
    assert len(second) == 4
    assert first + second == [str(number) for number in range(1, len(first) + 5)]


def test_the_manuals_example_runs(start):
    example = re.search("```toml\n(.*?)```", (DOCS / "sandbox.md").read_text(), re.S)
    assert 80 < start(example[1]).counts("east/orders").dead_letter < 160


def test_the_manual_lists_every_fault():
    manual = (DOCS / "sandbox.md").read_text()
    assert [fault for fault in FAULTS if f"`{fault}`" not in manual] == []
