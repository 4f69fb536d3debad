"""Chooses the reward among an Inspect task's scores, records them, and has the task compute its own metrics."""

import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack
from itertools import islice
from typing import Any

from vftui.core.errors import InputError, TaskError, did_you_mean
from vftui.core.text import Json
from vftui.core.traces import scorers
from vftui.core.traces.scorers import SAMPLE, SCORERS, NoSuchValue
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.core.traces.trace import Trace
from vftui.tasksets.inspect.process import Worker

log = logging.getLogger(__name__)

_BATCH_ROLLOUTS = 100


class Scores:
    """The scores of one eval. Its reward is the same value on every rollout."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._reward = worker.config.reward
        self._sees_every_rollout = False
        """False on a Ray worker, which cannot know what another has chosen."""
        self._read = self._misfits = 0

    @property
    def _declared(self) -> Json:
        """The task's `scorers` by name, and the scorer and the key of the value that it puts `first`."""
        declared: Json = self._worker.described["scores"]
        return declared

    def check_reward(self) -> None:
        """Refuse a name that fits no scorer. The keys of a scorer's values are known only once it has run."""
        names = self._declared["scorers"]
        if self._reward is not None and names and scorers.scorer_of(self._reward, names) is None:
            raise InputError(
                f"taskset.reward is '{self._reward}', but the task's scorers are: {scorers.listed(names)}."
                f"{did_you_mean(self._reward, names)} Name a scorer, or one of its values as SCORER/KEY."
            )

    def begin(self, rewarded: dict[str, int]) -> None:
        """Go on with the reward that the stored rollouts have."""
        self._sees_every_rollout = True
        names = self._declared["scorers"]
        own = (name for name in rewarded if not names or scorers.scorer_of(name, names))  # Not a judge's.
        self._reward = self._reward or next(own, None)
        self._read = rewarded.get(self._reward or "", 0)

    def record(self, trace: Trace[Any, Any], outcome: Json | None) -> None:
        """Record what the worker gave for a sample, or with None, read the trace's stored scores again."""
        if outcome is not None:
            trace.info[SAMPLE] = {"id": trace.task.data.id, "metadata": outcome["metadata"]}
            scores = outcome["scores"]
        elif SAMPLE in trace.info:
            scores = trace.info.get(SCORERS, {})
        else:
            raise TaskError("its scorers failed, and rescore does not run them. Use `vftui regrade`")
        if not (scores or self._declared["scorers"] or self._reward):
            return
        reward = self._reward or self._first_value(scores)
        try:
            if reward and not self._declared["scorers"] and not scorers.scorer_of(reward, scores):
                trace.info[SCORERS] = scorers.to_stored(scores)
                raise NoSuchValue(f"the reward is '{reward}', but the solver gave: {scorers.listed(scores)}")
            scorers.record(trace, scores, reward, target=trace.task.data.target)
        except NoSuchValue as error:
            # This kind of error stops the eval, which is right unless the name has fitted most samples.
            self._misfits += 1
            raise (error if self._misfits > self._read else TaskError(str(error))) from None
        self._read += 1
        if self._reward is None:
            self._reward = reward
            self._say_which(trace)

    async def metrics(self, notes: Iterator[Json]) -> TaskMetrics | None:
        """Have the worker compute the task's own metrics from the stored scores.

        A rollout counts if its scorers ran to the end, as under Inspect, even where the reward is missing.
        """
        worker, count = self._worker, 0
        scored = (_for_metrics(each, self._reward) for each in notes if {SAMPLE, SCORERS} <= each.keys())
        async with AsyncExitStack() as cleanup:
            while batch := list(islice(scored, _BATCH_ROLLOUTS)):
                if not worker.is_open:  # The rollouts ran elsewhere, or were only scored again.
                    worker.open(cleanup)
                if not count:
                    await worker.ready()
                await worker.request(scored=batch)
                count += len(batch)
            if not count:
                return None
            results = await worker.request(metrics=count)
        return TaskMetrics.of_inspect(results["scores"], rollouts=count, errors=results["errors"])

    def _first_value(self, scores: Json) -> str | None:
        scorer, key = self._declared["first"]
        if key is not None:
            return f"{scorer}/{key}"
        scorer = scorer or next(iter(scores), None)
        values = scorers.values_of(scorer, scores[scorer]) if scorer in scores else {}
        if len(values) > 1 and not self._sees_every_rollout:
            raise NoSuchValue(f"on Ray, taskset.reward must name one of the values {scorers.listed(values)}")
        return scorers.first_value(scores, scorer) or scorer

    def _say_which(self, trace: Trace[Any, Any]) -> None:
        values = (
            key for name, score in trace.info[SCORERS].items() for key in scorers.values_of(name, score)
        )
        if others := [name for name in values if name != self._reward]:
            log.warning(
                "the reward of %s is %s, which the task puts first. taskset.reward can name another: %s.",
                self._worker.config.task_name.rpartition("/")[2],
                self._reward,
                scorers.listed(others),
            )


def _for_metrics(info: Json, reward: str | None) -> Json:
    """A rollout's stored scores, without a failed scorer's value or an unreadable reward. Inspect would count a 0."""
    scores = dict(info[SCORERS])
    unreadable = reward and not scorers.gives(reward, scores) and scorers.scorer_of(reward, scores)
    for name, score in scores.items():
        is_marked = any(map(scorers.is_unscored, scorers.values_of(name, score).values()))
        if (scorers.failure_of(score) or name == unreadable) and not is_marked:
            scores[name] = score | {"value": "NaN"}
    return {**info[SAMPLE], "scores": scores}
