"""The table, and the panels that show any report."""

from contextlib import asynccontextmanager

import pytest
from textual import events
from textual._compositor import Compositor

from sbconsole.commands.plugins.loading import installed
from sbconsole.commands.registry import Command
from sbconsole.model.report.blocks import Column, Lines, Report, Table
from sbconsole.model.report.column_widths import pad
from sbconsole.model.report.glyphs import to_ascii
from sbconsole.tui.widgets.blocks import block_lines
from sbconsole.tui.widgets.panels import ReportPanels
from sbconsole.tui.widgets.rows import Rows


def table(rows, title="NAME"):
    """Of names, or of names and depths."""
    columns = [
        Column(title, lambda row: row[0], flexible=True),
        Column("DEPTH", lambda row: row[1], numeric=True),
    ]
    pairs = [(row, 0) if isinstance(row, str) else row for row in rows]
    return Table(columns, pairs, key=lambda row: row[0])


def numbered(count):
    return [f"q{number}" for number in range(count)]


def names(rows):
    return [row[0] for row in rows.as_shown().rows]


@pytest.fixture
def showing(monkeypatch, open_console):
    """A console on a command that reports these blocks, and the panels that show them."""

    @asynccontextmanager
    async def opened(*blocks):
        async def handler(context):
            return Report(blocks=blocks)

        monkeypatch.setitem(installed().commands, "x", Command("x", "Reports.", handler))
        async with open_console("x", size=(50, 14)) as console:
            await console.sees("╭─ X ", r"\ds old")
            await console.settles()
            yield console, console.app.view.query_one(ReportPanels)

    return opened


async def test_only_the_rows_on_screen_are_computed_and_the_header_stays(showing):
    asked = set()
    rows = Table([Column("N", lambda n: asked.add(n) or n)], range(10_000))
    async with showing(rows) as (console, _):
        console.press("G")
        await console.sees("│  N ", "▸ 9,999")
    assert len(asked) < 20


async def test_a_long_table_has_a_scrollbar_that_the_wheel_and_a_click_move(showing):
    async with showing(table(numbered(1_000))) as (console, _):
        rows = console.app.view.table
        await console.sees(r"▸ q0 .*▐│")
        rows.post_message(events.MouseScrollDown(rows, 5, 5, 0, 0, 0, False, False, False))
        await console.no_longer_sees(" q0 ")
        area = rows.content_region
        await console.pilot.click(offset=(area.right - 1, area.bottom - 1))
        await console.sees(r"▸ q999 .*▐│")
        assert console.text.count("▐") == 1


async def test_a_click_on_a_row_ends_a_filter_and_leaves_a_command_its_keys(showing):
    def click(x, y):
        """The pilot's own clicks go straight to the screen, and not through the app."""
        for kind in (events.MouseDown, events.MouseUp):
            console.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))

    async with showing(table(numbered(30))) as (console, _):
        console.press("/", "2")
        await console.no_longer_sees(" q0 ")
        click(5, 5)
        await console.selects("q12 ")
        await console.sees("/2 .* 2/12 of 30")
        console.press(":", "p")
        await console.sees(": p")
        click(5, 4)
        console.press(*"eek", "space")
        await console.sees("ADDRESS")
        console.press("escape")
        await console.sees("/2 .* 2/12 of 30")


async def test_our_compositor_draws_what_textuals_would(showing):
    async with showing(table(numbered(30)), Lines(["宽" * 40])) as (console, _):
        console.press(":", "p")  # The bar and its menu lie over the panels.
        await console.sees("peek")
        ours = console.app.screen._compositor
        for lines in (range(14), [2, 3, 9], [13]):
            asked = (ours.size.region, lines.__contains__)
            assert ours._render_chops(*asked) == Compositor._render_chops(ours, *asked)


async def test_the_cursor_passes_between_tables_and_tab_goes_round_them(showing):
    async with showing(table(numbered(50)), table("xy", "OTHER")) as (console, _):
        for keys, row in [("G j", "x"), ("k", "q49"), ("tab", "x"), ("tab", "q0")]:
            console.press(*keys.split())
            await console.selects(f"^ {row} ")


async def test_a_refresh_keeps_the_selected_row_at_its_height_on_screen(showing):
    async with showing(table(numbered(50))) as (console, panels):
        console.press("pagedown", "pagedown", "down")
        await console.selects("q15")
        before = [line[:30] for line in console.text.split("\n")[2:-2]]
        panels.show([table(["new", "now", *numbered(50)])], title="X")
        await console.sees("18/52")
        assert [line[:30] for line in console.text.split("\n")[2:-2]] == before


async def test_the_selection_outlasts_a_table_above_it_and_then_goes_to_its_neighbour(showing):
    async with showing(table("abc")) as (console, panels):
        console.press("G")
        await console.selects("c")
        panels.show([table("xy", "OTHER"), table("zabc")])
        await console.sees("y +0", "z +0", "▸ c")
        panels.show([table("ab")])
        await console.selects("b")


async def test_while_the_first_reading_comes_in_the_cursor_keeps_to_the_top(showing):
    async with showing(Lines(["Reading."])) as (console, panels):
        panels.show([table("b")], settled=False)
        await console.selects("b")
        panels.show([table("ab")])
        await console.selects("a")


async def test_every_line_of_long_text_between_tables_can_be_reached(showing):
    async with showing(table("a"), Lines(numbered(15)), table("x", "OTHER")) as (console, _):
        seen = set()
        while "x" not in console.selected:
            seen.update(console.text.split())
            console.press("down")
            await console.settles()
        assert seen | set(console.text.split()) >= set(numbered(15))


async def test_a_wide_diagram_scrolls_sideways(showing):
    async with showing(Lines(["a" * 55 + "end"], wrap=False)) as (console, _):
        console.press("right")
        await console.sees("aend")


async def test_marks_follow_their_rows_and_leave_out_what_the_filter_hides(showing):
    async with showing(table(["a1", "a2", "b"])) as (console, panels):
        rows = console.app.view.table
        rows.markable = True
        console.press("down", "space", "space")
        await console.sees("2 marked", "● ?a2")
        panels.show([table(["a0", "b", "a1", "a2"])])
        console.press("/", "a", "enter")
        await console.sees("1 marked")
        assert rows.marked == [("a2", 0)]


async def test_the_mouse_selects_a_row_presses_a_key_and_changes_tab(showing):
    async with showing(table(numbered(50))) as (console, _):
        await console.pilot.click(offset=(5, 6))
        await console.selects("q2 ")
        await console.pilot.click(offset=(3, 13))
        await console.sees("The selected row")
        console.press("escape")
        await console.settles()
        await console.pilot.click("#spillover")
        await console.sees("\n Dead letters: spillover ")


async def test_a_cut_address_keeps_its_end_and_can_be_read_in_full(showing):
    address = "east/inventory-events/subscriptions/to-west"
    async with showing(table([address])) as (console, _):
        await console.selects("…/to-west +0")
        console.press("v")
        await console.sees("Name +east/inventory-events/")


async def test_outside_text_is_neither_markup_nor_an_escape_in_any_part(showing):
    text = "[/b]\x1b[2J$x"
    blocks = [table([text], text), Lines([text], title=text)]
    async with showing(*blocks) as (console, _):
        await console.until(lambda: console.text.count(r"[/b]\x1b[2J$x") == 4)
        console.app.say(f"said {text}")
        await console.sees(r"said \[/b\]\\x1b")
        assert "\x1b" not in console.text


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("ORD east", ["east/orders"]),
        ("!east", ["west/orders"]),
        ("depth>0", ["east/orders"]),
        ("dep<=0 orders", ["west/orders"]),
        ("!depth=0", ["east/orders", "east/mail"]),
        ("size>0", []),
    ],
)
def test_what_a_filter_keeps(text, kept):
    rows = Rows(table([("east/orders", 5), ("west/orders", 0), ("east/mail", None)]))
    rows.update(rows.table, text)
    assert names(rows) == kept


def test_a_filter_and_an_order_outlast_a_refresh():
    rows = Rows(table(["a1"]))
    rows.reverse()
    rows.update(table(["a1", "b", "a2"]), "a")
    assert names(rows) == ["a2", "a1"]


def test_numbers_sort_largest_first_and_unknown_last():
    rows = Rows(table([("a", 9), ("b", None), ("c", 1_000), ("d", 0)]))
    rows.measure(range(4), 40)
    rows.sort_by_next_column()
    rows.sort_by_next_column()
    assert names(rows) == ["c", "a", "d", "b"]


def test_a_table_that_is_only_read_wraps_and_loses_nothing():
    lines = block_lines(table([" ".join(numbered(30))]), 40)
    assert {word for line in lines for word in line[0].text.split()} >= set(numbered(30))


@pytest.mark.parametrize("width", [12, 16, 23])
def test_addresses_that_differ_at_the_end_of_a_name_are_not_cut_alike(width):
    addresses = [f"ledger-{side}/statements-{n}" for side in ("east", "west") for n in (1, 2)]
    cut = {pad(address, width) for address in addresses}
    assert (len(cut), set(map(len, cut))) == (4, {width})
    assert pad("contoso-shared-ledger-east", width).endswith("…-east")


def test_ascii_keeps_shapes_and_widths():
    assert to_ascii("╭─┬╮│▁█…→⣀ 日é") == "+-++|_#~>* ???"
