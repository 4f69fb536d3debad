import itertools
import random
import threading
from contextlib import closing

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.engine.plan.task_cache import TaskCache, entry_of


class Data(vf.TaskData):
    tags: set[str] = set()


class Counting(vf.Taskset):
    built = 0

    def load(self):
        for idx in itertools.count() if self.INFINITE else range(50):
            self.built += 1
            yield vf.Task(Data(idx=idx, prompt=f"task {idx}"), self.config.task)


class Endless(Counting):
    INFINITE = True


def indexes(tasks):
    return [task.data.idx for task in tasks]


def test_select_builds_only_the_tasks_taken():
    taskset = Counting(vf.TasksetConfig())
    assert (indexes(taskset.select(3)), taskset.built) == ([0, 1, 2], 3)


def test_shuffle_samples_the_whole_set_with_a_fixed_seed():
    expected = list(range(50))
    random.Random(0).shuffle(expected)
    assert indexes(Counting(vf.TasksetConfig()).select(5, shuffle=True)) == expected[:5]


def test_an_infinite_taskset_needs_a_count_and_only_warns_on_shuffle(caplog):
    with pytest.raises(ValueError, match=r"infinite.*-n"):
        Endless(vf.TasksetConfig()).select()
    assert indexes(Endless(vf.TasksetConfig()).select(2, shuffle=True)) == [0, 1]
    assert "cannot be shuffled" in caplog.text


@pytest.mark.parametrize("count", [0, -1])
def test_at_least_one_task_is_taken(count):
    with pytest.raises(ValueError, match="at least 1"):
        Counting(vf.TasksetConfig()).select(count)


def test_a_key_is_of_the_content_alone():
    def key(**data):
        return entry_of(vf.Task(Data(**data))).key

    assert key(idx=1, prompt="a", tags={"x", "y"}) == key(idx=2, prompt="a", tags={"y", "x"})
    assert key(idx=1, prompt="a") != key(idx=1, prompt="b")
    assert key(idx=1, prompt="a\ud800") == key(idx=1, prompt="a\ufffd")


def test_the_cache_gives_back_tasks_with_all_that_was_put_on_them():
    class Decorated(Counting):
        def load(self):
            for task in super().load():
                if task.data.idx == 2:
                    task.lock = threading.Lock()
                yield task

    with closing(TaskCache()) as tasks:
        tasks.fill(Decorated(vf.TasksetConfig()), RunConfig.model_construct(num_tasks=4), lambda task: None)
        tasks = [tasks.task(position) for position in (3, 2, 1, 0)]
    assert [task.data for task in tasks] == [Data(idx=idx, prompt=f"task {idx}") for idx in (3, 2, 1, 0)]
    assert [hasattr(task, "lock") for task in tasks] == [False, True, False, False]


async def test_more_rollouts_than_a_run_holds_are_refused(tmp_path, endpoint):
    with pytest.raises(InputError, match="10,000,002 rollouts, and a run holds at most 10,000,000"):
        await run_in_process(tmp_path, endpoint, prompts=["a", "b"], num_rollouts=5_000_001)
