"""verifiers' small names that vftui has no use for itself."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ConfigDict, model_validator

from vftui.config.client import ClientConfig, ClientType, SamplingConfig
from vftui.config.plugins import JudgeConfig, RuntimeConfig
from vftui.config.select import Selection, TaskMatch
from vftui.core.errors import InterceptionError, JudgeError
from vftui.core.messages import text_of
from vftui.core.task_data import WireTaskData
from vftui.core.timing import Span
from vftui.core.traces.episode import Episode
from vftui.core.traces.trace import Trace
from vftui.dialects.chat.turns import write_message
from vftui.runtimes.artifacts.patches import MAX_PATCH_BYTES
from vftui.tasks.helpers import parse_judge_choice
from vftui.tasks.judges.base import question_text, response_text

INSTEAD_OF_THE_DECISION_JUDGE = (
    "It needs Prime Intellect's hosted API. Use the rubric judge, with the levels as a criterion's choices."
)

ID = str
SelectConfig = Selection
TaskMatchConfig = TaskMatch
PATCH_CAP_BYTES = MAX_PATCH_BYTES
FinishReason = Literal["stop", "length", "tool_calls"] | None
Sampling = JudgeSamplingConfig = SamplingConfig
EvalClientConfig = ClientConfig
TimeSpan = Span
WireEpisode = Episode[WireTaskData, Any]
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

    image: str | None = None
    workdir: str | None = None
    cpu: float | None = None
    memory: float | None = None
    disk: float | None = None


class DockerConfig(_RuntimeTable):
    type: str = "docker"


class PodmanConfig(_RuntimeTable):
    type: str = "podman"


class PrimeConfig(_RuntimeTable):
    type: str = "prime"


class ModalConfig(_RuntimeTable):
    type: str = "modal"


class E2BConfig(_RuntimeTable):
    type: str = "e2b"


class ApptainerConfig(_RuntimeTable):
    type: str = "apptainer"


class TrainClientConfig(ClientConfig):
    type: ClientType = "train"

    def model_post_init(self, context: Any, /) -> None:
        self.model_fields_set.add("type")


class DecisionJudgeConfig(JudgeConfig):
    """verifiers' config for its hosted judge, offered only for `isinstance`. Making one is refused."""

    @model_validator(mode="before")
    @classmethod
    def _refuse(cls, _: Any) -> Any:
        raise ValueError(f"DecisionJudgeConfig is not supported by vftui. {INSTEAD_OF_THE_DECISION_JUDGE}")


class TunnelError(InterceptionError):
    """verifiers' error for a failed tunnel, offered only for `except`. vftui opens no tunnel."""
