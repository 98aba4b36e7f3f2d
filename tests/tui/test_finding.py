"""Finding messages, and watching them arrive."""

from sbconsole.amqp.values import Timestamp
from tests.support.sandbox import message


async def test_a_match_is_opened_and_acted_on(sandbox, open_console):
    for name in ("east/orders", "west/orders"):
        sandbox.queue(name)
        sandbox.seed(name, 3)
    sandbox.seed_dead("west/orders", message('{"order": "A-12345"}', "the-one"))
    async with open_console() as console:
        await console.sees("7/7 live")
        console.press("ctrl+g")
        console.paste("a-12345", "enter")
        await console.sees("1 match in 7 messages")
        await console.selects("west/orders +dead +4 +the-one")
        await console.matches_at_both_sizes("find")
        console.press("enter")
        await console.sees("peek west/orders --dlq --seq 4", "match 1 of 1")
        console.press("escape", "r")
        await console.sees("Replay 1 ", "replay west/orders --seq 4")


async def test_end_reaches_the_newest_and_following_keeps_to_them(sandbox, open_console):
    sandbox.queue("east/orders")
    sandbox.seed("east/orders", 3_000)
    async with open_console("peek east/orders") as console:
        await console.selects("m1 ")
        console.press("end")
        await console.selects("m3000")
        await console.sees(r"250/250 \(3,000 in all\)")
        console.press("L")
        await console.sees("A fast consumer", "20/20")
        sandbox.send("east/orders", "arrival")
        await console.selects("arrival")


async def test_a_tap_shows_its_messages_and_ends_with_its_view(sandbox, open_console):
    topic = sandbox.topic("east/events", "billing")
    async with open_console("peek east/events/subscriptions/billing") as console:
        await console.sees("No messages")
        console.press("ctrl+t")
        await console.sees("Tap east/events through", "enter cancel")
        console.press("tab", "enter")
        await console.sees("Waiting for a message", "esc end the tap")
        sandbox.send("east/events", "first", "second")
        await console.selects("second")
        await console.matches_at_both_sizes("tap")
        console.press("escape")
        await console.sees("Saw 2 messages. The subscription is deleted.")
    assert [each.name for each in sandbox.run(topic.subscriptions)] == ["billing"]


async def test_marked_messages_are_dead_lettered_or_activated(sandbox, open_console):
    sandbox.queue("east/jobs")
    later = {"x-opt-scheduled-enqueue-time": Timestamp(4_102_444_800_000)}
    sandbox.send("east/jobs", "poison", "toxic", message("{}", "later").edit(annotations=later))
    async with open_console("peek east/jobs") as console:
        await console.selects("poison")
        console.press("V")
        await console.sees("Only a scheduled or deferred message")
        for keys, line in ((["space", "space", "D"], "dead-letter .* 1-2"), (["V"], "activate")):
            console.press(*keys)
            await console.sees(f"sbconsole {line}", "enter cancel")
            console.press("tab", "enter")
            await console.sees(r"Done \(run ")
            console.press("escape")
            await console.sees("1/1")
    assert sandbox.ids("east/jobs", dlq=True) == ["poison", "toxic"]
    assert sandbox.counts("east/jobs")[:3] == (1, 2, 0)
