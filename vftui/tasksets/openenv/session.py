"""An episode on an OpenEnv server: its WebSocket, which is one instance of the environment, and its state."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import not_
from weakref import WeakValueDictionary

import aiohttp
from pydantic import Field, PrivateAttr

from vftui.core.clock import time_limit
from vftui.core.errors import TaskError
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json, content_key, from_json, one_line, to_json_text
from vftui.core.tls import describe_connection_error, tls_for
from vftui.core.traces.trace import finite
from vftui.runtimes.base import Runtime
from vftui.tasksets.external import MAX_MESSAGE_BYTES
from vftui.tasksets.hosting.servers import Servers, servers_for
from vftui.tasksets.openenv.config import OpenEnvTaskConfig
from vftui.tasksets.openenv.launching import launch_of

_CLOSE_SECONDS = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5

# Only the rollout at the head of a server's queue keeps trying to connect.
_queues: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = WeakValueDictionary()


class Refused(TaskError):
    """The server answered with an error frame."""

    def __init__(self, data: Json) -> None:
        self.code = data.get("code")
        errors = self.problems = data.get("errors") or ()
        self.fields = {problem["loc"][0] for problem in errors if problem.get("loc")}
        problems = [
            f"{'.'.join(map(str, problem.get('loc', ())))}: {problem.get('msg')}" for problem in errors
        ]
        self.reason = "; ".join(problems) or str(data.get("message"))
        super().__init__(f"the OpenEnv server answered {self.code}: {self.reason}")


class Session:
    """The WebSocket of one episode. It waits in a queue while the server is full."""

    def __init__(self, server: str | Servers, config: OpenEnvTaskConfig) -> None:
        """`server` is a URL, or the servers that vftui starts, of which any will do."""
        self._url = server if isinstance(server, str) else ""
        self._started = None if isinstance(server, str) else server
        self._config = config
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True, ssl=tls_for(self._url)),
            timeout=aiohttp.ClientTimeout(),
        )
        self._socket: aiohttp.ClientWebSocketResponse | None = None

    async def open(self, runtime: Runtime) -> None:
        placement, started, key = runtime.placement, self._started, (asyncio.get_running_loop(), self._url)
        queue = started.lock if started else _queues.setdefault(key, asyncio.Lock())
        if not queue.locked() and await self._find_room():
            return
        placement.report("queued: the server is full")
        with placement.pause_timeout():
            async with queue:
                pause, deadline = _FIRST_PAUSE, time.monotonic() + self._config.queue_timeout
                while not await self._find_room():
                    if started and await started.add(runtime, self._config.max_servers):
                        continue
                    if time.monotonic() > deadline:
                        raise TaskError(
                            f"the OpenEnv server at {self._url} stayed full for {self._config.queue_timeout:g}s. "
                            "taskset.task.queue_timeout sets the limit"
                        )
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.5, _LONGEST_PAUSE)
        placement.report(None)

    async def action_schema(self) -> Json:
        with self._failing():
            async with (
                time_limit(self._config.request_timeout),
                self._http.get(f"{self._url}/schema", allow_redirects=False, raise_for_status=True) as reply,
            ):
                return dict(from_json(await reply.read())["action"])

    async def ask(self, kind: str, data: Json | None = None) -> Json:
        assert self._socket is not None
        with self._failing():
            async with time_limit(self._config.request_timeout):
                # A server that has hung up may have said why first.
                with suppress(ConnectionError):
                    await self._socket.send_str(
                        to_json_text({"type": kind} if data is None else {"type": kind, "data": data})
                    )
                text = await self._frames.get()
            if text is None:
                self._frames.put_nowait(None)
                raise ConnectionError("it closed the connection")
            frame = from_json(text)
            if not isinstance(frame, dict) or not isinstance(frame.get("data"), dict):
                raise ValueError(f"this is not an OpenEnv frame: {one_line(text)}")
            if frame.get("type") == "error":
                raise Refused(frame["data"])
            return dict(frame["data"])

    async def close(self) -> None:
        try:
            await self._hang_up()
        finally:
            await self._http.close()

    async def _find_room(self) -> bool:
        for url in self._started.urls if self._started else [self._url]:
            self._url = url
            if await self._try_connect():
                return True
        return False

    async def _try_connect(self) -> bool:
        """Connect, and return whether there was room. A full server accepts the socket too, and only then says so."""
        with self._failing():
            async with time_limit(self._config.request_timeout):
                self._socket = await self._http.ws_connect(f"{self._url}/ws", max_msg_size=MAX_MESSAGE_BYTES)
        self._frames: asyncio.Queue[str | None] = asyncio.Queue()
        self._listener = asyncio.create_task(_listen(self._socket, self._frames))
        try:
            await self.ask("state")
        except Refused as refusal:
            if refusal.code == "CAPACITY_REACHED":
                await self._hang_up()
                return False
            # An environment need not have a state before its reset.
            if refusal.code not in ("EXECUTION_ERROR", "VALIDATION_ERROR"):
                raise
        return True

    async def _hang_up(self) -> None:
        socket, self._socket = self._socket, None
        if socket is None:
            return
        try:
            with suppress(ConnectionError):
                await socket.send_str('{"type": "close"}')
            # The server frees its place before it closes, so the next rollout finds room.
            await asyncio.wait([self._listener], timeout=_CLOSE_SECONDS)
        finally:
            self._listener.cancel()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise TaskError(
                f"the OpenEnv server at {self._url} did not answer in {self._config.request_timeout:g}s. "
                "taskset.task.request_timeout sets the limit"
            ) from None
        except (aiohttp.ClientError, OSError, ValueError, KeyError) as error:
            raise TaskError(
                f"the OpenEnv server at {self._url} failed: {describe_connection_error(error)}"
            ) from error


async def _listen(socket: aiohttp.ClientWebSocketResponse, frames: asyncio.Queue[str | None]) -> None:
    """Read frames all the time: pings are answered only then, and a model may think longer than a server waits."""
    try:
        with suppress(ConnectionError):
            while (message := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
                frames.put_nowait(message.data)
    finally:
        frames.put_nowait(None)


class OpenEnvData(TaskData):
    _NOT_IN_KEY = ("idx", "base_url", "provider_kwargs")

    base_url: str | None
    reset: Json
    instructions: str | None = None
    """Said before the first observation."""
    env: str | None = None
    use_docker: bool = False
    provider_kwargs: Json = Field(default_factory=dict, exclude_if=not_)


class OpenEnvState(State):
    reward: float = 0.0
    done: bool = False
    invalid_actions: int = 0
    seed: int | None = None
    """The one that vftui chose, where the task names none."""
    _limits: OpenEnvTaskConfig = PrivateAttr(default_factory=OpenEnvTaskConfig)
    _observation: Json = PrivateAttr(default_factory=dict)


class Episode:
    """Resets and steps an environment, and keeps the reward and observation in the rollout's state."""

    def __init__(self, task: OpenEnvData, state: OpenEnvState, runtime: Runtime) -> None:
        server = task.base_url or servers_for(launch_of(str(task.env), task.provider_kwargs, state._limits))
        self.session = Session(server, state._limits)
        self._state = state
        self._placement = runtime.placement

    async def reset(self, arguments: Json) -> None:
        if "seed" not in arguments:
            # The same on each attempt, so that a replay meets the same episode.
            self._state.seed = int(content_key([self._placement.run, self._placement.rollout])[:7], 16)
            arguments = {**arguments, "seed": self._state.seed}
        self._take(await self.session.ask("reset", arguments))
        if self._state.done:
            raise TaskError(f"the episode was over at its reset: {self._state._observation!r:.300}")

    async def step(self, action: Json) -> Json:
        # A server that hangs must end in an error, not in the agent's timeout and a score.
        with self._placement.pause_timeout():
            result = await self.session.ask("step", action)
        self._take(result)
        if result.get("reward") is not None:
            self._state.reward += finite("the step's reward", result["reward"])
        return self._state._observation

    async def list_tools(self) -> list[Json]:
        observation = (await self.session.ask("step", {"type": "list_tools"})).get("observation")
        if not isinstance(observation, dict) or not observation.get("tools"):
            raise TaskError(f"the OpenEnv server listed no tools: {observation!r:.300}")
        return list(observation["tools"])

    def _take(self, result: Json) -> None:
        if not isinstance(result.get("observation"), dict):
            raise TaskError(f"the OpenEnv server sent no observation: {result!r:.300}")
        self._state._observation, self._state.done = result["observation"], bool(result.get("done"))


def takes_tool_calls(action_schema: Json) -> bool:
    return action_schema.get("title") in ("CallToolAction", "ListToolsAction") or (
        action_schema.get("title") == "Action" and action_schema.get("properties", {}).keys() <= {"metadata"}
    )
