import pytest

from tests.support.failovers import SCENARIOS


@pytest.fixture
def scenario():
    return SCENARIOS / "regions.toml"


@pytest.fixture
def group(cli):
    """`group(pattern)` configures the group `g`. Other keywords are its settings, as TOML."""

    def configure(pattern, members=("east/q", "west/q"), **settings):
        lines = [f'pattern = "{pattern}"', f"members = {list(members)}"]
        lines += (f"{key} = {value}" for key, value in settings.items())
        cli.configure("\n".join(["[groups.g]", *lines]))

    return configure


@pytest.fixture
def status(sandbox):
    return lambda address: sandbox.entity(address).settings.status
