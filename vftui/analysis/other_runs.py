"""What a summary says about another run: the tasks that were taken from it, and a win rate against it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from vftui.analysis import statistics
from vftui.analysis.statistics import Interval, TaskScores
from vftui.core.formatting import count_of, interval, percent, score
from vftui.core.text import Json, one_line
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
    """Metrics are not summed by task. This is as wide as if each task's rollouts only repeated each other."""
    alone = {TaskScores(1, value, 0): count for value, count in scores.items()}
    if tasks < 2 or not (ends := statistics.mean_interval(alone, scores)):
        return None
    wider = math.sqrt(scores.total() / tasks)
    return max(0.0, mean - (mean - ends[0]) * wider), min(1.0, mean + (ends[1] - mean) * wider)


def win_rate_fields(rates: Sequence[WinRate], whose: str = "") -> Iterator[tuple[str, str]]:
    """`whose` is the eval's name, in a summary of several."""
    for rate in rates:
        ci95 = f"  95% CI {interval(rate.ci95)}" if rate.ci95 else ""
        by = f", by {one_line(rate.judge)}" if rates[1:] else ""
        yield (
            "win rate",
            f"{score(rate.mean)}{ci95}  {whose and f'{one_line(whose)} '}against {_shown(rate.baseline)}{by}",
        )
        share = percent(rate.flipped / (rate.wins + rate.ties + rate.losses))
        flipped = f"; the order changed the verdict in {rate.flipped:,} ({share}), which count as ties"
        yield (
            "",
            f"{rate.wins:,} won, {rate.ties:,} tied, {rate.losses:,} lost{flipped if rate.flipped else ''}",
        )


def selection_of(run: RunInfo) -> Json | None:
    """Where `--from` took the tasks from. Of several evals, it has only what they agree on."""
    selects = [each.config.get("select") or {} for each in run.evals]
    if not (found := [each["found"] for each in selects if each.get("from_run") and each.get("found")]):
        return None
    keys = ("run", "where", "tasks", "missing")
    return {key: found[0][key] if len({each[key] for each in found}) == 1 else None for key in keys}


def chose_the_tasks(a: RunInfo, b: RunInfo) -> bool:
    """Whether the results of one eval chose the tasks of the other.

    No test between the two is then fair: the tasks that a model failed go better on any second try.
    """

    def chose(first: RunInfo, second: RunInfo) -> bool:
        found = (second.config.get("select") or {}).get("found") or {}
        return not set(first.with_the_same_replies).isdisjoint(found.get("by_results_of", ()))

    return chose(a, b) or chose(b, a)


def selection_text(run: RunInfo) -> str:
    if not (found := selection_of(run)):
        return ""
    source = _shown(found["run"]) if found["run"] else "other runs"
    matching = f" that match '{one_line(found['where'])}', so not the whole taskset" if found["where"] else ""
    missing = f" ({count_of(found['missing'], 'task')} could not be found)" if found["missing"] else ""
    return f"only tasks of {source}{matching}{missing}"


def _shown(address: str) -> str:
    return one_line(address.removeprefix(f"{Path.cwd()}/"), 1000)
