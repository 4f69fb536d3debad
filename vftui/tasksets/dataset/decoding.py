"""Turns a file's bytes into lines of text."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from typing import IO

from vftui.core.errors import InputError

MAX_LINE_CHARS = 64 << 20
# chardet holds all that it examines in memory, also when it is fed in pieces or given a memory map.
EXAMINED_BYTES = 32 << 20

_PIECE_CHARS = 1 << 16
_SAMPLE_BYTES = 1 << 20
# The first three take plain ASCII for something else: `+AGE-`, `~{…~}` and a backslash. The last two win ties
# against cp1252, which is what a spreadsheet writes, and then misread its `€` or `½`.
_NEVER_CHOSEN = ("utf-7", "hz", "shift_jis_2004", "iso8859-1", "iso8859-15")
_UNDECODED = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")

log = logging.getLogger(__name__)


def text_lines(
    file: IO[bytes], name: str, encoding: str | None, newline: str | None, in_pieces: bool = False
) -> Iterator[str]:
    """The lines of a file that can seek. With `in_pieces`, a long line comes in several parts and has no limit."""
    encoding = encoding or _encoding_of(file, name)
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    number = 1
    with io.TextIOWrapper(file, codec, errors="surrogateescape", newline=newline) as text:
        try:
            while line := text.readline(_PIECE_CHARS if in_pieces else MAX_LINE_CHARS + 1):
                if not line.isascii() and _UNDECODED.search(line):
                    raise UnicodeError
                if "\0" in line:
                    raise _not_text(f"{name}:{number}: holds a NUL character, so it is", encoding)
                if len(line) > MAX_LINE_CHARS:
                    raise InputError(
                        f"{name}:{number}: this line is over the limit of {MAX_LINE_CHARS >> 20} MB."
                    )
                yield line
                number += line.endswith("\n")
        except UnicodeError:
            raise _not_text(f"{name}:{number}:", encoding) from None


def _encoding_of(file: IO[bytes], name: str) -> str:
    import chardet

    data = file.read(EXAMINED_BYTES)
    file.seek(0)
    found = chardet.detect(
        data, max_bytes=EXAMINED_BYTES, compat_names=False, exclude_encodings=_NEVER_CHOSEN
    )
    encoding = found["encoding"]
    if encoding is None:
        raise InputError(
            f"{name} does not look like text, but like {found['mime_type']}. If it is a workbook or Parquet, "
            'say so in taskset.format; if it is text, set taskset.encoding, such as "utf-8".'
        )
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        return "utf-8"
    log.warning(
        "%s is read as %s%s. If that is wrong, set taskset.encoding.", name, encoding, _sample(data, encoding)
    )
    return encoding


def _sample(data: bytes, encoding: str) -> str:
    """The text around the first character that is not ASCII, where a wrong encoding shows."""
    starts = range(0, len(data), _SAMPLE_BYTES)
    for text in codecs.iterdecode((data[at : at + _SAMPLE_BYTES] for at in starts), encoding, "replace"):
        if first := _BEYOND_ASCII.search(text):
            before, after = text[: first.start() + 1][-20:], text[first.end() : first.end() + 20]
            return f", which gives {before.splitlines()[-1] + ''.join(after.splitlines()[:1])!r}"
    return ""


def _not_text(start: str, encoding: str) -> InputError:
    return InputError(
        f"{start} not {encoding} text. Save the file as UTF-8, or set taskset.encoding, "
        'such as "cp1252" or "utf-16".'
    )
