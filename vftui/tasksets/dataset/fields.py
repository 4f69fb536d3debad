"""A row, and the reading of its fields."""

import ast
import contextlib
import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from vftui.core.errors import InputError, did_you_mean
from vftui.core.text import Json, exact_json, one_line, to_json_text

MISSING: Any = object()

_MAX_PYTHON_CHARS = 100_000
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy prints no commas, and Python would join such strings into one.
_ARRAY = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|-?\d[\d.]*+)\s*+)++\]")
_ARRAY_ITEM = re.compile(rf"{_QUOTED}|-?\d[\d.]*")


class Unusable(ValueError):
    """What is wrong with one value. The caller adds the file, line and field."""


class Label(str):
    """The name of a class, with the number that the data set stores for it."""

    number: int

    def __new__(cls, name: str, number: int = 0) -> "Label":
        label = super().__new__(cls, name)
        label.number = number
        return label


@dataclass(slots=True)
class Row:
    """One row of a source, whatever its format."""

    where: str
    """The file and line, for messages only."""
    values: Json
    delimiter: str | None = None
    """For a row of a table, whose cells cannot hold a list: what parts them, or "" in a workbook."""
    error: InputError | None = None
    """Why the row cannot be read. It is raised only if the run takes the row."""

    def get(self, field: str) -> Any:
        """A field by its name, or by a dotted path such as `answers.text.0`; else MISSING."""
        if field in self.values:
            return self.values[field]
        value: Any = self.values
        for step in field.split("."):
            if isinstance(value, dict) and step in value:
                value = value[step]
            elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                return MISSING
        return value

    def problem(self, field: str, what: object) -> InputError:
        return InputError(f"{self.where}: field '{field}' {what}")


def no_such_field(where: str, field: str, key: str, present: Iterable[str]) -> InputError:
    names = list(present)
    fix = "Write {{ and }} for plain braces in" if key == "prompt_template" else "Name the right one in"
    return InputError(
        f"{where}: there is no field '{field}'.{did_you_mean(field, names)} "
        f"Found: {one_line(', '.join(names), 300) or 'nothing'}. {fix} taskset.{key}."
    )


def is_blank(value: Any) -> bool:
    """Whether a value is missing or empty. 0 and false are not."""
    if isinstance(value, str):
        return not value.strip()
    return (
        value is None or value is MISSING or value == [] or (isinstance(value, float) and math.isnan(value))
    )


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        # A table with one decimal in a column stores 18 as 18.0.
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return to_json_text(value).strip('"')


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
