"""Replies in the Responses dialect."""

import time

from vftui.core.exchange import BLOCKED, Response
from vftui.core.messages import calls_of
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.fields import need, objects, only, section, string
from vftui.dialects.finish_reasons import read_finish_reason
from vftui.dialects.layout import state_for
from vftui.dialects.responses.incoming import ResponsesIncoming
from vftui.dialects.responses.items import read_assistant, rewrite_assistant, write_assistant
from vftui.dialects.responses.tools import is_call
from vftui.dialects.tokens import read_openai_usage, write_openai_usage

_USAGE_KEYS = ("input_tokens", "output_tokens")
_INCOMPLETE = {"length": "max_output_tokens", BLOCKED: "content_filter"}
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "custom_tool_call": "ctc"}
_ECHOED = ("parallel_tool_calls", "tool_choice", "tools")


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = read_openai_usage(section(body, "usage"), *_USAGE_KEYS)
    if body.get("error") or body.get("object") == "error":
        raise error_in(only(body, "error") or body, usage=usage)
    status = string(body.get("status")) or "completed"
    if status not in ("completed", "incomplete"):
        raise no_answer(f"the reply's status is {status!r:.40}", usage)
    try:
        if not need(body, "output", list) and status == "completed":
            raise no_answer("the reply has no output", usage)
        message, layout = read_assistant(objects(body, "output"), [])
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    if not all(map(_is_plain, layout)) or sum(item["type"] == "message" for item in layout) > 1:
        message.provider_state = state_for("responses", message, layout)
    finish = "tool_calls" if message.tool_calls else "stop"
    if status == "incomplete":
        reason = string(section(body, "incomplete_details").get("reason"))
        finish = read_finish_reason(reason or "length", message, usage)
    return Response(
        message=message,
        finish_reason=finish,
        usage=usage,
        id=string(body.get("id")),
        model=string(body.get("model")),
    )


def paid_tool(item: object) -> str | None:
    """For an output item that is billed by the call, the name of its count, in the style of Anthropic's usage."""
    if not isinstance(item, dict):
        return None
    # Opening a page that a search found is free.
    if item.get("type") == "web_search_call" and section(item, "action").get("type") in (None, "search"):
        return "web_search_requests"
    return "file_search_requests" if item.get("type") == "file_search_call" else None


def _is_plain(item: Json) -> bool:
    """Whether the core message alone is enough to send the item back."""
    plain_keys = {"type", "id", "status", "role", "content", "name"}
    return item["type"] in ("message", "function_call") and item.keys() <= plain_keys


def relay_response(body: Json, response: Response) -> Json:
    body = _completed(body, response)
    before, _ = read_assistant(objects(body, "output"), [])
    if rewritten(before, response.message):
        output = rewrite_assistant(objects(body, "output"), response.message, {}, None)
        return {**_body(response, output), **only(body, "created_at", "model", "usage", *_ECHOED)}
    calls = iter(calls_of(response.message))
    output = [{**item, "call_id": next(calls).id} if is_call(item) else item for item in body["output"]]
    return {**body, "id": response.id, "output": output}


def _completed(body: Json, response: Response) -> Json:
    """With the fields that the SDK requires and some servers, llama.cpp for one, leave out."""
    body = {**only(empty_response(""), "object", "created_at", "model", *_ECHOED), **body}
    if response.usage:
        usage = dict(section(body, "usage"))
        for key, value in write_openai_usage(response.usage, *_USAGE_KEYS).items():
            usage[key] = (
                {**value, **section(usage, key)} if isinstance(value, dict) else usage.get(key, value)
            )
        body["usage"] = usage
    return body


def write_response(response: Response, incoming: Incoming) -> Json:
    routes = incoming.routes if isinstance(incoming, ResponsesIncoming) else {}
    body = _body(response, write_assistant(response.message, routes, None))
    return {**body, "model": response.model or incoming.model, **only(incoming.body, *_ECHOED)}


def _body(response: Response, output: list[Json]) -> Json:
    reason = _INCOMPLETE.get(response.finish_reason)
    return {
        **empty_response(response.id),
        "model": response.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [identified(item, response.id, index) for index, item in enumerate(output)],
        "usage": response.usage and write_openai_usage(response.usage, *_USAGE_KEYS),
    }


def empty_response(response_id: str) -> Json:
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(time.time()),
        "model": "",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def identified(item: Json, response_id: str, index: int) -> Json:
    kind = string(item.get("type")) or "message"
    made_up = f"{_ID_PREFIXES.get(kind, 'fc')}_{response_id[-48:]}_{index}"
    status = {} if kind == "reasoning" else {"status": "completed"}
    return {**status, **item, "type": kind, "id": item.get("id") or made_up}
