"""Replies that the provider stopped: by its filter, or because it could not read the model's tool call.

One provider says so with a finish reason and another with an HTTP error. Both become a stored reply, so that they
are treated alike, and so that a resume replays it and never asks again.
"""

from vftui.core.calls import BLOCKED, MALFORMED, ModelCall, Response
from vftui.core.errors import BlockedError
from vftui.core.messages import AssistantMessage
from vftui.core.secrets import redact
from vftui.core.text import Json, one_line
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.fields import section, string

_WHY = "stopped"
"""The key, in a reply's `provider_state`, of the provider's own words."""


def reply_for(failure: Failure, call: ModelCall) -> Response | None:
    """The reply that an error stands for, if it is about what was asked or written and not about the call."""
    message = AssistantMessage(provider_state={_WHY: redact(str(failure))})
    if failure.kind is FailureKind.BLOCKED:
        return Response(message=message, finish_reason=BLOCKED, usage=failure.usage)
    # A judge's malformed output is no verdict, so it stays a failure.
    if failure.kind is not FailureKind.MALFORMED or call.role != "agent":
        return None
    # A server that cannot parse a call and does not refuse it gives its text as the reply, so this does too.
    message.content = redact(string(section(failure.body or {}, "error").get("failed_generation"))) or None
    usage = failure.usage if failure.usage and failure.usage.total_tokens else None
    return Response(message=message, finish_reason=MALFORMED, usage=usage)


def finish_stopped_reply(response: Response, body: Json) -> None:
    """Take out the tool calls, which must not be run, and keep the reason that the reply's `body` gives."""
    message = response.message
    why = string((message.provider_state or {}).get(_WHY)) or _reason_in(body)
    message.tool_calls, message.provider_state = None, {**(message.provider_state or {}), _WHY: why}


def blocked_error(call: ModelCall) -> BlockedError:
    why = string(((call.reply and call.reply.provider_state) or {}).get(_WHY)) or BLOCKED
    whose = f"{call.role} '{call.label}': " if call.role != "agent" else ""
    return BlockedError(f"{whose}the provider's filter blocked the call ({why})")


def _reason_in(body: Json) -> str:
    choice = (body.get("choices") or [{}])[0] if isinstance(body.get("choices"), list) else {}
    choice, details = choice if isinstance(choice, dict) else {}, section(body, "stop_details")
    said = (
        *(choice.get("finish_reason"), choice.get("native_finish_reason")),
        *(body.get("stop_reason"), details.get("category"), details.get("explanation")),
        section(body, "incomplete_details").get("reason"),
    )
    return one_line(": ".join(dict.fromkeys(filter(None, map(string, said)))), 500)
