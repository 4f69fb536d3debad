import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.engine.episodes import check_kill_and_resume
from tests.evals.grid import by_skill, check_equals_twelve_runs, write_sums
from tests.real.processes import background, still_running
from tests.support import KEY, PRICE, stalling, wait_for
from vftui.control.client import Controller
from vftui.store.run_folders.folder import RunFolder

pytestmark = pytest.mark.usefixtures("offline")

TASKS = """
    import json, os, time
    from pathlib import Path
    import vftui as vf
    from sums import add

    class Adder(vf.Toolset):
        @vf.tool
        def add(self, a: int, b: int) -> str:
            '''Add two numbers.'''
            return f"{add(a, b)} at {time.time()}"

    class Data(vf.TaskData):
        answer: int

    class Marks(vf.State):
        is_set_up: bool = False

    class T(vf.Task[Data, Marks]):
        tools = (Adder,)

        async def setup(self, trace):
            trace.stamp(process=os.getpid(), file=__file__)
            trace.state.is_set_up = True
            if self.data.idx == 0:
                raise OSError("this one always fails")

        @vf.reward
        async def correct(self, task, trace):
            return trace.last_reply == str(task.answer)

        @vf.group_reward
        async def order(self, traces):
            return [place * trace.state.is_set_up for place, trace in enumerate(traces)]

    class Set(vf.Taskset[T]):
        def load(self):
            for idx in json.loads(Path(__file__).with_name("numbers.json").read_text()):
                yield T(Data(idx=idx, prompt=str(idx), answer=idx + 2), self.config.task)
"""


def answer(call):
    if call.model == "judge":
        return "yes"
    so_far = int(call.last.split()[0])
    if call.turn < 2:
        return Reply(tool_calls=[ToolUse("adder_add", {"a": so_far, "b": 1})])
    return str(so_far + (so_far % 3 == 0))


@pytest.fixture
def configured(project, endpoint):
    endpoint.script = answer
    project.write("sums.py", "def add(a, b): return a + b")
    project.write("numbers.json", str(list(range(9))))
    judges = [{"id": "reference", "model": "judge", "answer_field": "prompt", "price": PRICE}]
    project.config(endpoint, TASKS, num_rollouts=2, max_concurrent=6, taskset={"task": {"judges": judges}})


@pytest.fixture
def cluster(project):
    """The four settings that keep Ray from calling out, though the namespace would stop it anyway."""
    scratch = tempfile.mkdtemp(prefix="ray", dir="/tmp")  # Short: Ray's socket paths are near the limit.
    (project.home / "ray_bootstrap_config.yaml").write_text("{}")
    project.env |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_TMPDIR": scratch,
    }
    env = {name: value for name, value in project.env.items() if name != "TEST_KEY"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with background(
        sys.executable, "-P", Path(__file__).with_name("ray_cluster.py"), env=env, **pipes
    ) as process:
        address = next(line.split()[1] for line in process.stdout if line.startswith("address "))
        process.flags, process.logs = ["--executor.type", "ray", "--executor.address", address], Path(scratch)
        yield process
        process.stdin.close()
        process.wait(120)
    shutil.rmtree(scratch, ignore_errors=True)


def results(project, out):
    kept = ("rewards", "last_reply", "num_turns", "num_branches", "stop_condition", "phase")
    return [[rollout[name] for name in kept] for rollout in project.rollouts(out)]


def test_two_nodes_give_the_local_results_also_when_one_is_killed(project, endpoint, configured, cluster):
    local = project.run(out="local").json
    assert (local["rollouts"]["scored"], local["rollouts"]["errored"]) == (16, 2)
    spread = project.run(*cluster.flags, out="spread").json
    for name in ("rollouts", "reward", "rewards", "usage"):
        assert spread[name] == local[name]
    assert results(project, "spread") == results(project, "local")
    infos = [rollout["info"] for rollout in project.rollouts("spread")]
    assert len({info["process"] for info in infos}) == 2
    assert all("vftui-temporary-" in info["file"] for info in infos)

    release, earlier = threading.Event(), len(endpoint.calls)
    endpoint.script = stalling(answer, turn=1, until=release)
    running = project.start("run", "config.toml", "--json", "-o", "out", *cluster.flags)
    wait_for(
        lambda: [call.turn for call in endpoint.calls[earlier:]].count(1) == 6, "six rollouts in mid-turn"
    )
    print(file=cluster.stdin, flush=True)
    assert cluster.stdout.readline() == "killed\n"
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE attempt > 1"), "rollouts to move")
    release.set()
    survived = project.finish(running).json
    assert results(project, "out") == results(project, "local")
    moved = [rollout for rollout in project.rollouts() if rollout["attempt"] > 1]
    assert 0 < len(moved) < 6
    assert all(
        [call["replayed"] for call in rollout["calls"]] == [True, False, False, False] for rollout in moved
    )
    turns = Counter(call.turn for call in endpoint.calls[earlier:] if call.model != "judge")
    assert turns == {0: 16, 1: 16 + len(moved), 2: 16}
    assert survived["usage"]["agent"]["unmetered_calls"] == len(moved)
    assert survived["usage"]["agent"]["cost_usd"] == local["usage"]["agent"]["cost_usd"]

    files = [
        path
        for folder in (cluster.logs, project.path / "out")
        for path in folder.rglob("*")
        if path.is_file()
    ]
    assert len(files) > 10
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_workers_need_neither_a_baseline_nor_the_run_that_tasks_came_from(project, endpoint, cluster):
    gone = project.path / "old"

    def script(call):
        if call.model == "judge":
            return "Verdict: A" if "<response_a>\nnew" in call.prompt else "Verdict: B"
        if call.model == "new":
            shutil.rmtree(gone, ignore_errors=True)
        return call.model

    endpoint.script = script
    project.config(endpoint, taskset=write_sums(project, "sums", 6), max_concurrent=2)
    project.run("-m", "old", out="old")
    judges = json.dumps([{"id": "pairwise", "baseline": "old", "model": "judge", "price": PRICE}])
    flags = ["--from", "old", "--where", "kind:odd", "--taskset.task.judges", judges, *cluster.flags]
    [rate] = project.run("-m", "new", *flags).json["win_rates"]
    assert (rate["wins"], rate["mean"], gone.exists()) == (3, 1, False)


def test_control_budget_and_resume_work_on_a_local_ray(project, endpoint, configured):
    first = threading.Event()

    def script(call):
        if call.prompt == "1" and not first.is_set():
            first.set()
            return Reply(text="word " * 2000, chunk_delay=1)
        return answer(call)

    endpoint.script = script
    flags = ["--executor.type", "ray", "--max-cost-usd", "0.004", "-c", "1"]
    flags += ["--harness.forward-env", '["HOME"]']
    running = project.start("run", "config.toml", "--json", "-o", "out", *flags)
    wait_for(first.is_set, "the first call", timeout=180)
    family = psutil.Process(running.pid).children(recursive=True)
    raylets = [
        each for each in psutil.process_iter(["name"]) if each.info["name"] == "raylet" and each in family
    ]
    assert [KEY in str(process.environ()) for process in raylets] == [False]
    assert Path(raylets[0].environ()["HOME"], "ray_bootstrap_config.yaml").exists()
    with Controller(RunFolder(project.path / "out")) as controller:
        wait_for(lambda: controller.live_text(3).startswith("wo"), "the reply to stream")
        controller.send("retry", "1-0")
    stopped = project.finish(running)
    assert (stopped.code, stopped.json["stop_reason"], stopped.json["rollouts"]["resampled"]) == (
        3,
        "budget",
        1,
    )
    assert len(endpoint.completed) == 19  # The call that the retry cut off counts as the twentieth.
    wait_for(lambda: not still_running(family), "Ray's processes to end", timeout=30)

    finished = project.vftui("resume", "out", "--json", "--max-cost-usd", "1", "-c", "6", timeout=300).json
    assert (finished["rollouts"]["scored"], len(endpoint.completed)) == (16, 64)


def test_an_address_with_no_cluster_is_refused_quickly(project, endpoint):
    project.config(endpoint, executor={"type": "ray", "address": "127.0.0.1:9"})
    result = project.run()
    assert (result.code, "no Ray cluster answers at 127.0.0.1:9" in result.stderr) == (2, True)


def test_a_state_that_cannot_be_sent_to_its_group_fails_only_that_group(project, endpoint, configured):
    unsendable = "trace.state.is_set_up = True if self.data.idx != 1 else (n for n in ())"
    project.write("my_tasks.py", TASKS.replace("trace.state.is_set_up = True", unsendable))
    assert project.run("--executor.type", "ray", "-n", "3").json["rollouts"]["scored"] == 2
    assert "can be pickled" in project.rollouts()[2]["error"]["message"]


def test_three_models_two_prompts_and_two_tasksets_killed_twice_equal_twelve_runs(
    project, endpoint, cluster, monkeypatch
):
    monkeypatch.setenv("TEST_KEY", KEY)  # The twelve separate runs are made in this process.
    check_equals_twelve_runs(project, endpoint, *cluster.flags)


def test_a_bad_key_stops_only_its_eval_and_a_race_goes_on(project, endpoint, cluster):
    endpoint.script = lambda call: Fault.status(401) if call.model == "b" else by_skill(call)
    project.config(
        endpoint, taskset=write_sums(project, "sums", 300), models=["a", "b", "d"], max_concurrent=6
    )
    summary = project.run("--race", *cluster.flags).json
    assert [(each["status"], each["stop_reason"]) for each in summary["evals"]] == [
        ("finished", None),
        ("stopped", "bad_key"),
        ("finished", "beaten"),
    ]
    assert project.sql("SELECT DISTINCT phase FROM rollouts WHERE eval_id = 2") == [("pending",)]


def test_two_evals_and_an_episode_of_several_agents_survive_a_kill(project, endpoint, cluster):
    check_kill_and_resume(project, endpoint, *cluster.flags)
