"""Starts a project's containers in the order of `depends_on`, and waits until they are healthy.

The compose programs cannot do this everywhere: Podman runs health checks only under systemd, and podman-compose
skips or hangs on `service_healthy`.
"""

import asyncio
import posixpath
import tarfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from vftui.core.aio import end_tasks
from vftui.core.errors import SandboxError
from vftui.core.text import from_json
from vftui.runtimes.container.compose.model import Healthcheck, Service
from vftui.runtimes.container.engine import ContainerEngine

_LOOK_SECONDS = 0.5
_ENTERING_SECONDS = 5.0
_LOOKUP_TRIES = 3
_NO_SUCH_NAME = 2
_DOCKERS_DEFAULTS = {"interval": 30.0, "timeout": 30.0, "start_interval": 5.0, "retries": 3}
_IMAGE_TIMES = {
    "interval": "Interval",
    "timeout": "Timeout",
    "start_period": "StartPeriod",
    "start_interval": "StartInterval",
}


def health_check(own: Healthcheck, of_image: Mapping[str, Any]) -> Healthcheck:
    """A service's check, with what it leaves out taken from its image's, or else from Docker's defaults."""
    inherited = {key: of_image.get(name, 0) / 1e9 for key, name in _IMAGE_TIMES.items()}
    inherited |= {"test": of_image.get("Test"), "retries": of_image.get("Retries")}
    layers = (_DOCKERS_DEFAULTS, inherited, own.model_dump())
    check = own.model_copy(update={key: value for layer in layers for key, value in layer.items() if value})
    check.disable = check.disable or check.test[:1] in ([], ["NONE"])
    return check


class Startup:
    """One start of a project whose containers have been made."""

    def __init__(
        self,
        engine: ContainerEngine,
        services: Mapping[str, Service],
        main: str,
        container_of: Callable[[str], str],
    ) -> None:
        self._engine, self._services, self._container_of = engine, services, container_of
        self._main = main
        self._started = {name: asyncio.Event() for name in services}
        self._ready = {name: asyncio.Event() for name in services}
        self._awaited_to_end = {
            other
            for service in services.values()
            for other, how in service.depends_on.items()
            if how.condition == "service_completed_successfully"
        }

    @property
    def awaited(self) -> list[str]:
        """The services that have started, and are not yet healthy or done."""
        return [
            name for name in self._services if self._started[name].is_set() and not self._ready[name].is_set()
        ]

    async def run(self) -> list[str]:
        """Start all services, and return those that still run. Raises SandboxError for the first that fails."""
        tasks = [asyncio.create_task(self._bring_up(name)) for name in self._services]
        try:
            await asyncio.gather(*tasks)
        finally:
            await end_tasks(tasks)
        states = dict(zip(self._services, await self._states(*self._services), strict=True))
        for name, state in states.items():
            failed = name == self._main or (state["ExitCode"] and self._services[name].restart == "no")
            if failed and not state["Running"]:
                raise _exited(name, state)
        if self._engine.is_podman:
            await self._check_names()
        return [name for name, state in states.items() if state["Running"]]

    async def _check_names(self) -> None:
        """Check that `main` can find another service by name. Podman silently runs without a broken DNS server."""
        networks = self._services[self._main].networks.keys()
        peers = [
            name for name, one in self._services.items() if name != self._main and networks & one.networks
        ]
        for _ in range(_LOOKUP_TRIES):
            states = await self._states(*peers) if peers else []
            running = [name for name, state in zip(peers, states, strict=True) if state["Running"]]
            if not running:
                return
            # An image with no getent gives another exit code.
            found = await self._engine.call(
                "exec", self._container_of(self._main), "getent", "hosts", running[0]
            )
            if found.exit_code != _NO_SUCH_NAME:
                return
            await asyncio.sleep(_LOOK_SECONDS)
        raise SandboxError(
            f"the service {self._main} cannot find the service {running[0]} by name. Podman needs "
            'aardvark-dns for that, and network_backend = "netavark" in containers.conf'
        )

    async def _bring_up(self, name: str) -> None:
        service = self._services[name]
        for other, how in service.depends_on.items():
            if how.condition == "service_healthy" and self._services[other].healthcheck.disable:
                raise SandboxError(
                    f"the service {name} waits for {other} to be healthy, which has no health check"
                )
            await (self._started if how.condition == "service_started" else self._ready)[other].wait()
        await self._start(name)
        self._started[name].set()
        if name in self._awaited_to_end:
            await self._wait_for_end(name)
        elif not service.healthcheck.disable:
            await self._wait_for_health(name, service.healthcheck)
        self._ready[name].set()

    async def _start(self, name: str) -> None:
        container, workdir = self._container_of(name), self._services[name].working_dir
        result = await self._engine.call("start", container)
        if result.exit_code and workdir and "does not exist on container" in result.stderr:
            # Docker makes a missing working_dir, and Podman does not.
            copying = await self._engine.start(["cp", "-", f"{container}:/"], stdin=_empty_folder(workdir))
            with closing(copying):
                await copying.finished()
            result = await self._engine.call("start", container)
        if result.exit_code:
            raise SandboxError(f"the service {name} did not start: {result.stderr.strip()[-2000:]}")

    async def _wait_for_end(self, name: str) -> None:
        while True:
            [state] = await self._states(name)
            if not state["Running"] and not state["ExitCode"]:
                return
            if not state["Running"] and self._services[name].restart == "no":
                raise _exited(name, state)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _wait_for_health(self, name: str, check: Healthcheck) -> None:
        """Run a health check on Docker's schedule. An earlier one could pass on a database that is about to restart."""
        began, failures = time.monotonic(), 0
        kind, *words = check.test
        argv = ["/bin/sh", "-c", " ".join(words)] if kind == "CMD-SHELL" else words
        while True:
            is_starting = time.monotonic() - began < check.start_period
            await asyncio.sleep(check.start_interval if is_starting else check.interval)
            is_starting = time.monotonic() - began < check.start_period
            if (why := await self._failure_of(name, argv, check.timeout)) is None:
                return
            [state] = await self._states(name)
            if not state["Running"] and self._services[name].restart == "no":
                raise _exited(name, state)
            if (failures := failures + (not is_starting)) >= check.retries:
                raise SandboxError(f"the service {name} is unhealthy. Its last health check {why}")

    async def _failure_of(self, name: str, argv: list[str], seconds: float) -> str | None:
        # The engine's own time to enter the container is no part of the check, and on a busy machine it is long.
        try:
            async with asyncio.timeout(seconds + _ENTERING_SECONDS):
                result = await self._engine.call("exec", self._container_of(name), *argv)
        except TimeoutError:
            return "timed out"
        output = (result.stdout + result.stderr).strip()[-1000:]
        return f"exited with {result.exit_code}: {output}".rstrip(": ") if result.exit_code else None

    async def _states(self, *names: str) -> list[dict[str, Any]]:
        result = await self._engine.call("container", "inspect", *map(self._container_of, names))
        if result.exit_code:
            raise SandboxError(f"a service's container is gone: {result.stderr.strip()[-500:]}")
        return [container["State"] for container in from_json(result.stdout)]


def _empty_folder(path: str) -> bytes:
    """A tar archive that holds only this folder."""
    folder = tarfile.TarInfo(posixpath.normpath(path).lstrip("/"))
    folder.type, folder.mode = tarfile.DIRTYPE, 0o755
    return folder.tobuf() + bytes(2 * tarfile.BLOCKSIZE)


def _exited(name: str, state: Mapping[str, Any]) -> SandboxError:
    why = ", for want of memory" if state.get("OOMKilled") else ""
    return SandboxError(f"the service {name} exited with code {state['ExitCode']}{why}")
