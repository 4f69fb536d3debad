"""One request to a model and its response, free of any dialect."""

from pydantic import Field

from vftui.core.messages import AssistantMessage, Messages, Tool
from vftui.core.models import StrictBaseModel
from vftui.core.text import Json
from vftui.core.usage import Usage


class Request(StrictBaseModel):
    messages: Messages
    tools: list[Tool] | None = None
    settings: Json = Field(default_factory=dict)
    """Sampling and tool settings under their Chat Completions names, with `max_tokens` for the output limit."""


class Response(StrictBaseModel):
    message: AssistantMessage
    finish_reason: str = "stop"
    """stop, length, tool_calls or content_filter."""
    usage: Usage | None = None
    """None when the endpoint did not say. `cost` is the endpoint's own figure, if it gave one."""
    id: str = ""
    model: str = ""
