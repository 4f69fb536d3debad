"""Runs one host process with capped output, and finds, measures and ends the processes that vftui started."""

import asyncio
import contextlib
import fcntl
import os
import re
import signal
import sys
import termios
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVarTuple, cast

import psutil

from vftui.runtimes.execution.programs import Program

LABEL_VARIABLE = "VFTUI_OWNER"

Extras = TypeVarTuple("Extras")

_STATUS_LOST = 255


class HostProcess(Program, asyncio.SubprocessProtocol):
    """A program in a session of its own, out of reach of the terminal's signals."""

    _transport: asyncio.SubprocessTransport

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path,
        stdin: bytes | None,
        max_output: int,
        terminal: int | None = None,
        stdin_from: int | None = None,
    ) -> "HostProcess":
        source = asyncio.subprocess.DEVNULL if stdin_from is None else stdin_from
        options: dict[str, Any] = {"stdin": source if stdin is None else asyncio.subprocess.PIPE}
        if terminal is not None:
            options.update(stdin=terminal, stdout=terminal, stderr=terminal, preexec_fn=_take_terminal)
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: cls(max_output), *argv, env=env, cwd=cwd, start_new_session=True, **options
        )
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.write_eof()
        return process

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    def has_group(self) -> bool:
        try:
            os.killpg(self.pid, 0)
        except OSError:
            return False
        return True

    def kill(self) -> None:
        if not self.exited.is_set():
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self.note_output(fd, cast(bytes, data))

    def process_exited(self) -> None:
        self.note_exit(self._transport.get_returncode() or 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def end_labelled(
    label: str,
    sessions: Collection[int] = (),
    older: Collection[int] = (),
    known: Collection[psutil.Process] = (),
) -> int:
    """Kill each process whose label starts with `label` or whose session is one of ours, and their descendants.

    The label is inherited through the environment, so it also finds a daemon that left its session.
    `older` are ids known to be from before, which spares reading them. `known` are ours, whatever their label.
    Returns how many were killed.
    """

    def is_ours(process: psutil.Process) -> bool:
        return process in known or os.getsid(process.pid) in sessions or _has_label(process, label)

    return _end(is_ours, older)


def end_family(pid: int) -> None:
    """Kill a process and its descendants."""
    _end(lambda process: process.pid == pid, ())


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def first_labelled(label: str) -> int | None:
    """The id of the oldest process that has the label."""
    found = _find(lambda process: _has_label(process, label) and bool(process.create_time()), set())
    return min(found, key=lambda process: (process.create_time(), process.pid)).pid if found else None


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory. 0 where there is no /proc."""
    with contextlib.suppress(OSError):
        if count := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(count[1])
    return 0


def _has_label(process: psutil.Process, label: str) -> bool:
    return process.environ().get(LABEL_VARIABLE, "").startswith(label)


def _end(is_ours: Callable[[psutil.Process], bool], older: Collection[int]) -> int:
    # Each is stopped first, so that none can fork a child that the next look would miss.
    frozen: dict[int, psutil.Process] = {}
    while found := _find(lambda process: process.ppid() in frozen or is_ours(process), {*older, *frozen}):
        for process in found:
            frozen[process.pid] = process
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGSTOP)
    for process in frozen.values():
        with contextlib.suppress(psutil.Error):
            process.kill()
    return len(frozen)


def unnamed_file_bytes(device: int) -> dict[str, int]:
    """By label, the room taken on a disk by files that are open but deleted. Empty where there is no /proc."""
    sizes: Counter[str] = Counter()
    seen: set[int] = set()
    for process in _find(lambda process: LABEL_VARIABLE in process.environ(), set()):
        with contextlib.suppress(psutil.Error, OSError):
            label = process.environ().get(LABEL_VARIABLE, "")
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    status = descriptor.stat()
                    if status.st_dev == device and not status.st_nlink and status.st_ino not in seen:
                        seen.add(status.st_ino)
                        sizes[label] += status.st_blocks * 512
    return sizes


def _find(wanted: Callable[[psutil.Process], bool], skipped: set[int]) -> list[psutil.Process]:
    found = []
    for pid in set(psutil.pids()) - skipped - {0, os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if wanted(process := psutil.Process(pid)):
                found.append(process)
    return found


def watch_without_threads() -> None:
    """Have asyncio watch children by pidfd, not by a thread each. It is process-wide, so only for vftui's own."""
    if sys.version_info >= (3, 12) or sys.platform != "linux":
        return

    class PidfdWatcher(asyncio.ThreadedChildWatcher):
        """A pidfd watcher for any loop. asyncio's own serves one only, and a plugin may run another in a thread."""

        def add_child_handler(
            self, pid: int, callback: Callable[[int, int, *Extras], object], *args: *Extras
        ) -> None:
            try:
                descriptor = os.pidfd_open(pid)
            except (AttributeError, OSError):  # An old build or kernel, or no descriptor to spare.
                super().add_child_handler(pid, callback, *args)
                return
            loop = asyncio.get_running_loop()

            def reap() -> None:
                loop.remove_reader(descriptor)
                os.close(descriptor)
                try:
                    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                except ChildProcessError:
                    code = _STATUS_LOST
                callback(pid, code, *args)

            loop.add_reader(descriptor, reap)

    asyncio.set_child_watcher(PidfdWatcher())
