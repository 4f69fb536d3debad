"""The attributes that verifiers' classes have and vftui's lack: each is derived, or refused with advice.

They are put on vftui's classes only while the alias is installed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from vftui.config.client import ClientConfig
from vftui.config.env import EnvConfig
from vftui.config.plugins import RuntimeConfig
from vftui.config.providers import ROUTES
from vftui.config.select import TaskMatch
from vftui.core.calls import ModelCall, Response, Usage
from vftui.core.messages import Tool, ToolCall
from vftui.core.timing import Span, Timing
from vftui.core.traces.episode import Episode
from vftui.core.traces.graph import Branch, MessageNode, token_ids_of
from vftui.core.traces.trace import AgentInfo, Trace
from vftui.dialects.chat.replies import usage_of
from vftui.envs.base import Env
from vftui.harnesses.base import Harness
from vftui.runtimes.base import Runtime
from vftui.tasks.judges.rubric import RubricJudge
from vftui.tasks.taskset import Taskset
from vftui.tasks.tools.toolset import Toolset

IN_THE_RUN = "A run's settings are not on each trace. Use vftui.open_run(path)."
FOR_TRAINERS = "Only a trainer uses it. Give the trainer episodes with `vftui serve`."
THE_ENGINE_PLAYS = "The engine plays the episodes. Put the code in start, setup, run or finalize."


@dataclass(frozen=True, slots=True)
class TimeSplit:
    duration: float = 0.0


@dataclass(slots=True)
class AgentSpan(Span):
    """The running phase, with the model's and the harness's parts of it."""

    model: TimeSplit = TimeSplit()
    harness: TimeSplit = TimeSplit()


def agent_span(timing: Timing) -> AgentSpan:
    span, model = timing.running, timing.model_seconds
    harness = max(0.0, span.duration - model - timing.waiting_seconds)
    return AgentSpan(span.start, span.end, TimeSplit(model), TimeSplit(harness))


def _of_tokens(node: MessageNode, name: str) -> list[Any]:
    return list(node.tokens[name]) if node.tokens else []


def _mask(branch: Branch) -> list[bool]:
    return [sampled for node in branch.nodes for sampled in _of_tokens(node, "mask")]


def _logprobs(branch: Branch) -> list[float]:
    """One for each token, with 0 for those that were not sampled."""
    values = (value for node in branch.nodes for value in _of_tokens(node, "logprobs"))
    return [next(values) if sampled else 0.0 for sampled in _mask(branch)]


def _usage_from_openai(usage: Any) -> Usage | None:
    return usage and usage_of({"usage": usage.model_dump()})


_DERIVED: dict[type, dict[str, Callable[[Any], Any]]] = {
    Branch: {
        "last_usage": lambda branch: next(
            (call.usage for call in reversed(branch.calls) if call.usage), None
        ),
        "logprobs": _logprobs,
        "sampled_mask": _mask,
        "token_ids": lambda branch: token_ids_of(branch.nodes),
        "tools": lambda branch: (branch.calls and branch.calls[0].tools) or [],
    },
    MessageNode: {
        "logprobs": lambda node: _of_tokens(node, "logprobs"),
        "mask": lambda node: _of_tokens(node, "mask"),
        "token_ids": lambda node: _of_tokens(node, "token_ids"),
    },
    ModelCall: {"endpoint": lambda call: ROUTES.get(call.dialect)},
    Runtime: {
        "is_local": lambda _: True,
        "supports_live_processes": lambda _: True,
        "supports_user": lambda runtime: runtime.SUPPORTS_USERS,
    },
    Timing: {"agent": agent_span},
    Tool: {"type": lambda _: "function"},
    ToolCall: {"type": lambda _: "function"},
}

REFUSED: dict[type, dict[str, str]] = {
    AgentInfo: {
        "harness model sampling": "Read it from trace.agent.config.",
        "runtime": "Ask the `runtime` that a hook or a reward is given for its name and type.",
    },
    Branch: {
        "advantages entropies kept_tokens loss_weights mm_token_type_id_map mm_token_type_ids multi_modal_data "
        "reference_logprobs routed_experts sampling_mask spread trainer_logprobs": FOR_TRAINERS
    },
    ClientConfig: {"multiplex": "It has no effect here. Remove the line."},
    Env: {
        "run_episode run_slot serving slots": THE_ENGINE_PLAYS,
        "shared_tools": "Return shared toolsets from Taskset.toolsets, or give them to agent.run as `tools`.",
    },
    EnvConfig: {
        "agent_harnesses": "In the env's code, read agents.<role>.config.harness.",
        "interception": "The proxy is the run's. Set it up in the config's [interception] table.",
    },
    Episode: {"group record_run run": IN_THE_RUN},
    Harness: {"run": "Use launch.", "score": "Use a @metric."},
    MessageNode: {
        "advantages entropies is_content kept_tokens logical_ids loss_weights multi_modal_data reference_logprobs "
        "renderer_token_ids routed_experts sampling_mask trainer_logprobs": FOR_TRAINERS,
        "semantic_parents": "A subagent's and a summary's messages are told by MessageNode.label.",
        "tools": "Use trace.tools.",
    },
    ModelCall: {
        "acp": "A subagent's and a summary's calls are told by ModelCall.label.",
        "policy": "What was left out of a request is in ModelCall.dropped.",
    },
    Response: {"raw": "Use response.message.", "tokens": "Token ids are in MessageNode.tokens."},
    RubricJudge: {"grade_batch": "Override score or build_messages, or set the judge's prompt."},
    Runtime: {
        "cleanup teardown": "Use stop.",
        "expose published_port": "No port of a runtime is published. Call the server with runtime.run.",
        "info": "Use runtime.name, runtime.type and runtime.config.",
        "scripts_dir": "Use the command that prepare_uv_script returns.",
    },
    RuntimeConfig: {
        "network_restricted permits with_task_network_policy": "Read runtime.network_restricted."
    },
    Taskset: {"transform": "Use select, or filter the tasks in load."},
    TaskMatch: {
        "empty idx_ranges idx_stop idx_tail": "Give the match to Taskset.include or Taskset.exclude."
    },
    Tool: {"namespace": "Use its name."},
    ToolCall: {"namespace": "Use its name."},
    Toolset: {"register": "Mark each tool with @tool, or serve them yourself and set the toolset's url."},
    Trace: {
        "add_semantic_edges": "Give a call a label, as in ctx.chat(messages, label='subagent').",
        "clear_preview notify pending preview watch": "The app shows a live trace. Use `vftui browse`.",
        "mm_token_type_id_map": FOR_TRAINERS,
        "record_judge": "Give the Judge the trace, and it records its call.",
        "record_timeout": "Use trace.stop(name), or set a limit in the task's timeout.",
        "run verifiers version": IN_THE_RUN,
        "runtime": "Take `runtime` as a parameter of the hook or the reward.",
        "split_agent_time split_generation": "trace.timing.agent is split already.",
    },
}


class _Member:
    """Reads as a property does. Unlike one, it lets an instance keep a value of its own under that name."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __get__(self, instance: object, _: type) -> Any:
        return self if instance is None else self._read(instance)


class _Refused:
    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, instance: object, owner: type) -> Any:
        # pydantic asks the class before it lets an attribute's own error pass.
        if instance is None and hasattr(owner, "model_fields"):
            return self
        raise AttributeError(self._message, name=None, obj=None)


def additions() -> Iterator[tuple[type, str, object]]:
    yield Usage, "from_openai", staticmethod(_usage_from_openai)
    for cls, readers in _DERIVED.items():
        yield from ((cls, name, _Member(read)) for name, read in readers.items())
    for cls, table in REFUSED.items():
        for names, instead in table.items():
            for name in names.split():
                yield cls, name, _Refused(f"{cls.__name__}.{name} is not supported by vftui. {instead}")


_REPLACED = {(cls, name): vars(cls)[name] for cls, name, _ in additions() if name in vars(cls)}
"""vftui's own members that a fuller one stands in for, while the alias is installed."""


def add_members() -> None:
    for cls, name, member in additions():
        setattr(cls, name, member)


def remove_members() -> None:
    for cls, name, _ in additions():
        delattr(cls, name)
    for (cls, name), own in _REPLACED.items():
        setattr(cls, name, own)
