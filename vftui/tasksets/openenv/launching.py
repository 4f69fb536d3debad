"""Reads verifiers' keys for starting an OpenEnv server: `env` and `provider_kwargs`."""

import re
from pathlib import Path

from pydantic import ValidationError

from vftui.config.base import BaseConfig, Seconds
from vftui.core.errors import InputError, first_problem
from vftui.core.text import Json
from vftui.tasksets.hosting.servers import ServerLaunch, ServerTaskConfig, Target

_OWN_SERVER = "Or start the server yourself, and set taskset.base_url."


class _Provider(BaseConfig):
    app: Target | None = None
    project_path: Path | None = None
    env_vars: dict[str, str] | None = None
    context_timeout_s: Seconds | None = None


def launch_of(env: str, provider_kwargs: Json, config: ServerTaskConfig) -> ServerLaunch:
    """How to start the server. Raises InputError for what vftui does not do, such as fetching the environment."""
    if unknown := sorted(provider_kwargs.keys() - _Provider.model_fields.keys()):
        raise InputError(
            f"taskset.provider_kwargs.{unknown[0]} is not supported; the keys are "
            f"{', '.join(_Provider.model_fields)}. Remove it. {_OWN_SERVER}"
        )
    try:
        provider = _Provider.model_validate(provider_kwargs)
    except ValidationError as error:
        raise InputError(f"taskset.provider_kwargs.{first_problem(error)}.") from None
    if (project := provider.project_path) and not project.is_dir():
        raise InputError(
            f"taskset.provider_kwargs.project_path: {provider_kwargs['project_path']} is no folder, and vftui "
            "clones no repository. Name a checkout of the environment."
        )
    package = re.sub(r"\W", "_", env.rpartition("/")[2])
    usual = env if ":" in env else "server.app:app" if project else f"{package}.server.app:app"
    return ServerLaunch(
        system="openenv",
        target=provider.app or usual,
        python=config.python,
        timeout=provider.context_timeout_s or config.start_timeout,
        forward_env=config.forward_env,
        variables=provider.env_vars or {},
        project=project,
    )


def check_installed(env: str, launch: ServerLaunch) -> None:
    if missing := launch.missing_modules():
        source = f"git+https://huggingface.co/spaces/{env}" if "/" in env else "THE-ENVIRONMENT"
        raise InputError(
            f"the OpenEnv environment '{env}' is not installed: {launch.python} has no module '{missing[0]}', "
            f"which {launch.target} needs. Install it with `python3 -m venv env && env/bin/pip install openenv "
            f'{source}`, and set taskset.task.venv = "env". provider_kwargs.app names another app. {_OWN_SERVER}'
        )
