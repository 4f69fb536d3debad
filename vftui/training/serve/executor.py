"""The `server` executor: an env server runs and scores the rollouts, and this run stores what comes back."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from vftui.clients.budget import CallSize, Charge
from vftui.clients.prices import Prices
from vftui.compat.traces import read_trace
from vftui.config.endpoint import resolve_endpoint
from vftui.core.calls import Usage
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.core.timing import Phase, Span, Timing
from vftui.core.traces.trace import TraceTask
from vftui.engine.context import Job, RunContext
from vftui.engine.executors.base import Executor
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.finished import FinishedEpisode, all_calls
from vftui.store import lifecycle
from vftui.store.rows import StoredTrace
from vftui.training.serve.protocol import (
    VFTUI_FIELD,
    Socket,
    differences,
    open_socket,
    pack,
    scoring_hashes,
    unpack,
    zmq,
)

log = logging.getLogger(__name__)

# ZeroMQ's own thread answers these, so a server that is only busy is not taken for dead.
_HEARTBEAT_MS = 2000
_SILENCE_MS = 15_000
_LAST_CANCELS_MS = 500

_FIRST_ANSWER_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Served:
    """A rollout as the server ended it."""

    traces: list[StoredTrace]
    phase: Phase
    error: str | None


class Connection:
    def __init__(self, socket: Socket, address: str) -> None:
        self.address = address
        self._socket = socket
        self._waiting: dict[bytes, asyncio.Future[bytes | None]] = {}
        self._is_lost = False

    async def ask(self, method: str, payload: Json) -> Json:
        """Send a request, and return the reply.

        Raises InputError if the server refuses or is lost. Cancelling this cancels the request.
        """
        request_id, data = secrets.token_hex(16), None
        if not self._is_lost:
            reply = self._waiting[request_id.encode()] = asyncio.get_running_loop().create_future()
            self._send(request_id, method, payload)
            try:
                data = await reply
            except asyncio.CancelledError:
                self._send(f"cancel-{request_id}", "cancel", {"request_id": request_id})
                raise
            finally:
                del self._waiting[request_id.encode()]
        if data is None:
            raise InputError(f"the server at {self.address} is gone. Start it again.")
        answer = unpack(data)
        if not answer.get("success"):
            raise InputError(f"the server at {self.address} says: {answer.get('error')}")
        return answer

    async def receive(self) -> None:
        while True:
            self._deliver(await self._socket.recv_multipart())

    async def watch(self, monitor: Socket) -> None:
        """Fail every open and later request once the server disconnects.

        ZeroMQ would reconnect by itself, but a server that came back knows nothing of what was asked.
        """
        await monitor.recv_multipart()
        with suppress(zmq.Again):
            while True:
                self._deliver(await self._socket.recv_multipart(zmq.NOBLOCK))
        await asyncio.sleep(0.1)  # For a reply that `receive` has taken but not yet handed on.
        self._is_lost = True
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(None)

    def _deliver(self, frames: list[bytes]) -> None:
        if (reply := self._waiting.get(frames[0])) and not reply.done():
            reply.set_result(frames[-1])

    def _send(self, request_id: str, method: str, payload: Json) -> None:
        # With no limit on the queue, this never has to wait.
        if not self._socket.closed:
            self._socket.send_multipart([request_id.encode(), method.encode(), pack(payload)])


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Connection]:
    with open_socket(zmq.DEALER, address, _LAST_CANCELS_MS) as socket:
        socket.rcvhwm = 0
        socket.heartbeat_ivl, socket.heartbeat_timeout = _HEARTBEAT_MS, _SILENCE_MS
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            try:
                socket.connect(address)
            except zmq.ZMQError:
                raise InputError(
                    f"'{address}' is not an address. Write one such as tcp://127.0.0.1:5000."
                ) from None
            connection = Connection(socket, address)
            loops = [asyncio.create_task(loop) for loop in (connection.receive(), connection.watch(monitor))]
            try:
                yield connection
            finally:
                for loop in loops:
                    loop.cancel()
                await asyncio.wait(loops)
                socket.disable_monitor()


@dataclass(eq=False)
class _Group:
    """The rollouts that are scored together. One request serves them all, though they start one by one."""

    outcomes: asyncio.Task[list[Served]] | None = None
    takers: list[int] = field(default_factory=list)


class ServerExecutor(Executor):
    """Has an env server run and score each rollout."""

    @property
    def plan(self) -> EvalPlan:
        return self.plans[0]

    async def open(self, stack: AsyncExitStack, report: Callable[[str], None]) -> None:
        if self.plans[1:]:
            raise InputError("an env server runs one eval. Remove [executor].")
        config = self.plan.config
        endpoint = resolve_endpoint(config.model, config.client, config.sampling)
        address = str(config.executor.address)
        self._groups: dict[int, _Group] = {}
        self._asking: set[asyncio.Task[list[Served]]] = set()
        self._asked = {
            "client": {
                "type": config.client.type,
                "base_url": endpoint.base_url,
                "api_key_var": endpoint.api_key_var,
                "renderer": endpoint.renderer,
                "renderer_model_name": endpoint.renderer_model_name,
                "headers": dict(endpoint.headers),
                "headers_from_env": dict(endpoint.headers_from_env),
            },
            "model": endpoint.model,
            "sampling": config.sampling.model_dump(mode="json", exclude_none=True),
        }
        report(f"connecting to {address}")
        self._server = await stack.enter_async_context(connect(address))
        stack.push_async_callback(self._stop_asking)
        try:
            async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                info = await self._server.ask("info", {VFTUI_FIELD: self._asked})
        except TimeoutError:
            raise InputError(f"no server answers at {address}. Start one with `vftui serve`.") from None
        if VFTUI_FIELD not in info:
            raise InputError(f"the server at {address} is not vftui's, so its tasks cannot be checked.")
        if differing := differences(scoring_hashes(self.plan), info[VFTUI_FIELD]):
            raise InputError(
                f"the server at {address} would not score as this config says. They differ in: "
                f"{', '.join(differing[:10])}. Give both the same config and taskset."
            )

    def episode(self, job: Job, context: RunContext) -> EpisodeRun:
        return ServedEpisode(job, context, self)

    async def outcome(self, episode: EpisodeRun, context: RunContext) -> Served | None:
        """Ask the server for a rollout, in one request with the rest of its group.

        Returns None for one that was cancelled before it started, which still takes its place in its group.
        """
        job, size = episode.job, self.plan.config.num_rollouts if episode.in_group else 1
        group = self._groups.get(job.task_id)
        if group is None or job.rollout_id in group.takers:
            group = self._groups[job.task_id] = _Group()
        place = len(group.takers)
        group.takers.append(job.rollout_id)
        if len(group.takers) == size:
            del self._groups[job.task_id]
        if episode.is_cancelled:
            return None
        if group.outcomes is None:
            group.outcomes = asyncio.create_task(self._ask(episode, size, context))
            self._asking.add(group.outcomes)
            group.outcomes.add_done_callback(self._forget)
        return (await (asyncio.shield(group.outcomes) if size > 1 else group.outcomes))[place]

    async def _ask(self, episode: EpisodeRun, count: int, context: RunContext) -> list[Served]:
        """Request `count` rollouts of a task.

        The server makes the calls, so the budget counts the whole request as one call.
        """
        entry, endpoint = self.plan.tasks.entry(episode.job.position), self.plan.agent.endpoint
        request = {
            "task_idx": episode.job.position,
            "n": count,
            VFTUI_FIELD: {"idx": entry.idx, "key": entry.key},
        }
        reservation = await context.gate.reserve(
            episode.runs[0].caller, lambda: CallSize("server", endpoint.model)
        )
        usage = None
        context.gate.count_in_flight(1)
        try:
            reply = await self._server.ask("run_group", self._asked | request)
            outcomes = [self._read(each, episode.runs[0].trace.task) for each in reply[VFTUI_FIELD]]
            calls = (call for served in outcomes for each in served.traces for call in all_calls(each.trace))
            usage = Usage(cost=sum(call.usage.cost or 0.0 for call in calls if call.usage))
        finally:
            context.gate.count_in_flight(-1)
            context.gate.release(reservation, Charge(usage))
        return outcomes

    def _read(self, rollout: Json, task: TraceTask[Any]) -> Served:
        """Read one rollout of the server's reply. The config's own price wins over the server's."""
        traces = [read_trace(record, remainder, task) for record, remainder in rollout["traces"]]
        for stored in traces:
            endpoint = self.plan.agents[stored.agent].endpoint
            for call in all_calls(stored.trace):
                # The server's retries replay what its earlier attempts paid for, and this run has only the last.
                call.replay_of = None
                if call.usage and call.role == "agent" and endpoint.price:
                    call.usage = replace(call.usage, cost=Prices(endpoint).cost(call.usage, call.raw_usage))
        return Served(traces, Phase(rollout["phase"]), rollout["error"])

    async def _stop_asking(self) -> None:
        if unanswered := [asking for asking in self._asking if asking.cancel()]:
            await asyncio.wait(unanswered)

    def _forget(self, asking: asyncio.Task[list[Served]]) -> None:
        self._asking.discard(asking)
        if not asking.cancelled():
            asking.exception()  # Its rollouts may have stopped waiting.


class ServedEpisode(FinishedEpisode):
    """Asks the server for a rollout, and stores the traces that come back."""

    ran_on_a_server = True

    def __init__(self, job: Job, context: RunContext, executor: ServerExecutor) -> None:
        super().__init__(job, context)
        self._executor = executor

    async def _run(self) -> None:
        had_replies = any(cache.has_reply_after(None) for cache in self.job.replay_caches.values())
        run, served = self._add_run(), None
        if not self.is_cancelled:
            run.trace.timing = Timing(boot=Span(now := time.time(), now), running=Span(now))
            run.recorder.enter(Phase.RUNNING, "on the server")
        try:
            with suppress(asyncio.CancelledError):
                served = await self._executor.outcome(self, self._context)
        except InputError as error:
            self._context.gate.halt("server", str(error))
        if served:
            self._store(served, had_replies)
        elif self.is_cancelled:
            self.finish(Phase.CANCELLED)
        else:
            run.trace.timing = Timing()
            run.recorder.show(None)

    def _store(self, served: Served, had_replies: bool) -> None:
        context = self._context
        self._take(served.traces)
        for call in (call for run in self.runs for call in all_calls(run.trace)):
            if call.usage and call.usage.cost is None and context.gate.budget_usd is not None:
                log.warning("the server knows no price for %s, so max_cost_usd cannot count it.", call.model)
        if had_replies:  # A local run would have replayed them.
            context.sink.put(lifecycle.SET_RESAMPLED, self.job.rollout_id, (self.job.rollout_id,))
        if self.in_group and served.phase is Phase.SUCCESS:
            self._wait_for_group()
        else:
            self._end_as(served.traces, served.phase, served.error)
