"""Runs tasks in Harbor's folder format, such as Terminal-Bench's."""

from vftui.tasksets.harbor.config import HarborConfig, HarborTaskConfig
from vftui.tasksets.harbor.data import HarborData
from vftui.tasksets.harbor.env import HarborEnv, HarborEnvConfig
from vftui.tasksets.harbor.task import HarborTask
from vftui.tasksets.harbor.taskset import HarborTaskset

__all__ = [
    "HarborConfig",
    "HarborData",
    "HarborEnv",
    "HarborEnvConfig",
    "HarborTask",
    "HarborTaskConfig",
    "HarborTaskset",
]
