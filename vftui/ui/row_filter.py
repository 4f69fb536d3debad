"""The filter's language: `phase:error reward<1 !stop:max_turns "some words"`."""

import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from vftui.analysis.statistics import SAME_WITHIN
from vftui.core.errors import InputError, did_you_mean
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import labels

Test = Callable[[RolloutRow, RunInfo, float], bool]
Measure = Callable[[RolloutRow, RunInfo, float], float | None]

_TERM = re.compile(r'(!?)(?:([^\s:<>=!"]+)(<=|>=|!=|[:<>=]))?(?:"([^"]*)"?|(\S*))')
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    ":": operator.eq,
    "!=": operator.ne,
}


def is_failure(row: RolloutRow, run: RunInfo, now: float = 0.0) -> bool:
    """An error, or a reward that does not pass."""
    short = row.reward is not None and row.reward < run.config["pass_threshold"] - SAME_WITHIN
    return short or row.phase is Phase.ERROR


def _tokens(row: RolloutRow, run: RunInfo, now: float) -> float | None:
    return row.agent.all_input_tokens + row.agent.output_tokens if row.agent.metered_calls else None


MEASURES: dict[str, Measure] = {
    "reward": lambda row, run, now: row.reward,
    "time": lambda row, run, now: row.timing.elapsed(run.clock(now)),
    "cost": lambda row, run, now: labels.known_cost(row.agent.plus(row.judge)),
    "tokens": _tokens,
    "turns": lambda row, run, now: row.turns,
    "branches": lambda row, run, now: row.branches,
}
_WORDS: dict[str, Callable[[RolloutRow, RunInfo], tuple[str | None, ...]]] = {
    "phase": lambda row, run: (labels.phase_word(row, run),),
    "stop": lambda row, run: (row.stop_condition,),
    "error": lambda row, run: (one_line(row.error.type), row.error.message) if row.error else (),
    "in": lambda row, run: (row.error.phase or "none",) if row.error else (),
    "task": lambda row, run: (row.task_ref, row.name),
    "name": lambda row, run: (row.task_title,),
}
_STATES: dict[str, Test] = {
    "failed": is_failure,
    "truncated": lambda row, run, now: row.truncated,
    "resampled": lambda row, run, now: row.resampled,
    "blocked": lambda row, run, now: row.blocked,
    "diverged": lambda row, run, now: row.diverged,
    "active": lambda row, run, now: run.live and not row.done and row.phase is not Phase.PENDING,
}


@dataclass(frozen=True, slots=True)
class RowFilter:
    text: str = ""
    tests: tuple[tuple[Test, bool], ...] = ()
    """Each with the answer that it must give, as is each phrase."""
    phrases: tuple[tuple[str, bool], ...] = ()
    scores: tuple[str, ...] = ()
    """The rewards and metrics that it compares."""

    def __bool__(self) -> bool:
        return bool(self.tests or self.phrases)

    def keeps(self, row: RolloutRow, run: RunInfo, now: float, found: Mapping[str, set[int]]) -> bool:
        """`found` has, for each phrase, the rollouts with a message, or a task's field, that holds it."""
        return all(test(row, run, now) == wanted for test, wanted in self.tests) and all(
            (row.id in found[phrase] or _shows(row, phrase)) == wanted for phrase, wanted in self.phrases
        )

    def check_scores(self, known: Collection[str]) -> None:
        """Raises InputError, since a mistyped name would look like a score that no rollout reached."""
        for name in self.scores:
            if name not in known:
                nearest = did_you_mean(name, [*MEASURES, *known])
                raise InputError(f"No rollout has a score '{name}'.{nearest or ' Sort lists the scores.'}")


def parse(text: str) -> RowFilter:
    """A term that is still being typed, such as `reward<`, is passed over. Raises InputError."""
    tests, phrases, scores = [], [], []
    for negation, field, sign, quoted, bare in _TERM.findall(text):
        value, wanted, known = quoted or bare, not negation, field.lower()
        if not value.strip():
            continue
        if known in _WORDS or known == "is":
            if sign not in (":", "=", "!="):
                raise InputError(
                    f"{known} takes a word, as in {'is:failed' if known == 'is' else known + ':…'}"
                )
            test = _state(value.lower()) if known == "is" else _word(known, value.lower(), sign != ":")
            tests.append((test, wanted == (sign != "!=")))
        elif known in MEASURES or (sign not in ("", ":") and _number(value) is not None):
            if value not in ("-", ".", "-."):
                tests.append((_comparison(field, sign, value), wanted))
                if known not in MEASURES:
                    scores.append(field)
        else:
            phrases.append((field + sign + value, wanted))
    return RowFilter(text.strip(), tuple(tests), tuple(phrases), tuple(scores))


def _word(field: str, value: str, whole: bool) -> Test:
    words = _WORDS[field]
    # Task 1 is not task 17, and phase:s is on its way to setup, scoring or success.
    holds = (
        operator.eq if whole or field == "task" else str.startswith if field == "phase" else operator.contains
    )
    phases = [*Phase, "unfinished"]
    if field == "phase" and not any(phase.startswith(value) for phase in phases):
        raise InputError(f"phase is one of {', '.join(phases)}")
    return lambda row, run, now: any(word and holds(word.lower(), value) for word in words(row, run))


def _state(value: str) -> Test:
    for name, test in _STATES.items():
        if name.startswith(value):
            return test
    raise InputError(f"is: takes {', '.join(_STATES)}")


def _comparison(field: str, sign: str, value: str) -> Test:
    if (limit := _number(value)) is None:
        raise InputError(f"{field} takes a number, as in {field}<1")
    measure, compare = MEASURES.get(field.lower()) or score_named(field), _COMPARISONS[sign]

    def test(row: RolloutRow, run: RunInfo, now: float) -> bool:
        own = measure(row, run, now)
        return own is not None and bool(compare(limit if abs(own - limit) <= SAME_WITHIN else own, limit))

    return test


def score_named(name: str) -> Measure:
    """The metric of that name, else the reward: one of weight 0 has its score among the metrics."""
    return lambda row, run, now: row.metrics.get(name, row.rewards.get(name))


def _number(text: str) -> float | None:
    try:
        return float(text.removeprefix("$"))
    except ValueError:
        return None


def _shows(row: RolloutRow, phrase: str) -> bool:
    """Whether the row itself, apart from its messages, holds the phrase."""
    texts = (row.task_title, row.note, *((row.error.type, row.error.message) if row.error else ()))
    return phrase == row.name or any(text and phrase.lower() in text.lower() for text in texts)
