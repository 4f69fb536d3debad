"""Envs in which a second agent, with a shell, checks the first one's work."""

from vftui.envs.agentic_judge.config import AgenticJudgeEnvConfig, JudgeTaskConfig, ScoreConfig, TextFile
from vftui.envs.agentic_judge.env import AgenticJudgeEnv, IsolatedAgenticJudgeEnv, SharedAgenticJudgeEnv
from vftui.envs.agentic_judge.task import TRACE_FILE, VERDICT_FILE, JudgeTask

__all__ = [
    "TRACE_FILE",
    "VERDICT_FILE",
    "AgenticJudgeEnv",
    "AgenticJudgeEnvConfig",
    "IsolatedAgenticJudgeEnv",
    "JudgeTask",
    "JudgeTaskConfig",
    "ScoreConfig",
    "SharedAgenticJudgeEnv",
    "TextFile",
]
