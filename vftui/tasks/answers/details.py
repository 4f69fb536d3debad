"""Finds the number that a reply gives as its answer and then follows only with details.

In "The fee is $50, due within 10 days", the last number is such a detail. In working, the last number is the answer.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from vftui.tasks.answers import phrases
from vftui.tasks.answers.clauses import Clause, clauses_of
from vftui.tasks.answers.numbers import ExactNumber, Number
from vftui.tasks.answers.questions import Question
from vftui.tasks.answers.reader import Sentence

_RESULT = re.compile(rf"{phrases.RESULT}|(?i:\b(?:comes|came|adds up|works out|amounts) to\b)")
_CALCULATES = re.compile(r"[=≈]|\bequals\b|\d ?[+*×÷] ?\d|\d [-x/] \d|\\(?:times|approx|div)")
_CORRECTS = re.compile(r"(?i)\b(?:sorry|I meant?|my mistake|oops)\b")
_FORMERLY = re.compile(rf"{phrases.FORMERLY}|(?i:\b(?:old|originally|initially|at first)\b)")
_PREPOSITION = re.compile(
    r"(?i)\b(?:after|before|within|for|with|at|under|over|by|from|in|on|per|than|including|plus|until|since)"
    r" (?:(?:the|an?|about|day) )?\Z"
)
# "The 5th" and "a 12-month lease" say which one is meant, and not how many.
_WHICH_ONE = re.compile(r"(?:st|nd|rd|th)\b|-[^\W\d]")
_LABEL = re.compile(r"(?i)\b(?:section|clause|article|chapter|page|form|rule|group|period|version) \Z")
_YEAR = re.compile(r"\d{3,4}")
_FIGURE = re.compile(r"\d")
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
    """Whether it is calculated, concluded, or put in the place of an earlier number."""
    is_a_result: bool
    is_subordinate: bool
    says_which: bool
    follows_a_preposition: bool
    is_past: bool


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
        if len(numbers) > _MOST_NUMBERS:
            return None
        values = {given.value for given in numbers}
        is_a_problem = self._of_the_question and not values <= self._of_the_question
        gives_way = self._is_a_step if is_a_problem else _gives_way
        best = 0
        for later in range(1, len(numbers)):
            if gives_way(numbers[best], numbers[later], numbers[:later]):
                best = later
        return numbers[best] if best < len(numbers) - 1 else None

    def _is_a_step(self, first: Given, later: Given, earlier: Sequence[Given]) -> bool:
        """Whether `first` may be only a step towards `later`. A reply can tell its working in words alone."""
        known = self._of_the_question
        if first.value in known or later.is_a_result or _gives_way(first, later, earlier):
            return True
        goes_on = not known.isdisjoint(n.value for n in self._numbers(self._plain(later.sentence.text)))
        is_derived = _follows_from(later.value, first.value, known | {given.value for given in earlier})
        opens = all(given.value in known for given in earlier[: earlier.index(first)])
        if opens and not first.new_before and self._question.is_all_in(first.asked):
            is_bare = bool(later.asked) and not (later.new_before or later.new_after)
            return later.asked == first.asked or is_bare or (goes_on and is_derived)
        return bool(is_derived or later.asked or not (later.follows_a_preposition or later.says_which))

    def _given_in(self, sentence: Sentence) -> Iterator[Given]:
        text = self._plain(sentence.text)
        stress = "; ".join(sentence.text[place.start : place.stop] for place in sentence.stressed)
        stressed = {number.value for number in self._numbers(self._plain(stress))}
        is_working = bool(sentence.part in ("step", "conclusion") or _CORRECTS.search(text))
        for clause in clauses_of(text):
            lead_in = Clause(clause.lead_in, "", follows=False, is_subordinate=True, concludes=False)
            yield from self._given_in_clause(lead_in, sentence, stressed, is_working=False)
            yield from self._given_in_clause(clause, sentence, stressed, is_working)

    def _given_in_clause(
        self, clause: Clause, sentence: Sentence, stressed: set[ExactNumber | None], is_working: bool
    ) -> Iterator[Given]:
        text, question = clause.text, self._question
        numbers = self._numbers(text)
        is_working = is_working or clause.concludes or bool(_CALCULATES.search(f"{clause.lead_in} {text}"))
        for index, number in enumerate(numbers):
            if number.value is None or phrases.is_denied(text, number.start, number.end):
                continue
            start = numbers[index - 1].end if index else 0
            end = numbers[index + 1].start if numbers[index + 1 :] else len(text)
            before, after = text[start : number.start], text[number.end : end]
            near = " ".join(after.split()[:_UNIT_WORDS])
            # What stands between two numbers is first of all the unit of the one before.
            own = " ".join(before.split()[1:]) if index else before
            is_left = _FROM.search(before) and after.rstrip().endswith(" to")
            is_no_year = question.asks_for_a_year and not _YEAR.fullmatch(text, number.start, number.end)
            label = _LABEL.search(before[-12:])
            says_which = _WHICH_ONE.match(after) or is_no_year or (label and question.new_in(label[0]))
            yield Given(
                number.value,
                sentence,
                question.words_in(f"{'' if index else clause.lead_in} {own} {near}"),
                len(question.new_in(own)),
                len(question.new_in(near)),
                number.value in stressed,
                is_working,
                bool(_RESULT.search(f"{clause.lead_in} {before}"[-40:])),
                clause.is_subordinate,
                bool(is_left or says_which),
                bool(_PREPOSITION.search(before[-30:])),
                bool(_FORMERLY.search(before)) and not question.is_about_the_past,
            )


def _gives_way(first: Given, later: Given, earlier: Sequence[Given]) -> bool:
    """Whether a reply offers a later number at least as plainly as one before it."""
    if later.is_working or first.says_which or first.is_subordinate:
        return True
    if first.is_stressed != later.is_stressed:
        return later.is_stressed
    if later.says_which:
        return False
    if (first.is_past and not later.is_past) or (later.is_a_result and not later.new_after):
        return True
    if later.is_subordinate:
        return False
    if not (later.new_before or later.new_after or later.asked < first.asked):
        return True
    if len(later.asked) > len(first.asked):
        return bool(first.new_before) and later.new_before <= first.new_before
    is_direct = first.asked and not (first.new_before or first.new_after)
    others = {given.value for given in earlier}
    return not is_direct and _follows_from(later.value, first.value, others - {first.value})


def _follows_from(result: ExactNumber, first: ExactNumber, others: Iterable[ExactNumber | None]) -> bool:
    """Whether one step of arithmetic, with one of `others`, leads from `first` to `result`."""
    # As floats, since the exact sum of 1e99999999 and 1 has that many digits.
    with suppress(OverflowError):
        a, c = float(first), float(result)
        steps = ((a + b, abs(a - b), a * b, a / b) for other in others if other and (b := float(other)))
        return any(math.isclose(c, each) for step in steps for each in step)
    return False
