"""A task's containers: what they ask of the runtime, their variables, and the task's own commands and files in them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import TaskError
from vftui.harnesses.shell import BASH_OR_SH
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.container.compose.allowances import masked
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.data import HarborData, image_of, resources_of
from vftui.tasksets.harbor.format.files import inside, pack
from vftui.tasksets.harbor.format.folder import ContainerSpec, TaskFolder, TaskStep
from vftui.tasksets.harbor.format.manifest import Healthcheck
from vftui.tasksets.harbor.format.variables import expand_env

MAX_OUTPUT_BYTES = 1 << 20
# For copying and tidying, which an agent can make hang by what it leaves behind.
_SCRIPT_SECONDS = 600.0

_LOG_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")


class Shell:
    """Runs a task's commands, and vftui's own scripts, in one container."""

    def __init__(self, runtime: Runtime, root: Path, options: Options) -> None:
        self.runtime = runtime
        self._root = root
        self._options = options

    async def run(
        self, command: str, user: str | None, timeout: float | None, env: Mapping[str, str] | None = None
    ) -> ProgramResult:
        with self._acting_as(user):
            argv = ["sh", "-c", BASH_OR_SH, "sh", command]
            return await self.runtime.run(argv, env, timeout=timeout, max_output=MAX_OUTPUT_BYTES)

    async def run_script(
        self, doing: str, script: str, *words: str, stdin: bytes | None = None, cwd: str | None = "/"
    ) -> str:
        """Run one of vftui's own scripts, as root. It must succeed."""
        result = await self.runtime.run(
            ["sh", "-c", script, "sh", *words],
            stdin=stdin,
            timeout=_SCRIPT_SECONDS,
            max_output=MAX_OUTPUT_BYTES,
            user="root",
            cwd=cwd,
        )
        if result.exit_code or result.timed_out:
            raise TaskError(f"cannot {doing}: {self.summary(result)}")
        return result.stdout

    async def upload(self, folders: Sequence[Path], target: str, script: str) -> None:
        """Upload tests or a solution to `target`, and make its `script` executable."""
        archive = await in_thread(partial(pack, self._root, folders))
        unpack = 'mkdir -p "$1" && cd "$1" && tar -xf - && chmod +x "$2"'
        await self.run_script(f"upload {target}", unpack, target, script, stdin=archive)

    async def fill_workdir(self, folder: Path, user: str | None) -> None:
        if not folder.is_dir() or not any(folder.iterdir()):
            return
        ids = await self.run("id -u && id -g", user, _SCRIPT_SECONDS)
        if ids.exit_code:
            raise TaskError(f"cannot run commands as {user or 'the default user'}: {self.summary(ids)}")
        uid, gid = map(int, ids.stdout.split()[-2:])
        archive = await in_thread(partial(pack, self._root, [folder], (uid, gid), filtered=False))
        await self.run_script(f"upload {folder.name}/", "tar -xf -", stdin=archive, cwd=None)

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
        """The text without the values of the host's variables that the task was allowed."""
        return masked(self._options.allow_env, text)

    def log(self, source: str, text: str) -> None:
        self.runtime.placement.log(source, self.masked(text))

    def summary(self, result: ProgramResult) -> str:
        ending = "it timed out" if result.timed_out else f"exit code {result.exit_code}"
        tail = self.masked(result.stderr.strip() or result.stdout.strip())[-1000:]
        return f"{ending}: {tail}" if tail else ending

    @contextmanager
    def _acting_as(self, user: str | None) -> Iterator[None]:
        before = self.runtime.placement.needs.user
        self.runtime.set_user(user)
        try:
            yield
        finally:
            self.runtime.set_user(before)


@asynccontextmanager
async def with_setups_network(runtime: Runtime) -> AsyncIterator[None]:
    """Give the task's own scripts the network that `allow = []` keeps from the agent. Tests install their tools."""
    was_setting_up = runtime.is_setting_up
    await runtime.prepare_setup()
    yield
    if not was_setting_up:
        await runtime.prepare_execution()


def agent_needs(task: TaskFolder, data: HarborData) -> RuntimeNeeds:
    """What the agent's container needs. The image and resources come from `data`, which a subclass may change."""
    needs = _needs(task, task.container, RuntimeNeeds.of(data), data.options)
    return replace(needs, user=task.steps[0].agent_user)


def verifier_needs(
    task: TaskFolder, step: TaskStep, container: ContainerSpec, data: HarborData
) -> RuntimeNeeds:
    resources = resources_of(container.settings, data.options)
    own = RuntimeNeeds(
        image=image_of(container, data.options) if container.has_tests else data.image,
        workdir=container.settings.workdir,
        cpu=resources.cpu,
        memory=resources.memory,
    )
    network = step.verifier_network or container.settings.network_mode
    return replace(_needs(task, container, own, data.options), network=network == "public")


def _needs(task: TaskFolder, container: ContainerSpec, own: RuntimeNeeds, options: Options) -> RuntimeNeeds:
    builds = (
        not own.image and container.has_dockerfile and (container.has_tests or not options.ignore_dockerfile)
    )
    needs = replace(
        own,
        build=inside(task.path, container.folder / "Dockerfile").parent if builds else None,
        keep_entrypoint=True,
        fallback_workdir="/" if builds or own.image else own.fallback_workdir,
        env=expand_env(container.settings.env, options.allow_env),
        network=container.settings.network_mode == "public",
    )
    if not container.compose_file:
        return needs
    from vftui.tasksets.harbor.format.compose import read_compose  # Slow, and most tasks have no such file.

    project = read_compose(task.path, container.compose_file, needs, options)
    return replace(needs, compose=project, fallback_workdir="/")


async def prepare_container(shell: Shell, container: ContainerSpec, user: str | None) -> None:
    await shell.run_script("make /logs", 'mkdir -p "$@" && chmod 777 "$@"', *_LOG_FOLDERS)
    if not (container.has_dockerfile or container.has_tests or container.compose_file):
        await shell.fill_workdir(container.folder, user)
