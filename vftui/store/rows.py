"""What the store gives to its readers."""

from dataclasses import dataclass, field
from typing import Literal

from vftui.core.calls import NO_SPEND, Spend
from vftui.core.errors import BlockedError, Error
from vftui.core.task_data import WireTaskData
from vftui.core.text import Json
from vftui.core.timing import DONE_PHASES, Phase, Timing
from vftui.core.trace import STOPPED_BY_A_BLOCK, Trace
from vftui.plugins.registry import short_name

Status = Literal["running", "paused", "finished", "stopped", "crashed"]
SERVED = "served"
"""The key that marks a served run's identity."""
RESCORED_FROM = "rescored_from"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    id: str
    uid: str
    path: str
    created: float
    status: Status
    stop_reason: str | None
    note: str | None
    """Why it stopped, or what the engine is waiting for."""
    concurrency: int
    config: Json
    settings: Json
    """The part of `config` that differs from the defaults."""
    notices: list[str]
    started: float
    """When the latest engine started."""
    heartbeat: float
    earlier_seconds: float
    """How long the engines before it ran."""
    served: bool = False
    """Made by `vftui serve`: its rollouts were asked for by clients."""
    rescored_from: str | None = None
    """The id of the run whose traces this one scores again."""

    @property
    def live(self) -> bool:
        return self.status in ("running", "paused")

    @property
    def model(self) -> str:
        return str(self.config["model"])

    @property
    def taskset(self) -> str:
        """A dataset goes by its file's name."""
        table = self.config["taskset"]
        if table["id"] == "dataset":
            return str(table["path"]).partition("?")[0].rstrip("/").rpartition("/")[2].partition(".")[0]
        return short_name(table["id"])

    @property
    def harness(self) -> str:
        return short_name(self.config["harness"]["id"])

    @property
    def runtime(self) -> str:
        return short_name(self.config["harness"]["runtime"]["type"])

    def clock(self, now: float) -> float:
        """The time that timers run to: it stands still once the engine is gone."""
        return now if self.live else self.heartbeat

    def elapsed(self, now: float) -> float:
        return self.earlier_seconds + max(0.0, self.clock(now) - self.started)


@dataclass(frozen=True, slots=True)
class TaskRow:
    id: int
    idx: int
    key: str
    type: str
    data: Json


@dataclass(slots=True, kw_only=True)
class RolloutRow:
    id: int
    seq: int = 0
    task_id: int
    task_ref: str
    """The task's idx, as text."""
    task_title: str | None = None
    number: int = 0
    counted: bool = True
    """False once its task has left the taskset. Only its cost counts then."""
    attempt: int = 1
    resampled: bool = False
    diverged: bool = False
    """It came out differently when it was replayed, so the model was asked again from there."""
    phase: Phase = Phase.PENDING
    note: str | None = None
    """What it is doing or waiting for, such as "build" or "waiting on 429"."""
    timing: Timing = field(default_factory=Timing)
    turns: int = 0
    branches: int = 0
    stop_condition: str | None = None
    truncated: bool = False
    reward: float | None = None
    rewards: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    error: Error | None = None
    """Without its traceback, which comes with the trace."""
    agent: Spend = NO_SPEND
    """Over all of the rollout's attempts, as is `judge`."""
    judge: Spend = NO_SPEND

    @property
    def name(self) -> str:
        return f"{self.task_ref}-{self.number}"

    @property
    def blocked(self) -> bool:
        """By a provider's filter. `overall.outcome_counts` says the same in SQL."""
        if self.phase is Phase.ERROR:
            return self.error is not None and self.error.type == BlockedError.__name__
        return self.phase is Phase.SUCCESS and self.stop_condition == STOPPED_BY_A_BLOCK

    @property
    def done(self) -> bool:
        return self.phase in DONE_PHASES


@dataclass(frozen=True, slots=True)
class StoredAttempt:
    row: RolloutRow
    task: TaskRow
    trace: Trace[WireTaskData]
    state: Json = field(default_factory=dict)
    """The fields of `trace.state` as it ended, whose class only the taskset has."""
