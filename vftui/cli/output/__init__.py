"""Prints results to stdout and remarks to stderr, cleaned and with keys redacted."""

import contextlib
import os
import re
import sys
import textwrap
from collections.abc import Container, Sequence
from typing import TextIO

from vftui.core.secrets import redact, redact_bytes
from vftui.core.text import clean, json_line, one_line

_LABEL_WIDTH = 10
# A command to copy is in backticks, or ends its line after a colon.
_COMMAND = re.compile(r"`[^`]+`|(?<=: )(?:vftui|pip|python3|export|sudo|apt|apt-get|brew) .*")
_ITEM = re.compile(r"\S+(?: \S+)*")


def say(text: str) -> None:
    """Print a remark to stderr. On a terminal it is wrapped."""
    with contextlib.suppress(OSError):
        lines = clean(redact(text)).split("\n")
        if sys.stderr.isatty():
            width = columns(sys.stderr)
            lines = [part for line in lines for part in _wrap(line, width, _COMMAND, indent="  ")]
        print("\n".join(lines), file=sys.stderr, flush=True)


def columns(stream: TextIO) -> int:
    """The width of the stream's terminal, or 80."""
    with contextlib.suppress(OSError, ValueError):
        return max(os.get_terminal_size(stream.fileno()).columns or 80, 40)
    return 80


def _wrap(line: str, width: int, whole: re.Pattern[str], indent: str = "") -> list[str]:
    """Wrap a line without breaking a word or a match of `whole`, so that commands can be copied."""
    glued = whole.sub(lambda match: match[0].replace(" ", "\0"), line)  # Cleaned text holds no NUL.
    lines = textwrap.wrap(
        glued, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return [part.replace("\0", " ") for part in lines] or [""]


def print_wrapped(text: str) -> None:
    """Print a sentence. In a pipe it stays one line."""
    line = clean(redact(text)).replace("\n", " ")
    print("\n".join(_wrap(line, columns(sys.stdout), _COMMAND)) if sys.stdout.isatty() else line)


def print_json(value: object) -> None:
    print_bytes(json_line(value))


def print_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(redact_bytes(data))
    sys.stdout.flush()


def discard_stdout() -> None:
    """Send stdout nowhere, once its reader has closed the pipe as `head` does. Python's flush at exit would fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_fields(title: str, fields: list[tuple[str, str]]) -> None:
    """Print labelled values under a title. A long value wraps between its items, two spaces apart."""
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    console.print(Text(one_line(title, 1000), "bold"))
    width = columns(sys.stdout) - _LABEL_WIDTH
    for label, value in fields:
        if not value:
            continue
        lines = [clean(redact(value)).replace("\n", " ")]
        if sys.stdout.isatty():  # In a pipe, each field stays one line for grep.
            lines = [part for line in _wrap(lines[0], width, _ITEM) for part in _wrap(line, width, _COMMAND)]
        console.print(Text.assemble((label.ljust(_LABEL_WIDTH), "dim"), f"\n{'':{_LABEL_WIDTH}}".join(lines)))


def excess_width(rows: Sequence[Sequence[str]]) -> int:
    """By how many columns a table is wider than the terminal. In a pipe, every table fits."""
    from rich.cells import cell_len

    width = sum(max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)) - 2
    return max(0, width - columns(sys.stdout)) if sys.stdout.isatty() else 0


def print_table(rows: Sequence[Sequence[str]], numeric: Container[int] = ()) -> None:
    """Print a table whose first row is the header. Rows never wrap, so each is one line for grep."""
    from rich.cells import cell_len

    cells = [[clean(redact(cell)).replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "  ".join(gaps[i] + cell if i in numeric else cell + gaps[i] for i, cell in enumerate(row))
        bold = not number and sys.stdout.isatty()
        print(f"\x1b[1m{line.rstrip()}\x1b[0m" if bold else line.rstrip())
