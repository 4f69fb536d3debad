"""Keeps the values of API keys out of everything that vftui writes."""

import os
import re
from collections.abc import Iterable

MASK = "[redacted]"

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
