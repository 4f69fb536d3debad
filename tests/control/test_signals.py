"""What signals and a lost terminal do to a run."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys

import psutil
import pytest

from tests.in_process import until
from tests.resume.support import processes_of, read, status
from tests.support import VFTUI, wait_for
from vftui.store.run_folders.folder import RunFolder

TASKS = """
import asyncio, os, subprocess, time
from pathlib import Path
import vftui as vf

class Job(vf.Task):
    async def setup(self, runtime):
        {setup}

    @vf.reward
    async def one(self):
        print("scoring", flush=True)
        return 1

class Jobs(vf.Taskset[Job]):
    def load(self):
        return [Job(vf.TaskData(idx=idx, prompt="Hi")) for idx in range(2)]
"""
DAEMONS = """await runtime.run_background(["setsid", "sleep", "600"])
        subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)"""
FORKED_WORKER = """
        if not os.fork():
            os.close(1)
            os.close(2)
            Path("forked").touch()
            os.read(os.open("hold", os.O_RDONLY), 1)
            os._exit(0)"""
SLOW_KILLS = """
        import sys, threading

        def note_and_dawdle(event, arguments):
            if event == "os.kill":
                Path(f"killer-{threading.get_ident()}").touch()
                time.sleep(0.05)

        sys.addaudithook(note_and_dawdle)"""
SLOW_RUNTIME = """
import asyncio
from pathlib import Path
from vftui.runtimes.subprocess import SubprocessRuntime

class Slow(SubprocessRuntime):
    async def start(self):
        await self.run_background(["sleep", "600"])
        Path("starting").touch()
        await asyncio.sleep(600)

    async def stop(self):
        Path("stopping").touch()
        while not Path("may-stop").exists():
            await asyncio.sleep(0.02)
        await super().stop()

__all__ = ["Slow"]
"""


@pytest.fixture(autouse=True)
def _end_what_a_failed_test_left(project):
    yield
    for process in processes_of(project):
        with contextlib.suppress(psutil.Error):
            process.kill()


@pytest.fixture
def answer(endpoint):
    """The endpoint holds every call until this is called."""
    released = []

    async def script(call):
        await until(lambda: released, timeout=170)
        return "fine"

    endpoint.script = script
    return lambda: released.append(True)


def launch(project, endpoint, setup, **keys):
    project.config(
        endpoint, TASKS.format(setup=setup), max_concurrent=1, **{"harness": {"runtime": "subprocess"}} | keys
    )
    return project.start("run", "config.toml", "-o", "out")


def has_heard(project):
    return project.sql("SELECT 1 FROM run WHERE stop_reason IS NOT NULL")


@pytest.mark.parametrize(("number", "times"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_stores_the_call_in_flight_and_cleans_up(project, endpoint, answer, number, times):
    process = launch(project, endpoint, DAEMONS)
    wait_for(lambda: endpoint.calls)
    assert len(processes_of(project)) == 2
    for _ in range(times):
        process.send_signal(number)
        wait_for(lambda: has_heard(project))
    answer()
    result = project.finish(process)
    assert result.code == 128 + number
    assert result.stderr.endswith("Go on with: vftui resume out\n")
    wait_for(lambda: not processes_of(project))
    assert read(project).json["usage"]["agent"]["output_tokens"] == 10


def test_more_ctrl_c_during_a_slow_start_and_stop_leaks_nothing(project, endpoint):
    project.write("slow.py", SLOW_RUNTIME)
    process = launch(project, endpoint, "pass", harness={"runtime": {"type": "slow.py"}})
    wait_for((project.path / "starting").exists)
    process.send_signal(signal.SIGINT)
    wait_for(lambda: project.sql("SELECT note FROM run") == [("stopping: cleaning up",)])
    wait_for((project.path / "stopping").exists)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGINT):
        process.send_signal(number)
    assert processes_of(project)
    (project.path / "may-stop").touch()
    result = project.finish(process)
    assert (result.code, "vftui resume out" in result.stderr) == (130, True)
    wait_for(lambda: not processes_of(project))
    assert read(project).json["rollouts"]["unfinished"] == 2


def test_after_a_kill_clean_removes_what_was_left(project, endpoint, answer):
    os.mkfifo(project.path / "hold")
    process = launch(project, endpoint, DAEMONS + FORKED_WORKER)
    wait_for(lambda: endpoint.calls and (project.path / "forked").exists())
    process.kill()
    process.wait()
    try:
        assert status(project) == "crashed", "a forked worker must not keep the run's lock"
    finally:
        (project.path / "hold").write_text("go")
    assert len(processes_of(project)) == 2
    assert project.vftui("clean").stdout == "Removed 3 leftovers.\n"
    wait_for(lambda: not processes_of(project))
    assert not list((project.home / "tmp").iterdir())


@pytest.mark.long
def test_a_stuck_thread_does_not_hold_the_exit(project, endpoint):
    endpoint.script = "fine"
    process = launch(project, endpoint, "await asyncio.to_thread(time.sleep, 600)", timeout={"setup": 0.05})
    assert project.finish(process).code == 1


@pytest.mark.long
def test_a_second_ctrl_c_ends_an_engine_whose_loop_is_blocked(project, endpoint):
    """The key is held down. Were each press to start its own clean-up, they would starve one another."""
    setup = f"{DAEMONS}\n{SLOW_KILLS}; Path('blocked').touch(); time.sleep(600)"
    process = launch(project, endpoint, setup)
    wait_for((project.path / "blocked").exists)
    wait_for(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    result = project.finish(process)
    assert (result.code, "vftui resume" in result.stderr, status(project)) == (130, True, "stopped")
    assert len(list(project.path.glob("killer-*"))) == 1
    wait_for(lambda: not processes_of(project))


class Terminal:
    """`vftui` with a pseudo-terminal as its controlling terminal."""

    def __init__(self, project, *words):
        self.master, other_end = pty.openpty()
        self.output = b""
        own = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen(
            [sys.executable, "-SIc", own, VFTUI, *words],
            stdin=other_end,
            cwd=project.path,
            env=project.env | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "24"},
        )
        os.close(other_end)

    def shows(self, text):
        while text.encode() not in self.output:
            assert select.select([self.master], [], [], 90)[0], self.output
            try:
                self.output += os.read(self.master, 65536)
            except OSError:
                pytest.fail(
                    f"it ended without showing {text!r}:\n{self.output[-3000:].decode(errors='replace')}"
                )

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def close(self):
        self.hang_up()
        self.process.kill()
        self.process.wait()


@pytest.mark.long
def test_the_run_outlives_its_app_and_its_terminal(project, endpoint, answer):
    project.config(endpoint, TASKS.format(setup="pass"))
    folder = RunFolder(project.path / "out")
    with contextlib.ExitStack() as stack:
        stack.callback(answer)

        def opened(*words):
            terminal = stack.enter_context(contextlib.closing(Terminal(project, *words)))
            terminal.shows("running")
            return terminal

        opened("run", "config.toml", "-o", "out").process.kill()
        attached = opened("resume", "out")
        attached.hang_up()
        attached.process.wait(90)
        assert status(project) == "running"
        browsing = opened("browse")
        answer()
        wait_for(lambda: not folder.is_live())

        # The app still has the database open, and yet run.db alone is whole.
        project.write("alone/run.db", "").write_bytes(folder.database.read_bytes())
        assert read(project, "alone").json["rollouts"]["scored"] == 2
        browsing.shows("finished")
        os.write(browsing.master, b"q")
        browsing.shows("2 of 2 scored")
    assert sorted(path.name for path in folder.path.glob("run.db*")) == ["run.db"]
    assert project.sql("SELECT count(*) FROM engines") == [(1,)]


def test_a_headless_run_outlives_its_terminal(project, endpoint, answer):
    project.config(endpoint, TASKS.format(setup="pass"))
    with contextlib.closing(Terminal(project, "run", "config.toml", "-o", "out", "--no-ui")) as terminal:
        terminal.shows("0/2")
        terminal.hang_up()
        answer()
        assert terminal.process.wait(90) == 0
    assert read(project).json["rollouts"]["scored"] == 2
