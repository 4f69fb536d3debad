"""Everything that happened in one run of an agent."""

import copy
import json
import math
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import NoneType
from typing import Any, Generic, Self, cast

from typing_extensions import TypeVar

from vftui.core.bad_values import is_plain, replace_bad_fields
from vftui.core.calls import ModelCall
from vftui.core.clock import OutOfTime
from vftui.core.errors import Error, TaskError
from vftui.core.generation import NEW, OLD, Generation, new_stop_name, of_reader
from vftui.core.interventions import Intervention
from vftui.core.messages import text_of
from vftui.core.task_data import State, TaskData, hash_of
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import Timing
from vftui.core.traces.graph import InterceptRecord, MessageNode
from vftui.core.traces.record import dump_of, record_of
from vftui.core.traces.rewards import FloatReward, Reward, refresh
from vftui.core.traces.rewards import finite as finite
from vftui.core.traces.views import MessageViews

DataT = TypeVar("DataT", bound=TaskData, default=TaskData)
StateT = TypeVar("StateT", bound=State, default=State)

LIMIT_KEYS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens")
"""The config's limits on an agent. Each is also the stop condition of one that reaches it."""
STOPPED_BY_A_BLOCK = "blocked"
NO_ANSWER_METRIC = "no_answer"
"""1 where a built-in matcher found no answer in the reply, and 0 where it found one, right or wrong."""
TRUNCATING_STOPS = frozenset((*LIMIT_KEYS, "context_length", "harness_timeout"))
ROOT_REPLY = "trace.root_reply"
SAME_WITHIN = 1e-9
"""Rewards this close are equal: weights of 0.7, 0.2 and 0.1 must make 1."""


class _Read:
    """A dataclass field that is set as usual, and read through a function of its owner and what was set."""

    def __init__(self, read: Callable[[Any, Any], Any], default: Callable[[], Any]) -> None:
        self._read, self._default = read, default

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: Any) -> None:
        owner.__dict__[self._name] = self._default() if value is self else value

    def __get__(self, owner: object, _: type) -> Any:
        return self if owner is None else self._read(owner, owner.__dict__[self._name])


def _read_by(read: Callable[[Any, Any], Any], default: Callable[[], Any] = NoneType) -> Any:
    return _Read(read, default)


def _current_rewards(trace: "Trace[Any, Any]", rewards: Any) -> Any:
    if isinstance(rewards, dict) and rewards:
        refresh(rewards, trace._reward_type)
    return rewards


def _stop_name(trace: "Trace[Any, Any]", stored: Any) -> Any:
    if not ((stored or trace.timed_out_in) and trace._is_new):
        return stored
    if trace.timed_out_in:
        return f"{trace.timed_out_in}_timeout"
    return new_stop_name(stored, getattr(trace.error, "type", None)) if isinstance(stored, str) else stored


@dataclass
class TraceTask(Generic[DataT]):
    type: str
    """The name of the Task class."""
    data: DataT
    generation: Generation = OLD
    key: str = field(default=_read_by(lambda task, given: given or task.hash), repr=False, compare=False)
    """`Task.key`."""
    hash: str = field(
        default=_read_by(lambda task, given: given or hash_of(task.data)), repr=False, compare=False
    )
    """`Task.hash`. It is computed only when it is read."""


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
class Trace(MessageViews, Generic[DataT, StateT]):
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
    rewards: dict[str, Any] = field(default=_read_by(_current_rewards, dict))
    """Each is a `Reward`, or None if it does not apply. A number that is put here gets the weight 1."""
    metrics: dict[str, Any] = field(default_factory=dict)
    """Each is a float, or None if it does not apply."""
    runtime_scores: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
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
    stop_condition: str | None = field(default=_read_by(_stop_name))
    """By the name that the task's generation has for it. `stored_stop` is what the run stores."""
    timed_out_in: str | None = field(default=None, init=False, repr=False)
    """The phase whose time limit made it an error."""
    is_completed: bool = False
    ok: bool = False
    """Set once the agent's run has been scored without an error."""
    bad_value: str | None = field(default=None, init=False, repr=False)
    """Names the first value that was put here and cannot be stored. The rollout ends in that error."""

    @property
    def _vftui_generation(self) -> Generation:
        return NEW if self._is_new else OLD

    @property
    def _is_new(self) -> bool:
        return self.task.generation == NEW or of_reader.get() == NEW

    @property
    def _reward_type(self) -> type[Reward]:
        return Reward if self._is_new else FloatReward

    @property
    def reward(self) -> float:
        return math.fsum([reward for reward in self.rewards.values() if reward is not None])

    @property
    def stored_stop(self) -> str | None:
        stored: str | None = self.__dict__["stop_condition"]
        return "harness_timeout" if stored == "agent_timeout" and self.task.generation == NEW else stored

    @property
    def error(self) -> Error | None:
        return self.errors[-1] if self.errors else None

    last_error = error

    @property
    def has_error(self) -> bool:
        return not self.ok if self._is_new else bool(self.errors)

    @property
    def is_timeout(self) -> bool:
        return bool(self.timed_out_in) or self.stored_stop == "harness_timeout"

    @property
    def root_reply(self) -> str | None:
        """The answer, if a harness has named it. It is kept in `info`, and wins in `last_reply`."""
        reply = self.info.get(ROOT_REPLY) if isinstance(self.info, dict) else None
        return reply if isinstance(reply, str) else None

    @root_reply.setter
    def root_reply(self, reply: str | None) -> None:
        self.info.pop(ROOT_REPLY, None)
        if reply is not None:
            self.info[ROOT_REPLY] = reply

    @property
    def last_reply(self) -> str:
        """The main agent's last words: a subagent or a summary that ends later is not the answer."""
        if (named := self.root_reply) is not None:
            return named.strip()
        sampled = [node for node in self.nodes if node.sampled]
        main = [node for node in sampled if node.label is None] or sampled
        return text_of(main[-1].message.content).strip() if main else ""

    @property
    def has_response(self) -> bool:
        return bool(self.last_reply)

    @property
    def is_cut_short(self) -> bool:
        """Whether a run counts the trace as truncated, whatever the generation."""
        return self.stored_stop in TRUNCATING_STOPS or self.last_finish_reason == "length"

    @property
    def is_truncated(self) -> bool:
        if self._is_new and self.is_timeout:
            return self.stored_stop in LIMIT_KEYS or self.last_finish_reason == "length"
        return self.is_cut_short

    def record_reward(self, name: str, value: float | None, weight: float = 1.0) -> None:
        """Set a reward. None says that it does not apply. At weight 0 it is 0, and `value` is kept as a metric."""
        name, what = str(name), f"reward '{name}'"
        if value is None:
            self.rewards[name] = None
            return
        value = finite(what, value)
        if weight == 0:
            spare = f"{name}/unweighted"
            is_taken = spare in self.metrics or (name in self.metrics and self.rewards.get(name) != 0)
            self.metrics[spare if is_taken else name] = value
        else:
            finite(what, value * weight)
        self.rewards[name] = self._reward_type._of([value, float(weight)])

    def scores(self) -> dict[str, tuple[float, float]]:
        """The score and the weight of each reward that applies."""
        return {name: (r.score, r.weight) for name, r in self.rewards.items() if isinstance(r, Reward)}

    def record_metric(self, name: str, value: float | None) -> None:
        """Set a metric. None says that it does not apply."""
        self.metrics[str(name)] = None if value is None else finite(f"metric '{name}'", value)

    def record_metrics(self, values: Mapping[str, float | None]) -> None:
        for name, value in values.items():
            self.record_metric(name, value)

    def record_judge_call(self, *, name: str, request: Mapping[str, Any], response: Any) -> None:
        """Note a judge's request and its `JudgeResponse` in `info["judge_calls"]`. It adds nothing to the bill."""
        reply = {"role": "assistant", "content": response.text}
        verdict = {"message": reply, "parsed": response.parsed, "usage": response.usage}
        call = {"name": name, "request": request, "response": verdict}
        self.info.setdefault("judge_calls", []).append(from_json(to_json(call)))

    def check_scores(self) -> None:
        """Raise TaskError for a bad score that was put straight into `rewards` or `metrics`, or any other bad value."""
        replace_bad_fields(self)
        if self.bad_value:
            raise TaskError(self.bad_value)
        rewards = {}
        for name, reward in self.rewards.items():
            value = None if reward is None else finite(f"reward '{name}'", reward)
            rewards[str(name)] = reward if isinstance(reward, Reward) else value
        self.rewards = rewards
        self.metrics = {
            str(name): None if value is None else finite(f"metric '{name}'", value)
            for name, value in self.metrics.items()
        }

    def stop(self, condition: str = "done", override: bool = False) -> None:
        """End the rollout before its next model call. The first reason given wins, unless a later one overrides."""
        self.is_completed = True
        if override or not self.stored_stop:
            self.stop_condition = condition

    def record_error(self, error: BaseException) -> None:
        self.capture_error(error)

    def capture_error(self, error: BaseException, phase: str | None = None) -> None:
        replace_bad_fields(self)
        stored = Error.of(error, phase)
        if not is_plain(status := stored.status_code):
            stored.status_code = int(status) if isinstance(status, IntEnum) else None
        if self.bad_value and self.bad_value not in stored.message:  # It may well be the cause.
            stored.message += f"\nBefore that, {self.bad_value}"
        if isinstance(error.__context__, OutOfTime) and phase:
            self.timed_out_in = "agent" if phase == "running" else phase
        self.errors.append(stored)
        self.ok = False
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

    def to_record(self, float_decimals: int | None = None) -> Json:
        """Return the trace as plain data. `float_decimals` rounds the log-probabilities of its tokens."""
        return record_of(self, float_decimals)

    def model_dump(self, **options: Any) -> Json:
        return dump_of(self, **options)

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        return json.dumps(dump_of(self, mode="json", **options), indent=indent, ensure_ascii=False)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy, which is never stored. Without `deep`, it shares the lists and tables."""
        copied = copy.deepcopy(self) if deep else copy.copy(self)
        for name, value in (update or {}).items():
            setattr(copied, name, value)
        return copied
