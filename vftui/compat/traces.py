"""A stored attempt as verifiers' trace (0.2.1) or episode (0.4.0), and back."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from vftui.analysis.export.records import attempts
from vftui.analysis.export.rows import origins
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error
from vftui.core.graph import MessageNode
from vftui.core.messages import Message, parse_message, to_dict
from vftui.core.text import Json, from_json, json_line, to_json
from vftui.core.timing import Phase, Span, Timing
from vftui.core.trace import LogEntry, Trace
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt

_TOKEN_FIELDS = ("token_ids", "mask", "logprobs")
_ROUTES = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
_FINISH_REASONS = ("stop", "length", "tool_calls")


def to_trace(attempt: StoredAttempt, model: str) -> Json:
    """0.2.1 refuses any field that it does not know."""
    task = {"type": attempt.task.type, "data": _task_data(attempt.task.data)}
    return _common(attempt, running="generation") | {
        "version": 2,
        "task": task,
        "agent": {"model": model},
        "rewards": attempt.trace.rewards,
    }


def to_episode(attempt: StoredAttempt, model: str, env: str, task: Json) -> Json:
    """`task` is the data, key and hash by which the client knows the task."""
    trace = _common(attempt, running="agent")
    standing = {
        "task": {"type": attempt.task.type, **task},
        "ok": not trace["errors"],
        "is_timeout": trace["stop_condition"] == "harness_timeout",
    }
    trace |= standing | {
        "version": 1,
        # Left out, the runtime would read as verifiers' hosted one.
        "agent": {"config": {"model": model, "runtime": {"type": "subprocess"}}},
        "tools": trace["tools"] or [],
        "rewards": {
            name: {"score": s, "weight": weight} for name, (s, weight) in attempt.trace.scores().items()
        },
    }
    return {"id": trace["id"], "env": {"id": env}, **standing, "errors": trace["errors"], "traces": [trace]}


def trace_lines(reader: RunReader, chosen: bytes | None) -> Iterator[bytes]:
    """`export --format verifiers`. Only `info` takes fields of vftui's own."""
    origin_of = origins(reader)
    for attempt in attempts(reader, chosen):
        origin = origin_of(attempt.row.eval_id)
        trace = to_trace(attempt, next((call.model for call in attempt.trace.calls), origin["model"]))
        yield json_line(trace | {"info": trace["info"] | {"vftui": origin}})


def _common(attempt: StoredAttempt, running: str) -> Json:
    trace, tools = attempt.trace, attempt.trace.tools
    errors = [_error(error) for error in trace.errors]
    if not errors and attempt.row.phase is not Phase.SUCCESS:
        # With no error, verifiers would read the missing reward as a zero.
        kind = "Cancelled" if attempt.row.phase is Phase.CANCELLED else "Unfinished"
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
        "endpoint": _ROUTES.get(call.dialect),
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
        harness = max(0.0, timing.running.duration - timing.model_seconds - timing.waiting_seconds)
        spans[running] |= {"model": {"duration": timing.model_seconds}, "harness": {"duration": harness}}
    return {"start": timing.start or 0.0, **spans}


@dataclass
class Remainder:
    """What verifiers' trace has no place for. With it, a trace comes back as it was stored."""

    phase: Phase
    timing: Timing
    calls: list[ModelCall]
    errors: list[Error]
    logs: list[LogEntry]
    state: Json
    runtime_scores: dict[str, dict[str, float]]
    weighted: dict[str, tuple[float, float]] = field(default_factory=dict)
    nodes: list[tuple[int, MessageNode]] = field(default_factory=list)
    """Those that lose something, by their place, and without their tokens."""


_REMAINDER = TypeAdapter(Remainder)


def remainder_of(attempt: StoredAttempt) -> Json:
    trace = attempt.trace
    calls = sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)
    rest = Remainder(
        attempt.row.phase,
        trace.timing,
        calls,
        trace.errors,
        trace.logs,
        attempt.state,
        trace.runtime_scores,
        trace.weighted,
    )
    for place, node in enumerate(trace.nodes):
        if node.label or node.original or _message(node.message) != to_dict(node.message):
            rest.nodes.append((place, replace(node, tokens=None)))
    written: Json = from_json(to_json(rest))
    return written


def read_trace(record: Json, remainder: Json, into: Trace[Any, Any]) -> Remainder:
    """Fill an empty trace from `to_trace` and `remainder_of`. Its calls are left to the caller to record."""
    rest = _REMAINDER.validate_python(remainder)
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
    into.state, into.runtime_scores, into.weighted = rest.state, rest.runtime_scores, rest.weighted
    return rest
