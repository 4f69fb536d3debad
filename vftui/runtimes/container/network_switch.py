"""Takes a running container off its networks, and puts it back. Its processes and its loopback stay."""

import os

from vftui.core.errors import SandboxError
from vftui.runtimes.container.engine import ContainerEngine
from vftui.runtimes.network import Network

_MODE_AND_NETWORKS = (
    "{{.HostConfig.NetworkMode}}{{range $name, $_ := .NetworkSettings.Networks}} {{$name}}{{end}}"
)


class NetworkSwitch:
    """Disconnects one container from the networks that its engine gave it, and connects it again."""

    def __init__(self, engine: ContainerEngine, container: str) -> None:
        self._engine, self._container = engine, container
        self._left: list[str] = []

    def options(self, network: Network) -> list[str]:
        """The engine's arguments for the container's start."""
        if network is Network.NEVER:
            return ["--network", "none"]
        # Rootless Podman's default is a network in user space, which a container cannot leave.
        is_rootless = self._engine.is_podman and os.getuid() != 0
        return ["--network", "bridge"] if network is Network.SETUP and is_rootless else []

    async def cut(self) -> None:
        mode, *names = (await self._call("inspect", "--format", _MODE_AND_NETWORKS, self._container)).split()
        if mode == "none":
            return
        if mode == "host" or not names:
            raise _failure(f"the engine gave it the network '{mode}', which it cannot leave")
        for name in names:
            await self._call("network", "disconnect", name, self._container)
            self._left.append(name)

    async def restore(self) -> None:
        while self._left:
            await self._call("network", "connect", self._left.pop(), self._container)

    async def _call(self, *words: str) -> str:
        result = await self._engine.call(*words)
        if result.exit_code:
            raise _failure(result.stderr.strip()[-500:])
        return result.stdout


def _failure(why: str) -> SandboxError:
    return SandboxError(
        f"only the set-up may have the network, but the container's cannot be switched: {why}. "
        "Make a bridge the engine's default network, or set harness.runtime.network = false to have none at all"
    )
