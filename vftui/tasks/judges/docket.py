"""Connects a judge to the rollout that it is called for, which pays for the call and keeps its record."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from vftui.clients.caller import Caller
from vftui.clients.connections import Connections
from vftui.clients.metered import Answer, replayed
from vftui.config.judge import JudgeConfig
from vftui.core.calls import ModelCall
from vftui.core.errors import Error, JudgeError, ProviderError
from vftui.core.exchange import Request
from vftui.core.text import Json
from vftui.core.trace import Trace
from vftui.dialects.base import Failure


@dataclass(frozen=True)
class Docket:
    connections: Connections
    callers: list[Caller]
    """One rollout's, or a whole group's."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def caller_for(self, trace: Trace[Any, Any] | None) -> Caller:
        return next((caller for caller in self.callers if caller.recorder.trace is trace), self.callers[0])

    async def ask(
        self, caller: Caller, name: str, config: JudgeConfig, request: Request, sampling: Json
    ) -> Answer:
        client = await self.connections.judge(config)
        model, stream = client.endpoint.model, bool(client.endpoint.stream)
        settings = client.settings(config.sampling.model_copy(update=sampling))
        outgoing = client.dialect.write_request(request, model, settings, stream)
        if recorded := caller.record.take_verdict(model, request.messages, outgoing.settings):
            return replayed(caller, recorded)
        try:
            answer = await client.call(
                caller, ModelCall(role="judge", label=name, prompt=request.messages), outgoing
            )
        except Failure as failure:
            raise ProviderError(f"judge '{name}': {failure}", failure.status) from None
        await caller.flush()
        return answer

    @staticmethod
    def reject(caller: Caller, call: ModelCall, why: str) -> None:
        """The call stays in the totals, but is never replayed: a resume should get a new verdict."""
        call.error = Error(JudgeError.__name__, why)
        caller.recorder.save_call(call)


_current: ContextVar[Docket] = ContextVar("docket")


@contextmanager
def judging(docket: Docket) -> Iterator[None]:
    token = _current.set(docket)
    try:
        yield
    finally:
        _current.reset(token)


def current_docket() -> Docket:
    docket = _current.get(None)
    if docket is None:
        raise JudgeError("a judge can be called only during a rollout, where its cost is recorded")
    return docket
