"""The rate at which an eval's replies beat a baseline's, by the verdicts of its pairwise judges."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from vftui.analysis import statistics
from vftui.analysis.statistics import Interval, TaskScores
from vftui.core.text import Json
from vftui.store.rows import RunInfo


@dataclass(frozen=True, slots=True)
class WinRate:
    """The results of one pairwise judge. The counts are of rollouts."""

    judge: str
    baseline: str
    mean: float
    ci95: Interval | None
    wins: int
    ties: int
    losses: int
    flipped: int
    """The ties in which the verdict changed with the order."""

    def to_json(self) -> Json:
        return asdict(self) | {"ci95": self.ci95 and list(self.ci95)}


class WinTotals:
    """The running totals of an eval's pairwise judges, which are kept by task for the sake of their intervals."""

    def __init__(self, run: RunInfo) -> None:
        judges = run.config["taskset"].get("task", {}).get("judges", [])
        self._judges = {
            each.get("name") or each["id"]: each for each in judges if each.get("id") == "pairwise"
        }
        self._tasks: defaultdict[str, Counter[TaskScores]] = defaultdict(Counter)

    def add(self, rollouts: list[dict[str, float]], count: int) -> None:
        """Count so many tasks whose rollouts have these rewards. A negative count takes them back."""
        for name, judge in self._judges.items():
            if judge["weight"] and (
                scores := [each[name] / judge["weight"] for each in rollouts if each.get(name) is not None]
            ):
                self._tasks[name][TaskScores(len(scores), statistics.average(scores), 0)] += count

    def rates(self, metrics: Mapping[str, Counter[float]], tasks_scored: int) -> Iterator[WinRate]:
        for name, judge in self._judges.items():
            wins, ties, losses, flipped = (
                metrics.get(f"{name}/{key}", Counter())[1] for key in ("win", "tie", "loss", "flipped")
            )
            if not (scores := +Counter({1.0: wins, 0.5: ties, 0.0: losses})):
                continue
            mean = (wins + ties / 2) / scores.total()
            if judge["weight"]:
                ci95 = statistics.mean_interval(+self._tasks[name], scores)
            else:
                ci95 = _interval_without_tasks(scores, mean, tasks_scored)
            yield WinRate(name, judge["baseline"], mean, ci95, wins, ties, losses, flipped)


def _interval_without_tasks(scores: Counter[float], mean: float, tasks: int) -> Interval | None:
    """Return a cautious interval for a judge with no weight, whose verdicts are not summed by task.

    It is as wide as if each task's rollouts only repeated each other.
    """
    alone = {TaskScores(1, value, 0): count for value, count in scores.items()}
    if tasks < 2 or not (ends := statistics.mean_interval(alone, scores)):
        return None
    wider = math.sqrt(scores.total() / tasks)
    return max(0.0, mean - (mean - ends[0]) * wider), min(1.0, mean + (ends[1] - mean) * wider)
