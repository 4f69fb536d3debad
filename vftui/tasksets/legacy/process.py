"""The engine's side of the worker: a short-lived one lists the rows, and one for the run plays them."""

import asyncio
import itertools
import os
import secrets
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import InputError, SandboxError, TaskError
from vftui.core.files import cache_folder
from vftui.core.secrets import register_forwarded
from vftui.core.text import Json, from_json, to_json
from vftui.runtimes.processes import LABEL_VARIABLE, end_labelled
from vftui.runtimes.work_folders import remove_folder
from vftui.tasksets.legacy.config import HOW_TO_MAKE_ONE, LegacyConfig
from vftui.tasksets.legacy.own_calls import OwnCalls, refusal
from vftui.tasksets.legacy.sandbox import HOW_TO_SHOW_MORE, Sandbox

_EXIT_SECONDS = 10.0
_LAST_WORDS = 2000
_LONGEST_LINE = 1 << 26
# Under a name of its own, so that none of its modules hides one of the environment's.
_START_THE_WORKER = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("vftui_worker", sys.argv.pop())
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("vftui_worker.main").main()
"""
_WORKER = Path(__file__).with_name("worker")


class _Process:
    def __init__(self, config: LegacyConfig, label: str, serve: bool, sandbox: Sandbox | None = None) -> None:
        programs = Path(str(config.venv), "bin")
        # What a sandbox leaves in its home must not be loaded by a process outside one.
        home = cache_folder() / ("legacy-sandbox-home" if sandbox else "legacy-home")
        if not (programs / "python").exists():
            raise InputError(f"taskset.venv: {config.venv} is no virtual environment. {HOW_TO_MAKE_ONE}")
        if missing := [name for name in config.forward_env if name not in os.environ]:
            raise InputError(f"taskset.forward_env names {missing[0]}, which is not set.")
        register_forwarded(config.forward_env)
        home.mkdir(parents=True, exist_ok=True)
        env = {"PATH": f"{programs}:{os.defpath}", "HOME": str(home), "LANG": "C.UTF-8"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
        env |= {name: os.environ[name] for name in config.forward_env} | {LABEL_VARIABLE: label}
        self._label = label
        self._root: Path | None = None
        wrapper: list[str] = []
        if sandbox:
            self._root, wrapper = sandbox.prepare(config, f"legacy-{secrets.token_hex(4)}", home)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed in end
        self._popen = subprocess.Popen(
            [*wrapper, programs / "python", "-I", "-c", _START_THE_WORKER, _WORKER / "__init__.py"],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,
        )
        assert self._popen.stdin and self._popen.stdout
        self.requests, self.replies = self._popen.stdin, self._popen.stdout
        with suppress(BrokenPipeError):
            orders = config.model_dump(include={"env_id", "args", "extra_env_kwargs"})
            self.requests.write(to_json({**orders, "serve": serve}) + b"\n")
            self.requests.flush()

    def end(self) -> str:
        """Let it tear its environment down, end whatever it started, and return the last that it printed."""
        for pipe in (self.requests, self.replies):
            with suppress(BrokenPipeError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(_EXIT_SECONDS)
        end_labelled(self._label)
        code = self._popen.wait()
        if self._root:
            remove_folder(self._root)
        with self._output as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_WORDS))
            return output.read().decode(errors="replace").strip() or f"exit code {code}"


def list_rows(config: LegacyConfig) -> Iterator[Json]:
    process, complete = _Process(config, f"legacy-{secrets.token_hex(8)}/", serve=False), False
    try:
        for line in process.replies:
            message = from_json(line)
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
            if complete := "complete" in message:
                break
    finally:
        stop_note = process.end()
    if not complete:
        raise InputError(
            f"the v0 environment '{config.env_id}' failed to load in {config.venv}, "
            f"which must hold it and verifiers 0.2.1:\n{stop_note}"
        )


class Worker:
    """Plays any number of rows at once. If it dies, those fail, and the next rollout starts another."""

    def __init__(self, config: LegacyConfig) -> None:
        self._config = config
        self.is_in_a_run = False
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._own_calls: dict[int, OwnCalls] = {}
        self._life: asyncio.Task[None] | None = None
        self._ending = False
        self._requests: asyncio.WriteTransport | None = None

    async def ready(self, owner: str, sandbox: Sandbox | None) -> None:
        if self._life and self._ending:
            await asyncio.wait([self._life])
        if self._life is None:
            self._loaded = self._waiting[0] = asyncio.get_running_loop().create_future()
            self._life = asyncio.create_task(self._live(f"{owner}/legacy-{secrets.token_hex(4)}/", sandbox))
        if crash := (await asyncio.shield(self._loaded)).get("crash"):
            raise TaskError(f"{crash}\n{HOW_TO_SHOW_MORE}" if sandbox else crash)

    @asynccontextmanager
    async def playing(self) -> AsyncIterator["Play"]:
        """Leaving early cancels the environment's rollout."""
        number = next(self._ids)
        own_calls = self._own_calls[number] = OwnCalls(self._config)
        try:
            yield Play(self, number, own_calls)
        finally:
            del self._own_calls[number]
            if self._waiting.pop(number, None) and self._requests:
                _write(self._requests, {"id": number})
            await own_calls.close()

    def send(self, number: int, request: Json) -> asyncio.Future[Json]:
        if self._requests is None:
            raise TaskError("the v0 environment's process ended before this rollout began")
        self._waiting[number] = asyncio.get_running_loop().create_future()
        _write(self._requests, {**request, "id": number})
        return self._waiting[number]

    async def close(self) -> None:
        if life := self._life:
            if not self._ending:
                life.cancel()
            await asyncio.wait([life])

    async def _live(self, label: str, sandbox: Sandbox | None) -> None:
        why = "it could not start"
        try:
            process = _Process(self._config, label, serve=True, sandbox=sandbox)
            try:
                await self._relay(process)
            finally:
                self._ending = True
                await asyncio.sleep(0)  # The transports close their pipes.
                why = await in_thread(process.end)
        except (InputError, SandboxError, OSError, ValueError) as error:
            why = str(error)
        finally:
            waiting, self._waiting, self._life, self._ending = self._waiting, {}, None, False
            for future in waiting.values():
                future.set_result({"crash": f"the v0 environment's process ended: {why}"})

    async def _relay(self, process: _Process) -> None:
        loop, replies = asyncio.get_running_loop(), asyncio.StreamReader(limit=_LONGEST_LINE)
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(replies), process.replies
        )
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, process.requests)
        self._requests = writing
        try:
            async for line in replies:
                reply = from_json(line)
                if "question" in reply:
                    self._make_call(reply, writing)
                elif future := self._waiting.pop(reply["id"], None):
                    future.set_result(reply)
        finally:
            self._requests = None
            reading.close()
            if not writing.is_closing():
                writing.abort()

    def _make_call(self, asked: Json, pipe: asyncio.WriteTransport) -> None:
        """The first of the rollouts that the call may be for pays, and all of them fail if it does."""
        owners = [self._own_calls[number] for number in asked["rollouts"] if number in self._own_calls]
        answer = partial(_answer, pipe, asked["question"])
        if owners:
            owners[0].start(asked["call"], answer, owners)
        else:
            answer(refusal("the rollout has ended"))


def _answer(pipe: asyncio.WriteTransport, question: int, response: Json) -> None:
    _write(pipe, {**response, "answer_to": question})


def _write(pipe: asyncio.WriteTransport, message: Json) -> None:
    if not pipe.is_closing():
        pipe.write(to_json(message) + b"\n")


class Play:
    """One row's rollout in the worker."""

    def __init__(self, worker: Worker, number: int, own_calls: OwnCalls) -> None:
        self.own_calls = own_calls
        self._worker = worker
        self._number = number
        self._outcome: asyncio.Future[Json] | None = None

    def start(self, row: Json, model: str, url: str, token: str) -> None:
        self._outcome = self._worker.send(
            self._number, {"row": row, "model": model, "url": url, "token": token}
        )

    async def outcome(self) -> Json:
        """It survives the harness, which a limit may cancel before the environment has scored."""
        if self._outcome is None:
            raise TaskError("the rollout ended before the v0 environment was started")
        return await asyncio.shield(self._outcome)
