"""The env server's sockets and payloads: ZeroMQ frames that hold msgpack."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vftui.core.errors import InputError, missing_extra
from vftui.core.text import Json

try:
    import msgpack  # type: ignore[import-untyped]
    import zmq
    import zmq.asyncio
except ImportError:
    raise missing_extra("train", "the env server") from None

__all__ = ["OWN", "Socket", "is_loopback", "open_socket", "pack", "unpack", "zmq"]

OWN = "vftui"
"""The key for what two ends that are both vftui add to a payload."""

Socket = zmq.asyncio.Socket


def pack(payload: Json) -> bytes:
    # A task may hold an integer of more than 64 bits, which msgpack cannot.
    data: bytes = msgpack.packb(payload, default=str)
    return data


def unpack(data: bytes) -> Json:
    try:
        payload: Any = msgpack.unpackb(data)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise InputError("the payload is not msgpack.") from None
    if not isinstance(payload, dict):
        raise InputError(f"the payload should be a map, not {type(payload).__name__}.")
    return payload


@contextmanager
def open_socket(kind: int, address: str, linger_ms: int) -> Iterator[Socket]:
    """Not yet bound or connected. `linger_ms` is how long what is unsent may hold up its closing."""
    if not address.startswith(("tcp://", "ipc://")):
        raise InputError(f"'{address}' is not an address. Write one such as tcp://127.0.0.1:5000.")
    with zmq.asyncio.Context() as context, context.socket(kind) as socket:
        socket.linger = linger_ms
        socket.sndhwm = 0  # At a limit, replies would be dropped without a word.
        socket.ipv6 = address.startswith("tcp://[")
        yield socket


def is_loopback(address: str) -> bool:
    """Of an address as a bound socket reports it."""
    if address.startswith("ipc://"):
        return True
    return ipaddress.ip_address(address.removeprefix("tcp://").rpartition(":")[0].strip("[]")).is_loopback
