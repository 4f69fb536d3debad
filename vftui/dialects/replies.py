"""The parts of a reply that every dialect reads alike: its id, its model, and why it ended."""

from vftui.core.calls import BLOCKED, MALFORMED, PAUSED, Response, Usage
from vftui.core.messages import AssistantMessage
from vftui.core.text import Json, one_line
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.fields import string

_FAULT = "fault"
_MEANINGS = {
    "stop": (
        *("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "stop_token", "complete"),
        *("completed", "tool_calls", "tool_call", "tool_use", "function_call"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "max_messages", "model_length", "repetition"),
        *("model_context_window_exceeded", "reasoning_deadline_exceeded"),
    ),
    BLOCKED: (
        *("content_filter", "content_filtered", "refusal", "safety", "image_safety", "recitation"),
        *("blocklist", "prohibited_content", "spii", "sensitive", "guardrail_intervened"),
    ),
    MALFORMED: (
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call", "malformed_tool_use"),
        "schema_enforcement_failed",
    ),
    PAUSED: ("pause_turn", "compaction"),
    _FAULT: ("error", "abort", "network_error", "insufficient_system_resource", "server_timeout"),
}
_MEANING_OF = {word: meaning for meaning, words in _MEANINGS.items() for word in words}


def response_from(body: Json, message: AssistantMessage, finish: str, usage: Usage | None) -> Response:
    """The response, with the id and model that every dialect's body gives under the same keys."""
    reply_id, model = string(body.get("id")), string(body.get("model"))
    return Response(message=message, finish_reason=finish, usage=usage, id=reply_id, model=model)


def read_finish_reason(reason: str, message: AssistantMessage, usage: Usage | None, native: str = "") -> str:
    """The finish reason as `Response` has it. Raises Failure for a fault of the endpoint, or an unknown reason.

    `native` is the provider's own word, which a gateway gives beside its coarser one.
    """
    meaning = _meaning(native) if native else None
    if meaning not in (BLOCKED, MALFORMED):
        meaning = _meaning(reason)
    if meaning == "stop":
        return "tool_calls" if message.tool_calls else "stop"
    if meaning is not None and meaning != _FAULT:
        return meaning
    shown = one_line(reason, 80)
    if meaning == _FAULT:
        why = f"the endpoint gave up on the reply (finish reason '{shown}')"
        raise Failure(FailureKind.TRANSIENT, why, usage=usage)
    why = f"the reply ended for an unknown reason ('{shown}'), so it may not be the model's whole answer"
    raise Failure(FailureKind.UNUSABLE, why, usage=usage)


def _meaning(reason: str) -> str | None:
    # Gemini adds a detail, as in "content_filter: PROHIBITED_CONTENT".
    return _MEANING_OF.get(reason.partition(":")[0].strip().lower())
