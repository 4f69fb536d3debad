"""Rows of a Parquet file."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO

from vftui.core.errors import InputError, missing_extra
from vftui.core.text import Json
from vftui.tasksets.dataset.arrow import BATCH_BYTES, arrow_rows, rows_a_batch
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.source_config import SourceConfig


def parquet_rows(file: IO[bytes], name: str, config: SourceConfig) -> Iterator[Row]:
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
        batches = partial(table.iter_batches, size, use_threads=False)
        fix = "Set taskset.path to the file of a split that has them, such as validation."
        yield from arrow_rows(batches, _hub_features(table.schema_arrow.metadata or {}), name, config, fix)
    except pyarrow.ArrowException as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None


def _hub_features(metadata: dict[bytes, bytes]) -> Json:
    """What the `datasets` library notes about the columns of a file that it writes."""
    try:
        return dict(json.loads(metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
