"""Items and their content, to and from core messages. One assistant turn is a run of items."""

from collections.abc import Iterable, Mapping

from vftui.core.messages import AssistantMessage, ContentPart, MessageContent, TextContentPart, calls_of
from vftui.core.text import Json
from vftui.dialects.content import image_part, normal, placeholder_for
from vftui.dialects.fields import maybe, need, note, objects, only
from vftui.dialects.layout import PARAGRAPH, TextJoiner, TextSplitter, layout_of, state_for_rewrite
from vftui.dialects.responses.tools import is_call, read_call, write_call

Items = Iterable[tuple[str, Json]]
_TEXT_KEYS = {
    **dict.fromkeys(("input_text", "output_text", "text", "summary_text", "reasoning_text"), "text"),
    "refusal": "refusal",
}


def kind_of(item: Json, where: str) -> str:
    return maybe(item, "type", str, where) or ("message" if "role" in item else "item_reference")


def read_content(parent: Json, key: str, where: str, untranslatable: list[str]) -> MessageContent:
    if not isinstance(parent.get(key), list):
        return need(parent, key, str, where)
    parts: list[ContentPart] = []
    for at, part in objects(parent, key, where):
        kind = need(part, "type", str, at)
        if kind in _TEXT_KEYS:
            parts.append(TextContentPart(text=need(part, _TEXT_KEYS[kind], str, at)))
        elif kind == "encrypted_content":
            # Codex hands a subagent its task under this name, as the model wrote it.
            parts.append(TextContentPart(text=need(part, kind, str, at)))
        elif kind == "input_image" and (url := maybe(part, "image_url", str, at)):
            detail = maybe(part, "detail", str, at)
            parts.append(image_part(url, "high" if detail == "original" else detail))
        else:
            parts.append(placeholder_for(kind, part, untranslatable))
    return normal(parts)


def write_content(content: MessageContent) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, TextContentPart)
        else {
            "type": "input_image",
            "image_url": part.image_url.url,
            "detail": part.image_url.detail or "auto",
        }
        for part in content
    ]


def read_assistant(items: Items, dropped: list[str]) -> tuple[AssistantMessage, list[Json]]:
    """Read an assistant turn's items. Returns the message, and its layout."""
    said, thought = TextJoiner(PARAGRAPH), TextJoiner(PARAGRAPH)
    calls, layout = [], []
    for at, item in items:
        kind = kind_of(item, at)
        if kind == "message":
            if isinstance(text := item.get("content"), str):
                item = {**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}
            item = {**item, "content": _join_texts(item, "content", at, said)}
        elif kind == "reasoning":
            item = {**item, _reasoning_key(item): _join_texts(item, _reasoning_key(item), at, thought)}
        elif is_call(item):
            call, item = read_call(item, at)
            calls.append(call)
        else:
            note(dropped, f"{kind} item")
        layout.append({**only(item, *item), "type": kind})
    message = AssistantMessage(
        content=said.text(), reasoning_content=thought.text(), tool_calls=calls or None
    )
    return message, layout


def _reasoning_key(item: Json) -> str:
    """The reasoning itself where the endpoint gives it, else its summary."""
    return "content" if item.get("content") else "summary"


def _join_texts(item: Json, key: str, where: str, joiner: TextJoiner) -> list[Json]:
    parts = []
    for at, part in objects(item, key, where):
        if name := _TEXT_KEYS.get(need(part, "type", str, at)):
            part = {**part, name: joiner.add(need(part, name, str, at))}
            part.pop("logprobs", None)
        parts.append(part)
    return parts


def _split_texts(item: Json, key: str, splitter: TextSplitter) -> Json:
    parts = [
        {**part, name: splitter.take(part[name])} if (name := _TEXT_KEYS.get(part["type"])) else part
        for part in item[key]
    ]
    return {**item, key: parts}


def write_assistant(
    message: AssistantMessage, routes: Mapping[str, Json], dropped: list[str] | None
) -> list[Json]:
    """A reply as items. Pass `dropped` for an endpoint, which takes only its own reasoning, and None for a harness."""
    layout, whole = layout_of("responses", message, ("reasoning",))
    said, thought = (
        TextSplitter(message.content, PARAGRAPH),
        TextSplitter(message.reasoning_content, PARAGRAPH),
    )
    calls, items = iter(calls_of(message)), []
    for item in layout:
        if item["type"] == "message":
            item = _split_texts(item, "content", said)
        elif item["type"] == "reasoning":
            item = _split_texts(item, _reasoning_key(item), thought)
        elif is_call(item):
            item = write_call(next(calls), item)
        items.append(item)
    if whole:
        return items
    if message.reasoning_content and not items:
        if dropped is None:
            summary = [{"type": "summary_text", "text": message.reasoning_content}]
            items.append({"type": "reasoning", "summary": summary})
        else:
            note(dropped, "unsigned reasoning")
    if message.content or not (message.tool_calls or items):
        text = message.content or ""
        content = [{"type": "output_text", "text": text, "annotations": []}] if dropped is None else text
        items.append({"type": "message", "role": "assistant", "content": content})
    return items + [write_call(call, routes.get(call.name)) for call in calls]


def rewrite_assistant(
    items: Items, message: AssistantMessage, routes: Mapping[str, Json], dropped: list[str] | None
) -> list[Json]:
    """`message` in the place of `items`, of which only the reasoning and the kinds of call stay."""
    before, layout = read_assistant(items, [])
    called = (only(item, "type", "name", "namespace") for item in layout if is_call(item))
    routes = {**routes, **{call.name: route for call, route in zip(calls_of(before), called, strict=True)}}
    reasoning = [
        only(item, "type", "id", "summary", "content", "encrypted_content")
        for item in layout
        if item["type"] == "reasoning"
    ]
    state = state_for_rewrite("responses", before, reasoning)
    return write_assistant(message.model_copy(update={"provider_state": state}), routes, dropped)
