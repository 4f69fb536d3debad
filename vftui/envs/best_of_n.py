"""`best-of-n`: one agent attempts a task several times, and the attempts are compared."""

import asyncio
from typing import Any

from vftui.config.base import Count, Number
from vftui.config.env import SingleAgentEnvConfig
from vftui.core.errors import InputError
from vftui.core.traces.episode import Episode
from vftui.core.traces.trace import SAME_WITHIN
from vftui.envs.agents import MOST_TRACES, Agents
from vftui.envs.base import Env
from vftui.tasks.task import AnyTask, has_group_rewards


class BestOfNEnvConfig(SingleAgentEnvConfig):
    n: Count = 4
    threshold: Number = 1.0
    """The reward at which an attempt has solved the task."""

    def runs_of(self, role: str) -> int:
        return self.n


class BestOfNEnv(Env[BestOfNEnvConfig]):
    """Gives each attempt the metrics `best` and `pass_at_n`. A task's group rewards compare the attempts."""

    SCORES_GROUPS = True
    RUN_ON_THE_TASK = ("agent",)

    def check(self, task: AnyTask) -> None:
        if self.config.n > MOST_TRACES:
            raise InputError(f"env.n may be at most {MOST_TRACES:,}. Use -r for more attempts.")
        if self.config.n < 2 and has_group_rewards(task):
            raise InputError(f"{type(task).__name__} has a group reward. Set env.n to 2 or more.")

    async def run(self, task: AnyTask, agents: Agents) -> None:
        await asyncio.gather(*(agents.agent.run(task) for _ in range(self.config.n)))

    async def finalize(self, task: AnyTask, episode: Episode[Any, Any]) -> None:
        if not all(trace.ok for trace in episode.traces):
            return
        if has_group_rewards(task):
            # In the order that they began, which a replay repeats.
            await task.score_group(sorted(episode.traces, key=lambda trace: (len(trace.id), trace.id)))
        top = max(trace.reward for trace in episode.traces)
        for trace in episode.traces:
            trace.record_metric("best", trace.reward >= top - SAME_WITHIN)
            trace.record_metric("pass_at_n", top >= self.config.threshold - SAME_WITHIN)
