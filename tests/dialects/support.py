"""Shared by the dialect tests: the oracle's replies as bytes, and the SDKs' own types as judges."""

import json
from collections.abc import Iterator
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from pydantic import TypeAdapter

from tests.endpoint import Call, wire
from vftui.core.calls import Request
from vftui.core.messages import as_messages
from vftui.dialects import get_dialect

DIALECT_NAMES = ("chat", "responses", "messages")
CHAT, RESPONSES, MESSAGES = map(get_dialect, DIALECT_NAMES)
each_dialect = pytest.mark.parametrize("dialect", [CHAT, RESPONSES, MESSAGES], ids=DIALECT_NAMES)
each_harness = pytest.mark.parametrize("harness", [CHAT, RESPONSES, MESSAGES], ids=DIALECT_NAMES)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def _call(dialect):
    return Call(dialect.name, {"model": "m", "stream_options": {"include_usage": True}}, {}, 0)


def body_of(dialect, reply):
    return wire.BODIES[dialect.name](_call(dialect), reply)


def events_of(dialect, reply):
    events, ending = wire.EVENTS[dialect.name](_call(dialect), reply)
    return events + ending


def framed(events):
    return b"".join(map(wire.frame, events))


def assemble(dialect, *chunks):
    assembler = dialect.assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    return assembler.finish()


def streamed(dialect, events):
    return dialect.read_response(assemble(dialect, framed(events)))


def asking(dialect, **fields):
    body = dialect.write_request(Request(messages=as_messages("Hi")), "m", {}, True).body
    return dialect.read_request({**body, **fields}, {})


def payloads(stream):
    return [json.loads(line[6:]) for line in stream.split(b"\n") if line.startswith(b"data: {")]


@cache
def _sdk_type(name, what):
    if name == "messages":
        from anthropic import types

        request = types.message_create_params.MessageCreateParamsStreaming
        known = {"request": request, "body": types.Message, "event": types.RawMessageStreamEvent}
    elif name == "chat":
        from openai.types import chat

        request = chat.completion_create_params.CompletionCreateParamsStreaming
        known = {"request": request, "body": chat.ChatCompletion, "event": chat.ChatCompletionChunk}
    else:
        from openai.types import responses

        request = responses.response_create_params.ResponseCreateParamsStreaming
        known = {"request": request, "body": responses.Response, "event": responses.ResponseStreamEvent}
    return TypeAdapter(known[what])


def _drained(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _drained(item) for key, item in value.items()}
    return [_drained(item) for item in value] if isinstance(value, list | Iterator) else value


def validate(dialect, what, value):
    return _drained(_sdk_type(dialect.name, what).validate_python(value))


def validate_reply(dialect, body, incoming):
    validate(dialect, "body", body)
    events = payloads(dialect.write_stream(body, incoming))
    assert events
    for event in events:
        validate(dialect, "event", event)
