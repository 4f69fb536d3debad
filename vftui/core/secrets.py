"""Keeps the values of API keys out of everything that vftui writes."""

import os
import re
from collections.abc import Iterable

MASK = "[redacted]"

_PRIVATE_SETTING = re.compile(
    r"((^|[._])headers|(^|\.)env)(\.|$)|secret|passw(or)?d|credential"
    r"|((api|access|auth|private)[-_]?key|token|authorization)$",
    re.IGNORECASE,
)
_URL = re.compile(r"(\w://)(?:[^/@\s]*@)?([^?#\s]*)([?#]\S*)?")
_NAMES_A_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)(_|$)", re.IGNORECASE)

# Process-wide on purpose: a crash handler or log formatter must hide a key without being handed it.
_secrets: set[str] = set()


def register_secret(value: str) -> None:
    # Placeholders such as "EMPTY" or "not-needed" are ordinary words; masking them would change answers.
    if len(value) >= 16 or (len(value) >= 8 and any(char.isdigit() for char in value)):
        _secrets.add(value)


def register_forwarded(names: Iterable[str]) -> None:
    """Register the forwarded variables that are named like a key. Masking others, such as paths, changes answers."""
    for name in filter(_NAMES_A_SECRET.search, names):
        register_secret(os.environ.get(name, ""))


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def redact_bytes(data: bytes) -> bytes:
    for secret in _secrets:
        data = data.replace(secret.encode(), MASK.encode())
    return data


def is_private_setting(key: str) -> bool:
    """Whether the value of a dotted config key may be a secret that was never registered."""
    return bool(_PRIVATE_SETTING.search(key))


def shareable(key: str, value: object) -> object:
    """A setting's value, for output that is passed on. An address may be signed, or hold a password."""
    if value is not None and is_private_setting(key):
        return MASK
    if isinstance(value, str):
        return _URL.sub(lambda url: url[1] + url[2] + (f"?{MASK}" if url[3] else ""), value)
    if isinstance(value, dict):
        return {name: shareable(f"{key}.{name}", item) for name, item in value.items()}
    return [shareable(key, item) for item in value] if isinstance(value, list) else value
