"""Reading messages, and acting on the marked ones."""

import json

import pytest

from sbconsole.amqp.message import Message
from sbconsole.amqp.values import Timestamp


def message(name, body, **properties):
    return Message().edit(fields={"message_id": name}, properties=properties, body=body.encode())


@pytest.fixture(autouse=True)
def _payments(sandbox):
    sandbox.queue("east/payments")
    for n, reason in enumerate(["timeout", "timeout", "fraud", "currency"], 1):
        body = json.dumps({"amount": n * 10, "card": {"brand": "visa", "token": f"tok_{n}"}})
        sandbox.seed_dead("east/payments", message(f"pay-{n}", body, tenant="shop"), reason=reason)


async def test_marked_messages_are_replayed_with_one_key(sandbox, open_console):
    async with open_console("peek east/payments --dlq") as console:
        await console.selects("pay-1")
        console.press("space", "down", "space")
        await console.matches_at_both_sizes("messages")
        console.press("r")
        await console.sees("replay east/payments --seq 1,3", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
    assert sandbox.ids("east/payments") == ["pay-1", "pay-3"]


async def test_marked_groups_are_exported_moved_and_deleted(sandbox, tmp_path, open_console):
    sandbox.queue("east/parked")
    async with open_console("triage east/payments") as console:
        await console.selects("50% +timeout")
        console.press("down", "space", "space")
        await console.matches_at_both_sizes("triage")
        console.press("x", "enter")
        await console.sees("Wrote 2 messages")
        console.press("escape", "m")
        console.paste("east/parked", "enter")
        await console.sees("Move 2 dead letters", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
        console.press("escape")
        await console.sees("2 dead letters in")
        console.press("ctrl+d")
        await console.sees("Purge 2 dead letters", "enter cancel")
        console.press("tab", "enter")
        await console.sees("Purged 2")
    assert sandbox.ids("east/parked") == ["pay-3", "pay-4"]
    assert sandbox.counts("east/payments").dead_letter == 0
    assert "pay-4" in next(tmp_path.glob("*.jsonl")).read_text()


async def test_marked_messages_are_edited_in_turn(sandbox, open_console):
    async with open_console("peek east/payments --dlq") as console:
        console.app.edit = lambda text: text.replace("visa", "amex")
        await console.selects("pay-1")
        console.press("space", "space", "E")
        for number in (1, 2):
            await console.sees(f"--edit --seq {number}", "enter cancel")
            console.press("tab", "enter")
            await console.sees(r"Done \(run ")
            console.press("escape")
    assert [b"amex" in each.raw for each in sandbox.messages("east/payments")] == [True, True]


async def test_an_edit_outlasts_a_choice_in_its_plan(sandbox, cli, open_console):
    cli.configure('environment = "production"', under="namespaces.east")
    sandbox.queue("east/once", requires_duplicate_detection=True)
    sandbox.seed_dead("east/once", message("m", '"visa"'))
    async with open_console("peek east/once --dlq") as console:
        edits = iter(["amex", "visa"])
        console.app.edit = lambda text: text.replace("visa", next(edits))
        await console.selects("visa")
        console.press("E")
        await console.sees("space choose")
        console.press("space")
        await console.sees("type east")
        console.press(*"east", "enter")
        await console.sees(r"Done \(run ")
    assert b"amex" in sandbox.messages("east/once")[0].raw


async def test_marked_messages_are_patched_as_they_are_replayed(sandbox, open_console):
    async with open_console("peek east/payments --dlq") as console:
        await console.selects("pay-1")
        console.press("space", "space", "u")
        console.paste("SET body.amount = 7", "enter")
        await console.sees("--seq 1-2", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
    assert [b'"amount": 7' in each.raw for each in sandbox.messages("east/payments")] == [True] * 2


async def test_a_body_is_highlighted_folded_and_searched(open_console):
    async with open_console("peek east/payments --dlq", size=(120, 24)) as console:
        await console.selects("pay-1")
        console.press("enter")
        await console.sees("fold all", "tok_1")
        await console.matches_at_both_sizes("message")
        segments = [segment for strip in console.strips for segment in strip]
        colours = {s.style.color for s in segments if s.text in ('"brand"', '"visa"', "10")}
        assert len(colours) == 3
        console.press("f")
        await console.sees('"card": { … 2 lines')
        assert "tok_1" not in console.text
        console.press("/", *"TOK", "enter")
        await console.sees("tok_1", "match 1 of 2")
        console.press(".")
        await console.sees("match 2 of 2")


async def test_xml_folds_and_is_never_markup(sandbox, open_console):
    sandbox.seed("east/payments", message("x", "<a><b><c>[bold]hi[/]</c></b></a>"))
    async with open_console("peek east/payments") as console:
        await console.sees(r"Body \(xml\)", r"  <c>\[bold\]hi\[/\]</c>")
        console.press("f")
        await console.sees("<b> … 1 line")


async def test_chosen_columns_show_fields_but_not_masked_ones(cli, open_console):
    cli.configure('mask = ["body.card.token"]', under="namespaces.east")
    async with open_console("peek east/payments --dlq", size=(160, 30)) as console:
        await console.selects("pay-1")
        console.press("C")
        console.paste("body.amount, body.card.token tenant", "enter")
        await console.sees(r"pay-2 +timeout +20 +\*\*\* +shop")
        assert "tok_" not in console.text


async def test_a_session_and_a_due_time_get_columns(sandbox, open_console):
    sandbox.queue("east/sessions", requires_session=True)
    later = {"x-opt-scheduled-enqueue-time": Timestamp(4_102_444_800_000)}
    sandbox.send("east/sessions", Message().edit(fields={"group_id": "A-7"}, annotations=later))
    async with open_console("peek east/sessions", size=(160, 30)) as console:
        await console.sees("SESSION +DUE", "A-7 +2100")


async def test_compare_jumps_between_differences(open_console):
    async with open_console("compare east/payments:dlq:1 east/payments:dlq:2") as console:
        await console.selects('≠ Body line 2 +"amount": 10')
        await console.matches_at_both_sizes("compare")
        console.press(".")
        await console.selects("tok_1")
        console.press(".")
        await console.selects("Sequence number")
        console.press(",")
        await console.selects("tok_1")
        console.press("up")
        await console.selects('"brand"')
