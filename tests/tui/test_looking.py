import shlex
from pathlib import Path

import pytest

from sbconsole.commands.parser import Options, parse
from sbconsole.commands.scripting.script_text import read_script
from sbconsole.config import bundled
from tests.support.sandbox import message
from tests.support.servers import serving


@pytest.fixture(autouse=True)
def _orders(sandbox):
    sandbox.queue("east/mail")
    sandbox.queue("east/orders")
    sandbox.seed_dead("east/orders", message('{"total": 12}', "first", tenant="acme"), "second")


async def test_enter_drills_from_entity_to_message_and_escape_comes_back(open_console):
    async with open_console("status east") as console:
        await console.sees(" orders +0")
        console.press("down", "enter")
        await console.sees("status east › peek east/orders --dlq", "second")
        console.press("enter")
        await console.sees('"total": 12', "tenant +string +acme", "--seq 1")
        console.press("escape", "escape")
        await console.selects(" orders")


async def test_a_live_view_follows_the_service_and_keeps_the_selection(sandbox, open_console):
    async with open_console("status east") as console:
        await console.sees(" orders +0")
        console.press("down")
        sandbox.queue("east/archive")
        console.press("ctrl+r")
        await console.sees(" archive")
        await console.selects(" orders")


async def test_keys_typed_ahead_of_a_tab_act_on_its_rows(open_console):
    async with open_console() as console:
        await console.sees(r"read-write  as oncall@contoso\.example +7/7 live")
        console.press("2", "down", "down", "d")
        await console.sees("Entities › peek east/orders --dlq")


async def test_the_replication_view_opens_on_the_diagram_of_what_is_wrong(
    sandbox, cli, open_console
):
    mesh = [f"{side}/stock" for side in ("east", "west", "north", "shared")]
    cli.configure(f'[groups.stock]\npattern = "all-active"\nmembers = {mesh}')
    cli.configure('[groups.t]\npattern = "active-passive"\nmembers = ["east/t", "west/t"]')
    for group in ("stock", "t"):
        assert cli.fork(f"replicate apply {group} --yes").wait() == 0
    sandbox.send("east/t", "late", age=100)
    async with open_console() as console:
        console.press("4")
        await console.selects("t +active-passive +east +CRIT")
        await console.sees("▸ t \\(active-passive", "1 waiting, lag .*▶", "the 2m TTL")
        await console.sees("┏ east/stock", "─ idle ─+▶ north/stock")
        console.press("p")
        await console.sees("Replication › peek east/t/subscriptions/replicate-to-west")


async def test_a_dead_namespace_is_counted_and_its_note_stays_in_view(sandbox, open_console):
    sandbox.fault("north", "outage")
    async with open_console("status", timeout=1) as console:
        await console.sees("6/7 live", r"! north: (?!no answer yet)")


async def test_notes_that_are_cut_can_be_read_in_full(open_console):
    async with open_console("journal list") as console:
        console.app.alarms += [f"{side}: {'the link is down, ' * 6}still." for side in "ab"]
        await console.sees("n in full")
        console.press("n")
        await console.matches_at_both_sizes("notes")


async def test_a_filter_narrows_as_it_is_typed_and_escape_clears_it(open_console):
    async with open_console("status east") as console:
        await console.sees(" mail +0")
        console.press("/", *"ord")
        await console.no_longer_sees("mail")
        console.press("enter", "escape")
        await console.sees(" mail +0")


async def test_messages_are_read_only_as_the_operator_scrolls(sandbox, open_console):
    sandbox.seed("east/mail", 300)
    async with open_console("peek east/mail") as console:
        await console.sees(r"1/250\+ \(300 in all\)")
        console.press("G")
        await console.selects("m300")


async def test_the_where_key_puts_the_cursor_inside_a_filter(open_console):
    async with open_console("peek east/orders --dlq") as console:
        await console.sees("second")
        console.press("w")
        console.paste("tenant = 'acme'", "enter")
        await console.sees("--where \"tenant = 'acme'\"", "first", " 1/1 ")


async def test_copies_are_shown_side_by_side_with_their_differences(sandbox, open_console):
    sandbox.seed("east/mail", *(message(body, "same") for body in ("one", "one", "two")))
    async with open_console("dedup-audit east/mail") as console:
        await console.selects("same")
        console.press("enter")
        await console.sees("east/mail #1 +east/mail #3", "≠ Body line 1 +one +two")


async def test_text_from_a_message_is_neither_markup_nor_an_escape(sandbox, open_console):
    sandbox.seed("east/mail", message("[/bold] $x", "[red]a", note="\x1b]0;title\x07"))
    async with open_console("peek east/mail", size=(160, 50)) as console:
        await console.sees(r"\[red\]a", r"\[/bold\] \$x", r"1b\]0;title")
        assert "\x1b" not in console.text


async def test_a_wrong_command_stays_in_the_bar_and_a_wrong_address_is_explained(open_console):
    async with open_console("peak east/orders") as console:
        await console.sees("Did you mean peek", ": peak east/orders")
        console.press("escape")
        console.run("peek east/ordres")
        await console.sees("Did you mean east/orders")
        console.run("peek --help")
        await console.sees("Usage: sbconsole peek")


async def test_search_goes_to_an_address(open_console):
    async with open_console("status east") as console:
        await console.sees(" orders +0")
        console.press("ctrl+p", *"ordrs queue", "enter")
        await console.sees("› status east/orders")


async def test_a_remapped_key_works_and_is_the_one_shown(cli, open_console):
    cli.configure('[console.keys]\npeek = "f2"')
    async with open_console("status east") as console:
        await console.selects(" mail")
        console.press("down")
        await console.sees("f2 peek")
        console.press("f2")
        await console.sees("› peek east/orders ")


async def test_the_command_line_is_copied_ready_for_a_shell(open_console):
    async with open_console("peek east/orders --dlq") as console:
        console.press("y")
        await console.sees("Sent to the clipboard")
        assert console.app.clipboard == "sbconsole peek east/orders --dlq"


async def test_the_copied_line_keeps_the_sessions_config_and_state(cli, open_console):
    options = {"config": cli.config, "state_dir": Path("my state"), "read_only": True}
    async with open_console("status east", **options) as console:
        console.press("y")
        await console.sees("Sent to the clipboard")
        copied = parse(shlex.split(console.app.clipboard)[1:])
    assert copied.options == Options(**options | {"state_dir": Path.cwd() / "my state"})
    assert copied.arguments["glob"] == "east"


async def test_a_read_that_failed_is_saved_as_a_comment(tmp_path, open_console):
    async with open_console("peek east/nowhere") as console:
        await console.sees("does not exist")
        console.run("status nowhere")
        await console.sees("no namespace")
        console.run("peek east/mail")
        await console.sees("No messages")
        console.press("W", "ctrl+u", "s", "enter")
        await console.sees("Saved")
    assert (tmp_path / "s").read_text().splitlines()[2:] == [
        "# failed: peek east/nowhere",
        "# failed: status nowhere",
        "peek east/mail",
    ]


async def test_saving_never_overwrites(tmp_path, open_console):
    (tmp_path / "a").write_text("mine")
    async with open_console("status east") as console:
        await console.sees(" orders +0")
        console.press("ctrl+s", "ctrl+u", "a", "enter")
        await console.sees(r"File\W+exists")
        console.press("b", "enter")
        await console.sees("Saved")
    assert (tmp_path / "a").read_text() == "mine"
    assert "east/orders" in (tmp_path / "ab").read_text()


async def test_the_session_is_saved_as_a_script_that_run_reads_back(tmp_path, open_console):
    lines = ["status east", """peek east/orders --where 'body = '"'"'$5 #1'"'"''"""]
    async with open_console(lines[0]) as console:
        console.run(lines[1])
        console.press("W", "ctrl+u", "s", "enter")
        await console.sees("Saved")
    first, second = (step.invocation for step in read_script(tmp_path / "s", []))
    assert (first.line, second.arguments["where"]) == (lines[0], "body = '$5 #1'")


async def test_a_locale_without_utf8_gets_plain_ascii(monkeypatch, open_console):
    monkeypatch.setattr("locale.getencoding", lambda: "ANSI_X3.4-1968")
    async with open_console("status east") as console:
        await console.sees("> +mail")
        console.press("?")
        await console.sees(r"\+- Keys")
        assert console.text.isascii()


async def test_without_colour_the_selection_is_still_marked(monkeypatch, open_console):
    monkeypatch.setenv("NO_COLOR", "1")
    async with open_console("status east") as console:
        await console.selects(" mail")
        styles = {segment.text: segment.style for strip in console.strips for segment in strip}
    assert all(style.color.is_default and style.bgcolor.is_default for style in styles.values())
    assert next(style for text, style in styles.items() if " mail" in text).reverse


async def test_a_users_theme_is_used_and_a_bad_one_is_named(tmp_path, cli, open_console):
    folder = tmp_path / "config/sbconsole/themes"
    folder.mkdir(parents=True)
    dark = (bundled.folder("themes") / "dark.toml").read_text()
    (folder / "mine.toml").write_text(dark.replace("#232832", "#123456"))
    (folder / "bad.toml").write_text("[styles]")
    cli.configure('[console]\ntheme = "Mine"')
    async with open_console(size=(200, 24)) as console:
        await console.sees("bad.toml: styles.plain is missing")
        assert next(iter(console.strips[0])).style.bgcolor.name == "#123456"


async def test_any_size_of_terminal_is_survived(open_console):
    async with open_console("peek east/orders --dlq") as console:
        await console.sees("second")
        console.press("?")
        for size in [(3, 2), (31, 11), (200, 60)]:
            await console.pilot.resize_terminal(*size)
        console.press("escape")
        await console.sees("BODY", "│ Sequence number")


async def test_findings_are_posted_and_a_failure_to_post_is_said(cli, open_console):
    with serving(lambda *_: (500, {})) as hook:
        cli.configure(f'[plugins.webhook]\nurl = "{hook.url}"\nfindings = "warning"')
        async with open_console() as console:
            await console.sees("Not notified: The webhook answered HTTP 500")
    assert "east/orders" in hook.seen[0][1]


async def test_a_throttled_namespace_shows_its_age_while_the_others_update(sandbox, open_console):
    sandbox.queue("west/mail")
    async with open_console("status", size=(160, 24)) as console:
        await console.sees("7/7 live", "▾ west +0 ")
        sandbox.fault("east", "throttle")
        sandbox.seed("west/mail", 7)
        console.press("ctrl+r")
        await console.sees("6/7 live", " mail +7 ", r" orders +0 .* 2 .*\ds old")


async def test_three_thousand_subscriptions_can_be_filtered_and_opened(sandbox, open_console):
    for topic in "abc":
        sandbox.topic(f"west/{topic}", *(f"s{number}" for number in range(1000)))
    async with open_console("status west") as console:
        await console.sees("1/3,003")
        console.press("/")
        console.paste("c/subscriptions/s999", "enter", "p")
        await console.sees("peek west/c/subscriptions/s999")
