"""A run's results, and their JSON form."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from vftui.analysis.causes import Cause
from vftui.analysis.figures import Counts, ErrorKind, Histogram, Mean, Role, usage_fields
from vftui.analysis.statistics import Interval
from vftui.analysis.task_models import TaskModel
from vftui.analysis.win_rates import WinRate
from vftui.core.calls import NO_SPEND, SCAN, Billed, Spend
from vftui.core.errors import Exit
from vftui.core.text import Json
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.core.traces.trace import NO_ANSWER_METRIC
from vftui.plugins.benchmarks import BENCHMARKS, NOT_ATTEMPTED_METRIC
from vftui.plugins.registry import OWNER
from vftui.store.rows import BEATEN, WON, RunInfo, Status

T = TypeVar("T")

SCHEMA_VERSION = 1
HELD = "awaiting approval"
"""Stands in `Summary.waiting` for the notes of all rollouts whose tool call is held."""


def exit_code_of_stop(reason: str | None) -> Exit:
    codes = {"SIGINT": Exit.SIGINT, "SIGTERM": Exit.SIGTERM, "internal_error": Exit.INTERNAL}
    return codes.get(reason or "", Exit.STOPPED)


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
    without_steered: Mean | None = None
    """The mean of the rollouts that nobody steered. None unless a steered one is in the mean."""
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
    """The mean that this run paid for a scored rollout."""
    mean_model_cost_usd: float | None
    """The mean of `model_spend` for a scored rollout."""
    truncated: int
    """Scored rollouts that a limit cut short."""
    stop_conditions: dict[str, int]
    errors: list[ErrorKind]
    evals: list["Summary"]
    """The summary of each eval, if there are several. Their rewards are never pooled, so this then has no mean."""
    histogram: Histogram | None
    waiting: list[tuple[str, int]]
    """What unfinished rollouts are waiting for, the commonest first."""
    pending: int
    done_by_this_engine: int
    win_rates: tuple[WinRate, ...] = ()
    roles: tuple[Role, ...] = ()
    """The roles of an eval with an env. Several evals have them only in `evals`."""
    where: str | None = None
    """The filter that chose the rollouts."""
    causes: list[Cause] | None = field(default=None, compare=False)
    """Why rollouts failed. That takes a query of its own, so it is None for a group and while following a run."""
    task_models: tuple[TaskModel, ...] = field(default=(), compare=False)
    """The other models that an Inspect task has called. They are read with the causes."""
    scan: Spend = NO_SPEND
    """What scans of these rollouts have cost. It is in no total, and its open calls are in flight now."""

    @property
    def each_eval(self) -> list["Summary"]:
        return self.evals or [self]

    @property
    def counted_roles(self) -> list[Role]:
        """The roles whose rewards make the mean. Before any has played, that may be any."""
        if self.run.role:
            return [role for role in self.roles if role.name == self.run.role]
        played = [role for role in self.roles if role.traces.total] or list(self.roles)
        counted = [role for role in played if role.trainable] or played
        return [role for role in counted if role.reward.rollouts] or counted

    @property
    def scored_models(self) -> list[str]:
        """The models whose rewards make the mean, for a summary of one eval."""
        return list(dict.fromkeys(role.model for role in self.counted_roles)) or [self.run.evals[0].model]

    @property
    def cannot_be_gated(self) -> bool:
        """Whether `fail_under` is asked of a mean over several models, in which one's gain hides another's loss."""
        is_gated = self.run.config.get("fail_under") is not None and self.stop_reason != BEATEN
        return is_gated and self.mean is not None and len(self.scored_models) > 1

    @property
    def model_name(self) -> str:
        """What the mean of one eval is the score of. Several models have ` + ` between them."""
        info = self.run.evals[0]
        return " + ".join(info.model_name if each == info.model else each for each in self.scored_models)

    @property
    def status(self) -> Status:
        """The run's status, unless these are only some of its evals and they have ended before it."""
        run = self.run
        if not run.is_part or self.where:
            return run.status
        if not self.rollouts.unfinished:
            return "finished"
        return (
            "stopped"
            if all(each.stop_reason not in (None, BEATEN, WON) for each in run.evals)
            else run.status
        )

    @property
    def stop_reason(self) -> str | None:
        own = self.run.evals[0].stop_reason if self.run.is_part and not self.evals else None
        return own or (None if self.status == "finished" else self.run.stop_reason)

    @property
    def saved_usd(self) -> float | None:
        """About what the rollouts that a race skipped would have cost, at each eval's own rate."""
        raced = [(each.rollouts.skipped, each.mean_cost_usd) for each in self.each_eval]
        known = [skipped * cost for skipped, cost in raced if skipped and cost is not None]
        return sum(known) if len(known) == sum(skipped > 0 for skipped, _ in raced) else None

    def with_run(self, run: RunInfo) -> "Summary":
        """Return the same results, with the run's state at a later moment."""
        evals = [replace(each, run=run.only(each.run.evals[0].id)) for each in self.evals]
        return replace(self, run=run, evals=evals)

    def seconds_left(self, now: float) -> float | None:
        """Estimate the time to the end, at the present engine's rate. None if nothing is left, or there is no rate."""
        left = sum(each.rollouts.unfinished for each in self.each_eval if not each._is_left_behind)
        if not (left and self.done_by_this_engine):
            return None
        return max(0.0, now - self.run.started) / self.done_by_this_engine * left

    @property
    def _is_left_behind(self) -> bool:
        """Whether these evals have stopped while their run goes on."""
        return self.run.live and self.status == "stopped"

    @property
    def held(self) -> int:
        """How many rollouts have a tool call that awaits approval."""
        return dict(self.waiting).get(HELD, 0) if self.run.live else 0

    @property
    def truncated_share(self) -> float | None:
        return self.truncated / self.rollouts.scored if self.rollouts.scored else None

    @property
    def no_answer_share(self) -> float | None:
        """The share of the replies that a built-in matcher marked in which it found no answer."""
        return self.metrics.get(NO_ANSWER_METRIC)

    @property
    def other_metrics(self) -> dict[str, float]:
        return {name: mean for name, mean in self.metrics.items() if name != NO_ANSWER_METRIC}

    @property
    def task_metrics(self) -> TaskMetrics | None:
        """The task's own metrics. They cover one whole eval, so there are none under a filter or for a role."""
        run = self.run
        return None if self.where or run.role or run.evals[1:] else run.evals[0].task_metrics

    @property
    def protocol(self) -> str | None:
        """The protocol of the built-in benchmark that all of these evals ran, if there is one."""
        tables = (each.config["taskset"] for each in self.run.evals)
        return _common(
            each.get("protocol") if str(each.get("id")).startswith(OWNER) else None for each in tables
        )

    @property
    def usual_group(self) -> str | None:
        """The field that a built-in benchmark's results are usually split by."""
        benchmark = BENCHMARKS.get((self.protocol or "").partition("/")[0])
        return benchmark.by if benchmark else None

    @property
    def match(self) -> object:
        """The matcher that gave the reward."""
        return _common(each.config["taskset"].get("match") for each in self.run.evals)

    @property
    def f_score(self) -> float | None:
        """SimpleQA's F-score: the harmonic mean of the share correct and the share correct among those attempted."""
        if not self.protocol or not {"incorrect", NOT_ATTEMPTED_METRIC} <= self.metrics.keys():
            return None
        attempted = 1 - self.metrics[NOT_ATTEMPTED_METRIC]
        return 2 * max(0, attempted - self.metrics["incorrect"]) / (1 + attempted)

    @property
    def projected_cost_usd(self) -> float | None:
        """What the whole run will cost at the rate so far, or None before there is a rate."""
        spent = self.spend.cost_usd
        if spent is None or not self.rollouts.unfinished or self._is_left_behind:
            return spent
        if self.evals:
            each = [summary.projected_cost_usd for summary in self.evals]
            return None if None in each else sum(filter(None, each))
        if self.mean_cost_usd is None:
            return None
        return max(spent, self.mean_cost_usd * self.rollouts.total)

    def exit_code(self) -> Exit:
        if self.status != "finished":
            return exit_code_of_stop(self.run.stop_reason)
        if self.evals:
            # A race is there to drop evals, so `fail_under` is not asked of those.
            is_gated = self.run.config.get("fail_under") is not None
            return max(
                (each.exit_code() for each in self.evals if not (is_gated and each.stop_reason == BEATEN)),
                default=Exit.OK,
            )
        if (threshold := self.run.config.get("fail_under")) is not None:
            # The tolerance keeps a mean of ten 0.1s from falling below 0.1.
            met = self.mean_errors_as_zero is not None and self.mean_errors_as_zero >= threshold - 1e-12
            return Exit.OK if met and not self.cannot_be_gated else Exit.BELOW_THRESHOLD
        return Exit.OK if self.rollouts.scored == self.rollouts.total else Exit.ROLLOUTS_FAILED

    def to_json(self) -> Json:
        run, own = self.run, self._own_json()
        if self.scan.calls:
            own["usage"][SCAN] = self.scan.to_json(live=True)
        return {
            "schema_version": SCHEMA_VERSION,
            "run": run.id,
            "name": run.name,
            "tags": list(run.tags),
            "path": run.path,
            **own,
            "where": self.where,
            "origin": run.origin or None,
            "evals": [each.eval_json() for each in self.each_eval],
            "race": self._race_json(),
        }

    def eval_json(self) -> Json:
        """An entry of `evals`, for a summary of one eval."""
        info = self.run.evals[0]
        return {
            "name": info.name,
            "id": f"e{info.id}",
            "vary": info.vary,
            **self._own_json(),
            "saved_rollouts": self.rollouts.skipped,
        }

    def _own_json(self) -> Json:
        evals = self.run.evals
        return {
            "status": self.status,
            "stop_reason": self.stop_reason,
            "model": _common(model for each in self._of_each_eval() for model in each.scored_models),
            "taskset": _common(each.taskset for each in evals),
            "protocol": self.protocol,
            "match": self.match,
            "selection": selection_of(self.run),
            **({"task_models": [each.to_json() for each in self.task_models]} if self.task_models else {}),
            **self.results_json(),
            "task_metrics": asdict(metrics) if (metrics := self.task_metrics) else None,
            "causes": self.causes and [each.to_json() for each in self.causes],
        }

    def _of_each_eval(self) -> list["Summary"]:
        """Return a summary for each eval. One that a filter left without its own gets this one, with no roles."""
        own = {each.run.evals[0].id: each for each in self.each_eval}
        return [
            own.get(info.id) or replace(self, run=self.run.only(info.id), roles=()) for info in self.run.evals
        ]

    def _race_json(self) -> Json | None:
        if not self.run.config.get("race"):
            return None
        evals = self.run.evals
        return {
            "winners": [each.name for each in evals if each.stop_reason == WON],
            "beaten": [each.name for each in evals if each.stop_reason == BEATEN],
            "saved_rollouts": self.rollouts.skipped,
            "saved_usd": self.saved_usd,
        }

    def results_json(self) -> Json:
        """The fields that a group has as well as a run."""
        return {
            "rollouts": self.rollouts.to_json(),
            "tasks_scored": self.tasks_scored,
            "reward": {
                "mean": self.mean,
                "mean_errors_as_zero": self.mean_errors_as_zero,
                "ci95": self.ci95 and list(self.ci95),
                **({"roles": [role.name for role in self.counted_roles]} if self.roles else {}),
            },
            "without_steered": self.without_steered and self.without_steered.to_json(),
            "rewards": self.rewards,
            "metrics": self.metrics,
            "pass_at_k": {str(k): rate for k, rate in self.pass_at_k.items()},
            "pass_all_k": {str(k): rate for k, rate in self.pass_all_k.items()},
            "pass_tasks": {str(k): tasks for k, tasks in self.pass_tasks.items()},
            "no_answer": self.no_answer_share,
            "f_score": self.f_score,
            "win_rates": [rate.to_json() for rate in self.win_rates],
            "truncated": self.truncated_share,
            "stop_conditions": self.stop_conditions,
            "errors": [asdict(kind) for kind in self.errors],
            "phases": self.phases,
            "running_split": self.running_split,
            **usage_fields(self, self.run.live),
            **(
                {"roles": {role.name: role.to_json(self.run.live) for role in self.roles}}
                if self.roles
                else {}
            ),
        }


def _common(values: Iterable[T]) -> T | None:
    """The value that all of them have, or None."""
    first, *others = values
    return first if all(other == first for other in others) else None


@dataclass(frozen=True, slots=True)
class Group:
    value: Any
    """The field's value, or None for the rollouts that lack it."""
    summary: Summary

    def to_json(self) -> Json:
        evals = [{"name": each.run.evals[0].name, **each.results_json()} for each in self.summary.each_eval]
        return {"value": self.value, **self.summary.results_json(), "evals": evals}


@dataclass(frozen=True, slots=True)
class Breakdown:
    """A run's results, split by a field."""

    field: str
    whole: Summary
    groups: list[Group]

    def to_json(self) -> Json:
        groups = [group.to_json() for group in self.groups]
        return {**self.whole.to_json(), "by": self.field, "groups": groups}


def selection_of(run: RunInfo) -> Json | None:
    """Where `--from` took the tasks from. Of several evals, it has only what they agree on."""
    selects = [each.config.get("select") or {} for each in run.evals]
    if not (found := [each["found"] for each in selects if each.get("from_run") and each.get("found")]):
        return None
    keys = ("run", "where", "tasks", "missing")
    return {key: found[0][key] if len({each[key] for each in found}) == 1 else None for key in keys}
