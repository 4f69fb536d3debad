"""Rows of a JSON or JSON Lines file."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from vftui.core.errors import InputError
from vftui.core.nesting import TooDeep
from vftui.core.text import exact_json
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.json_reader import BadJson, JsonReader


def jsonl_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = exact_json(line.rstrip())
        except TooDeep as error:
            raise _too_deep(f"{name}:{number}", error) from None
        except ValueError as error:
            raise InputError(
                f"{name}:{number}: not valid JSON: {_cause(error)}. Each line must hold one whole object; "
                'for a file that is one JSON list, set taskset.format = "json".'
            ) from None
        if isinstance(value, list):
            raise InputError(f'{name}:{number}: this is a list, not an object. Set taskset.format = "json".')
        yield _row(f"{name}:{number}", value)


def json_rows(pieces: Iterable[str], name: str, split: str | None) -> Iterator[Row]:
    """The document is read twice, from a copy: first to check it and find its lists, then for one list's rows."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass", newline="\n") as copy:
        copy.writelines(pieces)
        try:
            yield from _document_rows(copy, name, split)
        except BadJson as error:
            raise InputError(f"{name}:{error.line}: not valid JSON: {error}.") from None


def _document_rows(file: IO[str], name: str, split: str | None) -> Iterator[Row]:
    reader = JsonReader(file)
    if not (opening := reader.peek()):
        return
    lists = _lists_of_rows(reader)
    if reader.peek():
        if opening != "{":
            raise reader.problem("Extra data")
        file.seek(0)
        yield from jsonl_rows(file, name)
        return
    reader = JsonReader(file)
    if opening != "[" or split is not None:
        place = _chosen(lists, name, split)
        for number, _ in enumerate(reader.keys()):
            if number == place:
                break
            _skip(reader)
    for number, _ in enumerate(reader.items(), 1):
        where = f"{name}, row {number}"
        try:
            yield _row(where, exact_json(reader.value()))
        except TooDeep as error:
            raise _too_deep(where, error) from None


def _lists_of_rows(reader: JsonReader) -> dict[str, int]:
    """Reads the whole document. If it is an object, gives the place of each member that is a list of rows."""
    if reader.peek() != "{":
        _skip(reader)
        return {}
    members = {key: (place, _skip(reader)) for place, key in enumerate(reader.keys())}
    return {key: place for key, (place, has_rows) in members.items() if has_rows}


def _skip(reader: JsonReader) -> bool:
    """Passes over a value. True if it is a list that starts with an object."""
    if reader.peek() != "[":
        reader.value()
        return False
    first = ""
    for _ in reader.items():
        opening = reader.value()[0]
        first = first or opening
    return first == "{"


def _chosen(lists: dict[str, int], name: str, split: str | None) -> int:
    if split in lists or (split is None and len(lists) == 1):
        return lists[split or next(iter(lists))]
    if lists:
        raise InputError(f"{name}: set taskset.split to the list to run, one of: {', '.join(lists)}.")
    if split:
        raise InputError(f"{name} has no list named '{split}'. Remove taskset.split.")
    raise InputError(f'{name} should hold a list of objects, such as [{{"prompt": "…", "answer": "…"}}].')


def _too_deep(where: str, error: TooDeep) -> InputError:
    return InputError(f"{where}: this row is {error}. Flatten it, or keep the deep part as text.")


def _row(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{where}: a row should be an object with named fields, but is {value!r:.60}.")
    return Row(where, value)


def _cause(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    return f"{error.msg} (column {error.colno}, near {error.doc[max(0, error.pos - 12) : error.pos + 12]!r})"
