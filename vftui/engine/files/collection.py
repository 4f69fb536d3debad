"""Turns the files of one part of a rollout into rows and contents, within that part's limits."""

import os
import re
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from vftui.core.formatting import count_of
from vftui.core.secrets import MASK, redact_bytes
from vftui.engine.files.changes import Candidate
from vftui.engine.files.finder import NOT_CHOSEN
from vftui.engine.files.snapshot import Snapshot
from vftui.runtimes.trees.base import Content, Entry, below
from vftui.store import files
from vftui.store.files import MAX_FILE_BYTES, KeptFile

MAX_BYTES = 32 << 20
MAX_FILES = 2000
MAX_LEFT_OUT = 500

# As interception/server.py makes them.
_PROXY_TOKEN = re.compile(rb"vftui-[0-9a-f]{48}")
_TOO_LARGE = f"it is over {MAX_FILE_BYTES >> 20} MB"
_SPECIAL = "it is a pipe, a socket or a device"
_MASKED = f"a key in it was replaced by {MASK}"


@dataclass(slots=True)
class LimitsUsed:
    """What has been used of the limits."""

    size: int = 0
    files: int = 0
    left_out: int = 0


@dataclass(slots=True)
class KeptSoFar:
    """What one trace has kept so far."""

    trace: int
    rows: dict[bytes, KeptFile] = field(default_factory=dict)
    hashes: set[bytes] = field(default_factory=set)
    """Of the contents that have gone to the store."""


class FileCollection:
    """Gathers rows and packed contents until they are handed over. Its methods block, and one runs at a time."""

    def __init__(
        self,
        kept_so_far: KeptSoFar,
        used: LimitsUsed,
        start: Snapshot | None = None,
        secrets: Collection[str] = (),
        moved: tuple[bytes, bytes] = (b"./", b""),
    ) -> None:
        """`moved` is a prefix of paths, and the one that they are stored with in its place."""
        self.new_rows: list[KeptFile] = []
        self.new_contents: dict[bytes, bytes] = {}
        self.remarks: list[str] = []
        """What is left out and has no row of its own."""
        self._kept_so_far, self._used, self._start, self._moved = kept_so_far, used, start, moved
        self._secrets = sorted(map(os.fsencode, secrets), key=len, reverse=True)
        self._unlisted = self._unread = 0

    def admits(self, path: bytes, candidate: Candidate) -> bool:
        """Whether a file is worth reading. If not, it is noted as left out."""
        why = self._why_not(candidate.entry) if candidate.entry.has_content else _SPECIAL
        if why and candidate.is_certain:
            self.leave_out(path, candidate.entry, why, candidate.original)
        elif why:
            self._unread += 1
        return why is None

    def add(self, batch: Mapping[bytes, Content], candidates: Mapping[bytes, Candidate]) -> None:
        for path, content in batch.items():
            copy = self._start and self._start.copies.get(path)
            if content.problem or not (copy and copy.is_same(content)):
                self._add(path, content, candidates[path].original)

    def add_deleted(self, paths: Collection[bytes]) -> None:
        for path in paths:
            if not self._has_row(path):
                if self._used.files >= MAX_FILES:
                    self._unlisted += 1
                    continue
                self._used.files += 1
            self._put(path, None, None, None, self._original(path, files.NOT_COPIED), None)

    def leave_out(self, path: bytes, entry: Entry, why: str, original: bytes | None = None) -> None:
        # What `keep` passes over must not crowd the user's own choice out of the list.
        if not self._has_row(below(path) if entry.is_folder else path):
            if self._used.left_out >= (MAX_LEFT_OUT // 2 if why == NOT_CHOSEN else MAX_LEFT_OUT):
                self._unlisted += 1
                return
            self._used.left_out += 1
        if entry.is_folder:
            self._put(below(path), entry.mode, None, None, None, why)
        else:
            self._put(path, entry.mode, entry.size, None, original, why)

    def sum_up(self, top: bytes) -> None:
        """Put on the row of the folder `top` all that has no other."""
        if self._unlisted:
            self.remarks.append(f"{count_of(self._unlisted, 'more path')} left out, too many to list")
        if self._unread:
            self.remarks.append(f"{count_of(self._unread, 'file')} not compared, since a limit was reached")
        if self.remarks:
            self._put(below(top), stat.S_IFDIR, None, None, None, "; ".join(self.remarks))

    def _why_not(self, entry: Entry) -> str | None:
        if (entry.size or 0) > MAX_FILE_BYTES:
            return _TOO_LARGE
        if self._used.files >= MAX_FILES:
            return f"the limit of {MAX_FILES:,} files was reached"
        if self._used.size + (entry.size or 0) > MAX_BYTES:
            return f"the limit of {MAX_BYTES >> 20} MB was reached"
        return None

    def _add(self, path: bytes, content: Content, original: bytes | None) -> None:
        data = content.data and self._masked(content.data)
        entry = content.entry if data is None else content.entry._replace(size=len(data))
        if (why := content.problem or self._why_not(entry)) or data is None:
            self.leave_out(path, entry, why or _TOO_LARGE, original)
            return
        self._used.files += not self._has_row(path)
        key, note = self._store(data), None if data == content.data else _MASKED
        self._put(path, entry.mode, entry.size, key, self._original(path, original), note)

    def _original(self, path: bytes, otherwise: bytes | None) -> bytes | None:
        data = self._start.content_of(path) if self._start else None
        if data is None or self._used.size + len(data) > MAX_BYTES:
            return otherwise
        return self._store(self._masked(data))

    def _store(self, data: bytes) -> bytes:
        if (key := files.content_hash(data)) not in self._kept_so_far.hashes and key not in self.new_contents:
            self._used.size += len(data)
            self.new_contents[key] = files.packed(data)
        return key

    def _put(
        self,
        path: bytes,
        mode: int | None,
        size: int | None,
        content: bytes | None,
        original: bytes | None,
        note: str | None,
    ) -> None:
        path = self._stored_path(path)
        if earlier := self._kept_so_far.rows.get(path):
            if original == files.NOT_COMPARED and content is None:
                return  # A second look that finds less takes nothing away.
            # The first step that changed it has its true start. One made and then deleted shows what it held.
            if earlier.original != files.NOT_COMPARED and (mode or earlier.original is not None):
                original = earlier.original
        self._kept_so_far.rows[path] = row = KeptFile(
            self._kept_so_far.trace, path, mode, size, content, original, note
        )
        self.new_rows.append(row)

    def _has_row(self, path: bytes) -> bool:
        return self._stored_path(path) in self._kept_so_far.rows

    def _stored_path(self, path: bytes) -> bytes:
        prefix, replacement = self._moved
        return (
            self._masked(replacement + path.removeprefix(prefix) if path.startswith(prefix) else path)
            or b"./"
        )

    def _masked(self, data: bytes) -> bytes:
        data = _PROXY_TOKEN.sub(MASK.encode(), redact_bytes(data))
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return data
