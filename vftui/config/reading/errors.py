"""Explains TOML syntax errors and pydantic's validation errors to the person who wrote the config."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import tomli
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vftui.core.text import Json

_HEADER = re.compile(r"\s*\[\[?([^\]]+)\]")
_ASSIGNMENT = re.compile(r"\s*([\w.\-\"' ]+?)\s*=")
_HOW_TO_SET = {
    "model": ' Set model = "NAME", or pass -m NAME.',
    "taskset": ' Add a [taskset] table with an id, such as id = "dataset".',
}


def explain_problems(
    error: ValidationError, path: Path | None, text: str, overrides: Json, places: Sequence[str] = ()
) -> str:
    found: dict[str, str] = {}
    for problem in error.errors(include_url=False):
        keys = [str(part) for part in problem["loc"] if re.fullmatch(r"[\w-]+", str(part))]
        if "key" in problem.get("ctx", {}):
            keys.append(problem["ctx"]["key"])
        name = ".".join(keys)
        is_half_given = problem["type"] == "missing" and len(keys) > 2 and _is_set(overrides, keys[:-1])
        where = "--" if is_half_given or _is_set(overrides, keys) else where_in(path, text, keys, places)
        message = _message(problem, name)
        found.setdefault(name, f"{where}{name}: {message}" if name else message)
    return "\n".join(found.values())


def where_in(path: Path | None, text: str, keys: list[str], places: Sequence[str] = ()) -> str:
    """The file and the line of a key, as far as they are known. `places`, such as `models.1`, are looked in first."""
    lines = _key_lines(text)
    for place in places:
        inner = keys[1:] if place.startswith("tasksets") and keys[:1] == ["taskset"] else keys
        if (line := _line_of(lines, [place, *inner])) != lines.get(place) or inner is not keys:
            return f"{path}:{line}: " if line else ""
    line = _line_of(lines, keys)
    return f"{path}:{line}: " if line else f"{path}: " if path else ""


def explain_syntax(error: tomli.TOMLDecodeError, path: Path) -> str:
    """A TOML syntax error, with a hint for causes that are hard to see. The line is left out: it may hold a key."""
    rest = error.doc[error.pos : error.pos + 3]
    hint = ""
    if rest.startswith("\r"):
        hint = " The lines end in CR alone. Save the file with LF or CRLF line endings."
    elif rest == "```":
        hint = " Remove the Markdown fence (```) around the config."
    elif "\\" in error.msg or "hex value" in error.msg:
        hint = " Put text with backslashes in single quotes: '\\boxed{}'."
    elif not rest[:1].isascii():
        name = unicodedata.name(rest[0], "special character").lower()
        hint = (
            f" There is a {name} (U+{ord(rest[0]):04X}) there. Retype it as a plain space, quote or letter."
        )
    return f"{path}:{error.lineno}: not valid TOML: {error.msg} (column {error.colno}).{hint}"


def _message(problem: ErrorDetails, name: str) -> str:
    kind, message = problem["type"], problem["msg"]
    if kind == "missing":
        return f"is required.{_HOW_TO_SET.get(name, '')}"
    if kind in ("unknown_key", "plugin"):
        return message
    # These are worded by vftui or the taskset, and leave the value out on purpose: it may be a key.
    if kind in ("value_error", "assertion_error"):
        return message.partition(", ")[2].removesuffix(".") + "."
    if kind in ("model_type", "dict_type"):
        return f"should be a table, such as [{name}]."
    message = message.removeprefix("Input ").partition(", unable to parse")[0]
    return f"{message}, but is {problem['input']!r:.60}."


def _is_set(table: object, keys: list[str]) -> bool:
    for key in keys:
        if not isinstance(table, dict):
            return False
        spelled = {name.replace("-", "_"): value for name, value in table.items()}
        if key.replace("-", "_") not in spelled:
            return False
        table = spelled[key.replace("-", "_")]
    return bool(keys)


def _key_lines(text: str) -> dict[str, int]:
    """The line of each key and table. tomli keeps no positions, so this reads the common layouts only."""
    lines: dict[str, int] = {}
    table = ""
    entries: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            table = _bare(header[1])
            if (outer := table.partition(".")[0]) in entries and outer != table:
                table = f"{outer}.{entries[outer]}{table.removeprefix(outer)}"
            if "[[" in line:
                entries[table] = entries.get(table, -1) + 1
                table = f"{table}.{entries[table]}"
            lines.setdefault(table, number)
        elif assignment := _ASSIGNMENT.match(line):
            lines.setdefault(f"{table}.{_bare(assignment[1])}".lstrip("."), number)
    return lines


def _line_of(lines: dict[str, int], keys: list[str]) -> int | None:
    names = (_bare(".".join(keys[:length])) for length in range(len(keys), 0, -1))
    return next((lines[name] for name in names if name in lines), None)


def _bare(key: str) -> str:
    return re.sub(r"[\s\"']", "", key).replace("-", "_")
