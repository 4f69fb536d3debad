"""Commits a batch of writes with as few turns between threads as it can.

While the event loop is busy, SQLite's thread waits for Python's lock after each statement, and the loop hears
of each result only once it has gone round. Those waits cost far more than the writes.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import aiosqlite

Row = Sequence[Any]

_BUSY_SECONDS = 1.0
_ROWS_A_STATEMENT = 32  # Of 28 columns at most, within the 999 values that any SQLite takes.


class BatchConnection(aiosqlite.Connection):
    def __init__(self, path: Path) -> None:
        connect = partial(
            sqlite3.connect, path, isolation_level="IMMEDIATE", timeout=_BUSY_SECONDS, cached_statements=256
        )
        super().__init__(connect, iter_chunk_size=64)

    async def commit_batch(self, steps: Iterable[tuple[str, list[Row]]]) -> None:
        """All or nothing. Once begun, it goes on even if its caller is cancelled."""
        statements = [statement for sql, rows in steps for statement in _widened(sql, rows)]

        def commit() -> None:
            with self._conn as connection:
                for sql, rows in statements:
                    connection.executemany(sql, rows)

        await self._execute(commit)  # type: ignore[no-untyped-call]


def _widened(sql: str, rows: list[Row]) -> Iterator[tuple[str, list[Row]]]:
    """A plain insert becomes statements of many rows."""
    if len(rows) < 2 or not sql.endswith("?)"):
        yield sql, rows
        return
    one_more = f", {sql.rpartition('VALUES ')[2]}"
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        some = rows[start : start + _ROWS_A_STATEMENT]
        yield sql + one_more * (len(some) - 1), [list(chain.from_iterable(some))]
