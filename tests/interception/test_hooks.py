"""Stops and interceptors that are told by their annotations, the tool gate, and the records of rewrites."""

import json

import pytest

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import Answered, run_in_process
from tests.interception.agents import AGENTS, each_endpoint, each_harness
from tests.resume.support import budget, rescore, resume, start, tell
from tests.steering.support import held
from vftui.core.errors import InputError
from vftui.core.generation import NEW
from vftui.core.messages import calls_of, text_of
from vftui.tasks.hooks import find_hooks
from vftui.ui.document import plain
from vftui.ui.trace.content.bodies import node_body


def reads(*paths):
    return Reply("Reading.", "Hmm.", [ToolUse("read", {"path": path}) for path in paths])


def names(records):
    return [each.handler for each in records]


async def run_reader(tmp_path, endpoint, task, harness="chat", **keys):
    """Returns the run, and the paths that its agent really read."""
    ran = []

    def read(arguments):
        ran.append(arguments["path"])
        return f"text of {arguments['path']}"

    async def agent(ctx):
        await AGENTS[harness](ctx, stream=True).work("Go", read)

    return await run_in_process(tmp_path, endpoint, agent, task=task, prompts=["Go"], **keys), ran


class Guarded(Answered):
    @vf.intercept
    async def guard(self, call: vf.ToolCall):
        return "Denied." if "secret" in call.arguments else None


@each_harness
@pytest.mark.parametrize("translated", [False, True])
async def test_denied_calls_never_run_and_the_model_sees_every_result_in_order(
    tmp_path, endpoint, harness, translated
):
    speaks = (
        {"chat": "messages", "messages": "responses", "responses": "chat"}[harness] if translated else harness
    )
    script = [reads("secret1", "a", "secret2", "b", "secret3"), reads("secret4"), reads("c"), "Done."]
    endpoint.script = lambda call: script[call.turn]
    run, ran = await run_reader(tmp_path, endpoint, Guarded, harness, client={"dialect": speaks})
    trace, last = run.trace, endpoint.calls[-1]
    assert ran == ["a", "b", "c"]
    results = ["Denied.", "text of a", "Denied.", "text of b", "Denied.", "Denied.", "text of c"]
    assert last.tool_results == results == [each.content for each in trace.tool_messages]
    asked = [call.id for message in trace.assistant_messages for call in calls_of(message)]
    assert [each.tool_call_id for each in trace.tool_messages] == asked
    assert all(f"secret{number}" in json.dumps(last.body) for number in (1, 2, 3, 4))
    assert (trace.num_branches, trace.num_turns, names(trace.request_rewrites)) == (1, 4, ["guard"] * 4)
    assert [node.message.content for node in trace.nodes if node.change == "denied"] == ["Denied."] * 4
    shown = [plain(node_body(node)) for node in trace.nodes]
    assert sum("the task denied this call" in text for text in shown) == 4
    if speaks == "messages":
        assert [turn["role"] for turn in last.body["messages"]] == ["user", "assistant"] * 3 + ["user"]


async def test_the_user_is_asked_only_about_calls_that_the_task_allows(tmp_path, endpoint):
    asked = []

    async def watch(engine):
        for decision in ("allow", "deny"):
            asked.append(json.loads((await held(engine))["arguments"])["path"])
            await tell(engine, decision, "0-0")

    endpoint.script = lambda call: [reads("secret", "a"), reads("secret", "b"), "Done."][call.turn]
    _, ran = await run_reader(tmp_path, endpoint, Guarded, approve=["read"], watch=watch)
    refusal = "The user denied this call, and it was not run."
    assert (asked, ran) == (["a", "b"], ["a"])
    assert endpoint.calls[-1].tool_results == ["Denied.", "text of a", "Denied.", refusal]


COUNTING = """
    import vftui as vf

    class Files(vf.Toolset):
        TOOL_PREFIX = None

        @vf.tool
        async def read(self, path: str):
            "Read a file."
            return path

    class Counted(vf.Task):
        tools = (Files,)

        @vf.intercept
        async def guard(self, call: vf.ToolCall):
            return "Denied." if "secret" in call.arguments else None

        @vf.intercept
        async def reword(self, reply: vf.AssistantMessage):
            return None if reply.tool_calls else "Reworded."

        @vf.reward
        async def changes(self, trace):
            return sum(len(each.handler) for each in trace.request_rewrites + trace.response_rewrites)

    class Tasks(vf.Taskset[Counted]):
        def load(self):
            return [Counted(vf.TaskData(prompt="Go"))]
"""


def test_the_records_are_the_same_after_a_replay_and_in_a_rescore(project, endpoint):
    endpoint.script = lambda call: [reads("secret", "a"), reads("secret"), "Done."][call.turn]
    project.config(endpoint, COUNTING)
    assert (start(project, budget(2)).code, len(endpoint.calls)) == (3, 2)
    for run in (resume(project, budget(100)), rescore(project)):
        assert (names(run.trace.request_rewrites), run.trace.reward) == (
            ["guard"] * 2,
            len("guardguardreword"),
        )
    assert len(endpoint.calls) == 3
    assert project.rollouts()[0]["response_rewrites"] == [{"handler": "reword"}]


@pytest.mark.parametrize("subject", ["Response", "ToolCall", "Request"])
async def test_a_reply_that_trips_a_stop_is_stored_and_never_delivered(tmp_path, endpoint, subject):
    def forbidden(self, trace: vf.Trace, seen):
        return "secret" in seen.model_dump_json()

    forbidden.__annotations__["seen"] = f"vf.{subject}"
    task = type("Stopping", (Answered,), {"forbidden": vf.stop(forbidden)})
    endpoint.script = lambda call: reads("b", "secret") if call.turn else reads("a")
    run, ran = await run_reader(tmp_path, endpoint, task)
    assert (ran, len(endpoint.calls), run.trace.stop_condition, run.rows[0].reward) == (
        ["a"],
        2,
        "forbidden",
        1,
    )
    assert "secret" in calls_of(run.trace.nodes[-1].message)[1].arguments


async def test_a_stop_on_a_request_keeps_the_result_from_the_model(tmp_path, endpoint):
    class Stopping(Answered):
        @vf.stop
        async def leaked(self, request: vf.Request):
            return request.messages[-1].content == "text of a"

    endpoint.script = reads("a", "b")
    trace = (await run_reader(tmp_path, endpoint, Stopping))[0].trace
    assert (len(endpoint.calls), trace.stop_condition, len(trace.tool_messages)) == (1, "leaked", 2)


async def test_a_plain_interceptor_on_a_request_sees_each_one_once_and_denies_nothing(tmp_path, endpoint):
    class Wrapping(Answered):
        @vf.intercept
        async def wrap(self, request: vf.Request):
            for message in request.messages:
                message.content = f"<{message.content}>"

    endpoint.script = lambda call: "Done." if call.turn else reads("a", "b")
    run, ran = await run_reader(tmp_path, endpoint, Wrapping)
    assert (ran, endpoint.calls[1].tool_results) == (["a", "b"], ["<text of a>", "<text of b>"])
    assert (names(run.trace.request_rewrites), run.trace.response_rewrites) == (["wrap"] * 2, [])


@pytest.fixture
def current(monkeypatch):
    """Gives tasks the meaning of verifiers 0.4."""
    monkeypatch.setattr("vftui.tasks.rewrites.generation_of", lambda _: NEW)


async def test_hooks_for_verifiers_04_run_in_its_order(tmp_path, endpoint, current):
    seen = []

    class Ordered(Answered):
        @vf.intercept
        async def rewrite(self, t: vf.Trace, request: vf.Request):
            last = request.messages[-1]
            seen.append(f"rewrite {last.name}: {last.content}")
            calls = [call for message in request.messages for call in calls_of(message)]
            if any(
                call.id == getattr(last, "tool_call_id", 0) and "secret" in call.arguments for call in calls
            ):
                last.content = "Denied."
            elif last.content == "text of b":
                last.content = "é" * 15_000
            return request

        @vf.intercept
        async def reword(self, response: vf.Response):
            seen.append("reword")
            if not response.message.tool_calls:
                return response.model_copy(update={"message": vf.AssistantMessage(content="Reworded.")})

        @vf.stop
        async def on_trace(self, trace: vf.Trace):
            return bool(seen.append("trace"))

        @vf.stop
        async def on_request(self, request: vf.Request):
            return bool(seen.append(f"request: {text_of(request.messages[-1].content)[:9]}"))

        @vf.stop
        async def on_response(self, response: vf.Response):
            return bool(seen.append(f"response: {response.message.content}"))

    endpoint.script = lambda call: "Done." if call.turn else reads("a", "secret", "b")
    run, ran = await run_reader(tmp_path, endpoint, Ordered)
    assert seen == [
        *("rewrite None: Go", "trace", "request: Go", "reword", "response: Reading."),
        *("rewrite read: ", "request: ", "rewrite read: ", "request: Denied.", "rewrite read: ", "request: "),
        *("trace", "rewrite read: text of a", "request: text of a", "rewrite read: text of b"),
        *("request: " + "é" * 9, "reword", "response: Reworded."),
    ]
    cut = "é" * 5000 + "\n[… 10000 bytes cut …]\n" + "é" * 5000
    assert (ran, endpoint.calls[1].tool_results) == (["a", "b"], ["text of a", "Denied.", cut])
    assert (names(run.trace.request_rewrites), names(run.trace.response_rewrites)) == (
        ["rewrite"] * 2,
        ["reword"],
    )


async def test_an_outside_agent_gets_the_prompt_as_it_was_rewritten(tmp_path, endpoint, current):
    given = []

    class Polite(Answered):
        @vf.intercept
        async def soften(self, request: vf.Request):
            request.messages[-1].content += ", please"
            return request

    async def agent(ctx):
        given.append(ctx.data.prompt)
        await AGENTS["chat"](ctx).say(ctx.data.prompt).ask()

    endpoint.script = "ok"
    trace = (await run_in_process(tmp_path, endpoint, agent, task=Polite)).trace
    assert (given, endpoint.calls[0].last, len(trace.request_rewrites)) == (["Hi, please"], "Hi, please", 1)


@each_endpoint
async def test_a_hook_for_verifiers_04_sees_the_endpoints_own_items(tmp_path, endpoint, current, speaks):
    kinds = []

    class Looking(Answered):
        @vf.intercept
        async def look(self, response: vf.Response):
            kinds.append([item["type"] for item in response.message.provider_state or []])
            return response

    endpoint.script = Reply("Done.", "Hmm.")
    run = await run_in_process(tmp_path, endpoint, task=Looking, client={"dialect": speaks})
    assert kinds == [{"chat": [], "responses": ["reasoning", "message"], "messages": ["thinking"]}[speaks]]
    assert (run.trace.response_rewrites, run.trace.nodes[1].change) == ([], None)


async def _edits_history(self, request: vf.Request):
    request.messages[0].content += "!"
    return request


async def _edits_usage(self, response: vf.Response):
    return response.model_copy(update={"usage": None})


async def _edits_a_call(self, call: vf.ToolCall):
    call.arguments = "{}"


async def _forgets_to_answer(self, response: vf.Response):
    pass


async def test_a_record_that_cannot_be_stored_fails_its_rollout(tmp_path, endpoint):
    class Noting(Answered):
        async def finalize(self, trace):
            trace.request_rewrites.append("mine")

    endpoint.script = "ok"
    [row] = (await run_in_process(tmp_path, endpoint, task=Noting)).rows
    assert (row.reward, "must be an InterceptRecord" in row.error.message) == (None, True)


@pytest.mark.parametrize(
    ("mark", "function", "said"),
    [
        (vf.intercept, _edits_history, "only the user's messages and tool results that are new"),
        (vf.intercept, _edits_usage, "but not its usage"),
        (vf.intercept, _edits_a_call, "cannot change a call"),
        (vf.stop, _forgets_to_answer, "True or False, not NoneType"),
    ],
)
async def test_a_hook_that_oversteps_fails_the_rollout_before_any_call_runs(
    tmp_path, endpoint, current, mark, function, said
):
    endpoint.script = reads("a")
    run, ran = await run_reader(tmp_path, endpoint, type("Wrong", (Answered,), {"hook": mark(function)}))
    assert (ran, run.rows[0].error.type) == ([], "TaskError")
    assert said in run.rows[0].error.message


def test_a_hook_that_cannot_be_called_is_refused_by_name():
    class Wrong:
        @vf.stop
        def result(self, message: vf.ToolMessage): ...

        @vf.intercept
        def both(self, request: vf.Request, response: vf.Response): ...

    for kind, name in (("stop", "result"), ("intercept", "both")):
        with pytest.raises(InputError, match=f"Wrong.{name} is an? @{kind}"):
            find_hooks(Wrong(), kind)
