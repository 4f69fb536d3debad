"""A task's own commands and files, in a runtime."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.core.errors import TaskError
from vftui.core.threads import in_thread
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.files import pack
from vftui.tasksets.harbor.manifest import Healthcheck
from vftui.tasksets.harbor.variables import masked

MAX_OUTPUT_BYTES = 1 << 20
# For copying and tidying, which an agent can make hang by what it leaves behind.
_CHORE_SECONDS = 600.0
_IN_BASH = 'command -v bash > /dev/null && exec bash -c "$1"; exec sh -c "$1"'


def set_user(runtime: Runtime, user: str | None) -> None:
    """Who runs the commands that name no user. None is the image's own."""
    runtime.placement = replace(runtime.placement, needs=replace(runtime.placement.needs, user=user))


class Shell:
    def __init__(self, runtime: Runtime, root: Path, options: Options) -> None:
        self.runtime = runtime
        self._root = root
        self._options = options

    async def run(
        self, command: str, user: str | None, timeout: float | None, env: Mapping[str, str] | None = None
    ) -> ProgramResult:
        with self._acting_as(user):
            argv = ["sh", "-c", _IN_BASH, "sh", command]
            return await self.runtime.run(argv, env, timeout=timeout, max_output=MAX_OUTPUT_BYTES)

    async def chore(
        self, doing: str, script: str, *words: str, stdin: bytes | None = None, cwd: str | None = "/"
    ) -> str:
        """Run one of vftui's own scripts, as root. It must succeed."""
        result = await self.runtime.run(
            ["sh", "-c", script, "sh", *words],
            stdin=stdin,
            timeout=_CHORE_SECONDS,
            max_output=MAX_OUTPUT_BYTES,
            user="root",
            cwd=cwd,
        )
        if result.exit_code or result.timed_out:
            raise TaskError(f"cannot {doing}: {self.summary(result)}")
        return result.stdout

    async def upload(self, folders: Sequence[Path], target: str, script: str) -> None:
        """Tests or a solution, whose `script` is made executable."""
        archive = await in_thread(partial(pack, self._root, folders))
        unpack = 'mkdir -p "$1" && cd "$1" && tar -xf - && chmod +x "$2"'
        await self.chore(f"upload {target}", unpack, target, script, stdin=archive)

    async def fill_workdir(self, folder: Path, user: str | None) -> None:
        if not folder.is_dir() or not any(folder.iterdir()):
            return
        ids = await self.run("id -u && id -g", user, _CHORE_SECONDS)
        if ids.exit_code:
            raise TaskError(f"cannot run commands as {user or 'the default user'}: {self.summary(ids)}")
        uid, gid = map(int, ids.stdout.split()[-2:])
        archive = await in_thread(partial(pack, self._root, [folder], (uid, gid), filtered=False))
        await self.chore(f"upload {folder.name}/", "tar -xf -", stdin=archive, cwd=None)

    async def wait_until_healthy(self, check: Healthcheck | None, user: str | None) -> None:
        began, failures = time.monotonic(), 0
        while check:
            starting = time.monotonic() - began < check.start_period_sec
            result = await self.run(check.command, user, check.timeout_sec or None)
            if not (result.exit_code or result.timed_out):
                return
            failures += not starting
            if failures and failures >= check.retries:
                raise TaskError(f"the health check `{check.command}` kept failing: {self.summary(result)}")
            await asyncio.sleep(check.start_interval_sec if starting else check.interval_sec)

    def masked(self, text: str) -> str:
        return masked(text, self._options.allow_env)

    def log(self, source: str, text: str) -> None:
        self.runtime.placement.log(source, self.masked(text))

    def summary(self, result: ProgramResult) -> str:
        ending = "it timed out" if result.timed_out else f"exit code {result.exit_code}"
        tail = self.masked(result.stderr.strip() or result.stdout.strip())[-1000:]
        return f"{ending}: {tail}" if tail else ending

    @contextmanager
    def _acting_as(self, user: str | None) -> Iterator[None]:
        before = self.runtime.placement.needs.user
        set_user(self.runtime, user)
        try:
            yield
        finally:
            set_user(self.runtime, before)
