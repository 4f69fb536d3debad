import re

import pytest
from rich.color import Color, ColorSystem

from tests.ui.driving import colours, cursor, lines, names, opened, row_strip, settle, text, until
from tests.ui.runs import START, Clock, engine_row, fill_with_every_phase
from vftui.analysis.figures import Histogram
from vftui.analysis.results import SummaryFollower, summarise
from vftui.core.text import to_json_text
from vftui.core.timing import Phase
from vftui.store import lifecycle
from vftui.store.reader import RunReader
from vftui.ui.app import Leaving
from vftui.ui.dialogs.questions import QuitDialog
from vftui.ui.theme import all_themes

DARK = {
    "0-0": ("passed", "#5fd75f"),
    "0-1": ("failed", "#d7afff"),
    "1-0": ("error", "#ff5f5f"),
    "2-1": ("cancelled", "#af8787"),
    "3-0": ("scoring", "#5f87ff"),
    "3-1": ("finalize", "#ff5fff"),
    "4-0": ("running", "#00d7d7"),
    "5-0": ("setup", "#ffff5f"),
    "5-1": ("boot", "#d78700"),
    "6-0": ("pending", "#808080"),
}


def timer(pilot, name):
    return re.search(r" (\d+ms|\d+\.\ds|\d+m\d\ds) ", row_strip(pilot, name).text)[1]


async def test_a_whole_row_takes_its_phase_colour_under_the_cursor_too(every_phase):
    async with opened(every_phase, (80, 26)) as pilot:
        assert cursor(pilot) == "0-0"
        for name, (word, colour) in DARK.items():
            strip = row_strip(pilot, name)
            assert (strip.text[3:].split()[0], colours(strip)) == (word, {colour})
        await pilot.press("t", "t")
        assert pilot.app.theme == "colorblind"
        assert colours(row_strip(pilot, "5-1")) == {"#ffaf00"}


def test_phases_stay_apart_in_256_colours():
    themes = all_themes()[0]
    assert [theme.name for theme in themes] == ["colorblind", "dark", "light"]
    for theme in themes:
        shown = {
            phase: Color.from_ansi(style.color.downgrade(ColorSystem.EIGHT_BIT).number).get_truecolor()
            for phase, style in theme.palette.phases.items()
        }
        assert len(set(shown.values())) == len(Phase)
        assert sum(abs(a - b) for a, b in zip(shown[Phase.BOOT], shown[Phase.SETUP], strict=True)) >= 120


async def test_timers_of_rows_that_failed_in_boot_and_setup_stand_still(every_phase):
    clock = Clock(30)
    async with opened(every_phase, (80, 26), clock) as pilot:
        assert [timer(pilot, name) for name in ("1-0", "1-1", "4-0")] == ["400ms", "1.5s", "8.0s"]
        clock.seconds = 90
        await until(lambda: timer(pilot, "4-0") == "1m08s")
        assert [timer(pilot, name) for name in ("1-0", "1-1", "0-0")] == ["400ms", "1.5s", "10.9s"]


async def test_nothing_looks_alive_once_the_engine_dies(every_phase):
    async with opened(every_phase, clock=Clock(500)) as pilot:
        assert "eta" in text(pilot)
        every_phase.crash(at=31)
        await until(lambda: "✗ crashed" in text(pilot) and "runs/run-0/run.log" in text(pilot))
        assert "R resumes the run" in text(pilot)
        await settle(pilot)
        row = row_strip(pilot, "4-1")
        assert row.text.split()[1:] == ["unfinished", "4-1", "7.0s", "crashed", "in", "running"]
        assert colours(row) == {"#808080"}
        assert "10 unfinished" in text(pilot)
        assert "eta" not in text(pilot) and "429" not in text(pilot)
        await pilot.press("q")
    assert pilot.app.return_value is Leaving.DETACH


async def test_rows_go_by_boot_and_the_cursor_keeps_its_rollout(new_run):
    run = new_run(3, 2)
    async with opened(run) as pilot:
        await pilot.press("j")
        assert cursor(pilot) == "0-1"
        run.rollout(2, 1, at=1).reach(Phase.RUNNING)
        run.rollout(1, 0, at=2).reach(Phase.BOOT)
        run.rollout(2, 0, at=3).reach(Phase.BOOT)
        run.commit()
        await settle(pilot)
        assert names(pilot) == ["2-1", "2-0", "1-0", "1-1", "0-0", "0-1"]
        assert cursor(pilot) == "0-1"


async def test_the_numbers_are_the_summarys_through_changes_and_pages(new_run, monkeypatch):
    monkeypatch.setattr("vftui.analysis.results.ROLLOUTS_A_LIVE_QUERY", 5)
    run = fill_with_every_phase(new_run(8, 2))
    async with opened(run, (140, 40)) as pilot:
        assert re.search(r"reward +0\.667 \[.*\] +3 scored +errors as zero 0\.333", text(pilot))
        run.transact(*lifecycle.requeue([1, 3, 4, 6]))
        run.rollout(6, 0, at=25).answer().score(0.25)
        run.end()
        await settle(pilot)
        with RunReader(run.folder) as reader:
            assert pilot.app.watched.summary == summarise(reader)
        assert "reward  0.417" in text(pilot) and "errors as zero" not in text(pilot)


async def test_rows_beyond_the_first_that_are_read_are_reached(new_run, monkeypatch):
    monkeypatch.setattr("vftui.ui.dashboard.rows._FIRST_TASKS", 3)
    run = new_run(700)
    run.rollout(699).answer().score(1)
    async with opened(run.end()) as pilot:
        assert names(pilot)[:2] == ["699-0", "0-0"] and "1/700" in text(pilot)
        await pilot.press("G")
        assert cursor(pilot) == "698-0" and len(pilot.app.watched.rows) < 300


def test_a_resume_with_another_threshold_changes_the_pass_rates(new_run):
    run = new_run(1)
    run.rollout(0).answer().score(0.5)
    with RunReader(run.commit().folder) as reader:
        follower = SummaryFollower(reader)
        before = follower.summary()
        config = to_json_text(before.run.config | {"pass_threshold": 0.5})
        run.transact(("UPDATE evals SET config = ?", [(config,)]), engine_row("next", START + 60))
        after = follower.summary()
    assert [summary.pass_at_k for summary in (before, after)] == [{1: 0.0}, {1: 1.0}]
    assert [summary.done_by_this_engine for summary in (before, after)] == [1, 0]


def test_the_histogram_takes_any_finite_rewards():
    assert Histogram.of({-1e308: 1, 0.0: 2, 1e308: 3}).counts == [1, 0, 0, 0, 0, 2, 0, 0, 0, 3]


async def test_keys_and_mouse(new_run):
    async with opened(new_run(100)) as pilot:
        assert len(names(pilot)) == 13
        steps = "j 1 down 2 k 1 up 0 k 0 pagedown 13 ctrl+f 26 ctrl+u 20 ctrl+d 26 ctrl+b 13 pageup 0"
        steps = f"{steps} G 99 j 99 g 0 end 99 home 0".split()
        for key, task in zip(steps[::2], steps[1::2], strict=True):
            await pilot.press(key)
            assert cursor(pilot) == f"{task}-0", key
        await pilot.click("RolloutTable", offset=(20, 4))
        assert cursor(pilot) == "3-0"
        await pilot.double_click("RolloutTable", offset=(20, 6))
        await settle(pilot)
        assert "task 5 · rollout 0" in text(pilot)
        await pilot.press("escape")
        await settle(pilot)
        assert cursor(pilot) == "5-0"


async def test_the_view_follows_a_live_run_until_the_user_moves(new_run):
    run = new_run(100)

    async def run_through(tasks):
        for task in tasks:
            run.rollout(task, at=task / 10).score(1)
        run.commit()
        await settle(pilot)

    async with opened(run) as pilot:
        await run_through(range(40))
        assert names(pilot)[-3:] == ["39-0", "40-0", "41-0"]
        await pilot.press("j")
        before = names(pilot), cursor(pilot)
        await run_through(range(40, 80))
        assert (names(pilot), cursor(pilot)) == before
        await pilot.press("f")
        assert names(pilot)[-3] == "79-0"


async def test_a_small_terminal_keeps_twelve_rollouts_and_the_main_columns(new_run):
    run = new_run(30, notices=[f"Notice {n} is long. " * 8 for n in range(4)])
    run.end("stopped", "budget", "the budget is spent")
    async with opened(run) as pilot:
        assert len(names(pilot)) >= 12
        assert "Stopped: the budget is spent" in text(pilot) and "Notice 3" not in text(pilot)
        await pilot.resize_terminal(48, 24)
        await settle(pilot)
        assert [line.split() for line in lines(pilot) if "phase" in line] == [
            ["phase", "task", "time", "result"]
        ]
        await pilot.press("i")
        assert "Notice 3" in text(pilot)


@pytest.mark.parametrize(
    ("answer", "leaving"),
    [("l", Leaving.DETACH), ("enter", Leaving.DETACH), ("s", Leaving.STOP), ("ctrl+c", Leaving.STOP)],
)
async def test_quitting_a_live_run_asks_what_becomes_of_it(every_phase, answer, leaving):
    async with opened(every_phase) as pilot:
        if answer == "l":
            for keys in (["q", "escape"], ["ctrl+c", "j", "j", "enter"]):
                await pilot.press(*keys)
                await until(lambda: not isinstance(pilot.app.screen, QuitDialog))
        await pilot.press("q")
        assert pilot.app.return_value is None
        await pilot.press(answer)
        await until(lambda: pilot.app.return_value)
    assert pilot.app.return_value is leaving
