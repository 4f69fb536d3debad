"""Tells a task's command that failed for what the sandbox hides from one that the model made fail.

The first fails for every model, so it is the rollout's error and must not score 0.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from vftui.core.errors import SandboxError
from vftui.runtimes.base import ProgramResult, Runtime

_NOT_FOUND = 127
_MISSING = re.compile(r"No such file|not found|does not exist|[Cc]an(?:not|'t) (?:open|find|access)")
_PATH = re.compile(r"(?<![\w.~/])/[^\s'\"`:;,()<>|&]+")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure (?:in name resolution|resolving)|Could not resolve host"
    r"|Name or service not known|EAI_AGAIN|dns error"
)
_HOST = re.compile(r"https?://([\w.-]+)")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(\d{2,5})\b")
_LAST_CHARS = 8000
_MOST_PATHS = 10


async def check_failure(
    sandbox: Runtime[Any], argv: list[str], env: Mapping[str, str], result: ProgramResult
) -> None:
    """Raises SandboxError if the command needed a file of the host's, or the network."""
    said = f"{result.stdout[-_LAST_CHARS:]}\n{result.stderr[-_LAST_CHARS:]}"
    # Variables that are only passed on, such as HOME, are not what the command is about.
    given = [value.replace(os.environ.get(name, "\0"), "") for name, value in env.items()]
    command, replies = "\n".join([*argv, *given]), sandbox.placement.model_text()
    named = "\n".join([command, *filter(_MISSING.search, said.splitlines())])
    paths = [
        path for path in dict.fromkeys(_PATH.findall(named)) if path not in replies and _is_the_hosts(path)
    ]
    # A folder may be there and empty, as the parent of one that is shown.
    searched = [path for path in paths if path in env.get("PYTHONPATH", "").split(":")]
    paths += [str(file) for path in searched for file in islice(Path(path).glob("*.py"), 1)]
    wanted = [(path, '[ -e "$1" ]') for path in paths[:_MOST_PATHS]]
    if result.exit_code == _NOT_FOUND and "/" not in argv[0] and shutil.which(argv[0]):
        wanted.append((argv[0], 'command -v "$1"'))
    for name, test in wanted:
        if (await sandbox.run(["sh", "-c", test, "sh", name])).exit_code:
            raise _failing(
                sandbox,
                f"the task uses {shutil.which(name) or name}, which is on this machine but not in its "
                f"{sandbox.type}. Add its folder to harness.runtime.mounts, or copy it in with runtime.write",
            )
    if not sandbox.config.network and _needed_the_network(command, said, replies):
        raise _failing(
            sandbox,
            f"the task's command `{argv[0]}` needs the network, and its {sandbox.type} has none. "
            "Set harness.runtime.network = true",
        )


def _is_the_hosts(path: str) -> bool:
    return not path.startswith("/proc/") and os.path.exists(path)  # noqa: PTH110 - any text may be here


def _needed_the_network(command: str, said: str, replies: str) -> bool:
    """Once the model has written anything, it may be its program that wants the network."""
    if _NO_NETWORK.search(said):
        return not replies or any(host not in replies for host in _HOST.findall(command))
    ports = {int(port) for port in _LOCAL_PORT.findall(command) if port not in replies}
    if not ports:
        return False
    with suppress(psutil.Error):
        return any(
            c.status == psutil.CONN_LISTEN and c.laddr and c.laddr.port in ports
            for c in psutil.net_connections("tcp")
        )
    return False


def _failing(sandbox: Runtime[Any], message: str) -> SandboxError:
    """The task's own code is the caller, and could catch the error and go on to a score."""
    error = SandboxError(message)
    sandbox.placement.fail(error)
    return error
