"""The oracle for the results that SQL gives: the tally of the first release, which adds up rollouts one by one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from math import fsum
from operator import attrgetter
from statistics import fmean
from typing import TypeVar

from vftui.analysis import statistics
from vftui.analysis.figures import Counts, ErrorKind, Histogram, Mean, Role
from vftui.analysis.statistics import TaskScores, mean_of
from vftui.analysis.summary import Summary
from vftui.core.calls import NO_SPEND, Spend
from vftui.core.text import one_line
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.rows import RolloutRow, RunInfo

K = TypeVar("K", bound=Hashable)

_MICRO = 10**6
_TIMES = (*TIMED_PHASES, "model", "waiting", "harness")
_spans = attrgetter(*TIMED_PHASES)


class Tally:
    def __init__(self, pass_threshold: float = 1.0, engine_started: float = 0.0) -> None:
        self.phases: Counter[Phase] = Counter()
        self.reward_counts: Counter[float] = Counter()
        """How many rollouts got each reward."""
        self.notes: Counter[str] = Counter()
        """What unfinished rollouts are waiting for."""
        self.done_by_this_engine = 0
        self._engine_started = engine_started
        self._pass_from = pass_threshold - SAME_WITHIN
        self._task_rewards: dict[int, list[float]] = {}
        self._unsettled: set[int] = set()
        self._tasks: Counter[TaskScores] = Counter()
        self._rewards: defaultdict[str, Counter[float]] = defaultdict(Counter)
        self._metrics: defaultdict[str, Counter[float]] = defaultdict(Counter)
        self._micros = [0] * len(_TIMES)
        self._timed = [0] * len(_TIMES)
        self._stops: Counter[str] = Counter()
        self._errors: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._spends, self._scored_spend, self._model_spend = {}, NO_SPEND, NO_SPEND
        self._truncated = self._resampled = self._diverged = self._blocked = 0

    @classmethod
    def of(cls, run: RunInfo, rows: Iterable[RolloutRow] = ()) -> "Tally":
        tally = cls(run.config["pass_threshold"], run.started)
        for row in rows:
            tally.add(row)
        return tally

    def add(self, row: RolloutRow) -> None:
        self._apply(row, 1)

    def summary(self, run: RunInfo) -> Summary:
        ended = [self.phases[phase] for phase in (Phase.SUCCESS, Phase.ERROR, Phase.CANCELLED)]
        total = self.phases.total()
        counts = Counts(total, *ended, total - sum(ended), self._resampled, self._diverged, self._blocked)
        scored, rewarded = counts.scored, self.reward_counts.total()
        self._settle_tasks()
        pass_at_k = self._pass_rates(statistics.pass_at_k)
        # A taskset with no rewards has no mean, rather than a mean of zero.
        ended = rewarded + counts.errored + counts.cancelled if rewarded or not scored else 0
        scored_cost = self._scored_spend.cost_usd
        model_cost = self._model_spend.cost_usd
        return Summary(
            run=run,
            rollouts=counts,
            tasks_scored=len(self._task_rewards),
            mean=mean_of(self.reward_counts.items(), rewarded) if rewarded else None,
            mean_errors_as_zero=mean_of(self.reward_counts.items(), ended) if ended else None,
            ci95=statistics.mean_interval(self._tasks, self.reward_counts),
            # Over every rewarded rollout, so that the parts add up to the mean.
            rewards={
                name: mean_of(values.items(), rewarded)
                for name, values in sorted(self._rewards.items())
                if values
            },
            metrics={
                name: mean_of(values.items(), values.total())
                for name, values in sorted(self._metrics.items())
                if values
            },
            pass_at_k=pass_at_k,
            pass_tasks={
                k: sum(n for task, n in self._tasks.items() if task.rollouts >= k) for k in pass_at_k
            },
            pass_all_k=self._pass_rates(statistics.pass_all_k),
            phases={str(phase): self._mean_seconds(phase) for phase in TIMED_PHASES},
            running_split={part: self._mean_seconds(part) for part in ("model", "harness", "waiting")},
            spends=self._spends,
            evals=[],
            histogram=Histogram.of(self.reward_counts) if rewarded else None,
            waiting=_commonest_first(self.notes),
            pending=self.phases[Phase.PENDING],
            done_by_this_engine=self.done_by_this_engine,
            mean_cost_usd=scored_cost / scored if scored and scored_cost is not None else None,
            mean_model_cost_usd=model_cost / scored if scored and model_cost is not None else None,
            truncated=self._truncated,
            stop_conditions=dict(_commonest_first(self._stops)),
            errors=self._error_kinds(),
        )

    def _apply(self, row: RolloutRow, sign: int) -> None:
        for role, spend in row.spends.items():
            self._spends[role] = self._spends.get(role, NO_SPEND).plus(spend, sign)
        if not row.counted:
            return
        _count(self.phases, row.phase, sign)
        self._resampled += sign * row.resampled
        self._diverged += sign * row.diverged
        self._apply_timing(row, sign)
        if not row.done:
            if row.note:
                _count(self.notes, row.note, sign)
            return
        self.done_by_this_engine += sign * ((row.timing.start or 0) >= self._engine_started)
        self._blocked += sign * _is_blocked(row)
        if row.stop_condition:
            _count(self._stops, row.stop_condition, sign)
        if row.phase is Phase.ERROR and row.error:
            _count(self._errors[row.error.type, row.error.phase], _gist(row.error.message), sign)
        if row.phase is Phase.SUCCESS:
            self._apply_scores(row, sign)

    def _apply_scores(self, row: RolloutRow, sign: int) -> None:
        self._truncated += sign * row.truncated
        self._scored_spend = self._scored_spend.plus(row.spend, sign)
        self._model_spend = self._model_spend.plus(row.agent, sign)
        for name, value in row.metrics.items():
            _count(self._metrics[name], value, sign)
        if row.reward is None:
            return
        for name, value in row.rewards.items():
            _count(self._rewards[name], value, sign)
        _count(self.reward_counts, row.reward, sign)
        rewards = self._task_rewards.setdefault(row.task_id, [])
        if row.task_id not in self._unsettled:
            self._unsettled.add(row.task_id)
            self._count_task(rewards, -1)
        if sign > 0:
            rewards.append(row.reward)
        else:
            rewards.remove(row.reward)
        if not rewards:
            del self._task_rewards[row.task_id]

    def _settle_tasks(self) -> None:
        """Put off until now, or a task with thousands of rollouts would be recounted for each."""
        while self._unsettled:
            self._count_task(self._task_rewards.get(self._unsettled.pop(), []), 1)

    def _count_task(self, rewards: list[float], sign: int) -> None:
        if rewards:
            passes = sum(reward >= self._pass_from for reward in rewards)
            _count(self._tasks, TaskScores(len(rewards), statistics.average(rewards), passes), sign)

    def _apply_timing(self, row: RolloutRow, sign: int) -> None:
        timing = row.timing
        if timing.start is None:
            return
        seconds = [
            None if span.start is None or span.end is None else span.end - span.start
            for span in _spans(timing)
        ]
        if timing.running.start is not None and timing.running.end is not None:
            model, waiting = timing.model_seconds, timing.waiting_seconds
            seconds += (model, waiting, max(0.0, timing.running.duration - model - waiting))
        micros, timed = self._micros, self._timed
        for at, value in enumerate(seconds):
            if value is not None:
                micros[at] += sign * round(value * _MICRO)
                timed[at] += sign

    def _mean_seconds(self, name: str) -> float | None:
        at = _TIMES.index(name)
        return self._micros[at] / self._timed[at] / _MICRO if self._timed[at] else None

    def _error_kinds(self) -> list[ErrorKind]:
        totals = Counter({kind: messages.total() for kind, messages in self._errors.items() if messages})
        return [
            ErrorKind(*kind, count, _commonest_first(self._errors[kind])[0][0])
            for kind, count in _commonest_first(totals)
        ]

    def _pass_rates(self, rate: Callable[[Mapping[TaskScores, int], int], float | None]) -> dict[int, float]:
        most = max((task.rollouts for task in self._tasks), default=0)
        ks = (k for k in range(1, most + 1) if k <= 10 or k in (100, most) or k.bit_count() == 1)
        return {k: value for k in ks if (value := rate(self._tasks, k)) is not None}


def tally_role(run, name, rollouts):
    """One role's results, from whole traces. Each of `rollouts` lists its attempts, the current one last."""
    of_traces, of_episodes, spends, stored = Tally(), Tally(), {}, []
    left_out = 0
    for attempts in rollouts:
        for trace in (each.trace for attempt in attempts for each in attempt.traces if each.agent == name):
            for call in (*trace.calls, *trace.judge_calls):
                spends[call.role] = spends.get(call.role, NO_SPEND).plus(Spend.of_call(call.usage))
        row = attempts[-1].row
        own = [each for each in attempts[-1].traces if each.agent == name and row.counted]
        stored += own
        for each in own:
            is_scored = row.phase is Phase.SUCCESS and each.phase is Phase.SUCCESS
            left_out += row.phase is Phase.SUCCESS and not is_scored
            error = next((error for error in each.trace.errors if error.type != "EnvError"), None)
            phase = Phase.ERROR if error else Phase.SUCCESS if is_scored else Phase.CANCELLED
            ending = {"stop_condition": each.trace.stop_condition, "error": error}
            phase = phase if row.done else Phase.RUNNING
            of_traces.add(
                RolloutRow(id=0, task_id=0, task_ref="", phase=phase, timing=each.trace.timing, **ending)
            )
        scored = [each.trace for each in own if row.phase is each.phase is Phase.SUCCESS]
        rewarded = [trace.rewards for trace in scored if trace.rewards]
        rewards = {
            key: fsum(own.get(key, 0) for own in rewarded) / len(rewarded) for own in rewarded for key in own
        }
        keys = {key for trace in scored for key in trace.metrics}
        metrics = {key: fmean(trace.metrics[key] for trace in scored if key in trace.metrics) for key in keys}
        if scored:
            reward = fsum(rewards.values()) if rewards else None
            of_episodes.add(replace(row, reward=reward, rewards=rewards, metrics=metrics))
    traces, episodes = of_traces.summary(run), of_episodes.summary(run)
    return Role(
        name=name,
        model=run.evals[0].roles[name],
        trainable=any(each.trainable for each in stored) if stored else None,
        traces=traces.rollouts,
        left_out=left_out,
        reward=Mean(episodes.mean, episodes.ci95, of_episodes.reward_counts.total(), episodes.tasks_scored),
        rewards=episodes.rewards,
        metrics=episodes.metrics,
        stop_conditions=traces.stop_conditions,
        errors=traces.errors,
        turns=sum(each.trace.num_turns for each in stored),
        phases=traces.phases,
        running_split=traces.running_split,
        spends=spends,
    )


def _is_blocked(row):
    if row.phase is Phase.ERROR:
        return row.error is not None and row.error.type == "BlockedError"
    return row.phase is Phase.SUCCESS and row.stop_condition == "blocked"


def _gist(message: str) -> str:
    """The first line and the last, where a program's traceback names its error."""
    lines = message.strip().splitlines() or [""]
    return one_line(lines[0] if len(lines) == 1 else f"{lines[0][:100]} … {lines[-1]}", 240)


def _count(counter: Counter[K], key: K, change: int) -> None:
    if count := counter.get(key, 0) + change:
        counter[key] = count
    else:
        del counter[key]


def _commonest_first(counter: Counter[K]) -> list[tuple[K, int]]:
    return sorted(counter.items(), key=lambda pair: (-pair[1], str(pair[0])))
