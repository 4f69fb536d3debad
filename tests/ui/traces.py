"""Stored traces with everything that the trace and compare screens can show."""

import contextlib

from tests.ui.driving import settle, until
from tests.ui.runs import START, Clock
from vftui.core.calls import ModelCall, Usage
from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, SystemMessage, Tool, ToolCall, ToolMessage, UserMessage
from vftui.core.text import to_json_text
from vftui.core.timing import Phase, Span
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import LogEntry
from vftui.store import annotations, lifecycle
from vftui.store.reader import RunReader
from vftui.ui.app import VftuiApp
from vftui.ui.compare.screen import CompareScreen
from vftui.ui.trace.screen import TraceScreen

BASH = Tool(name="bash", description="Run a command.", parameters={"type": "object", "required": ["command"]})
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 4000}}


def runs(command, **fields):
    call = ToolCall(id="c", name="bash", arguments=to_json_text({"command": command, "timeout": 30}))
    return AssistantMessage(tool_calls=[call], **fields)


def result(text):
    return ToolMessage(tool_call_id="c", content=text)


def record(rollout, start, end, **fields):
    call = ModelCall(**{"model": "my-model", "time": Span(START + start, START + end), **fields})
    rollout._recorder.begin_call(call)


def add(rollout, message, parent=-1, at=None, call=(), **fields):
    """With `at`, the message was sampled by a call that began then."""
    nodes = rollout.trace.nodes
    parent = (len(nodes) - 1 if nodes else None) if parent == -1 else parent
    nodes.append(MessageNode(parent=parent, message=message, sampled=at is not None, **fields))
    if at is not None:
        usage = Usage(300 * len(nodes), 96, 200, 40, 0.0012)
        sent = {"sampling": {"temperature": 0.7}, "tools": [BASH], "finish_reason": "stop", **dict(call)}
        record(
            rollout, at, at + 1.2, usage=usage, prompt_node=parent, node=len(nodes) - 1, reply=message, **sent
        )
    return len(nodes) - 1


def judged(rollout, at, verdict, prompt="Does the change fix the test? End with a verdict.", why=None):
    fields = {
        "role": "judge",
        "label": "reference",
        "model": "my-judge",
        "usage": Usage(400, 12, cost=0.0004),
    }
    reply, error = AssistantMessage(content=verdict), why and Error("JudgeError", why)
    record(rollout, at, at + 0.4, prompt=[UserMessage(content=prompt)], reply=reply, error=error, **fields)


def second_attempt(run, task=0, problem="the sandbox died"):
    first = run.rollout(task).answer("A first try.").fail(Phase.RUNNING, problem, "SandboxError")
    run.transact(*lifecycle.requeue([first.id]))
    return run.rollout(task, attempt=2)


def agent_run(run):
    """Task 0 is an agent's second attempt, with a subagent, a retry and a judge. Tasks 1 to 3 are short."""
    rollout = second_attempt(run)
    add(rollout, SystemMessage(content="You are a careful engineer."))
    add(rollout, UserMessage(content=[{"type": "text", "text": "Fix the failing test."}, IMAGE]))
    thought = "I should see how it fails before I change anything."
    add(
        rollout,
        runs("pytest -x 'tests/test_db.py'", reasoning_content=thought),
        at=1.6,
        call={"replay_of": "1.0"},
    )
    fork = add(rollout, result("1 failed in 0.4s"), original=result("1 failed in 0.7s"), change="replayed")
    add(rollout, UserMessage(content="Find where app.db is imported."), label="subagent")
    add(rollout, runs("grep -rn 'import db' app"), at=3.0, label="subagent", call={"label": "subagent"})
    add(rollout, result("app/models.py:3: import db"), label="subagent")
    add(rollout, AssistantMessage(content="Only in models.py."), at=4.3, label="subagent")
    record(rollout, 5.6, 5.9, prompt_node=fork, error=Error("ProviderError", "Slow down.", status_code=429))
    fix = runs("sed -i '3d' app/models.py && echo $HOME  # drop it", content="The import is circular.")
    add(rollout, fix, fork, at=6.8, call={"dropped": ["top_k"]})
    add(rollout, result("[home]"), original=result("/home/agent"), change="rewritten")
    add(rollout, AssistantMessage(content="I removed the circular import, and the test passes."), at=8.2)
    judged(rollout, 10.0, "Hard to say.", why="the reply holds no verdict")
    judged(rollout, 10.5, "The import was needed elsewhere.\nVerdict: no")
    rollout.trace.logs.append(LogEntry(START + 1.2, "setup", "Cloning into 'app'...\ndone."))
    rollout.trace.record_reward("tests_pass", 1, 0.5)
    rollout.trace.record_metric("files_changed", 1)
    rollout.score(
        0, name="reference", expected="a lazy import", given="the import removed", patch="-import db"
    )
    run.rollout(1, at=1).answer().score(1, expected="320", given="320")
    run.rollout(2, at=2).fail(Phase.SETUP, "git clone exited with 128")
    run.rollout(3, at=3).answer("480").score(0, expected="320", given="480")
    return run.end()


def said_of(run, rollout_id, kind, name, value, text=None, node=None, **detail):
    with RunReader(run.folder) as reader:
        about = {"rollout_id": rollout_id, "attempt": reader.rollout(rollout_id).attempt, "node": node}
    about["detail"] = detail
    author = "my-scanner" if kind == "scan" else "ada"
    said = annotations.Annotation(
        **about, kind=kind, name=name, value=value, text=text, author=author, created=START
    )
    annotations.add(run.folder, [said])


def two_runs(new_run):
    """B loses task 2 and half of task 0, wins task 1, fails task 4 and alone has task 5."""
    a, b = new_run(5, 2, model="old-model"), new_run(6, 2, model="new-model")
    for run, rewards in ((a, "11 00 11 11 11"), (b, "10 11 00 11 xx 11")):
        for task, pair in enumerate(rewards.split()):
            for number, reward in enumerate(pair):
                rollout, given = run.rollout(task, number), "320" if reward == "1" else "480"
                if reward == "x":
                    rollout.fail(Phase.SETUP, "git clone exited with 128")
                else:
                    rollout.answer(f"It covers {given} km.").score(int(reward), expected="320", given=given)
    return a.end(), b.end(at=45)


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await until(lambda: getattr(pilot.app.screen, "is_settled", True))
    await pilot.pause()


async def push_trace(pilot, rollout_id=1, dismissed=None):
    await pilot.app.watched.catch_up()
    neighbour = pilot.app.screen_stack[0].view.neighbour
    await pilot.app.push_screen(TraceScreen(pilot.app.watched, rollout_id, neighbour), dismissed)
    await settle(pilot)


async def push_compare(pilot, a, b):
    await pilot.app.push_screen(CompareScreen(a.folder, b.folder))
    await settle(pilot)


@contextlib.asynccontextmanager
async def trace_of(run, size=(140, 40), rollout_id=1, dismissed=None):
    async with VftuiApp(run.folder, Clock()).run_test(size=size) as pilot:
        await push_trace(pilot, rollout_id, dismissed)
        yield pilot
