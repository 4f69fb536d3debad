"""Decides which model a task gets when it asks for one, and keeps Inspect's own handling of calls out of the way."""

import hashlib
import sys
from copy import copy
from functools import wraps
from types import SimpleNamespace
from typing import Any

from inspect_ai._util.registry import is_registry_object, registry_info, registry_params
from inspect_ai.model import GenerateConfig, Model, ModelName, _model
from inspect_ai.model._model_role import as_model_role
from inspect_ai.scorer import _model as graded
from inspect_ai.solver._task_state import sample_state

from vftui.core.child.channel import Channel, Json

from . import providers
from .own_clients import TaskClients
from .providers import Provider
from .rollouts import Refusal

# vftui retries, waits, limits calls and replays them. `on_block` says what a filter's block means.
_LEFT_TO_VFTUI = {
    **dict.fromkeys(("timeout", "attempt_timeout", "stream_idle_timeout", "max_transient_retries", "batch")),
    "max_retries": 0,
    "max_connections": 1 << 20,
    "cache": False,
    "fail_on_refusal": False,
}
_GRADED_SCORERS = ("inspect_ai/model_graded_qa", "inspect_ai/model_graded_fact")


class _Models:
    """Stands in for `get_model`, so that every role is known by its name, whether or not the config binds it."""

    def __init__(self, settings: Json, clients: TaskClients) -> None:
        self.clients = clients
        self.fetched: list[Any] | None = []
        """The models that the task has asked for while it loads. None once it has loaded."""
        self._settings = settings
        self._get_model = _model.get_model
        self.name = f"{settings['provider']}/{settings['model']}"
        self.agent = self._get_model(self.name, memoize=False)
        self.agent.api.asked, self.agent.api.strict_tools = None, settings["strict_tools"]

    def get(self, model: Any = None, *, role: str | None = None, **keys: Any) -> Any:
        if role in self._settings["agent_roles"]:
            return self.agent
        found = model if isinstance(model, Model) else self._find(model, role, keys)
        if self.fetched is not None and found is not self.agent:
            self.fetched.append(found)
        return found

    def _find(self, name: str | None, role: str | None, keys: Json) -> Any:
        config = keys.get("config") or GenerateConfig()
        is_bound = role is not None and bool({role, "default"} & {*self._settings["bound"]})
        if (
            name is self.name
        ):  # By identity: a name in the task's code means another model, even if it is equal.
            found = Model(self.agent.api, config)
        else:
            required = keys.pop("required", False) and not is_bound
            found = self._get_model(name, role=role, required=required, **keys)
        if role is None:
            return found
        if is_bound and not isinstance(found.api, Provider):  # Such as mockllm.
            found = Model(self.agent.api, found.config)
        elif found is self.agent:
            # Inspect gives an unbound role the task's config, and a bound one the config that it was asked with.
            found = Model(found.api, config)
            found.follows_the_task = not is_bound
        elif found.role != role:
            found = copy(found)
        found._set_role(role)
        return found


_models: _Models


def install(settings: Json, channel: Channel) -> Any:
    """Route all of Inspect's model calls to vftui, before the task is loaded. Returns the model under test."""
    global _models
    providers.replace_all()
    (clients := TaskClients(channel)).install()
    _models = _Models(settings, clients)
    original = _model.get_model
    replacement = wraps(original)(lambda *args, **keys: _models.get(*args, **keys))
    for name, module in list(sys.modules.items()):
        if name.startswith("inspect_") and vars(module).get("get_model") is original:
            vars(module)["get_model"] = replacement
    _patch_models(_models.agent, _models.name)
    graded.secrets = SimpleNamespace(token_hex=_grader_code)
    _model.init_active_model(_models.agent, GenerateConfig())
    return _models.agent


def _patch_models(agent: Any, agent_name: str) -> None:
    generate, resolve_config, spell = Model.generate, Model._resolve_config, ModelName.__str__

    @wraps(generate)
    async def generate_in_role(
        self: Any,
        input: Any,
        tools: Any = (),
        tool_choice: Any = None,
        config: Any = None,
        cache: Any = None,
        **keys: Any,
    ) -> Any:
        token = providers.role.set(self.role)
        try:
            return await generate(
                self, input, tools or [], tool_choice, config or GenerateConfig(), False, **keys
            )
        finally:
            providers.role.reset(token)

    def resolve_for_vftui(self: Any, config: Any) -> Any:
        owner = agent if getattr(self, "follows_the_task", False) else self
        return resolve_config(owner, config).model_copy(update=_LEFT_TO_VFTUI)

    def spell_the_agent_once(self: Any) -> str:
        """Give the agent's name as one object, by which `get_model(str(state.model))` knows it."""
        return agent_name if (name := spell(self)) == agent_name else str(name)

    Model.generate, Model._resolve_config = generate_in_role, resolve_for_vftui
    Model.__str__ = lambda self: agent_name if self.api is agent.api else spell(ModelName(self))
    ModelName.__str__ = spell_the_agent_once


def _grader_code(size: int) -> str:
    """The code with which Inspect's graders mark their fields. A random one would defeat the replay of a verdict.

    The model cannot write it, since it is a hash of all that the model wrote, and of the target.
    """
    state = sample_state()
    replies = [(each.text, [call.arguments for call in each.tool_calls or ()]) for each in _replies(state)]
    written = ascii([state.output.completion, replies, state.target.text])
    return hashlib.sha256(written.encode()).hexdigest()[: 2 * size]


def _replies(state: Any) -> list[Any]:
    return [message for message in state.messages if message.role == "assistant"]


def describe(task: Any) -> Json:
    """What the loaded task asks of its models. Raises Refusal if that cannot be done."""
    if _models.clients.refusal:
        raise _models.clients.refusal
    config = task.model.config.merge(task.config) if task.model else task.config
    if (config.num_choices or 1) > 1:
        raise Refusal("the task sets num_choices, but a trace holds one reply a call. Use epochs, or -r.")
    if config.modalities:
        raise Refusal("the task asks for replies that are images (modalities), which vftui cannot record.")
    task.config = config
    wanted, _models.fetched = _wanted_by(task), None
    writer = providers.writer_for(_models.agent.name)
    settings = writer.completion_params(providers.with_other_settings(config), tools=False)
    settings |= settings.pop("extra_body", {})
    return {
        "wanted": wanted,
        "own_model": str(task.model) if task.model and task.model is not _models.agent else None,
        "settings": settings,
    }


def _wanted_by(task: Any) -> list[Json]:
    """The other models that the task is known to call. It may ask for more while a sample runs."""
    roles = task.model_roles or {}
    bound = [each for models in roles.values() for each in _listed(models)]
    for scorer in task.scorer or ():
        if is_registry_object(scorer) and registry_info(scorer).name in _GRADED_SCORERS:
            given = registry_params(scorer)
            for name in _listed(given.get("model")):
                if isinstance(name, str):
                    _models.get(name)
            role = given.get("model_role", "grader")
            if not given.get("model") and role and (name := as_model_role(role).name) not in roles:
                _models.get(role=name, required=as_model_role(role).required)
    found = [each for each in (*(_models.fetched or ()), *bound) if isinstance(each.api, Provider)]
    # A model that is given a role is first fetched without one.
    placed = [each.api for each in (*found, task.model) if each and (each.role or each is task.model)]
    kept = [each for each in found if each.role or not (each.api in placed or each.api.asked is None)]
    wanted = [each.api.wanted_as(each.role) for each in kept]
    return [each for at, each in enumerate(wanted) if each not in wanted[:at]]


def _listed(models: Any) -> list[Any]:
    return models if isinstance(models, list) else [models]


def eval_arguments(task: Any, model: Any) -> Json:
    """What `eval_async` is given for the models."""
    task.model = None  # It would be tested in place of the run's.
    return {"model": model}
