"""A screen that is closed while its workers are busy."""

import asyncio

from tests.ui.driving import opened, settle, until
from tests.ui.runs import Clock
from vftui.ui.compare.screen import CompareScreen
from vftui.ui.dashboard.screen import Dashboard
from vftui.ui.ranking.screen import RankingScreen
from vftui.ui.run_list.new_run import ConfigPicker, PlanScreen
from vftui.ui.run_list.screen import RunsScreen
from vftui.ui.trace.screen import TraceScreen
from vftui.ui.watched_run import WatchedRun


async def test_no_worker_outlives_the_widgets_of_its_screen(every_phase):
    folder, outlived = every_phase.folder, set()

    async def keep_looking(screen):
        widgets = list(screen.children)
        while all(widget.is_attached for widget in widgets):
            await asyncio.sleep(0)
        outlived.add(type(screen).__name__)

    async with opened(every_phase) as pilot:
        for screen in (
            Dashboard(WatchedRun(folder, Clock())),
            RunsScreen(Clock(), print, print),
            RankingScreen([WatchedRun(folder, Clock())], print),
            CompareScreen(folder, folder),
            TraceScreen(pilot.app.watched, 1, neighbour=lambda *_: None),
            ConfigPicker(),
            PlanScreen("missing.toml", ["missing.toml"]),
        ):
            await pilot.app.push_screen(screen)
            await settle(pilot)
            worker = screen.run_worker(keep_looking(screen))
            await asyncio.sleep(0)
            await pilot.app.pop_screen()
            await until(lambda worker=worker: worker.is_finished)
    assert not outlived
