"""Finds where JSON, or something meant to be JSON, starts and ends in a text. It takes linear time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMENT = r"//[^\n]*+|\#[^\n]*+|/\*(?:.*?\*/|.*)"
# A quote ends a string only before what may follow one, so that a quotation left unescaped stays inside it.
_AFTER_STRING = (
    r"""[ \t]*+(?:[\r\n:}\]]|,\s*+(?:["'“{\[\]}/\#\d-]|\w++\s*+:|true|false|null|\Z)|/[/*]|\#\s|\Z)"""
)
_STRING = "|".join(
    rf"{opening}(?:[^{closing}\\]++|\\.|{closing}(?!{_AFTER_STRING}))*+{closing}?"
    for opening, closing in ('""', "''", "“”")
)
TOKEN = re.compile(
    rf"(?P<string>{_STRING})|(?P<comment>{_COMMENT})|(?P<opening>[{{\[])|(?P<closing>[}}\]])|(?P<fence>```)"
    r"""|(?P<word>[^\s,:{}\[\]"`](?:[^\s,:{}\[\]"`/]|:?//(?=\w)|/(?![/*]))*+)""",
    re.DOTALL,
)
"""One piece of near-JSON. Commas, colons and spaces lie between the pieces."""

_OBJECT = r"""\{\s*+(?:["'“}]|[^\W\d]\w*+\s*+:|/[/*]|\#\s|\Z)"""
_LIST = r"""\[\s*+(?:["'“{\[\]]|(?:-?\d[\d.eE+-]*+|true|false|null)\s*+(?:[,\]]|\Z)|/[/*]|\Z)"""
_HALF_OPEN_INTERVAL = r"""\[[^\[\]{}"(),\n]{1,40},[^\[\]{}"(),\n]{1,40}\)"""
_NEW_LINE = re.compile(r"\s*\n")
_START = re.compile(rf"{_OBJECT}|(?!{_HALF_OPEN_INTERVAL}){_LIST}")


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int
    closed: bool
    """False if the text, its fenced block or its line of prose ends before the last bracket."""


def outer_spans(text: str) -> Iterator[Span]:
    """Each object or list that is not inside another, in order, whether or not it is valid."""
    end = 0
    while start := _START.search(text, end):
        span = _span_from(text, start.start())
        yield span
        end = span.end


def _span_from(text: str, start: int) -> Span:
    depth, last = 0, None
    for token in TOKEN.finditer(text, start):
        if token.lastgroup == "opening":
            # A line of prose left a bracket open, and the next line starts afresh.
            if last and last.lastgroup == "word" and _NEW_LINE.fullmatch(text, last.end(), token.start()):
                return Span(start, token.start(), closed=False)
            depth += 1
        elif token.lastgroup == "closing":
            depth -= 1
            if depth == 0:
                return Span(start, token.end(), closed=True)
        elif token.lastgroup == "fence":
            return Span(start, token.start(), closed=False)
        last = token
    return Span(start, len(text), closed=False)
