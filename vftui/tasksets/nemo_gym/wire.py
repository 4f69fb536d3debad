"""NeMo Gym's rows and transcripts, which are in the Responses dialect."""

import re
from typing import Any

from vftui.core.errors import InputError
from vftui.core.exchange import Request
from vftui.core.messages import AssistantMessage, Message, ToolMessage, calls_of, text_of
from vftui.core.text import Json
from vftui.core.trace import Trace
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest
from vftui.dialects.responses.replies import empty_response, identified
from vftui.tasksets.dataset.fields import Row

PARAMS = "responses_create_params"

# A tool is a path on the server, beside these.
_SERVERS_OWN = ("verify", "seed_session", "aggregate_metrics", "mcp")
_TOOL_NAME = re.compile(r"[\w-][\w.-]*")


def request_of(row: Row) -> Request:
    params = row.values.get(PARAMS)
    if not isinstance(params, dict):
        raise InputError(f"{row.where}: a NeMo Gym row needs a '{PARAMS}' object. Check taskset.dataset.")
    try:
        incoming = get_dialect("responses").read_request(params, {})
    except BadRequest as error:
        raise InputError(f"{row.where}: {PARAMS}: {error}.") from None
    lost = [*incoming.untranslatable]
    lost += [f"a {tool['type']} tool" for tool in params.get("tools") or () if tool["type"] != "function"]
    if lost:
        raise InputError(f"{row.where}: {lost[0]} is not supported. Remove it, or leave the row out.")
    for tool in incoming.request.tools or ():
        if tool.name in _SERVERS_OWN or not _TOOL_NAME.fullmatch(tool.name):
            raise InputError(
                f"{row.where}: '{tool.name}' cannot be a tool's path on the server. Rename the tool."
            )
    return incoming.request


def response_of(trace: Trace[Any, Any], params: Json, tool_names: list[str]) -> Json:
    """The main agent's turns as one Responses object, without the prompt."""
    nodes = [node for node in trace.nodes if node.label is None]
    items: list[Json] = []
    unanswered: set[str] = set()
    for node in nodes:
        message = node.message
        if node.sampled and isinstance(message, AssistantMessage):
            items += _items_of(message, tool_names)
            unanswered.update(call.id for call in calls_of(message))
        elif isinstance(message, ToolMessage) and message.tool_call_id in unanswered:
            unanswered.remove(message.tool_call_id)
            items.append(_result_of(message, message.tool_call_id))
    return {
        **empty_response(f"resp_{trace.id}"),
        **{
            key: params[key]
            for key in ("parallel_tool_calls", "tool_choice", "tools")
            if params.get(key) is not None
        },
        "model": next((call.model for call in trace.calls if call.model), ""),
        "output": [identified(item, trace.id, index) for index, item in enumerate(items)],
    }


def _items_of(message: AssistantMessage, tool_names: list[str]) -> list[Json]:
    items: list[Json] = []
    if message.reasoning_content:
        items.append(
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": message.reasoning_content}]}
        )
    if message.content or not message.tool_calls:
        text = {"type": "output_text", "text": message.content or "", "annotations": []}
        items.append({"type": "message", "role": "assistant", "content": [text]})
    for call in calls_of(message):
        name = _bare(call.name, tool_names)
        items.append({"type": "function_call", "call_id": call.id, "name": name, "arguments": call.arguments})
    return items


def _result_of(message: Message, call_id: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text_of(message.content)}


def _bare(name: str, tool_names: list[str]) -> str:
    """An agent that gets its tools over MCP calls them `mcp__<server>__<tool>`."""
    if name in tool_names:
        return name
    return max((bare for bare in tool_names if name.endswith(f"__{bare}")), key=len, default=name)
