"""Removes what a dead engine left behind: processes, containers and working folders."""

import os
from contextlib import suppress

import psutil

from vftui.core.errors import StoreError
from vftui.plugins import registry
from vftui.runtimes.execution.processes import end_labelled
from vftui.runtimes.work_folders import had_containers, remove_folder, run_work_folder
from vftui.store.queries import resuming
from vftui.store.reader import RunReader
from vftui.store.run_folders.catalog import known_runs
from vftui.store.run_folders.folder import RunFolder, RunIsLive


async def remove_leftovers(reader: RunReader) -> int:
    """Remove what the run's dead engines left, and return how many things. The caller must own its folder."""
    run = reader.info()
    if run.imported_from:  # It started nothing, and the runtime that it names must not be loaded.
        return 0
    engines = resuming.engines(reader)
    # Copies share their labels and working folders, so the live one's would be taken for leftovers.
    _, pid, started = engines[-1]
    if (run.live and _is_running(pid, started)) or _has_live_copy(reader.folder, run.uid):
        raise RunIsLive(f"{run.path} is a copy of a run that is still running. Let that one end first.")
    owners = [engine["owner"] for engine in engines]
    removed = sum(end_labelled(f"{owner}/") for owner in owners)
    auto = "container" if had_containers(run.uid) else "subprocess"
    types = {"auto", *(each.config["harness"]["runtime"]["type"] for each in run.evals)}
    for runtime in {auto if name == "auto" else name for name in types}:
        removed += await registry.resolve(registry.RUNTIME, runtime).remove_leftovers(owners)
    folder = run_work_folder(run.uid)
    removed += folder.exists()
    remove_folder(folder)
    return int(removed)


def _has_live_copy(folder: RunFolder, uid: str) -> bool:
    for other in known_runs():
        if other.path != folder.path.resolve() and other.is_live():
            with suppress(StoreError), RunReader(other) as reader:
                if reader.info().uid == uid:
                    return True
    return False


def _is_running(pid: int, started: float) -> bool:
    """Whether the engine still runs. A process made after the engine started only has its id."""
    try:
        process = psutil.Process(pid)
        return (
            pid != os.getpid()
            and process.status() != psutil.STATUS_ZOMBIE
            and process.create_time() < started
        )
    except psutil.Error:
        return False
