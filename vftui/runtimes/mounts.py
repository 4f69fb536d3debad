"""The host's files that an isolated runtime shows."""

from vftui.config.plugin_configs import IsolationConfig
from vftui.core.errors import InputError
from vftui.runtimes.placement import Mount, Placement


def check_mounts(config: IsolationConfig) -> None:
    for path in config.mounts:
        if not path.exists():
            raise InputError(f"harness.runtime.mounts names {path}, which does not exist.")


def mounts_for(config: IsolationConfig, placement: Placement) -> list[Mount]:
    return list(dict.fromkeys([*map(Mount, config.mounts), *placement.mounts]))
