"""What the store gives to its readers."""

from dataclasses import dataclass, field
from typing import Literal

from vftui.core.calls import Billed
from vftui.core.errors import Error
from vftui.core.task_data import WireTaskData
from vftui.core.text import Json
from vftui.core.timing import DONE_PHASES, Phase, Timing
from vftui.core.trace import Trace
from vftui.plugins.registry import short_name

Status = Literal["running", "paused", "finished", "stopped", "crashed"]
AGENT = "agent"
"""The name of an eval's agent, where it has only one."""


@dataclass(frozen=True, slots=True)
class EvalInfo:
    """One of a run's evals, as it was stored."""

    id: int
    name: str
    spec: Json
    config: Json
    settings: Json
    """The part of `config` that differs from the defaults."""
    identity: Json


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    """A run's state and settings at one moment. `config`, and what is read from it, are of its first eval."""

    id: str
    uid: str
    path: str
    created: float
    status: Status
    stop_reason: str | None
    note: str | None
    """Why it stopped, or what the engine is waiting for."""
    concurrency: int
    cwd: str
    evals: tuple[EvalInfo, ...]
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
    def config(self) -> Json:
        return self.evals[0].config

    @property
    def settings(self) -> Json:
        return self.evals[0].settings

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


@dataclass(frozen=True, slots=True, kw_only=True)
class RolloutRow(Billed):
    """The state of one attempt at a rollout, over all of its traces. `spends` are of all its attempts."""

    id: int
    eval_id: int = 1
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

    @property
    def name(self) -> str:
        return rollout_name(self.eval_id, self.task_ref, self.number)

    @property
    def done(self) -> bool:
        return self.phase in DONE_PHASES


@dataclass(frozen=True, slots=True)
class StoredTrace:
    agent: str
    trainable: bool
    trace: Trace[WireTaskData]
    scoring: Json
    """What scoring it again needs besides: see `traces.ScoringInputs`."""


@dataclass(frozen=True, slots=True)
class StoredAttempt:
    """One attempt at a rollout, whole. It has at least one trace, if only an empty one."""

    row: RolloutRow
    task: TaskRow
    traces: list[StoredTrace]

    @property
    def trace(self) -> Trace[WireTaskData]:
        return self.traces[0].trace

    @property
    def state(self) -> Json:
        """The fields of the first trace's state as it ended. Only the taskset has their class."""
        return dict(self.traces[0].scoring.get("state", {}))


def rollout_name(eval_id: int, task_ref: str, number: int) -> str:
    """Such as `17-0`, or `e2-17-0` in the second eval."""
    return f"{task_ref}-{number}" if eval_id == 1 else f"e{eval_id}-{task_ref}-{number}"


def trace_name(rollout: str, number: int) -> str:
    """The first trace goes by its rollout's name."""
    return f"{rollout}.{number}" if number else rollout
