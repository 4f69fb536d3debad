"""Removes the containers, networks and volumes that have a label.

Run as a module, it takes the kind of engine and the label.
"""

import asyncio
import logging
import sys
from pathlib import Path

from vftui.runtimes.container.engine import ContainerEngine, client_environment, find_engine
from vftui.runtimes.execution.processes import HostProcess

log = logging.getLogger(__name__)

_TRIES = 5
_RETRY_SECONDS = 0.3
_ONCE_INPUT_ENDS = 'read -r _; exec "$@" > /dev/null 2>&1'


async def remove_labelled(engine: ContainerEngine, label: str) -> int:
    """Remove all that has the label, which is NAME=VALUE. Returns how many things were removed."""
    chosen = ("--quiet", "--filter", f"label={label}")

    async def remove_all(kind: str) -> int:
        listing = ("ps", "--all") if kind == "container" else (kind, "ls")
        found = left = (await engine.call(*listing, *chosen)).stdout.split()
        # Podman keeps a container while another shares its network, and a second process may be removing them too.
        for _ in range(_TRIES):
            if not left:
                break
            result = await (engine.remove(*left) if kind == "container" else engine.call(kind, "rm", *left))
            if left := (await engine.call(*listing, *chosen)).stdout.split() if result.exit_code else []:
                await asyncio.sleep(_RETRY_SECONDS)
        if left:
            log.warning("cannot remove the %s %s: %s", kind, ", ".join(left), result.stderr.strip())
        return len(found) - len(left)

    containers = await remove_all("container")
    return containers + sum(await asyncio.gather(remove_all("network"), remove_all("volume")))


async def remove_once_closed(engine: ContainerEngine, label: str, pipe: int) -> HostProcess:
    """Start a process that removes what has the label once the pipe's other end closes, as when vftui is killed."""
    module = [sys.executable, "-m", __name__, "podman" if engine.is_podman else "docker", label]
    argv = ["/bin/sh", "-c", _ONCE_INPUT_ENDS, "sh", *module]
    # From the folder that holds the package, which need not be installed.
    return await HostProcess.start(
        argv, client_environment(), Path(__file__).parents[3], None, 100, stdin_from=pipe
    )


if __name__ == "__main__":
    asyncio.run(remove_labelled(find_engine(sys.argv[1]), sys.argv[2]))
