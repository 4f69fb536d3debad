"""The names that `vftui` exports. Each is a promise to keep it working."""

from vftui.analysis.api import Run, open_run
from vftui.config.base import BaseConfig, Location
from vftui.config.client import SamplingConfig
from vftui.config.env import AgentConfig, EnvConfig
from vftui.config.functions import DecoratedFunctionConfig, RewardFunctionConfig
from vftui.config.limits import RetryConfig, RetryRule
from vftui.config.plugins import (
    HarnessConfig,
    JudgeConfig,
    RuntimeConfig,
    SharedToolsetConfig,
    TaskConfig,
    TasksetConfig,
    ToolsetConfig,
    UserConfig,
)
from vftui.config.select import Selection
from vftui.core.calls import Request, Response, Usage
from vftui.core.errors import (
    BlockedError,
    EnvError,
    HarnessError,
    InputError,
    JudgeError,
    ProviderError,
    RolloutError,
    SandboxError,
    TaskError,
    ToolsetError,
    UserError,
)
from vftui.core.messages import (
    AssistantMessage,
    ImageUrlContentPart,
    ImageUrlSource,
    Message,
    Messages,
    SystemMessage,
    TextContentPart,
    Tool,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from vftui.core.task_data import Artifact, State, TaskData, TaskResources, TaskTimeout
from vftui.core.traces.episode import Episode
from vftui.core.traces.graph import InterceptRecord
from vftui.core.traces.rewards import Reward
from vftui.core.traces.trace import Trace
from vftui.envs.agents import Agent, Agents, Interaction, Segment
from vftui.envs.base import Env
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.harnesses.session import HarnessSession
from vftui.runtimes.artifacts.patches import capture_patch, resolve_head, snapshot_untracked
from vftui.runtimes.artifacts.transfer import ARTIFACTS_DIR, collect, restore
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.execution.live import RuntimeProcess
from vftui.runtimes.placement import RuntimeNeeds
from vftui.runtimes.provisioning import provision_runtime
from vftui.scripting.run import run
from vftui.tasks.answers.formulas.math_answers import verify_boxed_math_answer
from vftui.tasks.answers.reader import extract_boxed_answer
from vftui.tasks.decorators import group_reward, intercept, metric, reward, stop, tool
from vftui.tasks.helpers import (
    compare_stdout_results,
    image_data_url,
    parse_judge_choice,
    parse_pytest_outcomes,
    read_answer_file_or_last_reply,
)
from vftui.tasks.judges.base import Judge, JudgeResponse
from vftui.tasks.judges.reference import ReferenceJudge, ReferenceJudgeConfig
from vftui.tasks.judges.rubric import RubricJudge, RubricJudgeConfig
from vftui.tasks.task import Step, Task
from vftui.tasks.taskset import Taskset
from vftui.tasks.tools.toolset import Toolset, User

__all__ = [
    "ARTIFACTS_DIR",
    "Agent",
    "AgentConfig",
    "Agents",
    "Artifact",
    "AssistantMessage",
    "BaseConfig",
    "BlockedError",
    "DecoratedFunctionConfig",
    "Env",
    "EnvConfig",
    "EnvError",
    "Episode",
    "Harness",
    "HarnessConfig",
    "HarnessError",
    "HarnessSession",
    "ImageUrlContentPart",
    "ImageUrlSource",
    "InputError",
    "Interaction",
    "InterceptRecord",
    "Judge",
    "JudgeConfig",
    "JudgeError",
    "JudgeResponse",
    "Location",
    "Message",
    "Messages",
    "ModelContext",
    "ProgramResult",
    "ProviderError",
    "ReferenceJudge",
    "ReferenceJudgeConfig",
    "Request",
    "Response",
    "RetryConfig",
    "RetryRule",
    "Reward",
    "RewardFunctionConfig",
    "RolloutError",
    "RubricJudge",
    "RubricJudgeConfig",
    "Run",
    "Runtime",
    "RuntimeConfig",
    "RuntimeNeeds",
    "RuntimeProcess",
    "SamplingConfig",
    "SandboxError",
    "Segment",
    "Selection",
    "SharedToolsetConfig",
    "State",
    "Step",
    "SystemMessage",
    "Task",
    "TaskConfig",
    "TaskData",
    "TaskError",
    "TaskResources",
    "TaskTimeout",
    "Taskset",
    "TasksetConfig",
    "TextContentPart",
    "Tool",
    "ToolCall",
    "ToolMessage",
    "Toolset",
    "ToolsetConfig",
    "ToolsetError",
    "Trace",
    "Usage",
    "User",
    "UserConfig",
    "UserError",
    "UserMessage",
    "capture_patch",
    "collect",
    "compare_stdout_results",
    "extract_boxed_answer",
    "group_reward",
    "image_data_url",
    "intercept",
    "metric",
    "open_run",
    "parse_judge_choice",
    "parse_pytest_outcomes",
    "provision_runtime",
    "read_answer_file_or_last_reply",
    "resolve_head",
    "restore",
    "reward",
    "run",
    "snapshot_untracked",
    "stop",
    "tool",
    "verify_boxed_math_answer",
]
