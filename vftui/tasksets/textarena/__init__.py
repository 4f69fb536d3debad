"""Word games from the TextArena library."""

from vftui.tasksets.textarena.env import TextArenaEnv, TextArenaEnvConfig
from vftui.tasksets.textarena.taskset import TextArenaConfig, TextArenaData, TextArenaTask, TextArenaTaskset

__all__ = [
    "TextArenaConfig", "TextArenaData", "TextArenaEnv", "TextArenaEnvConfig", "TextArenaTask", "TextArenaTaskset",
]  # fmt: skip
