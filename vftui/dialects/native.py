"""A reply in the endpoint's own terms, for a task that looks past the core message."""

from vftui.core.messages import AssistantMessage
from vftui.core.text import Json
from vftui.dialects.chat import turns
from vftui.dialects.fields import section
from vftui.dialects.messages import blocks
from vftui.dialects.responses import items

_CORE = ("text", "tool_use")


def native_items(reply: AssistantMessage) -> list[Json] | None:
    """All of its output items in Responses, its other blocks in Messages, and else its `reasoning_details`."""
    state = reply.provider_state or {}
    if "responses" in state:
        return items.write_assistant(reply, {}, [])
    if "messages" in state:
        return [block for block in blocks.write_assistant(reply, []) if block["type"] not in _CORE] or None
    return turns.write_assistant(reply, section(state, "chat")).get("reasoning_details") or None
