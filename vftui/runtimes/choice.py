"""Picks the runtime for a task, and refuses one that lacks the isolation needed."""

import logging
from typing import Any

from vftui.config.plugins import RuntimeConfig
from vftui.core.errors import InputError
from vftui.plugins import registry
from vftui.plugins.loading import import_object, type_argument
from vftui.runtimes.base import Runtime

log = logging.getLogger(__name__)

RuntimeChoice = tuple[type[Runtime[Any]], RuntimeConfig]

# By name, since most runs need none of them.
_AUTO = "vftui.runtimes.auto:AutoRuntime"
_SANDBOX = "vftui.runtimes.sandbox.runtime:SandboxRuntime"
_FALLBACK = "vftui.runtimes.container.runtime:FallbackContainer"


def choose_runtime(
    config: RuntimeConfig, needs_container: bool, executes_code: bool, in_process: bool = False
) -> RuntimeChoice:
    """The runtime class and config for a task. `in_process` says that the harness has no program to place."""
    if config.type == "auto":
        keys = config.model_dump(exclude_defaults=True).keys()
        if needs_container or keys & {"image", "cpu"}:
            return _container(config)
        if executes_code or "workdir" in keys or (keys and not in_process):
            return choose_isolation(config)
        cls: type[Runtime[Any]] = import_object(_AUTO)
    else:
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


def choose_isolation(auto: RuntimeConfig, why: str = "") -> RuntimeChoice:
    """The sandbox, or else a container in its place. `why` completes "this run needs a sandbox"."""
    import_object(_AUTO).check(auto)
    problems = []
    for name, path in (("sandbox", _SANDBOX), ("container", _FALLBACK)):
        try:
            return _checked(import_object(path), name, auto)
        except InputError as error:
            problems.append(str(error))
    raise InputError(
        f'this run needs a sandbox{why}, but {problems[0]} A "container" would do, but {problems[1]} Or set '
        'harness.runtime.type to "subprocess", which runs what the model writes on this machine, with no isolation.'
    )


def _container(auto: RuntimeConfig) -> RuntimeChoice:
    try:
        return _checked(registry.resolve(registry.RUNTIME, "container"), "container", auto)
    except InputError as error:
        raise InputError(f"this run needs a container, but {error}") from None


def _checked(cls: type[Runtime[Any]], name: str, auto: RuntimeConfig) -> RuntimeChoice:
    config = type_argument(cls, RuntimeConfig)(**auto.model_dump(exclude_defaults=True) | {"type": name})
    cls.check(config)
    return cls, config
