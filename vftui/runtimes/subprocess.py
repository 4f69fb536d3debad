"""Runs commands on the host, in a folder of their own. It is no isolation."""

import asyncio
import errno
import itertools
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import psutil

from vftui.config.plugin_configs import RuntimeConfig
from vftui.core.errors import SandboxError
from vftui.core.threads import in_thread
from vftui.runtimes.base import MAX_OUTPUT_BYTES, Placement, ProgramResult, Runtime
from vftui.runtimes.processes import LABEL_VARIABLE, HostProcess, end_labelled
from vftui.runtimes.work_folders import fresh_work_folder, remove_folder

# Only these reach a command, so that no key does. `harness.forward_env` adds more.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("PYTHONPATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "XDG_CACHE_HOME"),
)
_SHELL_CODES = {
    errno.ENOENT: 127,
    errno.EACCES: 126,
    errno.ENOEXEC: 126,
    errno.ENOTDIR: 126,
    errno.E2BIG: 126,
}


class SubprocessConfig(RuntimeConfig):
    type: str = "subprocess"


class SubprocessRuntime(Runtime[SubprocessConfig]):
    def __init__(self, config: SubprocessConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._folder: Path | None = None
        self._label = f"{placement.owner}/{placement.rollout}/"
        self._commands = itertools.count()
        self._older: frozenset[int] | None = None
        self._open: set[HostProcess] = set()

    @property
    def workdir(self) -> Path:
        """Made on first use: most chat rollouts never touch a file."""
        if self._folder is None:
            try:
                self._folder = fresh_work_folder(self.placement.run, self.placement.rollout)
            except OSError as error:
                raise SandboxError(f"cannot make a working folder: {error}") from error
        return self._folder

    async def start(self) -> None:
        """The host is already running."""

    async def stop(self) -> None:
        if self._older is not None:
            self._end(self._label, self._open)
        for process in self._open:
            process.close()
        if self._folder is not None:
            await in_thread(partial(remove_folder, self._folder))

    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
    ) -> ProgramResult:
        if isinstance(argv, str):
            raise TypeError(f"run takes a list of arguments, such as ['sh', '-c', {argv!r:.60}]")
        if self._older is None:
            self._older = frozenset(psutil.pids())
        label = f"{self._label}{next(self._commands)}/"
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {**(env or {}), LABEL_VARIABLE: label}
        try:
            process = await HostProcess.start(argv, environment, self.workdir, stdin, max_output)
        except OSError as error:
            if error.errno not in _SHELL_CODES or not self.workdir.is_dir():
                raise SandboxError(f"cannot start {argv[0]}: {error}") from error
            return ProgramResult(_SHELL_CODES[error.errno], "", f"{argv[0]}: {error.strerror}")
        self._open.add(process)
        result = await self._finish(process, label, timeout)
        # What a command leaves in the background, such as a server, lives on until the runtime stops.
        if not process.left_children():
            self._open.discard(process)
            process.close()
        return result

    async def read(self, path: str) -> bytes:
        return await in_thread((self.workdir / path).read_bytes)

    async def write(self, path: str, data: bytes) -> None:
        target = self.workdir / path
        target.parent.mkdir(parents=True, exist_ok=True)
        await in_thread(partial(target.write_bytes, data))

    async def _finish(self, process: HostProcess, label: str, timeout: float | None) -> ProgramResult:
        try:
            async with asyncio.timeout(timeout):
                await process.exited.wait()
        except TimeoutError:
            self._end(label, {process})
            return await process.result(timed_out=True)
        except asyncio.CancelledError:
            self._end(label, {process})
            last_words = await process.result()
            self.placement.log("stdout", last_words.stdout)
            self.placement.log("stderr", last_words.stderr)
            raise
        return await process.result()

    def _end(self, label: str, processes: set[HostProcess]) -> None:
        # Once a leader has exited, a live process with its id is a stranger that was given the id anew.
        sessions = {p.pid for p in processes if not (p.exited.is_set() and psutil.pid_exists(p.pid))}
        end_labelled(label, sessions, (self._older or frozenset()) - sessions)
