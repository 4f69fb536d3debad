"""The one policy for text: how it is encoded, hashed and made safe for a terminal."""

import hashlib
import json
import re
from typing import Any

import pydantic_core

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_BIDI_CONTROLS = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_INERT = {
    **{code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: 0x2421,
    **dict.fromkeys((*range(0x80, 0xA0), *range(0xD800, 0xE000), *_BIDI_CONTROLS), 0xFFFD),
}


def well_formed(value: Any) -> Any:
    """Replace lone surrogates, which UTF-8, SQLite and most endpoints refuse, with U+FFFD."""
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [well_formed(item) for item in value]
    if hasattr(value, "model_dump"):
        return well_formed(value.model_dump())
    return value


def to_json(value: Any) -> bytes:
    """Strict, compact UTF-8 JSON. NaN becomes null, and what JSON cannot hold becomes its `str`."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    except ValueError:
        return pydantic_core.to_json(
            well_formed(value), inf_nan_mode="null", bytes_mode="base64", fallback=str
        )


def to_json_text(value: Any) -> str:
    return to_json(value).decode()


def from_json(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError (`json.JSONDecodeError` where there is a position to name)."""
    try:
        return pydantic_core.from_json(data)
    except (ValueError, TypeError):
        # The fast parser refuses lone surrogates and stray bytes, which real endpoints do send.
        text = data if isinstance(data, str) else data.decode(errors="replace")
        try:
            return well_formed(json.loads(text))
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def content_key(value: Any) -> str:
    """A hash of JSON data that does not depend on the order of keys."""
    return digest(json.dumps(value, sort_keys=True, default=str).encode()).hex()


def clean(text: str) -> str:
    """Foreign text with every control character made visible and inert. For display only."""
    return text.replace("\r\n", "\n").translate(_INERT)


def one_line(text: str, limit: int = 200) -> str:
    """`clean`, on one line of at most `limit` characters."""
    line = clean(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"
