"""The keys that act on a run, against a real engine."""

import os
import time

import pytest

from tests.support import solve
from tests.ui.driving import settle, text, until
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import VftuiApp
from vftui.ui.dashboard.screen import Dashboard


@pytest.mark.usefixtures("engines_end")
@pytest.mark.long
async def test_every_key_that_steers(project, endpoint, slow_reply, monkeypatch):
    endpoint.script = slow_reply
    for name in set(os.environ) - set(project.env) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.path)
    project.config(endpoint, num_tasks=3, max_concurrent=1)
    assert project.vftui("run", "config.toml", "--detach", "-o", "out").code == 0

    def states():
        return project.sql("SELECT phase, attempt FROM rollouts ORDER BY id")

    async def press(*keys, then):
        await pilot.press(*keys)
        await until(lambda: then in text(pilot) and isinstance(pilot.app.screen, Dashboard))

    async with VftuiApp(RunFolder(project.path / "out"), time.time).run_test(size=(140, 30)) as pilot:
        await until(lambda: "Let me think m" in text(pilot))
        assert not endpoint.completed
        await press("p", then="‖ paused")
        await press("+", "=", then="3 at once")
        await press("-", "-", "-", then="1 at once")

        await pilot.press("g", "x")
        assert "Cancel rollout 0-0?" in text(pilot)
        await press("n", then="‖ paused")
        assert states()[0] == ("running", 1)
        await press("x", "y", then="1 cancelled")
        await press("r", "y", then="Sampling 0-0 afresh")
        assert states()[0] == ("pending", 2)

        slow_reply.chunk_delay = 0
        await press("X", "y", then="■ stopped")
        await until(lambda: not pilot.app.folder.is_live())
        endpoint.script = solve
        await pilot.press("R")
        assert "3 unfinished will run" in text(pilot)
        await press("y", then="✓ finished")
        assert [phase for phase, _ in states()] == ["success"] * 3

        await until(lambda: not pilot.app.folder.is_live())
        endpoint.script, slow_reply.chunk_delay = slow_reply, 0.2
        await settle(pilot)
        await press("G", "r", "y", then="● running")
        await until(lambda: "Let me think m" in text(pilot))
        await press("p", then="‖ paused")
        await press("p", then="● running")
        assert sorted(phase for phase, _ in states()) == ["running", "success", "success"]

        await pilot.press("enter")
        await until(lambda: "streaming" in text(pilot))
        for keys, then in (("p", "Paused."), ("xy", "cancelled  not scored")):
            await pilot.press(*keys)
            await until(lambda then=then: then in text(pilot))
        # That was the last rollout, so the engine ends. A retry sent meanwhile would be refused.
        await until(lambda: not pilot.app.folder.is_live() and pilot.app.watched.is_over)
        await pilot.press("r", "y")
        await until(lambda: "streaming" in text(pilot))


async def test_an_engine_that_does_not_answer_is_reported(every_phase):
    async with VftuiApp(every_phase.folder).run_test(notifications=True) as pilot:
        await settle(pilot)
        await pilot.press("p")
        await until(lambda: "does not answer" in " ".join(note.message for note in pilot.app._notifications))
