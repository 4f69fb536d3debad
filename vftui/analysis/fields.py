"""Nested data as dotted names."""

from typing import Any

from vftui.core.text import Json

_DEEPEST = 8


def flatten(table: Json, prefix: str = "", depth: int = _DEEPEST) -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. A list stays whole, and so does a table nested very deeply."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and depth:
            flat |= flatten(value, f"{prefix}{key}.", depth - 1)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def set_fields(data: Json) -> dict[str, Any]:
    return {name: value for name, value in flatten(data).items() if value is not None}
