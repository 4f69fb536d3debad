"""Run as a script: opens a listening socket in a container's network namespace, and sends it to the engine.

Arguments: the process id, the container's label and the port. Standard input is the engine's socket.
"""

import ctypes
import os
import socket
import sys
from pathlib import Path


def listen_inside(process: Path, label: str, port: int) -> socket.socket:
    # With a remote or virtual-machine engine, the id is of another kernel and here names a stranger.
    if f"={label}".encode() not in (process / "environ").read_bytes():
        raise OSError("the container does not run on this kernel")
    libc = ctypes.CDLL(None, use_errno=True)
    namespaces = {kind: os.open(process / "ns" / kind, os.O_RDONLY) for kind in ("user", "net")}
    for kind, descriptor in namespaces.items():
        foreign = os.fstat(descriptor).st_ino != Path("/proc/self/ns", kind).stat().st_ino
        if foreign and libc.setns(descriptor, 0):
            raise OSError(f"cannot enter its {kind} namespace: {os.strerror(ctypes.get_errno())}")
        if kind == "net" and not foreign:
            raise OSError("shared")
    return socket.create_server(("127.0.0.1", port), backlog=128)


if __name__ == "__main__":
    engine = socket.socket(fileno=0)
    try:
        server = listen_inside(Path("/proc", sys.argv[1]), sys.argv[2], int(sys.argv[3]))
        socket.send_fds(engine, [b"listening"], [server.fileno()])
    except OSError as error:
        engine.send(str(error).encode()[:500])
