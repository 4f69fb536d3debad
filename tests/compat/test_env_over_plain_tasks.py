"""An env for verifiers 0.4 over tasks that import only vftui: each side gets its own meanings."""

import csv

import pytest

TASKS = """
import vftui as vf

class Plain(vf.Task):
    @vf.reward
    def sound(self, trace):
        return 0 if trace.has_error else 1

    @vf.reward
    def zero(self):
        return 0

    @vf.metric
    def lacks_tools(self, trace):
        return trace.tools is None

class Plains(vf.Taskset[Plain]):
    def load(self):
        return [Plain(vf.TaskData(prompt="Hi"))]
"""
ENV = """
import verifiers.v1 as vf

class Made(vf.Task):
    @vf.metric
    def lists_tools(self, trace):
        return trace.tools == []

class Config(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig()
    other: vf.AgentConfig = vf.AgentConfig()

class Twice(vf.Env[Config]):
    async def run(self, task, agents):
        for bonus in (1, None):
            trace = await agents.player.run(task.with_data(prompt=str(bonus)))
            trace.record_metric("zero_is_true", bool(trace.rewards["zero"]))
            trace.record_reward("bonus", bonus)
        await agents.other.run(Made(vf.TaskData(prompt="Ho")))

    async def finalize(self, task, episode):
        episode.traces[0].record_metric("in_finalize", bool(episode.traces[0].rewards["zero"]))
"""


@pytest.mark.long
def test_each_side_reads_a_trace_in_its_own_way_and_none_lowers_no_mean(project, endpoint):
    endpoint.script = "Hello."
    project.write("twice.py", ENV)
    project.config(endpoint, TASKS, env={"id": "twice.py"})
    summary = project.run().json
    assert summary["metrics"] == dict.fromkeys(
        ("in_finalize", "lacks_tools", "lists_tools", "zero_is_true"), 1
    )
    player, rewards = summary["roles"]["player"], {"bonus": 1, "sound": 1, "zero": 0}
    assert (summary["rewards"], summary["reward"]["mean"]) == (rewards, 1.5)
    assert (player["rewards"], player["reward"]["mean"]) == (rewards, 1.5)
    assert [(row["rewards"], row["reward"]) for row in project.rollouts()] == [(rewards, 1.5)]
    header = next(csv.reader(project.vftui("export", "out", "--format", "csv").stdout.splitlines()))
    assert {name for name in header if name.startswith("rewards.")} == {f"rewards.{name}" for name in rewards}
