"""Rewrites a mathematical answer as LaTeX that math-verify reads as it was meant."""

import re
import unicodedata
from fractions import Fraction
from string import ascii_lowercase

from vftui.tasks.answers.numbers import as_latex_fraction
from vftui.tasks.answers.spelling import GROUP_SPACE, fold_characters, without_latex

_SIGNS = str.maketrans(
    {
        **dict.fromkeys("×✕⨯", r"\times "),
        **dict.fromkeys("·⋅∙", r"\cdot "),
        "÷": r"\div ",
        "±": r"\pm ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "∪": r"\cup ",
        "∈": r"\in ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "°": r"^\circ ",
        "∗": "*",
        "—": "-",
    }
)
_SPACE = rf"\\[,;: ]|\\thinspace ?|[ ~{GROUP_SPACE}]"
_GROUP_MARK = rf"(?:\{{,\}}|,\\!|{_SPACE}) ?"
# Not after a script or \frac, where a space parts two numbers: \log_2 128.
_GROUPED = re.compile(rf"(?<![\d.^_])(?<!frac)[1-9]\d{{0,2}}(?:{_GROUP_MARK}\d{{3}})+(?!\d)")
_GROUPED_DECIMALS = re.compile(rf"(?<=\d\.)\d{{3}}(?:(?:{_SPACE})\d{{3}})*(?:{_SPACE})\d{{1,3}}(?!\d)")
_E_NOTATION = re.compile(
    r"(?<![\d.^_])(\d++(?:\.\d*+)?|\.\d++)(?:[eE]|\\(?:text|mathrm)\{[eE]\})([+-]?\d++)(?![\d^_]|\.\d)"
)
_MAY_BE_EULER = re.compile(r"\d+e[+-][1-9]\d?")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\\$|\$|(?<!\\)\\[()\[\]]|[€£¥]", ""),
        (r"(?<!\\right)(?<!\.)\.\s*\Z", ""),
        (r"\A\s*\*\*(.+)\*\*\s*\Z", r"\1"),
        (r"\A\s*(?:\\approx|≈)", ""),
        (r"(?<![A-Za-z\\])pi(?![A-Za-z])", r"\\pi "),
        (r"\A(\s*-?\d+) (\d+)/(\d+)\s*\Z", r"\1\\frac{\2}{\3}"),
        (r"(?<=\d)\{,\}(?=\d)", "."),
        (r"(?<=\d)\.0++(?!\d|\s*\\(?:overline|bar|dot))", ""),
        (r"(\}\{[^{}]*\})\s*(?=\d)", r"\1\\cdot "),
        (r"√\s*(\d+(?:\.\d+)?|[a-z]|\([^()]*\))", r"\\sqrt{\1}"),
        (r"√", r"\\sqrt"),
        (r"(?<=[\w)])\*\*(?=[\w(-])", "^"),
        (r"(?<=\d) ?[xX] ?(?=10\^)", r"\\times "),
        (r"\^\s*([+-]\d++|\d{2,}+)(?!\.\d)", r"^{\1}"),
    )
]
_REPEATING = re.compile(r"(?<!\d)(\d{0,50})\.(\d{0,50})\\(?:overline|bar)\{(\d{1,50})\}")
_POWERS_OF_TEN = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_LARGE_NUMBER = re.compile(rf"(?<=\d)(?:{_SPACE})?(\\text\{{\s*)?({'|'.join(_POWERS_OF_TEN)})\b(?(1)\s*\}})")
_BASE = re.compile(r"\d+_\{?(\d+)\}?")
_QUANTITY = re.compile(
    rf"(?P<value>(?:[^A-Za-z\\]|\\[a-z]++)*?[\d}}])(?:{_SPACE})(?!.*\b(?:or|and|not|squared|cubed|factorial)\b)"
    r"(?:[A-Za-z]{3,}|[kmc][A-Za-z]|Hz|Pa|eV|in|ft|[mgshACFJKLNVW])(?:[ /][A-Za-z]+|\^\{?-?\d\}?)*"
)
_LAST_LETTERS = re.compile(r"(?<![A-Za-z\\])[A-Za-z]{1,2}\Z")
_ENDS_IN_A_UNIT = re.compile(r"(?:[\d}]|\\pi)(?:\s*(?:[ckm]m|kg|ft|lb|hr|th|st|rd|[ap]m)|\s+[mgslh])\Z")

_SET_AS_TEXT = re.compile(r"\\(?:text\w*|mbox)\s?\{\s*([^{}]*?)\s*\}")
_DECORATION = re.compile(r"\\(?:left|right|mathbf)(?![a-z])|\\[,;:!]|\\?[{}]|[\"']")
_BETWEEN_ITEMS = re.compile(r"[,;]|\b(?:and|or)\b")
_LETTERS = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*")
_SHORT_WORDS = {"no", "on", "up", "in", "is", "it", "to", "of", "we", "he", "me", "go", "so", "do"}


def readings(expected: str, given: str) -> list[tuple[str, str]]:
    """The pair as plain LaTeX, in each way that it can be read.

    `2e-1` may be 0.2 or hold Euler's number, and the letters of `5 m/s` may be variables or a unit.
    """
    expected, given = _plain(expected), _plain(given)
    pairs = [(_latex(expected, euler), _latex(given, euler)) for euler in (False, True)]
    if bool(ours := _QUANTITY.fullmatch(expected)) != bool(theirs := _QUANTITY.fullmatch(given)):
        values = ours["value"] if ours else expected, theirs["value"] if theirs else given
        pairs.append((_latex(values[0], euler=False), _latex(values[1], euler=False)))
    return list(dict.fromkeys(pairs))


def differ_in_base(expected: str, given: str) -> bool:
    """Whether they are numerals such as 40_9 and 40_8, whose bases math-verify ignores."""
    ours, theirs = _BASE.fullmatch(expected), _BASE.fullmatch(given)
    return bool(ours and theirs and ours[1] != theirs[1])


def _plain(answer: str) -> str:
    answer = re.sub(r"[⁺⁻]?[⁰¹²³⁴-⁹]+", lambda m: f"^{{{unicodedata.normalize('NFKC', m[0])}}}", answer)
    answer = re.sub("([¼-¾⅐-⅞])", as_latex_fraction, answer.replace("—", "-"))
    answer = fold_characters(answer).translate(_SIGNS)
    for grouped in (_GROUPED, _GROUPED_DECIMALS):
        answer = grouped.sub(lambda number: re.sub(r"\D", "", number[0]), answer)
    for pattern, replacement in _REWRITES:
        answer = pattern.sub(replacement, answer)
    answer = _LARGE_NUMBER.sub(lambda word: rf"\times10^{{{_POWERS_OF_TEN[word[2]]}}}", answer)
    return _REPEATING.sub(_repeating, answer).strip()


def _repeating(decimal: re.Match[str]) -> str:
    whole, first, cycle = decimal.groups()
    value = (int(whole + first or "0") + Fraction(int(cycle), 10 ** len(cycle) - 1)) / 10 ** len(first)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"


def _latex(answer: str, euler: bool) -> str:
    def power_of_ten(number: re.Match[str]) -> str:
        if euler and _MAY_BE_EULER.fullmatch(number[0]):
            return number[0]
        return rf"{{{number[1].rstrip('.')}\times10^{{{number[2]}}}}}"

    answer = _E_NOTATION.sub(power_of_ten, answer)
    # math-verify drops last letters that could be a unit, and so would read 2ab and 2t as 2.
    return answer + r"\," if _LAST_LETTERS.search(answer) and not _ENDS_IN_A_UNIT.search(answer) else answer


def same_words(expected: str, given: str) -> bool | None:
    """Whether the words of `expected` are spelled alike in `given`. None if the words do not decide it."""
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
