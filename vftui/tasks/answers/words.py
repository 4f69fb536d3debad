"""Splits text into words, so that two spellings of one answer come out equal."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vftui.tasks.answers.spelling import GROUP_SPACE, UNSPACED

ARTICLES = frozenset(("a", "an", "the"))

_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# `\w` leaves out the vowel signs and accents that are characters of their own.
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff])"
_GROUPED = rf"[1-9]\d{{0,2}}(?:[,{GROUP_SPACE}]\d{{3}})+(?!\d)"
_WORD = re.compile(
    rf"""(?P<number>(?:(?<![\w)])-)?(?:{_GROUPED}|\d+)(?:[.:/]\d+)*)
      | (?:{_LETTER}\.){{2,}} | {_LETTER}+(?:'{_LETTER}+)*\d*[+\#]*
      | [^\s.,;:!?¿¡"'$`*_—-]""",
    re.VERBOSE,
)


class Word(NamedTuple):
    """A word, a number, a symbol, or one character of a script with no spaces."""

    key: str
    """What is compared."""
    start: int
    end: int


def words_of(text: str, case_sensitive: bool = False) -> list[Word]:
    """The words of folded text, without its punctuation."""
    words = []
    for found in _WORD.finditer(text.translate(_LOWERED)):
        key = re.sub(f"[,{GROUP_SPACE}]", "", found[0]) if found["number"] else found[0].replace(".", "")
        if (
            unicodedata.category(key[0]) != "So" or key in "°©®™" or len(text) <= 2
        ):  # An emoji is a decoration.
            words.append(Word(key if case_sensitive else key.casefold(), *found.span()))
    return words


def keys_of(text: str, case_sensitive: bool = False) -> list[str]:
    return [word.key for word in words_of(text, case_sensitive)]


def places_of(keys: Sequence[str], words: Sequence[Word]) -> Iterator[int]:
    """Each index in `words` at which `keys` stand in a row."""
    among = [word.key for word in words]
    return (
        at for at, key in enumerate(among) if keys and key == keys[0] and among[at : at + len(keys)] == keys
    )


def is_unspaced(text: str) -> bool:
    """Whether it starts in a script that puts no spaces between words."""
    return _UNSPACED.match(text) is not None
