"""A value that cannot be stored fails its own rollout, and a writer that fails all the same stops the run."""

import asyncio
import datetime
import enum
import itertools
import math

import pytest

import vftui as vf
from tests.in_process import run_in_process, until
from vftui.core.errors import Error
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import Trace, TraceTask
from vftui.engine.executors.worker import RemoteSink
from vftui.store import lifecycle
from vftui.store.recorder import Recorder


class Why(enum.Enum):
    SOLVED = "solved"


class Word(enum.StrEnum):
    SOLVED = "solved"


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no")


def with_bad_content(trace):
    message = vf.UserMessage(content="fine")
    message.content = 17
    trace.nodes.append(MessageNode(parent=0, message=message))


BAD = {
    "Why.SOLVED": lambda trace: setattr(trace, "stop_condition", None) or trace.stop(Why.SOLVED),
    "ValueError()": lambda trace: trace.errors.append(ValueError()),
    "traceback=[]": lambda trace: trace.errors.append(Error("A", "b", traceback=[])),
    "trace.errors is None": lambda trace: setattr(trace, "errors", None),
    "trace.info is ['a']": lambda trace: setattr(trace, "info", ["a"]),
    "Unprintable": lambda trace: trace.stamp(odd=Unprintable()),
    "trace.state is 5": lambda trace: setattr(trace, "state", 5),
    "source=None": lambda trace: trace.log(None, "text"),
    "b'bytes'": lambda trace: trace.log("mine", b"bytes"),
    "'a line'": lambda trace: trace.logs.append("a line"),
    "trace.logs is None": lambda trace: setattr(trace, "logs", None),
    "'a node'": lambda trace: trace.nodes.append("a node"),
    "parent=99": lambda trace: trace.nodes.append(
        MessageNode(parent=99, message=vf.UserMessage(content="a"))
    ),
    "content=17": with_bad_content,
    "Why.SOLVED: ": lambda trace: trace.nodes.append(
        MessageNode(parent=0, message=vf.UserMessage(content="a"), label=Why.SOLVED)
    ),
    "'a call'": lambda trace: trace.calls.append("a call"),
    "trace.timing is None": lambda trace: setattr(trace, "timing", None),
    "trace.timing is Timing": lambda trace: setattr(trace.timing.boot, "start", datetime.date(2020, 1, 1)),
    "reward 'odd' is nan": lambda trace: trace.rewards.update(odd=math.nan),
}
LOOP = []
LOOP.append(LOOP)
ODD_BUT_FINE = {
    "text enum": lambda trace: setattr(trace, "stop_condition", Word.SOLVED),
    "loop": lambda trace: trace.stamp(odd=LOOP),
    "endless": lambda trace: trace.stamp(odd=itertools.count()),
    "huge": lambda trace: trace.stamp(odd=10**5000),
    "object": lambda trace: trace.stamp(odd={(1, 2): object()}),
}


def spoil(trace):
    (BAD | ODD_BUT_FINE).get(trace.task.data.prompt, lambda trace: None)(trace)


class InFinalize(vf.Task):
    async def finalize(self, trace):
        spoil(trace)
        await asyncio.sleep(0.05)  # The writer gets a turn while the value is there.

    @vf.reward
    async def one(self):
        return 1


class InReward(vf.Task):
    @vf.reward
    async def one(self, trace):
        spoil(trace)
        return 1


@pytest.mark.parametrize("task", [InFinalize, InReward])
async def test_a_bad_value_fails_its_own_rollout(tmp_path, endpoint, task):
    endpoint.script, prompts = "paid for", [*BAD, *ODD_BUT_FINE, "plain"]
    run = await run_in_process(tmp_path, endpoint, task=task, prompts=prompts)
    assert (run.code, run.json["status"]) == (1, "finished")
    for prompt, row, trace in zip(prompts, run.rows, run.traces, strict=True):
        assert [call.reply.content for call in trace.calls] == ["paid for"], prompt
        if prompt in BAD:
            assert (row.phase, row.reward) == ("error", None), prompt
            assert prompt in row.error.message
        else:
            assert (row.phase, row.reward) == ("success", 1), prompt


@pytest.mark.parametrize("named", BAD)
async def test_a_workers_rows_hold_no_bad_value(named):
    outbox, trace = RemoteSink(), Trace(task=TraceTask("Task", vf.TaskData(idx=0, prompt="a")))
    trace.nodes.append(MessageNode(parent=None, message=vf.UserMessage(content="a")))
    BAD[named](trace)
    Recorder(outbox, 1, 1, trace).save()
    kinds = {type(value) for row in outbox.report.writes.values() for value in row}
    assert kinds <= {str, int, float, bool, bytes, type(None)}


def kill_the_writer(engine):
    [work] = [task for task in asyncio.all_tasks() if task.get_coro().__qualname__ == "Writer._work"]
    work.cancel()


@pytest.mark.parametrize(
    "harm",
    [
        lambda engine: engine.writer.put(lifecycle.SET_RESAMPLED, None, (object(),)),
        lambda engine: engine.writer.put(lifecycle.SET_RESAMPLED, None, lambda: 1 / 0),
        kill_the_writer,
    ],
)
async def test_a_writer_that_fails_stops_the_run(tmp_path, endpoint, harm):
    harmed = []

    async def script(call):
        await until(lambda: harmed)
        return "paid for"

    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 2)
        harmed.append(harm(engine))

    endpoint.script = script
    run = await run_in_process(tmp_path, endpoint, prompts="abcdef", max_concurrent=2, watch=watch)
    assert (run.code, run.json["stop_reason"], len(endpoint.calls)) == (70, "internal_error", 2)
    assert [call.reply.content for trace in run.traces for call in trace.calls] == ["paid for"] * 2
    log = run.folder.log.read_text()
    assert "kept a record from being stored" in log and "Free some space" not in log
