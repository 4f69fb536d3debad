"""Reads the numbers in a text, exactly, however they are spelt."""

import re
import unicodedata
from collections.abc import Container, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from vftui.tasks.answers.spelling import GROUP_SPACE, fold

ExactNumber = Decimal | Fraction
DecimalMark = Literal[".", ","]

_MAX_CHARS = 1000
_MAX_POWER = 1000

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_VULGAR = "¼-¾⅐-⅞"
_RAISED = str.maketrans(f"{_SUPERSCRIPTS}⁻⁺", "0123456789-+")
_SCALES = {
    **dict.fromkeys(("thousand", "tausend", "千", "천"), 3),
    **dict.fromkeys(("万", "萬", "만"), 4),
    **dict.fromkeys(("million", "millionen", "millions", "millones", "百万"), 6),
    **dict.fromkeys(("亿", "億", "억"), 8),
    "lakh": 5,
    "crore": 7,
    "千万": 7,
    "billion": 9,
    "milliarden": 9,
    "milliards": 9,
    "trillion": 12,
}

_TYPESET_GROUP = re.compile(rf"(?<=\d)(?:,\\!\s?|\\[,; ]|['_{GROUP_SPACE}])(?=\d{{3}}(?!\d))")
# Not in a row of numbers such as "1 2 300", nor in "3 100-dollar bills".
_SPACED_GROUPS = re.compile(r"(?<![\d.,:/])(?<!\d )[1-9]\d{0,2}(?: \d{3})++(?! ?\d|-[^\W\d])")
_WITH_MARKS = re.compile(r"(?<!\d)\d++(?:[.,]\d++)++")
_COMMA_GROUPS = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")
_POINT_GROUPS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TIMES = re.compile(r"(?<=\d)x(?=\d)|\\times|\\cdot")
_DECORATION = re.compile(
    r"""\\?[$€£¥₹₩₽]|\\(?:left|right|[,;!])|\*\*(?!\d)|(?<!\d)\*\*
      |(?<![A-Za-z])(?:R[sp]\.?|RM|[Kk]r\.?|USD|EUR|GBP|INR|JPY|CNY|RMB|[CA][AU]D|NZD|CHF|BRL|MXN|ZAR|NGN|KES|PHP
        |[SN][EO]K|DKK|PLN|RUB|KRW|[SH][GK]D|AED|SAR|IDR|PKR|TRY|THB|VND)(?=\d)""",
    re.VERBOSE,
)

_PLAIN = r"(?:\d++(?:\.\d++)?|(?<![\w.)])\.\d++)"
_POWER = r"(?:\^|\*\*)(?:[{(]\ ?[-+]?\d+\ ?[})]|[-+]?\d++(?!\.\d))"
_NUMBER = re.compile(
    rf"""
    (?P<label>[A-Za-z](?:\d+(?:\.\d+)*|_\{{?\d+|\}}?{_POWER})|\b[Ss]tep\ \d+)   # CO2, x_1, m^2
  | (?:(?P<whole>\d++)\ ?)?\\[dtc]?frac\ ?
        (?:\{{\ ?(?P<top>-?{_PLAIN})\ ?\}}|(?P<top_digit>\d))\ ?
        (?:\{{\ ?(?P<bottom>-?{_PLAIN})\ ?\}}|(?P<bottom_digit>\d))
  | (?:(?P<mixed>\d++)\ (?=\d\d?/\d))?(?P<over>{_PLAIN})\ ?/\ ?(?P<under>-?{_PLAIN})
  | (?P<base>{_PLAIN})(?:
        [eE](?P<exponent>[-+]?\d+)
      | \ ?[x×*·]\ ?10(?P<tens>{_POWER})
      | (?P<power>{_POWER})
      | \ ?(?P<scale>(?ai:{"|".join(sorted(_SCALES, key=len, reverse=True))}))(?![A-Za-z米克瓦卡])
        (?P<rest>(?<![A-Za-z])\d{{3,4}}(?![\d.千万]))?                            # 1万2000
    )?
    """,
    re.VERBOSE,
)
_NEGATIVE = re.compile(r"(?:(?<![A-Za-z\d)\]}%°+-])-|[={] ?- |\b[Nn]egative |(?:^|\bis )[Mm]inus |[负負])\Z")
_PERCENT = re.compile(r"(?i) ?(?:\\?%|per ?cent|prozent|百分)")
# What makes digits a piece of something else: 1.2.3, 3:30, 1/2/2024, (3,5), a root, an exponent, x/2.
_PIECE_OF = re.compile(r"(?:\d[.:]|[\w)] ?/ ?|[(\[]-?\d+,|(?:\\sqrt(?:\[\d\])?|sqrt|√|\^) ?[{(]?-?|\}\{-?)\Z")
_FACTOR_OF = re.compile(r" ?(?:\\pi\b|π|\\sqrt|√|\}\{)|\^(?!\{?\\circ)|[.:/]\d|,\d+[)\]]")
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORDS = {word: value for value, word in enumerate(_SMALL)} | {w: 20 + 10 * n for n, w in enumerate(_TENS)}
# As ASCII, or else a dotless i would match in "six", which would then have no value.
_IN_WORDS = re.compile(
    rf"(?i)(?<![\w-])(?a:({'|'.join(_TENS)})(?:[- ]({'|'.join(_SMALL[1:10])}))?|({'|'.join(_SMALL)}))"
    r"( hundred)?(?![\w-])"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
# Not the "First," and "the first step" of an explanation.
_ORDINAL = re.compile(
    rf"(?i)(?:\A|(?<=\bthe ))(?a:{'|'.join(_ORDINALS)})(?=\.?\Z| (?:of|day|floor|century|place|grade)\b)"
)
_TELEPHONE = re.compile(
    r"(?<![\w.+-])(?:\+\d{1,3}[ .-]?)?(?:\(\d{2,5}\) ?|\d{1,5}[ .-](?=\d{3,4}[ .-]\d))(?:\d{3,4}[ .-]){1,2}\d{3,4}"
    r"(?![\w-]|\.\d)"
)
_ONE_AS_A_PRONOUN = re.compile(
    r"(?i)\b(?:no|this|that|which|the|each|any|a \w+) one\b|\bone(?= (?:of|can|might)\b)"
)


class Number(NamedTuple):
    """A number, and its place in a text."""

    value: ExactNumber | None
    """None for a piece of something with no plain value, such as `3:30` or `\\sqrt{2}`."""
    start: int
    end: int
    other: ExactNumber | None = None
    """What else it may stand for: 0.5 for 50%, or 5 for "5 million" where the question counts in millions."""
    is_a_percentage: bool = False

    def __str__(self) -> str:
        return f"{self.value}{'%' * self.is_a_percentage}"

    def equals(self, number: "Number") -> bool:
        if self.value is None or number.value is None:
            return False
        if self.is_a_percentage and number.is_a_percentage:
            return self.value == number.value
        is_one_plain = (self.other is None) != (number.other is None)
        is_restated = is_one_plain and (self.other == number.value or self.value == number.other)
        return self.value == number.value or is_restated


def plain_spelling(text: str, decimal: DecimalMark = ".") -> str:
    """Folded text with no currency and no grouping, and a point for decimals.

    `decimal` decides only what could be either, such as 1.200.
    """
    text = _TYPESET_GROUP.sub("", _TIMES.sub("×", text)).replace("{,}", ",")
    text = _SPACED_GROUPS.sub(lambda m: m[0].replace(" ", ""), text)
    text = _WITH_MARKS.sub(lambda m: _with_a_point(m, decimal), text)
    if not text.isascii():
        text = re.sub(rf"(?<=\d)[⁻⁺]?[{_SUPERSCRIPTS}]+", lambda m: f"^{m[0].translate(_RAISED)}", text)
        text = re.sub(rf"(?:(?<=\d) )?([{_VULGAR}])", as_latex_fraction, text)
    # The space keeps US$18 from becoming a label.
    return _DECORATION.sub(lambda m: " " if text[m.start() - 1 : m.start()].isalnum() else "", text)


def numbers_in(text: str, question: str = "") -> Iterator[Number]:
    """The numbers of a text in its plain spelling."""
    for match in _NUMBER.finditer(text):
        if match["label"]:
            continue
        start, end = match.span()
        before = text[max(0, start - 40) : start]
        is_a_piece = end - start > _MAX_CHARS or _PIECE_OF.search(before) or _FACTOR_OF.match(text, end)
        try:
            value = None if is_a_piece else _value(match)
            other = None if value is None else _other_value(match, value, question)
        except (ArithmeticError, ValueError):
            value = other = None
        if value and (sign := _NEGATIVE.search(before)):
            start -= len(sign[0].lstrip("={ ").removeprefix("is "))
            value, other = _negated(value), other and _negated(other)
        yield Number(value, start, end, other, bool(_PERCENT.match(text, end)))


def numbers_in_words(text: str) -> list[Number]:
    """The numbers that a text spells in English words, such as twenty-one."""
    pronouns = {found.end() for found in _ONE_AS_A_PRONOUN.finditer(text)}
    numbers = []
    for found in _IN_WORDS.finditer(text):
        if found.end() not in pronouns:
            value = sum(_WORDS[word.lower()] for word in found.groups()[:3] if word)
            numbers.append(Number(Decimal(value * (100 if found[4] else 1)), *found.span()))
    return numbers


def in_figures(text: str, wanted: Container[str] | None = None) -> str:
    """The text with figures for "two" and "the first", and only the digits of a telephone number.

    With `wanted`, just those change whose figures are among it.
    """
    places = [(number.start, number.end, str(number.value), "") for number in numbers_in_words(text)]
    for found in _ORDINAL.finditer(text):
        rank = _ORDINALS.index(found[0].lower()) + 1
        places.append((*found.span(), str(rank), {1: "st", 2: "nd", 3: "rd"}.get(rank, "th")))
    places += [(*found.span(), re.sub(r"\D", "", found[0]), "") for found in _TELEPHONE.finditer(text)]
    pieces, end = [], 0
    for start, stop, figures, suffix in sorted(places):
        if start >= end and (wanted is None or figures in wanted):
            pieces += [text[end:start], figures, suffix]
            end = stop
    return "".join([*pieces, text[end:]])


def last_number(text: str, decimal: DecimalMark = ".") -> Number | None:
    """The last number of a row's answer, which may follow its working. None if that has no plain value."""
    if last := re.search(r"\d(?=\D*+\Z)", text):
        text = text[: last.end() + _MAX_CHARS]
    end = text[-2 * _MAX_CHARS :]
    if end != text:
        end = re.sub(r"^\S+", "", end)  # It may be the tail of a number.
    numbers = list(numbers_in(plain_spelling(fold(end), decimal)))
    return numbers[-1] if numbers and numbers[-1].value is not None else None


def is_a_number(answer: str) -> bool:
    """Whether a row's answer is one number and no more, or ends in one after `####`."""
    text = answer.rpartition("####")[2].strip()
    if len(text) > _MAX_CHARS or re.match(r"0\d", text):  # 007 is a code.
        return False
    text = plain_spelling(fold(text)).strip()
    first = next(numbers_in(text), None)
    if first is None or first.value is None or text[: first.start] not in ("", "+"):
        return False
    return text[first.end :].strip() in ("", "%", "\\%", ".", "°")


def could_be_either(text: str) -> bool:
    """Whether the text has a number, such as 1.200, whose value depends on the decimal mark."""
    return any(_EITHER.fullmatch(found) for found in _WITH_MARKS.findall(text))


def has_decimal_comma(text: str) -> bool:
    """Whether it has a number, such as 3,5 or 1.234.567, that only those who use a decimal comma write."""
    return any(
        not _EITHER.fullmatch(found) and (_POINT_GROUPS.fullmatch(found) or re.fullmatch(r"\d+,\d+", found))
        for found in _WITH_MARKS.findall(text)
    )


def _with_a_point(match: re.Match[str], decimal: DecimalMark) -> str:
    digits = match[0]
    if _EITHER.fullmatch(digits):
        return digits.replace(decimal, ".") if decimal in digits else re.sub("[.,]", "", digits)
    if _COMMA_GROUPS.fullmatch(digits):
        return digits.replace(",", "")
    around = match.string[match.start() - 1 : match.start()] + match.string[match.end() : match.end() + 1]
    is_a_pair = decimal == "." and around in ("()", "[]", "(]", "[)")
    if _POINT_GROUPS.fullmatch(digits) or (re.fullmatch(r"\d+,\d+", digits) and not is_a_pair):
        return digits.replace(".", "").replace(",", ".")
    return digits


def as_latex_fraction(match: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", match[1]).split("⁄")
    return f"\\frac{{{top}}}{{{bottom}}}"


def _value(match: re.Match[str]) -> ExactNumber:
    base = match["base"]
    if not base:
        top = Decimal(match["top"] or match["top_digit"] or match["over"])
        bottom = Decimal(match["bottom"] or match["bottom_digit"] or match["under"])
        return int(match["whole"] or match["mixed"] or 0) + Fraction(top) / Fraction(bottom)
    if scale := match["scale"]:
        return Fraction(base) * int(10 ** _SCALES[scale.lower()]) + int(match["rest"] or 0)
    raised = match["exponent"] or match["tens"] or match["power"]
    if not raised:
        return Decimal(base)
    power = int(raised.strip("^*{}() "))
    if not match["power"]:
        return Decimal(f"{base}e{power}")
    if abs(power) * len(base) > 2 * _MAX_POWER:
        raise OverflowError
    return Fraction(base) ** power


def _other_value(match: re.Match[str], value: ExactNumber, question: str) -> ExactNumber | None:
    if match["scale"]:
        return Decimal(match["base"]) if match["scale"].lower() in question.lower() else None
    if not _PERCENT.match(match.string, match.end()):
        return None
    share = value / 100
    # Where the question speaks of percentages, an expected 1 is 1% and not 100%.
    return None if _PERCENT.search(question) and value % 100 == 0 else share


def _negated(value: ExactNumber) -> ExactNumber:
    """The negated value, exactly. Decimal's own minus would round to 28 digits."""
    return value.copy_negate() if isinstance(value, Decimal) else -value
