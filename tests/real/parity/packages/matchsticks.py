"""Two roles that take turns. Whoever takes the last stick wins."""

import itertools

import verifiers.v1 as vf


class Heap(vf.TaskData):
    sticks: int


class MatchTask(vf.Task[Heap]):
    pass


class MatchEnvConfig(vf.EnvConfig):
    first: vf.AgentConfig = vf.AgentConfig(harness={"id": "null"})
    second: vf.AgentConfig = vf.AgentConfig(harness={"id": "null"}, sampling={"temperature": 0.25})


class MatchEnv(vf.Env[MatchEnvConfig]):
    async def setup(self, agents):
        agents.second.trainable = False

    async def run(self, task, agents):
        left = task.data.sticks
        async with agents.first.interaction(task) as first, agents.second.interaction(task) as second:
            for player in itertools.cycle((first, second)):
                left -= int((await player.turn(f"{left} are left.")).last_reply)
                if left <= 0:
                    player.trace.info["won"] = True
                    break

    async def finalize(self, task, episode):
        for trace in episode.traces:
            trace.record_reward("payoff", 1 if trace.info.get("won") else -1)
            trace.record_metric("all_turns", episode.num_turns)
            trace.record_metric("is_bold", trace.agent.config.model == "bold")


class MatchTaskset(vf.Taskset[MatchTask]):
    def load(self):
        rules = "Take one or two sticks."
        return [MatchTask(Heap(system_prompt=rules, sticks=sticks), self.config.task) for sticks in (4, 5)]


__all__ = ["MatchEnv", "MatchTaskset"]
