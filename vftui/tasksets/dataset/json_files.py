"""Rows of a JSON or JSON Lines file."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from vftui.core.errors import InputError
from vftui.core.nesting import TooDeep
from vftui.core.text import exact_json
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.json_reader import BadJson, JsonReader


def jsonl_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        # Each of two joined files may start with a byte-order mark.
        if text := line.removeprefix("\ufeff").rstrip():
            yield _row(f"{name}:{number}", text, is_a_line=True)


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
        yield _row(f"{name}, row {number}", reader.value())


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


def _row(where: str, text: str, is_a_line: bool = False) -> Row:
    try:
        value = exact_json(text)
    except TooDeep as error:
        fault = f"this row is {error}. Flatten it, or keep the deep part as text."
    except ValueError as error:
        fault = (
            f"not valid JSON: {_cause(error)}. Each line must hold one whole object; "
            'for a file that is one JSON list, set taskset.format = "json".'
        )
    else:
        if isinstance(value, dict):
            return Row(where, value)
        if is_a_line and isinstance(value, list):
            fault = 'this is a list, not an object. Set taskset.format = "json".'
        else:
            fault = f"a row should be an object with named fields, but is {value!r:.60}."
    return Row(where, {}, error=InputError(f"{where}: {fault}"))


def _cause(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    return f"{error.msg} (column {error.colno}, near {error.doc[max(0, error.pos - 12) : error.pos + 12]!r})"
