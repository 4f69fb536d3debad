"""Fills in what a role leaves out from the run's own keys."""

from vftui.config.client import ClientConfig, SamplingConfig
from vftui.config.endpoint import beside_the_run
from vftui.config.env import AgentConfig
from vftui.config.run import RunConfig
from vftui.core.trace import LIMITS

_AS_IN_THE_RUN = ("model", "client", "sampling", "harness", *LIMITS, "timeout", "network_notice")


def config_of_role(run: RunConfig, role: AgentConfig) -> RunConfig:
    """The run's config as it is for one role."""
    model, client = _model_and_client(run, role)
    harness = (role.harness or run.harness).model_copy(
        update={"runtime": role.runtime or run.harness.runtime}
    )
    own = {key: value for key in (*LIMITS, "network_notice") if (value := getattr(role, key)) is not None}
    return run.model_copy(
        update={
            **own,
            "model": model,
            "client": client,
            "sampling": _sampling(run.sampling, role.sampling),
            "harness": harness,
            "timeout": run.timeout.model_copy(update=role.timeout.model_dump(exclude_none=True)),
        }
    )


def resolved_role(config: RunConfig, role: AgentConfig | None) -> AgentConfig:
    """A role's settings with nothing left out. `config` is the role's own, from `config_of_role`."""
    filled = {key: getattr(config, key) for key in _AS_IN_THE_RUN} | {"runtime": config.harness.runtime}
    return (role or AgentConfig(retries=config.retries.rollout)).model_copy(update=filled)


def _model_and_client(run: RunConfig, role: AgentConfig) -> tuple[str, ClientConfig]:
    if role.client is not None:
        return role.model or run.model, role.client
    if role.model in (None, run.model):
        return run.model, run.client
    return beside_the_run(str(role.model), run.model, run.client)


def _sampling(of_the_run: SamplingConfig, own: SamplingConfig | None) -> SamplingConfig:
    if own is None:
        return of_the_run
    table, given = of_the_run.model_dump(exclude_none=True), own.model_dump(exclude_none=True)
    if own.max_tokens:  # The run's may be under its other name.
        table.pop("max_tokens", None)
        table.pop("max_completion_tokens", None)
    return SamplingConfig.model_validate(_merged(table, given))


def _merged(table: dict[str, object], given: dict[str, object]) -> dict[str, object]:
    merged = dict(table)
    for key, value in given.items():
        old = table.get(key)
        merged[key] = _merged(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged
