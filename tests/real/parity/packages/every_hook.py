"""Overrides every public method of each class that authors subclass, and notes which of them are called.

A line of the file that HOOKS_LOG names is `called CLASS.METHOD`, or `refused CLASS.METHOD` if it cannot be overridden.
"""

import functools
import inspect
import json
import os
from pathlib import Path

import verifiers.v1 as vf
from verifiers.v1.harnesses.null import NullHarness

METHODS = json.loads(os.environ["HOOKS"])


def note(what, name):
    with Path(os.environ["HOOKS_LOG"]).open("a") as log:
        log.write(f"{what} {name}\n")


def watching(name, member):
    """A method or a property that notes its use, and otherwise is `member`."""
    if isinstance(member, classmethod):
        return classmethod(watching(name, member.__func__))
    if not inspect.isfunction(member):
        return property(watching(name, lambda self: member.__get__(self, type(self))))

    def override(*args, **kwargs):
        note("called", name)
        return member(*args, **kwargs)

    async def async_override(*args, **kwargs):
        return await override(*args, **kwargs)

    return functools.wraps(member)(async_override if inspect.iscoroutinefunction(member) else override)


def is_refused(cls, name):
    try:
        type("Trial", (cls,), {name: lambda self: None})
    except TypeError as error:
        return f".{name} is not supported by vftui" in str(error)
    return False


def watched(kind):
    def watch(cls):
        for name in METHODS[kind]:
            if is_refused(cls, name):
                note("refused", f"{kind}.{name}")
            elif hasattr(member := inspect.getattr_static(cls, name, None), "__get__"):
                setattr(cls, name, watching(f"{kind}.{name}", member))
        return cls

    return watch


@watched("Toolset")
class Bell(vf.Toolset[vf.ToolsetConfig]):
    @vf.tool
    def ring(self) -> str:
        """Ring it."""
        return "ding"


@watched("Judge")
class Listener(vf.Judge[str]):
    prompt = "Did you hear {reply}?"

    async def score(self, task, trace):
        return float(bool((await self.evaluate(trace=trace, reply=trace.last_reply)).parsed))


@watched("Harness")
class Ringer(NullHarness):
    pass


@watched("Task")
class RingTask(vf.Task[vf.TaskData]):
    @classmethod
    def toolsets(cls, config):
        return [Bell(vf.ToolsetConfig())]

    @vf.reward
    async def spoke(self, trace: vf.Trace) -> float:
        return trace.num_turns


@watched("Taskset")
class RingTaskset(vf.Taskset[RingTask]):
    def load(self):
        return [RingTask(vf.TaskData(prompt="Ring."), self.config.task)]


@watched("Env")
class RingEnv(vf.SingleAgentEnv):
    async def run(self, task, agents):
        async with agents.agent.interaction(task) as talk:
            await talk.turn()
            await talk.turn("Again.")


__all__ = ["Listener", "RingEnv", "RingTaskset", "Ringer"]

if __name__ == "__main__":
    Bell.run()
