"""Reads the last number in a text, exactly."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

ExactNumber = Decimal | Fraction

_MAX_CHARS = 1000
_MAX_POWER = 1000

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_VULGAR = "¼-¾⅐-⅞"
_SIGNS = str.maketrans(dict.fromkeys("−–‐‑‒﹣－", "-") | {"⁄": "/", "／": "/", "．": "."})
_RAISED = str.maketrans(f"{_SUPERSCRIPTS}⁻⁺", "0123456789-+")

_ANY_DIGIT = re.compile(rf"[\d{_VULGAR}{_SUPERSCRIPTS}]")
_TYPESET_SEPARATOR = re.compile(r"(?<=\d)(?:\{,\}|,\\!\s?|\\[,; ]|['’_，\u00a0\u2009\u202f])(?=\d{3}(?!\d))")
_TIMES = re.compile(r"(?<=\d)x(?=\d)|\\times|\\cdot")
_DECORATION = re.compile(r"\\?[$€£¥₹]|\\(?:left|right|[,;!])|\*\*(?!\d)|(?<!\d)\*\*")

_WHOLE = r"""(?:
    [1-9]\d{0,2}(?:,\d{3})+(?!,?\d)
  | [1-9]\d?(?:,\d\d)+,\d{3}(?!,?\d)                    # 1,00,000
  | [1-9]\d{0,2}(?:\ \d{3}){0,6}\ 0\d\d(?:\ \d{3})*(?!\d)  # 10 000; without the zero it may be two numbers
  | \d+
)"""
_PLAIN = rf"(?:{_WHOLE}(?:\.\d+)?|(?<![\w.)])\.\d+)"
_POWER = r"(?:\^|\*\*)(?:[{(]\ ?[-+]?\d+\ ?[})]|[-+]?\d+(?!\.?\d))"
_NUMBER = re.compile(
    rf"""
    (?P<label>[A-Za-z](?:\d+(?:\.\d+)*|_\{{?\d+|\}}?{_POWER}))   # CO2, x_1, m^2
  | (?:(?P<whole>\d+)\ ?)?\\[dtc]?frac\ ?
        (?:\{{\ ?(?P<top>-?{_PLAIN})\ ?\}}|(?P<top_digit>\d))\ ?
        (?:\{{\ ?(?P<bottom>-?{_PLAIN})\ ?\}}|(?P<bottom_digit>\d))
  | (?:(?P<mixed>\d+)\ (?=\d\d?/\d))?(?P<over>{_PLAIN})\ ?/\ ?(?P<under>-?{_PLAIN})
  | (?P<base>{_PLAIN})(?:
        [eE](?P<exponent>[-+]?\d+)
      | \ ?[x×*·]\ ?10(?P<tens>{_POWER})
      | (?P<power>{_POWER})
    )?
    """,
    re.VERBOSE,
)
_NEGATIVE = re.compile(r"(?:(?<![A-Za-z\d)\]}%°+-])-|[={] ?- |\b[Nn]egative )\Z")
# What makes digits a piece of something else: 1.2.3, 3:30, 1/2/2024, 3,5, a root, an exponent, x/2.
_PIECE_OF = re.compile(
    r"(?:\d[.:]|[\w)] ?/ ?|(?<![\d,])\d+,|(?:\\sqrt(?:\[\d\])?|sqrt|√|\^) ?[{(]?-?|\}\{-?)\Z"
)
_FACTOR_OF = re.compile(r" ?(?:\\pi\b|π|\\sqrt|√|\}\{)|\^(?!\{?\\circ)")


def last_number(text: str) -> ExactNumber | None:
    """The value of the last number. None if there is none, or if the last digits are a piece of something
    with no plain value, such as `3:30` or `\\sqrt{2}`: an earlier number is then not the answer either."""
    tail = _plain_spelling(_around_last_digit(text))
    found = [match for match in _NUMBER.finditer(tail) if not match["label"]]
    if not found:
        return None
    match = found[-1]
    if match.end() - len(tail[: match.start()].rstrip("0123456789,")) > _MAX_CHARS:
        return None
    before = tail[max(0, match.start() - 40) : match.start()]
    if _PIECE_OF.search(before) or _FACTOR_OF.match(tail, match.end()):
        return None
    try:
        value = _value(match)
    except (ArithmeticError, ValueError):
        return None
    if value and _NEGATIVE.search(before):
        # Decimal's own minus would round to 28 digits.
        value = value.copy_negate() if isinstance(value, Decimal) else -value
    return value


def _around_last_digit(text: str) -> str:
    """Enough to hold the last number, so that the work does not grow with the text."""
    last = _ANY_DIGIT.search(text[::-1])
    if last is None:
        return ""
    end = len(text) - last.start()
    return text[max(0, end - 2 * _MAX_CHARS) : end + 20]


def _plain_spelling(text: str) -> str:
    text = re.sub("[０-９]", lambda m: str(int(m[0])), text)
    text = _TYPESET_SEPARATOR.sub(",", _TIMES.sub("×", text.translate(_SIGNS)))
    text = re.sub(rf"(?<=\d)[⁻⁺]?[{_SUPERSCRIPTS}]+", lambda m: f"^{m[0].translate(_RAISED)}", text)
    text = re.sub(rf"(?:(?<=\d) )?([{_VULGAR}])", _as_latex_fraction, text)
    # The space keeps US$18 from becoming a label.
    return _DECORATION.sub(lambda m: " " if text[m.start() - 1 : m.start()].isalnum() else "", text)


def _as_latex_fraction(match: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", match[1]).split("⁄")
    return f"\\frac{{{top}}}{{{bottom}}}"


def _value(match: re.Match[str]) -> ExactNumber:
    if not match["base"]:
        top = _decimal(match["top"] or match["top_digit"] or match["over"])
        bottom = _decimal(match["bottom"] or match["bottom_digit"] or match["under"])
        return int(match["whole"] or match["mixed"] or 0) + Fraction(top) / Fraction(bottom)
    raised = match["exponent"] or match["tens"] or match["power"]
    if not raised:
        return _decimal(match["base"])
    power = int(raised.strip("^*{}() "))
    if not match["power"]:
        return _decimal(f"{match['base']}e{power}")
    if abs(power) * len(match["base"]) > 2 * _MAX_POWER:
        raise OverflowError
    return Fraction(_decimal(match["base"])) ** power


def _decimal(digits: str) -> Decimal:
    return Decimal(digits.replace(",", "").replace(" ", ""))
