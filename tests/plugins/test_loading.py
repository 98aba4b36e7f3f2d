import re
import sys
from pathlib import Path

import pytest

from sbconsole.commands.plugins.loading import installed
from sbconsole.config import bundled

MANUAL = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the plugin `acme`, as pip would."""

    def with_source(source):
        (tmp_path / "acme.py").write_text(f"from sbconsole.plugin import *\n{source}")
        (info := tmp_path / "acme-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: acme-tools\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[sbconsole.plugins]\nacme = acme:plugin\n")
        monkeypatch.syspath_prepend(tmp_path)
        installed.cache_clear()

    yield with_source
    sys.modules.pop("acme", None)
    installed.cache_clear()


@pytest.fixture
def example(install, sandbox):
    install(EXAMPLE)
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 3)


def test_a_plugins_change_is_planned_and_journalled(cli, sandbox, example):
    assert cli.json("retry east/q --dry-run")["outcome"] == "planned"
    assert sandbox.counts("east/q").active == 0
    run = cli.json("retry east/q --yes")["run"]
    assert sandbox.counts("east/q").active == 3
    assert cli.json(f"journal show {run}")["line"].startswith("retry east/q")


def test_read_only_refuses_a_plugins_change(cli, sandbox, example):
    assert cli.json("retry east/q --yes --read-only", 3)["outcome"] == "refused"
    assert sandbox.counts("east/q").active == 0


def test_a_plugins_check_gets_its_settings(cli, example):
    cli.configure("[plugins.acme]\nmost_dead = 2")
    cli.configure('[groups.other]\npattern = "all-active"\nmembers = ["west/t", "north/t"]')
    findings = cli("check east -o json").json["findings"]
    assert [f["address"] for f in findings if f["rule"] in ("acme-dead", "plugin")] == ["east/q"]


def test_a_wrong_setting_names_the_file_and_the_key(cli, example):
    cli.configure("[plugins.acme]\nmost_daed = 2")
    assert f"{cli.config}: plugins.acme.most_daed: unknown key" in cli("retry east/q", 2).err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("plugin = (", "SyntaxError"),
        ("raise SystemExit(9)", "SystemExit"),
        ("print('noise')\nplugin = 3", "not a Plugin"),
        ("plugin = Plugin(checks=print)", "checks are not a list"),
        ("plugin = Plugin(commands=[Command('status', '', print)])", "clashes with 'status'"),
        ("plugin = Plugin(commands=[Command('journal', '', print)])", "clashes with 'journal"),
        ("plugin = Plugin(commands=[Command('a', '', print, [flag('--yes', '')], True)])", "yes"),
        ("plugin = Plugin(commands=[Command('a', '', print, [flag('--demo', '')])])", "demo"),
    ],
)
def test_a_broken_plugin_is_named_and_skipped(bare, install, source, cause):
    install(source)
    ran = bare("plugins -o jsonl", 0)
    assert re.search(f"acme of acme-tools was skipped.*{cause}", ran.err)
    assert "prometheus" in [plugin["name"] for plugin in ran.lines]


def test_a_command_that_only_looks_cannot_run_a_change(cli, sandbox, install):
    sandbox.queue("east/q")
    sandbox.seed("east/q", 1)
    install(
        "async def look(session): return await session.run('purge', 'east/q', '--yes')\n"
        "plugin = Plugin(commands=[Command('look', '', look)])"
    )
    assert "The plugin acme failed" in cli("look", 1).err
    assert sandbox.counts("east/q").active == 1


def test_decoders_are_collected(install):
    install("plugin = Plugin(decoders=[repr])")
    assert installed().decoders == [repr]


def test_the_bundled_plugins_use_only_the_public_api():
    sources = "\n".join(file.read_text() for file in bundled.folder("plugins").glob("*.py"))
    assert set(re.findall(r"(?:from|import) (sbconsole\S*)", sources)) == {"sbconsole.plugin"}
