"""The engine's side of an eval's worker: one process loads the task, lists its samples and runs them."""

import asyncio
import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import AsyncExitStack
from contextvars import Context
from functools import cached_property
from itertools import count
from pathlib import Path

import psutil

from vftui.config.run import RunConfig
from vftui.core.aio import end_tasks, in_thread
from vftui.core.child.process import Handler
from vftui.core.errors import InputError, TaskError
from vftui.core.text import Json
from vftui.runtimes.sandbox.layout import HOME
from vftui.tasksets.external import MAX_MESSAGE_BYTES
from vftui.tasksets.hosting.process import HostedProcess, check_forwarded, home_of
from vftui.tasksets.hosting.sandbox import Program, Sandbox, has_bubblewrap
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.environment import advice_on, python_of
from vftui.tasksets.inspect.models.choice import settings_for_worker
from vftui.tasksets.inspect.models.config import refuse_model_keys
from vftui.tasksets.inspect.stalls import StallWatch

ENDED: Json = {"failure": "the rollout has ended"}
"""The reply to a request that nobody is left to answer."""

_SCRIPT = Path(__file__).with_name("worker") / "main.py"
_WORKER_BYTES = 400 << 20
_MOST_COPIES = 3
_STUCK_SECONDS = 600.0
_LEAST_STUCK_SECONDS = 30.0
_VARIABLES = {"PYTHONHASHSEED": "0", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
_NO_ISOLATION = 'set taskset.worker = "subprocess" to run the task\'s own code with no isolation'
_HOW_TO_SHOW_MORE = (
    f"It ran in a sandbox. Name any other files that it needs in taskset.mounts, or {_NO_ISOLATION}."
)


class Worker:
    """Runs any number of samples at once. If its process dies, those fail, and the next starts another."""

    described: Json
    """What the worker says of the task, once it has loaded that."""

    def __init__(self, config: InspectConfig, run: RunConfig) -> None:
        self.config, self.run = config, run
        self.is_open = False
        self.only_sets_up = False
        """For `validate` and `debug`: each sample is ended once its sandbox is ready."""
        self.handlers: dict[int, Handler] = {}
        """By the number of each rollout that is under way."""
        self.numbers = count(1)
        self.stalls = StallWatch()
        self._why_killed: dict[HostedProcess, str] = {}
        usual = "subprocess" if run.harness.runtime.type == "subprocess" else "sandbox"
        self._sandbox = Sandbox(None, config.mounts, ()) if (config.worker or usual) == "sandbox" else None
        self._process: HostedProcess | None = None
        self._serving: asyncio.Task[None] | None = None
        self._cleanup = AsyncExitStack()

    @property
    def writable(self) -> dict[Path, Path]:
        """The folders that the worker may write to, as it sees them, and where they are on this machine."""
        home = home_of("inspect", self._sandbox)
        return {Path(HOME): home, **self._sandbox.copies} if self._sandbox else {home: home}

    def load(self) -> None:
        """Start the process and have it load the task, unless that is done. It blocks."""
        if self._process is not None:
            return
        self._check()
        while True:
            self._process = self._start()
            reply = self._exchange(load=self._settings())
            if not self._has_copied((reply or {}).get("read_only")):
                break
            self._close_unserved()
        self.described = self._checked(reply)

    def samples(self) -> Iterator[Json]:
        """The samples, fetched a few at a time. It blocks, and works only until rollouts begin."""
        start = 0
        while batch := self._checked(self._exchange(list_from=start))["samples"]:
            start += len(batch)
            yield from batch

    def open(self, cleanup: AsyncExitStack) -> None:
        self.is_open = True
        cleanup.push_async_callback(self._close)

    async def ready(self) -> None:
        """Wait until the process takes samples, first starting another if it has died."""
        if self._serving is None or (self._serving.done() and not self._is_alive()):
            self._serving = asyncio.create_task(self._serve(is_restart=self._serving is not None))
        await asyncio.shield(self._serving)

    async def request(self, **message: object) -> Json:
        """Send a request once `ready` has returned. Raises TaskError if it fails, or if the process dies."""
        process = self._process
        assert process is not None
        try:
            reply = await process.request(**message)
        except ValueError:
            raise TaskError(f"Inspect's worker sent a message of over {MAX_MESSAGE_BYTES >> 20} MB") from None
        if reply is None:
            raise TaskError(f"Inspect's worker {self._why_killed.get(process) or process.describe_exit()}")
        if problem := reply.get("refusal") or reply.get("crash"):
            raise TaskError(problem)
        return reply

    def send(self, **message: object) -> None:
        if self._process and self._process.is_connected:
            self._process.send(**message)

    def _is_alive(self) -> bool:
        return bool(self._process and self._process.is_connected)

    def _check(self) -> None:
        check_forwarded(self.config.forward_env, "taskset.forward_env")
        refuse_model_keys(self.config.forward_env, self.run)
        if missing := [
            path for path in (self.config.task_file, *self.config.mounts) if path and not path.exists()
        ]:
            raise InputError(f"there is no file {missing[0]}.")
        if self._sandbox and not has_bubblewrap():
            raise InputError(
                "a task's tools and scorers may run what the model writes, so they need a sandbox. "
                f"Install bubblewrap, or {_NO_ISOLATION}."
            )
        if psutil.virtual_memory().available < _WORKER_BYTES:
            raise InputError(
                f"each eval of an Inspect task has a worker of about {_WORKER_BYTES >> 20} MB, and this machine "
                "has no memory left for another. Run fewer models or tasks at once."
            )

    def _has_copied(self, read_only: str | None) -> bool:
        """Copy the folder that the task failed to write to, and return whether that was done.

        Some tasks write beside their code as they load. They get a copy of that folder, and another try.
        """
        sandbox, file = self._sandbox, self.config.task_file
        if not (read_only and sandbox and len(sandbox.copies) < _MOST_COPIES):
            return False
        # Inspect loads a file in its folder.
        path = os.path.normpath(Path(Path.cwd(), file.parent if file else "", read_only))
        return sandbox.copy_for(self._program, Path(path))

    @cached_property
    def _program(self) -> Program:
        config = self.config
        return Program(
            name="inspect",
            python=python_of(config),
            script=_SCRIPT,
            forward_env=config.forward_env,
            variables=_VARIABLES,
            project=config.task_file and config.task_file.parent,
            arguments=[config.args, str(Path.cwd())],
        )

    def _start(self) -> HostedProcess:
        process = HostedProcess(self._program, f"inspect-{secrets.token_hex(8)}/", self._sandbox)
        # For a command that only lists the tasks. Once the process is served, leaving that closes it.
        self._close_unserved = weakref.finalize(self, process.close)
        return process

    def _settings(self) -> Json:
        config = self.config
        return {
            "task": config.task_name,
            "args": config.args,
            "models": settings_for_worker(config, self.run),
        }

    def _exchange(self, **message: object) -> Json | None:
        process = self._process
        assert process is not None
        process.send(id=0, **message)
        return process.receive()

    def _checked(self, reply: Json | None) -> Json:
        process = self._process
        assert process is not None
        if reply and not reply.keys() & {"refusal", "crash"}:
            return reply
        self._close_unserved()
        if reply and "refusal" in reply:
            raise InputError(reply["refusal"])
        why = reply["crash"] if reply else f"its process {process.describe_exit()}"
        hint = f"\n{_HOW_TO_SHOW_MORE}" if self._sandbox and (reply or {}).get("is_about_a_file") else ""
        hint = advice_on(why, self.config) or hint
        raise InputError(f"the Inspect task '{self.config.task_name}' failed to load: {why}{hint}")

    async def _serve(self, is_restart: bool) -> None:
        await self._cleanup.aclose()
        try:
            process = self._process = self._start() if is_restart or not self._process else self._process
            self._close_unserved.detach()
            await self._cleanup.enter_async_context(process.serving(self._answer, MAX_MESSAGE_BYTES))
            if is_restart and (await self.request(load=self._settings()))["code"] != self.config.code:
                raise TaskError("the task's code has changed since the run began. Resume the run")
            await self.request(serve=True)
            self._cleanup.push_async_callback(
                end_tasks, [asyncio.create_task(self._end_if_stuck(process), context=Context())]
            )
        except (TaskError, InputError, OSError) as error:
            await self._cleanup.aclose()
            raise TaskError(f"Inspect's worker could not start: {error}") from None

    async def _end_if_stuck(self, process: HostedProcess) -> None:
        seconds = max(self.run.timeout.scoring or _STUCK_SECONDS, _LEAST_STUCK_SECONDS)
        if await self.stalls.is_stuck(process, seconds):
            self._why_killed[process] = (
                f"was ended, since the task's code had blocked it for {seconds:g}s. timeout.scoring sets the limit"
            )
            await in_thread(process.kill)

    async def _answer(self, message: Json) -> Json | None:
        return await handler(message) if (handler := self.handlers.get(message["rollout"])) else ENDED

    async def _close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, return_exceptions=True)
        await self._cleanup.aclose()
        if self._process:
            await asyncio.to_thread(self._close_unserved)
