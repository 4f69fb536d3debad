"""Everything that happened in one run of an agent."""

import math
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from vftui.core.bad_values import is_plain, replace_bad_fields
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error, TaskError
from vftui.core.generation import OLD, Generation
from vftui.core.graph import Branch, InterceptRecord, MessageNode, branches_of, leaves
from vftui.core.interventions import Intervention
from vftui.core.messages import AssistantMessage, Message, Tool, ToolMessage, calls_of, text_of
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json
from vftui.core.timing import Timing

DataT = TypeVar("DataT", bound=TaskData, default=TaskData)
StateT = TypeVar("StateT", bound=State, default=State)

LIMITS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens")
STOPPED_BY_A_BLOCK = "blocked"
NO_ANSWER_METRIC = "no_answer"
"""1 where a built-in matcher found no answer in the reply, and 0 where it found one, right or wrong."""
TRUNCATING_STOPS = frozenset((*LIMITS, "context_length", "harness_timeout"))
SAME_WITHIN = 1e-9
"""Rewards this close are equal: weights of 0.7, 0.2 and 0.1 must make 1."""
# Far above any real score, and low enough that sums of squares stay finite.
_LARGEST_SCORE = 1e100


@dataclass(slots=True)
class TraceTask(Generic[DataT]):
    type: str
    """The name of the Task class."""
    data: DataT
    generation: Generation = OLD


@dataclass(slots=True)
class AgentInfo:
    """The agent that a trace is of."""

    name: str = "agent"
    """Its role."""
    trainable: bool = True
    """Whether its rewards count towards the rollout's."""
    config: Any = None
    """Its `AgentConfig`, while the episode is played."""


@dataclass(slots=True)
class LogEntry:
    time: float
    source: str
    text: str


@dataclass(kw_only=True, eq=False)
class Trace(Generic[DataT, StateT]):
    """One agent's messages, calls, phases and scores. Most rollouts have one."""

    task: TraceTask[DataT]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    agent: AgentInfo = field(default_factory=AgentInfo)
    state: StateT = field(default_factory=lambda: cast(StateT, State()))
    nodes: list[MessageNode] = field(default_factory=list, repr=False)
    calls: list[ModelCall] = field(default_factory=list, repr=False)
    """The agent's calls, failed ones included."""
    judge_calls: list[ModelCall] = field(default_factory=list, repr=False)
    """The calls of every other role."""
    rewards: dict[str, float] = field(default_factory=dict)
    """Each value is already multiplied by its weight."""
    weighted: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    """The score and the weight that `record_reward` was given for each reward."""
    metrics: dict[str, float] = field(default_factory=dict)
    runtime_scores: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    """What each reward or metric that took the runtime returned, for scoring again once that is gone."""
    info: Json = field(default_factory=dict)
    """Free notes. They are stored, and shown beside the scores."""
    logs: list[LogEntry] = field(default_factory=list, repr=False)
    interventions: list[Intervention] = field(default_factory=list, repr=False)
    """What a user did to it while it ran."""
    request_rewrites: list[InterceptRecord] = field(default_factory=list, repr=False)
    """Each change that an `@intercept` made to a request, and each tool call that one denied."""
    response_rewrites: list[InterceptRecord] = field(default_factory=list, repr=False)
    """Each change that one made to a reply."""
    errors: list[Error] = field(default_factory=list)
    timing: Timing = field(default_factory=Timing)
    stop_condition: str | None = None
    is_completed: bool = False
    ok: bool = False
    """Set once the agent's run has been scored without an error."""
    bad_value: str | None = field(default=None, init=False, repr=False)
    """Names the first value that was put here and cannot be stored. The rollout ends in that error."""

    @property
    def _vftui_generation(self) -> Generation:
        return self.task.generation

    @property
    def reward(self) -> float:
        return math.fsum(self.rewards.values())

    @property
    def error(self) -> Error | None:
        return self.errors[-1] if self.errors else None

    @property
    def has_error(self) -> bool:
        return bool(self.errors)

    @property
    def assistant_messages(self) -> list[AssistantMessage]:
        """The replies that the model sampled, not those that came with the prompt."""
        return [n.message for n in self.nodes if n.sampled and isinstance(n.message, AssistantMessage)]

    @property
    def tool_messages(self) -> list[ToolMessage]:
        """The tool results on the last branch."""
        return [message for message in self._last_messages() if isinstance(message, ToolMessage)]

    @property
    def last_reply(self) -> str:
        """The main agent's last words: a subagent or a summary that ends later is not the answer."""
        sampled = [node for node in self.nodes if node.sampled]
        main = [node for node in sampled if node.label is None] or sampled
        return text_of(main[-1].message.content).strip() if main else ""

    @property
    def has_response(self) -> bool:
        return bool(self.last_reply)

    @property
    def num_turns(self) -> int:
        return sum(node.sampled for node in self.nodes)

    @property
    def branches(self) -> list[Branch]:
        return branches_of(self.nodes, self.calls)

    @property
    def num_branches(self) -> int:
        return len(leaves(self.nodes))

    @property
    def tools(self) -> list[Tool] | None:
        return next((call.tools for call in reversed(self.calls) if call.tools), None)

    @property
    def transcript(self) -> str:
        """The last branch as text for a judge: tool calls are shown, reasoning and images are not."""
        return "\n\n".join(_as_block(message) for message in self._last_messages())

    @property
    def last_finish_reason(self) -> str | None:
        return next((call.finish_reason for call in reversed(self.calls) if call.finish_reason), None)

    @property
    def is_truncated(self) -> bool:
        return self.stop_condition in TRUNCATING_STOPS or self.last_finish_reason == "length"

    @property
    def usage(self) -> Usage | None:
        return Usage.aggregate(call.usage for call in self.calls if call.usage)

    @property
    def extra_usage(self) -> list[Usage]:
        return [call.usage for call in self.judge_calls if call.usage]

    @property
    def num_output_tokens(self) -> int:
        return sum(call.usage.completion_tokens for call in self.calls if call.usage)

    @property
    def num_input_tokens(self) -> int:
        return sum(branch.num_input_tokens for branch in self.branches)

    @property
    def num_total_tokens(self) -> int:
        return sum(branch.num_total_tokens for branch in self.branches)

    def record_reward(self, name: str, value: float, weight: float = 1.0) -> None:
        """At weight 0 the reward is 0, and `value` is kept as a metric."""
        name, what = str(name), f"reward '{name}'"
        value = finite(what, value)
        if weight == 0:
            spare = f"{name}/unweighted"
            is_taken = spare in self.metrics or (name in self.metrics and self.rewards.get(name) != 0)
            self.metrics[spare if is_taken else name] = value
        self.rewards[name] = finite(what, value * weight) if weight != 0 else 0.0
        self.weighted[name] = value, float(weight)

    def scores(self) -> dict[str, tuple[float, float]]:
        """Each reward's score and weight. One that was put straight into `rewards` has the weight 1."""
        given = ((name, value, self.weighted.get(name, (value, 1.0))) for name, value in self.rewards.items())
        return {name: pair if pair[0] * pair[1] == value else (value, 1.0) for name, value, pair in given}

    def record_metric(self, name: str, value: float) -> None:
        self.metrics[str(name)] = finite(f"metric '{name}'", value)

    def record_metrics(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.record_metric(name, value)

    def check_scores(self) -> None:
        """For scores that were put straight into `rewards` or `metrics`, and any other bad value."""
        replace_bad_fields(self)
        if self.bad_value:
            raise TaskError(self.bad_value)
        self.rewards = {str(name): finite(f"reward '{name}'", value) for name, value in self.rewards.items()}
        self.metrics = {str(name): finite(f"metric '{name}'", value) for name, value in self.metrics.items()}

    def stop(self, condition: str = "done") -> None:
        """End the rollout before its next model call. The first reason given wins."""
        self.is_completed = True
        self.stop_condition = self.stop_condition or condition

    def capture_error(self, error: BaseException, phase: str | None = None) -> None:
        replace_bad_fields(self)
        stored = Error.of(error, phase)
        if not is_plain(status := stored.status_code):
            stored.status_code = int(status) if isinstance(status, IntEnum) else None
        if self.bad_value and self.bad_value not in stored.message:  # It may well be the cause.
            stored.message += f"\nBefore that, {self.bad_value}"
        self.errors.append(stored)
        self.stop("error")

    def stamp(self, **info: Any) -> None:
        self.info.update(info)

    def log(self, source: str, text: str) -> None:
        if text.strip():
            self.logs.append(LogEntry(time.time(), source, text))

    def rewrites(self) -> dict[str, list[Json]]:
        """Both lists of rewrites as JSON, under their names."""
        both = {"request_rewrites": self.request_rewrites, "response_rewrites": self.response_rewrites}
        return {name: [{"handler": each.handler} for each in records] for name, records in both.items()}

    def to_record(self) -> Json:
        return {
            "id": self.id,
            "task": {"type": self.task.type, "data": self.task.data.model_dump(mode="json")},
            "rewards": self.rewards,
            "metrics": self.metrics,
            "info": self.info,
            "stop_condition": self.stop_condition,
            "timing": self.timing.to_json(),
            "nodes": [node.to_json() for node in self.nodes],
            "calls": [call.to_json() for call in self.calls],
            **self.rewrites(),
        }

    def _last_messages(self) -> list[Message]:
        return self.branches[-1].messages if self.nodes else []


def finite(what: str, value: Any) -> float:
    """`value` as a float. Anything else is an error, so that it can never pass for a zero."""
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST_SCORE:
        raise TaskError(f"{what} is {value!r:.80}; it must be a finite number")
    return number


def _as_block(message: Message) -> str:
    name = f" {message.name}" if message.name else ""
    calls = [f"[tool_call {call.name}({call.arguments})]" for call in calls_of(message)]
    return "\n".join(filter(None, [f"[{message.role}{name}]", text_of(message.content), *calls]))
