"""Builds runs for the app to show, through the real store."""

import asyncio
import contextlib
import threading

from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error
from vftui.core.interventions import Intervention
from vftui.core.messages import AssistantMessage, SystemMessage, ToolCall, ToolMessage, UserMessage
from vftui.core.task_data import TaskData
from vftui.core.text import content_key, to_json_text
from vftui.core.timing import TIMED_PHASES, Phase, Span
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import Trace, TraceTask
from vftui.store import lifecycle
from vftui.store.lifecycle import TaskEntry
from vftui.store.recorder import Recorder
from vftui.store.rows import EvalInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import open_writer

START = 1_700_000_000.0
SECONDS = {Phase.BOOT: 0.4, Phase.SETUP: 1.1, Phase.RUNNING: 8.2, Phase.FINALIZE: 0.3, Phase.SCORING: 0.9}
QUESTION = "A train covers 120 km in an hour and a half. How far does it go in four hours?"
TRACEBACK = """Traceback (most recent call last):
  File "tasks.py", line 31, in setup
    await runtime.run(["git", "clone", self.data.repo])
"""


def task_entry(idx, title, own):
    """Tasks with the same data of their own have the same key."""
    key = f"key{idx}" if own is None else content_key(own)
    data = {"idx": idx, "prompt": QUESTION} if own is None else {"idx": idx, "prompt": "?", **own}
    return TaskEntry(idx, key, key, title, "Task", to_json_text(data), *lifecycle.index_fields(data))


def eval_info(number, config, settings, model, taskset=None, variant="", vary=None, stop_reason=None, **spec):
    name = ",".join(filter(None, [model, taskset, variant]))
    spec |= {"taskset_name": taskset, "variant": variant, "vary": vary}
    return EvalInfo(number, name, spec, config | {"model": model}, settings, {}, stop_reason)


def engine_row(owner, started):
    return lifecycle.new_row("engines", owner=owner, version="0", pid=1, started=started, heartbeat=started)


class Clock:
    """Stands still until a test moves it. `seconds` counts from the start of the run."""

    def __init__(self, seconds=30.0):
        self.seconds = seconds

    def __call__(self):
        return START + self.seconds


class StoredRun:
    """Plays the engine's part: it holds the run's lock, so the run is live until `end` or `crash`.

    Its writer has a loop of its own, so it can be used from plain tests and from inside the app's loop.
    """

    def __init__(
        self,
        path,
        tasks=4,
        rollouts=1,
        *,
        model="my-model",
        notices=(),
        title=None,
        settings=None,
        data=None,
        evals=(),
        name=None,
        tags=(),
    ):
        """Each of `evals` is a table with a `model`, and perhaps a `taskset`, `variant`, `vary`, `roles` or
        `stop_reason`.
        """
        path.mkdir(parents=True)
        self.folder = RunFolder(path)
        self.tasks, self.rollouts = tasks, rollouts
        self.notices = to_json_text(list(notices))
        self._queued = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = contextlib.AsyncExitStack()
        self._stack.enter_context(self.folder.owned())
        self._writer = self._wait(self._stack.enter_async_context(open_writer(self.folder.database, True)))
        config = {
            "model": model,
            "pass_threshold": 1.0,
            "taskset": {"id": "dataset", "path": "data/gsm8k.jsonl"},
            "harness": {"id": "null", "runtime": {"type": "subprocess"}},
            **(settings or {}),
        }
        entries = [(n + 1, str(n), task_entry(n, title, data(n) if data else None)) for n in range(tasks)]
        infos = [
            eval_info(number, config, settings or {}, **each)
            for number, each in enumerate(evals or [{"model": model}], 1)
        ]
        self.transact(
            lifecycle.new_row(
                "run",
                id=path.name,
                name=name,
                tags=list(tags),
                uid="uid",
                created=START,
                concurrency=8,
                cwd="/",
                notices=self.notices,
            ),
            *map(lifecycle.save_eval, infos),
            engine_row("owner", START),
            *lifecycle.add_tasks(entries),
            lifecycle.add_rollouts(
                (n + 1, each.id, k) for each in infos for n in range(tasks) for k in range(rollouts)
            ),
        )

    def rollout(self, task, number=0, *, at=0.0, attempt=1, eval_id=1):
        """A rollout that boots `at` seconds into the run."""
        return StoredRollout(
            self, task, ((eval_id - 1) * self.tasks + task) * self.rollouts + number + 1, START + at, attempt
        )

    def put(self, sql, key, row):
        self._queued.append((sql, key, row))

    def transact(self, *steps):
        async def commit():
            for write in queued:
                self._writer.put(*write)
            await self._writer.transact(*steps)

        queued, self._queued = self._queued, []
        self._wait(commit())

    def commit(self):
        self.transact()
        return self

    def end(self, status="finished", reason=None, note=None, at=30.0):
        self.transact((lifecycle.UPDATE_STATUS, [(status, reason, note, 8, self.notices)]))
        return self.crash(at)

    def crash(self, at=30.0):
        self.transact((lifecycle.HEARTBEAT, [(START + at, "owner")]))
        self.close()
        return self

    def close(self):
        if not self._loop.is_closed():
            self._wait(self._stack.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class StoredRollout:
    """Each method queues its writes and returns the rollout; `StoredRun.commit` stores them."""

    def __init__(self, run, task, rollout_id, start, attempt=1):
        self.id = rollout_id
        self.trace = Trace(task=TraceTask("Task", TaskData(idx=task, prompt=QUESTION)))
        self._recorder = Recorder(run, rollout_id, attempt, self.trace)
        self._start = start

    def reach(self, phase, note=None):
        """Pass through each phase before `phase`, in its usual time."""
        at = self._start
        for passed in TIMED_PHASES:
            span = self.trace.timing.span(passed)
            span.start = at
            if passed is phase:
                break
            at = span.end = at + SECONDS[passed]
        self.trace.timing.model_seconds = 7.6 if self.trace.timing.running.end else 0.0
        self._recorder.note = note
        return self._save(phase)

    def fail(self, phase, message, kind="TaskError"):
        span = self.reach(phase).trace.timing.span(phase)
        span.end = span.start + SECONDS[phase]
        self.trace.errors.append(Error(kind, message, str(phase), traceback=f"{TRACEBACK}{kind}: {message}"))
        self.trace.stop("error")
        return self._save(Phase.ERROR)

    def score(self, reward, stop="agent_completed", name="correct", **info):
        self.trace.record_reward(name, reward)
        self.trace.stamp(**info)
        self.trace.stop(stop)
        return self.reach(Phase.SUCCESS)

    def cancel(self):
        span = self.reach(Phase.RUNNING).trace.timing.running
        span.end = span.start + 2
        self.trace.stop("cancelled")
        return self._save(Phase.CANCELLED)

    def say(self, *messages, parent=-1, cost=0.0012):
        """Add messages to the thread, with a paid call for each of the assistant's."""
        nodes = self.trace.nodes
        parent = (len(nodes) - 1 if nodes else None) if parent == -1 else parent
        for message in messages:
            sampled = isinstance(message, AssistantMessage)
            nodes.append(MessageNode(parent=parent, message=message, sampled=sampled))
            parent = len(nodes) - 1
            if sampled:
                self._call(Usage(210 * parent, 96, cost=cost), node=parent, reply=message)
        return self._save(self._recorder.phase)

    def answer(self, text="320 km.", cost=0.0012):
        return self.say(UserMessage(content=QUESTION), AssistantMessage(content=text), cost=cost)

    def step_in(self, kind, text="", is_delivered=True, **detail):
        """An intervention at the latest message. A `say` adds its own, unless it is still to be delivered."""
        if kind == "say" and is_delivered:
            self.say(UserMessage(content=text))
        node = len(self.trace.nodes) - 1 if self.trace.nodes and is_delivered else None
        fields = {"kind": kind, "turn": self.trace.num_turns, "text": text, "node": node, "detail": detail}
        self.trace.interventions.append(Intervention(author="ada", time=self._start + 3, **fields))
        return self._save(self._recorder.phase)

    def judge(self, name=None, model="m", prompt=None, verdict=None):
        said = (
            {"prompt": [UserMessage(content=prompt)], "reply": AssistantMessage(content=verdict)}
            if prompt
            else {}
        )
        self._call(Usage(400, 12, cost=0.0004), model, role="judge", label=name, **said)
        return self

    def _call(self, usage, model="m", **fields):
        time = Span(self._start + 2, self._start + 4.1)
        self._recorder.begin_call(
            ModelCall(model=model, time=time, usage=usage, finish_reason="stop", **fields)
        )

    def _save(self, phase):
        self._recorder.phase = phase
        self._recorder.save()
        return self


def tool_conversation():
    call = ToolCall(id="c1", name="python", arguments='{"code": "speed = 120 / 1.5\\nprint(speed * 4)"}')
    return [
        SystemMessage(content="Solve the problem. End with the number alone."),
        UserMessage(content=QUESTION),
        AssistantMessage(
            reasoning_content="The speed is the distance over the time, and four hours at that speed "
            "gives the answer. I will check the arithmetic with the tool.",
            tool_calls=[call],
        ),
        ToolMessage(tool_call_id="c1", content="320.0\n"),
        AssistantMessage(content="It travels at 80 km/h, so in four hours it covers 320 km.\n\n320"),
    ]


def fill_with_every_phase(run):
    """For a run of 8 tasks with 2 rollouts each, seen at 30 seconds."""
    run.rollout(0, 0, at=0).say(*tool_conversation()).judge().score(1, expected="320", given="320")
    run.rollout(0, 1, at=0.1).answer("480").judge().score(0, "max_turns", expected="320", given="480")
    run.rollout(1, 0, at=1).fail(Phase.BOOT, "the image python:3.99 does not exist", "SandboxError")
    run.rollout(1, 1, at=2).fail(Phase.SETUP, "git clone exited with 128")
    run.rollout(2, 0, at=3).answer().score(1)
    run.rollout(2, 1, at=4).cancel()
    run.rollout(3, 0, at=19.5).answer().reach(Phase.SCORING)
    run.rollout(3, 1, at=20.1).answer().reach(Phase.FINALIZE)
    run.rollout(4, 0, at=22).answer().reach(Phase.RUNNING)
    run.rollout(4, 1, at=24).reach(Phase.RUNNING, "waiting on 429")
    run.rollout(5, 0, at=29).reach(Phase.SETUP)
    run.rollout(5, 1, at=29.8).reach(Phase.BOOT)
    return run.commit()
