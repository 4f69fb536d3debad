"""Lists, hashes and packs folders of the host, without ever following a link out of their root."""

import hashlib
import io
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

_IGNORED_NAMES = ("__pycache__", ".DS_Store")


def hash_files(root: Path, paths: Iterable[Path]) -> str:
    """A hash of each file's name within `root`, its bytes, and its executable bit."""
    total = hashlib.sha256()
    for path in paths:
        total.update(os.fsencode(path.relative_to(root)) + b"\0")
        if leaves(root, path):
            total.update(b"link" + os.fsencode(path.readlink()) + b"\0")
        elif path.is_file():
            with path.open("rb") as file:
                total.update(b"%o" % _mode(path) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]


def pack_files(paths: Mapping[str, Path], owner: tuple[int, int] = (0, 0)) -> bytes:
    """A tar archive of these files and folders, under these names."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, path in paths.items():
            member = tarfile.TarInfo(name)
            member.uid, member.gid = owner
            if path.is_dir():
                member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o755, path.stat().st_mtime
                archive.addfile(member)
            elif path.is_file():
                status = path.stat()
                member.size, member.mode, member.mtime = status.st_size, _mode(path), status.st_mtime
                with path.open("rb") as file:
                    archive.addfile(member, file)
    return packed.getvalue()


def walk(
    root: Path, path: Path, ignored: Callable[[str], bool] | None = None, above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    if not os.path.lexists(path):
        return
    is_folder = not leaves(root, path) and path.is_dir()
    if ignored and ignored(str(path.relative_to(root)) + "/" * is_folder):
        return
    yield path
    if is_folder and (real := path.resolve()) not in above:
        for child in sorted(path.iterdir()):
            if child.name not in _IGNORED_NAMES:
                yield from walk(root, child, ignored, (*above, real))


def leaves(root: Path, path: Path) -> bool:
    return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root)


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644
