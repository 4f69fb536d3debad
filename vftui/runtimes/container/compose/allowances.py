"""The keys of `[taskset]` that let a task's containers have more of this machine: variables, paths and privileges."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import Field

from vftui.core.errors import InputError
from vftui.core.messages import StrictBaseModel
from vftui.core.secrets import MASK, register_secret

ComposeKey = Literal[
    "privileged", "cap_add", "devices", "device_cgroup_rules", "security_opt", "ulimits", "network_mode", "pid",
    "ipc", "uts", "cgroup", "userns_mode", "runtime", "external", "driver", "driver_opts", "ipam",
]  # fmt: skip

# Anything shorter is a flag or a count, and masking it would garble the log.
_SHORTEST_MASKED = 4


class Allowances(StrictBaseModel):
    """What a task may have of this machine."""

    allow_env: list[str] = Field(default_factory=list)
    """The host's variables that a task may ask for."""
    allow_compose: list[ComposeKey] = Field(default_factory=list)
    """The keys by which a task's Compose file may reach beyond its containers."""
    allow_host_paths: list[Path] = Field(default_factory=list)
    """The host's files and folders that a task's Compose file may read and mount."""


def allowed_variables(allowed: Collection[str]) -> dict[str, str]:
    """The values of the allowed variables that are set. They are secrets from then on."""
    values = {name: os.environ[name] for name in allowed if name in os.environ}
    for value in values.values():
        register_secret(value)
    return values


def refuse_if_set(name: str) -> None:
    """Refuse a variable that is not allowed but is set here. Compose would pass it on, and not leave a blank."""
    if name in os.environ:
        raise InputError(
            f"it asks for this machine's variable {name}, which it gets only if taskset.allow_env lists it"
        )


def masked(allowed: Collection[str], text: str) -> str:
    """The text without the values of the allowed variables."""
    for value in values_to_mask(allowed):
        text = text.replace(value, MASK)
    return text


def values_to_mask(allowed: Collection[str]) -> list[str]:
    """The values of the allowed variables, the longest first, since one may hold another."""
    values = (os.environ.get(name, "") for name in allowed)
    return sorted((value for value in values if len(value) >= _SHORTEST_MASKED), key=len, reverse=True)
