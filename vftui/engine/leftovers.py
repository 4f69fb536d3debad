"""Removes what a dead engine left behind: processes, containers and working folders."""

import os

import psutil

from vftui.plugins import registry
from vftui.runtimes.processes import end_labelled
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.store.folder import RunIsLive
from vftui.store.reader import RunReader


async def remove_leftovers(reader: RunReader) -> int:
    """The caller must own the run's folder. Returns how many things were removed."""
    run = reader.info()
    [(status,)] = reader.query("SELECT status FROM run")
    engines = reader.query("SELECT owner, pid, started FROM engines ORDER BY id")
    if status in ("running", "paused") and _is_running(engines[-1]["pid"], engines[-1]["started"]):
        raise RunIsLive(
            f"{run.path} is a copy of a run that process {engines[-1]['pid']} is still running. Let that one end first."
        )
    owners = [engine["owner"] for engine in engines]
    removed = sum(end_labelled(f"{owner}/") for owner in owners)
    runtime = run.config["harness"]["runtime"]["type"]
    for name in registry.RUNTIME.built_in if runtime == "auto" else [runtime]:
        removed += await registry.resolve(registry.RUNTIME, name).remove_leftovers(owners)
    folder = run_work_folder(run.uid)
    removed += folder.exists()
    remove_folder(folder)
    return removed


def _is_running(pid: int, started: float) -> bool:
    """A process made after the engine started only has its id."""
    try:
        process = psutil.Process(pid)
        return (
            pid != os.getpid()
            and process.status() != psutil.STATUS_ZOMBIE
            and process.create_time() < started
        )
    except psutil.Error:
        return False
