"""Chat Completions responses."""

import time

from vftui.core.exchange import BLOCKED, MALFORMED, Response
from vftui.core.messages import calls_of
from vftui.core.text import Json
from vftui.core.usage import Usage
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.chat.turns import read_assistant, rewrite_assistant, state_of, write_assistant
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.fields import as_object, maybe, need, only, section, string
from vftui.dialects.finish_reasons import read_finish_reason
from vftui.dialects.tokens import read_openai_usage, write_openai_usage

_USAGE_KEYS = ("prompt_tokens", "completion_tokens")


def usage_of(body: Json) -> Usage | None:
    return read_openai_usage(section(body, "usage"), *_USAGE_KEYS)


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = usage_of(body)
    if body.get("error") or body.get("object") == "error":
        raise error_in(body, usage=usage)
    try:
        choices = maybe(body, "choices", list)
        if not choices:
            raise no_answer("the reply has no choices", usage)
        choice = as_object(choices[0], "choices[0]")
        if choice.get("error"):
            raise error_in(only(choice, "error"), usage=usage)
        source = maybe(choice, "message", dict, "choices[0]") or {}
        message = read_assistant(source, "choices[0].message")
        reason, native = string(choice.get("finish_reason")), string(choice.get("native_finish_reason"))
        finish = read_finish_reason(reason, message, usage, native)
        if finish not in (BLOCKED, MALFORMED):
            need(choice, "message", dict, "choices[0]")
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    if not (reason or message.content or message.reasoning_content or message.tool_calls):
        raise no_answer("the reply is empty and has no finish reason", usage)
    message.provider_state = state_of(source, message)
    return Response(
        message=message,
        finish_reason=finish,
        usage=usage,
        id=string(body.get("id")),
        model=string(body.get("model")),
    )


def relay_response(body: Json, response: Response) -> Json:
    choice = body["choices"][0]
    source, message = choice["message"], response.message
    if rewritten(read_assistant(source, "message"), message):
        kept = only(body, "object", "created", "model", "usage", "service_tier", "system_fingerprint")
        return {**kept, "id": response.id, "choices": [_choice(rewrite_assistant(source, message), response)]}
    if isinstance(source.get("content"), list):  # Mistral's form, on which OpenAI's clients fail.
        source = {**source, "content": message.content, "reasoning_content": message.reasoning_content}
    if source.get("tool_calls"):
        pairs = zip(source["tool_calls"], calls_of(message), strict=False)
        source = {**source, "tool_calls": [{**sent, "id": call.id} for sent, call in pairs]}
    return {**body, "id": response.id, "choices": [{**choice, "message": source}]}


def write_response(response: Response, incoming: Incoming) -> Json:
    body: Json = {
        "id": response.id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": response.model or incoming.model,
        "choices": [_choice(write_assistant(response.message, {}), response)],
    }
    if response.usage:
        body["usage"] = write_openai_usage(response.usage, *_USAGE_KEYS)
    return body


def _choice(message: Json, response: Response) -> Json:
    finish = response.finish_reason
    if finish not in ("length", BLOCKED):
        finish = "tool_calls" if response.message.tool_calls else "stop"
    return {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
