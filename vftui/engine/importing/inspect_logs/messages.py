"""A sample's messages in vftui's form, with the texts that Inspect stores apart put back."""

from typing import Any

from vftui.core.errors import InputError
from vftui.core.messages import (
    AssistantMessage,
    ContentPart,
    ImageUrlContentPart,
    ImageUrlSource,
    Message,
    MessageContent,
    SystemMessage,
    TextContentPart,
    ToolCall,
    ToolMessage,
    UserMessage,
    text_of,
)
from vftui.core.text import Json, map_scalars, to_json, to_json_text
from vftui.engine.importing.inspect_logs.shapes import ChatMessage, ModelEvent, Sample
from vftui.engine.importing.parsing import checked

MOST_CHARS, MOST_SENT = 1 << 30, 20_000_000
"""A few references can stand for any amount. These bound a sample's text, and the messages of all its requests."""

_REFERENCES = ("attachment://", "tc://")
_REASONING = "reasoning"


class Messages:
    """Reads the messages of one sample. Each is read once, however many requests hold it."""

    def __init__(self, sample: Sample, where: str) -> None:
        self._sample, self._where = sample, where
        self._known: dict[bytes, Message] = {}
        self._chars = self._sent = 0
        self._pool = [self.one(each) for each in sample.events_data.messages]

    def resolved(self, value: Any) -> Any:
        """JSON with each attachment in the place of its reference."""
        return map_scalars(value, self._attachment) if self._sample.attachments else value

    def one(self, data: Json) -> Message:
        if (key := to_json(data)) not in self._known:
            where = f"{self._where}, a message"
            self._known[key] = _message(checked(ChatMessage, self.resolved(data), where), where)
        return self._known[key]

    def request(self, event: ModelEvent) -> list[Message]:
        if event.input_refs is None:
            return [self.one(each) for each in event.input]
        self._sent += sum(max(0, min(end, len(self._pool)) - start) for start, end in event.input_refs)
        if self._sent > MOST_SENT:
            raise InputError(
                f"{self._where} has over {MOST_SENT:,} messages in its requests, which is the limit."
            )
        return [each for start, end in event.input_refs for each in self._pool[start:end]]

    def _attachment(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith(_REFERENCES)):
            return value
        text = self._sample.attachments.get(value.partition("://")[2], value)
        self._chars += len(text)
        if self._chars > MOST_CHARS:
            raise InputError(f"{self._where} has over {MOST_CHARS >> 30} GB of text, which is the limit.")
        return text


def _message(message: ChatMessage, where: str) -> Message:
    content = _content(message.content)
    if message.role == "system":
        return SystemMessage(content=content)
    if message.role == "user":
        return UserMessage(content=content)
    if message.role == "tool":
        if error := message.error:  # The model is sent this in place of the result.
            content = f"Error: {error if isinstance(error, str) else error.message}"
        return ToolMessage(tool_call_id=str(message.tool_call_id), content=content, name=message.function)
    if message.role != "assistant":
        raise InputError(f"{where} has the role {message.role!r:.40}, which Inspect does not write.")
    parts = [] if isinstance(message.content, str) else message.content
    thoughts = [message.reasoning, *(_thought(part) for part in parts if part.get("type") == _REASONING)]
    calls = [
        ToolCall(id=call.id, name=call.function, arguments=to_json_text(call.arguments))
        for call in message.tool_calls
    ]
    return AssistantMessage(
        content=text_of(content) or None,
        reasoning_content="\n".join(filter(None, thoughts)) or None,
        tool_calls=calls or None,
    )


def _thought(part: Json) -> str:
    """The text of a reasoning part, or its summary if the reasoning is redacted and so is ciphertext."""
    return str((not part.get("redacted") and part.get(_REASONING)) or part.get("summary") or "")


def _content(content: str | list[Json]) -> MessageContent:
    if isinstance(content, str):
        return content
    return [_part(part) for part in content if part.get("type") != _REASONING]


def _part(part: Json) -> ContentPart:
    """A content part. What a trace cannot hold, such as audio or an image that was not logged, is named in brackets."""
    kind, image = part.get("type"), str(part.get("image"))
    if kind == "image" and image.startswith(("data:", "https://", "http://")):
        return ImageUrlContentPart(image_url=ImageUrlSource(url=image))
    if kind == "text":
        return TextContentPart(text=str(part.get("text") or ""))
    if kind == "tool_use":
        outcome = part.get("error") or part.get("result") or ""
        return TextContentPart(text=f"[{part.get('name')}: {part.get('arguments')}]\n{outcome}".strip())
    return TextContentPart(text=f"[{kind}]")
