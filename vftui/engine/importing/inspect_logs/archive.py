"""Unpacks the members of a `.eval` file, within limits on their size."""

import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.text import one_line

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

# Inspect splits a larger member into several frames, of which `zipfile` reads only the first.
MOST_MEMBER_BYTES = 200 << 20
MOST_EXPANSION, ALWAYS_UNPACKED_BYTES = 1000, 1 << 30
"""A zip may unpack to this many times its size, or to this many bytes."""

_HEADERS = ("header.json", "_journal/start.json")
"""A log that has not ended has only the second."""
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_DAMAGE = (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, UnicodeError, OSError)


class Archive:
    """A `.eval` file. Each method opens it, and raises InputError if it is damaged."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def header(self) -> bytes:
        with self._opened() as log:
            names = set(log.namelist())
            if (name := next((each for each in _HEADERS if each in names), None)) is None:
                raise InputError(f"{self._path} is a zip file but no Inspect log: it has no {_HEADERS[0]}.")
            return self._member(log, name)

    def samples(self) -> Iterator[tuple[str, bytes]]:
        """The name and the JSON of each sample."""
        with self._opened() as log:
            # A sample that was written again has two members of one name, and the last one counts.
            for name in dict.fromkeys(log.namelist()):
                if re.fullmatch(r"samples/.*_epoch_\d+\.json", name, re.DOTALL):
                    yield name, self._member(log, name)
                elif name.startswith("samples/") and name.endswith("/sample.json"):
                    raise InputError(
                        f"{self._path} was made by `inspect log convert-chunked`, whose form vftui does not read. "
                        "Import the log that it was made from."
                    )

    def _member(self, log: zipfile.ZipFile, name: str) -> bytes:
        where, info = f"{self._path}, {one_line(name)}", log.getinfo(name)
        if info.file_size > MOST_MEMBER_BYTES:
            raise InputError(
                f"{where} unpacks to over {MOST_MEMBER_BYTES >> 20} MB, the limit for one sample."
            )
        if info.compress_type not in _METHODS:
            raise InputError(f"{where} is compressed in a way that Inspect does not use.")
        with log.open(info) as member:
            # With a size, no more is unpacked than the member claims to hold.
            return member.read(info.file_size + 1)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as log:
                unpacked = sum(each.file_size for each in log.infolist())
                if unpacked > max(ALWAYS_UNPACKED_BYTES, MOST_EXPANSION * self._path.stat().st_size):
                    raise InputError(
                        f"{self._path} would unpack to {unpacked >> 20:,} MB, which is past the limit of "
                        f"{MOST_EXPANSION:,} times its size."
                    )
                yield log
        except _DAMAGE as error:
            raise InputError(
                f"{self._path} is damaged or cut short ({one_line(str(error))}). "
                "If Inspect is writing it, or it is being copied, try again."
            ) from None
