"""Reads a list or an object that was written into one cell of a table."""

import ast
import contextlib
import re
import warnings
from typing import Any

from vftui.core.text import exact_json
from vftui.tasksets.dataset.fields import Row

_MAX_PYTHON_CHARS = 100_000
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy prints no commas, and Python would join such strings into one.
_ARRAY = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|-?\d[\d.]*+)\s*+)++\]")
_ARRAY_ITEM = re.compile(rf"{_QUOTED}|-?\d[\d.]*")


def unpacked(row: Row, field: str) -> Any:
    """The field's value, or the list or object that its cell spells as JSON, Python or NumPy would."""
    value = row.get(field)
    if row.delimiter is None or not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return exact_json(text)
    if len(text) > _MAX_PYTHON_CHARS:
        return value
    if _ARRAY.fullmatch(text):
        text = f"[{', '.join(_ARRAY_ITEM.findall(text))}]"
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),  # Of a backslash that escapes nothing.
    ):
        if isinstance(parsed := ast.literal_eval(text), list | dict):
            return parsed
    return value
