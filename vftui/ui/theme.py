"""Themes, from their TOML files to the styles that widgets draw with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli
from rich.style import Style
from textual.dom import DOMNode
from textual.theme import Theme

from vftui.core.timing import Phase

DEFAULT_THEME = "dark"


@dataclass(frozen=True, eq=False)
class Palette:
    text: Style
    strong: Style
    muted: Style
    faint: Style
    accent: Style
    warning: Style
    panel: Style
    """A background, as is `cursor`."""
    cursor: Style
    phases: dict[Phase, Style]

    @property
    def error(self) -> Style:
        return self.phases[Phase.ERROR]


@dataclass(kw_only=True)
class AppTheme(Theme):
    palette: Palette


def palette_of(node: DOMNode) -> Palette:
    theme = node.app.current_theme
    assert isinstance(theme, AppTheme)
    return theme.palette


def built_in_themes() -> list[AppTheme]:
    package = Path(__file__).parents[1]
    # A wheel holds the folder inside the package; a checkout has it beside.
    folder = package / "themes" if (package / "themes").is_dir() else package.parent / "themes"
    return [_theme(path.stem, tomli.loads(path.read_text("utf-8"))) for path in sorted(folder.glob("*.toml"))]


def _theme(name: str, table: dict[str, Any]) -> AppTheme:
    colors, phases = table["colors"], table["phases"]
    return AppTheme(
        name=name,
        dark=table["dark"],
        primary=colors["accent"],
        accent=colors["accent"],
        warning=colors["warning"],
        error=phases["error"],
        success=phases["success"],
        foreground=colors["text"],
        background=colors["background"],
        surface=colors["background"],
        panel=colors["panel"],
        variables={
            "muted": colors["muted"],
            "scrollbar": colors["faint"],
            "scrollbar-hover": colors["muted"],
            "scrollbar-active": colors["accent"],
            **{f"scrollbar-background{state}": colors["background"] for state in ("", "-hover", "-active")},
            "footer-background": colors["panel"],
            "footer-key-foreground": colors["accent"],
            "footer-description-foreground": colors["muted"],
        },
        palette=Palette(
            **{ink: Style(color=colors[ink]) for ink in ("text", "muted", "faint", "accent", "warning")},
            strong=Style(color=colors["text"], bold=True),
            panel=Style(bgcolor=colors["panel"]),
            cursor=Style(bgcolor=colors["cursor"], bold=True),
            phases={phase: Style(color=phases[phase]) for phase in Phase},
        ),
    )
