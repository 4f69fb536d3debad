"""verifiers' loading functions, which a taskset uses to wrap another."""

from typing import Any

from vftui.config.judge import JudgeConfig
from vftui.config.plugin_configs import HarnessConfig, TasksetConfig
from vftui.plugins.generics import type_argument
from vftui.plugins.registry import HARNESS, JUDGE, TASKSET, resolve
from vftui.tasks.task import AnyTask, Task


def load_taskset(config: TasksetConfig) -> Any:
    return resolve(TASKSET, config.id)(config)


def load_harness(config: HarnessConfig) -> Any:
    return resolve(HARNESS, config.id)(config)


def taskset_config_type(taskset_id: str) -> type[TasksetConfig]:
    return type_argument(resolve(TASKSET, taskset_id), TasksetConfig)


def harness_config_type(harness_id: str) -> type[HarnessConfig]:
    return type_argument(resolve(HARNESS, harness_id), HarnessConfig)


def judge_config_type(judge_id: str) -> type[JudgeConfig]:
    return type_argument(resolve(JUDGE, judge_id), JudgeConfig)


def task_type(taskset_id: str) -> type[AnyTask]:
    return type_argument(resolve(TASKSET, taskset_id), Task)
