"""The first process of a sandbox. It starts the engine's commands, so that they share one set of namespaces.

It runs as a script, on the standard library alone. As process 1 it cannot be killed from inside, and all
else in the sandbox ends with it. Its standard input is the engine's socket; each message there brings a
channel, a file with the request as JSON, and for a command its three standard descriptors.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import termios
from typing import Any

_PR_SET_DUMPABLE = 4


class Init:
    def __init__(self) -> None:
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
            for ready in select.select([0, woken, *channels], [], [])[0]:
                if ready == woken:
                    os.read(woken, 4096)
                elif ready in channels:  # The engine speaks on a channel only to have its command killed.
                    with contextlib.suppress(OSError):
                        os.killpg(channels[ready], signal.SIGKILL)
                elif not self._take_request():
                    return
            self._reap()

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
            else:
                process = _start(request, *descriptors[2:])
                self._running[process.pid] = process, channel
        except (OSError, ValueError) as error:
            _answer(channel, errno=getattr(error, "errno", None), file=getattr(error, "filename", None))
        for descriptor in descriptors[2:]:
            os.close(descriptor)
        return True

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._running:
                    process, channel = self._running.pop(ended[0])
                    process.returncode = os.waitstatus_to_exitcode(ended[1])
                    _answer(channel, exit_code=process.returncode)


def _start(request: dict[str, Any], stdin: int, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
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
    # Commands run as the same user, and must not read this process's memory or borrow its descriptors.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    Init().serve()
