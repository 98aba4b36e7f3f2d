"""The screens that watch the fleet: overview, entities, one entity, replication and Geo-DR."""

import pytest

from sbconsole.sandbox.broker import Status
from tests.tui.conftest import NARROW, WIDE

CARRIER = "east/orders/subscriptions/replicate-to-west"


@pytest.fixture(autouse=True)
def _fleet(sandbox, cli):
    # With zeros for gaps, whether the rates are known would depend on which request came first.
    sandbox.behave(metric_gaps_are_zero=False)
    cli.configure('[groups.orders]\npattern = "active-passive"')
    cli.configure('members = ["east/orders", "west/orders"]')
    for side in ("east", "west"):
        sandbox.topic(f"{side}/orders", "app")
    action = "SET replication = 1; SET sys.TimeToLive = '0:2:0'"
    sandbox.subscription(CARRIER, "replication IS NULL", action)
    sandbox.queue("east/payments")
    sandbox.send("east/payments", 3)
    sandbox.seed_dead("east/payments", 40, reason="[red]gateway timeout\x1b[2J")


async def test_the_overview_starts_on_the_worst_finding_and_keeps_its_cause(open_console):
    async with open_console(size=WIDE) as console:
        await console.selects(r"east/payments.*\[red\]gateway timeout")
        await console.sees("▾ eastus", "groups cover 1 of 2", "0/min")
        await console.matches_at_both_sizes("overview")
        console.press("v")
        await console.sees("Severity +WARN")
        await console.matches_at_both_sizes("finding")
        console.press("escape", "enter")
        await console.sees("Overview › triage east/payments")


async def test_a_region_that_is_down_says_so_and_leads_to_a_failover(open_console, sandbox):
    async with open_console(size=WIDE) as console:
        await console.sees("▾ eastus", "groups cover 1 of 2")
        sandbox.fault("east", "outage")
        console.press("ctrl+r")
        await console.sees(
            r"east .* unreachable.*enter: fail over", r"▾ eastus .*(DOWN|unreachable)"
        )
        await console.resize(NARROW)
        await console.sees(r"│ +east +3 +\d+s old +40 ")


async def test_entities_fold_and_flatten(open_console):
    async with open_console("status east") as console:
        await console.sees(r"payments +3 .*0/min")
        await console.matches_at_both_sizes("entities")
        console.press("j", "f")
        await console.selects(r"\+ orders")
        await console.no_longer_sees("replicate-to-west")

        console.press("/", *"dead>0", "enter")
        await console.selects("east/payments")
        await console.no_longer_sees("orders")
        console.press("escape")
        await console.sees(r"\+ orders")
        await console.selects(" payments")

        console.press("o", "o")
        await console.sees("ACTIVE↓", "east/orders/.*app")
        await console.selects("east/payments")


async def test_an_entity_has_its_settings_and_rules_beside_its_charts(open_console):
    async with open_console(f"show {CARRIER}", size=WIDE) as console:
        await console.sees("Settings and rules", "0/min", "20┤", "no readings before")
        await console.matches_at_both_sizes("entity")


async def test_an_entity_is_live_and_marks_our_runs_over_any_period(open_console, sandbox):
    async with open_console("fence east/payments --receives --yes", size=WIDE) as console:
        await console.sees(r"Done \(run ")
        console.run("show east/payments")
        await console.sees(r"Dead letters  40", "─ fence ▲", "ReceiveDisabled")
        sandbox.seed_dead("east/payments", 2)
        console.press("T", "T", "T", "ctrl+r")
        await console.sees(r"\[7d\]", r"[A-Z][a-z]{2} \d\d ", "Dead letters  42", "─ fence ▲")
        await console.no_longer_sees("Reading from Azure Monitor")


async def test_replication_shows_the_side_that_serves(open_console, sandbox):
    async with open_console("topology", size=WIDE) as console:
        await console.sees("┏ east/orders", "╭ west/orders", "─ idle ─")
        await console.matches_at_both_sizes("replication")
        sandbox.update("east/orders", status=Status.SEND_DISABLED)
        console.press("ctrl+r")
        await console.sees("╭ east/orders", "FAILED OVER", "┏ west/orders")


async def test_a_low_side_panel_draws_one_chart_whole(open_console):
    async with open_console(size=(120, 20)) as console:
        await console.selects("east/payments")
        await console.sees("Dead letters  40", "0┤")
        assert "│ Active " not in console.text


async def test_geo_dr_shows_both_sides_and_their_readiness(open_console):
    async with open_console("pairs") as console:
        await console.sees("Primary: dr-east", "Secondary: dr-west", "checked at")
        await console.matches_at_both_sizes("geodr")
        console.press("j")
        await console.sees("Behind by", "A planned failover loses nothing")


async def test_readiness_keeps_its_room_beside_stranded_messages(open_console, sandbox, cli):
    sandbox.queue("dr-east/left")
    sandbox.send("dr-east/left", 2)
    assert cli.fork("failover dr --yes").wait() == 0
    async with open_console("pairs") as console:
        console.app.alarms += ["one note", "and another"]
        await console.sees("Stranded: ", "and another", "● SERVES", "│ FAILED OVER at ")


async def test_dead_letters_and_a_check_have_screens_of_their_own(open_console, sandbox):
    async with open_console(size=WIDE) as console:
        console.press("3")
        await console.sees(r"Dead letters  40", r"east/payments +40 .*0/min.*gateway timeout")
        await console.matches_at_both_sizes("dead-letters")
        sandbox.subscription("east/orders/subscriptions/audit")
        console.run("check")
        await console.sees("Checked 7 namespaces", "Fix ")
        await console.matches_at_both_sizes("check")
        console.press("v")
        await console.sees("The selected row", "Rule +entities-differ .*\n.*Fix +Create it")


async def test_help_and_the_palette_lead_to_a_form_on_the_selected_entity(open_console):
    async with open_console() as console:
        await console.selects("east/payments")
        console.press("?")
        await console.matches_at_both_sizes("help")
        console.press("escape", "ctrl+p")
        await console.matches_at_both_sizes("palette")
        console.press(*"export", "enter")
        await console.sees(r"\$ sbconsole export east/payments")
        await console.matches_at_both_sizes("form")
        console.paste("out.jsonl", "down", "space", "enter")
        await console.sees("Wrote 40 messages", "export east/payments out.jsonl --dlq")
