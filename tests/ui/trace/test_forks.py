"""Forking from a trace, and a fork beside its source."""

import asyncio

from tests.replay.test_fork import four_notes
from tests.resume.support import ON_HOST, SHELL_TASKS, fork, start
from tests.ui.driving import opened, paste, settle, text, until
from vftui.ui.forks.beside import ForkBesideSource


def run_source(project, endpoint):
    endpoint.script = four_notes
    project.config(endpoint, SHELL_TASKS, model="a", harness=ON_HOST, num_tasks=1)
    return start(project)


async def test_a_fork_starts_at_the_selected_message_and_shows_beside_its_source(
    project, endpoint, monkeypatch
):
    monkeypatch.chdir(project.path)
    run = await asyncio.to_thread(run_source, project, endpoint)
    endpoint.calls.clear()
    async with opened(run) as pilot:
        await paste(pilot, "\r")
        await paste(pilot, "gJJJJB")
        assert "Fork 0-0 after 2 of 5 turns" in text(pilot)
        await paste(pilot, "Stop.")
        await pilot.press("tab", "b", "tab", "0", "enter")
        assert "from 1 to" in text(pilot)
        await pilot.press("backspace", "2", "enter")
        await until(
            lambda: isinstance(pilot.app.screen, ForkBesideSource) and pilot.app.screen.watched.is_over
        )
        await settle(pilot)
        for shown in ("said “Stop.”", "source 0-0 · a", "fork 0-0 · b", "reward 4", "reward 2", "1 of 2"):
            assert shown in text(pilot)
        assert [pane.selected.key for pane in pilot.app.screen.panes] == ["node 0.5", "node 0.5"]
    assert [(call.model, call.turn, call.last) for call in endpoint.calls] == 2 * [("b", 2, "Stop.")]


async def test_a_stored_fork_opens_beside_its_source_or_says_that_it_is_gone(project, endpoint):
    await asyncio.to_thread(run_source, project, endpoint)
    run = await asyncio.to_thread(fork, project, "--num-rollouts=2", turn=1)
    async with opened(run) as pilot:
        await paste(pilot, "C")
        await paste(pilot, "]")
        assert "source 0-0" in text(pilot) and "fork 0-1" in text(pilot)
        (project.path / "out").rename(project.path / "elsewhere")
        await paste(pilot, "\x1bC")
        assert "is no longer at" in text(pilot) and "fork 0-1" in text(pilot)
