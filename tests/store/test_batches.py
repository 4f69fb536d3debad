import sqlite3
from contextlib import closing

import pytest

import vftui as vf
from tests.ui.runs import task_entry
from vftui.core.errors import StoreError
from vftui.core.traces.trace import TraceTask
from vftui.store import lifecycle
from vftui.store.recorder import Recorder
from vftui.store.writer import open_writer


def stored(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("count", [1, 2, 32, 33, 70])
async def test_each_row_of_a_batch_gets_its_own_state_and_a_stale_attempt_gets_none(tmp_path, count):
    path, ids = tmp_path / "run.db", range(1, count + 1)
    async with open_writer(path, create=True) as writer:
        await writer.transact(lifecycle.add_rollouts((task, 1, 0) for task in ids))
        for rollout in ids:
            trace = vf.Trace(task=TraceTask("T", vf.TaskData(idx=0, prompt="")))
            Recorder(writer, rollout, 1, trace).show(f"note {rollout}")
            Recorder(writer, rollout, 0, trace).show("stale")
    changed = stored(path, f"SELECT id, note FROM rollouts WHERE seq > {count} ORDER BY seq")
    assert changed == [(rollout, f"note {rollout}") for rollout in ids]
    assert stored(path, "SELECT name FROM sqlite_master WHERE type IN ('view', 'trigger')") == []


async def test_a_batch_that_fails_at_its_last_row_stores_nothing(tmp_path):
    path = tmp_path / "run.db"
    tasks = [(number, str(number), task_entry(number, None, None)) for number in range(40)]
    async with open_writer(path, create=True) as writer:
        with pytest.raises(StoreError, match="UNIQUE"):
            await writer.transact(*lifecycle.add_tasks([*tasks, tasks[0]]))
        await writer.transact(*lifecycle.add_tasks(tasks[-1:]))
    assert stored(path, "SELECT id FROM tasks") == [(39,)]
