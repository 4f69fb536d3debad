"""The run's one writer. Whatever is put while a commit is under way goes into the next, together."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from vftui.core.aio import in_thread
from vftui.core.errors import StoreError, describe
from vftui.core.secrets import redact
from vftui.core.text import well_formed
from vftui.store.connection import BatchConnection, Row, connect_to_read, remove_leftover_wal
from vftui.store.migrate import format_of, migrate
from vftui.store.run_folders.folder import RunFolder, RunIsGone, is_full, is_network_disk
from vftui.store.schema import SEARCHABLE_TEXT, UPDATING_VIEWS, creation_script

log = logging.getLogger(__name__)

LateRow = Row | Callable[[], Row]
"""A function is called only as its batch is committed, which spares a row that changes often."""

Write = tuple[str, Iterable[Row]]
"""A statement, and the rows of values to run it with."""

_RETRY_SECONDS = 0.25
_OUTSIDE_WRITE_SECONDS = 60.0
_INDEX_BATCH = 128
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_OF_THE_DISK = (
    *_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB,
)  # fmt: skip
_SESSION = f"PRAGMA temp_store=MEMORY; {UPDATING_VIEWS}"


class Sink(Protocol):
    """Where a recorder puts its writes: the writer, or a worker's link to it."""

    def put(self, sql: str, key: Hashable, row: LateRow) -> None:
        """Queue a write. It replaces a queued one with the same statement and key."""

    async def flush(self) -> None:
        """Wait until all that was put is committed."""


class WriterOwner:
    """Hears of a writer's failures, and says how long it waits. This one hears nothing, and always waits."""

    def store_failed(self, error: StoreError) -> None:
        pass

    def waits_for_locks(self) -> bool:
        """Asked while another program holds the database. If not, that counts as a failed write."""
        return True


class WriterFault(StoreError):
    """A write failed for a reason that is not the disk's, so trying it again would not help."""

    def __init__(self, path: Path, error: BaseException) -> None:
        super().__init__(
            f"a fault in vftui kept a record from being stored in {path}: {describe(error)}. "
            "run.log has the traceback."
        )


class Writer:
    """Commits queued writes in batches.

    A commit that the disk refuses is rolled back whole, kept, and tried again until the writer closes.

    After a fault, or once the database is gone, it stores what it can, but `flush` never returns again: what
    waits there is a call about to be sent, or a reply about to be handed on.
    """

    def __init__(
        self, connection: BatchConnection, folder: RunFolder, path: Path, has_log: bool, owner: "WriterOwner"
    ) -> None:
        self._owner = owner
        self.failure: StoreError | None = None
        """Set while the latest commit has failed."""
        self.fatal: StoreError | None = None
        """Set for good by a failure that will not pass."""
        self._connection = connection
        self._folder = folder
        self._connected_at = path
        self._has_log = has_log
        self._queued: dict[str, dict[Hashable, LateRow]] = {}
        self._waiting: list[asyncio.Future[None]] = []
        self._wake = asyncio.Event()
        self._lock = asyncio.Lock()
        self._closing = False

    @property
    def _path(self) -> Path:
        return self._folder.path / self._connected_at.name

    def put(self, sql: str, key: Hashable, row: LateRow) -> None:
        self._queued.setdefault(sql, {})[key] = row
        self._wake.set()

    async def flush(self) -> None:
        committed = asyncio.get_running_loop().create_future()
        self._waiting.append(committed)
        self._wake.set()
        await committed

    async def transact(self, *steps: Write) -> None:
        """Commit what is queued and then `steps`, in order and together. Raises StoreError."""
        async with self._lock:
            await self._commit_queued(steps)

    async def index_messages(self) -> None:
        """Add new messages to the search index, in short transactions that replies can slip between."""
        while not (self.failure or self.fatal):
            async with self._lock:
                query = "SELECT indexed, (SELECT coalesce(max(id), 0) FROM messages) FROM run"
                try:
                    [(done, newest)] = await self._connection.execute_fetchall(query)
                except Exception as error:
                    raise self._fail(error) from error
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

    def _work_ended(self, work: asyncio.Task[None]) -> None:
        error = asyncio.CancelledError() if work.cancelled() else work.exception()
        if error is not None:
            self._fail(error)

    async def _commit_queued(self, extra: Sequence[Write]) -> None:
        batch, self._queued = self._queued, {}
        waiting, self._waiting = self._waiting, []
        try:
            await self._commit([*((sql, rows.values()) for sql, rows in batch.items()), *extra])
        except WriterFault:
            await self._salvage([(sql, [row]) for sql, rows in batch.items() for row in rows.values()])
            raise
        except BaseException:
            for sql, rows in batch.items():
                self._queued[sql] = rows | self._queued.get(sql, {})
            self._waiting += waiting
            self._wake.set()
            raise
        if self._folder.is_gone():
            self._give_up(RunIsGone(self._folder))
        for committed in () if self.fatal else waiting:
            if not committed.done():
                committed.set_result(None)

    async def _salvage(self, steps: list[tuple[str, list[LateRow]]]) -> None:
        """Commit a row at a time, so that one bad row does not cost the replies that were queued with it."""
        for step in steps:
            with contextlib.suppress(StoreError):
                await self._commit([step])

    async def _commit(self, steps: Sequence[tuple[str, Iterable[LateRow]]]) -> None:
        try:
            prepared = [(sql, [_storable(row) for row in rows]) for sql, rows in steps]
        except Exception as error:
            raise self._fail(error) from error
        while prepared:
            try:
                if self._must_reconnect():
                    await self._reconnect()
                await self._connection.commit_batch(prepared)
            except Exception as error:
                if _is_locked(error) and not self._closing and self._owner.waits_for_locks():
                    await _wait_for_lock(self._path)
                    continue
                if _code_of(error) == sqlite3.SQLITE_READONLY and self._must_reconnect():
                    continue  # It was moved at this very moment.
                raise self._fail(error) from error
            self.failure = None
            return

    def _must_reconnect(self) -> bool:
        """A rollback journal is made by its path at each commit. A write-ahead log stays open, and moves along."""
        return not self._has_log and self._path != self._connected_at and not self._folder.is_gone()

    async def _reconnect(self) -> None:
        path = self._path
        old, self._connection = self._connection, BatchConnection(path)
        self._connected_at = path
        await old.close()
        await self._connection
        await self._connection.executescript(_SESSION)

    def _fail(self, error: BaseException) -> StoreError:
        if self._folder.is_gone():
            return self._give_up(RunIsGone(self._folder))
        if not _is_the_disks(error):
            if self.fatal is None:
                log.error("the writer failed", exc_info=error)
            return self._give_up(WriterFault(self._path, error))
        self.failure = write_failure(self._path, error)
        self._owner.store_failed(self.failure)
        return self.failure

    def _give_up(self, error: StoreError) -> StoreError:
        if self.fatal is None:
            self.fatal = error
            self._owner.store_failed(error)
        return error

    async def _close(self) -> None:
        """Fold the log into run.db, so that a copy of that file alone is whole and opens on a read-only disk."""
        # A reader can refuse either step. The log then stays, for `connection.remove_leftover_wal` or the next writer.
        await self._try_pragmas("busy_timeout=500", "wal_checkpoint(TRUNCATE)")
        # SQLite would remove the log by its old path, which may be another run's by now.
        in_place = self._path == self._connected_at and not self._folder.is_gone()
        if in_place:
            await self._try_pragmas("journal_mode=DELETE")
        await self._connection.close()
        if not (in_place or self._folder.is_gone()):
            remove_leftover_wal(self._path)

    async def _try_pragmas(self, *pragmas: str) -> None:
        for pragma in pragmas:
            with contextlib.suppress(sqlite3.Error, ValueError):  # ValueError: the connection is closed.
                await self._connection.execute_fetchall(f"PRAGMA {pragma}")


def _storable(row: LateRow) -> Row:
    """The row with its text well formed, and free of keys."""
    values = row() if callable(row) else row
    return [redact(v if v.isascii() else well_formed(v)) if type(v) is str else v for v in values]


def _code_of(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _is_locked(error: BaseException) -> bool:
    return _code_of(error) in _LOCKED


def _is_the_disks(error: BaseException) -> bool:
    return _code_of(error) in _OF_THE_DISK


async def _wait_for_lock(path: Path) -> None:
    log.warning("another program has locked %s. The run waits until it lets go.", path)
    await asyncio.sleep(_RETRY_SECONDS)


def write_failure(path: Path, error: BaseException) -> StoreError:
    fix = "Check the disk, the file's permissions, and any quota or limit on a file's size."
    if _is_locked(error):
        fix = "Close the program that holds it."
    elif _code_of(error) == sqlite3.SQLITE_FULL or is_full(path.parent):
        fix = "Free some space, or move the run's folder to another disk."
    return StoreError(f"cannot write to {path}: {error}. {fix}")


def write_outside_engine(folder: RunFolder, *steps: Write) -> None:
    """Commit a few writes that are no engine's, live or not. Migrates format 1. Blocks, and raises StoreError."""
    with contextlib.ExitStack() as stack:
        is_format_1 = format_of(connect_to_read(folder, stack)) == 1
    prepared = [(sql, list(map(_storable, rows))) for sql, rows in steps]
    deadline = time.monotonic() + _OUTSIDE_WRITE_SECONDS
    while True:
        path = folder.database
        try:
            if is_format_1:
                with folder.owned():
                    migrate(path)
            # Without a write-ahead log, a writer that waits keeps new readers out. So it lets go between tries.
            connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=0.05)
            with contextlib.closing(connection), connection:
                connection.execute("BEGIN EXCLUSIVE")
                for sql, rows in prepared:
                    for row in rows:
                        connection.execute(sql, row)
            return
        except sqlite3.Error as error:
            if not _is_locked(error) or time.monotonic() > deadline:
                raise write_failure(path, error) from error
        time.sleep(0.15)


@contextlib.asynccontextmanager
async def open_writer(
    path: Path, create: bool = False, owner: WriterOwner | None = None
) -> AsyncIterator[Writer]:
    """Open a run to write, and migrate it if it is of an older format. The caller must own its folder."""
    folder = RunFolder(path.parent)
    async with contextlib.AsyncExitStack() as stack:
        try:
            connection = BatchConnection(path)
            await stack.enter_async_context(connection)
            stack.enter_context(folder.followed())
            has_log = await _choose_journal(connection, path)
            if create:
                await connection.executescript(f"BEGIN; {creation_script()} COMMIT;")
            else:
                await in_thread(partial(migrate, path))
            await connection.executescript(_SESSION)
        except sqlite3.Error as error:
            raise write_failure(path, error) from error
        writer = Writer(connection, folder, path, has_log, owner or WriterOwner())
        work = asyncio.create_task(writer._work())
        work.add_done_callback(writer._work_ended)
        try:
            yield writer
        finally:
            writer._closing = True
            writer._wake.set()
            await asyncio.wait([work])
            await writer._close()


async def _choose_journal(connection: BatchConnection, path: Path) -> bool:
    """Whether it is a write-ahead log."""
    if not is_network_disk(path):
        with contextlib.suppress(sqlite3.OperationalError):
            if await _set_journal(connection, path, "WAL") == "wal":
                await connection.executescript(
                    "PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=16777216"
                )
                return True
    log.warning(
        "%s is on a disk that cannot share a write-ahead log, such as a network disk. "
        "Using a slower journal; -o can put a run on a local disk.",
        path.parent,
    )
    await _set_journal(connection, path, "DELETE")
    return False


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
