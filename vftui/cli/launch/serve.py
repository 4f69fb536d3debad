"""The env server in the foreground."""

import asyncio
import shlex
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vftui.analysis.summary import exit_code_of_stop
from vftui.cli.launch.headless import carry_on_without_terminal, prints_to_stderr
from vftui.cli.launch.host import host, interrupted_code
from vftui.cli.output import say
from vftui.cli.output.progress import Progress
from vftui.cli.process import exit_soon
from vftui.clients.gate import Stop
from vftui.config.reading.arguments import config_from_arguments
from vftui.engine.engine import Engine
from vftui.engine.open import StartupCallbacks
from vftui.store.run_folders.catalog import shown_path
from vftui.training.serve.server import Protocol, ServedRun, open_server


def serve_until_stopped(arguments: list[str], address: str, protocol: Protocol) -> int:
    signal.signal(signal.SIGHUP, carry_on_without_terminal)
    stop: Stop | None = None

    @asynccontextmanager
    async def opening() -> AsyncIterator[Engine]:
        nonlocal stop
        run = ServedRun(config_from_arguments(arguments), address, protocol)
        async with open_server(run, StartupCallbacks(progress.preparing, progress.warn)) as engine:
            progress.clear()
            say(f"Serving {engine.reader.info().taskset} on {run.address} with protocol {protocol}.")
            say(f"Watch it with: vftui browse {shlex.quote(shown_path(engine.folder))}")
            yield engine
            stop = engine.gate.stop

    try:
        with prints_to_stderr(), Progress() as progress:
            folder = host(opening, _announce_stop)
    except KeyboardInterrupt as interrupt:
        return exit_soon(interrupted_code(interrupt))
    assert stop is not None, "a server ends only when it is stopped"
    say(f"Stopped: {stop.message}\nSee the results with: vftui report {shlex.quote(shown_path(folder))}")
    return exit_soon(exit_code_of_stop(stop.reason))


async def _announce_stop(engine: Engine) -> None:
    gate = engine.gate
    while not (gate.stop and gate.in_flight):
        await asyncio.sleep(0.25)
    say("Stopping, once the calls in flight are stored. Ctrl-C abandons them.")
