"""Starting and resuming from the list, with real engines, and leaving the real program."""

import asyncio
import contextlib
import os
import pty
import select
import signal
import subprocess

import psutil

from tests.support import VFTUI, solve, wait_for
from tests.ui.driving import until
from tests.ui.listed import listing, shows
from vftui.control.spec import EngineSpec
from vftui.store.folder import RunFolder
from vftui.ui.screens.starting import StartingScreen


@contextlib.contextmanager
def terminal(project):
    master, other_end = pty.openpty()
    process = subprocess.Popen(
        [VFTUI],
        **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
        cwd=project.path,
        env=project.env | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"},
        start_new_session=True,
    )
    os.close(other_end)

    def press(keys, then):
        os.write(master, keys.encode())
        output = b""
        while then.encode() not in output:
            assert select.select([master], [], [], 60)[0], output
            output += os.read(master, 65536)
        return output.decode(errors="replace")

    try:
        yield press
    finally:
        process.kill()
        process.wait()
        os.close(master)
        if RunFolder(project.path / "out").is_live():
            os.kill(project.sql("SELECT pid FROM engines ORDER BY id")[-1][0], signal.SIGKILL)


def test_start_crash_resume_and_leave(project, endpoint):
    held = True

    async def script(call):
        while held and call.number:
            await asyncio.sleep(0.02)
        return solve(call)

    endpoint.script = script
    project.config(endpoint, num_tasks=3, max_concurrent=1, output_dir="out")
    with terminal(project) as press:
        press("", "No runs yet")
        press("n", "config.toml")
        press("\r", "3 rollouts")
        assert not endpoint.calls and not (project.path / "out").exists()
        press("y", "at once")
        wait_for(lambda: len(endpoint.calls) == 2)
        press("", "1/3")
        press("\x1b", "1 run")
        os.kill(project.sql("SELECT pid FROM engines")[0][0], signal.SIGKILL)
        press("", "The engine died. r resumes")
        press("r", "at once")
        held = False
        press("", "✓ finished")
        assert "3 of 3 scored" in press("q", "out  (finished")
    assert len(endpoint.calls) == 4  # Only the call that was cut off is made twice.


async def test_cancelling_ends_the_engine_before_it_makes_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, outcomes = set(psutil.Process().children()), []
    async with listing() as pilot:
        await pilot.app.push_screen(StartingScreen(EngineSpec(arguments=["stuck.toml"])), outcomes.append)
        [engine] = set(psutil.Process().children()) - before
        engine.suspend()
        await shows(pilot, "Starting stuck.toml")
        await pilot.press("enter", "escape")
        await shows(pilot, "Cancelling")
        engine.resume()
        await until(lambda: outcomes)
    assert outcomes == [None] and not engine.is_running()
    assert not (tmp_path / "runs").exists()
