"""Starts an engine as a child that outlives its terminal and its parent."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from vftui.control.spec import EngineSpec
from vftui.core.errors import InputError
from vftui.store.folder import RunFolder


class EngineProcess:
    """The child reports on a pipe, a JSON line at a time, until its run exists or it has failed."""

    def __init__(self, spec: EngineSpec) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by wait_until_started
        self._process = subprocess.Popen(
            # -P: a file in the working directory must not shadow a module of the standard library.
            [sys.executable, "-P", "-m", "vftui.cli.engine_child", json.dumps(asdict(spec))],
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
