import pytest

from sbconsole.config import bundled
from sbconsole.tui.themes import NO_COLOUR, Look, load_themes, read_theme

THEMES, PROBLEMS = load_themes([bundled.folder("themes")])
DARK = (bundled.folder("themes") / "dark.toml").read_text()
TEXT_ROLES = ["plain", "muted", "heading", "accent", "good", "warning", "critical"]


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = colour.get_truecolor().normalized
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def contrast(style):
    darker, lighter = sorted([luminance(style.color), luminance(style.bgcolor)])
    return (lighter + 0.05) / (darker + 0.05)


def test_the_bundled_themes_all_load():
    assert set(THEMES) == {"dark", "light", "high-contrast", "colour-blind", "ansi"}
    assert PROBLEMS == []


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_all_text_has_enough_contrast_on_every_ground(name, least):
    look = Look(THEMES[name])
    grounds = [None, "selection", "bar", "highlight", "production"]
    spans = [(role, ground) for role in TEXT_ROLES for ground in grounds]
    assert [span for span in spans if contrast(look.style(*span)) < least] == []
    assert contrast(look.style("chart")) >= 3


def test_the_ansi_theme_uses_only_the_terminals_own_colours():
    colours = [c for style in THEMES["ansi"].values() for c in (style.color, style.bgcolor) if c]
    assert all(colour.is_system_defined for colour in colours)


@pytest.mark.parametrize("theme", [*THEMES.values(), NO_COLOUR], ids=[*THEMES, "no colour"])
def test_production_has_another_ground(theme):
    usual, production = (Look(theme).style("plain", g) for g in ("bar", "production"))
    assert (usual.bgcolor, usual.reverse) != (production.bgcolor, production.reverse)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DARK.replace("#98a2b3", "greyish"), "styles.muted: 'greyish' is not a style"),
        (DARK.replace("muted", "mutted"), "styles.mutted: unknown role. Did you mean muted?"),
        (DARK.replace("muted", "# muted"), "styles.muted is missing"),
        (DARK.replace("version = 1", "version = 2"), "only themes with version = 1"),
        (DARK.replace("bold #ffffff on #a3222b", "on #232832"), "styles.production: it must"),
        ("[styles", "line 1"),
        ("a = " + "[" * 5_000, "nested too deeply"),
        ("#" * 30_000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_theme_is_named_with_its_fault_and_the_others_load(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text + "\n")
    (tmp_path / "good.toml").write_text(DARK)
    themes, [problem] = load_themes([tmp_path])
    assert list(themes) == ["good"]
    assert "bad.toml" in problem
    assert cause in problem


def test_a_theme_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(DARK.replace("muted", "Muted"), encoding="utf-8-sig", newline="\r\n")
    assert read_theme(path) == THEMES["dark"]


async def test_the_cursor_of_a_line_has_the_ansi_themes_colour(open_console):
    async with open_console("journal list") as console:
        console.app.use_theme("ansi")
        console.press("/", "x")
        await console.sees(" /x ")
        [cursor] = [segment.style for segment in console.strips[-2] if segment.style.reverse]
        assert cursor.color.number == THEMES["ansi"]["highlight"].color.number
