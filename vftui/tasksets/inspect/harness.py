"""The harness of the inspect taskset. The task has its own solver, so this only points it at the proxy."""

from typing import Any

from vftui.core.errors import InputError
from vftui.core.traces.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import Runtime


class InspectHarness(Harness):
    SUPPORTS_MESSAGE_PROMPT = True

    def check(self) -> None:
        for key in ("env", "forward_env", "disabled_tools"):
            if getattr(self.config, key):
                raise InputError(
                    f"harness.{key} does not reach an Inspect task. Use taskset.forward_env or taskset.args."
                )

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        await trace.state.rollout.solve(*ctx.host_address())

    async def cleanup(self, trace: Trace[Any, Any], runtime: Runtime) -> None:
        await trace.state.rollout.close()
