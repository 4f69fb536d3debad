"""Runs a test's body where it can reach only itself. Tests use it through the `offline` fixture."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.real.needs import require

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


@contextmanager
def loopback_only():
    """Move this thread into a new network namespace, whose only interface is its own loopback.

    Threads and processes started inside inherit it. Those that already run, and sockets already open,
    stay outside: start every server, and every event loop, inside.
    """
    require(sys.platform == "linux", "network namespaces need Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        entered = libc.unshare(_CLONE_NEWNET) == 0
        require(entered, f"a network namespace needs root: {os.strerror(ctypes.get_errno())}")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            if libc.setns(outside.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot leave the network namespace")


@contextmanager
def empty_environment(home):
    """Leave os.environ with a scratch HOME, the system's PATH, a locale and the test data's folder."""
    before = dict(os.environ)
    os.environ.clear()
    for name in ("COLUMNS", "LINES"):
        os.unsetenv(name)  # readline sets them where os.environ does not see.
    os.environ.update(HOME=str(home), PATH=SYSTEM_PATH, LANG="C.UTF-8")
    os.environ.update({name: before[name] for name in ("VFTUI_TEST_DATA",) if name in before})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
