"""Toolsets and users under the null harness."""

import asyncio
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.in_process import run_in_process
from tests.support import KEY
from tests.tools.support import Counter, Tally, calling, plugin, results, task_with


class Point(BaseModel):
    x: int


class MapTools(vf.Toolset):
    @vf.tool(name="walk")
    async def go(
        self,
        points: "list[Point]",
        schema: Annotated[str, Field(description="A note.")] = "",
        pace: Literal["slow", "fast"] = Field("slow", description="How fast."),
    ):
        """Walk a route.

        It is not far.
        """
        return {"sum": sum(point.x for point in points), "note": schema, "pace": pace}


async def test_hints_describe_a_tool_and_convert_its_arguments(tmp_path, endpoint):
    endpoint.script = calling(("map_tools_walk", {"points": '[{"x": 1}, {"x": "2"}]', "schema": "[1]"}))
    run = await run_in_process(tmp_path, endpoint, task=task_with(MapTools))
    [offered] = [tool["function"] for tool in endpoint.calls[0].body["tools"]]
    assert (offered["name"], offered["description"]) == ("map_tools_walk", "Walk a route.\n\nIt is not far.")
    properties = offered["parameters"]["properties"]
    assert (list(properties), offered["parameters"]["required"]) == (["points", "schema", "pace"], ["points"])
    assert (properties["schema"]["description"], properties["pace"]["enum"]) == ("A note.", ["slow", "fast"])
    assert results(run.trace) == ['{\n  "sum": 3,\n  "note": "[1]",\n  "pace": "slow"\n}']


async def test_mistakes_go_back_to_the_model(tmp_path, endpoint):
    expected = [
        (("counter_add", '{"amount": '), "error: invalid JSON"),
        (("counter_add", "[1]"), "error: the arguments must be a JSON object"),
        (("counter_add", {"amount": "many"}), "Error executing tool add: invalid arguments. amount: "),
        (("nothing", {}), "error: unknown tool 'nothing'"),
        (("counter_draw", {}), "error: unknown tool 'counter_draw'"),
        (("counter_fail", {}), "Error executing tool fail: no such page"),
        (("counter_add", ""), "1"),
    ]
    endpoint.script = calling(*(made for made, _ in expected))
    task, harness = task_with(Counter, state=Tally), {"disabled_tools": ["counter_draw"]}
    run = await run_in_process(tmp_path, endpoint, task=task, harness=harness)
    for result, (_, start) in zip(endpoint.calls[1].tool_results, expected, strict=True):
        assert result.startswith(start)
    assert endpoint.calls[0].tools == ["counter_add", "counter_fail"]
    assert run.trace.metrics == {"count": 1}
    assert any("ValueError: no such page" in entry.text for entry in run.trace.logs)


async def test_each_rollout_has_its_own_instance_and_runtime(tmp_path, endpoint):
    ended = []

    class Notes(vf.Toolset):
        TOOL_PREFIX = None

        async def setup(self):
            self.calls = 0

        async def setup_task(self, task):
            await self.runtime.write("note", task.prompt.encode())

        async def teardown(self):
            ended.append((await self.runtime.read("note")).decode())

        @vf.tool
        async def read(self):
            self.calls += 1
            return f"{(await self.runtime.read('note')).decode()} {self.calls} {KEY}"

    Notes.run()
    endpoint.script = calling(("read",))
    run = await run_in_process(tmp_path, endpoint, task=task_with(Notes), prompts="ab", num_rollouts=2)
    assert [results(trace) for trace in run.traces] == [[f"{name} 1 [redacted]"] for name in "aabb"]
    assert sorted(ended) == list("aabb")


async def test_a_shared_blocking_tool_serves_rollouts_at_once(tmp_path, endpoint, monkeypatch):
    size, events = 40, []
    everyone = threading.Barrier(size, timeout=60)

    class Meeting(vf.Toolset[vf.SharedToolsetConfig, Tally]):
        async def setup(self):
            events.append("setup")

        async def teardown(self):
            events.append("teardown")

        @vf.tool
        def meet(self, number: int):
            everyone.wait()
            self.state.count += number

    class Tasks(vf.Taskset):
        tools = (Meeting,)

        def load(self):
            task = task_with(state=Tally)
            return [task(vf.TaskData(idx=idx, prompt=str(idx))) for idx in range(size)]

    endpoint.script = lambda call: calling(("meeting_meet", {"number": call.prompt}))(call)
    run = await run_in_process(tmp_path, endpoint, taskset=plugin(monkeypatch, Tasks), max_concurrent=size)
    assert [trace.metrics["count"] for trace in run.traces] == list(range(size))
    assert events == ["setup", "teardown"]


async def test_a_tool_that_hangs_ends_at_the_timeout(tmp_path, endpoint):
    class Stuck(vf.Toolset):
        @vf.tool
        async def wait(self):
            await asyncio.Event().wait()

    endpoint.script = calling(("stuck_wait",))
    run = await run_in_process(tmp_path, endpoint, task=task_with(Stuck), timeout={"rollout": 0.3})
    assert run.trace.stop_condition == "harness_timeout"


async def test_a_user_answers_only_replies_without_tool_calls(tmp_path, endpoint):
    heard = []

    class Echo(vf.User[vf.UserConfig, Tally]):
        def respond(self, message):
            heard.append(message)
            return [{"role": "user", "content": f"count {self.state.count}"}]

    endpoint.script = lambda call: (
        Reply("Wait.", tool_calls=[ToolUse("counter_add")]) if not call.turn else "Hm."
    )
    task = task_with(Counter, user=Echo, state=Tally)
    run = await run_in_process(tmp_path, endpoint, task=task, prompts=[None], max_turns=3)
    assert [m["text"] for m in endpoint.calls[-1].messages] == ["count 0", "Wait.", "1", "Hm.", "count 1"]
    assert heard == ["", "Hm.", "Hm."]
    assert (run.trace.stop_condition, run.trace.num_branches) == ("max_turns", 1)


class BrokenCounter(Counter):
    async def setup_task(self, task):
        raise OSError("no index")


class Rude(vf.User):
    async def respond(self, message):
        raise KeyError("mood")


class Mute(vf.User):
    async def respond(self, message):
        pass


@pytest.mark.parametrize(
    ("task", "kind", "phase", "words"),
    [
        (task_with(BrokenCounter, state=Tally), "ToolsetError", "setup", "BrokenCounter: OSError: no index"),
        (task_with(Counter, state=Tally), "ToolsetError", "running", "the index is gone"),
        (task_with(user=Rude), "UserError", "running", "Rude.respond: KeyError"),
        (task_with(user=Mute), "UserError", "running", "a list of messages, not NoneType"),
    ],
)
async def test_a_failure_is_an_error_and_no_score(tmp_path, endpoint, task, kind, phase, words):
    endpoint.script = calling(("counter_fail", {"fatally": True}))
    run = await run_in_process(tmp_path, endpoint, task=task)
    error = run.traces[0].error
    assert (error.type, error.phase, run.json["reward"]["mean"]) == (kind, phase, None)
    assert words in error.message
    assert any("nothing ends the talk" in notice for notice in run.notices) == (kind == "UserError")
