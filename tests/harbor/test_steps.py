"""The engine's side of multi-step tasks, with no container."""

import asyncio

import vftui as vf
from tests.endpoint import Fault
from tests.in_process import run_in_process


class ThreeSteps(vf.Task):
    async def iter_steps(self, trace, runtime):
        for name in ("one", "two", "three"):
            trace.info.setdefault("prepared", []).append(name)
            yield vf.Step(name, 1 if name == self.data.prompt else None)

    @vf.reward
    async def prompt_is_the_tasks_again(self, trace):
        return trace.task.data == self.data


async def agent(ctx, trace):
    prompt = trace.task.data.prompt
    await ctx.chat(
        [{"role": "system", "content": "The same each time."}, {"role": "user", "content": prompt}]
    )


async def test_each_step_is_a_root(tmp_path, endpoint):
    endpoint.script = "Done."
    trace = (await run_in_process(tmp_path, endpoint, agent, task=ThreeSteps)).trace
    assert [branch.messages[1].content for branch in trace.branches] == ["one", "two", "three"]
    assert sum(node.parent is None for node in trace.nodes) == 3
    assert (trace.reward, trace.stop_condition) == (1, "agent_completed")


async def test_max_turns_counts_all_steps_and_those_left_are_still_gone_through(tmp_path, endpoint):
    endpoint.script = "Done."
    trace = (await run_in_process(tmp_path, endpoint, agent, task=ThreeSteps, max_turns=1)).trace
    assert [call.prompt for call in endpoint.calls] == ["one"]
    assert (trace.stop_condition, trace.info["prepared"]) == ("max_turns", ["one", "two", "three"])


async def test_a_timeout_or_an_overflow_ends_only_its_step(tmp_path, endpoint):
    async def slow_at_first(ctx, trace):
        await agent(ctx, trace)
        if trace.task.data.prompt == "one":
            await asyncio.Event().wait()
        await ctx.chat(f"more of {trace.task.data.prompt}")

    endpoint.script = lambda call: Fault.overflow() if call.prompt == "more of two" else "Done."
    trace = (await run_in_process(tmp_path, endpoint, slow_at_first, task=ThreeSteps, prompts=["one"])).trace
    assert [call.prompt for call in endpoint.calls] == ["one", "two", "more of two", "three", "more of three"]
    assert trace.is_truncated


async def test_a_retry_replays_the_steps_that_were_paid_for(tmp_path, endpoint):
    failures = [vf.SandboxError("it broke")]

    async def failing_once(ctx, trace):
        if trace.task.data.prompt == "three" and failures:
            raise failures.pop()
        await agent(ctx, trace)

    endpoint.script = lambda call: f"Did {call.prompt}."
    retries = {"rollout": {"max_retries": 1}}
    trace = (await run_in_process(tmp_path, endpoint, failing_once, task=ThreeSteps, retries=retries)).trace
    assert [call.prompt for call in endpoint.calls] == ["one", "two", "three"]
    assert [call.replayed for call in trace.calls] == [True, True, False]
    assert [reply.content for reply in trace.assistant_messages] == ["Did one.", "Did two.", "Did three."]
