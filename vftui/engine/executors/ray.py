"""All that is particular to Ray: joining or starting a cluster, and calling actors on its nodes."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vftui.config.run import ExecutorConfig
from vftui.core.aio import in_thread
from vftui.core.errors import InputError, describe, missing_extra
from vftui.core.text import Json, one_line
from vftui.engine.executors.protocol import Key, WorkerCommands, WorkerReport, WorkerSpec
from vftui.engine.executors.remote import WorkerLost
from vftui.engine.executors.worker import Worker
from vftui.interception.steering.commands import SteeringCommand

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray otherwise still calls home, to say that statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Ray otherwise copies a project that was started by `uv run`, and installs it again on each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Keeps a local Ray on loopback. It otherwise finds its own address by a socket aimed at a public server.
_ONE_MACHINE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 1 << 30


class RayWorker:
    """A `Remote` whose worker is a Ray actor."""

    def __init__(self, actor: Any, place: str, variables: Mapping[str, str]) -> None:
        self.place = place
        self._actor = actor
        self._variables = variables

    async def open(self, spec: WorkerSpec) -> str | None:
        # The keys go apart from the files: a large argument is put in Ray's object store, which can spill to disk.
        await self._call("take_variables", {**self._variables, **spec.variables})
        problem: str | None = await self._call("open", replace(spec, variables={}))
        return problem

    async def apply(self, commands: WorkerCommands) -> None:
        await self._call("apply", commands)

    async def report(self) -> WorkerReport:
        report: WorkerReport = await self._call("report")
        return report

    async def steer(self, key: Key, command: SteeringCommand) -> Json:
        answer: Json = await self._call("steer", key, command)
        return answer

    async def close(self) -> None:
        import ray

        try:
            await self._call("close")
        finally:
            ray.kill(self._actor)

    async def _call(self, method: str, *arguments: Any) -> Any:
        from ray import exceptions

        try:
            return await getattr(self._actor, method).remote(*arguments)
        except exceptions.RayError as error:
            if isinstance(error, exceptions.RayTaskError):
                raise
            lines = str(error).strip().splitlines() or [type(error).__name__]
            raise WorkerLost(one_line(lines[-1], 300)) from None


class Cluster:
    """A Ray cluster that vftui has joined: the places for workers on its nodes."""

    def __init__(self, workers_a_node: int, variables: Mapping[str, str]) -> None:
        self._workers_a_node = workers_a_node
        self._variables = variables

    async def places(self) -> list[str]:
        """A name for each worker that there should be. A node with no CPU, as a head often is, gets none."""
        import ray

        nodes = [
            node["NodeID"]
            for node in await in_thread(ray.nodes)
            if node["Alive"] and node["Resources"].get("CPU")
        ]
        return [f"{node}/{number}" for node in nodes for number in range(self._workers_a_node)]

    def worker(self, place: str) -> RayWorker:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        strategy = NodeAffinitySchedulingStrategy(place.partition("/")[0], soft=False)
        actor: Any = ray.remote(Worker)
        return RayWorker(
            actor.options(num_cpus=0, scheduling_strategy=strategy).remote(), place, self._variables
        )


@contextlib.asynccontextmanager
async def open_cluster(config: ExecutorConfig, spec: WorkerSpec) -> AsyncIterator[Cluster]:
    if find_spec("ray") is None:
        raise missing_extra("ray", "the ray executor")
    with contextlib.ExitStack() as stack:
        settings: dict[str, str | None] = dict(_QUIET)
        options: dict[str, Any] = {"address": config.address}
        restored = {}
        if config.address:
            await in_thread(partial(_check_reachable, config.address))
        else:
            # A home with this file in it stops Ray asking cloud providers' metadata services where it is.
            home = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
            )
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            settings |= {**_ONE_MACHINE, "HOME": home, "RAY_TMPDIR": home}
            settings = dict.fromkeys(spec.variables) | settings  # The keys stay out of Ray's processes.
            options = {
                "address": "local",
                "_node_ip_address": "127.0.0.1",
                "object_store_memory": _OBJECT_STORE_BYTES,
            }
            restored = {"HOME": str(Path.home())}
        with _environment(settings):
            import ray

            if not ray.is_initialized():  # A script may have its own connection, and keeps it.
                stack.callback(ray.shutdown)
                try:
                    ray.init(
                        **options, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR
                    )
                except (OSError, RuntimeError, ValueError) as error:
                    raise InputError(
                        f"cannot use Ray at {config.address or 'this machine'}: {describe(error)}"
                    ) from None
        yield Cluster(config.workers_per_node, restored)


def _check_reachable(address: str) -> None:
    """Raise InputError if nothing answers at the address. Ray itself would try for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if address == "auto":
        return
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"executor.address: no Ray cluster answers at {address} ({error}). Give HOST:PORT."
        ) from None


@contextlib.contextmanager
def _environment(settings: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables inside the block, for Ray's own processes to inherit. None removes one."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    before = {name: os.environ.get(name) for name in settings}
    apply(settings)
    try:
        yield
    finally:
        apply(before)
