"""Reads the text files of tasks and registries, with errors that name the file and the key."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vftui.core.errors import InputError

T = TypeVar("T")


def read_text(path: Path, max_megabytes: int = 4, shown: str | None = None) -> str:
    try:
        if path.stat().st_size > max_megabytes << 20:
            raise InputError(f"{shown or path} is over {max_megabytes} MB, which is more than is read.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {shown or path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown or path} is not UTF-8 text. Save it as UTF-8.") from None


def parsed(text: str, parse: Callable[[str], Any], shown: object) -> Any:
    try:
        return parse(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown} cannot be read: {error}. Correct it there.") from None


def checked(value: Any, kind: TypeAdapter[T], shown: object) -> T:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{shown}: {key}: {first['msg'].removeprefix('Value error, ')}.") from None
