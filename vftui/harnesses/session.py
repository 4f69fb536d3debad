"""One rollout's hold on a harness, through which it takes each turn of a conversation."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vftui.core.errors import HarnessError
from vftui.core.messages import Messages
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.core.trace import Trace
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasks.decorators import call, inject, parameters, unmet

if TYPE_CHECKING:
    from vftui.harnesses.base import AnyHarness

LAUNCH_ARGUMENTS = ("ctx", "trace", "runtime", "endpoint", "secret", "mcp_urls", "data")


async def call_hook(hook: Callable[..., Any], *values: Any, **more: Any) -> Any:
    """Call a harness's `launch`, `resume` or `session` with those of its arguments that it takes.

    They are passed by name, or in order if it has other names for them.
    """
    arguments = dict(zip(LAUNCH_ARGUMENTS, values, strict=True)) | more
    if unmet(hook, arguments):
        return await call(hook, *list(arguments.values())[: max(6, len(parameters(hook)))])
    return await inject(hook, arguments)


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
    ) -> None:
        self.harness, self.ctx, self.trace, self.runtime = harness, ctx, trace, runtime
        self.endpoint, self.secret, self.mcp_urls, self.data = endpoint, secret, mcp_urls, data

    async def turn(self, messages: Messages | None = None) -> ProgramResult | None:
        """Run until the agent has answered the user's messages, or without any, the task's prompt."""
        return await self._run(messages)

    async def steer(self, message: str, *, message_id: str | None = None) -> Json:
        """Deliver a message in the middle of a turn."""
        raise HarnessError(
            f"harness '{self.harness.config.name}' cannot take a message in the middle of a turn. "
            'Use send(message, mode="queue")'
        )

    async def close(self) -> None:
        """Free what it holds. Called once, after the last turn."""

    async def _run(self, messages: Messages | None) -> ProgramResult | None:
        given = (self.ctx, self.trace, self.runtime, self.endpoint, self.secret, self.mcp_urls, self.data)
        result: ProgramResult | None = await (
            call_hook(self.harness.launch, *given)
            if messages is None
            else call_hook(self.harness.resume, *given, messages=messages)
        )
        return result
