import json

import pytest

from sbconsole.commands.catalog import BUILT_IN
from sbconsole.commands.registry import Type
from sbconsole.tui.drawing.lines import text_of
from sbconsole.tui.layers.completion import Offer, complete
from sbconsole.tui.layers.field import LONGEST, Field
from sbconsole.tui.layers.history import MOST, LineHistory
from sbconsole.tui.layers.prompts import CommandBar

VALUES = {
    Type.ADDRESS: ["west/east-copy", "east/orders", "east/payments"],
    Type.NAME: ["ledger"],
    Type.RUN: ["0301-1200"],
}


def completion(text):
    return complete(text, BUILT_IN, lambda kind: map(Offer, VALUES.get(kind, [])))


def bar_after(tmp_path, *keys, earlier=()):
    history = LineHistory(tmp_path)
    for line in earlier:
        history.add(line)
    bar = CommandBar(Field(), lambda _: None, completion, history)
    for key in keys:
        bar.press(key)
    return bar


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("pee", ["peek"]),
        ("sbconsole pee", ["peek"]),
        ("journal res", ["resume"]),
        ("peek east", ["east/orders", "east/payments", "west/east-copy"]),
        ("peek --limit 5 pay", ["east/payments"]),
        ("peek east/orders --d", ["--dlq"]),
        ("peek east/orders --dlq --d", []),
        ("peek east/orders --where 'a --d", []),
        ("replay east/orders --message-id ", ["auto", "keep", "new"]),
        ("failover ", ["ledger"]),
        ("journal show ", ["0301-1200"]),
    ],
)
def test_what_is_offered(text, offered):
    assert [offer.word for offer in completion(text).offers] == offered


def test_tab_takes_a_sole_offer_and_goes_round_several(tmp_path):
    bar = bar_after(tmp_path, *"pee", "tab", *"east/", "tab", "tab")
    assert bar.field.text == "peek east/payments"


def test_up_recalls_only_lines_that_start_with_what_was_typed(tmp_path):
    bar = bar_after(tmp_path, "p", "up", earlier=["peek east/orders", "status"])
    assert bar.field.text == "peek east/orders"


def test_a_command_pasted_over_several_lines_becomes_one_and_does_not_run(tmp_path):
    bar = bar_after(tmp_path)
    bar.paste("peek east/orders\\\r\n    --dlq\n")
    assert (bar.field.text, bar.is_open) == ("peek east/orders --dlq", True)


def test_a_paste_that_is_too_long_is_not_cut_short():
    field = Field("replay ")
    field.paste("x" * LONGEST)
    assert field.text == "replay "


def test_ctrl_w_deletes_one_part_of_an_address():
    field = Field("peek east/orders ")
    field.press("ctrl+w")
    assert field.text == "peek east/"


def test_a_long_line_wraps_whole():
    lines = Field("0123456789" * 3, at=4).lines(": ", 12)
    assert "".join(map(text_of, lines)) == ": " + "0123456789" * 3
    assert len(lines) == 3


def test_history_is_private_versioned_and_bounded(tmp_path):
    path = tmp_path / "lines.json"
    path.write_text(json.dumps({"version": 1, "lines": [str(n) for n in range(MOST)]}))
    LineHistory(tmp_path).add("status")
    stored = json.loads(path.read_text())
    assert (stored["version"], len(stored["lines"]), stored["lines"][-1]) == (1, MOST, "status")
    assert path.stat().st_mode & 0o777 == 0o600


def test_two_consoles_keep_each_others_history(tmp_path):
    one, other = LineHistory(tmp_path), LineHistory(tmp_path)
    one.add("status")
    other.add("pairs")
    assert LineHistory(tmp_path).lines == ["status", "pairs"]


def test_a_line_with_a_secret_is_not_kept(tmp_path):
    LineHistory(tmp_path).add("status Endpoint=sb://x/;SharedAccessKey=abc")
    assert LineHistory(tmp_path).lines == []


def test_a_newer_history_is_left_alone(tmp_path):
    (tmp_path / "lines.json").write_text('{"version": 2}')
    LineHistory(tmp_path).add("status")
    assert (tmp_path / "lines.json").read_text() == '{"version": 2}'


def test_a_damaged_history_is_started_afresh(tmp_path):
    (tmp_path / "lines.json").write_bytes(b"\xff{")
    LineHistory(tmp_path).add("status")
    assert LineHistory(tmp_path).lines == ["status"]
