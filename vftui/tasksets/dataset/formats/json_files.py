"""Rows of a JSON or JSON Lines file of any size, with one value in memory at a time."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from vftui.core.errors import InputError
from vftui.core.text import TooDeep, exact_json
from vftui.tasksets.dataset.fields import Row

MAX_VALUE_CHARS = 512 << 20

_READ_CHARS = 1 << 16
# What ends this near the end of the buffer may only be cut short, as `-Infinit` or `1e` is.
_MARGIN = 16
_SPACE = re.compile(r"[ \t\n\r]*")
_DECODER = json.JSONDecoder()


class BadJson(ValueError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


class JsonReader:
    """Reads a JSON file value by value, or raises BadJson. After each step of `items` or `keys`, read one value."""

    def __init__(self, file: IO[str]) -> None:
        file.seek(0)
        self._file = file
        self._text = ""
        self._at = 0
        self._ended = False
        self._lines_dropped = self._columns_dropped = 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def value(self) -> str:
        """The text of the next value."""
        self.peek()
        while True:
            safe = len(self._text) if self._ended else len(self._text) - _MARGIN
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
                if end <= safe:
                    start, self._at = self._at, end
                    return self._text[start:end]
            except json.JSONDecodeError as error:
                if self._ended or (error.pos <= safe and not error.msg.startswith("Unterminated")):
                    raise self.problem(error.msg, error.pos) from None
            except RecursionError:
                raise self.problem(str(TooDeep())) from None
            except ValueError as error:
                raise self.problem(str(error)) from None
            if len(self._text) - self._at > MAX_VALUE_CHARS:
                raise self.problem(f"one value is over {MAX_VALUE_CHARS >> 20} MB")
            self._read_more()

    def items(self, brackets: str = "[]") -> Iterator[None]:
        """Stops before each item of the list that comes next."""
        self._expect(brackets[0])
        if self.peek() != brackets[1]:
            yield
            while self.peek() != brackets[1]:
                self._expect(",")
                yield
        self._at += 1

    def keys(self) -> Iterator[str]:
        """Stops before each value of the object that comes next."""
        for _ in self.items("{}"):
            if self.peek() != '"':
                raise self.problem("Expecting property name enclosed in double quotes")
            key = json.loads(self.value())
            self._expect(":")
            yield key

    def problem(self, what: str, at: int | None = None) -> BadJson:
        text, at = self._text, self._at if at is None else at
        line_start = text.rfind("\n", 0, at) + 1
        column = at - line_start + 1 + (0 if line_start else self._columns_dropped)
        line = self._lines_dropped + text.count("\n", 0, at) + 1
        return BadJson(f"{what} (column {column}, near {text[max(0, at - 12) : at + 12]!r})", line)

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.problem(f"Expecting {mark!r} delimiter")
        self._at += 1

    def _read_more(self) -> None:
        """Read enough to at least double the unread text, so that a long value is parsed only a few times."""
        text, at = self._text, self._at
        line_start = text.rfind("\n", 0, at) + 1
        self._lines_dropped += text.count("\n", 0, at)
        self._columns_dropped = at - line_start + (0 if line_start else self._columns_dropped)
        more = self._file.read(max(_READ_CHARS, len(text) - at))
        self._text, self._at, self._ended = text[at:] + more, 0, not more


def jsonl_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        # Each of two joined files may start with a byte-order mark.
        if text := line.removeprefix("\ufeff").rstrip():
            yield _row(f"{name}:{number}", text, is_a_line=True)


def json_rows(pieces: Iterable[str], name: str, split: str | None) -> Iterator[Row]:
    """The rows of a JSON document. A copy is read twice: to check it and find its lists, then for one list's rows."""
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
