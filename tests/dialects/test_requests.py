import copy
import json

import pytest

from tests.dialects.agents import PIXEL, REQUESTS, claude_code, codex, function, mini, said
from tests.dialects.support import CHAT, MESSAGES, RESPONSES, asking, each_dialect, each_harness, validate
from tests.endpoint import Call
from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, as_messages
from vftui.dialects.base import BadRequest


def translated(harness, body, dialect=CHAT, **sampling):
    incoming = harness.read_request(body, {})
    return incoming, dialect.write_request(incoming.request, "real", sampling, True)


@each_dialect
@each_harness
def test_a_translated_request_fits_the_sdk_types_and_keeps_images_and_results(harness, dialect):
    incoming, sent = translated(harness, REQUESTS[harness.name](), dialect)
    validate(dialect, "request", sent.body)
    seen = Call(dialect.name, sent.body, {}, 0)
    assert (seen.model, seen.turn, seen.tool_results[-1]) == ("real", 1, "secret")
    assert seen.tools == [tool.name for tool in incoming.request.tools]
    assert sum(message["images"] for message in seen.messages) == 1
    assert incoming.untranslatable == []
    assert not {"messages", "input", "system", "tools"} & sent.settings.keys()


@each_dialect
def test_a_relayed_request_changes_only_in_model_sampling_and_streaming(dialect):
    body = REQUESTS[dialect.name]() | {"novel": {"a": 1}}
    before = copy.deepcopy(body)
    sent = dialect.relay_request(
        dialect.read_request(body, {}), {}, "real", {"temperature": 0, "min_p": 0.2}, False
    )
    assert body == before
    before.pop("stream", None)
    assert sent.body == before | {"model": "real", "temperature": 0, "min_p": 0.2}


@each_dialect
def test_each_message_can_be_replaced_in_place(dialect):
    body = REQUESTS[dialect.name]()
    incoming = dialect.read_request(body, {})
    messages = incoming.request.messages
    changed = [message.model_copy(update={"content": f"new {i}"}) for i, message in enumerate(messages)]
    for chosen in [*([i] for i in range(len(messages))), range(len(messages))]:
        sent = dialect.relay_request(incoming, {i: changed[i] for i in chosen}, "m", {}, True)
        expected = [changed[i] if i in chosen else message for i, message in enumerate(messages)]
        assert dialect.read_request(sent.body, {}).request.messages == expected
    assert "secret" not in json.dumps(sent.body)
    assert body == REQUESTS[dialect.name]()


def test_codex_reaches_a_chat_endpoint():
    incoming, sent = translated(RESPONSES, codex(), temperature=0.2)
    messages = sent.body["messages"]
    assert [message["role"] for message in messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert messages[0]["content"] == "You are Codex.\n\nNo sandbox."
    assert [call["function"] for call in messages[2]["tool_calls"]] == [
        {"name": "agents__spawn", "arguments": "{x"},
        {"name": "apply_patch", "arguments": '{"input":"*** Begin"}'},
    ]
    assert messages[-1]["content"][1] == {"type": "image_url", "image_url": {"url": PIXEL}}
    assert "start: PATCH" in json.dumps(sent.body["tools"][1])
    assert (sent.settings["temperature"], sent.settings["reasoning_effort"]) == (0.2, "high")
    assert {"web_search tool", "reasoning.summary", "prompt_cache_key"} <= set(incoming.dropped)


def test_codex_tools_may_arrive_as_items():
    found = {
        "type": "namespace",
        "name": "mcp__" + "n" * 70,
        "description": "",
        "tools": [function("look.up")],
    }
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]},
        {
            "type": "agent_message",
            "content": [{"type": "encrypted_content", "encrypted_content": "The task"}],
        },
        {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {"query": "up"}},
        {"type": "tool_search_output", "call_id": "s", "execution": "client", "tools": [found]},
    ]
    request = RESPONSES.read_request({"input": items}, {}).request
    assert [len(tool.name) for tool in request.tools] == [len("exec"), 64]
    assert request.messages[0].content == "The task"
    assert request.tools[1].name in request.messages[2].content


def test_tool_settings_are_left_out_of_a_call_without_tools():
    _, sent = translated(RESPONSES, codex() | {"tools": []})
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & sent.body.keys()


def test_claude_code_reaches_a_chat_endpoint():
    incoming, sent = translated(MESSAGES, claude_code(), max_tokens=100)
    roles = ["system", "user", "system", "assistant", "tool", "tool", "user", "system"]
    assert [message.role for message in incoming.request.messages] == roles
    messages = sent.body["messages"]
    assert [message["role"] for message in messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert messages[0]["content"] == "You are Claude Code."
    assert messages[1]["content"] == "Fix it.\n\n<system>\nSkills: none.\n</system>"
    assert messages[-1]["content"][-1]["text"] == "<system>\nTokens left: 9.\n</system>"
    assert (sent.settings["max_tokens"], sent.settings["reasoning_effort"]) == (100, "low")
    assert {"thinking", "metadata", "web_search_20250305 tool"} <= set(incoming.dropped)


def test_cosmetic_differences_give_one_normal_form():
    block = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    billing = {"type": "text", "text": "x-anthropic-billing-header: 1"}
    for dialect, body in [
        (CHAT, {"messages": [{"role": "user", "content": [block]}]}),
        (MESSAGES, {"system": [billing], "messages": [{"role": "user", "content": [block]}]}),
        (RESPONSES, {"input": "Hi"}),
        (RESPONSES, {"input": [said("user", "Hi") | {"type": None, "status": None}]}),
    ]:
        assert dialect.read_request(body, {}).request.messages == as_messages("Hi")


@pytest.mark.parametrize(
    ("dialect", "fields", "named"),
    [
        (CHAT, {"n": 2}, "n must be 1"),
        (CHAT, {"messages": [{"role": "user", "content": 3}]}, r"messages\[0\].content must be a string"),
        (RESPONSES, {"previous_response_id": "r"}, "previous_response_id"),
        (RESPONSES, {"conversation": "c"}, "conversation"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "m"}]}, r"input\[0\]"),
        (MESSAGES, {"messages": [{"role": "tool", "content": ""}]}, r"messages\[0\].role"),
    ],
)
def test_a_refusal_names_the_field(dialect, fields, named):
    with pytest.raises(BadRequest, match=named):
        asking(dialect, **fields)


@pytest.mark.parametrize(
    ("dialect", "fields", "named"),
    [
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input_audio content"),
        (RESPONSES, {"input": [{"type": "compaction", "encrypted_content": "x"}]}, "compaction item"),
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "document"}]}]}, "document content"),
    ],
)
def test_what_only_the_same_dialect_can_carry_is_named(dialect, fields, named):
    assert asking(dialect, **fields).untranslatable == [named]


def test_settings_that_a_dialect_lacks_are_dropped_by_name():
    incoming, sent = translated(CHAT, mini(), RESPONSES, novel=1)
    assert incoming.dropped == ["min_p"]
    assert set(sent.dropped) == {"stop", "seed", "unsigned reasoning"}
    assert (sent.body["max_output_tokens"], sent.body["novel"]) == (50, 1)
    _, sent = translated(CHAT, mini(), MESSAGES, parallel_tool_calls=False)
    assert set(sent.dropped) == {"seed", "unsigned reasoning"}
    assert sent.body["stop_sequences"] == ["END"]
    assert sent.body["tool_choice"] == {"type": "tool", "name": "bash", "disable_parallel_tool_use": True}


@pytest.mark.parametrize(
    ("own", "sampling", "expected"),
    [
        ({"max_completion_tokens": 9}, {"max_tokens": 5}, {"max_tokens": 5}),
        ({"max_tokens": 9}, {"max_completion_tokens": 5}, {"max_completion_tokens": 5}),
        ({"max_tokens": 9}, {"extra_body": {"max_completion_tokens": 5}}, {"max_completion_tokens": 5}),
        ({}, {"max_tokens": 5, "max_completion_tokens": 5}, {"max_completion_tokens": 5}),
        ({}, {}, {}),
    ],
)
def test_a_chat_endpoint_gets_one_output_limit(own, sampling, expected):
    incoming = asking(CHAT, **own)
    relayed = CHAT.relay_request(incoming, {}, "m", sampling, False)
    assert relayed.settings == CHAT.write_request(incoming.request, "m", sampling, False).settings
    assert relayed.settings == {"model": "m", **expected}


def test_messages_gets_a_limit_above_its_thinking_budget():
    assert asking(MESSAGES).body["max_tokens"] == 32_000
    incoming = MESSAGES.read_request(claude_code(), {})
    assert (
        MESSAGES.relay_request(incoming, {}, "m", {"max_tokens": 4000}, True).body["thinking"][
            "budget_tokens"
        ]
        == 3999
    )
    assert MESSAGES.relay_request(incoming, {}, "m", {"max_tokens": 500}, True).dropped == ["thinking"]


def test_an_empty_reply_in_the_history_does_not_make_an_empty_messages_turn():
    history = [*as_messages("a"), AssistantMessage(), *as_messages("b")]
    turns = MESSAGES.write_request(Request(messages=history), "m", {}, False).body["messages"]
    assert turns == [
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}
    ]


@pytest.mark.parametrize(
    ("headers", "label"),
    [
        ({"x-codex-turn-metadata": '{"request_kind":"compaction"}', "x-openai-subagent": "x"}, "compaction"),
        ({"x-codex-turn-metadata": "{", "x-openai-subagent": "collab_spawn"}, "subagent"),
        ({"x-codex-turn-metadata": '{"request_kind":"turn"}'}, None),
        ({"x-claude-code-request-class": "compaction"}, "compaction"),
        ({"x-claude-code-request-class": "main"}, None),
        ({"x-claude-code-agent-id": "a1"}, "subagent"),
    ],
)
def test_labels_are_read_and_credentials_are_not_passed_on(headers, label):
    incoming = MESSAGES.read_request(claude_code(), {**headers, "x-api-key": "k", "anthropic-beta": "b"})
    assert (incoming.label, incoming.headers) == (label, {"anthropic-beta": "b"})
