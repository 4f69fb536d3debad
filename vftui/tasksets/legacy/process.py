"""The engine's side of the worker: a short-lived one lists the rows, and one for the run does their rollouts."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from vftui.core.child.process import ChildProcess
from vftui.core.errors import InputError, SandboxError, TaskError
from vftui.core.text import Json
from vftui.runtimes.placement import Placement
from vftui.tasksets.external import MAX_MESSAGE_BYTES
from vftui.tasksets.hosting.calls import refusal
from vftui.tasksets.hosting.process import HostedProcess, check_forwarded
from vftui.tasksets.hosting.sandbox import HOW_TO_SHOW_MORE, Program, Sandbox
from vftui.tasksets.legacy.config import HOW_TO_MAKE_ONE, LegacyConfig
from vftui.tasksets.legacy.own_calls import OwnCalls

_LOAD_KEYS = {"env_id", "args", "extra_env_kwargs"}
_SCRIPT = Path(__file__).with_name("worker") / "main.py"


def _start_worker(config: LegacyConfig, label: str, sandbox: Sandbox | None = None) -> HostedProcess:
    python = Path(str(config.venv), "bin", "python")
    if not python.exists():
        raise InputError(f"taskset.venv: {config.venv} is no virtual environment. {HOW_TO_MAKE_ONE}")
    check_forwarded(config.forward_env, "taskset.forward_env")
    program = Program(
        name="legacy",
        python=python,
        script=_SCRIPT,
        forward_env=config.forward_env,
        project=Path(config.env_id).parent if config.env_id.endswith(".py") else None,
        arguments=[config.args, config.extra_env_kwargs],
    )
    return HostedProcess(program, label, sandbox)


def list_rows(config: LegacyConfig) -> Iterator[Json]:
    with closing(_start_worker(config, f"legacy-{secrets.token_hex(8)}/")) as process:
        process.send(serve=False, **config.model_dump(include=_LOAD_KEYS))
        while message := process.receive():
            if message.get("in_groups"):
                raise InputError(
                    f"'{config.env_id}' is group-scored (requires_group_rollouts), which the legacy taskset "
                    "does not support. Port its reward to a v1 @group_reward."
                )
            if message.get("is_scored") is False:
                raise InputError(
                    f"'{config.env_id}' has score_rollouts off, so it would give zeros. Turn it on."
                )
            if "row" in message:
                yield message["row"]
            if "complete" in message:
                return
    raise InputError(
        f"the v0 environment '{config.env_id}' failed to load in {config.venv}, "
        f"which must hold it and verifiers 0.2.1. Its process {process.describe_exit()}"
    )


class Worker:
    """Runs any number of rollouts at once in one process. If it dies, those fail, and the next starts another."""

    def __init__(self, config: LegacyConfig) -> None:
        self._config = config
        self._is_open = False
        self._numbers = itertools.count(1)
        self._own_calls: dict[int, OwnCalls] = {}
        self._lock = asyncio.Lock()
        self._cleanup = AsyncExitStack()
        self._process: HostedProcess | None = None

    def open(self, cleanup: AsyncExitStack) -> None:
        self._is_open = True
        cleanup.push_async_callback(self._cleanup.aclose)

    async def start(self, placement: Placement, sandbox: Sandbox | None) -> None:
        """Wait until the environment is loaded, first starting a process if none is running."""
        if not self._is_open:  # `validate` and `debug` run no rollout, and would not close the process.
            return
        placement.report("loading the environment")
        try:
            async with self._lock:
                if not (process := self._process) or not process.is_connected:
                    await self._cleanup.aclose()
                    label = f"{placement.owner}/legacy-{secrets.token_hex(4)}/"
                    process = self._process = _start_worker(self._config, label, sandbox)
                    await self._cleanup.enter_async_context(process.serving(self._call, MAX_MESSAGE_BYTES))
                    config = self._config.model_dump(include=_LOAD_KEYS)
                    self._loading = asyncio.create_task(_request(process, serve=True, **config))
            crash = (await asyncio.shield(self._loading)).get("crash")
        except (InputError, SandboxError, OSError, ValueError) as error:
            crash = f"the v0 environment's process ended: {error}"
        if crash:
            raise TaskError(f"{crash}\n{HOW_TO_SHOW_MORE}" if sandbox else crash)

    @asynccontextmanager
    async def rollout(self) -> AsyncIterator["LegacyRollout"]:
        """Open one rollout. Leaving early cancels it in the worker."""
        number = next(self._numbers)
        own_calls = self._own_calls[number] = OwnCalls(self._config)
        try:
            with closing(LegacyRollout(self._process, number, own_calls)) as rollout:
                yield rollout
        finally:
            del self._own_calls[number]
            await own_calls.close()

    async def _call(self, request: Json) -> Json:
        """Make a model call for the environment. The first rollout that it may be for pays; a failure fails all."""
        owners = [self._own_calls[number] for number in request["rollouts"] if number in self._own_calls]
        return await owners[0].make(request["call"], owners) if owners else refusal("the rollout has ended")


async def _request(process: ChildProcess, **message: object) -> Json:
    """Send a request. If the process dies, the reply says how, under "crash"."""
    try:
        reply = await process.request(**message)
    except ValueError as error:  # It sent too long a message.
        return {"crash": f"the v0 environment's process ended: {error}"}
    return reply or {"crash": f"the v0 environment's process {process.describe_exit()}"}


class LegacyRollout:
    """One row's rollout in the worker. The harness starts it, and the task collects its outcome."""

    def __init__(self, process: ChildProcess | None, number: int, own_calls: OwnCalls) -> None:
        self.own_calls = own_calls
        self._process = process
        self._number = number
        self._outcome: asyncio.Task[Json] | None = None

    def start(self, row: Json, model: str, url: str, token: str) -> None:
        if self._process is None:
            raise TaskError("the v0 environment's process ended before this rollout began")
        request = _request(self._process, rollout=self._number, row=row, model=model, url=url, token=token)
        self._outcome = asyncio.create_task(request)

    async def outcome(self) -> Json:
        """Wait for the result. A limit may cancel the harness's wait, and the environment still scores."""
        if self._outcome is None:
            raise TaskError("the rollout ended before the v0 environment was started")
        return await asyncio.shield(self._outcome)

    def close(self) -> None:
        if self._outcome:
            self._outcome.cancel()
