"""The env that gives an OpenEnv episode's agent the role `player`."""

from vftui.config.env import AgentConfig, EnvConfig
from vftui.envs.agents import Agents
from vftui.envs.base import Env
from vftui.tasks.task import AnyTask
from vftui.tasksets.openenv.config import OpenEnvConfig


class OpenEnvEnvConfig(EnvConfig):
    player: AgentConfig = AgentConfig()


class OpenEnvEnv(Env[OpenEnvEnvConfig]):
    """Runs the player once. The task brings the environment with it, as its user or as its tools."""

    def __init__(self, config: OpenEnvEnvConfig) -> None:
        super().__init__(config)
        if isinstance(settings := config.taskset, OpenEnvConfig) and settings.style == "auto":
            settings.style = "step"  # verifiers has no other.

    async def run(self, task: AnyTask, agents: Agents) -> None:
        await agents.player.run(task)
