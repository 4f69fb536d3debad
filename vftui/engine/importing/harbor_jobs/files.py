"""Reads the files of a job: only plain files, only inside a given folder, and only up to a size."""

import os
import stat
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.text import one_line
from vftui.engine.importing.parsing import ShapeT, checked, parsed

MAX_MEGABYTES = 256
_LOG_BYTES = 256 << 10


class Folder:
    """A folder that no path or link may leave. An agent could write in some of a trial's folders."""

    def __init__(self, path: Path, real: Path | None = None) -> None:
        self.path = path
        self._real = real or Path(os.path.realpath(path))

    def __truediv__(self, name: str) -> "Folder":
        """A folder inside. If that is a link, none of its files can be read."""
        if name in ("", ".", "..") or "/" in name or "\0" in name:
            raise InputError(f"'{one_line(name)}' is not the name of a folder in {self.path}.")
        return Folder(self.path / name, self._real / name)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def names(self) -> list[str]:
        if os.path.realpath(self.path) != str(self._real) or not self.path.is_dir():
            return []
        return sorted(each.name for each in self.path.iterdir())

    def read(self, name: str, max_megabytes: int = MAX_MEGABYTES) -> bytes:
        path, size = self.find(name)
        if size > max_megabytes << 20:
            raise InputError(f"{self.shown(name)} is over {max_megabytes} MB, which is more than is read.")
        return self._part(name, path, 0, size)

    def log(self, name: str) -> str:
        """A text file, or both ends of a long one."""
        path, size = self.find(name)
        if size <= _LOG_BYTES:
            return self._part(name, path, 0, size).decode("utf-8-sig", "replace")
        half = _LOG_BYTES // 2
        head, tail = (self._part(name, path, at, half).decode(errors="replace") for at in (0, size - half))
        return f"{head}\n[… {size - _LOG_BYTES} bytes cut …]\n{tail}"

    def model(self, name: str, kind: type[ShapeT]) -> ShapeT:
        return checked(kind, parsed(self.read(name), where := self.shown(name)), where)

    def shown(self, name: str) -> str:
        return str(self.path / one_line(name))

    def find(self, name: str) -> tuple[Path, int]:
        """A file's real path, and its size."""
        try:
            path = Path(os.path.realpath(self.path / name))
            if not path.is_relative_to(self._real):
                raise InputError(f"{self.shown(name)} leads out of {self.path}, so it is not read.")
            status = path.stat()
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise self._unreadable(name, error) from None
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{self.shown(name)} is not a plain file.")
        return path, status.st_size

    def _part(self, name: str, path: Path, start: int, size: int) -> bytes:
        try:
            with path.open("rb") as file:
                file.seek(start)
                return file.read(size)
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: Exception) -> InputError:
        return InputError(f"{self.shown(name)} cannot be read: {getattr(error, 'strerror', None) or error}.")
