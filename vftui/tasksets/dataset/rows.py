"""Opens the source that the config names, decodes its text, and gives its rows one at a time."""

import codecs
import gzip
import io
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, cast
from urllib.parse import urlsplit

from vftui.core.errors import InputError, did_you_mean
from vftui.core.text import has_surrogates
from vftui.tasksets.dataset.config import HUB_PREFIX, Format, SourceConfig
from vftui.tasksets.dataset.download import cached_copy, without_query
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.formats.arrow import parquet_rows
from vftui.tasksets.dataset.formats.delimited import delimited_rows
from vftui.tasksets.dataset.formats.hub import hub_rows
from vftui.tasksets.dataset.formats.json_files import json_rows, jsonl_rows
from vftui.tasksets.dataset.formats.workbooks import workbook_rows

log = logging.getLogger(__name__)

MAX_LINE_CHARS = 64 << 20
# chardet holds all that it examines in memory, also when it is fed in pieces or given a memory map.
EXAMINED_BYTES = 32 << 20

_PIECE_CHARS = 1 << 16
_SAMPLE_BYTES = 1 << 20
# The first three take plain ASCII for something else: `+AGE-`, `~{…~}` and a backslash. The last two win ties
# against cp1252, which is what a spreadsheet writes, and then misread its `€` or `½`.
_NEVER_CHOSEN = ("utf-7", "hz", "shift_jis_2004", "iso8859-1", "iso8859-15")
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    ".csv": "csv",
    **dict.fromkeys((".tsv", ".tab", ".txt"), "tsv"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    ".parquet": "parquet",
}


def read_rows(config: SourceConfig) -> Iterator[Row]:
    """The source's rows. A fault of the whole source raises InputError, and one of a row comes as its `error`."""
    if config.path.startswith(HUB_PREFIX):
        _refuse_other_keys(config, config.path, "hub")
        yield from hub_rows(config)
        return
    is_url = "://" in config.path
    name = without_query(config.path) if is_url else config.path
    file_name = PurePosixPath(urlsplit(name).path if is_url else name).name.lower()
    if not is_url:
        _require_file(Path(name))
    kind = config.format or _FORMATS.get(PurePosixPath(file_name.removesuffix(".gz")).suffix)
    if kind is None:
        raise InputError(
            f"cannot tell the format of {name}. Set taskset.format to jsonl, json, csv, tsv, xlsx or parquet."
        )
    _refuse_other_keys(config, name, kind)
    try:
        with ExitStack() as stack:
            file = _open(cached_copy(config.path, config.refresh) if is_url else Path(name), stack)
            yield from _rows(file, kind, name, config)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error}.") from None


def _refuse_other_keys(config: SourceConfig, name: str, kind: str) -> None:
    if config.split and kind not in ("json", "hub"):
        fix = "Name a sheet in taskset.sheet" if kind == "xlsx" else "Remove taskset.split"
        raise InputError(f"{name} has no splits. {fix}.")
    if config.sheet and kind != "xlsx":
        raise InputError(f"{name} has no sheets. Remove taskset.sheet.")
    if config.columns and kind not in ("csv", "tsv", "xlsx"):
        raise InputError(f"{name} names its own fields. Remove taskset.columns.")


def _require_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Set taskset.path to one file in it.")
    if not path.exists():
        hint = did_you_mean(path.name, (near.name for near in path.parent.glob("*")))
        raise InputError(f"there is no file {path}.{hint} A relative path in a config starts at that config.")


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    """The file's bytes, unpacked, in a form that can be read twice."""
    file: IO[bytes] = stack.enter_context(path.open("rb"))
    if not file.seekable():
        pipe, file = file, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
        file.seek(0)
    # A name cannot tell: a server may unpack a .gz on the way.
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_packed else file


def _rows(file: IO[bytes], kind: Format, name: str, config: SourceConfig) -> Iterator[Row]:
    if kind == "parquet":
        return parquet_rows(file, name, config)
    if kind == "xlsx":
        return workbook_rows(file, name, config)
    if kind == "jsonl":
        return jsonl_rows(text_lines(file, name, config.encoding, None), name)
    if kind == "json":
        return json_rows(text_lines(file, name, config.encoding, "\n", in_pieces=True), name, config.split)
    return delimited_rows(text_lines(file, name, config.encoding, None), name, config)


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
                if has_surrogates(line):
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
