"""Writes a Chat Completions request, and adapts it to a provider."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from vftui.config.providers import Provider, family_of
from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, Message
from vftui.core.text import Json
from vftui.dialects.base import Incoming, Outgoing
from vftui.dialects.chat.turns import REASONING_KEYS, rewrite_assistant, write_message
from vftui.dialects.content import fold, write_tool
from vftui.dialects.fields import (
    only,
    section,
    string,
    valid_arguments,
    without,
)
from vftui.dialects.settings import (
    CHAT_LIMITS,
    LIMITS,
    asking_for,
    closed_schema,
    given_in,
    nest,
    overlay,
)


def relay_request(
    incoming: Incoming, replaced: Mapping[int, Message], model: str, sampling: Json, stream: bool
) -> Outgoing:
    body = dict(incoming.body)
    if replaced:
        messages = body["messages"] = list(body["messages"])
        for index, message in replaced.items():
            source = messages[index]
            if isinstance(message, AssistantMessage):
                messages[index] = rewrite_assistant(source, message)
            elif message.role == incoming.request.messages[index].role:
                messages[index] = {**source, "content": write_message(message)["content"]}
            else:
                messages[index] = write_message(message)
    return _finish(body, only(body, *CHAT_LIMITS), model, sampling, stream, [])


def insert_messages(incoming: Incoming, inserted: Mapping[int, Sequence[Message]]) -> Json:
    messages = list(incoming.body["messages"])
    for index in sorted(inserted, reverse=True):
        messages[index:index] = map(write_message, inserted[index])
    return {**incoming.body, "messages": messages}


def write_request(request: Request, model: str, sampling: Json, stream: bool) -> Outgoing:
    dropped: list[str] = []
    messages = fold(request.messages, dropped, lift_images=True)
    body: Json = {"model": model, "messages": [write_message(message) for message in messages]}
    if request.tools:
        body["tools"] = [
            {"type": "function", "function": write_tool(tool, "parameters")} for tool in request.tools
        ]
    return _finish(body, request.settings, model, sampling, stream, dropped)


def _finish(body: Json, own: Json, model: str, sampling: Json, stream: bool, dropped: list[str]) -> Outgoing:
    settings = overlay(own, sampling, bool(body.get("tools")))
    # The limit keeps the name that the run gives it, or else the harness's.
    namer = only(given_in(sampling), *CHAT_LIMITS) or own
    if "max_tokens" in settings and "max_completion_tokens" in namer:
        settings["max_completion_tokens"] = settings.pop("max_tokens")
    body = {**without(body, *CHAT_LIMITS, "stream"), **settings, "model": model}
    if stream:
        body["stream"] = True
        nest(body, "stream_options", "include_usage", True)
    else:
        body.pop("stream_options", None)
    return Outgoing(body, without(body, "messages", "tools"), dropped)


def adapt(body: Json, provider: Provider, given: Json) -> Json:
    messages = (_adapt_message(message, provider) for message in body["messages"])
    body = {**body, "messages": [message for message in messages if message]}
    model = string(body.get("model")).lower()
    if family_of(model).needs_reply_after_results:
        body["messages"] = _with_replies_after_results(body["messages"])
    if provider.output_limits and not any(key in body for key in LIMITS):
        found = (keys for pattern, keys in provider.output_limits.items() if re.search(pattern, model))
        body = {**next(found, {}), **body}
    for name, own_name in provider.renames.items():
        # `max_tokens` and `seed` are vftui's names for any provider's. The newer name is written on purpose.
        if name in body and not (name == "max_completion_tokens" and name in given):
            body[own_name] = body.pop(name)
    if described := section(section(body, "response_format"), "json_schema"):
        _adapt_schema(body, described, provider, model)
    return body


def _with_replies_after_results(messages: list[Json]) -> list[Json]:
    """Put the shortest of replies between a tool's result and a user's message that follows it."""
    spaced: list[Json] = []
    for message in messages:
        if message["role"] == "user" and spaced and spaced[-1]["role"] == "tool":
            spaced.append({"role": "assistant", "content": "OK."})
        spaced.append(message)
    return spaced


def _adapt_message(message: Json, provider: Provider) -> Json | None:
    role = message["role"]
    if role == "assistant":
        return _adapt_reply(message, provider)
    if role in ("system", "developer", "user") and "name" not in (provider.message_fields or ("name",)):
        message = without(message, "name")
    if role == "developer" and not provider.takes_developer_role:
        return {**message, "role": "system"}
    if role == "tool" and provider.call_id_length:
        return {**message, "tool_call_id": _call_id(message["tool_call_id"], provider)}
    return message


def _adapt_reply(message: Json, provider: Provider) -> Json | None:
    if calls := message.get("tool_calls"):
        message = {**message, "tool_calls": [_adapt_call(call, provider) for call in calls]}
    reasoning = next(filter(None, (string(message.get(key)) for key in REASONING_KEYS)), "")
    if provider.reasoning == "always":
        message = {**message, "reasoning_content": reasoning}
    elif provider.reasoning == "content_part" and reasoning and not isinstance(message.get("content"), list):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
        said = [{"type": "text", "text": message["content"]}] if message.get("content") else []
        message = {**message, "content": [thought, *said]}
    if provider.message_fields is None:
        return message
    # Such a provider also refuses a message with nothing in it.
    unknown = (key for key in message if key not in provider.message_fields)
    return without(message, *unknown) if message.get("content") or calls else None


def _adapt_call(call: Json, provider: Provider) -> Json:
    if provider.call_id_length:
        call = {**call, "id": _call_id(string(call.get("id")), provider)}
    function = section(call, "function")
    if not isinstance(arguments := function.get("arguments"), str):
        return call
    return {**call, "function": {**function, "arguments": valid_arguments(arguments)}}


def _call_id(given: str, provider: Provider) -> str:
    if len(given) == provider.call_id_length and given.isascii() and given.isalnum():
        return given
    return hashlib.sha256(given.encode(errors="replace")).hexdigest()[: provider.call_id_length]


def _adapt_schema(body: Json, described: Json, provider: Provider, model: str) -> None:
    """Fit a JSON schema to the model, in place. One that it cannot be held to goes into the system message."""
    schema = section(described, "schema")
    taken = closed_schema(schema) if family_of(model).needs_closed_schemas else schema
    if taken is not None and re.search(provider.schema_models, model):
        if taken is not schema:
            body["response_format"] = {"type": "json_schema", "json_schema": {**described, "schema": taken}}
        return
    body["response_format"], asked = {"type": "json_object"}, asking_for(schema)
    first, *rest = body["messages"]
    if first["role"] == "system" and isinstance(first.get("content"), str):
        body["messages"] = [{**first, "content": f"{first['content']}\n\n{asked}"}, *rest]
    else:
        body["messages"] = [{"role": "system", "content": asked}, first, *rest]
