"""Takes the place of Inspect's providers. Each call is written as `openai-api` writes it, and goes to vftui."""

import json
import secrets
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from typing import Any

import openai
from inspect_ai._util.registry import registry_find, registry_info
from inspect_ai.model import ModelAPI, modelapi
from inspect_ai.model._providers.openai_compatible import OpenAICompatibleAPI
from inspect_ai.util import LimitExceededError
from openai.types.chat import ChatCompletion

from vftui.core.child.channel import Json

from . import rollouts

role: ContextVar[str | None] = ContextVar("role", default=None)
"""That of the model whose `generate` is running."""

_WITHOUT_AN_ENDPOINT = ("inspect_ai/mockllm", "inspect_ai/none")
_BY_PROVIDER = (
    *("top_k", "best_of", "verbosity", "effort", "reasoning_mode", "reasoning_tokens", "reasoning_summary"),
    *("fallback_models", "modalities", "extra_headers"),
)
"""The settings that `openai-api` leaves out. The engine sends those that the endpoint takes."""
_ENDED = ("the rollout has ended", "this key is not a live rollout's")

_wanted: ContextVar[Json | None] = ContextVar("wanted")
"""The model that the running call is for. None is the agent."""


class Provider(ModelAPI):
    """A model of any provider. It has no key and no address of its own."""

    PREFIX = ""

    def __init__(self, model_name: str, base_url: str | None = None, **arguments: Any) -> None:
        super().__init__(model_name, base_url)
        self.arguments = [key for key in arguments if key not in ("api_key", "config")]
        """The names of those that the task gave for the real provider, such as OpenRouter's `provider`."""
        self.asked: str | None = f"{self.PREFIX}/{model_name}"
        """The name that the task gave. None for the model under test."""
        self.strict_tools = True

    def wanted_as(self, role: str | None) -> Json:
        return {"role": role, "name": self.asked, "base_url": self.base_url}

    async def generate(self, input: Any, tools: Any, tool_choice: Any, config: Any) -> Any:
        is_the_agent = not (rollouts.current().is_scoring or self.asked or role.get())
        _wanted.set(None if is_the_agent else self.wanted_as(role.get()))
        writer = writer_for(self.model_name, self.strict_tools or not is_the_agent)
        config = with_other_settings(config, self.arguments)
        return await writer.generate(input, tools, tool_choice, config)


class _Writer(OpenAICompatibleAPI):
    """Writes a request and reads its reply as Inspect does. Only the way between the two differs."""

    def service_model_name(self) -> str:
        return str(self.model_name)

    def tools_to_openai(self, tools: Any) -> Any:
        written = super().tools_to_openai(tools)
        for tool in () if self.strict_tools else written:
            del tool["function"]["strict"]
        return written

    def _create_http_client(self) -> Any:
        return _http_client()

    async def _generate_completion(self, request: Json, config: Any) -> Any:
        body = {key: value for key, value in request.items() if not isinstance(value, openai.NotGiven)}
        headers = body.pop("extra_headers")
        body |= body.pop("extra_body", {})
        rollout = rollouts.current()
        if (wanted := _wanted.get()) is None:
            return await self._ask_the_proxy(rollout, body, headers)
        call = {"wanted": wanted, "dialect": "chat", "body": body, "is_scoring": rollout.is_scoring}
        response = await rollout.ask(model={**call, "is_inspects": True})
        if response["status"] != 200:
            raise rollouts.RolloutFailed(response["text"])
        return ChatCompletion.construct(**json.loads(response["text"]))

    async def _ask_the_proxy(self, rollout: rollouts.Rollout, body: Json, headers: Json) -> Any:
        # A solver may ask the same thing several times at once, and each must be a sample of its own.
        own = {"Authorization": f"Bearer {rollout.token}", "x-vftui-request-id": secrets.token_hex(8)}
        if not rollout.url:
            raise rollouts.Refusal("the task calls the model under test before its solver has begun.")
        try:
            url = f"{rollout.url}/chat/completions"
            return await self.client.post(
                url, body=body, cast_to=ChatCompletion, options={"headers": headers | own}
            )
        except openai.APIStatusError as error:
            if not (isinstance(error.body, dict) and str(error.body.get("message")).startswith(_ENDED)):
                raise
        except openai.APIConnectionError as error:
            await rollout.ask(model={"unreachable": repr(error.__cause__ or error)})
        # At this error Inspect ends the solver, and scores what there is.
        raise LimitExceededError("custom", value=1, limit=1, message="vftui has ended the agent's run")


def with_other_settings(config: Any, arguments: Iterable[str] = ()) -> Any:
    """A copy of the config, with the settings that depend on the provider moved to `extra_body` for the engine."""
    others = {key: value for key in _BY_PROVIDER if (value := getattr(config, key, None)) is not None}
    # No endpoint is sent the values of these, which may be secret or no JSON.
    others |= dict.fromkeys(others.keys() & {"extra_headers", "modalities"})
    if not (others := others | {f"the model argument {key}": None for key in arguments}):
        return config
    extra_body = {**(config.extra_body or {}), "inspect_settings": others}
    return config.model_copy(update={"extra_body": extra_body, "extra_headers": None})


@cache
def writer_for(model: str, strict_tools: bool = True) -> Any:
    unused = {"base_url": "http://unused.invalid/v1", "api_key": "unused", "service": "vftui"}
    return _Writer(model, **unused, stream=False, strict_tools=strict_tools, max_retries=0)


# One for each writer: Inspect hooks into it, and logs a warning for every call of another writer.
def _http_client() -> Any:
    """An HTTP client with no timeout and no limit on connections.

    The proxy may hold a call through a pause or an outage, and any number may wait there.
    """
    limits = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=None, max_keepalive_connections=0)
    client: Any = openai.DefaultAsyncHttpxClient(timeout=None, limits=limits, trust_env=False)
    # `own_clients` takes model calls at this method. These are on their way to the proxy already.
    client._transport_for_url = lambda url: client._transport
    return client


def replace_all() -> None:
    """Register `Provider` under the name of each of Inspect's providers."""
    for found in registry_find(lambda info: info.type == "modelapi" and info.name.startswith("inspect_ai/")):
        if (name := registry_info(found).name) not in _WITHOUT_AN_ENDPOINT:
            modelapi(name=name)(type("Provider", (Provider,), {"PREFIX": name.partition("/")[2]}))
