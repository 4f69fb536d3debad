"""Opens the source that the config names, and gives its rows one at a time."""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, cast
from urllib.parse import urlsplit

from vftui.core.errors import InputError, did_you_mean
from vftui.tasksets.dataset.decoding import text_lines
from vftui.tasksets.dataset.delimited import delimited_rows
from vftui.tasksets.dataset.download import cached_copy, without_query
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.hub import hub_rows
from vftui.tasksets.dataset.json_files import json_rows, jsonl_rows
from vftui.tasksets.dataset.parquet import parquet_rows
from vftui.tasksets.dataset.source_config import HUB_PREFIX, Format, SourceConfig
from vftui.tasksets.dataset.workbooks import workbook_rows

_FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
    ".parquet": "parquet",
}


def read_rows(config: SourceConfig) -> Iterator[Row]:
    """A fault of the whole source raises InputError. A fault of one row comes as that row's `error`."""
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
