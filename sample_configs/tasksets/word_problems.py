"""A proposer writes a word problem for a given sum, and several solvers attempt it without seeing the sum."""

import asyncio
import random
import re

import vftui as vf


class Sum(vf.TaskData):
    answer: int


class Proposal(vf.Task[Sum]):
    pass


class Problem(vf.Task[Sum]):
    @vf.reward
    async def correct(self, trace):
        return re.findall(r"\d+", trace.last_reply)[-1:] == [str(self.data.answer)]


class Sums(vf.Taskset[Proposal]):
    def load(self):
        pick = random.Random(0)
        for _ in range(8):
            a, b = pick.randint(2, 20), pick.randint(2, 20)
            prompt = f"Write a one-sentence word problem that is solved by {a} + {b}. Do not give the answer."
            yield Proposal(Sum(prompt=prompt, answer=a + b))


class ProblemsConfig(vf.EnvConfig):
    proposer: vf.AgentConfig = vf.AgentConfig()
    solver: vf.AgentConfig = vf.AgentConfig()
    solvers: int = 3


class Problems(vf.Env[ProblemsConfig]):
    async def setup(self, agents):
        agents.solver.trainable = False  # The solvers measure the proposer.

    async def run(self, task, agents):
        proposed = await agents.proposer.run(task)
        if proposed.ok and proposed.last_reply:
            prompt = f"{proposed.last_reply}\n\nEnd your reply with the answer, as a number."
            problem = Problem(Sum(prompt=prompt, answer=task.data.answer))
            await asyncio.gather(*(agents.solver.run(problem) for _ in range(self.config.solvers)))

    async def finalize(self, task, episode):
        [proposer] = episode.by_agent["proposer"]
        solved = sum(trace.reward for trace in episode.by_agent.get("solver", []))
        gave_it_away = str(task.data.answer) in re.findall(r"\d+", proposer.last_reply)
        proposer.record_metric("gave_it_away", gave_it_away)
        proposer.record_reward("solvable", 0 if gave_it_away else solved / self.config.solvers)
