import random

import pytest

from tests.ui.runs import StoredRun
from vftui.analysis.following import FollowedRun
from vftui.analysis.tally import Tally, summarise
from vftui.core.calls import Spend
from vftui.core.errors import Error
from vftui.core.timing import Phase, Span, Timing
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow


@pytest.fixture
def info(stored):
    with RunReader(stored("one", [({}, [1])])) as reader:
        return reader.info()


def any_row(draw, number, reward):
    phase = draw.choice([*Phase, *[Phase.SUCCESS] * 9])
    value = reward() if phase is Phase.SUCCESS else None
    return RolloutRow(
        id=number,
        task_id=number // 4,
        task_ref=str(number // 4),
        counted=draw.random() > 0.1,
        resampled=draw.random() < 0.1,
        phase=phase,
        note=draw.choice([None, "build"]),
        timing=Timing(boot=Span(0, draw.random()), running=Span(1, 1 + draw.random()), model_seconds=0.1),
        stop_condition=draw.choice(["max_turns", "agent_completed"]),
        truncated=draw.random() < 0.3,
        reward=value,
        rewards={} if value is None else {draw.choice("ab"): value},
        metrics={draw.choice("xy"): draw.gauss(0, 1e9)},
        error=Error(draw.choice("EF"), draw.choice("mn"), "setup") if phase is Phase.ERROR else None,
        agent=Spend(1, 0, 1, 1, draw.randrange(999), cost_pico=draw.randrange(10**9)),
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_adds_and_removes_gives_the_same_digits(info, seed):
    draw = random.Random(seed)
    reward = draw.random if seed % 2 else lambda: float(draw.randint(0, 1))
    kept = [any_row(draw, number, reward) for number in range(80)]
    passing = [any_row(draw, number, draw.random) for number in range(100)]
    tally, added = Tally(), set()
    steps = [*kept, *passing, *passing]
    draw.shuffle(steps)
    for row in steps:
        (tally.remove if id(row) in added else tally.add)(row)
        added.add(id(row))
        if draw.random() < 0.05:
            tally.summary(info)
    straight = Tally.of(info, kept)
    assert tally.summary(info) == straight.summary(info)
    assert (tally.notes, tally.reward_counts) == (straight.notes, straight.reward_counts)


def test_huge_rewards_do_not_overflow(info):
    rows = [
        RolloutRow(id=n, task_id=n // 2, task_ref="", phase=Phase.SUCCESS, reward=reward)
        for n, reward in enumerate([1e308, 1e308, 1e308, 0.0])
    ]
    summary = Tally.of(info, rows).summary(info)
    assert (summary.mean, summary.ci95) == (pytest.approx(7.5e307), None)


def test_a_pass_rate_says_when_errors_left_it_fewer_tasks(stored, vftui):
    with RunReader(stored("a", [({}, [1, 0]), ({}, [0, None])])) as reader:
        assert summarise(reader).pass_tasks == {1: 2, 2: 1}
    assert "k=2 is over the 1 task with 2 scored" in vftui("report", "a")


@pytest.mark.parametrize("seed", range(4))
def test_following_a_run_equals_reading_it_whole(tmp_path, seed):
    draw = random.Random(seed)
    run = StoredRun(tmp_path / "run", 6, 2)
    moves = [
        lambda rollout: rollout.reach(Phase.RUNNING, "waiting on 429"),
        lambda rollout: rollout.answer(),  # Paid for, and pending again.
        lambda rollout: rollout.answer().judge().score(draw.random()),
        lambda rollout: rollout.fail(Phase.SETUP, "no"),
        lambda rollout: rollout.cancel(),
    ]
    with RunReader(run.folder) as reader:
        followed = FollowedRun(reader)
        for _ in range(30):
            draw.choice(moves)(run.rollout(draw.randrange(6), draw.randrange(2)))
            run.commit()
            while not followed.catch_up():
                pass
            assert followed.summary() == summarise(reader)
    run.close()
