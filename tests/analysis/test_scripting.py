"""vf.run, and the project that `vftui init` writes."""

import asyncio
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import vftui as vf
from tests.support import solve, wait_for


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def client(endpoint):
    return {"base_url": endpoint.url, "api_key_var": "TEST_KEY"}


async def test_run_takes_a_dict_inside_a_running_loop_and_leaves_signals_alone(endpoint):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]

    before = handlers()
    config = {"model": "m", "n": 9, "taskset": "arithmetic", "client": client(endpoint)}
    run = vf.run(config, num_tasks=3, output_dir=Path("out"), **{"sampling.temperature": 0.25})
    assert run.path == Path("out").absolute()
    assert [rollout["reward"] for rollout in run.rollouts()] == [1, 1, 1]
    assert {call.body["temperature"] for call in endpoint.calls} == {0.25}
    assert handlers() == before
    assert config["n"] == 9


def test_a_bad_config_raises_and_a_stopped_run_is_returned(endpoint, monkeypatch, capsys):
    with pytest.raises(vf.InputError, match=r"^num_task: .*num_tasks"):
        vf.run("arithmetic", model="m", client=client(endpoint), num_task=1)
    with pytest.raises(vf.InputError, match="names no endpoint"):
        vf.run("arithmetic", model="m", num_tasks=1)
    monkeypatch.setenv("TEST_KEY", "wrong")
    assert vf.run("arithmetic", model="m", client=client(endpoint), n=1).summary()["status"] == "stopped"
    assert "vftui resume" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["my-eval", "json"])
def test_what_init_writes_runs_and_an_edit_is_seen_by_the_next_run(vftui, endpoint, name):
    endpoint.script = "Paris"
    assert f"vftui run {name}/config.toml" in vftui("init", name)

    def mean():
        return vf.run(f"{name}/config.toml", model="m", client=client(endpoint)).summary()["reward"]["mean"]

    assert mean() == 0.25
    [taskset] = Path(name).glob("*.py")
    taskset.write_text(taskset.read_text().replace("Canberra", "Paris"))
    assert mean() == 0.5


def test_init_never_overwrites(vftui):
    Path("mine").mkdir()
    Path("mine/config.toml").write_text("precious")
    with pytest.raises(vf.InputError, match=r"config\.toml already exists"):
        vftui("init", "mine")
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == {"config.toml": "precious"}
    with pytest.raises(vf.InputError, match="cannot name a taskset"):
        vftui("init", 'a"b')


def test_ctrl_c_stores_the_call_in_flight_and_leaves_the_rest_unfinished(project, endpoint):
    release = threading.Event()

    async def held(call):
        await asyncio.to_thread(release.wait, 90)
        return solve(call)

    endpoint.script = held
    project.config(endpoint, num_tasks=3, max_concurrent=1)
    script = """
import signal, vftui as vf
signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background inherits SIG_IGN.
try:
    vf.run("config.toml", output_dir="out")
except KeyboardInterrupt:
    print("interrupted")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=project.path, env=project.env, **pipes
    ) as process:
        try:
            wait_for(lambda: endpoint.in_flight)
            process.send_signal(signal.SIGINT)
            assert any(line.startswith("Stopping") for line in process.stderr)
        finally:
            release.set()
        assert process.stdout.read() == "interrupted\n"
    summary = vf.open_run(project.path / "out").summary()
    assert (summary["status"], summary["stop_reason"]) == ("stopped", "SIGINT")
    assert summary["rollouts"]["errored"] == 0
    assert summary["rollouts"]["unfinished"] >= 2
    assert summary["usage"]["agent"]["output_tokens"] == endpoint.tally.output == 10
