"""Builds an eval's env, and reads what its class says of its roles."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from vftui.config.env import env_class
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.generation import NEW
from vftui.plugins.generation import uses_verifiers
from vftui.plugins.loading import as_input_error
from vftui.tasks.taskset import AnyTaskset

if TYPE_CHECKING:
    from vftui.envs.base import AnyEnv


def build_env(config: RunConfig, taskset: AnyTaskset) -> "AnyEnv | None":
    if not config.env:
        return None
    cls = env_class(config.env.id, config.taskset.id)
    try:
        env: AnyEnv = cls.__new__(cls)
    except TypeError as error:
        raise InputError(f"{cls.__name__} could not be built: {error}. Define `async def run`.") from None
    env.taskset = taskset
    if uses_verifiers([cls]):  # verifiers 0.2 has no envs.
        env._vftui_generation = NEW
    with explaining(env):
        cls.__init__(env, config.env.model_copy(update={"taskset": config.taskset}))
    return env


def roles_declared_in(env: "AnyEnv | None", name: str) -> tuple[str, ...]:
    """The roles in one of an env's class variables. What a class says of its `run` does not hold for another `run`."""
    own = (vars(cls) for cls in type(env).__mro__ if vars(cls).keys() & {"run", name})
    return tuple(next(own).get(name, ())) if env else ()


def explaining(env: "AnyEnv") -> AbstractContextManager[None]:
    return as_input_error(f"{type(env).__name__} cannot run")
