"""Rows of a JSON or JSON Lines file."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from vftui.core.errors import InputError
from vftui.core.text import from_json
from vftui.tasksets.dataset.fields import Row

MAX_JSON_CHARS = 512 << 20


def jsonl_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = from_json(line.rstrip())
        except ValueError as error:
            raise InputError(
                f"{name}:{number}: not valid JSON: {_cause(error)}. Each line must hold one whole object; "
                'for a file that is one JSON list, set taskset.format = "json".'
            ) from None
        if isinstance(value, list):
            raise InputError(f'{name}:{number}: this is a list, not an object. Set taskset.format = "json".')
        yield _row(f"{name}:{number}", value)


def json_rows(lines: Iterable[str], name: str, split: str | None) -> Iterator[Row]:
    text = _whole_text(lines, name)
    if not text.strip():
        return
    try:
        document = from_json(text)
    except ValueError as error:
        is_json_lines = getattr(error, "msg", "") == "Extra data" and text.lstrip().startswith("{")
        if not is_json_lines:
            where = f"{name}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else name
            raise InputError(f"{where}: not valid JSON: {_cause(error)}.") from None
        yield from jsonl_rows(io.StringIO(text, newline="\n"), name)
        return
    for number, value in enumerate(_list_of_rows(document, name, split), 1):
        yield _row(f"{name}, row {number}", value)


def _whole_text(lines: Iterable[str], name: str) -> str:
    text = io.StringIO(newline="\n")
    for line in lines:
        text.write(line)
        if text.tell() > MAX_JSON_CHARS:
            raise InputError(f"{name} is over {MAX_JSON_CHARS >> 20} MB of JSON. Save it as JSON Lines.")
    return text.getvalue()


def _list_of_rows(document: Any, name: str, split: str | None) -> list[Any]:
    if isinstance(document, list) and split is None:
        return document
    members = document.items() if isinstance(document, dict) else ()
    lists = {
        key: rows for key, rows in members if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if split in lists or (split is None and len(lists) == 1):
        return lists[split or next(iter(lists))]
    if lists:
        raise InputError(f"{name}: set taskset.split to the list to run, one of: {', '.join(lists)}.")
    if split:
        raise InputError(f"{name} has no list named '{split}'. Remove taskset.split.")
    raise InputError(f'{name} should hold a list of objects, such as [{{"prompt": "…", "answer": "…"}}].')


def _row(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{where}: a row should be an object with named fields, but is {value!r:.60}.")
    return Row(where, value)


def _cause(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    return f"{error.msg} (column {error.colno}, near {error.doc[max(0, error.pos - 12) : error.pos + 12]!r})"
