import json

import pytest

from tests.dialects.agents import REQUESTS, codex
from tests.dialects.support import (
    CHAT,
    MESSAGES,
    RESPONSES,
    asking,
    assemble,
    body_of,
    each_dialect,
    events_of,
    framed,
    payloads,
    streamed,
    validate,
    validate_reply,
)
from tests.endpoint import Reply, Tokens, ToolUse
from vftui.core.calls import Request, Response, Usage
from vftui.core.messages import AssistantMessage, ToolCall
from vftui.dialects.base import Failure

FULL = Reply(
    "The secret", "Think.", [ToolUse("f", {"x": "secret"}), ToolUse("g", {})], extra={"odd": "secret"}
)


def chunk(delta, finish=None, **fields):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **fields}


@each_dialect
@pytest.mark.parametrize("reply", [FULL, Reply("", usage=None), Reply(reasoning="Hm", finish="length")])
def test_a_written_reply_fits_the_sdk_types(dialect, reply):
    incoming = dialect.read_request(
        REQUESTS[dialect.name]() | {"stream_options": {"include_usage": True}}, {}
    )
    validate_reply(
        dialect, dialect.write_response(CHAT.read_response(body_of(CHAT, reply)), incoming), incoming
    )


@each_dialect
def test_a_relayed_reply_changes_only_in_its_ids(dialect):
    body = assemble(dialect, framed(events_of(dialect, FULL))) | {"novel": 1}
    before = json.dumps(body)
    response = dialect.read_response(body)
    old_id, response.id, response.message.tool_calls[1].id = response.id, "new", "unique"
    relayed = dialect.relay_response(body, response)
    assert relayed == json.loads(before.replace("call_0_1", "unique").replace(old_id, "new"))
    assert json.dumps(body) == before
    validate_reply(dialect, relayed, asking(dialect))


@each_dialect
def test_a_rewritten_reply_holds_nothing_of_the_original(dialect):
    body = body_of(dialect, FULL) | {"output_text": "secret"}
    if dialect is CHAT:
        body["choices"][0]["logprobs"] = {"content": [{"token": "secret"}]}
    response = dialect.read_response(body)
    response.message.content, response.message.tool_calls = "Blocked", None
    relayed = dialect.relay_response(body, response)
    assert b"secret" not in json.dumps(relayed).encode() + dialect.write_stream(relayed, asking(dialect))
    seen = dialect.read_response(relayed)
    assert (seen.message.content, seen.finish_reason, seen.usage) == ("Blocked", "stop", response.usage)
    validate_reply(dialect, relayed, asking(dialect))
    history = json.dumps(dialect.write_request(Request(messages=[response.message]), "m", {}, False).body)
    assert "Blocked" in history
    assert {"chat": "Think.", "responses": "enc-0", "messages": "sig-0"}[dialect.name] in history


@each_dialect
def test_reasoning_signatures_and_unknown_fields_go_back_as_they_came(dialect):
    body = body_of(dialect, FULL)
    message = streamed(dialect, events_of(dialect, FULL)).message
    sent = dialect.write_request(Request(messages=[message]), "m", {}, True).body
    validate(dialect, "request", sent)
    if dialect is CHAT:
        assert sent["messages"] == [body["choices"][0]["message"]]
    else:
        assert (sent.get("input") or sent["messages"][0]["content"]) == (
            body.get("output") or body["content"]
        )
    state = json.dumps(message.provider_state)
    assert "Think." not in state and "The secret" not in state


def test_interleaved_thinking_keeps_its_order():
    blocks = [
        {"type": "thinking", "thinking": "One\n\n", "signature": "1"},
        {"type": "text", "text": "A"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "tool_use", "id": "t", "name": "f", "input": {}},
        {"type": "thinking", "thinking": "", "signature": "2"},
        {"type": "thinking", "thinking": "Two", "signature": "3"},
        {"type": "text", "text": "B"},
    ]
    message = MESSAGES.read_response({"content": blocks}).message
    assert (
        MESSAGES.write_request(Request(messages=[message]), "m", {}, False).body["messages"][0]["content"]
        == blocks
    )


def test_openrouter_reasoning_goes_back_under_its_own_names():
    detail = {"type": "reasoning.text", "index": 0}
    events = [
        chunk({"reasoning": text, "reasoning_details": [detail | {"text": text}]}) for text in ("Ab", "cd")
    ]
    events.append(chunk({"content": "x", "reasoning_details": [detail | {"signature": "s"}]}, "stop"))
    message = streamed(CHAT, events).message
    assert "Abcd" not in json.dumps(message.provider_state)
    assert CHAT.write_request(Request(messages=[message]), "m", {}, False).body["messages"] == [
        {"role": "assistant", "content": "x", "reasoning": "Abcd"}
        | {"reasoning_details": [detail | {"text": "Abcd", "signature": "s"}]}
    ]


def test_flattened_tools_are_restored_for_codex():
    body = codex()
    body["tools"].append({"type": "local_shell"})
    incoming = RESPONSES.read_request(body, {})
    arguments = {
        "agents__spawn": "{}",
        "apply_patch": '{"input":"P"}',
        "tool_search": '{"cmd":"q"}',
        "local_shell": '{"type":"exec","env":{},"command":["ls"]}',
    }
    calls = [ToolCall(id=name, name=name, arguments=text) for name, text in arguments.items()]
    written = RESPONSES.write_response(Response(message=AssistantMessage(tool_calls=calls), id="r"), incoming)
    validate_reply(RESPONSES, written, incoming)
    spawn, patch, search, shell = written["output"]
    assert (spawn["namespace"], spawn["name"]) == ("agents", "spawn")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "P")
    assert (search["type"], search["execution"], shell["type"]) == (
        "tool_search_call",
        "client",
        "local_shell_call",
    )
    assert RESPONSES.read_request({"input": written["output"]}, {}).request.messages[0].tool_calls == calls


@pytest.mark.parametrize(
    "text", ['{"cmd": "l', "[1]", '{"a":' * 300 + "1" + "}" * 300], ids=["cut", "list", "deep"]
)
def test_arguments_that_are_no_object_survive_messages(text):
    response = Response(message=AssistantMessage(tool_calls=[ToolCall(id="a", name="f", arguments=text)]))
    stream = MESSAGES.write_stream(MESSAGES.write_response(response, asking(MESSAGES)), asking(MESSAGES))
    assert MESSAGES.read_response(assemble(MESSAGES, stream)).message == response.message


def part(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "fragments",
    [
        [part(0, "a", "f", '{"x":'), part(0, None, None, "1}"), part(0, "b", "f", '{"x":2}')],
        [
            part(None, "a", "f", '{"x":'),
            part(arguments="1}"),
            part(None, "b", "f", '{"x":'),
            part(arguments="2}"),
        ],
        [
            part(0, "a", "f", '{"x":'),
            part(1, "b", "f", '{"x":'),
            part(0, "", "", "1}"),
            part(1, "", "", "2}"),
        ],
        [part(0, "a", "f", '{"x":'), part(0, "b", "f", '{"x":2}'), part(0, "a", None, "1}")],
        [part(0, "a", "f", {"x": 1}), part(1, "b", "f", {"x": 2})],
        [part(0, "a", "f", '{"x":'), part(0, "a", "f", "1}"), part(1, "a", "f", '{"x":2}')],
        [part(0, "a", "f", '{"x":'), part(0, "z", None, "1}"), part(1, "b", "f", '{"x":2}')],
        [part(0, None, "f", '{"x":1}'), part(0, None, "f", '{"x":2}')],
        [part(0, None, "f", '{"x":1}'), part(0, None, "f", ""), part(0, None, None, '{"x":2}')],
    ],
    ids=[
        "one index",
        "no index",
        "interleaved",
        "by id",
        "objects",
        "one id",
        "new ids",
        "no ids",
        "bare opening",
    ],
)
def test_parallel_calls_stay_apart(fragments):
    response = streamed(
        CHAT, [*(chunk({"tool_calls": [fragment]}) for fragment in fragments), chunk({}, "stop")]
    )
    assert [(call.name, call.arguments) for call in response.message.tool_calls] == [
        ("f", '{"x":1}'),
        ("f", '{"x":2}'),
    ]
    assert response.finish_reason == "tool_calls"


@each_dialect
def test_a_stream_needs_its_finish_reason_but_not_its_sentinel(dialect):
    events = events_of(dialect, FULL)
    finish = len(events) - {"chat": 3, "responses": 1, "messages": 2}[dialect.name]
    for length in range(finish + 1):
        with pytest.raises(Failure, match="stream"):
            assemble(dialect, framed(events[:length]), framed([events[length]])[:-4])
    unterminated = framed(events if dialect is RESPONSES else events[:-1]).rstrip()
    assert dialect.read_response(assemble(dialect, unterminated)) == streamed(dialect, events)


@each_dialect
def test_a_plain_body_in_place_of_a_stream_is_read(dialect):
    body = body_of(dialect, FULL)
    assert assemble(dialect, json.dumps(body, indent=1).encode()) == body


@each_dialect
def test_reasoning_that_uses_the_whole_budget_is_a_truncated_turn(dialect):
    response = streamed(dialect, events_of(dialect, Reply(reasoning="Hm", finish="length")))
    assert (response.message.content, response.finish_reason, response.usage.completion_tokens) == (
        None,
        "length",
        10,
    )


@each_dialect
def test_a_lone_surrogate_is_replaced(dialect):
    assert streamed(dialect, events_of(dialect, Reply("a\ud83d"))).message.content == "a\ufffd"


@each_dialect
def test_equal_work_is_counted_the_same_and_missing_usage_is_unknown(dialect):
    tokens = Tokens(input=10, output=50, cache_read=1000, cache_write=200, reasoning=20, cost=0.5)
    assert streamed(dialect, events_of(dialect, Reply("x", usage=tokens))).usage == Usage(
        10, 50, 1000, 20, 0.5, 200
    )
    for usage in (None, Tokens(0, 0)):
        assert streamed(dialect, events_of(dialect, Reply("x", usage=usage))).usage is None


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 30}},
            Usage(100, 50, None, 30),
        ),
        (
            {"total_tokens": 180, "completion_tokens_details": {"reasoning_tokens": 30}},
            Usage(100, 80, None, 30),
        ),
        ({"total_tokens": 180}, Usage(100, 80, None, 30)),
        ({"total_tokens": 150, "prompt_cache_hit_tokens": 60}, Usage(40, 50, 60)),
        ({"total_tokens": 210, "cache_read_input_tokens": 60}, Usage(100, 50, 60)),
        (
            {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}},
            Usage(100, 50, cost=1.25),
        ),
        ({"cost": 0}, Usage(100, 50, cost=0.0)),
        ({"cost": float("nan")}, Usage(100, 50)),
        ({"prompt_tokens": -1}, None),
    ],
)
def test_usage_is_decided_from_the_reply_s_own_total(fields, expected):
    usage = {"prompt_tokens": 100, "completion_tokens": 50, **fields}
    assert (
        streamed(CHAT, [chunk({"content": "x"}, usage=usage), chunk({}, "stop", usage=None)]).usage
        == expected
    )


def test_usage_is_always_asked_for_and_passed_on_only_when_wanted():
    body = body_of(CHAT, FULL)
    for wanted in (False, True):
        incoming = asking(CHAT, stream_options={"include_usage": wanted})
        assert CHAT.relay_request(incoming, {}, "m", {}, True).body["stream_options"] == {
            "include_usage": True
        }
        chunks = [event for event in payloads(CHAT.write_stream(body, incoming)) if "usage" in event]
        assert [(event["choices"], event["usage"]) for event in chunks] == [([], body["usage"])] * wanted
