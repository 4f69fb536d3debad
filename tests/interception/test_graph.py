"""What becomes a node, a branch or a second charge, and what does not."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process, until
from tests.interception.agents import AGENTS, each_harness, streamed_and_not
from vftui.core.messages import calls_of
from vftui.core.traces.graph import path_to
from vftui.interception.graph import MessageGraph, add_request
from vftui.tasks.rewrites import Rewriter

# Few values, so that histories often share a start, and ids are often used again.
TEXTS, IDS = st.sampled_from(["", "a", "b"]), st.sampled_from(["call_0", "call_1"])
CALLS = st.lists(st.builds(vf.ToolCall, id=IDS, name=TEXTS, arguments=TEXTS), min_size=1, max_size=2)
MESSAGES = st.one_of(
    st.builds(vf.SystemMessage, content=TEXTS),
    st.builds(vf.UserMessage, content=TEXTS),
    st.builds(vf.AssistantMessage, content=TEXTS, tool_calls=st.none() | CALLS),
    st.builds(vf.ToolMessage, content=TEXTS, tool_call_id=IDS),
)
GROWTH = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.lists(MESSAGES, min_size=1, max_size=3)))


def with_tool_names(history):
    names, named = {}, []
    for message in history:
        names |= {call.id: call.name for call in reversed(calls_of(message))}
        update = {"name": names.get(message.tool_call_id)} if message.role == "tool" else {}
        named.append(message.model_copy(update=update))
    return named


@settings(max_examples=100)
@given(GROWTH)
def test_any_set_of_histories_gives_a_graph_that_returns_each_one(growth):
    histories = [[]]
    for which, kept, tail in growth:
        histories.append(histories[which % len(histories)][:kept] + tail)
    del histories[0]
    graph = MessageGraph([])

    async def add(history):
        steps = graph.match(history)
        await add_request(graph, Rewriter(object(), None), vf.Request(messages=history), steps, None)
        return steps[-1].node

    async def add_all():
        return [await add(history) for history in histories * 2]

    for history, end in zip(histories * 2, asyncio.run(add_all()), strict=True):
        assert [graph.nodes[index].message for index in path_to(graph.nodes, end)] == with_tool_names(history)
    prefixes = {repr(history[: size + 1]) for history in histories for size in range(len(history))}
    assert len(graph.nodes) == len(prefixes)


@each_harness
@streamed_and_not
async def test_a_timeout_and_retry_is_one_call_and_a_repeat_is_another(tmp_path, endpoint, harness, stream):
    timed_out = []

    async def slow_at_first(call):
        await until(lambda: timed_out)
        return f"sample {call.number}"

    async def agent(ctx, trace):
        async def note_a_retry(request):
            if request.headers["x-stainless-retry-count"] != "0" and endpoint.calls:
                timed_out.append(request)
                request.extensions["timeout"] = dict.fromkeys(request.extensions["timeout"], 60)

        (ctx.anthropic if harness == "messages" else ctx.openai)._client.event_hooks["request"] = [
            note_a_retry
        ]
        impatient = AGENTS[harness](ctx, stream, timeout=0.1, max_retries=20)
        assert (await impatient.say("Hi").ask()).text == "sample 0"
        assert (len(endpoint.calls), len(trace.nodes)) == (1, 2)
        assert (await AGENTS[harness](ctx, stream).say("Hi").ask()).text == "sample 1"

    endpoint.script = slow_at_first
    run = await run_in_process(tmp_path, endpoint, agent)
    assert (run.trace.num_branches, run.json["usage"]["agent"]["calls"], endpoint.tally.calls) == (2, 2, 2)


async def test_a_marked_retry_gets_an_answer_that_was_lost_on_the_way(tmp_path, endpoint):
    async def agent(ctx):
        texts = []
        for prompt, count in ("a0", "a1", "a0", "b0", "a1"):
            marked = {"x-stainless-retry-count": count}
            texts.append((await AGENTS["chat"](ctx).say(prompt).ask(extra_headers=marked)).text)
        assert texts == ["sample 0", "sample 0", "sample 1", "sample 2", "sample 1"]

    endpoint.script = lambda call: f"sample {call.number}"
    assert (await run_in_process(tmp_path, endpoint, agent)).trace.num_turns == 3


async def test_a_cosmetic_echo_makes_no_branch(tmp_path, endpoint):
    async def agent(ctx):
        talk = AGENTS["messages"](ctx).say("Go")
        (call,) = (await talk.ask()).calls
        cached = {"cache_control": {"type": "ephemeral"}}
        talk.history[0]["content"] = [{"type": "text", "text": "Go", **cached}]
        edited = {"type": "tool_use", "id": call[0], "name": "read", "input": {"all": False, "path": "a"}}
        talk.history[1]["content"] = [edited]
        talk.say([{"type": "tool_result", "tool_use_id": call[0], "content": "A", **cached}])
        await talk.ask()
        talk.history[2]["content"] = [
            {"type": "tool_result", "tool_use_id": call[0], "content": [{"type": "text", "text": "A"}]}
        ]
        talk.history[3]["content"] = "Done."
        await talk.say("Sure?").ask()

    first = Reply("Reading.", "Hmm.", [ToolUse("read", {"path": "./a"})])
    endpoint.script = lambda call: "Done.\n" if call.turn else first
    trace = (await run_in_process(tmp_path, endpoint, agent)).trace
    assert (len(trace.nodes), trace.num_branches, trace.num_turns) == (6, 1, 3)
    assert json.loads(trace.nodes[1].message.tool_calls[0].arguments) == {"path": "./a"}


@each_harness
async def test_compaction_and_subagents_are_labelled_branches(tmp_path, endpoint, harness):
    def marked(label):
        if harness == "messages":
            return {"x-claude-code-request-class": label}
        codex = {"x-codex-turn-metadata": json.dumps({"request_kind": label})}
        return {"x-openai-subagent": "worker"} if label == "subagent" else codex

    async def agent(ctx):
        main, summary, after, child = (AGENTS[harness](ctx) for _ in range(4))
        (call,) = (await main.say("Go").ask()).calls
        main.give([(call[0], "A")])
        await summary.say("Go").say("Summarise").ask(extra_headers=marked("compaction"))
        after.say("So far").history += main.history[1:]
        await after.ask()
        await child.say("Look").ask(extra_headers=marked("subagent"))

    endpoint.script = lambda call: (
        Reply(tool_calls=[ToolUse("read")]) if call.number == 0 else f"re {call.last}"
    )
    trace = (await run_in_process(tmp_path, endpoint, agent)).trace
    assert [(branch.nodes[-1].label, len(branch.nodes)) for branch in trace.branches] == [
        (None, 2),
        ("compaction", 3),
        (None, 4),
        ("subagent", 2),
    ]
    assert (trace.num_turns, trace.last_reply) == (4, "re A")


@each_harness
async def test_ids_that_the_endpoint_repeats_are_made_unique(tmp_path, endpoint, harness):
    async def agent(ctx):
        await AGENTS[harness](ctx, stream=True).work("Go", lambda arguments: "same")

    again = Reply(tool_calls=[ToolUse("read", {}, "call_0"), ToolUse("read", {"path": "b"}, "call_0")])
    endpoint.script = lambda call: again if call.turn < 3 else "Done."
    trace = (await run_in_process(tmp_path, endpoint, agent, client={"dialect": harness})).trace
    ids = [call.id for message in trace.assistant_messages for call in calls_of(message)]
    assert (len(set(ids)), trace.num_branches) == (6, 1)
    assert [m["tool_call_id"] for m in endpoint.calls[-1].messages if m["role"] == "tool"] == ids


async def test_prompts_that_differ_only_in_spaces_are_each_sent_as_written(tmp_path, endpoint):
    prompts = ["def f():", "def f():\n    ", "def f():"]

    async def agent(ctx):
        for prompt in prompts:
            await ctx.chat([vf.SystemMessage(content=prompt), vf.UserMessage(content="Go on")])
            await ctx.chat(prompt)

    endpoint.script = "ok"
    run = await run_in_process(tmp_path, endpoint, agent)
    assert [call.body["messages"][0]["content"] for call in endpoint.calls[::2]] == prompts
    assert [call.last for call in endpoint.calls[1::2]] == prompts
    assert [node.message.content for node in run.trace.nodes if node.parent is None] == sorted(
        prompts[:2] * 2
    )
