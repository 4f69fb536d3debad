"""The tasks of `dataset`, and the matchers that compare a reply's answer with the accepted ones."""

import contextlib
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import AliasGenerator, ConfigDict

from vftui.config.plugins import TaskConfig
from vftui.core.aio import in_thread
from vftui.core.task_data import TaskData
from vftui.core.text import exact_json, to_json_text
from vftui.core.traces.trace import Trace
from vftui.tasks.answers.formulas.math_answers import math_equal
from vftui.tasks.answers.json_answers import find_json, same_json
from vftui.tasks.answers.letters import committed_letters
from vftui.tasks.answers.numbers import DecimalMark, is_a_number, last_number
from vftui.tasks.answers.numeric import committed_numbers
from vftui.tasks.answers.reader import Reply, extract_boxed_answer, record_answer, reply_of
from vftui.tasks.answers.spelling import ARTICLES, GROUP_SPACE, fold, is_unspaced, keys_of
from vftui.tasks.answers.text.statements import committed_statement, marked_formula, marked_text
from vftui.tasks.answers.truth import committed_truth, truth_of
from vftui.tasks.decorators import metric, reward
from vftui.tasks.task import Task
from vftui.tasksets.dataset.config import MatcherName
from vftui.tasksets.dataset.fields import Unusable

_LETTER = re.compile(r"\(([A-Z])\)|([A-Z])\)?")
_GROUP_MARK = re.compile(rf"(?<=\d)(?:[,{GROUP_SPACE}]|\{{,\}}|\\,)(?=\d{{3}}(?!\d))")
_NUMBER_BEFORE = re.compile(r"(?:\d[.,/:^]|(?<![\w.])\.|(?<![\w)])-[$€£]?)\Z")
_NUMBER_AFTER = re.compile(r"[,/:^]\d|\.0*[1-9]")

_QUICK_REPLY_CHARS = 5_000


@dataclass(frozen=True, slots=True)
class Verdict:
    score: float
    given: str | None
    """What was taken as the reply's answer. None if it gives none."""


NO_ANSWER = Verdict(0.0, None)


@dataclass(frozen=True, slots=True)
class Matcher:
    """One way to compare a reply with the accepted answers, with its options."""

    kind: MatcherName
    case_sensitive: bool = False
    needs_all: bool = False
    """Whether a reply must give every answer of the list, and not just one."""
    decimal: DecimalMark | None = None
    extract: re.Pattern[str] | None = None
    violation: Callable[[Any], str | None] | None = None
    """Says how a value breaks the JSON schema."""

    def expected(self, answer: str) -> str:
        """The part of a row's answer that is compared. Raises Unusable if no reply could be marked by it."""
        if self.kind == "numeric":
            if (number := last_number(answer, self.decimal or ".")) is None:
                raise Unusable(
                    f'is {answer!r:.80}, in which match = "numeric" finds no clear last number. '
                    "Write it like 1234.5, or use another match."
                )
            return str(number)
        if self.kind == "math" and not (answer := extract_boxed_answer(answer).strip("$ \n")):
            raise Unusable("has an empty formula.")
        if self.kind == "json":
            try:
                exact_json(answer)
            except (ValueError, RecursionError):
                raise Unusable(
                    f"is {answer!r:.80}, which is not JSON. Mend it, or use another match."
                ) from None
        return answer

    def judge(self, reply: Reply, answers: Sequence[str], choices: Sequence[str] = ()) -> Verdict:
        """Score a reply. `choices` are the texts of a row's choices, if its `answers` are letters."""
        if self.extract:
            extracted = _last_match(self.extract, reply.said) or _last_match(self.extract, reply.text)
            if not extracted:
                return NO_ANSWER
            reply = Reply(extracted, reply.question)
        if self.kind == "json":
            return self._json(reply, answers)
        if not reply.text:
            return NO_ANSWER
        if self.kind == "choice":
            return self._choice(reply, answers, choices)
        if choices:
            answers = [choices[ord(letter) - ord("A")] for letter in answers]
        compare = {
            "text": self._text,
            "exact": self._exact,
            "contains": self._contains,
            "numeric": self._numeric,
            "math": self._math,
            "f1": self._f1,
        }
        return compare[self.kind](reply, answers)

    def _text(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        """Match by words, but read an answer that is a number, a letter or a yes or no as one, whatever others are."""
        verdicts = []
        if numbers := [answer for answer in answers if is_a_number(answer)]:
            verdicts.append(self._numeric(reply, numbers))
        if truths := {truth_of(answer) for answer in answers} - {None}:
            word = committed_truth(reply)
            verdicts.append(Verdict(float(truth_of(word) in truths), word) if word else NO_ANSWER)
        if letters := [found[1] or found[2] for answer in answers if (found := _LETTER.fullmatch(answer))]:
            verdicts.append(self._choice(reply, letters, ()))
        is_read = verdicts and all(verdict.given for verdict in verdicts)
        words = [
            a for a in answers if not (is_a_number(a) or truth_of(a) is not None or _LETTER.fullmatch(a))
        ]
        # A reply with no letter may still give words, such as "Sodium" for K, and is then wrong.
        if words or (letters and not is_read):
            stated = committed_statement(reply, words or answers, self.case_sensitive, self.decimal or ".")
            verdicts.insert(0, Verdict(float(stated.is_the_answer), stated.text) if stated else NO_ANSWER)
        return max(verdicts, key=lambda verdict: (verdict.score, verdict.given is not None))

    def _numeric(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        readings = committed_numbers(reply, self.decimal)
        expected = [number for answer in answers if (number := last_number(answer, self.decimal or "."))]
        right = [given for given in readings if any(map(given.equals, expected))]
        return Verdict(float(bool(right)), str((right or readings)[0])) if readings else NO_ANSWER

    def _choice(self, reply: Reply, answers: Sequence[str], choices: Sequence[str]) -> Verdict:
        if not (letters := committed_letters(reply, choices, several=self.needs_all)):
            return NO_ANSWER
        is_right = letters == set(answers) if self.needs_all else letters <= set(answers)
        return Verdict(float(is_right), ", ".join(sorted(letters)))

    def _math(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        if not (given := reply.said if self.extract else marked_formula(reply)):
            return NO_ANSWER
        return Verdict(float(any(math_equal(self.expected(answer), given) for answer in answers)), given)

    def _json(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        with contextlib.suppress(ValueError):
            value = find_json(reply.whole)
            fits = self.violation is None or self.violation(value) is None
            is_equal = not answers or any(same_json(value, exact_json(answer)) for answer in answers)
            return Verdict(float(fits and is_equal), to_json_text(value))
        return NO_ANSWER

    def _f1(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        given = marked_text(reply) or reply.text
        said = self._counted_words(given)
        scores = [
            2 * (said & wanted).total() / (said.total() + wanted.total() or 1)
            for wanted in map(self._counted_words, answers)
        ]
        return Verdict(max(scores), given)

    def _counted_words(self, text: str) -> Counter[str]:
        keys = [key for key in keys_of(fold(text), self.case_sensitive) if any(map(str.isalnum, key))]
        return Counter([key for key in keys if key.casefold() not in ARTICLES] or keys)

    def _exact(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        return Verdict(float(self._normal(reply.said) in map(self._normal, answers)), reply.said)

    def _contains(self, reply: Reply, answers: Sequence[str]) -> Verdict:
        text = self._normal(reply.said)
        # "5,271" holds 5271, and the list "1,200,300" still holds itself.
        texts = {text, _GROUP_MARK.sub("", text)}
        found = (
            any(
                _stands_in(text, target) for text in texts for target in (normal, _GROUP_MARK.sub("", normal))
            )
            for normal in map(self._normal, answers)
        )
        return Verdict(float(all(found) if self.needs_all else any(found)), reply.said)

    def _normal(self, text: str) -> str:
        text = " ".join(fold(text).replace(GROUP_SPACE, ",").split()) or text
        return text if self.case_sensitive else text.casefold()


def _last_match(pattern: re.Pattern[str], text: str) -> str | None:
    """The pattern's last match: its first group that took part, or all of it."""
    for match in deque(pattern.finditer(text), maxlen=1):
        return next((group for group in match.groups() if group is not None), match[0]).strip()
    return None


def _stands_in(text: str, target: str) -> bool:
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
        char and unicodedata.category(char)[0] in "LNM" and not is_unspaced(char) for char in (left, right)
    )


PLAIN_COLUMNS = frozenset(("agent_user", "network_allow", "network_block", "artifact_max_bytes"))
"""Fields of `TaskData` that no row sets. A column of such a name keeps it, and is data like any other."""


def _read_from(field: str) -> str:
    return f"\0{field}" if field in PLAIN_COLUMNS else field


class DatasetData(TaskData):
    """The row's other columns are further fields."""

    model_config = ConfigDict(extra="allow", alias_generator=AliasGenerator(validation_alias=_read_from))

    answer: str | list[str] | None = None


class DatasetTask(Task[DatasetData]):
    """A row's task. Used as it is with match = "none", where only judges score it."""

    def __init__(self, data: DatasetData, config: TaskConfig, source: str | None = None) -> None:
        super().__init__(data, config)
        self._vftui_source = source


class MeasuredTask(DatasetTask):
    """A task whose judges give the reward, and whose matchers give metrics."""

    def __init__(
        self,
        data: DatasetData,
        config: TaskConfig,
        source: str,
        matchers: Sequence[Matcher],
        accepted: tuple[str, ...],
        choices: tuple[str, ...],
    ) -> None:
        super().__init__(data, config, source)
        self.matchers = matchers
        self.accepted = accepted
        self.choices = choices

    @metric
    async def further_matches(self, trace: Trace[DatasetData]) -> dict[str, float]:
        return {m.kind: (await self._verdict(m, trace)).score for m in self._metric_matchers()}

    def _metric_matchers(self) -> Sequence[Matcher]:
        return self.matchers

    async def _verdict(self, matcher: Matcher, trace: Trace[DatasetData]) -> Verdict:
        judge = partial(matcher.judge, reply_of(trace), self.accepted, self.choices)
        may_be_slow = matcher.kind == "math" or matcher.extract or len(trace.last_reply) > _QUICK_REPLY_CHARS
        return await in_thread(judge) if may_be_slow else judge()


class MatchedTask(MeasuredTask):
    """A task whose first matcher gives the reward."""

    @property
    def expected(self) -> str:
        """The accepted answers, as that matcher reads them."""
        matcher = self.matchers[0]
        answers = self.accepted if self.choices else map(matcher.expected, self.accepted)
        return (", " if matcher.needs_all else " | ").join(answers)

    @reward
    async def correct(self, trace: Trace[DatasetData]) -> float:
        verdict = await self._verdict(self.matchers[0], trace)
        record_answer(trace, verdict.given, self.expected)
        return verdict.score

    def _metric_matchers(self) -> Sequence[Matcher]:
        return self.matchers[1:]
