"""Starts vftui in a child process: an engine that outlives its terminal and its parent, or one command."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import threading
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from vftui.core.child.process import ChildProcess
from vftui.core.errors import InputError
from vftui.store.run_folders.folder import RunFolder

ReplayMode = Literal["lenient", "strict", "off"]


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    """What an engine is to do: start a run, resume one, or start one from another's replies."""

    arguments: list[str] = field(default_factory=list)
    """As on the command line: a config or taskset, and overrides. With `resume`, overrides alone."""
    resume: str | None = None
    """The folder of the run to resume."""
    rescore: str | None = None
    """The folder of a run to score again, as a new one."""
    regrade: str | None = None
    """The folder of a run whose rollouts that match `where` are to be rebuilt and graded again."""
    where: str = ""
    fork: str | None = None
    """The folder of a run whose `rollout` is to go on afresh after `turn` replies, and after hearing `say`."""
    rollout: str = ""
    turn: int = 0
    say: str | None = None
    evals: list[int] = field(default_factory=list)
    """The ids of the evals to resume or to score again. Empty for all."""
    add_models: list[str] = field(default_factory=list)
    """With `fork`, the one model that goes on."""
    replay: ReplayMode = "lenient"
    rerun_changed: bool = False
    reprice: bool = False
    retry: list[str] = field(default_factory=list)
    """Rollouts to sample afresh. When there are any, errored ones are otherwise left as they are."""


class EngineProcess:
    """An engine in a detached child process, which reports its progress until its run exists or it has failed."""

    def __init__(self, spec: EngineSpec) -> None:
        # -P: a file in the working directory must not shadow a module of the standard library.
        argv = [sys.executable, "-P", "-m", "vftui.cli.launch.engine_child", json.dumps(asdict(spec))]
        self._child = ChildProcess(argv, detached=True)

    def cancel(self) -> None:
        """Tell the engine to end. If its run has already begun, the run stops and can be resumed."""
        self._child.terminate()

    def wait_until_started(
        self,
        report: Callable[[str], None] = lambda text: None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> RunFolder:
        """Block while the tasks load and a local model starts; `report` gets the progress, `warn` the warnings.

        Raises InputError with the engine's own message. If the wait is interrupted, the engine is ended.
        """
        try:
            while event := self._child.receive():
                if "started" in event:
                    # Reaped as soon as it ends, or its id would look alive to a resume.
                    threading.Thread(target=self._child.close, daemon=True).start()
                    return RunFolder(Path(os.fsdecode(bytes.fromhex(event["started"]))))
                if "error" in event:
                    raise InputError(event["error"])
                if "warning" in event:
                    warn(event["warning"])
                else:
                    report(event["progress"])
        except BaseException:
            self.cancel()
            self._child.close()
            raise
        self._child.close()
        raise RuntimeError(f"the engine did not start: its process {self._child.describe_exit()}")


async def run_command(*arguments: str) -> tuple[str, str]:
    """Run a vftui command and return its stdout and stderr. Raises InputError if it fails; cancelling kills it."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "vftui", *arguments),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        output, errors = (data.decode(errors="replace").strip() for data in await process.communicate())
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    if process.returncode:
        raise InputError(errors.removeprefix("error: ") or f"it exited with {process.returncode}.")
    return output, errors
