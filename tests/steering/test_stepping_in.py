"""finish, say and approve, through the control API of a real engine."""

import asyncio
import threading

import pytest

from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process, until
from tests.providers.test_profiles import BASH, MODELS, Ended, scored, strict
from tests.resume.support import SHELL_TASKS, resume, start, tell
from tests.steering.support import configure, done, held, sh
from tests.support import stalling
from vftui.config.reading.flags import parse_arguments
from vftui.core.errors import InputError
from vftui.interception.steering.approval import needs_approval

HINT = "Use the word *lemon*, please. [red]{0}"


def notes(call):
    return Reply(tool_calls=[sh(f"echo {call.turn} >>notes")]) if call.turn < 3 else "That is all."


def said(call):
    return [message["text"] for message in call.messages if message["role"] == "user"][1:]


def test_a_message_joins_the_next_call_and_stays_through_a_resume(project, endpoint):
    go_on = threading.Event()
    endpoint.script = stalling(notes, 1, go_on)

    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 2)
        await tell(engine, "say", {"rollout": "0-0", "text": HINT})
        await tell(engine, "stop")  # Before it could be delivered.
        go_on.set()

    async def stop_again(engine):
        await until(lambda: len(endpoint.calls) == 3)
        await tell(engine, "stop")
        later.set()

    configure(project, endpoint)
    assert start(project, watch=watch).code == 3
    endpoint.script = stalling(notes, 2, later := threading.Event())
    assert resume(project, watch=stop_again).code == 3
    run = resume(project)
    assert [said(call) for call in endpoint.calls] == [[], [], [HINT], [HINT]]
    assert endpoint.calls[2].last == HINT
    [message] = run.trace.interventions
    assert (message.turn, run.trace.nodes[message.node].message.content) == (2, HINT)
    assert (run.trace.reward, run.trace.num_branches, run.rows[0].diverged) == (3, 1, False)


def test_a_message_to_a_paused_rollout_joins_the_call_that_waits(project, endpoint):
    go_on = threading.Event()
    endpoint.script = stalling(notes, 0, go_on)

    async def watch(engine):
        await until(lambda: endpoint.calls)
        await tell(engine, "pause")
        go_on.set()
        await until(lambda: next(engine.reader.rollouts()).note == "paused")
        await tell(engine, "say", {"rollout": "0-0", "text": HINT})
        await tell(engine, "continue")

    configure(project, endpoint)
    assert start(project, watch=watch).trace.num_branches == 1
    assert [said(call) for call in endpoint.calls] == [[], [HINT], [HINT], [HINT]]


def test_a_message_during_the_last_call_gets_its_answer(project, endpoint):
    go_on = threading.Event()
    endpoint.script = stalling(lambda call: f"Answer {call.turn}.", 0, go_on)

    async def watch(engine):
        await until(lambda: endpoint.calls)
        for command, value, why in (
            ("finish", "0-0", "has not replied yet"),
            ("allow", "0-0", "no call awaits approval"),
            ("say", {"rollout": "0-0", "text": " "}, "is empty"),
            ("say", {"rollout": "1-0", "text": HINT}, "is not running"),
        ):
            with pytest.raises(InputError, match=why):
                await tell(engine, command, value)
        await tell(engine, "say", {"rollout": "0-0", "text": HINT})
        go_on.set()

    project.config(endpoint, max_concurrent=1)
    run = start(project, watch=watch)
    assert [(trace.last_reply, done(trace)) for trace in run.traces] == [
        ("Answer 1.", [("say", 1)]),
        ("Answer 0.", []),
    ]


def test_finish_scores_the_work_so_far_and_not_the_reply_in_flight(project, endpoint):
    go_on = threading.Event()
    endpoint.script = stalling(notes, 2, go_on)

    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 3)
        await tell(engine, "finish", "0-0")
        go_on.set()

    configure(project, endpoint)
    run = start(project, watch=watch)
    assert (run.trace.reward, run.trace.stop_condition, run.trace.num_turns) == (2, "finished_by_user", 2)
    assert run.json["usage"]["agent"]["calls"] == 3
    project.write("my_tasks.py", SHELL_TASKS.replace("return len(", "return 10 * len("))
    run = resume(project, rerun_changed=True)
    assert (run.trace.reward, done(run.trace), len(endpoint.calls)) == (20, [("finish", 2)], 3)


def test_calls_wait_off_the_clock_and_each_decision_is_replayed(project, endpoint):
    def script(call):
        commands = [["echo 1 >>notes"], ["echo 2 >>notes", "rm notes"], ["echo 3 >>notes"], []][call.turn]
        # Some servers number the calls of each reply afresh.
        return Reply("Here goes.", tool_calls=[sh(each, id=f"call_{at}") for at, each in enumerate(commands)])

    async def watch(engine):
        first = await held(engine)
        assert next(engine.reader.rollouts()).note.startswith('awaits approval: sh {"command":"echo 1')
        [episode] = engine.scheduler.active
        clock = episode.runs[0].caller.clock
        before = clock.elapsed
        await tell(engine, "concurrency", 2)
        assert clock.elapsed == before
        await tell(engine, "allow", {"rollout": "0-0", "call": first["id"]})
        await held(engine)
        with pytest.raises(InputError, match="has been decided"):
            await tell(engine, "allow", {"rollout": "0-0", "call": first["id"]})
        await tell(engine, "allow", "0-0")
        assert "rm notes" in (await held(engine))["arguments"]
        await tell(engine, "deny", {"rollout": "0-0", "text": "Keep the notes."})
        await held(engine)
        await tell(engine, "stop")

    async def allow_the_last(engine):
        assert "echo 3" in (await held(engine))["arguments"]
        await tell(engine, "allow", "0-0")

    endpoint.script = script
    configure(project, endpoint, approve=["sh"])
    assert start(project, watch=watch).code == 3
    run = resume(project, watch=allow_the_last)
    assert done(run.trace) == [("allow", 1), ("allow", 2), ("deny", 2), ("allow", 3)]
    assert (run.trace.reward, run.trace.num_branches, len(endpoint.calls)) == (2, 1, 4)
    _, skipped, denied, _ = endpoint.calls[3].tool_results
    assert "another call" in skipped and denied.endswith("Reason: Keep the notes.")


def test_a_misspelt_tool_is_an_error_before_any_call(project, endpoint):
    configure(project, endpoint, approve=["hs"])
    [row] = start(project).rows
    assert "approve names 'hs', but the agent's tools are sh" in row.error.message
    assert not endpoint.calls


@pytest.mark.parametrize(
    "tool, names, is_held",
    [
        ("Bash", ["bash"], True),
        ("exec_command", ["bash"], True),
        ("mcp__mail__send", ["send"], True),
        ("edit", ["*"], True),
        ("edit", ["bash"], False),
        ("bash_history", ["bash"], False),
    ],
)
def test_names_of_tools(tool, names, is_held):
    assert needs_approval(tool, names) == is_held


def test_each_use_of_the_flag_adds_a_tool():
    assert parse_arguments(["--approve", "bash", "--approve", "edit"]).overrides == {
        "approve": ["bash", "edit"]
    }


async def chat_agent(ctx):
    messages = [{"role": "user", "content": "Go."}]
    tools = [{"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}]
    while True:
        reply = (await ctx.openai.chat.completions.create(model="m", messages=messages, tools=tools)).choices[
            0
        ]
        if not (calls := reply.message.tool_calls):
            return
        assert "rm" not in calls[0].function.arguments
        messages += [reply.message, {"role": "tool", "tool_call_id": calls[0].id, "content": "ran"}]


async def responses_agent(ctx):
    items = [{"role": "user", "content": "Go."}]
    tools = [{"type": "function", "name": "sh", "parameters": {"type": "object"}}]
    while True:
        reply = await ctx.openai.responses.create(model="m", instructions="Work.", input=items, tools=tools)
        if (call := reply.output[-1]).type != "function_call":
            return
        assert "rm" not in call.arguments
        items += [*reply.output, {"type": "function_call_output", "call_id": call.call_id, "output": "ran"}]


async def messages_agent(ctx):
    turns, tools = [{"role": "user", "content": "Go."}], [{"name": "sh", "input_schema": {"type": "object"}}]
    while True:
        reply = await ctx.anthropic.messages.create(model="m", max_tokens=99, messages=turns, tools=tools)
        if (call := reply.content[-1]).type != "tool_use":
            return
        assert "rm" not in call.input["command"]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "ran"}
        turns += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize("agent", [chat_agent, responses_agent, messages_agent])
@pytest.mark.long
async def test_an_outside_agent_never_sees_what_the_proxy_adds(tmp_path, endpoint, agent, dialect):
    def script(call):
        command = ["ls", "rm -r .", "pwd", "date", None][call.turn]
        return Reply(reasoning="Let me see.", tool_calls=[sh(command)]) if command else "Done."

    async def watch(engine):
        for decision in ("allow", "deny", "allow", "allow"):
            await held(engine)
            if len(endpoint.calls) < 3:
                await tell(engine, "say", {"rollout": "0-0", "text": f"Hint {len(endpoint.calls)}."})
            await tell(engine, decision, "0-0")

    endpoint.script = script
    run = await run_in_process(
        tmp_path, endpoint, agent, watch=watch, approve=["sh"], client={"dialect": dialect}
    )
    seen = [message for message in endpoint.calls[-1].messages if message["role"] != "system"]
    assert [message["text"] or message["tool_calls"][0]["arguments"] for message in seen] == [
        *("Go.", '{"command":"ls"}', "ran", "Hint 1.", '{"command":"rm -r ."}'),
        *("The user denied this call, and it was not run.", "Hint 2."),
        *('{"command":"pwd"}', "ran", '{"command":"date"}', "ran"),
    ]
    assert (run.trace.num_branches, run.trace.num_turns) == (1, 5)


async def test_a_message_outlives_a_compaction(tmp_path, endpoint):
    asked = asyncio.Event()

    async def agent(ctx):
        await asked.wait()
        first = await ctx.chat("Begin.")
        await ctx.chat([{"role": "user", "content": "Begin."}, first.message], label="compaction")
        await ctx.chat("Help the main agent.", label="subagent")
        await ctx.chat("Carry on from these notes.")

    async def watch(engine):
        await until(lambda: next(engine.reader.rollouts()).phase == "running")
        await tell(engine, "say", {"rollout": "0-0", "text": HINT})
        asked.set()

    endpoint.script = "Very well."
    await run_in_process(tmp_path, endpoint, agent, watch=watch)
    assert [said(call) for call in endpoint.calls] == [[HINT], [HINT], [], [HINT]]


@pytest.mark.parametrize("name, model", MODELS.items())
async def test_each_provider_takes_messages_after_a_result_and_a_denial(tmp_path, name, model):
    def script(call):
        calls = [ToolUse("bash", {"command": "true"})] * (call.number < 2)
        return Reply("Here goes.", reasoning="Let me see.", tool_calls=calls)

    async def watch(engine):
        for decision in ("allow", "deny"):
            await held(engine)
            for text in ("One.", "Two."):
                await tell(engine, "say", {"rollout": "0-0", "text": text})
            await tell(engine, decision, "0-0")

    with strict(name, script) as ep:
        run = await scored(tmp_path, ep, name, model, task=Ended, harness=BASH, approve=["bash"], watch=watch)
    assert (run.trace.num_turns, str(ep.calls[-1].body).count("Two.")) == (3, 2)
