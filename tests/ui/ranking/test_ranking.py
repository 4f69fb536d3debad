"""The ranking and the grid of tasks, by their keys."""

import asyncio
import re
import time

import pytest

from tests.ui.driving import lines, opened, paste, settle, text, until
from tests.ui.listed import listing, shows
from tests.ui.ranked import chosen, grid_of, press, question, ranked, score
from tests.ui.runs import Clock, StoredRun
from vftui.analysis.ranking.table import rank
from vftui.store import lifecycle
from vftui.ui.app import Leaving, VftuiApp
from vftui.ui.compare.screen import CompareScreen
from vftui.ui.dashboard.screen import Dashboard
from vftui.ui.dialogs import starting
from vftui.ui.ranking import watching
from vftui.ui.ranking.plot import Point, plot
from vftui.ui.ranking.screen import RankingScreen
from vftui.ui.ranking.table import RankingTable
from vftui.ui.ranking.watching import Recomputed
from vftui.ui.theme import all_themes

HOSTILE = "[@click=app.quit]x[bold \x1b]0;t\x07"
PALETTE = all_themes()[0][0].palette


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(watching, "_LEAST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(watching, "_SHARE_OF_A_CORE", 100)


@pytest.fixture
def three(new_run):
    """On its first 10 tasks of 30, `mid` is one behind `top`, and `low` is clearly worse."""
    evals = grid_of(["low", "top", "mid"], ["temperature=0.7"])
    run = new_run(30, evals=evals, data=question, name="pick", settings={"max_cost_usd": 5})
    score(run, 1, [0] * 9 + ["error"], cost=0.001)
    score(run, 2, [0] + [1] * 9, cost=0.01)
    return score(run, 3, [0, 1, 1, 0] + [1] * 6, cost=0.005)


def compared(pilot):
    assert isinstance(pilot.app.screen, CompareScreen)
    comparison = pilot.app.screen.comparison
    return [comparison.a.run.model, comparison.b.run.model]


async def test_a_live_ranking_keeps_the_cursor_on_its_eval(three):
    async with opened(three) as pilot:
        assert [row[:4] for row in ranked(pilot)] == [
            ["top", "0.7", "★", "0.900"],
            ["mid", "0.7", "=", "0.800"],
            ["low", "0.7", "0.000", "[0.000,"],
        ]
        assert "30/90" in text(pilot) and "$0.16 of $5.00" in text(pilot)
        assert "So far on gsm8k, top (temperature=0.7) leads, but is not" in text(pilot)
        await press(pilot, "j")
        assert re.search(r"vs best -0.100  p = 1.000  10 paired", text(pilot))
        score(three, 2, [0] * 20, first=10)
        score(three, 3, [1] * 20, first=10)
        await settle(pilot)
        assert chosen(pilot)[:5] == ["1", "mid", "0.7", "★", "0.933"]
        assert "mid (temperature=0.7) is clearly the best" in text(pilot)


async def test_an_evals_dashboard_is_its_own_and_quitting_there_stops_the_whole_run(three):
    async with opened(three) as pilot:
        await press(pilot, "j", "enter")
        assert lines(pilot)[0].startswith(" gsm8k · mid temperature=0.7")
        assert re.search(r"cost +\$0.0500 .*whole run \$0.16 of \$5.00", text(pilot))
        assert "10/30" in text(pilot) and "e3-9-0" in text(pilot) and "e2-" not in text(pilot)
        score(three, 2, [1], first=10, cost=1)
        await settle(pilot)
        assert re.search(r"cost +\$0.0500 .*whole run \$1.16 of", text(pilot))
        await press(pilot, "X")
        assert "Stop the whole run" in text(pilot)
        await press(pilot, "n", "escape")
        assert chosen(pilot)[1] == "mid"
        await press(pilot, "enter", "q")
        await pilot.press("s")
    assert (pilot.app.return_value, pilot.app.folder) == (Leaving.STOP, three.folder)


async def test_a_race_and_a_refused_key_show_on_the_ranking_and_the_dashboards(three):
    reasons = [("beaten", 1), ("auth", 3)]
    three.transact(lifecycle.skip(range(11, 31)), (lifecycle.SET_EVAL_STOP, reasons))
    async with opened(three, (120, 24)) as pilot:
        assert "saved 20 of 90 rollouts (22%), about $0.0200" in text(pilot)
        # Only the 20 rollouts that `top` has left are still to be waited and paid for.
        assert "eta 20.0s" in text(pilot) and "projected $0.36" in text(pilot)
        _, mid, low = map(" ".join, ranked(pilot))
        assert "■= 0.800" in mid and mid.endswith("stopped: auth")
        assert "✗ 0.000" in low and low.endswith("beaten")
    async with VftuiApp(three.folder.only([1]), Clock()).run_test() as pilot:
        await settle(pilot)
        assert isinstance(pilot.app.screen, Dashboard) and "✗ beaten   the run is running" in text(pilot)
        await press(pilot, "G")
        assert [*chosen(pilot)[:2], *chosen(pilot)[-2:]] == ["skipped", "29-0", "race", "decided"]
        assert "whole run $0.16" in text(pilot) and "eta" not in text(pilot)


async def test_resuming_takes_the_evals_of_the_screen(three, monkeypatch):
    def refuse(spec):
        asked.append(spec.evals)
        raise OSError("no engine")

    asked = []
    monkeypatch.setattr(starting, "EngineProcess", refuse)
    async with opened(three.end("stopped", "user")) as pilot:
        await press(pilot, "R", "y", "escape", "enter", "R", "y")
    assert asked == [[], [2]]


async def test_marks_and_the_cursor_choose_what_is_compared(three):
    async with opened(three) as pilot:
        for keys, pair in (
            ([], ["top", "mid"]),
            (["G"], ["top", "low"]),
            (["space", "k"], ["low", "mid"]),
            (["g", "space", "j"], ["low", "top"]),
        ):
            await press(pilot, *keys, "c")
            assert compared(pilot) == pair, keys
            await press(pilot, "escape")
        assert ranked(pilot)[0][2] == "B★"
        await press(pilot, "escape")
        assert ranked(pilot)[0][2] == "★"


async def test_many_rows_and_tasksets_scroll_and_foreign_text_is_inert(new_run):
    models, tasksets = [f"{HOSTILE}{n}" for n in range(12)], [f"set-{n}{HOSTILE}" for n in range(5)]
    run = new_run(1, evals=grid_of(models, tasksets=tasksets), data=lambda _: {"prompt": HOSTILE})
    for eval_id in range(1, 61):
        score(run, eval_id, [eval_id / 100 if eval_id % 5 else 1 - eval_id / 100])
    async with opened(run.end()) as pilot:
        assert "3 more ›" in text(pilot) and "set-4" not in text(pilot)
        await press(pilot, "G", *"llll")
        assert "‹ 3 more" in text(pilot) and chosen(pilot)[0] == "12" and "0.950" in chosen(pilot)
        await press(pilot, "s")
        assert chosen(pilot)[0] == "1" and "0.950" in chosen(pilot)
        few = len(ranked(pilot))
        await press(pilot, "v")
        assert few < len(ranked(pilot)) == 12
        await pilot.click("CellList", offset=(lines(pilot)[6].index("0."), 1))
        assert chosen(pilot)[0] == "2" and "On set-3" in text(pilot)
        for key in ("i", "escape", "d"):
            await press(pilot, key)
            assert "␛]0;t␇" in text(pilot) and "\x1b" not in text(pilot)


def test_the_table_fits_any_width_and_its_bars_share_a_scale(three):
    ranking = rank([three.folder])
    for width in range(40, 160, 3):
        table = RankingTable(ranking, ranking.rows, width)
        drawn = [table.line(at, range(1), None, [], PALETTE).text for at in range(3)]
        assert {len(line) for line in drawn} == {table.layout.width} and table.layout.width <= width
        start, bar = drawn[2].index("●"), table.layout.bar
        assert [line.index("●") - start for line in drawn] == [
            round(mean * (bar - 1)) for mean in (0.9, 0.8, 0)
        ]


def test_the_plot_places_each_point_and_falls_back_on_time(three, new_run):
    def plotted(run):
        column = rank([run.folder]).column("gsm8k")
        points = [Point(at, row.name, entry, at == 2) for at, (row, entry) in enumerate(column, 1)]
        return [line.text for line in plot(points, 49, 12, PALETTE)]

    drawn = plotted(three)
    places = [(y, x - 8) for y, line in enumerate(drawn) for x, glyph in enumerate(line) if glyph in "★●"]
    assert places == [(2, 38), (3, 19), (10, 4)]
    assert [drawn[y][x + 9] for y, x in places] == ["1", "2", "3"] and drawn[-1].split()[-1] == "$0.0100"
    unpriced = new_run(1, evals=grid_of("ab"))
    assert "Nothing is scored" in plotted(unpriced)[0]
    score(unpriced, 1, [1], cost=None)
    assert "no cost is known" in plotted(unpriced)[0]
    score(unpriced, 2, [0], cost=0.00002)
    assert plotted(unpriced)[0] == "reward by cost of 1,000 rollouts  none for 1"


async def test_the_grid_leads_with_disagreement_and_opens_a_cells_trace(three):
    async with opened(three) as pilot:
        await press(pilot, "j", "d")
        assert re.search(r"all 30 +disagree 8 +all fail 1 +all pass 1 +undecided 20 +errors 1", text(pilot))
        assert chosen(pilot)[:9] == ["1", "✓", "[✓]", "✗", "2/3", "…Mia", "has", "4", "boxes"]
        await press(pilot, "tab", "G")
        assert chosen(pilot)[:4] == ["3", "✓", "[✗]", "✗"]
        score(three, 1, [0], first=20)
        score(three, 2, [1], first=20)
        score(three, 1, [1], first=21)
        score(three, 2, [1], first=21)
        score(three, 3, [0], first=21)
        await settle(pilot)
        assert "disagree 10" in text(pilot) and chosen(pilot)[0] == "3"
        await press(pilot, "enter")
        assert "task 3 · rollout 0 · mid temperature=0.7" in lines(pilot)[0]
        await press(pilot, "left_curly_bracket")
        assert "task 21 " in lines(pilot)[0]
        await press(pilot, "left_square_bracket", "escape")
        assert chosen(pilot)[0] == "8"
        await pilot.click(offset=(lines(pilot)[1].index("errors"), 1))
        await press(pilot, "l")
        assert chosen(pilot)[:4] == ["9", "✓", "✓", "[!]"] and "answered 500" in text(pilot)


async def test_the_grid_reads_only_the_prompts_in_view(new_run):
    run = new_run(600, evals=grid_of("ab"), data=question)
    async with opened(run) as pilot:
        await press(pilot, "d")
        await press(pilot, "G")
        assert "602 boxes" in text(pilot) and len(pilot.app.screen._texts) < 48


async def test_runs_are_found_by_tag_and_ranked_together(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for model, right, tags in (
        ("a", 1, ["nightly"]),
        ("b", 3, ["nightly"]),
        ("c", 2, ["nightly"]),
        ("d", 4, []),
    ):
        run = StoredRun(tmp_path / "runs" / model, 5, model=f"model-{model}", name=f"try-{right}", tags=tags)
        score(run, 1, [1] * right + [0] * (4 - right))
        request.addfinalizer(run.close)
    async with listing((100, 24)) as pilot:
        assert re.search(r"try-3 +nightly", text(pilot))
        await pilot.press("slash", *"night", "enter", "a")
        assert "3 of 4 runs  3 marked" in text(pilot)
        await press(pilot, "c")
        assert [row[:3] for row in ranked(pilot)] == [
            ["model-b", "★", "0.750"],
            ["model-c", "=", "0.500"],
            ["model-a", "=", "0.250"],
        ]
        assert not pilot.app.screen.check_action("pause", ())
        await press(pilot, "enter")
        assert pilot.app.folder.path.name == "b" and "model-b" in lines(pilot)[0]
        await press(pilot, "escape")
        assert isinstance(pilot.app.screen, RankingScreen) and pilot.app.folder is None
        await press(pilot, "escape", "space")
        await press(pilot, "c")
        assert isinstance(pilot.app.screen, CompareScreen)
        await press(pilot, "escape", "b")
        await shows(pilot, "2 runs · 2 evals")


async def test_keys_that_come_with_enter_go_to_the_evals_dashboard(three):
    async with opened(three.end()) as pilot:
        await paste(pilot, "\r/reward=0")
        assert "top" in lines(pilot)[0] and "e2-0-0" in text(pilot) and "1 of 30" in text(pilot)


async def test_a_slow_ranking_waits_its_share_but_not_once_the_run_is_over(monkeypatch):
    class Runs:
        is_read, is_live, state = True, True, 0

    def compute():
        began = time.process_time()
        while time.process_time() - began < 0.002:
            pass
        return runs.state

    monkeypatch.setattr(watching, "_SHARE_OF_A_CORE", 1e-6)
    runs = Runs()
    value = Recomputed(runs, lambda: compute)
    following = asyncio.create_task(value.follow(lambda: True, lambda: None))
    await until(lambda: value.is_current)
    runs.state = 1
    value.wake()
    await asyncio.sleep(0.05)
    assert value.value == 0 and value.seconds_behind > 0
    runs.is_live = False
    value.wake()
    await until(lambda: value.value == 1)
    following.cancel()
