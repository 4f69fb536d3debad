"""A run's results, and their JSON form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from vftui.analysis.statistics import Interval
from vftui.core.calls import NO_SPEND, Billed
from vftui.core.errors import Exit
from vftui.core.text import Json
from vftui.core.trace import NO_ANSWER_METRIC
from vftui.plugins.benchmarks import NOT_ATTEMPTED_METRIC
from vftui.plugins.registry import OWNER
from vftui.store.rows import RunInfo

SCHEMA_VERSION = 1


def exit_code_of_stop(reason: str | None) -> Exit:
    codes = {"SIGINT": Exit.SIGINT, "SIGTERM": Exit.SIGTERM, "internal_error": Exit.INTERNAL}
    return codes.get(reason or "", Exit.STOPPED)


@dataclass(frozen=True, slots=True)
class Counts:
    total: int
    scored: int
    errored: int
    cancelled: int
    unfinished: int
    resampled: int
    diverged: int
    blocked: int
    """By a provider's filter. They are also among the errored or, with `on_block = "score"`, the scored."""

    @property
    def done(self) -> int:
        return self.total - self.unfinished


@dataclass(frozen=True, slots=True)
class Histogram:
    """The spread of rewards, from 0 to 1, or wider where one lies outside that."""

    low: float
    high: float
    counts: list[int]

    @classmethod
    def of(cls, rewards: Mapping[float, int], bins: int = 10) -> "Histogram":
        low, high, counts = min(0.0, min(rewards)), max(1.0, max(rewards)), [0] * bins
        for reward, times in rewards.items():
            share = (reward / 2 - low / 2) / (high / 2 - low / 2)  # In halves, which cannot overflow.
            counts[min(bins - 1, int(share * bins))] += times
        return cls(low, high, counts)


@dataclass(frozen=True, slots=True)
class ErrorKind:
    type: str
    phase: str | None
    count: int
    example: str = ""
    """The commonest message, on one line."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(Billed):
    """The results of a run, or of some of its rollouts."""

    run: RunInfo
    rollouts: Counts
    tasks_scored: int
    mean: float | None
    mean_errors_as_zero: float | None
    """Errored and cancelled rollouts count as zero; unfinished ones do not count."""
    ci95: Interval | None
    rewards: dict[str, float]
    metrics: dict[str, float]
    pass_at_k: dict[int, float]
    pass_all_k: dict[int, float]
    pass_tasks: dict[int, int]
    """For each k, the tasks with that many scored rollouts, which its rates are over."""
    phases: dict[str, float | None]
    running_split: dict[str, float | None]
    """The mean of `running`, as model, harness and waiting."""
    mean_cost_usd: float | None
    """Of a scored rollout."""
    truncated: int
    """Scored rollouts that a limit cut short."""
    stop_conditions: dict[str, int]
    errors: list[ErrorKind]
    evals: int
    """How many evals the rollouts are of. Rewards of several are never pooled, so there is then no mean."""
    histogram: Histogram | None
    waiting: list[tuple[str, int]]
    """What unfinished rollouts are waiting for, the commonest first."""
    pending: int
    done_by_this_engine: int
    where: str | None = None
    """The filter that chose the rollouts."""

    def seconds_left(self, now: float) -> float | None:
        """When the run will end, at its present engine's own rate. None if nothing is left, or there is no rate."""
        if not (self.rollouts.unfinished and self.done_by_this_engine):
            return None
        return max(0.0, now - self.run.started) / self.done_by_this_engine * self.rollouts.unfinished

    @property
    def truncated_share(self) -> float | None:
        return self.truncated / self.rollouts.scored if self.rollouts.scored else None

    @property
    def no_answer_share(self) -> float | None:
        """Of the replies that a built-in matcher marked, those in which it found no answer."""
        return self.metrics.get(NO_ANSWER_METRIC)

    @property
    def other_metrics(self) -> dict[str, float]:
        return {name: mean for name, mean in self.metrics.items() if name != NO_ANSWER_METRIC}

    @property
    def protocol(self) -> str | None:
        """Of a built-in benchmark."""
        taskset = self.run.config["taskset"]
        return taskset.get("protocol") if str(taskset.get("id")).startswith(OWNER) else None

    @property
    def f_score(self) -> float | None:
        """SimpleQA's: the harmonic mean of the share correct and the share correct among those attempted."""
        if not self.protocol or not {"incorrect", NOT_ATTEMPTED_METRIC} <= self.metrics.keys():
            return None
        attempted = 1 - self.metrics[NOT_ATTEMPTED_METRIC]
        return 2 * max(0, attempted - self.metrics["incorrect"]) / (1 + attempted)

    @property
    def projected_cost_usd(self) -> float | None:
        """What the whole run will cost at the rate so far, or None before there is a rate."""
        spent = self.spend.cost_usd
        if spent is None or not self.rollouts.unfinished:
            return spent
        if self.mean_cost_usd is None:
            return None
        return max(spent, self.mean_cost_usd * self.rollouts.total)

    def exit_code(self) -> Exit:
        if self.run.status != "finished":
            return exit_code_of_stop(self.run.stop_reason)
        if (threshold := self.run.config.get("fail_under")) is not None:
            # The tolerance keeps a mean of ten 0.1s from falling below 0.1.
            met = self.mean_errors_as_zero is not None and self.mean_errors_as_zero >= threshold - 1e-12
            return Exit.OK if met else Exit.BELOW_THRESHOLD
        return Exit.OK if self.rollouts.scored == self.rollouts.total else Exit.ROLLOUTS_FAILED

    def to_json(self) -> Json:
        run = self.run
        return {
            "schema_version": SCHEMA_VERSION,
            "run": run.id,
            "path": run.path,
            "status": run.status,
            "stop_reason": run.stop_reason,
            "model": run.model,
            "taskset": run.taskset,
            "protocol": self.protocol,
            "match": run.config["taskset"].get("match"),
            "where": self.where,
            **self.results_json(),
        }

    def results_json(self) -> Json:
        """The fields that a group has as well as a run."""
        spends = {"agent": NO_SPEND, "judge": NO_SPEND} | self.spends
        return {
            "rollouts": asdict(self.rollouts),
            "tasks_scored": self.tasks_scored,
            "reward": {
                "mean": self.mean,
                "mean_errors_as_zero": self.mean_errors_as_zero,
                "ci95": self.ci95 and list(self.ci95),
            },
            "rewards": self.rewards,
            "metrics": self.metrics,
            "pass_at_k": {str(k): rate for k, rate in self.pass_at_k.items()},
            "pass_all_k": {str(k): rate for k, rate in self.pass_all_k.items()},
            "pass_tasks": {str(k): tasks for k, tasks in self.pass_tasks.items()},
            "no_answer": self.no_answer_share,
            "f_score": self.f_score,
            "truncated": self.truncated_share,
            "stop_conditions": self.stop_conditions,
            "errors": [asdict(kind) for kind in self.errors],
            "phases": self.phases,
            "running_split": self.running_split,
            "usage": {role: spend.to_json(self.run.live) for role, spend in spends.items()},
        }


@dataclass(frozen=True, slots=True)
class Group:
    value: Any
    """None for the rollouts that lack the field."""
    summary: Summary


@dataclass(frozen=True, slots=True)
class Breakdown:
    """A run's results, split by a field."""

    field: str
    whole: Summary
    groups: list[Group]

    def to_json(self) -> Json:
        groups = [{"value": group.value, **group.summary.results_json()} for group in self.groups]
        return {**self.whole.to_json(), "by": self.field, "groups": groups}
