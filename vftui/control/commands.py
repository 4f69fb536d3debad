"""Runs a vftui command in a child, for a caller that must not load a taskset's code itself."""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE

from vftui.core.errors import InputError


async def run_command(*arguments: str) -> tuple[str, str]:
    """Its output and its remarks. Raises InputError with the remarks if it fails. Cancelling ends it."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "vftui", *arguments),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        output, remarks = (data.decode(errors="replace").strip() for data in await process.communicate())
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    if process.returncode:
        raise InputError(remarks.removeprefix("error: ") or f"it exited with {process.returncode}.")
    return output, remarks
