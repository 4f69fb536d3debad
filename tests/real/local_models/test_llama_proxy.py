"""The real SDKs, through the proxy, to llama.cpp's server in each of its dialects."""

from types import SimpleNamespace

import pytest

from tests.in_process import run_in_process
from tests.interception.agents import AGENTS, each_endpoint
from tests.real import llama

pytestmark = pytest.mark.usefixtures("offline")


@each_endpoint
async def test_every_sdk_holds_a_conversation(tmp_path, llama_server, monkeypatch, speaks):
    ways = [(kind, stream) for kind in AGENTS.values() for stream in (False, True)]

    async def agent(ctx, trace):
        kind, stream = ways[trace.task.data.idx]
        talk = kind(ctx, stream, tools=())
        assert "Paris" in (await talk.say("What is the capital of France?").ask()).text
        assert "Rome" in (await talk.say("What is the capital of Italy?").ask()).text

    monkeypatch.setenv("TEST_KEY", llama_server.key)
    keys = {
        "client": {"dialect": speaks},
        "sampling": {"temperature": 0, "max_tokens": 24},
        "max_concurrent": 1,
    }
    endpoint = SimpleNamespace(url=llama_server.base_url)
    run = await run_in_process(tmp_path, endpoint, agent, prompts=["Hi"] * len(ways), **keys)
    assert [row.error for row in run.rows] == [None] * len(ways)
    assert {(trace.num_turns, trace.num_branches) for trace in run.traces} == {(2, 1)}
    assert run.json["usage"]["agent"]["unmetered_calls"] == 0
    # The prompt is the same however it was asked, and whatever the server had cached of it.
    (first_prompt,) = {trace.calls[0].usage.input_tokens for trace in run.traces}
    assert first_prompt > 10


async def test_a_real_overflow_is_recognised_in_each_dialect(tmp_path, llama_install, offline, monkeypatch):
    async def growing(ctx):
        await ctx.chat("Hi")
        await ctx.chat("word " * 2000)

    with llama.serve(*llama_install, offline / "llama.log", "--ctx-size", "256") as server:
        monkeypatch.setenv("TEST_KEY", server.key)
        endpoint = SimpleNamespace(url=server.base_url)
        for speaks in AGENTS:
            keys = {"client": {"dialect": speaks}, "sampling": {"max_tokens": 4}}
            run = await run_in_process(tmp_path, endpoint, growing, **keys)
            assert (run.trace.stop_condition, len(run.trace.calls)) == ("context_length", 2)
            at_once = await run_in_process(tmp_path, endpoint, prompts=["word " * 2000], **keys)
            assert "exceeds the available context size" in at_once.rows[0].error.message
        monkeypatch.setenv("TEST_KEY", "not-the-servers-key")
        assert (await run_in_process(tmp_path, endpoint)).json["stop_reason"] == "bad_key"
