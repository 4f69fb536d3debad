"""Runs commands on the host, in a folder of their own. It is no isolation."""

import errno
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psutil

from vftui.config.plugins import RuntimeConfig
from vftui.core.aio import in_thread
from vftui.core.errors import SandboxError
from vftui.runtimes.execution.commands import MAX_FILE_BYTES, Command, CommandRuntime, check_size, not_started
from vftui.runtimes.execution.foreground import end_on_host
from vftui.runtimes.execution.processes import HostProcess, descendants, end_labelled
from vftui.runtimes.execution.programs import Finished
from vftui.runtimes.placement import DiskUse, Placement
from vftui.runtimes.work_folders import WorkFolder, folder_bytes, fresh_work_folder, remove_folder

# Only these reach a command, so that no key does. `harness.forward_env` adds more.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("PYTHONPATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "XDG_CACHE_HOME"),
)


class SubprocessConfig(RuntimeConfig):
    type: str = "subprocess"


class SubprocessRuntime(CommandRuntime[SubprocessConfig, HostProcess]):
    """Runs commands as the user's own processes, with few of the user's variables."""

    ISOLATED = False

    def __init__(self, config: SubprocessConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._folder: Path | None = None
        self._older: frozenset[int] | None = None
        self._maybe_spared: list[psutil.Process] = []
        """With their parents gone, nothing else would show that those which dropped the label are ours."""

    @property
    def workdir(self) -> Path:
        """The working folder, made on first use: most chat rollouts never touch a file."""
        if self._folder is None:
            self._folder = fresh_work_folder(self.placement.run, self.placement.rollout)
            self.placement.watch_disk(
                DiskUse(measure=partial(folder_bytes, self._folder), kill=self._end_all, label=self.label)
            )
        return self._folder

    def work_folder(self) -> WorkFolder | None:
        return WorkFolder(".", self._folder) if self._folder else None

    async def start(self) -> None:
        """The host is already running."""

    async def stop(self) -> None:
        self._end_all()
        while self.open_programs:
            self.open_programs.pop().close()
        if self._folder is not None:
            await in_thread(partial(remove_folder, self._folder))

    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        target = self.workdir / path
        if target.is_file():
            check_size(path, target.stat().st_size, max_bytes)
        if target.exists() and not (target.is_file() and target.stat().st_size <= MAX_FILE_BYTES):
            raise OSError(errno.EIO, f"Not a plain file of at most {MAX_FILE_BYTES >> 20} MB", path)
        return await in_thread(target.read_bytes)

    async def write(self, path: str, data: bytes) -> None:
        target = self.workdir / path
        if target.is_fifo():
            raise OSError(errno.EIO, "Not a plain file", path)
        target.parent.mkdir(parents=True, exist_ok=True)
        await in_thread(partial(target.write_bytes, data))

    async def _launch(self, command: Command) -> HostProcess | Finished:
        if self._older is None:
            self._older = frozenset(psutil.pids())
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | command.env
        folder = self.workdir / (command.cwd or "")
        try:
            return await HostProcess.start(
                command.argv,
                env,
                folder,
                command.stdin,
                command.max_output,
                command.terminal,
                command.stdin_from,
            )
        except OSError as error:
            if self.workdir.is_dir() and (finished := not_started(command.argv[0], error)):
                return finished
            raise SandboxError(f"cannot start {command.argv[0]}: {error}") from error

    async def _end_tree(self, program: HostProcess, command: Command) -> None:
        self._end(command.label, {program})

    async def _end_foreground(self, program: HostProcess, command: Command) -> None:
        self._maybe_spared += descendants(program.pid)
        await end_on_host(program.pid, command.label)

    def _left_children(self, program: HostProcess) -> bool:
        return program.has_group() or super()._left_children(program)

    def _end_all(self) -> None:
        if self._older is not None:
            self._end(self.label, self.open_programs.copy(), self._maybe_spared)

    def _end(self, label: str, processes: set[HostProcess], known: Sequence[psutil.Process] = ()) -> None:
        # Once a leader has exited, a live process with its id is a stranger that was given the id anew.
        sessions = {p.pid for p in processes if not (p.exited.is_set() and psutil.pid_exists(p.pid))}
        end_labelled(label, sessions, (self._older or frozenset()) - sessions, known)
