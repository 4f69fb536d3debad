"""Messages and tools, in the one form that every dialect is normalised into."""

from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from vftui.core.text import Json


class StrictBaseModel(BaseModel):
    """A pydantic model that refuses unknown keys."""

    # Most models go unused in any one command, so each is built on first use.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class TextContentPart(StrictBaseModel):
    type: Literal["text"] = "text"
    text: str


class ImageUrlSource(StrictBaseModel):
    url: str
    detail: str | None = None


class ImageUrlContentPart(StrictBaseModel):
    type: Literal["image_url"] = "image_url"
    image_url: ImageUrlSource


ContentPart = Annotated[TextContentPart | ImageUrlContentPart, Field(discriminator="type")]
MessageContent = str | list[ContentPart]


class ToolCall(StrictBaseModel):
    id: str
    name: str
    arguments: str
    """JSON text, exactly as the model wrote it. It may be invalid."""


class Tool(StrictBaseModel):
    name: str
    description: str = ""
    parameters: Json = Field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool | None = None


# Left out when unset, so that the key of a task whose messages have no name does not depend on this field.
_Speaker = Annotated[str | None, Field(exclude_if=lambda name: name is None)]


class SystemMessage(StrictBaseModel):
    role: Literal["system"] = "system"
    content: MessageContent
    name: _Speaker = None


class UserMessage(StrictBaseModel):
    role: Literal["user"] = "user"
    content: MessageContent
    name: _Speaker = None


class AssistantMessage(StrictBaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    provider_state: Json | None = None
    """What the endpoint wants back on later turns (signatures, unknown fields), by dialect name."""
    name: _Speaker = None


class ToolMessage(StrictBaseModel):
    role: Literal["tool"] = "tool"
    tool_call_id: str
    content: MessageContent
    name: str | None = None


Message = Annotated[SystemMessage | UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]
Messages = list[Message]

_BY_ROLE: dict[str, type[Message]] = {
    "system": SystemMessage,
    "user": UserMessage,
    "assistant": AssistantMessage,
    "tool": ToolMessage,
}


def parse_message(value: Any) -> Message:
    """A message from a message or its dict."""
    if isinstance(value, SystemMessage | UserMessage | AssistantMessage | ToolMessage):
        return value
    kind = _BY_ROLE.get(str(value.get("role"))) if isinstance(value, dict) else None
    if kind is None:
        raise ValueError(f"a message needs a role of {', '.join(_BY_ROLE)}; got {value!r:.80}")
    return kind.model_validate(value)


def as_messages(prompt: str | Iterable[Any]) -> Messages:
    if isinstance(prompt, str):
        return [UserMessage(content=prompt)]
    return [parse_message(item) for item in prompt]


def to_dict(model: BaseModel) -> Json:
    return model.model_dump(exclude_none=True)


def speaker_of(message: Message) -> str | None:
    """The name that a message is sent under. A tool result's name is only a note in the trace."""
    return None if isinstance(message, ToolMessage) else message.name or None


def text_of(content: MessageContent | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part.text for part in content if isinstance(part, TextContentPart))


def images_of(content: MessageContent | None) -> list[str]:
    if content is None or isinstance(content, str):
        return []
    return [part.image_url.url for part in content if isinstance(part, ImageUrlContentPart)]


def calls_of(message: Message) -> list[ToolCall]:
    return (message.tool_calls or []) if isinstance(message, AssistantMessage) else []


def fingerprint(message: Message) -> Hashable:
    """A key that is equal for a message and any cosmetic echo of it.

    Agents drop reasoning, trim text and even edit tool arguments when they send a reply back, so a
    reply with tool calls is known by their ids alone.
    """
    if isinstance(message, AssistantMessage):
        if message.tool_calls:
            return ("calls", *sorted(call.id for call in message.tool_calls))
        return ("assistant", (message.content or "").strip())
    source = message.tool_call_id if message.role == "tool" else message.name
    return (message.role, source, text_of(message.content).strip(), *images_of(message.content))
