"""Theme files give each role a style, and become Textual themes. A bad one is named and skipped."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from rich.color import Color
from rich.errors import StyleSyntaxError
from rich.style import Style
from textual.color import Color as TextualColor
from textual.theme import Theme

from sbconsole.config.loading import parse_toml, read_text
from sbconsole.model.errors import BadInput, did_you_mean

VERSION = 1
_MAX_BYTES = 20_000

RoleStyles = Mapping[str, Style]

NO_COLOUR: RoleStyles = {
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
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_ATTRIBUTES = ("bold", "dim", "italic", "underline", "reverse", "strike")


class Look:
    """A theme, both as Rich styles for widgets that draw their own lines and as Textual's."""

    def __init__(self, roles: RoleStyles) -> None:
        self._roles = roles
        self._plain = Style.parse("default on default") + roles["plain"]
        self.style = cache(self._style)

    def _style(self, role: str, ground: str | None = None) -> Style:
        style = self._plain + self._roles[role]
        return style + self._roles[ground] if ground else style

    def as_textual(self, name: str) -> Theme:
        variables: dict[str, str] = {}
        for role in ROLES:
            style, own = self.style(role), self._roles[role]
            attributes = [name for name in _ATTRIBUTES if getattr(style, name)]
            variables[f"{role}-color"] = _css(style.color)
            variables[f"{role}-background"] = _css(style.bgcolor)
            variables[f"{role}-style"] = " ".join(attributes) or "none"
            colours = [_css(own.color)] if own.color else []
            colours += [f"on {_css(own.bgcolor)}"] if own.bgcolor else []
            variables[f"{role}-text"] = " ".join([*attributes, *colours]) or "not strike"
        is_ansi = any(value.startswith("ansi_") for value in variables.values())
        background = variables["plain-background"]
        variables["frame-color"] = frame = (
            variables["muted-color"]
            if is_ansi
            else TextualColor.parse(background)
            .blend(TextualColor.parse(variables["muted-color"]), 0.5)
            .hex
        )
        variables |= {name: variables[ours] for name, ours in _TEXTUAL_VARIABLES.items()}
        if is_ansi:
            variables |= {"ansi-background": background, "ansi-foreground": "ansi_default"}
        return Theme(
            name,
            primary=variables["accent-color"],
            secondary=variables["chart-color"],
            accent=variables["accent-color"],
            warning=variables["warning-color"],
            error=variables["critical-color"],
            success=variables["good-color"],
            foreground=variables["plain-color"],
            background=background,
            surface=background,
            panel=variables["bar-background"],
            dark=TextualColor.parse(background).brightness < 0.5,
            ansi=is_ansi,
            variables=variables | {"scrollbar": frame},
        )


_TEXTUAL_VARIABLES = {
    "text": "plain-color",
    "text-muted": "muted-color",
    "border": "accent-color",
    "border-blurred": "frame-color",
    "block-cursor-foreground": "highlight-color",
    "block-cursor-background": "highlight-background",
    "block-cursor-text-style": "highlight-style",
    "input-cursor-foreground": "highlight-color",
    "input-cursor-background": "highlight-background",
    "input-cursor-text-style": "highlight-style",
    "scrollbar-hover": "accent-color",
    "scrollbar-active": "accent-color",
    "scrollbar-background": "plain-background",
    "scrollbar-background-hover": "plain-background",
    "scrollbar-background-active": "plain-background",
    "scrollbar-corner-color": "plain-background",
}


def _css(colour: Color | None) -> str:
    if colour is None or colour.is_default:
        return "ansi_default"
    if colour.is_system_defined and colour.number is not None:
        return f"ansi_{'bright_' * (colour.number >= 8)}{_HUES[colour.number % 8]}"
    return colour.get_truecolor().hex


def load_themes(folders: Iterable[Path]) -> tuple[dict[str, RoleStyles], list[str]]:
    """The themes by name, and what is wrong with the others. A later folder's replace earlier."""
    themes: dict[str, RoleStyles] = {}
    problems = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.toml"))):
        try:
            themes[path.stem.lower()] = read_theme(path)
        except BadInput as error:
            problems.append(f"A theme was skipped. {error}")
    return themes, problems


def read_theme(path: Path) -> RoleStyles:
    text = read_text(path, _MAX_BYTES)
    try:
        return _theme(_tidied(parse_toml(text)))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _theme(document: Mapping[str, object]) -> RoleStyles:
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
