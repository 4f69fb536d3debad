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
