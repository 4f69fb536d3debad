"""The shipped themes' colours, and users' own themes."""

import math

import pytest
from rich.color import Color, ColorSystem
from textual.color import Color as TextualColor
from textual.color import rgb_to_lab

from tests.ui.driving import text
from tests.ui.listed import listing, shows
from vftui.ui.app import VftuiApp
from vftui.ui.theme_files import all_tables, built_in_tables, themes_folder

SHIPPED = built_in_tables()


def in_256_colours(colour):
    return Color.parse(colour).downgrade(ColorSystem.EIGHT_BIT).get_truecolor().hex


def contrast(*pair):
    """As WCAG 2 defines it."""

    def luminance(colour):
        channels = TextualColor.parse(colour).normalized
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    darker, lighter = sorted(map(luminance, pair))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("shown", [str, in_256_colours], ids=["true-colour", "256"])
@pytest.mark.parametrize("name", SHIPPED)
def test_orange_and_yellow_stay_apart_and_all_is_readable(name, shown):
    colours, phases = ({k: shown(v) for k, v in SHIPPED[name][part].items()} for part in ("colors", "phases"))
    orange, yellow = (rgb_to_lab(TextualColor.parse(phases[phase])) for phase in ("boot", "setup"))
    assert sum((a - b) ** 2 for a, b in zip(orange, yellow, strict=True)) ** 0.5 > 35  # 2 is just noticeable.
    failed = rgb_to_lab(TextualColor.parse(phases["failed"]))
    for other in phases.keys() - {"failed"}:
        assert math.dist(failed, rgb_to_lab(TextualColor.parse(phases[other]))) > 35, other
    for behind in ("background", "panel", "cursor"):
        for style_name in ("text", "accent", "warning"):
            assert contrast(colours[style_name], colours[behind]) >= 4.5, (style_name, behind)
        for style_name, colour in {**phases, "muted": colours["muted"]}.items():
            assert contrast(colour, colours[behind]) >= 3, (style_name, behind)


def write_theme(name, content):
    themes_folder().mkdir(exist_ok=True)
    (themes_folder() / f"{name}.toml").write_bytes(content.encode())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("dark = ", "mine.toml:1: not valid TOML"),
        ('dark = "no"', "dark should be true or false"),
        ('colors = "red"', "colors should be a table"),
        ("[colours]", "Did you mean colors?"),
        ('[phases]\nbot = "#ffffff"', "Did you mean phases.boot?"),
        ('[phases]\nboot = "orange3"', "phases.boot should be a colour such as \"#d78700\", not 'orange3'"),
        ("[colors]\ntext = 7", "colors.text should be a colour"),
    ],
)
def test_a_broken_theme_is_skipped_with_its_file_and_fix(content, complaint):
    write_theme("mine", content)
    tables, [problem] = all_tables()
    assert list(tables) == list(SHIPPED)
    assert "mine.toml" in problem and complaint in problem


def test_a_theme_saved_on_windows_takes_what_it_leaves_out_from_a_shipped_one():
    write_theme("mine", '\ufeffdark = false\r\n[phases]\r\nboot = "#AA5500"\r\n')
    light = SHIPPED["light"]
    assert all_tables()[0]["mine"] == light | {"phases": light["phases"] | {"boot": "#aa5500"}}


async def test_the_palette_previews_a_theme_and_the_choice_lasts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_theme("[b]my own\x1b", '[colors]\nbackground = "#000033"')
    write_theme("bad", '"[/]" = 1')
    async with listing((140, 40), notifications=True) as pilot:
        app = pilot.app
        await shows(pilot, "A theme was skipped")
        assert "[/]" in text(pilot)
        await pilot.press("colon", *"own")
        assert "Theme: [b]my own␛" in text(pilot)
        assert app.current_theme.background == "#000033"
        await pilot.press("escape")
        assert app.theme == VftuiApp(None).theme == "dark"
        await pilot.press("colon", *"theme:", "down", "down", "down", "up")
        await pilot.resize_terminal(100, 30)
        assert app.theme == "light"
        await pilot.press("escape", "t")
        assert app.theme == VftuiApp(None).theme == "light"
        await pilot.press("colon", *"own", "enter")
        await pilot.pause()
    assert VftuiApp(None).current_theme.background == "#000033"


def test_the_command_prints_the_folder(project):
    folder = project.home / ".config/vftui/themes"
    assert project.vftui("themes").stdout == f"{folder}\n"
    assert folder.is_dir()
