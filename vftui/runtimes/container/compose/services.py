"""One rollout's copy of a Compose project, from its images to its removal."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from vftui.config.plugins import ImageConfig
from vftui.core.aio import in_thread, uninterrupted
from vftui.core.clock import passed_time_limit
from vftui.core.errors import InputError, SandboxError
from vftui.runtimes.container.compose.document import Instance, document_of
from vftui.runtimes.container.compose.model import Build, Mounted, Service
from vftui.runtimes.container.compose.mounts import copy_mounted_files
from vftui.runtimes.container.compose.program import find_compose
from vftui.runtimes.container.compose.project import IDLE_COMMAND, Project
from vftui.runtimes.container.compose.startup import Startup, health_check
from vftui.runtimes.container.engine import ContainerEngine, client_environment
from vftui.runtimes.container.images import Image, obtain_image
from vftui.runtimes.container.removal import remove_labelled, remove_once_closed
from vftui.runtimes.container.room import Size
from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess
from vftui.runtimes.limits import Limits
from vftui.runtimes.network import Network, network_of
from vftui.runtimes.placement import Placement, mounts_for
from vftui.runtimes.work_folders import fresh_work_folder, remove_folder

_PROJECT_LABEL = "vftui.project"
# It stands in for IDLE_COMMAND, and also reaps orphans, which would count towards the limit on processes.
_IDLE = "while :; do sleep 86400 & wait $! || [ $? -gt 128 ] || exit; done"
_LOG_LINES = 200
_LOG_CHARS = 20_000

_subnet_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class Services:
    """The containers of a project. The runtime works in `main`'s, which has the name that it gives."""

    def __init__(
        self,
        engine: ContainerEngine,
        project: Project,
        config: ImageConfig,
        placement: Placement,
        container: str,
    ) -> None:
        self._engine, self._project, self._config, self._placement = engine, project, config, placement
        self._container, self._main = container, project.main
        self._services = {name: one.model_copy(deep=True) for name, one in project.file.services.items()}
        self._instance: Instance | None = None
        self._images: dict[str, Image] = {}
        self.is_up = False
        self.others: list[str] = []
        """The services beside the main one that still ran once all had started."""
        self._undo = contextlib.AsyncExitStack()
        self.size = Size()
        """The room that it needs: `main`'s, and what the other services declare."""
        for name, service in self._services.items():
            self.size += self._set_limits(name, service)

    def workdir_of(self, name: str) -> str | None:
        return self._services[name].working_dir or self._images[name].workdir

    def container_of(self, name: str) -> str:
        assert self._instance
        return self._instance.container_of(name)

    def containers(self) -> list[str]:
        return list(map(self._instance.container_of, self._services)) if self._instance else []

    async def obtain_images(self, fallback: str | Path) -> None:
        """Pull or build each service's image. `main`'s is `fallback` unless the file says otherwise."""
        written = self._project.file.services
        builds = {one.image: one.build for one in written.values() if one.image and one.build}
        for name, service in self._services.items():
            build = service.build or builds.get(service.image or "")
            options = [f"--platform={service.platform}"] if service.platform else []
            source: str | Path
            if name == self._main and (self._config.image or not (build or service.image)):
                source = fallback
            elif build:
                source, options = Path(build.context), [*options, *_build_options(build)]
            else:
                source = service.image or ""
            try:
                if name in self._project.never_pulled and source == service.image:
                    await self._check_local(str(source))
                self._images[name] = image = await obtain_image(
                    self._engine, source, self._placement, tuple(options)
                )
            except SandboxError as error:
                raise SandboxError(self._project.mask(f"the service {name}: {error}")) from None
            service.image, service.healthcheck = (
                image.id,
                health_check(service.healthcheck, image.healthcheck),
            )

    async def _check_local(self, image: str) -> None:
        if (await self._engine.call("image", "inspect", "--", image)).exit_code:
            raise SandboxError(
                f"its image {image} is marked as local, and this machine lacks it. Build it first"
            )

    async def wait_for_subnets(self) -> None:
        """Wait for the turn of a project that chooses its own subnets. An engine gives each to only one network."""
        has_subnets = any(network.ipam.config for network in self._project.file.networks.values())
        if has_subnets and not self._placement.is_sibling:  # A sibling could wait for its own rollout.
            lock = _subnet_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
            with self._placement.queueing.waiting():
                self._placement.report("queued: its subnet is in use" if lock.locked() else None)
                await self._undo.enter_async_context(lock)
            self._placement.report(None)

    async def start(self, labels: Mapping[str, str], env: Mapping[str, str]) -> None:
        """Make and start the containers, with `labels` on everything and `env` in `main`."""
        placement = self._placement
        try:
            program = await in_thread(partial(find_compose, self._engine))
        except InputError as error:
            raise SandboxError(str(error)) from None
        self._instance = instance = Instance(
            container=self._container,
            main=self._main,
            labels={**labels, _PROJECT_LABEL: self._container},
            has_internet=network_of(self._config, placement, default=True) is Network.ALWAYS,
            is_podman=self._engine.is_podman,
            is_podman_compose=program.is_podman_compose,
        )
        folder = fresh_work_folder(placement.run, f"{placement.rollout}-compose")
        self._undo.push_async_callback(self._remove_files, folder, labels)
        try:
            await in_thread(partial(copy_mounted_files, self._project, self._services.values(), folder))
            self._prepare_main(env)
            (folder / "compose.json").write_text(
                document_of(self._project, self._services, instance), "utf-8"
            )
        except OSError as error:
            raise SandboxError(f"cannot copy the files that the services mount: {error}") from error
        pipe = await self._undo.enter_async_context(self._removal())
        startup = Startup(self._engine, self._services, self._main, instance.container_of)
        try:
            placement.report("starting services")
            await self._create([*program.words, "-p", instance.name, "-f", "compose.json"], folder, pipe)
            self.others = [name for name in await startup.run() if name != self._main]
        except SandboxError as error:
            await self._log_output(list(self._services))
            raise SandboxError(self._project.mask(str(error))) from None
        except asyncio.CancelledError:
            if not (limit := passed_time_limit()):
                raise
            await uninterrupted(partial(self._log_output, list(self._services)))
            awaited = f", waiting for {', '.join(startup.awaited)}" if startup.awaited else ""
            raise SandboxError(f"the start of the services {limit}{awaited}") from limit
        finally:
            placement.report(None)
        self.is_up = True

    async def stop(self) -> None:
        self.is_up = False
        await self._undo.aclose()

    def _set_limits(self, name: str, service: Service) -> Size:
        """Give it the config's limits, else its own, else the task's. Returns the room to reserve for it."""
        config, needs, machine = self._config, self._placement.needs, self._engine.machine
        own = service.deploy.resources.limits
        declared = Size(own.cpus or service.cpus or 0, (own.memory or service.mem_limit or 0) / 2**30)
        cpu, memory = (
            config.cpu or declared.cpu or needs.cpu,
            config.memory or declared.memory or needs.memory,
        )
        service.cpus, gigabytes = machine.cpu_limit(cpu), machine.memory_limit(memory)
        service.mem_limit = round(gigabytes * 2**30) if gigabytes else None
        most, asked = Limits.of(config, needs).processes, own.pids or service.pids_limit or 0
        if name != self._main and 0 < asked < most:
            service.pids_limit = asked
        else:
            # Podman has the same default, where it can have one.
            service.pids_limit = most if config.processes or not self._engine.is_podman else None
        if name == self._main:
            return Size.declared(cpu, memory)
        return Size(min(declared.cpu, cpu or 0), min(declared.memory, memory or 0))

    def _prepare_main(self, env: Mapping[str, str]) -> None:
        main, placement = self._services[self._main], self._placement
        if main.command == IDLE_COMMAND:
            main.command = ["sh", "-c", _IDLE]
        main.restart = "no"  # The proxy's port would be lost with the old container's network.
        main.environment |= env
        mounts = [(mount.source, mount.target, True) for mount in mounts_for(self._config, placement)]
        mounts += [(placement.shared, None, False)] if placement.shared else []
        main.volumes += [
            Mounted.model_construct(
                type="bind", source=str(source), target=target or str(source), read_only=read_only
            )
            for source, target, read_only in mounts
        ]

    async def _create(self, compose: Sequence[str], folder: Path, pipe: int) -> None:
        env = client_environment() | {LABEL_VARIABLE: f"{self._placement.owner}/compose/"}
        argv = [*compose, "up", "--no-start", "--no-build"]
        # It holds the pipe, so that if it outlives vftui, the removal comes after all that it makes.
        process = await HostProcess.start(argv, env, folder, None, 1 << 16, stdin_from=pipe)
        self._undo.push_async_callback(_wait_then_kill, process)
        if (result := (await process.finished()).decoded()).exit_code:
            raise SandboxError(f"the services could not be made: {result.stderr.strip()[-2000:]}")

    @contextlib.asynccontextmanager
    async def _removal(self) -> AsyncIterator[int]:
        """Remove the project on leaving. If vftui is killed first, or runs out of time, another process does.

        Gives the end of a pipe. That process waits until nobody has it open.
        """
        label = f"{_PROJECT_LABEL}={self._container}"
        reading, writing = os.pipe()
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, writing)
            try:
                standby = await remove_once_closed(self._engine, label, reading)
            finally:
                os.close(reading)
            yield writing
            await remove_labelled(self._engine, label)
            standby.kill()
            await standby.exited.wait()
            standby.close()

    async def _remove_files(self, folder: Path, labels: Mapping[str, str]) -> None:
        await in_thread(partial(remove_folder, folder))
        if folder.exists():
            # What is left belongs to a container's user, and only a container can give it up.
            words = [
                "run",
                "--rm",
                "--network=none",
                "--user=0",
                f"--volume={folder}:/left",
                "--entrypoint=chmod",
            ]
            words += [f"--label={name}={value}" for name, value in labels.items()]
            await self._engine.call(*words, self._services[self._main].image or "", "-R", "a+rwX", "/left")
            await in_thread(partial(remove_folder, folder))

    async def log_failures(self) -> None:
        """Log the exit code and last lines of each service that has failed since the start."""
        found = await self._engine.call(
            "container", "inspect", "--format", "{{.State.ExitCode}}", *self.containers()
        )
        codes = dict(zip(self._services, found.stdout.split(), strict=False)) if not found.exit_code else {}
        failed = [name for name, code in codes.items() if code != "0"]
        for name in failed:
            self._placement.log("services", f"{name} had exited with code {codes[name]}\n")
        await self._log_output(failed)

    async def _log_output(self, names: Sequence[str]) -> None:
        assert self._instance
        words = ("logs", "--tail", str(_LOG_LINES))
        results = await asyncio.gather(
            *(self._engine.call(*words, self._instance.container_of(name)) for name in names)
        )
        for name, result in zip(names, results, strict=True):
            if not result.exit_code:
                text = self._project.mask(result.stdout + result.stderr)
                self._placement.log(f"service {name}", text[-_LOG_CHARS:])


def _build_options(build: Build) -> list[str]:
    options = [f"--build-arg={name}={value}" for name, value in build.args.items()]
    if Path(build.dockerfile) != Path(build.context, "Dockerfile"):
        options.append(f"--file={build.dockerfile}")
    return [*options, f"--target={build.target}"] if build.target else options


async def _wait_then_kill(process: HostProcess) -> None:
    """Give a client time to end before killing it: killed while it makes a container, it can leave one unlabelled."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(15):
            await process.exited.wait()
    process.kill()
    process.close()
