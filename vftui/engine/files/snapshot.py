"""The work folder as it was before the agent began: its listing, and a copy of its text files for the diffs."""

import pickle
import shutil
import tempfile
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from vftui.core.aio import in_thread
from vftui.core.text import digest
from vftui.engine.files.finder import FileFinder, FoundFiles
from vftui.runtimes.trees.base import Content, Entry, Tree

MAX_COPY_BYTES = 1 << 20
MAX_COPIED_BYTES = 64 << 20
MAX_COPIES = 20_000

_IN_MEMORY_BYTES = 256 << 10
# A disk that fills up would cost rollouts their results.
_LEAST_FREE_BYTES = 1 << 30
_BINARY = frozenset(
    b"png jpg jpeg gif webp ico pdf ttf otf woff woff2 wav mp3 mp4 zip gz bz2 xz zst whl jar "
    b"so o a class pyc mo npy npz pkl parquet db sqlite bin".split()
)


class Copy(NamedTuple):
    entry: Entry
    digest: bytes | None
    """None for too large a file."""
    place: tuple[int, int] | None = None
    """Where it lies in the spool. A binary file has no place."""

    def is_same(self, now: Content) -> bool:
        if self.digest is None:
            return self.entry[:3] == now.entry[:3]
        return self.entry.mode == now.entry.mode and now.data is not None and digest(now.data) == self.digest


class Snapshot:
    """The work folder's listing and copies. While the agent works, they wait in a nameless file, out of its reach."""

    def __init__(self) -> None:
        self.found = FoundFiles()
        self.copies: dict[bytes, Copy] = {}
        self.time = 0
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._index: tuple[int, int] | None = None
        self._copied = 0

    async def note(self, tree: Tree, top: bytes, finder: FileFinder, skipped: Mapping[bytes, str]) -> None:
        """List the folder and copy its text files. If this fails, what it had noted until then still holds."""
        self.found.is_cut, self.time = True, time.time_ns()
        self.found = await finder.find(tree, [top], skipped)
        has_room = shutil.disk_usage(tempfile.gettempdir()).free > _LEAST_FREE_BYTES
        most = MAX_COPIED_BYTES if has_room else _IN_MEMORY_BYTES
        wanted = await in_thread(partial(self._to_copy, finder, most))

        # A listing by the shell alone has no sizes, so they are also counted as they come.
        async for batch in tree.read(wanted, MAX_COPY_BYTES, lambda _: self._copied < most):
            await in_thread(partial(self._add, batch))
        if len(self.found.files) > 100:
            self._index = await in_thread(lambda: self._write(pickle.dumps((self.found, self.copies))))
            self.found, self.copies = FoundFiles(), {}

    def restore(self) -> None:
        """Bring `found` and `copies` back into memory. It blocks."""
        if self._index:
            self.found, self.copies = pickle.loads(self._read(self._index))

    def content_of(self, path: bytes) -> bytes | None:
        copy = self.copies.get(path)
        return self._read(copy.place) if copy and copy.place else None

    def close(self) -> None:
        self.found, self.copies = FoundFiles(), {}
        with suppress(OSError):
            self._spool.close()

    def _to_copy(self, finder: FileFinder, most_bytes: int) -> dict[bytes, Entry]:
        """The smallest files, with those that are likely to be binary last."""
        small = [
            (path, entry)
            for path, entry in self.found.files.items()
            if entry.has_content and (entry.size or 0) <= MAX_COPY_BYTES and finder.chooses(path)
        ]
        small.sort(key=lambda pair: (pair[0].rpartition(b".")[2].lower() in _BINARY, pair[1].size or 0))
        totals = accumulate(entry.size or 0 for _, entry in small[:MAX_COPIES])
        return dict(pair for pair, total in zip(small, totals, strict=False) if total <= most_bytes)

    def _add(self, batch: Mapping[bytes, Content]) -> None:
        for path, (entry, data, problem) in batch.items():
            if data is not None:
                self._copied += len(data)
                self.copies[path] = Copy(entry, digest(data), None if b"\0" in data else self._write(data))
            elif problem is None:
                self.copies[path] = Copy(entry, None)

    def _write(self, data: bytes) -> tuple[int, int]:
        return self._spool.seek(0, 2), self._spool.write(zlib.compress(data, 1))

    def _read(self, place: tuple[int, int]) -> bytes:
        self._spool.seek(place[0])
        return zlib.decompress(self._spool.read(place[1]))
