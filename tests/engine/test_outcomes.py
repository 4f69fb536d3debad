"""Only the model's own failure is scored."""

import asyncio
import contextlib
import signal
import sys
import threading
import time

import pytest

import vftui as vf
from tests.endpoint import Fault, Reply
from tests.in_process import run_in_process
from tests.support import solve, stalling, wait_for


def assert_nothing_scored(run):
    assert run.code != 0
    assert (run.json["rollouts"]["scored"], run.json["reward"]["mean"]) == (0, None)


async def failing_slowly(call):
    await asyncio.sleep(0.4)
    return Fault.status(502, retry_after=0)


async def test_an_endpoint_that_fails_slowly_scores_nothing(tmp_path, endpoint):
    endpoint.script = failing_slowly
    client = {"max_retries": 3, "outage_timeout": 1}
    run = await run_in_process(tmp_path, endpoint, prompts="abcd", timeout={"rollout": 1}, client=client)
    assert_nothing_scored(run)
    assert "harness_timeout" not in [row.stop_condition for row in run.rows]


@pytest.mark.long
async def test_failed_tries_are_off_the_clock(tmp_path, endpoint):
    async def script(call):
        if call.number >= 2:
            return "Hello there."
        await asyncio.sleep(1.6)
        return Fault.status(502, retry_after=0)

    endpoint.script = script
    run = await run_in_process(tmp_path, endpoint, timeout={"rollout": 3})
    assert (run.trace.reward, run.trace.stop_condition) == (1, "agent_completed")


async def test_keep_alive_comments_are_not_content(tmp_path, endpoint):
    endpoint.script = lambda call: "Hello there." if call.number else Fault.keep_alive()
    run = await run_in_process(tmp_path, endpoint, client={"timeout": 1})
    assert run.trace.reward == 1
    assert "no content came for 1s" in run.trace.calls[0].error.message


async def test_a_reply_that_keeps_coming_outlasts_the_clients_timeout(tmp_path, endpoint):
    endpoint.script = Reply("word " * 30, chunk_delay=0.1)
    run = await run_in_process(tmp_path, endpoint, client={"timeout": 2})
    assert (run.trace.reward, len(endpoint.calls)) == (1, 1)


@pytest.mark.parametrize("good_turns", [0, 1])
@pytest.mark.long
async def test_a_stream_with_no_content_is_not_the_models_time(tmp_path, endpoint, monkeypatch, good_turns):
    async def agent(ctx):
        await ctx.chat("One.")
        await ctx.chat("Two.")

    monkeypatch.setattr("vftui.core.clock._LEAST_PATIENCE_SECONDS", 0)
    endpoint.script = lambda call: "Hello there." if call.number < good_turns else Fault.keep_alive()
    run = await run_in_process(tmp_path, endpoint, agent, timeout={"rollout": 1})
    assert_nothing_scored(run)
    assert run.traces[0].error.type == "ProviderError"


async def test_a_model_that_is_still_replying_at_the_limit_is_scored(tmp_path, endpoint):
    endpoint.script = Reply("word " * 300, chunk_delay=0.1)
    run = await run_in_process(tmp_path, endpoint, timeout={"rollout": 2})
    assert (run.trace.reward, run.trace.stop_condition) == (0, "harness_timeout")


@pytest.mark.long
def test_a_suspended_engine_is_off_the_clock(project, endpoint):
    woken = threading.Event()
    endpoint.script = stalling(solve, 0, woken)
    project.config(endpoint, timeout={"rollout": 4}, client={"timeout": 4})
    process = project.start("run", "config.toml", "--json", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 2)
    process.send_signal(signal.SIGSTOP)
    time.sleep(4.5)
    process.send_signal(signal.SIGCONT)
    woken.set()
    result = project.finish(process)
    assert (result.code, result.json["reward"]["mean"], len(endpoint.calls)) == (0, 1, 2)


async def test_an_agent_that_never_calls_the_model_is_an_error(tmp_path, endpoint):
    harness = {"id": "command", "command": ["echo", "0"]}
    run = await run_in_process(tmp_path, endpoint, prompts="ab", harness=harness)
    assert_nothing_scored(run)
    assert all("set harness.calls_model = false" in trace.error.message for trace in run.traces)


async def test_an_agent_that_hangs_without_a_call_is_an_error(tmp_path, endpoint):
    harness = {"id": "command", "command": [sys.executable, "-SIc", "import time; time.sleep(600)"]}
    assert_nothing_scored(await run_in_process(tmp_path, endpoint, harness=harness, timeout={"rollout": 0.3}))


async def test_a_baseline_that_does_nothing_is_scored_if_it_says_so(tmp_path, endpoint):
    harness = {"id": "command", "command": ["echo", "0"], "calls_model": False}
    run = await run_in_process(tmp_path, endpoint, harness=harness)
    assert (run.code, run.trace.reward) == (0, 0)


async def test_an_agent_that_swallows_the_endpoints_refusal_is_an_error(tmp_path, endpoint):
    async def agent(ctx):
        with contextlib.suppress(Exception):
            await ctx.chat("Hi")

    endpoint.script = Fault.status(400)
    run = await run_in_process(tmp_path, endpoint, agent)
    assert_nothing_scored(run)
    assert run.traces[0].error.type == "ProviderError"


@pytest.mark.parametrize(("then", "scored"), [(None, 0), ("Is it polite?", 0), ("Is it right?", 1)])
async def test_a_judges_failure_is_an_error_unless_another_answers_for_it(tmp_path, endpoint, then, scored):
    class Lenient(vf.Task):
        @vf.reward
        async def judged(self, trace):
            try:
                await vf.Judge(vf.JudgeConfig(model="judge")).complete("Is it right?", trace=trace)
            except Exception:
                if then:
                    await vf.Judge(vf.JudgeConfig(model="other")).complete(then, trace=trace)
                return 0
            return 1

    endpoint.script = lambda call: Fault.status(400) if call.model == "judge" else "Hello there."
    run = await run_in_process(tmp_path, endpoint, task=Lenient)
    assert [error.type for error in run.traces[0].errors] == ["ProviderError"] * (1 - scored)
    assert run.json["rollouts"]["scored"] == scored
