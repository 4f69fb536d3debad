"""The env that verifiers runs Harbor tasks in. Here a task starts its own services and its separate verifier."""

from typing import Any

from pydantic import Field, field_validator

from vftui.config.env import SingleAgentEnvConfig
from vftui.core.errors import InputError
from vftui.envs.agents import Agents
from vftui.envs.base import Env
from vftui.envs.isolated_verifier import VerifierConfig
from vftui.tasks.task import AnyTask
from vftui.tasksets.harbor.task import HarborTask

_INSTEAD = {
    "runtime": "A separate verifier's container is described in its task.toml, under [verifier.environment]",
    "env": "A verifier's variables are in its task.toml, under [verifier.env]",
    "retries": "Set env.retries, which replays the agent's replies and grades again",
}


class HarborEnvConfig(SingleAgentEnvConfig):
    verifier: VerifierConfig = Field(default_factory=VerifierConfig)
    trust_compose: bool = False

    @field_validator("verifier")
    @classmethod
    def _refuse_its_keys(cls, verifier: VerifierConfig) -> VerifierConfig:
        for key, advice in _INSTEAD.items():
            if getattr(verifier, key) != VerifierConfig.model_fields[key].default:
                raise ValueError(f"{key} is not supported for Harbor tasks. {advice}")
        return verifier

    @field_validator("trust_compose")
    @classmethod
    def _refuse_all_trust(cls, is_trusted: bool) -> bool:
        if is_trusted:
            raise ValueError(
                "is not supported. Name what the Compose files may do in taskset.allow_compose and "
                "taskset.allow_host_paths; a task that is refused says what it needs"
            )
        return False


class HarborEnv(Env[HarborEnvConfig]):
    """One agent runs once on a Harbor task."""

    RUN_ON_THE_TASK = ("agent",)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if hooks := vars(cls).keys() & {"grade", "stage_verifier", "verifier_config", "verify"}:
            raise TypeError(
                f"{cls.__name__}.{min(hooks)} is never called by vftui. Override the task's stage_verifier or solved"
            )

    def check(self, task: AnyTask) -> None:
        if not isinstance(task, HarborTask):
            raise InputError(
                f"{type(self).__name__} plays only Harbor tasks, not {type(task).__name__}. Remove env.id."
            )

    async def run(self, task: AnyTask, agents: Agents) -> None:
        await agents.agent.run(task)
