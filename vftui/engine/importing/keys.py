"""Keeps the keys in a source's settings out of the run."""

import re
from typing import Any

from vftui.core.secrets import MASK, register_secret, shareable
from vftui.core.text import Json

_HOLDS_A_KEY = re.compile(r"(^|[._-]|api)(key|token|secret|passw(or)?d|authorization|cookie)$", re.IGNORECASE)
_PASSWORD_IN_AN_ADDRESS = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")


def without_keys(settings: Json) -> Json:
    """The settings with their keys masked. Each key is also registered, as by `register_keys`."""
    safe = shareable("", _masked("", settings))
    assert isinstance(safe, dict)
    return safe


def register_keys(settings: Json) -> None:
    """Have the keys in some settings masked from now on wherever they stand, as in an error's message."""
    _masked("", settings)


def _masked(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(str(key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(name, item) for item in value]
    if isinstance(value, str) and _HOLDS_A_KEY.search(name):
        # A long name, such as `answer_key = "reference_solution"`, is no key, and masking it would change replies.
        if not re.fullmatch(r"[a-z_.]*|[A-Z_]*", word := value.rpartition(" ")[2]):
            register_secret(word)
        return MASK
    for password in _PASSWORD_IN_AN_ADDRESS.findall(value) if isinstance(value, str) else ():
        register_secret(password)
    return value
