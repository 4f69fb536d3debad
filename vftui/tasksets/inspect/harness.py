"""The harness of the inspect taskset. The task has its own solver, so this only points it at the proxy."""

from typing import Any

from vftui.config.endpoint import Endpoint
from vftui.core.errors import InputError
from vftui.core.traces.trace import Trace
from vftui.dialects.base import Incoming
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import Runtime
from vftui.tasksets.inspect.models.settings import adapt_settings, restore_signatures


class InspectHarness(Harness):
    SUPPORTS_MESSAGE_PROMPT = True

    def check(self) -> None:
        for key in ("env", "forward_env", "disabled_tools"):
            if getattr(self.config, key):
                raise InputError(
                    f"harness.{key} does not reach an Inspect task. Use taskset.forward_env or taskset.args."
                )

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        def adapt(incoming: Incoming, endpoint: Endpoint) -> None:
            incoming.streams_upstream = "prompt_logprobs" not in incoming.body  # A stream would lack them.
            adapt_settings(incoming, endpoint, ctx.sampling.model_dump(exclude_none=True))
            if endpoint.dialect == "chat":  # A translated request is written from the trace.
                restore_signatures(incoming, (node.message for node in trace.nodes if node.sampled))

        ctx._vftui_adapt_requests(adapt)
        await trace.state.rollout.solve(*ctx.host_address())

    async def cleanup(self, trace: Trace[Any, Any], runtime: Runtime) -> None:
        await trace.state.rollout.close()
