"""Choices inside a plan, forms, and runs in progress."""

import re

import pytest


@pytest.fixture(autouse=True)
def _payments(sandbox, cli):
    cli.configure('environment = "production"', under="namespaces.east")
    sandbox.queue("east/payments", requires_duplicate_detection=True)


async def test_a_guards_choice_is_made_inside_the_plan(sandbox, open_console):
    sandbox.seed_dead("east/payments", 3, age=3600)
    async with open_console("replay east/payments") as console:
        await console.sees(r"\( \) auto +\( \) keep +\( \) new")
        await console.matches_at_both_sizes("plan-choice")
        console.press("right", "right", "space")
        await console.sees("replay east/payments --message-id new", "type east")
        await console.matches_at_both_sizes("plan-production")
        console.press(*"east", "enter")
        await console.sees(r"Done \(run ")
    assert len(set(sandbox.ids("east/payments")) - {"m1", "m2", "m3"}) == 3


async def test_only_space_ticks_a_flag_and_yes_does_not_outlive_a_choice(sandbox, open_console):
    sandbox.seed_dead("east/payments", 1)
    async with open_console("replay east/payments --message-id keep --yes") as console:
        await console.sees(r"\[ \] --accept-data-loss", r"\(●\) keep", "space tick")
        console.press("enter", "enter", "space")
        await console.sees(r"\[x\] --accept-data-loss", "type east")
        assert "--yes" not in console.text
        console.press("escape")
        await console.sees("Cancelled")
    assert sandbox.counts("east/payments").dead_letter == 1


async def test_keys_typed_ahead_of_a_plan_never_confirm_it(sandbox, open_console):
    sandbox.seed_dead("east/payments", 1)
    sandbox.fault("east", "throttle")
    async with open_console("replay east/payments --message-id auto") as console:
        console.press(*"east", "enter", "tab", "tab", "enter")
        await console.sees("Cancelled")
    assert sandbox.counts("east/payments").dead_letter == 1


async def test_a_cause_that_still_kills_is_said_with_a_canary_on_offer(sandbox, open_console):
    sandbox.seed_dead("east/payments", 60, reason="timeout")
    async with open_console("replay east/payments --message-id auto") as console:
        await console.sees("Still failing", r"\[ \] --canary 20", "type east")
        console.press("shift+tab", "space")
        await console.sees("--message-id auto --canary 20", "Canary +20 first")


@pytest.mark.parametrize(("newest_reason", "is_said"), [("timeout", True), ("other", False)])
def test_the_shells_plan_looks_past_the_selection(sandbox, cli, newest_reason, is_said):
    sandbox.seed_dead("east/payments", 700, reason="timeout", age=3600)
    sandbox.seed_dead("east/payments", 1, reason=newest_reason)
    plan = cli.json("replay east/payments --seq 1-10 --message-id auto --dry-run")
    assert plan.get("suggested_canary") == (5 if is_said else None)


async def test_the_word_to_type_is_the_first_production_name_on_the_line(
    sandbox, cli, open_console
):
    for name in ("dr-east", "dr-west"):
        cli.configure('environment = "production"', under=f"namespaces.{name}")
    for queue in ("dr-east/q", "east/q", "west/q"):
        sandbox.queue(queue)
    words = {"purge dr/q": "dr", "failover dr": "dr", "move west/q east/q": "east"}
    async with open_console() as console:
        for line, word in words.items():
            console.run(line)
            await console.sees(re.escape(line), f"To go ahead, type {word} ")
            console.press("escape")
        console.run("failover --region eastus")
        await console.sees("To go ahead, type eastus ")
        await console.matches_at_both_sizes("plan-region")


async def test_a_failover_is_a_checklist_that_ticks(start_sandbox, cli_for, cli, open_console):
    slow = start_sandbox(operation_seconds=60)
    cli.config = cli_for(slow).config
    async with open_console("failover dr --yes", size=(120, 40)) as console:
        await console.sees("RUNNING", r"✓ \w+", r"▸ failover", "Azure is working on it")
        await console.matches_at_both_sizes("checklist", "RunsPanel")
        slow.run(slow.cloud.aliases["dr"].settle)
        await console.sees(r"Done \(run ", "✓ failover")
