"""Rows of Arrow batches, which Parquet files and the hub both give."""

from collections.abc import Iterable, Iterator
from typing import Any

from vftui.core.text import Json

BATCH_BYTES = 1 << 20
MOST_ROWS = 64


def rows_a_batch(rows: int, size: int) -> int:
    """How many to take at once, of `rows` rows that hold `size` bytes."""
    return max(1, min(MOST_ROWS, BATCH_BYTES * rows // size)) if size else MOST_ROWS


def rows_of(batches: Iterable[Any]) -> Iterator[Json]:
    for batch in batches:
        step = rows_a_batch(batch.num_rows, batch.nbytes)
        for start in range(0, batch.num_rows, step):
            yield from batch.slice(start, step).to_pylist()
