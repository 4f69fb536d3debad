"""Containers start as the engine's machine has room for them."""

import os
from itertools import pairwise

from tests.harbor.folders import TASKS, copy_task
from tests.real.containers import BASE
from tests.real.runtimes.queued_tasks import *  # noqa: F403
from tests.real.runtimes.queued_tasks import configure, notes, prompts, write_task
from tests.support import wait_for


def assert_one_at_a_time(rollouts):
    """The queue is no part of boot, so each boot begins after another rollout's scoring has ended."""
    spans = sorted((one["timing"]["boot"]["start"], one["timing"]["scoring"]["end"]) for one in rollouts)
    assert all(end <= start for (_, end), (start, _) in pairwise(spans)), spans


def test_tasks_that_each_need_every_core_run_one_at_a_time_through_a_pause_a_cancel_and_a_stop(
    project, model, cpus
):
    for name in "abcd":
        write_task(project, name, cpus=cpus, memory_mb=1024)
    configure(project, model)
    model.held = {"a", "c"}
    process = project.start("run", "config.toml", "--json", "-o", "out")
    why = f"queued: needs {cpus} CPU{'s' * (cpus > 1)}, 1 GB; free: 0 CPUs, "
    wait_for(lambda: model.calls and all(why in (note or "") for note in notes(project)[1:]), "the reasons")
    wait_for(lambda: project.sql("SELECT concurrency FROM run") == [(1,)], "the number at once")

    assert project.vftui("ctl", "out", "cancel", "1-0").code == 0
    assert project.vftui("ctl", "out", "pause").code == 0
    model.held = {"c"}
    wait_for(lambda: project.sql("SELECT phase FROM rollouts ORDER BY id")[0] == ("success",), "the first")
    assert notes(project)[2:] == ["paused", "paused"]

    assert project.vftui("ctl", "out", "stop").code == 0
    counts = project.finish(process).json["rollouts"]
    assert (counts["scored"], counts["cancelled"], counts["errored"], prompts(model)) == (1, 1, 0, ["a"])

    model.held = set()
    project.vftui("resume", "out")
    scored = [one for one in project.rollouts() if one["reward"] == 1]
    assert (len(scored), prompts(model)) == (3, ["a", "c", "d"])
    assert_one_at_a_time(scored)


def test_a_set_concurrency_decides_while_live_and_after_a_resume(project, model, cpus):
    for name in "abcd":
        write_task(project, name, cpus=cpus)
    configure(project, model)
    model.held = set("abcd")
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: model.calls, "the first call")
    assert project.vftui("ctl", "out", "concurrency", "2").code == 0
    wait_for(lambda: len(model.calls) == 2, "the second call")
    phases = project.sql("SELECT phase FROM rollouts ORDER BY id")
    assert phases == [("running",), ("running",), ("pending",), ("pending",)]

    for calls, flags in ((6, ("-c", "128")), (10, ())):
        process.kill()
        process.wait()
        process = project.start("resume", "out", "--json", *flags)
        wait_for(lambda: len(model.calls) == calls, "all four at once")  # noqa: B023
    model.held = set()
    assert project.finish(process).json["reward"]["mean"] == 1


GROUPS = """
    import vftui as vf

    class Keys(vf.TasksetConfig):
        image: str | None = None
        cpu: int | None = None

    class T(vf.Task):
        @vf.group_reward
        async def together(self, traces):
            return [len(traces)] * len(traces)

    class Set(vf.Taskset[T, Keys]):
        def load(self):
            image, needs = self.config.image, vf.TaskResources(cpu=self.config.cpu)
            return [T(vf.TaskData(idx=0, prompt=image or "plain", image=image, resources=needs))]
"""


def test_a_group_is_scored_though_its_rollouts_run_one_at_a_time(project, model, cpus):
    project.config(model, GROUPS, taskset={"image": BASE, "cpu": cpus}, num_rollouts=2)
    assert project.run().json["reward"]["mean"] == 2


def test_queued_rollouts_leave_places_for_an_eval_without_containers(project, model, cpus):
    project.write("my_tasks.py", GROUPS)
    tasksets = [
        {"id": "my_tasks.py", "name": "boxed", "image": BASE, "cpu": cpus},
        {"id": "my_tasks.py", "name": "plain"},
    ]
    project.config(model, taskset={}, tasksets=tasksets, num_rollouts=130)
    model.held = {BASE}
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: prompts(model).count("plain") == 130 and BASE in prompts(model), "both evals")
    assert prompts(model).count(BASE) == 1
    process.terminate()
    model.held = set()
    project.finish(process)


def test_rays_workers_on_one_node_share_its_room(project, model, cpus):
    for name in "abc":
        write_task(project, name, cpus=cpus)
    configure(project, model, executor={"type": "ray", "workers_per_node": 2})
    assert project.run().json["rollouts"]["scored"] == 3
    assert_one_at_a_time(project.rollouts())


def test_validate_waits_for_room_and_separate_verifiers_do_not_deadlock(project, podman, cpus):
    """Both agents fit at once, and each one's verifier needs the whole machine."""
    settings = (TASKS / "separate/task.toml").read_text()
    settings += f"cpus = 1\nmemory_mb = 256\n[verifier.environment]\ncpus = {cpus}\nmemory_mb = 256\n"
    for name in "ab":
        copy_task(project.path / "tasks" / name, "separate", {"task.toml": settings})
    result = project.vftui("validate", "harbor", "--taskset.path", "tasks", "--json", timeout=600)
    assert result.json["valid"] == 2, result.json

    for name in "ab":
        write_task(project, f"whole/{name}", cpus=cpus)
    command = "cut -d' ' -f1 /proc/uptime; sleep 1; cut -d' ' -f1 /proc/uptime"
    result = project.vftui("debug", "harbor", "--taskset.path", "tasks/whole", "-n2", "--json", "-x", command)
    first, second = sorted([*map(float, one["stdout"].split())] for one in result.json["tasks"])
    assert first[1] <= second[0]


def test_the_limit_on_cpus_is_capped_at_the_engines_cores_and_not_the_hosts(project):
    write_task(project, "a", cpus=64)
    command = "cat /sys/fs/cgroup/cpu.max || cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us"
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # Podman counts the cores that it may run on.
    try:
        process = project.start("debug", "harbor", "--taskset.path", "tasks", "--json", "-x", command)
    finally:
        os.sched_setaffinity(0, cores)
    assert project.finish(process).json["tasks"][0]["stdout"].split()[0] == "100000"
