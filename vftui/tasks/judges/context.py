"""Connects a judge to the rollout that it is called for, which pays for the call and keeps its record."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from vftui.clients.client import CallResult, ModelClient, replayed
from vftui.clients.context import CallContext
from vftui.clients.pool import ClientPool, judge_endpoint
from vftui.clients.replay.cache import CachedReply, ReplayCache
from vftui.clients.stopped_replies import blocked_error
from vftui.clients.truncation import TruncationCheck
from vftui.config.plugins import JudgeConfig
from vftui.config.run import RunConfig
from vftui.core.calls import BLOCKED, ModelCall, Request
from vftui.core.errors import Error, JudgeError, ProviderError, TaskError
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.dialects.base import Failure, Outgoing
from vftui.dialects.settings import overridden
from vftui.store.recorder import Recorder


class NotStored(TaskError):
    """A judge was asked a new question where no call may be made."""


class MarkingContext(CallContext):
    """Answers every judge from the stored verdicts, and never pays for a new one."""

    def __init__(self, recorder: Recorder, replay_cache: ReplayCache, stand_ins: Sequence[ModelCall]) -> None:
        """`stand_ins` are stored calls that answer whatever is asked in their name: only vftui's wording can differ."""
        super().__init__(recorder, replay_cache)
        self.missed = False
        """Whether a question had no stored verdict. It is a flag, since a reward may catch the exception."""
        self.rejected: dict[str | None, str] = {}
        """For each judge, why its stored verdict could not be read."""
        self._stand_ins = stand_ins

    def stand_in(self, name: str) -> CachedReply:
        if name in self.rejected:
            raise JudgeError(
                f"the stored verdict of judge '{name}' can no longer be read: {self.rejected[name]}. "
                "Resume again to ask for a new one"
            )
        for call in (call for call in self._stand_ins if call.label == name):
            if recorded := self.replay_cache.take_verdict(call.model, call.prompt or [], call.sampling):
                return recorded
        self.missed = True
        raise NotStored(f"judge '{name}' was asked a question that has no stored verdict")


class BaselineReply(NamedTuple):
    """Another run's reply to the same task."""

    rollout: str
    """Its id in that run."""
    text: str


@dataclass(frozen=True)
class JudgeContext:
    """What a judge needs of the rollout that calls it: the run's clients, and where to record the call."""

    clients: ClientPool
    config: RunConfig
    callers: list[CallContext]
    """One rollout's, or a whole group's."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    baselines: Mapping[str, BaselineReply] = field(default_factory=dict)
    """By the name of each judge that compares with one."""

    async def client(self, judge: JudgeConfig) -> ModelClient:
        return await self.clients.client(judge_endpoint(judge, self.config))

    def caller_for(self, trace: Trace[Any, Any] | None) -> CallContext:
        if not self.callers:
            raise TaskError(
                "a judge's call is stored with a trace, so an env cannot make one until an agent has begun. "
                "Give that model a role instead"
            )
        return next((caller for caller in self.callers if caller.recorder.trace is trace), self.callers[0])

    async def ask(
        self,
        caller: CallContext,
        name: str,
        config: JudgeConfig,
        request: Request,
        sampling: Json,
        fixed_texts: Sequence[str],
    ) -> CallResult:
        client = await self.client(config)
        settings = overridden(config.sampling.model_dump(exclude_none=True), sampling)
        outgoing = client.requests.write(request, settings, bool(client.endpoint.stream), fixed_texts)
        template = ModelCall(role="judge", label=name, prompt=request.messages)
        return await self.send(caller, client, template, outgoing)

    @staticmethod
    async def send(
        caller: CallContext,
        client: ModelClient,
        template: ModelCall,
        outgoing: Outgoing,
        keep_body: bool = False,
    ) -> CallResult:
        """Answer a request that is ready to send, from the stored verdicts if one fits."""
        name, prompt = template.label or "", template.prompt or []
        if recorded := caller.replay_cache.take_verdict(
            client.endpoint.model, prompt, outgoing.settings, outgoing.has_default_limit
        ):
            answer = replayed(caller, recorded)
        elif isinstance(caller, MarkingContext):
            answer = replayed(caller, caller.stand_in(name))
        else:
            check = partial(TruncationCheck(client.endpoint).check, list(enumerate(prompt)), outgoing)
            try:
                answer = await client.call(caller, template, outgoing, keep_body=keep_body, check=check)
            except Failure as failure:
                with caller.clock.held():
                    await client.refusals.gave_up(caller.eval_id, name, failure)
                raise ProviderError(f"judge '{name}': {failure}", failure.status) from None
            await caller.flush()
        if answer.response.finish_reason == BLOCKED:
            raise blocked_error(answer.call)
        return answer

    @staticmethod
    def reject(caller: CallContext, call: ModelCall, why: str) -> None:
        """Mark a verdict as unreadable. It stays in the totals but is never replayed, so a resume gets a new one."""
        call.error = Error(JudgeError.__name__, why)
        caller.recorder.save_call(call)
        if isinstance(caller, MarkingContext):
            caller.rejected[call.label] = why


_current: ContextVar[JudgeContext] = ContextVar("judge_context")


@contextmanager
def judging(judge_context: JudgeContext) -> Iterator[None]:
    token = _current.set(judge_context)
    try:
        yield
    finally:
        _current.reset(token)


def current_judge_context() -> JudgeContext:
    judge_context = _current.get(None)
    if judge_context is None:
        raise JudgeError("a judge can be called only during a rollout, where its cost is recorded")
    return judge_context
