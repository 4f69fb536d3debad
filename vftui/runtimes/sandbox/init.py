"""The first process of a sandbox. It starts the engine's commands, so that they share one set of namespaces.

It runs as a script, on the standard library alone. As process 1 it cannot be killed from inside, and all
else in the sandbox ends with it. Its standard input is the engine's socket; each message there brings a
channel, a file with the request as JSON, and for a command its three standard descriptors.

Its arguments are the limits on memory, in bytes, and on processes. It holds the sandbox to them by polling,
since cgroups need delegation, RLIMIT_AS breaks Node, Go and the JVM, and RLIMIT_NPROC does not bind root.
Past a limit it kills everything, and its exit code says why.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import termios
import time

TYPE_CHECKING = False  # Importing `typing` would slow each sandbox's start.
if TYPE_CHECKING:
    from typing import Any, NoReturn

PASSED_MEMORY, PASSED_PROCESSES = 71, 72

_PR_SET_DUMPABLE = 4
_POLL_SECONDS = 0.05


class LimitMonitor:
    """Polls the sandbox's memory and processes, and ends the sandbox if they pass their limits."""

    def __init__(self, memory: int, processes: int) -> None:
        self._memory = memory
        self._processes = processes
        self._oom_kills = _oom_kills()
        self.due: float | None = None
        """When to poll again. None while nothing runs."""

    def poll(self) -> None:
        began = time.process_time()
        pids = [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]  # noqa: PTH208
        if len(pids) > self._processes:  # First, since they may be multiplying.
            _end(PASSED_PROCESSES)
        statuses = {pid: _numbers(f"/proc/{pid}/status") for pid in pids}
        if sum(status.get("Threads", 0) for status in statuses.values()) > self._processes:
            _end(PASSED_PROCESSES)
        files = _memory_file_bytes(pids)
        if _memory_bytes(list(statuses.values()), "Rss", files) > self._memory:
            # That counts a page once for each process that shares it. The exact figure is slower to get.
            exact = [_exact_memory(pid) for pid in pids]
            if _memory_bytes(exact, "Pss_", files) > self._memory:
                _end(PASSED_MEMORY)
        pause = max(_POLL_SECONDS, 4 * (time.process_time() - began))
        self.due = time.monotonic() + pause if pids else None

    def note_exit(self, peak_kilobytes: int) -> None:
        if peak_kilobytes << 10 > self._memory:  # It may have come and gone between two polls.
            _end(PASSED_MEMORY)

    def was_oom_killed(self, code: int) -> bool:
        """Whether a command may have been killed because the machine had no memory left."""
        return code in (-signal.SIGKILL, 128 + signal.SIGKILL) and _oom_kills() > self._oom_kills

    def note_start(self) -> None:
        self.due = self.due or time.monotonic() + _POLL_SECONDS


def _end(code: int) -> NoReturn:
    with contextlib.suppress(OSError):
        os.kill(-1, signal.SIGKILL)
    os._exit(code)


def _lines(path: str) -> list[list[str]]:
    try:
        with open(path, errors="replace") as file:  # noqa: PTH123 - importing pathlib would slow each start
            return [line.split() for line in file]
    except OSError:
        return []


def _numbers(path: str) -> dict[str, int]:
    return {row[0].rstrip(":"): int(row[1]) for row in _lines(path) if row[1:] and row[1].isdecimal()}


def _oom_kills() -> int:
    """How many processes the kernel has killed for want of memory, on the whole machine."""
    return _numbers("/proc/vmstat").get("oom_kill", 0)


def _exact_memory(pid: str) -> dict[str, int]:
    exact = _numbers(f"/proc/{pid}/smaps_rollup")
    if "Pss_Anon" in exact:
        return exact
    status = _numbers(f"/proc/{pid}/status")  # It has exited, or cannot be read.
    return {f"Pss_{kind}": status.get(f"Rss{kind}", 0) for kind in ("Anon", "Shmem")}


def _memory_bytes(processes: list[dict[str, int]], prefix: str, files: int) -> int:
    private, shared = (sum(each.get(prefix + kind, 0) for each in processes) for kind in ("Anon", "Shmem"))
    return (private << 10) + max(shared << 10, files)  # What is shared is mostly those files, mapped.


def _memory_file_bytes(pids: list[str]) -> int:
    """The bytes held by files in /dev and /dev/shm, System V segments and memfds."""
    dev = os.statvfs("/dev")
    total = (dev.f_blocks - dev.f_bfree) * dev.f_frsize
    total += sum(int(row[14]) for row in _lines("/proc/sysvipc/shm")[1:] if row[14:])
    memfds = {}
    for pid in pids:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for each in descriptors:
                if os.readlink(each).startswith("/memfd:"):  # noqa: PTH115
                    memfds[each.stat().st_ino] = each.stat().st_blocks * 512
    return total + sum(memfds.values())


def _protect_host(processes: int) -> None:
    """Protect the host between two polls: be the first killed for memory, and cap processes. Commands inherit both."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:  # noqa: PTH123
        file.write("1000")
    # Before Linux 5.14 it would count the user's processes outside the sandbox too.
    with contextlib.suppress(OSError, ValueError):
        if [int(part) for part in os.uname().release.split(".")[:2]] >= [5, 14]:
            resource.setrlimit(resource.RLIMIT_NPROC, (2 * processes + 64,) * 2)


class Init:
    """Serves the engine's requests: starts commands, opens sockets, and reports each exit."""

    def __init__(self, monitor: LimitMonitor) -> None:
        self._monitor = monitor
        self._engine = socket.socket(fileno=0)
        self._running: dict[int, tuple[subprocess.Popen[bytes], socket.socket]] = {}

    def serve(self) -> None:
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._engine.send(b"ready")
        while True:
            channels = {channel.fileno(): pid for pid, (_, channel) in self._running.items()}
            wait = self._monitor.due and max(0, self._monitor.due - time.monotonic())
            for ready in select.select([0, woken, *channels], [], [], wait)[0]:
                if ready == woken:
                    os.read(woken, 4096)
                elif ready in channels:  # The engine speaks on a channel only to have its command killed.
                    with contextlib.suppress(OSError):
                        os.killpg(channels[ready], signal.SIGKILL)
                elif not self._take_request():
                    return
            self._reap()
            if self._monitor.due and time.monotonic() >= self._monitor.due:
                self._monitor.poll()

    def _take_request(self) -> bool:
        _, descriptors, _, _ = socket.recv_fds(self._engine, 1, 5)
        if not descriptors:
            return False
        channel = socket.socket(fileno=descriptors[0])
        with os.fdopen(descriptors[1], "rb") as file:
            request = json.load(file)
        try:
            if "port" in request:
                with socket.create_server(("127.0.0.1", request["port"]), backlog=128) as server:
                    socket.send_fds(channel, [b"listening"], [server.fileno()])
                channel.close()
            elif "family" in request:
                with socket.socket(request["family"]) as unconnected:
                    socket.send_fds(channel, [b"made"], [unconnected.fileno()])
                channel.close()
            else:
                process = _start(request, *descriptors[2:])
                self._running[process.pid] = process, channel
                self._monitor.note_start()
        except (OSError, ValueError) as error:
            _answer(channel, errno=getattr(error, "errno", None), file=getattr(error, "filename", None))
        for descriptor in descriptors[2:]:
            os.close(descriptor)
        return True

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                self._monitor.note_exit(ended[2].ru_maxrss)
                if ended[0] in self._running:
                    process, channel = self._running.pop(ended[0])
                    process.returncode = code = os.waitstatus_to_exitcode(ended[1])
                    self._monitor.poll()  # So that no result is given from past a limit.
                    _answer(channel, exit_code=code, out_of_memory=self._monitor.was_oom_killed(code))


def _start(request: dict[str, Any], stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        request["argv"],
        env=request["env"],
        cwd=request["cwd"],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if os.isatty(stdin) else None,
    )


def _answer(channel: socket.socket, **answer: object) -> None:
    with channel, contextlib.suppress(OSError):
        channel.send(json.dumps(answer).encode())


if __name__ == "__main__":
    most_memory, most_processes = map(int, sys.argv[1:])
    _protect_host(most_processes)
    # Commands run as the same user, and must not read this process's memory or borrow its descriptors.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    Init(LimitMonitor(most_memory, most_processes)).serve()
