"""The base classes as verifiers' tasksets get them. They refuse a hook that would silently never be called."""

from contextlib import AsyncExitStack
from functools import cached_property
from typing import Any

from typing_extensions import TypeVar

from vftui.compat.overrides import RefusesOverrides
from vftui.config.env import SingleAgentEnvConfig
from vftui.core.traces.trace import DataT, StateT, Trace
from vftui.envs import base as env
from vftui.tasks import task, taskset
from vftui.tasks.judges import rubric
from vftui.tasks.taskset import TaskT as TaskT
from vftui.tasks.tools import toolset

TraceT = TypeVar("TraceT", bound=Trace[Any, Any])


class Task(RefusesOverrides, task.Task[DataT, StateT, task.ConfigT]):
    pass


class Taskset(RefusesOverrides, taskset.Taskset[TaskT, taskset.ConfigT]):
    _vftui_is_aliased = True
    _vftui_harness_notice = (
        "the default harness is null (no shell), where verifiers' is bash. Set harness.id to choose."
    )


class Env(RefusesOverrides, env.Env[env.ConfigT]):
    pass


class SingleAgentEnv(env.SingleAgentEnv, Env[SingleAgentEnvConfig]):
    pass


class RubricJudge(RefusesOverrides, rubric.RubricJudge):
    pass


class _ClosesItsStack:
    """Closes `_exit_stack` at teardown. Servers written for verifiers put what they open there."""

    @cached_property
    def _exit_stack(self) -> AsyncExitStack:
        return AsyncExitStack()

    async def teardown(self) -> None:
        await self._exit_stack.aclose()


class Toolset(RefusesOverrides, _ClosesItsStack, toolset.Toolset[toolset.ConfigT, StateT]):
    # verifiers shows the model a docstring as Python holds it, and the prompt must be the same.
    _vftui_keeps_indentation = True


class User(_ClosesItsStack, toolset.User[toolset.UserConfigT, StateT]):
    pass
