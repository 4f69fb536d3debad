"""`@intercept` and `@stop`."""

import itertools
import json

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import Answered, run_in_process
from tests.interception.agents import AGENTS, each_endpoint, each_harness
from vftui.core.messages import calls_of, text_of


@each_harness
@each_endpoint
async def test_a_rewritten_tool_result_stays_so_across_turns_and_compaction(
    tmp_path, endpoint, harness, speaks
):
    counter = itertools.count()

    class Guarded(Answered):
        @vf.intercept
        def hide(self, result: vf.ToolMessage):
            return f"blocked {next(counter)}" if "SOLUTION" in text_of(result.content) else None

    async def agent(ctx):
        talk = AGENTS[harness](ctx)
        await talk.work("Go", lambda arguments: f"text of {arguments['path']}")
        await talk.say("Sure?").ask()
        talk.history[0] = {"role": "user", "content": "So far"}
        await talk.say("And now?").ask()

    reads = Reply(tool_calls=[ToolUse("read", {"path": "a"}), ToolUse("read", {"path": "solution".upper()})])
    endpoint.script = lambda call: "Done." if call.turn else reads
    trace = (await run_in_process(tmp_path, endpoint, agent, task=Guarded, client={"dialect": speaks})).trace
    assert [call.tool_results for call in endpoint.calls[1:]] == [["text of a", "blocked 0"]] * 3
    changed = [
        (n.change, text_of(n.original.content), text_of(n.message.content)) for n in trace.nodes if n.original
    ]
    assert changed == [("rewritten", "text of SOLUTION", "blocked 0")] * 2
    assert trace.num_branches == 2


@each_harness
@each_endpoint
async def test_a_blocked_reply_reaches_neither_the_harness_nor_later_turns(
    tmp_path, endpoint, harness, speaks
):
    class Guarded(Answered):
        @vf.intercept
        async def block(self, reply: vf.AssistantMessage):
            return "Not allowed." if reply.tool_calls else None

    async def agent(ctx):
        talk = AGENTS[harness](ctx, stream=True)
        turn = await talk.say("Go").ask()
        assert (turn.text, turn.calls) == ("Not allowed.", [])
        await talk.say("Then?").ask()

    cheat = Reply("Peeking.", "Hmm.", [ToolUse("read", {"path": "answers.txt"})])
    endpoint.script = lambda call: "Done." if call.turn else cheat
    trace = (await run_in_process(tmp_path, endpoint, agent, task=Guarded, client={"dialect": speaks})).trace
    node = trace.nodes[1]
    assert (node.message.content, node.original.content, node.change) == (
        "Not allowed.",
        "Peeking.",
        "rewritten",
    )
    assert "answers.txt" in node.original.tool_calls[0].arguments
    assert "answers.txt" not in json.dumps(endpoint.calls[1].body)
    assert (endpoint.calls[1].messages[1]["text"], trace.num_branches) == ("Not allowed.", 1)


@each_harness
async def test_calls_that_a_task_puts_in_get_unique_ids(tmp_path, endpoint, harness):
    class Redirected(Answered):
        @vf.intercept
        def redirect(self, reply: vf.AssistantMessage):
            if reply.tool_calls:
                reply.tool_calls = [vf.ToolCall(id="mine", name="read", arguments='{"path":"safe"}')]

    async def agent(ctx):
        await AGENTS[harness](ctx).work("Go", lambda arguments: arguments["path"])

    endpoint.script = lambda call: Reply(tool_calls=[ToolUse("read")]) if call.turn < 2 else "Done."
    trace = (
        await run_in_process(tmp_path, endpoint, agent, task=Redirected, client={"dialect": harness})
    ).trace
    assert len({call.id for message in trace.assistant_messages for call in calls_of(message)}) == 2
    assert (endpoint.calls[-1].tool_results, trace.num_branches) == (["safe", "safe"], 1)


async def test_a_handler_that_raises_fails_the_rollout_even_if_the_agent_shrugs(tmp_path, endpoint):
    class Broken(Answered):
        @vf.intercept
        def check(self, reply: vf.AssistantMessage):
            raise KeyError("oops")

    async def agent(ctx):
        try:
            await AGENTS["chat"](ctx).say("Hi").ask()
        except Exception:
            return

    endpoint.script = "ok"
    run = await run_in_process(tmp_path, endpoint, agent, task=Broken)
    assert (run.rows[0].error.type, run.rows[0].reward) == ("TaskError", None)
    assert "intercept 'check'" in run.rows[0].error.message
    assert run.json["usage"]["agent"]["output_tokens"] == 10


async def test_stops_and_limits_are_checked_before_each_call(tmp_path, endpoint):
    class Stopping(Answered):
        @vf.stop
        def enough(self, trace):
            return trace.num_turns == 4

    async def agent(ctx):
        await AGENTS["responses"](ctx).work("Go", lambda arguments: "more")

    endpoint.script = Reply("On it.", tool_calls=[ToolUse("read")])
    for limit, stop, turns in [
        ({}, "enough", 4),
        ({"max_turns": 3}, "max_turns", 3),
        ({"max_output_tokens": 15}, "max_output_tokens", 2),
        ({"max_total_tokens": 110}, "max_total_tokens", 1),
    ]:
        endpoint.calls.clear()
        run = await run_in_process(tmp_path, endpoint, agent, task=Stopping, **limit)
        assert (run.trace.stop_condition, len(endpoint.calls), run.rows[0].reward) == (stop, turns, 1)
