"""Lets a run from the first release go on asking as it began, although the defaults of requests have changed.

The old values are written into its config, where the user can see them and change them.
"""

import logging

from vftui.clients.connections import judge_endpoint
from vftui.config.client import BaseClientConfig, SamplingConfig
from vftui.config.endpoint import Endpoint, resolve_endpoint
from vftui.config.judge import judge_configs_in
from vftui.config.run import RunConfig
from vftui.core.text import Json, from_json
from vftui.dialects.fields import section
from vftui.engine.score_settings import ScoreSettings
from vftui.store.overall import first_sampling
from vftui.store.reader import RunReader

log = logging.getLogger(__name__)

REQUEST_DEFAULTS = {"request_defaults": 2}
"""In the identity of each run that has today's defaults."""
_OLD_MESSAGES_LIMIT = 8192


def keep_old_defaults(reader: RunReader, config: RunConfig) -> dict[str, object]:
    """Set them in `config`. Returns the score settings that this changed, with None for one that is now unset."""
    [(identity,)] = reader.query("SELECT identity FROM run")
    if REQUEST_DEFAULTS.keys() <= from_json(identity).keys():
        return {}
    before = ScoreSettings(config).to_json()["settings"]
    if config.model == reader.info().config["model"]:
        endpoint = resolve_endpoint(config.model, config.client, config.sampling)
        _keep(reader, "agent", endpoint, config.client, config.sampling, config.model)
    for judge in judge_configs_in(config.taskset):
        _keep(
            reader, "judge", judge_endpoint(judge, config), judge, judge.sampling, judge.model or config.model
        )
    after = ScoreSettings(config).to_json()["settings"]
    return {
        name: after.get(name) for name in before.keys() | after.keys() if before.get(name) != after.get(name)
    }


def _keep(
    reader: RunReader,
    role: str,
    endpoint: Endpoint,
    client: BaseClientConfig,
    sampling: SamplingConfig,
    name: str,
) -> None:
    dialect, sent = first_sampling(reader, role, endpoint.model) or (None, {})
    kept = []
    # Of the first release's prefixes, only anthropic/ had another dialect.
    dialect = dialect or (endpoint.dialect if name.startswith("anthropic/") or role == "judge" else "chat")
    if client.dialect is None and dialect == "chat" != endpoint.dialect:
        client.dialect = "chat"
        kept.append('dialect = "chat"')
    if endpoint.dialect == dialect == "messages":
        kept += _keep_thinking(sent, sampling)
    if kept:
        log.warning("%s goes on as this run began, with %s. A new run would not.", name, " and ".join(kept))


def _keep_thinking(sent: Json, sampling: SamplingConfig) -> list[str]:
    kept = []
    limit = _OLD_MESSAGES_LIMIT + section(sent, "thinking").get("budget_tokens", 0)
    if sampling.max_tokens is None and sent.get("max_tokens") == limit:
        sampling.max_tokens = limit
        kept.append(f"max_tokens = {limit}")
    effort, extra = sampling.reasoning_effort, sampling.model_extra
    was_alone = effort and "thinking" not in sent and section(sent, "output_config").get("effort") == effort
    if was_alone and extra is not None:
        extra["output_config"] = {**section(extra, "output_config"), "effort": effort}
        sampling.reasoning_effort = None
        kept.append("an effort that does not turn thinking on")
    return kept
