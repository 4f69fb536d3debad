"""Messages responses."""

from vftui.core.exchange import BLOCKED, PAUSED, Response
from vftui.core.messages import calls_of
from vftui.core.text import Json
from vftui.core.usage import Usage
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.fields import need, objects, only, section, string
from vftui.dialects.finish_reasons import read_finish_reason
from vftui.dialects.messages.blocks import read_assistant, rewrite_assistant, state_of, write_assistant
from vftui.dialects.tokens import read_anthropic_usage, write_anthropic_usage

_STOP_REASONS = {"length": "max_tokens", BLOCKED: "refusal", PAUSED: "pause_turn"}


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = read_anthropic_usage(section(body, "usage"))
    if body.get("error") or body.get("type") == "error":
        raise error_in(body, usage=usage)
    reason = string(body.get("stop_reason"))
    try:
        if not need(body, "content", list) and not reason:
            raise no_answer("the reply is empty and has no stop reason", usage)
        message, layout = read_assistant(objects(body, "content"), [])
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    message.provider_state = state_of(message, layout)
    return Response(
        message=message,
        finish_reason=read_finish_reason(reason, message, usage),
        usage=usage,
        id=string(body.get("id")),
        model=string(body.get("model")),
    )


def relay_response(body: Json, response: Response) -> Json:
    before, _ = read_assistant(objects(body, "content"), [])
    if rewritten(before, response.message):
        content = rewrite_assistant(objects(body, "content"), response.message, None)
        return {**_body(response, content, response.model), **only(body, "model", "usage")}
    calls = iter(calls_of(response.message))
    content = [
        {**block, "id": next(calls).id} if block["type"] == "tool_use" else block for block in body["content"]
    ]
    return {**body, "id": response.id, "content": content}


def write_response(response: Response, incoming: Incoming) -> Json:
    return _body(response, write_assistant(response.message, None), response.model or incoming.model)


def _body(response: Response, content: list[Json], model: str) -> Json:
    ordinary = "tool_use" if response.message.tool_calls else "end_turn"
    return {
        "id": response.id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": _STOP_REASONS.get(response.finish_reason, ordinary),
        "stop_sequence": None,
        # The protocol has no way to say that usage is unknown.
        "usage": write_anthropic_usage(response.usage or Usage()),
    }
