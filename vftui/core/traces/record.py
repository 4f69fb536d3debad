"""A trace as plain data, for an author's own use: to show to a judge, or to write to a file."""

from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from vftui.core.generation import NEW, generation_of
from vftui.core.text import Json
from vftui.core.traces.rewards import Reward

if TYPE_CHECKING:
    from vftui.core.traces.trace import Trace


def record_of(trace: "Trace[Any, Any]", float_decimals: int | None = None) -> Json:
    task, write = trace.task, Reward.model_dump if generation_of(trace) == NEW else float
    return {
        "id": trace.id,
        "task": {
            "type": task.type,
            "data": task.data.model_dump(mode="json"),
            "key": task.key,
            "hash": task.hash,
        },
        "agent": {"name": trace.agent.name, "trainable": trace.agent.trainable},
        "rewards": {name: write(r) if isinstance(r, Reward) else r for name, r in trace.rewards.items()},
        "metrics": dict(trace.metrics),
        "info": dict(trace.info),
        "stop_condition": trace.stop_condition,
        "is_completed": trace.is_completed,
        "is_timeout": trace.is_timeout,
        "ok": trace.ok,
        "errors": [asdict(error) for error in trace.errors],
        "timing": trace.timing.to_json(),
        "tools": [tool.model_dump(mode="json") for tool in trace.tools or ()],
        "nodes": [_rounded(node.to_json(), float_decimals) for node in trace.nodes],
        "calls": [call.to_json() for call in trace.calls],
        **trace.rewrites(),
    }


def _rounded(node: Json, decimals: int | None) -> Json:
    if decimals is None or "tokens" not in node:
        return node
    logprobs = [round(each, decimals) for each in node["tokens"]["logprobs"]]
    return node | {"tokens": node["tokens"] | {"logprobs": logprobs}}


def dump_of(trace: "Trace[Any, Any]", **options: Any) -> Json:
    """The record, with the options of pydantic's `model_dump` applied, such as `include` and `exclude`."""
    from pydantic import TypeAdapter

    record = record_of(trace)
    if options.get("exclude_none"):
        record = _without_none(record, keeps=("info", "rewards", "metrics"))
    dumped: Json = TypeAdapter(Json).dump_python(record, **options)
    return dumped


def _without_none(value: Any, keeps: Collection[str] = ()) -> Any:
    if isinstance(value, dict):
        return {k: v if k in keeps else _without_none(v) for k, v in value.items() if v is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
