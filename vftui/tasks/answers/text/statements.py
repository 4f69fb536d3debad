"""Finds the sentence in which a reply answers, when the answer is text."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby
from typing import NamedTuple

from vftui.tasks.answers import phrases
from vftui.tasks.answers.clauses import COPULA, NAMES_ONE, SMALL_WORDS, main_clause
from vftui.tasks.answers.numbers import DecimalMark
from vftui.tasks.answers.questions import Question
from vftui.tasks.answers.reader import Reply, Sentence, extract_boxed_answer, first_sentence
from vftui.tasks.answers.spelling import (
    fold,
    is_unspaced,
    keys_of,
    without_latex,
    words_of,
)
from vftui.tasks.answers.text.accepted import AcceptedAnswers
from vftui.tasks.answers.text.rivals import Rivals

_A_NAME = re.compile(r"(?<= )[A-Z][a-z]\w*")
_FILLER = re.compile(
    r"(?i)\W*(?:sure|of course|certainly|okay|ok|hmm+|well|hello|hi|thanks?(?: you)?"
    r"|(?:that's a )?(?:great|good) question"
    r"|happy to help)\W*\Z|\W*(?:let me|let's)\b|.*:\Z|好的"
)
_REFUSES = re.compile(phrases.REFUSES)
_PROSE = re.compile(r"(?<![\\\w])[^\W\d]{2,} [^\W\d]{2,}")
_MOST_SENTENCES = 3


class Statement(NamedTuple):
    text: str
    is_the_answer: bool


def marked_text(reply: Reply) -> str | None:
    """The words at the reply's best mark, if it has one."""
    for mark in reply.marks[:1]:
        return without_latex(mark.text if mark.kind == "box" else first_sentence(mark.text)).strip()
    return None


def marked_formula(reply: Reply) -> str | None:
    """The last box, or else what the reply marks as its answer, or else a reply that is only a formula."""
    # A formula is taken as it was written: its stars and underscores are no emphasis.
    boxed = extract_boxed_answer(reply.said, strict=True).strip()
    marks = [mark for mark in reply.marks if mark.kind == "box"] or reply.marks
    if boxed and not (marks and marks[0].text.endswith(f" or {fold(boxed)}")):
        return boxed
    text = first_sentence(marks[0].text.strip()) if marks else reply.text
    if not marks and (reply.is_cut_off or "\n" in text or _PROSE.search(without_latex(text))):
        return None
    formula = re.match(r"\$([^$]+)\$(?!.*\$)", text)
    return (formula[1] if formula else text.rstrip(". ")).strip() or None


def committed_statement(
    reply: Reply, answers: Sequence[str], case_sensitive: bool = False, decimal: DecimalMark = "."
) -> Statement | None:
    """The words in which the reply answers, and whether they state one of `answers`. None if it gives no answer."""
    return _StatementReader(reply, AcceptedAnswers(answers, reply.question, case_sensitive, decimal)).read()


class _StatementReader:
    """Finds the sentence in which a reply answers, and compares it with the accepted answers."""

    def __init__(self, reply: Reply, accepted: AcceptedAnswers) -> None:
        self._reply = reply
        self._accepted = accepted

    def read(self) -> Statement | None:
        reply = self._reply
        whole = without_latex(reply.text)
        # An answer may run over several sentences or lines, or itself hold the word "answer".
        for text in (whole, *(mark.text for mark in reply.marks[:1])):
            if len(text) <= 3 * max(map(len, self._accepted.texts)) + 40 and self._accepted.is_all_of(text):
                return Statement(text, True)
        if marked := marked_text(reply):
            only = Sentence(marked, 0, (), is_aside=False)
            is_stated = self._accepted.is_stated_in(marked) and not self._rivals([only]).of(only, [])
            return None if _REFUSES.search(marked) else Statement(marked, is_stated)
        sentences = [
            s for s in reply.sentences if not (s.is_aside or _FILLER.match(s.text))
        ] or reply.sentences
        closing = _closing(sentences)
        working = self._working(closing)
        sentences = [s for s in sentences if s.start not in working]
        rivals, rival = self._rivals(sentences), None
        for sentence in self._in_order_of_weight(sentences, closing):
            text = without_latex(sentence.text)
            stressed = self._stressed(sentence)
            is_stated = self._accepted.is_stated_in(text)
            # What the sentence stresses is its answer, unless the answer is what it ends on.
            if is_stated and stressed and not any(map(self._accepted.is_named_in, stressed)):
                kinds = {value.kind for value in self._accepted.values_in("; ".join(stressed))}
                is_a_rival = any(value and value.kind in kinds for value in self._accepted.values)
                is_stated = not (is_a_rival or text.rstrip(".!").endswith(stressed[-1]))
            if is_stated:
                if not (rival := rivals.of(sentence, stressed)):
                    return Statement(text, True)
                continue
            is_a_step = sentence.is_listed and all(self._accepted.values)
            names_another = not is_a_step and self._names_another(text)
            if not _REFUSES.search(text) and (
                stressed or names_another or self._gives_another_date(sentence)
            ):
                return Statement(without_latex((rival or sentence).text), False)
        if rival:
            return Statement(without_latex(rival.text), False)
        if working:
            return None if _REFUSES.search(closing[0].text) else Statement(closing[0].text, False)
        if not sentences or len(sentences) > _MOST_SENTENCES + 1 or _REFUSES.search(sentences[0].text):
            return None
        return Statement(sentences[-1 if sentences[-1].part == "step" else 0].text, False)

    def _rivals(self, sentences: Sequence[Sentence]) -> Rivals:
        return Rivals(sentences, self._accepted, Question(self._reply.question))

    def _in_order_of_weight(self, sentences: list[Sentence], closing: list[Sentence]) -> Iterator[Sentence]:
        """The sentences to try: a conclusion, then the opening ones, since most replies answer first, then the last."""
        concluding = [s for s in sentences[1:] if s.concludes and not (closing and s.is_listed)][-1:]
        if closing and closing[0].part == "conclusion":
            yield from (s for s in concluding if s.start > closing[0].start)
            yield from closing[:_MOST_SENTENCES]
        yield from concluding
        if len(sentences) > 1 and len(sentences[-1].text.split()) <= 3 < len(sentences[0].text.split()):
            yield from (
                s for s in sentences[-1:] if self._reply.text[s.start - 2 : s.start] == "\n\n" and s.stressed
            )
        if closing:
            yield from (s for s in sentences[:_MOST_SENTENCES] if s.part == "body")
            yield from closing[:_MOST_SENTENCES]
        yield from sentences[:_MOST_SENTENCES]
        yield from sentences[_MOST_SENTENCES:][-1:]

    def _working(self, closing: list[Sentence]) -> set[int]:
        """The starts of the sentences that only lead up to the closing ones. What they mention is no answer."""
        if not closing:
            return set()
        first, every = closing[0], self._reply.sentences
        has_a_name = not set(keys_of(" ".join(_A_NAME.findall(first.text)))) <= self._accepted.asked
        is_to_the_point = has_a_name or self._shared_with_the_question(_A_NAME.sub("", first.text)) > 0
        if first.part == "conclusion" and is_to_the_point:
            after_the_opening = dropwhile(lambda s: s.part == "body" and not s.is_aside, every)
            return {s.start for s in after_the_opening if s.start < first.start}
        # Bullets often give the answer itself, and are followed by a remark on the same subject.
        leads_up = {"step": is_to_the_point or first.part == "conclusion", "bullet": has_a_name}
        return {s.start for s in every if leads_up.get(s.part)}

    def _shared_with_the_question(self, text: str) -> int:
        """How many of the question's words a text takes up. Their starts are compared, so "landed" is "land"."""
        asked = {key[:4] for key in self._accepted.asked - SMALL_WORDS if len(key) > 3}
        return len(asked & {key[:4] for key in keys_of(text)})

    def _gives_another_date(self, sentence: Sentence) -> bool:
        """Whether it gives a date that is not accepted, and no sentence with an accepted one is more to the point."""
        if not any(value and value.kind == "date" for value in self._accepted.values):
            return False
        asked = {value.meanings[0] for value in self._accepted.values_in(self._reply.question)}
        if all(v.kind != "date" or v.meanings[0] in asked for v in self._accepted.values_in(sentence.text)):
            return False
        shared = self._shared_with_the_question(sentence.text)
        return not any(
            self._shared_with_the_question(s.text) > shared and self._accepted.states_a_value(s.text)
            for s in self._reply.sentences
        )

    def _stressed(self, sentence: Sentence) -> list[str]:
        """The stressed phrases that are not from the question, nor denied."""
        phrases_ = [
            sentence.text[place.start : place.stop].rstrip(".!")
            for place in sentence.stressed
            if not phrases.is_denied(sentence.text, place.start, place.stop)
        ]
        return [
            text
            for text in phrases_
            if self._accepted.is_named_in(text) or not set(keys_of(text)) <= self._accepted.asked
        ]

    def _names_another(self, text: str) -> bool:
        """Whether the sentence gives something of the answer's kind, so that a later one cannot take its place."""
        main = main_clause(text)
        clause = text[main.start : main.stop].split(", ")[0].rstrip(".! ")
        if len(words_of(clause)) <= 2 or (is_unspaced(clause) and COPULA.search(clause)):
            return True
        named = NAMES_ONE.search(clause)
        if named and named["last"][0].isupper() == any(
            answer[:1].isupper() for answer in self._accepted.texts
        ):
            return not set(keys_of(named["last"])) <= self._accepted.asked
        subject = re.match(r"([A-Z]\w+(?: [A-Z]\w+)*) (?:is|was) the\b", clause)
        return bool(subject and not set(keys_of(subject[1])) <= self._accepted.asked)


def _closing(sentences: list[Sentence]) -> list[Sentence]:
    """The sentences under the last heading such as "Conclusion", or else those after the last list."""
    runs = [list(run) for part, run in groupby(sentences, lambda s: s.part) if part == "conclusion"]
    return runs[-1] if runs else [s for s in sentences if s.closes]
