"""What cannot work is refused before any call."""

import pytest

import vftui as vf
from tests.in_process import run_in_process
from tests.tools.support import Counter, Tally, plugin, task_with


class Chatty(vf.User):
    async def respond(self, message):
        return "Go on."


class Unreadable(vf.Toolset):
    @vf.tool
    def take(self, thing: "Missing"): ...  # noqa: F821


def configured(**keys):
    class Configured(task_with(Counter, state=Tally)):
        def server_config(self, server):
            return vf.ToolsetConfig(**keys)

    return Configured


class TwoTables(vf.TaskConfig):
    first: vf.ToolsetConfig = vf.ToolsetConfig()
    second: vf.ToolsetConfig = vf.ToolsetConfig()


class Ambiguous(vf.Task[vf.TaskData, Tally, TwoTables]):
    tools = (Counter,)


class Plain(vf.Harness):
    async def launch(self): ...


COUNTING = task_with(Counter, state=Tally)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prompts": [None]}, "task 0 has no prompt"),
        ({"task": COUNTING, "harness": Plain}, "lacks SUPPORTS_MCP"),
        ({"task": task_with(user=Chatty), "harness": Plain}, "cannot go on with a conversation"),
        ({"task": task_with(user=vf.User)}, "must define respond"),
        ({"task": task_with(Counter)}, "uses state.count"),
        ({"task": task_with(Counter, Counter, state=Tally)}, "two tools are named 'counter_add'"),
        ({"task": task_with(vf.Toolset)}, "has no tools"),
        ({"task": task_with(len)}, "must be a tuple of Toolset classes"),
        ({"task": task_with(Unreadable)}, "type hints of Unreadable.take"),
        ({"task": Ambiguous}, "any of first, second"),
        ({"task": configured(runtime={"type": "docker", "image": "x"})}, "a docker runtime"),
        ({"task": configured(url="nowhere")}, "must start with http"),
        ({"task": COUNTING, "harness": {"disabled_tools": ["counter_ad"]}}, "Did you mean 'counter_add'"),
    ],
)
async def test_refused(tmp_path, endpoint, monkeypatch, keys, words):
    if isinstance(keys.get("harness"), type):
        keys = keys | {"harness": plugin(monkeypatch, keys["harness"])}
    with pytest.raises(vf.InputError, match=words):
        await run_in_process(tmp_path, endpoint, **keys)
    assert not endpoint.calls


async def test_a_shared_toolset_that_cannot_start(tmp_path, endpoint, monkeypatch):
    class Broken(Counter):
        async def setup(self):
            raise OSError("no index")

    class Tasks(vf.Taskset):
        tools = (Broken,)

        def load(self):
            return [task_with(state=Tally)(vf.TaskData(idx=0, prompt="Hi"))]

    with pytest.raises(
        vf.InputError, match=r"Broken failed in setup: .*test_refusals.py:\d+: OSError: no index"
    ):
        await run_in_process(tmp_path, endpoint, taskset=plugin(monkeypatch, Tasks))


def test_a_narrower_config_goes_only_to_a_sole_server():
    class Narrow(vf.ToolsetConfig):
        size: int = 1

    class Config(vf.TaskConfig):
        tools: Narrow = Narrow(size=2)

    class Sole(vf.Task[vf.TaskData, Tally, Config]):
        tools = (Counter,)

    class Several(Sole):
        user = Chatty

    data = vf.TaskData(idx=0, prompt="Hi")
    assert Sole(data).tool_servers()[0].config == Narrow(size=2)
    assert Several(data).tool_servers()[0].config == vf.ToolsetConfig()
