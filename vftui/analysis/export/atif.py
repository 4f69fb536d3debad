"""A trace as an ATIF trajectory, the format that Harbor and its viewer read."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from vftui.analysis.export.episodes import agent_traces, error_record, has_env
from vftui.core.calls import Usage
from vftui.core.messages import (
    AssistantMessage,
    MessageContent,
    TextContentPart,
    ToolCall,
    ToolMessage,
    images_of,
    text_of,
)
from vftui.core.text import Json, digest, from_json, present
from vftui.core.traces.graph import MessageNode, leaves, path_to
from vftui.core.traces.trace import Trace
from vftui.plugins.registry import short_name
from vftui.store.rows import StoredAttempt

Images = dict[str, bytes]
"""Files to write beside a trajectory, by relative path."""

_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Readers of JSON give up on much more than this, and the trajectory adds levels of its own.
_DEEPEST_ARGUMENTS = 64

SCHEMA_VERSION = "ATIF-v1.8"


def content_of(content: MessageContent, images: Images | None) -> tuple[str | list[Json], Json | None]:
    """The content, and an `extra` that keeps the images which have no path."""
    if isinstance(content, str) or not images_of(content):
        return text_of(content), None
    parts: list[Json] = []
    inline: list[str] = []
    for part in content:
        if isinstance(part, TextContentPart):
            parts.append({"type": "text", "text": part.text})
        elif source := _source(part.image_url.url, images):
            parts.append({"type": "image", "source": source})
        else:
            parts.append({"type": "text", "text": f"[image: extra.images[{len(inline)}]]"})
            inline.append(part.image_url.url)
    return parts, {"images": inline} if inline else None


def _source(url: str, images: Images | None) -> Json | None:
    if url.startswith(("https://", "http://")):
        media_type = mimetypes.guess_type(url.partition("?")[0])[0]
        return {"media_type": media_type, "path": url} if media_type in _MEDIA_TYPES else None
    header = re.match(r"data:(image/(\w+));base64,", url)
    if images is not None and header and header[1] in _MEDIA_TYPES:
        with suppress(ValueError):
            data = base64.b64decode(url[header.end() :], validate=True)
            path = f"images/{digest(data).hex()}.{header[2]}"
            images[path] = data
            return {"media_type": header[1], "path": path}
    return None


def tool_call_of(call: ToolCall) -> Json:
    written = {"tool_call_id": call.id, "function_name": call.name}
    with suppress(ValueError):
        arguments = from_json(call.arguments or "{}")
        if isinstance(arguments, dict) and _fits(arguments, _DEEPEST_ARGUMENTS):
            return written | {"arguments": arguments}
    return written | {"arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _fits(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_fits(item, levels - 1) for item in inner)


def trajectories(attempt: StoredAttempt, config: Json, origin: Json, images: Images | None) -> Iterator[Json]:
    """Yield a trajectory for a rollout, or one for each trace of an episode. Those share a `session_id`."""
    row, task = attempt.row, attempt.task
    place = origin | {
        "task": {"idx": task.idx, "key": task.key, "name": task.data.get("name")},
        "rollout": row.number,
    }
    outcome = {
        "reward": row.reward,
        "rewards": row.rewards,
        "metrics": row.metrics,
        "stop_condition": row.stop_condition,
        "error": error_record(row.error),
    }
    session = {"session_id": attempt.trace.id}
    if not has_env(config):
        document = _trajectory(attempt.trace, config.get("harness") or {}, config.get("model"), images)
        yield document | session | {"extra": place | outcome}
        return
    for each in agent_traces(attempt, config):
        extra = place | each.identity() | each.outcome() | {"own_task": each.stored.task, "episode": outcome}
        yield _trajectory(each.stored.trace, each.harness, each.model, images) | session | {"extra": extra}


def _trajectory(trace: Trace[Any, Any], harness: Json, model: str | None, images: Images | None) -> Json:
    """Write a trace, which is a graph, as ATIF's list of steps.

    The main agent's branches follow one another, with a boundary between them. Those of subagents and summaries
    are embedded.
    """
    agent = {
        "name": short_name(harness.get("id") or "null"),
        "version": str(harness.get("version") or "unknown"),
        "model_name": model,
    }
    writer = _StepWriter(trace, images)
    branches = [path_to(trace.nodes, leaf) for leaf in leaves(trace.nodes)]
    aside = [path for path in branches if trace.nodes[path[-1]].label]
    main = [path for path in branches if not trace.nodes[path[-1]].label]
    steps: list[Json] = []
    for path in main:
        if steps:
            boundary = {"context_management": {"type": "branch", "boundary": "replace"}}
            steps.append({"source": "system", "message": "The context starts again here.", "extra": boundary})
        steps += writer.steps(path)
    steps = steps or [{"source": "system", "message": "The main agent made no model call."}]
    replies, embedded = dict(writer.replies), []
    for number, path in enumerate(aside, 1):
        name = f"{trace.id}/{number}"
        began = writer.first_new(path)
        earlier = [node for node in replies if node < began]
        caller = replies[max(earlier)] if earlier else steps[0]
        _results(caller).append({"subagent_trajectory_ref": [{"trajectory_id": name}]})
        extra = {"label": trace.nodes[path[-1]].label}
        embedded.append(_document(name, agent, writer.steps(path)) | {"extra": extra})
    tools = [
        {"type": "function", "function": tool.model_dump(exclude_none=True)} for tool in trace.tools or ()
    ]
    totals = _metrics(usage) if (usage := trace.usage) else {}
    return _document(trace.id, agent | present(tool_definitions=tools or None), steps) | present(
        session_id=trace.id,
        subagent_trajectories=embedded or None,
        final_metrics={f"total_{name}": value for name, value in totals.items()}
        | {"total_steps": len(steps)},
    )


class _StepWriter:
    """Turns branches into steps. A node that two share is marked as a copy the second time, so it counts once."""

    def __init__(self, trace: Trace[Any, Any], images: Images | None) -> None:
        self.replies: dict[int, Json] = {}
        """The step of each sampled node."""
        self._nodes = trace.nodes
        self._calls = {call.node: call for call in trace.calls}
        self._images = images
        self._written: set[int] = set()

    def first_new(self, path: list[int]) -> int:
        return next(index for index in path if index not in self._written)

    def steps(self, path: list[int]) -> list[Json]:
        steps: list[Json] = []
        callers: dict[str, Json] = {}
        for index in path:
            node = self._nodes[index]
            message = node.message
            if isinstance(message, ToolMessage):
                # ATIF has no tool role: a result sits on the step that asked for it.
                caller = callers.get(message.tool_call_id)
                if caller is None:
                    steps.append({"source": "system", "message": "A tool result with no call before it."})
                content, extra = content_of(message.content, self._images)
                result = present(source_call_id=caller and message.tool_call_id, content=content, extra=extra)
                _results(caller or steps[-1]).append(result)
            else:
                steps.append(step := self._step(index, node))
                callers |= {call["tool_call_id"]: step for call in step.get("tool_calls", ())}
            self._written.add(index)
        return steps

    def _step(self, index: int, node: MessageNode) -> Json:
        message, copied = node.message, index in self._written
        content, extra = content_of(message.content or "", self._images)
        when = datetime.fromtimestamp(node.timestamp, UTC).isoformat() if node.timestamp else None
        step = present(source=message.role, message=content, timestamp=when, extra=extra)
        if isinstance(message, AssistantMessage):
            copied = copied or not node.sampled
            calls = [tool_call_of(call) for call in message.tool_calls or ()]
            step |= present(
                source="agent", reasoning_content=message.reasoning_content, tool_calls=calls or None
            )
            if not copied:
                self.replies[index] = step
            if not copied and (call := self._calls.get(index)):
                step |= present(
                    model_name=call.model, llm_call_count=1, metrics=call.usage and _metrics(call.usage)
                )
        return step | {"is_copied_context": True} if copied else step


def _document(name: str, agent: Json, steps: list[Json]) -> Json:
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": SCHEMA_VERSION, "trajectory_id": name, "agent": agent, "steps": numbered}


def _results(step: Json) -> list[Json]:
    results: list[Json] = step.setdefault("observation", {"results": []})["results"]
    return results


def _metrics(usage: Usage) -> Json:
    return present(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=usage.cached_input_tokens,
        cost_usd=usage.cost,
    )
