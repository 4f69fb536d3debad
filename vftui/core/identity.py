"""When two messages are the same message."""

from collections.abc import Hashable

from vftui.core.messages import AssistantMessage, Message, images_of, text_of


def fingerprint(message: Message) -> Hashable:
    """Equal for a message and any cosmetic echo of it.

    Agents drop reasoning, trim text and even edit tool arguments when they send a reply back, so a
    reply with tool calls is known by their ids alone.
    """
    if isinstance(message, AssistantMessage):
        if message.tool_calls:
            return ("calls", *sorted(call.id for call in message.tool_calls))
        return ("assistant", (message.content or "").strip())
    source = message.tool_call_id if message.role == "tool" else message.name
    return (message.role, source, text_of(message.content).strip(), *images_of(message.content))
