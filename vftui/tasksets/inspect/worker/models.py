"""Sends each of a task's model calls to the engine."""

from typing import Any

from inspect_ai.model import GenerateConfig, ModelAPI, get_model, modelapi
from inspect_ai.model._model import init_active_model

from vftui.core.child.channel import Channel, Json

from . import rollouts


class _ProxyAPI(ModelAPI):
    def __init__(
        self, model_name: str, base_url: Any = None, api_key: Any = None, config: Any = None
    ) -> None:
        super().__init__(model_name, config=config)

    async def generate(self, input: Any, tools: Any, tool_choice: Any, config: Any) -> Any:
        rollout = rollouts.current()
        api = get_model(f"openai-api/vftui/{self.model_name}", base_url=rollout.url, api_key="unset").api
        headers = {"Authorization": f"Bearer {rollout.token}"}
        return await api.generate(
            input, tools, tool_choice, config.merge(GenerateConfig(extra_headers=headers))
        )

    def max_connections(self) -> int:
        return 1 << 20


def install(settings: Json, channel: Channel) -> Any:
    """Called before the task is loaded. Returns the model under test."""
    modelapi(name="vftui")(_ProxyAPI)
    model = get_model(f"vftui/{settings['model']}")
    init_active_model(model, GenerateConfig())
    return model


def describe(task: Any) -> Json:
    return {}


def eval_arguments(task: Any, model: Any) -> Json:
    """What `eval_async` is given for the models."""
    return {"model": model, "max_retries": 0}
