import asyncio

import pytest

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process


async def test_a_harness_that_edits_its_messages_does_not_edit_what_is_scored(tmp_path, endpoint):
    seen = []

    class Watched(vf.Task):
        @vf.reward
        async def look(self, trace):
            seen.extend(node.message for node in trace.nodes)
            return 1

    async def agent(ctx):
        question = vf.UserMessage(content="Hi")
        reply = (await ctx.chat([question])).message
        question.content = reply.content = reply.tool_calls[0].name = "edited"

    endpoint.script = Reply("ok", tool_calls=[ToolUse("read")])
    await run_in_process(tmp_path, endpoint, agent, task=Watched)
    question, reply = seen
    assert (question.content, reply.content, reply.tool_calls[0].name) == ("Hi", "ok", "read")


async def test_a_wrong_argument_of_chat_is_named_and_costs_nothing(tmp_path, endpoint):
    async def agent(ctx):
        with pytest.raises(ValueError, match="no messages"):
            await ctx.chat([])
        await ctx.chat("Hi", [{"type": "function", "function": {"name": "f"}}])

    (row,) = (await run_in_process(tmp_path, endpoint, agent)).rows
    assert (row.error.type, "vf.Tool" in row.error.message, endpoint.calls) == ("HarnessError", True, [])


async def test_calls_in_flight_when_a_limit_ends_the_rollout_are_stored_and_billed(tmp_path, endpoint):
    async def agent(ctx):
        await asyncio.gather(*(ctx.chat(f"question {number}") for number in range(5)))

    endpoint.script = Reply("ok", delay=0.05)
    run = await run_in_process(tmp_path, endpoint, agent, max_turns=3)
    assert (run.trace.num_turns, run.trace.reward, run.trace.stop_condition) == (3, 1, "max_turns")
    usage = run.json["usage"]["agent"]
    assert (len(endpoint.calls), usage["calls"], usage["unmetered_calls"]) == (3, 3, 0)


async def test_a_forwarded_key_is_masked_and_a_forwarded_path_is_not(tmp_path, endpoint, monkeypatch):
    forwarded = {"SEARCH_TOKEN": "search-token-0123456789", "CORPUS": "/data/corpus-0123456789"}
    for name, value in forwarded.items():
        monkeypatch.setenv(name, value)

    async def agent(ctx, trace):
        trace.log("env", " ".join(forwarded.values()))
        await ctx.chat("Hi")

    endpoint.script = "ok"
    run = await run_in_process(tmp_path, endpoint, agent, harness={"forward_env": list(forwarded)})
    assert run.trace.logs[0].text == "[redacted] /data/corpus-0123456789"
