async def test_a_message_is_sent_from_an_entitys_row(sandbox, open_console):
    sandbox.queue("east/q")

    async with open_console("show east/q") as console:
        await console.sees("Lock duration")
        console.press("ctrl+n")
        await console.sees("Send a body")
        await console.matches_at_both_sizes("send")
        console.press(*"ping", "enter")
        await console.sees("Send 1 message", "enter cancel")
        console.press("tab", "enter")
        await console.sees("Sent 1 message")
    assert [message.body.values for message in sandbox.messages("east/q")] == [[b"ping"]]
