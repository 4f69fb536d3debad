"""Starting and resuming from the list, with real engines, and leaving the real program."""

import asyncio
import os
import signal

import psutil
import pytest

from tests.support import solve, wait_for
from tests.ui.driving import until
from tests.ui.listed import CONFIG, listing, shows
from tests.ui.pseudo_terminal import OnTerminal
from vftui.control.launch import EngineSpec
from vftui.ui.dialogs.starting import StartingScreen


@pytest.mark.usefixtures("engines_end")
@pytest.mark.long
def test_start_crash_resume_and_leave(project, endpoint):
    held = True

    async def script(call):
        while held and call.number:
            await asyncio.sleep(0.02)
        return solve(call)

    endpoint.script = script
    project.config(endpoint, num_tasks=3, max_concurrent=1, output_dir="out")
    with OnTerminal(project, size=(100, 30)) as terminal:
        terminal.shows("No runs yet")
        terminal.type("n").shows("config.toml +test-model")
        terminal.type("\r").shows("3 rollouts")
        assert not endpoint.calls and not (project.path / "out").exists()
        terminal.type("y").shows("at once")
        wait_for(lambda: len(endpoint.calls) == 2)
        terminal.shows("1/3")
        terminal.type("\x1b").shows("1 run")
        os.kill(project.sql("SELECT pid FROM engines")[0][0], signal.SIGKILL)
        terminal.shows("The engine died. r resumes")
        terminal.type("r").shows("at once")
        held = False
        terminal.shows("✓ finished")
        terminal.type("q").shows(r"(?s)3 of 3 scored.*out  \(finished")
    assert len(endpoint.calls) == 4  # Only the call that was cut off is made twice.


async def test_cancelling_ends_the_engine_before_it_makes_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stuck.toml").write_text(CONFIG.replace("arithmetic", "stuck.py"))
    (tmp_path / "stuck.py").write_text("import time; time.sleep(170)")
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
