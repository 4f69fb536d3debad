"""A run of two evals, one of which has several agents."""

import threading

from tests.endpoint import Reply
from tests.support import wait_for

TASKS = """
import asyncio
import vftui as vf

class Data(vf.TaskData):
    answer: str

class Riddle(vf.Task[Data]):
    @vf.reward(weight=2)
    async def correct(self, trace):
        return self.data.answer in trace.last_reply

class Review(vf.Task):
    @vf.reward
    async def approved(self, trace):
        return 100

class Riddles(vf.Taskset[Riddle]):
    def load(self):
        return [Riddle(Data(idx=n, prompt=f"Riddle {n}", answer=f"answer {n}"), self.config.task) for n in range(3)]

class DebateConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig()
    rival: vf.AgentConfig = vf.AgentConfig(max_turns=3)
    critic: vf.AgentConfig = vf.AgentConfig(model="critic")

class Debate(vf.Env[DebateConfig]):
    '''Two agents get the very same prompt at once, and then a third reviews the first.'''

    async def setup(self, agents):
        agents.critic.trainable = False

    async def run(self, task, agents):
        first, _ = await asyncio.gather(agents.agent.run(task), agents.rival.run(task))
        await agents.critic.run(Review(vf.TaskData(idx=0, prompt=f"Review: {first.last_reply}")))

__all__ = ["Riddles"]
"""
# The rival has the first agent's model and prompt, so only its role tells their replies apart.
DEBATE = {"id": "my_tasks.py:Debate", "max_concurrent_agents": 2}
EVALS = [
    {"name": "alone"},
    {
        "name": "debate",
        "model": "second",
        "num_rollouts": 2,
        "sampling": {"temperature": 0.5},
        "env": DEBATE,
    },
]


def reply(call):
    """Each reply is unlike any other, so one that is replayed to the wrong agent shows."""
    if call.model == "critic":
        return f"Fine, says call {call.number}."
    number = int(call.prompt.split()[1])
    return f"It is answer {number if call.model == 'second' or number else 9}, says call {call.number}."


def check_kill_and_resume(project, endpoint, *flags):
    """Kill the run while the critics are at work, resume it, and check its results and its bill."""
    killed = threading.Event()
    endpoint.script = lambda call: (
        Reply("late", delay=600) if call.model == "critic" and not killed.is_set() else reply(call)
    )
    project.config(endpoint, TASKS, max_concurrent=16, evals=EVALS)
    process = project.start("run", "config.toml", "--output-dir=out", *flags)
    wait_for(lambda: sum(call.model == "critic" for call in endpoint.calls) == 6, "the critics")
    wait_for(
        lambda: len(project.sql("SELECT 1 FROM rollouts WHERE phase = 'success'")) == 3, "the first eval"
    )
    process.kill()
    process.wait()
    killed.set()
    replies = (
        "SELECT rollout_id, trace, reply FROM calls WHERE attempt = {} AND trace < 2 AND model = 'second'"
    )
    before = project.sql(replies.format(1))
    assert len({reply for _, _, reply in before}) == 12

    whole = project.vftui("resume", "out", "--json").json
    assert project.sql(replies.format(2)) == before
    asked = [(call.model, call.body.get("temperature")) for call in endpoint.calls]
    assert [asked.count(each) for each in (("test-model", None), ("second", 0.5), ("critic", 0.5))] == [
        3,
        12,
        12,
    ]
    assert (whole["status"], whole["rollouts"]["scored"], whole["reward"]["mean"]) == ("finished", 9, None)
    assert (whole["usage"]["agent"]["calls"], whole["usage"]["agent"]["unmetered_calls"]) == (len(asked), 6)

    groups = project.vftui("report", "out", "--by", "eval", "--json").json["groups"]
    assert [(each["value"], each["reward"]["mean"], each["tasks_scored"]) for each in groups] == [
        ("alone", 4 / 3, 3),
        ("debate", 2, 3),
    ]
    rollouts = project.rollouts()
    assert [each["id"].partition("-")[2] for each in rollouts[:4]] == ["0-0", "e2-0-0", "e2-0-1", "1-0"]
    assert [(each["agent"], each["scores"]) for each in rollouts[1]["traces"]] == [
        ("agent", {"correct": {"score": 1, "weight": 2}}),
        ("rival", {"correct": {"score": 1, "weight": 2}}),
        ("critic", {"approved": {"score": 100, "weight": 1}}),
    ]
    assert (rollouts[1]["num_turns"], project.sql("SELECT count(*) FROM tasks")) == (3, [(3,)])
