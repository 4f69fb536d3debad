"""The map of a run's rollouts, and its plots over time."""

import shutil
from pathlib import Path

import pytest

from tests.ui.driving import cursor, lines, opened, settle, text, until
from tests.ui.runs import START, engine_row
from vftui.analysis.progress import Progress, ProgressFollower
from vftui.analysis.results import summarise
from vftui.core.timing import Phase
from vftui.store import lifecycle
from vftui.store.queries.progress import CODES
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dashboard.charts import RunMap


async def test_the_map_has_a_cell_for_each_rollout_and_a_click_selects_it(every_phase):
    async with opened(every_phase) as pilot:
        assert any(line.startswith(" map     ■✗!!■–●●●●●●····  ■ 2 passed") for line in lines(pilot))
        await pilot.click("SmallCharts", offset=(1 + 8 + 3, 1))
        await until(lambda: cursor(pilot) == "1-1")
        await pilot.press("m")
        every_phase.crash()
        await until(lambda: "■✗!!■–◌◌◌◌◌◌····" in text(pilot) and "6 unfinished" in text(pilot))
        await pilot.click("LargeCharts", offset=(1 + 4, 1))
        await until(lambda: "phase" in text(pilot))
        await settle(pilot)
        assert cursor(pilot) == "2-0"


def test_a_cell_for_many_rollouts_hides_no_error_and_no_failure():
    states = bytearray([CODES["passed"]] * 1_000_000)
    for place, state in ((5, "failed"), (250_000, "running"), (999_998, "running"), (999_999, "error")):
        states[place] = CODES[state]
    run_map = RunMap(Progress(bytes(states)), True, 10, 1)
    assert "".join(mark for mark, _ in run_map.drawn_cells()) == "◐■●■■■■■■!"
    assert [run_map.place_at(x, 0) for x in (2, 9, 10)] == [250_000, 999_999, None]


def test_the_plots_leave_out_the_time_between_engines_and_take_back_what_is_retried(new_run):
    run = new_run(1100)
    for task in (0, 1, 1099):
        run.rollout(task).score(1)
    run.rollout(2, at=20).fail(Phase.BOOT, "no image")
    run.rollout(3, at=20).fail(Phase.BOOT, "no image")
    with RunReader(run.commit().folder) as reader:
        follower = ProgressFollower(reader)
        points = follower.read(reader.info(), START + 24).points(24, 3)
        assert points == [(0, None, None), (22.5, pytest.approx(10.9), 0), (15, pytest.approx(0.4), 1)]
        run.transact((lifecycle.HEARTBEAT, [(START + 32, "owner")]), engine_row("next", START + 9000))
        follower.read(reader.info(), START + 9001)
        run.transact(*lifecycle.requeue([3]))
        run.rollout(2, at=9030, attempt=2).score(0)
        run.commit()
        info, now = reader.info(), START + 9064
        followed, fresh = (each.read(info, now) for each in (follower, ProgressFollower(reader)))
        assert follower.rollout_at(1099) == 1100
    assert followed.counts == fresh.counts == {"passed": 3, "failed": 1, "error": 1, "pending": 1095}
    for progress in (followed, fresh):
        points = progress.points(info.elapsed(now), 3)
        assert [(point.per_minute, point.error_share) for point in points] == [
            (7.5, 0.25),
            (0, None),
            (1.875, 0),
        ]


def test_each_eval_has_its_own_map(new_run):
    run = new_run(2, evals=[{"model": "a"}, {"model": "b"}])
    run.rollout(1, eval_id=2).score(0)
    with RunReader(run.end().folder.only([2])) as reader:
        follower = ProgressFollower(reader)
        assert list(follower.read(reader.info(), START).states) == [CODES["pending"], CODES["failed"]]
        assert follower.rollout_at(1) == 4


async def test_a_run_of_format_1_has_its_map_plots_and_answers(tmp_path):
    class Frozen:
        folder = RunFolder(shutil.copytree(Path(__file__).parents[2] / "store/format_1", tmp_path / "old"))

    with RunReader(Frozen.folder) as reader:
        counts = summarise(reader).rollouts
        progress = ProgressFollower(reader).read(reader.info(), START)
    assert len(progress.states) == counts.total and sum(progress.totals[0]) == counts.scored + counts.errored
    async with opened(Frozen) as pilot:
        assert "map     ■■!  " in text(pilot) and "█ ≤50%" in text(pilot) and "expected" in text(pilot)
