"""The interface of a runtime, where one rollout's commands run."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self
from urllib.parse import urlsplit

from typing_extensions import TypeVar

from vftui.config.plugins import RuntimeConfig
from vftui.core.aio import uninterrupted
from vftui.core.errors import InputError, SandboxError
from vftui.core.proxies import is_local_host
from vftui.core.text import digest
from vftui.runtimes.network import is_restricted
from vftui.runtimes.placement import Mount, Placement, RuntimeNeeds
from vftui.runtimes.scripts import (
    BACKGROUND,
    IN_ENVIRONMENT,
    PREPARE_UV_SCRIPT,
    own_programs_folder,
    uv_output,
    with_metadata,
)
from vftui.runtimes.work_folders import WorkFolder

if TYPE_CHECKING:
    from vftui.runtimes.execution.live import RuntimeProcess

ConfigT = TypeVar("ConfigT", bound=RuntimeConfig, default=Any)
RuntimeT = TypeVar("RuntimeT", bound="Runtime[Any]")

MAX_OUTPUT_BYTES = 32 << 20


@dataclass(slots=True)
class ProgramResult:
    """How a command ended, and what it printed."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False
    """The middle of the output was cut. The text says where, and how much."""


class Runtime(ABC, Generic[ConfigT]):
    """A place with files and commands. A failed command is a result; a failed runtime raises SandboxError."""

    # Each view has its own slots. All else is in the dictionary, which the views of one runtime share.
    __slots__ = ("__dict__", "__weakref__", "env", "home", "placement", "service", "user")

    SUPPORTS_IMAGE: ClassVar[bool] = False
    SUPPORTS_ENV: ClassVar[bool] = False
    """It gives each command the variables of `process_env`."""
    SUPPORTS_USERS: ClassVar[bool] = False
    """It runs commands as `user`."""
    RESTRICTS_NETWORK: ClassVar[bool] = False
    """It can take the network away after the set-up, in `switch_network`."""
    ISOLATED: ClassVar[bool] = True
    IS_FALLBACK: ClassVar[bool] = False
    """`auto` picked it for want of a sandbox, so it is not what its `type` alone would give."""

    def __init__(self, config: ConfigT, placement: Placement) -> None:
        self.config = config
        self.placement = placement
        self.env: dict[str, str] = {}
        """Variables for every command. They are never stored."""
        self.user: str | None = None
        self.home: str | None = None
        self.service: str | None = None
        """The Compose service that commands run in, if that is not the main one."""
        self.is_setting_up = True
        self._switching = asyncio.Lock()
        self._uv_scripts: dict[tuple[str, str | None], tuple[str, str]] = {}

    @property
    def type(self) -> str:
        return self.config.type

    @property
    def name(self) -> str:
        return f"vftui-{self.placement.run}-{self.placement.rollout}"

    @property
    def network_restricted(self) -> bool:
        """Whether the task or the config says that only the set-up may have the network."""
        return is_restricted(self.config, self.placement)

    @classmethod
    def check(cls, config: ConfigT) -> None:
        """Raise InputError if this machine cannot run it. Called once, before the run."""

    @classmethod
    def check_compose(cls, config: ConfigT) -> None:
        """Raise InputError unless it can start the services of `RuntimeNeeds.compose`. Called before the run."""
        raise InputError(f"the {config.type} runtime cannot start them.")

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """End every process and remove every file. It may be called twice, or after `start` failed."""

    @abstractmethod
    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ProgramResult:
        """Run a program in the working folder. A timeout or cancellation ends its whole process tree.

        The exception is the stop of an agent, which leaves its servers running until the task has been scored.
        `user` is ignored by a runtime that has only one.
        """

    @abstractmethod
    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        """Read a file, or raise FileNotFoundError. A relative path starts at the working folder.

        A file of more than `max_bytes` raises SandboxError.
        """

    @abstractmethod
    async def write(self, path: str, data: bytes) -> None:
        """Write a file, making any missing folders."""

    def with_env(self, env: Mapping[str, str]) -> Self:
        """A view of the same runtime, whose commands get these variables in place of `env`."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__
        view.placement, view.env, view.user, view.home = self.placement, dict(env), self.user, self.home
        view.service = self.service
        return view

    def other_services(self) -> dict[str, Self]:
        """A view for each running service of `RuntimeNeeds.compose` but the main one, whose commands run there."""
        return {}

    def with_user(self, user: str | None, home: str | None = None) -> Self:
        """A view of the same runtime that acts as one of its users, with HOME if given. None is the default user."""
        if user is not None and not self.SUPPORTS_USERS:
            raise SandboxError(f"the {self.type} runtime has only one user, so it cannot act as '{user}'")
        view = self.with_env(self.env)
        view.user, view.home = user, home if user else None
        return view

    def process_env(self, env: Mapping[str, str] | None) -> dict[str, str]:
        """All the variables of a command that was itself given `env`."""
        return {**self.env, **({"HOME": self.home} if self.home else {}), **(env or {})}

    async def alive(self) -> bool:
        """Whether it still runs commands."""
        try:
            return (await self.with_env({}).run(["sh", "-c", ":"])).exit_code == 0
        except (SandboxError, OSError):
            return False

    async def open_process(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None
    ) -> "RuntimeProcess":
        """Start a program to write to and read from while it runs. It lives until the runtime stops."""
        raise SandboxError(f"the {self.type} runtime cannot keep a process open")

    async def prepare_setup(self) -> None:
        """Give back the network of the set-up, to every process in the runtime. A runtime starts with it."""
        await self._set_phase(is_setting_up=True)

    async def prepare_execution(self, routes: Sequence[str] | None = ()) -> None:
        """End the set-up, and so the network that only it has. With None, this is `prepare_setup`.

        `routes` are URLs on the engine's loopback that must be reachable.
        """
        if routes is None:
            return await self.prepare_setup()
        for route in map(urlsplit, routes):
            if is_local_host(route.hostname or ""):
                await self.let_through(route.port or 80)
            elif self.network_restricted:
                raise SandboxError(
                    f"only an address on this machine's loopback can be kept open, not {route.netloc}"
                )
        await self._set_phase(is_setting_up=False)

    async def _set_phase(self, is_setting_up: bool) -> None:
        async with self._switching:
            if is_setting_up != self.is_setting_up:
                await self.switch_network(is_setting_up)
                self.is_setting_up = is_setting_up

    async def switch_network(self, is_on: bool) -> None:
        """Give or take the network, if only the set-up has it. Ports that were let through stay open."""

    async def run_program(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> ProgramResult:
        """Run a harness's main program."""
        return await self.run(argv, env)

    async def run_background(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, log: str = "/dev/null"
    ) -> None:
        """Start a program that lives until the runtime stops. Its output goes to the file `log`."""
        result = await self.run(["sh", "-c", BACKGROUND, "sh", log, *argv], env)
        if result.exit_code:
            raise SandboxError(f"cannot start a background program: {result.stderr.strip()}")

    async def prepare_uv_script(
        self, script: str | bytes, env: Mapping[str, str] | None = None, *, activate: bool = True
    ) -> list[str]:
        """Install what the source text of a PEP 723 script depends on. Returns the command that runs it.

        With `activate`, the programs that the script starts are in its environment too.
        """
        source = script.encode() if isinstance(script, str) else script
        key = digest(source).hex()
        if (key, self.user) not in self._uv_scripts:
            self._uv_scripts[key, self.user] = await self._install_uv_script(key, source, env)
        path, python = self._uv_scripts[key, self.user]
        return ["sh", "-c", IN_ENVIRONMENT, "sh", python, path] if activate else [python, path]

    async def _install_uv_script(
        self, key: str, source: bytes, env: Mapping[str, str] | None
    ) -> tuple[str, str]:
        """Install a script's dependencies. Returns the script's path and its interpreter's."""
        argv = ["sh", "-c", PREPARE_UV_SCRIPT, "sh", key, own_programs_folder()]
        result = await self.run(argv, env, stdin=with_metadata(source))
        path, python = uv_output(result.exit_code, result.stdout, result.stderr)[-2:]
        return path, python

    async def run_uv_script(
        self, script: str | bytes, args: Sequence[str] | None = None, env: Mapping[str, str] | None = None
    ) -> ProgramResult:
        return await self.run([*await self.prepare_uv_script(script, env), *(args or ())], env)

    @classmethod
    async def remove_leftovers(cls, owners: Sequence[str]) -> int:
        """Remove what dead engines made outside this host's processes, and say how much. See `Placement.owner`."""
        return 0

    async def run_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], terminal: int) -> int:
        """For `vftui debug`: run a program on the pseudo-terminal with this descriptor."""
        raise SandboxError(f"the {self.type} runtime has no interactive shell")

    @asynccontextmanager
    async def sibling(self, name: str, needs: RuntimeNeeds) -> AsyncIterator[Self]:
        """A second, fresh runtime of the same kind, such as one to grade in. It has this one's variables."""
        async with running(type(self)(self.config, self.placement.sibling(name, needs))) as other:
            other.env = dict(self.env)
            if not self.is_setting_up:
                await other.prepare_execution()
            yield other

    async def log_failures(self) -> None:
        """Add to the trace's logs what has failed beside the commands, such as a service. It may explain a score."""

    def set_user(self, user: str | None) -> None:
        """Set who runs the commands that name no user. None is the image's own user."""
        self.placement = replace(self.placement, needs=replace(self.placement.needs, user=user))

    def work_folder(self) -> WorkFolder | None:
        """Where the files to keep are. None if it has none so far. It must start nothing."""
        return None

    def path_of(self, mount: Mount) -> str:
        """Where one of `placement.mounts` appears."""
        return (self.ISOLATED and mount.target) or str(mount.source)

    async def let_through(self, port: int) -> None:
        """Make this one port of the engine's loopback reachable, at the address that `host_url` gives."""

    def host_url(self, url: str) -> str:
        """How a program in the runtime reaches `url`, which is on the engine's loopback."""
        return url


@asynccontextmanager
async def running(runtime: RuntimeT) -> AsyncIterator[RuntimeT]:
    """Start a runtime, and stop it on leaving, also if it failed to start."""
    try:
        await runtime.start()
        yield runtime
    finally:
        await uninterrupted(runtime.stop)
