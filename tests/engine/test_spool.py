import gc
import random
import threading
import weakref
from contextlib import closing

import pytest

import vftui as vf
from vftui.config.select import SelectConfig
from vftui.core.errors import InputError
from vftui.tasks.selecting import stream_tasks
from vftui.tasks.spool import TaskSpool


class WithOwnAttributes(vf.Task):
    def __init__(self, idx, **attributes):
        super().__init__(vf.TaskData(idx=idx, prompt=f"task {idx}", name=f"n{idx}"))
        vars(self).update(attributes)


class Slotted(WithOwnAttributes):
    __slots__ = ("slot",)


class Fifty(vf.Taskset):
    def load(self):
        return (WithOwnAttributes(idx, answer=str(idx)) for idx in range(50))


def test_a_spooled_task_leaves_memory_and_comes_back_with_the_objects_that_it_shared():
    lock, cache, corpus = threading.Lock(), {}, "x" * 2000
    with closing(TaskSpool()) as spool:
        held = []
        for idx in range(4):
            task = WithOwnAttributes(idx, lock=lock, cache=cache, corpus=corpus, choices=("a", str(idx)))
            held.append(weakref.ref(task.data))
            spool.append(task)
        del task
        assert [data() for data in held[:3]] == [None] * 3
        for idx in (2, 0, 3, 1):
            task = spool[idx]
            assert (type(task), task.data.prompt) == (WithOwnAttributes, f"task {idx}")
            assert (task.choices, task.corpus) == (("a", str(idx)), corpus)
            assert task.lock is lock and task.cache is cache


def test_a_task_that_is_more_than_its_attributes_comes_back_as_itself():
    class Local(vf.TaskData):
        """No pickle can name it."""

    with closing(TaskSpool()) as spool:
        circular, slotted = WithOwnAttributes(0), Slotted(1)
        circular.helpers, slotted.slot = [circular], 7
        for task in (circular, slotted, vf.Task(Local(idx=2, prompt="local")), WithOwnAttributes(3)):
            spool.append(task)
        del circular, slotted, task
        gc.collect()
        assert spool[0].helpers[0] is spool[0]
        assert (spool[1].slot, spool[2].data.prompt, spool[3].data.idx) == (7, "local", 3)


def taken(num_tasks=None, shuffle=False, seed=0, **select):
    tasks = stream_tasks(Fifty(vf.TasksetConfig()), num_tasks, shuffle, seed, SelectConfig(**select))
    return [int(task.answer) for task in tasks]


def test_a_seed_picks_the_tasks_that_stored_runs_have():
    assert taken(5, shuffle=True) == [43, 1, 28, 14, 36]
    expected = list(range(0, 50, 2))
    random.Random(7).shuffle(expected)
    assert taken(6, shuffle=True, seed=7, include={"idx": "::2"}, skip=3) == expected[3:9]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"include": {"names": ["absent"]}}, "select.include matches none of the 50 tasks of 'Fifty'"),
        ({"include": {"idx": "50:60"}}, "select.include matches none of the 50 tasks"),
        ({"include": {"idx": 3}, "exclude": {"names": ["n3"]}}, "select.exclude removes every task"),
        ({"skip": 50}, "select.skip is 50, which leaves none of the 50 tasks"),
    ],
)
def test_a_selection_that_leaves_nothing_names_its_key(select, message, shuffle):
    with pytest.raises(InputError, match=message):
        taken(shuffle=shuffle, **select)


def test_a_selected_name_that_no_task_has_is_told(caplog):
    assert taken(include={"names": ["n1", "m2"]}) == [1]
    assert caplog.messages == ["select.include.names: 'Fifty' has no m2."]
