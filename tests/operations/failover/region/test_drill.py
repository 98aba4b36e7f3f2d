import json
from collections import Counter, defaultdict
from pathlib import Path

from sbconsole.commands.parser import parse
from sbconsole.commands.program import DEMOS
from sbconsole.sandbox.control import SCENARIOS
from sbconsole.sandbox.scenarios.applications import Consumer, MessageRate, Producer
from tests.support.failovers import runbook


class Witness:
    """What the broker took from the scenario's producers, and where its consumers got each."""

    def __init__(self, monkeypatch):
        self.sent, self.got, self._consumers = set(), defaultdict(list), {}
        accepted, judged = Producer._accepted, Consumer._failure

        def sending(producer, address, batch):
            if is_stored := accepted(producer, address, batch):
                self.sent.update(message.message_id for message in batch)
            return is_stored

        def receiving(consumer, message, moment):
            self.got[message.message_id].append(consumer._spec.source)
            self._consumers[consumer._spec.source] = consumer
            return judged(consumer, message, moment)

        monkeypatch.setattr(Producer, "_accepted", sending)
        monkeypatch.setattr(Consumer, "_failure", receiving)

    def hurry(self, source):
        self._consumers[source]._rate = MessageRate(per_minute=60_000, start=0)

    def twice(self, *kinds):
        return {name for name, at in self.got.copy().items() if at[1:] and name.startswith(kinds)}


def named(account, scheme):
    lines = map(json.loads, Path(account["repeats_file"]).read_text().splitlines())
    return {line["message_id"] for line in lines if line["scheme"] == scheme}


def by_name(account):
    return {each["name"]: each for each in account["schemes"]}


def test_the_demo_takes_a_scenario_and_still_a_command():
    assert set(DEMOS) == set(SCENARIOS)
    for words in ("--demo region pairs", "--demo=region pairs", "pairs --demo --scenario region"):
        invocation = parse(words.split())
        assert (invocation.options.scenario, invocation.command.name) == ("region", "pairs")
    assert parse(["--demo", "pairs"]).options.scenario is None


def test_the_runbooks_drill_with_live_traffic_agrees_with_the_broker_id_by_id(
    start_sandbox, cli_for, monkeypatch
):
    broker, commands = Witness(monkeypatch), runbook("region")
    cli = cli_for(sandbox := start_sandbox("region"))

    def play(seconds):
        for _ in range(0, seconds, 4):
            sandbox.advance(4)

    assert cli.json(commands["Before an outage"][0], 5)["unprotected"] == ["reports/nightly"]
    # The replicator stops first, so east processes orders whose copies come only when it is back.
    [replicator] = sandbox.cloud.apps[0].tasks
    replicator.is_enabled = False
    play(20)
    waiting = set(sandbox.ids("east/orders/subscriptions/replicate-to-west"))
    copied_late = waiting - set(sandbox.ids("east/orders/subscriptions/fulfilment"))
    stranded = set(sandbox.ids("ledger-east/postings"))

    plan, forced = commands["Fail over"]
    assert cli.json(plan, 3)["refusals"][0]["flag"] == "--force"
    over = cli.json(f"{forced} --yes", 4)
    unknown = {name: row["repeats"]["unknown"] for name, row in by_name(over).items()}
    assert {name for name in unknown if unknown[name]} == {"orders", "payments"}
    assert "The failback counts them" in unknown["orders"]

    replicator.is_enabled = True
    play(20)
    for namespace in ("east", "ledger-east", "payments", "reports"):
        sandbox.fault(namespace, "heal")  # Early, before the late copies have expired.
    play(20)
    broker.hurry("ledger/postings")  # The failback waits for as long as this backlog falls.
    back = cli.json(f"{commands['Fail back'][1]} --yes")
    sent = set(broker.sent)
    play(240)
    # A forced promotion loses the last charges before the outage, and the account says `?`.
    assert all(name.startswith("charge") for name in sent - set(broker.got))
    assert over["totals"]["lost"] is None
    assert back["totals"]["lost"] == 0

    rows, twice = by_name(back), broker.twice("order")
    first, second = named(over, "orders"), named(back, "orders")
    assert copied_late
    assert twice - first - second == copied_late
    assert rows["orders"]["repeated"] == len(second) + len(copied_late)
    assert (rows["orders"]["repeats"]["named_earlier"], first & second) == (len(first), set())
    # Those named in vain expired, or were sent, while a hook was moving the consumers.
    assert len((first | second) - twice) < len(twice) / 4
    assert stranded <= named(back, "ledger")
    assert back["totals"]["repeated"] is not None
    assert f"{len(first) + back['totals']['repeated']:,}+? possibly repeated" in cli("report").out
    assert not broker.twice("posting", "month-end", "email", "newsletter", "report")

    assert {name for name in rows if rows[name]["repeats"]["by_design"]} == {
        "inventory",
        "invoices",
    }
    for name in broker.twice("stock", "invoice"):
        assert set(Counter(broker.got[name]).values()) == {1}
