"""`vftui serve`: answers verifiers' env server protocols, with an engine whose run is whatever it is asked for."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from typing import Literal

from vftui.analysis.export.episodes import agent_traces
from vftui.compat.traces import env_name, remainder_of, to_episode, to_trace
from vftui.config.evals.specs import EvalSpec
from vftui.config.plugins import baseline_judges_in
from vftui.config.run import RunConfig
from vftui.core.errors import InputError, describe
from vftui.core.secrets import redact
from vftui.core.text import Json, from_json, one_line, well_formed
from vftui.engine.create import NewRun, check_output_folder
from vftui.engine.engine import Engine
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.plan.plan import EvalPlan, check_endpoints, plan_eval, system_prompt_of
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt
from vftui.store.writer import Writer
from vftui.tasks.task import has_group_rewards
from vftui.training.serve import protocol
from vftui.training.serve.policies import Policies
from vftui.training.serve.protocol import (
    VFTUI_FIELD,
    Socket,
    is_loopback,
    open_socket,
    pack,
    read_request,
    scoring_hashes,
    unpack,
    zmq,
)
from vftui.training.serve.queue import RequestQueue
from vftui.training.serve.tasks import ServedTasks

log = logging.getLogger(__name__)

Protocol = Literal["0.2", "0.4"]

LARGEST_REQUEST_BYTES = 64 << 20
_LAST_REPLIES_MS = 2000
_PROTOCOL_OF: dict[bytes, Protocol] = {b"run_rollout": "0.2", b"run_group": "0.2", b"run": "0.4"}


class EnvServer:
    """Answers each request on the socket, by running its rollouts in the engine."""

    def __init__(self, run: "ServedRun", engine: Engine) -> None:
        self._socket, self._protocol, self._tasks = run.socket, run.protocol, run.tasks
        self._policies, self._queue = run.policies, run.requests
        self._engine, self._plan = engine, engine.plans[1]
        self._scoring_hashes = scoring_hashes(self._plan)
        self._config = engine.reader.info().config
        self._answering: set[asyncio.Task[None]] = set()
        self._open: dict[tuple[bytes, bytes], asyncio.Task[Json]] = {}
        self._receiving = asyncio.create_task(self._receive())

    async def aclose(self) -> None:
        """Answer every open request, since verifiers' client would wait for ever."""
        await self._queue.close()
        self._receiving.cancel()
        if self._answering:
            await asyncio.wait(self._answering, timeout=0.5)
        for work in self._open.values():
            work.cancel()
        await asyncio.wait([self._receiving, *self._answering])

    async def _receive(self) -> None:
        while True:
            peer, request_id, *rest = await self._socket.recv_multipart()
            # Noted before it runs, so that a cancel right behind it finds it.
            work = self._open[peer, request_id] = asyncio.create_task(self._handle(peer, request_id, rest))
            answering = asyncio.create_task(self._answer(peer, request_id, rest[0] if rest else b"", work))
            self._answering.add(answering)
            answering.add_done_callback(self._answering.discard)
            await asyncio.sleep(0)

    async def _answer(self, peer: bytes, request_id: bytes, method: bytes, work: asyncio.Task[Json]) -> None:
        try:
            data = pack({"success": True, "error": None, **await work})
        except asyncio.CancelledError:
            data = _refusal("the request was cancelled.")
        except InputError as error:
            log.warning("a request was refused: %s", one_line(str(error), 500))
            data = _refusal(str(error))
        except Exception as error:
            log.exception("a request failed")
            data = _refusal(describe(error))
        if self._open.get((peer, request_id)) is work:
            del self._open[peer, request_id]
        # A client of the other version is answered in its own frames, or it could not read what is wrong.
        kind = [b"reply"] if _PROTOCOL_OF.get(method, self._protocol) == "0.4" else []
        await self._socket.send_multipart([peer, request_id, *kind, data])

    async def _handle(self, peer: bytes, request_id: bytes, frames: list[bytes]) -> Json:
        if len(frames) != 2:
            raise InputError(f"a request has 3 frames (id, method, payload), not {len(frames) + 1}.")
        if len(frames[1]) > LARGEST_REQUEST_BYTES:
            raise InputError(f"the payload is over {LARGEST_REQUEST_BYTES >> 20} MB.")
        method, payload = frames[0], unpack(frames[1])
        if (
            needed := _PROTOCOL_OF.get(method, self._protocol)
        ) != self._protocol and VFTUI_FIELD not in payload:
            raise InputError(
                f"this server speaks protocol {self._protocol}. Start it with --protocol {needed}."
            )
        match method:
            case b"health":
                return {}
            case b"info":
                return self._info(read_request(protocol.Info, payload))
            case b"tasks":
                return await self._page(read_request(protocol.Page, payload))
            case b"run_rollout":
                reply = await self._run_by_index(read_request(protocol.RunRollout, payload), 1)
                return {"trace": reply["traces"][0]} if "traces" in reply else reply
            case b"run_group":
                group = read_request(protocol.RunGroup, payload)
                return await self._run_by_index(group, group.n)
            case b"run":
                return await self._run_by_data(read_request(protocol.Run, payload), peer, request_id)
            case b"cancel":
                target = read_request(protocol.Cancel, payload).request_id.encode()
                work = self._open.get((peer, target)) if target != request_id else None
                return {"cancelled": work is not None and work.cancel()}
        raise InputError(f"there is no method '{method[:40].decode(errors='replace')}'.")

    def _info(self, request: protocol.Info) -> Json:
        info: Json = {
            "num_tasks": None if self._tasks.is_infinite else len(self._tasks),
            "requires_group_scoring": bool(self._plan.group_types),
        }
        if request.vftui:
            self._policies.allow(request.vftui)
            info[VFTUI_FIELD] = self._scoring_hashes
        return info

    async def _page(self, page: protocol.Page) -> Json:
        """List tasks for the taskset plugin, with enough to know each by and never its answer."""
        tasks: list[Json] = []
        stop = page.start + page.count
        for index in range(page.start, stop if self._tasks.is_infinite else min(stop, len(self._tasks))):
            try:
                task = await self._tasks.fetch(index)
            except InputError:
                if tasks:
                    break
                raise
            shown = {"name": task.data.name, "prompt": task.data.prompt}
            tasks.append({name: text for name, text in shown.items() if isinstance(text, str)})
            tasks[-1]["vftui_key"] = self._tasks.entry(index).key
            await asyncio.sleep(0)
        return {"tasks": well_formed(tasks)}

    async def _run_by_index(self, request: protocol.RunRollout, count: int) -> Json:
        index, known = request.task_idx, request.vftui
        if self._plan.env and not known:
            raise InputError("this server has an env, whose episodes only the method `run` gives.")
        if known:
            index = await self._tasks.find(known.idx, known.key, index)
        attempts = await self._run(request, index, count)
        if known:
            return {VFTUI_FIELD: [_whole(attempt, request.model) for attempt in attempts]}
        return {"traces": [to_trace(attempt, request.model) for attempt in attempts]}

    async def _run_by_data(self, request: protocol.Run, peer: bytes, request_id: bytes) -> Json:
        """Answer protocol 0.4's `run`, which sends a task's data.

        The data only names one of the server's own tasks. Built from it, a task could name any host file.
        """
        sent, index = request.task_data, request.task_data.get("idx")
        if type(index) is not int:
            raise InputError("task_data.idx should be the task's index.")
        task, entry = await self._tasks.fetch(index), self._tasks.entry(index)
        if differing := protocol.differing_fields(sent, from_json(entry.data) | {"vftui_key": entry.key}):
            raise InputError(
                f"task_data differs from the server's task {index} in {', '.join(differing)}. "
                "Load the tasks with the plugin that `vftui serve --plugin` prints."
            )
        digest = protocol.task_hash(sent, task.data)
        [attempt] = await self._run(request, index, 1)
        named = {"data": sent, "key": digest, "hash": digest}
        traces = agent_traces(attempt, self._config | {"model": request.model})
        head, sizes = to_episode(attempt, traces, env_name(self._config), named), []
        for trace in head.pop("traces"):
            lists = {name: trace.pop(name) for name in ("nodes", "calls", "errors", "extra_usage")}
            opening = {name: trace.pop(name) for name in ("version", "id", "task")}
            delta = {"trace": opening["id"], "open": opening, **lists, "set": trace}
            await self._socket.send_multipart([peer, request_id, b"delta", pack(delta)])
            sizes.append({"id": opening["id"], "nodes": len(lists["nodes"]), "calls": len(lists["calls"])})
        return {"head": head, "traces": sizes}

    async def _run(self, request: protocol.RolloutRequest, index: int, count: int) -> list[StoredAttempt]:
        policy = self._policies.allow(request)
        if has_group_rewards(await self._tasks.fetch(index)) and count < 2 and not self._plan.env:
            raise InputError("this task has a group reward. Ask with run_group, and an n of 2 or more.")
        return await self._queue.run(self._engine, index, count, policy)


def _whole(attempt: StoredAttempt, model: str) -> Json:
    """All of a rollout's traces, for the `server` executor, and how it ended."""
    row, traces = attempt.row, enumerate(attempt.traces)
    return {
        "phase": str(row.phase),
        "error": row.error and row.error.message,
        "traces": [[to_trace(attempt, model, at), remainder_of(each)] for at, each in traces],
    }


def _refusal(message: str) -> bytes:
    return pack({"success": False, "error": redact(well_formed(message))})


class ServedRun(NewRun):
    """A run that starts with no rollouts, and gets them from requests."""

    outlives_endpoints = True

    def __init__(self, config: RunConfig, address: str, protocol: Protocol) -> None:
        super().__init__([EvalSpec(config)])
        self.address, self.protocol, self.origin = address, protocol, {"served": protocol}

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        config = self._specs[0].config
        if config.executor.type != "local":
            raise InputError(
                "a server runs its rollouts itself. Remove [executor], or pass --executor.type local."
            )
        if baseline_judges_in(config.taskset):
            raise InputError("a judge with a baseline cannot run on a server. Remove it from the config.")
        if config.env and self.protocol == "0.2":
            raise InputError(
                f"this eval has an env ({', '.join(config.env.roles)}), and protocol 0.2 has no episodes. "
                "Use --protocol 0.4."
            )
        check_output_folder(config.output_dir)
        self.socket = stack.enter_context(open_socket(zmq.ROUTER, self.address, _LAST_REPLIES_MS))
        self.address = _bind(self.socket, self.address)
        self.tasks = stack.enter_context(closing(ServedTasks(system_prompt_of(config))))
        self.policies = Policies(config)
        self.policies.check()
        check_endpoints(config)
        for notice in config.notices:
            log.warning("%s", notice)
        plan = plan_eval(
            self._specs[0], self.tasks, "none"
        )  # Each request, and not the config, says how large a group is.
        if plan.group_types and self.protocol == "0.4":
            raise InputError(
                "this taskset has a group reward, and protocol 0.4 has no groups. Use --protocol 0.2."
            )
        return [plan]

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        pass

    def queue(self, reader: RunReader, plans: list[EvalPlan]) -> RequestQueue:
        self.requests = RequestQueue(reader, plans[0], self.policies)
        return self.requests


@asynccontextmanager
async def open_server(run: ServedRun, callbacks: StartupCallbacks) -> AsyncIterator[Engine]:
    async with open_engine(run, callbacks) as engine, aclosing(EnvServer(run, engine)):
        yield engine


def _bind(socket: Socket, address: str) -> str:
    socket.maxmsgsize = 4 * LARGEST_REQUEST_BYTES  # Past this, the sender is disconnected unread.
    try:
        socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
    except zmq.ZMQError as error:
        raise InputError(
            f"cannot listen on {address}: {zmq.strerror(error.errno or 0)}. Choose another --address."
        ) from None
    bound = socket.getsockopt_string(zmq.LAST_ENDPOINT)
    if not is_loopback(bound):
        log.warning(
            "%s is open to other machines, and there is no authentication: "
            "whoever reaches it can run rollouts with your keys, and read the tasks.",
            bound,
        )
    return bound
