"""Connects this terminal to a shell in a live rollout's runtime."""

import asyncio
import codecs
import os
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from vftui.cli.output import say
from vftui.control.client import Controller
from vftui.core.aio import end_tasks, in_thread
from vftui.core.text import Json


@contextmanager
def raw_terminal() -> Iterator[None]:
    """Inside, each key arrives as it is typed, Ctrl-C too."""
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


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

    with raw_terminal():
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
