"""What the reader of another tool's results implements, and the plain records that it yields.

A value that the source does not give is None, or is left out. It is never 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error, InputError, did_you_mean
from vftui.core.messages import AssistantMessage, Message
from vftui.core.text import Json
from vftui.core.timing import Timing
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.scorers import listed, scorer_of
from vftui.core.traces.trace import LogEntry


@dataclass(kw_only=True, eq=False)
class ImportedEval:
    """A model on a taskset. It is stored after the last rollout, so a reader may fill it in as it goes."""

    taskset: str | None
    """Its name at the source. It is only ever shown."""
    model: str | None
    harness: str | None = None
    """The name of the agent or solver, which is only shown too."""
    runtime: str | None = None
    sampling: Json = field(default_factory=dict)
    """Under the names of Chat Completions, such as `temperature` and `max_tokens`."""
    config: Json = field(default_factory=dict)
    """The source's own settings, to be shown. The writer takes keys, headers and environment variables out."""
    reported_mean: float | None = None
    """The mean reward that the source itself gives, if it gives one."""
    counts_errors_as_zero: bool = False
    """Whether the source's mean counts a rollout that failed as 0."""
    mean_rule: str = ""
    """A sentence on any other way in which the source takes its mean. It is shown if the two means differ."""
    spec: Json = field(default_factory=dict)
    """Further keys for the stored eval's `spec`."""


@dataclass(kw_only=True)
class ImportedTask:
    id: str
    """Rollouts of one taskset that have one id are of one task, and the first of them gives its data."""
    data: Json
    """Fields to show, filter and pair by: `prompt` (text, or messages as JSON), `name`, `answer` and any others."""
    idx: int | None = None
    """Its place in the taskset, from 0. Without one, tasks are numbered as they come."""
    source: str | None = None
    """The hash that vftui's own taskset gives what this task asks, where that can be told. Tasks pair by it."""
    type: str = "Task"
    """The name of its class at the source."""


@dataclass(kw_only=True)
class UsageTotal:
    """All that one model used in one role of a trace, including what that role's `calls` say."""

    usage: Usage
    model: str | None = None
    role: str = "agent"


@dataclass(kw_only=True)
class ImportedTrace:
    """One agent's run."""

    agent: str = "agent"
    """Its role, in an episode of several agents."""
    model: str | None = None
    """That of its role, if that is not the eval's."""
    trainable: bool = True
    """Whether its rewards count towards the rollout's."""
    task: Json | None = None
    """Its task's data, if that is not the rollout's."""
    nodes: list[MessageNode] = field(default_factory=list)
    """A parent comes before its children. `timestamp` stays 0 where it is unknown."""
    calls: list[ModelCall] = field(default_factory=list)
    """Of every role, in order. An agent's has `node` and `prompt_node`; any other has `prompt` and `reply`."""
    totals: list[UsageTotal] = field(default_factory=list)
    """For a source that does not give each call's usage, or whose calls need not add up to its totals."""
    made_no_call: bool = False
    """Whether the agent is known to have called no model. Otherwise, with no calls or totals, its usage is unknown."""
    rewards: dict[str, float | None] = field(default_factory=dict)
    """Each score before its weight. They add up to the reward. None says that one does not apply."""
    weights: dict[str, float] = field(default_factory=dict)
    """Those that are not 1."""
    metrics: dict[str, float | None] = field(default_factory=dict)
    info: Json = field(default_factory=dict)
    """Free notes, which are shown beside the scores."""
    logs: list[LogEntry] = field(default_factory=list)
    error: Error | None = None
    """With one, its scores are kept only as a note."""
    timing: Timing = field(default_factory=Timing)
    """A span that lacks its start or its end is left out."""
    stop_condition: str | None = None
    """By vftui's name where there is one: see `TRUNCATING_STOPS`."""


@dataclass(kw_only=True)
class ImportedRollout:
    """One try at a task. With no error and no reward, it is stored as an error, unless it is unfinished."""

    eval: ImportedEval
    """The same object for each rollout of one eval."""
    task: ImportedTask
    traces: list[ImportedTrace]
    where: str
    """Its place in the source, for messages, such as `traces.jsonl, line 7`."""
    id: str | None = None
    """Its own at the source. One that comes twice is refused."""
    number: int | None = None
    """Its place among the eval's rollouts of the task, from 0. Without one, they are numbered as they come."""
    error: Error | None = None
    """One that is no trace's own."""
    tolerates_errors: bool = False
    """Whether the source scored the episode without those of its traces that failed."""
    needs_a_reward: bool = True
    """False where a task may have only metrics."""
    is_unfinished: bool = False
    """The source was stopped before this ended. It is then neither scored nor an error."""


class Source(ABC):
    """Another tool's results. Bad input raises an `InputError` that names the file, and the line if there is one."""

    tool: ClassVar[str]
    """As it is shown, such as `Inspect`."""
    has_a_choice_of_rewards: ClassVar[bool] = False
    """Whether it reads `rewards`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rewards: Sequence[str] = ()
        """The scores that the user has named as the reward."""
        self.version: str | None = None
        """The tool's. It is read after the last rollout, as `notices` are."""
        self.notices: list[str] = []
        """Whole sentences on what was left out or could not be told. They are printed, and kept with the run."""

    @classmethod
    @abstractmethod
    def at(cls, path: Path) -> Self | None:
        """The results in an existing file or folder, or None if they are not this tool's. It reads little."""

    @abstractmethod
    def rollouts(self) -> Iterator[ImportedRollout]:
        """Yield the rollouts one at a time, in any order. It is called once."""

    def refuse_unused_rewards(self, used: Collection[str | None], offered: Sequence[str]) -> None:
        """Raise InputError for a name in `rewards` that is no eval's reward. `offered` are the source's scores."""
        for name in self.rewards:
            if name not in used:
                hint = (
                    " An eval takes only the first name that fits it."
                    if scorer_of(name, offered)
                    else did_you_mean(name, offered)
                )
                raise InputError(
                    f"--reward {name} is the reward of no eval in {self.path}.{hint} The scores are: {listed(offered)}."
                )


def chain_of(messages: Iterable[Message]) -> list[MessageNode]:
    """The nodes of a conversation with no branches, in which the model wrote each assistant's message."""
    return [
        MessageNode(parent=at - 1 if at else None, message=each, sampled=isinstance(each, AssistantMessage))
        for at, each in enumerate(messages)
    ]
