"""The normal form of message content and tools, which every dialect reads into."""

from vftui.core.messages import (
    AssistantMessage,
    ContentPart,
    ImageUrlContentPart,
    ImageUrlSource,
    Message,
    MessageContent,
    Messages,
    SystemMessage,
    TextContentPart,
    Tool,
    ToolMessage,
    UserMessage,
    calls_of,
    speaker_of,
    text_of,
)
from vftui.core.text import Json, content_key
from vftui.dialects.fields import maybe, need, note, without

FOLDED_SYSTEM = "system role after the first turn"


def normal(parts: list[ContentPart]) -> MessageContent:
    """Content in its normal form: without empty texts, and a plain string if it is only one text."""
    parts = [part for part in parts if not isinstance(part, TextContentPart) or part.text]
    if len(parts) == 1 and isinstance(parts[0], TextContentPart):
        return parts[0].text
    return parts or ""


def parts_of(content: MessageContent) -> list[ContentPart]:
    if isinstance(content, str):
        return [TextContentPart(text=content)] if content else []
    return content


def image_part(url: str, detail: str | None = None) -> ImageUrlContentPart:
    return ImageUrlContentPart(image_url=ImageUrlSource(url=url, detail=None if detail == "auto" else detail))


def placeholder_for(kind: str, part: Json, untranslatable: list[str]) -> TextContentPart:
    """A placeholder for a part that core types cannot hold, with a hash that tells it from others of its kind."""
    note(untranslatable, f"{kind} content")
    return TextContentPart(text=f"[{kind} {content_key(without(part, 'cache_control', 'id'))[:8]}]")


def read_tool(source: Json, schema_key: str, where: str) -> Tool:
    return Tool(
        name=need(source, "name", str, where),
        description=maybe(source, "description", str, where) or "",
        parameters=maybe(source, schema_key, dict, where) or {"type": "object", "properties": {}},
        strict=maybe(source, "strict", bool, where) or None,
    )


def write_tool(tool: Tool, schema_key: str) -> Json:
    written: Json = {"name": tool.name, "description": tool.description, schema_key: tool.parameters}
    return written if tool.strict is None else {**written, "strict": tool.strict}


def rewritten(before: AssistantMessage, after: AssistantMessage) -> bool:
    """Whether two replies differ in more than tool-call ids."""

    def words(message: AssistantMessage) -> object:
        calls = [(call.name, call.arguments) for call in calls_of(message)]
        return message.content or "", message.reasoning_content or "", calls

    return words(before) != words(after)


def joined(first: MessageContent, second: MessageContent) -> MessageContent:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}" if first and second else first or second
    return [*parts_of(first), *parts_of(second)]


def without_names(messages: Messages, dropped: list[str]) -> Messages:
    """The messages without their speakers' names, for a dialect that has no `name`."""
    if not any(map(speaker_of, messages)):
        return messages
    note(dropped, "message name")
    return [m.model_copy(update={"name": None}) if speaker_of(m) else m for m in messages]


def fold(messages: Messages, dropped: list[str], lift_images: bool) -> Messages:
    """Leave one system message at most, the first: most chat templates refuse any other.

    Later ones become user text, and so do the images of tool results if `lift_images`. Both wait for the
    end of a run of tool results, which nothing may interrupt. A system message with a name stays as it is,
    since joining it to another would lose who said it.
    """
    folded: Messages = []
    held: MessageContent = ""
    for message in messages:
        if isinstance(message, SystemMessage):
            text = text_of(message.content)
            if any(isinstance(part, ImageUrlContentPart) for part in parts_of(message.content)):
                note(dropped, "image in a system message")
            if message.name:
                _release(folded, held, SystemMessage(content=text, name=message.name))
                held = ""
            elif not folded or (isinstance(folded[-1], SystemMessage) and folded[-1].name):
                folded.append(SystemMessage(content=text))
            elif isinstance(folded[-1], SystemMessage):
                folded[-1] = SystemMessage(content=joined(folded[-1].content, text))
            elif text:
                note(dropped, FOLDED_SYSTEM)
                held = joined(held, f"<system>\n{text}\n</system>")
        elif isinstance(message, ToolMessage):
            if lift_images and not isinstance(message.content, str):
                images: list[ContentPart] = [p for p in message.content if isinstance(p, ImageUrlContentPart)]
                if images:
                    caption = TextContentPart(text=f"Images from tool call {message.tool_call_id}:")
                    held = joined(held, [caption, *images])
                text = text_of(message.content) or ("The images follow." if images else "")
                message = message.model_copy(update={"content": text})
            folded.append(message)
        else:
            _release(folded, held, message)
            held = ""
    _release(folded, held, None)
    return folded


def _release(folded: Messages, held: MessageContent, following: Message | None) -> None:
    if held and isinstance(folded[-1], UserMessage):
        folded[-1] = UserMessage(content=joined(folded[-1].content, held), name=folded[-1].name)
    elif held and isinstance(following, UserMessage):
        following = UserMessage(content=joined(held, following.content), name=following.name)
    elif held:
        folded.append(UserMessage(content=held))
    if following is not None:
        folded.append(following)
