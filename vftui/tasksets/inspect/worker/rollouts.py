"""The rollout that the running code belongs to, and its requests to the engine."""

import asyncio
from contextvars import ContextVar
from typing import Any

from vftui.core.child.channel import Channel, Json


class Refusal(Exception):
    """The task cannot run under vftui. The message is whole, and says what to do."""


class RolloutFailed(Exception):
    """The engine has failed or ended the rollout. Catching this changes nothing."""


class Rollout:
    """One try at one sample."""

    def __init__(self, channel: Channel, request: Json) -> None:
        self.request = request
        self.number: int = request["run"]
        self.url = self.token = ""
        """The proxy's address and key, from the moment that the solver starts."""
        self.is_scoring = False
        self.is_cancelled = False
        self.active: Any = None
        """Inspect's `ActiveSample`, once the sample has begun."""
        self._channel = channel

    async def ask(self, **request: Any) -> Any:
        """Have the engine make a call (`model=`) or use the runtime (`sandbox=`), and return its answer."""
        return (await self._exchange(request))["answer"]

    async def enter(self, phase: str) -> Json:
        """Wait until the engine has begun a phase."""
        return await self._exchange({"phase": phase})

    async def _exchange(self, request: Json) -> Json:
        reply = await asyncio.wrap_future(self._channel.request(rollout=self.number, **request))
        if "failure" in reply:
            raise RolloutFailed(reply["failure"])
        return reply


running: ContextVar[Rollout] = ContextVar("rollout")


def current() -> Rollout:
    if (rollout := running.get(None)) is None:
        raise Refusal(
            "the task calls a model or uses a sandbox outside any sample, such as while it loads. "
            "vftui could not record that, so the task cannot run here."
        )
    return rollout
