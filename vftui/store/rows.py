"""What the store gives to its readers."""

import math
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vftui.core.calls import Billed
from vftui.core.errors import Error, InputError
from vftui.core.task_data import WireTaskData
from vftui.core.text import Json, one_line
from vftui.core.timing import DONE_PHASES, Phase, Timing
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.core.traces.trace import Trace
from vftui.plugins.registry import short_name, taskset_name
from vftui.store.episodes.rows import TraceRow

Status = Literal["running", "paused", "finished", "stopped", "crashed"]
AGENT = "agent"
"""The name of an eval's agent, where it has only one."""
BEATEN, WON = "beaten", "won"
"""The reasons for which a race stops an eval."""
SKIPPED = "skipped"
"""The note of a pending rollout that a race has made needless. It is not counted."""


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
    stop_reason: str | None = None
    """Why it stopped while the rest of the run went on."""

    @property
    def model(self) -> str:
        """The run's, unless every role of its env has another. Then it is the first role's."""
        own, played = str(self.config["model"]), list(self.roles.values())
        return own if own in played or not played else played[0]

    @property
    def model_name(self) -> str:
        """The `name` in its `[[models]]` table, or else its model."""
        return str(self.spec.get("model_name") or self.model)

    @property
    def roles(self) -> dict[str, str]:
        """The model of each role of its env, in the env's order. Empty if it has no env."""
        return dict(self.spec.get("roles") or {})

    @property
    def models(self) -> list[str]:
        """Those that play in it."""
        return list(dict.fromkeys(self.roles.values())) or [self.model]

    @property
    def taskset(self) -> str:
        return str(self.spec.get("taskset_name") or taskset_name(self.config["taskset"]))

    @property
    def task_metrics(self) -> TaskMetrics | None:
        """Those of its rollouts as they are: an engine stores them as it ends, and drops them as it starts."""
        return TaskMetrics(**stored) if (stored := self.spec.get("task_metrics")) else None

    @property
    def splits_time(self) -> bool:
        """Whether the model's part of the running phase is known. In an imported eval it may not be."""
        return bool(self.spec.get("splits_time", True))

    @property
    def vary(self) -> Json:
        """Its value of each key that the run varies."""
        return dict(self.spec.get("vary") or {})

    @property
    def variant(self) -> str:
        """`vary` in short, such as `temperature=0.7`."""
        return str(self.spec.get("variant") or "")


@dataclass(frozen=True, slots=True, kw_only=True)
class ForkPoint:
    """The rollout that a fork starts from, as it stood then."""

    run: str
    path: str
    uid: str
    rollout: str
    attempt: int
    turn: int
    """How many of the main agent's replies are kept, of its `turns`."""
    turns: int
    say: str | None
    model: str
    reward: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportSource:
    """The results of another tool that a run was made from."""

    tool: str
    version: str | None
    path: str

    @property
    def name(self) -> str:
        return one_line(f"{self.tool} {self.version or ''}", 60)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    """A run's state and settings at one moment. `config` and `settings` are those of its first eval."""

    id: str
    uid: str
    name: str | None = None
    tags: tuple[str, ...] = ()
    path: str
    created: float
    status: Status
    stop_reason: str | None
    note: str | None
    """Why it stopped, or what the engine is waiting for."""
    concurrency: int
    cwd: str
    evals: tuple[EvalInfo, ...]
    is_part: bool = False
    """Whether the run has other evals than these."""
    role: str | None = None
    """The role whose scores stand for each rollout's, if one was asked for."""
    notices: list[str]
    started: float
    """When the latest engine started."""
    heartbeat: float
    earlier_seconds: float
    """How long the engines before it ran."""
    origin: Json = field(default_factory=dict)
    """How it was made, unless by `vftui run`."""
    last_annotation: int = 0
    """Rises with each label, note or scan's answer."""

    def only(self, eval_id: int) -> "RunInfo":
        """The run as a reader of that one eval sees it."""
        own = tuple(each for each in self.evals if each.id == eval_id)
        return replace(self, evals=own, is_part=self.is_part or own != self.evals)

    @property
    def address(self) -> str:
        """What a command takes to mean these evals: `RUN`, or `RUN:EVAL`."""
        if not self.is_part:
            return self.path
        numbers = ",".join(f"e{each.id}" for each in self.evals)
        return f"{self.path}:{numbers if self.evals[1:] else self.evals[0].name}"

    @property
    def served(self) -> bool:
        """Made by `vftui serve`: its rollouts were asked for by clients."""
        return "served" in self.origin

    @property
    def rescored_from(self) -> str | None:
        """The id of the run whose traces this one scores again."""
        return self.origin.get("rescored_from")

    @property
    def regraded_from(self) -> str | None:
        """The id of the run whose rollouts this one rebuilds and grades again."""
        return dict(self.origin.get("regraded_from", {})).get("run")

    @property
    def forked_from(self) -> ForkPoint | None:
        return ForkPoint(**point) if (point := self.origin.get("forked_from")) else None

    @property
    def imported_from(self) -> ImportSource | None:
        return ImportSource(**source) if (source := self.origin.get("imported_from")) else None

    def refuse_if_imported(self, done: str) -> None:
        """Raise InputError for what would need an imported run's code. `done` is such as "resumed"."""
        if source := self.imported_from:
            raise InputError(
                f"{self.path} was imported from {source.name}, so it cannot be {done}: it holds only results, and "
                "vftui runs none of the code that they name. To run the same tasks from a config of your own, "
                f"use: vftui run CONFIG --from {shlex.quote(self.address)}"
            )

    @property
    def has_times(self) -> bool:
        """False for an imported run whose source gave none."""
        return self.started > 0 or not self.imported_from

    @property
    def with_the_same_replies(self) -> list[str]:
        """Its id, and that of any run which it rescores or regrades."""
        return [self.id, *filter(None, [self.rescored_from, self.regraded_from])]

    @property
    def config(self) -> Json:
        return self.evals[0].config

    @property
    def settings(self) -> Json:
        return self.evals[0].settings

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(role for each in self.evals for role in each.roles))

    @property
    def live(self) -> bool:
        return self.status in ("running", "paused")

    @property
    def model(self) -> str:
        """Its models, with commas between them. So are `taskset`, `harness` and `runtime`."""
        return _listed(model for each in self.evals for model in each.models)

    @property
    def taskset(self) -> str:
        return _listed(each.taskset for each in self.evals)

    @property
    def harness(self) -> str:
        return _listed(short_name(each.config["harness"]["id"]) for each in self.evals)

    @property
    def runtime(self) -> str:
        return _listed(short_name(each.config["harness"]["runtime"]["type"]) for each in self.evals)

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
    traces: tuple[TraceRow, ...] = ()
    """Read only in a run that has an env."""

    @property
    def is_of_several_roles(self) -> bool:
        """Whether its reward is a mean over several roles, and so says of none how well it did."""
        counted = [each for each in self.traces if each.trainable] or self.traces
        return len({each.role for each in counted}) > 1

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
    phase: Phase = Phase.PENDING
    task: Json | None = None
    """The type and data of its task, where that is not the rollout's."""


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
    def main(self) -> StoredTrace:
        """The trace whose reply and answer stand for the rollout's: the last that is trainable and did not fail."""
        return max(reversed(self.traces), key=lambda each: (each.trainable, not each.trace.errors))

    @property
    def players(self) -> list[StoredTrace]:
        """The traces, without those at the end that are not trainable and began once the others had run.

        Those are an env's judges and verifiers, which would tell a reader the score.
        """
        ends = [
            each.trace.timing.running.end for each in self.traces if each.trainable and not each.trace.errors
        ]
        over, kept = max((end or math.inf for end in ends), default=math.inf), list(self.traces)
        while not kept[-1].trainable and (kept[-1].trace.timing.start or math.inf) >= over != math.inf:
            kept.pop()
        return kept

    @property
    def state(self) -> Json:
        """The fields of the first trace's state as it ended. Only the taskset has their class."""
        return dict(self.traces[0].scoring.get("state", {}))


def left_out(traces: Sequence[StoredTrace], phase: Phase, error: str | None) -> list[bool]:
    """For each trace, whether its rollout's outcome is not its doing. `error` is the message of the rollout's."""
    if phase is not Phase.ERROR:
        return [phase is Phase.SUCCESS and each.phase is not phase for each in traces]
    failed = max(traces, key=lambda each: each.trace.error is not None and each.trace.error.message == error)
    return [each is not failed for each in traces]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, names)))


def rollout_name(eval_id: int, task_ref: str, number: int) -> str:
    """Such as `17-0`, or `e2-17-0` in the second eval."""
    return f"{task_ref}-{number}" if eval_id == 1 else f"e{eval_id}-{task_ref}-{number}"


def rollout_number(name: str) -> int:
    """Which of its task's rollouts has this name, from 0."""
    return int(name.rpartition("-")[2])


def trace_name(rollout: str, number: int) -> str:
    """The first trace goes by its rollout's name."""
    return f"{rollout}.{number}" if number else rollout
