"""One rollout's hold on a harness, through which it takes each turn of a conversation."""

from collections.abc import Callable
from functools import lru_cache
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any

from vftui.core.errors import HarnessError
from vftui.core.messages import Messages
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasks.decorators import call, inject, parameters, unmet

if TYPE_CHECKING:
    from vftui.harnesses.base import AnyHarness

LAUNCH_ARGUMENTS = ("ctx", "trace", "runtime", "endpoint", "secret", "mcp_urls", "data")


async def call_hook(hook: Callable[..., Any], *values: Any, **more: Any) -> Any:
    """Call a harness's `launch`, `resume` or `session` with those of its arguments that it takes.

    They are passed by name, or in order if it has other names for them or takes `*args`. `tool_interception_url` is
    always None: the proxy has put each tool call to the task's hooks before any harness sees it.
    """
    arguments = dict(zip(LAUNCH_ARGUMENTS, values, strict=True)) | more
    function = getattr(hook, "__func__", hook)
    if (usual := _taken_in_order(function)) and not more and function is not hook:
        return await call(hook, *values[:usual])
    named, kinds = list(parameters(hook)), _kinds_of_parameters(function)
    if "tool_interception_url" in named:
        arguments["tool_interception_url"] = None
    if unmet(hook, arguments):
        count = None if Parameter.VAR_POSITIONAL in kinds else max(6, len(named))
        return await call(hook, *list(arguments.values())[:count])
    if Parameter.VAR_POSITIONAL in kinds and named == list(arguments)[: len(named)]:
        return await call(hook, *arguments.values())
    if Parameter.VAR_KEYWORD in kinds:
        return await call(hook, **arguments)
    return await inject(hook, arguments)


@lru_cache(maxsize=256)
def _taken_in_order(function: Callable[..., Any]) -> int:
    """How many arguments a method takes, if it has the usual ones in the usual order. Else 0."""
    declared = list(signature(function, follow_wrapped=False).parameters.values())[1:]
    if declared and (declared[-1].name, declared[-1].default) == ("tool_interception_url", None):
        declared.pop()
    names = tuple(each.name for each in declared if each.kind is each.POSITIONAL_OR_KEYWORD)
    return len(names) if names == LAUNCH_ARGUMENTS[: len(declared)] and len(names) == len(declared) else 0


@lru_cache(maxsize=256)
def _kinds_of_parameters(function: Callable[..., Any]) -> frozenset[object]:
    return frozenset(parameter.kind for parameter in signature(function).parameters.values())


async def launch_with(harness: "AnyHarness", ctx: ModelContext, *others: Any) -> ProgramResult | None:
    """Launch a harness. The last argument is its `data`."""
    ctx.data = others[-1]
    result: ProgramResult | None = await call_hook(harness.launch, ctx, *others)
    return result


class HarnessSession:
    """Launches a harness for the first turn, and resumes it for each later one.

    A harness that keeps a process between turns returns a subclass from `session`, with its own `_run` and `close`.
    """

    def __init__(
        self,
        harness: "AnyHarness",
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
        tool_interception_url: None = None,
    ) -> None:
        self.harness, self.ctx, self.trace, self.runtime = harness, ctx, trace, runtime
        self.endpoint, self.secret, self.mcp_urls, self.data = endpoint, secret, mcp_urls, data
        self.tool_interception_url = tool_interception_url
        self.result: ProgramResult | None = None
        """How the last turn ended. The engine reads it if a subclass's `turn` returns nothing."""
        self._closed = False
        ctx.data = data

    async def turn(self, messages: Messages | None = None) -> ProgramResult | None:
        """Run until the agent has answered the user's messages, or without any, the task's prompt."""
        self.result = await self._run(messages)
        return self.result

    async def steer(self, message: str, *, message_id: str | None = None) -> Json:
        """Deliver a message in the middle of a turn."""
        raise HarnessError(
            f"harness '{self.harness.config.name}' cannot take a message in the middle of a turn. "
            'Use send(message, mode="queue")'
        )

    async def close(self) -> None:
        """Free what it holds. Called once, after the last turn."""
        self._closed = True

    async def _run(self, messages: Messages | None) -> ProgramResult | None:
        given = (self.ctx, self.trace, self.runtime, self.endpoint, self.secret, self.mcp_urls, self.data)
        result: ProgramResult | None = await (
            launch_with(self.harness, *given)
            if messages is None
            else call_hook(self.harness.resume, *given, messages=messages)
        )
        return result
