"""Gives the engine what a task's scorers returned, and computes the task's own metrics over the stored scores."""

import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inspect_ai._eval.task.results import ScorerInfo, eval_results
from inspect_ai._eval.task.task import task_score_names
from inspect_ai._util.error import PrerequisiteError
from inspect_ai._util.registry import registry_unqualified_name
from inspect_ai.scorer import SampleScore, Score
from inspect_ai.scorer._reducer.registry import reducer_log_name, validate_reducer
from inspect_ai.scorer._scorer import unique_scorer_name
from pydantic_core import to_jsonable_python

from vftui.core.child.channel import Json

_MOST_ERROR_CHARS = 500


def describe(task: Any) -> Json:
    scorers = _scorers(task)
    scorer, key = _headline(scorers, task.headline_metric)
    is_a_pattern = key is not None and any(sign in key for sign in "*?[")
    return {"scorers": list(scorers), "first": (scorer, None if is_a_pattern else key)}


def _headline(scorers: dict[str, Any], headline: Any) -> tuple[str | None, str | None]:
    """The scorer of the task's headline metric, or else its first. With it, the key of the value, if it is declared."""
    parts = [(name, *part) for name, info in scorers.items() for part in _parts(info.metrics)]
    name = next(iter(scorers), None)
    if headline:
        if headline.scorer in scorers and headline.score not in (None, headline.scorer):
            return headline.scorer, headline.score
        for own, key, metric in parts:
            is_named = headline.scorer in (None, own) and headline.score in (None, key or own)
            if is_named and headline.metric in (None, registry_unqualified_name(metric)):
                return own, key
        name = headline.scorer if headline.scorer in scorers else name
    return name, next((key for own, key, _ in parts if own == name), None)


def outcome_of(sample: Any, original: Any) -> Json:
    """The scores of a finished `EvalSample`, and the part of its metadata that is not as in the dataset."""
    before, after = plain(original.metadata or {}), plain(sample.metadata or {})
    return {
        "scores": {name: plain(dict(score)) for name, score in (sample.scores or {}).items()},
        "metadata": {key: value for key, value in after.items() if key not in before or before[key] != value},
    }


class Metrics:
    """Takes the stored scores a few at a time, and then runs the task's reducers and metrics over them."""

    def __init__(self, task: Any, samples: list[Any]) -> None:
        self._task, self._reducers, self._samples = task, task.epochs_reducer, samples
        self._rollouts: list[Json] = []

    def add(self, rollouts: list[Json]) -> None:
        for rollout in rollouts:
            for score in rollout["scores"].values():
                score |= {part: _with_numbers(score.get(part)) for part in ("value", "metadata")}
            self._rollouts.append(rollout | {"metadata": _with_numbers(rollout["metadata"])})

    def compute(self, count: int) -> Json:
        """Compute the metrics, and return them with any errors. `count` is how many rollouts the engine has sent."""
        rollouts, self._rollouts = self._rollouts, []
        if len(rollouts) != count:
            raise RuntimeError(f"the worker has the scores of {len(rollouts)} of {count} rollouts")
        positions = {str(sample.id): position for position, sample in enumerate(self._samples)}
        rollouts.sort(key=lambda each: positions[each["id"]])
        for rollout in rollouts:
            rollout["sample"] = self._samples[positions[rollout["id"]]]
        scorers = _scorers(self._task)
        for name in dict.fromkeys(
            name for each in rollouts for name in each["scores"] if name not in scorers
        ):
            scorers[name] = info = ScorerInfo.from_name(name)  # A solver gave this score.
            info.metrics = self._task.metrics or info.metrics
        reducers, errors = self._usable_reducers(max(Counter(each["id"] for each in rollouts).values()))
        scores = []
        for name, info in scorers.items() if reducers or not self._reducers else ():
            try:
                scores += _results(rollouts, name, info, reducers)
            except Exception:
                for key, metric in _parts(info.metrics):  # Each alone, to keep those that work.
                    alone = replace(info, metrics={key: [metric]} if key else [metric])
                    try:
                        scores += _results(rollouts, name, alone, reducers)
                    except Exception as error:
                        score = f"{name}/{key}" if key else name
                        errors.append(
                            f"{registry_unqualified_name(metric)} of {score} failed: {_said(error)}"
                        )
        return {"scores": scores, "errors": errors}

    def _usable_reducers(self, epochs: int) -> tuple[list[Any] | None, list[str]]:
        """The reducers that need no more epochs than there are, and why the others are left out."""
        usable, errors = [], []
        for reducer in self._reducers or ():
            try:
                validate_reducer(epochs, reducer)
                usable.append(reducer)
            except PrerequisiteError:
                errors.append(f"{reducer_log_name(reducer)} needs more rollouts of a task than {epochs}")
        return None if self._reducers is None else usable, errors


def _results(rollouts: list[Json], name: str, info: Any, reducers: list[Any] | None) -> list[Json]:
    """One scorer's part of `results.scores`."""
    scores = [
        SampleScore(
            score=Score(**each["scores"][name]),
            sample_id=each["sample"].id,
            sample_metadata=(each["sample"].metadata or {}) | each["metadata"],
            scorer=info.name,
        )
        for each in rollouts
        if name in each["scores"]
    ]
    results, _ = eval_results(len(scores), [{name: each} for each in scores], reducers, [info], None, [name])
    kept = dict.fromkeys(("name", "scorer", "reducer", "unscored_samples"), True)
    return [score.model_dump(include=kept | {"metrics": {"__all__": {"value"}}}) for score in results.scores]


def _said(error: Exception) -> str:
    return " ".join("".join(traceback.format_exception_only(error)).split())[:_MOST_ERROR_CHARS]


def _scorers(task: Any) -> dict[str, Any]:
    """Inspect's `ScorerInfo` for each of the task's scorers, by the name of its score."""
    own = task.scorer or []
    if (names := task_score_names(task)) is None:
        names = []
        for scorer in own:
            names.append(unique_scorer_name(scorer, names))
    return {name: ScorerInfo.from_scorer(scorer) for name, scorer in zip(names, own, strict=True)}


def _parts(metrics: Any) -> Iterator[tuple[str | None, Any]]:
    """Each metric with the key of the value that it is for, or None for the whole score, in Inspect's order."""
    groups = metrics if isinstance(metrics, list) else [metrics]
    yield from ((None, metric) for metric in groups if not isinstance(metric, dict))
    for table in (group for group in groups if isinstance(group, dict)):
        yield from ((key, metric) for key, own in table.items() for metric in own)


def plain(value: Any) -> Any:
    """The value as JSON. NumPy's arrays and numbers become plain ones, and any other object its type's name."""

    def other(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else f"<{type(item).__name__}>"

    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=other)


def _with_numbers(value: Any) -> Any:
    """JSON from `plain`, with NaN and the infinities as numbers again."""
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_numbers(each) for each in value]
    return float(value) if value in ("NaN", "Infinity", "-Infinity") else value
