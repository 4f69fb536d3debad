"""The files that rollouts keep: their rows, and their contents, each stored once."""

import stat
import zlib
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from vftui.core.text import digest
from vftui.store.schema import INSERT_BLOB, insert

if TYPE_CHECKING:
    from vftui.store.reader import RunReader
    from vftui.store.writer import Sink, Writer

MAX_FILE_BYTES = 8 << 20

NOT_COPIED = b""
"""The `original` of a file that was there at the start, and whose content then was not kept."""
NOT_COMPARED = b"\0"
"""The `original` of a file that may or may not have been there at the start, such as a log."""

_COLUMNS = ("trace", "path", "mode", "size", "content", "original", "note")
_FILE = insert("files", ("rollout_id", "attempt", *_COLUMNS), "REPLACE")
_REPEAT = f"""INSERT OR REPLACE INTO files (rollout_id, attempt, {", ".join(_COLUMNS)})
              SELECT rollout_id, ?1, coalesce(?5, trace), {", ".join(_COLUMNS[1:])} FROM files
              WHERE rollout_id = ?2 AND attempt = ?3 AND trace = coalesce(?4, trace)"""
# A run may come from someone else, and SQLite lets any column hold any type.
_READ = """SELECT CAST(ifnull(trace, 0) AS INTEGER), CAST(ifnull(path, '') AS BLOB), CAST(mode AS INTEGER) & 65535,
                  CAST(size AS INTEGER), CAST(content AS BLOB), CAST(original AS BLOB), CAST(note AS TEXT)
           FROM files WHERE rollout_id = ? AND attempt = ? ORDER BY trace, path"""
_CARRIED_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class KeptFile:
    """A row of `files`. schema.sql describes its fields."""

    trace: int
    path: bytes
    mode: int | None
    size: int | None = None
    content: bytes | None = None
    original: bytes | None = None
    note: str | None = None

    @property
    def name(self) -> str:
        """The path on one line. A byte that is not UTF-8, or not printable, is written as an escape."""
        text = self.path.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

    @property
    def kind(self) -> str | None:
        if self.mode is None:
            return None
        kinds = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}
        return kinds.get(stat.S_IFMT(self.mode), "special")

    @property
    def change(self) -> str | None:
        """created, changed, deleted or collected. None for a folder, which only has a row to say what is left out."""
        if self.mode is None:
            return "deleted"
        if self.kind == "folder":
            return None
        return {None: "created", NOT_COMPARED: "collected"}.get(self.original, "changed")

    @property
    def is_left_out(self) -> bool:
        return self.mode is not None and self.content is None

    @property
    def has_original(self) -> bool:
        return self.original not in (None, NOT_COPIED, NOT_COMPARED)


def content_hash(content: bytes) -> bytes:
    # With a prefix, so that a file cannot take the place of a blob of text with the same bytes.
    return digest(b"file\0" + content)


def packed(content: bytes) -> bytes:
    return zlib.compress(content, 3)


def put_file(sink: "Sink", rollout_id: int, attempt: int, file: KeptFile) -> None:
    sink.put(_FILE, (rollout_id, attempt, file.trace, file.path), (rollout_id, attempt, *astuple(file)))


def put_content(sink: "Sink", key: bytes, body: bytes) -> None:
    """Queue a file's content. `key` comes from `content_hash`, and `body` from `packed`."""
    sink.put(INSERT_BLOB, key, (key, body))


def of_attempt(reader: "RunReader", rollout_id: int, attempt: int) -> list[KeptFile]:
    with reader.snapshot():
        return (
            [] if reader.is_format_1 else [KeptFile(*row) for row in reader.query(_READ, rollout_id, attempt)]
        )


def counts(reader: "RunReader", rollout_id: int, attempt: int) -> tuple[int, int]:
    """How many files are kept or noted as deleted, and how many rows there are."""
    query = "SELECT total(content NOTNULL OR mode ISNULL), count(*) FROM files WHERE rollout_id = ? AND attempt = ?"
    with reader.snapshot():
        [(kept, rows)] = [(0, 0)] if reader.is_format_1 else reader.query(query, rollout_id, attempt)
        return int(kept), rows


def read_content(reader: "RunReader", key: bytes) -> bytes:
    """Read a kept file. Raises StoreError if it is missing, or is not what its hash says."""
    with reader.snapshot():
        content = zlib.decompressobj().decompress(_body(reader, key), MAX_FILE_BYTES + 1)
        if content_hash(content) != key:
            raise ValueError("the content of a kept file is missing or has been altered")
        return content


def repeat(
    sink: "Sink", rollout_id: int, source: int, attempt: int, moved: tuple[int, int] | None = None
) -> None:
    """Give an attempt the files of an earlier one, which it only scores again.

    `moved` picks one trace, by its number there and here.
    """
    sink.put(_REPEAT, (rollout_id, attempt, moved), (attempt, rollout_id, source, *(moved or (None, None))))


async def carry_over(
    old: "RunReader", old_id: int, old_attempt: int, writer: "Writer", rollout_id: int
) -> None:
    """Copy an attempt's files to attempt 1 of a rollout in another run."""
    files, queued = of_attempt(old, old_id, old_attempt), 0
    keys = {file.content for file in files} | {file.original for file in files if file.has_original}
    for key in filter(None, keys):
        put_content(writer, key, body := _body(old, key))
        if (queued := queued + len(body)) > _CARRIED_BYTES:
            await writer.transact()
            queued = 0
    for file in files:
        put_file(writer, rollout_id, 1, file)
    if files:
        await writer.transact()


def _body(reader: "RunReader", key: bytes) -> bytes:
    rows = reader.query("SELECT CAST(body AS BLOB) FROM blobs WHERE hash = ?", key)
    return bytes(rows[0][0]) if rows else b""
