"""Runs an engine in this process, under its signals."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from vftui.clients.gate import Stop
from vftui.config.load import config_from_arguments
from vftui.control.spec import EngineSpec
from vftui.engine.engine import Engine
from vftui.engine.opening import Listener, open_new_run
from vftui.engine.rescoring import open_rescored_run
from vftui.engine.resuming import open_resumed_run
from vftui.store.folder import RunFolder

# What sends SIGTERM usually sends SIGKILL 30 seconds later, and cleaning up must fit in between.
_SIGTERM_DRAIN_SECONDS = 20.0


@dataclass(frozen=True)
class Ending:
    folder: RunFolder
    stop: Stop | None
    """Also in the store, unless the store was what failed."""


def host_engine(spec: EngineSpec, listener: Listener, watch: Callable[[Engine], Awaitable[None]]) -> Ending:
    """`watch` runs beside the engine, and is cancelled when that ends."""
    # Until there is an engine, a signal ends the process at once: loading tasks may block the loop.
    signal.signal(signal.SIGTERM, _exit_at_once)
    signal.signal(signal.SIGINT, _exit_at_once)
    return asyncio.run(_host(spec, listener, watch))


class _Interrupted(KeyboardInterrupt):
    """Not SystemExit, which is taken for a plugin's own `sys.exit`."""


def _exit_at_once(number: int, frame: object) -> None:
    raise _Interrupted(128 + number)


def interrupted_code(interrupt: KeyboardInterrupt) -> int:
    return int(interrupt.args[0]) if isinstance(interrupt, _Interrupted) else 128 + signal.SIGINT


async def _host(spec: EngineSpec, listener: Listener, watch: Callable[[Engine], Awaitable[None]]) -> Ending:
    async with _open(spec, listener) as engine:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, _stop_on_signal, engine, number)
        watching = asyncio.ensure_future(watch(engine))
        try:
            await engine.run()
        finally:
            watching.cancel()
            await asyncio.wait([watching])
    return Ending(engine.folder, engine.shop.gate.stop)


def _open(spec: EngineSpec, listener: Listener) -> AbstractAsyncContextManager[Engine]:
    if spec.resume:
        return open_resumed_run(spec, listener)
    if spec.rescore:
        return open_rescored_run(spec, listener)
    return open_new_run(config_from_arguments(spec.arguments), listener)


def _stop_on_signal(engine: Engine, number: signal.Signals) -> None:
    gate = engine.shop.gate
    if gate.stop is not None:
        engine.scheduler.abandon_calls()
    elif number is signal.SIGTERM:
        engine.scheduler.abandon_calls(after=_SIGTERM_DRAIN_SECONDS)
    gate.halt(number.name, "interrupted." if number is signal.SIGINT else "terminated.")
