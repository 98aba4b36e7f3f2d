async def test_a_finding_is_acknowledged_and_brought_back(sandbox, cli, open_console):
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 2)
    async with open_console(read_only=True) as console:
        await console.selects("WARN +east/q")
        console.press("z")
        console.paste("Ana's on it", "enter")
        await console.sees("nothing +1 acknowledged", "ACK +east/q .*Ana's on it")
        console.press("z")
        await console.sees("Needs attention +1 warning", "No longer acknowledged")


async def test_a_note_reaches_the_report_which_is_saved_as_markdown(open_console, tmp_path):
    async with open_console() as console:
        console.press("J")
        console.paste("it's Bo's now", "enter")
        await console.sees("Noted at")
        await console.sees("7/7 live")
        console.press("Z")
        await console.sees("Still owed", "it's Bo's now")
        await console.matches_at_both_sizes("report")
        console.press("ctrl+s", "enter")
        await console.sees("Saved")
    [saved] = tmp_path.glob("*.md")
    assert saved.read_text().startswith("# Hand-over report\n")
