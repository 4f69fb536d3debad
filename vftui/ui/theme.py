"""Turns theme files into the styles that widgets draw with, and highlights code in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from rich.style import Style
from textual.dom import DOMNode
from textual.theme import Theme

from vftui.core.timing import Phase
from vftui.ui.document import StyleName
from vftui.ui.theme_files import all_tables

DEFAULT_THEME = "dark"

_TOKEN_STYLES: dict[str, StyleName] = {
    "Token.Comment": "muted",
    "Token.Keyword": Phase.FINALIZE,
    "Token.Literal.Number": Phase.BOOT,
    "Token.Literal.String": Phase.SUCCESS,
    "Token.Name.Builtin": Phase.RUNNING,
    "Token.Name.Tag": "accent",
    "Token.Name.Variable": "accent",
}


@dataclass(frozen=True, eq=False)
class Palette:
    """A theme's Rich styles. `panel` and `cursor` are backgrounds."""

    text: Style
    strong: Style
    muted: Style
    faint: Style
    aside: Style
    heading: Style
    accent: Style
    warning: Style
    panel: Style
    cursor: Style
    phases: dict[Phase, Style]
    """That of `success` is for a pass."""
    failed: Style
    scored: Style
    """For a reward that is no pass or fail, or is not known to be either."""

    @property
    def error(self) -> Style:
        return self.phases[Phase.ERROR]

    def __getitem__(self, name: StyleName) -> Style:
        return self.phases[name] if isinstance(name, Phase) else getattr(self, name)


@dataclass(kw_only=True)
class AppTheme(Theme):
    palette: Palette
    title: str
    """The file's name, which is untrusted text. `name` is a form of it that is valid as a CSS class."""


def palette_of(node: DOMNode) -> Palette:
    theme = node.app.current_theme
    assert isinstance(theme, AppTheme)
    return theme.palette


def all_themes() -> tuple[list[AppTheme], list[str]]:
    """Return the built-in and the user's themes, and the problem with each file that was skipped."""
    tables, problems = all_tables()
    return [_theme(name, table) for name, table in tables.items()], problems


def _theme(name: str, table: dict[str, Any]) -> AppTheme:
    colors, phases = table["colors"], table["phases"]
    return AppTheme(
        name=re.sub(r"[^A-Za-z0-9-]", lambda odd: f"_{ord(odd[0]):x}_", name),
        title=name,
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
            **{name: colors[name] for name in ("muted", "faint", "cursor")},
            "scrollbar": colors["faint"],
            "scrollbar-hover": colors["muted"],
            "scrollbar-active": colors["accent"],
            **{f"scrollbar-background{state}": colors["background"] for state in ("", "-hover", "-active")},
        },
        palette=Palette(
            **{key: Style(color=colors[key]) for key in ("text", "muted", "faint", "accent", "warning")},
            strong=Style(color=colors["text"], bold=True),
            aside=Style(color=colors["muted"], italic=True),
            heading=Style(color=colors["accent"], bold=True),
            panel=Style(bgcolor=colors["panel"]),
            cursor=Style(bgcolor=colors["cursor"], bold=True),
            phases={phase: Style(color=phases[phase]) for phase in Phase},
            failed=Style(color=phases["failed"]),
            scored=Style(color=phases["scored"]),
        ),
    )


def highlights(line: str, language: str) -> Iterator[tuple[int, int, StyleName]]:
    """Yield the styled ranges of one line of code. Lexing by line keeps long code cheap."""
    for start, token, text in _lexer(language).get_tokens_unprocessed(line + "\n"):
        family = ".".join(str(token).split(".")[:3])
        if style_name := _TOKEN_STYLES.get(family) or _TOKEN_STYLES.get(str(token.parent)):
            yield start, min(len(line), start + len(text)), style_name


@cache
def _lexer(language: str) -> Any:
    from rich.syntax import Syntax

    return Syntax("", language).lexer
