"""A real disk that is small or read-only: a tmpfs, in a mount namespace of this thread's own."""

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.endpoint import Reply
from tests.real.needs import require, run
from tests.resume.support import JUDGED, SHELL_TASKS, read, three_notes
from tests.support import ROOT, wait_for

_CLONE_NEWNS = 0x20000


@pytest.fixture
def disk(project):
    require(sys.platform == "linux", "mount namespaces need Linux")
    libc, here, path = ctypes.CDLL(None, use_errno=True), Path.cwd(), project.path / "disk"
    path.mkdir()
    with Path("/proc/thread-self/ns/mnt").open("rb") as outside:
        entered = libc.unshare(_CLONE_NEWNS) == 0
        require(entered, f"a mount namespace needs root: {os.strerror(ctypes.get_errno())}")
        try:
            run("mount", "--make-rprivate", "/")
            run("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path)
            yield path
        finally:
            # The kernel refuses a thread that shares its working directory with others.
            if libc.unshare(_CLONE_NEWNS) or libc.setns(outside.fileno(), _CLONE_NEWNS):
                raise OSError(ctypes.get_errno(), "cannot leave the mount namespace")
            os.chdir(here)


@pytest.mark.parametrize(("floor", "said"), [(4, "min_free_disk_mb"), (0, "disk is full")])
def test_a_disk_that_fills_stops_the_run_and_resume_completes_it(disk, project, endpoint, floor, said):
    def script(call):
        if call.number == 7:
            with suppress(OSError):
                (disk / "filler").write_bytes(
                    bytes((16 << 20) if not floor else shutil.disk_usage(disk).free - (3 << 20))
                )
        return three_notes(call)

    endpoint.script = script
    project.config(
        endpoint, SHELL_TASKS, num_tasks=3, max_concurrent=1, taskset=JUDGED, min_free_disk_mb=floor
    )
    result = project.run(out="disk/out")
    counts = result.json["rollouts"]
    assert (result.code, result.json["stop_reason"], counts["scored"], counts["unfinished"]) == (
        3,
        "disk",
        1,
        2,
    )
    assert said in result.stderr and "Traceback" not in result.stderr
    assert project.vftui("ls", "--json").json[0]["status"] == "stopped"
    still_full = project.vftui("resume", "disk/out")
    assert still_full.code in (2, 3) and "Traceback" not in still_full.stderr
    (disk / "filler").unlink()
    assert project.vftui("resume", "disk/out").code == 0
    assert project.sql("PRAGMA integrity_check", "disk/out") == [("ok",)]
    assert len(endpoint.calls) <= 15 + (not floor)


@pytest.mark.parametrize("killed", [False, True])
def test_a_run_on_a_read_only_disk_opens(disk, project, endpoint, killed):
    endpoint.script = lambda call: Reply("late", delay=600) if killed and call.number else "1"
    project.config(endpoint, max_concurrent=1, min_free_disk_mb=0)
    process = project.start("run", "config.toml", "-o", "disk/out")
    if killed:
        wait_for(lambda: len(endpoint.calls) == 2)
        process.kill()
    project.finish(process)
    (disk / "out/run.db-shm").unlink(missing_ok=True)
    run("mount", "-o", "remount,ro", disk)
    report = read(project, "disk/out").json
    assert (report["status"], report["rollouts"]["scored"]) == (("crashed", 1) if killed else ("finished", 2))
    refusal = project.vftui("resume", "disk/out")
    assert refusal.code == 2 and "Copy the run to a disk that can be written" in refusal.stderr
    unsaved = project.vftui("label", "disk/out", "0-0", "pass")
    assert unsaved.code == 2 and "cannot write to" in unsaved.stderr, unsaved.stderr


@pytest.mark.parametrize(("name", "scored"), [("1-crashed", 4), ("1-branched", 6)])
def test_a_run_of_format_1_opens_on_a_read_only_disk(disk, project, name, scored):
    shutil.copytree(ROOT / "tests/store/frozen" / name, disk / name)
    run("mount", "-o", "remount,ro", disk)
    report = project.vftui("report", disk / name, "--where", "subject!=none", "--by", "given", "--json").json
    assert (report["rollouts"]["scored"], len(project.rollouts(disk / name))) == (scored, 8)
    unsaved = project.vftui("label", disk / name, "0-0", "--note", "Slow.")
    assert unsaved.code == 2 and "Copy the run to a disk that can be written" in unsaved.stderr, (
        unsaved.stderr
    )
