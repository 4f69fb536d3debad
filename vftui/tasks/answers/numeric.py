"""Finds the number that a reply commits to."""

import re
from functools import cached_property
from itertools import pairwise

from vftui.tasks.answers import phrases
from vftui.tasks.answers.details import Details, Given
from vftui.tasks.answers.numbers import (
    DecimalMark,
    ExactNumber,
    Number,
    could_be_either,
    has_decimal_comma,
    numbers_in,
    numbers_in_words,
    plain_spelling,
)
from vftui.tasks.answers.questions import Question
from vftui.tasks.answers.reader import Reply, Sentence, Unclear, first_sentence
from vftui.tasks.answers.spelling import without_latex

_SYMBOL_BEFORE = re.compile(r"""[\s("'\[{~≈+]*(?:[A-Za-z]\w{0,9} ?= ?)?""")
_UNIT = r"(?:\\?%| ?° ?[CF]?| ?[^\W\d]+)?"
_OR_ANOTHER = re.compile(rf"{_UNIT}[ ,(]*(?:{phrases.OR}[ ,]*)+(?:about |even )?")
_RANGE = re.compile(r"-| (?:to|and) ")
_GOES_ON = re.compile(r" ?[-+*×x÷/·] ?\(?\d|[^\d,;(]{0,20}(?:[-+*×÷/] ?\d[^,;]*)?=")
_EQUALS = re.compile(r"(?:=|≈|\\approx|\bequals)[\s(]*\Z")
# Before a number that says where or when, as in "42 apples in 6 boxes".
_SETTING = re.compile(
    r"(?i)\b(?<!results )(?<!resulting )(?:in|on|across|over|per|since|as of|out of) (?:the |all )?\Z"
)
_LEADS_ON = re.compile(
    r"(?i)\b(?:so|then|therefore|thus|hence|which (?:gives|produces|makes|leaves|means|equals|rounds|simplifies))\b"
    r"|, (?:for a (?:\w+ )?total|s?he|it|they) "
)
_EXPLAINS = re.compile(rf"(?<=\S) {phrases.REASON}|, {phrases.REASON}")
_COMMA_LANGUAGE = re.compile(
    r"(?i)\b(?:ist|sind|und|der|das|antwort|est|les|réponse|el|es|respuesta|são|resposta|risposta|het|adalah)\b"
    r"|\b[éè]\b|[а-я]{3}"
)
_BRACKETED = re.compile(r"(?<=\S) ?(?:\([^()]*\)|\[\^?\d+\])")


def committed_numbers(reply: Reply, decimal: DecimalMark | None = None) -> list[Number]:
    """The one number that the reply gives, in each way that it can be read. Empty if it gives none, or several.

    With no `decimal`, 1.200 has two readings in a reply whose language or other numbers use a decimal comma.
    """
    end = reply.text[-2000:]
    marks: list[DecimalMark] = [decimal or "."]
    if not decimal and could_be_either(end) and (has_decimal_comma(end) or _COMMA_LANGUAGE.search(end)):
        marks.append(",")
    readers = [_NumberReader(reply, mark) for mark in marks]
    return [number for reader in readers if (number := reply.committed(reader.opening, reader.within))]


class _NumberReader:
    """Reads the answering number from a marked text or from a sentence, under one decimal mark."""

    def __init__(self, reply: Reply, decimal: DecimalMark) -> None:
        self._reply = reply
        self._decimal = decimal

    @cached_property
    def _question(self) -> Question:
        return Question(self._reply.question)

    def opening(self, marked: str) -> Number | None:
        text = self._plain(first_sentence(marked))
        numbers = self._numbers(text) or numbers_in_words(text)
        if not numbers or not _SYMBOL_BEFORE.fullmatch(text, 0, numbers[0].start):
            return None
        if _GOES_ON.match(text, numbers[0].end):
            if "=" not in text:
                raise Unclear
            # A sum that is the last thing said ends in the answer. Any other is only the first step.
            return None if "=" in marked[len(first_sentence(marked)) :] else self._pick(text, numbers, [])
        return _unhedged(text, numbers, numbers[0])

    def within(self, sentence: Sentence) -> Number | None:
        text = self._plain(sentence.text)
        if (first := self._before_the_details) and sentence.start >= first.sentence.start:
            numbers = self._with_counts(text) if sentence.start == first.sentence.start else []
            return next((_unhedged(text, numbers, n) for n in numbers if n.value == first.value), None)
        numbers = self._numbers(text) or self._in_words(sentence, text)
        stressed = [
            number.value
            for place in sentence.stressed
            for number in self._numbers(self._plain(sentence.text[place.start : place.stop]))
        ]
        picked = self._pick(text, numbers, stressed)
        if picked and self._reply.is_cut_off and ("=" in text or picked.value in self._of_the_question):
            return None  # The working had only begun.
        return picked

    @cached_property
    def _before_the_details(self) -> Given | None:
        reply = self._reply
        if reply.is_cut_off or any(mark.kind != "label" for mark in reply.marks[:1]):
            return None
        said = reply.sentences_from(reply.marks[0].start if reply.marks else 0)
        sentences = [sentence for sentence in said if not sentence.is_aside]
        if sum(len(self._with_counts(self._plain(sentence.text))) for sentence in sentences) < 2:
            return None
        details = Details(self._question, self._of_the_question, self._plain, self._with_counts)
        return details.answer_before(sentences)

    def _with_counts(self, text: str) -> list[Number]:
        """The numbers in figures, and those in words that count what the question asks about, as "two pets" does."""
        counts = [
            number
            for number in numbers_in_words(text)
            if self._question.is_counted(text[number.end : number.end + 40]) and not self._of_the_question
        ]
        return sorted([*self._numbers(text), *counts], key=lambda number: number.start)

    def _in_words(self, sentence: Sentence, text: str) -> list[Number]:
        """The numbers in words that may be the answer. Beside figures, most are only prose, as in "the two boys"."""
        if not self._with_figures:
            return numbers_in_words(text)
        if not sentence.closes or self._with_figures[-1].closes:
            return []
        return [n for n in numbers_in_words(text) if n.value != 1 and n.value not in self._of_the_question]

    @cached_property
    def _with_figures(self) -> list[Sentence]:
        """The sentences with a number in figures. That of a list's item or of a step does not count."""
        return [s for s in self._reply.sentences if not s.is_aside and any(numbers_in(self._plain(s.text)))]

    def _pick(self, text: str, numbers: list[Number], stressed: list[ExactNumber | None]) -> Number | None:
        """The last of the numbers that the sentence puts forward most."""
        affirmed = [number for number in numbers if not phrases.is_denied(text, number.start, number.end)]
        if len(affirmed) <= 1:
            return _unhedged(text, numbers, affirmed[0]) if affirmed else None
        explanation = _EXPLAINS.search(text, affirmed[0].end)
        if explanation and self._is_working(text, explanation, affirmed):
            explanation = None
        brackets = [range(*found.span()) for found in _BRACKETED.finditer(text)]

        def rank(number: Number) -> tuple[bool, ...]:
            is_a_result = bool(_EQUALS.search(text, max(0, number.start - 12), number.start))
            is_new = number.value not in self._of_the_question
            return (
                is_new and number.value in stressed,
                not any(number.start in places for places in brackets),
                not explanation or number.start < explanation.start(),
                is_a_result,
                is_a_result or is_new or number.value in stressed,
                not _SETTING.search(text, max(0, number.start - 16), number.start),
            )

        return _unhedged(text, numbers, max(reversed(affirmed[-50:]), key=rank))

    def _is_working(self, text: str, clause: re.Match[str], numbers: list[Number]) -> bool:
        """Whether a clause such as "which is ..." leads to the answer, and does not explain one already given."""
        given = {number.value for number in numbers if number.start < clause.start()}
        only_repeats = given <= self._of_the_question and "which" in clause[0]
        return only_repeats or bool(_LEADS_ON.search(text, clause.start()))

    @cached_property
    def _of_the_question(self) -> set[ExactNumber | None]:
        text = self._plain(self._reply.question)
        return {number.value for number in (*self._numbers(text), *numbers_in_words(text))} - {None}

    def _plain(self, text: str) -> str:
        return plain_spelling(without_latex(text), self._decimal)

    def _numbers(self, text: str) -> list[Number]:
        return list(numbers_in(text, self._reply.question))


def _unhedged(text: str, numbers: list[Number], chosen: Number) -> Number:
    """The chosen number, unless it has no value or is one of two that are offered."""
    place = numbers.index(chosen)
    near = numbers[max(0, place - 1) : place + 2]
    for left, right in pairwise(near):
        is_between = text[: left.start].rstrip().lower().endswith("between")
        joined = _OR_ANOTHER.fullmatch(text, left.end, right.start) or (
            is_between and _RANGE.fullmatch(text, left.end, right.start)
        )
        if joined and not _is_restated(text, left, right):
            raise Unclear
    if chosen.value is None:
        raise Unclear
    return chosen


def _is_restated(text: str, left: Number, right: Number) -> bool:
    """Whether two numbers are one answer in two forms, as in "1/2, or 0.5" and "90 minutes, or 1.5 hours"."""
    units = [re.match(_UNIT, text[number.end : number.end + 20])[0].strip() for number in (left, right)]  # type: ignore[index]
    return left.value == right.value or (
        units[0] != units[1] and not re.fullmatch(f"|and|to|{phrases.OR}", units[0])
    )
