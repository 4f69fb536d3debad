"""Active rollouts stay in view while the table follows a live run."""

from tests.ui.driving import cursor, names, opened, settle, text
from vftui.core.timing import Phase


def play(run, tasks, stuck=()):
    for task in tasks:
        rollout = run.rollout(task, at=task / 100)
        rollout.reach(Phase.RUNNING) if task in stuck else rollout.score(1)
    return run.commit()


async def test_three_stuck_rollouts_of_twenty_are_in_view_and_can_be_reached(new_run):
    run = play(new_run(20), range(20), stuck={0, 1, 4})
    async with opened(run) as pilot:
        shown = ["0-0", "1-0", "4-0", *(f"{task}-0" for task in range(10, 20))]
        assert names(pilot) == shown and text(pilot).count("↑ running") == 3
        await pilot.press("j", "j")
        assert (cursor(pilot), names(pilot)) == ("4-0", shown)
        await pilot.click("RolloutTable", offset=(20, 2))
        assert (cursor(pilot), names(pilot)) == ("1-0", shown)
        await pilot.press("g")
        assert names(pilot) == [f"{task}-0" for task in range(13)] and "↑" not in text(pilot)
        await pilot.press("f")
        assert names(pilot) == shown
        play(run, [1])
        await settle(pilot)
        assert names(pilot)[:3] == ["0-0", "4-0", "9-0"]


async def test_with_more_active_than_lines_the_oldest_and_the_newest_are_shown(new_run):
    run = play(new_run(400), range(300), stuck={3, *range(260, 300)})
    async with opened(run) as pilot:
        assert names(pilot) == [f"{task}-0" for task in (3, *range(260, 265), *range(294, 300))]
        assert "⋮ 29 more active" in text(pilot) and cursor(pilot) in names(pilot)
        play(run, range(260, 299))
        await settle(pilot)
        assert (names(pilot)[0], names(pilot)[-2:]) == ("3-0", ["299-0", "300-0"])
        assert "more active" not in text(pilot)
        run.crash()
        await settle(pilot)
        assert "↑" not in text(pilot)
