"""The harness of the legacy taskset. The environment has its own loop, so this only points it at the proxy."""

from typing import Any

from vftui.core.errors import InputError
from vftui.core.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext


class LegacyHarness(Harness):
    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True

    def check(self) -> None:
        config = self.config
        if config.runtime.type != "subprocess":
            raise InputError(
                f"a v0 environment runs on the host, not in a {config.runtime.type}. Remove harness.runtime."
            )
        if config.env or config.forward_env or config.disabled_tools:
            raise InputError(
                "harness.env, forward_env and disabled_tools do not reach a v0 environment. "
                "Use taskset.forward_env or taskset.args."
            )

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        play = trace.state._play
        play.start(trace.task.data.row_to_play(), ctx.model, *ctx.host_address())
        await play.outcome()
