"""The harness of the legacy taskset. The environment has its own loop, so this only points it at the proxy."""

from typing import Any

from vftui.core.errors import InputError
from vftui.core.traces.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext


class LegacyHarness(Harness):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = True
    SUPPORTS_MESSAGE_PROMPT = True

    def check(self) -> None:
        config = self.config
        if config.runtime.type not in ("sandbox", "subprocess"):
            raise InputError(
                f"a v0 environment cannot run in a {config.runtime.type}. Set harness.runtime.type: "
                '"sandbox" needs bubblewrap, and "subprocess" runs what the model writes on this machine, '
                "with no isolation."
            )
        if keys := sorted(config.runtime.model_dump(exclude_none=True).keys() - {"type", "mounts"}):
            raise InputError(
                f"harness.runtime.{keys[0]} does not apply to a v0 environment, whose one process "
                "plays all the rollouts and needs the network. Remove it."
            )
        if config.env or config.forward_env or config.disabled_tools:
            raise InputError(
                "harness.env, forward_env and disabled_tools do not reach a v0 environment. "
                "Use taskset.forward_env or taskset.args."
            )

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        rollout = trace.state.rollout
        rollout.start(trace.task.data.row_to_run(), ctx.model, *ctx.host_address())
        await rollout.outcome()
