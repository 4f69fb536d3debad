"""A script of vftui's that is run by an environment's own Python, with none of the user's variables."""

import os
import secrets
from pathlib import Path

from vftui.core.child.process import SCRIPT_RUNNER, ChildProcess
from vftui.core.errors import InputError
from vftui.core.files import cache_folder
from vftui.core.secrets import register_forwarded
from vftui.runtimes.execution.processes import LABEL_VARIABLE, end_labelled
from vftui.runtimes.work_folders import remove_folder
from vftui.tasksets.hosting.sandbox import Program, Sandbox

_TEARDOWN_SECONDS = 5


class HostedProcess(ChildProcess):
    """Closing it also ends all that it started, which `label` marks."""

    def __init__(self, program: Program, label: str, sandbox: Sandbox | None = None) -> None:
        home = home_of(program.name, sandbox)
        home.mkdir(parents=True, exist_ok=True)
        register_forwarded(program.forward_env)
        env = {"PATH": f"{program.python.parent}:{os.defpath}", "HOME": str(home), "LANG": "C.UTF-8"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", **program.variables}
        env |= {name: os.environ[name] for name in program.forward_env} | {LABEL_VARIABLE: label}
        self._label = label
        self._root: Path | None = None
        wrapper: list[str] = []
        if sandbox:
            self._root, wrapper = sandbox.prepare(program, f"{program.name}-{secrets.token_hex(4)}", home)
        # -I would also ignore the variable that makes a set's order the same in each process.
        isolation = "-s" if "PYTHONHASHSEED" in program.variables else "-I"
        argv: list[str | Path] = [*wrapper, program.python, isolation, SCRIPT_RUNNER, program.script]
        super().__init__(argv, env, grace_seconds=_TEARDOWN_SECONDS)

    def kill(self) -> None:
        """End it at once, with all that it started."""
        end_labelled(self._label)

    def close(self) -> None:
        super().close()
        end_labelled(self._label)
        if self._root:
            remove_folder(self._root)


def home_of(name: str, sandbox: Sandbox | None) -> Path:
    """The folder that the program with this name has as HOME."""
    # What a sandbox leaves in its home must not be loaded by a process outside one.
    return cache_folder() / f"{name}{'-sandbox' if sandbox else ''}-home"


def check_forwarded(names: list[str], key: str) -> None:
    if missing := [name for name in names if name not in os.environ]:
        raise InputError(f"{key} names {missing[0]}, which is not set.")
