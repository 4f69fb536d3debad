"""Writes kept files into a folder. Nothing is replaced, and no name or link leads outside the folder.

The run may come from someone else, and the folder may hold links already, so neither is trusted.
"""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from vftui.core.errors import InputError
from vftui.core.files import points_inside
from vftui.store.files import KeptFile, read_content
from vftui.store.reader import RunReader

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_MAX_PATH_BYTES = 4096
_LEADS_OUT = "it is a link that leads outside the folder"
_TAKEN = "something else is there already"
_REASONS = {
    errno.EEXIST: _TAKEN,
    **dict.fromkeys([errno.ENOTDIR, errno.ELOOP], "a link or a file is in the place of one of its folders"),
}


@dataclass(slots=True)
class Written:
    files: list[KeptFile] = field(default_factory=list)
    """The files that are in the folder now, including those that were there already and the same."""
    unsafe: dict[KeptFile, str] = field(default_factory=dict)
    failed: dict[KeptFile, str] = field(default_factory=dict)


def write_files(reader: RunReader, files: Sequence[KeptFile], folder: Path, by_trace: bool) -> Written:
    """Write the files into the folder. With `by_trace`, each trace's go into a folder of their own, `trace-N`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        top = os.open(folder, _OPEN_FOLDER)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}. Name another folder with -o."
        ) from None
    written, new_links = Written(), {}
    try:
        # Links come last, so that no file is refused for one.
        for file in sorted(files, key=lambda file: file.kind == "link"):
            if file.content is None or file.kind not in ("file", "link"):
                continue
            if (parts := _parts_of(file, by_trace)) is None:
                written.unsafe[file] = "its name is no path inside the folder"
                continue
            content = read_content(reader, file.content)
            if file.kind == "link" and not _stays_inside(parts, content):
                written.unsafe[file] = _LEADS_OUT
                continue
            try:
                with _parent(top, parts) as parent:
                    if _write(parent, parts[-1], file, content) and file.kind == "link":
                        new_links[file] = parts
                written.files.append(file)
            except OSError as error:
                written.failed[file] = _REASONS.get(error.errno or 0) or str(error.strerror)
    finally:
        # A link that looks harmless may go by way of one that was in the folder before.
        for file, parts in new_links.items():
            if not _resolves_inside(folder, parts):
                with _parent(top, parts) as parent:
                    os.unlink(parts[-1], dir_fd=parent)
                written.files.remove(file)
                written.unsafe[file] = _LEADS_OUT
        os.close(top)
    return written


def _parts_of(file: KeptFile, by_trace: bool) -> list[bytes] | None:
    parts = file.path.removeprefix(b"/").split(b"/")
    if {b"", b".", b".."}.intersection(parts) or b"\0" in file.path or len(file.path) > _MAX_PATH_BYTES:
        return None
    return [b"trace-%d" % file.trace] * by_trace + parts


def _stays_inside(parts: list[bytes], target: bytes) -> bool:
    top = PurePosixPath("folder")
    link = top.joinpath(*map(os.fsdecode, parts))
    # One that leaves the folder and comes back would break when the folder is moved.
    comes_back = target.split(b"/").count(b"..") >= len(parts)
    return b"\0" not in target and not comes_back and points_inside(link, os.fsdecode(target), top)


def _resolves_inside(folder: Path, parts: list[bytes]) -> bool:
    try:
        real = os.path.realpath(folder.joinpath(*map(os.fsdecode, parts)))
    except (OSError, RecursionError):
        return False
    return Path(real).is_relative_to(os.path.realpath(folder))


@contextmanager
def _parent(top: int, parts: list[bytes]) -> Iterator[int]:
    here = os.dup(top)
    try:
        for part in parts[:-1]:
            with suppress(FileExistsError):
                os.mkdir(part, dir_fd=here)
            above, here = here, os.open(part, _OPEN_FOLDER | os.O_NOFOLLOW, dir_fd=here)
            os.close(above)
        yield here
    finally:
        os.close(here)


def _write(parent: int, name: bytes, file: KeptFile, content: bytes) -> bool:
    """Create a file or a link. Return False if exactly the same is there already."""
    try:
        if file.kind == "link":
            os.symlink(content, name, dir_fd=parent)
            return True
        mode = 0o777 if (file.mode or 0) & stat.S_IXUSR else 0o666
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
    except FileExistsError:
        if _holds(parent, name, file, content):
            return False
        raise
    try:
        with os.fdopen(descriptor, "wb") as target:
            target.write(content)
    except OSError:
        os.unlink(name, dir_fd=parent)
        raise
    return True


def _holds(parent: int, name: bytes, file: KeptFile, content: bytes) -> bool:
    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
    if file.kind == "link":
        return stat.S_ISLNK(status.st_mode) and os.readlink(name, dir_fd=parent) == content
    if not stat.S_ISREG(status.st_mode) or status.st_size != len(content):
        return False
    with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as there:
        return there.read() == content
