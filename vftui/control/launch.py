"""Starts vftui in a child process: an engine that outlives its terminal and its parent, or one command."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from vftui.core.errors import InputError
from vftui.store.folder import RunFolder

ReplayMode = Literal["lenient", "strict", "off"]


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    arguments: list[str] = field(default_factory=list)
    """As on the command line: a config or taskset, and overrides. With `resume`, overrides alone."""
    resume: str | None = None
    """The folder of the run to go on with."""
    rescore: str | None = None
    """The folder of a run to score again, as a new one."""
    replay: ReplayMode = "lenient"
    rerun_changed: bool = False
    reprice: bool = False
    retry: list[str] = field(default_factory=list)
    """Rollouts to sample afresh. When there are any, errored ones are otherwise left as they are."""


class EngineProcess:
    """The child reports on a pipe, a JSON line at a time, until its run exists or it has failed."""

    def __init__(self, spec: EngineSpec) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by wait_until_started
        self._process = subprocess.Popen(
            # -P: a file in the working directory must not shadow a module of the standard library.
            [sys.executable, "-P", "-m", "vftui.cli.launch.engine_child", json.dumps(asdict(spec))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,
        )

    def cancel(self) -> None:
        """An engine that has only just begun its run stops it, resumably."""
        self._process.terminate()

    def wait_until_started(
        self,
        report: Callable[[str], None] = lambda text: None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> RunFolder:
        """Block while the tasks load and a local model starts; `report` gets the progress, `warn` the warnings.

        Raises InputError with the engine's own message. If the wait is interrupted, the engine is ended.
        """
        assert self._process.stdout is not None
        try:
            with self._process.stdout as pipe, self._output as output:
                for line in pipe:
                    event = json.loads(line)
                    if "started" in event:
                        # Reaped as soon as it ends, or its id would look alive to a resume.
                        threading.Thread(target=self._process.wait, daemon=True).start()
                        return RunFolder(Path(event["started"]))
                    if "error" in event:
                        raise InputError(event["error"])
                    if "warning" in event:
                        warn(event["warning"])
                    else:
                        report(event["progress"])
                self._process.wait()
                output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
                tail = output.read().decode(errors="replace")
                raise RuntimeError(
                    f"the engine exited with {self._process.returncode} as it started:\n{tail}"
                )
        except BaseException:
            self.cancel()
            self._process.wait()
            raise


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
