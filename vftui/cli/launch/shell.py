"""Connects this terminal to a shell in a runtime: a live rollout's, or one that `vftui debug` has set up."""

import asyncio
import codecs
import os
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from vftui.cli.output import say
from vftui.control.client import Controller
from vftui.core.aio import end_tasks, in_thread
from vftui.core.text import Json


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Have each key arrive as it is typed, Ctrl-C too."""
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


@contextmanager
def relayed_terminal(output: int) -> Iterator[int]:
    """Yield a pseudo-terminal that gets this terminal's keys and size, and whose output is copied to `output`."""
    loop = asyncio.get_running_loop()
    outer, inner = os.openpty()
    os.set_blocking(outer, False)

    def copy(source: int, target: int) -> None:
        with suppress(OSError):
            os.write(target, os.read(source, 1 << 16))

    def resize() -> None:
        termios.tcsetwinsize(outer, termios.tcgetwinsize(0))

    resize()
    loop.add_signal_handler(signal.SIGWINCH, resize)
    loop.add_reader(0, copy, 0, outer)
    loop.add_reader(outer, copy, outer, output)
    try:
        with _raw_terminal():
            yield inner
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        for descriptor in (0, outer):
            loop.remove_reader(descriptor)
        copy(outer, output)
        os.close(inner)
        os.close(outer)


async def attach(
    controller: Controller, rollout: str, role: str | None = None, trace: int | None = None
) -> None:
    """Pass keys and output on until the shell ends."""
    loop, typed = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def ask(route: str, **fields: object) -> Json:
        return controller.shell(route, rollout, size=termios.tcgetwinsize(0), **fields)

    opened = ask("", role=role, trace=trace, term=os.environ.get("TERM", "xterm"))
    say(opened["text"])

    async def send_keys() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            keys = await typed.get()
            while not typed.empty():
                keys += typed.get_nowait()
            await in_thread(partial(ask, "/type", shell=opened["shell"], text=decoder.decode(keys)))

    with _raw_terminal():
        loop.add_reader(0, lambda: typed.put_nowait(os.read(0, 1 << 16)))
        loop.add_signal_handler(signal.SIGWINCH, typed.put_nowait, b"")
        sending = asyncio.create_task(send_keys())
        try:
            read = partial(ask, "/read", shell=opened["shell"])
            while (output := (await in_thread(read))["output"]) is not None:
                with os.fdopen(1, "wb", closefd=False) as screen:
                    screen.write(bytes.fromhex(output))
        finally:
            loop.remove_reader(0)
            await end_tasks([sending])
