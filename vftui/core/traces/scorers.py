"""Reads the scores of Inspect's scorers, as plain JSON, into a trace's reward, metrics and notes.

A score is `{"value", "answer", "explanation", "reason", "metadata"}`. Each value has a name: its scorer's, or
`SCORER/KEY` for one in a table, or `SCORER/0` for one in a list.
"""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from vftui.core.errors import JudgeError, TaskError, did_you_mean
from vftui.core.formatting import some_of
from vftui.core.text import Json, one_line
from vftui.core.traces.trace import NO_ANSWER_METRIC, Trace

SCORERS = "scorers"
"""The key in `trace.info` of each scorer's score."""
EVERY_VALUE = "/*"
"""After a scorer's name, it makes the reward the mean of that scorer's values."""

SAMPLE = "inspect_sample"
"""The key in `trace.info` of what else the task's own metrics need to know of the sample."""

_PARTS = ("value", "answer", "explanation", "reason", "metadata")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# JSON has no such numbers, so they are stored as text.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_GRADER_FAILED, _SCORING_FAILED = "grader_failed", "scoring_failed"
_UNANSWERED = ("invalid_response_format", "no_response")
_MOST_LISTED = 12


class NoSuchValue(TaskError):
    """The scorers worked, but the reward's name fits none of their values, or one that is only text."""


def record(
    trace: Trace[Any, Any], scores: Mapping[str, Json], reward: str | None, target: Any = None
) -> None:
    """Put a sample's scores on its trace. `reward` names one value; None takes the sample's first.

    The scores are kept even where the reward cannot be read, which raises a TaskError.
    """
    kept = {
        name: {part: to_stored(score[part]) for part in _PARTS if score.get(part) is not None}
        for name, score in scores.items()
    }
    trace.info[SCORERS] = kept
    if target := target[0] if isinstance(target, list) and len(target) == 1 else target:
        trace.info["expected"] = target
    reward = reward or first_value(kept) or next(iter(kept), None)
    if reward is None:
        raise TaskError("no scorer gave a score")
    scorer = scorer_of(reward, kept)
    if scorer is not None and "answer" in kept[scorer]:
        trace.info["given"] = kept[scorer]["answer"]
    number = _reward(reward, scorer, kept)
    trace.record_reward(reward, number)
    own = kept[scorer or ""]
    lacks_one = own.get("reason") in _UNANSWERED or own.get("value") == "N" or own.get("answer") == ""
    trace.record_metric(NO_ANSWER_METRIC, lacks_one and number == 0)
    for name, score in kept.items():
        for key, value in {} if failure_of(score) else values_of(name, score).items():
            if key != reward and (read := as_number(value)) is not None:
                trace.record_metric(key, read)


def kept_in(info: Json) -> dict[str, Json]:
    """The scores among a trace's notes. A task of another kind may have put anything under that key."""
    scores = info.get(SCORERS)
    is_ours = isinstance(scores, dict) and all(
        isinstance(s, dict) and s.keys() <= {*_PARTS} for s in scores.values()
    )
    return info[SCORERS] if is_ours else {}


def gives(reward: str, scores: Mapping[str, Json]) -> bool:
    """Whether a reward can be read from a sample's stored scores."""
    try:
        _reward(reward, scorer_of(reward, scores), scores)
    except TaskError:
        return False
    return True


def values_of(scorer: str, score: Json) -> Json:
    """A score's values, by name."""
    value = score.get("value")
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {f"{scorer}/{key}": each for key, each in pairs}
    return {scorer: value}


def first_value(scores: Mapping[str, Json], scorer: str | None = None) -> str | None:
    """The name of the first value of a scorer, or of the first scorer. None if this sample does not show it."""
    scorer = scorer or next(iter(scores), "")
    score = scores.get(scorer, {})
    return None if is_unscored(score.get("value")) else next(iter(values_of(scorer, score)), None)


def scorer_of(reward: str, scorers: Iterable[str]) -> str | None:
    """The scorer whose value a reward names."""
    fitting = (name for name in scorers if reward == name or reward.startswith((f"{name}/", f"{name}=")))
    return max(fitting, key=len, default=None)


def as_number(value: Any) -> float | None:
    """A value as Inspect reads it, but None where Inspect would make a 0 of what it cannot read."""
    if isinstance(value, str) and (known := _GRADES.get(value, _WORDS.get(value.lower()))) is not None:
        return known
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) <= 1e100 else None


def is_unscored(value: Any) -> bool:
    return value is None or to_stored(value) == "NaN"


def failure_of(score: Json) -> str | None:
    """The reason, if a score says that its scorer failed. Its value then measures nothing."""
    # Before scores had reasons, a grader's unreadable reply was marked incorrect with these words.
    if str(score.get("explanation")).startswith("Grade not found in model output"):
        return _GRADER_FAILED
    return reason if (reason := score.get("reason")) in (_GRADER_FAILED, _SCORING_FAILED) else None


def to_stored(value: Any) -> Any:
    """JSON with text in place of NaN and the infinities."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, dict):
        return {key: to_stored(each) for key, each in value.items()}
    return [to_stored(each) for each in value] if isinstance(value, list) else value


def listed(names: Iterable[str]) -> str:
    return some_of([one_line(name, 60) for name in names], _MOST_LISTED) or "none"


def _reward(reward: str, scorer: str | None, scores: Mapping[str, Json]) -> float:
    if scorer is None:
        raise TaskError(f"no scorer gave '{reward}' for this sample. Those with a score: {listed(scores)}")
    score = scores[scorer]
    if failure_of(score) or is_unscored(score.get("value")):
        raise _unscored(scorer, score)
    values = values_of(scorer, score)
    if reward == scorer + EVERY_VALUE and values:
        return fmean(_number(name, value, score) for name, value in values.items())
    if reward in values:
        return _number(reward, values[reward], score)
    name, is_a_test, wanted = reward.partition("=")
    if is_a_test and name in values:
        if is_unscored(values[name]):
            raise _unscored(name, score)
        return float(str(values[name]).lower() == wanted.lower())
    raise NoSuchValue(
        f"the reward is '{reward}', but the values of {scorer} are: {listed(values)}.{did_you_mean(name, values)} "
        f"Name one, or '{scorer}{EVERY_VALUE}' for their mean"
    )


def _number(name: str, value: Any, score: Json) -> float:
    if is_unscored(value):
        raise _unscored(name, score)
    if (number := as_number(value)) is not None:
        return number
    if isinstance(value, str) and value not in _NOT_FINITE:
        raise NoSuchValue(
            f"{name} is {value!r:.80}, which is no grade or number. "
            f"If its values are words, the reward '{name}=WORD' is 1 for that word and 0 for the others"
        )
    raise TaskError(f"{name} is {value!r:.80}; it must be a grade or a finite number")


def _unscored(name: str, score: Json) -> TaskError:
    reason = failure_of(score) or score.get("reason")
    said = f"{name} left the sample unscored" + (f" ({reason})" if reason else "")
    if explanation := score.get("explanation"):
        said += f": {one_line(str(explanation), 300)}"
    return (JudgeError if reason == _GRADER_FAILED else TaskError)(said)
