"""Runs a line of shell that a model or an agent wrote, whatever its length."""

from collections.abc import Mapping

from vftui.core.text import well_formed
from vftui.runtimes.base import ProgramResult, Runtime

BASH_OR_SH = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
"""A script for `sh -c` that runs its first argument in bash, or in sh if there is none."""
_FROM_STDIN = 'eval "$(cat)"'
# Linux takes 128 KB in one argument, and a character may be four bytes.
_LONGEST_ARGUMENT = 16_000


async def run_shell(
    runtime: Runtime,
    command: str,
    env: Mapping[str, str],
    *,
    timeout: float | None,
    max_output: int,
    user: str | None = None,
    cwd: str | None = None,
) -> ProgramResult:
    """Run a command in bash, or in sh if there is none. Both streams come as `stdout`, in the order written."""
    stdin = None
    if len(command) > _LONGEST_ARGUMENT or "\0" in command:
        command, stdin = _FROM_STDIN, well_formed(command).encode()
    argv = ["sh", "-c", f"exec 2>&1; {BASH_OR_SH}", "sh", command]
    result = await runtime.run(
        argv, env, stdin=stdin, timeout=timeout, max_output=max_output, user=user, cwd=cwd
    )
    result.stdout, result.stderr = result.stdout + result.stderr, ""
    return result
