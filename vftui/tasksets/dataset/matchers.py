"""Compares a reply with the accepted answers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from vftui.tasks.answers.math_answers import verify_boxed_math_answer
from vftui.tasks.answers.numbers import last_number
from vftui.tasks.answers.reader import extract_boxed_answer, without_thinking
from vftui.tasksets.dataset.choices import chosen_letter
from vftui.tasksets.dataset.config import Match
from vftui.tasksets.dataset.fields import Unusable

_SPREADSHEET_ERRORS = frozenset(
    ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#ERROR!")
)
# Chinese, Japanese and Thai put no spaces between words, and Korean none before a particle.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LEDGER_NEGATIVE = re.compile(r"[$€£]? ?(?:\([$€£]?[\d.,]+%?\)|[\d.,]+ ?[-−])")
_NUMBER_BEFORE = re.compile(r"(?:\d[.,/:^]|(?<![\w.])\.|(?<![\w)])-[$€£]?)\Z")
_NUMBER_AFTER = re.compile(r"[,/:^]\d|\.0*[1-9]")


@dataclass(frozen=True, slots=True)
class Verdict:
    correct: bool
    given: str | None
    """What was taken as the reply's answer."""


@dataclass(frozen=True, slots=True)
class Matcher:
    kind: Match
    case_sensitive: bool = False

    def target(self, answer: str) -> str:
        """The part of a row's answer that is compared. Raises Unusable if no reply could be judged by it."""
        if answer in _SPREADSHEET_ERRORS:
            raise Unusable(f"is {answer}, a spreadsheet's error. Mend the cell.")
        if self.kind == "numeric":
            if _LEDGER_NEGATIVE.fullmatch(answer):
                raise Unusable(f"is {answer!r:.80}, whose sign is unclear. Write a negative number like -12.")
            if (number := last_number(answer)) is None:
                raise Unusable(
                    f'is {answer!r:.80}, in which match = "numeric" finds no clear last number. '
                    "Write it like 1234.5, with a point for decimals, or use another match."
                )
            return str(number)
        if self.kind == "math" and not (answer := extract_boxed_answer(answer).strip("$ \n")):
            raise Unusable("has an empty formula.")
        return answer

    def judge(self, reply: str, answers: Sequence[str], choices: Sequence[str] = ()) -> Verdict:
        said = without_thinking(reply)
        if self.kind == "numeric":
            number = last_number(said)
            if number is None:
                return Verdict(False, None)
            return Verdict(any(number == last_number(answer) for answer in answers), str(number))
        if self.kind == "choice":
            letter = chosen_letter(said, choices)
            return Verdict(letter in answers, letter)
        if self.kind == "math":
            correct = any(verify_boxed_math_answer(said, answer) for answer in answers)
            return Verdict(correct, extract_boxed_answer(said, strict=True) or None)
        compare = _contains if self.kind == "contains" else str.__eq__
        text = self._normal(said)
        return Verdict(any(compare(text, self._normal(answer)) for answer in answers), said or None)

    def _normal(self, text: str) -> str:
        text = unicodedata.normalize("NFC", " ".join(text.split())).replace("’", "'").replace("−", "-")
        return text if self.case_sensitive else text.casefold()


def _contains(text: str, target: str) -> bool:
    """Whether `target` stands in `text` on its own, and not as a piece of a word or number."""
    start = -1
    while (start := text.find(target, start + 1)) >= 0:
        end = start + len(target)
        before = text[max(0, start - 4) : start]
        if _joined(before[-1:], target[0]) or _joined(target[-1], text[end : end + 1]):
            continue
        if target[0].isdigit() and _NUMBER_BEFORE.search(before):
            continue
        if target[0] in "-." and before[-1:].isdigit():
            continue
        if not (target[-1].isdigit() and _NUMBER_AFTER.match(text, end)):
            return True
    return False


def _joined(left: str, right: str) -> bool:
    return all(
        char and unicodedata.category(char)[0] in "LNM" and not _UNSPACED.match(char)
        for char in (left, right)
    )
