import threading

import pytest

import vftui as vf
from tests.in_process import run_in_process, until
from vftui.core.errors import InputError


class Ranked(vf.Task):
    @vf.reward
    async def own(self, trace):
        if trace.task.data.prompt == "fragile" and trace.id.endswith("-1"):
            raise RuntimeError("broke")
        return 1

    @vf.group_reward(weight=2)
    async def rank(self, task, traces):
        if task.prompt == "short":
            return [1]
        if task.prompt == "nan":
            return [1, 1, float("nan")]
        return [sorted(int(t.last_reply) for t in traces).index(int(trace.last_reply)) for trace in traces]


async def test_a_group_is_scored_together_even_one_rollout_at_a_time(tmp_path, endpoint):
    waiting = []
    engines = []

    async def watch(engine):
        engines.append(engine)

    def script(call):
        waiting.append([(row.phase, row.note) for row in engines[0].reader.rollouts() if row.note])
        return str(call.number)

    endpoint.script = script
    keys = {"num_rollouts": 3, "max_concurrent": 1}
    run = await run_in_process(tmp_path, endpoint, task=Ranked, prompts=["a", "b"], watch=watch, **keys)
    assert [row.rewards for row in run.rows] == [{"own": 1, "rank": rank} for rank in (0, 2, 4)] * 2
    assert waiting == [[("scoring", "waiting for its group")] * count for count in (0, 1, 2)] * 2
    # A member's clock stops while it waits.
    assert run.rows[0].timing.scoring.end <= run.rows[1].timing.boot.start


async def test_a_failure_leaves_its_whole_group_unscored_and_no_other(tmp_path, endpoint):
    endpoint.script = lambda call: str(call.number)
    run = await run_in_process(
        tmp_path, endpoint, task=Ranked, prompts=["fragile", "short", "nan", "a"], num_rollouts=3
    )
    kinds = [row.error and row.error.type for row in run.rows]
    assert kinds == ["GroupError", "TaskError", "GroupError", *["TaskError"] * 6, None, None, None]
    assert "1 scores for 3 rollouts" in run.rows[3].error.message
    assert [row.reward for row in run.rows[:9]] == [None] * 9


async def test_a_group_needs_two_rollouts(tmp_path, endpoint):
    with pytest.raises(InputError, match="Set -r to 2 or more"):
        await run_in_process(tmp_path, endpoint, task=Ranked)


async def test_a_blocking_reward_stalls_no_other_rollout(tmp_path, endpoint):
    release = threading.Event()

    class Blocking(vf.Task):
        @vf.reward
        def slow(self, task):
            return task.idx == 40 or release.wait(60)

    async def watch(engine):
        await until(lambda: engine.reader.rollout(41).done, "the last rollout to overtake 40 blocked ones")
        release.set()

    endpoint.script = "fine"
    run = await run_in_process(tmp_path, endpoint, task=Blocking, prompts=["Hi"] * 41, watch=watch)
    assert run.json["reward"]["mean"] == 1
