"""What only a real terminal shows: signals, hang-ups, the editor and the way out."""

import signal
import sys

import pytest

from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

LEAVES_THE_ALTERNATE_SCREEN = b"\x1b[?1049l"
ASKS_FOR_THE_MOUSE = b"\x1b[?1000h"


@pytest.fixture(autouse=True)
def _orders(sandbox):
    sandbox.queue("east/orders")
    sandbox.seed_dead("east/orders", 200)


def start_a_slow_replay(terminal):
    terminal.sees("live")
    terminal.type(":replay east/orders --rate 5 --yes\r")
    terminal.sees("Moving: [1-9]")


def assert_stopped_at_a_safe_point(cli, sandbox):
    [run] = cli.json("journal list")["runs"]
    counts = sandbox.counts("east/orders")
    assert (run["status"], run["closed"]) == ("partial", False)
    assert counts.active + counts.dead_letter == 200


def test_without_a_terminal_it_says_what_to_do(cli):
    process = cli.spawn("")
    assert "The console needs a terminal" in process.communicate()[1]
    assert process.returncode == 2


def test_a_lost_terminal_stops_the_run_and_ends_the_process(cli, sandbox):
    with Terminal(cli.words("")) as terminal:
        start_a_slow_replay(terminal)
        terminal.hang_up()
        assert terminal.exit_code() == 4
    assert_stopped_at_a_safe_point(cli, sandbox)


def test_sigterm_stops_the_run_restores_the_terminal_and_says_how_to_go_on(cli, sandbox):
    with Terminal(cli.words("")) as terminal:
        start_a_slow_replay(terminal)
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_code() == 4
    assert b"To go on: journal resume" in terminal.output.split(LEAVES_THE_ALTERNATE_SCREEN)[1]
    assert_stopped_at_a_safe_point(cli, sandbox)


def test_a_run_is_left_going_when_the_console_quits(cli, sandbox):
    cli.configure("[console]\nmouse = false")
    with Terminal(cli.words("")) as terminal:
        terminal.sees("live")
        assert ASKS_FOR_THE_MOUSE not in terminal.output
        terminal.type(":replay east/orders --limit 40 --rate 1 --yes\r")
        terminal.sees("Moving: [1-9]")
        terminal.type("P++++++q")  # It goes on at the rate that it was left with.
        terminal.sees("Quit and leave it going")
        terminal.type("\t\t\r")
        assert terminal.exit_code() == 0
    wait_until(lambda: cli.json("journal list")["runs"][0]["status"] == "done")
    assert sandbox.ids("east/orders") == [f"m{n}" for n in range(1, 41)]


def test_a_message_is_edited_in_the_operators_editor(cli, sandbox, tmp_path):
    editor = tmp_path / "editor.py"
    editor.write_text(
        "import os, pathlib, signal, sys\n"
        "os.kill(os.getppid(), signal.SIGINT)\n"  # as a Ctrl-C in the editor would
        "path = pathlib.Path(sys.argv[1])\n"
        "path.write_text(path.read_text().replace('\"n\"', '\"edited\"'))\n"
    )
    with Terminal(cli.words(""), EDITOR=f"{sys.executable} {editor}") as terminal:
        terminal.sees("live")
        terminal.type(":replay east/orders --seq 1 --edit\r")
        terminal.sees("enter cancel")
        terminal.type("\t\r")
        terminal.sees("Done")
        terminal.type("\rq")
        assert terminal.exit_code() == 0
    assert b'"edited"' in sandbox.messages("east/orders")[0].raw


def test_keys_that_a_stalled_link_delivers_together_each_count(cli, sandbox):
    with Terminal(cli.words("")) as terminal:
        terminal.sees("live")
        terminal.type(":replay east/orders\r")
        terminal.sees("enter cancel")
        terminal.type("\t\x1b\r")
        terminal.sees("Cancelled")
        terminal.type("\x1b\x1b6")
        terminal.sees("journal list")
        terminal.type(":peek east/orders --dlq\r")
        terminal.sees(" 1/")
        terminal.type("\x1b[B\x1bOB")
        terminal.sees(" 3/")
    assert sandbox.counts("east/orders").dead_letter == 200


def test_two_consoles_share_a_state_folder(cli, sandbox):
    with Terminal(cli.words("")) as first, Terminal(cli.words("")) as second:
        start_a_slow_replay(first)
        second.sees("live")
        second.type("6")
        second.sees("running +replay")
        second.type(":replay east/orders --yes\r")
        second.sees("Refused")
        second.type("\x1bX")
        first.sees("Partly done")
    assert_stopped_at_a_safe_point(cli, sandbox)
