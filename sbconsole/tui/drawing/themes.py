"""Themes: data files that give each role a style. A bad one is named and skipped."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from rich.errors import StyleSyntaxError
from rich.style import Style

from sbconsole.config.loading import parse_toml, read_text
from sbconsole.model.errors import BadInput, did_you_mean

VERSION = 1
_MAX_BYTES = 20_000

Theme = Mapping[str, Style]

NO_COLOUR: Theme = {
    role: Style.parse(style)
    for role, style in {
        "plain": "none",
        "muted": "none",
        "heading": "bold",
        "accent": "bold",
        "chart": "none",
        "good": "none",
        "warning": "bold",
        "critical": "bold underline",
        "selection": "reverse",
        "bar": "none",
        "highlight": "bold reverse",
        "production": "bold reverse",
    }.items()
}
ROLES = list(NO_COLOUR)


def load_themes(folders: Iterable[Path]) -> tuple[dict[str, Theme], list[str]]:
    """The themes by name, and what is wrong with the others. A later folder's replace earlier."""
    themes: dict[str, Theme] = {}
    problems = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.toml"))):
        try:
            themes[path.stem.lower()] = read_theme(path)
        except BadInput as error:
            problems.append(f"A theme was skipped. {error}")
    return themes, problems


def read_theme(path: Path) -> Theme:
    text = read_text(path, _MAX_BYTES)
    try:
        return _theme(_tidied(parse_toml(text)))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _theme(document: Mapping[str, object]) -> Theme:
    for key in document.keys() - {"version", "styles"}:
        raise BadInput(f"{key}: unknown key. A theme has version and [styles].")
    if document.get("version", VERSION) != VERSION:
        raise BadInput(f"version: this sbconsole reads only themes with version = {VERSION}.")
    if not isinstance(table := document.get("styles"), dict):
        raise BadInput("styles: expected a table, as in [styles].")
    written = _tidied(table)
    for role in written.keys() - ROLES:
        raise BadInput(f"styles.{role}: unknown role.{did_you_mean(role, ROLES)}")
    theme = {role: _style(role, written.get(role)) for role in ROLES}
    if theme["production"] == theme["bar"]:
        raise BadInput("styles.production: it must look different from bar.")
    return theme


def _tidied(table: Mapping[str, object]) -> dict[str, object]:
    return {key.strip().lower(): value for key, value in table.items()}


def _style(role: str, written: object) -> Style:
    if written is None:
        raise BadInput(f"styles.{role} is missing.")
    try:
        return Style.parse(str(written).strip().lower()).clear_meta_and_links()
    except StyleSyntaxError:
        example = '"bold #ffffff on #a3222b"'
        raise BadInput(f"styles.{role}: {written!r} is not a style like {example}.") from None
