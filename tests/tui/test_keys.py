import pytest

from sbconsole.config.loading import load
from sbconsole.model.errors import BadInput


def keys_from(tmp_path, text):
    path = tmp_path / "config.toml"
    path.write_text(f'[namespaces.east]\nhost = "east.example"\n[console.keys]\n{text}\n')
    return load(path).console.actions_by_key()


def test_a_remapped_action_loses_its_usual_key(tmp_path):
    keys = keys_from(tmp_path, 'Replay = [" F5 ", "Ctrl+X"]')
    assert (keys["f5"], keys["ctrl+x"], keys.get("r")) == ("replay", "replay", None)


def test_two_actions_can_swap_keys(tmp_path):
    keys = keys_from(tmp_path, 'replay = "p"\npeek = "r"')
    assert (keys["p"], keys["r"]) == ("replay", "peek")


def test_an_action_can_have_no_key(tmp_path):
    assert "failover" not in keys_from(tmp_path, "failover = []").values()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('replay = "p"', "'p' is the key of both peek and replay"),
        ('repaly = "x"', "keys.repaly: unknown action. Did you mean replay"),
        ('replay = "hyper+x"', "keys.replay: 'hyper.x' is not a key"),
        ('replay = "ctrl+m"', "is not a key that the console can use"),
    ],
)
def test_a_clash_or_a_wrong_name_is_reported(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        keys_from(tmp_path, text)
