"""Gives a runtime a terminal of its own, wired to the user's. It never holds the user's real one."""

import asyncio
import contextlib
import os
import signal
import termios
import tty
from collections.abc import Iterator


@contextlib.contextmanager
def relayed_terminal(output: int) -> Iterator[int]:
    loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
    outer, inner = os.openpty()
    os.set_blocking(outer, False)

    def copy(source: int, target: int) -> None:
        with contextlib.suppress(OSError):
            os.write(target, os.read(source, 1 << 16))

    def resize() -> None:
        termios.tcsetwinsize(outer, termios.tcgetwinsize(0))

    resize()
    tty.setraw(0)
    loop.add_signal_handler(signal.SIGWINCH, resize)
    loop.add_reader(0, copy, 0, outer)
    loop.add_reader(outer, copy, outer, output)
    try:
        yield inner
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        for descriptor in (0, outer):
            loop.remove_reader(descriptor)
        copy(outer, output)
        termios.tcsetattr(0, termios.TCSADRAIN, before)
        os.close(inner)
        os.close(outer)
