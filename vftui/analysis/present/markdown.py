"""Writes GitHub's Markdown, in which text from models, tools and datasets stays text."""

import re
from collections.abc import Container, Sequence

from vftui.core.text import clean

# An underscore inside a word and a lone dollar sign mean nothing, and are common in names and costs.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|\$(?=.*\$)|^[#=]|^[-+](?![\d.])")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds these in the text after escapes are undone: addresses, mentions, issues and emoji.
_FOUND_LATER = re.compile(r"(?<=:)(?=//|[\w+-]+:)|(?<=www)(?=\.)|(?<=@)(?=\w)|(?<=#)(?=\d)", re.IGNORECASE)
_WORD_JOINER = "&#8288;"


def text(value: str) -> str:
    """The value on one line, with nothing in it that makes markup, a link or a notification."""
    escaped = _MARKUP.sub(r"\\\g<0>", clean(" ".join(value.split())))
    return _FOUND_LATER.sub(_WORD_JOINER, _NUMBERED.sub(r"\1\\\2", escaped))


def table(rows: Sequence[Sequence[str]], numeric: Container[int] = ()) -> str:
    """A table of plain cells, whose first row is the header. It has no newline at its end."""
    header, *body = ([text(cell) for cell in row] for row in rows)
    rule = ["--:" if place in numeric else "---" for place in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))
