"""Episodes on an OpenEnv server."""

from vftui.tasksets.openenv.actions import OpenEnvUser, parse_action
from vftui.tasksets.openenv.config import OpenEnvConfig, OpenEnvTaskConfig, OpenEnvUserConfig
from vftui.tasksets.openenv.env import OpenEnvEnv, OpenEnvEnvConfig
from vftui.tasksets.openenv.session import OpenEnvData, OpenEnvState
from vftui.tasksets.openenv.taskset import OpenEnvTask, OpenEnvTaskset

__all__ = [
    "OpenEnvConfig", "OpenEnvData", "OpenEnvEnv", "OpenEnvEnvConfig", "OpenEnvState", "OpenEnvTask",
    "OpenEnvTaskConfig", "OpenEnvTaskset", "OpenEnvUser", "OpenEnvUserConfig", "parse_action",
]  # fmt: skip
