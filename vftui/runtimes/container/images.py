"""Pulls and builds images: each once, however many rollouts want it, and only a few at a time."""

import asyncio
import hashlib
import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from vftui.core.aio import in_thread, uninterrupted
from vftui.core.clock import passed_time_limit
from vftui.core.errors import SandboxError
from vftui.core.text import Json, from_json
from vftui.runtimes.container import unfinished_builds
from vftui.runtimes.container.engine import ContainerEngine
from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess
from vftui.runtimes.placement import Placement
from vftui.runtimes.work_folders import note_containers

PULLS_AT_ONCE = 3
_MOST_BUILDS_AT_ONCE = 8
# A failed build is not repeated for each rollout of its task, but a later retry gets a new try.
_REMEMBER_FAILURE_SECONDS = 60.0
_TAIL_CHARS = 1500


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    workdir: str | None
    healthcheck: Json


@dataclass
class _Images:
    """What one event loop is fetching, and has fetched."""

    fetches: dict[object, "_Fetch"] = field(default_factory=dict)
    places: dict[object, asyncio.Semaphore] = field(default_factory=dict)


_images: WeakKeyDictionary[asyncio.AbstractEventLoop, _Images] = WeakKeyDictionary()


def _own_images() -> _Images:
    return _images.setdefault(asyncio.get_running_loop(), _Images())


class _Fetch:
    """One pull or build of an image, shared by the rollouts that wait for it."""

    def __init__(
        self, engine: ContainerEngine, source: str | Path, options: tuple[str, ...], owner: str
    ) -> None:
        self.verb = "build" if isinstance(source, Path) else "pull"
        self.waiters = 0
        self.failed_at: float | None = None
        self._engine, self._source, self._options = engine, source, options
        self._label = f"{owner}/images/{secrets.token_hex(4)}"
        self._is_queued = False
        self._note: str | None = None
        self._changed = asyncio.Event()
        self._process: HostProcess | None = None
        # Not in the first rollout's context, which would keep that rollout's trace.
        self.task = asyncio.create_task(self._run(), context=Context())
        self.task.add_done_callback(lambda _: self._changed.set())

    async def follow(self, placement: Placement) -> Image:
        """Wait for the image, and show on the rollout's row what is happening to it."""
        while not self.task.done():
            with placement.queueing.waiting() if self._is_queued else nullcontext():
                placement.report(self._note)
                await self._changed.wait()
        return self.task.result()

    def output(self) -> str:
        """The end of what the engine has printed."""
        streams = self._process.output_so_far() if self._process else ()
        return "".join(each.decode(errors="replace")[-_TAIL_CHARS:] for each in streams).strip()

    def _announce(self, note: str, is_queued: bool = False) -> None:
        self._note, self._is_queued = note, is_queued
        self._changed.set()
        self._changed = asyncio.Event()

    async def _run(self) -> Image:
        engine, source = self._engine, self._source
        if isinstance(source, Path):
            # Also if it was built before: only the engine knows whether its cached layers still hold.
            name = f"localhost/vftui-build:{await in_thread(partial(_folder_hash, source, self._options))}"
            marks = unfinished_builds.marks(engine, self._label)
            # Podman's own format drops a Dockerfile's HEALTHCHECK and SHELL.
            marks += ["--format=docker"] if engine.is_podman else []
            words = ["build", "--force-rm", *marks, *self._options, "--tag", name, str(source)]
        elif source.startswith("-"):
            raise SandboxError(f"'{source}' is not the name of an image")
        elif image := await _inspect(engine, source):
            return image
        else:
            words = ["pull", *self._options, name := _with_registry(source)]
        async with self._place():
            exit_code = await self._call(words)
        if exit_code == 0 and (image := await _inspect(engine, name)):
            self._process = None
            return image
        self.failed_at = time.monotonic()
        raise SandboxError(f"cannot {self.verb} the image {source}:\n{self.output()}")

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        builds = max(2, min(self._engine.machine.cpus // 2, _MOST_BUILDS_AT_ONCE))
        at_once = builds if self.verb == "build" else PULLS_AT_ONCE
        places = _own_images().places.setdefault((self._engine, self.verb), asyncio.Semaphore(at_once))
        if places.locked():
            self._announce(f"queued to {self.verb}: {at_once} at a time", is_queued=True)
        async with places:
            self._announce(self.verb)
            yield

    async def _call(self, words: list[str]) -> int:
        self._process = process = await self._engine.start(words, {LABEL_VARIABLE: self._label})
        try:
            await process.ended()
            return process.exit_code
        except asyncio.CancelledError:
            await uninterrupted(partial(self._interrupt, process))
            raise
        finally:
            process.close()

    async def _interrupt(self, process: HostProcess) -> None:
        if self.verb == "build":
            await unfinished_builds.interrupt(self._engine, process, self._label)
        process.kill()
        await process.exited.wait()


async def obtain_image(
    engine: ContainerEngine, source: str | Path, placement: Placement, options: tuple[str, ...] = ()
) -> Image:
    """Pull the named image, or build a folder's. The work stops when no rollout waits for it any more.

    `options` are more flags for the engine's `pull` or `build`.
    """
    fetches, key = _own_images().fetches, (placement.owner, engine, source, options)
    fetch = fetches.get(key)
    if fetch is None or (fetch.failed_at and time.monotonic() - fetch.failed_at > _REMEMBER_FAILURE_SECONDS):
        note_containers(placement.run)  # A killed build leaves some.
        fetch = fetches[key] = _Fetch(engine, source, options, placement.owner)
    fetch.waiters += 1
    try:
        return await fetch.follow(placement)
    except asyncio.CancelledError:
        if not (limit := passed_time_limit()):
            raise
        raise SandboxError(
            f"the {fetch.verb} of the image {source} {limit}. Raise timeout.boot, or for a Harbor task "
            f"taskset.build_timeout_multiplier. Its last output:\n{fetch.output() or '(none)'}"
        ) from limit
    finally:
        fetch.waiters -= 1
        placement.report(None)
        if not fetch.waiters and fetch.task.cancel():
            del fetches[key]
            await uninterrupted(partial(asyncio.wait, [fetch.task]))


async def _inspect(engine: ContainerEngine, name: str) -> Image | None:
    result = await engine.call("image", "inspect", name)
    if result.exit_code:
        return None
    details = from_json(result.stdout)[0]
    settings = details.get("Config") or {}
    workdir = settings.get("WorkingDir")
    healthcheck = settings.get("Healthcheck") or details.get("Healthcheck")
    return Image(details["Id"], workdir if workdir not in ("", "/") else None, healthcheck or {})


def _with_registry(name: str) -> str:
    """An image's name with its registry. Docker takes a short name for Docker Hub's, and Podman refuses to guess."""
    first, slash, _ = name.partition("/")
    return name if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{name}"


def _folder_hash(folder: Path, options: tuple[str, ...]) -> str:
    total = hashlib.sha256(os.fsencode("\0".join(options)))
    for path in sorted(folder.rglob("*")):
        total.update(os.fsencode(path.relative_to(folder)) + f"\0{path.lstat().st_mode}\0".encode())
        if path.is_symlink():
            total.update(os.fsencode(path.readlink()))
        elif path.is_file():
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:24]
