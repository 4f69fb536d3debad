"""A task's files on the host: listed, hashed and packed, without ever following a link out of the task."""

import hashlib
import io
import os
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vftui.core.errors import InputError

T = TypeVar("T")

_PARTS = ("task.toml", "instruction.md", ".harborignore", "environment", "tests", "solution", "steps")
_IGNORED_NAMES = ("__pycache__", ".DS_Store")


def read_text(path: Path, max_megabytes: int = 4, shown: str | None = None) -> str:
    try:
        if path.stat().st_size > max_megabytes << 20:
            raise InputError(f"{shown or path} is over {max_megabytes} MB, which is more than is read.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {shown or path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown or path} is not UTF-8 text. Save it as UTF-8.") from None


def parsed(text: str, parse: Callable[[str], Any], shown: object) -> Any:
    try:
        return parse(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown} cannot be read: {error}. Correct it there.") from None


def checked(value: Any, kind: TypeAdapter[T], shown: object) -> T:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{shown}: {key}: {first['msg'].removeprefix('Value error, ')}.") from None


def inside(root: Path, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise InputError(f"{path} is a link that leaves its task's folder. Put a copy in its place.")
    return path


def digest_of(root: Path) -> str:
    """A hash of the files that a run uses: each one's name within the task, its bytes, and its executable bit."""
    total = hashlib.sha256()
    for path in (path for part in _PARTS for path in _walk(root, root / part)):
        total.update(os.fsencode(path.relative_to(root)) + b"\0")
        if _leaves(root, path):
            total.update(b"link" + os.fsencode(path.readlink()) + b"\0")
        elif path.is_file():
            with path.open("rb") as file:
                total.update(b"%o" % _mode(path) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]


def check_links(root: Path, folder: Path) -> None:
    for path in _walk(root, folder, _ignored(root)):
        inside(root, path)


def pack(
    root: Path, folders: Sequence[Path], owner: tuple[int, int] = (0, 0), filtered: bool = True
) -> bytes:
    """A tar archive of what the folders hold. A later folder's files replace an earlier one's."""
    ignored = _ignored(root) if filtered else None
    paths = {
        str(path.relative_to(folder)): inside(root, path)
        for folder in folders
        for path in _walk(root, inside(root, folder), ignored)
        if path != folder
    }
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


def _ignored(root: Path) -> Callable[[str], bool] | None:
    if not (root / ".harborignore").is_file():
        return None
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(read_text(inside(root, root / ".harborignore")).splitlines()).match_file


def _walk(
    root: Path, path: Path, ignored: Callable[[str], bool] | None = None, above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    if not os.path.lexists(path):
        return
    is_folder = not _leaves(root, path) and path.is_dir()
    if ignored and ignored(str(path.relative_to(root)) + "/" * is_folder):
        return
    yield path
    if is_folder and (real := path.resolve()) not in above:
        for child in sorted(path.iterdir()):
            if child.name not in _IGNORED_NAMES:
                yield from _walk(root, child, ignored, (*above, real))


def _leaves(root: Path, path: Path) -> bool:
    return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root)


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644
