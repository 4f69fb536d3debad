"""verifiers' loading functions and other small names that vftui has no use for itself."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ConfigDict

from vftui.config.client import SamplingConfig
from vftui.config.plugins import HarnessConfig, JudgeConfig, RuntimeConfig, TasksetConfig
from vftui.core.errors import JudgeError
from vftui.core.messages import text_of
from vftui.core.task_data import WireTaskData
from vftui.core.timing import Span
from vftui.core.trace import Trace
from vftui.dialects.chat.turns import write_message
from vftui.plugins.loading import type_argument
from vftui.plugins.registry import HARNESS, JUDGE, TASKSET, resolve
from vftui.tasks.helpers import parse_judge_choice
from vftui.tasks.judges.base import question_text, response_text
from vftui.tasks.task import AnyTask, Task

ID = str
FinishReason = Literal["stop", "length", "tool_calls"] | None
Sampling = JudgeSamplingConfig = SamplingConfig
TimeSpan = Span
WireTrace = Trace[WireTaskData, Any]

content_text = text_of
judge_question = question_text
judge_response = response_text
message_to_wire = write_message


def judge_verdict(text: str, choices: Sequence[str]) -> str:
    if (choice := parse_judge_choice(text, choices)) is None:
        raise JudgeError(f"the judge said none of {', '.join(choices)}: {text!r:.200}")
    return choice


class _RuntimeTable(RuntimeConfig):
    """A runtime table that accepts any keys, so it can be a config's default. A missing runtime is refused on use."""

    model_config = ConfigDict(extra="allow")


class DockerConfig(_RuntimeTable):
    type: str = "docker"


class PodmanConfig(_RuntimeTable):
    type: str = "podman"


class PrimeConfig(_RuntimeTable):
    type: str = "prime"


class ModalConfig(_RuntimeTable):
    type: str = "modal"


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
