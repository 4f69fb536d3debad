"""The parts of a summary: counts, a mean with its interval, the spread of rewards, errors, and one role's results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from vftui.analysis.statistics import Interval
from vftui.core.calls import NO_SPEND, Billed
from vftui.core.text import Json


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
    """Those that a provider's filter blocked. They are also errored or, with `on_block = "score"`, scored."""
    steered: int = 0
    """Those that a user stepped into. They are also among the others, and the scored ones are in the mean."""
    skipped: int = 0
    """Those that a race made needless. They are not among the total."""

    @property
    def done(self) -> int:
        return self.total - self.unfinished

    def to_json(self) -> Json:
        return {name: count for name, count in asdict(self).items() if name != "skipped"}


@dataclass(frozen=True, slots=True)
class Mean:
    """The mean reward of some rollouts, with its interval and what it is over."""

    mean: float | None
    ci95: Interval | None
    rollouts: int
    tasks: int

    def to_json(self) -> Json:
        return asdict(self) | {"ci95": self.ci95 and list(self.ci95)}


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
class Role(Billed):
    """The results of one role of an env. `spends` are the calls of its traces, also those of their judges."""

    name: str
    model: str
    trainable: bool | None
    """Whether any of its traces is trainable. None until it has one, since an env's code decides."""
    traces: Counts
    """The counts of its traces. One that did not fail, in an episode that failed or was cancelled, is cancelled."""
    left_out: int
    """How many of its traces that have no score are in episodes that were scored without them."""
    reward: Mean
    """Its mean. Its traces are averaged in each episode first, as the trainable ones are for the rollout's reward."""
    rewards: dict[str, float]
    metrics: dict[str, float]
    stop_conditions: dict[str, int]
    errors: list[ErrorKind]
    turns: int
    phases: dict[str, float | None]
    running_split: dict[str, float | None]

    def to_json(self, live: bool) -> Json:
        counts = self.traces
        return {
            "model": self.model,
            "trainable": self.trainable,
            "traces": {
                **{name: getattr(counts, name) for name in ("total", "scored", "errored", "unfinished")},
                "unscored": counts.cancelled,
                "left_out": self.left_out,
            },
            "reward": self.reward.to_json(),
            "rewards": self.rewards,
            "metrics": self.metrics,
            "stop_conditions": self.stop_conditions,
            "errors": [asdict(kind) for kind in self.errors],
            "turns": self.turns,
            "phases": self.phases,
            "running_split": self.running_split,
            **usage_fields(self, live),
            "cost_usd": self.spend.cost_usd,
        }


def usage_fields(billed: Billed, live: bool) -> Json:
    """The `usage` of a summary or a role, and its `inherited_usage` if another run paid for some of its calls."""
    inherited = {"inherited_usage": billed.inherited.to_json(live=False)} if billed.inherited.calls else {}
    return {"usage": usage_json(billed, live), **inherited}


def usage_json(billed: Billed, live: bool) -> Json:
    """The `usage` of a JSON record, which has the agent and the judge even if they made no call."""
    spends = {"agent": NO_SPEND, "judge": NO_SPEND} | billed.spends
    return {whose: spend.to_json(live) for whose, spend in spends.items()}
