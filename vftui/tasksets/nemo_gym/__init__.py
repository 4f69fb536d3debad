"""Rows of a NeMo Gym dataset, graded by a resources server."""

from vftui.tasksets.nemo_gym.config import NeMoGymConfig, NeMoGymTaskConfig
from vftui.tasksets.nemo_gym.env import NeMoGymEnv
from vftui.tasksets.nemo_gym.taskset import NeMoGymData, NeMoGymTask, NeMoGymTaskset

__all__ = ["NeMoGymConfig", "NeMoGymData", "NeMoGymEnv", "NeMoGymTask", "NeMoGymTaskConfig", "NeMoGymTaskset"]
