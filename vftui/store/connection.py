"""Connections to a run's database: to read it wherever it lies, and to commit batches of writes."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import aiosqlite

from vftui.core.errors import StoreError
from vftui.store.migrate import format_of
from vftui.store.run_folders.folder import RunFolder, RunIsGone
from vftui.store.schema import APPLICATION_ID, FORMAT_VERSION, add_functions

Row = Sequence[Any]

_BUSY_SECONDS = 1.0
_ROWS_A_STATEMENT = 32


def connect_to_read(folder: RunFolder, cleanup: ExitStack) -> sqlite3.Connection:
    """The folder is followed for as long as the connection is open."""
    cleanup.enter_context(folder.followed())
    if folder.is_gone():
        raise RunIsGone(folder)
    path = folder.database
    try:
        try:
            connection = _open(path, "mode=ro", cleanup)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                raise
            connection = _open_without_writing_beside(path, cleanup)
        [(application,)] = connection.execute("PRAGMA application_id")
        version = format_of(connection)
    except (sqlite3.Error, OSError) as error:
        raise read_failure(path, error) from error
    if application != APPLICATION_ID:
        raise StoreError(f"{path} is not a vftui run, or was cut off as it was made. It was left as it is.")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} was written by a newer vftui (run format {version}; this one reads up to {FORMAT_VERSION}). "
            "Upgrade vftui to open it. It was left as it is."
        )
    return connection


def remove_leftover_wal(path: Path) -> None:
    """Remove the log that an engine had to leave because a reader had the database open as it ended.

    SQLite refuses while any other connection is open, so this cannot disturb a reader or a new engine.
    """
    if Path(f"{path}-wal").exists():
        uri = f"{path.absolute().as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")


def read_failure(path: Path, error: Exception) -> StoreError:
    if isinstance(error, sqlite3.OperationalError | OSError):
        return StoreError(f"cannot read {path}: {error}.")
    return StoreError(
        f"{path} is damaged ({error}). It was left as it is. "
        "Restore a copy, or save what can be read with sqlite3's .recover command."
    )


def _open(path: Path, option: str, cleanup: ExitStack) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{option}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    cleanup.enter_context(closing(connection))
    connection.row_factory = sqlite3.Row
    add_functions(connection)
    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    return connection


def _open_without_writing_beside(path: Path, cleanup: ExitStack) -> sqlite3.Connection:
    """Open a run on a read-only disk. One that was cut off is copied, since SQLite must write beside its log."""
    logs = [
        log for end in ("-wal", "-journal") if (log := Path(f"{path}{end}")).exists() and log.stat().st_size
    ]
    if not logs:
        return _open(path, "immutable=1", cleanup)
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vftui-")))
    for file in (path, *logs):
        shutil.copyfile(file, scratch / file.name)
    return _open(scratch / path.name, "mode=rw", cleanup)


class BatchConnection(aiosqlite.Connection):
    """Commits a batch of writes with as few turns between threads as it can.

    While the event loop is busy, SQLite's thread waits for Python's lock after each statement, and the loop hears
    of each result only once it has gone round. Those waits cost far more than the writes.
    """

    def __init__(self, path: Path) -> None:
        connect = partial(
            sqlite3.connect, path, isolation_level="IMMEDIATE", timeout=_BUSY_SECONDS, cached_statements=256
        )
        super().__init__(connect, iter_chunk_size=64)

    async def commit_batch(self, steps: Iterable[tuple[str, list[Row]]]) -> None:
        """All or nothing. Once begun, it goes on even if its caller is cancelled."""
        statements = [statement for sql, rows in steps for statement in _as_multirow_inserts(sql, rows)]

        def commit() -> None:
            with self._conn as connection:
                for sql, rows in statements:
                    connection.executemany(sql, rows)

        await self._execute(commit)  # type: ignore[no-untyped-call]


def _as_multirow_inserts(sql: str, rows: list[Row]) -> Iterator[tuple[str, list[Row]]]:
    """A plain insert becomes statements of many rows."""
    if len(rows) < 2 or not sql.endswith("?)"):
        yield sql, rows
        return
    one_more = f", {sql.rpartition('VALUES ')[2]}"
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        some = rows[start : start + _ROWS_A_STATEMENT]
        yield sql + one_more * (len(some) - 1), [list(chain.from_iterable(some))]
