"""Acting on the groups of a glob, and on those of an error queue."""

from tests.support.sandbox import message


async def test_a_glob_s_marked_groups_are_patched_and_replayed_in_one_plan(sandbox, open_console):
    for name in "ab":
        sandbox.queue(f"east/{name}")
        sandbox.seed_dead(f"east/{name}", 2, reason="Timeout")
    sandbox.seed_dead("east/b", message(id="x"), reason="Fraud")
    async with open_console("triage east/*") as console:
        await console.selects("Timeout +2 entities")
        console.press("m")
        await console.sees("These lie in 2 entities")
        console.press("enter")
        await console.sees("Timeout +east/a", "Timeout +east/b")
        console.press("ctrl+a", "r")
        await console.sees("Replay 2 dead letters of east/[ab]", "enter cancel")
        console.press("escape")
        await console.no_longer_sees("enter cancel")
        console.press("escape")
        await console.selects("2 entities")
        console.press("space", "space", "u")
        console.paste("SET fixed = 1", "enter")
        await console.sees(r"Replay 5 dead letters of east/\*", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
    copies = [*sandbox.messages("east/a"), *sandbox.messages("east/b")]
    assert [copy.properties["fixed"] for copy in copies] == [1] * 5


async def test_a_group_of_an_error_queue_is_sent_home(sandbox, open_console):
    for name in ("error", "sales", "refunds"):
        sandbox.queue(f"east/{name}")
    sandbox.seed(
        "east/error",
        [message(id=name, **{"NServiceBus.FailedQ": "sales"}) for name in "ab"],
        message(id="c", **{"rbs2-source-queue": "refunds"}),
    )
    async with open_console("triage east/error --active") as console:
        await console.selects("sales")
        assert console.app.view.actions["dead-letter"].startswith("dead-letter east/error --where")
        console.press("H")
        await console.sees("Return 2 messages", "east/sales +2", "enter cancel")
        console.press("tab", "enter")
        await console.sees(r"Done \(run ")
    assert (sandbox.ids("east/sales"), sandbox.ids("east/error")) == (["a", "b"], ["c"])
