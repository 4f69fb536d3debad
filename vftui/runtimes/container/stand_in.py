"""The container that `auto` uses on a machine with no sandbox. It has the sandbox's defaults."""

from collections.abc import Mapping
from dataclasses import replace

from vftui.runtimes import uv_environments
from vftui.runtimes.container.runtime import DEFAULT_IMAGE, ContainerConfig, ContainerRuntime
from vftui.runtimes.limits import Limits
from vftui.runtimes.placement import Placement


class StandInContainer(ContainerRuntime):
    STANDS_IN = True

    def __init__(self, config: ContainerConfig, placement: Placement) -> None:
        needs = placement.needs
        needs = replace(
            needs,
            network=bool(needs.network),
            memory=Limits.of(config, needs).memory,
            fallback_workdir="/workspace",
        )
        mounts = (*placement.mounts, *uv_environments.mounts(placement))
        super().__init__(config, replace(placement, needs=needs, mounts=mounts))

    async def _install_uv_script(
        self, key: str, source: bytes, env: Mapping[str, str] | None
    ) -> tuple[str, str]:
        config = ContainerConfig(network=True)
        return await uv_environments.prepare(self, config, DEFAULT_IMAGE, key, source, env)
