"""The openenv taskset: one task for each set of arguments to a server's `reset`."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack
from functools import cached_property, partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import metric, reward, stop
from vftui.tasks.task import Step, Task, read_prompt_file
from vftui.tasks.taskset import Taskset
from vftui.tasksets.external import fetch_description
from vftui.tasksets.hosting.servers import close_servers_with
from vftui.tasksets.openenv.actions import MAX_INVALID_ACTIONS, OpenEnvTools, OpenEnvUser
from vftui.tasksets.openenv.config import OpenEnvConfig, OpenEnvTaskConfig, is_a_file_name
from vftui.tasksets.openenv.launching import check_installed, launch_of
from vftui.tasksets.openenv.session import OpenEnvData, OpenEnvState, takes_tool_calls

_Trace = Trace[OpenEnvData, OpenEnvState]

_TOOL_PROMPT = "Use the tools to do what the environment asks."


class _EpisodeTask(Task[OpenEnvData, OpenEnvState, OpenEnvTaskConfig]):
    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        trace.state._limits = self.config

    async def finalize(self, trace: _Trace, runtime: Runtime) -> None:
        if trace.state.seed is not None:
            trace.info["seed"] = trace.state.seed

    @stop(priority=1)
    async def openenv_done(self, trace: _Trace) -> bool:
        return trace.state.done

    @reward
    async def openenv_reward(self, trace: _Trace) -> float:
        return trace.state.reward


class OpenEnvTask(_EpisodeTask):
    user = OpenEnvUser

    @stop
    async def too_many_invalid_actions(self, trace: _Trace) -> bool:
        return trace.state.invalid_actions >= MAX_INVALID_ACTIONS

    @metric
    async def invalid_actions(self, trace: _Trace) -> int:
        return trace.state.invalid_actions


class OpenEnvToolTask(_EpisodeTask):
    tools = (OpenEnvTools,)

    async def iter_steps(self, trace: _Trace, runtime: Runtime) -> AsyncGenerator[Step, None]:
        first = json.dumps({"observation": trace.state._observation}, ensure_ascii=False)
        yield Step(f"{self.data.prompt_text}\n\n{first}", self.data.timeout.harness)


class OpenEnvTaskset(Taskset[OpenEnvTask, OpenEnvConfig]):
    def load(self) -> Iterator[OpenEnvTask]:
        config = self.config
        # Saved with the run, which can then be scored again without the server.
        if config.style == "auto":
            config.style = "tools" if config.base_url and takes_tool_calls(self._action_schema) else "step"
        with_tools, system = config.style == "tools", config.system_prompt
        if system and is_a_file_name(system):
            system = read_prompt_file(Path(system), "taskset.system_prompt")
        kind = OpenEnvToolTask if with_tools else type_argument(type(self), Task)
        for idx, reset in enumerate(config.resets):
            data = OpenEnvData(
                idx=idx,
                prompt=(config.prompt or _TOOL_PROMPT) if with_tools else None,
                name=f"episode {idx}",
                system_prompt=system,
                instructions=None if with_tools else config.prompt,
                base_url=config.base_url,
                reset=reset,
                env=config.env,
                provider_kwargs={} if config.base_url else config.provider_kwargs,
            )
            yield kind(data, config.task)  # type: ignore[misc]

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        config = self.config
        if config.base_url:
            await in_thread(lambda: self._action_schema)
            return
        launch = launch_of(str(config.env), config.provider_kwargs, config.task)
        await in_thread(partial(check_installed, str(config.env), launch))
        close_servers_with(cleanup)

    @cached_property
    def _action_schema(self) -> Json:
        url = str(self.config.base_url)
        schema = fetch_description(url, "/schema", "taskset.base_url").get("action")
        if not isinstance(schema, dict):
            raise InputError(
                f"{url} has no action in /schema, so it is no OpenEnv server. Check taskset.base_url."
            )
        return schema
