"""Decides what follows a failed call: a retry, fewer calls at once, a wait for an outage, or a stop."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from vftui.clients.context import CallContext
from vftui.clients.gate import RunGate
from vftui.config.endpoint import Endpoint
from vftui.core.formatting import duration
from vftui.dialects.base import Failure, FailureKind

_BACK_OFF = 0.75
_RECOVER = 0.25

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_FIRST_CONTACT_SECONDS = 2.0
# So many different calls failing, with no success among them, is the endpoint's fault and not theirs.
_OUTAGE_STREAK = 16
_ABOUT_THE_SERVER = (FailureKind.UNAVAILABLE, FailureKind.RATE_LIMIT)


@dataclass(slots=True)
class RetryState:
    """The tries that one call has had so far."""

    eval_id: int
    began: float = field(default_factory=time.monotonic)
    last_sent: float = 0.0
    first_failed: float | None = None
    failures: int = 0


class RetryPolicy:
    """Watches the failures of one endpoint, and decides for each call whether to retry, wait or stop its eval."""

    def __init__(self, endpoint: Endpoint, gate: RunGate, is_up: Callable[[], Awaitable[bool]]) -> None:
        self.throttle = Throttle()
        self._endpoint = endpoint
        self._gate = gate
        self._is_up = is_up
        self._last_good_send: float | None = None
        self._streak = 0
        self._denials = 0
        """403s and 404s since the last success."""
        self._down_since: float | None = None

    def succeeded(self, tries: RetryState) -> None:
        self._last_good_send = max(self._last_good_send or 0.0, tries.last_sent)
        self._streak = self._denials = 0
        self._down_since = None
        self.throttle.speed_up()

    async def failed(self, failure: Failure, tries: RetryState) -> float:
        """Note a failure, and return the seconds to wait before the next try. Raises it if this call must give up."""
        self._denials += failure.kind in (FailureKind.FORBIDDEN, FailureKind.NOT_FOUND)
        if stop := self._reason_to_stop(failure):
            self._give_up(failure, tries, *stop)
            return 0.0
        if failure.kind not in (*_ABOUT_THE_SERVER, FailureKind.TRANSIENT, FailureKind.UNREACHABLE):
            raise failure
        now = time.monotonic()
        tries.failures += 1
        if tries.first_failed is None:
            tries.first_failed = now
            self._streak += 1
        if failure.kind is FailureKind.RATE_LIMIT:
            self.throttle.slow_down(tries.last_sent)

        if self._down_since is not None or await self._is_outage(failure, tries):
            tries.failures, tries.first_failed = 0, now
            self._hold(failure, tries)
            return 0.0
        # A rate limit that lets other calls through is a queue, not a fault of this one.
        in_time = now - tries.began < self._endpoint.outage_timeout
        queueing = failure.kind is FailureKind.RATE_LIMIT and in_time
        if tries.failures > self._endpoint.max_retries and not queueing:
            raise failure
        backoff = min(_LONGEST_BACKOFF_SECONDS, _FIRST_BACKOFF_SECONDS * 2 ** min(tries.failures - 1, 10))
        if failure.retry_after is None:
            return backoff * random.uniform(0.5, 1.0)
        return failure.retry_after + random.uniform(0.0, min(1.0, backoff / 4))

    def _reason_to_stop(self, failure: Failure) -> tuple[str, str] | None:
        endpoint, url = self._endpoint, self._endpoint.base_url
        # Once calls have succeeded, a single 403 or 404 may be about its own request.
        for_all = self._last_good_send is None or self._denials >= _OUTAGE_STREAK
        if failure.kind is FailureKind.AUTH or (failure.kind is FailureKind.FORBIDDEN and for_all):
            fix = f"Check {endpoint.api_key_var}." if endpoint.api_key_var else "Name a key with api_key_var."
            if endpoint.rules.is_self_hosted and endpoint.rules.key_var and not endpoint.api_key_var:
                fix = f"Export {endpoint.rules.key_var}, or name a key with api_key_var."
            return "bad_key", f"{url} refused the key ({failure}). {fix}"
        if failure.kind is FailureKind.QUOTA:
            return "quota", f"the quota or credit at {url} is spent ({failure})."
        if failure.kind is FailureKind.NOT_FOUND and for_all:
            fix = "Check the model's name, and the client's base_url (most end in /v1) and dialect."
            if endpoint.type == "train" and endpoint.server == "vllm":
                fix = "Check the model's name, and that vLLM runs with --enable-scale-out or --tokens-only."
            return "endpoint", f"{url} does not serve '{endpoint.model}' ({failure}). {fix}"
        if failure.retry_after and failure.retry_after > max(
            endpoint.outage_timeout, _LONGEST_BACKOFF_SECONDS
        ):
            return "quota", f"{url} asks to wait {duration(failure.retry_after)} ({failure})."
        return None

    async def _is_outage(self, failure: Failure, tries: RetryState) -> bool:
        spent = tries.failures > self._endpoint.max_retries
        if failure.kind is FailureKind.UNREACHABLE:
            patient = not spent and time.monotonic() - tries.began < _FIRST_CONTACT_SECONDS
            return self._last_good_send is not None or not patient
        others_succeed = (self._last_good_send or 0.0) > (tries.first_failed or 0.0)
        if not spent or others_succeed:
            return False
        return failure.kind in _ABOUT_THE_SERVER or self._streak >= _OUTAGE_STREAK or not await self._is_up()

    def _give_up(self, failure: Failure, tries: RetryState, reason: str, message: str) -> None:
        if self._gate.outlives_endpoints:
            raise Failure(FailureKind.UNAVAILABLE, message, failure.status) from failure
        self._gate.halt_eval(tries.eval_id, reason, message)

    def _hold(self, failure: Failure, tries: RetryState) -> None:
        url, now = self._endpoint.base_url, time.monotonic()
        if self._last_good_send is None:
            fix = "" if "certificate" in failure.message else " Check that it is up."
            self._give_up(failure, tries, "endpoint", f"{url} has answered no call ({failure}).{fix}")
            return
        self._down_since = self._down_since or now
        down = now - self._down_since
        left = self._endpoint.outage_timeout - down
        if left <= 0:
            self._give_up(failure, tries, "outage", f"{url} has been down for {duration(down)} ({failure}).")
            return
        pause = min(_LONGEST_BACKOFF_SECONDS, max(_FIRST_BACKOFF_SECONDS, down / 4))
        self.throttle.probe_after(min(left, max(pause, failure.retry_after or 0.0)))


class Throttle:
    """Limits the calls in flight to an endpoint: fewer after a rate limit, and one at a time during an outage."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._active = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._cut_at = 0.0
        self._next_probe: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, caller: CallContext) -> None:
        if not self._queue and self._has_room():
            self._active += 1
            return
        admitted = asyncio.get_running_loop().create_future()
        with caller.waiting(
            "waiting on 429" if self._next_probe is None else "waiting on an outage", is_backoff=True
        ):
            self._queue.append(admitted)
            try:
                await admitted
            except asyncio.CancelledError:
                if not admitted.cancelled():
                    self.release()
                raise

    def release(self) -> None:
        self._active -= 1
        self._admit_waiting()

    def slow_down(self, call_started: float) -> None:
        # Calls sent before the last cut were refused for the old rate, and say nothing of the new one.
        if call_started >= self._cut_at:
            self.limit = max(1.0, min(self.limit, self._active) * _BACK_OFF)
            self._cut_at = time.monotonic()

    def speed_up(self) -> None:
        self.limit += _RECOVER
        self._next_probe = None

    def probe_after(self, seconds: float) -> None:
        """Hold every call. They take turns to try, until one succeeds."""
        self._next_probe = time.monotonic() + seconds

    def _has_room(self) -> bool:
        if self._next_probe is None:
            return self._active + 1 <= self.limit
        if (wait := self._next_probe - time.monotonic()) > 0:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(wait, self._admit_waiting)
            return False
        return self._active == 0

    def _admit_waiting(self) -> None:
        while self._queue and self._has_room():
            admitted = self._queue.popleft()
            if not admitted.done():
                self._active += 1
                admitted.set_result(None)
