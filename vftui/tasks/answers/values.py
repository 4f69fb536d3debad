"""Reads dates, times of day and numbers with a unit, so that they are compared by value and not by spelling."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from vftui.tasks.answers.numbers import DecimalMark, numbers_in, numbers_in_words, plain_spelling

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH = rf"(?:{'|'.join(_MONTHS)}|(?:{'|'.join(month[:3] for month in _MONTHS)}|sept)\.?)(?![a-z])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?![\w:])"
_YEAR = r"(?:(?:[,.] ?|,? of |[ /-])(?P<year>\d{3,4})(?!\d| ?B\.?C))?"
_DATES = [
    re.compile(rf"(?i)(?<![\w/.:]){pattern}")
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?:[T ]00:00:00)?(?!\d)",
        rf"{_DAY}(?: of |\.? |[/-])(?P<month>{MONTH}){_YEAR}",
        rf"(?P<month>{MONTH})(?: the | |-){_DAY}{_YEAR}",
    )
] + [re.compile(r"(?<!\d)(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]")]
_YEAR_LAST = re.compile(r"(?<![\w/.:-])(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_TIME = re.compile(
    r"(?i)(?<![\w:.])(\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?::(\d\d)(?::(\d\d))?)?(?![\d:])(?: ?([ap])\.?m\b\.?)?"
)
_A_YEAR = re.compile(r"\b\d{4}\b")
_MAY_BE_A_RATIO = re.compile(r"[1-9]\d?:\d\d")

# Each unit, and a pattern for its other spellings. Of two that start alike, the longer comes first.
_METRE, _PER = "met(?:re|er)s?", "(?: per | an? | ?/ ?)"
_UNITS = {
    "km/h": rf"(?:km|kilo{_METRE}){_PER}h(?:ou)?r?|kph|kmh",
    "mph": rf"(?:mi|miles?){_PER}h(?:ou)?r?",
    "m/s²": rf"(?:m|{_METRE}){_PER}s(?:ec|econd)?(?:²|\^2| squared)",
    "m/s": rf"(?:m|{_METRE}){_PER}s(?:ec|econd)?",
    "km/s": rf"(?:km|kilo{_METRE}){_PER}s(?:ec|econd)?",
    "km²": rf"km\^?2|(?:square|sq\.?) (?:km|kilo{_METRE})",
    "cm²": rf"cm\^?2|(?:square|sq\.?) (?:cm|centi{_METRE})",
    "m²": rf"m\^?2|(?:square|sq\.?) (?:m|{_METRE})",
    "cm³": rf"cm\^?3|cubic centi{_METRE}",
    "m³": rf"m\^?3|cubic {_METRE}",
    "km": f"kms?|kilo{_METRE}",
    "cm": f"cm|centi{_METRE}",
    "mm": f"milli{_METRE}",
    "nm": f"nano{_METRE}",
    "m": _METRE,
    "mi": "miles?",
    "yd": "yards?",
    "ft": "foot|feet",
    "inch": r"inch(?:es)?|in(?! \w)",
    "kg": "kgs?|kilo(?:gram(?:me)?)?s?",
    "mg": "milligram(?:me)?s?",
    "µg": "μg|mcg|microgram(?:me)?s?",
    "g": "gram(?:me)?s?",
    "lb": "lbs?",
    "oz": "ounces?",
    "ml": "ml|millilit(?:re|er)s?",
    "L": "l|lit(?:re|er)s?",
    "ms": "milliseconds?",
    "s": "secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "hrs?|hours?",
    "day": "(?:calendar )?days?",
    "week": "wks?|weeks?",
    "month": "months?",
    "year": "yrs?|years?",
    "°C": r"℃|(?:[°º] ?|deg(?:rees?)? )?(?:c|celsius|centigrade)",
    "°F": r"℉|(?:[°º] ?|deg(?:rees?)? )?(?:f|fahrenheit)",
    "K": "k|(?:degrees? )?kelvins?",
    "°": "º|deg(?:rees?)?",
    "kWh": "kwh|kilowatt[ -]hours?",
    "kW": "kw|kilowatts?",
    "MW": "megawatts?",
    "W": "w|watts?",
    "V": "v|volts?",
    "A": "amps?|amperes?",
    "Ω": "ohms?",
    "N": "newtons?",
    "kJ": "kj|kilojoules?",
    "J": "joules?",
    "kcal": "kilocalories?",
    "kPa": "kpa|kilopascals?",
    "Pa": "pascals?",
    "Hz": "hz|hertz",
    "kHz": "khz|kilohertz",
    "MHz": "megahertz",
    "GHz": "ghz|gigahertz",
    "KB": "kilobytes?",
    "MB": "megabytes?",
    "GB": "gigabytes?",
    "TB": "terabytes?",
    "%": "per ?cent",
    "USD": "usd|(?:us )?dollars?",
    "EUR": "eur|euros?",
    "GBP": "gbp|pounds? sterling",
    "pound": "pounds?",
}
_MAY_MEAN = {
    "pound": ("lb", "GBP"),
    "°": ("°C", "°F"),
    **dict.fromkeys(("lb", "GBP"), ("pound",)),
    **dict.fromkeys(("°C", "°F"), ("°",)),
}
# Rough sizes, only to tell another answer from the same one in another unit.
_MEASURES: dict[str, dict[str, float]] = {
    "time": {"s": 1, "min": 60, "h": 3600, "day": 86_400, "week": 604_800, "month": 2.63e6, "year": 3.156e7},
    "length": {"mm": 0.001, "cm": 0.01, "m": 1, "km": 1000, "inch": 0.0254, "ft": 0.3048, "mi": 1609},
    "mass": {"µg": 1e-6, "mg": 0.001, "g": 1, "kg": 1000, "oz": 28.35, "lb": 453.6},
    "volume": {"ml": 1, "L": 1000},
}
_SIZES = {unit: (measure, size) for measure, sizes in _MEASURES.items() for unit, size in sizes.items()}
_DURATIONS = (("year", "month", 12), ("week", "day", 7), ("h", "min", 60))
_LONGEST_DURATION = 1000
_SYMBOLS = list(_UNITS)
# A symbol keeps its case, since mW is not MW.
_ANY_UNIT = "|".join(f"({re.escape(symbol)}|(?i:{others}))" for symbol, others in _UNITS.items())
_UNIT = re.compile(rf"[ -]?(?:{_ANY_UNIT})(?![A-Za-z\d²³])")
_NAMED_UNIT = re.compile(rf"(?i:\b(?:in|many|to) )(?:{_ANY_UNIT})(?![\w²³])")
_IS_ANOTHER_UNIT = re.compile(r"[/^·]| (?:squared|cubed|(?:per|an?) (?:hour|minute|second))\b")
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP"}
_PRICE = re.compile(r"([$€£]) ?(\d(?:[\d.,]{0,30}\d)?(?: (?:thousand|[mb]illion|trillion))?)(?![\w$])")
_NO_UNIT = re.compile(r"[.,;!)]|\Z")
_CONVERTS = re.compile(
    r"(?: \((?:or )?|, (?:or|which is) )(?:(?:about|roughly|approximately|around) |[~≈] ?)?"
)
_JOINS = re.compile(r"(?:,| ?[-/]|,? (?:to|and|through))? ?")
_GOES_BACK = re.compile(
    r"(?i)(?:\b(?:hundred|thousand|point)(?: and)? |\d(?:st|nd|rd|th)?(?: ?-| (?:to|and|through)) ?(?:the )?)\Z"
)
_GOES_ON = re.compile(r"(?:-| to | through )\d| and a half")
_IS_A_LIMIT = re.compile(r"(?i)\b(?:before|after) (?:the )?\Z")
_MOST_ANSWER_CHARS = 80

Meaning = tuple[object, ...]
"""A unit or a kind such as "date", and then the figures."""


class Value(NamedTuple):
    """A date, a time or a quantity, and its place in a text."""

    meanings: tuple[Meaning, ...]
    """What it says, and then the vaguer things that it also states, as 20 July 1969 states 20 July."""
    start: int
    end: int

    @property
    def kind(self) -> object:
        return "quantity" if self.meanings[0][0] in _UNITS else self.meanings[0][0]

    def states(self, answer: "Value") -> bool:
        return answer.meanings[0] in self.meanings


def value_spelling(text: str, decimal: DecimalMark) -> str:
    """Folded text with its numbers in their plain spelling, and each currency as a unit after its number."""
    return plain_spelling(_PRICE.sub(lambda m: f"{m[2]} {_CURRENCIES[m[1]]}", text), decimal)


def value_of(answer: str, decimal: DecimalMark) -> Value | None:
    """The value of a folded answer that is one date, time or quantity and no more."""
    if len(answer) > _MOST_ANSWER_CHARS or _MAY_BE_A_RATIO.fullmatch(answer):
        return None
    text = value_spelling(answer, decimal).strip()
    return next((v for v in values_in(text) if v.start == 0 and text[v.end :] in ("", ".")), None)


def same_durations(answer: str, question: str, decimal: DecimalMark) -> Iterator[str]:
    """A duration in the unit next to its own, as "1 year" is for "12 months", unless the question names a unit."""
    if not (value := value_of(answer, decimal)) or _NAMED_UNIT.search(question):
        return
    unit, figure, *_ = value.meanings[0]
    for large, small, times in _DURATIONS:
        if unit in (large, small) and isinstance(figure, Decimal) and 0 < figure < _LONGEST_DURATION:
            same, other = (figure * times, small) if unit == large else (figure / times, large)
            if same >= 1 and 2 * same == int(2 * same):
                yield f"{same:f} {other}"


def values_in(text: str, question: str = "") -> list[Value]:
    """The values, in order, of a text in its `value_spelling`. A bare number or day has the question's unit or year."""
    dated = [*_dates(text, question), *_times(text)]
    taken = {place for value in dated for place in range(value.start, value.end)}
    quantities = (value for value in _quantities(text, question) if value.start not in taken)
    return sorted((*dated, *quantities), key=lambda value: value.start)


def with_its_conversion(text: str, values: Sequence[Value], index: int) -> range:
    """The indices of a value and of any neighbour that gives it in another unit."""

    def converts(left: int) -> bool:
        if not 0 <= left < len(values) - 1:
            return False
        one, other = values[left : left + 2]
        differ = all(a != b for a, b in zip(one.meanings[0], other.meanings[0], strict=False))
        return differ and bool(_CONVERTS.fullmatch(text, one.end, other.start))

    return range(index - converts(index - 1), index + 1 + converts(index))


def are_rivals(one: Value, other: Value) -> bool:
    """Whether two values differ, and are of a kind that could answer the same question."""
    if one.states(other) or other.states(one):
        return False
    (unit, figure, *_), (other_unit, other_figure, *_) = one.meanings[0], other.meanings[0]
    if unit == other_unit or unit not in _SIZES or other_unit not in _SIZES:
        return unit == other_unit
    (measure, size), (other_measure, other_size) = _SIZES[str(unit)], _SIZES[str(other_unit)]
    try:
        is_the_same = math.isclose(float(figure) * size, float(other_figure) * other_size, rel_tol=0.1)  # type: ignore[arg-type]
    except OverflowError:
        is_the_same = False
    return measure == other_measure and not is_the_same


def stands_alone(text: str, values: Sequence[Value], index: int) -> bool:
    """Whether a value is no end of a range, no item of a list, and no piece of a longer one such as 2 h 30 min."""
    value = values[index]
    before = text[max(0, value.start - 30) : value.start]
    if value.kind == "time":  # "From 9 am to 5 pm" does say when a shop opens, and when it shuts.
        return True
    if _GOES_BACK.search(before) or _GOES_ON.match(text, value.end):
        return False
    if value.kind == "date" and _IS_A_LIMIT.search(before):
        return False
    return not any(
        left.kind == right.kind and _JOINS.fullmatch(text, left.end, right.start)
        for left, right in pairwise(values[max(0, index - 1) : index + 2])
    )


def _dates(text: str, question: str) -> Iterator[Value]:
    years = set(_A_YEAR.findall(question))
    for pattern in _DATES:
        for found in pattern.finditer(text):
            name = found["month"].casefold()
            month = int(name) if name.isdigit() else [each[:3] for each in _MONTHS].index(name[:3]) + 1
            meanings = _date(found["year"], month, int(found["day"]))
            if not found["year"] and len(years) == 1:
                meanings += _date(min(years), month, int(found["day"]))
            yield Value(meanings, *found.span())
    for found in _YEAR_LAST.finditer(text):
        first, second = int(found[1]), int(found[3])
        if first == second or max(first, second) > 12:
            yield Value(_date(found[4], min(first, second), max(first, second)), *found.span())
        else:
            # Either may be the month, so it equals only the same figures in the same order.
            yield Value((("figures", first, second, found[4]),), *found.span())


def _date(year: str | None, month: int, day: int) -> tuple[Meaning, ...]:
    return ("date", year and int(year), month, day), ("date", None, month, day)


def _times(text: str) -> Iterator[Value]:
    for found in _TIME.finditer(text):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4]:
            hour = hour % 12 + 12 * (found[4].lower() == "p")
        yield Value((("time", hour, minute, second),), *found.span())


def _quantities(text: str, question: str) -> Iterator[Value]:
    asked = {found.lastindex for found in _NAMED_UNIT.finditer(question)}
    for number in (*numbers_in(text), *numbers_in_words(text)):
        if unit := _UNIT.match(text, number.end):
            group, end = unit.lastindex, unit.end()
        elif len(asked) == 1 and _NO_UNIT.match(text, number.end):
            group, end = next(iter(asked)), number.end
        else:
            continue
        if group and number.value is not None:
            symbol = _SYMBOLS[group - 1]
            if symbol in _CURRENCIES.values() or not _IS_ANOTHER_UNIT.match(text, end):
                units = (symbol, *_MAY_MEAN.get(symbol, ()))
                yield Value(tuple((unit, number.value) for unit in units), number.start, end)
