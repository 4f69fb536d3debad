"""Content blocks, to and from core content."""

from collections.abc import Iterable

from vftui.core.messages import (
    AssistantMessage,
    ContentPart,
    MessageContent,
    TextContentPart,
    ToolCall,
    ToolMessage,
    calls_of,
)
from vftui.core.text import Json
from vftui.dialects.base import Incoming
from vftui.dialects.content import image_part, normal, parts_of, placeholder_for
from vftui.dialects.fields import (
    arguments_object,
    arguments_text,
    maybe,
    need,
    note,
    objects,
    only,
    section,
    string,
    without,
)
from vftui.dialects.layout import PARAGRAPH, TextJoiner, TextSplitter, layout_of, state_for, state_for_rewrite

Blocks = Iterable[tuple[str, Json]]
_REASONING = ("thinking", "redacted_thinking")
_PLAIN = ("text", "thinking", "tool_use")


def blocks_in(parent: Json, key: str, where: str) -> list[tuple[str, Json]]:
    if isinstance(text := parent.get(key), str):
        return [(where, {"type": "text", "text": text})]
    return list(objects(parent, key, where))


def read_content(blocks: Blocks, incoming: Incoming) -> MessageContent:
    return normal([_read_part(block, at, incoming) for at, block in blocks])


def _read_part(block: Json, where: str, incoming: Incoming) -> ContentPart:
    kind, source = need(block, "type", str, where), section(block, "source")
    if kind == "text":
        return TextContentPart(text=need(block, "text", str, where))
    at = f"{where}.source"
    if kind == "image" and source.get("type") == "base64":
        return image_part(
            f"data:{need(source, 'media_type', str, at)};base64,{need(source, 'data', str, at)}"
        )
    if kind == "image" and source.get("type") == "url":
        return image_part(need(source, "url", str, at))
    if kind == "document" and source.get("type") == "text":
        pieces = (string(block.get("title")), string(block.get("context")), need(source, "data", str, at))
        return TextContentPart(text=PARAGRAPH.join(filter(None, pieces)))
    if kind == "tool_reference":
        return TextContentPart(text=f"The tool {need(block, 'tool_name', str, where)} is now available.")
    if kind in ("tool_addition", "tool_removal") and (name := changed_tool(block)):
        return TextContentPart(
            text=f"The tool {name} is {'now' if kind == 'tool_addition' else 'no longer'} available."
        )
    return placeholder_for(kind, block, incoming.untranslatable)


def changed_tool(block: Json) -> str:
    tool = section(block, "tool")
    return string((section(tool, "definition") or tool).get("name"))


def read_assistant(blocks: Blocks, dropped: list[str]) -> tuple[AssistantMessage, list[Json]]:
    """Read an assistant turn's blocks. Returns the message, and its layout."""
    # Citations split a sentence into blocks, so texts are joined with nothing between them.
    texts = {"text": TextJoiner(""), "thinking": TextJoiner(PARAGRAPH)}
    calls, layout = [], []
    for at, block in blocks:
        kind = need(block, "type", str, at)
        if kind in texts:
            block = {**block, kind: texts[kind].add(need(block, kind, str, at))}
        elif kind == "tool_use":
            arguments = arguments_text(block.get("input")) or "{}"
            calls.append(
                ToolCall(id=string(block.get("id")), name=need(block, "name", str, at), arguments=arguments)
            )
            block = without(block, "id", "name", "input")
        if kind not in _PLAIN:
            note(dropped, f"{kind} block")
        layout.append({key: value for key, value in block.items() if value is not None})
    message = AssistantMessage(
        content=texts["text"].text(), reasoning_content=texts["thinking"].text(), tool_calls=calls or None
    )
    return message, layout


def state_of(message: AssistantMessage, layout: list[Json]) -> Json | None:
    plain: list[Json] = [{"type": "text", "text": len(message.content)}] if message.content else []
    plain += [{"type": "tool_use"}] * len(calls_of(message))
    return None if layout == plain else state_for("messages", message, layout)


def write_assistant(message: AssistantMessage, dropped: list[str] | None) -> list[Json]:
    """A reply as blocks. Pass `dropped` for an endpoint, which refuses unsigned reasoning, and None for a harness."""
    layout, whole = layout_of("messages", message, _REASONING)
    if not whole:
        if message.reasoning_content and not layout:
            if dropped is None:
                layout = [{"type": "thinking", "thinking": len(message.reasoning_content), "signature": ""}]
            else:
                note(dropped, "unsigned reasoning")
        layout = [*layout, {"type": "text", "text": len(message.content or "")}]
        layout += [{"type": "tool_use"}] * len(calls_of(message))
    texts = {
        "text": TextSplitter(message.content, ""),
        "thinking": TextSplitter(message.reasoning_content, PARAGRAPH),
    }
    calls, blocks = iter(calls_of(message)), []
    for block in layout:
        kind = block["type"]
        if kind == "tool_use":
            call = next(calls)
            block = {**block, "id": call.id, "name": call.name, "input": arguments_object(call.arguments)}
        elif kind in texts:
            block = {**block, kind: texts[kind].take(block[kind])}
        # An endpoint refuses a block of only white space, though the model may have written one.
        if kind != "text" or (block["text"] if dropped is None else block["text"].strip()):
            blocks.append(block)
    return blocks


def rewrite_assistant(blocks: Blocks, message: AssistantMessage, dropped: list[str] | None) -> list[Json]:
    """`message` in the place of `blocks`, of which only the signed reasoning stays."""
    before, layout = read_assistant(blocks, [])
    signed = [
        only(block, "type", "thinking", "signature", "data")
        for block in layout
        if block["type"] in _REASONING
    ]
    state = state_for_rewrite("messages", before, signed)
    return write_assistant(message.model_copy(update={"provider_state": state}), dropped)


def write_content(content: MessageContent) -> list[Json]:
    parts = [part for part in parts_of(content) if not isinstance(part, TextContentPart) or part.text]
    # A block of only white space is refused. If that is all there is, the refusal is better than a lost turn.
    said = [part for part in parts if not isinstance(part, TextContentPart) or part.text.strip()]
    return [_write_part(part) for part in said or parts]


def _write_part(part: ContentPart) -> Json:
    if isinstance(part, TextContentPart):
        return {"type": "text", "text": part.text}
    url = part.image_url.url
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    head, _, data = url.partition(",")
    media_type = head.removeprefix("data:").partition(";")[0]
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def write_result(message: ToolMessage) -> Json:
    content = message.content if isinstance(message.content, str) else write_content(message.content)
    return {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}


def read_result(block: Json, where: str, incoming: Incoming) -> ToolMessage:
    if maybe(block, "is_error", bool, where):
        note(incoming.dropped, "tool_result.is_error")
    content = read_content(blocks_in(block, "content", where), incoming)
    return ToolMessage(tool_call_id=need(block, "tool_use_id", str, where), content=content)
