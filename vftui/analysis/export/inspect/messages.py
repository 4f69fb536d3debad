"""Messages, tools, settings, usage and times in the form that Inspect's reader validates."""

from datetime import UTC, datetime
from typing import Any

from vftui.analysis.export.atif import tool_call_of
from vftui.core.calls import ModelCall, Usage
from vftui.core.messages import (
    AssistantMessage,
    Message,
    MessageContent,
    TextContentPart,
    Tool,
    ToolCall,
    ToolMessage,
)
from vftui.core.text import Json, present

_SETTINGS = {
    **dict.fromkeys(("max_tokens", "top_k", "seed"), (int,)),
    **dict.fromkeys(("temperature", "top_p", "frequency_penalty", "presence_penalty"), (int, float)),
}
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_DEEPEST_SCHEMA = 16


def time_of(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat() if seconds else None


def model_of(call: ModelCall) -> str:
    """An imported call may not say."""
    return call.model or "unknown"


def message_of(message: Message, message_id: str) -> Json:
    common = {"id": message_id, "role": message.role}
    if isinstance(message, ToolMessage):
        content = content_of(message.content)
        return common | present(content=content, tool_call_id=message.tool_call_id, function=message.name)
    if not isinstance(message, AssistantMessage):
        return common | {"content": content_of(message.content)}
    said: str | list[Json] = message.content or ""
    if message.reasoning_content:
        text = [{"type": "text", "text": said}] if said else []
        said = [{"type": "reasoning", "reasoning": message.reasoning_content}, *text]
    calls = [call_of(call) for call in message.tool_calls or ()]
    return common | present(content=said, tool_calls=calls or None)


def content_of(content: MessageContent) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, TextContentPart)
        else {"type": "image", "image": part.image_url.url}
        | ({"detail": part.image_url.detail} if part.image_url.detail in ("low", "high") else {})
        for part in content
    ]


def call_of(call: ToolCall) -> Json:
    read = tool_call_of(call)
    problem = f"The arguments could not be read: {call.arguments}" if "extra" in read else None
    return present(id=call.id, function=call.name, arguments=read["arguments"], parse_error=problem)


def tool_of(tool: Tool) -> Json:
    parameters = _schema(tool.parameters, _DEEPEST_SCHEMA) | {"type": "object"}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _schema(schema: Any, levels: int) -> Json:
    """The part of a JSON schema that Inspect's type holds. It would refuse the whole log for any other form."""
    if not (isinstance(schema, dict) and levels):
        return {}

    def given(name: str, kind: type) -> Any:
        return value if isinstance(value := schema.get(name), kind) else None

    types, properties, others = given("type", list), given("properties", dict), given("anyOf", list)
    return present(
        type=schema["type"] if all(each in _JSON_TYPES for each in types or [schema.get("type")]) else None,
        description=given("description", str),
        default=schema.get("default"),
        enum=given("enum", list),
        items=_schema(schema.get("items"), levels - 1) or None,
        properties=properties and {name: _schema(each, levels - 1) for name, each in properties.items()},
        anyOf=others and [_schema(each, levels - 1) for each in others],
        required=[name for name in given("required", list) or () if isinstance(name, str)] or None,
    )


def settings_of(sampling: Json) -> Json:
    """Those of a call's settings that Inspect has a name for."""
    known = {name: sampling[name] for name, kinds in _SETTINGS.items() if type(sampling.get(name)) in kinds}
    effort = sampling.get("reasoning_effort")
    return known | present(reasoning_effort=effort if effort in _EFFORTS else None)


def usage_of(usage: Usage) -> Json:
    return present(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        total_tokens=usage.total_tokens,
        input_tokens_cache_read=usage.cached_input_tokens,
        input_tokens_cache_write=usage.cache_write_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        total_cost=usage.cost,
    )
