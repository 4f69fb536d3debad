"""One rollout passes a limit or fills a real disk, and four others run beside it."""

import os
import shutil

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.needs import require, run
from tests.real.runtimes.test_disks import disk  # noqa: F401

# ruff: noqa: F811, E501

TASKS = """
    import vftui as vf

    class Writes(vf.Task):
        @vf.reward
        async def written(self, runtime):
            try:
                return len(await runtime.read("answer")) == 100_000
            except Exception:
                return 0

    class Set(vf.Taskset):
        def load(self):
            resources = RESOURCES
            return [Writes(vf.TaskData(idx=idx, prompt=str(idx), resources=resources)) for idx in range(5)]
"""
# It keeps writing for a while, so that it is at work when the disk is full, and hides a failure.
INNOCENT = "for n in $(seq 60); do head -c 100000 /dev/zero > $n || bad=1; sleep 0.02; done 2>/dev/null; [ $bad ] || mv 1 answer"


@pytest.fixture(autouse=True)
def _bubblewrap(offline):
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")


def run_five(project, endpoint, first, runtime, resources=None, out="out", outlasting=False, **keys):
    """With `outlasting`, the others write for as long as the first command takes. They must share the host."""
    others, ended = INNOCENT, project.path / "ended"
    if outlasting:
        first += f"; touch {ended}"
        others = f"until [ -e {ended} ]; do head -c 100000 /dev/zero > 1 || bad=1; sleep 0.02; done 2>/dev/null; {INNOCENT}"

    def script(call):
        command = first if call.prompt == "0" else others
        return "done" if call.turn else Reply(tool_calls=[ToolUse("bash", {"command": command})])

    endpoint.script = script
    tasks = TASKS.replace("RESOURCES", repr(resources or {}))
    project.config(endpoint, tasks, harness={"id": "bash", "runtime": runtime}, **keys)
    return project.run(out=out)


def error_of_the_first(project, result, out="out"):
    counts = result.json["rollouts"]
    assert (counts["scored"], counts["unfinished"], result.json["reward"]["mean"]) == (4, 0, 1), result.stderr
    [(task, error)] = project.sql(
        "SELECT task_id, error FROM rollouts WHERE counted AND phase = 'error'", out
    )
    assert task == project.sql("SELECT min(id) FROM tasks", out)[0][0] and "SandboxError" in error
    return error


def python(code):
    return f"python3 -c '{code}'"


HOLD_80_MB = python('import time; x = b"x" * (80 << 20); time.sleep(60)')
MEMORY = "0.2 GB of memory. harness.runtime.memory"
PROCESSES = "40 processes and threads. harness.runtime.processes"
DISK = "0.05 GB of disk. harness.runtime.disk"
PASSING = {
    "one process": (python('b"x" * (300 << 20)') + " || true", MEMORY),
    "many processes": (f"for n in 1 2 3 4; do {HOLD_80_MB} & done; wait", MEMORY),
    "/dev/shm": ("head -c 300M /dev/zero > /dev/shm/x", MEMORY),
    "a memfd": (python('import ctypes, os, time; f = ctypes.CDLL(None).memfd_create(b"x", 0); [os.write(f, bytes(1 << 20)) for _ in range(300)]; time.sleep(60)'), MEMORY),
    "processes": ("for n in $(seq 60); do sleep 60 >/dev/null 2>&1 & done", PROCESSES),
    "threads": (python("import threading, time; [threading.Thread(target=time.sleep, args=(60,)).start() for _ in range(60)]"), PROCESSES),
    "a file": ("head -c 80M /dev/zero > /tmp/x", DISK),
    "a file with no name": ("exec 3> x; rm x; head -c 80M /dev/zero >&3; sleep 60", DISK),
}  # fmt: skip


@pytest.mark.parametrize("how", PASSING)
def test_a_rollout_that_passes_a_limit_is_named_and_the_rest_finish(project, endpoint, how):
    command, said = PASSING[how]
    result = run_five(project, endpoint, command, {"memory": 0.2, "processes": 40, "disk": 0.05})
    assert said in error_of_the_first(project, result)


def test_the_default_limit_on_processes(project, endpoint):
    result = run_five(project, endpoint, "for n in $(seq 2200); do sleep 90 & done; wait", {})
    assert "2,048 processes" in error_of_the_first(project, result)


@pytest.mark.parametrize(("how", "resources"), [("one process", {"memory": 0.2}), ("a file", {"disk": 0.05})])
def test_a_task_declares_its_own_limits_and_the_config_wins(project, endpoint, how, resources):
    command, said = PASSING[how]
    assert said in error_of_the_first(project, run_five(project, endpoint, command, {}, resources))
    raised = run_five(
        project, endpoint, command, {"type": "sandbox", "memory": 1, "disk": 1}, resources, "raised"
    )
    assert (raised.code, raised.json["rollouts"]["scored"]) == (0, 5)


def test_shared_and_merely_reserved_memory_is_not_held_against_a_rollout(project, endpoint):
    code = 'import mmap, os, time; m = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE); x = b"x" * (100 << 20); os.fork(); os.fork(); time.sleep(0.5)'
    command = f"{python(code)} && head -c 100000 /dev/zero > answer"
    result = run_five(project, endpoint, command, {"type": "sandbox", "memory": 0.2})
    assert (result.code, result.json["reward"]["mean"]) == (0, 1)


def test_a_folder_100_000_levels_deep_is_removed(project, endpoint):
    dig = python('import os; [(os.mkdir("d"), os.chdir("d")) for _ in range(100_000)]')
    result = run_five(project, endpoint, f"{dig} && head -c 100000 /dev/zero > answer", "subprocess")
    assert (result.code, result.json["reward"]["mean"]) == (0, 1)
    assert not list(project.home.glob("tmp/*"))


@pytest.fixture
def disk_of_600_mb(disk, project):
    run("mount", "-o", "remount,size=600m", disk)
    (disk / "tmp").mkdir()
    project.env["TMPDIR"] = str(disk / "tmp")
    return disk


FILL = "sleep 0.3; head -c 700M /dev/zero > big"


@pytest.mark.parametrize("runtime", ["auto", "subprocess"])
def test_a_rollout_that_fills_the_disk_is_named_and_the_rest_finish(
    disk_of_600_mb, project, endpoint, runtime
):
    result = run_five(project, endpoint, FILL, runtime, out="disk/out")
    assert "filling the disk" in error_of_the_first(project, result, "disk/out")
    assert len(endpoint.calls) == 9 and not os.listdir(disk_of_600_mb / "tmp")  # noqa: PTH208


@pytest.mark.parametrize("runtime", ["auto", "subprocess"])
@pytest.mark.parametrize("then", ["sleep 1", "rm big"])
def test_with_no_floor_the_others_are_not_scored_on_a_full_disk(
    disk_of_600_mb, project, endpoint, runtime, then
):
    result = run_five(project, endpoint, f"{FILL}; {then}", runtime, min_free_disk_mb=0)
    assert "filling the disk" in error_of_the_first(project, result)


def test_files_that_no_rollout_owns_stop_the_run_and_no_zero_is_scored(disk_of_600_mb, project, endpoint):
    outside = disk_of_600_mb / "big"
    command = f"head -c 100000 /dev/zero > answer; sleep 0.3; [ -e {outside} ] || head -c 700M /dev/zero > {outside}"
    result = run_five(project, endpoint, command, "subprocess", outlasting=True, min_free_disk_mb=0)
    assert (result.code, result.json["stop_reason"], result.json["rollouts"]["unfinished"]) == (3, "disk", 5)
    outside.write_bytes(b"")
    resumed = project.vftui("resume", "out", "--json")
    assert (resumed.code, resumed.json["reward"]["mean"]) == (0, 1)


def test_a_disk_that_was_full_for_a_moment_costs_no_score(disk_of_600_mb, project, endpoint):
    """The file is no rollout's, and is gone at once. The run may go on or stop, but must score no zero."""
    big, once = disk_of_600_mb / "big", project.path / "once"
    fill = f"mkdir {once} && {{ sleep 0.3; head -c 700M /dev/zero > {big}; rm {big}; }}"
    command = f"{fill} >/dev/null 2>&1; head -c 100000 /dev/zero > answer"
    run_five(project, endpoint, command, "subprocess", outlasting=True, min_free_disk_mb=0)
    resumed = project.vftui("resume", "out", "--json")
    assert (resumed.code, resumed.json["reward"]["mean"]) == (0, 1)
    assert project.sql("SELECT count(*) FROM rollouts WHERE counted AND attempt > 1") == [(5,)]
