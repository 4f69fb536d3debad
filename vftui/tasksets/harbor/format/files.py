"""A task's files on the host: listed, hashed and packed, without ever following a link out of the task."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vftui.core.errors import InputError, first_problem
from vftui.core.files import read_text_file
from vftui.core.folders import hash_files, pack_files, walk

T = TypeVar("T")

MAX_TEXT_MEGABYTES = 4

_PARTS = ("task.toml", "instruction.md", ".harborignore", "environment", "tests", "solution", "steps")


def parsed(text: str, parse: Callable[[str], Any], shown: object) -> Any:
    try:
        return parse(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown} cannot be read: {error}. Correct it there.") from None


def checked(value: Any, kind: TypeAdapter[T], shown: object) -> T:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{shown}: {first_problem(error, 'the top level')}.") from None


def inside(root: Path, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise InputError(f"{path} is a link that leaves its task's folder. Put a copy in its place.")
    return path


def digest_of(root: Path) -> str:
    """A hash of the files that a run uses."""
    return hash_files(root, (path for part in _PARTS for path in walk(root, root / part)))


def check_links(root: Path, folder: Path) -> None:
    for path in walk(root, folder, _ignored(root)):
        inside(root, path)


def pack(
    root: Path, folders: Sequence[Path], owner: tuple[int, int] = (0, 0), filtered: bool = True
) -> bytes:
    """A tar archive of what the folders hold. A later folder's files replace an earlier one's."""
    ignored = _ignored(root) if filtered else None
    paths = {
        str(path.relative_to(folder)): inside(root, path)
        for folder in folders
        for path in walk(root, inside(root, folder), ignored)
        if path != folder
    }
    return pack_files(paths, owner)


def _ignored(root: Path) -> Callable[[str], bool] | None:
    if not (root / ".harborignore").is_file():
        return None
    from pathspec import GitIgnoreSpec

    text = read_text_file(inside(root, root / ".harborignore"), max_megabytes=MAX_TEXT_MEGABYTES)
    return GitIgnoreSpec.from_lines(text.splitlines()).match_file
