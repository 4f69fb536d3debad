"""Tells a task's command that failed for what the sandbox hides from one that the model made fail.

The first fails for every model, so it is the rollout's error and must not score 0.
"""

import os
import re
import shutil
from typing import Any

from vftui.core.errors import SandboxError
from vftui.runtimes.base import ProgramResult, Runtime

_INTERPRETER = re.compile(r"python[\d.]*|pytest|bash|sh|node|perl|ruby")
_NOT_FOUND = 127
_MISSING = re.compile(r"No such file|not found|does not exist|[Cc]an(?:not|'t) (?:open|find|access)")
_PATH = re.compile(r"(?<![\w.~])/[^\s'\"`:,()]+")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure (?:in name resolution|resolving)|Could not resolve host"
    r"|Name or service not known|EAI_AGAIN|dns error"
)
_LAST_CHARS = 8000
_MOST_PATHS = 5


async def check_failure(sandbox: Runtime[Any], argv: list[str], result: ProgramResult) -> None:
    """Raises SandboxError if the command needed a file of the host's, or the network."""
    place, said = sandbox.placement, result.stderr[-_LAST_CHARS:]
    replies = place.model_text()
    for name, test in _needed(argv, result.exit_code, said, replies):
        if (await sandbox.run(["sh", "-c", test, "sh", name])).exit_code:
            raise _failing(
                sandbox,
                f"the task uses {shutil.which(name) or name}, which is on this machine but not in its "
                f"{sandbox.type}. Add its folder to harness.runtime.mounts, or copy it in with runtime.write",
            )
    # Once the model has written anything, it may be the model's program that wants the network.
    if not replies and not sandbox.config.network and _NO_NETWORK.search(said):
        raise _failing(
            sandbox,
            f"the task's command `{argv[0]}` needs the network, and its {sandbox.type} has none. "
            "Set harness.runtime.network = true",
        )


def _needed(argv: list[str], exit_code: int, said: str, replies: str) -> list[tuple[str, str]]:
    """What the command may have missed of the host's, each with a shell's test for it."""
    wanted, paths = [], []
    if exit_code == _NOT_FOUND and ("/" not in argv[0] or argv[0].startswith("/")) and shutil.which(argv[0]):
        wanted.append((argv[0], 'command -v "$1"'))
    if _INTERPRETER.fullmatch(argv[0].rpartition("/")[2]) and "-c" not in argv:
        paths.append(next((word for word in argv[1:] if not word.startswith("-")), ""))
    lines = filter(_MISSING.search, said.splitlines())
    paths += [path for line in lines for path in _PATH.findall(line) if path not in replies]
    on_host = [path for path in dict.fromkeys(paths) if path.startswith("/") and os.path.exists(path)]  # noqa: PTH110 - any text
    return wanted + [(path, '[ -e "$1" ]') for path in on_host[:_MOST_PATHS]]


def _failing(sandbox: Runtime[Any], message: str) -> SandboxError:
    """The task's own code is the caller, and could catch the error and go on to a score."""
    error = SandboxError(message)
    sandbox.placement.fail(error)
    return error
