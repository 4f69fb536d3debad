"""One request to a model and its response, free of any dialect."""

from pydantic import Field

from vftui.core.messages import AssistantMessage, Messages, Tool
from vftui.core.models import StrictBaseModel
from vftui.core.text import Json
from vftui.core.usage import Usage

BLOCKED = "content_filter"
"""The finish reason of a reply that the provider's filter cut off, or never let begin."""
MALFORMED = "malformed_tool_call"
"""That of a reply in which the server could not read the model's tool call."""
PAUSED = "pause_turn"
"""That of a turn which the provider broke off, for the harness to send back."""


class Request(StrictBaseModel):
    messages: Messages
    tools: list[Tool] | None = None
    settings: Json = Field(default_factory=dict)
    """Sampling and tool settings under their Chat Completions names, with `max_tokens` for the output limit."""


class Response(StrictBaseModel):
    message: AssistantMessage
    finish_reason: str = "stop"
    """stop, length, tool_calls, or one of those above."""
    usage: Usage | None = None
    """None when the endpoint did not say. `cost` is the endpoint's own figure, if it gave one."""
    id: str = ""
    model: str = ""
