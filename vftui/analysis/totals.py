"""The one routine that turns the store's sums into results, for the screen, the summary and the list of runs.

Sums can be added and taken back in any order, and the results are the same to the last digit: scores are kept as
counts of each value, and added up exactly only when a summary is asked for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from vftui.analysis import statistics
from vftui.analysis.figures import Counts, ErrorKind, Histogram, Mean, Role
from vftui.analysis.statistics import TaskScores, mean_of
from vftui.analysis.summary import HELD, Summary
from vftui.analysis.win_rates import WinTotals
from vftui.core.calls import NO_SPEND, Spend
from vftui.core.errors import BlockedError
from vftui.core.interventions import APPROVAL_NOTE
from vftui.core.text import from_json, one_line
from vftui.core.timing import DONE_PHASES, TIMED_PHASES, Phase
from vftui.core.traces.rewards import TOTAL, total_reward
from vftui.core.traces.trace import SAME_WITHIN, STOPPED_BY_A_BLOCK
from vftui.store.codec import MICRO, TIMED_PARTS
from vftui.store.queries.aggregates import FLAGS, NUMBERS, Sums
from vftui.store.reader import INHERITED, billed_fields
from vftui.store.rows import SKIPPED, RunInfo

K = TypeVar("K", bound=Hashable)

_MOST_UNREAD = 10_000
_AS_IN_A_SUMMARY = (
    "rewards",
    "metrics",
    "stop_conditions",
    "errors",
    "phases",
    "running_split",
    "spends",
    "inherited_spends",
)
_STEERED = 1 << FLAGS.index("steered")


def add_sums(sums: list[Sums], totals_of: Callable[[str | None], "Totals"], sign: int = 1) -> None:
    """Add the sums over some whole tasks to the totals of each group, or with a `sign` of -1 take them back."""
    tasks: defaultdict[Totals, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    steered: defaultdict[tuple[Totals, str], list[str]] = defaultdict(list)
    for each in sums:
        group, eval_id, *_, flags = kind = from_json(each.kind)
        totals = totals_of(group)
        of_eval = totals.of_eval(eval_id)
        if each.role:
            of_eval = of_eval.of_role(each.role.name)
        elif of_eval is not totals:
            totals.add(kind, each, sign)
        of_eval.add(kind, each, sign)
        if flags & 1 and each.metrics:
            of_eval.add_scores(False, each.metrics.split("\n"), sign)
        if not (flags & 1 and each.rewards):
            continue
        if each.tasks is None:
            of_eval.add_scores(True, each.rewards.split("\n"), sign)
            for line in each.rewards.split("\n") if flags & _STEERED else ():
                of_eval.add_steered([line], [line], sign)
            continue
        own = tasks[of_eval]
        for task, line in zip(each.tasks.split(","), each.rewards.split("\n"), strict=True):
            own[task].append(line)
            if flags & _STEERED:
                steered[of_eval, task].append(line)
    for totals, own in tasks.items():
        totals.add_scores(True, map(",".join, own.values()), sign)
    for (totals, task), lines in steered.items():
        totals.add_steered(tasks[totals][task], lines, sign)


class Totals:
    """The running totals of some rollouts. A group's leave out the cost of rollouts that no longer count.

    With several evals, each has totals of its own, and only those hold scores. So has each role of an env,
    whose totals count traces in place of rollouts.
    """

    def __init__(self, run: RunInfo, is_a_group: bool = False) -> None:
        self._is_a_group = is_a_group
        self._pass_from = run.config["pass_threshold"] - SAME_WITHIN
        self._run = run
        self._evals: dict[int, Totals] = {}
        self._roles: dict[str, Totals] = {}
        self._counts: Counter[str] = Counter()
        """The counts of rollouts in each phase and state, and the sums of microseconds."""
        self._notes: Counter[str] = Counter()
        self._stops: Counter[str] = Counter()
        self._errors: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._reward: Counter[float] = Counter()
        self._rewards: defaultdict[str, Counter[Any]] = defaultdict(Counter)
        self._metrics: defaultdict[str, Counter[float]] = defaultdict(Counter)
        self._unread: defaultdict[bool, Counter[str]] = defaultdict(Counter)
        """Rewards (True) and metrics as JSON. Most repeat, so they are counted first and parsed later."""
        self._tasks: Counter[TaskScores] = Counter()
        self._steered_tasks: Counter[tuple[tuple[float, ...], tuple[float, ...]]] = Counter()
        """For each task that has a steered rollout with a reward: all of its rewards, and those of the others."""
        self._spends: dict[str, Spend] = {}
        """By role, after INHERITED for what another run paid for."""
        self._scored_spend = self._scored_model_spend = NO_SPEND
        self._wins = WinTotals(run)

    def of_eval(self, eval_id: int) -> "Totals":
        if len(self._run.evals) == 1:
            return self
        if eval_id not in self._evals:
            self._evals[eval_id] = Totals(self._run.only(eval_id), self._is_a_group)
        return self._evals[eval_id]

    def of_role(self, name: str) -> "Totals":
        if name not in self._roles:
            self._roles[name] = Totals(self._run, self._is_a_group)
        return self._roles[name]

    def add(self, kind: list[Any], sums: Sums, sign: int) -> None:
        """Add all but the scores."""
        _, _, phase, note, stop, error, flags = kind
        states, scored = {name for bit, name in enumerate(FLAGS) if flags >> bit & 1}, phase == Phase.SUCCESS
        for role, spend in sums.spends.items() if "counted" in states or not self._is_a_group else ():
            self._spends[role] = self._spends.get(role, NO_SPEND).plus(spend, sign)
            if scored and "counted" in states:
                if role.removeprefix(INHERITED) == "agent":
                    self._scored_model_spend = self._scored_model_spend.plus(spend, sign)
                if not role.startswith(INHERITED):
                    self._scored_spend = self._scored_spend.plus(spend, sign)
        if "counted" not in states:
            self._counts[SKIPPED] += sign * sums.numbers[0] * (note == SKIPPED)
            return
        counts, count, done = self._counts, sign * sums.numbers[0], phase in DONE_PHASES
        error = from_json(error) if error and phase == Phase.ERROR else None
        if (error and error["type"] == BlockedError.__name__) or (scored and stop == STOPPED_BY_A_BLOCK):
            states.add("blocked")
        states -= set() if scored else {"truncated"} if done else {"truncated", "recent"}
        for name in (f"in {phase}", *states):
            counts[name] += count
        for name, number in zip(NUMBERS, sums.numbers, strict=True):
            counts[name] += sign * number
        if sums.role:
            counts.update(
                {name: sign * getattr(sums.role, name) for name in ("trainable", "turns", "left_out")}
            )
        if note and note.startswith(APPROVAL_NOTE):  # The rest of it is one rollout's own call.
            note = HELD
        if label := stop if done else note:
            _count(self._stops if done else self._notes, label, count)
        if error:
            _count(self._errors[error["type"], error["phase"]], _gist(error["message"]), count)

    def add_scores(self, are_rewards: bool, texts: Iterable[str], sign: int) -> None:
        """Add scores, as JSON. Each text is the rewards of one task's rollouts, or else the metrics of one rollout."""
        unread = self._unread[are_rewards]
        (unread.update if sign > 0 else unread.subtract)(texts)
        if len(unread) > _MOST_UNREAD:
            self._read_scores()

    def add_steered(self, whole: list[str], steered: list[str], sign: int) -> None:
        """Note which of one task's rollouts were steered. Each text is the rewards of one rollout."""
        others = (Counter(whole) - Counter(steered)).elements()
        _count(self._steered_tasks, (_reward_sums(whole), _reward_sums(others)), sign)

    def summary(self, run: RunInfo, where: str | None = None) -> Summary:
        summary = self._summary(run, where)
        if len(self._run.evals) > 1 or not (models := run.evals[0].roles):
            return summary
        names = dict.fromkeys([*models, *sorted(self._roles)])
        roles = (
            self.of_role(name)._as_role(run, name, models.get(name, run.evals[0].model)) for name in names
        )
        summary = replace(
            summary,
            roles=tuple(each for each in roles if each.name in models or each.spends or each.traces.total),
        )
        if not summary.counted_roles[1:]:
            return summary
        # A mean over several roles neither passes nor fails. Nor is it a share, if +1 and -1 have made it 0.
        seen = {
            *self._reward,
            *(each for role in summary.counted_roles for each in self._roles[role.name]._reward),
        }
        ci95 = statistics.mean_interval(self._tasks, seen)
        return replace(summary, ci95=ci95, pass_at_k={}, pass_all_k={}, pass_tasks={})

    def _as_role(self, run: RunInfo, name: str, model: str) -> Role:
        own = self._summary(run, None)
        return Role(
            name=name,
            model=model,
            trainable=self._counts["trainable"] > 0 if own.rollouts.total else None,
            traces=own.rollouts,
            reward=Mean(own.mean, own.ci95, self._reward.total(), own.tasks_scored),
            left_out=self._counts["left_out"],
            turns=self._counts["turns"],
            **{part: getattr(own, part) for part in _AS_IN_A_SUMMARY},
        )

    def _summary(self, run: RunInfo, where: str | None) -> Summary:
        is_a_selection = bool(where) or self._is_a_group
        ids = sorted(self._evals) if is_a_selection else [each.id for each in run.evals if run.evals[1:]]
        evals = [self.of_eval(eval_id).summary(run.only(eval_id), where) for eval_id in ids]
        if is_a_selection and len(evals := [each for each in evals if each.rollouts.total]) == 1:
            return evals[0]
        self._read_scores()
        counts, reward, tasks, rewards, metrics = (
            self._counts,
            self._reward,
            self._tasks,
            self._rewards,
            self._metrics,
        )
        scored, errored, cancelled = (counts[f"in {phase}"] for phase in ("success", "error", "cancelled"))
        unfinished = counts["total"] - scored - errored - cancelled
        rewarded, pass_at_k = reward.total(), _pass_rates(tasks, statistics.pass_at_k)
        # A taskset with no rewards has no mean, rather than a mean of zero.
        ended = rewarded + errored + cancelled if rewarded or not (scored or evals) else 0
        splits_time = all(each.splits_time for each in run.evals)
        overall = _mean(reward, tasks)
        return Summary(
            run=run,
            where=where,
            evals=evals,
            rollouts=Counts(
                *(counts["total"], scored, errored, cancelled, unfinished),
                *(counts["resampled"], counts["diverged"], counts["blocked"], counts["steered"]),
                skipped=counts[SKIPPED],
            ),
            tasks_scored=tasks.total() + sum(each.tasks_scored for each in evals),
            mean=overall.mean,
            mean_errors_as_zero=mean_of(reward.items(), ended) if ended else None,
            ci95=overall.ci95,
            without_steered=self._without_steered(),
            histogram=Histogram.of(reward) if reward else None,
            rewards=_reward_means(rewards, rewarded),
            metrics={name: mean_of(own.items(), own.total()) for name, own in sorted(metrics.items()) if own},
            win_rates=tuple(self._wins.rates(metrics, tasks.total())),
            pass_at_k=pass_at_k,
            pass_tasks={k: sum(n for task, n in tasks.items() if task.rollouts >= k) for k in pass_at_k},
            pass_all_k=_pass_rates(tasks, statistics.pass_all_k),
            phases={str(phase): self._mean_seconds(phase, phase) for phase in TIMED_PHASES},
            running_split={
                part: self._mean_seconds(part, "running") if splits_time else None
                for part in TIMED_PARTS[len(TIMED_PHASES) :]
            },
            **billed_fields(self._spends),
            mean_cost_usd=_mean_cost(self._scored_spend, scored),
            mean_model_cost_usd=_mean_cost(self._scored_model_spend, scored),
            truncated=counts["truncated"],
            stop_conditions=dict(_commonest_first(self._stops)),
            errors=self._error_kinds(),
            waiting=_commonest_first(self._notes),
            pending=counts[f"in {Phase.PENDING}"],
            done_by_this_engine=counts["recent"],
        )

    def _read_scores(self) -> None:
        while self._unread:
            are_rewards, unread = self._unread.popitem()
            by_name = self._rewards if are_rewards else self._metrics
            for rollouts, count in zip(from_json(f"[[{'],['.join(unread)}]]"), unread.values(), strict=True):
                for scores in rollouts:
                    for name, value in scores.items():
                        _count(by_name[name], value, count)
                if are_rewards:
                    self._wins.add(rollouts, count)
                    rewards = list(map(total_reward, rollouts))
                    self._count_task(rewards, count, self._reward, self._tasks)

    def _count_task(
        self, rewards: Sequence[float], count: int, by_reward: Counter[float], tasks: Counter[TaskScores]
    ) -> None:
        passes = sum([reward >= self._pass_from for reward in rewards])
        _count(tasks, TaskScores(len(rewards), statistics.average(rewards), passes), count)
        for reward in rewards:
            _count(by_reward, reward, count)

    def _without_steered(self) -> Mean | None:
        if not self._steered_tasks:
            return None
        by_reward, tasks = self._reward.copy(), self._tasks.copy()
        for (whole, others), count in self._steered_tasks.items():
            self._count_task(whole, -count, by_reward, tasks)
            if others:
                self._count_task(others, count, by_reward, tasks)
        return _mean(by_reward, tasks)

    def _mean_seconds(self, part: str, phase: str) -> float | None:
        timed = self._counts[f"{phase}_count"]
        return self._counts[f"{part}_us"] / timed / MICRO if timed else None

    def _error_kinds(self) -> list[ErrorKind]:
        totals = Counter({kind: messages.total() for kind, messages in self._errors.items() if messages})
        return [
            ErrorKind(*kind, count, _commonest_first(self._errors[kind])[0][0])
            for kind, count in _commonest_first(totals)
        ]


def _mean(by_reward: Counter[float], tasks: Counter[TaskScores]) -> Mean:
    count = by_reward.total()
    mean = mean_of(by_reward.items(), count) if count else None
    return Mean(mean, statistics.mean_interval(tasks, by_reward), count, tasks.total())


def _mean_cost(spend: Spend, rollouts: int) -> float | None:
    return spend.cost_usd / rollouts if rollouts and spend.cost_usd is not None else None


def _reward_means(by_name: Mapping[str, Counter[Any]], rewarded: int) -> dict[str, float]:
    """Return each reward's mean. A rollout that lacks it counts as 0, and one that it does not apply to is left out."""
    return {
        name: mean_of(given, rewarded - own[None])
        for name, own in sorted(by_name.items())
        if name != TOTAL and (given := [pair for pair in own.items() if pair[0] is not None])
    }


def _reward_sums(texts: Iterable[str]) -> tuple[float, ...]:
    return tuple(sorted(total_reward(from_json(text)) for text in texts))


def _pass_rates(
    tasks: Mapping[TaskScores, int], rate: Callable[[Mapping[TaskScores, int], int], float | None]
) -> dict[int, float]:
    most = max((task.rollouts for task in tasks), default=0)
    ks = (k for k in range(1, most + 1) if k <= 10 or k in (100, most) or k.bit_count() == 1)
    return {k: value for k in ks if (value := rate(tasks, k)) is not None}


def _gist(message: str) -> str:
    """Shorten a message to its first line and its last, where a program's traceback names its error."""
    lines = message.strip().splitlines() or [""]
    return one_line(lines[0] if len(lines) == 1 else f"{lines[0][:100]} … {lines[-1]}", 240)


def _count(counter: Counter[K], key: K, change: int) -> None:
    if count := counter.get(key, 0) + change:
        counter[key] = count
    else:
        counter.pop(key, None)


def _commonest_first(counter: Counter[K]) -> list[tuple[K, int]]:
    return sorted(counter.items(), key=lambda pair: (-pair[1], str(pair[0])))
