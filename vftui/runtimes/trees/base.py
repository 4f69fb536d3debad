"""The interface of a tree of files. Paths are bytes, since a name need not be UTF-8."""

import stat
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_ENTRIES = 200_000
MAX_LISTING_BYTES = 32 << 20
MAX_DEPTH = 64
BATCH_BYTES = 8 << 20

UNREADABLE = "it could not be read"
UNSTEADY = "it changed while it was read"

_BATCH_FILES = 2000
_BATCH_NAME_BYTES = 100_000  # They must fit on one command line.


class Entry(NamedTuple):
    """What a listing says of a path. One made by the shell alone knows only the type in `mode`."""

    mode: int
    size: int | None = None
    modified: int | None = None
    """Nanoseconds, as is `touched`."""
    touched: int | None = None
    """Its ctime, which no program can set. None if a change might not move it."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def has_content(self) -> bool:
        return stat.S_ISREG(self.mode) or stat.S_ISLNK(self.mode)


@dataclass(slots=True)
class Listing:
    entries: dict[bytes, Entry] = field(default_factory=dict)
    """A folder comes before what it holds."""
    unreadable: set[bytes] = field(default_factory=set)
    """The folders that could not be listed."""
    is_cut: bool = False
    """It stopped at MAX_ENTRIES or MAX_LISTING_BYTES."""


class Content(NamedTuple):
    """A file's bytes or a link's target, with the entry as it was then. Too large a file has no data and no problem."""

    entry: Entry
    data: bytes | None = None
    problem: str | None = None


class Tree(ABC):
    """The files of a runtime, which can be listed and read."""

    @abstractmethod
    async def list(
        self, tops: Sequence[bytes], names: Collection[bytes], paths: Collection[bytes]
    ) -> Listing:
        """List all that is at or below `tops`.

        A folder is listed but not entered if its name is in `names`, its path is in `paths`, or it is MAX_DEPTH
        levels down.
        """

    @abstractmethod
    async def read_some(self, entries: Mapping[bytes, Entry], most_bytes: int) -> dict[bytes, Content]:
        """Read at least one of the files, and about BATCH_BYTES in all. `most_bytes` is the limit for each."""

    async def read(
        self, entries: Mapping[bytes, Entry], most_bytes: int, is_wanted: Callable[[bytes], bool]
    ) -> AsyncIterator[dict[bytes, Content]]:
        """Read files in order, a batch at a time. `is_wanted` is asked as each file's turn comes."""
        waiting = deque(entries)
        while waiting:
            batch: dict[bytes, Entry] = {}
            size = names = 0
            while waiting and len(batch) < _BATCH_FILES and names < _BATCH_NAME_BYTES:
                if batch and size + (entries[waiting[0]].size or 0) > BATCH_BYTES:
                    break
                if is_wanted(path := waiting.popleft()):
                    batch[path] = entries[path]
                    size, names = size + (entries[path].size or 0), names + len(path)
            if batch:
                found = await self.read_some(batch, most_bytes)
                waiting.extendleft(path for path in reversed(batch) if path not in found)
                yield found


def parent_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"


def name_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def below(folder: bytes) -> bytes:
    """What every path inside a folder starts with."""
    return folder.rstrip(b"/") + b"/"
