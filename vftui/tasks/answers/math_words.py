"""Tells words and names in a mathematical answer from products of variables, whose letters commute."""

import re
from string import ascii_lowercase

from vftui.tasks.answers.spelling import without_latex

_SET_AS_TEXT = re.compile(r"\\(?:text\w*|mbox)\s?\{\s*([^{}]*?)\s*\}")
_DECORATION = re.compile(r"\\(?:left|right|mathbf)(?![a-z])|\\[,;:!]|\\?[{}]|[\"']")
_BETWEEN_ITEMS = re.compile(r"[,;]|\b(?:and|or)\b")
_LETTERS = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*")
_SHORT_WORDS = {"no", "on", "up", "in", "is", "it", "to", "of", "we", "he", "me", "go", "so", "do"}


def same_words(expected: str, given: str) -> bool | None:
    """Whether the words of `expected` are spelled alike in `given`. None if that does not settle the matter."""
    ours, theirs = _items(expected), _items(given)
    as_text = set(_SET_AS_TEXT.findall(expected))
    words = [at for at, item in enumerate(ours) if _is_word(item, item in as_text)]
    if not words or len(ours) != len(theirs):
        return None
    ours, theirs = [item.casefold() for item in ours], [item.casefold() for item in theirs]
    if all(map(_LETTERS.fullmatch, ours)) and not all(map(_LETTERS.fullmatch, theirs)):
        return None  # Such as "infinity" and \infty.
    in_order = expected.removeprefix(r"\left").startswith(("(", "["))
    if any(ours[at] != theirs[at] if in_order else ours[at] not in theirs for at in words):
        return False
    return True if (ours == theirs if in_order else sorted(ours) == sorted(theirs)) else None


def _items(answer: str) -> list[str]:
    bare = _DECORATION.sub("", without_latex(answer).replace("\\ ", " ")).replace(", and ", ", ")
    return [" ".join(item.strip("()[] ").split()) for item in _BETWEEN_ITEMS.split(bare)]


def _is_word(item: str, is_set_as_text: bool) -> bool:
    if not _LETTERS.fullmatch(item) or max(map(len, item.split())) < 2:
        return False
    if is_set_as_text or item.isupper() or not item.isascii() or item.lower() in _SHORT_WORDS:
        return True
    if len(item) == 2 or item in ascii_lowercase:
        return False
    # What cannot be pronounced is a product: mgh, nRT, axy.
    vowels = "[eiou]" if re.search("[xz]", item) and item.islower() else "[aeiouy]"
    return re.search(vowels, item, re.IGNORECASE) is not None
