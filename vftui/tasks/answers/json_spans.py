"""Finds JSON in a text, in linear time, and repairs a model's slips of punctuation without changing what it says."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from vftui.core.text import is_too_deep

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

_LONGEST_REPAIRED = 50_000
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|[bfnrt])")
_CONTENT = re.compile(r"(-?(?:\d+(?:\.\d+)?|\.\d+))|[^\W\d]+|\.\.\.|[?…|/]")
_QUOTED_KEY = re.compile(r"""(?<!\\)["'“]\w[\w -]{0,80}["'”]\s*:""")
_NO_VALUE = re.compile(r"""["']\s*+:\s*+[,}\]]""")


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


class SaysTwoThings(ValueError):
    """An object gives one key two different values."""


def read_near_json(text: str) -> Any:
    """The value of one object or list whose brackets are closed. Raises ValueError if it is not sure."""
    try:
        try:
            value = json.loads(text, strict=False, object_pairs_hook=_without_conflicts)
        except json.JSONDecodeError:
            value = _repaired(text)
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    if is_too_deep(value):
        raise ValueError("its JSON is nested too deeply")
    return value


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    for key, item in pairs:
        if value[key] is not item and value[key] != item:
            raise SaysTwoThings(f"its JSON gives '{key}' more than one value")
    return value


def _repaired(text: str) -> Any:
    import json_repair

    text = TOKEN.sub(lambda token: " " if token.lastgroup == "comment" else token[0], text)
    if len(text) <= _LONGEST_REPAIRED and not _NO_VALUE.search(text):
        # The library always gives something: it drops what it cannot place, and lets a string swallow a key.
        value = json_repair.loads(text, skip_json_loads=True)
        pieces = list(_pieces(value))
        keeps_keys = len(_QUOTED_KEY.findall(text)) <= sum(is_key for _, is_key in pieces)
        if keeps_keys and _content(text) == _content(" ".join(piece for piece, _ in pieces)):
            return value
    raise ValueError("its JSON is broken, and cannot be mended without a guess")


def _pieces(value: Any) -> Iterator[tuple[str, bool]]:
    """The text of each key and plain value in order, and whether it is a key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key, True
            yield from _pieces(item)
    elif isinstance(value, list):
        for item in value:
            yield from _pieces(item)
    else:
        yield value if isinstance(value, str) else json.dumps(value), False


def _content(text: str) -> list[Decimal | str]:
    """A text's words and numbers, however they are quoted or escaped."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").lower().replace("none", "null")
    return [Decimal(found[1]) if found[1] else found[0] for found in _CONTENT.finditer(text)]
