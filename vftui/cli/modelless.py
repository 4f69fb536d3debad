"""For commands that load a config's tasks but call no model."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from typing import Any

import typer

from vftui.cli.printing import say
from vftui.config.load import config_from_arguments
from vftui.engine.notices import capture_log
from vftui.engine.plan import Plan, planned


def with_tasks(arguments: list[str], work: Callable[[Plan], Coroutine[Any, Any, None]]) -> None:
    """A signal cancels `work`, which must then clean up after itself."""
    received: list[int] = []

    async def until_signalled(plan: Plan) -> None:
        working = asyncio.create_task(work(plan))

        def interrupt(number: int) -> None:
            received.append(number)
            working.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        await asyncio.wait([working])
        if not received:
            working.result()

    with redirect_stdout(sys.stderr), capture_log(lambda notice: say(f"warning: {notice}")):
        config = config_from_arguments(["--model=none", *arguments, "--dry_run=false"])
        with planned(config, "none") as plan:
            asyncio.run(until_signalled(plan))
    if received:
        raise typer.Exit(128 + received[0])
