import re

import pytest

from tests.ui.driving import lines, opened, paste, settle, text, type_slowly
from tests.ui.trace.test_trace import HOSTILE, assert_inert
from tests.ui.traces import press, push_compare, second_attempt, two_runs
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.compare.screen import CompareScreen


def tasks(pilot):
    return re.findall(r"^[▌ ]. (lost|won|unscored|tied|only in .) +(\d+)", text(pilot), re.MULTILINE)


async def test_regressions_come_first_and_open_side_by_side(new_run):
    a, b = two_runs(new_run)
    async with opened(a, (120, 30)) as pilot:
        await push_compare(pilot, a, b)
        assert [number for _, number in tasks(pilot)] == list("201435")
        assert re.search(r"B − A -0\.125 +95% CI .* no clear difference", text(pilot))
        assert "the task sets differ: 5 tasks in both, 0 only in A, 1 only in B" in text(pilot)
        assert re.search(
            r"lost +2 +1\.00 +0\.00 +-1\.00 +\$0\.0012 +\$0\.0012 +10\.9s +10\.9s +A train", text(pilot)
        )
        await press(pilot, "j", "enter")
        await settle(pilot)
        assert re.search(r"A 0-0 · old-model.*B 0-1 · new-model", text(pilot))
        assert re.search(r"covers 320 km.*covers 480 km", text(pilot))
        for side, shown in (
            ("l", "A 0-0.*B 0-0"),
            ("left", "A 0-1.*B 0-0"),
            ("right", "A 0-1.*B 0-1"),
            ("h", "A 0-0.*B 0-1"),
        ):
            await press(pilot, side, "r")
            assert re.search(shown, text(pilot)), side
        await press(pilot, *"]]]]]")
        assert "This task is not in A." in text(pilot)
        await press(pilot, "[", "[", "escape")
        assert "▌? unscored" in text(pilot)
        await press(pilot, "d")
        assert re.search(r"model\s+A +old-model\s+B +new-model", text(pilot))
        await press(pilot, "escape", "s")
        assert tasks(pilot)[0] == ("lost", "1") and tasks(pilot)[-1] == ("only in A", "5")
        await press(pilot, "escape")
        assert not isinstance(pilot.app.screen, CompareScreen)


async def test_a_live_run_is_read_again_and_its_text_is_inert(new_run):
    a, b = new_run(1, model=HOSTILE, title=HOSTILE), new_run(1)
    a.rollout(0).answer(HOSTILE).score(1, name=HOSTILE)
    async with opened(a.end(), (200, 20)) as pilot:
        await push_compare(pilot, a, b)
        assert "no task was scored in both runs" in text(pilot)
        b.rollout(0).answer().score(0)
        b.commit()
        await press(pilot, "r")
        assert tasks(pilot) == [("lost", "0")]
        for keys, times in (([], 3), (["d"], 2), (["escape", "enter"], 2)):
            await press(pilot, *keys)
            await settle(pilot)
            assert_inert(pilot, times)


async def test_unknown_costs_take_no_columns_and_escape_leaves_an_earlier_attempt(new_run):
    a, b = new_run(2), new_run(1)
    a.rollout(0).answer(cost=None).score(1)
    a.rollout(1).answer(cost=None).answer(cost=None).score(1)
    second_attempt(b).answer(cost=None).score(0)
    async with opened(a.end()) as pilot:
        [headings] = [line for line in lines(pilot) if line.split()[:2] == ["phase", "task"]]
        assert "cost" not in headings and "in/out" in headings
        await push_compare(pilot, a, b.end())
        assert "time B" in text(pilot) and "cost" not in text(pilot) and "$?" not in text(pilot)
        await press(pilot, "enter", "l", "7", "o", "j", "enter")
        assert "A first try." in text(pilot)
        await press(pilot, "escape")
        assert "A first try." not in text(pilot) and "B 0-0" in text(pilot)


async def test_a_tiny_reward_is_not_cut_short(new_run):
    a, b = new_run(1), new_run(1)
    a.rollout(0).answer().score(0.00041)
    b.rollout(0).answer().score(0)
    async with opened(a.end()) as pilot:
        await push_compare(pilot, a, b.end())
        assert re.search(r"lost +0 +0\.00041 +0\.00 +-0\.00041 ", text(pilot))


async def test_a_run_that_cannot_be_read_says_so(new_run, tmp_path):
    a, b = new_run(1).end(), new_run(1).end()
    b.folder = RunFolder(tmp_path / "gone")
    async with opened(a, (200, 20)) as pilot:
        await push_compare(pilot, a, b)
        await press(pilot, "enter", "d", "j")
        assert "gone" in lines(pilot)[1]


async def test_a_filter_compares_only_what_matches(new_run):
    a, b = (new_run(12, data=lambda n: {"n": n, "subject": ["law", "art"][n % 2]}) for _ in "ab")
    for task in range(12):
        a.rollout(task).answer().score(int(task != 1))
        b.rollout(task).answer().score(task % 2)
    async with opened(a.end()) as pilot:
        await push_compare(pilot, a, b.end())
        assert re.search(r"p = 0\.125 +no clear difference", text(pilot))
        assert "with 12 tasks, a difference under about" in text(pilot)
        await paste(pilot, "/subject=law")
        assert re.search(r"p = 0\.031 +B is worse", text(pilot)) and "6 tasks" in lines(pilot)[-2]
        await press(pilot, "down", "enter", "s")
        assert "esc clear" in lines(pilot)[-1]
        assert "B is better" in text(pilot) and [number for _, number in tasks(pilot)][:2] == ["0", "2"]
        await paste(pilot, "/x")
        assert "No task matches the filter" in text(pilot) and not tasks(pilot)
        await press(pilot, "escape")
        await settle(pilot)
        assert len(tasks(pilot)) == 12


@pytest.mark.parametrize("type_in", [paste, type_slowly])
@pytest.mark.parametrize(
    ("term", "why"), [("nope>1", "a field 'nope'"), ("turns<1x", "turns takes a number")]
)
async def test_a_wrong_filter_gives_its_reason_and_no_verdict_at_any_speed(new_run, type_in, term, why):
    a, b = two_runs(new_run)
    async with opened(a) as pilot:
        await push_compare(pilot, a, b)
        await type_in(pilot, f"/{term}\r")
        assert why in lines(pilot)[1] and "p = " not in text(pilot) and not tasks(pilot)
        await paste(pilot, "/" + "\x7f" * len(term) + "task:2")
        assert tasks(pilot) == [("lost", "2")] and why not in text(pilot)


async def test_a_run_of_several_evals_is_refused_with_their_names(new_run):
    run = new_run(1, evals=[{"model": "a"}, {"model": "b"}]).end()
    async with opened(new_run(1).end(), (200, 20)) as pilot:
        await push_compare(pilot, run, run)
        assert "holds several evals" in text(pilot) and f"{run.folder.path.name}:b" in text(pilot)
