"""Gives one spelling to text that differs only in width, punctuation, digits or emphasis, and splits it into words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

GROUP_SPACE = "\u202f"
"""What a typeset space within a number becomes."""
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts that put no space between words, and Korean, which puts none before a particle."""

_PUNCTUATION = {
    **dict.fromkeys("−–‐‑‒﹣", "-"),
    **dict.fromkeys("’‘‚‛′ʼ", "'"),
    **dict.fromkeys("“”„«»「」『』《》", '"'),
    **dict.fromkeys("。｡।۔", ". "),
    **dict.fromkeys("，、､،", ", "),
    **dict.fromkeys("—―", " — "),
    "！": "! ",
    "？": "? ",
    "؟": "? ",
    "；": "; ",
    "【": "[",
    "】": "]",
    "⁄": "/",
    "ſ": "s",
    "٫": ".",
    "…": "...",
    "٬": GROUP_SPACE,
    GROUP_SPACE: " ",
    "\u2028": "\n",
    "\u2029": "\n",
    "\ufe0f": "",
}
# Other compatibility forms carry meaning: 10² is not 102.
_ONLY_LOOKS = ("<wide>", "<narrow>", "<font>", "<small>", "<circle>", "<noBreak>")
_GROUP_MARK = re.compile(r"(?<=\d)[\u00a0\u2007\u2009\u202f，](?=\d{3}(?!\d))")
_EMPHASIS = re.compile(
    r"""(?<![\d)])\*\*(?!\s)(.{1,400}?)\*\*(?!\*) | \*\*(?![\s\d(])(.{1,400}?)\*\*(?!\*)
      | (?<![A-Za-z\d)}*])\*(?![\s*])([^*\n]{1,400})(?<!\s)\*(?![A-Za-z\d])
      | (?<![A-Za-z\d)}_])_{1,3}(?![\s_])([^_\n]{1,400})(?<!\s)_{1,3}(?![A-Za-z\d])
      | (?<!`)`([^`\n]{1,400})`
      | <(?:b|strong|em|i|u|mark)>(.{1,400}?)</(?:b|strong|em|i|u|mark)>
      | \\(?:textbf|mathbf|underline|emph)\{([^{}\n]{1,400})\}""",
    re.VERBOSE,
)
_LATEX_TEXT = re.compile(r"\\(?:text\w*|math(?:rm|it|sf)|mbox|operatorname)\s?\{([^{}]{0,400})\}")
_LATEX_FENCE = re.compile(r"\\[()\[\]]|\$\$|\\displaystyle")

ARTICLES = frozenset(("a", "an", "the"))

_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_STROKED = str.maketrans("øØłŁđĐħı", "oOlLdDhi")
_ACCENTS = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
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


class _Characters(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if char in _PUNCTUATION:
            char = _PUNCTUATION[char]
        elif category == "Nd":
            char = str(unicodedata.decimal(char))
        elif category in ("Cf", "Zs"):
            char = " " * (category == "Zs")
        elif unicodedata.decomposition(char).startswith(_ONLY_LOOKS):
            char = unicodedata.normalize("NFKC", char)
        self[code] = char
        return char


_CHARACTERS = _Characters()


def fold_characters(text: str) -> str:
    """The text with ordinary widths, dashes, quotation marks, spaces, digits and line ends."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    text = _GROUP_MARK.sub("٬", re.sub(r"(?<=\d)—(?=\d)", "-", text))
    return unicodedata.normalize("NFC", text.translate(_CHARACTERS))


def split_emphasis(text: str) -> tuple[str, list[range]]:
    """The text without its marks of emphasis, and the places in it that they stood around."""
    pieces, places = [], []
    end = length = 0
    for match in _EMPHASIS.finditer(text):
        before, inner = text[end : match.start()], split_emphasis(match[match.lastindex or 1])[0]
        if inner[:1].isdigit() and before[-1:].isalpha() and before[-1].isascii():
            before += " "  # "is**18**" is two words.
        pieces += [before, inner]
        length += len(before) + len(inner)
        places.append(range(length - len(inner), length))
        end = match.end()
    return "".join([*pieces, text[end:]]), places


def fold(text: str) -> str:
    """The text with ordinary characters and no emphasis."""
    return split_emphasis(fold_characters(text))[0]


def without_latex(text: str) -> str:
    """The text without the commands that only set words in a formula, or a formula in a line."""
    return _LATEX_FENCE.sub("", _LATEX_TEXT.sub(r"\1", text)) if "\\" in text or "$$" in text else text


def without_accents(text: str) -> str:
    """The text with no marks on its Latin letters. In other scripts, such a mark makes another letter."""
    if text.isascii():
        return text
    return unicodedata.normalize(
        "NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text).translate(_STROKED))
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
        is_emoji = unicodedata.category(key[0]) == "So" and key not in "°©®™"
        if not is_emoji or len(text) <= 2:  # In a longer text, an emoji is a decoration.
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
