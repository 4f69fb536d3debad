"""`isolated-verifier`: an agent works, and the task scores its artifacts in a runtime that it never touched."""

import copy
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from vftui.config.base import BaseConfig, CountOrZero
from vftui.config.env import AgentConfig, EnvConfig
from vftui.config.plugins import RuntimeConfig, read_runtime
from vftui.core.clock import OutOfTime, time_limit
from vftui.core.errors import InputError, SandboxError, TaskError, blame, describe
from vftui.core.traces.trace import Trace
from vftui.envs.agents import Agent, Agents
from vftui.envs.base import Env
from vftui.runtimes.artifacts.transfer import MISSING, check_artifacts, restore
from vftui.runtimes.base import Runtime
from vftui.runtimes.choice import choose_runtime
from vftui.runtimes.network import restricts
from vftui.runtimes.provisioning import provision_runtime
from vftui.tasks.decorators import inject
from vftui.tasks.task import AnyTask, Task

# What a task's setup and scoring write, which a failed try must not pass on to the next.
_WRITTEN = ("state", "info", "rewards", "metrics", "runtime_scores")


class VerifierConfig(BaseConfig):
    runtime: SerializeAsAny[RuntimeConfig] | None = None
    """Unset, it is like the agent's."""
    env: dict[str, str] | None = None
    """Variables in place of the task's `runtime_env`."""
    retries: CountOrZero = 2
    """How many more fresh runtimes to try after a failure."""

    @field_validator("runtime", mode="before")
    @classmethod
    def _read_runtime(cls, table: Any, info: ValidationInfo) -> RuntimeConfig | None:
        return None if table is None else read_runtime(table, info)


class IsolatedVerifierEnvConfig(EnvConfig):
    agent: AgentConfig = AgentConfig()
    verifier: VerifierConfig = Field(default_factory=VerifierConfig)


class IsolatedVerifierEnv(Env[IsolatedVerifierEnvConfig]):
    """Runs the agent without scoring, then sets the task up afresh, restores the artifacts and scores there."""

    RUN_ON_THE_TASK = ("agent",)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if hooks := vars(cls).keys() & {"grade", "verifier_config"}:
            raise TypeError(
                f"{cls.__name__}.{min(hooks)} is never called by vftui. Override stage_verifier or verify, "
                "and set the runtime in env.verifier.runtime"
            )

    def check(self, task: AnyTask) -> None:
        if task.config.judges:
            raise InputError(
                "isolated-verifier scores by the task's own rewards, and takes no taskset.task.judges. "
                'Remove them, or set env.id = "agentic-judge".'
            )
        if type(task).iter_steps is not Task.iter_steps and getattr(task.data, "steps", True):
            raise InputError(
                f"isolated-verifier cannot grade task {task.data.idx}, which has steps. Remove env.id."
            )
        check_artifacts(task.data)
        if config := self.config.verifier.runtime:
            _check_runtime(config, task)

    def task_for(self, role: str, task: AnyTask) -> AnyTask:
        return in_isolation(task.defer_scoring())

    async def run(self, task: AnyTask, agents: Agents) -> None:
        solution = await agents.agent.run(self.task_for("agent", task), collect_artifacts=True)
        if not solution.ok:
            return
        for tries_left in reversed(range(self.config.verifier.retries + 1)):
            before = {name: copy.deepcopy(getattr(solution, name)) for name in _WRITTEN}
            try:
                await self._grade(in_isolation(copy.deepcopy(task)), solution, agents.agent)
                break
            except (TaskError, SandboxError) as error:
                for name, value in before.items():
                    setattr(solution, name, value)
                if not tries_left:
                    raise
                solution.log("verifier", f"{describe(error)}. Trying again in a fresh runtime.\n")
        solution.timing.scoring.end = time.time()

    async def stage_verifier(self, task: AnyTask, solution: Trace[Any, Any], runtime: Runtime) -> None:
        """Make the fresh runtime ready to score in."""
        artifacts, available = (
            dict(solution.state.artifacts),
            {"task": task.data, "trace": solution, "runtime": runtime},
        )
        await inject(task.setup, available)
        await restore(runtime, artifacts)
        await inject(task.stage_verifier, available)

    async def verify(self, task: AnyTask, solution: Trace[Any, Any], runtime: Runtime) -> None:
        await task.score(solution, runtime)

    async def _grade(self, task: AnyTask, solution: Trace[Any, Any], agent: Agent) -> None:
        async with self._fresh_runtime(task, agent) as runtime:
            if (variables := self.config.verifier.env) is not None:
                runtime.env = dict(variables)
            async with _stage("setup", task, agent):
                await self.stage_verifier(task, solution, runtime)
                await runtime.prepare_execution()
            async with _stage("scoring", task, agent):
                try:
                    await self.verify(task, solution, runtime)
                except TaskError as error:
                    if not solution.info.get(MISSING):
                        raise
                    # A reward may count on a required artifact. As an error, the worst work would leave the mean.
                    solution.log("verifier", f"{describe(error)}\n")
                    solution.rewards.clear()
                    solution.record_reward(MISSING, 0.0)

    def _fresh_runtime(self, task: AnyTask, agent: Agent) -> AbstractAsyncContextManager[Runtime]:
        if (config := self.config.verifier.runtime) is None:
            return agent.provision(task)
        needs, is_restricted = task.runtime_needs(), restricts(config, task.data)
        return provision_runtime(
            config,
            "verifier",
            task.runtime_env(),
            needs=needs,
            restricts_network=is_restricted,
            has_setup=True,
        )


def in_isolation(task: AnyTask) -> AnyTask:
    """A copy of the task that gets a sandbox or a container, whatever its harness is."""
    isolated = copy.copy(task)
    vars(isolated)["_vftui_needs_isolation"] = True
    return isolated


@asynccontextmanager
async def _stage(phase: str, task: AnyTask, agent: Agent) -> AsyncIterator[None]:
    try:
        async with time_limit(getattr(agent.config.timeout, phase) or getattr(task.data.timeout, phase)):
            with blame(TaskError, f"the verifier's {phase}"):
                yield
    except OutOfTime as error:
        raise TaskError(f"the verifier's {phase} {error}. timeout.{phase} sets the limit") from None


def _check_runtime(config: RuntimeConfig, task: AnyTask) -> None:
    try:
        cls, _ = choose_runtime(config, task.NEEDS_CONTAINER or bool(task.data.image), config.type == "auto")
    except InputError as error:
        raise InputError(str(error).replace("harness.runtime", "env.verifier.runtime")) from None
    if not cls.ISOLATED or (restricts(config, task.data) and not cls.RESTRICTS_NETWORK):
        raise InputError(
            f'the {config.type} runtime does not isolate a verifier. Set env.verifier.runtime.type to "sandbox" or '
            '"container".'
        )
    relative = [each.source for each in task.data.declared_artifacts() if not each.source.startswith("/")]
    if relative and (getattr(config, "workdir", None) or not task.data.workdir):
        raise InputError(
            f"the artifact {relative[0]} is a relative path, and the verifier's runtime may have another working "
            "folder than the agent's. Make the path absolute, or give the task a workdir and the runtimes none."
        )
