"""Messages that wait: their age, their rates, and the findings about them."""

import asyncio
import time

import pytest

from sbconsole.amqp.message import SCHEDULED_TIME
from sbconsole.amqp.values import Timestamp
from sbconsole.cli.shell import ShellOperator
from sbconsole.commands import dispatch
from sbconsole.commands.watch.overview import overview
from sbconsole.config.loading import load
from sbconsole.model.fleet.trends import Trend
from sbconsole.model.times import age, parse_moment
from sbconsole.operations.context import open_context
from sbconsole.operations.monitor import sampling, schedule
from sbconsole.operations.monitor.snapshot import Reads
from tests.operations.monitor.test_polling import until, watching
from tests.support.sandbox import message


def attention(cli, names=("east",)):
    """By address, each finding with the line that Enter runs."""

    async def look():
        async with open_context(load(cli.config), cli.state_dir, ShellOperator()) as context:
            table = overview(await context.monitor.read(names=names)).findings
            return {f.address: (f, table.actions(f)["open"]) for f in table.rows}

    return asyncio.run(look())


def settle(sandbox, address, how, times=1):
    def first():
        queue = sandbox.entity(address).active
        [(token, _)] = queue.receive(1)
        getattr(queue, how)(token)

    for _ in range(times):
        sandbox.run(first)


def test_the_oldest_is_found_without_a_lock_past_what_is_not_late(sandbox, cli):
    due = Timestamp(int((time.time() + 3600) * 1000))
    for name in ("mixed", "later", "empty"):
        sandbox.queue(f"east/{name}")
    sandbox.seed("east/mixed", 3, age=7200)
    settle(sandbox, "east/mixed", "defer", 3)
    for name in ("mixed", "later"):
        sandbox.send(
            f"east/{name}", *[message().edit(annotations={SCHEDULED_TIME: due})] * 60, age=5000
        )
    sandbox.send("east/mixed", *[message().edit(annotations={SCHEDULED_TIME: due})] * 240)
    sandbox.seed("east/mixed", 2, age=120)
    sandbox.queue("shared/parts", partitioned=True)
    for seconds in (30, 400, 60, 90):
        sandbox.send("shared/parts", 1, age=seconds)

    found = {e["address"]: e["oldest_at"] for e in cli.json("status")["entities"]}

    ages = {address: at and round(age(parse_moment(at)), -1) for address, at in found.items()}
    assert ages == pytest.approx(
        {"east/mixed": 120, "east/later": None, "east/empty": None, "shared/parts": 400}, abs=20
    )
    assert not any(m.header.delivery_count for m in sandbox.messages("shared/parts"))
    assert attention(cli) == {}

    sandbox.queue("shared/far")  # A Standard namespace is given fewer peeks.
    sandbox.send("shared/far", *[message().edit(annotations={SCHEDULED_TIME: due})] * 250)
    sandbox.seed("shared/far", 1, age=4000)
    for code, rule in ((4, "age-unknown"), (5, "oldest-message")):
        [finding] = cli.json("overview --fail-on critical", code)["attention"]
        assert finding["rule"] == rule


def test_fail_on_judges_the_entities_past_the_deepest_or_does_not_pass(sandbox, cli, monkeypatch):
    monkeypatch.setattr(sampling, "_AGED_ENTITIES_SMALL", 1)
    for name, count, seconds in (("deep", 3, 0), ("shallow", 1, 7200)):
        sandbox.queue(f"east/{name}")
        sandbox.seed(f"east/{name}", count, age=seconds)
    with monkeypatch.context() as hurried:
        hurried.setattr(dispatch, "_LONGEST_LOOK", 1e-9)
        assert "such as east/shallow" in cli("overview --fail-on critical", 4).err
    [finding] = cli.json("overview --fail-on critical", 5)["attention"]
    assert finding["address"] == "east/shallow"


def test_each_reason_to_wait_is_told_apart_and_its_remedy_works(sandbox, cli):
    sandbox.queue("east/slow")
    sandbox.seed("east/slow", 5, age=900)
    sandbox.queue("east/poisoned")
    sandbox.seed("east/poisoned", "bad", "good")
    settle(sandbox, "east/poisoned", "abandon", 4)
    sandbox.topic("east/prices", "cache", default_ttl=60)
    sandbox.send("east/prices", 2, age=100)
    sandbox.queue("east/error")
    sandbox.seed("east/error", message(**{"NServiceBus.FailedQ": "slow"}), age=7200)
    sandbox.queue("east/fresh")
    sandbox.seed("east/fresh", message(**{"NServiceBus.FailedQ": "slow"}))

    found = attention(cli)

    cache = "east/prices/subscriptions/cache"
    assert {a: (f.rule, f.severity, line) for a, (f, line) in found.items()} == {
        "east/slow": ("oldest-message", "warning", "peek east/slow"),
        "east/poisoned": ("head-failing", "warning", "dead-letter east/poisoned --seq 1"),
        "east/error": ("oldest-message", "critical", "triage east/error --active"),
        "east/fresh": ("oldest-message", "warning", "triage east/fresh --active"),
        cache: (
            "messages-expiring",
            "critical",
            f"entity set {cache} enable-dead-lettering-on-message-expiration=true",
        ),
    }
    for address in ("east/poisoned", cache):
        cli(f"{found[address][1]} --yes", 0)
    after = attention(cli)
    assert sandbox.ids("east/poisoned") == ["good"]
    assert (after["east/poisoned"][0].rule, after[cache][0].severity) == ("dead-letters", "warning")


def test_a_head_that_stands_still_has_no_consumer_and_one_that_moves_has(sandbox, cli):
    cli.configure('[thresholds]\noldest_warning = "1s"')
    for name in ("dead", "slow"):
        sandbox.queue(f"east/{name}")
        sandbox.seed(f"east/{name}", 5, age=60)
    assert {f.rule for f, _ in attention(cli).values()} == {"oldest-message"}
    time.sleep(1.1)
    settle(sandbox, "east/slow", "complete")
    rules = {address: finding.rule for address, (finding, _) in attention(cli).items()}
    assert rules == {"east/dead": "not-consumed", "east/slow": "oldest-message"}


BUSY = """
version = 1
history_seconds = 1800
groups = [{ name = "orders", pattern = "active-passive", members = ["east/orders", "west/orders"] }]
producers = [
    { to = "east/jobs", per_minute = 12, message = {} },
    { to = "east/slow", per_minute = 30, message = {} },
    { to = "orders", per_minute = 3, message = {} },
    { to = "east/nobody", per_minute = 3, message = {} },
    { to = "east/picky", per_minute = 3, message = {} },
]
consumers = [{ from = "east/slow", per_minute = 6 }, { from = "east/orders/subscriptions/all" }]

[[namespaces]]
name = "east"
region = "eastus"
queues = [{ name = "jobs" }, { name = "slow" }]
topics = [
    { name = "orders", subscriptions = [{ name = "all" }] },
    { name = "nobody" },
    { name = "picky", subscriptions = [{ name = "s", rules = [{ name = "r", filter = "c=1" }] }] },
]

[[namespaces]]
name = "west"
region = "westus"
topics = [{ name = "orders", subscriptions = [{ name = "all" }] }]
"""


def test_metrics_show_a_dead_consumer_drops_rates_and_the_busiest(start_sandbox, cli_for, tmp_path):
    (scenario := tmp_path / "busy.toml").write_text(BUSY)
    sandbox = start_sandbox(str(scenario))
    cli = cli_for(sandbox)

    found = attention(cli, None)

    assert {address: finding.rule for address, (finding, _) in found.items()} == {
        "east/jobs": "not-consumed",
        "east/slow": "oldest-message",
        "east/nobody": "topic-drops",
        "east/picky": "topic-drops",
    }
    assert found["east/jobs"][0].message.startswith("nobody is consuming: 3")
    cli(f"{found['east/nobody'][1]} --yes", 0)
    sandbox.send("east/nobody", "kept")
    assert "kept" in sandbox.ids("east/nobody/subscriptions/unclaimed")

    [slow] = cli.json("status east/slow --sample 0.1s")["entities"]
    assert (slow["incoming_per_minute"], slow["outgoing_per_minute"]) == (30, 6)

    sandbox.fault("east", "throttle")
    assert "throttled; busiest: slow, " in attention(cli)["east"][0].message
    assert cli.json("show east", 4)["busiest"][0]["path"] == "slow"


def test_thresholds_differ_by_glob_alias_and_environment(sandbox, cli):
    cli.configure('environment = "Staging"', under="namespaces.north")
    cli.configure("""
        [[thresholds.override]]
        environment = "staging"
        max_severity = "warning"
        [[thresholds.override]]
        address = "*/Nightly*"
        oldest_warning = "1d"
        [[thresholds.override]]
        address = "east/nightly-urgent"
        oldest_warning = "1m"
        [[thresholds.override]]
        address = "dr/jobs"
        oldest_warning = "1d"
        active_warning = 2
    """)
    for address in ("east/jobs", "north/jobs", "east/nightly", "east/nightly-urgent", "dr/jobs"):
        sandbox.queue(address)
        sandbox.seed(address, 2, age=7200)

    found = attention(cli, ["east", "north", "dr-east"])
    assert {a: (f.rule, f.severity) for a, (f, _) in found.items()} == {
        "east/jobs": ("oldest-message", "critical"),
        "north/jobs": ("oldest-message", "warning"),
        "east/nightly-urgent": ("oldest-message", "warning"),
        "dr-east/jobs": ("backlog", "warning"),
    }


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ("oldest_warning = 5", "say where it applies"),
        ('address = "east"', "it sets no threshold"),
        ('environment = "stagin"\nactive_warning = 1', "no namespace has the environment 'stagin'"),
        ('address = "east"\noldest_warn = 1', "Did you mean oldest_warning"),
    ],
)
def test_an_override_that_could_do_nothing_is_refused(cli, table, error):
    cli.configure(f"[[thresholds.override]]\n{table}")
    assert error in cli("status", 2).err


def test_growth_is_blamed_on_the_newest_dead_letters(sandbox, cli):
    sandbox.queue("east/orders")
    sandbox.seed_dead("east/orders", 900, reason="old cause")
    assert "old cause" in attention(cli)["east/orders"][0].message
    time.sleep(0.5)
    for _ in range(6):
        sandbox.seed("east/orders", 40)  # so that sequence numbers lie far apart
        sandbox.seed_dead("east/orders", 1, reason="new cause")

    assert attention(cli)["east/orders"][0].message.endswith('100% "new cause" (the newest 6)')
    time.sleep(0.5)
    sandbox.seed_dead("east/orders", 1, reason="new cause")
    [entity] = cli.json("spillover east")["entities"]
    assert (entity["top_reason"], entity["newest_reason"]) == ("old cause", "new cause")


@pytest.mark.parametrize(
    ("measure", "counts", "rate"),
    [
        ("dead", {0: 2400, 300: 280}, None),
        ("dead", {0: 2400, 20: 280}, None),
        ("dead", {0: 2400, 50: 280, 60: 290}, 60),
        ("dead", {0: 20, 50: 2, 60: 12}, 60),
        ("dead", {0: 2400, 30: 1400, 60: 400}, -2000),
        ("active", {0: 2400, 57: 0, 60: 3}, 60),
        ("active", {0: 2400, 57: 2090, 60: 2100}, -300),
        ("active", {0: 2400, 30: 2000, 60: 2100}, 200),
    ],
)
def test_a_fall_that_is_over_gives_no_negative_rate(measure, counts, rate):
    trend = Trend()
    for at, count in counts.items():
        trend = trend.with_sample(at, {"q": (count, count)})
    assert trend.per_minute("q", measure) == rate


def test_watching_comes_round_to_a_shallow_queue(sandbox, cli, monkeypatch):
    monkeypatch.setattr(schedule, "DEPTHS", (0.1, 0.1, 0.1))
    monkeypatch.setattr(sampling, "_AGED_ENTITIES_SMALL", 1)
    for depth in range(1, 6):
        sandbox.queue(f"east/q{depth}")
        sandbox.seed(f"east/q{depth}", depth, age=900)

    async def watch():
        async with watching(cli, Reads.DEPTHS | Reads.OLDEST, ["east"]) as monitor:
            return await until(monitor, lambda readings: readings["east"].oldest_of("east/q1"))

    assert list(attention(cli)) == ["east/q5"]
    assert asyncio.run(watch())["east"].oldest_of("east/q1").age >= 900


def test_a_critical_finding_of_check_is_listed_until_it_is_mended(sandbox, cli):
    cli.configure('[groups.g]\npattern = "sender-active"\nmembers = ["east/events", "west/events"]')
    sandbox.topic("east/events", "billing", "audit")
    sandbox.topic("west/events", "billing")

    [(finding, line)] = attention(cli, ["east", "west"]).values()

    assert (finding.rule, finding.severity, line) == ("entities-differ", "critical", "check g")
    sandbox.subscription("west/events/subscriptions/audit")
    assert attention(cli, ["east", "west"]) == {}
