"""Walks a JSON document of any size, with one of its values in memory at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO

from vftui.core.nesting import TooDeep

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
    """Every method raises BadJson. After each step of `items` or `keys`, the caller reads that one value."""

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
        """At least doubles what is unread, so that a long value is parsed only a few times."""
        text, at = self._text, self._at
        line_start = text.rfind("\n", 0, at) + 1
        self._lines_dropped += text.count("\n", 0, at)
        self._columns_dropped = at - line_start + (0 if line_start else self._columns_dropped)
        more = self._file.read(max(_READ_CHARS, len(text) - at))
        self._text, self._at, self._ended = text[at:] + more, 0, not more
