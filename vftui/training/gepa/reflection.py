"""The reflection model's part. Each question to it is a run of one task, and so is metered and stored."""

from typing import Any

from vftui.clients.pool import check_endpoint, judge_endpoint, require_price
from vftui.config.client import LOCAL_PREFIX, BaseClientConfig, ClientConfig
from vftui.config.plugins import HarnessConfig, JudgeConfig, TasksetConfig
from vftui.config.run import GepaConfig, RunConfig
from vftui.core.task_data import TaskData
from vftui.core.text import Json, to_json_text
from vftui.core.traces.trace import Trace
from vftui.store.rows import StoredAttempt
from vftui.tasks.decorators import reward
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset

# Of each text that the reflection model is shown. An agent's transcript can outgrow any context.
_MOST_CHARACTERS = 12_000


class ReflectionConfig(TasksetConfig):
    question: str = ""


class ReflectionTask(Task[TaskData]):
    @reward
    async def answered(self, trace: Trace[TaskData]) -> float:
        return trace.has_response


class ReflectionTaskset(Taskset[ReflectionTask, ReflectionConfig]):
    def load(self) -> list[ReflectionTask]:
        return [ReflectionTask(TaskData(idx=0, prompt=self.config.question), self.config.task)]


def reflection_config(config: RunConfig, settings: GepaConfig) -> RunConfig:
    """The config of a reflection's run, which lacks only its question."""
    judge = JudgeConfig(model=settings.reflection_model, **dict(settings.reflection_client))
    endpoint = judge_endpoint(judge, config)
    check_endpoint(endpoint, None)
    if config.max_cost_usd is not None:
        require_price(
            endpoint,
            "Set price = { input = ..., output = ... } in [gepa.reflection_client], in US dollars a million tokens.",
        )
    client: dict[str, Any] = {name: getattr(endpoint, name) for name in BaseClientConfig.model_fields}
    client |= {"headers": dict(endpoint.headers), "headers_from_env": dict(endpoint.headers_from_env)}
    return RunConfig(
        model=endpoint.model if endpoint.base_url else f"{LOCAL_PREFIX}{endpoint.model}",
        client=ClientConfig(**client),
        sampling=settings.reflection_sampling,
        taskset=ReflectionConfig(id=__name__),
        harness=HarnessConfig(id="null"),
        max_cost_usd=config.max_cost_usd,
        min_free_disk_mb=config.min_free_disk_mb,
    )


def shown_to_reflection(attempt: StoredAttempt, columns: list[str]) -> Json:
    """One rollout, and how it went."""
    row, trace = attempt.row, attempt.trace
    if row.reward is None:
        why = f"{row.error.type}: {row.error.message}" if row.error else row.phase
        feedback: Json = {"not scored": why}
    else:
        feedback = {"reward": row.reward, "parts of the reward": row.rewards, "metrics": row.metrics}
        feedback |= {"notes": trace.info, "cut short by a limit": row.truncated or None}
    feedback |= {column: attempt.task.data.get(column) for column in columns}
    reply = trace.last_reply if trace.num_turns == 1 and trace.has_response else trace.transcript
    return {
        "Inputs": _shortened(trace.task.data.prompt_text),
        "Generated Outputs": _shortened(reply),
        "Feedback": {name: _shortened(value) for name, value in feedback.items() if value not in (None, {})},
    }


def _shortened(value: object) -> str:
    text, half = value if isinstance(value, str) else to_json_text(value), _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
