"""Picks the runtime for a task, and refuses one that lacks the isolation needed."""

from typing import Any

from vftui.config.plugin_configs import RuntimeConfig
from vftui.core.errors import InputError
from vftui.plugins import registry
from vftui.plugins.generics import type_argument
from vftui.runtimes.base import Runtime

RuntimeChoice = tuple[type[Runtime[Any]], RuntimeConfig]


def choose_runtime(config: RuntimeConfig, needs_container: bool, executes_code: bool) -> RuntimeChoice:
    if config.type == "auto":
        if needs_container or executes_code:
            raise InputError(
                "this run needs isolation, and no runtime here gives it. "
                'To run on the bare host, set harness.runtime.type = "subprocess".'
            )
        cls = registry.resolve(registry.RUNTIME, "subprocess")
        return cls, type_argument(cls, RuntimeConfig)()
    cls = registry.resolve(registry.RUNTIME, config.type)
    if needs_container and not cls.SUPPORTS_IMAGE:
        raise InputError(
            f"these tasks need a container, which the {config.type} runtime cannot give. "
            'Set harness.runtime.type to "container" or "auto".'
        )
    return cls, config
