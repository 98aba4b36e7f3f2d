from sbconsole.model.sql import Rule, SqlFilter

S = "east/t/subscriptions/s"


async def confirm(console, *patterns):
    await console.sees("enter cancel", *patterns)
    console.press("tab", "enter")
    await console.sees("To undo", r"Done \(run")
    console.press("escape")


async def test_an_entity_is_changed_compared_and_deleted_by_keys(sandbox, open_console):
    queue, twin = sandbox.queue("east/q"), sandbox.queue("west/q")
    async with open_console("show east/q") as console:
        await console.sees("U set")
        console.press("U")
        await console.matches_at_both_sizes("settings")
        console.press(*"lots", "enter")
        await console.sees("max-size: 'lots' is not")
        console.press("ctrl+u", *"5GB", "enter")
        await confirm(console, "entity set east/q max-size=5GB ", "1GB > 5GB")
        console.press("I", "enter")
        await console.selects("max-size +5GB +1GB")
        console.press("enter")
        await confirm(console, "entity set west/q")
        await console.sees("have the same settings")
        assert queue.settings.max_size_mb == twin.settings.max_size_mb == 5120
        console.press("escape", "ctrl+d")
        await console.sees("Delete queue east/q")


async def test_a_rule_is_edited_and_tested_by_keys(sandbox, open_console):
    sandbox.topic("east/t")
    subscription = sandbox.subscription(S, "n > 1", "SET a = 1")
    async with open_console("status east/t") as console:
        await console.selects("▾ t ")
        console.press("b")
        await console.selects("n > 1")
        await console.matches_at_both_sizes("rules")
        console.press("enter")
        await console.matches_at_both_sizes("rule")
        console.press("0", "down", "down", "ctrl+u", "enter")
        await confirm(console, r"\+ rule: n > 10")
        assert list(subscription.rules) == [Rule("rule", SqlFilter("n > 10"))]
        await console.selects("n > 10")
        console.press("M")
        console.paste("n:int=3", "enter")
        await console.selects("no .*n > 10 is false; n is 3")
        console.press("escape", "escape", "N")
        await console.matches_at_both_sizes("create")
        console.press(*"new", "enter")
        await console.sees("Create subscription east/t/subscriptions/new")
