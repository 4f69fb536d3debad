"""What the built-in runtimes share: labelled commands with timeouts, and files read and written through them."""

import asyncio
import contextlib
import errno
import itertools
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

from typing_extensions import TypeVar

from vftui.core.aio import uninterrupted
from vftui.core.clock import time_limit
from vftui.core.errors import SandboxError
from vftui.core.text import well_formed
from vftui.runtimes.base import MAX_OUTPUT_BYTES, ConfigT, ProgramResult, Runtime
from vftui.runtimes.execution.foreground import end_on_host, spares_servers
from vftui.runtimes.execution.live import ANNOUNCE_PID, RuntimeProcess
from vftui.runtimes.execution.processes import LABEL_VARIABLE, first_labelled
from vftui.runtimes.execution.programs import Finished, Program
from vftui.runtimes.placement import Placement

ProgramT = TypeVar("ProgramT", bound=Program, default=Program)

MAX_FILE_BYTES = 512 << 20

_EXIT_SECONDS = 5

_MISSING, _NOT_A_FILE = 44, 45
# Only a plain file is read: a pipe or a device left in an answer's place would never end.
_READ = f'[ -e "$1" ] || exit {_MISSING}; [ -f "$1" ] || exit {_NOT_A_FILE}; exec cat < "$1"'
# A container engine may drop the output of a command that exits with its input unread, so a failure reads it first.
_WRITE = """
trap 'cat > /dev/null' EXIT
case $1 in ?*/*) mkdir -p -- "${1%/*}" || exit;; esac
[ ! -p "$1" ] || { echo "Not a plain file" >&2; exit 1; }
exec cat > "$1"
"""


@dataclass(slots=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    stdin: bytes | None = None
    max_output: int = MAX_OUTPUT_BYTES
    user: str | None = None
    cwd: str | None = None
    terminal: int | None = None
    """A pseudo-terminal's descriptor, in place of all three pipes."""
    stdin_from: int | None = None
    """A pipe's descriptor, in place of `stdin`."""

    @property
    def label(self) -> str:
        return self.env[LABEL_VARIABLE]


class CommandRuntime(Runtime[ConfigT], Generic[ConfigT, ProgramT]):
    """A runtime that labels each command's processes, so that a timeout or a stop can end them all."""

    SUPPORTS_ENV = True

    def __init__(self, config: ConfigT, placement: Placement) -> None:
        super().__init__(config, placement)
        self.label = f"{placement.owner}/{placement.rollout}/"
        self.open_programs: set[ProgramT] = set()
        """The programs that still run, or have left something running in the background."""
        self._numbers = itertools.count()

    @abstractmethod
    async def _launch(self, command: Command) -> ProgramT | Finished:
        """Start a command. For one that cannot be started, return its result at once."""

    @abstractmethod
    async def _end_tree(self, program: ProgramT, command: Command) -> None:
        """Kill the program and all that it started. It must then exit."""

    async def _end_foreground(self, program: ProgramT, command: Command) -> None:
        """Kill the program and its commands, but not their servers. This looks among the host's processes."""
        if pid := first_labelled(command.label):
            await end_on_host(pid, command.label)

    async def _check_alive(self, finished: Finished) -> None:
        """Raise SandboxError if a command failed because the runtime has died."""

    def _left_children(self, program: ProgramT) -> bool:
        return not program.drained.is_set()

    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ProgramResult:
        command = Command(_words(argv), well_formed(self.process_env(env)), stdin, max_output, user, cwd)
        return (await self._execute(command, timeout)).decoded()

    async def open_process(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> RuntimeProcess:
        words = ["sh", "-c", ANNOUNCE_PID, "sh", *_words(argv)]
        reading, writing = os.pipe()
        with contextlib.ExitStack() as unused:
            pipe = unused.enter_context(os.fdopen(writing, "wb", buffering=0))
            command = Command(words, well_formed(self.process_env(env)), stdin_from=reading)
            try:
                program = await self._begin(command)
            finally:
                os.close(reading)
            if isinstance(program, Finished):
                raise SandboxError(f"cannot start {argv[0]}: {program.decoded().stderr}")
            end = partial(self._end_tree, program, command)
            process = await RuntimeProcess.attach(self.with_env({}), program, pipe, end)
            unused.pop_all()
        return process

    async def run_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], terminal: int) -> int:
        command = Command(list(argv), self.process_env(env), terminal=terminal)
        return (await self._execute(command, None)).exit_code

    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        most = MAX_FILE_BYTES if max_bytes is None else min(MAX_FILE_BYTES, 2 * max_bytes + 2)
        command = Command(["sh", "-c", _READ, "sh", path], max_output=most, user=self.user or "root")
        finished = await self._execute(command, None)
        if finished.exit_code == _MISSING:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
        check_size(path, len(finished.stdout), max_bytes)
        if len(finished.stdout) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"The file is over {MAX_FILE_BYTES >> 20} MB", path)
        if finished.exit_code:
            raise OSError(errno.EIO, finished.decoded().stderr.strip() or "Not a plain file", path)
        return finished.stdout

    async def read_output(self, argv: Sequence[str], stdin: bytes, most_bytes: int) -> Finished:
        """Run a command of vftui's own as root, and end it at `most_bytes` of output. It never fails the rollout."""
        env = {LABEL_VARIABLE: f"{self.label}{next(self._numbers)}/"}
        command = Command(list(argv), env, stdin, 2 * most_bytes, user="root", cwd="/")
        program = await self._launch(command)
        if isinstance(program, Finished):
            return program
        self.open_programs.add(program)
        try:
            return await program.first_output()
        finally:
            if not program.exited.is_set():
                await self._end_tree(program, command)
            self.open_programs.discard(program)
            program.close()

    async def write(self, path: str, data: bytes) -> None:
        finished = await self._execute(Command(["sh", "-c", _WRITE, "sh", path], stdin=data), None)
        if finished.exit_code:
            raise OSError(errno.EIO, finished.decoded().stderr.strip(), path)

    async def _begin(self, command: Command) -> ProgramT | Finished:
        command.user = command.user or self.user
        label = f"{self.label}{next(self._numbers)}/"
        command.env = {**self.placement.needs.env, **command.env, LABEL_VARIABLE: label}
        if any("\0" in text for text in (*command.argv, *command.env.values(), command.cwd or "")):
            return Finished(126, stderr=b"an argument or a variable cannot hold a NUL character")
        program = await self._launch(command)
        if not isinstance(program, Finished):
            self.open_programs.add(program)
        return program

    async def _execute(self, command: Command, timeout: float | None) -> Finished:
        program = await self._begin(command)
        if isinstance(program, Finished):
            return program
        finished = await self._wait(program, command, timeout)
        # What a command leaves in the background, such as a server, lives on until the runtime stops.
        if not self._left_children(program):
            self.open_programs.discard(program)
            program.close()
        if finished.exit_code and not finished.timed_out:
            await self._check_alive(finished)
        return finished

    async def _wait(self, program: ProgramT, command: Command, timeout: float | None) -> Finished:
        try:
            async with time_limit(timeout):
                await program.exited.wait()
        except TimeoutError:
            await self._end_tree(program, command)
            return await program.finished(timed_out=True)
        except asyncio.CancelledError:
            await uninterrupted(partial(self._end_cancelled, program, command))
            so_far = (await program.finished()).decoded()
            self.placement.log("stdout", so_far.stdout)
            self.placement.log("stderr", so_far.stderr)
            raise
        return await program.finished()

    async def _end_cancelled(self, program: ProgramT, command: Command) -> None:
        if spares_servers():
            if not program.exited.is_set():
                await self._end_foreground(program, command)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_EXIT_SECONDS):
                    await program.exited.wait()
                    return
        # Also for a program that could not be found, as when it had not yet begun.
        await self._end_tree(program, command)


def _words(argv: Sequence[str]) -> list[str]:
    if isinstance(argv, str) or not argv:
        raise TypeError(f"run takes a list of arguments, such as ['sh', '-c', {argv!r:.60}]")
    return [well_formed(str(word)) for word in argv]


def check_size(path: str, size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise SandboxError(f"{path} is over the {max_bytes:,} bytes that may be read of it")


def not_started(program: str, error: OSError) -> Finished | None:
    """What a shell would report, if the fault is the command's."""
    if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.E2BIG):
        return None
    code = 127 if error.errno == errno.ENOENT else 126
    return Finished(code, stderr=f"{error.filename or program}: {error.strerror}".encode())
