"""Reads a source's JSON into pydantic models, and says in a few words why some is not valid."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from vftui.core.errors import InputError
from vftui.core.text import Json, from_json, one_line

ShapeT = TypeVar("ShapeT", bound=BaseModel)

# An imported count may be a whole rollout's. This is low enough that SQLite's sums stay within 64 bits.
MOST_TOKENS = 10**12

Count = Annotated[int, Field(ge=0, le=MOST_TOKENS)]
Dollars = Annotated[float, Field(ge=0, le=10**6)]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
"""Older releases of the tools write UTC with no zone."""


class Shape(BaseModel):
    """The base of the models of a source's JSON. It ignores unknown keys, since each release of a tool adds some."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())


def parsed(data: bytes, where: str) -> Json:
    """The JSON object in a file, or in a member of a zip."""
    encoding = json.detect_encoding(data)
    try:
        value = from_json(data if encoding == "utf-8" else data.decode(encoding))
    except ValueError as error:
        raise InputError(f"{where} is damaged or cut short: it is not valid JSON ({error}).") from None
    if not isinstance(value, dict):
        raise InputError(f"{where} is not a JSON object.")
    return value


def checked(shape: type[ShapeT], data: Any, where: str) -> ShapeT:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise not_valid(where, error) from None


def not_valid(where: str, error: ValidationError) -> InputError:
    """An InputError that says where some JSON does not fit its model. It quotes no value, which might be a key."""
    # Of the ways in which a value fails to be one of several types, the one that got furthest says most.
    problem = max(error.errors(include_input=False, include_url=False), key=lambda each: len(each["loc"]))
    place = one_line(".".join(map(str, problem["loc"])))
    subject, reason = f"`{place}`" if place else "it", problem["msg"].removeprefix("Value error, ")
    said = {"missing": f"{subject} is missing", "model_type": f"{subject} is not a JSON object"}.get(
        problem["type"], f"{subject}: " * bool(place) + reason[:1].lower() + reason[1:]
    )
    return InputError(f"{where} is not as its tool writes it: {one_line(said, 400)}.")
