"""Ends a build early, and removes what a killed one left.

Docker's daemon tidies up when its client goes. Podman builds in the client, which on any signal leaves its working
containers behind, with the command of a RUN step still running. They have no labels.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from vftui.core.aio import in_thread
from vftui.core.text import from_json
from vftui.runtimes.container.engine import ContainerEngine
from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess

_PATIENCE_SECONDS = 5.0
_LOOK_SECONDS = 0.1


def marks(engine: ContainerEngine, label: str) -> list[str]:
    """The options that mark a build's working containers. An argument that no step uses changes no layer."""
    return [f"--build-arg={LABEL_VARIABLE}={label}"] if engine.is_podman else []


async def interrupt(engine: ContainerEngine, build: HostProcess, label: str) -> None:
    """End a build, and leave nothing of it."""
    if engine.is_podman:
        # A step whose helper is told to end fails, and Podman tidies up after a failed build.
        with suppress(TimeoutError, psutil.Error):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not build.exited.is_set():
                    for helper in psutil.Process(build.pid).children(recursive=True):
                        with suppress(psutil.Error):
                            if helper.cmdline() == ["buildah-oci-runtime"]:
                                helper.terminate()
                    await asyncio.sleep(_LOOK_SECONDS)
    build.kill()
    await build.exited.wait()
    await remove(engine, [label])


async def remove(engine: ContainerEngine, labels: Sequence[str]) -> int:
    """Remove the working containers of the builds whose labels start with one of these. Returns how many."""
    if not engine.is_podman:
        return 0
    store = await engine.call("info", "--format", "{{.Store.GraphRoot}}")
    found = await in_thread(partial(_marked, Path(store.stdout.strip()), tuple(labels)))
    for container, mount in found.items():
        if mount:
            await in_thread(partial(_end_processes_in, Path(mount)))
        await engine.remove(container)
    return len(found)


def _marked(store: Path, labels: tuple[str, ...]) -> dict[str, str]:
    """Where each marked working container is mounted, by its id. No command of Podman's shows their arguments."""
    found = {}
    for path in store.glob("*-containers/*/userdata/buildah.json") if store.is_absolute() else ():
        with suppress(OSError, ValueError):
            state = from_json(path.read_bytes())
            if (state.get("Args") or {}).get(LABEL_VARIABLE, "").startswith(labels):
                found[path.parents[1].name] = state.get("mountpoint", "")
    return found


def _end_processes_in(mount: Path) -> None:
    """Kill each process whose root is this overlay mount."""
    layer = f"upperdir={mount.with_name('diff')},"
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            mounts = Path(f"/proc/{process.pid}/mountinfo").read_text(errors="replace").splitlines()
            if any(layer in line and line.split()[4] == "/" for line in mounts):
                process.kill()
