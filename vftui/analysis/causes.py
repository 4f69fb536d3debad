"""Why rollouts failed: how many have each cause, and which wrong answers come suspiciously often."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vftui.core.text import Json
from vftui.store.filtering import filters
from vftui.store.filtering.causes import CAUSES, CauseName
from vftui.store.filtering.fields import Fields
from vftui.store.queries import failures
from vftui.store.queries.failures import Answered

# Enough to tell a share of a twentieth. A suspicious answer is then counted in all of them.
_SAMPLE = 2000
_FEWEST_TASKS, _SMALLEST_SHARE, _CHANCE = 3, 0.05, 0.05
_MOST_ANSWERS = 3


@dataclass(frozen=True, slots=True)
class CommonAnswer:
    given: str
    count: int
    example: str


@dataclass(frozen=True, slots=True)
class Cause:
    cause: CauseName
    count: int
    example: str
    """The name of one of these rollouts."""
    answers: tuple[CommonAnswer, ...] = ()
    """For `wrong`, the suspicious answers, the commonest first. They are among the count."""

    def to_json(self) -> Json:
        answers = [{"given": a.given, "count": a.count, "example": a.example} for a in self.answers]
        own = {"cause": self.cause, "count": self.count, "example": self.example}
        return own | ({"answers": answers} if self.cause == "wrong" else {})


class Failures:
    """The failed rollouts of a run, by eval and cause."""

    def __init__(self, fields: Fields, found: Iterable[tuple[int, CauseName, list[int]]]) -> None:
        self._fields = fields
        self._ids = defaultdict[int, dict[CauseName, "array[int]"]](dict)
        for eval_id, cause, ids in found:
            self._ids[eval_id].setdefault(cause, array("q")).extend(ids)
        # An answer is judged within one eval: several models may well make the same slip.
        self._suspects = {
            eval_id: suspicious_answers(failures.answers(fields, wrong[:: -(-len(wrong) // _SAMPLE)]))
            for eval_id, own in self._ids.items()
            if (wrong := own.get("wrong"))
        }

    def causes(self, eval_ids: Sequence[int]) -> list[Cause]:
        """Return the causes of failure in these evals together, the commonest first."""
        causes = []
        for cause in CAUSES:
            if ids := sum((self._ids[each].get(cause, array("q")) for each in eval_ids), array("q")):
                answers = self._answers(eval_ids, ids) if cause == "wrong" else ()
                causes.append(Cause(cause, len(ids), self._name(ids[0]), answers))
        return sorted(causes, key=lambda each: -each.count)

    def _answers(self, eval_ids: Sequence[int], wrong: Sequence[int]) -> tuple[CommonAnswer, ...]:
        found = []
        for given in {
            _same(text): text for each in eval_ids for text in self._suspects.get(each, ())
        }.values():
            wanted = filters.parse(filters.exact_term("rollout.given", given))
            count, first = failures.count_kept(self._fields, wrong, wanted)
            found += [CommonAnswer(given, count, self._name(first))] if first else []
        return tuple(sorted(found, key=lambda each: -each.count)[:_MOST_ANSWERS])

    def _name(self, rollout_id: int) -> str:
        return self._fields.reader.rollout(rollout_id).name


def suspicious_answers(wrong: Iterable[Answered]) -> list[str]:
    """The answers that wrong rollouts give far more often than they miss them, and than a blind guess would.

    Tasks are counted, since the rollouts of one task often share a slip. A quarter of all wrong guesses among
    four letters are `A`, and `A` is also a quarter of the answers that they missed.
    """
    given, missed, spelt = set[tuple[Any, int]](), set[tuple[Any, int]](), dict[Any, str]()
    for task_id, text, expected in wrong:
        if text is not None and str(text).strip():
            spelt.setdefault(_same(text), str(text))
            given.add((_same(text), task_id))
            missed.add((_same(expected), task_id))
    gave, was_right = (Counter(key for key, _ in pairs) for pairs in (given, missed))
    tasks, kinds = len({task_id for _, task_id in given}), len(gave.keys() | was_right.keys())
    # A task with several rollouts has a try for each of its different answers. Any answer could have led.
    return [
        spelt[key]
        for key, count in _commonest(gave, spelt)
        if count >= max(_FEWEST_TASKS, _SMALLEST_SHARE * tasks, 2 * was_right[key])
        and _chance_of(count, len(given), max(was_right[key] / tasks, 1 / kinds)) < _CHANCE / len(gave)
    ]


def _commonest(counts: Counter[Any], spelt: Mapping[Any, str]) -> list[tuple[Any, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], spelt[pair[0]]))[:_MOST_ANSWERS]


def _chance_of(least: int, tries: int, rate: float) -> float:
    """The binomial probability of so many hits or more."""
    if rate >= 1:
        return 1.0
    log_terms = (
        math.lgamma(tries + 1) - math.lgamma(hits + 1) - math.lgamma(tries - hits + 1)
        + hits * math.log(rate) + (tries - hits) * math.log1p(-rate)
        for hits in range(least, tries + 1)
    )  # fmt: skip
    return math.fsum(map(math.exp, log_terms))


def _same(answer: Any) -> Any:
    """Return a key that is equal for the answers that a filter treats as equal."""
    number = filters.number_in(str(answer))
    return str(answer).lower() if number is None else number
