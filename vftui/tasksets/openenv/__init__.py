"""Episodes on an OpenEnv server."""

from vftui.tasksets.openenv.actions import OpenEnvUser
from vftui.tasksets.openenv.config import OpenEnvConfig, OpenEnvTaskConfig, OpenEnvUserConfig
from vftui.tasksets.openenv.session import OpenEnvData, OpenEnvState
from vftui.tasksets.openenv.taskset import OpenEnvTask, OpenEnvTaskset

__all__ = [
    "OpenEnvConfig", "OpenEnvData", "OpenEnvState", "OpenEnvTask", "OpenEnvTaskConfig", "OpenEnvTaskset",
    "OpenEnvUser", "OpenEnvUserConfig",
]  # fmt: skip
