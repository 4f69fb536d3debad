"""Pulls or builds each image once, however many rollouts want it."""

import asyncio
import hashlib
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from vftui.core.errors import SandboxError
from vftui.core.text import from_json
from vftui.core.threads import in_thread
from vftui.runtimes.container.engine import ContainerEngine
from vftui.runtimes.placement import Placement
from vftui.runtimes.processes import LABEL_VARIABLE

# A failed build is not repeated for each rollout of its task, but a later retry gets a new try.
_REMEMBER_FAILURE_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    workdir: str | None


class _Fetch:
    def __init__(self, work: Callable[["_Fetch"], Awaitable[Image]]) -> None:
        self.waiting: list[Placement] = []
        self.doing: str | None = None
        self.failed_at: float | None = None
        self.task = asyncio.ensure_future(work(self))

    def announce(self, doing: str) -> None:
        self.doing = doing
        for placement in self.waiting:
            placement.report(doing)


_fetches: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[object, _Fetch]] = WeakKeyDictionary()


async def obtain_image(engine: ContainerEngine, source: str | Path, placement: Placement) -> Image:
    """`source` is a name, or a folder to build. The work stops when no rollout waits for it any more."""
    fetches, key = _fetches.setdefault(asyncio.get_running_loop(), {}), (placement.owner, engine, source)
    fetch = fetches.get(key)
    if fetch is None or (fetch.failed_at and time.monotonic() - fetch.failed_at > _REMEMBER_FAILURE_SECONDS):
        fetch = fetches[key] = _Fetch(partial(_fetch, engine, source, f"{placement.owner}/images/"))
    fetch.waiting.append(placement)
    try:
        if not fetch.task.done():
            placement.report(fetch.doing)
        return await asyncio.shield(fetch.task)
    finally:
        fetch.waiting = [other for other in fetch.waiting if other is not placement]
        placement.report(None)
        if not fetch.waiting and fetch.task.cancel():
            del fetches[key]
            await asyncio.wait([fetch.task])


async def _fetch(engine: ContainerEngine, source: str | Path, label: str, fetch: _Fetch) -> Image:
    if isinstance(source, Path):
        name = f"localhost/vftui-build:{await in_thread(partial(_folder_hash, source))}"
        doing, words = "build", ["build", "--force-rm", "--tag", name, str(source)]
    elif source.startswith("-"):
        raise SandboxError(f"'{source}' is not the name of an image")
    else:
        name, doing, words = source, "pull", ["pull", _with_registry(source)]
    if image := await _inspect(engine, name):
        return image
    fetch.announce(doing)
    result = await engine.call(*words, env={LABEL_VARIABLE: label})
    if result.exit_code == 0 and (image := await _inspect(engine, name if doing == "build" else words[-1])):
        return image
    fetch.failed_at = time.monotonic()
    raise SandboxError(
        f"cannot {doing} the image {source}:\n{(result.stdout[-1500:] + result.stderr[-1500:]).strip()}"
    )


async def _inspect(engine: ContainerEngine, name: str) -> Image | None:
    result = await engine.call("image", "inspect", name)
    if result.exit_code:
        return None
    details = from_json(result.stdout)[0]
    workdir = (details.get("Config") or {}).get("WorkingDir")
    return Image(details["Id"], workdir if workdir not in ("", "/") else None)


def _with_registry(name: str) -> str:
    """Docker takes a short name for Docker Hub's, and Podman refuses to guess."""
    first, slash, _ = name.partition("/")
    return name if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{name}"


def _folder_hash(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        total.update(os.fsencode(path.relative_to(folder)) + f"\0{path.lstat().st_mode}\0".encode())
        if path.is_symlink():
            total.update(os.fsencode(path.readlink()))
        elif path.is_file():
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:24]
