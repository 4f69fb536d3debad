"""Sets each score of a run against the labels."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from vftui.analysis.labels.measures import (
    FEWEST_LABELS,
    Confusion,
    Corrected,
    Rate,
    are_too_few,
    corrected_mean,
    correlation,
)
from vftui.analysis.labels.sample import Reviewed, reviewed
from vftui.analysis.statistics import within_unit
from vftui.analysis.summary import SCHEMA_VERSION
from vftui.core.formatting import count_of
from vftui.core.text import Json
from vftui.core.traces.trace import NO_ANSWER_METRIC, SAME_WITHIN
from vftui.store import annotations
from vftui.store.annotations import PASS
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.queries import scored
from vftui.store.queries.scored import ScoreSums
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo

_MOST_NAMED = 5


class Pair(NamedTuple):
    """A rollout's label and one of its scores."""

    rollout: str
    label: str | float
    score: float
    label_passes: bool
    score_passes: bool


@dataclass(frozen=True)
class ScoreAgreement:
    name: str
    pairs: list[Pair]
    passes_from: float | None = None
    """Where a pass starts, for a graded score."""
    mean: float | None = None
    """The score's mean over all the scored rollouts."""
    corrected: Corrected | None = None
    why_not: str | None = None
    has_too_few_labels: bool = False
    """Whether the corrected mean is no better founded than `mean`."""

    @cached_property
    def confusion(self) -> Confusion:
        counts = Counter((pair.label_passes, pair.score_passes) for pair in self.pairs)
        return Confusion(*(counts[label, score] for label in (True, False) for score in (True, False)))

    @property
    def correlation(self) -> float | None:
        return correlation([_number(pair.label) for pair in self.pairs], [pair.score for pair in self.pairs])

    @property
    def disagreements(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.label_passes != pair.score_passes]

    def to_json(self) -> Json:
        confusion = self.confusion
        return {
            "name": self.name,
            "n": len(self.pairs),
            "kappa": confusion.kappa,
            "confusion": confusion._asdict(),
            "accuracy": _as_json(confusion.accuracy),
            "true_positive_rate": _as_json(confusion.true_positive_rate),
            "true_negative_rate": _as_json(confusion.true_negative_rate),
            "correlation": self.correlation,
            "passes_from": self.passes_from,
            "mean": self.mean,
            "corrected": _as_json(self.corrected),
            "too_few_labels": self.has_too_few_labels,
            "not_corrected": self.why_not,
            "disagreements": [
                {"rollout": pair.rollout, "label": pair.label, "score": pair.score}
                for pair in self.disagreements
            ],
        }


@dataclass(frozen=True, slots=True)
class Agreement:
    """How the scores of one eval agree with its labels. For several evals, each has its own in `evals`."""

    run: RunInfo
    where: str | None
    labels: int
    random_labels: int
    scores: list[ScoreAgreement]
    """The reward comes first."""
    remarks: list[str]
    evals: list["Agreement"]

    def to_json(self) -> Json:
        scores = [each.to_json() for each in self.scores]
        return {
            "schema_version": SCHEMA_VERSION,
            "run": self.run.id,
            "eval": None if self.evals else self.run.evals[0].name,
            "where": self.where,
            "labels": self.labels,
            "random_labels": self.random_labels,
            **{key: value for key, value in scores[0].items() if key != "name"},
            "scores": scores,
            "remarks": self.remarks,
            "evals": [each.to_json() for each in self.evals],
        }


def agreement(reader: RunReader, where: Filter | None = None, threshold: float | None = None) -> Agreement:
    """Set each score of a run against its labels. `threshold` stands in for each eval's `pass_threshold`."""
    with reader.snapshot():
        run = reader.info()
        fields, latest = Fields(reader, run), annotations.latest(reader, "label", "label")
        labels = {rollout_id: each.value for rollout_id, each in latest.items() if each.value is not None}
        reviews = {} if where else reviewed(reader, labels)
        if (chosen := filters.select(fields, where)) is not None:
            labels = {key: value for key, value in labels.items() if chosen[key : key + 1] == b"\1"}
        named, scores = scored.names_of(reader, labels), dict(_scores(fields))
        evals = [
            _OfEval(
                reader,
                run.only(info.id),
                {key: (name, labels[key]) for key, (eval_id, name) in named.items() if eval_id == info.id},
                reviews.get(info.id),
                where.text if where else None,
                info.config["pass_threshold"] if threshold is None else threshold,
            ).agreement(scores)
            for info in run.evals
        ]
    return _pooled(run, evals) if evals[1:] else evals[0]


def agreement_if_labelled(reader: RunReader, where: Filter | None) -> Agreement | None:
    """Return the run's agreement with its labels, or None if no rollout with a reward has one."""
    if not annotations.names(reader, "label"):
        return None
    found = agreement(reader, where)
    return found if found.scores[0].pairs else None


@dataclass(frozen=True)
class _OfEval:
    reader: RunReader
    run: RunInfo
    labels: dict[int, tuple[str, str | float]]
    """The name and the label of each labelled rollout."""
    review: Reviewed | None
    where: str | None
    threshold: float

    def agreement(self, scores: dict[str, str]) -> Agreement:
        found = [each for name, sql in scores.items() if (each := self._of_score(name, sql))]
        remarks = []
        if unscored := len(self.labels) - len(found[0].pairs):
            remarks.append(f"The reward is missing for {count_of(unscored, 'labelled rollout')}.")
        if set(self._numbers) - {0, 1}:
            remarks.append(f"A label that is a number passes from {self._labels_pass_from:g}.")
        used = len(self.review.used) if self.review else 0
        if self.review and used >= FEWEST_LABELS and (gap := self._gap(self.review)):
            remarks.append(gap)
        return Agreement(self.run, self.where, len(self.labels), used, found, remarks, [])

    def _of_score(self, name: str, sql: str) -> ScoreAgreement | None:
        """Set one score against the labels.

        None if no labelled rollout has it, or it is a metric that is no verdict.
        """
        values = scored.scores_of(self.reader, self.labels, sql)
        is_reward = name == "reward" or name.startswith("rewards.")
        if name != "reward" and not (values and (is_reward or set(values.values()) <= {0, 1})):
            return None
        whole = scored.score_sums(self.reader, self.run.evals[0].id, sql)
        if whole.is_graded and not is_reward:
            return None
        cut = self.threshold if name == "reward" else self._cut(whole.is_graded, [whole.low, whole.high])
        pairs = {
            key: Pair(rollout, label, values[key], self._passes(label), values[key] >= cut - SAME_WITHIN)
            for key, (rollout, label) in self.labels.items()
            if key in values
        }
        sample = [pairs[key] for key in self.review.used if key in pairs] if self.review else []
        why_not = self._why_not(name, whole, sample)
        numbers = [_number(pair.label) for pair in sample], [pair.score for pair in sample]
        corrected = None if why_not else corrected_mean(*numbers, whole)
        return ScoreAgreement(
            name,
            list(pairs.values()),
            cut if whole.is_graded or not 0 < cut <= 1 else None,
            whole.total / whole.rollouts if whole.rollouts and not self.where else None,
            corrected,
            why_not,
            corrected is not None
            and len(sample) < whole.rollouts
            and are_too_few(numbers[0], corrected, whole.total / whole.rollouts),
        )

    def _why_not(self, name: str, whole: ScoreSums, sample: list[Pair]) -> str | None:
        if self.where:
            return "A filter may choose rollouts by their labels, so a corrected mean is only given without --where."
        if not whole.rollouts:
            return "No rollout has this score."
        if not self.review:
            return f"A corrected mean needs labels on a random sample, which {self._command} draws."
        if whole.missing and name.startswith("scans."):
            return f"The scan has no answer for {count_of(whole.missing, 'scored rollout')}."
        if len(sample) < FEWEST_LABELS:
            return (
                f"A corrected mean needs {FEWEST_LABELS} labels from the start of the random sample, and has "
                f"{len(sample)}. {self._gap(self.review) or f'Go on with {self._command}.'}"
            )
        if any(isinstance(pair.label, str) for pair in sample) and not within_unit(
            _number(pair.label) for pair in sample
        ):
            return "The sample's labels mix pass and fail with numbers outside 0 to 1, so they have no mean."
        return None

    def _gap(self, review: Reviewed) -> str | None:
        """Why some of the sample's labels cannot be used, and what to do."""
        waiting = f"{count_of(review.unused, 'more label')} can be used"
        if review.unused and review.is_stale:
            return (
                "Rollouts were scored after the sample was drawn, and some of them belong in it. "
                f"Up to {waiting} once you have labelled those with {self._command}."
            )
        if not review.skipped:
            return None
        names = [name for _, name in scored.names_of(self.reader, review.skipped[:_MOST_NAMED]).values()]
        more = f" and {len(review.skipped) - _MOST_NAMED:,} more" if review.skipped[_MOST_NAMED:] else ""
        return f"The review skipped {', '.join(names)}{more}. Up to {waiting} once you have labelled those."

    @property
    def _command(self) -> str:
        return f"`vftui review {shlex.quote(self.run.address)}`"

    @cached_property
    def _numbers(self) -> list[float]:
        return [label for _, label in self.labels.values() if not isinstance(label, str)]

    @cached_property
    def _labels_pass_from(self) -> float:
        return self._cut(bool(set(self._numbers) - {0, 1}), self._numbers)

    def _passes(self, label: str | float) -> bool:
        return label == PASS if isinstance(label, str) else label >= self._labels_pass_from - SAME_WITHIN

    def _cut(self, is_graded: bool, values: list[float]) -> float:
        """Return where a pass starts. A threshold over 1 is for a sum of rewards, which no one of them could reach."""
        if not is_graded:
            return 1.0
        return min(self.threshold, 1.0) if within_unit(values) else self.threshold


def _scores(fields: Fields) -> Iterator[tuple[str, str]]:
    """The name and the SQL of everything that may be set against labels."""
    names = (name for name in ("reward", *fields.scores) if name != f"metrics.{NO_ANSWER_METRIC}")
    yield from ((name, sql) for name in names if (sql := fields.as_score(name)))
    scans = annotations.names(fields.reader, "scan")
    yield from ((f"scans.{name}", fields.annotated[name].number_sql) for name in scans)


def _pooled(run: RunInfo, evals: list[Agreement]) -> Agreement:
    """Count the verdicts of several evals together, since one judge may serve them all. Means are never pooled."""
    pairs: dict[str, list[Pair]] = {}
    for score in (score for each in evals for score in each.scores):
        pairs.setdefault(score.name, []).extend(score.pairs)
    why_not = "Each eval has a mean of its own."
    return replace(
        evals[0],
        run=run,
        labels=sum(each.labels for each in evals),
        random_labels=sum(each.random_labels for each in evals),
        scores=[ScoreAgreement(name, own, why_not=why_not) for name, own in pairs.items()],
        remarks=[],
        evals=evals,
    )


def _number(label: str | float) -> float:
    return float(label == PASS) if isinstance(label, str) else label


def _as_json(value: Rate | Corrected | None) -> Json | None:
    return None if value is None else value._asdict()
