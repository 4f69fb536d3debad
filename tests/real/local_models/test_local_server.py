"""The local model's endpoint, driven by the OpenAI SDK, with the real SmolLM2-135M behind it."""

import asyncio
import json

import openai
import pytest
import pytest_asyncio

from tests.real.isolation import empty_environment, loopback_only
from vftui.clients.local import serve_local_model

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "The weather.", "parameters": CITY}}
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(small_model, tmp_path_factory):
    with loopback_only(), empty_environment(tmp_path_factory.mktemp("home")):
        async with (
            serve_local_model(str(small_model), print) as endpoint,
            openai.AsyncOpenAI(base_url=endpoint.base_url, api_key=endpoint.key, max_retries=0) as client,
        ):
            yield client


def ask(client, **settings):
    defaults = {"model": "any", "messages": QUESTION, "temperature": 0, "max_tokens": 12}
    return client.chat.completions.create(**defaults | settings)


async def test_streamed_and_whole_replies_agree(client):
    whole = await ask(client)
    chunks = [chunk async for chunk in await ask(client, stream=True)]
    text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    assert "Paris" in text
    assert text == whole.choices[0].message.content
    assert chunks[-1].usage == whole.usage
    assert whole.usage.prompt_tokens > 20


async def test_calls_at_once_each_get_their_own_limit(client):
    replies = await asyncio.gather(*(ask(client, max_completion_tokens=limit) for limit in range(1, 6)))
    assert [reply.usage.completion_tokens for reply in replies] == [1, 2, 3, 4, 5]
    assert {reply.choices[0].finish_reason for reply in replies} == {"length"}


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("France", "The capital of "),
        (["Paris", "ance i"], "The capital of Fr"),
        (["Rome", ""], "The capital of France is Paris."),
    ],
)
async def test_the_reply_ends_before_the_first_stop_string(client, stop, text):
    choice = (await ask(client, stop=stop)).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text, "stop")


async def test_the_temperature_reaches_the_model(client):
    hot = await asyncio.gather(*(ask(client, temperature=2, max_tokens=8) for _ in range(4)))
    assert len({reply.choices[0].message.content for reply in hot}) > 1


async def test_a_reply_can_be_held_to_a_schema(client):
    wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    reply = await ask(client, response_format=wanted, max_tokens=40)
    assert json.loads(reply.choices[0].message.content) == {"city": "Paris"}


async def test_tools_and_earlier_calls_reach_the_model(client):
    reply = await ask(client, tools=TOOLS, tool_choice="required", max_tokens=60)
    (call,) = reply.choices[0].message.tool_calls
    assert reply.choices[0].finish_reason == "tool_calls"
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})

    async def prompt_tokens(*messages):
        return (await ask(client, messages=[*QUESTION, *messages], max_tokens=1)).usage.prompt_tokens

    assert reply.usage.prompt_tokens > await prompt_tokens() + 30
    result = {"role": "tool", "tool_call_id": call.id, "content": "sunny"}
    with_call = await prompt_tokens({"role": "assistant", "tool_calls": [call.model_dump()]}, result)
    assert with_call > await prompt_tokens({"role": "assistant", "content": ""}, result) + 10


@pytest.mark.parametrize("stream", [False, True])
async def test_context_overflow_is_a_400_that_says_so(client, stream):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 8192") as refusal:
        await ask(client, messages=[{"role": "user", "content": "a b " * 9000}], stream=stream)
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    "settings",
    [
        {"n": 2},
        {"max_tokens": 0},
        {"max_tokens": 10**30},
        {"messages": []},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
        {"tool_choice": "required"},
    ],
)
async def test_what_it_cannot_do_is_refused(client, settings):
    with pytest.raises(openai.BadRequestError):
        await ask(client, **settings)


async def test_a_wrong_key_is_refused(client):
    with pytest.raises(openai.AuthenticationError):
        await ask(client.with_options(api_key="wrong"))


async def test_it_serves_on_after_a_caller_hangs_up(client):
    async with await ask(client, stream=True, max_tokens=500, temperature=2) as stream:
        await anext(stream)
    assert "Paris" in (await ask(client)).choices[0].message.content
