"""This machine's variables, which a task gets only if `allow_env` lists them."""

import os
import re
from collections.abc import Collection, Mapping

from vftui.core.errors import TaskError
from vftui.core.secrets import register_secret

_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")


def expand_env(env: Mapping[str, str], allowed: Collection[str]) -> dict[str, str]:
    return {key: _value(text, allowed) for key, text in env.items()}


def _value(text: str, allowed: Collection[str]) -> str:
    if not (reference := _REFERENCE.fullmatch(text)):
        return text
    name = reference["name"]
    if name in allowed and name in os.environ:
        register_secret(os.environ[name])
        return os.environ[name]
    if reference["default"] is not None:
        return reference["default"]
    fix = "which is not set" if name in allowed else "which it gets only if taskset.allow_env lists it"
    raise TaskError(f"the task asks for this machine's variable {name}, {fix}")
