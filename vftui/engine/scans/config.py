"""A scan's settings, from its flags, and the endpoint of its model."""

import re
from pathlib import Path

from pydantic import Field, ValidationError

from vftui.config.base import BaseConfig, Count, CountOrZero, folder_named
from vftui.config.client import LOCAL_PREFIX, BaseClientConfig, ClientConfig, Dollars, SamplingConfig
from vftui.config.endpoint import Endpoint, resolve_endpoint, resolve_judge_endpoint
from vftui.config.plugins import JudgeConfig
from vftui.config.providers import PROVIDERS
from vftui.config.reading.errors import explain_problems
from vftui.config.reading.flags import with_lists
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.store.filtering.fields import STATES, Fields
from vftui.store.rows import EvalInfo, RunInfo

SMALLEST_PART_CHARS = 400

_NAME = re.compile(r"[^\W\d][\w-]{0,63}")


class ScanConfig(BaseConfig):
    """How a scan calls its model."""

    model: str | None = None
    """Unset, it is the run's."""
    client: BaseClientConfig = Field(default_factory=BaseClientConfig)
    sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    max_concurrent: Count = 32
    max_cost_usd: Dollars | None = None
    """For this scan, over all the times that it is run."""
    verdict_retries: CountOrZero = 2
    structured_output: bool = True
    max_chars: Count = Field(1_000_000, ge=SMALLEST_PART_CHARS)
    """A longer transcript is read in parts, without being tried whole."""


def load_scan_config(overrides: Json) -> ScanConfig:
    if isinstance(overrides.get("model"), list):
        raise InputError("a scan has one model. For another, scan again with another --name.")
    try:
        config = ScanConfig.model_validate(with_lists(overrides))
    except ValidationError as error:
        raise InputError(explain_problems(error, None, "", overrides)) from None
    if config.model and config.model.startswith(LOCAL_PREFIX) and (name := config.model[len(LOCAL_PREFIX) :]):
        config.model = f"{LOCAL_PREFIX}{folder_named(name, Path.cwd()) or name}"
    return config


def check_name(name: str, fields: Fields) -> None:
    """Raise InputError unless a filter can spell the name, and would mean only this scan by it."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"--name '{name:.80}' could not be used in a filter. Start with a letter, and use at most 64 letters, "
            "digits, _ and -, as in edited_tests."
        )
    if name in fields.annotated and name not in fields.own:
        return
    scores = (each.partition(".")[2] for each in fields.scores)
    taken = {*fields.own, *fields.annotated, *scores, *fields.of_tasks, *STATES, "is", "rewards", "metrics"}
    if name.casefold() in map(str.casefold, taken) or fields.numbers(name):
        raise InputError(
            f"this run already has a field or a score '{name}'. Give the scan another --name, such as {name}_scan."
        )


def scanner_endpoint(config: ScanConfig, run: RunInfo) -> Endpoint:
    """Where the scan's model is served. It inherits from the run's client just what a judge would."""
    model, client = config.model, config.client
    if run.imported_from:  # The source must not choose where a key is sent, or which model is loaded.
        if model is None:
            raise InputError("an imported run has no endpoint. Name the model that is to scan with -m MODEL.")
        return resolve_endpoint(model, client, config.sampling)
    if model is None and len({each.model for each in run.evals}) > 1:
        raise InputError("this run has several models. Name the one that is to scan with -m MODEL.")
    is_unset = "base_url" in client.model_fields_set and client.base_url is None
    if model and (is_unset or (model.startswith(LOCAL_PREFIX) and not client.base_url)):
        return resolve_endpoint(model, client, config.sampling)
    evals = [each for each in run.evals if each.model == model] or run.evals
    first, *others = (_as_a_judge_of(each, config) for each in evals)
    if any(_address(each) != _address(first) for each in others):
        raise InputError(
            f"the run's evals have different endpoints, so it is not clear which serves '{model or first.model}'. "
            "Give --client.base_url URL and --client.api_key_var NAME, or `--client.base_url None` for a model "
            "whose name starts with its provider."
        )
    return first


def _as_a_judge_of(info: EvalInfo, config: ScanConfig) -> Endpoint:
    judge = JudgeConfig(model=config.model, sampling=config.sampling, **dict(config.client))
    client = ClientConfig.model_validate(info.config.get("client") or {})
    provider = (config.model or "").partition("/")[0]
    has_own_key = judge.api_key_var not in (None, client.api_key_var) or judge.headers_from_env
    if client.base_url and not judge.base_url and has_own_key and provider in PROVIDERS:
        raise InputError(
            f"it is not clear whether that key is for {provider} or for the run's own endpoint. Add "
            f"`--client.base_url None` for {provider}, or --client.base_url {client.base_url}"
        )
    try:
        resolve_endpoint(info.model, client)
    except InputError:  # The run's own address is not known here, so there is nothing to inherit.
        return resolve_endpoint(config.model or info.model, config.client, config.sampling)
    return resolve_judge_endpoint(judge, info.model, client)


def _address(endpoint: Endpoint) -> object:
    return (
        endpoint.base_url,
        endpoint.model,
        endpoint.api_key_var,
        endpoint.headers,
        endpoint.headers_from_env,
    )
