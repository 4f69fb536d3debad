"""The real `vftui` command on a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from tests.support import VFTUI

_STYLE = re.compile(r"\x1b\[[0-9;]*m")


class OnTerminal:
    def __init__(self, project, *args, size=(140, 40), program=(VFTUI,)):
        self._master, other_end = pty.openpty()
        fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self._unread = b""
        self.process = subprocess.Popen(
            [*program, *map(str, args)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
            cwd=project.path,
            env=project.env | {"TERM": "xterm-256color"},
            start_new_session=True,
        )
        os.close(other_end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def type(self, keys):
        """What was drawn before is forgotten."""
        self.idle(0)
        os.write(self._master, keys.encode())
        return self

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        while select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]:
            os.read(self._master, 1 << 16)
        self._unread = b""

    def shows(self, pattern, timeout=90):
        """Wait for the pattern in what has been drawn since the last keys, without its colours."""
        deadline = time.monotonic() + timeout
        while not (
            found := re.search(pattern, drawn := _STYLE.sub("", self._unread.decode(errors="ignore")))
        ):
            ready = select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready and time.monotonic() < deadline, f"no {pattern!r} in {drawn[-3000:]!r}"
            self._unread += os.read(self._master, 1 << 16)
        return found
