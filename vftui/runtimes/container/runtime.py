"""Runs commands in one long-lived container for each rollout."""

import asyncio
import contextlib
import csv
import io
import logging
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from vftui.config.plugins import ImageConfig
from vftui.core.errors import InputError, SandboxError
from vftui.runtimes import uv_environments
from vftui.runtimes.container import scripts, unfinished_builds
from vftui.runtimes.container.bridges import Sidecar, bridge_by_namespace
from vftui.runtimes.container.compose.program import find_compose
from vftui.runtimes.container.engine import CgroupCounters, find_engine
from vftui.runtimes.container.images import obtain_image
from vftui.runtimes.container.network_switch import NetworkSwitch
from vftui.runtimes.container.removal import remove_labelled
from vftui.runtimes.container.room import Size, reserve_room
from vftui.runtimes.execution.commands import Command, CommandRuntime, not_started
from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess
from vftui.runtimes.execution.programs import Finished
from vftui.runtimes.forwarding import Forwarder
from vftui.runtimes.limits import Limits, over_memory_limit, over_process_limit
from vftui.runtimes.network import Network, network_of
from vftui.runtimes.placement import DiskUse, Mount, Placement, check_mounts, mounts_for
from vftui.runtimes.work_folders import WorkFolder, note_containers

if TYPE_CHECKING:
    from vftui.runtimes.container.compose.project import Project
    from vftui.runtimes.container.compose.services import Services

log = logging.getLogger(__name__)

DEFAULT_IMAGE = "python:3.11-slim"
OWNER_LABEL = "vftui.owner"

_CONTAINER_VARIABLE = "VFTUI_CONTAINER"
# What the engine's client may exit with when the container, and not the command, has failed.
_SUSPECT_CODES = (125, 126, 128, 137, 255)


class ContainerConfig(ImageConfig):
    type: str = "container"
    relay: Literal["auto", "sidecar"] = "auto"
    """How the proxy is reached: through the container's namespace where that is allowed, else by a sidecar."""
    relay_image: str = "python:3.12-alpine"


class ContainerRuntime(CommandRuntime[ContainerConfig, HostProcess]):
    """Runs each command by `exec` in a container that lives as long as the rollout."""

    SUPPORTS_IMAGE = SUPPORTS_USERS = RESTRICTS_NETWORK = True

    def __init__(self, config: ContainerConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self.workdir = "/"
        self.container = re.sub(r"[^\w.-]", "_", f"{self.name}-{placement.owner[:8]}", flags=re.ASCII)
        self._engine = find_engine(config.type)
        self._attached: HostProcess | None = None
        self._keep_alive_pipe: int | None = None
        self._bridges: dict[int, Forwarder | Sidecar] = {}
        self._limits = Limits.of(config, placement.needs)
        self._network = network_of(config, placement, default=not self.IS_FALLBACK)
        self._network_switch = NetworkSwitch(self._engine, self.container)
        self._pid = ""
        self._counters: CgroupCounters | None = None
        self._size = Size.declared(config.cpu or placement.needs.cpu, config.memory or placement.needs.memory)
        self._give_room_back: Callable[[], None] = lambda: None
        self._services: Services | None = None
        self._labels = {OWNER_LABEL: placement.owner, "vftui.run": placement.run}

    @classmethod
    def check(cls, config: ContainerConfig) -> None:
        check_mounts(config)
        find_engine(config.type).machine  # noqa: B018 - it asks the engine, and may refuse

    @classmethod
    def check_compose(cls, config: ContainerConfig) -> None:
        find_compose(find_engine(config.type))

    @classmethod
    async def remove_leftovers(cls, owners: Sequence[str]) -> int:
        removed = 0
        with contextlib.suppress(InputError):
            for engine in {find_engine("docker"), find_engine("podman")}:
                removed += await unfinished_builds.remove(engine, [f"{owner}/" for owner in owners])
                for owner in owners:
                    removed += await remove_labelled(engine, f"{OWNER_LABEL}={owner}")
        return removed

    async def start(self) -> None:
        config, needs = self.config, self.placement.needs
        if needs.gpu:
            raise SandboxError(
                f"this task asks for a GPU ({needs.gpu}), which the container runtime does not give"
            )
        source = config.image or needs.image or needs.build or DEFAULT_IMAGE
        await (self._start_services(needs.compose, source) if needs.compose else self._start_alone(source))
        await self._watch_limits()

    async def _start_services(self, project: "Project", source: str | Path) -> None:
        from vftui.runtimes.container.compose.services import Services  # Slow, and most tasks have none.

        self._services = services = Services(
            self._engine, project, self.config, self.placement, self.container
        )
        await services.wait_for_subnets()
        self._give_room_back = await reserve_room(self._engine.machine, services.size, self.placement)
        await services.obtain_images(source)
        self._choose_workdir(services.workdir_of(project.main))
        note_containers(self.placement.run)
        await services.start(self._labels, {**self.placement.needs.env, _CONTAINER_VARIABLE: self.container})
        made = await self.run(
            ["sh", "-c", '[ -d "$1" ] || mkdir -p "$1"', "sh", self.workdir], user="root", cwd="/"
        )
        if made.exit_code:
            raise SandboxError(f"cannot work in the service {project.main}: {made.stderr.strip()[-2000:]}")

    def _choose_workdir(self, of_image: str | None) -> None:
        needs = self.placement.needs
        named = self.placement.shared or self.config.workdir or needs.workdir or of_image
        self.workdir = posixpath.join("/", named or needs.fallback_workdir)

    async def _start_alone(self, source: str | Path) -> None:
        needs = self.placement.needs
        # Before the image, since a build takes from the machine too.
        self._give_room_back = await reserve_room(self._engine.machine, self._size, self.placement)
        image = await obtain_image(self._engine, source, self.placement)
        self._choose_workdir(image.workdir)
        shell = [image.id, "sh"] if needs.keep_entrypoint else ["--entrypoint", "sh", image.id]
        note_containers(self.placement.run)
        with contextlib.ExitStack() as stack:
            words = [*self._run_words(self.container), *self._options(), *self._variables(stack), *shell]
            reading, self._keep_alive_pipe = os.pipe()
            stack.callback(os.close, reading)
            script = ["-c", scripts.KEEP_ALIVE, "sh", self.workdir]
            self._attached = attached = await self._engine.start([*words, *script], stdin_from=reading)
            if not await attached.prints(scripts.READY.encode()):
                why = (await attached.finished()).decoded().stderr[-2000:].strip()
                raise SandboxError(f"the container did not start: {why}")

    async def _watch_limits(self) -> None:
        found = await self._engine.call("inspect", "--format", "{{.State.Pid}} {{.Id}}", self.container)
        self._pid, _, container_id = found.stdout.strip().partition(" ")
        self._counters = CgroupCounters(self._pid, container_id)
        containers = self._services.containers() if self._services else [self.container]
        # To measure a container takes a call to its engine, so its limit holds only if the config asks for that.
        self.placement.watch_disk(
            DiskUse(
                measure=lambda: sum(map(self._engine.written_bytes, containers)),
                kill=partial(self._engine.call_and_wait, "kill", *containers),
                label=self.label,
                limit=self._limits.disk if self.IS_FALLBACK else self.config.disk,
                is_slow=not (self.IS_FALLBACK or self.config.disk),
            )
        )

    async def stop(self) -> None:
        try:
            await self._remove()
        finally:
            self._give_room_back()

    async def _remove(self) -> None:
        if self.placement.shared and self._attached and not self._engine.is_podman and os.getuid():
            # Docker's root is the host's, and the user could not remove what it made.
            chmod = ("chmod", "-R", "a+rwX", self.workdir)
            await self._engine.call("exec", "--user=0", "--workdir=/", self.container, *chmod)
        while self._bridges:
            await self._bridges.popitem()[1].close()
        if self._keep_alive_pipe is not None:
            os.close(self._keep_alive_pipe)
            self._keep_alive_pipe = None
        if attached := self._attached:
            # It removes itself. Waiting for that also covers one that was still being made.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(15):
                    await attached.exited.wait()
            if not attached.exited.is_set() or attached.exit_code:
                attached.kill()
                await self._engine.remove(self.container)
            attached.close()
            self._attached = None
        if self._services:
            await self._services.stop()
        while self.open_programs:
            self.open_programs.pop().close()

    def work_folder(self) -> WorkFolder | None:
        return WorkFolder(posixpath.normpath(self.workdir))

    def other_services(self) -> dict[str, Self]:
        views = {name: self.with_env(self.env) for name in (self._services.others if self._services else ())}
        for name, view in views.items():
            view.service = name
        return views

    def _target(self) -> tuple[str, str]:
        """The container that this view's commands run in, and its working folder."""
        if self._services and self.service:
            return self._services.container_of(self.service), self._services.workdir_of(self.service) or "/"
        return self.container, self.workdir

    async def log_failures(self) -> None:
        if self._services:
            await self._services.log_failures()

    async def let_through(self, port: int) -> None:
        if port in self._bridges:
            return
        if self.config.relay == "auto":
            try:
                self._bridges[port] = await bridge_by_namespace(self._pid, self.container, port)
                return
            except OSError as error:
                log.info("reaching the proxy by a sidecar: %s", error)
        image = await obtain_image(self._engine, self.config.relay_image, self.placement)
        self._bridges[port] = sidecar = Sidecar(port)
        words = self._run_words(f"{self.container}-relay{port}")
        await sidecar.start(self._engine, [*words, "--network", f"container:{self.container}"], image.id)

    async def switch_network(self, is_on: bool) -> None:
        if self._network is Network.SETUP and not self._services:
            await (self._network_switch.restore() if is_on else self._network_switch.cut())

    def _run_words(self, name: str) -> list[str]:
        # No log: it would keep all that passes through a relay.
        words = ["run", "--rm", "--interactive", "--log-driver", "none", "--name", name]
        words += [f"--label={key}={value}" for key, value in self._labels.items()]
        return [*words, "--http-proxy=false"] if self._engine.is_podman else words

    def _options(self) -> list[str]:
        config, needs = self.config, self.placement.needs
        words = ["--env", f"{_CONTAINER_VARIABLE}={self.container}"]
        words += self._network_switch.options(self._network)
        if cpu := self._engine.machine.cpu_limit(config.cpu or needs.cpu):
            words += ["--cpus", str(cpu)]
        if memory := self._engine.machine.memory_limit(config.memory or needs.memory):
            words += [f"--{limit}={round(memory * 1024)}m" for limit in ("memory", "memory-swap")]
        # Podman has the same default, where it can have one.
        if config.processes or not self._engine.is_podman:
            words.append(f"--pids-limit={self._limits.processes}")
        if shared := self.placement.shared:
            words.append(f"--mount={_bind(Mount(shared), writable=True)}")
        return words + [f"--mount={_bind(mount)}" for mount in mounts_for(config, self.placement)]

    def _variables(self, stack: contextlib.ExitStack) -> list[str]:
        """Pass the task's variables in a private file: a command line is public, and they must not be the client's."""
        pairs = [f"{name}={value}" for name, value in self.placement.needs.env.items() if _is_name(name)]
        file = stack.enter_context(tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace"))  # noqa: SIM115
        file.writelines(f"{pair}\n" for pair in pairs if pair.isprintable())
        file.flush()
        return [f"--env-file={file.name}", *(f"--env={pair}" for pair in pairs if not pair.isprintable())]

    async def _launch(self, command: Command) -> HostProcess | Finished:
        is_attached = self._attached is not None and not self._attached.exited.is_set()
        if not (is_attached or (self._services and self._services.is_up)):
            raise SandboxError("the container has died")
        pairs = (f"{name}={value}" for name, value in command.env.items() if _is_name(name))
        env = {f"{scripts.ENV_PREFIX}{number}": pair for number, pair in enumerate(pairs)}
        options = [*(f"--env={name}" for name in env), f"--env={LABEL_VARIABLE}={command.label}"]
        if (command.stdin, command.stdin_from, command.terminal) != (None, None, None):
            options += ["--interactive", *(["--tty"] if command.terminal is not None else [])]
        folder = posixpath.join(self._target()[1], command.cwd or "")
        words = [*self._exec_words(command, options, scripts.RUN), folder, *command.argv]
        try:
            return await self._engine.start(
                words,
                env,
                command.stdin,
                command.max_output,
                terminal=command.terminal,
                stdin_from=command.stdin_from,
            )
        except OSError as error:
            if finished := not_started(command.argv[0], error):
                return finished
            raise SandboxError(f"cannot run {self._engine.program}: {error}") from error

    async def _wait(self, program: HostProcess, command: Command, timeout: float | None) -> Finished:
        finished = await super()._wait(program, command, timeout)
        if counters := self._counters:
            error = None
            if counters.refused_processes:
                error = over_process_limit(self._limits.processes)
            # A container's own limit on memory is part of its task, and a command that passes it just fails.
            elif self.IS_FALLBACK and counters.memory_kills:
                error = over_memory_limit(self._limits.memory)
            if error:
                self.placement.fail(error)
                raise error
        return finished

    async def _end_tree(self, program: HostProcess, command: Command) -> None:
        # Killing the client would leave the command running. More than once, since it may not have begun yet.
        for _ in range(3):
            await self._engine.call(*self._exec_words(command, [], scripts.END_TREE), command.label)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    await program.exited.wait()
                    return
        program.kill()

    async def _end_foreground(self, program: HostProcess, command: Command) -> None:
        await self._engine.call(*self._exec_words(command, [], scripts.END_FOREGROUND), command.label)

    async def _check_alive(self, finished: Finished) -> None:
        if finished.exit_code in _SUSPECT_CODES or finished.stderr.startswith(b"Error"):
            state = await self._engine.call("inspect", "--format", "{{.State.Running}}", self._target()[0])
            if state.stdout.strip() != "true":
                what = f"the service {self.service}" if self.service else "the container"
                raise SandboxError(f"{what} has died. {finished.decoded().stderr[-500:]}".strip())

    def _exec_words(self, command: Command, options: list[str], script: str) -> list[str]:
        """The engine's arguments that run a shell script as the command's user. The script's own may follow."""
        user = command.user or self.placement.needs.user
        # By number, since an image need not have a list of users.
        as_user = [f"--user={0 if user == 'root' else user}"] if user else []
        return ["exec", *as_user, *options, "--workdir=/", self._target()[0], "sh", "-c", script, "sh"]


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _bind(mount: Mount, writable: bool = False) -> str:
    """The value of --mount for a bind mount. It is a line of CSV, so a path with a comma is quoted."""
    line = io.StringIO()
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target or mount.source}"]
    fields += [] if writable else ["readonly"]
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


class FallbackContainer(ContainerRuntime):
    """The container that `auto` uses where there is no sandbox, with a sandbox's defaults and limits."""

    IS_FALLBACK = True

    def __init__(self, config: ContainerConfig, placement: Placement) -> None:
        needs = placement.needs
        # A sandbox waits for no room, so neither its default limit nor a guess is reserved.
        size = Size(needs.cpu or 0.0, config.memory or needs.memory or 0.0)
        needs = replace(needs, memory=Limits.of(config, needs).memory, fallback_workdir="/workspace")
        mounts = (*placement.mounts, *uv_environments.mounts(placement))
        super().__init__(config, replace(placement, needs=needs, mounts=mounts))
        self._size = size

    async def _install_uv_script(
        self, key: str, source: bytes, env: Mapping[str, str] | None
    ) -> tuple[str, str]:
        config = ContainerConfig(network=True)
        return await uv_environments.prepare(self, config, DEFAULT_IMAGE, key, source, env)
