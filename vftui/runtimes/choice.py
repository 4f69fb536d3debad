"""Picks the runtime for a task, and refuses one that lacks the isolation needed."""

import logging
from typing import Any

from vftui.config.plugin_configs import RuntimeConfig
from vftui.core.errors import InputError
from vftui.plugins import registry
from vftui.plugins.generics import type_argument
from vftui.runtimes.base import Runtime

log = logging.getLogger(__name__)

RuntimeChoice = tuple[type[Runtime[Any]], RuntimeConfig]

_OTHER_CHOICES = (
    'Or set harness.runtime.type: "container" needs Docker or Podman, '
    'and "subprocess" runs what the model writes on this machine, with no isolation.'
)


def choose_runtime(config: RuntimeConfig, needs_container: bool, executes_code: bool) -> RuntimeChoice:
    if config.type == "auto":
        return _choose(config.model_dump(exclude_defaults=True), needs_container, executes_code)
    cls = registry.resolve(registry.RUNTIME, config.type)
    if needs_container and not cls.SUPPORTS_IMAGE:
        raise InputError(
            f"these tasks need a container, which the {config.type} runtime cannot give. "
            'Set harness.runtime.type to "container" or "auto".'
        )
    cls.check(config)
    if executes_code and not cls.ISOLATED:
        log.warning("what the model writes will run on this machine, as you, with no isolation.")
    return cls, config


def _choose(keys: dict[str, Any], needs_container: bool, executes_code: bool) -> RuntimeChoice:
    name = "subprocess"
    if needs_container or keys.keys() & {"image", "cpu", "memory"}:
        name = "container"
    elif executes_code or keys:
        name = "sandbox"
    cls = registry.resolve(registry.RUNTIME, name)
    config = type_argument(cls, RuntimeConfig)(**keys | {"type": name})
    try:
        cls.check(config)
    except InputError as error:
        choices = f" {_OTHER_CHOICES}" if name == "sandbox" else ""
        raise InputError(f"this run needs a {name}, but {error}{choices}") from None
    return cls, config
