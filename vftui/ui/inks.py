"""The style of each ink, and of each part of a line of code."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from rich.style import Style

from vftui.core.timing import Phase
from vftui.ui.document import Ink
from vftui.ui.theme import Palette

_TOKEN_INKS: dict[str, Ink] = {
    "Token.Comment": "muted",
    "Token.Keyword": Phase.FINALIZE,
    "Token.Literal.Number": Phase.BOOT,
    "Token.Literal.String": Phase.SUCCESS,
    "Token.Name.Builtin": Phase.RUNNING,
    "Token.Name.Tag": "accent",
    "Token.Name.Variable": "accent",
}


def style_of(ink: Ink, palette: Palette) -> Style:
    if isinstance(ink, Phase):
        return palette.phases[ink]
    if ink == "aside":
        return palette.muted + Style(italic=True)
    if ink == "heading":
        return palette.accent + Style(bold=True)
    style: Style = getattr(palette, ink)
    return style


def highlights(line: str, language: str) -> Iterator[tuple[int, int, Ink]]:
    """One line at a time, so that the cost does not depend on the size of the code."""
    for start, token, text in _lexer(language).get_tokens_unprocessed(line + "\n"):
        if ink := _TOKEN_INKS.get(".".join(str(token).split(".")[:3])) or _TOKEN_INKS.get(str(token.parent)):
            yield start, min(len(line), start + len(text)), ink


@cache
def _lexer(language: str) -> Any:
    from rich.syntax import Syntax

    return Syntax("", language).lexer
