"""A user with an empty home folder, and sbconsole as that user would run it."""

import io
import os
import shlex
from contextlib import redirect_stderr, redirect_stdout

import pytest

from sbconsole.cli.main import run
from tests.support.cli import Ran


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("XDG_", "SBCONSOLE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))  # so that a real az is never run
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def bare(home):
    """Runs a line with no --config and no --state-dir."""

    def call(line, expect):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            ran = Ran(run(shlex.split(line)), out.getvalue(), err.getvalue())
        assert ran.code == expect, f"exit {ran.code}\n{ran.out}\n{ran.err}"
        assert "hit a bug" not in ran.err, ran.err
        return ran

    return call
