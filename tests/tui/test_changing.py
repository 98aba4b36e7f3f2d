import asyncio

import pytest


@pytest.fixture(autouse=True)
def _orders(sandbox):
    sandbox.queue("east/orders")
    sandbox.seed_dead("east/orders", 3)


@pytest.fixture
def production(cli):
    cli.configure('environment = "production"', under="namespaces.east")


async def test_a_key_plans_a_replay_and_shows_its_line_and_then_the_result(sandbox, open_console):
    async with open_console("status east") as console:
        await console.selects("orders")
        console.press("r")
        await console.sees(r"\$ sbconsole replay east/orders", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
        await console.matches_at_both_sizes("result")
        console.press("escape", "6")
        await console.selects("done +replay east/orders")
        await console.matches_at_both_sizes("journal")
    assert sandbox.ids("east/orders") == ["m1", "m2", "m3"]


async def test_a_stray_enter_cancels(sandbox, open_console):
    async with open_console("replay east/orders") as console:
        await console.sees("enter cancel")
        console.press("enter")
        await console.sees("Cancelled. Nothing has changed.")
    assert sandbox.counts("east/orders").dead_letter == 3


@pytest.mark.usefixtures("production")
async def test_in_production_only_the_typed_name_goes_ahead(sandbox, open_console):
    async with open_console("replay east/orders --message-id keep") as console:
        await console.sees("PRODUCTION  read-write", "To go ahead, type east")
        await console.sees("the name, then enter go ahead")
        console.press(*"west", "enter")
        await console.sees("does not match")
        assert sandbox.counts("east/orders").dead_letter == 3
        console.press("ctrl+u", *"east", "enter")
        await console.sees(r"Done \(run ")
    assert sandbox.counts("east/orders").dead_letter == 0


@pytest.mark.usefixtures("production")
async def test_a_refusal_puts_the_line_back_and_offers_its_flag(sandbox, open_console):
    sandbox.queue("east/payments", requires_duplicate_detection=True)
    sandbox.seed_dead("east/payments", 1)
    async with open_console("replay east/payments") as console:
        await console.sees("needs your choice", "e edit the line")
        console.press("e", "tab")
        await console.sees(": replay east/payments --message-id")


async def test_a_read_only_console_says_so_and_refuses(sandbox, open_console):
    async with open_console("replay east/orders --yes", read_only=True) as console:
        await console.sees("  read-only", "Refused: This session is read-only")
    assert sandbox.counts("east/orders").dead_letter == 3


async def test_a_run_is_paused_slowed_and_stopped_while_the_screen_is_used(sandbox, open_console):
    sandbox.seed_dead("east/orders", 400)
    async with open_console("replay east/orders --rate 8 --yes") as console:
        await console.sees("RUNNING", "limit 8/s", "P pause")
        console.press("P", "-", "6")
        await console.sees("PAUSED", "limit 4/s", "running +replay")
        console.press("S", "tab", "enter")
        await console.sees("Partly done", "journal resume")
    counts = sandbox.counts("east/orders")
    assert counts.dead_letter > 0
    assert counts.active + counts.dead_letter == 403


async def test_quitting_during_a_run_asks_first(sandbox, open_console):
    sandbox.seed_dead("east/orders", 400)
    async with open_console("replay east/orders --rate 8 --yes") as console:
        await console.sees("RUNNING")
        console.press("q")
        await console.sees("1 run is still going")
        await console.matches_at_both_sizes("question")
        console.press("enter")
        await console.no_longer_sees("still going")
        await console.sees("RUNNING")


async def test_a_result_waits_until_the_operator_has_finished_typing(sandbox, open_console):
    sandbox.seed_dead("east/orders", 400)
    async with open_console("replay east/orders --rate 8 --yes") as console:
        await console.sees("RUNNING")
        console.press(":", *"stat")
        await console.sees(": stat")
        console.app.runs[0].stop("the test has begun to type")
        await console.until(lambda: "replay east/orders" in console.app.transcript.as_script())
        console.press(*"us")
        await console.sees(": status")
        assert "(run " not in console.text
        console.press("enter")
        await console.sees(r"Partly done \(run ")


async def test_a_script_that_made_changes_is_not_run_again_by_a_refresh(tmp_path, open_console):
    (tmp_path / "s").write_text("replay east/orders\n")
    async with open_console("run s --yes") as console:
        await console.sees("> replay east/orders")
        await console.no_longer_sees("RUNNING")
        console.press("ctrl+r")
        await console.sees("This made changes")


async def test_a_failover_runs_from_the_pairs_view(cli, open_console):
    async with open_console("pairs") as console:
        await console.sees("dr +geo-dr +dr-east")
        console.press("/", *"geo-dr", "enter")
        await console.selects("geo-dr")
        console.press("F")
        await console.sees(r"\$ sbconsole failover dr", "enter cancel")
        await console.sees(r"1 step CANNOT BE UNDONE: failover")
        await console.matches_at_both_sizes("plan-failover")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ", r"(?s)Done, and verified.*Timeline")
        console.press("escape")
        await console.selects("dr +geo-dr +dr-west")


async def test_a_long_plan_keeps_its_cost_by_the_buttons(sandbox, cli, open_console):
    sandbox.queue("dr-east/payments")
    sandbox.send("dr-east/payments", 3)
    assert cli.fork("failover dr --yes").wait() == 0
    async with open_console("failback dr --stranded move --delete-entities") as console:
        await console.sees("enter cancel", "CANNOT BE UNDONE: rescue", "at risk: 3 may be repeated")
        await console.no_longer_sees("CRIT dr: The alias")


async def test_copies_that_expire_while_a_takeover_waits_are_reported(sandbox, cli, open_console):
    cli.configure('[groups.g]\npattern = "active-passive"\nmembers = ["east/q", "west/q"]')
    assert cli.fork("replicate apply g --yes").wait() == 0
    sandbox.send("east/q", "expired", age=400)
    async with open_console("replicate run g --until-empty") as console:
        await console.sees("enter cancel", r"at\W+least\W+1\W+message")
        sandbox.send("east/q", "expired-since", age=300)
        await asyncio.sleep(1.1)  # a plan younger than a second is not checked again
        console.press("tab", "enter")
        await console.sees(r"Done \(run ", r"at\W+least\W+2\W+messages")


async def test_the_next_command_can_be_typed_over_a_result(open_console):
    async with open_console("replay east/orders --yes") as console:
        await console.sees(r"Done \(run ")
        console.run("peek east/orders")
        await console.sees("› peek east/orders ", "m3")


async def test_views_that_read_once_are_read_again_after_a_change(open_console):
    async with open_console("triage east/orders") as console:
        await console.sees("3 +100% +Failed", r"\ds old")
        console.run("peek east/orders --dlq")
        await console.selects("m1")
        console.press("G")
        await console.selects("m3")
        console.run("replay east/orders --seq 1 --yes")
        await console.sees(r"Done \(run ")
        console.press("escape")
        await console.sees(" 2/2 ")
        await console.selects("m3")
        console.press("escape")
        await console.sees("2 +100% +Failed")
