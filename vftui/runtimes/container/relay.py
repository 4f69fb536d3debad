"""Run as a script, in a second container that shares the first one's network.

It listens on a port there, and carries each connection over its own standard input and output, as frames
of a connection's number, a length and that many bytes. An empty frame closes a connection.
"""

import contextlib
import itertools
import os
import socket
import struct
import sys
import threading

HEADER = struct.Struct("!II")


class Relay:
    """Carries each connection to a port over standard input and output, with a thread for each."""

    def __init__(self, port: int) -> None:
        self._server = socket.create_server(("127.0.0.1", port), backlog=128)
        self._connections: dict[int, socket.socket] = {}
        self._lock = threading.Lock()

    def run(self) -> None:
        self._send(0, b"")
        threading.Thread(target=self._accept, daemon=True).start()
        while len(header := sys.stdin.buffer.read(HEADER.size)) == HEADER.size:
            number, size = HEADER.unpack(header)
            data = sys.stdin.buffer.read(size)
            with contextlib.suppress(KeyError, OSError):
                if data:
                    self._connections[number].sendall(data)
                else:
                    self._connections[number].shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        for number in itertools.count(1):
            self._connections[number] = self._server.accept()[0]
            threading.Thread(target=self._pass_on, args=(number,), daemon=True).start()

    def _pass_on(self, number: int) -> None:
        with contextlib.suppress(OSError):
            while data := self._connections[number].recv(1 << 16):
                self._send(number, data)
        self._send(number, b"")
        self._connections.pop(number).close()

    def _send(self, number: int, data: bytes) -> None:
        with self._lock:
            sys.stdout.buffer.write(HEADER.pack(number, len(data)) + data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    Relay(int(sys.argv[1])).run()
    os._exit(0)
