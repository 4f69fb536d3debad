"""Finds the number that a reply gives as its answer and then follows only with details.

In "The fee is $50, due within 10 days", the last number is such a detail. In working, the last number is the answer.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from vftui.tasks.answers import phrases
from vftui.tasks.answers.clauses import Clause, clauses_of
from vftui.tasks.answers.numbers import ExactNumber, Number
from vftui.tasks.answers.questions import Question
from vftui.tasks.answers.reader import Sentence
from vftui.tasks.answers.values import MONTH

_RESULT = re.compile(
    rf"{phrases.RESULT}|(?i:\b(?:(?:comes|came|adds up|works out|amounts|takes it) to|ends (?:up )?at)\b)"
)
_IN_ALL = re.compile(r"(?: \w+)? (?:in all|in total|altogether)\b")
_CALCULATES = re.compile(r"[=≈]|\bequals\b|\d ?[+*×÷] ?\d|\d [-x/] \d|\\(?:times|approx|div)")
_CORRECTS = re.compile(r"(?i)\b(?:sorry|apolog\w+|I (?:meant?|misread)|my mistake|oops|wait,|no,)")
_PRICE = re.compile(r"[$€£] ?\d[\d.,]*")
_TEMPERATURE = re.compile(r"° ?([CF])\b")
_FORMERLY = re.compile(rf"{phrases.FORMERLY}|(?i:\b(?:old|originally|initially|at first)\b)")
_PREPOSITION = re.compile(
    r"(?i)\b(?:after|before|within|for|with|at|under|over|by|from|in|on|per|than|including|plus|until|since)"
    r" (?:(?:the|an?|about|day) )?\Z"
)
# "The 5th" and "a 12-month lease" say which one is meant, and not how many.
_WHICH_ONE = re.compile(r"(?:st|nd|rd|th)\b|-[^\W\d]")
_LABEL = re.compile(r"(?i)\b(?:section|clause|article|chapter|page|form|rule|group|period|version) \Z")
_YEAR = re.compile(r"\d{3,4}")
_IN_A_YEAR = re.compile(rf"(?i)\b(?:in|since|until|{MONTH}) (?:1[5-9]|20)\d\d\Z")
_ABOUT_TIME = re.compile(r"(?i)\b(?:when|year|date)\b")
_FIGURE = re.compile(r"\d")
_DAY_OR_MONTH = re.compile(rf"\d+(?:st|nd|rd|th)?|\b{MONTH}", re.IGNORECASE)
_FROM = re.compile(r"(?i)\bfrom \Z")
_UNIT_WORDS = 3
_MOST_NUMBERS = 40


class Given(NamedTuple):
    """A number of a reply, with what the words around it say of it."""

    value: ExactNumber
    sentence: Sentence
    asked: frozenset[str]
    """The question's words that stand around it."""
    new_before: int
    new_after: int
    """How many words before and after it are not from the question."""
    is_stressed: bool
    is_working: bool
    """Whether it is calculated or concluded."""
    is_a_result: bool
    is_subordinate: bool
    says_which: bool
    follows_a_preposition: bool
    is_optional: bool
    """Whether it only says what may be, as "You can extend it to" does."""
    is_past: bool
    is_a_price: bool

    @property
    def is_bare(self) -> bool:
        return not (self.new_before or self.new_after)


class Details:
    """Compares the numbers of a reply by how directly each answers the question."""

    def __init__(
        self,
        question: Question,
        of_the_question: set[ExactNumber | None],
        plain: Callable[[str], str],
        numbers: Callable[[str], list[Number]],
    ) -> None:
        """`plain` gives a text's plain spelling, and `numbers` the numbers in that."""
        self._question = question
        self._of_the_question = of_the_question
        self._plain = plain
        self._numbers = numbers

    def answer_before(self, sentences: Sequence[Sentence]) -> Given | None:
        """The number after which the sentences give only details. None if the last one may be the answer."""
        with_figures = [sentence for sentence in sentences if _FIGURE.search(sentence.text)]
        if not with_figures or _CALCULATES.search(with_figures[-1].text):
            return None
        every = (given for sentence in sentences for given in self._given_in(sentence))
        numbers = list(islice(every, _MOST_NUMBERS + 1))
        if len(numbers) > _MOST_NUMBERS or any(_CORRECTS.search(each.text) for each in sentences[1:]):
            return None
        values = {given.value for given in numbers}
        is_a_problem = self._of_the_question and not values <= self._of_the_question
        best = 0
        for at, later in enumerate(numbers[1:], 1):
            first, earlier = numbers[best], numbers[:at]
            gives_way = self._plainly_gives_way(first, later)
            if gives_way is None or (is_a_problem and first.value in self._of_the_question):
                gives_way = (self._is_a_step if is_a_problem else self._is_background)(first, later, earlier)
            best = at if gives_way else best
        return numbers[best] if best < len(numbers) - 1 else None

    def _plainly_gives_way(self, first: Given, later: Given) -> bool | None:
        """Whether the later of two numbers is the answer, if the form of the reply settles that."""
        if later.is_working or first.says_which or first.is_subordinate:
            return True
        if first.is_stressed != later.is_stressed:
            return later.is_stressed
        if self._question.asks_for_money and first.is_a_price != later.is_a_price:
            return later.is_a_price or None
        return False if later.says_which or (later.is_optional and not later.asked - first.asked) else None

    def _is_background(self, first: Given, later: Given, earlier: Sequence[Given]) -> bool:
        """Whether `first` only leads up to `later`, in a reply that states facts."""
        question = self._question
        if question.asks_for_a_year:  # The last word of "When did the Wall fall?" names the event.
            return bool(first.new_before) and first.asked.isdisjoint(question.sought[-1:])
        adds_to_the_question = bool(later.asked - first.asked) and not first.is_bare
        if len(later.asked) > max(1, len(first.asked)) and later.new_before <= 1:
            return True
        if (first.is_past and not later.is_past) or (later.is_a_result and not later.new_after):
            return True
        if later.is_subordinate:
            return adds_to_the_question and later.is_bare
        says_less = later.asked < first.asked and (later.follows_a_preposition or not later.asked)
        if later.is_bare and not says_less:
            return True
        if adds_to_the_question and later.new_before <= first.new_before + bool(first.new_after):
            return True
        is_off_the_point = first.new_before and not first.asked.issuperset(question.sought)
        if first.is_optional or (
            is_off_the_point and len(first.asked) <= 1 and not later.follows_a_preposition
        ):
            return True
        others = {given.value for given in earlier} - {first.value}
        return not (first.asked and first.is_bare) and _follows_from(later.value, first.value, others)

    def _is_a_step(self, first: Given, later: Given, earlier: Sequence[Given]) -> bool:
        """Whether `first` may be only a step towards `later`, in a reply that solves a problem in words."""
        known, topic = self._of_the_question, self._question.topic
        if first.value in known:
            return True
        is_derived = _follows_from(later.value, first.value, known | {given.value for given in earlier})
        if first.asked & topic and not (first.new_before or later.asked or self._question.asks_for_a_total):
            goes_on = not known.isdisjoint(self._values(later.sentence.text))
            return later.is_bare or (is_derived and goes_on)
        is_aside = later.follows_a_preposition and first.asked and not later.asked
        return is_derived or later.is_a_result or not is_aside

    def _given_in(self, sentence: Sentence) -> Iterator[Given]:
        stress = "; ".join(sentence.text[place.start : place.stop] for place in sentence.stressed)
        stressed, prices = self._values(stress), self._values(" ; ".join(_PRICE.findall(sentence.text)))
        for clause in clauses_of(self._plain(sentence.text)):
            lead_in = Clause(clause.lead_in, "", follows=False, is_subordinate=True, concludes=False)
            for part in (lead_in, clause):
                for given in self._given_in_clause(part, sentence):
                    yield given._replace(
                        is_stressed=given.value in stressed, is_a_price=given.value in prices
                    )

    def _values(self, text: str) -> set[ExactNumber | None]:
        return {number.value for number in self._numbers(self._plain(text))}

    def _given_in_clause(self, clause: Clause, sentence: Sentence) -> Iterator[Given]:
        text, question = clause.text, self._question
        numbers = self._numbers(text)
        is_working = bool(
            clause.concludes
            or (sentence.part in ("step", "conclusion") and not clause.is_subordinate)
            or _CALCULATES.search(f"{clause.lead_in} {text}")
        )
        start = 0
        for number, following in zip_longest(numbers, numbers[1:]):
            before, after = text[start : number.start], text[number.end : following and following.start]
            says_which = self._says_which(before, text[number.start : number.end], after)
            # What stands between two numbers is first of all the unit of the one before.
            own = _DAY_OR_MONTH.sub("", " ".join(before.split()[1:]) if start else before)
            near = " ".join(_with_temperatures_in_words(after).split()[:_UNIT_WORDS])
            asked = question.words_in(f"{'' if start else clause.lead_in} {own} {near}")
            start = start if says_which else number.end
            if number.value is not None and not phrases.is_denied(text, number.start, number.end):
                yield Given(
                    value=number.value,
                    sentence=sentence,
                    asked=asked,
                    new_before=len(question.new_in(own)),
                    new_after=len(question.new_in(near.removesuffix("in all"))),
                    is_stressed=False,
                    is_working=is_working,
                    is_a_result=bool(
                        _RESULT.search(f"{clause.lead_in} {before}"[-40:]) or _IN_ALL.match(after)
                    ),
                    is_subordinate=clause.is_subordinate,
                    says_which=says_which,
                    follows_a_preposition=bool(_PREPOSITION.search(before[-30:])),
                    is_optional=question.is_only_possible(before),
                    is_past=bool(_FORMERLY.search(before)) and not question.is_about_the_past,
                    is_a_price=False,
                )

    def _says_which(self, before: str, figures: str, after: str) -> bool:
        """Whether a number says which one is meant or where a change began, and not how many."""
        if self._question.asks_for_a_year and not _YEAR.fullmatch(figures):
            return True
        if _IN_A_YEAR.search(f"{before[-20:]}{figures}") and not _ABOUT_TIME.search(self._question.asking):
            return True
        label = _LABEL.search(before[-12:])
        is_a_start = _FROM.search(before[-8:]) and after.rstrip().endswith(" to")
        return bool(_WHICH_ONE.match(after) or is_a_start or (label and self._question.new_in(label[0])))


def _with_temperatures_in_words(text: str) -> str:
    return _TEMPERATURE.sub(lambda found: {"C": " celsius", "F": " fahrenheit"}[found[1]], text)


def _follows_from(result: ExactNumber, first: ExactNumber, others: Iterable[ExactNumber | None]) -> bool:
    """Whether one step of arithmetic, with one of `others`, leads from `first` to `result`."""
    # As floats, since the exact sum of 1e99999999 and 1 has that many digits.
    with suppress(OverflowError):
        a, c = float(first), float(result)
        steps = ((a + b, abs(a - b), a * b, a / b) for other in others if other and (b := float(other)))
        return any(math.isclose(c, each) for step in steps for each in step)
    return False
