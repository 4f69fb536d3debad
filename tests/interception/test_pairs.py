"""Every harness dialect against every endpoint dialect, through the real SDKs."""

import json
from itertools import pairwise

import pytest

from tests.dialects.support import RESPONSES, body_of, validate
from tests.endpoint import Fault, Reply, Tokens, ToolUse
from tests.in_process import run_in_process
from tests.interception.agents import (
    AGENTS,
    ROUTES,
    each_endpoint,
    each_harness,
    http,
    plain_body,
    streamed_and_not,
)
from vftui.core.messages import calls_of, images_of, text_of

TOKENS = Tokens(input=10, output=50, cache_read=1000, cache_write=200, reasoning=20)
PRICE = {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 2}
# Each dialect on each side, once relayed and once translated.
relayed_and_translated = pytest.mark.parametrize(
    ("harness", "speaks"), [*zip(AGENTS, AGENTS, strict=True), *pairwise([*AGENTS, "chat"])]
)


def two_turns(call):
    if call.turn == 0:
        calls = [ToolUse("read", {"path": "a"}, "call_a"), ToolUse("read", {"path": "é"}, "call_b")]
        return Reply("Reading.", "Two files.", calls, usage=TOKENS)
    return Reply(" and ".join(call.tool_results), usage=TOKENS)


def outline(node):
    message = node.message
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in calls_of(message)]
    detail = getattr(message, "reasoning_content", None) or getattr(message, "tool_call_id", None)
    return node.parent, node.sampled, text_of(message.content), detail, calls or images_of(message.content)


@each_harness
@each_endpoint
@streamed_and_not
async def test_a_parallel_tool_exchange_gives_one_trace_and_cost(tmp_path, endpoint, harness, speaks, stream):
    async def agent(ctx):
        talk = AGENTS[harness](ctx, stream).show("Read both.")
        first = await talk.ask()
        talk.give([(id, f"text of {arguments['path']}") for id, _, arguments in first.calls])
        assert (await talk.ask()).text == "text of a and text of é"

    endpoint.script = two_turns
    run = await run_in_process(tmp_path, endpoint, agent, client={"dialect": speaks, "price": PRICE})

    calls = [("call_a", "read", {"path": "a"}), ("call_b", "read", {"path": "é"})]
    assert [outline(node) for node in run.trace.nodes] == [
        (None, False, "Read both.", None, ["data:image/png;base64,iVBORw0KGgo="]),
        (0, True, "Reading.", "Two files.", calls),
        (1, False, "text of a", "call_a", []),
        (2, False, "text of é", "call_b", []),
        (3, True, "text of a and text of é", None, []),
    ]
    assert run.json["usage"]["agent"] == {
        "calls": 2,
        "input_tokens": 20,
        "cache_read_tokens": 2000,
        "cache_write_tokens": 400,
        "output_tokens": 100,
        "reasoning_tokens": 40,
        "unmetered_calls": 0,
        "cost_usd": pytest.approx(2 * (10 + 500 + 100 + 400) / 1e6),
    }
    second = endpoint.calls[1]
    assert (second.dialect, second.model, second.stream) == (speaks, "test-model", stream)
    assert (second.tools, second.messages[0]["images"]) == (["read"], 1)
    assert {"chat": "Two files.", "responses": "enc-0", "messages": "sig-0"}[speaks] in json.dumps(
        second.body
    )
    assert [call.requested_model for call in run.trace.calls] == ["asked-for"] * 2


@relayed_and_translated
async def test_settings_are_applied_and_what_was_sent_or_dropped_is_recorded(
    tmp_path, endpoint, harness, speaks
):
    async def agent(ctx):
        talk = AGENTS[harness](ctx).say("Hi")
        await talk.ask(extra_body={"temperature": 1, "top_p": 0.5, "novelty": 7})
        assert ("from the future" in talk.reply.to_json()) == (harness == speaks)

    endpoint.script = Reply("ok", extra={"unheard_of": "from the future"})
    keys = {"client": {"dialect": speaks}, "sampling": {"temperature": 0.2}}
    (call,) = (await run_in_process(tmp_path, endpoint, agent, **keys)).trace.calls
    sent = endpoint.calls[0].body
    assert (sent["temperature"], sent["top_p"]) == (0.2, 0.5)
    assert (call.sampling["temperature"], call.sampling["top_p"]) == (0.2, 0.5)
    assert ("novelty" in sent, "novelty" in call.dropped) == (harness == speaks, harness != speaks)


async def test_what_cannot_be_translated_is_refused_by_name(tmp_path, endpoint):
    async def agent(ctx):
        audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
        await AGENTS["chat"](ctx).say([audio]).ask()

    run = await run_in_process(tmp_path, endpoint, agent, client={"dialect": "messages"})
    assert (run.code, endpoint.calls) == (1, [])
    assert "input_audio" in run.rows[0].error.message


@each_harness
@each_endpoint
async def test_an_overflow_is_relayed_once_and_the_rollout_is_scored(tmp_path, endpoint, harness, speaks):
    errors = []

    async def agent(ctx):
        talk = AGENTS[harness](ctx, stream=True).say("Hi")
        await talk.ask()
        try:
            await talk.say("More").ask()
        except Exception as error:
            errors.append(error)
            raise

    endpoint.script = lambda call: Fault.overflow() if call.turn else "ok"
    run = await run_in_process(tmp_path, endpoint, agent, client={"dialect": speaks})
    assert (run.trace.stop_condition, run.rows[0].reward, len(endpoint.calls)) == ("context_length", 1, 2)
    assert errors[0].status_code == 400
    assert ("prompt is too long" if harness == "messages" else "context_length_exceeded") in str(
        errors[0].body
    )


@relayed_and_translated
async def test_reasoning_that_uses_the_whole_budget_is_a_truncated_turn(tmp_path, endpoint, harness, speaks):
    async def agent(ctx):
        talk = AGENTS[harness](ctx, stream=True).say("Hi")
        await talk.ask()
        word = {"chat": '"length"', "responses": '"incomplete"', "messages": '"max_tokens"'}[harness]
        assert word in talk.reply.to_json(warnings=False)
        raise RuntimeError("no answer")

    endpoint.script = Reply(None, "Hmm", finish="length")
    run = await run_in_process(tmp_path, endpoint, agent, client={"dialect": speaks})
    assert (run.trace.stop_condition, run.rows[0].reward, run.json["truncated"]) == ("max_tokens", 0, 1)
    assert (len(endpoint.calls), run.json["usage"]["agent"]["output_tokens"]) == (1, 10)


@relayed_and_translated
async def test_a_lone_surrogate_in_either_direction_makes_no_error_or_branch(
    tmp_path, endpoint, harness, speaks
):
    async def agent(endpoint, secret):
        body = plain_body(harness, "in \ud83d")
        history = body.get("input") or body["messages"]
        async with http(secret) as session:
            for _ in range(2):
                async with session.post(endpoint + ROUTES[harness], json=body) as response:
                    assert response.status == 200
                history += [{"role": "assistant", "content": "out \udc00"}, {"role": "user", "content": "On"}]

    endpoint.script = "out \udc00"
    trace = (await run_in_process(tmp_path, endpoint, agent, client={"dialect": speaks})).trace
    assert [text_of(node.message.content) for node in trace.nodes] == [
        "in \ufffd",
        "out \ufffd",
        "On",
        "out \ufffd",
    ]
    assert endpoint.calls[1].prompt == "in \ufffd"


def test_a_relayed_responses_reply_gains_the_fields_that_its_server_left_out():
    full = body_of(RESPONSES, Reply("ok"))
    sparse = {key: full[key] for key in ("id", "object", "created_at", "model", "status", "output")}
    sparse["usage"] = {
        "input_tokens": 9,
        "output_tokens": 2,
        "input_tokens_details": {"cached_tokens": 4},
        "own": 1,
    }
    relayed = RESPONSES.relay_response(sparse, RESPONSES.read_response(sparse))
    usage = validate(RESPONSES, "body", relayed).usage
    assert (usage.total_tokens, usage.input_tokens_details.cached_tokens, usage.own) == (11, 4, 1)
