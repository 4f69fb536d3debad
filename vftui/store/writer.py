"""The run's one writer. Whatever is put while a commit is under way goes into the next, together."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

from vftui.core.errors import StoreError
from vftui.core.secrets import redact
from vftui.core.text import well_formed
from vftui.store.batches import BatchConnection, Row
from vftui.store.disks import is_network_disk
from vftui.store.schema import SEARCHABLE_TEXT, UPDATING_VIEWS, creation_script

log = logging.getLogger(__name__)

LateRow = Row | Callable[[], Row]
"""A function is called only as its batch is committed, which spares a row that changes often."""

_RETRY_SECONDS = 0.25
_INDEX_BATCH = 128
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


class Sink(Protocol):
    def put(self, sql: str, key: Hashable, row: LateRow) -> None:
        """Queue a write. It replaces a queued one with the same statement and key."""

    async def flush(self) -> None:
        """Wait until all that was put is committed."""


class Writer:
    """A failed commit is rolled back whole, kept, and tried again until the writer closes."""

    def __init__(self, connection: BatchConnection, path: Path) -> None:
        self.on_failure: Callable[[StoreError], None] = lambda error: None
        self.waits_for_locks: Callable[[], bool] = lambda: True
        """Asked while another program holds the database. If not, that counts as a failed write."""
        self.failure: StoreError | None = None
        """Set while the latest commit has failed."""
        self._connection = connection
        self._path = path
        self._queued: dict[str, dict[Hashable, LateRow]] = {}
        self._waiting: list[asyncio.Future[None]] = []
        self._wake = asyncio.Event()
        self._turn = asyncio.Lock()
        self._closing = False

    def put(self, sql: str, key: Hashable, row: LateRow) -> None:
        self._queued.setdefault(sql, {})[key] = row
        self._wake.set()

    async def flush(self) -> None:
        committed = asyncio.get_running_loop().create_future()
        self._waiting.append(committed)
        self._wake.set()
        await committed

    async def transact(self, *steps: tuple[str, Iterable[Row]]) -> None:
        """Commit what is queued and then `steps`, in order and together. Raises StoreError."""
        async with self._turn:
            await self._commit_queued(steps)

    async def index_messages(self) -> None:
        """Add new messages to the search index, in short transactions that replies can slip between."""
        while not self.failure:
            async with self._turn:
                query = "SELECT indexed, (SELECT coalesce(max(id), 0) FROM messages) FROM run"
                try:
                    [(done, newest)] = await self._connection.execute_fetchall(query)
                except sqlite3.Error as error:
                    raise write_failure(self._path, error) from error
                if done >= newest:
                    return
                last = min(newest, done + _INDEX_BATCH)
                source = f"SELECT id, {SEARCHABLE_TEXT} FROM messages WHERE id > ? AND id <= ?"
                await self._commit(
                    [
                        (f"INSERT INTO search (rowid, text) {source}", [(done, last)]),
                        ("UPDATE run SET indexed = ?", [(last,)]),
                    ]
                )

    async def _work(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            last = self._closing
            try:
                await self.transact()
            except StoreError:
                if not last:
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._wake.set()
            if last:
                return

    async def _commit_queued(self, extra: Sequence[tuple[str, Iterable[Row]]]) -> None:
        batch, self._queued = self._queued, {}
        waiting, self._waiting = self._waiting, []
        try:
            await self._commit([*((sql, rows.values()) for sql, rows in batch.items()), *extra])
        except BaseException:
            for sql, rows in batch.items():
                self._queued[sql] = rows | self._queued.get(sql, {})
            self._waiting += waiting
            self._wake.set()
            raise
        for committed in waiting:
            if not committed.done():
                committed.set_result(None)

    async def _commit(self, steps: Sequence[tuple[str, Iterable[LateRow]]]) -> None:
        prepared = [(sql, [_storable(row) for row in rows]) for sql, rows in steps]
        while prepared:
            try:
                await self._connection.commit_batch(prepared)
            except Exception as error:
                if _is_locked(error) and not self._closing and self.waits_for_locks():
                    await _wait_for_lock(self._path)
                    continue
                self.failure = write_failure(self._path, error)
                self.on_failure(self.failure)
                raise self.failure from error
            self.failure = None
            return


def _storable(row: LateRow) -> Row:
    values = row() if callable(row) else row
    return [redact(v if v.isascii() else well_formed(v)) if type(v) is str else v for v in values]


def _is_locked(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _LOCKED


async def _wait_for_lock(path: Path) -> None:
    log.warning("another program has locked %s. The run waits until it lets go.", path)
    await asyncio.sleep(_RETRY_SECONDS)


def write_failure(path: Path, error: Exception) -> StoreError:
    fix = "Free some space, or move the run's folder to another disk."
    if _is_locked(error):
        fix = "Close the program that holds it."
    return StoreError(f"cannot write to {path}: {error}. {fix}")


@contextlib.asynccontextmanager
async def open_writer(path: Path, create: bool = False) -> AsyncIterator[Writer]:
    """The caller must own the run's folder."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            connection = BatchConnection(path)
            await stack.enter_async_context(connection)
            await _choose_journal(connection, path)
            if create:
                await connection.executescript(creation_script())
            await connection.executescript(f"PRAGMA temp_store=MEMORY; {UPDATING_VIEWS}")
        except sqlite3.Error as error:
            raise write_failure(path, error) from error
        writer = Writer(connection, path)
        work = asyncio.create_task(writer._work())
        try:
            yield writer
        finally:
            writer._closing = True
            writer._wake.set()
            await asyncio.shield(work)
            await _leave_one_file(connection)


async def _choose_journal(connection: BatchConnection, path: Path) -> None:
    if not is_network_disk(path):
        with contextlib.suppress(sqlite3.OperationalError):
            if await _set_journal(connection, path, "WAL") == "wal":
                await connection.executescript(
                    "PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=16777216"
                )
                return
    log.warning(
        "%s is on a disk that cannot share a write-ahead log, such as a network disk. "
        "Using a slower journal; -o can put a run on a local disk.",
        path.parent,
    )
    await _set_journal(connection, path, "DELETE")


async def _set_journal(connection: BatchConnection, path: Path, mode: str) -> str:
    """A change of journal needs a moment in which no one reads."""
    while True:
        try:
            [(result,)] = await connection.execute_fetchall(f"PRAGMA journal_mode={mode}")
            return str(result)
        except sqlite3.OperationalError as error:
            if not _is_locked(error):
                raise
            await _wait_for_lock(path)


async def _leave_one_file(connection: BatchConnection) -> None:
    """Fold the log into run.db, so that a copy of that file alone is whole and opens on a read-only disk."""
    # A reader can refuse either step. The log then stays, for `connection.fold_log` or the next writer.
    for pragma in ("busy_timeout=500", "wal_checkpoint(TRUNCATE)", "journal_mode=DELETE"):
        with contextlib.suppress(sqlite3.Error):
            await connection.execute_fetchall(f"PRAGMA {pragma}")
