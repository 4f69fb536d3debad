"""Where vftui keeps a user's files (`VFTUI_HOME` moves them all), how it reads and writes one, and safe links."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from vftui.core.errors import InputError
from vftui.core.text import well_formed


def _folder(xdg_variable: str, default: str, below_home: str = "") -> Path:
    if home := os.environ.get("VFTUI_HOME"):
        return Path(os.path.expanduser(home)).absolute() / below_home  # noqa: PTH111 - pathlib's can raise
    return Path(os.environ.get(xdg_variable) or Path.home() / default) / "vftui"


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state")


def cache_folder() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache", "cache")


def read_text_file(
    path: Path, shown: str | None = None, *, max_megabytes: int | None = None, keep_line_ends: bool = False
) -> str:
    """A user's UTF-8 file, without its byte-order mark. Raises InputError, which calls the file `shown`."""
    try:
        with path.open("rb") as file:
            data = file.read(-1 if max_megabytes is None else (max_megabytes << 20) + 1)
        if max_megabytes is not None and len(data) > max_megabytes << 20:
            raise InputError(f"{shown or path} is over {max_megabytes} MB, which is more than is read.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {shown or path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown or path} is not UTF-8 text. Save it as UTF-8.") from None
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block succeeds. A link, device or pipe is written in place."""
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    # The name is unique, since two runs may write the same file at once.
    draft = path if in_place else path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("wb") as file:
            yield file
        if not in_place:
            draft.replace(path)
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


def write_atomic(path: Path, text: str) -> None:
    """Write a text file whole or not at all, making its folder if need be. Raises InputError if it cannot."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(path) as file:
            file.write(well_formed(text).encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def points_inside(link: PurePosixPath, target: str, top: PurePosixPath) -> bool:
    """Whether a link's target stays inside `top`. Both paths are relative to the same folder."""
    # After a name, which may itself be a link, `..` could lead anywhere.
    if ".." in dropwhile(lambda part: part == "..", PurePosixPath(target).parts):
        return False
    return link != top and PurePosixPath(posixpath.normpath(link.parent / target)).is_relative_to(top)
