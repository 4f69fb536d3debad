"""Hashes a task's code and each of its samples, so that a resume can tell what has changed."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from .scores import plain

_TEMPLATES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl", ".yaml", ".yml", ".toml")
_MEDIA = ("image", "audio", "video", "document")
# A dataset may name gigabytes of files, and each load reads this much of each.
_HASHED_BYTES = 1 << 18


@contextmanager
def templates_read() -> Iterator[set[Path]]:
    """Collects the files that the block reads and that may hold a prompt. Those that it writes are left out."""
    read: set[Path] = set()
    written: set[Path] = set()
    is_open = True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if is_open and event == "open" and str(arguments[0]).endswith(_TEMPLATES):
            (written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else read).add(
                Path(str(arguments[0])).absolute()
            )

    sys.addaudithook(note)  # It cannot be removed.
    try:
        yield read
    finally:
        is_open = False
        read -= written


def code_of(name: str, file: Path | None, task: Any, templates: set[Path]) -> str:
    """What decides how a sample is solved and scored."""
    package = name.partition("/")[0]
    source = file or Path(getattr(sys.modules.get(package), "__file__", None) or sys.prefix)
    own = {file} if file else set()
    files = (getattr(module, "__dict__", {}).get("__file__") or "" for module in list(sys.modules.values()))
    used = [*(Path(each) for each in files if each.endswith(".py")), *templates]
    own |= {path for path in used if path.is_relative_to(source.parent) and not is_installed(path)}
    parts = [f"{task.name} {task.version}", f"inspect-ai {metadata.version('inspect-ai')}"]
    if own:
        content = b"".join(
            sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
        )
        return ", ".join([*parts, f"files {hashlib.sha256(content).hexdigest()[:12]}"])
    points = metadata.entry_points(group="inspect_ai")
    found = {
        f"{p.dist.name} {p.dist.version}" for p in points if p.dist and p.module.partition(".")[0] == package
    }
    return ", ".join([*parts, *sorted(found)])


def digest_of(sample: Any, folder: str) -> str:
    """A hash of the whole sample.

    A file that the sample names counts by its content, and not by its path. `folder` is the task's.
    """
    fields = plain(dict(sample))
    named = [(fields, "setup"), *((fields["files"], name) for name in fields["files"] or ())]
    for message in fields["input"] if isinstance(fields["input"], list) else ():
        del message["id"]  # Inspect makes one up at each load.
        parts = message["content"] if isinstance(message["content"], list) else ()
        named += [(part, key) for part in parts for key in _MEDIA if key in part]
    for table, key in named:
        paths = (os.path.join(top, table[key]) for top in ((folder, "") if table[key] else ()))  # noqa: PTH118
        if path := next(filter(os.path.exists, paths), None):  # Any text may be here.
            table[key] = _content_of(Path(path))
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]


@cache
def _content_of(top: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
        if path.is_file() and os.access(path, os.R_OK) and "__pycache__" not in path.parts:
            with path.open("rb") as file:
                digest.update(ascii([str(path.relative_to(top)), path.stat().st_size]).encode())
                digest.update(file.read(_HASHED_BYTES))
    return digest.hexdigest()


def is_installed(path: Path) -> bool:
    return (
        "site-packages" in path.parts
        or path.is_relative_to(sys.base_prefix + "/lib")
        or path.is_relative_to(Path(__file__).parents[3])
    )
