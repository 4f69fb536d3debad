"""The env that verifiers' packages export to have their resources server started."""

from vftui.envs.base import SingleAgentEnv


class NeMoGymEnv(SingleAgentEnv):
    """One agent runs once. The taskset has the server started, and so that works under any env or none."""
