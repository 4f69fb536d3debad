"""Refusals that stop a run, those that must not, and prompts that a server cuts without refusing."""

import asyncio

import pytest

import vftui as vf
from tests.endpoint import PROFILES, Endpoint, Fault, Reply, ToolUse
from tests.in_process import run_in_process, until
from tests.interception.agents import AGENTS
from tests.resume.support import resume, start
from tests.support import KEY, solve

BASH = {"id": "bash", "runtime": {"type": "subprocess"}}


@pytest.mark.parametrize(
    ("provider", "model", "key", "value"),
    [
        ("openai", "gpt-5.6-sol", "temperature", 0),
        ("anthropic", "claude-opus-5-5", "temperature", 0),
        ("anthropic", "claude-haiku-4-5", "max_tokens", 500_000),
        ("google", "gemini-3.8-flash", "seed", 1),
        ("mistral", "mistral-large-4", "max_completion_tokens", 100),
        ("xai", "grok-4.7", "presence_penalty", 0.5),
    ],
)
@pytest.mark.long
def test_a_setting_that_is_always_refused_stops_the_run_and_is_named(project, provider, model, key, value):
    with Endpoint(solve, key=KEY, profile=provider) as ep:
        keys = {"num_tasks": 200, "max_concurrent": 8, "sampling": {key: value}}
        project.config(ep, model=model, client={"provider": provider}, **keys)
        result = project.run()
        assert (result.code, result.json["stop_reason"]) == (3, "bad_setting")
        assert f"Change or remove sampling.{key}." in result.stderr
        assert (result.json["rollouts"]["unfinished"], len(ep.calls) <= 8) == (200, True)
        assert resume(project, f"--sampling.{key}=None").json["reward"]["mean"] == 1


def test_a_judges_refused_setting_stops_the_run_before_the_agent_is_paid_for_every_task(project):
    with Endpoint(lambda call: "Verdict: yes", key=KEY, profile="openai") as ep:
        judge = {"id": "reference", "model": "gpt-5.6-sol", "sampling": {"top_p": 0.5}}
        taskset = {"id": "arithmetic", "task": {"judges": [judge]}}
        keys = {"num_tasks": 50, "max_concurrent": 2, "taskset": taskset, "client": {"provider": "openai"}}
        project.config(ep, model="gpt-4.1", sampling={"top_p": 0.5}, **keys)
        result = project.run()
    assert (result.code, len(ep.completed)) == (3, 2)
    assert "refuses top_p on every call of judge 'reference'" in result.stderr


async def test_tools_that_chat_refuses_stop_the_run(tmp_path):
    with Endpoint("Done.", key=KEY, profile="openai") as ep:
        keys = {
            "model": "gpt-5.6-sol",
            "client": {"provider": "openai", "dialect": "chat"},
            "max_concurrent": 1,
        }
        run = await run_in_process(tmp_path, ep, harness=BASH, prompts=list("abcdef"), **keys)
    assert (run.json["stop_reason"], len(ep.calls)) == ("bad_setting", 3)


@pytest.mark.parametrize(
    ("said", "sampling", "calls"),
    [
        ('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', {}, 3),
        ('"llama3.2" does not support thinking', {"reasoning_effort": "low"}, 1),
        ("No.", {}, 16),
    ],
)
async def test_a_refusal_in_other_words_stops_the_run_too(tmp_path, endpoint, said, sampling, calls):
    async def agent(ctx):
        await ctx.chat("Hi", [vf.Tool(name="add", description="Adds.", parameters={"type": "object"})])

    endpoint.script = Fault.status(400, said)
    keys = {"prompts": list(map(str, range(20))), "max_concurrent": 1, "sampling": sampling}
    run = await run_in_process(tmp_path, endpoint, agent, **keys)
    assert (run.json["stop_reason"], len(endpoint.calls)) == ("bad_setting", calls)


def with_a_small_context(call):
    if (limit := call.body["max_tokens"]) <= 8192:
        return "Verdict: yes" if call.model == "judge" else solve(call)
    return Fault.status(
        400, f"This model's maximum context length is 9000 tokens ({limit} in the completion)."
    )


def test_a_default_limit_that_does_not_fit_is_lowered_and_its_verdict_is_kept(project, endpoint):
    endpoint.script = with_a_small_context
    taskset = {"id": "arithmetic", "task": {"judges": [{"id": "reference", "model": "judge"}]}}
    project.config(endpoint, client={"dialect": "messages"}, taskset=taskset, num_tasks=1)
    run = start(project)
    assert run.json["reward"]["mean"] == 2 and "default output limit" in run.notices[0]
    assert project.vftui("rescore", "out", "--json").json["reward"]["mean"] == 2
    assert [call.body["max_tokens"] for call in endpoint.calls] == [32_000, 16_000, 8000] * 2


async def test_quick_refusals_of_some_tasks_do_not_stop_slow_answers_to_others(tmp_path, endpoint):
    async def script(call):
        if call.prompt != "good":
            return Fault.status(400, "max_tokens must be at least 1, got -186.")
        await asyncio.sleep(0.5)
        return "Fine."

    endpoint.script = script
    run = await run_in_process(tmp_path, endpoint, prompts=[*"abcde", "good"], sampling={"max_tokens": 9})
    assert (run.json["status"], run.json["rollouts"]["errored"], run.json["rollouts"]["scored"]) == (
        "finished",
        5,
        1,
    )


def test_a_resume_of_only_the_refused_rollouts_does_not_stop(project, endpoint):
    refusal = Fault.status(400, "max_tokens must be at least 1, got -186.")
    endpoint.script = lambda call: refusal if call.number else solve(call)
    project.config(endpoint, num_tasks=5, max_concurrent=1, sampling={"max_tokens": 9})
    for run in (start(project), resume(project)):
        assert (run.json["status"], run.json["rollouts"]["errored"]) == ("finished", 4)


async def test_a_refused_rollout_does_not_wait_for_calls_without_its_setting(tmp_path, endpoint):
    async def agent(ctx, trace):
        traces.append(trace)
        await ctx.chat(trace.task.data.prompt, **({"top_k": 3} if trace.task.data.idx else {}))

    async def script(call):
        if "top_k" in call.body:
            return Fault.status(400, "top_k is not supported")
        await until(lambda: any(trace.errors for trace in traces), "the refused rollout to end")
        return "Fine."

    traces, endpoint.script = [], script
    run = await run_in_process(tmp_path, endpoint, agent, prompts=["slow", "refused"])
    assert [row.phase for row in run.rows] == ["success", "error"]


async def test_an_agent_may_try_a_setting_and_go_on_without_it(tmp_path, endpoint):
    async def agent(ctx):
        with pytest.raises(Exception, match="top_k"):
            await ctx.chat("Hi", top_k=3)
        await asyncio.sleep(0.3)
        await ctx.chat("Hi")

    endpoint.script = lambda call: (
        Fault.status(400, "top_k is not supported") if "top_k" in call.body else "Ho"
    )
    assert (await run_in_process(tmp_path, endpoint, agent, prompts=list("abcd"))).json["rollouts"][
        "scored"
    ] == 4


def test_a_request_over_the_whole_rate_limit_is_one_error_and_no_outage(project, endpoint):
    too_large = Fault.status(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000.")
    endpoint.script = lambda call: solve(call) if call.number else too_large
    project.config(endpoint)
    run = start(project)
    assert (run.json["status"], run.json["rollouts"]["errored"], len(endpoint.calls)) == ("finished", 1, 2)


async def test_openrouters_passing_402_is_waited_out(tmp_path, endpoint):
    said = {
        "message": "This request would exceed your available credits given your current in-flight requests."
    }
    endpoint.script = lambda call: (
        "Hi" if call.number else Fault.body(402, {"error": said}, {"Retry-After": "0"})
    )
    assert (await run_in_process(tmp_path, endpoint)).trace.reward == 1


async def test_a_limit_that_does_not_fit_the_context_is_an_error_in_the_servers_words(tmp_path, endpoint):
    said = "This model's maximum context length is 4096 tokens. However, you requested 8206 tokens."
    endpoint.script = Fault.status(400, said)
    run = await run_in_process(tmp_path, endpoint, prompts=list("abcd"), sampling={"max_tokens": 8192})
    assert (run.json["reward"]["mean"], run.json["errors"][0]["count"]) == (None, 4)
    assert said in run.json["errors"][0]["example"]


def words(count):
    return " ".join(["cat"] * count)


def reads_files(call):
    return (
        Reply(tool_calls=[ToolUse("bash", {"command": "yes cat | head -n 400"})])
        if call.number < 8
        else "Done."
    )


@pytest.mark.parametrize("provider", ["ollama", None])
@pytest.mark.parametrize("case", ["one long prompt", "a long conversation"])
async def test_a_prompt_that_ollama_cuts_is_an_error(tmp_path, provider, case):
    keys = {"prompts": [words(6000)]} if case == "one long prompt" else {"harness": BASH}
    script = "Done." if case == "one long prompt" else reads_files
    with Endpoint(script, key=KEY, profile=PROFILES["ollama"](context=2048)) as ep:
        (row,) = (await run_in_process(tmp_path, ep, client={"provider": provider}, **keys)).rows
    assert (row.error.type, len(ep.profile.truncated)) == ("ProviderError", 1)
    assert ("OLLAMA_CONTEXT_LENGTH" if provider else "context size") in row.error.message


async def test_the_same_conversation_passes_where_it_fits(tmp_path):
    with Endpoint(reads_files, key=KEY, profile=PROFILES["ollama"](context=32_768)) as ep:
        run = await run_in_process(tmp_path, ep, client={"provider": "ollama"}, harness=BASH)
    assert run.trace.num_turns == 9


@pytest.mark.parametrize(
    ("counts", "reasoning", "client", "is_cut"),
    [
        ([4096, 4096, 4096], None, {}, True),
        ([3000, 3900, 3500], None, {}, True),
        ([3000, 3900, 3500], "A chat template may drop this.", {}, False),
        ([3000, 3900, 3500], None, {"check_truncation": False}, False),
        ([5000, 5000, 5000], None, {}, False),
        ([1800, 450], None, {}, True),
    ],
    ids=["pinned", "falls", "reasoning was dropped", "turned off", "no real count", "the task was dropped"],
)
async def test_what_counts_show(tmp_path, endpoint, counts, reasoning, client, is_cut):
    async def agent(ctx):
        talk = AGENTS["chat"](ctx)
        for _ in counts:
            await talk.say("More").ask()

    endpoint.script = lambda call: Reply("ok", reasoning, usage={"input": counts[call.number], "output": 800})
    (row,) = (await run_in_process(tmp_path, endpoint, agent, client=client)).rows
    assert (row.phase, "cut the prompt" in str(row.error)) == ("error" if is_cut else "success", is_cut)


async def test_a_template_that_leaves_out_tools_and_calls_is_no_cut(tmp_path, endpoint):
    """Ollama's for Llama 3.1 shows the tools only beside a last user message, and Qwen's drops a call beside text."""

    def script(call):
        shown = sum(len(message["text"].split()) + 3 for message in call.messages)
        usage = {"input": shown + (150 if call.turn == 0 else 0)}
        write = ToolUse("bash", {"command": f"echo {words(500)} > file"})
        return Reply("I will write it.", tool_calls=[write] * (call.turn < 2), usage=usage)

    endpoint.script = script
    run = await run_in_process(tmp_path, endpoint, harness=BASH, client={"provider": "ollama"})
    assert run.trace.num_turns == 3


class JudgedAtLength(vf.Task):
    @vf.reward
    async def judged(self):
        return len((await vf.Judge(vf.JudgeConfig(model="judge")).complete(words(6000))).text)


async def test_a_judge_that_saw_only_part_of_its_prompt_gives_no_score(tmp_path):
    with Endpoint("Yes.", key=KEY, profile=PROFILES["ollama"](context=4096)) as ep:
        (row,) = (await run_in_process(tmp_path, ep, task=JudgedAtLength)).rows
    assert "cut the prompt" in row.error.message
