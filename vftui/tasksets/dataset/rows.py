"""Opens the source that the config names, and gives its rows one at a time."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, cast
from urllib.parse import urlsplit

from vftui.core.errors import InputError, did_you_mean, missing_extra
from vftui.tasksets.dataset.arrow import BATCH_BYTES, rows_a_batch, rows_of
from vftui.tasksets.dataset.download import cached_copy, without_query
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.hub import hub_rows
from vftui.tasksets.dataset.json_files import json_rows, jsonl_rows
from vftui.tasksets.dataset.source_config import HUB_PREFIX, Format, SourceConfig
from vftui.tasksets.dataset.tables import table_rows

MAX_LINE_CHARS = 64 << 20
_PIECE_CHARS = 1 << 16

_FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_rows(config: SourceConfig) -> Iterator[Row]:
    if config.path.startswith(HUB_PREFIX):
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
            f"cannot tell the format of {name}. Set taskset.format to jsonl, json, csv, tsv or parquet; "
            "save a spreadsheet as CSV first."
        )
    if config.split and kind != "json":
        raise InputError(f"{name} has no splits. Remove taskset.split.")
    try:
        with (cached_copy(config.path, config.refresh) if is_url else Path(name)).open("rb") as file:
            # A name cannot tell: a server may unpack a .gz on the way.
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            yield from _rows(cast(IO[bytes], gzip.open(file)) if is_packed else file, kind, name, config)  # noqa: SIM115
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error}.") from None


def _require_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Set taskset.path to one file in it.")
    if not path.exists():
        hint = did_you_mean(path.name, (near.name for near in path.parent.glob("*")))
        raise InputError(f"there is no file {path}.{hint} A relative path in a config starts at that config.")


def _rows(file: IO[bytes], kind: Format, name: str, config: SourceConfig) -> Iterator[Row]:
    if kind == "parquet":
        return _parquet_rows(file, name)
    # JSON Lines end at LF alone. A table may end its lines in any way, also within a cell.
    newline = None if kind in ("csv", "tsv") else "\n"
    lines = _lines(file, name, config.encoding, newline, in_pieces=kind == "json")
    if kind == "jsonl":
        return jsonl_rows(lines, name)
    return json_rows(lines, name, config.split) if kind == "json" else table_rows(lines, name, config)


def _lines(file: IO[bytes], name: str, encoding: str, newline: str | None, in_pieces: bool) -> Iterator[str]:
    """With `in_pieces`, a long line comes in several parts and has no limit."""
    limit = MAX_LINE_CHARS
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    not_text = (
        f'not {encoding} text. Save the file as UTF-8, or set taskset.encoding, such as "cp1252" or "utf-16".'
    )
    number = 1
    with io.TextIOWrapper(file, codec, errors="surrogateescape", newline=newline) as text:
        try:
            while line := text.readline(_PIECE_CHARS if in_pieces else limit + 1):
                if not line.isascii() and _UNDECODED.search(line):
                    raise UnicodeError
                if "\0" in line:
                    raise InputError(f"{name}:{number}: holds a NUL character, so it is {not_text}")
                if len(line) > limit:
                    raise InputError(f"{name}:{number}: this line is over the limit of {limit >> 20} MB.")
                yield line
                number += line.endswith("\n")
        except UnicodeError:
            raise InputError(f"{name}:{number}: {not_text}") from None


def _parquet_rows(file: IO[bytes], name: str) -> Iterator[Row]:
    try:
        import pyarrow  # type: ignore[import-untyped, unused-ignore]
        import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise missing_extra("data", "reading Parquet") from None
    try:
        # Left to itself, it reads a whole row group, or several, before it gives a row.
        table = pyarrow.parquet.ParquetFile(file, buffer_size=BATCH_BYTES, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        size = min((rows_a_batch(group.num_rows, group.total_byte_size) for group in groups), default=1)
        for number, values in enumerate(rows_of(table.iter_batches(size, use_threads=False)), 1):
            yield Row(f"{name}, row {number}", values)
    except pyarrow.ArrowException as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None
