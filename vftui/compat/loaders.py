"""verifiers' functions that find a plugin by its id."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from vftui.config.env import EnvConfig, env_class
from vftui.config.plugins import HarnessConfig, JudgeConfig, TasksetConfig
from vftui.envs.base import SingleAgentEnv
from vftui.plugins.loading import type_argument
from vftui.plugins.registry import HARNESS, JUDGE, TASKSET, resolve
from vftui.tasks.task import AnyTask, Task


def taskset_class(taskset_id: str) -> Any:
    return resolve(TASKSET, taskset_id)


def harness_class(harness_id: str) -> Any:
    return resolve(HARNESS, harness_id)


def judge_class(judge_id: str) -> Any:
    return resolve(JUDGE, judge_id)


def environment_class(taskset_id: str, env_id: str = "") -> Any:
    return ((env_id or taskset_id) and env_class(env_id, taskset_id)) or SingleAgentEnv


def load_taskset(config: TasksetConfig) -> Any:
    return taskset_class(config.id)(config)


def load_harness(config: HarnessConfig) -> Any:
    return harness_class(config.id)(config)


def taskset_config_type(taskset_id: str) -> type[TasksetConfig]:
    return type_argument(taskset_class(taskset_id), TasksetConfig)


def harness_config_type(harness_id: str) -> type[HarnessConfig]:
    return type_argument(harness_class(harness_id), HarnessConfig)


def judge_config_type(judge_id: str) -> type[JudgeConfig]:
    return type_argument(judge_class(judge_id), JudgeConfig)


def env_config_type(taskset_id: str, env_id: str = "") -> type[EnvConfig]:
    return type_argument(environment_class(taskset_id, env_id), EnvConfig)


def task_type(taskset_id: str) -> type[AnyTask]:
    return type_argument(taskset_class(taskset_id), Task)


def narrow_plugin_field(
    data: dict[str, Any], field: str, resolve: Callable[[str], type[BaseModel]], default_id: str | None = None
) -> None:
    """Replace the table `data[field]` by a config of the type that its id stands for."""
    given = data.get(field) or {}
    table = given.model_dump(exclude_unset=True) if isinstance(given, BaseModel) else dict(given)
    if plugin_id := table.get("id") or getattr(given, "id", None) or default_id:
        data[field] = resolve(plugin_id).model_validate(table | {"id": plugin_id})
