"""What is kept of a trial's config. An agent's arguments can hold anything, so only what cannot be a key is."""

from vftui.core.secrets import is_private_setting
from vftui.core.text import Json
from vftui.engine.importing.harbor_jobs.documents import AgentConfig, TrialConfig
from vftui.engine.importing.keys import without_keys

_WORDS = ("reasoning_effort", "parser_name", "version")
_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort")


def arguments_of(agent: AgentConfig) -> Json:
    return {
        name: value
        for name, value in agent.arguments.items()
        if not is_private_setting(name)
        and (isinstance(value, int | float) or (name in _WORDS and isinstance(value, str)))
    }


def sampling_of(agent: AgentConfig) -> Json:
    return {name: value for name, value in arguments_of(agent).items() if name in _SAMPLING}


def shown_config(config: TrialConfig, version: str | None) -> Json:
    agent = {"name": config.agent.identity[0], "version": version, "kwargs": arguments_of(config.agent)}
    multipliers = {
        name: value for name, value in config if name.endswith("_multiplier") and value is not None
    }
    return {"agent": agent, **multipliers}


def register_keys(config: TrialConfig) -> None:
    """Have the keys in a config masked wherever else they stand, as in a failed command."""
    for part in filter(None, (config.agent, config.user_agent, config.environment, config.verifier)):
        without_keys({"kwargs": part.arguments, "env": part.env})
