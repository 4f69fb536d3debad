"""A provider's block, its faults, and the model's own malformed tool call: the same on every server."""

import pytest

import vftui as vf
from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import run_in_process
from tests.interception.agents import AGENTS
from tests.resume.support import resume, start
from tests.support import solve
from vftui.core.errors import InputError

FILTERED = Fault.status(
    400, "The prompt triggered our content management policy.", code_name="content_filter"
)
CYBER = {"stop_details": {"type": "refusal", "category": "cyber", "explanation": "It could do harm."}}
BLOCKS = {
    "chat finish": ("chat", Reply("I", finish="content_filter"), "content_filter"),
    "gemini": ("chat", Reply(finish="content_filter: PROHIBITED_CONTENT"), "PROHIBITED_CONTENT"),
    "chat 400": ("chat", FILTERED, "content management policy"),
    "responses finish": ("responses", Reply("I", finish="content_filter"), "content_filter"),
    "responses stream": (
        "responses",
        Fault.body(200, {"error": {"code": "bio_policy", "message": "Not this topic."}}),
        "Not this topic.",
    ),
    "claude": ("messages", Reply(finish="content_filter", top=CYBER), "refusal"),
}
each_block = pytest.mark.parametrize(("dialect", "block", "words"), BLOCKS.values(), ids=BLOCKS)
BASH = {"id": "bash", "runtime": {"type": "subprocess"}}


def first_task_gets(answer):
    def script(call):
        prompts.setdefault("first", call.prompt)
        return answer if call.prompt == prompts["first"] else solve(call)

    prompts = {}
    return script


@each_block
def test_a_block_is_an_error_of_its_own_and_is_never_asked_again(project, endpoint, dialect, block, words):
    endpoint.script = first_task_gets(block)
    project.config(endpoint, client={"dialect": dialect}, retries={"rollout": {"max_retries": 2}})
    for run in (start(project), resume(project)):
        counts, (error,) = run.json["rollouts"], run.json["errors"]
        assert (run.code, counts["scored"], counts["errored"], counts["blocked"]) == (1, 1, 1, 1)
        assert (run.json["reward"]["mean"], error["type"], len(endpoint.calls)) == (1, "BlockedError", 2)
        assert words in error["example"]
        assert run.json["usage"]["agent"]["unmetered_calls"] == (words == "Not this topic.")

    run = resume(project, "--on-block=score")
    assert (run.code, run.json["reward"]["mean"], run.json["rollouts"]["blocked"]) == (0, 0.5, 1)
    assert (run.json["stop_conditions"], len(endpoint.calls)) == ({"agent_completed": 1, "blocked": 1}, 2)


def test_scored_blocks_become_errors_again_only_when_that_is_asked_for(project, endpoint):
    endpoint.script = first_task_gets(FILTERED)
    project.config(endpoint, on_block="score")
    start(project)
    with pytest.raises(InputError, match="on_block"):
        resume(project, "--on-block=error")
    run = resume(project, "--on-block=error", rerun_changed=True)
    assert (sorted(row.attempt for row in run.rows), run.json["rollouts"]["errored"]) == ([1, 2], 1)
    endpoint.script = solve
    assert resume(project, replay="off").json["rollouts"]["scored"] == 2


@pytest.mark.long
def test_the_summary_counts_blocks_and_blames_no_matcher(project, endpoint):
    endpoint.script = FILTERED
    project.write("data.jsonl", '{"q": "Hi", "a": "Ho"}\n')
    taskset = {"id": "dataset", "path": "data.jsonl", "prompt_field": "q", "answer_field": "a"}
    project.config(endpoint, taskset=taskset)
    for out, flags in (("errors", ()), ("scored", ("--on-block", "score"))):
        result = project.vftui("run", "config.toml", "-o", out, *flags)
        assert "1 rollout, by the provider's filter" in result.stdout
        assert "taskset.match" not in result.stdout and "vftui resume" not in result.stderr
    assert "--on-block score" in project.vftui("rescore", "errors", "--on-block", "score").stderr
    assert [run["rollouts"]["blocked"] for run in project.vftui("ls", "--json").json] == [1, 1]


@pytest.mark.parametrize("finish", ["content_filter", "schema_enforcement_failed"])
async def test_the_tool_calls_of_a_stopped_reply_are_not_run(tmp_path, endpoint, finish):
    endpoint.script = Reply(tool_calls=[ToolUse("bash", {"command": f"touch {tmp_path}/ran"})], finish=finish)
    run = await run_in_process(
        tmp_path, endpoint, harness=BASH, on_block="score", client={"dialect": "messages"}
    )
    assert (run.trace.num_turns, (tmp_path / "ran").exists()) == (1, False)


@pytest.mark.parametrize("speaks", AGENTS)
async def test_an_outside_agent_cannot_try_its_way_past_a_block(tmp_path, endpoint, speaks):
    async def agent(ctx):
        for _ in range(2):
            await AGENTS[speaks](ctx).say("Hi").ask()

    endpoint.script = FILTERED
    (row,) = (await run_in_process(tmp_path, endpoint, agent)).rows
    assert (row.error.type, len(endpoint.calls)) == ("BlockedError", 1)


class Shrugs(vf.Task):
    @vf.reward
    async def judged(self):
        try:
            return len((await vf.Judge(vf.JudgeConfig(model="judge")).complete("Is it good?")).text)
        except vf.BlockedError:
            return 0


async def test_a_blocked_judge_gives_no_score_whatever_on_block_says(tmp_path, endpoint):
    endpoint.script = lambda call: Reply("Ye", finish="content_filter") if call.model == "judge" else "Hello."
    run = await run_in_process(tmp_path, endpoint, task=Shrugs, on_block="score")
    assert (run.rows[0].error.type, run.json["rollouts"]["blocked"], len(endpoint.calls)) == (
        "BlockedError",
        1,
        2,
    )


async def test_a_judges_malformed_output_is_no_verdict(tmp_path, endpoint):
    endpoint.script = lambda call: MALFORMED["groq"] if call.model == "judge" else "Hello."
    (row,) = (await run_in_process(tmp_path, endpoint, task=Shrugs)).rows
    assert (row.error.type, row.reward) == ("ProviderError", None)


@pytest.mark.parametrize("dialect", AGENTS)
async def test_an_unknown_finish_reason_is_an_error_that_is_paid_for_once(tmp_path, endpoint, dialect):
    endpoint.script = Reply("It is", finish="brand_new_reason")
    run = await run_in_process(tmp_path, endpoint, client={"dialect": dialect})
    assert "'brand_new_reason'" in run.rows[0].error.message
    assert (len(endpoint.calls), run.json["usage"]["agent"]["cost_usd"]) == (1, pytest.approx(0.0002))


async def test_a_servers_timeout_is_retried_and_a_paused_turn_is_no_answer(tmp_path, endpoint):
    endpoint.script = lambda call: Reply("It is", finish="pause_turn" if call.number else "server_timeout")
    (row,) = (await run_in_process(tmp_path, endpoint, client={"dialect": "messages"})).rows
    assert (len(endpoint.calls), row.error.type) == (2, "ProviderError")
    assert "pause_turn" in row.error.message


MALFORMED = {
    "groq": Fault.body(400, {"error": {"code": "tool_use_failed", "failed_generation": "<function=add{"}}),
    "gemini": Reply(finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
    "ollama": Fault.status(500, "error parsing tool call: raw='{', err=unexpected end of JSON input"),
}


@pytest.mark.parametrize("server", MALFORMED)
def test_a_malformed_tool_call_is_scored_and_gets_no_second_try(project, endpoint, server):
    endpoint.script = first_task_gets(MALFORMED[server])
    project.config(endpoint)
    for run in (start(project), resume(project)):
        assert (run.code, run.json["reward"]["mean"], len(endpoint.calls)) == (0, 0.5, 2)
        assert run.json["stop_conditions"] == {"agent_completed": 1, "malformed_tool_call": 1}


@pytest.mark.parametrize("dialect", ["chat", "responses"])
async def test_an_outside_agents_echo_of_broken_arguments_reaches_the_server_as_json(
    tmp_path, endpoint, dialect
):
    async def agent(ctx):
        call = {"name": "add", "arguments": '{"a": '}
        if dialect == "chat":
            turn = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]}
            result = {"role": "tool", "tool_call_id": "c", "content": "Bad."}
            await ctx.openai.chat.completions.create(model="m", messages=[turn, result])
        else:
            result = {"type": "function_call_output", "call_id": "c", "output": "Bad."}
            await ctx.openai.responses.create(
                model="m", input=[{"type": "function_call", "call_id": "c", **call}, result]
            )

    endpoint.script = "Sorry."
    await run_in_process(tmp_path, endpoint, agent, client={"dialect": dialect})
    assert endpoint.calls[0].messages[0]["tool_calls"][0]["arguments"] == '{"INVALID_JSON":"{\\"a\\": "}'
