from sbconsole.model.report.blocks import sparkline
from sbconsole.tui.widgets.chart import Mark, Plot, TimeChart

START = 1_700_002_800  # 23:00 UTC
POINTS = [(START + 60 * m, None if 20 < m < 30 else 40 * m) for m in range(61)]
PLOT = Plot("Dead letters", POINTS, START, START + 3_600, marks=[Mark(START + 2_700, "replay")])


async def shown(console, plot=PLOT):
    chart = TimeChart()
    await console.app.view.query_one("#fleet").parent.mount(chart, before=0)
    chart.styles.height = 9
    chart.show(plot)
    await console.sees("replay ")
    await console.until(lambda: len(chart.render().plain.splitlines()) == 9)
    return [line.rstrip() for line in chart.render().plain.splitlines()]


async def test_a_chart_starts_at_zero_leaves_gaps_and_marks_runs(open_console):
    async with open_console(size=(50, 24)) as console:
        assert await shown(console) == [
            "Dead letters  2,400  peak 2,400",
            "  3k┤",
            "    │                                      ⣀⣀⣤⣤⣤⣶⣶",
            "1.5k┤                            ⣀⣀⣠⣤⣤⣴⣶⣾⣿⣿⣿⣿⣿⣿⣿⣿⣿",
            "    │                      ⢠⣶⣶⣶⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿",
            "    │         ⣀⣀⣤⣤⣴⣶⡆      ⢸⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿",
            "   0┤⣀⣠⣤⣴⣶⣶⣾⣿⣿⣿⣿⣿⣿⣿⣿⡇      ⢸⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿⣿",
            "    └───────────┬──────────┬── replay ▲───────────",
            "              23:15      23:30      23:45",
        ]
        lines = await shown(console, PLOT._replace(points=POINTS[-3:]))
        assert "no readings before 23:58" in lines[3]
        assert lines[6] == "   0┤"


async def test_a_chart_is_whole_in_ascii(open_console, cli):
    cli.configure("[console]\nascii = true")
    async with open_console(size=(50, 24)) as console:
        lines = await shown(console)
        assert sum(line.count("*") for line in lines) > 30
        assert not any("\u2800" <= character <= "\u28ff" for character in "".join(lines))


def test_sparklines_share_a_scale_that_starts_at_zero():
    assert sparkline([0, 1, 0, 1]) == "▁▁▁▁"
    assert sparkline([18, 18], top=100) == "▂▂"
    assert sparkline([90_000, None, 90_000]) == "█ █"
