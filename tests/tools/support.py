import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import vftui as vf
from tests.endpoint import Reply, ToolUse


def calling(*calls):
    """A script that makes these (name, arguments) calls in its first turn."""
    return lambda call: "Done." if call.turn else Reply(tool_calls=[ToolUse(*made) for made in calls])


def task_with(*toolsets, user=None, state=vf.State):
    class Equipped(vf.Task[vf.TaskData, state]):
        @vf.metric
        async def counts(self, trace):
            return trace.state.model_dump()

        @vf.reward
        async def answered(self, trace):
            return trace.has_response

    Equipped.tools, Equipped.user = toolsets, user
    return Equipped


def plugin(monkeypatch, cls):
    """A config table that names a class of the test's own."""
    module = module_from_spec(ModuleSpec(f"plugin_{cls.__name__}", None, origin=__file__))
    module.Plugin, module.__file__ = cls, __file__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return {"id": f"{module.__name__}:Plugin"}


def results(trace):
    return [message.content for message in trace.tool_messages]


class Tally(vf.State):
    count: int = 0


class Counter(vf.Toolset[vf.ToolsetConfig, Tally]):
    @vf.tool
    def add(self, amount: int = 1) -> int:
        """Add to the count."""
        self.state.count += amount
        return self.state.count

    @vf.tool
    async def fail(self, fatally: bool = False):
        raise vf.ToolsetError("the index is gone") if fatally else ValueError("no such page")

    @vf.tool
    def draw(self):
        return ["A dot:", DOT]


DOT = vf.ImageUrlContentPart(image_url=vf.ImageUrlSource(url="data:image/png;base64,AAAA"))
