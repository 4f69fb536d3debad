"""A resume replays the stored replies. These tests use a budget to stop a rollout at an exact turn."""

import asyncio
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.in_process import until
from tests.resume.chaos import AGENT, delegating
from tests.resume.support import (
    CALL_USD,
    JUDGED,
    ON_HOST,
    SHELL_TASKS,
    budget,
    resume,
    start,
    tell,
    three_notes,
)

ENOUGH = budget(1000)


@pytest.fixture
def halfway(project, endpoint):
    endpoint.script = three_notes
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1, taskset=JUDGED)
    stopped = start(project, budget(3))
    assert (stopped.code, len(endpoint.calls)) == (3, 3)


def test_a_rollout_goes_on_from_its_last_reply(project, endpoint, halfway):
    run = resume(project, ENOUGH)
    assert run.trace.rewards == {"lines": 3, "reference": 1}
    assert [call["replayed"] for call in project.rollouts()[0]["calls"]] == [True] * 3 + [False] * 2
    assert (len(endpoint.calls), run.json["usage"]["agent"]["calls"]) == (5, 4)
    assert run.json["usage"]["agent"]["cost_usd"] == pytest.approx(4 * CALL_USD)
    # Only the clock differed. That is noise: the model sees today's results, and nothing is marked.
    assert endpoint.calls[3].tool_results[:2] != endpoint.calls[2].tool_results
    assert [node.change for node in run.trace.nodes if node.change] == []
    assert run.json["rollouts"]["diverged"] == 0
    assert len({result.split()[-1] for result in endpoint.calls[3].tool_results}) == 1, "the path moved"


def test_strict_goes_live_at_the_first_difference(project, endpoint, halfway):
    run = resume(project, ENOUGH, replay="strict")
    assert [call.replayed for call in run.trace.calls] == [True, False, False, False]


def test_a_later_resume_follows_the_path_that_strict_took(project, endpoint, halfway):
    resume(project, budget(6), replay="strict")
    run = resume(project, ENOUGH)
    assert [call.replay_of for call in run.trace.calls] == ["1.0", "2.1", "2.2", "2.3"]


def test_off_starts_over_and_counts_as_resampled(project, endpoint, halfway):
    run = resume(project, ENOUGH, replay="off")
    assert not any(call.replayed for call in run.trace.calls)
    assert (run.json["rollouts"]["resampled"], run.json["usage"]["agent"]["calls"]) == (1, 7)


def test_one_rollouts_record_never_answers_another(project, endpoint):
    endpoint.script = three_notes
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1, num_rollouts=3, max_concurrent=1)
    start(project, budget(6))
    run = resume(project, ENOUGH, "--max-concurrent=3")
    assert [sum(call.replayed for call in trace.calls) for trace in run.traces] == [0, 2, 0]
    assert (
        len({repr(call.reply) for trace in run.traces for call in trace.calls}) == len(endpoint.calls) == 12
    )


@pytest.mark.parametrize(("speaks", "calls"), [("chat", 3), ("responses", 5), ("messages", 8)])
@pytest.mark.long
def test_an_outside_agent_is_replayed_in_every_dialect(project, endpoint, speaks, calls):
    """Each of the three rollouts speaks another dialect, and is held after the same number of calls."""
    harness = {"id": "command", "command": [sys.executable, "-SI", str(AGENT)]}
    project.config(
        endpoint,
        SHELL_TASKS,
        num_tasks=3,
        max_concurrent=1,
        harness=harness | ON_HOST,
        client={"dialect": speaks},
    )
    endpoint.script = delegating
    start(project, budget(calls))
    for done in (1, 2):
        resume(project, budget(9 * done + calls))
    run = resume(project, ENOUGH)
    assert [(row.reward, row.turns) for row in run.rows] == [(4, 9)] * 3
    assert all(sum(call.replayed for call in trace.calls) >= calls for trace in run.traces)
    assert len(endpoint.calls) == 27


SUBAGENTS = """
import time
from pathlib import Path
import vftui as vf

class Team(vf.Harness):
    IN_PROCESS = True

    async def launch(self, ctx):
        calls = (await ctx.chat("plan")).message.tool_calls
        # Subagents race, so the second time another one is first.
        for call in calls[::-1] if Path("again").exists() else calls:
            reply = await ctx.chat(f"At {time.time()}, as one of a team of agents, do this: {call.arguments}")
            assert call.arguments in reply.message.content

class Tasks(vf.Taskset):
    def load(self):
        return [vf.Task(vf.TaskData(idx=0, prompt="Hi"))]
"""


def test_a_subagent_is_not_given_the_reply_to_a_like_brief(project, endpoint, monkeypatch):
    monkeypatch.chdir(project.path)
    plan = Reply(tool_calls=[ToolUse("delegate", {"brief": f"check part {part}"}) for part in (1, 2)])
    endpoint.script = lambda call: plan if call.prompt == "plan" else call.prompt.partition("do this")[2]
    project.config(endpoint, SUBAGENTS)
    start(project, budget(2))
    project.write("again", "")
    assert [call.replayed for call in resume(project, ENOUGH).trace.calls] == [True, False, True]


@pytest.mark.parametrize("replay", ["lenient", "strict"])
def test_time_used_before_a_resume_still_counts(project, endpoint, replay):
    """The record says that all but an instant of the hour was used, so the first live call runs out of time."""
    endpoint.script = three_notes
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1, timeout={"rollout": 3600})
    start(project, budget(2))
    [(first,), (second,)] = project.sql("SELECT active_seconds FROM calls")
    assert 0 < first < second
    with closing(sqlite3.connect(project.path / "out/run.db")) as connection, connection:
        connection.execute("UPDATE calls SET active_seconds = 3599.9")
    endpoint.script = Reply("late", delay=0.5)
    assert resume(project, ENOUGH, replay=replay).trace.stop_condition == "harness_timeout"


def test_a_pause_is_off_the_clock(project, endpoint):
    async def watch(engine):
        await tell(engine, "pause")
        held.set()
        await until(lambda: engine.reader.rollout(1).note == "paused")
        [episode] = engine.scheduler.active
        [run] = episode.runs
        before = run.caller.clock.elapsed
        await asyncio.sleep(0.1)
        assert run.caller.clock.elapsed == before
        await tell(engine, "continue")

    held = threading.Event()
    endpoint.script = lambda call: held.wait(60) and three_notes(call)
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1)
    assert start(project, watch=watch).code == 0


def test_a_failed_judge_never_costs_a_new_answer(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "judge" else three_notes(call)
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1, taskset=JUDGED)
    assert start(project).code == 1
    endpoint.script = three_notes
    assert resume(project).code == 0
    assert [call.model for call in endpoint.calls] == ["test-model"] * 4 + ["judge"] * 2
