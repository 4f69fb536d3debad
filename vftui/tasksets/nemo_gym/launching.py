"""Starts the resources server that a taskset names, first installing NeMo Gym if no environment has it."""

import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from vftui.config.plugins import IsolationConfig
from vftui.core.errors import InputError, RolloutError, TaskError
from vftui.runtimes.base import Runtime
from vftui.tasksets.hosting.servers import ServerLaunch, ServerTaskConfig, servers_for

_HOW_TO_INSTALL = (
    'Run `python3.12 -m venv gym && gym/bin/pip install nemo-gym==0.4.0`, and set taskset.task.venv = "gym".'
)
# Only what a resources server imports. The rest of NeMo Gym's dependencies are several times as large.
_REQUIREMENTS = """\
# /// script
# requires-python = ">=3.12,<3.14"
# dependencies = ["nemo-gym==0.4.0"]
# [[tool.uv.dependency-metadata]]
# name = "nemo-gym"
# requires-dist = [
#   "openai==2.7.2", "mcp==1.30.0", "fastapi", "uvicorn", "itsdangerous", "aiohttp", "orjson", "hydra-core",
#   "rich", "ray", "wandb", "pandas", "yappi", "gprof2dot", "pydot",
# ]
# ///
"""


def check_installed(target: str, config: ServerTaskConfig) -> None:
    missing = _launch_of(target, config).missing_modules()
    if missing and not _needs_an_install(config):
        raise InputError(
            f"{config.python} has no module '{missing[0]}', which {target} needs. {_HOW_TO_INSTALL}"
        )


async def running_server(target: str, config: ServerTaskConfig, runtime: Runtime) -> str:
    """The URL of the one server. The first rollout starts it, as does the first after it has died."""
    launch = _launch_of(target, config)
    servers = servers_for(launch)
    with runtime.placement.pause_timeout():
        async with servers.lock:
            if not servers.urls:
                if _needs_an_install(config):
                    servers.launch = replace(launch, python=await _install(runtime))
                await servers.add(runtime, limit=1)
            return servers.urls[0]


def _launch_of(target: str, config: ServerTaskConfig) -> ServerLaunch:
    variables = {"WANDB_MODE": "disabled", "RAY_USAGE_STATS_ENABLED": "0"}
    return ServerLaunch(
        "nemo_gym", target, config.python, config.start_timeout, config.forward_env, variables
    )


def _needs_an_install(config: ServerTaskConfig) -> bool:
    return config.venv is None and find_spec("nemo_gym") is None


async def _install(runtime: Runtime) -> Path:
    """The Python of an environment that is kept in a cache, as a task's uv scripts are."""
    runtime.placement.report("installing NeMo Gym")
    try:
        if runtime.SUPPORTS_IMAGE:
            raise TaskError("what is installed for a container does not run outside it")
        # A sandbox's installer picks the user's settings up by itself.
        on_host = not isinstance(runtime.config, IsolationConfig)
        settings = {name: value for name, value in os.environ.items() if on_host and name.startswith("UV_")}
        return Path((await runtime.prepare_uv_script(_REQUIREMENTS, settings, activate=False))[0])
    except RolloutError as error:
        runtime.placement.halt(why := f"NeMo Gym could not be installed: {error}. {_HOW_TO_INSTALL}")
        raise TaskError(why) from None
