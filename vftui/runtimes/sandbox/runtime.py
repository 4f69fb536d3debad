"""Runs commands under bubblewrap: the system read-only, a private root, and no network but the proxy."""

import asyncio
import os
import posixpath
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from vftui.config.plugins import IsolationConfig
from vftui.core.aio import in_thread
from vftui.core.errors import InputError, SandboxError
from vftui.runtimes import uv_environments
from vftui.runtimes.execution.commands import Command, CommandRuntime, not_started
from vftui.runtimes.execution.processes import LABEL_VARIABLE, HostProcess, end_labelled
from vftui.runtimes.execution.programs import Finished
from vftui.runtimes.forwarding import Forwarder, receive_socket
from vftui.runtimes.limits import Limits, over_memory_limit, over_process_limit
from vftui.runtimes.network import Network, network_of
from vftui.runtimes.placement import DiskUse, Placement, check_mounts, mounts_for
from vftui.runtimes.sandbox import init, layout, setup_proxy
from vftui.runtimes.sandbox.requests import InnerProgram, send_request
from vftui.runtimes.sandbox.setup_proxy import SetupProxy
from vftui.runtimes.work_folders import WorkFolder, folder_bytes, fresh_work_folder, remove_folder

_LOG_BYTES = 8000
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_OUT_OF_MEMORY = (
    "the machine ran out of memory, and a command of this rollout was killed. Lower max_concurrent"
)


class SandboxConfig(IsolationConfig):
    type: str = "sandbox"


class SandboxRuntime(CommandRuntime[SandboxConfig, InnerProgram]):
    """Runs a rollout's commands in one bubblewrap sandbox, through its first process."""

    RESTRICTS_NETWORK = True

    def __init__(self, config: SandboxConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._named_workdir = posixpath.normpath(
            posixpath.join("/", config.workdir or placement.needs.workdir or "workspace")
        )
        self.workdir = str(placement.shared or self._named_workdir)
        self._network = network_of(config, placement, default=False)
        self._setup_proxy: SetupProxy | None = None
        self._mounts = mounts_for(config, placement)
        self._limits = Limits.of(config, placement.needs)
        self._death: asyncio.Task[SandboxError] | None = None
        self._root: Path | None = None
        self._bwrap: HostProcess | None = None
        self._control: socket.socket | None = None
        self._forwarders: dict[int, Forwarder] = {}

    @classmethod
    def check(cls, config: SandboxConfig) -> None:
        check_mounts(config)
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise InputError("bubblewrap is not installed. It runs on Linux only: apt install bubblewrap.")
        _try_out(bwrap)

    async def start(self) -> None:
        place = self.placement
        if not (place.shared or layout.is_writable(self.workdir)):
            raise SandboxError(
                f"a sandbox cannot work in {self.workdir}, which is part of the read-only system. "
                "Set harness.runtime.workdir to another folder, or use the container runtime"
            )
        self._root = root = fresh_work_folder(self.placement.run, self.placement.rollout)
        for folder in ("/tmp", layout.HOME, self.workdir):
            (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
        mounts = [*self._mounts, *uv_environments.mounts(place)]
        words = layout.arguments(root, mounts, place.hidden, self._network is Network.ALWAYS, place.packages)
        if place.shared:
            words += ["--bind", self.workdir, self.workdir]
            self._link_named_workdir(root, [Path(mount.target or mount.source) for mount in mounts])
        argv = [shutil.which("bwrap") or "bwrap", *words, layout.python(), "-I", "-S", "-c", _init_script()]
        argv += [str(round(self._limits.memory * 2**30)), str(self._limits.processes)]
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            env = {LABEL_VARIABLE: self.label, "LANG": "C.UTF-8"}
            self._bwrap = await HostProcess.start(
                argv, env, root, None, _LOG_BYTES, stdin_from=theirs.fileno()
            )
        self._control.setblocking(False)
        if not await asyncio.get_running_loop().sock_recv(self._control, 16):
            raise SandboxError(
                f"the sandbox did not start: {(await self._bwrap.finished()).decoded().stderr.strip()}"
            )
        self._control.settimeout(5)
        self._death = asyncio.create_task(self._report_death(self._bwrap))
        measure, kill = partial(folder_bytes, root), self._bwrap.kill
        self.placement.watch_disk(
            DiskUse(measure=measure, kill=kill, label=self.label, limit=self._limits.disk)
        )
        if self._network is Network.SETUP:
            self._setup_proxy = SetupProxy(lambda family: self._inner_socket({"family": family}), place.log)
            await self._setup_proxy.serve(await self._inner_socket({"port": setup_proxy.PORT}))

    async def stop(self) -> None:
        if self._death is not None:
            self._death.cancel()
            self._death = None
        for forwarder in filter(None, [*self._forwarders.values(), self._setup_proxy]):
            await forwarder.close()
        if self._control is not None:
            self._control.close()  # Its first process then exits, and the kernel ends the rest.
        if self._bwrap is not None:
            stuck = asyncio.get_running_loop().call_later(2, self._bwrap.kill)
            await self._bwrap.exited.wait()
            stuck.cancel()
            self._bwrap.close()
        while self.open_programs:
            self.open_programs.pop().close()
        if self._root is not None:
            await in_thread(partial(remove_folder, self._root))

    def work_folder(self) -> WorkFolder | None:
        return WorkFolder(self.workdir, self._root) if self._root else None

    async def let_through(self, port: int) -> None:
        if self._network is not Network.ALWAYS and port not in self._forwarders:
            self._forwarders[port] = Forwarder(port)
            await self._forwarders[port].serve(await self._inner_socket({"port": port}))

    async def switch_network(self, is_on: bool) -> None:
        if self._setup_proxy:
            await self._setup_proxy.switch(is_on)

    async def _inner_socket(self, request: Mapping[str, int]) -> socket.socket:
        """A socket in the sandbox's network: one that listens on a `port`, or a new one of a `family`."""
        with send_request(self._live_control(), request) as channel:
            return await receive_socket(channel)

    def _link_named_workdir(self, root: Path, mounted: list[Path]) -> None:
        """Link the working folder that the task names to the shared one, since the task may use its full path."""
        named, taken = self._named_workdir, [*mounted, Path(sys.prefix), Path(layout.python())]
        if layout.is_writable(named) and not any(path.is_relative_to(named) for path in taken):
            with suppress(OSError):
                (link := root / named.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.workdir)

    async def _install_uv_script(
        self, key: str, source: bytes, env: Mapping[str, str] | None
    ) -> tuple[str, str]:
        return await uv_environments.prepare(
            self, SandboxConfig(network=True), layout.python(), key, source, env
        )

    async def _launch(self, command: Command) -> InnerProgram:
        env = {
            "PATH": layout.search_path(self._mounts, self.placement.packages),
            "HOME": layout.HOME,
            "LANG": "C.UTF-8",
            **(setup_proxy.VARIABLES if self._setup_proxy and self.is_setting_up else {}),
            **command.env,
        }
        request = {"argv": command.argv, "env": env, "cwd": posixpath.join(self.workdir, command.cwd or "")}
        try:
            return InnerProgram(self._live_control(), request, command)
        except (ConnectionError, SandboxError) as error:
            raise await self._cause_of_death() from error
        except OSError as error:
            raise SandboxError(f"cannot start a command in the sandbox: {error}") from error

    async def _wait(self, program: InnerProgram, command: Command, timeout: float | None) -> Finished:
        finished = await super()._wait(program, command, timeout)
        if not program.answer:
            raise await self._cause_of_death()
        if program.answer.get("out_of_memory") and not finished.timed_out:
            self.placement.fail(SandboxError(_OUT_OF_MEMORY))
            raise SandboxError(_OUT_OF_MEMORY)
        if self._setup_proxy and self.is_setting_up and setup_proxy.was_bypassed(finished):
            self.placement.fail(failure := setup_proxy.bypass_error(finished))
            raise failure
        if "exit_code" in program.answer:
            return finished
        number = program.answer.get("errno")
        error = None
        if isinstance(number, int):
            error = OSError(number, os.strerror(number), program.answer.get("file"))
        explained = error and not_started(command.argv[0], error)
        return explained or Finished(126, stderr=f"cannot start: {error}".encode())

    async def _end_tree(self, program: InnerProgram, command: Command) -> None:
        end_labelled(command.label)
        program.kill()

    async def _report_death(self, bwrap: HostProcess) -> SandboxError:
        """Fail the rollout when the sandbox exits. Otherwise a rollout that runs no further command would be scored."""
        await bwrap.exited.wait()
        error = {
            init.PASSED_MEMORY: over_memory_limit(self._limits.memory),
            init.PASSED_PROCESSES: over_process_limit(self._limits.processes),
        }.get(bwrap.exit_code, SandboxError("the sandbox has died"))
        self.placement.fail(error)
        return error

    async def _cause_of_death(self) -> SandboxError:
        if (death := self._death) is not None:
            await asyncio.wait([death], timeout=5)
            if death.done() and not death.cancelled():
                return SandboxError(str(death.result()))
        return SandboxError("the sandbox has died")

    def _live_control(self) -> socket.socket:
        if self._control is None or self._bwrap is None or self._bwrap.exited.is_set():
            raise SandboxError("the sandbox has died")
        return self._control


@cache
def _try_out(bwrap: str) -> None:
    argv = [bwrap, *layout.arguments(None, (), (), False), "true"]
    tried = subprocess.run(argv, capture_output=True, check=False)
    if tried.returncode:
        raise InputError(
            f"bubblewrap cannot run here ({tried.stderr.decode(errors='replace').strip()}). "
            + _how_to_allow(bwrap)
        )


def _how_to_allow(bwrap: str) -> str:
    with suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            profile = (
                f"abi <abi/4.0>, profile bwrap {os.path.realpath(bwrap)} flags=(unconfined) {{ userns, }}"
            )
            return (
                "AppArmor forbids it user namespaces, as on Ubuntu 24.04. To allow them for bubblewrap alone, run "
                f"`echo '{profile}' | sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor`."
            )
    return (
        "It needs user namespaces, which containers and some distributions forbid. Outside a container, see that "
        "`sysctl user.max_user_namespaces kernel.unprivileged_userns_clone` shows no 0."
    )


@cache
def _init_script() -> str:
    return Path(init.__file__).read_text()
