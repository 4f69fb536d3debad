"""The one way that a model is called: within the budget, recorded before it is sent, retried and priced."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from vftui.clients.budget import CallSize, Charge
from vftui.clients.context import CallContext
from vftui.clients.gate import RunGate
from vftui.clients.prices import Prices
from vftui.clients.refusals import Refusals
from vftui.clients.replay.cache import CachedReply
from vftui.clients.requests import RequestWriter
from vftui.clients.retry import RetryPolicy, RetryState
from vftui.clients.stopped_replies import finish_stopped_reply, reply_for
from vftui.clients.transport import Transport
from vftui.config.endpoint import Endpoint
from vftui.core.calls import BLOCKED, MALFORMED, MAX_CALL_TOKENS, ModelCall, Response, Usage
from vftui.core.clock import TimedCall
from vftui.core.errors import Error
from vftui.core.messages import to_dict
from vftui.core.secrets import redact, redact_bytes
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import Span
from vftui.dialects import get_dialect
from vftui.dialects.base import Failure, FailureKind, Outgoing
from vftui.dialects.settings import LIMITS

log = logging.getLogger(__name__)

# An image costs about as much as this much text, however long its data is.
_IMAGE_BYTES = 4000
_BASE64 = re.compile(rb"[\",][A-Za-z0-9+/]{%d,}" % _IMAGE_BYTES)


@dataclass(slots=True)
class CallResult:
    """An answered call: its stored record, and the reply."""

    call: ModelCall
    response: Response
    body: Json | None
    """The wire form, in the call's dialect; from a token-in client, the call's tokens."""


class ModelClient:
    """Calls one endpoint for every rollout of a run. `url` replaces the address of its dialect's route."""

    def __init__(self, endpoint: Endpoint, key: str | None, gate: RunGate, url: str | None = None) -> None:
        self.endpoint = endpoint
        self.dialect = get_dialect(endpoint.dialect)
        self.requests = RequestWriter(endpoint, self.dialect)
        self.refusals = Refusals(endpoint, gate)
        self.prices = Prices(endpoint)
        self._gate = gate
        self._transport = Transport(endpoint, self.dialect, key, url)
        self._retry_policy = RetryPolicy(endpoint, gate, self._transport.is_up)

    async def close(self) -> None:
        await self._transport.close()

    async def model_names(self) -> list[str] | None:
        return await self._transport.model_names()

    async def call(
        self,
        caller: CallContext,
        template: ModelCall,
        outgoing: Outgoing,
        headers: Mapping[str, str] | None = None,
        assign_ids: Callable[[Response], Response] = lambda response: response,
        keep_body: bool = False,
        check: Callable[[Response], None] = lambda response: None,
    ) -> CallResult:
        """Call the model, and queue the answer in the store, uncommitted. `assign_ids` may change its ids first.

        Raises Failure when the endpoint refuses this request or keeps failing it, or when `check` does.
        """
        with self.refusals.sending(
            caller.eval_id, template.label if template.role != "agent" else None, outgoing
        ):
            try:
                answer = await self._keep_trying(caller, template, outgoing, headers or {}, check)
            finally:
                caller.failing_since = None
        answer.response = assign_ids(answer.response)
        answer.call.reply = answer.response.message
        caller.recorder.save_call(answer.call, to_json(answer.body) if keep_body and answer.body else None)
        return answer

    async def _keep_trying(
        self,
        caller: CallContext,
        template: ModelCall,
        outgoing: Outgoing,
        headers: Mapping[str, str],
        check: Callable[[Response], None],
    ) -> CallResult:
        data, tries, throttle = (
            to_json(outgoing.body),
            RetryState(caller.eval_id),
            self._retry_policy.throttle,
        )
        while True:
            await self._gate.admit(caller)
            await throttle.acquire(caller)
            try:
                reservation = await self._gate.reserve(caller, partial(self._size, template, outgoing, data))
                tries.last_sent = time.monotonic()
                call = self._new_call(template, outgoing)
                try:
                    answer = await self._attempt(caller, call, outgoing, data, headers, check)
                finally:
                    if reservation:
                        self._gate.release(reservation, _charge(call, reservation.size))
                self._retry_policy.succeeded(tries)
                return answer
            except Failure as failure:
                if lower := self.requests.with_lower_limit(outgoing, failure):
                    outgoing, data = lower, to_json(lower.body)
                    continue
                delay = await self._retry_policy.failed(failure, tries)
                reason = f"waiting on {failure.status if failure.status not in (None, 200) else 'a retry'}"
            finally:
                throttle.release()
            with caller.waiting(reason, is_backoff=True):
                await asyncio.sleep(delay)

    def _size(self, call: ModelCall, outgoing: Outgoing, data: bytes) -> CallSize:
        asked = (outgoing.settings.get(name) for name in LIMITS)
        limit = next((each for each in asked if isinstance(each, int) and each > 0), None)
        images = sum(found.end() - found.start() - _IMAGE_BYTES for found in _BASE64.finditer(data))
        per_token = self.prices.per_token(outgoing.settings)
        return CallSize(
            call.role, self.endpoint.model, len(data) - images, limit, per_token, self.prices.are_sure
        )

    def _new_call(self, template: ModelCall, outgoing: Outgoing) -> ModelCall:
        return replace(
            template,
            model=self.endpoint.model,
            dialect=self.dialect.name,
            sampling=outgoing.settings,
            dropped=[*template.dropped, *outgoing.dropped],
            time=Span(time.time()),
        )

    async def _attempt(
        self,
        caller: CallContext,
        call: ModelCall,
        outgoing: Outgoing,
        data: bytes,
        headers: Mapping[str, str],
        check: Callable[[Response], None],
    ) -> CallResult:
        caller.recorder.begin_call(call)
        try:
            await caller.flush()
        except BaseException as error:
            self._record_failure(caller, call, error, Usage())
            raise
        try:
            with caller.clock.timing_call() as timed:
                try:
                    body = await self._send(caller, timed, data, headers)
                    call.raw_usage = self.dialect.raw_usage(body)
                    response, kept = await self._read(outgoing, body)
                except Failure as failure:
                    if (reply := reply_for(failure, call)) is None:
                        raise
                    response, body, kept = reply, {}, {}
                check(response)
        except BaseException as error:
            self._record_failure(caller, call, error, error.usage if isinstance(error, Failure) else None)
            raise
        was_stopped = response.finish_reason in (BLOCKED, MALFORMED)
        if was_stopped:
            finish_stopped_reply(response, body)
        call.finish_reason, call.reply = response.finish_reason, response.message
        self._meter(caller, call, response.usage, response.model)
        if call.usage is None and not was_stopped:
            budget = " max_cost_usd goes by the size of their text." if self._gate.budget else ""
            log.warning(
                "%s gives replies with no token counts; totals are a lower bound.%s", call.model, budget
            )
        return CallResult(call, response, None if was_stopped else kept)

    async def _send(
        self, caller: CallContext, timed: TimedCall, data: bytes, headers: Mapping[str, str]
    ) -> Json:
        def on_open() -> None:
            timed.is_open = True

        def on_content(text: str) -> None:
            stream.append(text)
            caller.clock.note_content(timed)

        self._gate.count_in_flight(1)
        try:
            with caller.in_flight() as stream:
                return await self._transport.send(data, headers, on_open, on_content)
        finally:
            self._gate.count_in_flight(-1)

    async def _read(self, outgoing: Outgoing, body: Json) -> tuple[Response, Json]:
        """Parse a reply's body. Returns the response, and what a replay needs beyond it."""
        return self.dialect.read_response(body), body

    def _record_failure(
        self, caller: CallContext, call: ModelCall, error: BaseException, usage: Usage | None
    ) -> None:
        if isinstance(error, Failure):
            error.message = redact(error.message)
            error.body = error.body and from_json(redact_bytes(to_json(error.body)))
            call.error = Error(str(error.kind), error.message, status_code=error.status)
            if error.kind is not FailureKind.OVERFLOW:
                log.info("call failed: %s", error)
        else:
            call.error = Error("interrupted", "the rollout ended before the reply did")
        self._meter(caller, call, usage)
        caller.recorder.save_call(call)

    def _meter(self, caller: CallContext, call: ModelCall, usage: Usage | None, served: str = "") -> None:
        call.time.end = time.time()
        call.active_seconds = caller.clock.elapsed
        if usage is None or max(usage.total_tokens, usage.reasoning_tokens or 0) > MAX_CALL_TOKENS:
            return
        is_free = not (usage.total_tokens or usage.cost)
        cost = 0.0 if is_free else self.prices.cost(usage, call.raw_usage, call.sampling, served)
        call.usage = replace(usage, cost=cost)


def _charge(call: ModelCall, size: CallSize) -> Charge | None:
    """What the budget counts for a call that has ended. `call_histories` reads the same from the store."""
    usage = call.usage
    if (call.error and call.error.status_code) if usage is None else not (usage.total_tokens or usage.cost):
        return None
    if usage is not None or call.reply is None:
        return Charge(usage)
    return Charge(None, size.guess_usd(len(to_json(to_dict(call.reply)))))


def replayed(caller: CallContext, cached: CachedReply, prompt_node: int | None = None) -> CallResult:
    """Answer with a cached reply. It is stored as a call of this attempt, which no total counts."""
    now, paid = time.time(), cached.call
    call = replace(paid, replay_of=cached.origin, time=Span(now, now), prompt_node=prompt_node, node=None)
    caller.recorder.begin_call(call)
    assert paid.reply is not None
    response = Response(
        message=paid.reply, finish_reason=paid.finish_reason or "stop", usage=paid.usage, model=paid.model
    )
    return CallResult(call, response, from_json(cached.body) if cached.body else None)
