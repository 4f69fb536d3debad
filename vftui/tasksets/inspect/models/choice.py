"""Chooses the endpoint for each model that a task calls, and checks those that are known before the run."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from vftui.clients.pool import judge_endpoint
from vftui.clients.prices import Prices
from vftui.clients.requests import RequestWriter
from vftui.config.endpoint import Endpoint, resolve_endpoint
from vftui.config.plugins import JudgeConfig
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json, to_json_text
from vftui.dialects import get_dialect
from vftui.dialects.settings import TOOL_SETTINGS
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.models.config import DEFAULT
from vftui.tasksets.inspect.models.settings import adapt_settings, warn_of_unsent

log = logging.getLogger(__name__)

SCORER = "scorer"
"""The role of a scorer's call that names neither a role nor a model."""

_IN_INSPECT = {None: "openai-api", "azure": "azureai", "xai": "grok"}
"""Inspect's names for vftui's providers, where they differ."""


@dataclass(frozen=True, slots=True)
class RequestedModel:
    """A model besides the agent, as the task asks for it."""

    role: str | None = None
    name: str | None = None
    """None if the task leaves it to the model under test."""
    base_url: str | None = None

    @property
    def label(self) -> str:
        return self.role or self.name or SCORER


def settings_for_worker(config: InspectConfig, run: RunConfig) -> Json:
    """What `worker/models.py` is told before the task is loaded."""
    try:
        endpoint = endpoint_of(run)
    except InputError:  # `validate` and `debug` need no model. A run refuses this one itself.
        endpoint = Endpoint(model=run.model, base_url=None)
    return {
        "provider": _provider_of(endpoint),
        "model": endpoint.model,
        "strict_tools": takes_strict_tools(endpoint),
        "bound": list(config.models),
        "agent_roles": [role for role in config.agent_roles if role not in config.models],
    }


def takes_strict_tools(endpoint: Endpoint) -> bool:
    """Whether tools may be sent to this endpoint as strict.

    Inspect's `openai-api` marks every tool as strict. A provider would then refuse an optional parameter.
    """
    return endpoint.dialect == "chat" and (endpoint.provider is None or endpoint.rules.is_self_hosted)


def choose(
    wanted: RequestedModel, tables: Mapping[str, JudgeConfig], run: RunConfig, is_compared: bool = False
) -> JudgeConfig:
    """The table of the model that answers, with a warning if it is not the task's. Raises InputError if none can."""
    # A task's own client sends the name without Inspect's prefix.
    prefixed = [key for key in tables if wanted.name and key.partition("/")[2] == wanted.name]
    keys = (wanted.label, wanted.name or "", *prefixed, DEFAULT)
    table = next((tables[key] for key in keys if key in tables), None) or _at_the_runs_endpoint(wanted, run)
    model = judge_endpoint(table, run).model
    whose = f" as '{wanted.role}'" if wanted.role else ""
    if wanted.name and wanted.name.rpartition("/")[2] != model.rpartition("/")[2]:
        log.warning(
            "the task asks for %s%s, and gets %s. Its published scores may not be comparable.",
            *(wanted.name, whose, model),
        )
    elif not (wanted.name or table.model):
        if is_compared:
            raise InputError(
                f"the task names no model as '{wanted.label}', so each model would play that part for itself, "
                f"and their scores could not be compared. Pass {_flag(wanted)}."
            )
        log.warning(
            "the task names no model as '%s', so %s plays that part too. To choose one, pass %s.",
            *(wanted.label, run.model, _flag(wanted)),
        )
    return table


def check_models(described: Json, config: InspectConfig, run: RunConfig) -> list[JudgeConfig]:
    """Check what the loaded task asks of its models. Returns the tables that it needs beyond the config's."""
    if own := described["own_model"]:
        log.warning("the task names %s as its model. The run's, %s, is tested instead.", own, run.model)
    endpoint, dialect = endpoint_of(run), get_dialect("chat")
    body = {**described["settings"], "messages": [{"role": "user", "content": "?"}]}
    adapt_settings(
        incoming := dialect.read_request(body, {}), endpoint, run.sampling.model_dump(exclude_none=True)
    )
    outgoing = RequestWriter(endpoint, get_dialect(endpoint.dialect)).write(
        incoming.request, {}, stream=False
    )
    if lost := [key for key in outgoing.dropped if key not in TOOL_SETTINGS]:
        warn_of_unsent(lost, endpoint)
    tables = [
        choose(RequestedModel(**each), config.models, run, config.is_compared) for each in described["wanted"]
    ]
    found = [table for table in tables if table not in config.models.values()]
    for table in found if run.max_cost_usd is not None else ():
        if not Prices(its := judge_endpoint(table, run)).known:
            raise InputError(
                f"max_cost_usd is set, but the price of '{its.model}', which the task calls, is not known. Set "
                f'model and price = {{ input = ..., output = ... }} in [taskset.models."{table.key}"].'
            )
    return found


def _at_the_runs_endpoint(wanted: RequestedModel, run: RunConfig) -> JudgeConfig:
    """The table of a model that the config does not name. Only the run's own endpoint may be asked for it."""
    endpoint = endpoint_of(run)
    provider, _, name = (wanted.name or "").partition("/")
    if wanted.base_url:
        is_there = wanted.base_url.rstrip("/") == endpoint.base_url
    else:
        is_there = endpoint.provider is not None and provider == _provider_of(endpoint)
    if wanted.name is None or endpoint.model in (wanted.name, name):
        return JudgeConfig(name=wanted.label)
    if is_there:
        table = JudgeConfig(
            name=wanted.label, model=name if provider == _provider_of(endpoint) else wanted.name
        )
        if judge_endpoint(table, run).base_url == endpoint.base_url:
            return table
    whose = f" as '{wanted.role}'" if wanted.role else ""
    raise InputError(
        f"the task calls {wanted.name}{whose}, and the config names no endpoint for that. "
        f"Pass {_flag(wanted)}, or --taskset.models.{DEFAULT} MODEL for every model of the task's."
    )


def _flag(wanted: RequestedModel) -> str:
    if "." in wanted.label:  # It would be read as a path of keys.
        return f"--taskset.models {shlex.quote(to_json_text({wanted.label: 'MODEL'}))}"
    return f"{shlex.quote(f'--taskset.models.{wanted.label}')} MODEL"


def endpoint_of(run: RunConfig) -> Endpoint:
    return resolve_endpoint(run.model, run.client, run.sampling)


def _provider_of(endpoint: Endpoint) -> str:
    return _IN_INSPECT.get(endpoint.provider) or str(endpoint.provider)
