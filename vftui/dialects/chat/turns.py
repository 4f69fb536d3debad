"""One Chat Completions message, to and from a core message."""

from vftui.core.messages import (
    AssistantMessage,
    ContentPart,
    Message,
    MessageContent,
    SystemMessage,
    TextContentPart,
    ToolCall,
    ToolMessage,
    UserMessage,
    calls_of,
    to_dict,
)
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.content import image_part, normal, placeholder_for
from vftui.dialects.fields import arguments_text, maybe, need, note, objects, only, section, string, without

REASONING_KEYS = ("reasoning_content", "reasoning")
_IN_CORE_MESSAGE = ("role", "content", "tool_calls", "function_call", "refusal", *REASONING_KEYS)
_USELESS_LATER = ("annotations", "audio")
_NOT_STATE = (*_IN_CORE_MESSAGE, *_USELESS_LATER)


def read_message(source: Json, where: str, incoming: Incoming) -> Message:
    role = need(source, "role", str, where)
    name = string(source.get("name")) or None
    if role == "assistant":
        message = read_assistant(source, where)
        return message.model_copy(update={"name": name}) if name else message
    content = _read_content(source, where, incoming.untranslatable)
    if role == "tool":
        return ToolMessage(tool_call_id=need(source, "tool_call_id", str, where), content=content)
    if role == "function":
        note(incoming.untranslatable, "function role")
        return ToolMessage(tool_call_id=need(source, "name", str, where), content=content)
    if role == "user":
        return UserMessage(content=content, name=name)
    if role in ("system", "developer"):
        return SystemMessage(content=content, name=name)
    raise BadRequest(f"{where}.role must be system, developer, user, assistant or tool, not {role!r:.40}")


def _read_content(source: Json, where: str, untranslatable: list[str]) -> MessageContent:
    if not isinstance(source.get("content"), list):
        if source["role"] in ("tool", "function"):
            return maybe(source, "content", str, where) or ""
        return need(source, "content", str, where)
    parts: list[ContentPart] = []
    for at, part in objects(source, "content", where):
        kind = need(part, "type", str, at)
        if kind == "text":
            parts.append(TextContentPart(text=need(part, "text", str, at)))
        elif kind == "image_url" and isinstance(part.get(kind), str):
            parts.append(image_part(part[kind]))
        elif kind == "image_url":
            link, at = need(part, kind, dict, at), f"{at}.{kind}"
            parts.append(image_part(need(link, "url", str, at), maybe(link, "detail", str, at)))
        else:
            parts.append(placeholder_for(kind, part, untranslatable))
    return normal(parts)


def read_assistant(source: Json, where: str) -> AssistantMessage:
    reasoning = string(source.get("reasoning_content")) or string(source.get("reasoning"))
    if isinstance(source.get("content"), list):
        parts = [part for _, part in objects(source, "content", where)]
        text = "".join(string(part.get("text")) or string(part.get("refusal")) for part in parts)
        reasoning = reasoning or "".join(map(_thinking, parts))
    else:
        text = maybe(source, "content", str, where) or ""
    calls = [_read_call(call, at) for at, call in objects(source, "tool_calls", where)]
    if legacy := maybe(source, "function_call", dict, where):
        calls.append(_read_call({"id": legacy.get("name"), "function": legacy}, where))
    return AssistantMessage(
        content=text or string(source.get("refusal")) or None,
        reasoning_content=reasoning or None,
        tool_calls=calls or None,
    )


def _thinking(part: Json) -> str:
    """The reasoning in a content part. Mistral sends it as a part that has parts of its own."""
    thinking = part.get("thinking")
    if isinstance(thinking, list):
        return "".join(string(piece.get("text")) for piece in thinking if isinstance(piece, dict))
    return string(thinking)


def _read_call(call: Json, where: str) -> ToolCall:
    kind = "custom" if call.get("type") == "custom" else "function"
    inner = need(call, kind, dict, where)
    arguments = {"input": string(inner.get("input"))} if kind == "custom" else inner.get("arguments")
    name = need(inner, "name", str, f"{where}.{kind}")
    return ToolCall(id=string(call.get("id")), name=name, arguments=arguments_text(arguments))


def state_of(source: Json, message: AssistantMessage) -> Json | None:
    """What a reply holds beyond the core message, for the endpoint to have back."""
    state: Json = {}
    if fields := {key: value for key, value in source.items() if key not in _NOT_STATE and value}:
        state["fields"] = fields
        if isinstance(details := fields.get("reasoning_details"), list):
            fields["reasoning_details"] = _swap_text(details, message.reasoning_content, True)
    if source.get("reasoning") and message.reasoning_content:
        state["reasoning_keys"] = [key for key in REASONING_KEYS if source.get(key)]
    extras = [
        without(call, "id", "type", "index", "function", "custom") for call in source.get("tool_calls") or ()
    ]
    if any(extras):
        state["calls"] = extras
    return {"chat": state} if state else None


def _swap_text(details: list[object], old: object, new: object) -> list[object]:
    """Swap the reasoning that OpenRouter's signed `reasoning_details` repeat. In the state, `true` stands for it."""
    return [
        {**detail, "text": new} if old and isinstance(detail, dict) and detail.get("text") == old else detail
        for detail in details
    ]


def write_message(message: Message) -> Json:
    if isinstance(message, AssistantMessage):
        return write_assistant(message, section(message.provider_state or {}, "chat"))
    content = message.content
    written: Json = {
        "role": message.role,
        "content": content if isinstance(content, str) else [to_dict(part) for part in content],
    }
    if isinstance(message, ToolMessage):
        written["tool_call_id"] = message.tool_call_id
    elif message.name:
        written["name"] = message.name
    return written


def write_assistant(message: AssistantMessage, state: Json) -> Json:
    calls = calls_of(message)
    written = {
        **section(state, "fields"),
        "role": "assistant",
        "content": message.content or (None if calls else ""),
    }
    if message.name:
        written["name"] = message.name
    if isinstance(details := written.get("reasoning_details"), list):
        written["reasoning_details"] = _swap_text(details, True, message.reasoning_content or "")
    if message.reasoning_content:
        written |= dict.fromkeys(state.get("reasoning_keys") or REASONING_KEYS[:1], message.reasoning_content)
    if calls:
        extras = state.get("calls") or []
        written["tool_calls"] = [
            {
                **(extras[index] if index < len(extras) else {}),
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(calls)
        ]
    return written


def rewrite_assistant(source: Json, message: AssistantMessage) -> Json:
    """`message` in the place of `source`. Unknown fields go, since any of them may repeat the old text."""
    before = read_assistant(source, "message")
    state = section(state_of(source, before) or {}, "chat")
    same_reasoning = (before.reasoning_content or "") == (message.reasoning_content or "")
    signed = only(section(state, "fields"), "reasoning_details", "thinking_blocks") if same_reasoning else {}
    extras = [only(extra, "extra_content") for extra in state.get("calls", ())]
    return write_assistant(message, {**state, "fields": signed, "calls": extras})
