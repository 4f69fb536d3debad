"""A stored attempt as verifiers' trace (0.2.1) or episode (0.4.0), and back."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from vftui.analysis.export.episodes import AgentTrace, agent_traces, configs, has_env
from vftui.analysis.export.records import attempts
from vftui.analysis.export.rows import origins
from vftui.compat.members import agent_span
from vftui.config.providers import ROUTES
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error
from vftui.core.messages import Message, parse_message, to_dict
from vftui.core.text import Json, from_json, json_line, to_json
from vftui.core.timing import Phase, Span, Timing
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.rewards import Reward
from vftui.core.traces.trace import LogEntry, Trace, TraceTask
from vftui.plugins.registry import short_name, taskset_name
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt, StoredTrace
from vftui.store.traces import stored_task_data

_TOKEN_FIELDS = ("token_ids", "mask", "logprobs")
_FINISH_REASONS = ("stop", "length", "tool_calls")


def to_trace(attempt: StoredAttempt, model: str, number: int = 0) -> Json:
    """One of an attempt's traces in the format of verifiers 0.2.1, which refuses any field that it does not know."""
    stored, task = attempt.traces[number], {"type": attempt.task.type, "data": _task_data(attempt.task.data)}
    return _common(stored, running="generation") | {
        "version": 2,
        "task": task,
        "agent": {"model": model},
        "rewards": stored.trace.rewards,
    }


def to_episode(attempt: StoredAttempt, traces: Iterable[AgentTrace], env: str, task: Json) -> Json:
    """An attempt in the format of a verifiers 0.4 episode.

    `task` is the data, key and hash by which the client knows the task.
    """
    task = {"type": attempt.task.type, **task}
    ended = sorted(traces, key=lambda each: each.stored.trace.timing.scoring.end or math.inf)
    written = [_agent_trace(each, task) for each in ended]
    error, is_scored = attempt.row.error, attempt.row.phase is Phase.SUCCESS
    errors = [_error(error)] if error and written[1:] else written[0]["errors"]
    return {
        "id": attempt.trace.id,
        "env": {"id": env},
        "task": task,
        "ok": all(trace["ok"] for trace in written),
        "is_timeout": not written[1:] and written[0]["is_timeout"],
        "errors": [] if is_scored else errors,
        "traces": written,
    }


def trace_lines(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    """The lines of `export --format verifiers`, each a trace or an episode. vftui's own fields go in `info`."""
    origin_of, config_of = origins(reader), configs(reader)
    for attempt in attempts(reader, chosen):
        origin, config = origin_of(attempt.row.eval_id), config_of(attempt.row.eval_id)
        traces = list(agent_traces(attempt, config))
        if has_env(config):
            task = {"data": _current_task_data(attempt.task.data), "key": attempt.task.key}
            line = to_episode(attempt, traces, env_name(config), task)
        else:
            line = to_trace(attempt, traces[0].model)
        for trace in line.get("traces", [line]):
            trace["info"] = trace["info"] | {"vftui": origin}
        yield json_line(line)


def env_name(config: Json) -> str:
    """Such as `best-of-n+gsm8k`, with no folder in it."""
    own = (config.get("env") or {}).get("id")
    return "+".join([*([short_name(own)] if own else []), taskset_name(config["taskset"])])


def _agent_trace(each: AgentTrace, task: Json) -> Json:
    stored, record = each.stored, _common(each.stored, running="agent")
    return record | {
        "version": 1,
        "task": stored.task | {"data": _current_task_data(stored.task["data"])} if stored.task else task,
        "ok": not record["errors"],
        "is_timeout": record["stop_condition"] in ("harness_timeout", "agent_timeout"),
        "agent": {
            # Left out, the runtime would read as verifiers' hosted one.
            "config": {"model": each.model, "runtime": {"type": "subprocess"}},
            "name": stored.agent,
            "trainable": stored.trainable,
        },
        "tools": record["tools"] or [],
        **{name: records for name, records in stored.trace.rewrites().items() if records},
        "rewards": {
            name: {"score": s, "weight": weight} for name, (s, weight) in stored.trace.scores().items()
        },
    }


def _common(stored: StoredTrace, running: str) -> Json:
    trace, tools = stored.trace, stored.trace.tools
    errors = [_error(error) for error in trace.errors]
    if not errors and stored.phase is not Phase.SUCCESS:
        # With no error, verifiers would read the missing reward as a zero.
        kind = {Phase.CANCELLED: "Cancelled", Phase.ERROR: "EnvError"}.get(stored.phase, "Unfinished")
        errors = [_error(Error(kind, "the rollout was not scored"))]
    return {
        "id": trace.id,
        "nodes": [_node(node) for node in trace.nodes],
        "tools": tools and [to_dict(tool) for tool in tools],
        "calls": [_call(call) for call in trace.calls],
        "metrics": trace.metrics,
        "info": trace.info,
        "extra_usage": [_usage(usage) for usage in trace.extra_usage],
        "is_completed": trace.is_completed,
        "stop_condition": trace.stop_condition,
        "errors": errors,
        "timing": _timing(trace.timing, running),
    }


def _task_data(data: Json) -> Json:
    data = dict(data)
    if isinstance(data.get("timeout"), dict):
        data["timeout"] = {phase: limit for phase, limit in data["timeout"].items() if phase != "boot"}
    if isinstance(data.get("prompt"), list):
        data["prompt"] = [_message(parse_message(message)) for message in data["prompt"]]
    return data


def _current_task_data(data: Json) -> Json:
    data = _task_data(data)
    if isinstance(limits := data.get("timeout"), dict) and "harness" in limits:
        limits["agent"] = limits.pop("harness") or limits.get("agent")
    return data


def _node(node: MessageNode) -> Json:
    tokens = {name: node.tokens[name] for name in _TOKEN_FIELDS} if node.tokens else {}
    return {
        "parent": node.parent,
        "message": _message(node.message),
        "sampled": node.sampled,
        "timestamp": node.timestamp,
        **tokens,
    }


def _message(message: Message) -> Json:
    written = to_dict(message)
    written.pop("provider_state", None)  # verifiers has a field of that name, with another shape.
    if message.role != "tool":
        written.pop("name", None)
    for part in written["content"] if isinstance(written.get("content"), list) else ():
        part.get("image_url", {}).pop("detail", None)
    return written


def _call(call: ModelCall) -> Json:
    return {
        "node": call.node,
        "model": call.model,
        "sampling": call.sampling,
        "endpoint": ROUTES.get(call.dialect),
        "finish_reason": call.finish_reason if call.finish_reason in _FINISH_REASONS else None,
        "usage": call.usage and _usage(call.usage),
        "time": _span(call.time),
        "error": call.error and _error(call.error),
    }


def _usage(usage: Usage) -> Json:
    written = asdict(usage)
    written["prompt_tokens"] += written.pop("cache_write_tokens") or 0
    return written


def _error(error: Error) -> Json:
    return {name: value for name, value in asdict(error).items() if name != "phase"}


def _span(span: Span) -> Json:
    return {"start": span.start or 0.0, "end": span.end or 0.0}


def _timing(timing: Timing, running: str) -> Json:
    spans = {
        running if phase is Phase.RUNNING else str(phase): _span(span)
        for phase, span in timing.spans().items()
    }
    if running in spans:
        split = agent_span(timing)
        spans[running] |= {"model": asdict(split.model), "harness": asdict(split.harness)}
    return {"start": timing.start or 0.0, **spans}


@dataclass
class Remainder:
    """What verifiers' trace has no place for. With it, a trace comes back as it was stored."""

    phase: Phase
    timing: Timing
    calls: list[ModelCall]
    errors: list[Error]
    logs: list[LogEntry]
    scoring: Json
    weighted: dict[str, tuple[float, float]]
    agent: str
    trainable: bool
    task: Json | None
    nodes: list[tuple[int, MessageNode]] = field(default_factory=list)
    """Those that lose something, by their place, and without their tokens."""


_REMAINDER = TypeAdapter(Remainder)


def remainder_of(stored: StoredTrace) -> Json:
    trace = stored.trace
    rest = Remainder(
        stored.phase,
        trace.timing,
        [*trace.calls, *trace.judge_calls],
        trace.errors,
        trace.logs,
        stored.scoring,
        trace.scores(),
        stored.agent,
        stored.trainable,
        stored.task,
    )
    for place, node in enumerate(trace.nodes):
        if node.label or node.original or _message(node.message) != to_dict(node.message):
            rest.nodes.append((place, replace(node, tokens=None)))
    written: Json = from_json(to_json(rest))
    return written


def read_trace(record: Json, remainder: Json, task: TraceTask[Any]) -> StoredTrace:
    """The trace that `to_trace` and `remainder_of` were made of. `task` is its rollout's."""
    rest = _REMAINDER.validate_python(remainder)
    own = rest.task and TraceTask(rest.task["type"], stored_task_data(rest.task["data"]))
    into: Trace[Any, Any] = Trace(task=own or task)
    into.calls = [call for call in rest.calls if call.role == "agent"]
    into.judge_calls = [call for call in rest.calls if call.role != "agent"]
    into.nodes = [
        MessageNode(
            parent=node["parent"],
            message=parse_message(node["message"]),
            sampled=node["sampled"],
            timestamp=node["timestamp"],
            tokens={name: node[name] for name in _TOKEN_FIELDS} if "token_ids" in node else None,
        )
        for node in record["nodes"]
    ]
    for place, node in rest.nodes:
        into.nodes[place] = replace(node, tokens=into.nodes[place].tokens)
    into.rewards, into.metrics, into.info = record["rewards"], record["metrics"], record["info"]
    into.stop_condition, into.is_completed = record["stop_condition"], record["is_completed"]
    into.timing, into.errors, into.logs = rest.timing, rest.errors, rest.logs
    into.runtime_scores = rest.scoring.get("runtime_scores", {})
    into.rewards |= {name: Reward(*pair) for name, pair in rest.weighted.items()}
    return StoredTrace(rest.agent, rest.trainable, into, rest.scoring, rest.phase, rest.task)
