"""A task's containers: what they ask of the runtime, their variables, and the task's own commands and files in them."""

import asyncio
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.core.aio import in_thread
from vftui.core.errors import TaskError
from vftui.core.secrets import MASK, register_secret
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.data import HarborData, image_of, resources_of
from vftui.tasksets.harbor.files import inside, pack
from vftui.tasksets.harbor.folder import Machine, Stage, TaskFolder
from vftui.tasksets.harbor.manifest import Healthcheck

_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")
# Anything shorter is a flag or a count, and masking it would garble the log.
_SHORTEST_MASKED = 4

MAX_OUTPUT_BYTES = 1 << 20
# For copying and tidying, which an agent can make hang by what it leaves behind.
_CHORE_SECONDS = 600.0
_IN_BASH = 'command -v bash > /dev/null && exec bash -c "$1"; exec sh -c "$1"'

_LOG_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")


def filled(env: Mapping[str, str], allowed: Collection[str]) -> dict[str, str]:
    return {key: _value(text, allowed) for key, text in env.items()}


def masked(text: str, allowed: Collection[str]) -> str:
    for value in sorted((os.environ.get(name, "") for name in allowed), key=len, reverse=True):
        if len(value) >= _SHORTEST_MASKED:
            text = text.replace(value, MASK)
    return text


def _value(text: str, allowed: Collection[str]) -> str:
    if not (reference := _REFERENCE.fullmatch(text)):
        return text
    name = reference["name"]
    if name in allowed and name in os.environ:
        register_secret(os.environ[name])
        return os.environ[name]
    if reference["default"] is not None:
        return reference["default"]
    fix = "which is not set" if name in allowed else "which it gets only if taskset.allow_env lists it"
    raise TaskError(f"the task asks for this machine's variable {name}, {fix}")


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


def agent_needs(task: TaskFolder, data: HarborData) -> RuntimeNeeds:
    """The image and the resources come from `data`, where a subclass may have changed them."""
    needs = _needs(task, task.machine, RuntimeNeeds.of(data), data.options)
    return replace(needs, user=task.stages[0].agent_user)


def verifier_needs(task: TaskFolder, stage: Stage, machine: Machine, data: HarborData) -> RuntimeNeeds:
    resources = resources_of(machine.settings, data.options)
    own = RuntimeNeeds(
        image=image_of(machine, data.options) if machine.has_tests else data.image,
        workdir=machine.settings.workdir,
        cpu=resources.cpu,
        memory=resources.memory,
    )
    network = stage.verifier_network or machine.settings.network_mode
    return replace(_needs(task, machine, own, data.options), network=network == "public")


def _needs(task: TaskFolder, machine: Machine, own: RuntimeNeeds, options: Options) -> RuntimeNeeds:
    builds = not own.image and machine.has_dockerfile and (machine.has_tests or not options.ignore_dockerfile)
    return replace(
        own,
        build=inside(task.path, machine.folder / "Dockerfile").parent if builds else None,
        keep_entrypoint=True,
        fallback_workdir="/" if builds or own.image else own.fallback_workdir,
        env=filled(machine.settings.env, options.allow_env),
        network=machine.settings.network_mode == "public",
    )


async def furnish(shell: Shell, machine: Machine, user: str | None) -> None:
    await shell.chore("make /logs", 'mkdir -p "$@" && chmod 777 "$@"', *_LOG_FOLDERS)
    if not (machine.has_dockerfile or machine.has_tests):
        await shell.fill_workdir(machine.folder, user)
